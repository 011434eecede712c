"""A penalty on given data: ½ aᵀQa + Σₖ radiusₖ‖(Da)ₖ‖ + the user's own terms."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.numerics.factor import Solve, factor, null_space
from novikov_opt.terms.losses import convex_expression, evaluate
from novikov_opt.terms.penalties import CustomPenalty, NormPenalty, Penalty, SquaredPenalty


class Split(NamedTuple):
    """u = Q·coef + Dᵀ·shares. Scaled by `shrink`, it is within the conjugate's domain."""

    coef: Array
    shares: Array
    shrink: float
    conjugate: float
    unexplained: float


class Regulariser:
    """All the terms merged, with Q = diag(diagonal) + RᵀR."""

    def __init__(self, penalty: Penalty, data: Dataset) -> None:
        self.size = data.X.shape[1]
        self.diagonal = np.zeros(self.size)
        self.custom: list[tuple[float, CustomPenalty]] = []
        self.piece = np.empty(0, int)  # the piece that each row of D belongs to
        self.radius = np.empty(0)  # the weight of each piece
        roots, norms = [], []
        for weight, term in penalty.terms:
            if isinstance(term, SquaredPenalty):
                if (operator := term.operator(data)).ndim == 1:
                    self.diagonal += weight * operator**2
                elif operator.shape[0]:
                    roots.append(weight**0.5 * operator)
            elif isinstance(term, NormPenalty):
                if (operator := term.operator(data)).shape[0]:
                    pieces = term.pieces(operator.shape[0])
                    norms.append(operator)
                    self.piece = np.append(self.piece, len(self.radius) + pieces)
                    self.radius = np.append(self.radius, np.full(pieces.max() + 1, weight))
            elif isinstance(term, CustomPenalty):
                self.custom.append((weight, term))
            else:
                raise TypeError(f"{term!r} is no penalty; for your own, use CustomPenalty(function)")
        self.R, self.D = _stacked(roots), _stacked(norms)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name != "solve"
        }  # a factor does not pickle

    @cached_property
    def Q(self) -> Matrix:
        """Dense, sparse, or a vector if it is diagonal."""
        if self.R is None:
            return self.diagonal
        rough = self._transposed @ self.R
        if self.D is None and self.size <= 400:  # few enough for dense algebra to be the quicker
            Q = dense(rough)
            Q.flat[:: self.size + 1] += self.diagonal
            return Q
        return rough + sparse.diags_array(self.diagonal)

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The flat places and the values of a matrix Q's entries that are not zero."""
        Q = dense(self.Q).ravel()
        return (places := (Q != 0).nonzero()[0]), Q[places]

    @cached_property
    def _transposed(self) -> Matrix:
        return self.R.T

    @property
    def definite(self) -> bool:
        """Whether Q is positive definite."""
        return bool(self.diagonal.all()) or (self.D is None and self.R is not None and not self.null.size)

    @property
    def separable(self) -> bool:
        """Whether each norm is an absolute value, so that the penalty is piecewise quadratic."""
        return len(self.radius) == len(self.piece)

    def quadratic(self, a: Array) -> float:
        """½ aᵀQa, from R so that no digits cancel."""
        rough = 0.0 if self.R is None else np.square(self.R @ a).sum()
        return float((self.diagonal * a) @ a + rough) / 2

    def times(self, a: Array) -> Array:
        """Qa."""
        return self.diagonal * a if self.R is None else self.diagonal * a + self._transposed @ (self.R @ a)

    def norms(self, values: Array) -> Array:
        return np.sqrt(np.bincount(self.piece, values**2))

    def value(self, a: Array) -> float:
        norms = 0.0 if self.D is None else self.radius @ self.norms(self.D @ a)
        custom = sum(weight * evaluate(term.function, a).item() for weight, term in self.custom)
        return float(self.quadratic(a) + norms + custom)

    @cached_property
    def _absorbs(self) -> float:
        """The weight of DᵀD beside Q in `split`. A definite Q takes all the remainder, at second order."""
        if self.D is None or self.diagonal.all():
            return 0.0
        return float(self.Q.max()) or 1.0

    @cached_property
    def _metric(self) -> Matrix:
        if not self._absorbs:
            return self.Q
        return self._absorbs * (self.D.T @ self.D) + (
            sparse.diags_array(self.Q) if self.R is None else self.Q
        )

    @cached_property
    def null(self) -> Matrix:
        """An orthonormal basis of the directions that no built-in term penalises."""
        M = self._metric
        if self.diagonal.all():
            return np.empty((self.size, 0))
        if M.ndim == 1 or (sparse.issparse(M) and M.count_nonzero() == np.count_nonzero(M.diagonal())):
            return sparse.eye_array(self.size, format="csc")[:, (M if M.ndim == 1 else M.diagonal()) == 0]
        return null_space(M)

    @cached_property
    def solve(self) -> Solve:
        """r ↦ Q⁻¹r for a definite Q, and otherwise the least-squares map that `split` needs."""
        M = self._metric
        if M.ndim == 1:
            return factor(np.where(M > 0, M, np.inf))
        if not self.null.shape[1]:
            return factor(M)
        Z, solve = self.null, factor(M + 1e-13 * (M.max() or 1.0) * sparse.eye_array(self.size))
        return lambda r: (y := solve(r - Z @ (Z.T @ r))) - Z @ (Z.T @ y)

    def split(self, u: Array, coef: Array | None, shares: Array | None) -> Split:
        """Share u among the terms, near the guesses given. It must be orthogonal to `null`."""
        if self.D is None and self.R is None:
            coef = self.solve(u)
            return Split(coef, np.empty(0), 1.0, self.quadratic(coef), 0.0)
        coef = np.zeros(self.size) if coef is None else coef
        if shares is None:
            shares = np.zeros(len(self.piece))
            if self.D is not None:  # exact for an elastic net
                shares = self.D @ u / np.maximum(abs(self.D) @ abs(self.D).sum(0), 1e-300)
        if self.D is not None:
            shares = shares / np.maximum(1, self.norms(shares) / self.radius)[self.piece]

        def remainder(coef: Array, shares: Any) -> Array:
            return u - self.times(coef) - (0 if self.D is None else self.D.T @ shares)

        size = np.abs(u).max() + 1e-8 * self.Q.max() * np.abs(coef).max()
        for _ in range(3):
            step = self.solve(remainder(coef, shares))
            coef = coef + step
            if self._absorbs:
                shares = shares + self._absorbs * (self.D @ step)
        shrink = 1 / np.max(self.norms(shares) / self.radius, initial=1.0)
        # What rounding leaves over moves the conjugate by about coef·remainder.
        left, size = remainder(coef, shares), (size + 1e-8 * self.Q.max() * np.abs(coef).max()) or 1.0
        conjugate = self.quadratic(coef) + abs(float(coef @ left)) + abs(float(left @ self.solve(left)))
        unexplained = np.abs(left - self.null @ (self.null.T @ left)).max() / size
        return Split(coef, shares, float(shrink), shrink**2 * conjugate, float(unexplained))

    def quadratic_expression(self, a: Any) -> Any:
        import cvxpy as cp

        ridge = cp.sum(cp.multiply(self.diagonal, cp.square(a))) if self.diagonal.any() else 0
        if self.R is None:
            return ridge / 2
        return (ridge + cp.quad_form(a, cp.psd_wrap(self.R.T @ self.R))) / 2

    def norm_expressions(self, values: Any) -> Any:
        import cvxpy as cp

        if self.separable:
            return cp.abs(values)
        ends = np.cumsum(np.bincount(self.piece))
        return cp.hstack([cp.norm(values[start:end]) for start, end in zip([0, *ends], ends, strict=False)])

    def expression(self, a: Any) -> tuple[Any, list[Any]]:
        """The penalty in CVXPY, and the constraint, if any, whose multipliers are the shares."""
        import cvxpy as cp

        total = self.quadratic_expression(a)
        for weight, term in self.custom:
            own = convex_expression(term.function, a, f"the penalty {term.name!r}")
            if not own.is_scalar():
                raise ValueError(f"the penalty {term.name!r} must be a scalar, not of shape {own.shape}")
            total = total + weight * own
        if self.D is None:
            return total, []
        values = cp.Variable(len(self.piece), name="Da")
        return total + self.radius @ self.norm_expressions(values), [self.D @ a - values == 0]


def _stacked(blocks: list[Matrix]) -> Matrix:
    if len(blocks) < 2:
        return blocks[0] if blocks else None
    if all(map(sparse.issparse, blocks)):
        return sparse.vstack(blocks, format="csr")
    return np.vstack([dense(block) for block in blocks])
