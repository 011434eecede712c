"""One kernel matrix for all the pairs of classes, so that no pair copies or prepares its rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from novikov_opt.decisions.expansion import Expansion
from novikov_opt.kernels.algebra import Basis, Bounded, Kernel
from novikov_opt.kernels.blocks import Blocks
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array, Matrix


class SharedKernel(Kernel):
    """A fitted kernel on the rows of X. Its own data are one column, of those rows' numbers."""

    is_semidefinite = True

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X, self._prepared = kernel, X, dict[DTypeLike, Blocks]()
        self.is_symmetric = kernel.is_symmetric
        self._diagonal, self._bounded = kernel.diagonal(X), dict[bool, Bounded]()

    def __reduce__(self) -> tuple[type[SharedKernel], tuple[Kernel, Matrix]]:
        return SharedKernel, (self.kernel, self.X)  # a worker prepares its own blocks

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        if dtype not in self._prepared:
            self._prepared[dtype] = self.kernel.blocks(self.X, self.kernel.points(self.X), dtype)
        block, left, right = self._prepared[dtype], _numbers(A), _numbers(B)
        return lambda i, j: block(left[i], right[j])

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        if precise not in self._bounded:
            self._bounded[precise] = self.kernel.bounded(self.X, precise)
        (block, error), rows = self._bounded[precise], _numbers(X)
        return Bounded(lambda i, j: block(rows[i], rows[j]), error[rows])

    def basis(self, X: Matrix) -> Basis:
        return self.kernel.basis(self.X[_numbers(X)])

    def diagonal(self, X: Matrix) -> Array:
        return self._diagonal[_numbers(X)]

    def is_cheap(self, X: Matrix) -> bool:
        return self.kernel.is_cheap(self.X)

    def in_real_terms(self, solution: SVMSolution) -> SVMSolution:
        """The solution, with a decision that takes real rows."""
        if not isinstance(own := solution.decision, Expansion):
            return solution
        vectors = self.kernel.points(self.X)[_numbers(own.vectors)]
        decision = Expansion(self.kernel, vectors, own.coef, own.intercept, own.classes, self.X.shape[1])
        return replace(solution, decision=decision)

    def __str__(self) -> str:
        return str(self.kernel)


def _numbers(column: Array) -> Array:
    return column[:, 0].astype(np.intp)
