"""What a solve returns. Each model adds its own fields in a subclass."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, cast

from novikov_opt.data.dataset import Dataset, by_name
from novikov_opt.data.display import Tabular
from novikov_opt.decisions.base import Decision
from novikov_opt.models.candidate import Candidate
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.optimality.certificate import Certificate, Status

INTERRUPTED = "interrupted"


class Step(NamedTuple):
    """One check: the objective of the point checked, and the best bounds by then."""

    seconds: float
    iterations: int
    objective: float
    lower: float
    upper: float
    gap: float

    def negated(self) -> Step:
        return self._replace(objective=-self.objective, lower=-self.upper, upper=-self.lower)


class Seconds(NamedTuple):
    build: float
    solve: float
    certify: float


class Outcome(TypedDict):
    """The fields of a `Solution`, which the driver fills in for every model."""

    objective: float
    certificate: Certificate
    reason: str
    point: Candidate
    solver: str
    routes: tuple[str, ...]
    claim: str
    iterations: int
    history: tuple[Step, ...]
    seconds: Seconds
    details: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Tabular):
    """The best point found, with its proof. It holds no training set.

    Attributes:
        objective: The model's objective at the point.
        certificate: The bounds, the gap and the residuals.
        reason: Why the solve ended.
        point: The point that was certified, after any repair.
        solver: The name of the solver.
        routes: The names of the routes that ran, in order.
        claim: What the solver itself said.
        iterations: The solver's count of its work.
        history: Each check that was made.
        seconds: The time spent building, solving and certifying.
        details: What else the solver reported, such as its options.

    Examples:
        >>> solution = no.solve(no.SVM(no.generate.blobs()))
        >>> solution.solver, solution.reason
        ('newton', 'the gap is within the tolerance')
    """

    objective: float
    certificate: Certificate
    reason: str
    point: Candidate
    solver: str
    routes: tuple[str, ...]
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
        if proof.basis in ("stationarity", "residual"):
            rows["residuals"] = ", ".join(f"{name} {value:.1e}" for name, value in proof.residuals.items())
        elif self.status not in (Status.INFEASIBLE, Status.UNBOUNDED):
            rows["proved"] = f"{proof.lower:.10g} ≤ optimum ≤ {proof.upper:.10g} (gap {proof.gap:.1e})"
            rows["proved"] += f"; the {proof.borrowed} bound is borrowed from another solve" * bool(
                proof.borrowed
            )
        return rows | {"solver": f"{self.solver}, {self.iterations} iteration{'s' * (self.iterations != 1)}"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FunctionSolution(Solution):
    """A solution that predicts. If no point was found, its vectors are None.

    Attributes:
        decision: The plane or the kernel expansion, or None if no point was found.
        training_error: How far it is from the training labels; see each subclass.

    Examples:
        >>> solution = no.solve(no.SVM(no.Dataset([[0.0], [1.0]], ["low", "high"]), C=10))
        >>> solution.predict([[0.2], [0.9]]).tolist()
        ['low', 'high']
    """

    decision: Decision | None
    training_error: float
    feature_names: tuple[str, ...] | None

    @property
    def coef(self) -> Array:
        """The coefficients a. With a kernel, β in f = Σ βⱼK(·, xⱼ) + b, one a training row."""
        return cast(Array, self.point.coef)

    @property
    def intercept(self) -> float:
        return cast(float, self.point.intercept)

    @property
    def multipliers(self) -> Array:
        """λ, one a row, in the caller's order."""
        return cast(Array, self.point.multipliers)

    def decision_function(self, X: Matrix) -> Array:
        """The score of each row, positive for the last class."""
        return self._decision().decision_function(by_name(X, self.feature_names))

    def predict(self, X: Matrix) -> Array:
        """The label of each row."""
        return self._decision().predict(by_name(X, self.feature_names))

    def _decision(self) -> Decision:
        if self.decision is None:
            raise ValueError(
                f"there is nothing to predict with, as the status is {self.status}: {self.reason}"
            )
        return self.decision


class Classified(TypedDict):
    decision: Decision | None
    margins: Array
    training_error: float
    feature_names: tuple[str, ...] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DecisionSolution(FunctionSolution):
    """A solution that classifies. Its `training_error` is the weighted share of the rows that it labels wrongly.

    Attributes:
        margins: g·f(x) for each training row.

    Examples:
        >>> no.solve(no.SVM(no.Dataset([[0.0], [1.0], [2.0]], [0, 1, 1]), C=10)).margins.round(6).tolist()
        [1.0, 1.0, 3.0]
    """

    margins: Array

    def summary(self) -> dict[str, str]:
        return super().summary() | ({"training error": f"{self.training_error:.2%}"} if self.decision else {})


def classified(data: Dataset, decision: Decision | None, scores: Array | None) -> Classified:
    """A `DecisionSolution`'s own fields, from the scores of the training rows."""
    error, margins = float("nan"), None
    if scores is not None:  # a score of zero is the negative class
        error = float(data.weights[(scores > 0) != (data.signs > 0)].sum() / data.weights.sum())
        margins = data.signs * scores
    return Classified(
        decision=decision,
        margins=cast(Array, margins),
        training_error=error,
        feature_names=data.feature_names,
    )
