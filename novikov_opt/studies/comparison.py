"""Several solvers on the same models, judged by the same rule."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import fields, replace
from math import inf, isfinite
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np

from novikov_opt.data.spelling import spelt
from novikov_opt.models.base import Model, Stated
from novikov_opt.models.bisection import Bisection
from novikov_opt.models.composed import Dual, primal_of
from novikov_opt.models.convex import Convex
from novikov_opt.models.separation import Separation
from novikov_opt.models.solution import Outcome, Solution
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import positive, whole
from novikov_opt.solvers.catalogue import NAMED
from novikov_opt.solvers.methods.cvxpy import CVXPY
from novikov_opt.solvers.progress import bars
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import as_model, available, named
from novikov_opt.solvers.routes import ROUTES
from novikov_opt.studies.fingerprints import fingerprint, solver_fingerprint
from novikov_opt.studies.referee import Limits
from novikov_opt.studies.report import layout, paper
from novikov_opt.studies.report.study import write_report
from novikov_opt.studies.results import Measure, Results
from novikov_opt.studies.rows import Problem, Row, by_machine, labels, name_and_settings, unused
from novikov_opt.studies.sections import as_html, as_text
from novikov_opt.studies.spread import spread
from novikov_opt.studies.store import Entrant, Kept, Store
from novikov_opt.studies.trials import SEED_NAMES, Trial
from novikov_opt.studies.worker import packed

type One = Model | Stated
type Models[Name] = One | Iterable[One] | Mapping[Name, One | Iterable[One]]
type FilePath = str | PathLike[str]

MAX_STEPS = 100_000
_GENERAL = ["osqp", "clarabel", "scs"]  # these solve the form that they are given


class Comparison(Results):
    """What `compare` and `load_study` return. It prints as tables, in a terminal and in a notebook.

    Attributes:
        rows: A `Row` for each model, tolerance, form, solver and seed, with its `solution`.
        models: The models by name and then by form. A study that was loaded has none.
        time_limit: Seconds for each run.
        interrupted: Whether Ctrl-C left rows out.

    Examples:
        >>> models = {C: no.SVM(no.generate.blobs(), C) for C in (0.1, 1)}
        >>> study = no.compare(models, ["admm", "frank-wolfe"], tol=1e-2, repeats=1)
        >>> study.summary(by="iterations").shape
        (2, 2)
    """

    def table(self, timings: bool = False, details: bool | None = None) -> str:
        """The tables as text.

        Args:
            timings: Whether to add the times for building, solving and certifying, and the peak memory.
            details: Whether to give each problem its own table; by default, if there are at most four.
        """
        return spelt(as_text(layout.sections(self, timings, details)))

    def to_latex(self, path: FilePath | None = None, by: Measure = "time", tol: float | None = None) -> str:
        """The `summary` as a booktabs `tabular`, with each row's best in bold. With a `path`, it is written too."""
        return paper.latex_table(self, path, by, tol)

    def figures(self, folder: FilePath, problems: Iterable[str] | str | None = None) -> list[Path]:
        """Write the profiles as PDF files, and the convergence curves of these problems or of the only one."""
        return paper.write_figures(self, folder, self._chosen(problems, 1))

    def report(self, path: FilePath, about: str = "", problems: Iterable[str] | str | None = None) -> None:
        """Write one self-contained page, which needs Matplotlib.

        Args:
            path: Where to write it.
            about: Text to say where the data came from.
            problems: Those whose convergence is drawn; by default the first twelve.
        """
        write_report(self, path, about, [*self.about][:12] if problems is None else self._chosen(problems, 0))

    def _chosen(self, problems: Iterable[str] | str | None, few: int) -> list[str]:
        if problems is None:
            return [*self.about] if len(self.about) <= few else []
        return require_problems([problems] if isinstance(problems, str) else [*problems], self.about)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return as_html(layout.sections(self))


def require_problems(names: list[str], known: Iterable[str]) -> list[str]:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"there is no problem {unknown[0]!r}; the problems are {', '.join(map(repr, known))}"
        )
    return names


def compare[Name](
    models: Models[Name],
    solvers: str | Solver | Iterable[str | Solver] | None = None,
    tol: float | Iterable[float] = 1e-6,
    time_limit: float | None = 10.0,
    *,
    seeds: int | Iterable[int] | None = None,
    store: FilePath | None = None,
    max_steps: int | None = MAX_STEPS,
    repeats: int = 3,
    threads: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Run each solver on each model, until its objective is within each tolerance of a certified reference.

    Solvers run one at a time in a warmed second process. One that refuses, fails, crashes or runs past the
    time limit gets a row that says so, and the rest go on. Ctrl-C returns the rows so far.

    Args:
        models: A model or a CVXPY problem, several, or a mapping from names to them. An SVM and its dual are
            one problem.
        solvers: Names, `Solver` objects, or "all". By default, a choice that suits each model.
        tol: The relative distance from the optimum to reach, or several.
        time_limit: Seconds for each run, without its checks. A solver that has not come back soon after is ended.
        seeds: How many seeds to give each solver that uses chance, or a list of them. By default it runs once.
        store: An SQLite file that gets each run as it is finished. The runs that it has already are not made again.
        max_steps: The most candidates that a run may give, or None for no limit.
        repeats: The most runs of each solver, of which the fastest counts. Repeats end after two seconds.
        threads: The threads allowed to every solver; by default, what the environment allows.
        n_jobs: How many problems to run at once. Under joblib's Dask backend, they go to the cluster.
        progress: Whether to show a bar; by default, only in a terminal.

    Returns:
        A `Comparison`.

    Examples:
        >>> comparison = no.compare(no.SVM(no.generate.blobs()), ["auto", "admm"], tol=1e-4, repeats=1)
        >>> comparison.frame().verdict.tolist()
        ['optimal', 'optimal']
    """
    problems = _problems(models)
    tols = [positive(each, "tol") for each in dict.fromkeys(tol if isinstance(tol, Iterable) else [tol])]
    if not tols or max(tols) >= 1:
        raise ValueError(f"tol is a relative gap under 1, or several, not {tol}")
    seconds = inf if time_limit is None else positive(time_limit, "time_limit", infinite=True)
    limits = Limits(seconds, inf if max_steps is None else whole(max_steps, "max_steps"))
    settings = {"time_limit": seconds, "max_steps": limits.steps, "repeats": whole(repeats, "repeats")}
    settings["threads"] = 0 if threads is None else whole(threads, "threads")
    if solvers is not None and solvers != "all":
        solvers = [solvers] if isinstance(solvers, str | Solver) else list(solvers)
    keys = _keys(
        [
            fingerprint(primal_of(own := next(iter(forms.values()))) or own) if store else ""
            for forms in problems.values()
        ]
    )
    groups = [
        [*_trials(name, key, forms, solvers, tols, _seeds(seeds), limits, settings, store is not None)]
        for key, (name, forms) in zip(keys, problems.items(), strict=True)
    ]
    about = {name: Problem.of(forms) for name, forms in problems.items()}
    trials = [trial for group in groups for trial in group]
    by_key = {(trial.problem, trial.row.form, trial.entrant.key): trial for trial in trials}
    found = list[tuple[Trial, Row]]()

    def take(kept: Kept, is_old: bool) -> None:
        if (trial := by_key.get((kept.problem, kept.row.form, kept.entrant.key))) is None:
            return
        row = replace(kept.row, model=trial.row.model, solver=trial.row.solver)
        if row.tol not in tols or row.seed not in (None, *trial.each_seed):
            return
        if file and is_old and row.is_mishap:
            file.forget(kept)
        else:
            trial.done.add((row.tol, row.seed))
            found.append((trial, _with_model(row, problems[row.model][row.form]) if is_old else row))

    with nullcontext() if store is None else Store(store, create=True) as file:
        if file:
            for kept in file.runs():
                take(kept, is_old=True)
            file.add_problems({key: (name, about[name]) for key, name in zip(keys, problems, strict=True)})
        left = [some for group in groups if (some := [trial for trial in group if not trial.is_finished])]
        try:
            with closing(spread(left, threads, n_jobs)) as source, bars(progress) as bar:
                task = bar.add_task("", total=len(trials))
                for kept in source:
                    if file:
                        file.add(kept)
                    take(kept, is_old=False)
                    done = sum(trial.is_finished for trial in trials)
                    bar.update(task, completed=done, description=f"{done} of {len(trials)}: {kept.row.label}")
        except KeyboardInterrupt:
            pass
    places = {trial: k for k, trial in enumerate(trials)}
    is_whole = all(trial.is_finished for trial in trials)
    found.sort(
        key=lambda own: (keys.index(own[0].problem), tols.index(own[1].tol), places[own[0]], own[1].seed or 0)
    )
    return Comparison(by_machine([row for _, row in found]), problems, seconds, not is_whole, about)


def _with_model(row: Row, model: Model) -> Row:
    """A stored row, with the kind of solution that its model gives, so that it predicts as a new one does."""
    if (solution := row.solution) is None or not (
        solution.status == "optimal" or isfinite(solution.objective)
    ):
        return row
    outcome = cast(Outcome, {part.name: getattr(solution, part.name) for part in fields(Solution)})
    return replace(row, solution=model.solution(outcome, *model.assess(solution.point)))


def _keys(fingerprints: Iterable[str]) -> list[str]:
    """What is given twice is told apart by its place."""
    keys: list[str] = []
    for key in fingerprints:
        keys.append(unused(key, keys))
    return keys


def _seeds(seeds: int | Iterable[int] | None) -> list[int] | None:
    if seeds is None:
        return None
    listed = [*dict.fromkeys(seeds)] if isinstance(seeds, Iterable) else [*range(whole(seeds, "seeds"))]
    if not listed or not all(isinstance(seed, int | np.integer) and 0 <= seed < 2**32 for seed in listed):
        raise ValueError(f"seeds is a count, or a list of whole numbers from 0 to 2³² − 1, not {seeds!r}")
    return [*map(int, listed)]


def _problems[Name](models: Models[Name]) -> dict[str, dict[str, Model]]:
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
            names[primal] = unused(name or f"model {len(problems) + 1}", problems)
        problems.setdefault(names[primal], {})[form] = model
    if not problems:
        raise ValueError("there is no model to compare solvers on")
    return problems


def _trials(
    name: str,
    problem: str,
    forms: Mapping[str, Model],
    solvers: Solver | Iterable[str | Solver] | None,
    tols: Sequence[float],
    seeds: Sequence[int] | None,
    limits: Limits,
    settings: Mapping[str, float],
    is_stored: bool,
) -> Iterator[Trial]:
    for form, model in forms.items():
        beside_primal = form == "dual" and "primal" in forms
        given = solvers if isinstance(solvers, list) else _lineup(model, solvers == "all", beside_primal)
        if not (chosen := [each if each == "auto" else named(each) for each in given]):
            raise ValueError("the list of solvers is empty")
        variant = model.form if isinstance(model, Dual) and model.form != model.primal.dual().form else ""
        keys = _keys(
            fingerprint(solver_fingerprint(own), settings, variant) if is_stored else "" for own in chosen
        )
        shared = {k: f"{value:g}" for k, value in settings.items()} | ({"form": variant} if variant else {})
        called = dict(zip(keys, map(name_and_settings, chosen), strict=True))
        # The study's seeds take the place of the solver's own.
        for _, own in called.values() if seeds else ():
            for seed in own.keys() & SEED_NAMES:
                del own[seed]
        pickled, grace = packed(model), 2 + 0.1 * limits.seconds + 10 * model.check_seconds()
        for solver, (key, label) in zip(chosen, labels(called).items(), strict=True):
            # A number that tells equal names apart stays with the name in a store.
            plain, own = called[key]
            entrant = Entrant(
                key, plain + "".join(re.findall(r" #\d+$", label.removeprefix(plain))), own | shared
            )
            has_repr = type(solver).__repr__ is not object.__repr__
            options = str(solver) if has_repr else f"{type(solver).__name__}({vars(solver) or ''})"
            row = Row(name, form, label, 0.0, options=options)
            yield Trial(
                problem, entrant, row, pickled, solver, tols, seeds, limits, grace, int(settings["repeats"])
            )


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
