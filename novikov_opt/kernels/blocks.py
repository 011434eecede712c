"""Kernel matrices a block at a time, so that none has to be held whole."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from novikov_opt.numerics.arrays import Array, Index
from novikov_opt.numerics.machine import in_parallel, require_memory
from novikov_opt.numerics.rounding import product, roundoff

type Blocks = Callable[[Index, Index], Array]

TILE = 384  # a square of this side stays in a core's cache between its product and its exp


def tiles(count: int, side: int) -> list[slice]:
    """Slices of about equal length near `side`, and a multiple of 64 so that vector loops leave no rest."""
    length = 64 * -(-count // (64 * max(1, -(-count // side))))
    return [slice(start, min(start + length, count)) for start in range(0, count, length or 1)]


def matrix_of(block: Blocks, rows: Array, columns: Array | None = None, dtype: DTypeLike = float) -> Array:
    """K[rows, columns], on all cores. Without `columns` it is K[rows, rows], and half is computed."""
    symmetric, columns = columns is None, rows if columns is None else columns
    if 0 < len(rows) * len(columns) <= 500**2:  # too little to share out
        return np.ascontiguousarray(block(rows, columns), dtype)
    require_memory(len(rows) * len(columns), f"a {len(rows)} × {len(columns)} kernel matrix")
    matrix = np.empty((len(rows), len(columns)), dtype)

    def fill(tile: tuple[slice, slice]) -> None:
        i, j = tile
        matrix[i, j] = values = block(rows[i], columns[j])
        if symmetric and i != j:
            matrix[j, i] = values.T

    pairs = itertools.product(tiles(len(rows), 256), tiles(len(columns), 256))
    in_parallel(fill, [(i, j) for i, j in pairs if not symmetric or i.start <= j.start])
    return matrix


def product_with(block: Blocks, rows: Array, columns: Array, coef: Array) -> Array:
    """K[rows, columns] @ coef, on all cores, without holding the matrix."""
    result = np.zeros((len(rows), *coef.shape[1:]))
    across = tiles(len(columns), TILE)

    def fill(i: slice) -> None:
        for j in across:
            values = block(rows[i], columns[j])
            result[i] += values @ coef[j].astype(values.dtype, copy=False)

    in_parallel(fill, tiles(len(rows), TILE * TILE // max(32, min(len(columns), TILE))))
    return result


def tiled_roundoff(columns: int) -> float:
    """The error of `product_with` and `symmetric_product`, as a share of the sum of the terms' magnitudes."""
    return roundoff(min(columns, TILE + 64) + 2 * len(tiles(columns, TILE)))


def precise_product_with(block: Blocks, rows: Array, columns: Array, coef: Array) -> tuple[Array, Array]:
    """K[rows, columns] @ coef without the rounding of its sums, and a bound on the error that is left."""
    result, error = np.zeros((2, len(rows)))

    def fill(i: slice) -> None:
        result[i], error[i] = product(block(rows[i], columns), coef, precise=True)

    in_parallel(fill, tiles(len(rows), 64))
    return result, error


def symmetric_product(block: Blocks, rows: Array, coef: Array) -> Array:
    """K[rows, rows] @ coef, with each tile off the diagonal used twice."""
    pieces = tiles(len(rows), TILE)
    parts = np.zeros((len(pieces), len(rows)))  # one a task, so that the sum does not depend on their timing

    def fill(k: int) -> None:
        i = pieces[k]
        for j in pieces[k:]:
            values = block(rows[i], rows[j])
            parts[k, i] += values @ coef[j]
            if j != i:
                parts[k, j] = coef[i] @ values

    in_parallel(fill, range(len(pieces)))
    return parts.sum(0)
