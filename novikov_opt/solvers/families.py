"""The tuned solvers by name. Each runs its own part of the table of routes."""

from collections.abc import Iterator
from dataclasses import dataclass

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.numerics.arrays import positive, whole
from novikov_opt.numerics.factor import LARGEST
from novikov_opt.solvers.methods.tuned import (
    Job,
    by_coordinates,
    by_proximal_multipliers,
    spares_blas,
)
from novikov_opt.solvers.protocol import CACHE_MB, Context, Solver
from novikov_opt.solvers.routes import ALL_PASSES, ROUTES, Shape

_TOO_LARGE = f"it needs at most {LARGEST:,} rows or at most that many features"


class _Family(Solver):
    def refusal(self, model: Model) -> str | None:
        if (primal := primal_of(model)) is None:
            return "it solves SVMs and their kin only"
        if not primal.provable:
            return "it takes no terms of your own"
        return self._refusal(Shape(primal.composite))

    def _refusal(self, shape: Shape) -> str | None:
        raise NotImplementedError

    def spares_blas(self, model: Model) -> bool:
        return spares_blas(self.name, model)

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        job = Job.of(model, context)
        shape = Shape(job.composite, job.start)
        for name, solver, applies in ROUTES:
            if solver.name == self.name and applies and applies(shape):
                context.routes.append(name)
                yield from solver.candidates(model, context)


def _not_piecewise(shape: Shape) -> str | None:
    return None if shape.composite.is_piecewise else "it needs piecewise linear or quadratic terms"


@dataclass(frozen=True)
class Newton(_Family):
    """Newton steps on a smoothed loss or by an interior-point method, then pivots to the exact optimum.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> print(no.solve(model, no.solvers.Newton()).status)
        optimal
    """

    def _refusal(self, shape: Shape) -> str | None:
        return _not_piecewise(shape) or (
            "it takes no kernel" if shape.has_kernel else None if shape.newton else _TOO_LARGE
        )


@dataclass(frozen=True)
class SmoothNewton(_Family):
    """Newton steps on a smooth loss, under quadratic penalties and L1.

    Examples:
        >>> model = no.SVM(no.generate.blobs(), loss=no.Logistic())
        >>> print(no.solve(model, no.solvers.SmoothNewton()).status)
        optimal
    """

    name = "smooth-newton"

    def _refusal(self, shape: Shape) -> str | None:
        needs = "it needs a smooth loss under quadratic penalties and L1 alone, and no kernel"
        return None if shape.smooth else needs


@dataclass(frozen=True)
class Proximal(_Family):
    """The proximal method of multipliers, with semismooth Newton steps, for any known terms.

    Examples:
        >>> model = no.SVM(no.generate.blobs(), penalty=no.GroupLasso([[0, 1]]))
        >>> print(no.solve(model, no.solvers.Proximal()).status)
        optimal
    """

    def _refusal(self, shape: Shape) -> str | None:
        return None

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        return by_proximal_multipliers(Job.of(model, context))


@dataclass(frozen=True)
class SMO(_Family):
    """Decomposition with shrinking and a bounded cache: first in float32, then finished in float64.

    Attributes:
        cache_mb: The most memory for cached kernel rows, in megabytes.

    Examples:
        >>> model = no.SVM(no.generate.rings(), kernel=no.RBF())
        >>> print(no.solve(model, no.solvers.SMO(cache_mb=100)).status)
        optimal
    """

    cache_mb: float = CACHE_MB

    def __post_init__(self) -> None:
        positive(self.cache_mb, "cache_mb")

    def _refusal(self, shape: Shape) -> str | None:
        return _not_piecewise(shape) or (
            None if shape.as_kernel else "it is for one loss under a kernel other than the linear one"
        )

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        Job.of(model, context).cache_mb = context.cache_mb if self == SMO() else self.cache_mb
        return super().candidates(model, context)


@dataclass(frozen=True)
class Coordinate(_Family):
    """Dual coordinate descent with shrinking, and an augmented Lagrangian for the free intercept.

    Attributes:
        passes: The most work that it may do, in passes over all the data.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> print(no.solve(model, no.solvers.Coordinate(passes=5000)).status)
        optimal
    """

    passes: int = ALL_PASSES

    def __post_init__(self) -> None:
        whole(self.passes, "passes")

    def _refusal(self, shape: Shape) -> str | None:
        needs = (
            "it takes no kernel"
            if shape.has_kernel
            else "it needs a ridge on every feature, no other term on the intercept, and no ρ"
        )
        return _not_piecewise(shape) or (None if shape.diagonal and shape.has_targets else needs)

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        return by_coordinates(Job.of(model, context), self.passes)
