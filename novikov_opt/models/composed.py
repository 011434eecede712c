"""Models that are a `Composite`, and their duals. The certificate and the CVXPY forms are the composite's."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Unpack

import numpy as np

from novikov_opt.composite.cvxpy_form import Form, dual_form, primal_form
from novikov_opt.composite.form import Composite, Fit, Point, Square
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace, Space
from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.base import Bounds, RoundingModel
from novikov_opt.models.candidate import Candidate, Report, vector
from novikov_opt.models.solution import Outcome, Solution
from novikov_opt.numerics.arrays import Array, scattered
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.optimality.bounds import blame, bounds, descends_without_end
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Witness
from novikov_opt.optimality.conic import Conic
from novikov_opt.optimality.intercepts import free_from_sample
from novikov_opt.optimality.upper import upper_bound
from novikov_opt.terms.losses import CustomLoss
from novikov_opt.terms.own import OwnConstraint, OwnFunction

if TYPE_CHECKING:
    from cvxpy import Problem


_OWN = "multipliers of own constraints"  # their key in a candidate's details
_MOST_GRAM_ROWS = 5000  # up to here, wide data have the Gram matrix in their default dual


class Wording(Protocol):
    """A model's mathematics."""

    def primal(self) -> Statement: ...

    def dual(self, on_gram: bool) -> Statement: ...


class Composed[F: Solution](RoundingModel[F]):
    """minimise scale·composite + constant."""

    data: Dataset
    kernel: Kernel | None
    scale, constant = 1.0, 0.0

    @property
    @abstractmethod
    def composite(self) -> Composite:
        """The model in the one form that the engines and the certificate take."""

    @property
    @abstractmethod
    def text(self) -> Wording: ...

    @property
    def variables(self) -> tuple[str, ...]:
        """The fields of a `Candidate` that hold the first free variables. The rest are in its `free`."""
        return ()

    @property
    def names(self) -> list[str]:
        """Of all the free variables, in a CVXPY form."""
        moved = isinstance(self.space, FeatureSpace) and self.space.is_moved
        own = [{"intercept": "score_at_centre" if moved else "b"}.get(name, name) for name in self.variables]
        return own + [f"free{k}" for k in range(len(own), len(self.composite.cost))]

    @property
    def has_best_free(self) -> bool:
        """Whether the best free variables for the coefficients are easily found, and no worse than a solver's."""
        composite = self.composite
        return (
            self.provable
            and composite.has_plain_levels
            and not any(b.term.is_constraint for b in composite.blocks)
        )

    @property
    def space(self) -> Space:
        return self.composite.space

    @property
    def provable(self) -> bool:
        return self.composite.has_dual

    # From a candidate to a point, and back.

    def point(self, candidate: Candidate) -> Point:
        composite, space = self.composite, self.space
        if candidate.intercept and "intercept" not in self.variables:
            raise ValueError(f"the model has no intercept, but the candidate's is {candidate.intercept:g}")
        coef, more = vector(candidate.coef, space.size, "coef"), len(composite.cost) - len(self.variables)
        given = [getattr(candidate, name) for name in self.variables]
        known = [np.ravel(value)[0] for value in given if value is not None]
        if 0 < len(known) < len(given):
            raise ValueError(
                f"give both {' and '.join(self.variables)}, or neither, for the best to be found"
            )
        others = vector(candidate.free, more, "free") if more else np.empty(0)
        free = np.append(known, others) if len(known) == len(given) and others is not None else None
        if free is not None and not np.isfinite(free).all():
            coef = free = None
        if free is not None and isinstance(space, FeatureSpace) and space.is_moved:
            free = None if coef is None else free + np.eye(1, len(free))[0] * space.score_of_centre(coef)
        multipliers = vector(candidate.multipliers, len(self.data), "multipliers")
        if multipliers is None:
            return Point(coef, free)
        return Point(coef, free, (multipliers[composite.fit.rows], *self._block_duals(candidate)))

    def _block_duals(self, candidate: Candidate) -> list[Array | None]:
        blocks = self.composite.blocks
        sizes = [
            0 if isinstance(block, Square) or not block.term.has_dual else block.A.shape[0]
            for block in blocks
        ]
        fits = sum(sizes) and candidate.shares is not None and np.size(candidate.shares) == sum(sizes)
        if (shares := vector(candidate.shares, sum(sizes), "shares") if fits else None) is None:
            return [None] * len(blocks)
        return [part if len(part) else None for part in np.split(-shares, np.cumsum(sizes)[:-1])]

    def candidate(self, point: Point, **report: Unpack[Report]) -> Candidate:
        composite, space, (coef, free, duals, conic) = self.composite, self.space, point
        values = {} if free is None else dict(zip(self.variables, free.tolist(), strict=False))
        if values and isinstance(space, FeatureSpace) and space.is_moved:
            values = {} if coef is None else values | {"intercept": free[0] - space.score_of_centre(coef)}  # type: ignore[index]
        multipliers = shares = None
        if duals and duals[0] is not None:
            multipliers = scattered(duals[0], composite.fit.rows, len(self.data))
            pairs = [
                (block, own)
                for block, own in zip(composite.blocks, duals[1:], strict=True)
                if own is not None
            ]
            known = [own for block, own in pairs if block.term.has_dual and not isinstance(block, Square)]
            shares = -np.concatenate(known) if known else None
            if prices := [own for block, own in pairs if isinstance(block.term, OwnConstraint)]:
                report["details"] = {_OWN: prices}
        intercept = values.get("intercept", None if "intercept" in self.variables or coef is None else 0.0)
        return Candidate(
            coef=coef,
            intercept=intercept,
            rho=values.get("rho"),
            free=free[len(self.variables) :]
            if free is not None and len(free) > len(self.variables)
            else None,
            multipliers=multipliers,
            shares=shares,
            conic=conic,
            **report,
        )

    def answer(self, lower: Witness[Point], upper: Witness[Point]) -> Candidate:
        primal, dual = upper.point or Point(), lower.point or Point()
        return self.candidate(Point(primal.coef, primal.free, dual.duals, dual.conic))

    # The certificate.

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        composite, point = self.composite, self.point(candidate)
        lower, upper = bounds(
            composite, point, precise=precise, polish=_may_polish(candidate), final=candidate.progress is None
        )
        if candidate.conic is not None and not composite.has_dual and lower.point is None:
            lower = self._estimate(candidate, point)
        ray = vector(candidate.ray, self.space.size + len(composite.cost), "ray")
        if ray is not None and upper.value < np.inf:  # a ray needs a point to start from
            direction = Point(ray[: self.space.size], ray[self.space.size :])
            upper = replace(upper, value=-np.inf) if descends_without_end(composite, direction) else upper
        return self._in_own_units(lower, -1), self._in_own_units(upper, 1)

    def upper_of(self, candidate: Candidate) -> float:
        if (
            candidate.coef is None
            or self.composite.has_linear_part
            or (point := self.point(candidate)).coef is None
        ):
            return super().upper_of(candidate)
        upper = upper_bound(
            self.composite, self.space.image(point.coef), point.free, False, _may_polish(candidate)
        )
        return self._in_own_units(upper, 1).value

    def _in_own_units(self, witness: Witness[Point], side: int) -> Witness[Point]:
        """A bound on the composite as one on the model, rounded away from the optimum."""
        if (self.scale, self.constant) == (1, 0):
            return witness
        value = self.scale * witness.value
        doubt = roundoff(4) * (abs(value) + abs(self.constant)) if np.isfinite(value) else 0.0
        estimate = self.scale * witness.estimate + self.constant
        return replace(witness, value=value + self.constant + side * doubt, estimate=estimate)

    def _estimate(self, candidate: Candidate, point: Point) -> Witness[Point]:
        """For terms with no dual: the residuals of the conic form, and the bound 0 if no term is ever negative."""
        assert candidate.conic is not None
        conic, (x, z) = self._conic, (np.asarray(part, float) for part in candidate.conic)
        if not conic.takes(x, z):
            return Witness(-np.inf)
        estimate, residuals = conic.estimate(x, z)
        prices, duals = iter(candidate.details.get(_OWN, ())), point.duals
        if duals:
            is_own = [isinstance(part.term, OwnConstraint) for part in self.composite.parts]
            duals = tuple(
                next(prices, None) if own else dual for own, dual in zip(is_own, duals, strict=True)
            )
        least = self.composite.least if self._is_never_negative else -np.inf
        return Witness(
            least, Point(duals=duals, conic=(x, z)), residuals, basis="residual", estimate=estimate
        )

    @cached_property
    def _conic(self) -> Conic:
        return Conic.of(self.formulate().problem)

    @cached_property
    def _is_never_negative(self) -> bool:
        import cvxpy as cp

        own = [
            (part.term, len(part.weights) if isinstance(part, Fit) else part.A.shape[0])
            for part in self.composite.parts
        ]
        signs = (
            t.function(cp.Variable(size)).is_nonneg()
            for t, size in own
            if isinstance(t, CustomLoss | OwnFunction)
        )
        return all(signs)

    def blame(self, lower: Witness, upper: Witness) -> dict[str, float]:
        return blame(self.composite, lower, upper, self.scale) if lower.basis == "duality" else {}

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        seconds = (1e-2 if self.composite.others else 1e-4) + 3e-8 * len(self.data)
        if candidate is None or not isinstance(self.space, KernelSpace):
            return seconds + 3e-10 * self.space.work()
        support = candidate.multipliers if candidate.coef is None else candidate.coef
        return seconds + self.space.image_seconds(0 if support is None else int(np.count_nonzero(support)))

    def unchecked(self, candidate: Candidate) -> Bounds:
        composite, (coef, free, duals, _) = self.composite, self.point(candidate)
        if coef is None and self.kernel and composite.is_plain and duals and duals[0] is not None:
            coef = composite.alpha(Rounded(duals[0], 0.0)).value
        if coef is None or not isinstance(self.space, KernelSpace):  # only a kernel's checks take long
            return NO_LOWER, NO_UPPER
        free = free_from_sample(composite, self.space, coef) if free is None else free
        return self._in_own_units(Witness(composite.least, Point(duals=duals)), -1), Witness(
            np.inf, Point(coef, free)
        )

    # Its other forms.

    def dual(self, form: str = "auto") -> Dual[F]:
        """The dual, as a model. `form` is "gram", "factored", or "auto" for the one that suits the shape."""
        return Dual(self, form)

    def no_cvxpy_form(self) -> str | None:
        is_written = all(part.term.has_cvxpy_form for part in self.composite.parts)
        return None if is_written else "a penalty is given only by its proximal map"

    def formulate(self) -> Form[Candidate]:
        problem, read = primal_form(self.composite, self.names)
        return Form(
            problem, lambda: self.candidate(read()._replace(free=None) if self.has_best_free else read())
        )

    def to_cvxpy(self) -> Problem:
        return _in_units_of(self, super().to_cvxpy(), self.maximises)

    def statement(self) -> Statement:
        return self.text.primal()


@dataclass(frozen=True, eq=False, repr=False)
class Dual[F: Solution](RoundingModel[F]):
    """The dual of a convex model. It shares the primal's certificate, and its objective is the lower bound.

    For an SVM it is: maximise Σⱼ λⱼ − ½ Σⱼₖ gⱼgₖλⱼλₖKⱼₖ over 0 ≤ λ ≤ Cw with Σ gλ = 0.

    Args:
        primal: The convex model.
        form: "gram" for the matrix of inner products, "factored" for the rows themselves, or "auto".

    Examples:
        >>> dual = no.SVM(no.Dataset([[0.0], [1.0]], [0, 1]), C=10).dual()
        >>> no.solve(dual).multipliers.round(6).tolist()
        [2.0, 2.0]
    """

    primal: Composed[F]
    form: str = "auto"
    maximises = True

    def __post_init__(self) -> None:
        composite = self.primal.composite
        if self.form not in ("auto", "gram", "factored"):
            raise ValueError(f"the dual's form is 'auto', 'gram' or 'factored', not {self.form!r}")
        if self.form == "gram" and not composite.is_plain:
            raise ValueError("only a positive definite quadratic penalty has a Gram matrix; use 'factored'")
        if self.form == "auto":
            wide = len(self.data) <= min(composite.space.size, _MOST_GRAM_ROWS) and composite.is_plain
            object.__setattr__(
                self, "form", "gram" if (self.primal.kernel and composite.is_plain) or wide else "factored"
            )

    @property
    def data(self) -> Dataset:
        return self.primal.data

    @property
    def provable(self) -> bool:
        return self.primal.provable

    @property
    def sense(self) -> float:  # type: ignore[override]
        return self.primal.sense

    def deliver(self, solution: Solution) -> None:
        self.primal.deliver(solution)

    def to_cvxpy(self) -> Problem:
        return _in_units_of(self.primal, super().to_cvxpy(), self.maximises)

    def dual(self) -> Composed[F]:
        return self.primal

    def statement(self) -> Statement:
        return self.primal.text.dual(self.form == "gram")

    def no_cvxpy_form(self) -> str | None:
        return (
            self.primal.no_cvxpy_form()
            if self.provable
            else "with your own terms, only the primal has a closed form"
        )

    def formulate(self) -> Form[Candidate]:
        problem, read = dual_form(self.primal.composite, self.form == "gram")
        primal = self.primal
        return Form(
            problem, lambda: primal.candidate(read()._replace(free=None) if primal.has_best_free else read())
        )

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        return self.primal.assess(candidate, precise)

    def floor(self, lower: Witness, upper: Witness) -> float:
        return self.primal.floor(lower, upper)

    def blame(self, lower: Witness, upper: Witness) -> dict[str, float]:
        return self.primal.blame(lower, upper)

    def answer(self, lower: Witness, upper: Witness) -> Candidate:
        return self.primal.answer(lower, upper)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> F:
        return self.primal.solution(outcome, lower, upper)

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        return self.primal.check_seconds(candidate)

    def unchecked(self, candidate: Candidate) -> Bounds:
        return self.primal.unchecked(candidate)


def _may_polish(candidate: Candidate) -> bool:
    """A whole point that a user gives is judged as it is."""
    is_solvers = bool(candidate.claim) or candidate.progress is not None or candidate.provisional
    return is_solvers or (candidate.intercept is None and candidate.free is None and not candidate.as_given)


def primal_of(model: object) -> Composed | None:
    """The convex model that this one is, or is the dual of; None for any other model."""
    return model if isinstance(model, Composed) else model.primal if isinstance(model, Dual) else None


def _in_units_of(model: Composed, problem: Problem, maximises: bool) -> Problem:
    """A form of the composite, with the objective that the model shows."""
    import cvxpy as cp

    if (model.scale, model.constant, model.sense) == (1, 0, 1):
        return problem
    objective = model.sense * (model.scale * problem.objective.expr + model.constant)
    return cp.Problem(
        (cp.Maximize if maximises == (model.sense > 0) else cp.Minimize)(objective), problem.constraints
    )
