"""Affine maps of named leaves, as a reader builds them up. Entries are counted in column-major order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import picking
from novikov_opt.numerics.arrays import EPS, Array, Matrix, dense, stacked, stored

_SAME = 8 * EPS  # two maps are one if they agree to this share, as the rounding of their constants allows


class Linear(NamedTuple):
    """diag(scale)·matrix. The scale is kept apart so that the data need not be copied. None is the identity."""

    scale: Array
    matrix: Matrix = None

    @property
    def plain(self) -> Matrix:
        return picking(np.arange(len(self.scale)), len(self.scale)) if self.matrix is None else self.matrix

    @property
    def whole(self) -> Matrix:
        """With the scale multiplied in."""
        M = self.plain
        if np.all(self.scale == 1):
            return M
        if not sparse.issparse(M):
            return self.scale[:, None] * M
        return sparse.csr_array(
            (M.data * np.repeat(self.scale, np.diff(M.indptr)), M.indices, M.indptr), M.shape
        )

    def picks(self) -> tuple[Array, Array] | None:
        """If each row has just one entry, the column and the value of each."""
        M = self.plain
        if not sparse.issparse(M):
            M = sparse.csr_array(M) if np.count_nonzero(M) == len(M) else None
        if M is None or np.any(np.diff(M.indptr) != 1):
            return None
        return M.indices, self.scale * M.data

    def take(self, rows: Array) -> Linear:
        return Linear(
            self.scale[rows], picking(rows, len(self.scale)) if self.matrix is None else self.matrix[rows]
        )

    def after(self, M: Matrix) -> Linear:
        """M times this map."""
        if self.matrix is None and np.all(self.scale == self.scale[0]):
            return Linear(np.full(M.shape[0], self.scale[0]), M)
        product = M @ self.whole
        return Linear(np.ones(M.shape[0]), sparse.csr_array(product) if sparse.issparse(product) else product)

    def plus(self, other: Linear) -> Linear:
        if self.matrix is other.matrix:
            return Linear(self.scale + other.scale, self.matrix)
        left, right = self.whole, other.whole
        total = (
            left + right if sparse.issparse(left) and sparse.issparse(right) else dense(left) + dense(right)
        )
        return Linear(np.ones(len(self.scale)), total)


@dataclass(frozen=True, eq=False)
class Affine:
    """Σ parts[leaf]·leaf + constant."""

    parts: Mapping[int, Linear]
    constant: Array

    def __len__(self) -> int:
        return len(self.constant)

    def __add__(self, other: Affine | Array | float) -> Affine:
        if not isinstance(other, Affine):
            return Affine(self.parts, self.constant + other)
        parts = dict(self.parts)
        for leaf, part in other.parts.items():
            parts[leaf] = parts[leaf].plus(part) if leaf in parts else part
        return Affine(parts, self.constant + other.constant)

    def __mul__(self, factor: Array | float) -> Affine:
        """Each entry times its factor."""
        parts = {leaf: Linear(factor * part.scale, part.matrix) for leaf, part in self.parts.items()}
        return Affine(parts, factor * self.constant)

    def __neg__(self) -> Affine:
        return self * -1.0

    def __sub__(self, other: Affine) -> Affine:
        return self + -other

    def take(self, rows: Array) -> Affine:
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(rows))):
            return self
        return Affine({leaf: part.take(rows) for leaf, part in self.parts.items()}, self.constant[rows])

    def after(self, M: Matrix) -> Affine:
        """M times this map."""
        return Affine({leaf: part.after(M) for leaf, part in self.parts.items()}, M @ self.constant)

    def without(self, leaf: int) -> Affine:
        return Affine({other: part for other, part in self.parts.items() if other != leaf}, self.constant)

    def at(self, values: Mapping[int, Array]) -> Array:
        return sum(
            (part.scale * (part.plain @ values[leaf]) for leaf, part in self.parts.items()), self.constant
        )

    def row_sizes(self) -> Array:
        """The sum of the magnitudes of each row's coefficients."""
        sums = (np.abs(part.scale) * abs(part.plain).sum(1) for part in self.parts.values())
        return sum(sums, np.zeros(len(self)))

    def stored(self) -> int:
        return sum(stored(part.plain) for part in self.parts.values())

    def multiple_of(self, other: Affine) -> float | None:
        """The k for which its coefficients are k times the other's, if there is one."""
        if self.parts.keys() != other.parts.keys() or not self.parts:
            return None
        mine, theirs = [], []
        for leaf, part in self.parts.items():
            own, its = part.scale, other.parts[leaf].scale
            if part.matrix is not other.parts[leaf].matrix:
                A, B = sparse.csr_array(part.whole), sparse.csr_array(other.parts[leaf].whole)
                if not (np.array_equal(A.indptr, B.indptr) and np.array_equal(A.indices, B.indices)):
                    return None
                own, its = A.data, B.data
            mine.append(own)
            theirs.append(its)
        own, its = np.concatenate(mine), np.concatenate(theirs)
        if not its.any():
            return None if own.any() else -1.0  # any k would do
        k = float(own[np.abs(its).argmax()] / its[np.abs(its).argmax()])
        return k if np.all(np.abs(own - k * its) <= _SAME * np.abs(own)) else None


def on_top(affines: Sequence[Affine]) -> Affine:
    """The entries of each in turn."""
    if len(affines) == 1:
        return affines[0]
    widths = {leaf: part.plain.shape[1] for affine in affines for leaf, part in affine.parts.items()}
    parts = {}
    for leaf, width in widths.items():
        own = [
            affine.parts.get(leaf) or Linear(np.ones(len(affine)), sparse.csr_array((len(affine), width)))
            for affine in affines
        ]
        matrices = [part.plain for part in own]
        if 2 * sum(map(stored, matrices)) < width * sum(map(len, affines)):
            matrices = [sparse.csr_array(M) for M in matrices]
        else:
            matrices = [dense(M) for M in matrices]
        parts[leaf] = Linear(np.concatenate([part.scale for part in own]), stacked(matrices))
    return Affine(parts, np.concatenate([affine.constant for affine in affines]))
