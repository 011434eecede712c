"""What every model gives: its statement, bounds on its optimum from a candidate, and its CVXPY form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from novikov_opt.composite.statement import Statement
from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array

Basis = Literal["duality", "exhaustive", "residual", "stationarity"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """A point that someone proposes. Give what you have; the model works out what it can of the rest.

    Attributes:
        coef: The coefficients a. With a kernel, β in f = Σ βⱼK(·, xⱼ) + b, one a row.
        intercept: b. If left out, the best for `coef` is taken.
        multipliers: λ, one a row.
        shares: The dual vectors of a penalty's norm terms, end to end.
        relevance: A fusion model's r.
        partition: A bisection's mask of one part.
        conic: The primal and dual vectors of the model's conic form.
        bound: What a complete search has proved of the optimum.
        iterations: The solver's count of its work so far.
        claim: The solver's own word on this point. It decides nothing, but such a point is always checked.
        progress: A fraction from 0 to 1. It marks an interim point, which a better one will follow.
        details: Anything else that the solver has to report.
    """

    coef: Any = None
    intercept: float | None = None
    multipliers: Any = None
    shares: Any = None
    relevance: Any = None
    partition: Any = None
    conic: Any = None
    bound: float | None = None
    iterations: int | None = None
    claim: str = ""
    progress: float | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Witness:
    """A bound on the optimum and the point that proves it, or an infinite bound and no point."""

    value: float
    point: Candidate | None = None
    residuals: Mapping[str, float] = field(default_factory=dict)  # what the point still violates
    repaired: float = 0.0  # how far the proposed point was from feasible
    basis: Basis = "duality"
    work: Any = None  # what the model computed on the way, to use again


NO_LOWER = Witness(-np.inf)
NO_UPPER = Witness(np.inf)


class Form(NamedTuple):
    """A CVXPY problem, and the way back from its solved variables."""

    problem: Any
    read: Callable[[], Candidate]


class Model(ABC):
    """An optimization problem. It says what to solve, and never solves."""

    maximises = False
    needs_conic = False  # whether its lower bound comes from the conic form
    searches = False  # whether its bound may need a complete search

    @abstractmethod
    def statement(self) -> Statement:
        """The problem as mathematics."""

    @abstractmethod
    def assess(self, candidate: Candidate) -> tuple[Witness, Witness]:
        """The lower and the upper bound that a candidate proves, once it is made feasible."""

    def following(self, previous: "Model | None") -> "Model":
        """The same model as a step of a path, sharing what it can of the work on the step before."""
        return self

    def mismatch(self, lower: Witness, upper: Witness) -> dict[str, float]:
        """The parts of the gap between two witnesses, by optimality condition."""
        return {}

    def floor(self, lower: Witness, upper: Witness) -> float:
        """The least size that the gap is measured against, where the optimum can be zero."""
        return 0.0

    def obstacle(self) -> str | None:
        """What in the data may keep a solver from closing the gap."""
        data = getattr(self, "data", None)
        if not isinstance(data, Dataset):
            return None
        if not (spread := data.high - data.low).any():
            return "all the rows are equal"
        sizes, offset = spread[spread > 0], float((data.reach[spread > 0] / spread[spread > 0]).max())
        if offset > 50:
            return f"a column lies {offset:.0e} times its spread from zero, which costs digits; centre the columns"
        if sizes.max() > 1e3 or sizes.min() < 1e-3:
            return f"spreads from {sizes.min():.0e} to {sizes.max():.0e} cost digits; scale the columns"
        return None

    def check_seconds(self) -> float:
        """A rough cost of `assess`, by which checks are rationed."""
        return 1e-4

    def no_cvxpy_form(self) -> str | None:
        """Why it has no CVXPY form, or None if it has one."""
        return None

    def formulate(self) -> Form:
        raise NotImplementedError

    def to_cvxpy(self) -> Any:
        """A new, plain `cvxpy.Problem`."""
        if reason := self.no_cvxpy_form():
            raise ValueError(f"there is no CVXPY form: {reason}")
        return self.formulate().problem

    def __str__(self) -> str:
        return str(self.statement())

    def __repr__(self) -> str:
        return f"<{self.statement().title}>"

    def _repr_latex_(self) -> str:
        return self.statement()._repr_latex_()


def require_dataset(data: Any) -> Dataset:
    if not isinstance(data, Dataset):
        raise TypeError(f"a model takes a Dataset(X, y), not {type(data).__name__}")
    return data


def vector(values: Any, length: int, name: str) -> Array | None:
    """A candidate's vector, copied as float64; None if it is absent or not finite, as that proves nothing."""
    if values is None:
        return None
    array = np.array(values, float).ravel()
    if len(array) != length:
        raise ValueError(f"the candidate's {name} has {len(array)} entries, and the model needs {length}")
    return array if np.abs(array).max(initial=0) < 1e120 else None
