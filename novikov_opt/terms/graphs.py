"""Which features are neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from novikov_opt.numerics.arrays import Array, Matrix


class Neighbours(ABC):
    """A weighted graph on the features."""

    @abstractmethod
    def edges(self, size: int, positions: Array | None) -> tuple[Array, Array]:
        """The pairs of neighbours, one a row, and their weights."""

    def differences(self, size: int, positions: Array | None, power: float = 1.0) -> Matrix:
        """The matrix with a row weightᵖᵒʷᵉʳ·(aᵢ − aₖ) for each pair of neighbours."""
        pairs, weights = self.edges(size, positions)
        return _stencils(pairs, np.outer(weights**power, [-1, 1]), size)

    def second_differences(self, size: int, positions: Array | None) -> Matrix:
        """On a general graph, its Laplacian."""
        first = self.differences(size, positions, 0.5)
        return sparse.csr_array(first.T @ first)


class _Lattice(Neighbours):
    """Features on the lines of an array."""

    @abstractmethod
    def layout(self, size: int, positions: Array | None) -> Array:
        """The array of feature numbers."""

    def runs(self, size: int, positions: Array | None, length: int) -> Array:
        """Every `length` features in a row, along any axis."""
        layout = self.layout(size, positions)
        windows = [
            np.lib.stride_tricks.sliding_window_view(layout, length, axis).reshape(-1, length)
            for axis in range(layout.ndim)
            if layout.shape[axis] >= length
        ]
        return np.concatenate([np.empty((0, length), int), *windows])

    def edges(self, size: int, positions: Array | None) -> tuple[Array, Array]:
        pairs = self.runs(size, positions, 2)
        return pairs, np.ones(len(pairs))

    def second_differences(self, size: int, positions: Array | None) -> Matrix:
        triples = self.runs(size, positions, 3)
        return _stencils(triples, np.tile([1.0, -2.0, 1.0], (len(triples), 1)), size)


@dataclass(frozen=True)
class Chain(_Lattice):
    """Features in a line: in the order of their positions if the data has them, and else of the columns.

    Examples:
        >>> no.SVM(no.generate.blobs(20, 6), penalty=no.Ridge() + no.Smoothness(no.Chain())).penalty
        Ridge() + Smoothness(graph=Chain(), order=1)
    """

    def layout(self, size: int, positions: Array | None) -> Array:
        return np.arange(size) if positions is None else np.argsort(positions, kind="stable")

    def __str__(self) -> str:
        return "a chain"


@dataclass(frozen=True, init=False)
class Grid(_Lattice):
    """Features as the cells of an image or a volume, stored row by row: `Grid(16, 16)`.

    Args:
        shape: The number of cells along each side.

    Examples:
        >>> B = no.Smoothness(no.Grid(2, 3)).matrix(no.generate.blobs(10, 6))
        >>> B.diagonal().tolist()  # how many neighbours each cell has
        [2.0, 3.0, 2.0, 2.0, 3.0, 2.0]
    """

    shape: tuple[int, ...]

    def __init__(self, *shape: int) -> None:
        if not shape or not all(isinstance(side, int | np.integer) and side > 0 for side in shape):
            raise ValueError(f"a grid's sides are positive whole numbers, as in Grid(16, 16), not {shape}")
        object.__setattr__(self, "shape", shape)

    def layout(self, size: int, positions: Array | None) -> Array:
        if prod(self.shape) != size:
            raise ValueError(f"{self} has {prod(self.shape)} cells, but there are {size} features")
        return np.arange(size).reshape(self.shape)

    def __str__(self) -> str:
        return f"a {' × '.join(map(str, self.shape))} grid"


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Neighbours):
    """Any graph: `pairs` of feature numbers, counted from 0, with optional positive `weights`.

    Args:
        pairs: The features that are neighbours.
        weights: One for each pair.

    Examples:
        >>> B = no.Smoothness(no.Graph([(0, 2)], weights=[4])).matrix(no.generate.blobs(10, 3))
        >>> B.diagonal().tolist()
        [4.0, 0.0, 4.0]
    """

    pairs: Array | Sequence[Sequence[int]]
    weights: ArrayLike | None = None

    def edges(self, size: int, positions: Array | None) -> tuple[Array, Array]:
        pairs = np.asarray(self.pairs) if len(self.pairs) else np.empty((0, 2), int)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
            raise ValueError("a graph is a list of pairs of feature numbers, such as [(0, 1), (1, 2)]")
        if (outside := pairs[(pairs < 0) | (pairs >= size)]).size:
            raise ValueError(f"the graph names feature {outside[0]}, but the features are 0 to {size - 1}")
        weights = np.ones(len(pairs)) if self.weights is None else np.asarray(self.weights, float)
        if weights.shape != (len(pairs),) or not np.all((weights > 0) & np.isfinite(weights)):
            raise ValueError("a graph needs one positive, finite weight for each pair")
        return pairs, weights

    def __repr__(self) -> str:
        return f"a graph of {len(self.pairs)} edges"


def _stencils(columns: Array, values: Array, size: int) -> Matrix:
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    return sparse.csr_array((values.ravel(), (rows, columns.ravel())), shape=(len(columns), size))
