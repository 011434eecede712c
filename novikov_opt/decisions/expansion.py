"""A decision in a kernel's space."""

from dataclasses import dataclass

import numpy as np

from novikov_opt.decisions.base import Decision
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.blocks import TILE, product_with
from novikov_opt.kernels.standard import RBF
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix, squared_norms
from novikov_opt.numerics.machine import own_threads

_ROWS_AT_ONCE = 65536


@dataclass(frozen=True, eq=False)
class Expansion(Decision):
    """f(x) = Σₖ coefₖ·K(x, vectorsₖ) + intercept, for rows x of `columns` values."""

    kernel: Kernel
    vectors: Matrix
    coef: Array
    intercept: float
    classes: Array
    columns: int

    def decision_function(self, X: Matrix) -> Array:
        return expand(self.kernel, checked_matrix(X, self.columns), self.vectors, self.coef) + self.intercept

    def is_positive(self, X: Matrix) -> Array:
        """Most signs under an RBF kernel are plain in float32. The rest are scored in full."""
        X, kernel = checked_matrix(X, self.columns), self.kernel
        if not (type(kernel) is RBF and X.shape[0] >= 500 and self.columns > 16 and self.coef.any()):
            return super().is_positive(X)
        # Once woken by a small product, BLAS's threads would spin beside ours.
        with own_threads(), np.errstate(over="ignore"):
            scores, error = _in_float32(kernel, X, self.vectors, self.coef)
            doubtful = np.flatnonzero(~(np.abs(scores + self.intercept) > error))
            scores[doubtful] = expand(kernel, X[doubtful], self.vectors, self.coef)
        return scores + self.intercept > 0


def _in_float32(kernel: RBF, X: Matrix, vectors: Matrix, coef: Array) -> tuple[Array, Array]:
    """K(X, vectors) @ coef, and a bound on its error.

    An exponent sums n products of rows that may be centred at c. With x = √γ(‖row‖ + 2‖c‖) and v = √γ‖vector‖,
    it is off by at most n(x + v)² ≤ n(1 + x²)(1 + v²) roundings. A sum over a tile adds one for each term.
    """
    gamma, top, rounding = float(kernel.gamma), np.abs(coef).max(), 2.0**-24
    lengths = np.sqrt(squared_norms(X)) + 2 * np.sqrt(np.square(vectors.mean(0)).sum())
    by_row, by_vector = (X.shape[1] + 8) * (1 + gamma * lengths**2), 1 + gamma * squared_norms(vectors)
    linear = rounding * by_row * by_vector.max() < 0.1  # so that eᵗ moves in proportion to t
    if linear.mean() < 0.5 or by_row.max() > 1e12:
        return np.zeros(len(lengths)), np.full(len(lengths), np.inf)
    sizes = np.abs(coef) / top
    columns = np.column_stack([coef / top, sizes, sizes * by_vector])
    scores, summed, spread = top * expand(kernel, X, vectors, columns, np.float32).T
    error = 1.25 * rounding * ((TILE + 20) * summed + by_row * spread) + 1e-20 * top
    return scores, np.where(linear, error, np.inf)


def expand(kernel: Kernel, X: Matrix, vectors: Matrix, coef: Array, dtype: type = float) -> Array:
    """K(X, vectors) @ coef, in blocks. `coef` may have a column for each of several decisions."""
    scores = np.zeros((X.shape[0], *coef.shape[1:]))
    for start in range(0, X.shape[0] if len(coef) else 0, _ROWS_AT_ONCE):
        rows = X[start : start + _ROWS_AT_ONCE]
        block = kernel.blocks(rows, vectors, dtype)
        scores[start : start + _ROWS_AT_ONCE] = product_with(
            block, np.arange(rows.shape[0]), np.arange(len(coef)), coef
        )
    return scores
