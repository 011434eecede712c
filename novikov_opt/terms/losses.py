"""Losses: convex functions ℓ of a row's margin m = g·f(x).

A built-in loss is also ℓ(m) = max over lower ≤ s ≤ upper of ψ(s) − s·m. Its dual value ψ gives the dual
model and the lower bound.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from novikov_opt.numerics.arrays import Array, positive


class Loss(ABC):
    """A loss. To write your own, use `CustomLoss`."""

    lower = 0.0
    upper = 1.0
    formula = "ℓ(m)"
    dual_formula = "−ℓ*(−s)"

    @abstractmethod
    def value(self, margins: Array) -> Array:
        """ℓ at each margin."""

    def expression(self, margins: Any) -> Any:
        """ℓ at each margin, in CVXPY."""
        raise NotImplementedError

    def dual_value(self, slopes: Array) -> Array:
        """ψ at each s."""
        raise NotImplementedError

    def dual_expression(self, slopes: Any) -> Any:
        """ψ at each s, in CVXPY."""
        raise NotImplementedError

    def epigraph(self, margins: Any) -> tuple[Any, list[Any]]:
        """The losses, and constraints to go with them. The first constraint's multipliers are λ."""
        import cvxpy as cp

        copy = cp.Variable(margins.shape, name="m")
        return self.expression(copy), [copy - margins == 0]


class PiecewiseLoss(Loss):
    """A loss with ψ(s) = s − ½·curvature·s²: linear or quadratic in pieces. The tuned engines take these."""

    curvature = 0.0

    def slopes(self, margins: Array) -> Array:
        """The s that attains ℓ(m), which is −ℓ′(m)."""
        if self.curvature:
            return np.clip((1 - margins) / self.curvature, self.lower, self.upper)
        return np.where(margins < 1, self.upper, self.lower)

    def value(self, margins: Array) -> Array:
        shortfall = 1 - margins
        if not self.curvature:
            return np.maximum(self.upper * shortfall, self.lower * shortfall)
        slopes = self.slopes(margins)
        return slopes * (shortfall - self.curvature / 2 * slopes)

    def dual_value(self, slopes: Array) -> Array:
        return slopes - self.curvature / 2 * slopes**2 if self.curvature else slopes

    dual_expression = dual_value

    def epigraph(self, margins: Any) -> tuple[Any, list[Any]]:
        # Explicit slacks: some solvers mishandle CVXPY's own form of max(0, ·).
        import cvxpy as cp

        cost, slack, signs = 0, 0, []
        for slope, side, name in ((self.upper, 1, "delta"), (self.lower, -1, "surplus")):
            if 0 < abs(slope) < np.inf:
                part = cp.Variable(margins.shape, name=name)
                cost, slack = cost + abs(slope) * part, slack + side * part
                signs.append(part >= 0)
        if self.curvature:
            part = cp.Variable(margins.shape, name="smooth")
            cost, slack = cost + cp.square(part) / (2 * self.curvature), slack + part
        excess = 1 - margins - slack
        return cost, [excess == 0 if self.lower else excess <= 0, *signs]


@dataclass(frozen=True)
class Hinge(PiecewiseLoss):
    """max(0, 1 − m)."""

    formula = "max(0, 1 − m)"
    dual_formula = "s"


@dataclass(frozen=True)
class SquaredHinge(PiecewiseLoss):
    """max(0, 1 − m)²."""

    upper = np.inf
    curvature = 0.5
    formula = "max(0, 1 − m)²"
    dual_formula = "s − ¼ s²"


@dataclass(frozen=True)
class HuberHinge(PiecewiseLoss):
    """The hinge with its corner rounded: (1 − m)²/(2·width) for margins within `width` below 1."""

    width: float = 0.5

    def __post_init__(self) -> None:
        width = positive(self.width, "the Huberised hinge's width")
        formula = f"min over t of max(0, t) + (1 − m − t)²/{2 * width:g}"
        vars(self).update(curvature=width, formula=formula, dual_formula=f"s − {width / 2:g} s²")


@dataclass(frozen=True)
class Pinball(PiecewiseLoss):
    """max(1 − m, τ·(m − 1)): margins over 1 cost too, at the slope `tau`."""

    tau: float = 0.5
    dual_formula = "s"

    def __post_init__(self) -> None:
        tau = positive(self.tau, "the pinball's tau", zero=True)
        vars(self).update(lower=-tau, formula=f"max(1 − m, {tau:g} (m − 1))")


class SmoothLoss(Loss):
    """A loss with two derivatives, which Newton's method takes."""

    @abstractmethod
    def derivatives(self, margins: Array) -> tuple[Array, Array]:
        """−ℓ′ and ℓ″ at each margin."""


@dataclass(frozen=True)
class Logistic(SmoothLoss):
    """ln(1 + e⁻ᵐ)."""

    formula = "ln(1 + exp(−m))"
    dual_formula = "−s ln s − (1 − s) ln(1 − s)"

    def value(self, margins: Array) -> Array:
        return np.logaddexp(0, -margins)

    def derivatives(self, margins: Array) -> tuple[Array, Array]:
        from scipy.special import expit

        return expit(-margins), expit(-margins) * expit(margins)

    def expression(self, margins: Any) -> Any:
        import cvxpy as cp

        return cp.logistic(-margins)

    def dual_value(self, slopes: Array) -> Array:
        from scipy.special import entr, xlog1py

        return entr(slopes) - xlog1py(1 - slopes, -slopes)

    def dual_expression(self, slopes: Any) -> Any:
        import cvxpy as cp

        return cp.entr(slopes) + cp.entr(1 - slopes)


@dataclass(frozen=True)
class CustomLoss(Loss):
    """Your own loss: `function` maps a CVXPY vector of margins to a convex vector of their losses."""

    function: Callable[[Any], Any]
    name: str = ""
    lower = -np.inf
    upper = np.inf

    def __post_init__(self) -> None:
        import cvxpy as cp

        vars(self).update(name=self.name or getattr(self.function, "__name__", "function"))
        trial = convex_expression(self.function, cp.Variable(3, name="m"), f"the loss {self.name!r}")
        if trial.shape != (3,):
            raise ValueError(f"the loss {self.name!r} must give one value a margin, and not their sum")

    def value(self, margins: Array) -> Array:
        return evaluate(self.function, margins)

    def expression(self, margins: Any) -> Any:
        return self.function(margins)


def convex_expression(function: Callable[[Any], Any], variable: Any, name: str) -> Any:
    """A user's function of `variable`, refused by name unless CVXPY's rules prove it convex."""
    import cvxpy as cp

    expression = function(variable)
    if not isinstance(expression, cp.Expression):
        raise TypeError(f"{name} must return a CVXPY expression, not {type(expression).__name__}")
    if not expression.is_convex():
        raise ValueError(f"{name} is not convex by CVXPY's rules: {expression}")
    if any(other is not variable for other in expression.variables()):
        raise ValueError(f"{name} may use no variable but its argument")
    if expression.parameters():
        raise ValueError(f"{name} holds a Parameter, but a model is fixed; use `path` to vary it")
    return expression


def evaluate(function: Callable[[Any], Any], point: Array) -> Array:
    """The value of a user's convex function, which is ∞ outside its domain."""
    import cvxpy as cp

    variable = cp.Variable(point.shape, value=point)
    expression = function(variable)
    with np.errstate(all="ignore"):
        inside = all(np.max(rule.violation()) <= 1e-9 for rule in expression.domain)
        values = np.asarray(expression.value, float)
    return np.where(np.isnan(values) | (not inside), np.inf, values)
