"""The linear algebra of a Newton step, among the features or on the Gram matrix.

A system ties a primal point z to the multipliers α. For weights d, its `solver` finds the step that makes
the point stationary, with Δscores + d·Δα = rhs on each row. A row with d = ∞ keeps its α.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from novikov_opt.data.arrays import Array, Matrix, dense, stored
from novikov_opt.data.compiled import compiled
from novikov_opt.data.factor import factor
from novikov_opt.data.machine import require_memory
from novikov_opt.models.regulariser import Regulariser
from novikov_opt.models.spaces import gram_of

Step: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]  # (z, α, rhs) ↦ (Δz, Δα)


@dataclass(frozen=True, eq=False)
class Gram:
    """Scores Kα + b, with z = (b,). With an intercept, Σα = balance."""

    K: Array
    intercept: bool
    balance: float = 0.0
    size = 1

    def scores(self, z: Array, alpha: Array) -> Array:
        return self.K @ alpha + z[0]

    def solver(self, d: Array) -> Step:
        rows = _finite(d)
        M = (
            self.K.astype(float)
            if isinstance(rows, slice)
            else self.K[rows][:, rows].astype(float, copy=False)
        )
        solve = _bordered(M, d[rows], self.intercept)

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            change = np.zeros(len(d))
            change[rows], shift = solve(rhs[rows], self.balance - alpha.sum())
            return np.array([shift]), change

        return step


def _finite(d: Array) -> Array | slice:
    return slice(None) if d.max() < np.inf else np.flatnonzero(d < np.inf)


def _bordered(M: Array, d: Array, intercept: bool) -> Callable[[Array, float], tuple[Array, float]]:
    """The solver of (M + diag d)x + shift = rhs with Σx = total. M is overwritten."""
    if not len(d):
        return lambda rhs, total: (rhs, 0.0)
    M.flat[:: len(d) + 1] += d
    solve = factor(M)
    if not intercept:
        return lambda rhs, total: (solve(rhs), 0.0)
    ones = solve(np.ones(len(d)))

    def bordered(rhs: Array, total: float) -> tuple[Array, float]:
        x = solve(rhs)
        shift = (x.sum() - total) / ones.sum()
        return x - shift * ones, shift

    return bordered


@dataclass(frozen=True, eq=False)
class Features:
    """Scores Xa + b and then Da, with z = (a, b). It is stationary where Qa = pull + Xᵀα + Dᵀα.

    D holds the penalty's absolute values, and `pull` the rows that have been set aside.
    """

    X: Matrix
    terms: Regulariser
    intercept: bool
    pull: Array
    tall: bool = False  # always solve among the features, which is slower on wide data but keeps more digits

    @property
    def size(self) -> int:
        return len(self.pull)

    def scores(self, z: Array, alpha: Array | None = None) -> Array:
        scores = self.X @ z[:-1] + z[-1]
        return scores if self.terms.D is None else np.concatenate([scores, self.terms.D @ z[:-1]])

    @cached_property
    def _transposed(self) -> Matrix:
        return self.X.T

    def force(self, alpha: Array) -> Array:
        """The adjoint of `scores`, plus `pull`."""
        count, total = self.X.shape[0], self.pull.copy()
        total[:-1] += self._transposed @ alpha[:count]
        if self.terms.D is not None:
            total[:-1] += alpha[count:] @ self.terms.D
        if self.intercept:
            total[-1] += alpha[:count].sum()
        return total

    def descent(self, z: Array, alpha: Array) -> Array:
        """Minus the Lagrangian's gradient."""
        total = self.force(alpha)
        total[:-1] -= self.terms.times(z[:-1])
        return total

    def restricted(self, rows: Array, alpha: Array) -> "Features":
        """The system of some rows of X, with the others held at their α."""
        held = alpha.copy()
        held[rows] = held[self.X.shape[0] :] = 0
        X = self.X[rows]
        return replace(self, X=dense(X) if is_small(X) else X, pull=self.force(held))

    def solver(self, d: Array) -> Step:
        count = self.X.shape[0]
        rows, weights = _finite(d[:count]), 1 / d
        X, Q, D = self.X if isinstance(rows, slice) else self.X[rows], self.terms.Q, self.terms.D
        if D is not None:
            Q = D.T @ sparse.diags_array(weights[count:]) @ D + (sparse.diags_array(Q) if Q.ndim == 1 else Q)
        few = X.shape[0] < 0.6 * X.shape[1] and X.shape[1] > (64 if D is None else 500)
        if few and X.shape[0] and not self.tall and (D is not None or self.terms.definite):
            return self._by_rows(X, Q, rows, d)
        H = weighted_gram(X, weights[:count][rows])
        if Q.ndim == 1:
            H.flat[: -1 : self.size + 1] += Q
        else:
            H[:-1, :-1] += dense(Q)
        if not self.intercept:
            H[-1] = H[:, -1] = 0
        H[-1, -1] = H[-1, -1] or 1.0
        solve = factor(H)

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            move = solve(self.descent(z, alpha + weights * rhs))
            return move, weights * (rhs - self.scores(move))

        return step

    def _by_rows(self, X: Matrix, Q: Matrix, rows: Array | slice, d: Array) -> Step:
        """With fewer rows than features, eliminate a and solve for those rows' α."""
        count, D, inverse = self.X.shape[0], self.terms.D, self.terms.solve
        if D is not None:
            Q = Q + 1e-15 * (Q.max() or 1.0) * sparse.eye_array(Q.shape[0])
            Q = Q.diagonal() if sparse.issparse(Q) and Q.nnz == Q.shape[0] else Q
            inverse = factor(Q)
        X = dense(X) if is_small(X) else X
        solve = _bordered(gram_of(X, Q, inverse), d[:count][rows], self.intercept)

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            change = np.zeros(len(d))
            change[count:] = rhs[count:] / d[count:]
            descent = self.descent(z, alpha + change)
            found, shift = solve(rhs[:count][rows] - X @ inverse(descent[:-1]), -descent[-1])
            move = inverse(descent[:-1] + found @ X)
            change[:count][rows] = found
            if D is not None:
                change[count:] -= D @ move / d[count:]
            return np.append(move, shift), change

        return step


def is_small(X: Matrix) -> bool:
    """Whether a sparse matrix would be quicker to use dense."""
    return bool(X.shape[0] * X.shape[1] < min(1e5 + 3 * stored(X), 1e6))


def weighted_gram(X: Matrix, weights: Array) -> Array:
    """Σ wⱼvⱼvⱼᵀ for the rows vⱼ = (xⱼ, 1)."""
    count, size = X.shape
    require_memory(3 * size**2, f"a Newton step among {size} features")
    H = np.zeros((size + 1, size + 1))
    if sparse.issparse(X) and not is_small(X) and X.nnz < 0.3 * count * size:
        _add_lower_triangle(H, X.data, X.indices, X.indptr, weights)
        return H + np.tril(H, -1).T
    roots, height = np.sqrt(weights), max(2048, 2**17 // size)
    for start in range(0, count, height):
        part = slice(start, start + height)
        V = np.empty((len(roots[part]), size + 1))
        np.multiply(dense(X[part] if count > height else X), roots[part, None], out=V[:, :-1])
        V[:, -1] = roots[part]
        H += V.T @ V
    return H


@compiled
def _add_lower_triangle(H: Array, values: Array, columns: Array, starts: Array, weights: Array) -> None:
    for j in range(len(weights)):
        first, end = np.uint64(starts[j]), np.uint64(starts[j + 1])  # unsigned: no test for negative indices
        for p in range(first, end):
            line, scaled = H[np.uint64(columns[p])], weights[j] * values[p]
            for q in range(first, p + np.uint64(1)):
                line[np.uint64(columns[q])] += scaled * values[q]
            H[-1, np.uint64(columns[p])] += scaled
        H[-1, -1] += weights[j]
