"""A sum of maxima, such as Crammer and Singer's loss for many classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.terms.term import Derivative, Term, Written

if TYPE_CHECKING:
    from cvxpy import Expression


@dataclass(frozen=True)
class Maxima(Term):
    """Σₖ wₖ max(0, maxᵢ −vₖᵢ), over consecutive groups of `size` entries.

    Its multipliers have λ ≥ 0 and Σᵢ λₖᵢ ≤ wₖ.
    """

    size: int
    splits = False

    def _grouped(self, v: Array) -> Array:
        return v.reshape(-1, self.size)

    def total(self, v: Rounded, weights: Array) -> float:
        return float(weights @ self._grouped(v.error - v.value).max(1, initial=0))

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        return 0.0

    def _used(self, multipliers: Array) -> Array:
        """Each group's sum, rounded up."""
        return (1 + roundoff(self.size)) * self._grouped(multipliers).sum(1)

    def project(self, multipliers: Array, weights: Array) -> Array:
        multipliers = np.maximum(multipliers, 0)
        return multipliers / np.repeat(np.maximum(1, self._used(multipliers) / weights), self.size)

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        spare = np.maximum(weights - self._used(multipliers), 0) / (self.size + 1)
        return 0 * multipliers, multipliers + np.repeat(spare, self.size)

    def gauge(self, sizes: Array, weights: Array) -> float:
        return np.inf

    def evened(self, step: Array) -> Array:
        return np.repeat(np.exp(self._grouped(np.log(step)).mean(1)), self.size)

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        """Each group is lowered to the level at which its positive part sums to no more than its weight."""
        rows = self._grouped(p)
        sums = np.cumsum(-np.sort(-rows, axis=1), axis=1)
        level = ((sums - weights[:, None]) / np.arange(1, self.size + 1)).max(1, initial=0)[:, None]
        active = rows > level
        count, is_full = np.maximum(active.sum(1, keepdims=True), 1), level > 0
        active &= ~(is_full & (count == 1))  # one entry that has all the weight cannot move
        group = np.arange(len(p)) // self.size
        derivative = Derivative(
            1.0 * active.ravel(), (is_full * active / np.sqrt(count)).ravel(), group, -1.0
        )
        return np.maximum(rows - level, 0).ravel(), derivative

    def primal_form(self, v: Expression, weights: Array) -> Written:
        import cvxpy as cp

        slack = cp.Variable(len(weights), name="delta")
        return Written(weights @ slack, [v + slack[np.arange(v.size) // self.size] >= 0, slack >= 0])

    def dual_form(self, multipliers: Expression, weights: Array) -> Written:
        import cvxpy as cp

        sums = cp.sum(cp.reshape(multipliers, (len(weights), self.size), order="C"), axis=1)
        return Written(0.0, [multipliers >= 0, sums <= weights])

    def recession(self) -> Term:
        return self
