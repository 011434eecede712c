"""Kernel matrices a block at a time, so that none has to be held whole."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from novikov_opt.data.arrays import Array, Matrix, dense, squared_norms
from novikov_opt.data.machine import in_parallel, require_memory

Index: TypeAlias = Array | slice
Blocks: TypeAlias = Callable[[Index, Index], Array]

TILE = 384  # a square of this side stays in a core's cache between its product and its exp


def _worth_densifying(A: Matrix, B: Matrix) -> bool:
    """Whether dense products would be faster than sparse ones, at little cost in memory."""
    return all(
        not sparse.issparse(X) or (cells := X.shape[0] * X.shape[1]) < 1e6 or cells < min(40 * X.nnz, 5e7)
        for X in (A, B)
    )


def inner_products(A: Matrix, B: Matrix, dtype: Any) -> Blocks:
    """Blocks of x·y."""
    if _worth_densifying(A, B):
        A, B = (dense(X).astype(dtype, copy=False) for X in (A, B))
    return lambda i, j: dense(A[i] @ B[j].T)


def squared_distances(A: Matrix, B: Matrix, multiple: float, dtype: Any) -> Blocks:
    """Blocks of multiple·‖x − y‖², from one matrix product where that loses too few digits to matter."""
    if is_dense := _worth_densifying(A, B):
        A, B = dense(A), dense(B)
    centre = np.ones(B.shape[0]) @ B / B.shape[0] if is_dense else None
    left, right = (A - centre, B - centre) if is_dense else (A, B)
    norms, others = multiple * squared_norms(left), multiple * squared_norms(right)
    cancelled = np.abs(others).max()
    if cancelled > 1e4:
        from scipy.spatial.distance import cdist

        return lambda i, j: multiple * cdist(dense(A[i]), dense(B[j]), "sqeuclidean")
    if not is_dense:
        return lambda i, j: dense(A[i] @ B[j].T) * (-2 * multiple) + norms[i, None] + others[j]

    def widened(rows: Array, *columns: Any) -> Array:
        wide = np.empty((len(rows), rows.shape[1] + 2), dtype if cancelled < 200 else float)
        wide[:, :-2], wide[:, -2], wide[:, -1] = rows, *columns
        return wide

    right *= -2 * multiple
    return inner_products(
        widened(left, norms, 1), widened(right, 1, others), dtype if cancelled < 200 else float
    )


def tiles(count: int, side: int) -> list[slice]:
    """Slices of about equal length, none longer than `side`."""
    pieces = -(-count // side)
    return [slice(k * count // pieces, (k + 1) * count // pieces) for k in range(pieces)]


def matrix_of(block: Blocks, rows: Array, columns: Array, dtype: Any = float) -> Array:
    """K[rows, columns], on all cores."""
    require_memory(len(rows) * len(columns), f"a {len(rows)} × {len(columns)} kernel matrix")
    matrix = np.empty((len(rows), len(columns)), dtype)

    def fill(tile: tuple[slice, slice]) -> None:
        matrix[tile] = block(rows[tile[0]], columns[tile[1]])

    in_parallel(fill, [(i, j) for i in tiles(len(rows), TILE) for j in tiles(len(columns), TILE)])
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
