"""Losses: convex functions of a row's margin m = g·f(x), or of its residual r = y − f(x).

As a term, a loss of the residual takes v = −r, so that for both kinds a positive multiplier pushes f(x) up.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import Array, positive
from novikov_opt.terms.own import Function, convex_expression, evaluate
from novikov_opt.terms.piecewise import Piecewise, Separable

if TYPE_CHECKING:
    from cvxpy import Expression, Variable


class Loss(Separable):
    """A loss. To write your own, use `CustomLoss`."""

    def require_consistent(self) -> None:
        """Refuse a subclass whose value and dual value are not those of one function."""


class PiecewiseLoss(Piecewise, Loss):
    """A loss of the margin that is the most of s(1 − m) − ½·curvature·s² over lower ≤ s ≤ upper."""

    corner = 1.0

    def require_consistent(self) -> None:
        name = type(self).__name__
        if not (self.lower <= 0 < self.upper and min(self.tube, self.curvature) >= 0) or self.is_constraint:
            raise ValueError(
                f"the loss {name} needs lower ≤ 0 < upper and curvature ≥ 0, and curvature > 0 if an end is infinite"
            )
        if type(self).value is not Piecewise.value:
            raise ValueError(
                f"the values of the loss {name} follow from its lower, upper and curvature; "
                "set those and leave `value` alone, or use CustomLoss"
            )


@dataclass(frozen=True)
class Hinge(PiecewiseLoss):
    """max(0, 1 − m).

    Examples:
        >>> no.Hinge().value(np.array([-1.0, 0.5, 2.0])).tolist()
        [2.0, 0.5, 0.0]
    """


@dataclass(frozen=True)
class SquaredHinge(PiecewiseLoss):
    """max(0, 1 − m)².

    Examples:
        >>> no.SquaredHinge().value(np.array([-1.0, 0.5])).tolist()
        [4.0, 0.25]
    """

    upper = np.inf
    curvature = 0.5


@dataclass(frozen=True)
class LeastSquares(PiecewiseLoss):
    """(1 − m)², the loss of the least-squares SVM.

    Examples:
        >>> no.LeastSquares().value(np.array([-1.0, 1.0, 2.0])).tolist()
        [4.0, 0.0, 1.0]
    """

    lower = -np.inf
    upper = np.inf
    curvature = 0.5


@dataclass(frozen=True)
class HuberHinge(PiecewiseLoss):
    """The hinge with its corner rounded: (1 − m)²/(2·width) for margins within `width` below 1.

    Args:
        width: How far below 1 the rounding reaches.

    Examples:
        >>> no.HuberHinge(width=1).value(np.array([-1.0, 0.5])).tolist()
        [1.5, 0.125]
    """

    width: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "curvature", positive(self.width, "the Huberised hinge's width"))


@dataclass(frozen=True)
class Pinball(PiecewiseLoss):
    """max(1 − m, τ·(m − 1)): margins over 1 cost too, at the slope `tau`.

    Args:
        tau: The slope for margins over 1.

    Examples:
        >>> no.Pinball(tau=0.5).value(np.array([-1.0, 2.0])).tolist()
        [2.0, 0.5]
    """

    tau: float = 0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "lower", 0.0 - positive(self.tau, "the pinball's tau", zero=True))


class ResidualLoss(PiecewiseLoss):
    """A loss of the residual: the most of s·r − tube·|s| − ½·curvature·s² over lower ≤ s ≤ upper."""

    corner = 0.0
    lower = -1.0


@dataclass(frozen=True)
class EpsilonInsensitive(ResidualLoss):
    """max(0, |r| − ε): residuals within `epsilon` cost nothing.

    Args:
        epsilon: The half-width of the tube in which a residual costs nothing.

    Examples:
        >>> no.EpsilonInsensitive(1).value(np.array([-3.0, 0.5])).tolist()
        [2.0, 0.0]
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "tube", positive(self.epsilon, "epsilon", zero=True))


@dataclass(frozen=True)
class Quantile(ResidualLoss):
    """max(τr, (τ − 1)r), under which about the share `tau` of the targets lie below the fit.

    Args:
        tau: The quantile, between 0 and 1.

    Examples:
        >>> flat = no.Dataset(np.zeros((5, 1)), [1.0, 2.0, 3.0, 4.0, 5.0])
        >>> round(no.solve(no.Regression(flat, loss=no.Quantile(0.7))).intercept, 6)
        4.0
    """

    tau: float = 0.5

    def __post_init__(self) -> None:
        if (tau := positive(self.tau, "the quantile's tau")) >= 1:
            raise ValueError(f"the quantile's tau must be under 1, not {self.tau}")
        object.__setattr__(self, "lower", tau - 1)
        object.__setattr__(self, "upper", tau)


@dataclass(frozen=True)
class Huber(ResidualLoss):
    """r²/(2·width) for residuals within `width`, and |r| − width/2 beyond.

    Args:
        width: The size of a residual at which the square turns into a line.

    Examples:
        >>> no.Huber(1).value(np.array([0.5, 3.0])).tolist()
        [0.125, 2.5]
    """

    width: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "curvature", positive(self.width, "the Huber loss's width"))


@dataclass(frozen=True)
class SquaredError(ResidualLoss):
    """r².

    Examples:
        >>> no.SquaredError().value(np.array([-3.0, 0.5])).tolist()
        [9.0, 0.25]
    """

    lower = -np.inf
    upper = np.inf
    curvature = 0.5


class SmoothLoss(Loss):
    """A loss of the margin with two derivatives, which Newton's method takes."""

    is_smooth = True
    formula = "ℓ(m)"
    dual_formula = "−ℓ*(−s)"

    @abstractmethod
    def derivatives(self, v: Array) -> tuple[Array, Array]:
        """−ℓ′ and ℓ″ at each margin."""

    def require_consistent(self) -> None:
        probes = np.linspace(-5, 5, 21)
        slopes = self.derivatives(probes)[0]
        inside = np.all((self.lower <= slopes) & (slopes <= self.upper))
        if not (
            inside and np.allclose(self.value(probes), self.dual_value(slopes) - slopes * probes, rtol=1e-9)
        ):
            raise ValueError(
                f"the value, derivatives and dual value of the loss {type(self).__name__} are not those of one "
                "function; give all three, or use CustomLoss"
            )


@dataclass(frozen=True)
class Logistic(SmoothLoss):
    """ln(1 + e⁻ᵐ).

    Examples:
        >>> no.Logistic().value(np.array([0.0])).round(4).tolist()  # ln 2
        [0.6931]
    """

    formula = "ln(1 + exp(−m))"
    dual_formula = "−s ln s − (1 − s) ln(1 − s)"

    def value(self, v: Array) -> Array:
        return np.log1p(np.exp(-np.abs(v))) - np.minimum(v, 0)

    def derivatives(self, v: Array) -> tuple[Array, Array]:
        odds = np.exp(-np.abs(v))  # of the less likely class
        likelier = 1 / (1 + odds)
        return np.where(v > 0, odds * likelier, likelier), odds * likelier**2

    def expression(self, v: Expression) -> Expression:
        import cvxpy as cp

        return cp.logistic(-v)

    def dual_value(self, slopes: Array) -> Array:
        from scipy.special import entr, xlog1py

        return entr(slopes) - xlog1py(1 - slopes, -slopes)

    def dual_expression(self, slopes: Expression) -> Expression:
        import cvxpy as cp

        return cp.entr(slopes) + cp.entr(1 - slopes)


@dataclass(frozen=True)
class CustomLoss(Loss):
    """Your own loss: `function` maps a CVXPY vector of margins or residuals to a convex vector of their losses.

    Args:
        function: From a CVXPY vector of margins, or of residuals, to the vector of their losses.
        name: What the printed model calls it.

    Examples:
        >>> import cvxpy as cp
        >>> steeper = no.CustomLoss(lambda m: cp.maximum(0, 1 - m, 1 - 2 * m), "steeper for errors")
        >>> print(no.solve(no.SVM(no.generate.blobs(), loss=steeper)).status)
        optimal
    """

    function: Function
    name: str = ""
    lower = -np.inf
    upper = np.inf
    has_dual = False

    def __post_init__(self) -> None:
        import cvxpy as cp

        object.__setattr__(self, "name", self.name or getattr(self.function, "__name__", "function"))
        try:
            self.function(trial := cp.Variable(3, name="m"))
        except ValueError, IndexError:  # it has data for each row, so the model checks it
            return
        self.checked(trial)

    def checked(self, margins: Variable) -> Expression:
        """Its expression, which is refused by name unless it is convex and has an entry for each margin."""
        losses = convex_expression(self.function, margins, f"the loss {self.name!r}")
        if losses.shape != margins.shape:
            raise ValueError(f"the loss {self.name!r} must give one value a margin, and not their sum")
        return losses

    def value(self, v: Array) -> Array:
        return evaluate(self.function, v)

    def expression(self, v: Expression) -> Expression:
        return self.function(v)
