"""What every model gives: its statement, bounds on its optimum from a candidate, and its CVXPY form."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Protocol, cast

from novikov_opt.composite.cvxpy_form import Form
from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.data.spelling import spelt
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Outcome, Solution
from novikov_opt.optimality.bounds import is_in_doubt
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Certificate, Witness, judge, relative_gap

if TYPE_CHECKING:
    from cvxpy import Problem

type Bounds = tuple[Witness, Witness]

_FAR, _WIDE = 50, 1e3  # an offset in spreads, and a spread or its inverse, past which data cost digits


class Stated(Protocol):
    """A `cvxpy.Problem`, which is taken wherever a model is."""

    def is_dcp(self) -> bool: ...

    def parameters(self) -> list[Any]: ...


class Model[S: Solution](ABC):
    """An optimization problem. It says what to solve, and never solves. `S` is the type of its solution.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> isinstance(model, no.Model), model.statement().title
        (True, 'Linear SVM: 100 rows, 2 features')
    """

    maximises = False
    sense = 1.0  # −1 if the objective that is shown is minus the one that the bounds are on
    is_library_only = False  # whether only CVXPY's solvers can take it
    searches = False  # whether its bound may need a complete search

    @property
    def provable(self) -> bool:
        """Whether a proof can be expected, so that a stationary point is not yet the end."""
        return True

    @abstractmethod
    def statement(self) -> Statement:
        """The problem as mathematics."""

    @abstractmethod
    def assess(self, candidate: Candidate) -> Bounds:
        """The lower and the upper bound that a candidate proves, once it is made feasible."""

    def check(self, candidate: Candidate, tol: float) -> Bounds:
        """The same bounds, with as much care as a gap of `tol` needs."""
        return self.assess(candidate)

    def upper_of(self, candidate: Candidate) -> float:
        """The upper bound that `assess` gives. A model may have a quicker way to it alone."""
        return self.assess(candidate)[1].value

    def judge(self, lower: Witness, upper: Witness, tol: float, *, as_given: bool = False) -> Certificate:
        """The certificate that two witnesses amount to. `as_given` holds their repairs against them."""
        found = lower.point is not None and upper.point is not None
        floor, parts = (self.floor(lower, upper), self.blame(lower, upper)) if found else (0.0, {})
        return judge(lower, upper, tol, floor=floor, parts=parts, maximises=self.maximises, as_given=as_given)

    def floor(self, lower: Witness, upper: Witness) -> float:
        """The least size that the gap is measured against, where the optimum can be zero."""
        return 0.0

    def blame(self, lower: Witness, upper: Witness) -> dict[str, float]:
        """The share of the gap that each optimality condition accounts for."""
        return {}

    def answer(self, lower: Witness, upper: Witness) -> Candidate:
        """The two witnesses' points as one."""
        parts = (vars(witness.point) for witness in (lower, upper) if witness.point)
        return Candidate(
            **{name: value for part in parts for name, value in part.items() if value is not None}
        )

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> S:
        """The solution of the type that suits the model."""
        return cast(S, Solution(**outcome))

    def deliver(self, solution: Solution) -> None:  # noqa: B027  (most have nothing to do)
        """Pass a finished solve's answer on to whatever the model was made from."""

    def obstacle(self) -> str | None:
        """What in the data may keep a solver from closing the gap."""
        data = getattr(self, "data", None)
        if not isinstance(data, Dataset):
            return None
        if not (spread := data.high - data.low).any():
            return "all the rows are equal"
        sizes, offset = spread[spread > 0], float((data.reach[spread > 0] / spread[spread > 0]).max())
        if offset > _FAR:
            return f"a column lies {offset:.0e} times its spread from zero, which costs digits; centre the columns"
        if sizes.max() > _WIDE or sizes.min() < 1 / _WIDE:
            return f"spreads from {sizes.min():.0e} to {sizes.max():.0e} cost digits; scale the columns"
        return None

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        """A rough cost of `assess`, on any candidate or on this one. A time limit must leave room for it."""
        return 1e-4

    def unchecked(self, candidate: Candidate) -> Bounds:
        """A candidate as an answer that proves nothing, for when there is no time to check it."""
        return NO_LOWER, NO_UPPER

    def no_cvxpy_form(self) -> str | None:
        """Why it has no CVXPY form, or None if it has one."""
        return None

    def formulate(self) -> Form[Candidate]:
        raise NotImplementedError

    def to_cvxpy(self) -> Problem:
        """A new, plain `cvxpy.Problem`."""
        if reason := self.no_cvxpy_form():
            raise ValueError(f"there is no CVXPY form: {reason}")
        return self.formulate().problem

    def __str__(self) -> str:
        return str(self.statement())

    def __repr__(self) -> str:
        return spelt(f"<{self.statement().title}>")

    def _repr_latex_(self) -> str:
        return self.statement()._repr_latex_()


class RoundingModel[S: Solution](Model[S]):
    """A model whose bounds allow for rounding: quickly, and if that leaves a gap, precisely."""

    @abstractmethod
    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds: ...

    def check(self, candidate: Candidate, tol: float) -> Bounds:
        lower, upper = self.assess(candidate)
        if candidate.progress is not None or candidate.provisional or not is_in_doubt(lower, upper):
            return lower, upper
        hopeful = candidate.claim or relative_gap(lower.estimate, upper.estimate) <= tol
        if not hopeful or relative_gap(lower.value, upper.value, self.floor(lower, upper)) <= tol:
            return lower, upper
        sharp_lower, sharp_upper = self.assess(candidate, precise=True)
        return max(sharp_lower, lower, key=lambda side: side.value), min(
            sharp_upper, upper, key=lambda side: side.value
        )


def require_dataset(data: object) -> Dataset:
    if not isinstance(data, Dataset):
        raise TypeError(f"a model takes a Dataset(X, y), not {type(data).__name__}")
    return data
