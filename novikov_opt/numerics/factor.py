"""Solving with a positive semidefinite matrix: factor it once, never invert it."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.blas import dgemm, dtrsm, dtrsv, sgemm, strsm, strsv
from scipy.linalg.lapack import dpbtrf, dpbtrs, dpotrf, spotrf

from novikov_opt.numerics.arrays import EPS, Array, Matrix, dense
from novikov_opt.numerics.deadline import in_time
from novikov_opt.numerics.machine import own_threads, require_memory

type Solve = Callable[[Array], Array]


LARGEST = 10_000  # the side of a dense matrix that is factored at each step
_PIECE = 2e10  # multiplications, which take some tenths of a second; longer work is cut up
_MOST_BANDS = 16  # above the diagonal
_PANEL = 384  # columns of a large Cholesky factor that are found at a time


def factor(M: Matrix) -> Solve:
    """The map r ↦ M⁻¹r, for M dense, sparse, or a vector that stands for a diagonal.

    Of a dense M, only the upper triangle is read. If it is in float32, so is the work.
    A singular M has its diagonal raised just enough to factor, which makes the map approximate.
    """
    if M.ndim == 1:
        return lambda r: (r.T / M).T
    if sparse.issparse(M):
        from scipy.sparse.linalg import splu

        diagonal = M.diagonal()
        raised = M + sparse.diags_array(np.where(diagonal > 0, 4 * EPS * diagonal, 1.0))
        if (bands := _bands(raised)) is not None:
            U, failed = dpbtrf(bands)
            if not failed:
                return lambda r: dpbtrs(U, r)[0]
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        return splu(sparse.csc_array(raised), **options).solve
    return inverse_from(_cholesky(M))


def _bands(M: Matrix) -> Array | None:
    """The upper diagonals of a symmetric matrix as LAPACK takes them, if they are few."""
    entries = sparse.coo_array(M)
    if (width := int((entries.col - entries.row).max(initial=0))) > _MOST_BANDS:
        return None
    return np.array([np.pad(M.diagonal(k), (k, 0)) for k in range(width, -1, -1)])


def whitened(X: Matrix, M: Array) -> Matrix:
    """Rows W with WWᵀ = XM⁻¹Xᵀ, for M dense or a vector that stands for a diagonal."""
    if M.ndim == 2:
        with own_threads():  # SciPy's BLAS threads fight NumPy's
            return dtrsm(1.0, _cholesky(M).T, dense(X).T, lower=1).T
    if np.all(M == 1):
        return X
    return X @ sparse.diags_array(M**-0.5) if sparse.issparse(X) else X * M**-0.5


def gram_of(X: Matrix, Q: Matrix, solve: Solve) -> Array:
    """XQ⁻¹Xᵀ, given the map r ↦ Q⁻¹r."""
    require_memory(3 * X.shape[0] ** 2, f"the Gram matrix of {X.shape[0]} rows")
    if sparse.issparse(Q):
        pieces = np.array_split(np.arange(X.shape[0]), X.shape[0] * X.shape[1] // 2**22 + 1)
        return np.hstack([X @ solve(dense(X[piece]).T) for piece in in_time(pieces) if len(piece)])
    if sparse.issparse(X) and X.shape[0] * X.shape[1] < min(50 * X.nnz, 3e7):
        X = X.toarray()
    X = whitened(X, Q)
    # Given X twice, NumPy computes half and then mirrors it, which pays only for long rows.
    is_short = X.shape[1] <= max(150, X.shape[0] / 3) and X.shape[0] ** 2 * X.shape[1] <= _PIECE
    return dense(X @ X.T.copy()) if is_short or sparse.issparse(X) else outer_square(X)


def outer_square(X: Array) -> Array:
    """XXᵀ, a band of rows at a time if it is large."""
    count, work = len(X), len(X) * X.size / 2
    if work <= _PIECE:
        return X @ X.T
    square, height = np.empty((count, count), X.dtype), int(_PIECE / X.size) + 1
    for start in in_time(range(0, count, height)):
        band = slice(start, start + height)
        square[band, : band.stop] = X[band] @ X[: band.stop].T
        square[:start, band] = square[band, :start].T
    return square


def inverse_from(U: Array) -> Solve:
    """The map r ↦ (UᵀU)⁻¹r, for an upper triangular U."""
    L, trsv = np.asfortranarray(U.T), strsv if U.dtype == np.float32 else dtrsv

    def solve(r: Array) -> Array:
        if r.ndim == 2:
            return linalg.cho_solve((L, True), r)
        # SciPy's BLAS threads fight NumPy's, and `trsv` never wakes them.
        return trsv(L, trsv(L, r, lower=1), lower=1, trans=1).astype(float, copy=False)

    return solve


def _cholesky(M: Array) -> Array:
    for lift in (0, 1e-14, 1e-12, 1e-9, 1e-6, 1e-3):
        raised = M + np.diag(lift * M.diagonal().astype(float) + 1e-300) if lift else M
        with own_threads() if 64 <= len(M) < 1500 else nullcontext():  # at these sizes, threads only wait
            # OpenBLAS is a third quicker at the lower factor than at the upper.
            L, failed = _lower_factor(raised.T)
        if not failed:
            return L.T
    raise np.linalg.LinAlgError("a matrix that should be positive semidefinite is not")


def _lower_factor(M: Array) -> tuple[Array, int]:
    """LAPACK's Cholesky factor from the lower triangle, and its error code. A large one is found by panels."""
    potrf, trsm, gemm = (spotrf, strsm, sgemm) if M.dtype == np.float32 else (dpotrf, dtrsm, dgemm)
    if len(M) ** 3 / 6 <= _PIECE:
        return potrf(M, lower=1, clean=0)
    L = np.zeros(M.shape, M.dtype, order="F")
    for start in in_time(range(0, len(M), _PANEL)):
        end, panel = start + _PANEL, M[start:, start : start + _PANEL]
        if start:
            panel = gemm(-1.0, L[start:, :start], L[start:end, :start], 1.0, panel, trans_b=1)
        L[start:end, start:end], failed = potrf(panel[:_PANEL], lower=1)
        if failed:
            return L, failed
        if end < len(M):
            L[end:, start:end] = trsm(
                1.0, L[start:end, start:end], panel[_PANEL:], side=1, lower=1, trans_a=1
            )
    return L, 0


def root(M: Array) -> Array:
    """R with RᵀR = M, and a row for each eigenvalue above rounding."""
    scale = np.sqrt(np.where(M.diagonal() > 0, M.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(M / scale / scale[:, None])
    kept = values > 8 * EPS * np.sqrt(len(M)) * values[-1]
    return np.sqrt(values[kept])[:, None] * vectors[:, kept].T * scale


def null_space(M: Matrix) -> Array:
    """An orthonormal basis, in columns, of what a positive semidefinite M sends to zero."""
    size = M.shape[0]
    if size <= 1000 or not sparse.issparse(M):
        values, basis = np.linalg.eigh(dense(M))
        return basis[:, values <= 16 * EPS * values[-1]]
    solve, width = factor(M + 1e-13 * M.max() * sparse.eye_array(size)), 8
    while True:  # inverse iteration, on a block that grows until it holds more than the null space
        basis = np.random.default_rng(0).normal(size=(size, width))
        for _ in range(5):
            basis = np.linalg.qr(solve(basis))[0]
        values, rotation = np.linalg.eigh(basis.T @ (M @ basis))
        null = values <= 16 * EPS * M.max()
        if not null.all() or width == size:
            return basis @ rotation[:, null]
        width = min(4 * width, size)


def require_semidefinite(M: Array, name: str, tolerance: float) -> None:
    """Refuse a matrix that is not symmetric and positive semidefinite, up to a relative `tolerance`.

    It is judged with its diagonal scaled to 1, so that a large entry hides no fault among the small ones.
    """
    require_symmetric(M, name, tolerance)
    scale = np.sqrt(np.maximum(np.abs(M.diagonal()), tolerance * EPS * np.abs(M).max()) + 1e-300)
    scaled = M / scale / scale[:, None]
    try:
        np.linalg.cholesky(scaled + (tolerance * np.linalg.norm(scaled) + 1e-300) * np.eye(len(M)))
    except np.linalg.LinAlgError:
        least = np.linalg.eigvalsh(M)[0]
        raise ValueError(
            f"{name} is not positive semidefinite: it has the negative eigenvalue {least:.4g}"
        ) from None


def require_symmetric(M: Array, name: str, tolerance: float) -> None:
    allowed = tolerance * max(M.max(), -M.min())
    for start in range(0, len(M), 512):
        difference = np.abs(M[start : start + 512] - M[:, start : start + 512].T)
        if difference.max() > allowed:
            i, k = np.add(np.unravel_index(difference.argmax(), difference.shape), (start, 0))
            raise ValueError(
                f"{name} is not symmetric: entry ({i}, {k}) is {M[i, k]:.6g}, and ({k}, {i}) is {M[k, i]:.6g}"
            )


def rounding_of(M: Array) -> float:
    """The relative error to expect in M: more if it was built in float32, which its values then show."""
    with np.errstate(over="ignore"):
        return 1e-5 if np.array_equal(M[:512], M[:512].astype(np.float32)) else 1e-10
