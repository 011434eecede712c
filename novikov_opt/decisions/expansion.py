"""A decision in a kernel's space."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from novikov_opt.data.arrays import Array, Matrix, checked_matrix
from novikov_opt.decisions.base import Decision
from novikov_opt.terms.blocks import product_with
from novikov_opt.terms.kernel_algebra import Kernel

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


def expand(kernel: Kernel, X: Matrix, vectors: Matrix, coef: Array) -> Array:
    """K(X, vectors) @ coef, in blocks. `coef` may have a column for each of several decisions."""
    scores = np.zeros((X.shape[0], *coef.shape[1:]))
    for start in range(0, X.shape[0] if len(coef) else 0, _ROWS_AT_ONCE):
        rows = X[start : start + _ROWS_AT_ONCE]
        block = kernel.blocks(rows, vectors)
        scores[start : start + _ROWS_AT_ONCE] = product_with(
            block, np.arange(rows.shape[0]), np.arange(len(coef)), coef
        )
    return scores
