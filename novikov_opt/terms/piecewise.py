"""Terms that act on each entry alone, and among them those that are linear or quadratic in pieces."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.terms.term import Derivative, Term, Written

if TYPE_CHECKING:
    from cvxpy import Expression


class Separable(Term):
    """Σⱼ wⱼ ℓ(vⱼ), where ℓ(v) = max over lower ≤ s ≤ upper of ψ(s) − s·v. The multipliers are λⱼ = wⱼsⱼ."""

    lower = 0.0
    upper = 1.0

    @abstractmethod
    def value(self, v: Array) -> Array:
        """ℓ at each entry."""

    def expression(self, v: Expression) -> Expression:
        """ℓ at each entry, in CVXPY."""
        raise NotImplementedError

    def dual_value(self, slopes: Array) -> Array:
        """ψ at each s."""
        raise NotImplementedError

    def dual_expression(self, slopes: Expression) -> Expression:
        """ψ at each s, in CVXPY."""
        raise NotImplementedError

    def total(self, v: Rounded, weights: Array) -> float:
        worst = self.value(v.value - v.error)
        if self.lower:  # it can also rise with v
            worst = np.maximum(worst, self.value(v.value + v.error))
        return float(np.einsum("i,i", weights, worst))

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        slopes = multipliers.value / weights
        blur = (multipliers.error + roundoff(0) * multipliers.size) / weights
        ends = (self.dual_value(np.clip(slopes + side * blur, self.lower, self.upper)) for side in (-1, 1))
        least = np.minimum(*ends)
        return float(weights @ (least - roundoff(len(weights) + 8) * np.abs(least)))

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        return self.lower * weights, self.upper * weights

    def project(self, multipliers: Array, weights: Array) -> Array:
        least = self.lower * weights if self.lower else 0.0
        return np.minimum(np.maximum(multipliers, least), self.upper * weights)

    def gauge(self, sizes: Array, weights: Array) -> float:
        reach = min(self.upper, -self.lower)
        return float((sizes / weights).max()) / reach if reach else np.inf

    def primal_form(self, v: Expression, weights: Array) -> Written:
        import cvxpy as cp

        copy = cp.Variable(v.shape, name="m")
        return Written(weights @ self.expression(copy), [copy - v == 0])

    def dual_form(self, multipliers: Expression, weights: Array) -> Written:
        import cvxpy as cp

        low, high = self.box(weights, weights)
        rules = [multipliers >= low] if self.lower > -np.inf else []
        rules += [multipliers <= high] if self.upper < np.inf else []
        return Written(weights @ self.dual_expression(cp.multiply(1 / weights, multipliers)), rules)

    def recession(self) -> Term:
        return Pieces(self.lower, self.upper)


class Piecewise(Separable):
    """ℓ(v) = max over lower ≤ s ≤ upper of s·(corner − v) − tube·|s| − ½·curvature·s².

    These five numbers are all that is used of such a term. With an infinite end and no curvature, it is a
    linear constraint.
    """

    corner = 0.0
    tube = 0.0
    curvature = 0.0

    @property
    def is_constraint(self) -> bool:  # type: ignore[override]
        return not self.curvature and self.upper - self.lower == np.inf

    @property
    def is_smooth(self) -> bool:  # type: ignore[override]
        return self.curvature > 0

    @property
    def has_corner_at_zero(self) -> bool:  # type: ignore[override]
        return not (self.curvature or self.corner or self.tube)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest v that a constraint allows."""
        return (
            self.corner - self.tube if self.upper == np.inf else -np.inf,
            self.corner + self.tube if self.lower == -np.inf else np.inf,
        )

    def _shortfall(self, v: Array) -> Array:
        """How far v is from the corner, beyond the tube."""
        shortfall = self.corner - v
        return np.sign(shortfall) * np.maximum(np.abs(shortfall) - self.tube, 0) if self.tube else shortfall

    def derivatives(self, v: Array) -> tuple[Array, Array]:
        free = self._shortfall(v) / self.curvature
        slopes = np.clip(free, self.lower, self.upper)
        return slopes, ((slopes == free) & ((free != 0) | (not self.tube))) / self.curvature

    def value(self, v: Array) -> Array:
        shortfall = self._shortfall(v)
        if self.curvature:
            slopes = np.clip(shortfall / self.curvature, self.lower, self.upper)
            return slopes * (shortfall - self.curvature / 2 * slopes)
        if self.is_constraint:
            return np.where((v < self.limits[0]) | (v > self.limits[1]), np.inf, 0.0)
        return np.maximum(self.upper * shortfall, self.lower * shortfall if self.lower else 0.0)

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        sizes, blur = np.abs(multipliers.value), multipliers.error
        mass, slack = float(sizes.sum()), roundoff(len(weights) + 4)
        doubt = slack * mass + (float(blur.sum()) if isinstance(blur, np.ndarray) else blur * len(weights))
        gain = (
            self.corner * (float(multipliers.value.sum()) if self.lower else mass) - abs(self.corner) * doubt
        )
        bend = self.curvature / 2 * float(((sizes + blur) ** 2 / weights).sum()) if self.curvature else 0.0
        return gain - self.tube * (mass + doubt) - (1 + slack) * bend

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        moved, share = p + step * self.corner, 1 / (1 + step * self.curvature / weights)
        outside = np.abs(moved) >= step * self.tube
        free = share * (outside * (moved - np.sign(moved) * step * self.tube) if self.tube else moved)
        multipliers = self.project(free, weights)
        return multipliers, Derivative(share * (outside & (multipliers == free)))

    def dual_expression(self, slopes: Expression) -> Expression:
        import cvxpy as cp

        gain = self.corner * slopes - (self.tube * cp.abs(slopes) if self.tube else 0)
        return gain - self.curvature / 2 * cp.square(slopes) if self.curvature else gain

    def primal_form(self, v: Expression, weights: Array) -> Written:
        # The slacks are explicit, as some solvers mishandle CVXPY's own form of max(0, ·).
        import cvxpy as cp

        if self.lower == self.upper:
            return Written(0.0, [0 * v == 0])
        cost, excess, rules = 0.0, self.corner - v, []
        for slope, side, name in ((self.upper, 1, "delta"), (self.lower, -1, "surplus")):
            if 0 < abs(slope) < np.inf:
                part = cp.Variable(v.shape, name=name)
                cost, excess = cost + abs(slope) * weights @ part, excess - side * part
                rules.append(part >= 0)
        if self.curvature:
            part = cp.Variable(v.shape, name="smooth")
            cost, excess = cost + weights @ cp.square(part) / (2 * self.curvature), excess - part
        if self.tube:
            part = cp.Variable(v.shape, name="within")
            excess, rules = excess - part, [*rules, part <= self.tube, part >= -self.tube]
        return Written(cost, [excess == 0 if self.lower else excess <= 0, *rules])


@dataclass(frozen=True)
class Pieces(Piecewise):
    """A piecewise term given by its numbers."""

    lower: float
    upper: float
    corner: float = 0.0
    tube: float = 0.0
    curvature: float = 0.0


ABSOLUTE = Pieces(-1.0, 1.0)  # |v|
HALF_SQUARE = Pieces(-np.inf, np.inf, curvature=1.0)  # ½v²
POSITIVE_PART = Pieces(0.0, 1.0)  # max(0, −v)
NOT_NEGATIVE = Pieces(0.0, np.inf)  # v ≥ 0
ZERO = Pieces(-np.inf, np.inf)  # v = 0
NOTHING = Pieces(0.0, 0.0)  # 0
AT_LEAST_ONE = Pieces(0.0, np.inf, corner=1.0)  # v ≥ 1
