"""Strings, graphs or other objects, which an estimator knows only through a kernel function."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing  # public, despite its name

from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import CustomKernel
from novikov_opt.numerics.arrays import Array, as_matrix, dense
from novikov_opt.numerics.machine import require_memory


@dataclass(frozen=True, eq=False)
class Objects:
    """The training objects, and `function(A, B)`, which gives the kernel between two collections of them."""

    training: Any
    function: Callable[[Any, Any], Any]

    @staticmethod
    def of(X: Any, kernel: object) -> Objects | None:
        """None if the kernel is no function of the user's, or if X is a matrix of numbers."""
        function = kernel.function if isinstance(kernel, CustomKernel) else kernel
        if isinstance(function, Kernel) or not callable(function) or sparse.issparse(X) or _are_numbers(X):
            return None
        return Objects(X.copy() if hasattr(X, "copy") else list(X), function)

    def gram(self) -> Array:
        require_memory(
            2 * len(self.training) ** 2, "the kernel matrix of objects that are not rows of numbers"
        )
        return self._between(self.training, self.training)

    def against(self, X: Any, support: Array) -> Array:
        """The kernel between new objects and the training ones. Only the support's columns are worked out."""
        if isinstance(X, str):
            raise ValueError("X is a list of objects; put a single string in a list")
        require_memory(len(X) * len(self.training), "the kernel between new objects and the training ones")
        values = np.zeros((len(X), len(self.training)))
        if len(support):
            values[:, support] = self._between(X, _safe_indexing(self.training, support))
        return values

    def _between(self, A: Any, B: Any) -> Array:
        values = dense(as_matrix(self.function(A, B), "the kernel function's result"))
        if values.shape != (shape := (len(A), len(B))):
            raise ValueError(f"the kernel function gave shape {values.shape}, where {shape} was due")
        return values


def _are_numbers(X: Any) -> bool:
    try:
        cells = np.asarray(X)
    except ValueError:  # objects of different lengths
        return False
    if cells.dtype == object:
        return cells.ndim == 2 and all(isinstance(cell, Real) for cell in cells.flat)
    return cells.ndim == 2 and cells.dtype.kind not in "US"
