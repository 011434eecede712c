"""The perceptron family, as baseline solvers for separations and SVMs."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from time import perf_counter
from typing import Literal

import numpy as np

from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.corrections import NEVER, KernelRows, State, TrainingRows
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.separation import Separation
from novikov_opt.models.solution import Solution
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Array, compact, whole
from novikov_opt.numerics.rounding import Rounded
from novikov_opt.optimality.multipliers import balanced
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.terms.piecewise import Piecewise

_CHECKS_A_REPORT = 10  # the work between two reports, roughly


@dataclass
class _Progress:
    """All that a run needs to go on where it stopped."""

    key: tuple[object, ...]  # what it is a run of
    state: State
    counts: Array
    passes: int = 0
    cursor: int = 0  # rows shown in this pass
    corrected: bool = False  # whether this pass has made a correction
    answer: str = ""  # by which `best` was chosen
    best: Array | None = None
    score: tuple[float, ...] = (np.inf,)


@dataclass(frozen=True)
class Perceptron(Solver):
    """Start at w = 0, and wherever v·w ≤ 0 add v to it, until a pass makes no correction.

    It seeks any separating plane and not the best, so separating is its success. The solution's `details`
    hold `separated`, `corrections`, `errors`, `exhausted` and `passes`. To resume, give the solution as `start`
    on the same model.

    Attributes:
        order: "cyclic", "shuffled" anew each pass, or "greedy", which always takes the most violated point.
        budget: The most corrections on any one point, or None for no limit.
        answer: Which plane it gives: the "best" by γ at the ends of passes, the "last", the "pocket" with the
            fewest errors, or the "averaged".
        passes: The most passes in one run. A greedy pass makes one correction.
        seed: For the shuffles.
        name: Its name in tables.

    Examples:
        >>> model = no.Separation(no.generate.separable())
        >>> no.solve(model, no.solvers.Perceptron(order="shuffled")).details["separated"]
        True
    """

    order: Literal["cyclic", "shuffled", "greedy"] = "cyclic"
    budget: int | None = None
    answer: Literal["best", "last", "pocket", "averaged"] = "best"
    passes: int = 1000
    seed: int = 0
    name: str = "perceptron"
    baseline = True

    def __post_init__(self) -> None:
        if self.order not in (orders := ("cyclic", "shuffled", "greedy")):
            raise ValueError(f"order is one of {orders}, not {self.order!r}")
        if self.answer not in (answers := ("best", "last", "pocket", "averaged")):
            raise ValueError(f"answer is one of {answers}, not {self.answer!r}")
        whole(self.passes, "passes")
        whole(1 if self.budget is None else self.budget, "budget")

    def refusal(self, model: Model) -> str | None:
        if not isinstance(model, Separation | SVM):
            return "it takes a separation or a primal SVM"
        if isinstance(model, SVM) and (model.rules or not model.provable):
            return "it takes no constraints, and no terms of your own"
        return "potential functions need a kernel" if self.name == "potential" and not model.kernel else None

    def content(self, solution: Solution) -> bool:
        return bool(solution.details.get("separated")) or super().content(solution)

    def candidates(self, model: SVM | Separation, context: Context) -> Iterator[Candidate]:
        data, rows = model.data, np.flatnonzero(model.data.weights)
        size = len(data) if model.kernel else data.X.shape[1]
        checksum = np.sum((data.X @ np.cos(np.arange(data.X.shape[1])) + 1) * data.signs * (data.weights > 0))
        key = data.X.shape, f"{checksum:.9g}", model.kernel, model.intercept, getattr(model, "C", None)
        run = context.start.details.get("state") if context.start else None
        if run is not None and run.key == key and (run.state.drift.size or self.answer != "averaged"):
            run = deepcopy(run)
            if run.answer != self.answer:
                run.best, run.score = None, (np.inf,)
        else:  # another run's plane is no sum of these rows' corrections
            run = _Progress(key, State.zero(size, self.answer == "averaged"), np.zeros(len(data), np.int64))
        if model.kernel:
            block = model.kernel.blocks(data.X, model.kernel.points(data.X))
            training: TrainingRows = KernelRows(run.state, block, data.signs, model.intercept)
        else:
            training = TrainingRows(run.state, compact(data.X), data.signs, model.intercept)

        run.answer = self.answer
        budget, goal, reported = int(self.budget or NEVER), run.passes + self.passes, perf_counter()
        most = 1 if context.stepping else 2000 if model.kernel else NEVER
        order, settled = None, False
        while not settled and run.passes < goal:
            if order is None:
                order = self._order(training, rows, run, budget)
            before = run.state.corrections
            run.cursor += training.show(order[run.cursor :], run.counts, budget, most)
            run.corrected |= run.state.corrections > before
            if run.cursor >= len(order):
                settled, order = not run.corrected, None
                run.passes, run.cursor, run.corrected = run.passes + 1, 0, False
                self._keep(training, rows, run)
            stepped = context.stepping and run.state.corrections > before
            if stepped or perf_counter() > min(reported + 0.1, context.deadline):
                plane = run.state.plane if stepped else self._plane(run)
                yield _report(
                    model, training, run, plane, budget, progress=1 - (goal - run.passes) / self.passes
                )
                reported = perf_counter()
        yield _report(model, training, run, self._plane(run), budget, settled=settled)

    def _order(self, training: TrainingRows, rows: Array, run: _Progress, budget: int) -> Array:
        if self.order == "shuffled":
            return np.random.default_rng([self.seed, run.passes]).permutation(rows)
        if self.order == "greedy":
            margins = np.where(run.counts < budget, training.margins(run.state.plane), np.inf)
            return rows[[margins[rows].argmin()]]
        return rows

    def _keep(self, training: TrainingRows, rows: Array, run: _Progress) -> None:
        """Keep the best plane that is not zero."""
        plane = run.state.plane
        margins = training.margins(plane) if self.answer in ("best", "pocket") else None
        if margins is None or not margins.any():
            return
        gamma = -margins[rows].min() / np.sqrt(abs(run.counts @ margins) or 1.0)  # ‖w‖² = Σ counts·margins
        score = (float(np.sum(margins[rows] <= 0)), gamma) if self.answer == "pocket" else (gamma,)
        if score <= run.score:
            run.best, run.score = plane.copy(), score

    def _plane(self, run: _Progress) -> Array:
        if self.answer == "averaged":
            return run.state.average
        return run.state.plane if run.best is None else run.best


def _report(
    model: SVM | Separation,
    training: TrainingRows,
    run: _Progress,
    plane: Array,
    budget: int,
    progress: float | None = None,
    settled: bool = False,
) -> Candidate:
    live, margins = model.data.weights > 0, training.margins(plane)
    if not margins.any():  # w = 0 is no candidate
        plane = training.before_last()
        margins = training.margins(plane)
    errors = int(np.count_nonzero(margins[live] <= 0))
    exhausted = np.flatnonzero(run.counts >= budget)
    claim = "separated" if not errors else "budget spent" if settled and len(exhausted) else "not separated"
    details = {
        "separated": not errors,
        "corrections": run.state.corrections,
        "errors": errors,
        "exhausted": exhausted,
    }
    details |= {"passes": run.passes, "state": deepcopy(run)}
    if progress is None:
        outcome = f"left {errors} rows wrong" if errors else "separated the classes"
        details["reason"] = f"it {outcome} after {run.state.corrections} corrections, in pass {run.passes}"
    coef, intercept, multipliers = plane[:-1].copy(), float(plane[-1]), run.counts.astype(float)
    if isinstance(model, SVM):
        stretch, multipliers = _stretch(model, coef, margins), _scaled(model, multipliers)
        coef, intercept = stretch * coef, stretch * intercept
    return Candidate(
        coef=coef,
        intercept=intercept,
        multipliers=multipliers,
        progress=progress,
        work=_CHECKS_A_REPORT,
        iterations=run.state.corrections,
        claim=claim if progress is None else "",
        details=details,
    )


def _stretch(svm: SVM, coef: Array, margins: Array) -> float:
    """The multiple of a plane that has the least objective."""
    from scipy.optimize import minimize_scalar

    composite, margins = svm.composite, margins[svm.data.live]
    if svm.hard or not margins.any():
        return 1 / least if (least := margins.min()) > 0 else 1.0
    fit = composite.fit
    unit = 1 / np.abs(margins).max()
    exact = (Rounded(coef, 0.0), Rounded(np.empty(0), 0.0))
    squares = composite.space.image(coef).square[1] / 2 if svm.kernel else composite.quadratic.value(coef)
    norms = sum(block.term.total(block.argument(*exact), block.weights) for block in composite.others)

    def objective(log: float) -> float:
        scale = unit * np.exp(log)
        return scale**2 * squares + scale * norms + float(fit.weights @ fit.term.value(scale * margins))

    grid = np.arange(-30.0, 31, 3)
    rough = grid[np.argmin([objective(log) for log in grid])]
    return float(
        unit * np.exp(minimize_scalar(objective, bounds=(rough - 3, rough + 3), options={"xatol": 1e-9}).x)
    )


def _scaled(svm: SVM, counts: Array) -> Array:
    """The correction counts as multipliers: their best multiple that stays in the box."""
    composite, signs, loss = svm.composite, svm.data.signs, svm.composite.fit.term
    signed = balanced(signs * counts) if svm.intercept else signs * counts
    if not (used := signed != 0).any():
        return np.abs(signed)
    counts, space, costs = np.abs(signed), composite.space, svm.costs[used]
    if isinstance(space, KernelSpace):
        curve = space.image(signed).square[1]
    else:  # under other penalties, the certificate scales them
        curve = (
            (u := signed @ space.rows) @ composite.quadratic.solve(u) if composite.quadratic.definite else 0.0
        )
    curve += loss.curvature * (counts[used] ** 2 / costs).sum() if isinstance(loss, Piecewise) else 0.0
    return counts * min((loss.upper * costs / counts[used]).min(), counts.sum() / max(curve, 1e-100))


FAMILY = (
    Perceptron(name="novikoff"),
    Perceptron("shuffled", name="shuffled"),
    Perceptron(budget=1, answer="last", passes=1, name="demyanov"),
    Perceptron(budget=10, answer="last", passes=10**9, name="budgeted"),
    Perceptron("greedy", passes=10_000, name="greedy"),
    Perceptron("shuffled", answer="pocket", name="pocket"),
    Perceptron("shuffled", answer="averaged", name="averaged"),
    Perceptron(name="potential"),
)
