"""Floating-point results with worst-case bounds on their rounding errors."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.numerics.arrays import EPS, Array, Matrix, longest_row

UNIT = 0.5001 * EPS  # the relative error of one operation, with room for the products of such errors
_SPLITTER = 2.0**27 + 1
_AT_ONCE = 2**15  # products that stay in a core's cache
_EXTRACTIONS = 3  # each keeps about 40 more bits of a sum


class Rounded(NamedTuple):
    """The true values are within `error` of `value`."""

    value: Array
    error: Array | float

    @property
    def size(self) -> Array:
        """A bound on the magnitudes of the true values."""
        return np.abs(self.value) + self.error


def roundoff(operations: int) -> float:
    """The error of a sum of this many terms, in any order, as a share of the sum of their magnitudes."""
    return (operations + 3) * UNIT


def product(M: Matrix, v: Array, precise: bool = False) -> Rounded:
    """M @ v. A `precise` one keeps all its digits even where thirty of them cancel."""
    if not precise:
        return Rounded(M @ v, roundoff(longest_row(M)) * (abs(M) @ np.abs(v)))
    M = sparse.csr_array(M) if sparse.issparse(M) else M
    value, error = np.zeros((2, M.shape[0]))
    lengths = np.diff(M.indptr) if sparse.issparse(M) else np.full(len(M), M.shape[1])
    order, start = np.argsort(-lengths, kind="stable"), 0  # a piece is padded to its longest row
    while start < len(order) and lengths[order[start]]:
        rows = order[start : start + max(1, _AT_ONCE // lengths[order[start]])]
        value[rows], error[rows] = _sums(np.hstack(_two_product(*_factors(M[rows], v))))
        start += len(rows)
    return Rounded(value, error)


def _factors(M: Matrix, v: Array) -> tuple[Array, Array]:
    """Two arrays whose products, summed along each row, are M @ v."""
    if not sparse.issparse(M):
        return M, v
    filled = np.arange(longest_row(M)) < np.diff(M.indptr)[:, None]
    left, right = np.zeros((2, *filled.shape))
    left[filled], right[filled] = M.data, v[M.indices]
    return left, right


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """Dekker's product: the rounded a·b, and exactly what the rounding lost."""
    (a_high, a_low), (b_high, b_low), rounded = _halves(a), _halves(b), a * b
    return rounded, ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: Array) -> tuple[Array, Array]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


def _sums(terms: Array) -> Rounded:
    """Each row's sum, by the extraction of Rump, Ogita and Oishi.

    To add and subtract a large power of two leaves a term's leading bits, and those add without error.
    """
    total, error = np.zeros((2, len(terms)))
    for _ in range(_EXTRACTIONS):
        large = np.ldexp(4.0, np.frexp(np.abs(terms).sum(1))[1])[:, None]
        leading = (terms + large) - large
        terms = terms - leading
        total += leading.sum(1)
        error += UNIT * np.abs(total)
    return Rounded(total, error + 2 * np.abs(terms).sum(1))
