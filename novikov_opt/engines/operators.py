"""A term's linear map z = (a, free) ↦ Aa + E·free, with the products that Newton's method needs of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from novikov_opt.engines.hessian import weighted_gram
from novikov_opt.numerics.arrays import Array, Matrix, dense, longest_row, side_by_side, stored
from novikov_opt.numerics.compiled import compiled
from novikov_opt.numerics.machine import in_parallel

# Work is counted in multiplications with a sparse matrix. Dense ones cost these shares of that.
DENSE_PRODUCT, BLOCKED = 0.3, 0.03
_SHARED_OUT, _MOST_SHARES = 1.5e5, 4  # values of a sparse matrix in one thread's task, and tasks
_LOCAL = 8  # values in a row


@dataclass(eq=False)
class Operator:
    """A is dense, or sparse by rows or by columns. E is dense, and None if it would be zero."""

    A: Matrix
    E: Array | None
    free: int

    @property
    def size(self) -> int:
        return int(self.A.shape[1])

    @cached_property
    def _transposed(self) -> Matrix:
        return self.A.T

    @cached_property
    def by_rows(self) -> Matrix:
        return self.A.tocsr() if sparse.issparse(self.A) else self.A

    @cached_property
    def _by_columns(self) -> Matrix:
        return self.A.tocsc() if sparse.issparse(self.A) else self.A

    @cached_property
    def whole(self) -> Matrix:
        """The matrix on z."""
        if not self.free:
            return self.A
        E = np.zeros((self.A.shape[0], self.free)) if self.E is None else self.E
        if sparse.issparse(self.A) and self.A.format == "csc":
            return sparse.hstack([self.A, sparse.csc_array(E)], "csc")
        return side_by_side([self.A, E])

    @cached_property
    def is_local(self) -> bool:
        """Whether each row takes only a few coefficients, so that AᵀA is sparse."""
        A = self.A
        return (
            sparse.issparse(A)
            and self.E is None
            and A.nnz <= _LOCAL * A.shape[0]
            and longest_row(A) <= _LOCAL
        )

    @cached_property
    def is_diagonal(self) -> bool:
        """Whether AᵀWA is."""
        return self.is_local and longest_row(self.A) <= 1

    def on(self, columns: Array) -> Operator:
        """On some coefficients, and all the free variables."""
        A = self._by_columns[:, columns] if sparse.issparse(self.A) else self.A.take(columns, 1)
        return Operator(A, self.E, self.free)

    def take(self, rows: Array) -> Operator:
        return Operator(self.by_rows[rows], None if self.E is None else self.E[rows], self.free)

    def times(self, z: Array) -> Array:
        image = self.A @ z[: self.size]
        return image if self.E is None else image + np.einsum("ij,j->i", self.E, z[self.size :])

    def adjoint(self, v: Array) -> Array:
        return self._with_free(self._transposed @ v, v)

    def _with_free(self, total: Array, v: Array) -> Array:
        if not self.free:
            return total
        return np.append(total, np.zeros(self.free) if self.E is None else np.einsum("i,ij->j", v, self.E))

    def normal(self, weights: Array, z: Array) -> Array:
        """AᵀWAz. A matrix that is sparse by rows is gone through once, on all cores."""
        A = self.A
        if not (sparse.issparse(A) and A.format == "csr" and A.nnz > _SHARED_OUT):
            return self.adjoint(weights * self.times(z))
        image = np.zeros(len(weights)) if self.E is None else np.einsum("ij,j->i", self.E, z[self.size :])
        shares = np.array_split(
            np.flatnonzero(weights), min(2 * int(A.nnz / _SHARED_OUT / 4 + 1), _MOST_SHARES)
        )
        totals = np.zeros((len(shares), self.size))
        in_parallel(
            lambda k: _normal(totals[k], image, A.data, A.indices, A.indptr, shares[k], weights, z),
            range(len(shares)),
        )
        return self._with_free(totals.sum(0), weights * image)

    def squares(self, weights: Array) -> Array:
        """The diagonal of AᵀWA."""
        own = (
            self._squared @ weights
            if sparse.issparse(self.A)
            else np.einsum("i,ij,ij->j", weights, self.A, self.A)
        )
        return np.append(own, np.zeros(self.free) if self.E is None else weights @ self.E**2)

    @cached_property
    def _squared(self) -> Matrix:
        T = self._transposed
        return type(T)((T.data**2, T.indices, T.indptr), T.shape)

    def add_gram(self, H: Array, weights: Array, rough: bool) -> None:
        """Add the upper triangle of AᵀWA to H, for weights of one sign. If `rough`, float32 may be used."""
        size, A, E, sign = self.size, self.by_rows, self.E, -1 if weights.min() < 0 else 1
        with np.errstate(divide="ignore", over="ignore"):
            gram = weighted_gram(
                A, 1 / np.abs(weights), 1e20 * (rough and not sparse.issparse(A) and len(weights) > size)
            )
        if E is not None and self.free == 1 and not E.strides[0] and E[0, 0] == 1:  # a plain intercept
            H += sign * gram
            return
        H[:size, :size] += gram[:-1, :-1] if sign > 0 else -gram[:-1, :-1]
        if E is not None:
            H[:, size:] += np.vstack(
                [self._transposed @ (weights[:, None] * E), E.T @ (weights[:, None] * E)]
            )

    def work(self, weights: Array) -> tuple[float, float]:
        """That of one product with AᵀWA, and that of forming it."""
        count, values = len(weights), stored(self.A)
        rows = int(np.count_nonzero(weights))
        if not sparse.issparse(self.A):
            return 2 * DENSE_PRODUCT * values, rows * self.size * (1 + BLOCKED * self.size / 2)
        # Rows differ in length, which about doubles the mean of their squares.
        formed = rows * min((values / count) ** 2, BLOCKED * self.size**2)
        return 2.0 * values * (rows / count if self.A.format == "csr" else 1), formed + 3 * values

    def mixed(self, u: Array, group: Array) -> Operator:
        """The map with a row Σ uᵢ·rowᵢ for each group of consecutive rows."""
        starts, A = np.flatnonzero(np.diff(group, prepend=-1)), self.by_rows
        E = None if self.E is None else np.add.reduceat(u[:, None] * self.E, starts)
        if not sparse.issparse(A):
            return Operator(np.add.reduceat(u[:, None] * A, starts), E, self.free)
        entries = (
            np.repeat(u, np.diff(A.indptr)) * A.data,
            A.indices.copy(),
            np.append(A.indptr[starts], A.nnz),
        )
        (mixture := sparse.csr_array(entries, (len(starts), self.size))).sum_duplicates()
        return Operator(mixture, E, self.free)

    def block(self, rows: Array, scale: Array) -> Matrix:
        """Some rows of the matrix on z, each times its scale."""
        A = self.take(rows).whole
        return sparse.diags_array(scale) @ A if sparse.issparse(A) else scale[:, None] * dense(A)


@compiled
def _normal(
    total: Array,
    image: Array,
    values: Array,
    columns: Array,
    starts: Array,
    rows: Array,
    weights: Array,
    z: Array,
) -> None:
    """For each of these rows x, add x·z to its image, and then weight·image·x to `total`."""
    for j in rows:
        first, end, score = np.uint64(starts[j]), np.uint64(starts[j + 1]), image[j]
        for p in range(first, end):
            score += values[p] * z[np.uint64(columns[p])]
        image[j], pull = score, weights[j] * score
        for p in range(first, end):
            total[np.uint64(columns[p])] += pull * values[p]
