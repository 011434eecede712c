"""Where a decision function lives: among the features, or in a kernel's space.

Both spaces work with signed multipliers αⱼ = gⱼλⱼ, and with u = Σ αⱼxⱼ.
"""

from functools import cached_property
from math import fsum
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.decisions.plane import Plane
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.blocks import Blocks, matrix_of, product_with, symmetric_product
from novikov_opt.models.regulariser import Regulariser, Split
from novikov_opt.models.repair import ZERO, orthogonal
from novikov_opt.numerics.arrays import (
    EPS,
    Array,
    Matrix,
    dense,
    equal_rows,
    precise_product,
    shifted,
    stored,
)
from novikov_opt.numerics.factor import Solve, root, whitened
from novikov_opt.numerics.machine import require_memory
from novikov_opt.terms.penalties import Penalty, Ridge


class Image(NamedTuple):
    """What a coefficient vector gives, before any intercept."""

    coef: Array
    scores: Array
    penalty: float
    rounding: float  # how far rounding may have moved a score


class FeatureSpace:
    """f(x) = a·x, with any penalty."""

    def __init__(self, data: Dataset, penalty: Penalty, intercept: bool) -> None:
        self.data, self.size, self.intercept = data, data.X.shape[1], intercept
        self.regulariser = Regulariser(penalty, data)
        # Beside a free intercept, moving a column changes nothing but saves digits.
        self.centre = data.far_centre() if intercept else np.zeros(self.size)
        low, high = data.extent
        self.spread = np.maximum(high - self.centre, self.centre - low)
        self.reach = np.maximum(high, -low)

    @cached_property
    def rows(self) -> Matrix:
        """X less `centre`."""
        return shifted(self.data.X, self.centre)

    def image(self, coef: Array) -> Image:
        terms = self.reach * np.abs(coef)  # their errors are independent, and mostly cancel
        rounding = EPS * float(terms.sum() / 2 + 1.5 * np.sqrt(terms @ terms))
        return Image(coef, self.data.X @ coef, self.regulariser.value(coef), rounding)

    def split(self, signed: Array, coef: Array | None, shares: Array | None) -> tuple[Split, Image | None]:
        """The penalty's conjugate at u."""
        u = signed @ self.rows
        loud = EPS * np.sqrt(signed @ signed) * self.spread > 1e-8 * min(1.0, np.sqrt(u @ u))
        if loud.any() and len(rows := np.flatnonzero(signed)) * np.count_nonzero(loud) < 1e7:
            u[loud] = _precise_sum(signed[rows], dense(self.rows[rows][:, loud]), self.intercept)
        return self.regulariser.split(u, coef, shares), None

    def cancelling(self, signed: Array, split: Split, box: tuple[Array, Array]) -> Array | None:
        """Multipliers near these for which u is zero in every column but for rounding, if there are any."""
        left, size = np.abs(signed @ self.rows), np.abs(signed).sum() * self.spread
        if np.all(left <= ZERO * size):
            return signed
        rows = np.flatnonzero(signed)
        if np.any(left > 1e-5 * size) or len(rows) * self.size > 1e7:
            return None
        columns = np.column_stack([dense(self.rows[rows]), np.full(len(rows), float(self.intercept))])
        moved = orthogonal(signed[rows], box[0][rows], box[1][rows], columns)
        if moved is None or np.abs(moved).sum() < np.abs(signed).sum() / 2:
            return None
        return np.bincount(rows, moved, len(signed))

    @property
    def unpenalised(self) -> Matrix:
        """The rows, along the directions that cost nothing."""
        null = self.regulariser.null
        require_memory(3 * len(self.data) * null.shape[1], "bounding a model with unpenalised directions")
        return dense(self.rows @ null) if null.shape[1] else np.empty((len(self.data), 0))

    def gram(self) -> Array:
        """XQ⁻¹Xᵀ, for a definite Q."""
        return gram_of(self.rows, self.regulariser.Q, self.regulariser.solve)

    def decision(self, coef: Array, intercept: float) -> Decision:
        return Plane(coef, intercept, self.data.classes)

    def seconds(self) -> float:
        return 1e-9 * stored(self.data.X)


def _precise_sum(signed: Array, X: Array, balance: bool) -> Array:
    """Σ αⱼxⱼ, once the heavier side has shed what rounding has left of Σ α."""
    u, excess = precise_product(signed, X), fsum(signed) * balance
    heavier = signed * (signed * excess > 0)
    return u - heavier @ X * (excess / heavier.sum()) if excess else u


def gram_of(X: Matrix, Q: Matrix, solve: Solve) -> Array:
    """XQ⁻¹Xᵀ, given the map r ↦ Q⁻¹r."""
    require_memory(3 * X.shape[0] ** 2, f"the Gram matrix of {X.shape[0]} rows")
    if sparse.issparse(Q):
        pieces = np.array_split(np.arange(X.shape[0]), X.shape[0] * X.shape[1] // 2**22 + 1)
        return np.hstack([X @ solve(dense(X[piece]).T) for piece in pieces if len(piece)])
    if sparse.issparse(X) and X.shape[0] * X.shape[1] < min(50 * X.nnz, 3e7):
        X = X.toarray()
    X = whitened(X, Q)
    # Given X twice, NumPy computes half and then mirrors it, which pays only for long rows.
    return dense(X @ (X.T if X.shape[1] > max(150, X.shape[0] / 3) else X.T.copy()))


class KernelSpace:
    """f(x) = Σ βⱼK(x, xⱼ), with the penalty ½‖f‖² = ½ βᵀKβ."""

    def __init__(self, data: Dataset, kernel: Kernel, intercept: bool = True) -> None:
        self.data, self.size, self.kernel, self.intercept = data, len(data), kernel, intercept
        self.unpenalised = np.empty((len(data), 0))
        self.last: Image | None = None  # kept only along a path

    @cached_property
    def exact(self) -> Blocks:
        return self.kernel.blocks(self.data.X, self.kernel.points(self.data.X))

    @cached_property
    def single(self) -> Blocks:
        """The same blocks, where float32 is enough."""
        return self.kernel.blocks(self.data.X, self.kernel.points(self.data.X), np.float32)

    @cached_property
    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.data.X)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("exact", "single")}

    def image(self, coef: Array) -> Image:
        size = float(np.abs(self.diagonal) @ coef**2)
        rounding = 4 * EPS * np.sqrt(size * self.diagonal[self.data.weights > 0].max(initial=0))
        scores, inherited = self._scores(coef)
        growth = np.hypot(1, inherited / rounding) if rounding else 1.0
        square = float(coef @ scores)
        if square < -1e-4 * size:
            raise ValueError(f"the kernel {self.kernel} is not positive semidefinite: βᵀKβ = {square:.4g}")
        image = Image(coef, scores, max(square, 0) / 2 + 2 * EPS * size * growth, rounding * growth)
        self.last = self.last and image
        return image

    def _scores(self, coef: Array) -> tuple[Array, float]:
        """Kβ, and the rounding that it inherits. Along a path, most of β is a multiple of the last one."""
        support, everything = np.flatnonzero(coef), np.arange(self.size)
        if (last := self.last) and last.coef.any():
            multiple = np.abs(coef).max() / np.abs(last.coef).max()
            change = coef - multiple * last.coef
            rows = np.flatnonzero(np.abs(change) > 2 * EPS * np.abs(coef))
            if len(rows) < 0.7 * len(support) and multiple * last.rounding < 1e-11:
                added = product_with(self.exact, everything, rows, change[rows])
                return multiple * last.scores + added, multiple * last.rounding
        others, scores = everything[coef == 0], np.empty(self.size)
        scores[support] = symmetric_product(self.exact, support, coef[support])
        scores[others] = product_with(self.exact, others, support, coef[support])
        return scores, 0.0

    def split(self, signed: Array, coef: Array | None, shares: Array | None) -> tuple[Split, Image | None]:
        image = self.image(signed)
        return Split(signed, np.empty(0), 1.0, image.penalty, 0.0), image

    def cancelling(self, signed: Array, split: Split, box: tuple[Array, Array]) -> Array | None:
        """Multipliers near these whose u is zero, where equal rows or the kernel's own features show it.

        A small ‖u‖² proves nothing, as a square keeps only half of the digits.
        """
        if split.conjugate > 1e-9 * (np.sqrt(np.abs(self.diagonal)) @ np.abs(signed)) ** 2:
            return None
        if np.abs(np.bincount(equal_rows(self.data.X), signed)).sum() <= ZERO * np.abs(signed).sum():
            return signed
        try:
            listed = Dataset(self.kernel.features(self.data.X), self.data.y, self.data.weights)
        except (ValueError, MemoryError):  # they are infinitely many, or too many
            return None
        return FeatureSpace(listed, Ridge(), self.intercept).cancelling(signed, split, box)

    def gram(self) -> Array:
        require_memory(3 * self.size**2, f"the Gram matrix of {self.size} rows")
        K = matrix_of(self.exact, np.arange(self.size))
        return (K + K.T) / 2

    @cached_property
    def rows(self) -> Array:
        """Coordinates of the rows in the kernel's space: L with LLᵀ = K."""
        require_memory(6 * self.size**2, f"factoring the Gram matrix of {self.size} rows")
        L = root(self.gram()).T
        return L if L.size else np.zeros((self.size, 1))

    def decision(self, coef: Array, intercept: float) -> Decision:
        support, X = np.flatnonzero(coef), self.data.X
        vectors = self.kernel.points(X)[support]
        return Expansion(self.kernel, vectors, coef[support], intercept, self.data.classes, X.shape[1])

    def seconds(self) -> float:
        return 1e-10 * self.size * (3 * self.size + stored(self.data.X) / 20)
