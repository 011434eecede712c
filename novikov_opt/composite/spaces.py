"""Where the unknown function lives: among the features, or in a kernel's space.

A space gives a function's scores at the rows, and the sum u = Σ αⱼxⱼ for signed multipliers α, each with a
bound on its rounding. The quick bounds hold for all rows at once. The `precise` ones cost tens of times more,
and are for the cases in which the quick ones are too wide to close a gap.
"""

from functools import cached_property
from time import perf_counter
from typing import NamedTuple

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.decisions.plane import Plane
from novikov_opt.kernels.algebra import Basis, Bounded, Kernel
from novikov_opt.kernels.blocks import (
    Blocks,
    matrix_of,
    precise_product_with,
    product_with,
    symmetric_product,
    tiled_roundoff,
)
from novikov_opt.numerics.arrays import (
    Array,
    Matrix,
    compact,
    dense,
    equal_rows,
    longest_row,
    shifted,
    stored,
)
from novikov_opt.numerics.factor import root
from novikov_opt.numerics.machine import require_memory
from novikov_opt.numerics.rounding import UNIT, Rounded, product, roundoff

_WORTH_TIMING = 1e8  # kernel values
_MOST_PRECISE = 3e7  # values of X that a precise product goes through in about a second


class Image(NamedTuple):
    """What coefficients give, before any intercept. In a kernel's space, ‖f‖² lies in the range `square`."""

    coef: Array
    scores: Rounded
    square: tuple[float, float] = (0.0, 0.0)

    def scaled(self, factor: float) -> Image:
        (values, error), (least, most) = self.scores, self.square
        scores = Rounded(factor * values, factor * error)
        return Image(factor * self.coef, scores, (factor**2 * least, factor**2 * most))


class FeatureSpace:
    """f(x) = a·(x − centre). Beside a free intercept, the centre changes nothing but saves digits."""

    def __init__(self, data: Dataset, centred: bool) -> None:
        self.data, self.size = data, data.X.shape[1]
        self.centre = data.far_centre() if centred else np.zeros(self.size)
        self.is_moved = bool(self.centre.any())
        low, high = data.extent
        self.spread = np.maximum(high - self.centre, self.centre - low)

    @cached_property
    def rows(self) -> Matrix:
        """X less the centre."""
        return compact(shifted(self.data.X, self.centre) if self.is_moved else self.data.X)

    @cached_property
    def _roundoff(self) -> float:
        return roundoff(longest_row(self.rows) + 2)

    def score_of_centre(self, coef: Array) -> float:
        """a·centre, by which the intercept for the rows as given is less than that for the moved rows."""
        return float(product(self.centre[None], coef, precise=True).value[0]) if self.is_moved else 0.0

    def image(self, coef: Array, precise: bool = False) -> Image:
        sizes = np.abs(coef)
        # A solution's intercept is for the rows as given, and float64 holds it only so well.
        drift = 2 * UNIT * abs(self.score_of_centre(coef))
        if not precise:
            return Image(coef, Rounded(self.rows @ coef, self._roundoff * float(self.spread @ sizes) + drift))
        scores, error = product(self.rows, coef, stored(self.rows) <= _MOST_PRECISE)
        return Image(coef, Rounded(scores, error + 2 * UNIT * (abs(self.rows) @ sizes) + drift))

    def load(self, alpha: Rounded, precise: bool = False) -> Rounded:
        """u = Σ αⱼxⱼ."""
        if not precise:
            doubt = roundoff(int(np.count_nonzero(alpha.value))) * np.abs(alpha.value).sum() + np.sum(
                alpha.error
            )
            return Rounded(alpha.value @ self.rows, doubt * self.spread)
        used = np.flatnonzero(alpha.size)
        columns = self.rows[used].T
        u, error = product(columns, alpha.value[used], stored(columns) <= _MOST_PRECISE)
        return Rounded(u, error + 1.001 * (abs(columns) @ (alpha.size - np.abs(alpha.value))[used]))

    def basis(self) -> Basis:
        return Basis(self.rows, np.ones(self.size), np.zeros(self.size))

    def decision(self, coef: Array, intercept: float, classes: Array) -> Plane:
        return Plane(coef, intercept, classes)

    def work(self) -> float:
        """About how many multiplications a check takes."""
        return 2.0 * stored(self.data.X) + len(self.data)


class KernelSpace:
    """f(x) = Σ βⱼK(x, xⱼ), with ‖f‖² = βᵀKβ."""

    def __init__(self, data: Dataset, kernel: Kernel) -> None:
        self.data, self.size, self.kernel = data, len(data), kernel

    @cached_property
    def bounded(self) -> Bounded:
        return self.kernel.bounded(self.data.X)

    @property
    def double(self) -> Blocks:
        """Blocks of the kernel matrix in float64."""
        return self.bounded.blocks

    @cached_property
    def single(self) -> Blocks:
        """The same blocks, where float32 is enough."""
        return self.kernel.blocks(self.data.X, self.kernel.points(self.data.X), np.float32)

    @cached_property
    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.data.X)

    @cached_property
    def lengths(self) -> Array:
        """A bound on each row's norm in this space."""
        return np.sqrt(1.001 * np.abs(self.diagonal) + self.bounded.error)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("bounded", "single")}

    def image(self, coef: Array, precise: bool = False) -> Image:
        scores, sizes = self._precise_scores(coef) if precise else self._scores(coef), np.abs(coef)
        square = product(scores.value[None], coef, precise)
        doubt = float(square.error[0] + 1.001 * (sizes * scores.error).sum())  # type: ignore[index]
        if (value := float(square.value[0])) < -1e-4 * float(self.lengths**2 @ coef**2) - doubt:
            raise ValueError(f"the kernel {self.kernel} is not positive semidefinite: βᵀKβ = {value:.4g}")
        return Image(coef, scores, (max(0.0, value - doubt), max(0.0, value) + doubt))

    def _scores(self, coef: Array) -> Rounded:
        """Kβ."""
        support, everything = np.flatnonzero(coef), np.arange(self.size)
        if not self.kernel.is_symmetric:
            return Rounded(product_with(self.double, everything, support, coef[support]), self._error(coef))
        others, scores = everything[coef == 0], np.empty(self.size)
        scores[support] = symmetric_product(self.double, support, coef[support])
        scores[others] = product_with(self.double, others, support, coef[support])
        return Rounded(scores, self._error(coef))

    def _error(self, coef: Array) -> Array:
        """How far the kernel's values, and the sums over them, may move each score."""
        roots, sizes = np.sqrt(self.bounded.error), np.abs(coef)
        summing = tiled_roundoff(int(np.count_nonzero(coef))) * float(self.lengths @ sizes)
        return roots * float(roots @ sizes) + self.lengths * summing

    def _precise_scores(self, coef: Array) -> Rounded:
        (block, error), support = self.kernel.bounded(self.data.X, precise=True), np.flatnonzero(coef)
        scores, summing = precise_product_with(block, np.arange(self.size), support, coef[support])
        roots = np.sqrt(error)
        held = 2 * UNIT * self.lengths * float(self.lengths @ np.abs(coef))  # β is rounded if it is stretched
        return Rounded(scores, roots * float(roots @ np.abs(coef)) + summing + held)

    def norm_of_load(self, alpha: Rounded, image: Image, precise: bool = False) -> float:
        """A bound on ‖Σ αⱼxⱼ‖, given α's image. A square keeps only half the digits, so features keep more."""
        norm = np.sqrt(image.square[1]) + float(np.sum(alpha.error * self.lengths))
        if precise and (listed := self.listed()) is not None:
            u, error = product(listed.values.T, alpha.value, precise=True)
            sizes = abs(listed.values).T
            error = error + listed.noise * (sizes @ alpha.size) + sizes @ (alpha.size - np.abs(alpha.value))
            norm = min(
                norm, (1 + roundoff(len(u) + 20)) * float(np.linalg.norm(listed.scale * (np.abs(u) + error)))
            )
        return float(norm)

    def listed(self) -> Basis | None:
        """The kernel's features at the rows, if they are few enough to list."""
        try:
            width = self.kernel.basis(self.data.X[:1]).values.shape[1]
            return self.kernel.basis(self.data.X) if width * self.size <= _MOST_PRECISE else None
        except ValueError, MemoryError:
            return None

    def basis(self) -> Basis:
        """Columns such that u = 0 if α is orthogonal to them all: the features, or else one for each distinct row."""
        from scipy import sparse

        if (listed := self.listed()) is not None:
            used = np.flatnonzero(listed.scale)
            return Basis(listed.values[:, used], listed.scale[used], listed.noise[used])
        marks = sparse.csr_array((np.ones(self.size), (np.arange(self.size), equal_rows(self.data.X))))
        return Basis(marks, np.ones(marks.shape[1]), np.zeros(marks.shape[1]))

    def gram(self) -> Array:
        require_memory(3 * self.size**2, f"the Gram matrix of {self.size} rows")
        K = matrix_of(self.double, np.arange(self.size))
        return (K + K.T) / 2

    @cached_property
    def rows(self) -> Array:
        """Coordinates of the rows in the kernel's space: L with LLᵀ = K."""
        require_memory(6 * self.size**2, f"factoring the Gram matrix of {self.size} rows")
        L = root(self.gram()).T
        return L if L.size else np.zeros((self.size, 1))

    def expansion_of(self, coordinates: Array) -> Array:
        """The β of a function that is given by its coordinates beside `rows`."""
        return np.linalg.lstsq(dense(self.rows).T, coordinates)[0]

    def decision(self, coef: Array, intercept: float, classes: Array) -> Expansion:
        support, X = np.flatnonzero(coef), self.data.X
        vectors = self.kernel.points(X)[support]
        return Expansion(self.kernel, vectors, coef[support], intercept, classes, X.shape[1])

    def image_seconds(self, support: int) -> float:
        """How long the scores of an expansion on this many rows take. A short time counts as none."""
        values = support * (self.size - support / 2)
        return values * self._value_seconds if values > _WORTH_TIMING else 0.0

    @cached_property
    def _value_seconds(self) -> float:
        rows, began = np.arange(min(self.size, 3072)), perf_counter()
        product_with(self.double, rows, rows, np.ones(len(rows)))
        return (perf_counter() - began) / len(rows) ** 2

    def work(self) -> float:
        return self.size * (3.0 * self.size + stored(self.data.X) / 20)


Space = FeatureSpace | KernelSpace
