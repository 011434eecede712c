"""An SVM's solution."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from novikov_opt.models.base import Witness
from novikov_opt.models.svm import SVM, SVMDual
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.solution import DecisionSolution, solution_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SVMSolution(DecisionSolution):
    """A solved SVM. If a hard margin is infeasible, `multipliers` mix each class's rows to one point."""

    constraint_multipliers: Any = None  # one for each of the model's own constraints

    @property
    def roles(self) -> Array:
        """Each row's place. It is read from the margin, as many solvers leave no multiplier at exactly 0."""
        near = np.clip(self.certificate.residuals.get("svm_gap", self.certificate.gap) ** 0.5, 1e-6, 1e-2)
        places = [self.margins <= 0, self.margins < 1 - near, self.margins <= 1 + near]
        return np.select(places, ["misclassified", "inside the margin", "on the margin"], "beyond the margin")

    def table(self) -> Any:
        """A data frame of each row's margin, slack, multiplier and role."""
        import pandas as pd

        self._decision()
        columns = {"margin": self.margins, "slack": np.maximum(0, 1 - self.margins)}
        return pd.DataFrame(columns | {"multiplier": self.multipliers, "role": self.roles}).rename_axis("row")


@solution_of.register
def _(model: SVM, lower: Witness, upper: Witness, **common: Any) -> SVMSolution:
    point = common["point"]
    decision = None if point.coef is None else model.space.decision(point.coef, point.intercept)
    fields = DecisionSolution.fields(model.data, decision, upper.work)
    prices = lower.point.details.get("constraint_multipliers") if lower.point else None
    return SVMSolution(**common, **fields, constraint_multipliers=prices)


@solution_of.register
def _(model: SVMDual, lower: Witness, upper: Witness, **common: Any) -> Any:
    return solution_of(model.primal, lower, upper, **common)
