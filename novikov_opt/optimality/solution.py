"""What a solve returns. Each model adds its own fields in a subclass."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, NamedTuple

from novikov_opt.data.dataset import by_name
from novikov_opt.decisions.base import Decision
from novikov_opt.models.base import Candidate, Model, Witness
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.optimality.display import Tabular

INTERRUPTED = "interrupted"


class Step(NamedTuple):
    """One check: the objective of the point checked, and the best bounds by then."""

    seconds: float
    iterations: int
    objective: float
    lower: float
    upper: float
    gap: float


class Seconds(NamedTuple):
    build: float
    solve: float
    certify: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Tabular):
    """The best point found, with its proof. It holds no training set.

    Attributes:
        objective: The model's objective at the point.
        certificate: The bounds, the gap and the residuals.
        reason: Why the solve ended.
        point: The very point that was certified, after any repair.
        solver: The name of the solver.
        claim: What the solver itself said.
        iterations: The solver's count of its work.
        history: Each check that was made.
        seconds: The time spent building, solving and certifying.
        details: What else the solver reported, such as its options.
    """

    objective: float
    certificate: Certificate
    reason: str
    point: Candidate
    solver: str
    claim: str
    iterations: int
    history: tuple[Step, ...]
    seconds: Seconds
    details: Mapping[str, Any]

    @property
    def status(self) -> Status:
        """The certificate's verdict."""
        return self.certificate.status

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the solve."""
        return self.reason == INTERRUPTED

    def summary(self) -> dict[str, str]:
        proof = self.certificate
        rows = {"status": f"{self.status}: {self.reason}", "objective": f"{self.objective:.10g}"}
        if proof.basis == "stationarity":
            rows["residuals"] = ", ".join(f"{name} {value:.1e}" for name, value in proof.residuals.items())
        elif self.status not in (Status.INFEASIBLE, Status.UNBOUNDED):
            rows["proved"] = f"{proof.lower:.10g} ≤ optimum ≤ {proof.upper:.10g} (gap {proof.gap:.1e})"
        return rows | {"solver": f"{self.solver}, {self.iterations} iteration{'s' * (self.iterations != 1)}"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionSolution(Solution):
    """A solution that classifies.

    Attributes:
        decision: The plane or the kernel expansion, or None if no point was found.
        margins: g·f(x) for each training row.
        training_error: The weighted share of the training rows that it labels wrongly.
    """

    decision: Decision | None
    margins: Any
    training_error: float
    feature_names: tuple[str, ...] | None

    @staticmethod
    def fields(data: Any, decision: Decision | None, margins: Any) -> dict[str, Any]:
        error = float("nan")
        if margins is not None:  # a score of zero is the negative class
            wrong = (margins < 0) | ((margins == 0) & (data.signs > 0))
            error = float(data.weights[wrong].sum() / data.weights.sum())
        return {
            "decision": decision,
            "margins": margins,
            "training_error": error,
            "feature_names": data.feature_names,
        }

    @property
    def coef(self) -> Any:
        """The coefficients a. With a kernel, β in f = Σ βⱼK(·, xⱼ) + b, one a training row."""
        return self.point.coef

    @property
    def intercept(self) -> Any:
        return self.point.intercept

    @property
    def multipliers(self) -> Any:
        """λ, one a row, in the caller's order."""
        return self.point.multipliers

    def decision_function(self, X: Any) -> Array:
        """The score of each row, positive for the last class."""
        return self._decision().decision_function(by_name(X, self.feature_names))

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        return self._decision().predict(by_name(X, self.feature_names))

    def _decision(self) -> Decision:
        if self.decision is None:
            raise ValueError(
                f"there is nothing to predict with, as the status is {self.status}: {self.reason}"
            )
        return self.decision

    def summary(self) -> dict[str, str]:
        error = {"training error": f"{self.training_error:.2%}"} if self.decision else {}
        return super().summary() | error


@singledispatch
def solution_of(model: Model, lower: Witness, upper: Witness, **common: Any) -> Solution:
    """The solution of the type that suits the model."""
    return Solution(**common)
