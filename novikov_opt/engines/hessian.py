"""The sum over rows that a Newton step among the features needs, which is most of its cost."""

import numpy as np
from scipy import sparse

from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.numerics.compiled import compiled, sooner
from novikov_opt.numerics.deadline import in_time
from novikov_opt.numerics.factor import outer_square
from novikov_opt.numerics.machine import require_memory


def add_rows(total: Array, X: Matrix, weights: Array) -> None:
    """Add Σ wⱼxⱼ to `total`. Most weights are usually zero."""
    if sparse.issparse(X):
        _add_sparse_rows(total, X.data, X.indices, X.indptr, (weights != 0).nonzero()[0], weights)
    elif X.size > 1e5 and len(rows := (weights != 0).nonzero()[0]) < len(weights) / 4:
        _add_dense_rows(total, X, rows, weights)
    else:
        total += weights @ X


@compiled
def _add_dense_rows(total: Array, X: Array, rows: Array, weights: Array) -> None:
    for j in rows:
        weight = weights[j]
        for i in range(len(total)):
            total[i] += weight * X[j, i]


@compiled
def _add_sparse_rows(
    total: Array, values: Array, columns: Array, starts: Array, rows: Array, weights: Array
) -> None:
    for j in rows:
        weight = weights[j]
        for p in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total[np.uint64(columns[p])] += weight * values[p]


def weighted_gram(X: Matrix, d: Array, slack: float) -> Array:
    """The upper triangle of Σ vⱼvⱼᵀ/dⱼ for vⱼ = (xⱼ, 1), to within an error well under `slack`."""
    size = X.shape[1] + 1
    require_memory(3 * size**2, f"a Newton step among {size - 1} features")
    rows, H = (d < np.inf).nonzero()[0], np.empty(0)
    if not len(rows):
        return np.zeros((size, size))
    if sparse.issparse(X) and X.nnz < 0.25 * X.shape[0] * size:
        _add_sparse(H := np.zeros((size, size)), X.data, X.indices, X.indptr, rows, d)
        return H.astype(np.float32) if size > 200 and H.trace() < 1e7 * slack else H
    height = max(2048, 2**16 // size)
    for start in in_time(range(0, len(rows), height)):
        part = rows[start : start + height]
        source = (dense(X[part]), np.arange(len(part)), d[part]) if sparse.issparse(X) else (X, part, d)
        V = np.empty((len(part), size), np.float32 if slack and size > 32 else float)
        if sooner(_scale, V.size)(V, *source) > 1e7 * slack and V.dtype == np.float32:
            _scale(V := np.empty(V.shape), *source)
        H = np.add(H, outer_square(V.T), dtype=float) if start else outer_square(V.T)
    return H


@compiled
def _scale(V: Array, X: Array, rows: Array, d: Array) -> float:
    """Fill V with the vⱼ/√dⱼ, and return the sum of their squares."""
    total = 0.0
    for k, j in enumerate(rows):
        root = 1 / np.sqrt(d[j])
        for i in range(X.shape[1]):
            V[k, i] = value = root * X[j, i]
            total += value * value
        V[k, -1] = root
    return total


@compiled
def _add_sparse(H: Array, values: Array, columns: Array, starts: Array, rows: Array, d: Array) -> None:
    for j in rows:
        first, end = np.uint64(starts[j]), np.uint64(starts[j + 1])  # unsigned: no test for negative indices
        for p in range(first, end):
            line, scaled = H[np.uint64(columns[p])], values[p] / d[j]
            for q in range(p, end):
                line[np.uint64(columns[q])] += scaled * values[q]
            line[-1] += scaled
        H[-1, -1] += 1 / d[j]
