"""Solvers by name, and the three ways to use one: `solve`, `iterate` and `certify`."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from difflib import get_close_matches
from math import inf
from time import perf_counter
from typing import Any

from novikov_opt.models.base import Candidate, Model
from novikov_opt.numerics.arrays import positive
from novikov_opt.optimality.certificate import Certificate, judge
from novikov_opt.optimality.solution import Solution
from novikov_opt.solvers.catalogue import NAMED, automatic
from novikov_opt.solvers.driver import Run, borrowed_bound
from novikov_opt.solvers.methods.cvxpy import CVXPY, installed
from novikov_opt.solvers.methods.libsvm import candidate_of
from novikov_opt.solvers.progress import Bar, wanted
from novikov_opt.solvers.protocol import Context, Solver


class NotCertifiedWarning(UserWarning):
    """A solve ended without the proof that was asked for."""


def named(solver: str | Solver) -> Solver:
    """The solver of that name."""
    if isinstance(solver, Solver):
        return solver
    if not isinstance(solver, str):
        raise TypeError(f"a solver is a name or a Solver object, not {solver!r}")
    if solver.lower() in NAMED:
        return NAMED[solver.lower()]
    name = solver.upper().removeprefix("CVXPY-")
    if name in installed():
        return CVXPY(name)
    close = get_close_matches(solver.lower(), available(), 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"unknown solver {solver!r}.{hint} The solvers are: {', '.join(available())}")


def available(model: Model | None = None) -> list[str]:
    """The names of all solvers, or of those that take the model."""
    solvers = [*NAMED.items(), *((solver.name, solver) for solver in map(CVXPY, installed()))]
    return ["auto", *(name for name, solver in solvers if model is None or not solver.refusal(model))]


def _run(model: Model, solver: str | Solver, tol: float, deadline: float, start: Any) -> Run:
    if not isinstance(model, Model):
        raise TypeError(f"the first argument is a model, such as SVM(data), not {type(model).__name__}")
    if not 0 < positive(tol, "tol") < 1:
        raise ValueError(f"tol is a relative gap, so it must be under 1, not {tol}")
    if start is not None and not isinstance(start := getattr(start, "point", start), Candidate):
        raise TypeError(f"start is a Solution or a Candidate, not {type(start).__name__}")
    if solver == "auto":
        if not (solvers := automatic(model)):
            raise ValueError(f"no solver can take this model: {CVXPY().refusal(model)}")
    elif refusal := (solvers := [named(solver)])[0].refusal(model):
        others = ", ".join(available(model))
        raise ValueError(f"{solvers[0].name} cannot take this model: {refusal}. These can: {others}")

    def nested(model: Model, solver: str | Solver = "auto", tol: float = tol, start: Any = None) -> Solution:
        solution = _run(model, solver, tol, context.deadline, start).finish()
        if solution.interrupted:  # its best point still goes to the outer solver, which then stops
            context.interrupted, context.deadline = True, -inf
        return solution

    context = Context(tol, deadline, start, nested)
    return Run(model, solvers, context, borrows=solver != "auto")


def _deadline(time_limit: float | None) -> float:
    return inf if time_limit is None else perf_counter() + positive(time_limit, "time_limit", infinite=True)


def solve(
    model: Model,
    solver: str | Solver = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    start: Solution | Candidate | None = None,
    *,
    progress: bool | None = None,
    warn: bool = True,
) -> Any:
    """Solve a model, and certify the answer.

    At the time limit, or on Ctrl-C, it returns the best point so far with its true gap.

    Args:
        model: What to solve.
        solver: A name from `solvers.available()`, or a `Solver` object with options.
        tol: The relative gap to reach.
        time_limit: Seconds. Solvers look at the clock between steps, so a step can overrun it.
        start: An earlier solution, or a candidate, to start from.
        progress: Whether to show a bar on long solves; by default, only in a terminal.
        warn: Whether to give a `NotCertifiedWarning` on falling short.

    Returns:
        A `Solution`, of the subclass that suits the model.
    """
    run = _run(model, solver, tol, _deadline(time_limit), start)
    with closing(Bar()) as bar:
        solution = run.finish(bar.show if wanted(progress) else None)
    if warn and not run.solver.content(solution):
        reached = f"gap {solution.certificate.error:.2g}, not {tol:g}"
        warnings.warn(
            f"{solution.solver} {solution.status} at {reached}: {solution.reason}", NotCertifiedWarning, 2
        )
    return solution


def solved(model: Model, *, progress: bool | None = False, **options: Any) -> Any:
    """A solve that is one of several: it gives no warning, and passes Ctrl-C on so that the next is not begun."""
    solution = solve(model, warn=False, progress=progress, **options)
    if solution.interrupted:
        raise KeyboardInterrupt
    return solution


def iterate(
    model: Model, solver: str | Solver = "auto", tol: float = 1e-6, start: Solution | Candidate | None = None
) -> Iterator[Any]:
    """Step through a solver. Each step is a `Solution`: the best point so far, or a perceptron's own.

    The solver's own latest point, which may be worse, is in `step.details["candidate"]`.
    """
    run = _run(model, solver, tol, inf, start)
    run.context.stepping = True

    def steps() -> Iterator[Solution]:
        for _ in run.steps(every=True):
            if run.context.interrupted:
                raise KeyboardInterrupt
            paused = perf_counter()
            run.details["candidate"] = run.latest
            yield run.solution()
            run.began += perf_counter() - paused

    return steps()


def certify(model: Model, answer: Any, tol: float = 1e-6) -> Certificate:
    """Judge anyone's answer: a `Candidate`, a `Solution`, or a fitted `SVC` or `LinearSVC`.

    The answer is judged as it is given, so one that breaks a constraint is not optimal. If it brings no
    bound of its own, the bound comes from a solve of the model.
    """
    answer = getattr(answer, "point", answer)
    candidate = replace(answer if isinstance(answer, Candidate) else candidate_of(model, answer), bound=None)
    context = _run(model, "auto", tol, inf, None).context
    nested = context.solve
    lower, upper = model.assess(candidate)
    if lower.point is upper.point is None:
        return judge(model, lower, upper, tol)
    if model.searches:
        proved = model.assess(nested(model).point)
        lower, upper = (lower, proved[1]) if model.maximises else (proved[0], upper)
    elif model.maximises and candidate.coef is None:  # a dual point is judged by its own value alone
        upper = replace(model.assess(nested(model).point)[1], repaired=0.0)
    elif upper.point and upper.basis == "stationarity" and upper.point.multipliers is None:
        block = nested(model.svm_block(upper.point.relevance))  # type: ignore[attr-defined]
        lower, upper = model.assess(replace(candidate, multipliers=block.multipliers))
    elif lower.point is None and upper.basis == "duality":
        lower = replace(borrowed_bound(model, nested, tol), repaired=0.0)
    if context.interrupted:
        raise KeyboardInterrupt
    return judge(model, lower, upper, tol, as_given=True)
