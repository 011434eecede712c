"""A penalty that a user states by its value, its proximal map and its conjugate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import EPS, Array
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.terms.penalties import Penalty
from novikov_opt.terms.piecewise import ZERO
from novikov_opt.terms.term import Derivative, Term, Written

if TYPE_CHECKING:
    from cvxpy import Expression

_PROBES = 10.0 ** np.arange(-3, 4)  # the sizes at which the three methods are tested against each other
_AGREED = 1e-8
_SAME_SLOPE = 1e-4  # the noise in a derivative by differences
_HALVINGS = 60


class ProximalPenalty(Penalty, ABC):
    """A convex penalty h(a) that is least at zero, and the same whatever the signs of the coefficients.

    The `proximal` solver needs only its proximal map. The value and the conjugate give the two bounds.

    Examples:
        >>> class Lasso(no.ProximalPenalty):
        ...     def value(self, a):
        ...         return np.abs(a).sum()
        ...     def proximal(self, a, step):
        ...         return a - np.clip(a, -step, step)
        ...     def conjugate(self, s):
        ...         return 0 if np.abs(s).max() <= 1 else np.inf
        >>> print(no.solve(no.SVM(no.generate.blobs(), penalty=Lasso())).status)
        optimal
    """

    formula = "h(a)"

    @abstractmethod
    def value(self, a: Array) -> float:
        """h(a), which is finite."""

    @abstractmethod
    def proximal(self, a: Array, step: float) -> Array:
        """The x that minimises step·h(x) + ½‖x − a‖²."""

    @abstractmethod
    def conjugate(self, s: Array) -> float:
        """The most of s·a − h(a) over all a, which may be `math.inf`."""

    def require_consistent(self, size: int) -> None:
        """Refuse methods that are not those of one such function, as far as some trials show."""
        rng, name = np.random.default_rng(0), type(self).__name__
        for a, step in ((scale * rng.normal(size=size), step) for scale in _PROBES for step in _PROBES[::3]):
            x, signs = np.asarray(self.proximal(a.copy(), step), float), rng.choice([-1.0, 1.0], size)
            if x.shape != a.shape or not np.isfinite(x).all():
                raise ValueError(f"the proximal map of {name} must give {size} finite numbers")
            # (a − x)/step is a subgradient at x, where the Fenchel–Young inequality is an equality.
            s = (
                np.sign(a - x)
                * np.maximum(np.abs(a - x) - roundoff(size) * np.abs(a).max(), 0)
                / step
                * (1 - roundoff(size))
            )
            value, dual = self.value(x), self.conjugate(s)
            allowed = (
                _AGREED * (abs(value) + float(np.abs(s) @ np.abs(x)))
                + 4 * roundoff(size) * np.abs(a).max() * np.abs(x).sum() / step
            )
            if not abs(value + dual - s @ x) <= allowed + _AGREED * abs(self.value(0 * x)):
                raise ValueError(
                    f"the value, proximal map and conjugate of {name} are not those of one convex function"
                )
            if not abs(self.value(signs * x) - value) + abs(self.conjugate(signs * s) - dual) <= allowed:
                raise ValueError(f"{name} must be the same whatever the signs of the coefficients")


@dataclass(frozen=True, eq=False)
class Proximable(Term):
    """w·h(v) for such a penalty. Both h and its conjugate grow with the size of each entry."""

    penalty: ProximalPenalty
    splits = False
    has_cvxpy_form = False

    def total(self, v: Rounded, weights: Array) -> float:
        return float(weights[0] * self.penalty.value(v.size))

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        value = float(weights[0] * self.penalty.conjugate((1 + roundoff(0)) * multipliers.size / weights[0]))
        return -value - roundoff(len(weights)) * abs(value)

    def gauge(self, sizes: Array, weights: Array) -> float:
        """By bisection. It is 1 if they are in the domain already."""

        def holds(divisor: float) -> bool:
            return (
                self.penalty.conjugate((1 + roundoff(len(sizes) + 8)) * sizes / weights[0] / divisor) < np.inf
            )

        if holds(1.0):
            return 1.0
        low, high = 0.0, 1 / EPS**2
        for _ in range(_HALVINGS):  # of the logarithm of its excess over 1
            middle = (max(low, EPS) * high) ** 0.5
            low, high = (low, middle) if holds(1 + middle) else (middle, high)
        return 1 + high if holds(1 + high) else np.inf

    def project(self, multipliers: Array, weights: Array) -> Array:
        return multipliers / self.gauge(np.abs(multipliers), weights)

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        return -np.abs(multipliers), np.abs(multipliers)

    def evened(self, step: Array) -> Array:
        return np.full(len(step), np.exp(np.log(step).mean()))

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        """By Moreau's identity. The derivative is by differences, and is diagonal if a trial finds it so."""
        q, reach = p / step, float(weights[0] / step[0])
        x = self.penalty.proximal(q.copy(), reach)
        nudge = (EPS * np.abs(q).max() * np.abs(q - x).max()) ** 0.5 or EPS * reach
        # Added to the diagonal, it keeps the map semidefinite.
        noise = roundoff(len(q)) * np.abs(q).max() / nudge

        def times(v: Array) -> Array:
            size = nudge / (np.abs(v).max() or 1.0)
            return (1 + noise) * v - (self.penalty.proximal(q + size * v, reach) - x) / size

        rng = np.random.default_rng(0)
        first, second = rng.uniform(1, 2, (2, len(p))) * rng.choice([-1, 1], (2, len(p)))
        diagonal = np.clip(times(first) / first, 0, 1)
        is_diagonal = np.abs(times(second) - diagonal * second).max() < _SAME_SLOPE
        return p - step * x, Derivative(
            diagonal, rest=None if is_diagonal else lambda v: times(v) - diagonal * v
        )

    def primal_form(self, v: Expression, weights: Array) -> Written:
        raise ValueError(f"the penalty {type(self.penalty).__name__} has no CVXPY form")

    def recession(self) -> Term:
        """It may grow more slowly, but then no direction is said to descend that does not."""
        return ZERO
