"""The min-γ problem: can the points be separated, by how much, and if not, by how little do they fail?"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from novikov_opt.composite.cvxpy_form import Form
from novikov_opt.composite.form import Point
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.plane import Plane
from novikov_opt.kernels.algebra import Basis, Bounded, Kernel, Wrapper
from novikov_opt.kernels.blocks import Blocks
from novikov_opt.kernels.standard import Linear, as_kernel
from novikov_opt.models.base import Bounds, RoundingModel, require_dataset
from novikov_opt.models.candidate import Candidate, vector
from novikov_opt.models.solution import DecisionSolution, Outcome, classified
from novikov_opt.models.svm import SVM, signs_note
from novikov_opt.numerics.arrays import (
    Array,
    Matrix,
    as_matrix,
    dense,
    scattered,
    side_by_side,
    squared_norms,
)
from novikov_opt.numerics.machine import require_memory
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Witness
from novikov_opt.optimality.lower import infeasibility

_ZERO = 1e-12  # a γ or a depth under this share of D is rounding
_FLAT = 1e-9  # a hull that is this much thinner than it is wide proves no depth
_MOST_WORK = 1e11  # for the proof of depth


@dataclass(frozen=True)
class _Lifted(Wrapper):
    """A fitted kernel, plus a constant that stands for the intercept."""

    kernel: Kernel
    constant: float

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        block = self.kernel.blocks(A, B, dtype)
        return lambda i, j: block(i, j) + self.constant

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        block, error = self.kernel.bounded(X, precise)
        return Bounded(lambda i, j: block(i, j) + self.constant, error + roundoff(0) * self.diagonal(X))

    def diagonal(self, X: Matrix) -> Array:
        return self.kernel.diagonal(X) + self.constant

    def basis(self, X: Matrix) -> Basis:
        values, scale, noise = self.kernel.basis(X)
        return Basis(
            side_by_side([np.ones((X.shape[0], 1)), values]),
            np.append(self.constant, scale),
            np.append(0, noise),
        )

    def __str__(self) -> str:
        return f"{self.kernel} + 1" if self.constant else str(self.kernel)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeparationSolution(DecisionSolution):
    """A solved separation. Its `objective` is γ, and its `multipliers` are the mixture p of the points.

    Attributes:
        direction: The unit vector u, with any intercept first. With a kernel, its expansion's coefficients.
        radius: D, the length of the longest lifted point.

    Examples:
        >>> solution = no.solve(no.Separation.of_points([[1.0, 0.0], [0.0, 1.0]]))
        >>> solution.separable, solution.direction.round(4).tolist()
        (True, [0.7071, 0.7071])
    """

    direction: Array
    radius: float

    @property
    def separable(self) -> bool | None:
        """Whether a plane separates the classes strictly, or None if neither answer is proved."""
        return True if self.certificate.upper < 0 else False if self.certificate.lower >= 0 else None

    def summary(self) -> dict[str, str]:
        return super().summary() | {
            "separable": {True: "yes", False: "no", None: "not proved"}[self.separable]
        }


@dataclass(frozen=True, eq=False, repr=False)
class Separation(RoundingModel[SeparationSolution]):
    """minimise γ subject to ‖u‖ = 1 and vⱼ·u ≥ −γ, for the lifted points vⱼ = gⱼ(1, xⱼ).

    The classes are separable exactly when the optimum γ* is negative, and −γ* is then their margin. The
    intercept is inside the norm, so γ* depends on the data's centre and scale. Rows of weight zero are left
    out, and other weights play no part.

    Args:
        data: Rows of two classes.
        kernel: With one, vⱼ·vₖ = gⱼgₖ(K(xⱼ, xₖ) + 1).
        intercept: Whether the points are lifted by the constant 1.

    Examples:
        >>> xor = no.Dataset([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
        >>> no.solve(no.Separation(xor)).separable, no.solve(no.Separation(xor, no.RBF(1))).separable
        (False, True)
    """

    data: Dataset
    kernel: Kernel | None = None
    intercept: bool = True
    lifted: SVM = field(init=False)  # the hard-margin SVM on the vⱼ: if it has an optimum a, γ* = −1/‖a‖
    searches = True

    def __post_init__(self) -> None:
        data = lifted = require_dataset(self.data)
        kernel = None if self.kernel in (None, Linear()) else as_kernel(self.kernel).fitted(data)
        if kernel is None and self.intercept:
            lifted = Dataset(side_by_side([np.ones((len(data), 1)), data.X]), data.y, data.weights)
        inner = kernel and _Lifted(kernel, float(self.intercept))
        object.__setattr__(self, "kernel", kernel)
        object.__setattr__(self, "lifted", SVM(lifted, C=np.inf, kernel=inner, intercept=False))

    @staticmethod
    def of_points(points: Matrix, kernel: Kernel | None = None) -> Separation:
        """The separation of points vⱼ, as they are, from the origin."""
        V = as_matrix(points, "points")
        data = Dataset(V, np.ones(V.shape[0], int)).with_classes(np.array([-1, 1]))
        return Separation(data, kernel, intercept=False)

    @cached_property
    def _lengths(self) -> Array:
        space = self.lifted.space
        return np.sqrt(
            (space.diagonal if isinstance(space, KernelSpace) else squared_norms(space.rows))[self.data.live]
        )

    @property
    def radius(self) -> float:
        """D, the length of the longest vⱼ."""
        return float(self._lengths.max())

    def points(self) -> Array:
        """The vⱼ of the rows that have weight; with a kernel, their coordinates in their own span."""
        rows, live = self.lifted.space.rows, self.data.live
        require_memory(4 * rows.shape[0] * rows.shape[1], "listing the lifted points")
        return self.data.signs[live, None] * dense(rows[live])

    def direction(self, candidate: Candidate) -> Array | None:
        """A candidate's plane, (intercept, coef); with a kernel, its expansion's coefficients."""
        size = self.lifted.space.size
        if self.kernel or not self.intercept or candidate.coef is None:
            coef, given = vector(candidate.coef, size, "coef"), candidate.intercept
            if coef is not None and given is not None:
                implied = coef.sum() * self.intercept
                if abs(given - implied) > 1e-9 * np.abs(coef).sum():
                    raise ValueError(
                        f"in this model these coefficients imply the intercept {implied:g}, not {given:g}"
                    )
            return coef
        coef = vector(candidate.coef, size - 1, "coef")
        return None if coef is None else vector(np.append(candidate.intercept or 0.0, coef), size, "coef")

    def candidate(self, direction: Array | None, mixture: Array | None = None) -> Candidate:
        """The inverse of `direction`."""
        if direction is None:
            return Candidate(multipliers=mixture)
        if self.kernel or not self.intercept:
            return Candidate(
                coef=direction, intercept=float(direction.sum()) * self.intercept, multipliers=mixture
            )
        return Candidate(coef=direction[1:], intercept=float(direction[0]), multipliers=mixture)

    def decision(self, point: Candidate) -> Decision:
        coef, b = np.asarray(point.coef), point.intercept or 0.0
        if self.kernel:
            return KernelSpace(self.data, self.kernel).decision(coef, b, self.data.classes)
        return Plane(coef, b, self.data.classes)

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        mixture = vector(candidate.multipliers, len(self.data), "multipliers")
        direction = self.direction(candidate)
        upper = NO_UPPER if direction is None or not direction.any() else self._upper(direction, precise)
        if mixture is None or not (p := np.maximum(mixture, 0) * (self.data.weights > 0)).any():
            return NO_LOWER, upper
        may_be_zero = upper.value >= 0 and candidate.progress is None
        lower = self._lower(p / p.sum(), precise, may_be_zero)
        if lower.value >= 0 and (searched := candidate.searched(self)) is not None and searched > lower.value:
            lower = replace(lower, value=searched, basis="exhaustive")
        return replace(lower, repaired=float(np.abs(p - mixture).max() / np.abs(mixture).max())), upper

    def _upper(self, direction: Array, precise: bool) -> Witness[Candidate]:
        """Any unit u has γ = −min vⱼ·u."""
        image, live = self.lifted.space.image(direction / np.abs(direction).max(), precise), self.data.live
        margins, slack = self.data.signs * image.scores.value, 1 + roundoff(len(direction) + 4)
        shortest, longest = np.sqrt(image.square if self.kernel else [image.coef @ image.coef] * 2)
        if shortest <= longest / 2:
            return NO_UPPER
        gamma, norm = 0.0 - float((margins - image.scores.error)[live].min()), (shortest + longest) / 2
        value = gamma / (shortest / slack if gamma > 0 else longest * slack)
        estimate = 0.0 - float(margins[live].min()) / norm
        return Witness(
            value, self.candidate(image.coef / norm), estimate=estimate, scores=image.scores.value / norm
        )

    def _lower(self, p: Array, precise: bool, may_be_zero: bool) -> Witness[Candidate]:
        """Any p in the simplex has γ* ≥ −‖Σ pⱼvⱼ‖. If that sum is zero, γ* ≥ 0, and more can be said."""
        composite, space, image = self.lifted.composite, self.lifted.space, None
        alpha = Rounded(self.data.signs * p, 0.0)
        if isinstance(space, KernelSpace):
            image = space.image(alpha.value, precise)
            norm, estimate = space.norm_of_load(alpha, image, precise), np.sqrt(sum(image.square) / 2)
        else:
            u = space.load(alpha, precise)
            norm, estimate = float(np.linalg.norm(u.size)), np.linalg.norm(u.value)
        ray = infeasibility(composite, Point(duals=(p[self.data.live],)), image) if may_be_zero else NO_LOWER
        if not (ray.point and ray.point.duals) or (mixture := ray.point.duals[0]) is None:
            value = -(1 + roundoff(len(p) + space.size)) * norm
            return Witness(value, Candidate(multipliers=p), estimate=-float(estimate))
        p = mixture / mixture.sum()
        depth = 0.0 if self.kernel else self._depth(p)
        return Witness(
            depth, Candidate(multipliers=scattered(p, self.data.live, len(self.data))), estimate=depth
        )

    def _depth(self, p: Array) -> float:
        """How deep in the hull the origin must be, if it is the mean of the points under p.

        Then s = v·u has mean 0 and lies in [−γ, max s], so its variance is at most γ·max s. In the metric of
        M = Σ pvvᵀ, that gives γ ≥ √(least eigenvalue of M) / max ‖v‖.
        """
        size = self.lifted.space.size
        if np.count_nonzero(p) <= size or len(p) * size**2 > _MOST_WORK:
            return 0.0
        V = self.points()
        _, spread, axes = np.linalg.svd(np.sqrt(p[p > 0, None]) * V[p > 0], full_matrices=False)
        if spread[-1] <= _FLAT * spread[0]:
            return 0.0
        longest = np.sqrt(squared_norms(V @ (axes.T / spread)).max())
        return max(
            0.0, float((1 - 1e-5) * spread[-1] / longest - 2 * np.linalg.norm(p @ V) - _ZERO * self.radius)
        )

    def floor(self, lower: Witness, upper: Witness) -> float:
        """At γ* = 0 no relative gap closes, so there the gap is relative to a typical point's length."""
        if lower.value != 0:
            return 0.0
        typical = float(np.median(self._lengths)) or self.radius
        return typical if upper.value <= max(_ZERO * typical, 1e4 * (upper.value - upper.estimate)) else 0.0

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> SeparationSolution:
        fields = classified(self.data, self.decision(upper.point) if upper.point else None, upper.scores)
        direction = cast(Array, self.direction(outcome["point"]))
        return SeparationSolution(**outcome, **fields, direction=direction, radius=self.radius)

    def formulate(self) -> Form[Candidate]:
        """The convex relaxation ‖u‖ ≤ 1, which is exact for separable points."""
        import cvxpy as cp

        rows, live = self.lifted.space.rows, self.data.live
        direction, gamma = cp.Variable(rows.shape[1], name="u"), cp.Variable(name="gamma")
        margins = cp.multiply(self.data.signs[live], rows[live] @ direction) >= -gamma

        def read() -> Candidate:
            mixture, found = margins.dual_value, direction.value
            mixture = None if mixture is None else scattered(mixture, live, len(self.data))
            if isinstance(space := self.lifted.space, KernelSpace) and found is not None:
                found = space.expansion_of(found)
            return self.candidate(found, mixture)

        return Form(cp.Problem(cp.Minimize(gamma), [margins, cp.norm(direction) <= 1]), read)

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        return self.lifted.check_seconds(candidate)

    def statement(self) -> Statement:
        points = f"vⱼ = gⱼ{'(1, xⱼ)' if self.intercept else 'xⱼ'}"
        if self.kernel:
            points = "vⱼ·vₖ = gⱼgₖ" + ("(K(xⱼ, xₖ) + 1)" if self.intercept else "K(xⱼ, xₖ)")
        notes = [signs_note(self.data) if self.data.signs.min() < 0 else "every gⱼ is 1"]
        notes += [f"K(x, y) = {self.kernel}"] if self.kernel else []
        lines = [("minimise", "γ"), ("subject to", "vⱼ·u ≥ −γ"), ("", "‖u‖ = 1"), ("with", points)]
        return Statement("Min-γ separation: {} rows, {} features".format(*self.data.X.shape), lines, notes)

    def lagrangian(self) -> Statement:
        """The Lagrangian, as mathematics."""
        return Statement("Lagrangian", [("L =", "γ − Σⱼ pⱼ(vⱼ·u + γ) + ½ ν(‖u‖² − 1)"), ("for", "pⱼ ≥ 0")])

    def kkt(self) -> Statement:
        """The optimality conditions, as mathematics."""
        lines = [
            ("stationarity", "Σⱼ pⱼvⱼ = −γu,  Σⱼ pⱼ = 1"),
            ("primal feasibility", "vⱼ·u ≥ −γ,  ‖u‖ = 1"),
            ("dual feasibility", "pⱼ ≥ 0"),
            ("complementarity", "pⱼ(vⱼ·u + γ) = 0"),
        ]
        return Statement("KKT conditions", lines, ["they prove an optimum only where γ < 0"])


def lift(data: Dataset, kernel: Kernel) -> Dataset:
    """The data in the coordinates of a kernel with finitely many, such as a polynomial's monomials.

    Args:
        data: The rows.
        kernel: A kernel with finitely many features.

    Returns:
        A `Dataset` whose inner products are the kernel's values.

    Examples:
        >>> no.lift(no.generate.rings(), no.Polynomial(2)).X.shape  # 1, x, y, x², xy and y²
        (200, 6)
    """
    features = as_kernel(kernel).fitted(data).features(data.X)
    return data.replace(X=features, feature_names=None, positions=None)
