"""Terms made of norms: a sum of Euclidean norms, a ball, a norm's square, and a matrix's quadratic form."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import Rounded, product, roundoff
from novikov_opt.terms.piecewise import ZERO
from novikov_opt.terms.term import Derivative, Term, Written

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True, eq=False)
class Norms(Term):
    """Σₖ wₖ‖vₖ‖, where `group` gives the k of each entry, in order. Its multipliers have ‖λₖ‖ ≤ wₖ."""

    group: Array
    has_corner_at_zero = True

    def norms(self, v: Array) -> Array:
        return np.sqrt(np.bincount(self.group, v**2))

    def total(self, v: Rounded, weights: Array) -> float:
        return float(weights @ self.norms(v.size))

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        return 0.0

    def project(self, multipliers: Array, weights: Array) -> Array:
        reach = (1 + roundoff(len(self.group))) * self.norms(multipliers) / weights
        return multipliers / np.maximum(1, reach)[self.group]

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        norms = np.maximum(self.norms(p), weights)
        share, is_outside = (weights / norms)[self.group], (norms > weights)[self.group]
        return share * p, Derivative(
            share, is_outside * np.sqrt(share) * p / norms[self.group], self.group, -1.0
        )

    def evened(self, step: Array) -> Array:
        return np.exp(np.bincount(self.group, np.log(step)) / np.bincount(self.group))[self.group]

    def on(self, entries: Array, weights: Array) -> tuple[Term, Array]:
        kept, group = np.unique(self.group[entries], return_inverse=True)
        return Norms(group), weights[kept]

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        spare = np.maximum(weights - (1 + roundoff(len(self.group))) * self.norms(multipliers), 0)
        room = (spare / np.sqrt(2 * np.bincount(self.group)))[self.group]
        return multipliers - room, multipliers + room

    def gauge(self, sizes: Array, weights: Array) -> float:
        return (1 + roundoff(len(sizes))) * float((self.norms(sizes) / weights).max())

    def _in_cvxpy(self, v: Expression) -> Expression:
        import cvxpy as cp

        ends = np.cumsum(np.bincount(self.group))
        return cp.hstack([cp.norm(v[start:end]) for start, end in zip([0, *ends], ends, strict=False)])

    def primal_form(self, v: Expression, weights: Array) -> Written:
        import cvxpy as cp

        copy = cp.Variable(v.shape, name="Da")
        return Written(weights @ self._in_cvxpy(copy), [copy - v == 0])

    def dual_form(self, multipliers: Expression, weights: Array) -> Written:
        return Written(0.0, [self._in_cvxpy(multipliers) <= weights])

    def recession(self) -> Term:
        return self


class _Supercoercive(Term):
    """A term that outgrows every linear function, so that any multipliers are in its dual's domain."""

    def project(self, multipliers: Array, weights: Array) -> Array:
        return multipliers

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        return np.full(len(multipliers), -np.inf), np.full(len(multipliers), np.inf)

    def gauge(self, sizes: Array, weights: Array) -> float:
        return 0.0

    def recession(self) -> Term:
        return ZERO


@dataclass(frozen=True)
class Ball(_Supercoercive):
    """The constraint ‖v‖ₚ ≤ radius, for p = 1 or 2. Its dual value is −radius·‖λ‖ in the dual norm."""

    p: int
    radius: float
    is_constraint = True

    @property
    def has_corner_at_zero(self) -> bool:  # type: ignore[override]
        return self.p == 1

    def norm(self, v: Array) -> float:
        """‖v‖ₚ, rounded up."""
        return (1 + roundoff(len(v))) * float(np.linalg.norm(v, self.p))

    def dual_norm(self, multipliers: Array) -> float:
        return float(np.linalg.norm(multipliers, np.inf if self.p == 1 else 2))

    def total(self, v: Rounded, weights: Array) -> float:
        return 0.0 if self.norm(v.size) <= self.radius else np.inf

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        return -(1 + roundoff(len(weights))) * self.radius * self.dual_norm(multipliers.size)

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        """By Moreau's identity, it is what is left of p beyond the ball of radius step·radius."""
        reach, norm, one = step[0] * self.radius, float(np.linalg.norm(p, self.p)), np.zeros(len(p), int)
        if norm <= reach:
            return 0 * p, Derivative(0 * p)
        if self.p == 2:
            share = reach / norm
            return (1 - share) * p, Derivative(np.full(len(p), 1 - share), np.sqrt(share) * p / norm, one)
        level = ((np.cumsum(np.sort(np.abs(p))[::-1]) - reach) / np.arange(1, len(p) + 1)).max()
        beyond = np.abs(p) >= level
        return np.clip(p, -level, level), Derivative(
            1.0 * ~beyond, beyond * np.sign(p) / np.sqrt(beyond.sum()), one
        )

    def evened(self, step: Array) -> Array:
        return np.full(len(step), np.exp(np.log(step).mean()))

    def primal_form(self, v: Expression, weights: Array) -> Written:
        import cvxpy as cp

        copy = cp.Variable(v.shape, name="inside")
        return Written(0.0, [copy - v == 0, cp.norm(copy, self.p) <= self.radius])

    def dual_form(self, multipliers: Expression, weights: Array) -> Written:
        import cvxpy as cp

        return Written(-self.radius * cp.norm(multipliers, "inf" if self.p == 1 else 2), [])


@dataclass(frozen=True)
class NormSquared(_Supercoercive):
    """½w‖v‖ₚ², for p = 1 or ∞. Its dual value is −‖λ‖²/(2w) in the other of those norms."""

    p: float
    splits = False

    @property
    def _other(self) -> float:
        return np.inf if self.p == 1 else 1

    def total(self, v: Rounded, weights: Array) -> float:
        return float((1 + roundoff(2 * len(v.value))) * weights[0] * np.linalg.norm(v.size, self.p) ** 2 / 2)

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        square = float(np.linalg.norm(multipliers.size, self._other)) ** 2
        return -(1 + roundoff(2 * len(multipliers.value))) * square / (2 * float(weights[0]))

    def evened(self, step: Array) -> Array:
        return np.full(len(step), np.exp(np.log(step).mean()))

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        """The k largest entries of p are cut down to a level, or for p = ∞, are lowered by it."""
        c = step[0] / weights[0] if self.p == 1 else weights[0] / step[0]
        level = (np.cumsum(np.sort(np.abs(p))[::-1]) / (c + np.arange(1, len(p) + 1))).max()
        beyond, clipped, one = np.abs(p) > level, np.clip(p, -level, level), np.zeros(len(p), int)
        u = beyond * np.sign(p) / np.sqrt(c + beyond.sum())
        if self.p == 1:
            return clipped, Derivative(1.0 * ~beyond, u, one)
        return p - clipped, Derivative(1.0 * beyond, u, one, -1.0)

    def primal_form(self, v: Expression, weights: Array) -> Written:
        import cvxpy as cp

        copy = cp.Variable(v.shape, name="normed")
        return Written(weights[0] * cp.square(cp.norm(copy, self.p)) / 2, [copy - v == 0])

    def dual_form(self, multipliers: Expression, weights: Array) -> Written:
        import cvxpy as cp

        return Written(-cp.square(cp.norm(multipliers, self._other)) / (2 * weights[0]), [])


@dataclass(frozen=True, eq=False)
class MatrixForm(_Supercoercive):
    """½w·aᵀMa, as a function of v = Ma for a semidefinite M. Its dual value is −λᵀMλ/(2w)."""

    M: Array

    def half_square(self, x: Rounded) -> float:
        """The most that ½ xᵀMx can be."""
        image = product(self.M, x.value, precise=True)
        spread = np.abs(self.M) @ (x.error + np.zeros(len(self.M)))
        doubt = x.size @ image.error + np.sum(x.error * (2 * image.size + spread))
        return (
            float(x.value @ image.value + doubt + roundoff(len(self.M)) * (x.size @ image.size + doubt)) / 2
        )

    def total(self, v: Rounded, weights: Array) -> float:
        raise NotImplementedError("its value is found from a")

    def primal_form(self, v: Expression, weights: Array) -> Written:
        raise NotImplementedError("it is written as a part of the quadratic")

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        return -self.half_square(multipliers) / float(weights[0])
