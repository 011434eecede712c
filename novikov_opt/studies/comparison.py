"""Several solvers on the same models, judged by the same certificate."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from math import inf
from os import PathLike
from typing import TypeAlias, TypeVar

import numpy as np

from novikov_opt.data.spelling import spelt
from novikov_opt.models.base import Model, Stated
from novikov_opt.models.bisection import Bisection
from novikov_opt.models.composed import Dual, primal_of
from novikov_opt.models.convex import Convex
from novikov_opt.models.separation import Separation
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import positive
from novikov_opt.numerics.machine import tied_workers
from novikov_opt.solvers.catalogue import NAMED
from novikov_opt.solvers.methods.cvxpy import CVXPY
from novikov_opt.solvers.progress import bars
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import as_model, available, named
from novikov_opt.solvers.routes import ROUTES
from novikov_opt.studies.report import layout
from novikov_opt.studies.report.study import write_report
from novikov_opt.studies.results import Results
from novikov_opt.studies.tables import as_html, as_text
from novikov_opt.studies.trials import Row, Trial, run_trials
from novikov_opt.studies.worker import packed

Name = TypeVar("Name")  # anything that prints
One: TypeAlias = Model | Stated
Models: TypeAlias = One | Iterable[One] | Mapping[Name, One | Iterable[One]]

_GENERAL = ["osqp", "clarabel", "scs"]  # these solve the form that they are given


class Comparison(Results):
    """What `compare` returns. It prints as tables, in a terminal and in a notebook.

    Attributes:
        rows: A `Row` for each model, tolerance, form and solver, with its `solution`.
        models: The models by name and then by form.
        time_limit: Seconds for each run.
        interrupted: Whether Ctrl-C left rows out.
    """

    def table(self, timings: bool = False) -> str:
        """The tables as text. `timings` adds the times for building, solving and certifying."""
        return spelt(as_text(layout.sections(self, timings)))

    def report(self, path: str | PathLike[str], about: str = "") -> None:
        """Write one self-contained page, which needs Matplotlib. `about` is text to open it with."""
        write_report(self, path, about)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return as_html(layout.sections(self))


def compare(
    models: Models[Name],
    solvers: str | Solver | Iterable[str | Solver] | None = None,
    tol: float | Iterable[float] = 1e-6,
    time_limit: float | None = 10.0,
    *,
    repeats: int = 3,
    threads: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Run each solver on each model at each tolerance, and certify every answer.

    Solvers run one at a time in a warmed second process. One that refuses, fails, crashes or runs past the
    time limit gets a row that says so, and the rest go on. Ctrl-C returns the rows so far.

    Args:
        models: A model or a CVXPY problem, several, or a mapping from names to them. An SVM and its dual are
            one problem.
        solvers: Names, `Solver` objects, or "all". By default, a choice that suits each model.
        tol: The relative gap to reach, or several.
        time_limit: Seconds for each run. A solver that has not come back soon after is ended.
        repeats: The most runs of each solver, of which the fastest counts. Repeats end after two seconds.
        threads: The threads allowed to every solver; by default, what the environment allows.
        n_jobs: How many problems to run at once, as in joblib, whose backend is used.
        progress: Whether to show a bar; by default, only in a terminal.
    """
    from joblib import effective_n_jobs

    problems = _problems(models)
    tols = [positive(each, "tol") for each in dict.fromkeys(tol if isinstance(tol, Iterable) else [tol])]
    if not tols or max(tols) >= 1:
        raise ValueError(f"tol is a relative gap under 1, or several, not {tol}")
    limit = inf if time_limit is None else positive(time_limit, "time_limit", infinite=True)
    for name, value in {"repeats": repeats, "threads": 1 if threads is None else threads}.items():
        if positive(value, name) % 1:
            raise ValueError(f"{name} must be a whole number, not {value}")
    if solvers is not None and solvers != "all":
        solvers = [solvers] if isinstance(solvers, str | Solver) else list(solvers)
    groups = [list(_trials(name, forms, solvers, tols, limit, repeats)) for name, forms in problems.items()]
    jobs = min(effective_n_jobs(n_jobs), len(groups))
    trials = [trial for group in groups for trial in group]
    source = run_trials(trials, threads) if jobs == 1 else _spread(groups, threads, jobs)
    rows: list[Row] = []
    try:
        with closing(source), bars(progress) as bar:
            task = bar.add_task("", total=len(trials))
            for trial in trials:
                text = f"{len(rows) + 1} of {len(trials)}: {trial.row.label}"
                bar.update(task, completed=len(rows), description=text)
                rows.append(next(source))
    except KeyboardInterrupt:
        pass
    return Comparison(tuple(rows), problems, limit, interrupted=len(rows) < len(trials))


def _problems(models: Models[Name]) -> dict[str, dict[str, Model]]:
    """The models by name and form."""
    given = models if isinstance(models, Mapping) else {"": models}
    pairs = [
        (str(name), model)
        for name, own in given.items()
        for model in (own if isinstance(own, Iterable) else [own])
    ]
    problems: dict[str, dict[str, Model]] = {}
    names: dict[Model, str] = {}
    for name, given_model in pairs:
        model = as_model(given_model)
        form, primal = "dual" if isinstance(model, Dual) else "primal", primal_of(model) or model
        if primal not in names or form in problems[names[primal]]:
            names[primal] = _unused(name or f"model {len(problems) + 1}", problems)
        problems.setdefault(names[primal], {})[form] = model
    if not problems:
        raise ValueError("there is no model to compare solvers on")
    return problems


def _unused(name: str, taken: Mapping[str, object]) -> str:
    return next(n for n in (name, *(f"{name} #{k + 2}" for k in range(len(taken)))) if n not in taken)


def _trials(
    name: str,
    forms: Mapping[str, Model],
    solvers: Solver | Iterable[str | Solver] | None,
    tols: Sequence[float],
    limit: float,
    repeats: int,
) -> Iterator[Trial]:
    pickles = {form: packed(model) for form, model in forms.items()}
    for tol in tols:
        for form, model in forms.items():
            beside_primal = form == "dual" and "primal" in forms
            chosen = solvers if isinstance(solvers, list) else _lineup(model, solvers == "all", beside_primal)
            if not chosen:
                raise ValueError("the list of solvers is empty")
            grace = 2 + 0.1 * limit + 10 * model.check_seconds()
            labelled: dict[str, str | Solver] = {}
            for solver in (each if each == "auto" else named(each) for each in chosen):
                labelled[_unused(getattr(solver, "name", "auto"), labelled)] = solver
            for label, solver in labelled.items():
                plain = type(solver).__repr__ is object.__repr__
                options = f"{type(solver).__name__}({vars(solver) or ''})" if plain else str(solver)
                row = Row(name, form, label, tol, options=options)
                yield Trial(row, pickles[form], solver, limit, grace, repeats)


def _lineup(model: Model, everyone: bool, beside_primal: bool) -> list[str]:
    """The solvers for a model when none are named. Beside its primal, a dual gets only those that differ."""
    if everyone:
        return [n for n in available() if not beside_primal or n == "osqp" or n not in ("auto", *NAMED)]
    if beside_primal:
        return _GENERAL
    if (primal := primal_of(model)) and not isinstance(primal, Convex):
        return ["auto", "proximal", *_GENERAL]
    if primal:
        return ["auto", "libsvm", "liblinear", *_GENERAL, *["novikoff"] * isinstance(primal, SVM)]
    if isinstance(model, Bisection):
        return ["exact", "farthest-pair"]
    others = [name for name, solver in NAMED.items() if not solver.refusal(model)]
    picked = [name for name in others if name in {route.name for route in ROUTES}][:1]  # `auto` stands for it
    general = [] if model.no_cvxpy_form() else [CVXPY().name, *["scs"] * isinstance(model, Separation)]
    return ["auto", *(name for name in general + others if name not in picked)]


def _spread(groups: list[list[Trial]], threads: int | None, jobs: int) -> Generator[Row, None, None]:
    """Each job takes whole problems, so that rivals share a machine, and several, as a start is slow."""
    from joblib import Parallel, delayed

    shares = np.array_split(np.arange(len(groups)), min(len(groups), 4 * jobs))
    tasks = (delayed(_rows)([trial for k in share for trial in groups[k]], threads) for share in shares)
    for rows in Parallel(jobs, batch_size=1, return_as="generator", **tied_workers())(tasks):
        yield from rows


def _rows(trials: list[Trial], threads: int | None) -> list[Row]:
    return list(run_trials(trials, threads))
