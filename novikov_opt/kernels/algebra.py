"""What a kernel is, and the sums, products, multiples and restrictions of kernels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from novikov_opt.data.dataset import Dataset, column_groups
from novikov_opt.kernels.blocks import Blocks, matrix_of
from novikov_opt.numerics.arrays import (
    Array,
    Index,
    Matrix,
    checked_matrix,
    positive,
    side_by_side,
)
from novikov_opt.numerics.factor import require_semidefinite, rounding_of
from novikov_opt.numerics.rounding import roundoff

WHOLE_SPECTRUM = 3000  # rows up to which a user's kernel is tested whole
_DERIVED = {"is_semidefinite", "is_symmetric", "suited", "diagonal", "bounded", "features", "basis"}


class Bounded(NamedTuple):
    """Blocks of a kernel matrix in float64, in which entry (i, k) is within √(errorᵢ·errorₖ) of the truth."""

    blocks: Blocks
    error: Array


class Basis(NamedTuple):
    """K(x, y) = Σᵢ scaleᵢ²·φᵢ(x)·φᵢ(y). `values` holds the φ of each row, each off by at most the share noiseᵢ."""

    values: Matrix
    scale: Array
    noise: Array


class Kernel(ABC):
    """A kernel. Kernels add, multiply and take positive multiples, and `on` restricts one to some columns.

    Examples:
        >>> kernel = no.Linear() + 2 * no.RBF(1).on([0])
        >>> kernel([[1.0, 2.0]]).tolist()
        [[7.0]]
    """

    precomputed = False
    is_semidefinite = False  # whether that is known; any other kernel is tested on the data
    is_symmetric = False  # whether it is so within its error; a user's may be so only to its own rounding

    def __init_subclass__(cls) -> None:
        """A subclass that changes a kernel's values inherits nothing that was derived from the old ones."""
        if "blocks" in vars(cls) and any(
            "blocks" in vars(base) for base in cls.__mro__[1:] if base is not Kernel
        ):
            for name in _DERIVED - set(vars(cls)):
                setattr(cls, name, vars(Kernel)[name])

    @abstractmethod
    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        """The map from row numbers i and j to K(A[i], B[j]), at least as precise as `dtype`."""

    @abstractmethod
    def __str__(self) -> str:
        """Its formula."""

    def fitted(self, data: Dataset) -> Kernel:
        """The kernel with any width taken from the data, after checking that it suits the data."""
        if not self.is_semidefinite:
            self._require_semidefinite(
                data, "the precomputed kernel" if self.precomputed else f"the kernel {self}"
            )
        return self

    def _require_semidefinite(self, data: Dataset, name: str) -> None:
        """Test the spectrum: whole, or for many rows in random principal blocks that cover the diagonal."""
        block, rows = self.blocks(data.X, self.points(data.X)), np.arange(len(data))
        pieces = [rows]
        if len(data) > WHOLE_SPECTRUM:
            pieces = np.array_split(np.random.default_rng(0).permutation(rows), len(data) // 1000)
            name = f"{name}, on a sample of its rows,"
        for piece in pieces:
            require_semidefinite(values := block(piece, piece), name, rounding_of(values))

    def suited(self, data: Dataset, intercept: bool) -> Kernel:
        """The form of a fitted kernel that keeps the most digits. Beside an intercept its origin is free."""
        return self

    def diagonal(self, X: Matrix) -> Array:
        """K(x, x) for each row."""
        block = self.blocks(X, self.points(X))
        pieces = np.array_split(np.arange(X.shape[0]), X.shape[0] // 64 + 1)
        return np.concatenate([block(piece, piece).diagonal() for piece in pieces])

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        """Its values among the rows of X, for a certificate. Those of a user's kernel are exact by definition."""
        return Bounded(self.blocks(X, self.points(X)), np.zeros(X.shape[0]))

    def is_cheap(self, X: Matrix) -> bool:
        """Whether its values on X are computed again faster than new memory for them is touched."""
        return False

    def points(self, X: Matrix) -> Matrix:
        """What stands for the training rows in a kernel expansion."""
        return np.arange(X.shape[0], dtype=float)[:, None] if self.precomputed else X

    def features(self, X: Matrix) -> Matrix:
        """Rows whose inner products are the kernel's values, for a kernel that has finitely many features."""
        values, scale, _ = self.basis(X)
        return values @ sparse.diags_array(scale) if sparse.issparse(values) else values * scale

    def basis(self, X: Matrix) -> Basis:
        """The functions that span its space, at the rows of X."""
        raise ValueError(f"the kernel {self} has no finite list of features; Linear and Polynomial have")

    def on(self, columns: Sequence[int | str]) -> Kernel:
        """This kernel on some columns, given by number or name."""
        return OnColumns(self, tuple(columns))

    def __call__(self, A: Matrix, B: Matrix = None) -> Array:
        """The matrix K(A, B). A width that comes from the data is taken from B."""
        A = checked_matrix(A)
        B = A if B is None else checked_matrix(B, A.shape[1])
        block = self.fitted(Dataset(B)).blocks(A, self.points(B))
        return matrix_of(block, np.arange(A.shape[0]), np.arange(B.shape[0]))

    def __add__(self, other: Kernel) -> Kernel:
        return KernelSum((self, other)) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> Kernel:
        return self if other == 0 else NotImplemented  # so that `sum` works

    def __mul__(self, other: Kernel | float) -> Kernel:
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

    @property
    def precomputed(self) -> bool:  # type: ignore[override]
        return self.parts[0].precomputed

    @property
    def is_symmetric(self) -> bool:  # type: ignore[override]
        return all(part.is_symmetric for part in self.parts)

    def fitted(self, data: Dataset) -> Kernel:
        return replace(self, parts=tuple(part.fitted(data) for part in self.parts))


@dataclass(frozen=True)
class KernelSum(_Combination):
    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        return _sum([part.blocks(A, B, dtype) for part in self.parts])

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        blocks, errors = zip(*(part.bounded(X, precise) for part in self.parts), strict=True)
        return Bounded(_sum(blocks), sum(errors) + roundoff(len(blocks)) * self.diagonal(X))

    def diagonal(self, X: Matrix) -> Array:
        return np.sum([part.diagonal(X) for part in self.parts], axis=0)

    def basis(self, X: Matrix) -> Basis:
        values, scales, noises = zip(*(part.basis(X) for part in self.parts), strict=True)
        return Basis(side_by_side(list(values)), np.concatenate(scales), np.concatenate(noises))

    def __str__(self) -> str:
        return " + ".join(map(str, self.parts))


def _sum(blocks: Sequence[Blocks]) -> Blocks:
    first, *others = blocks
    return lambda i, j: sum((block(i, j) for block in others), first(i, j))


@dataclass(frozen=True)
class KernelProduct(_Combination):
    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        first, second = (part.blocks(A, B, dtype) for part in self.parts)
        return lambda i, j: first(i, j) * second(i, j)

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        (first, e), (second, f) = (part.bounded(X, precise) for part in self.parts)
        K, L = (np.abs(part.diagonal(X)) for part in self.parts)
        return Bounded(lambda i, j: first(i, j) * second(i, j), e * (L + f) + f * K + roundoff(0) * K * L)

    def __str__(self) -> str:
        return " · ".join(f"({part})" for part in self.parts)


class Wrapper(Kernel):
    """A kernel that is made from one other."""

    kernel: Kernel
    is_semidefinite = True

    @property
    def precomputed(self) -> bool:  # type: ignore[override]
        return self.kernel.precomputed

    @property
    def is_symmetric(self) -> bool:  # type: ignore[override]
        return self.kernel.is_symmetric


@dataclass(frozen=True)
class ScaledKernel(Wrapper):
    multiple: float
    kernel: Kernel

    def fitted(self, data: Dataset) -> Kernel:
        return ScaledKernel(self.multiple, self.kernel.fitted(data))

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        block = self.kernel.blocks(A, B, dtype)
        return lambda i, j: self.multiple * block(i, j)

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        block, error = self.kernel.bounded(X, precise)
        return Bounded(
            lambda i, j: self.multiple * block(i, j), self.multiple * error + roundoff(0) * self.diagonal(X)
        )

    def diagonal(self, X: Matrix) -> Array:
        return self.multiple * self.kernel.diagonal(X)

    def basis(self, X: Matrix) -> Basis:
        values, scale, noise = self.kernel.basis(X)
        return Basis(values, self.multiple**0.5 * scale, noise)

    def __str__(self) -> str:
        return f"{self.multiple:.4g} ({self.kernel})"


@dataclass(frozen=True)
class OnColumns(Wrapper):
    kernel: Kernel
    columns: tuple[int | str, ...]

    def fitted(self, data: Dataset) -> Kernel:
        (columns,) = column_groups([self.columns], data)
        view = Dataset(
            data.X[:, columns], data.y, data.weights, feature_names=[data.names[i] for i in columns]
        )
        return OnColumns(self.kernel.fitted(view), tuple(columns.tolist()))

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        columns = list(self.columns)
        return self.kernel.blocks(A[:, columns], B if self.precomputed else B[:, columns], dtype)

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        return self.kernel.bounded(X[:, list(self.columns)], precise)

    def basis(self, X: Matrix) -> Basis:
        return self.kernel.basis(X[:, list(self.columns)])

    def __str__(self) -> str:
        return f"[{self.kernel} on {len(self.columns)} columns]"


@dataclass(frozen=True, eq=False)
class SideBySide(Kernel):
    """Several kernels, each on rows of its own, as one whose matrix is block diagonal. A row is its own number."""

    parts: tuple[tuple[Kernel, Matrix], ...]
    is_semidefinite = True

    def _joined(self, blocks: Sequence[Blocks]) -> Blocks:
        ends = np.cumsum([0, *(X.shape[0] for _, X in self.parts)])
        numbers = np.arange(ends[-1])

        def block(i: Index, j: Index) -> Array:
            rows, columns = numbers[i], numbers[j]
            values = np.zeros((len(rows), len(columns)))
            for own, start, end in zip(blocks, ends, ends[1:], strict=False):
                down, across = ((start <= side) & (side < end) for side in (rows, columns))
                if down.any() and across.any():
                    values[np.ix_(down, across)] = own(rows[down] - start, columns[across] - start)
            return values

        return block

    def blocks(self, A: Matrix, B: Matrix, dtype: DTypeLike = float) -> Blocks:
        return self.bounded(A).blocks

    def bounded(self, X: Matrix, precise: bool = False) -> Bounded:
        blocks, errors = zip(*(kernel.bounded(rows, precise) for kernel, rows in self.parts), strict=True)
        return Bounded(self._joined(blocks), np.concatenate(errors))

    def diagonal(self, X: Matrix) -> Array:
        return np.concatenate([kernel.diagonal(rows) for kernel, rows in self.parts])

    def __str__(self) -> str:
        return " beside ".join(str(kernel) for kernel, _ in self.parts)
