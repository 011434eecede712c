"""The min-γ problem: can the points be separated, by how much, and if not, by how little do they fail?"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.plane import Plane
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.blocks import Blocks
from novikov_opt.kernels.standard import Linear, as_kernel
from novikov_opt.models.base import (
    NO_LOWER,
    NO_UPPER,
    Candidate,
    Form,
    Model,
    Witness,
    require_dataset,
    vector,
)
from novikov_opt.models.repair import ZERO
from novikov_opt.models.spaces import KernelSpace
from novikov_opt.models.svm import SVM
from novikov_opt.models.svm_forms import scattered
from novikov_opt.numerics.arrays import Array, Matrix, as_matrix, dense, side_by_side, squared_norms
from novikov_opt.numerics.machine import require_memory


@dataclass(frozen=True)
class _Lifted(Kernel):
    """A fitted kernel, plus a constant that stands for the intercept."""

    kernel: Kernel
    constant: float

    def __post_init__(self) -> None:
        vars(self).update(precomputed=self.kernel.precomputed)

    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        block = self.kernel.blocks(A, B, dtype)
        return lambda i, j: block(i, j) + self.constant

    def features(self, X: Matrix) -> Matrix:
        return side_by_side([np.full((X.shape[0], 1), self.constant), self.kernel.features(X)])

    def __str__(self) -> str:
        return f"{self.kernel} + 1" if self.constant else str(self.kernel)


@dataclass(frozen=True, eq=False, repr=False)
class Separation(Model):
    """minimise γ subject to ‖λ‖ = 1 and vⱼ·λ ≥ −γ, for the lifted points vⱼ = gⱼ(1, xⱼ).

    The classes are separable exactly when the optimum γ* is negative, and −γ* is then their margin. The
    intercept is inside the norm, so γ* depends on the data's centre and scale. Rows of weight zero are left
    out, and other weights play no part.

    Args:
        data: Rows of two classes.
        kernel: With one, vⱼ·vₖ = gⱼgₖ(K(xⱼ, xₖ) + 1).
        intercept: Whether the points are lifted by the constant 1.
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
        vars(self).update(kernel=kernel, lifted=SVM(lifted, C=np.inf, kernel=inner, intercept=False))

    @staticmethod
    def of_points(points: Any, kernel: Kernel | None = None) -> "Separation":
        """The separation of points vⱼ, as they are, from the origin."""
        V = as_matrix(points, "points")
        data = Dataset(V, np.ones(V.shape[0], int))
        vars(data).update(classes=np.array([-1, 1]), signs=np.ones(len(data)))  # the other class is empty
        return Separation(data, kernel, intercept=False)

    @cached_property
    def radius(self) -> float:
        """D, the length of the longest vⱼ."""
        space = self.lifted.space
        squares = space.diagonal if isinstance(space, KernelSpace) else squared_norms(space.rows)
        return float(np.sqrt(squares[self.lifted.live].max()))

    def points(self) -> Array:
        """The vⱼ of the rows that have weight; with a kernel, their coordinates in their own span."""
        rows, live = self.lifted.space.rows, self.lifted.live
        require_memory(4 * rows.shape[0] * rows.shape[1], "listing the lifted points")
        return self.data.signs[live, None] * dense(rows[live])

    def direction(self, candidate: Candidate) -> Array | None:
        """A candidate's λ = (intercept, coef); with a kernel, its expansion's coefficients."""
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

    def candidate(self, direction: Any, **rest: Any) -> Candidate:
        """The inverse of `direction`."""
        if direction is None:
            return Candidate(**rest)
        if self.kernel or not self.intercept:
            return Candidate(coef=direction, intercept=float(direction.sum()) * self.intercept, **rest)
        return Candidate(coef=direction[1:], intercept=float(direction[0]), **rest)

    def decision(self, point: Candidate) -> Decision:
        if self.kernel:
            return KernelSpace(self.data, self.kernel).decision(point.coef, point.intercept or 0.0)
        return Plane(point.coef, point.intercept or 0.0, self.data.classes)

    def assess(self, candidate: Candidate) -> tuple[Witness, Witness]:
        mixture = vector(candidate.multipliers, len(self.data), "multipliers")
        lower = NO_LOWER if mixture is None else self._lower(mixture, candidate.bound)
        direction = self.direction(candidate)
        return lower, NO_UPPER if direction is None or not direction.any() else self._upper(direction)

    def _upper(self, direction: Array) -> Witness:
        """Any unit λ has γ = −min vⱼ·λ."""
        image = self.lifted.space.image(direction / np.abs(direction).max())
        margins, square = self.data.signs * image.scores, 2 * image.penalty
        least = float(margins[self.lifted.live].min()) - image.rounding
        if self.kernel and least < 0:  # the penalty has its rounding added, and here it must come off
            square = 2 * float(image.coef @ image.scores) - square
        if square <= image.penalty:
            return NO_UPPER
        norm = np.sqrt(square)
        return Witness(
            0.0 - least / norm,
            self.candidate(image.coef / norm),
            work=(margins / norm, image.rounding / norm),
        )

    def _lower(self, mixture: Array, proved: float | None) -> Witness:
        """Any p in the simplex has γ* ≥ −‖Σ pⱼvⱼ‖. If that sum is zero, γ* ≥ 0, and more can be said."""
        space, signs = self.lifted.space, self.data.signs
        p = np.maximum(mixture, 0) * (self.data.weights > 0)
        if not p.any():
            return NO_LOWER
        repaired = float(np.abs(p - mixture).max() / np.abs(mixture).max())
        p /= p.sum()
        split = space.split(signs * p, None, None)[0]
        if (zero := space.cancelling(signs * p, split, self.lifted.box)) is None:
            return Witness(-np.sqrt(2 * split.conjugate), Candidate(multipliers=p), repaired=repaired)
        p = np.abs(zero) / np.abs(zero).sum()
        depth = 0.0 if self.kernel else self._depth(p[self.lifted.live])
        if proved is not None and proved > depth:
            return Witness(proved, Candidate(multipliers=p, bound=proved), basis="exhaustive")
        return Witness(depth, Candidate(multipliers=p), repaired=repaired)

    def _depth(self, p: Array) -> float:
        """How deep in the hull the origin must be, if it is the mean of the points under p.

        Then s = v·λ has mean 0 and lies in [−γ, max s], so its variance is at most γ·max s. In the metric of
        M = Σ pvvᵀ, that gives γ ≥ √(least eigenvalue of M) / max ‖v‖.
        """
        size = self.lifted.space.size
        if np.count_nonzero(p) <= size or len(p) * size**2 > 1e11:
            return 0.0
        V = self.points()
        _, spread, axes = np.linalg.svd(np.sqrt(p[p > 0, None]) * V[p > 0], full_matrices=False)
        if spread[-1] <= 1e-9 * spread[0]:
            return 0.0
        longest = np.sqrt(squared_norms(V @ (axes.T / spread)).max())
        return max(
            0.0, float((1 - 1e-6) * spread[-1] / longest - 2 * np.linalg.norm(p @ V) - ZERO * self.radius)
        )

    def floor(self, lower: Witness, upper: Witness) -> float:
        """At γ* = 0, which is where a direction fails by no more than its rounding, the gap is relative to D."""
        is_zero = lower.value == 0 and upper.value <= max(1e4 * upper.work[1], 1e-14 * self.radius)
        return self.radius if is_zero else 0.0

    def formulate(self) -> Form:
        """The convex relaxation ‖λ‖ ≤ 1, which is exact for separable points."""
        import cvxpy as cp

        rows, live = self.lifted.space.rows, self.lifted.live
        direction, gamma = cp.Variable(rows.shape[1], name="lambda"), cp.Variable(name="gamma")
        margins = cp.multiply(self.data.signs[live], rows[live] @ direction) >= -gamma

        def read() -> Candidate:
            mixture, found = scattered(margins.dual_value, live, len(self.data)), direction.value
            if self.kernel and found is not None:
                found = np.linalg.lstsq(rows.T, found)[0]
            return self.candidate(found, multipliers=mixture)

        return Form(cp.Problem(cp.Minimize(gamma), [margins, cp.norm(direction) <= 1]), read)

    def check_seconds(self) -> float:
        return self.lifted.check_seconds()

    def statement(self) -> Statement:
        points = f"vⱼ = gⱼ{'(1, xⱼ)' if self.intercept else 'xⱼ'}"
        if self.kernel:
            points = "vⱼ·vₖ = gⱼgₖ" + ("(K(xⱼ, xₖ) + 1)" if self.intercept else "K(xⱼ, xₖ)")
        negative, positive = self.data.classes.tolist()
        notes = [
            f"gⱼ = +1 for {positive!r} and −1 for {negative!r}"
            if self.data.signs.min() < 0
            else "every gⱼ is 1"
        ]
        notes += [f"K(x, y) = {self.kernel}"] if self.kernel else []
        lines = [("minimise", "γ"), ("subject to", "vⱼ·λ ≥ −γ"), ("", "‖λ‖ = 1"), ("with", points)]
        return Statement("Min-γ separation: {} rows, {} features".format(*self.data.X.shape), lines, notes)

    def lagrangian(self) -> Statement:
        """The Lagrangian, as mathematics."""
        return Statement("Lagrangian", [("L =", "γ − Σⱼ pⱼ(vⱼ·λ + γ) + ½ ν(‖λ‖² − 1)"), ("for", "pⱼ ≥ 0")])

    def kkt(self) -> Statement:
        """The optimality conditions, as mathematics."""
        lines = [
            ("stationarity", "Σⱼ pⱼvⱼ = −γλ,  Σⱼ pⱼ = 1"),
            ("primal feasibility", "vⱼ·λ ≥ −γ,  ‖λ‖ = 1"),
            ("dual feasibility", "pⱼ ≥ 0"),
            ("complementarity", "pⱼ(vⱼ·λ + γ) = 0"),
        ]
        return Statement("KKT conditions", lines, ["they prove an optimum only where γ < 0"])


def lift(data: Dataset, kernel: Kernel) -> Dataset:
    """The data in the coordinates of a kernel with finitely many, such as a polynomial's monomials."""
    features = as_kernel(kernel).fitted(data).features(data.X)
    return data.replace(X=features, feature_names=None, positions=None)
