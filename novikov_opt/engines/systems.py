"""The linear algebra of a Newton step, among the features or on the Gram matrix.

A system ties a primal point z to the multipliers α. For weights d, its `solver` finds the step that makes
the point stationary, with Δscores + d·Δα = rhs on each row. A row with d = ∞ keeps its α.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from novikov_opt.composite.quadratic import QuadraticForm
from novikov_opt.engines.hessian import add_rows, weighted_gram
from novikov_opt.numerics.arrays import Array, Matrix, compact, dense, squared_norms
from novikov_opt.numerics.factor import LARGEST, Solve, factor, gram_of, inverse_from, whitened

type NewtonStep = Callable[[Array, Array, Array], tuple[Array, Array]]  # (z, α, rhs) ↦ (Δz, Δα)

_BALANCED = 1e-11  # a sum of multipliers this small beside their magnitudes is zero
_FEW_FEATURES, _FEW_IF_SINGULAR = 32, 500  # up to here, a step among the features is always the quicker


@dataclass(eq=False)
class Gram:
    """Scores Kα + offset + z[group]. Each group of rows has its own intercept, and its α sum to its `total`.

    With fewer than two groups, `group` is not needed.
    """

    K: Array
    total: Array
    offset: Array | float = 0.0
    group: Array | None = None
    factored: bool = False  # whether `K` holds V, with K = VVᵀ; only pivots take that

    @property
    def size(self) -> int:
        return len(self.total)

    @cached_property
    def members(self) -> Array:
        """A row of ones and zeros for each group."""
        if self.size < 2:
            return np.ones((self.size, len(self.K)))
        return 1.0 * (np.arange(self.size)[:, None] == self.group)

    def scores(self, z: Array, alpha: Array) -> Array:
        return self.K @ alpha + (self.offset + (z[self.group] if self.size > 1 else z.sum()))

    def solver(self, d: Array, rough: bool = False) -> NewtonStep:
        rows = (d < np.inf).nonzero()[0]
        solve = _bordered(_square(self.K, rows), d[rows], self.members[:, rows])

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            change = np.zeros(len(d))
            change[rows], shift = solve(rhs[rows], self.total - self.members @ alpha)
            return shift, change

        return step

    def is_stationary(self, z: Array, alpha: Array) -> bool:
        return bool(np.all(np.abs(self.members @ alpha - self.total) <= _BALANCED * np.abs(alpha).sum()))

    def square(self, z: Array, alpha: Array) -> float:
        """Twice the quadratic penalty."""
        return float(alpha @ self.K @ alpha)


def _square(K: Array, rows: Array) -> Array:
    """A copy of K on these rows and columns."""
    return K.copy() if len(rows) == len(K) else K.take(rows, 0).take(rows, 1)


def _bordered(M: Array, d: Array, E: Array) -> Callable[[Array, Array], tuple[Array, Array]]:
    """The solver of (M + diag d)x + Eᵀ·shift = rhs with Ex = total. M is overwritten."""
    if not len(d):
        return lambda rhs, total: (rhs, 0 * total)
    M.flat[:: len(d) + 1] += d
    solve, used = factor(M), E.any(1)
    solved = np.array([solve(row) for row in E]).reshape(E.shape)
    inverse = np.linalg.inv(solved @ E.T + np.diag(~used)) * used

    def bordered(rhs: Array, total: Array) -> tuple[Array, Array]:
        x = solve(rhs)
        shift = inverse @ (E @ x - total)
        return x - shift @ solved, shift

    return bordered


@dataclass(eq=False)
class Features:
    """Scores Xa + b and then Da, with z = (a, b). It is stationary where Qa = linear + Xᵀα + Dᵀα.

    D holds the absolute values and the constraints. `linear` is −q, plus the rows that have been set aside.
    """

    X: Matrix
    Q: QuadraticForm
    D: Matrix
    intercept: bool
    linear: Array
    by_qr: bool = False  # factor by QR among the features, which is slower but loses half as many digits

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def total(self) -> float:
        """What the α must sum to, if there is an intercept."""
        return -self.linear[-1]

    @cached_property
    def definite(self) -> bool:
        """Whether the penalty is a positive definite quadratic, and nothing else."""
        return self.D is None and self.Q.definite

    @cached_property
    def lengths(self) -> Array:
        """Each row's length beside the mean, or 1 if that is more."""
        lengths = np.sqrt(squared_norms(self.X)) + 1e-300
        return np.maximum(lengths / lengths.mean(), 1)

    @cached_property
    def _gram(self) -> Array:
        return gram_of(self.X, self.Q.matrix, self.Q.solve)

    def on_gram(self, *, factored: bool = False) -> Gram:
        """The same system in α alone, for a definite penalty."""
        offset = self.X @ self.Q.solve(self.linear[:-1]) if self.linear.any() else 0.0
        total = np.array([self.total] if self.intercept else [])
        if factored and not sparse.issparse(self.Q.matrix):
            return Gram(
                np.ascontiguousarray(whitened(dense(self.X), self.Q.matrix)), total, offset, factored=True
            )
        return Gram(self._gram, total, offset)

    def point(self, levels: Array, alpha: Array) -> Array:
        """The z that is stationary for a point of the system on the Gram matrix."""
        z = self.adjoint(alpha)
        z[:-1], z[-1] = self.Q.solve(z[:-1]), levels.sum()
        return z

    def scores(self, z: Array, alpha: Array | None = None) -> Array:
        scores = self.X @ z[:-1]
        scores += z[-1]
        return scores if self.D is None else np.concatenate([scores, self.D @ z[:-1]])

    def adjoint(self, alpha: Array) -> Array:
        """The adjoint of `scores`, plus `linear`."""
        count, total = self.X.shape[0], self.linear.copy()
        add_rows(total[:-1], self.X, alpha[:count])
        if self.D is not None:
            total[:-1] += alpha[count:] @ self.D
        if self.intercept:
            total[-1] += alpha[:count].sum()
        return total

    def descent(self, z: Array, alpha: Array) -> Array:
        """Minus the Lagrangian's gradient."""
        total = self.adjoint(alpha)
        total[:-1] -= self.Q.times(z[:-1])
        return total

    def is_stationary(self, z: Array, alpha: Array) -> bool:
        descent, mass = self.descent(z, alpha), np.abs(alpha).sum()
        if abs(descent[-1]) > _BALANCED * mass:
            return False
        if self.Q.has_ridge:
            return bool(descent[:-1] @ self.Q.solve(descent[:-1]) <= 1e-10 * mass)
        return bool(np.abs(descent[:-1]).max() <= 1e-9 * mass * abs(self.X).max())

    def square(self, z: Array, alpha: Array) -> float:
        """Twice the quadratic penalty."""
        return 2 * self.Q.value(z[:-1])

    def restricted(self, rows: Array, held: Array) -> Features:
        """The system of some rows of X, with the others at their α in `held`, which is zero on these."""
        return Features(compact(self.X, rows), self.Q, self.D, self.intercept, self.adjoint(held))

    def hessian(self, d: Array, rough: bool) -> Array:
        """The upper triangle of the Hessian in z. A `rough` one may be formed in float32."""
        count, Q = self.X.shape[0], self._penalty(d)
        H = weighted_gram(self.X, d[:count], self.Q.diagonal.min() if rough else 0.0)
        if Q.ndim == 1:
            H.flat[: -1 : self.size + 1] += Q
        elif self.D is None:
            places, values = self.Q.entries
            H.reshape(-1)[places + places // (self.size - 1)] += values  # a row of H is one longer
        else:
            H[:-1, :-1] += dense(Q)
        if not self.intercept:
            H[:, -1] = 0
        H[-1, -1] = H[-1, -1] or 1.0
        return H

    def _penalty(self, d: Array) -> Matrix:
        """Q, with the weighted rows of D."""
        Q, D = self.Q.matrix, self.D
        if D is None:
            return Q
        return D.T @ sparse.diags_array(1 / d[self.X.shape[0] :]) @ D + (
            sparse.diags_array(Q) if Q.ndim == 1 else Q
        )

    def solver(self, d: Array, rough: bool = False) -> NewtonStep:
        count, size = self.X.shape
        if not self.by_qr and size > (_FEW_FEATURES if self.definite else _FEW_IF_SINGULAR):
            rows = (d[:count] < np.inf).nonzero()[0]
            # With the Gram matrix at hand, the rows' side is the quicker for longer.
            is_kept = self.definite and count < 1.3 * size
            if size > LARGEST or len(rows) < (1.3 if is_kept else 0.6) * size:
                return self._among_rows(rows, d)
        solve, weights = self._from_qr(d) if self.by_qr else factor(self.hessian(d, rough)), 1 / d

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            move = solve(self.descent(z, alpha + weights * rhs))
            return move, weights * (rhs - self.scores(move))

        return step

    def _from_qr(self, d: Array) -> Solve:
        """The Hessian's inverse, from the rows whose squares it sums."""
        count, roots = self.X.shape[0], d[:, None] ** -0.5
        parts = [roots[:count] * dense(self.X), np.diag(np.sqrt(self.Q.diagonal))]
        parts += [] if self.Q.R is None else [dense(self.Q.R)]
        parts += [] if self.D is None else [roots[count:] * dense(self.D)]
        rows = np.pad(np.vstack(parts), ((0, 0), (0, 1)))
        rows[:count, -1] = roots[:count, 0] * self.intercept
        lengths = np.linalg.norm(rows, axis=0)
        rows = np.vstack([rows, np.diag(np.where(lengths, 1e-15 * lengths, 1))])
        return inverse_from(np.asarray(np.linalg.qr(rows, mode="r")))

    def _among_rows(self, rows: Array, d: Array) -> NewtonStep:
        """With few rows beside the features, eliminate a and solve for those rows' α."""
        count, D, Q = self.X.shape[0], self.D, self._penalty(d)
        if self.definite:
            inverse = self.Q.solve
        else:
            Q = sparse.diags_array(Q) if Q.ndim == 1 else Q
            Q = Q + 1e-15 * (Q.diagonal().max() or 1.0) * sparse.eye_array(Q.shape[0])
            Q = Q.diagonal() if sparse.issparse(Q) and Q.nnz == Q.shape[0] else Q
            inverse = factor(Q)
        X = self.X if len(rows) == count else compact(self.X, rows)
        known = self.definite and (len(rows) == count or "_gram" in vars(self))
        M = _square(self._gram, rows) if known else gram_of(X, Q, inverse) if len(rows) else np.empty((0, 0))
        solve = _bordered(M, d[rows], np.ones((int(self.intercept), len(rows))))

        def step(z: Array, alpha: Array, rhs: Array) -> tuple[Array, Array]:
            change = np.zeros(len(d))
            change[count:] = rhs[count:] / d[count:]
            descent = self.descent(z, alpha + change)
            change[rows], shift = solve(
                rhs[rows] - X @ inverse(descent[:-1]), -descent[-1:][: int(self.intercept)]
            )
            move = inverse(descent[:-1] + change[rows] @ X)
            if D is not None:
                change[count:] -= D @ move / d[count:]
            return np.append(move, shift.sum()), change

        return step
