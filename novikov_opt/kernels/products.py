"""Blocks of inner products and of distances, from which the kernels are made."""

from collections.abc import Callable
from math import factorial, log
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from novikov_opt.kernels.blocks import TILE, Blocks
from novikov_opt.numerics.arrays import (
    Array,
    Index,
    Matrix,
    dense,
    longest_row,
    side_by_side,
    squared_norms,
    stored,
)
from novikov_opt.numerics.compiled import compiled
from novikov_opt.numerics.rounding import roundoff


def _layouts(A: Matrix, B: Matrix) -> tuple[Matrix, Matrix]:
    """Both sparse or both dense, whichever makes their products quicker."""
    shares = [stored(X) / (X.shape[0] * X.shape[1]) for X in (A, B)]
    if min(shares) > 0.25 or (A.shape[0] + B.shape[0]) * A.shape[1] < 5e4:
        return (dense(A),) * 2 if A is B else (dense(A), dense(B))
    return (A, B) if A is B else (sparse.csr_array(A), sparse.csr_array(B))


def inner_products(A: Matrix, B: Matrix, dtype: DTypeLike) -> Blocks:
    """Blocks of x·y."""
    A, B = _layouts(A, B)
    A, B = (A.astype(dtype, copy=False),) * 2 if A is B else (X.astype(dtype, copy=False) for X in (A, B))
    if not sparse.issparse(A) or A.shape[1] > 2000:
        return lambda i, j: dense(_rows(A, i) @ _rows(B, j).T)
    left, right = np.arange(A.shape[0]), np.arange(B.shape[0])

    def block(i: Index, j: Index) -> Array:
        rows, columns = left[i], right[j]
        products = _aligned(len(rows), len(columns), dtype)
        turned = _aligned(A.shape[1], min(len(columns), TILE), dtype)
        turned[:] = 0
        _sparse_products(
            products, turned, A.data, A.indices, A.indptr, rows, B.data, B.indices, B.indptr, columns
        )
        return products

    return block


def _aligned(rows: int, columns: int, dtype: DTypeLike) -> Array:
    """An empty matrix that starts on a cache line, which halves the cost of wide loads."""
    room = np.empty(rows * columns + 16, dtype)
    return room[-room.ctypes.data % 64 // room.itemsize :][: rows * columns].reshape(rows, columns)


def _rows(X: Matrix, index: Index) -> Matrix:
    if isinstance(index, slice) or sparse.issparse(X):
        return X[index]
    if len(index) > 64 and index[-1] - index[0] == len(index) - 1 and np.all(index[1:] > index[:-1]):
        return X[index[0] : index[-1] + 1]  # a run of rows needs no copy
    return X.take(index, 0)


@compiled
def _sparse_products(
    out: Array,
    turned: Array,
    x: Array,
    x_at: Array,
    x_starts: Array,
    rows: Array,
    y: Array,
    y_at: Array,
    y_starts: Array,
    others: Array,
) -> None:
    """Lay some y as dense columns, so that each x·y is a sum of a few whole lines of them, four at a time."""
    for start in range(0, len(others), turned.shape[1]):
        width = min(turned.shape[1], len(others) - start)
        for k in range(width):
            for p in range(y_starts[others[start + k]], y_starts[others[start + k] + 1]):
                turned[y_at[p], k] = y[p]
        for place, i in enumerate(rows):
            line, first, end = out[place, start : start + width], x_starts[i], x_starts[i + 1]
            for k in range(width):
                line[k] = 0
            for p in range(first, end - 3, 4):
                a, b, c, d = turned[x_at[p]], turned[x_at[p + 1]], turned[x_at[p + 2]], turned[x_at[p + 3]]
                s, t, u, v = x[p], x[p + 1], x[p + 2], x[p + 3]
                for k in range(width):
                    line[k] += s * a[k] + t * b[k] + u * c[k] + v * d[k]
            for p in range(end - (end - first) % 4, end):
                a, s = turned[x_at[p]], x[p]
                for k in range(width):
                    line[k] += s * a[k]
        for k in range(width):
            for p in range(y_starts[others[start + k]], y_starts[others[start + k] + 1]):
                turned[y_at[p], k] = 0


# `profile(G, c, p, q)` overwrites G with a function of t = c·Gᵢₖ + pᵢ + qₖ. It is 1 at t = 0, and changes by no
# more than t does, or than t does relative to itself.
type Profile = Callable[[Array, np.floating, Array, Array], None]

_UNCENTRED = 8  # the largest multiple·‖x‖² that is left as it is
# And the largest at which products in float32, and in float64, keep enough digits.
_SINGLE = 200
_DOUBLE = 1e4
_PROFILE_ROUNDOFF = roundoff(9)


class Radial(NamedTuple):
    blocks: Blocks
    error: float  # of each value, if they are in float64


def radial(
    A: Matrix, B: Matrix, multiple: float, dtype: DTypeLike, profile: Profile, precise: bool = False
) -> Radial:
    """Blocks of a function of t = multiple·‖x − y‖², by a matrix product where that loses few digits.

    `precise` ones, of B with itself, take three times the products and lose hardly any.
    """
    A, B = left, right = _layouts(A, B)
    others, terms = multiple * squared_norms(right), longest_row(right)
    if np.abs(others).max() > _UNCENTRED and not sparse.issparse(B):
        right = B - (centre := np.einsum("ij->j", B) / len(B))
        left, others = right if A is B else A - centre, multiple * squared_norms(right)
    norms, cancelled = others if A is B else multiple * squared_norms(left), float(np.abs(others).max())
    kind = np.dtype(dtype if cancelled < _SINGLE and 1e-20 < abs(multiple) < 1e20 else float).type
    if cancelled > _DOUBLE:
        products, error = _by_differences(A, B), roundoff(2 * terms + 2)
    elif precise:
        products, share = _by_halves(right)
        error = abs(multiple) * share + roundoff(0) * (1 + 2 * cancelled**0.5)
    else:
        products, error = inner_products(left, right, kind), 4 * cancelled * roundoff(terms + 4)
    factor = -2 * multiple
    if precise or cancelled > _DOUBLE:  # then the products are the squared distances themselves
        factor, norms, others = multiple, 0 * norms, 0 * others
    norms, others = norms.astype(kind), others.astype(kind)

    def block(i: Index, j: Index) -> Array:
        values = np.ascontiguousarray(products(i, j))
        profile(values, values.dtype.type(factor), norms[i], others[j])
        return values

    return Radial(block, error + _PROFILE_ROUNDOFF)


def _by_differences(A: Matrix, B: Matrix) -> Blocks:
    from scipy.spatial.distance import cdist

    return lambda i, j: cdist(dense(A[i]), dense(B[j]), "sqeuclidean")


def _by_halves(X: Matrix) -> tuple[Blocks, float]:
    """Blocks of ‖x − y‖², and their error. Each x is a small tail and a head whose products are exact."""
    terms, head = longest_row(X), X.copy()
    values = head.data if sparse.issparse(X) else head
    unit = np.frexp(np.abs(values).max(initial=0))[1] - (50 - terms.bit_length()) // 2
    values[...] = np.ldexp(np.rint(np.ldexp(values, -unit)), unit)
    left, right = side_by_side([head, X - head]), side_by_side([X - head, X])
    exact, rest = inner_products(head, head, float), inner_products(left, right, float)
    heads, rests = squared_norms(head), (left * right).sum(1)

    def block(i: Index, j: Index) -> Array:
        return (heads[i, None] + heads[j] - 2 * exact(i, j)) + (rests[i, None] + rests[j] - 2 * rest(i, j))

    return block, 9 * roundoff(2 * terms + 2) * float(np.sqrt(heads.max() * squared_norms(X - head).max()))


_SERIES = {
    np.dtype(kind): tuple(kind(log(2) ** k / factorial(k)) for k in range(terms - 1, -1, -1))
    for kind, terms in ((np.float32, 7), (np.float64, 13))
}


def power_of_two(G: Array, c: np.floating, p: Array, q: Array) -> None:
    """The profile 2ᵗ, for t ≤ 0. In one pass it is quicker than NumPy's exp alone."""
    _power_of_two(G, c, p, q, _SERIES[G.dtype], G.dtype.type(-100 if G.itemsize == 4 else -1000))


@compiled
def _power_of_two(G: Array, c: np.floating, p: Array, q: Array, series: tuple, least: np.floating) -> None:
    for i in range(len(p)):
        line, own = G[i], p[i]
        for k in range(len(q)):
            t = c * line[k] + own + q[k]
            t = t if t > least else least
            whole, total = np.rint(t), series[0]
            for term in series[1:]:
                total = total * (t - whole) + term
            # The whole part goes straight into a float's exponent.
            if isinstance(least, np.float32):
                line[k] = total * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)
            else:
                line[k] = total * np.int64(np.float64(whole + (2.0**52 + 1023)).view(np.int64) << 52).view(
                    np.float64
                )
