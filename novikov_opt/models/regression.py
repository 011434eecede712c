"""Support vector regression, and the other regressions that a loss of the residual states."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from novikov_opt.composite.form import Fit
from novikov_opt.composite.text import Notation
from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.convex import Convex
from novikov_opt.models.solution import FunctionSolution, Outcome
from novikov_opt.numerics.arrays import Array, ones_column, positive
from novikov_opt.optimality.certificate import Witness
from novikov_opt.terms.losses import CustomLoss, EpsilonInsensitive, Loss, ResidualLoss
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import Penalty, Ridge
from novikov_opt.terms.piecewise import Piecewise

NO_CLASSES = np.empty(0)
# Where the optimum may be zero, the gap is relative to residuals of this share of the targets' spread.
_RESOLUTION = 1e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionSolution(FunctionSolution):
    """A solved regression. Its `training_error` is the weighted root mean square of the residuals.

    Attributes:
        residuals: y − f(x) for each training row.
        constraint_multipliers: One for each of the model's own constraints.

    Examples:
        >>> solution = no.solve(no.Regression(no.generate.wave(), C=10, kernel=no.RBF()))
        >>> solution.residuals.shape, solution.training_error < 0.2
        ((100,), True)
    """

    residuals: Array
    constraint_multipliers: list[Array] | None = None

    def summary(self) -> dict[str, str]:
        error = f"{self.training_error:.4g} (root mean square)"
        return super().summary() | ({"training error": error} if self.decision else {})


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Convex[RegressionSolution]):
    """minimise penalty(a) + C Σⱼ wⱼ ℓ(yⱼ − a·xⱼ − b).

    Args:
        data: Rows xⱼ with numbers yⱼ as their labels, and weights wⱼ. They are used as they are, unscaled.
        C: The price of loss, as in LIBSVM.
        loss: ℓ, a function of the residual: `EpsilonInsensitive`, `Quantile`, `Huber`, `SquaredError`, or your own.
        penalty: Any sum of positive multiples of penalties, or None. The intercept is never penalised.
        kernel: A kernel, or a function of two matrices. The penalty is then ½‖f‖² in its space.
        intercept: Whether there is a b.
        constraints: A function from the CVXPY variables a and b to a list of convex constraints.

    Examples:
        >>> line = no.Dataset([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
        >>> no.solve(no.Regression(line, loss=no.SquaredError(), penalty=None)).predict([[3.0]]).round(4).tolist()
        [7.0]
    """

    data: Dataset
    C: float = 1.0
    loss: Loss = EpsilonInsensitive()
    penalty: Penalty | None = field(default=Ridge(), kw_only=True)
    kernel: Kernel | None = field(default=None, kw_only=True)
    intercept: bool = field(default=True, kw_only=True)
    constraints: Rules | None = field(default=None, kw_only=True)

    def _fit(self) -> tuple[Fit, Array]:
        live, size, loss = self.data.live, int(self.intercept), self.loss
        if isinstance(loss, CustomLoss):  # a term's argument is f(x) − y
            loss = replace(loss, function=lambda v, own=loss.function: own(-v))  # type: ignore[misc]
        elif not isinstance(loss, ResidualLoss):
            raise TypeError(
                f"the loss is a function of the residual, such as EpsilonInsensitive(0.1), not {loss!r}"
            )
        loss.require_consistent()
        targets, weights = self.data.targets[live], positive(self.C, "C") * self.data.weights[live]
        return Fit(loss, weights, live, ones_column(len(targets), size), target=targets), np.zeros(size)

    def _notation(self) -> Notation:
        margin, balances = ("{} + b", ["Σⱼ λⱼ = 0"]) if self.intercept else ("{}", [])
        return self._symbols("regression", margin, "yⱼ", balances, f"C = {self.C:g}", price="C")

    def floor(self, lower: Witness, upper: Witness) -> float:
        if lower.value > 0:
            return 0.0
        fit = self.composite.fit
        spread = np.abs(fit.target - np.median(fit.target) * self.intercept)
        residual = _RESOLUTION * float(np.median(spread) or spread.max() or np.abs(fit.target).max() or 1.0)
        is_squared = isinstance(fit.term, Piecewise) and fit.term.curvature
        return float(fit.weights.sum()) * (residual**2 if is_squared else residual)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> RegressionSolution:
        data, (decision, scores) = self.data, self._function(outcome, upper, NO_CLASSES)
        residuals = None if scores is None else data.targets - scores
        return RegressionSolution(
            **outcome,
            decision=decision,
            residuals=cast(Array, residuals),
            training_error=np.nan
            if residuals is None
            else float(np.average(residuals**2, weights=data.weights)) ** 0.5,
            feature_names=data.feature_names,
            constraint_multipliers=self._prices(lower),
        )
