"""What a solver is: a generator of candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from novikov_opt.models.base import Candidate, Model


class SolverError(ArithmeticError):
    """A solver broke down. The driver reports it, and keeps whatever came before."""


@dataclass
class Context:
    """What the driver tells a solver.

    Attributes:
        tol: The gap that is wanted.
        deadline: When to stop, on the clock of `time.perf_counter`.
        start: A point to start from, if the solver can use one.
        solve: `solve(model, solver="auto", tol=..., start=None)` for nested work, under the same deadline.
        stepping: Whether someone is watching each step, so that small steps are wanted.
        interrupted: Whether Ctrl-C has come. In nested work it also brings the deadline forward.
    """

    tol: float
    deadline: float
    start: Candidate | None
    solve: Callable[..., Any]
    stepping: bool = False
    interrupted: bool = False
    build_seconds: float = 0.0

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
    """A solver proposes points. The driver certifies them, and decides when to stop."""

    patience = 200  # checks without progress that make a stall
    baseline = False  # whether its answer is its last point, even if an earlier one had a better objective

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def spares_blas(self, model: Any) -> bool:
        """Whether BLAS should keep to one thread: the solver has its own, or its products are small."""
        return False

    def refusal(self, model: Model) -> str | None:
        """Why it cannot take the model, or None if it can."""
        return None

    @abstractmethod
    def candidates(self, model: Any, context: Context) -> Iterator[Candidate]:
        """Points, each meant to be better than the last. Come back about every 0.1 s."""

    def content(self, solution: Any) -> bool:
        """Whether it has done what it set out to do. If not, `solve` warns."""
        return bool(solution.status.settled)
