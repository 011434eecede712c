"""The support vector machine, and every variant of it that a loss, a penalty and constraints can state."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.composite.form import Fit
from novikov_opt.composite.text import Notation
from novikov_opt.data.dataset import Dataset
from novikov_opt.data.sample import frozen
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.convex import Convex
from novikov_opt.models.solution import DecisionSolution, Outcome, classified
from novikov_opt.numerics.arrays import Array, ones_column, positive
from novikov_opt.numerics.rounding import Rounded
from novikov_opt.optimality.certificate import Witness
from novikov_opt.terms.losses import Hinge, Loss, ResidualLoss
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import Penalty, Ridge
from novikov_opt.terms.piecewise import AT_LEAST_ONE

if TYPE_CHECKING:
    from pandas import DataFrame

_FLOOR = 0.01  # where the optimum may be zero, the gap is relative to this share of the objective's scale


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SVMSolution(DecisionSolution):
    """A solved SVM. If a hard margin is infeasible, `multipliers` mix each class's rows to one point.

    Attributes:
        constraint_multipliers: One for each of the model's own constraints.
        margin: The margin that a row should reach.

    Examples:
        >>> no.solve(no.SVM(no.Dataset([[0.0], [1.0], [2.0]], [0, 1, 1]), C=10)).roles.tolist()
        ['on the margin', 'on the margin', 'beyond the margin']
    """

    constraint_multipliers: list[Array] | None = None
    margin: float = 1.0

    @property
    def roles(self) -> Array:
        """Each row's place. It is read from the margin, as many solvers leave no multiplier at exactly 0."""
        near = np.clip(self.certificate.residuals.get("svm_gap", self.certificate.error) ** 0.5, 1e-6, 1e-2)
        places = [
            self.margins <= 0,
            self.margins < (1 - near) * self.margin,
            self.margins <= (1 + near) * self.margin,
        ]
        return np.select(places, ["misclassified", "inside the margin", "on the margin"], "beyond the margin")

    def table(self) -> DataFrame:
        """A data frame of each row's margin, slack, multiplier and role."""
        import pandas as pd

        self._decision()
        columns = {"margin": self.margins, "slack": np.maximum(0, self.margin - self.margins)}
        return pd.DataFrame(columns | {"multiplier": self.multipliers, "role": self.roles}).rename_axis("row")


@dataclass(frozen=True, eq=False, repr=False)
class SVM(Convex[SVMSolution]):
    """minimise penalty(a) + C Σⱼ wⱼ ℓ(gⱼ(a·xⱼ + b)).

    Args:
        data: Rows xⱼ of two classes, with signs gⱼ and weights wⱼ. They are used as they are, unscaled.
        C: The price of loss, as in LIBSVM. `math.inf` asks for a hard margin.
        loss: ℓ, a function of the margin.
        penalty: Any sum of positive multiples of penalties, or None. The intercept is never penalised.
        kernel: A kernel, or a function of two matrices. The penalty is then ½‖f‖² in its space.
        intercept: Whether there is a b.
        constraints: A function from the CVXPY variables a and b to a list of convex constraints.

    Examples:
        >>> pair = no.Dataset([[0.0], [1.0]], [0, 1])
        >>> solution = no.solve(no.SVM(pair, C=10))  # the plane 2x − 1 = 0
        >>> round(solution.objective, 6), round(solution.intercept, 6)
        (2.0, -1.0)
    """

    data: Dataset
    C: float = 1.0
    loss: Loss = field(default=Hinge(), kw_only=True)
    penalty: Penalty | None = field(default=Ridge(), kw_only=True)
    kernel: Kernel | None = field(default=None, kw_only=True)
    intercept: bool = field(default=True, kw_only=True)
    constraints: Rules | None = field(default=None, kw_only=True)

    @property
    def hard(self) -> bool:
        return np.inf == self.C

    @cached_property
    def costs(self) -> Array:
        """C·w for each row."""
        return frozen(
            np.where(self.data.weights > 0, np.inf, 0.0) if self.hard else self.C * self.data.weights
        )

    def _fit(self) -> tuple[Fit, Array]:
        live, size = self.data.live, int(self.intercept)
        signs = self.data.signs[live]
        positive(self.C, "C", infinite=True)
        if not isinstance(self.loss, Loss) or isinstance(self.loss, ResidualLoss):
            raise TypeError(
                f"the loss is a function of the margin, such as Hinge() or CustomLoss(function), not {self.loss!r}"
            )
        self.loss.require_consistent()
        if self.hard and self.loss != Hinge():
            raise ValueError("a hard margin (C = ∞) allows no loss at all, so leave `loss` as Hinge()")
        term, weights = (
            (AT_LEAST_ONE, np.ones(len(signs))) if self.hard else (self.loss, self.costs[live].copy())
        )
        return Fit(term, weights, live, ones_column(len(signs), size), signs), np.zeros(size)

    def _notation(self) -> Notation:
        margin, balances = ("gⱼ({} + b)", ["Σⱼ gⱼλⱼ = 0"]) if self.intercept else ("gⱼ {}", [])
        note = f"{'' if self.hard else f'C = {self.C:g}; '}{signs_note(self.data)}"
        return self._symbols("SVM", margin, "1", balances, note, price="C")

    def floor(self, lower: Witness, upper: Witness) -> float:
        composite = self.composite
        if lower.value > 0 or (self.provable and composite.holds_every_coefficient):
            return 0.0
        # The scale is a row's price, or the penalty of coefficients of the data's own scale if that is less.
        zigzag = (-1.0) ** np.arange(self.space.size) / (float(np.max(self.data.high - self.data.low)) or 1.0)
        penalty = (
            composite.penalty(Rounded(zigzag, 0.0), Rounded(0 * composite.cost, 0.0))
            if not self.kernel
            else 0
        )
        return _FLOOR * min(1.0, float(composite.fit.weights.mean()), abs(penalty) or 1.0)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> SVMSolution:
        fields = classified(self.data, *self._function(outcome, upper, self.data.classes))
        return SVMSolution(**outcome, **fields, constraint_multipliers=self._prices(lower))

    def answer(self, lower: Witness, upper: Witness) -> Candidate:
        found = super().answer(lower, upper)
        if lower.value < np.inf or not self.hard or self.rules:
            return found
        mixture = np.asarray(found.multipliers)  # a ray, scaled so that each class's part is a mixture
        return replace(found, multipliers=mixture * ((1 + self.intercept) / mixture.sum()))


def signs_note(data: Dataset) -> str:
    negative, positive = data.classes.tolist()
    return f"gⱼ = +1 for {positive!r} and −1 for {negative!r}"
