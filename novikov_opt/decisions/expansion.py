"""A decision in a kernel's space."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from novikov_opt.data.arrays import Array, Matrix, checked_matrix
from novikov_opt.data.machine import own_threads
from novikov_opt.decisions.base import Decision
from novikov_opt.terms.blocks import product_with
from novikov_opt.terms.kernel_algebra import Kernel
from novikov_opt.terms.kernels import RBF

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

    def decision_function(self, X: Any) -> Array:
        return expand(self.kernel, checked_matrix(X, self.columns), self.vectors, self.coef) + self.intercept

    def is_positive(self, X: Any) -> Array:
        """Most signs are plain in float32. Rows within 300 times its error of zero are scored in full."""
        X = checked_matrix(X, self.columns)

        def scores(rows: Matrix, dtype: Any = float) -> Array:
            return expand(self.kernel, rows, self.vectors, self.coef, dtype) + self.intercept

        size = np.sqrt(np.square(self.coef).sum())
        if not isinstance(self.kernel, RBF) or X.shape[0] < 500 or not 1e-20 < size < 1e20:
            return scores(X) > 0
        with own_threads():  # once woken by a small product, BLAS's threads would spin beside ours
            rough, sample = scores(X, np.float32), slice(None, None, X.shape[0] // 32)
            error = np.abs(scores(X[sample]) - rough[sample]).max() + 1e-7 * size
            doubtful = np.flatnonzero(~(np.abs(rough) > 300 * error))
            rough[doubtful] = scores(X[doubtful])
        return rough > 0


def expand(kernel: Kernel, X: Matrix, vectors: Matrix, coef: Array, dtype: Any = float) -> Array:
    """K(X, vectors) @ coef, in blocks. `coef` may have a column for each of several decisions."""
    scores = np.zeros((X.shape[0], *coef.shape[1:]))
    for start in range(0, X.shape[0] if len(coef) else 0, _ROWS_AT_ONCE):
        rows = X[start : start + _ROWS_AT_ONCE]
        block = kernel.blocks(rows, vectors, dtype)
        scores[start : start + _ROWS_AT_ONCE] = product_with(
            block, np.arange(rows.shape[0]), np.arange(len(coef)), coef
        )
    return scores
