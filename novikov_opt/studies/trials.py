"""One solver on one model, at each tolerance and seed, timed fairly in a process that can be ended."""

import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, is_dataclass, replace
from importlib import import_module
from math import inf, nan
from numbers import Integral
from threading import Event
from time import perf_counter

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model
from novikov_opt.models.bisection import Bisection
from novikov_opt.models.composed import Dual
from novikov_opt.models.nu import OneClassSVM
from novikov_opt.models.regression import Regression
from novikov_opt.models.separation import Separation
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import load_compiler
from novikov_opt.numerics.machine import own_threads
from novikov_opt.solvers.methods.perceptron import Perceptron
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import named, solve
from novikov_opt.studies import theorems
from novikov_opt.studies.environment import machine, versions
from novikov_opt.studies.referee import Judged, Limits, Reference, refereed
from novikov_opt.studies.rows import REFUSED, TIMEOUT, UNSEEDED, Row
from novikov_opt.studies.store import Entrant, Kept
from novikov_opt.studies.worker import Worker

SEED_NAMES = ("seed", "random_state")
_WARMING = 180.0  # seconds for imports and for Numba's first compilation
_REPEATING = 2.0  # seconds of runs after which the clock's noise no longer matters
# The reference's gap is this, or this share of the tightest tolerance.
_REFERENCE_GAP, _REFERENCE_SHARE = 1e-9, 0.01
_REFERENCE_TIME = 30.0, 3  # it may take these seconds, or this many time limits if that is more


@dataclass(frozen=True, eq=False)
class Trial:
    """The rows to fill in for one solver on one form of a problem.

    Attributes:
        row: What is known of them already.
        model: It is pickled, so that each run has a copy with nothing cached by the last.
        seeds: Those for a solver that uses chance, or None for its own.
        done: The tolerance and the seed of each row that is finished.
        grace: Seconds past the limit, for the last step and its check.
    """

    problem: str
    entrant: Entrant
    row: Row
    model: bytes
    solver: str | Solver
    tols: Sequence[float]
    seeds: Sequence[int] | None
    limits: Limits
    grace: float
    repeats: int
    done: set[tuple[float, int | None]] = field(default_factory=set)

    @property
    def seed_name(self) -> str | None:
        """The solver's own attribute for a seed, if it has one."""
        return next(
            (name for name in SEED_NAMES if isinstance(getattr(self.solver, name, ""), Integral | None)), None
        )

    @property
    def each_seed(self) -> Sequence[int]:
        return self.seeds or [getattr(self.solver, self.seed_name) or 0 if self.seed_name else 0]

    def pending(self, seed: int) -> list[float]:
        """The tolerances that are left. A row with no seed stands for every seed."""
        return [tol for tol in self.tols if not self.done & {(tol, seed), (tol, None)}]

    @property
    def is_finished(self) -> bool:
        return not any(map(self.pending, self.each_seed))


def run_trials(trials: Iterable[Trial], threads: int | None, stop: Event | None = None) -> Generator[Kept]:
    """Each row as soon as it is finished. The trials of one problem come together, and share its reference."""
    references: dict[str, Reference] = {}
    with Worker(threads, stop) as worker:
        for trial in trials:

            def reference(trial: Trial = trial) -> Reference:
                if trial.problem not in references:
                    references.clear()
                    references[trial.problem] = _reference_for(trial, worker)
                return references[trial.problem]

            for seed in trial.each_seed:
                while tols := trial.pending(seed):
                    for row in _rows(trial, tols, seed, reference, worker):
                        trial.done.add((row.tol, row.seed))
                        yield Kept(trial.problem, trial.entrant, row)


def _reference_for(trial: Trial, worker: Worker) -> Reference:
    tol = min(_REFERENCE_GAP, _REFERENCE_SHARE * min(trial.tols))
    seconds = max(_REFERENCE_TIME[0], _REFERENCE_TIME[1] * trial.limits.seconds)
    with suppress(Exception):  # with none, each solver is judged by its own certificate
        return worker.call(_reference, trial.model, tol, seconds, timeout=seconds + _WARMING)
    return Reference()


def _rows(
    trial: Trial, tols: list[float], seed: int, reference: Callable[[], Reference], worker: Worker
) -> list[Row]:
    """Those of one run and its repeats, which always include the tightest tolerance."""
    row = replace(trial.row, seed=seed if trial.seed_name else None, machine=machine(), versions=versions())
    best, wait = dict[float, Row](), trial.limits.seconds + trial.grace
    try:
        if refusal := worker.call(_refusal, trial.model, trial.solver, timeout=wait + _WARMING):
            return [replace(row, tol=tol, verdict=REFUSED, reason=refusal, seed=None) for tol in tols]
        bounds = reference()
        if (key := (trial.problem, row.form, trial.entrant.key)) not in worker.warmed:
            worker.call(_warm, trial.model, trial.solver, timeout=_WARMING)
            worker.warmed.add(key)
        row = replace(row, threads=worker.call(_threads))
        enough = perf_counter() + min(_REPEATING, trial.limits.seconds)
        for runs in range(1, trial.repeats + 1):
            for new in _run(trial, row, tols, seed, bounds, worker):
                best[new.tol] = replace(_kept(best.get(new.tol, new), new, seed), runs=runs)
            # A first run may have spent its time on compiling.
            was_cold = runs == 1 and any(own.verdict == TIMEOUT for own in best.values())
            if perf_counter() > enough and not was_cold:
                break
        for tol, own in best.items():
            if own.solution and isinstance(trial.solver, Perceptron):
                exhausted = own.solution.details["exhausted"]
                bound = worker.call(_correction_bound, trial.model, trial.solver, exhausted, timeout=wait)
                best[tol] = replace(own, correction_bound=bound)
    except Exception as error:  # an answer in hand is not lost to what comes later
        # At another tolerance, or with another seed, it may not fail.
        failed = replace(row, tol=min(tols), seed=seed if trial.seeds else row.seed)
        best.setdefault(min(tols), _failed(failed, error))
    return [best[tol] for tol in tols if tol in best]


def _kept(old: Row, new: Row, seed: int) -> Row:
    """The faster of two repeats. If their counts differ, that would be the luckier, so the first is kept."""
    if (
        old.solved
        and new.solved
        and old.solution
        and new.solution
        and old.solution.iterations != new.solution.iterations
    ):
        return replace(old, seed=seed, reason=UNSEEDED)
    fastest = old if old.reason == UNSEEDED else min(old, new, key=lambda own: (not own.solved, own.seconds))
    return replace(fastest, peak_mb=old.peak_mb)  # a repeat reuses the memory that the first run took


def _failed(row: Row, error: Exception) -> Row:
    if isinstance(error, TimeoutError):
        return replace(row, verdict=TIMEOUT, reason="it ran past the time limit, and was ended")
    kind = "" if isinstance(error, ChildProcessError) else f"{type(error).__name__}: "
    return replace(
        row, reason=f"{kind}{error}", is_mishap=isinstance(error, ImportError | MemoryError | OSError)
    )


def _run(
    trial: Trial, row: Row, tols: list[float], seed: int, reference: Reference, worker: Worker
) -> Iterator[Row]:
    solver, used = copy(trial.solver), 0.0
    if trial.seed_name:
        object.__setattr__(solver, trial.seed_name, seed)
    sense = worker.call(_begin, trial.model, solver, reference, tols, trial.limits, seed, timeout=_WARMING)
    bounds, floor = sorted(sense * side.value for side in reference), worker.reset_peak()
    while report := worker.call(_advance, timeout=max(0.0, trial.limits.seconds - used) + trial.grace):
        used, judged = report
        if judged:
            solution = judged.solution
            seconds = solution.seconds.build + solution.seconds.solve
            is_late = solution.status.settled and seconds > trial.limits.seconds
            yield replace(
                row,
                tol=judged.tol,
                verdict=TIMEOUT if is_late else str(solution.status),
                reason="its answer came after the time limit" if is_late else solution.reason,
                solution=solution,
                seconds=seconds,
                seed=seed if judged.is_random else row.seed,
                own_gap=judged.own_gap,
                reference=(bounds[0], bounds[1]),
                training_error=getattr(solution, "training_error", nan),
                peak_mb=float(round((worker.peak - floor) / 1e6)),
            )


# The rest runs in the worker.

_reports: Iterator[tuple[float, Judged | None]] = iter(())


def _begin(
    model: bytes, solver: str | Solver, reference: Reference, tols: list[float], limits: Limits, seed: int
) -> float:
    global _reports
    if solver != "auto":  # it has been asked, and asking again could build its problem off the clock
        object.__setattr__(solver, "refusal", lambda model: None)
    run = refereed(pickle.loads(model), solver, reference, min(tols), limits, seed)
    _reports = ((run.seconds, judged) for judged in run.judgements(tols, seed))
    return run.model.sense


def _advance() -> tuple[float, Judged | None] | None:
    """The solver's seconds so far, with any new result; or None at the end."""
    return next(_reports, None)


def _reference(model: bytes, tol: float, seconds: float) -> Reference:
    load_compiler()
    return Reference.of(pickle.loads(model), tol, seconds)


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


def _miniature[M: Model](model: M) -> M:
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


def _correction_bound(model: bytes, solver: Perceptron, exhausted: Array) -> float:
    """Novikoff's bound; or, under a budget and with no margin, k₂ without the exhausted rows."""
    if not isinstance(separation := pickle.loads(model), Separation):
        return nan
    bound = theorems.novikoff_bound(separation)
    if bound == inf and solver.budget and len(exhausted) < np.count_nonzero(separation.data.weights):
        return theorems.demyanov_bound(separation, exhausted, solver.budget)
    return bound
