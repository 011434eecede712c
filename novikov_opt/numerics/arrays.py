"""Checked float64 matrices, dense or sparse, and the few operations that differ between the two."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.numerics.compiled import compiled, sooner

type Array = np.ndarray
type Matrix = Any  # a C-ordered float64 array, or a canonical `csr_array`
type Index = Array | slice

EPS = float(np.finfo(float).eps)
_ALWAYS_DENSE, _NEVER_DENSE = 3e4, 2e6  # entries of a matrix
_IN_CACHE = 2**17  # values
HUGE = 1e100  # squares of larger values, and sums of those, overflow


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """`X` as a float64 matrix, sharing the caller's memory where it already is one."""
    is_sparse = sparse.issparse(X)
    values: Any = X if is_sparse else np.asarray(X)
    if values.ndim != 2:
        raise ValueError(
            f"{name} must have rows and columns, not shape {values.shape}; "
            f"for a single feature use {name}.reshape(-1, 1)"
        )
    if 0 in values.shape:
        raise ValueError(f"{name} is empty: its shape is {values.shape}")
    if values.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {values.dtype}")
    if is_sparse:
        ready = isinstance(values, sparse.csr_array) and values.dtype == float
        matrix: Any = values if ready else sparse.csr_array(values, dtype=float)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return matrix
    try:
        return np.ascontiguousarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from None


class Survey(NamedTuple):
    """The least and the greatest of each column, and a checksum of all the values."""

    low: Array
    high: Array
    checksum: int


def column_range(X: Matrix, name: str = "X") -> tuple[Array, Array]:
    """The least and the greatest of each column. A value that is not finite is refused by its place."""
    return survey(X, name)[:2]


def checksum(X: Matrix) -> int:
    """The sum of the values' bits."""
    return int((X.data if sparse.issparse(X) else X).reshape(-1).view(np.uint64).sum())


def survey(X: Matrix, name: str = "X") -> Survey:
    rows, columns = X.shape
    if sparse.issparse(X):
        seen = np.tile([np.inf, -np.inf, 0.0], (columns, 1))
        sooner(_tally, 3 * X.nnz)(seen, X.indices, X.data)
        low, high, gaps, bits = seen[:, 0].copy(), seen[:, 1].copy(), seen[:, 2] < rows, checksum(X)
        low[gaps], high[gaps] = np.minimum(low[gaps], 0), np.maximum(high[gaps], 0)
    else:
        # NumPy reduces long rows much faster than short ones, so lay several side by side.
        fold = max(1, min(1024 // columns, rows // 16))
        end, height = rows - rows % fold, max(128, _IN_CACHE // (fold * columns))
        folded = X[:end].reshape(-1, fold * columns)
        lows = [X[end:]]
        highs = [X[end:]]
        bits = checksum(X[end:])
        for start in range(0, len(folded), height):  # three looks at each piece, while it is in the cache
            piece = folded[start : start + height]
            lows.append(piece.min(0).reshape(fold, -1))
            highs.append(piece.max(0).reshape(fold, -1))
            bits += checksum(piece)
        low, high = np.concatenate(lows).min(0), np.concatenate(highs).max(0)
    if not (high.max() < HUGE and low.min() > -HUGE):
        cells = sparse.coo_array(X)
        k = np.argmin(np.abs(cells.data) < HUGE)
        raise ValueError(
            f"{name} holds {str(cells.data[k]).replace('nan', 'NaN')} at row {cells.row[k]}, "
            f"column {cells.col[k]} (counted from 0); every value must be finite and under {HUGE:g}"
        )
    return Survey(low, high, bits % 2**64)


@compiled
def _tally(seen: Array, columns: Array, values: Array) -> None:
    """Each column's least value, greatest value and count."""
    for k in range(len(values)):
        # NaN counts as too large.
        i = np.uint64(columns[k])
        value = values[k] if values[k] < HUGE else HUGE
        seen[i, 0], seen[i, 1], seen[i, 2] = min(seen[i, 0], value), max(seen[i, 1], value), seen[i, 2] + 1


def checked_matrix(X: Any, columns: int | None = None) -> Matrix:
    """`X` as a finite matrix, with the given number of columns."""
    matrix = as_matrix(X)
    if columns is not None and matrix.shape[1] != columns:
        raise ValueError(f"X has {matrix.shape[1]} columns, but the training data had {columns}")
    column_range(matrix)
    return matrix


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def compact(X: Matrix, rows: Array | None = None) -> Matrix:
    """Some rows of X, or all, made dense if they are quicker to use so."""
    if not sparse.issparse(X):
        return X if rows is None else X.take(rows, 0)
    X = X if rows is None else X[rows]
    return X.toarray() if X.shape[0] * X.shape[1] < min(_ALWAYS_DENSE + 3 * X.nnz, _NEVER_DENSE) else X


def with_short_indices(X: Matrix) -> Matrix:
    """A sparse matrix with the 32-bit indices that scikit-learn's compiled code needs; a dense one as it is."""
    if not sparse.issparse(X):
        return X
    return sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)


def stored(X: Matrix) -> int:
    """How many values a product with `X` touches."""
    return int(X.nnz if sparse.issparse(X) else X.size)


def squared_norms(X: Matrix) -> Array:
    """‖x‖² of each row."""
    if sparse.issparse(X):
        return sparse.csr_array((X.data**2, X.indices, X.indptr), shape=X.shape) @ np.ones(X.shape[1])
    return np.einsum("ij,ij->i", X, X)


def longest_row(X: Matrix) -> int:
    """The most values that a product with `X` sums for one row."""
    if not sparse.issparse(X):
        return int(X.shape[1])
    return int((np.diff(X.indptr) if X.format == "csr" else np.bincount(X.tocoo().row)).max(initial=0))


def shifted(X: Matrix, centre: Array) -> Matrix:
    """X less a row that is mostly zero if X is sparse."""
    if not centre.any():
        return X
    if not sparse.issparse(X):
        return X - centre
    return (X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])).sorted_indices()


def side_by_side(blocks: list[Matrix]) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.hstack(blocks)


def stacked(blocks: list[Matrix]) -> Matrix:
    """One matrix on top of the next. It is sparse if they all are."""
    if len(blocks) == 1:
        return blocks[0]
    if all(map(sparse.issparse, blocks)):
        return sparse.vstack(blocks, format="csr")
    return np.vstack([dense(block) for block in blocks])


def spread_of(values: Array | float) -> float:
    """The deviation of some values. If they are all but equal it is their size, and if they are zero, 1."""
    size, deviation = float(np.abs(values).max()), float(np.std(values))
    return deviation if deviation > 1e-9 * size else size or 1.0


def ones_column(count: int, columns: int = 1) -> Array:
    """The column of an intercept, which takes no memory."""
    return np.ndarray((count, columns), float, np.float64(1).tobytes(), strides=(0, 0))


def scattered(values: Array, rows: Index, count: int) -> Array:
    """The values of some rows, with zeros for the rest."""
    if len(values) == count and isinstance(rows, slice):
        return values
    whole = np.zeros(count)
    whole[rows] = values
    return whole


def equal_rows(X: Matrix) -> Array:
    """A number for each row, the same for equal rows and for no others."""
    if not sparse.issparse(X):
        rows = np.ascontiguousarray(X + 0.0)  # −0 equals 0
        return np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_inverse=True)[1]
    X = X.copy()
    X.eliminate_zeros()
    seen: dict[bytes, int] = {}
    spans = map(slice, X.indptr[:-1], X.indptr[1:], strict=True)
    keys = (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)
    return np.array([seen.setdefault(key, len(seen)) for key in keys])


def positive(value: object, name: str, *, zero: bool = False, infinite: bool = False) -> float:
    """`value` as a float, or an error that names the parameter."""
    number = float(value) if isinstance(value, int | float | np.integer | np.floating) else np.nan
    if not ((number > 0 or (zero and number == 0)) and (infinite or number < np.inf)):
        kind = "non-negative" if zero else "positive"
        raise ValueError(f"{name} must be a {kind}{'' if infinite else ' finite'} number, not {value!r}")
    return number


def whole(value: object, name: str, least: int = 1) -> int:
    """`value` as an int, or an error that names the parameter."""
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
