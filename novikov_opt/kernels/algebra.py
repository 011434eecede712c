"""What a kernel is, and the sums, products, multiples and restrictions of kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from novikov_opt.data.dataset import Dataset, column_groups
from novikov_opt.kernels.blocks import Blocks, matrix_of
from novikov_opt.numerics.arrays import (
    Array,
    Matrix,
    checked_matrix,
    positive,
    side_by_side,
)


class Kernel(ABC):
    """A kernel. Kernels add, multiply and take positive multiples, and `on` restricts one to some columns."""

    precomputed = False

    @abstractmethod
    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        """The map from row numbers i and j to K(A[i], B[j]), at least as precise as `dtype`."""

    @abstractmethod
    def __str__(self) -> str:
        """Its formula."""

    def fitted(self, data: Dataset) -> "Kernel":
        """The kernel with any width taken from the data, after checking that it suits the data."""
        return self

    def suited(self, data: Dataset, intercept: bool) -> "Kernel":
        """The form of a fitted kernel that keeps the most digits. Beside an intercept its origin is free."""
        return self

    def diagonal(self, X: Matrix) -> Array:
        """K(x, x) for each row."""
        block = self.blocks(X, self.points(X))
        pieces = np.array_split(np.arange(X.shape[0]), X.shape[0] // 64 + 1)
        return np.concatenate([block(piece, piece).diagonal() for piece in pieces])

    def is_cheap(self, X: Matrix) -> bool:
        """Whether its values on X are computed again faster than new memory for them is touched."""
        return False

    def points(self, X: Matrix) -> Matrix:
        """What stands for the training rows in a kernel expansion."""
        return np.arange(X.shape[0], dtype=float)[:, None] if self.precomputed else X

    def features(self, X: Matrix) -> Matrix:
        """Rows φ(x) with K(x, y) = φ(x)·φ(y), for a kernel that has finitely many."""
        raise ValueError(f"the kernel {self} has no finite list of features; Linear and Polynomial have")

    def on(self, columns: Sequence[Any]) -> "Kernel":
        """This kernel on some columns, given by number or name."""
        return OnColumns(self, tuple(columns))

    def __call__(self, A: Any, B: Any = None) -> Array:
        """The matrix K(A, B). A width that comes from the data is taken from B."""
        A = checked_matrix(A)
        B = A if B is None else checked_matrix(B, A.shape[1])
        block = self.fitted(Dataset(B, np.zeros(B.shape[0]))).blocks(A, self.points(B))
        return matrix_of(block, np.arange(A.shape[0]), np.arange(B.shape[0]))

    def __add__(self, other: "Kernel") -> "Kernel":
        return KernelSum((self, other)) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        return self if other == 0 else NotImplemented  # so that `sum` works

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return KernelProduct((self, other))
        return ScaledKernel(positive(other, "a kernel's multiple"), self)

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that a NumPy number times a kernel comes here


@dataclass(frozen=True)
class _Combination(Kernel):
    parts: tuple[Kernel, ...]

    def __post_init__(self) -> None:
        if len({part.precomputed for part in self.parts}) > 1:
            raise ValueError("a precomputed kernel combines only with other precomputed kernels")
        vars(self).update(precomputed=self.parts[0].precomputed)

    def fitted(self, data: Dataset) -> Kernel:
        return replace(self, parts=tuple(part.fitted(data) for part in self.parts))


@dataclass(frozen=True)
class KernelSum(_Combination):
    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        first, *others = (part.blocks(A, B, dtype) for part in self.parts)
        return lambda i, j: sum((block(i, j) for block in others), first(i, j))

    def features(self, X: Matrix) -> Matrix:
        return side_by_side([part.features(X) for part in self.parts])

    def __str__(self) -> str:
        return " + ".join(map(str, self.parts))


@dataclass(frozen=True)
class KernelProduct(_Combination):
    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        first, second = (part.blocks(A, B, dtype) for part in self.parts)
        return lambda i, j: first(i, j) * second(i, j)

    def __str__(self) -> str:
        return " · ".join(f"({part})" for part in self.parts)


@dataclass(frozen=True)
class ScaledKernel(Kernel):
    multiple: float
    kernel: Kernel

    def __post_init__(self) -> None:
        vars(self).update(precomputed=self.kernel.precomputed)

    def fitted(self, data: Dataset) -> Kernel:
        return ScaledKernel(self.multiple, self.kernel.fitted(data))

    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        block = self.kernel.blocks(A, B, dtype)
        return lambda i, j: self.multiple * block(i, j)

    def features(self, X: Matrix) -> Matrix:
        return self.multiple**0.5 * self.kernel.features(X)

    def __str__(self) -> str:
        return f"{self.multiple:.4g} ({self.kernel})"


@dataclass(frozen=True)
class OnColumns(Kernel):
    kernel: Kernel
    columns: tuple[Any, ...]

    def __post_init__(self) -> None:
        vars(self).update(precomputed=self.kernel.precomputed)

    def fitted(self, data: Dataset) -> Kernel:
        (columns,) = column_groups([self.columns], data)
        view = Dataset(
            data.X[:, columns], data.y, data.weights, feature_names=[data.names[i] for i in columns]
        )
        return OnColumns(self.kernel.fitted(view), tuple(columns.tolist()))

    def blocks(self, A: Matrix, B: Matrix, dtype: Any = float) -> Blocks:
        columns = list(self.columns)
        return self.kernel.blocks(A[:, columns], B if self.precomputed else B[:, columns], dtype)

    def features(self, X: Matrix) -> Matrix:
        return self.kernel.features(X[:, list(self.columns)])

    def __str__(self) -> str:
        return f"[{self.kernel} on {len(self.columns)} columns]"
