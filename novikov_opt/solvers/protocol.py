"""What a solver is: a generator of candidates."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Solution

CACHE_MB = 2000.0


class SolverError(ArithmeticError):
    """A solver broke down. The driver reports it, and keeps whatever came before.

    Examples:
        >>> class Broken(no.solvers.Solver):
        ...     def candidates(self, model, context):
        ...         raise no.solvers.SolverError("no step was possible")
        >>> no.solve(no.SVM(no.generate.blobs()), Broken(), warn=False).reason
        'the solver failed: no step was possible'
    """


class Nested(Protocol):
    """A solve within a solve."""

    def __call__[S: Solution](
        self,
        model: Model[S],
        solver: str | Solver = ...,
        tol: float = ...,
        start: Solution | Candidate | None = ...,
    ) -> S: ...


@dataclass
class Context:
    """What the driver tells a solver.

    Attributes:
        tol: The gap that is wanted.
        rng: A NumPy generator for a solver that uses chance. A study seeds it, and otherwise its seed is 0.
        deadline: When to stop, on the clock of `time.perf_counter`.
        start: A point to start from, if the solver can use one.
        solve: `solve(model, solver="auto", tol=..., start=None)` for nested work, under the same deadline.
        stepping: Whether someone is watching each step, so that small steps are wanted.
        max_iter: The iterations after which the driver stops.
        cache_mb: The most megabytes for kernel values.
        interrupted: Whether Ctrl-C has come. In nested work it also brings the deadline forward.
        routes: The names of the routes that have run. A solver with several adds each as it begins it.
        shared: What the routes of one solve keep for each other.

    Examples:
        >>> class Delegating(no.solvers.Solver):
        ...     def candidates(self, model, context):
        ...         yield context.solve(model, "auto", tol=context.tol / 10).point
        >>> print(no.solve(no.SVM(no.generate.blobs()), Delegating()).status)
        optimal
    """

    aim: float
    deadline: float
    start: Candidate | None
    solve: Nested
    stepping: bool = False
    max_iter: float = inf
    cache_mb: float = CACHE_MB
    interrupted: bool = False
    build_seconds: float = 0.0
    routes: list[str] = field(default_factory=list)
    shared: dict[object, object] = field(default_factory=dict)
    seed: int = 0
    asked: set[str] = field(default_factory=set)  # a study runs a solver again only for what it has looked at

    @property
    def tol(self) -> float:
        self.asked.add("tol")
        return self.aim

    @cached_property
    def rng(self) -> np.random.Generator:
        self.asked.add("rng")
        return np.random.default_rng(self.seed)

    @property
    def remaining(self) -> float:
        """Seconds until the deadline; never zero, which some libraries refuse."""
        return max(self.deadline - perf_counter(), 1e-3)

    @contextmanager
    def building(self) -> Iterator[None]:
        """Count the time inside as building the problem, and not as solving it."""
        began = perf_counter()
        try:
            yield
        finally:
            self.build_seconds += perf_counter() - began


class Solver(ABC):
    """A solver proposes points. The driver certifies them, and decides when to stop.

    Examples:
        >>> class Zero(no.solvers.Solver):
        ...     def candidates(self, model, context):
        ...         yield no.Candidate(coef=np.zeros(model.data.X.shape[1]))
        >>> print(no.solve(no.SVM(no.generate.blobs()), Zero(), warn=False).status)
        stopped
    """

    patience = 200  # checks without progress that make a stall
    baseline = False  # whether its answer is its last point, even if an earlier one had a better objective

    @cached_property  # so that an instance can be given another
    def name(self) -> str:
        return type(self).__name__.lower()

    def spares_blas(self, model: Model) -> bool:
        """Whether BLAS should keep to one thread: the solver has its own, or its products are small."""
        return False

    def refusal(self, model: Model) -> str | None:
        """Why it cannot take the model, or None if it can."""
        return None

    @abstractmethod
    def candidates(self, model: Any, context: Context) -> Iterator[Candidate]:
        """Points, each meant to be better than the last. Come back about every 0.1 s."""

    def content(self, solution: Solution) -> bool:
        """Whether it has done what it set out to do. If not, `solve` warns."""
        return bool(solution.status.settled)
