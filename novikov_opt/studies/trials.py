"""One solver on one model at one tolerance, timed fairly in a process that can be ended."""

import pickle
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, is_dataclass, replace
from importlib import import_module
from math import inf, nan
from threading import TIMEOUT_MAX
from time import perf_counter
from typing import TypeVar

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model
from novikov_opt.models.bisection import Bisection
from novikov_opt.models.composed import Dual
from novikov_opt.models.nu import OneClassSVM
from novikov_opt.models.regression import Regression
from novikov_opt.models.separation import Separation
from novikov_opt.models.solution import Solution
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import load_compiler
from novikov_opt.numerics.machine import own_threads
from novikov_opt.solvers.methods.perceptron import Perceptron
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import named, solve
from novikov_opt.studies import theorems
from novikov_opt.studies.worker import Worker

T = TypeVar("T")
M = TypeVar("M", bound=Model)

REFUSED, TIMEOUT, FAILED = "refused", "timeout", "failed"
_WARMING = 180.0  # seconds for imports and for Numba's first compilation
_REPEATING = 2.0  # seconds of runs after which the clock's noise no longer matters


@dataclass(frozen=True, eq=False)
class Row:
    """What one solver did on one model.

    Attributes:
        model: The model's name. A primal and its dual share one.
        form: "primal" or "dual".
        solver: The solver's name, as it was asked for.
        tol: The gap that was asked for.
        verdict: The certificate's status, or "refused", or "timeout" if its process had to be ended.
        reason: Why it ended.
        solution: The fastest run's `Solution`, or None.
        seconds: That run's building and solving, without certifying.
        runs: How many runs were timed.
        threads: How many threads it was allowed.
        options: The solver with its options, as text.
        correction_bound: For a perceptron on a separation, the most corrections that the theorems allow.
    """

    model: str
    form: str
    solver: str
    tol: float
    verdict: str = FAILED
    reason: str = ""
    solution: Solution | None = field(default=None, repr=False)
    seconds: float = nan
    runs: int = 0
    threads: int | None = None
    options: str = ""
    correction_bound: float = nan

    @property
    def label(self) -> str:
        """The solver and its form."""
        return self.solver + (" (dual)" if self.form == "dual" else "")

    @property
    def solved(self) -> bool:
        """Whether the certificate is settled."""
        return self.solution is not None and bool(self.solution.status.settled)


@dataclass(frozen=True, eq=False)
class Trial:
    """A row to fill in. The model is pickled, so that each run has a copy with nothing cached by the last."""

    row: Row
    model: bytes
    solver: str | Solver
    time_limit: float
    grace: float  # for the last step and its check
    repeats: int


def run_trials(trials: Iterable[Trial], threads: int | None) -> Generator[Row, None, None]:
    with Worker(threads) as worker:
        for trial in trials:
            yield _run(trial, worker)


def _run(trial: Trial, worker: Worker) -> Row:
    row, wait = trial.row, trial.time_limit + trial.grace

    def call(function: Callable[..., T], *arguments: object) -> T:
        return worker.call(
            function, trial.model, trial.solver, *arguments, timeout=wait if wait < TIMEOUT_MAX else None
        )

    try:
        if (key := (row.model, row.form, row.solver)) not in worker.warmed:
            worker.call(_warm, trial.model, trial.solver, timeout=_WARMING)
            worker.warmed.add(key)
        row = replace(row, threads=worker.call(_threads))
        if refusal := call(_refusal):
            return replace(row, verdict=REFUSED, reason=refusal)
        enough = perf_counter() + min(_REPEATING, trial.time_limit)
        while not row.runs or (row.runs < trial.repeats and perf_counter() < enough):
            solution = call(_solve, row.tol, trial.time_limit)
            seconds = solution.seconds.build + solution.seconds.solve
            if not row.runs or (not solution.status.settled, seconds) < (not row.solved, row.seconds):
                verdict, reason = str(solution.status), solution.reason
                row = replace(row, solution=solution, seconds=seconds, verdict=verdict, reason=reason)
            row = replace(row, runs=row.runs + 1)
        if row.solution is not None and isinstance(trial.solver, Perceptron):
            row = replace(row, correction_bound=call(_correction_bound, row.solution.details["exhausted"]))
    except Exception as error:
        if row.solution is not None:  # an answer in hand is not lost to a later run
            return row
        if isinstance(error, TimeoutError):
            return replace(row, verdict=TIMEOUT, reason="it ran past the time limit, and was ended")
        kind = "" if isinstance(error, ChildProcessError) else f"{type(error).__name__}: "
        return replace(row, reason=f"{kind}{error}")
    return row


# The rest runs in the worker.


def _threads() -> int:
    with own_threads() as threads:
        return threads


def _warm(model: bytes, solver: str | Solver) -> None:
    """Import and compile what one of our solvers needs, by a run on a few rows."""
    load_compiler()  # else the first solvers would be timed on plain Python, and later ones on compiled loops
    if not (solver == "auto" or type(solver).__module__.startswith("novikov_opt.")):
        import_module("cvxpy")  # the user's own may hang on any rows, so only its repeats warm it
        return
    with suppress(Exception):  # the real run reports any fault
        small = _miniature(pickle.loads(model))
        for _ in range(3):  # a run that spends its time compiling one step does not reach the next
            began = perf_counter()
            solve(small, solver, time_limit=0.1, progress=False, warn=False)
            if perf_counter() - began < 0.2:
                return


def _miniature(model: M) -> M:
    if isinstance(model, Dual):
        return replace(model, primal=_miniature(model.primal))
    if isinstance(model, Bisection):
        return replace(model, points=model.points[:12], min_size=1)
    data = getattr(model, "data", None)
    if not (is_dataclass(model) and isinstance(data, Dataset)):
        return model  # it has no rows to take a few of
    if isinstance(model, Regression | OneClassSVM):
        small = data.take(rows := np.flatnonzero(data.weights)[:60])
    else:
        rows = np.concatenate([np.flatnonzero((data.signs == g) & (data.weights > 0))[:30] for g in (-1, 1)])
        small = data.take(rows).with_classes(data.classes)
    if getattr(getattr(model, "kernel", None), "precomputed", False):
        small = small.replace(X=small.X[:, rows], feature_names=None, positions=None)
    return replace(model, data=small)


def _refusal(model: bytes, solver: str | Solver) -> str | None:
    return None if solver == "auto" else named(solver).refusal(pickle.loads(model))


def _solve(model: bytes, solver: str | Solver, tol: float, time_limit: float) -> Solution:
    if solver != "auto":  # it has been asked, and asking again could build its problem off the clock
        solver = copy(solver)
        object.__setattr__(solver, "refusal", lambda model: None)
    return solve(pickle.loads(model), solver, tol, time_limit, progress=False, warn=False)


def _correction_bound(model: bytes, solver: Perceptron, exhausted: Array) -> float:
    """Novikoff's bound; or, under a budget and with no margin, k₂ without the exhausted rows."""
    if not isinstance(separation := pickle.loads(model), Separation):
        return nan
    bound = theorems.novikoff_bound(separation)
    if bound == inf and solver.budget and len(exhausted) < np.count_nonzero(separation.data.weights):
        return theorems.demyanov_bound(separation, exhausted, solver.budget)
    return bound
