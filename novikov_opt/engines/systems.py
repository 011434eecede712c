"""The linear algebra of a Newton step, among the features or on the Gram matrix.

A system ties a primal point z to the multipliers α. For weights d, its `solver` finds the step that makes
the point stationary, with Δscores + d·Δα = rhs on each row. A row with d = ∞ keeps its α.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from novikov_opt.engines.hessian import add_rows, compact, weighted_gram
from novikov_opt.models.regulariser import Regulariser
from novikov_opt.models.spaces import gram_of
from novikov_opt.numerics.arrays import Array, Matrix, dense, squared_norms
from novikov_opt.numerics.factor import LARGEST, factor, inverse_from, whitened

Step: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]  # (z, α, rhs) ↦ (Δz, Δα)


@dataclass(eq=False)
class Gram:
    """Scores Kα + offset + b, with z = (b,). With an intercept, Σα = balance."""

    K: Array
    intercept: bool
    balance: float = 0.0
    offset: Any = 0.0
    factored: bool = False  # whether `K` holds V, with K = VVᵀ; only pivots take that
    size = 1

    def scores(self, z: Array, alpha: Array) -> Array:
        return self.K @ alpha + (self.offset + z[0])

    def solver(self, d: Array, rough: bool = False) -> Step:
        rows = (d < np.inf).nonzero()[0]
        solve = _bordered(_square(self.K, rows), d[rows], self.intercept)

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            change = np.zeros(len(d))
            change[rows], shift = solve(rhs[rows], self.balance - alpha.sum())
            return np.array([shift]), change

        return step

    def is_stationary(self, z: Array, alpha: Array) -> bool:
        return not self.intercept or abs(alpha.sum() - self.balance) <= 1e-11 * np.abs(alpha).sum()


def _square(K: Array, rows: Array) -> Array:
    """A copy of K on these rows and columns."""
    return K.copy() if len(rows) == len(K) else K.take(rows, 0).take(rows, 1)


def _bordered(M: Array, d: Array, intercept: bool) -> Callable[[Array, float], tuple[Array, float]]:
    """The solver of (M + diag d)x + shift = rhs with Σx = total. M is overwritten."""
    if not len(d):
        return lambda rhs, total: (rhs, 0.0)
    M.flat[:: len(d) + 1] += d
    solve = factor(M)
    if not intercept:
        return lambda rhs, total: (solve(rhs), 0.0)
    ones = solve(np.ones(len(d)))
    weight = ones.sum()

    def bordered(rhs: Array, total: float) -> tuple[Array, float]:
        x = solve(rhs)
        shift = (x.sum() - total) / weight
        return x - shift * ones, shift

    return bordered


@dataclass(eq=False)
class Features:
    """Scores Xa + b and then Da, with z = (a, b). It is stationary where Qa = pull + Xᵀα + Dᵀα.

    D holds the penalty's absolute values, and `pull` the rows that have been set aside.
    """

    X: Matrix
    terms: Regulariser
    intercept: bool
    pull: Array
    careful: bool = False  # factor by QR among the features, which is slower but loses half as many digits

    @property
    def size(self) -> int:
        return len(self.pull)

    @property
    def balance(self) -> float:
        return -self.pull[-1]

    @cached_property
    def definite(self) -> bool:
        """Whether the penalty is a positive definite quadratic, and nothing else."""
        return self.terms.D is None and self.terms.definite

    @cached_property
    def lengths(self) -> Array:
        """Each row's length beside the mean, or 1 if that is more."""
        lengths = np.sqrt(squared_norms(self.X)) + 1e-300
        return np.maximum(lengths / lengths.mean(), 1)

    @cached_property
    def _gram(self) -> Array:
        return gram_of(self.X, self.terms.Q, self.terms.solve)

    def on_gram(self, *, factored: bool = False) -> Gram:
        """The same system in α alone, for a definite penalty."""
        offset = self.X @ self.terms.solve(self.pull[:-1]) if self.pull.any() else 0.0
        if factored and not sparse.issparse(self.terms.Q):
            return Gram(
                np.ascontiguousarray(whitened(dense(self.X), self.terms.Q)),
                self.intercept,
                self.balance,
                offset,
                factored,
            )
        return Gram(self._gram, self.intercept, self.balance, offset)

    def point(self, alpha: Array, b: float) -> Array:
        """The z that is stationary for α, for a definite penalty."""
        z = self.force(alpha)
        z[:-1], z[-1] = self.terms.solve(z[:-1]), b
        return z

    def scores(self, z: Array, alpha: Array | None = None) -> Array:
        scores = self.X @ z[:-1]
        scores += z[-1]
        return scores if self.terms.D is None else np.concatenate([scores, self.terms.D @ z[:-1]])

    def force(self, alpha: Array) -> Array:
        """The adjoint of `scores`, plus `pull`."""
        count, total = self.X.shape[0], self.pull.copy()
        add_rows(total[:-1], self.X, alpha[:count])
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

    def is_stationary(self, z: Array, alpha: Array) -> bool:
        descent, size = self.descent(z, alpha), np.abs(alpha).sum()
        if abs(descent[-1]) > 1e-11 * size:
            return False
        if self.terms.diagonal.all():
            return bool(descent[:-1] @ self.terms.solve(descent[:-1]) <= 1e-10 * size)
        return bool(np.abs(descent[:-1]).max() <= 1e-9 * size * abs(self.X).max())

    def restricted(self, rows: Array, held: Array) -> "Features":
        """The system of some rows of X, with the others at their α in `held`, which is zero on these."""
        return Features(compact(self.X, rows), self.terms, self.intercept, self.force(held))

    def hessian(self, d: Array, rough: bool) -> Array:
        """The upper triangle of the Hessian in z. A `rough` one may be formed in float32."""
        count, Q = self.X.shape[0], self._penalty(d)
        H = weighted_gram(self.X, d[:count], self.terms.diagonal.min() if rough else 0.0)
        if Q.ndim == 1:
            H.flat[: -1 : self.size + 1] += Q
        elif self.terms.D is None:
            places, values = self.terms.entries
            H.reshape(-1)[places + places // len(self.terms.diagonal)] += values  # a row of H is one longer
        else:
            H[:-1, :-1] += dense(Q)
        if not self.intercept:
            H[:, -1] = 0
        H[-1, -1] = H[-1, -1] or 1.0
        return H

    def _penalty(self, d: Array) -> Matrix:
        """Q, with the weighted rows of D."""
        Q, D = self.terms.Q, self.terms.D
        if D is None:
            return Q
        return D.T @ sparse.diags_array(1 / d[self.X.shape[0] :]) @ D + (
            sparse.diags_array(Q) if Q.ndim == 1 else Q
        )

    def solver(self, d: Array, rough: bool = False) -> Step:
        count, size = self.X.shape
        if not self.careful and size > (32 if self.definite else 500):
            rows = (d[:count] < np.inf).nonzero()[0]
            if size > LARGEST or len(rows) < (1.3 if self.definite and count < 1.3 * size else 0.6) * size:
                return self._by_rows(rows, d)
        solve, weights = self._by_qr(d) if self.careful else factor(self.hessian(d, rough)), 1 / d

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            move = solve(self.descent(z, alpha + weights * rhs))
            return move, weights * (rhs - self.scores(move))

        return step

    def _by_qr(self, d: Array) -> Callable[[Array], Array]:
        """The Hessian's inverse, from the rows whose squares it sums."""
        terms, count, roots = self.terms, self.X.shape[0], d[:, None] ** -0.5
        parts = [roots[:count] * dense(self.X), np.diag(np.sqrt(terms.diagonal))]
        parts += [] if terms.R is None else [dense(terms.R)]
        parts += [] if terms.D is None else [roots[count:] * dense(terms.D)]
        rows = np.pad(np.vstack(parts), ((0, 0), (0, 1)))
        rows[:count, -1] = roots[:count, 0] * self.intercept
        lengths = np.linalg.norm(rows, axis=0)
        rows = np.vstack([rows, np.diag(np.where(lengths, 1e-15 * lengths, 1))])
        return inverse_from(np.asarray(np.linalg.qr(rows, mode="r")))

    def _by_rows(self, rows: Array, d: Array) -> Step:
        """With few rows beside the features, eliminate a and solve for those rows' α."""
        count, D, Q, inverse = self.X.shape[0], self.terms.D, self._penalty(d), self.terms.solve
        if not self.definite:
            Q = sparse.diags_array(Q) if Q.ndim == 1 else Q
            Q = Q + 1e-15 * (Q.max() or 1.0) * sparse.eye_array(Q.shape[0])
            Q = Q.diagonal() if sparse.issparse(Q) and Q.nnz == Q.shape[0] else Q
            inverse = factor(Q)
        X = self.X if len(rows) == count else compact(self.X, rows)
        known = self.definite and (len(rows) == count or "_gram" in vars(self))
        M = _square(self._gram, rows) if known else gram_of(X, Q, inverse) if len(rows) else np.empty((0, 0))
        solve = _bordered(M, d[rows], self.intercept)

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            change = np.zeros(len(d))
            change[count:] = rhs[count:] / d[count:]
            descent = self.descent(z, alpha + change)
            change[rows], shift = solve(rhs[rows] - X @ inverse(descent[:-1]), -descent[-1])
            move = inverse(descent[:-1] + change[rows] @ X)
            if D is not None:
                change[count:] -= D @ move / d[count:]
            return np.append(move, shift), change

        return step
