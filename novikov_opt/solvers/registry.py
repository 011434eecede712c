"""Solvers by name, and the three ways to use one: `solve`, `iterate` and `certify`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from difflib import get_close_matches
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, cast

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model, Stated
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.solution import Solution
from novikov_opt.numerics.arrays import positive
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.solvers.catalogue import NAMED, plugged_in, plugin_names
from novikov_opt.solvers.driver import Run, borrowed_bound
from novikov_opt.solvers.methods.cvxpy import CVXPY, installed
from novikov_opt.solvers.methods.fitted import candidate_of
from novikov_opt.solvers.progress import Bar, wanted
from novikov_opt.solvers.protocol import CACHE_MB, Context, Solver
from novikov_opt.solvers.routes import routes_for

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class NotCertifiedWarning(UserWarning):
    """A solve ended without the proof that was asked for.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     solution = no.solve(no.SVM(no.generate.blobs()), no.solvers.Pegasos(max_iter=2))
        >>> caught[0].category is no.NotCertifiedWarning
        True
    """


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
    if solver.lower() in plugin_names():
        return plugged_in(solver.lower())
    close = get_close_matches(solver.lower(), available(), 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"unknown solver {solver!r}.{hint} The solvers are: {', '.join(available())}")


def available(model: Model | Stated | None = None) -> list[str]:
    """The names of all solvers, or of those that take the model.

    Args:
        model: A model or a CVXPY problem, or None for all the solvers.

    Returns:
        A list of names, each of which `solve` takes.

    Examples:
        >>> "hull" in no.solvers.available(no.Separation(no.generate.blobs()))
        True
    """
    model = None if model is None else as_model(model)
    solvers = [*NAMED.items(), *((solver.name, solver) for solver in map(CVXPY, installed()))]
    for name in (name for name in plugin_names() if name not in ("auto", *dict(solvers))):
        try:
            solvers.append((name, plugged_in(name)))
        except ValueError as error:  # one broken package must not hide the other solvers
            warnings.warn(str(error), stacklevel=2)
    return ["auto", *(name for name, solver in solvers if model is None or not solver.refusal(model))]


def as_model[S: Solution](model: Model[S] | Stated) -> Model[S]:
    """A model as it is, and a CVXPY problem as a model."""
    if isinstance(model, Model):
        return model
    if not ((cvxpy := sys.modules.get("cvxpy")) and isinstance(model, cvxpy.Problem)):
        raise TypeError(f"expected a model, such as SVM(data) or a CVXPY problem, not {type(model).__name__}")
    from novikov_opt.models.stated import from_cvxpy

    return cast(Model[S], from_cvxpy(model))


def begin[S: Solution](
    model: Model[S],
    solver: str | Solver,
    tol: float,
    deadline: float,
    start: Solution | Candidate | None = None,
    *,
    stepping: bool = False,
    seed: int = 0,
    kind: type[Run] = Run,
    max_iter: float = inf,
    cache_mb: float = CACHE_MB,
) -> Run[S]:
    """A run that has taken no step yet."""
    if not 0 < positive(tol, "tol") < 1:
        raise ValueError(f"tol is a relative gap, so it must be under 1, not {tol}")
    if not isinstance(start, Solution | Candidate | None):
        raise TypeError(f"start is a Solution or a Candidate, not {type(start).__name__}")

    def nested[T: Solution](
        model: Model[T],
        solver: str | Solver = "auto",
        tol: float | None = None,
        start: Solution | Candidate | None = None,
    ) -> T:
        solution = begin(
            model, solver, tol or context.tol, context.deadline, start, cache_mb=cache_mb
        ).finish()
        if solution.interrupted:  # its best point still goes to the outer solver, which then stops
            context.interrupted, context.deadline = True, perf_counter()
        return solution

    point = start.point if isinstance(start, Solution) else start
    context = Context(tol, deadline, point, nested, stepping, max_iter, cache_mb, seed=seed)
    if solver == "auto":
        return kind(model, (route[:2] for route in routes_for(model, context)), context, borrows=False)
    if refusal := (chosen := named(solver)).refusal(model):
        raise ValueError(
            f"{chosen.name} cannot take this model: {refusal}. These can: {', '.join(available(model))}"
        )
    return kind(model, [(chosen.name, chosen)], context, borrows=True)


def _require_unchanged(model: object) -> None:
    if isinstance(data := getattr(model, "data", None), Dataset):
        data.require_unchanged()


def _deadline(time_limit: float | None) -> float:
    return inf if time_limit is None else perf_counter() + positive(time_limit, "time_limit", infinite=True)


def solve[S: Solution](
    model: Model[S] | Stated,
    solver: str | Solver = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    start: Solution | Candidate | None = None,
    *,
    progress: bool | None = None,
    warn: bool = True,
) -> S:
    """Solve a model, and certify the answer.

    At the time limit, or on Ctrl-C, it returns the best point so far with its true gap.

    Args:
        model: What to solve. A CVXPY problem also gets the answer in its variables and constraints.
        solver: A name from `solvers.available()`, or a `Solver` object with options.
        tol: The relative gap to reach.
        time_limit: Seconds. Solvers look at the clock between steps, so a step can overrun it.
        start: An earlier solution, or a candidate, to start from.
        progress: Whether to show a bar on long solves; by default, only in a terminal.
        warn: Whether to give a `NotCertifiedWarning` on falling short.

    Returns:
        A `Solution`, of the subclass that suits the model.

    Examples:
        >>> solution = no.solve(no.SVM(no.generate.blobs()), tol=1e-8)
        >>> print(solution.status, solution.certificate.gap <= 1e-8)
        optimal True
    """
    deadline = _deadline(time_limit)
    run = begin(model := as_model(model), solver, tol, deadline, start)
    _require_unchanged(model)
    model.deliver(solution := _finished(run, progress))
    is_unproved = solution.status is Status.STATIONARY and model.provable
    if warn and (is_unproved or not run.solver.content(solution)):
        reached = "" if is_unproved else f" at gap {solution.certificate.error:.2g}, not {tol:g}"
        warnings.warn(
            f"{solution.solver} {solution.status}{reached}: {solution.reason}", NotCertifiedWarning, 2
        )
    return solution


def _finished[S: Solution](run: Run[S], progress: bool | None) -> S:
    if not wanted(progress):
        return run.finish()
    with closing(Bar()) as bar:
        return run.finish(bar.show)


def solved[S: Solution](
    model: Model[S],
    solver: str | Solver = "auto",
    tol: float = 1e-6,
    time_limit: float | None = None,
    start: Solution | Candidate | None = None,
    *,
    progress: bool | None = False,
    max_iter: float = inf,
    cache_mb: float = CACHE_MB,
) -> S:
    """A solve that is one of several: it gives no warning, and passes Ctrl-C on so that the next is not begun."""
    solution = _finished(
        begin(model, solver, tol, _deadline(time_limit), start, max_iter=max_iter, cache_mb=cache_mb),
        progress,
    )
    if solution.interrupted:
        raise KeyboardInterrupt
    return solution


def iterate[S: Solution](
    model: Model[S] | Stated,
    solver: str | Solver = "auto",
    tol: float = 1e-6,
    start: Solution | Candidate | None = None,
) -> Iterator[S]:
    """Step through a solver. Each step is a `Solution`: the best point so far, or a perceptron's own.

    The solver's own latest point, which may be worse, is in `step.details["candidate"]`.

    Args:
        model: What to solve.
        solver: A name from `solvers.available()`, or a `Solver` object.
        tol: The relative gap at which it ends.
        start: An earlier solution, or a candidate, to start from.

    Returns:
        An iterator of solutions, each with its certificate.

    Examples:
        >>> steps = list(no.iterate(no.SVM(no.generate.blobs()), "admm", tol=1e-3))
        >>> print(steps[0].status, steps[-1].status)
        stopped optimal
    """
    run = begin(as_model(model), solver, tol, inf, start, stepping=True)
    _require_unchanged(run.model)

    def steps() -> Iterator[S]:
        last = None
        for _ in run.steps():
            if run.context.interrupted:
                raise KeyboardInterrupt
            run.details["candidate"] = run.latest
            run.model.deliver(last := run.solution())
            yield last
        if last is None or last.reason != run.reason:  # only now is it known why the solver ended
            run.model.deliver(last := run.solution())
            yield last

    return steps()


def certify(
    model: Model | Stated, answer: Candidate | Solution | BaseEstimator | None = None, tol: float = 1e-6
) -> Certificate:
    """Judge anyone's answer: a `Candidate`, a `Solution`, or a fitted estimator such as `SVC` or `LinearSVR`.

    The answer is judged as it is given, so one that breaks a constraint is not optimal. If it brings no
    bound of its own, the bound comes from a solve of the model. For a CVXPY problem, the answer is by default what
    its variables hold.

    Args:
        model: The model that the answer is for.
        answer: The answer.
        tol: The relative gap that counts as optimal.

    Returns:
        A `Certificate`.

    Examples:
        >>> model = no.SVM(no.Dataset([[0.0], [1.0]], [0, 1]), C=10)
        >>> proof = no.certify(model, no.Candidate(coef=[4.0], intercept=-2.0))
        >>> print(proof.status, round(proof.lower, 4), round(proof.upper, 4))
        stopped 2.0 8.0
    """
    model = as_model(model)
    if answer is None:
        if not hasattr(stated := primal_of(model) or model, "present"):
            raise TypeError("certify needs an answer, unless the model is a CVXPY problem")
        answer = stated.present()
    certificate = _certified(model, answer, tol)
    return certificate if model.sense > 0 else certificate.negated()


def _certified(model: Model, answer: Candidate | Solution | BaseEstimator, tol: float) -> Certificate:
    context = begin(model, "auto", tol, inf, None).context
    _require_unchanged(model)
    answer = answer.point if isinstance(answer, Solution) else answer
    candidate = answer if isinstance(answer, Candidate) else candidate_of(model, answer)
    candidate, nested = replace(candidate, bound=None, claim="", progress=None), context.solve
    lower, upper = model.check(candidate, tol)
    if lower.point is upper.point is None:
        return model.judge(lower, upper, tol)
    if model.searches:
        searched = begin(model, "auto", tol, inf, None)
        context.interrupted = searched.finish().interrupted
        proved_lower, proved_upper = (
            replace(side, repaired=0.0, borrowed=True) for side in (searched.best.lower, searched.best.upper)
        )
        lower, upper = (lower, proved_upper) if model.maximises else (proved_lower, upper)
    # A dual point is judged by its own value.
    elif primal_of(model) and model.maximises and candidate.coef is None:
        upper = replace(
            model.check(replace(nested(model).point, claim="solved"), tol)[1], repaired=0.0, borrowed=True
        )
    elif isinstance(model, Fusion) and upper.basis == "stationarity" and candidate.multipliers is None:
        block = nested(model.svm_block(model.answer(lower, upper).relevance))
        lower, upper = model.check(replace(candidate, multipliers=block.multipliers), tol)
    elif lower.point is None and upper.basis == "duality":
        lower = replace(borrowed_bound(model, nested, tol), repaired=0.0)
    if context.interrupted:
        raise KeyboardInterrupt
    return model.judge(lower, upper, tol, as_given=True)
