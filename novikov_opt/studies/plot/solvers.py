"""How solvers close in on an optimum, and how they rank over many problems."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.solution import Solution
from novikov_opt.numerics.compiled import load_compiler
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import iterate, named
from novikov_opt.studies.plot import style
from novikov_opt.studies.results import Measure, Results, column_of
from novikov_opt.studies.rows import REFUSED, Row, labels, name_and_settings
from novikov_opt.studies.worker import packed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DEPTH = 100  # a point that is nearer than the tolerance over this is drawn there
type Source = Solution | Iterable[Solution] | Mapping[str, Solution] | Results | Model


def bounds(
    source: Source,
    solvers: Iterable[str | Solver] = ("auto",),
    *,
    by: Literal["time", "iteration", "iterations"] = "time",
    steps: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """Upper bounds (▼, solid) and lower bounds (▲, dashed) closing on the best value found.

    The scale is logarithmic on both sides of that value, down to the tolerance. A bound that a solver borrowed
    from another solve is dotted, and named in the legend. In a comparison, only the solvers' own bounds are drawn.

    Args:
        source: A solution, a list or a mapping of them, or a comparison on one model; these hold only the
            checks that the solve had time for. Or a model, for `solvers` to solve with every step checked.
        solvers: Names or `Solver` objects, if the source is a model.
        by: What the horizontal axis counts. Time leaves out the checks.
        steps: The most steps to take with each of `solvers`.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> ax = no.plot.bounds(no.SVM(no.generate.blobs()), ["admm", "frank-wolfe"], by="iterations", steps=50)
    """
    if by not in ("time", "iteration", "iterations"):
        raise ValueError(f"by is 'time' or 'iteration', not {by!r}")
    runs = [(name, run) for name, run in _runs(source, solvers, steps) if run.history]
    uppers, lowers = ([getattr(run.history[-1], side) for _, run in runs] for side in ("upper", "lower"))
    best = min(filter(np.isfinite, uppers), default=max(filter(np.isfinite, lowers), default=None))
    if best is None:
        raise ValueError("there is nothing to draw, as no solver proved a finite bound")
    ax, tol = style.axes(ax), min(run.certificate.tol for _, run in runs)
    for index, (name, run) in enumerate(runs):
        x = [step.seconds if by == "time" else step.iterations for step in run.history]
        for side, marker, dash in (("upper", "v", "-"), ("lower", "^", "--")):
            y = (np.array([getattr(step, side) for step in run.history]) - best) / (abs(best) or 1.0)
            is_borrowed = run.certificate.borrowed == side and not isinstance(source, Results)
            is_borrowed = is_borrowed and getattr(run.history[-1], side) == getattr(run.certificate, side)
            label = style.literal(name) if side == "upper" else None
            ax.plot(
                x,
                np.where(np.isfinite(y), y, np.nan),
                drawstyle="steps-post",
                color=style.colour(index % 7),  # the eighth, yellow, is too pale for a line
                linestyle=":" if is_borrowed else dash,
                linewidth=1.3,
                marker=marker,
                markevery=slice((len(x) - 1) % (every := 1 + len(x) // 15), None, every),
                markerfacecolor=None if index < 7 else "white",
                label=f"{style.literal(name)}: borrowed bound" if is_borrowed else label,
            )
    ax.axhspan(-tol, tol, color=style.GREY, alpha=0.15, linewidth=0, label="tolerance")
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(tol)))
    ax.locator_params("y", numticks=9)
    if by == "time":
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.autoscale()
    ax.set_xlabel("seconds" if by == "time" else "iterations")
    ax.set_ylabel("(bound − best) / |best|")
    ax.set_title(f"Upper ▼ and lower ▲ bounds around {best:.6g}", fontsize="medium")
    style.legend(ax)
    return ax


def _runs(
    source: Source, solvers: str | Solver | Iterable[str | Solver], steps: int
) -> list[tuple[str, Solution]]:
    if isinstance(source, Model):
        solvers = [solvers] if isinstance(solvers, str | Solver) else solvers
        chosen = dict(enumerate(each if each == "auto" else named(each) for each in solvers))
        names = labels({k: name_and_settings(solver) for k, solver in chosen.items()})
        source = {names[k]: _warm_run(source, solver, steps) for k, solver in chosen.items()}
    if isinstance(source, Results):
        if len(source.about) > 1:
            raise ValueError("bounds are of one model, and this comparison has several; use `convergence`")
        runs = _longest_runs(source, next(iter(source.about), ""))
        source = {label: rows[0].solution for label, rows in runs.items() if rows[0].solution}
    if isinstance(source, Mapping):
        return list(source.items())
    solutions = [source] if isinstance(source, Solution) else [*source]
    return [
        *zip(
            labels({k: (run.solver, {}) for k, run in enumerate(solutions)}).values(), solutions, strict=True
        )
    ]


def _warm_run(model: Model, solver: str | Solver, steps: int) -> Solution:
    """The second of two runs, as the first pays for imports and compilation. Each has a model with nothing cached."""
    load_compiler()
    copies = (pickle.loads(packed(model)) for _ in range(2))
    return [deque(islice(iterate(copy, solver), steps), maxlen=1)[0] for copy in copies][1]


def _longest_runs(comparison: Results, problem: str) -> dict[str, list[Row]]:
    """For each solver, its row for each seed at the tightest tolerance at which it took any step."""
    runs: dict[str, list[Row]] = {}
    for row in (
        row for row in comparison.rows if row.model == problem and row.solution and row.solution.history
    ):
        others = runs.get(row.label, [])
        if not others or row.tol <= others[0].tol:
            runs[row.label] = [*(own for own in others if own.tol == row.tol), row]
    return runs


def has_curves(comparison: Results, problem: str) -> bool:
    return any(np.isfinite(comparison.shortfall(row)) for row in comparison.rows if row.model == problem)


def convergence(
    comparison: Results, problem: str | None = None, *, by: Measure = "time", ax: Axes | None = None
) -> Axes:
    """How far each solver's best objective is from the optimum, as it goes on. Each seed has a line of its own.

    Args:
        comparison: What `compare` or `load_study` returned.
        problem: The name of one of its models. It may be left out if there is only one.
        by: What the horizontal axis counts: "time" or "iterations".
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> comparison = no.compare(no.SVM(no.generate.blobs()), ["admm", "frank-wolfe"], tol=1e-3, repeats=1)
        >>> ax = no.plot.convergence(comparison, by="iterations")
    """
    if by not in ("time", "iteration", "iterations"):
        raise ValueError(f"by is 'time' or 'iterations', not {by!r}")
    problem = next(iter(comparison.about)) if problem is None and len(comparison.about) == 1 else problem
    if problem is None or problem not in comparison.about:
        raise ValueError(f"name one of the problems: {', '.join(map(repr, comparison.about))}")
    if not has_curves(comparison, problem):
        raise ValueError("there is nothing to draw, as no solver reached a finite objective")
    ax = style.axes(ax)
    runs = _longest_runs(comparison, problem)
    tols = [tol for name, tol in comparison.problems if name == problem]
    floor = min(tols) / _DEPTH
    order = [*dict.fromkeys(row.label for row in comparison.rows if row.verdict != REFUSED)]
    for label, rows in runs.items():
        index = order.index(label)  # so that a solver has one colour in all of a study's figures
        for row in rows:
            history = row.solution.history if row.solution else ()
            maximises = comparison.about[problem].maximises[row.form]
            distances = np.maximum(
                [comparison.distance(row, step.lower if maximises else step.upper) for step in history], floor
            )
            x = [step.seconds if by == "time" else max(step.iterations, 1) for step in history]
            look: dict[str, Any] = {
                "color": style.colour(index % 7),
                "linestyle": style.dash(index),
                "marker": style.marker(index),
            }
            name = style.literal(label) if row is rows[0] else None
            ax.step(
                x,
                distances,
                where="post",
                markevery=[-1],
                linewidth=1.3 if len(rows) == 1 else 0.8,
                label=name,
                **look,
            )
    for tol in tols:
        ax.axhline(
            tol, color=style.GREY, linewidth=0.6, zorder=0, label="tolerance" if tol == tols[0] else None
        )
    ax.set(xscale="log", yscale="log", xlabel=column_of(by), ylabel="relative distance from the optimum")
    ax.set_title(style.literal(problem, 70) if len(comparison.about) > 1 or problem != "model 1" else "")
    style.legend(ax)
    return ax


def profiles(
    comparison: Results, tol: float | None = None, *, by: Measure = "time", ax: Axes | None = None
) -> Axes:
    """Performance profiles: the share of the problems solved within a factor of the best solver's cost.

    A curve's left end is how often the solver is the best, and its right end how often it succeeds.

    Args:
        comparison: What `compare` returned.
        tol: One of its tolerances. By default a model at each tolerance is a problem.
        by: The cost: "time", "iterations" or "memory".
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> models = [no.SVM(no.generate.blobs(), C) for C in (0.1, 1)]
        >>> ax = no.plot.profiles(no.compare(models, ["admm", "frank-wolfe"], tol=1e-2, repeats=1))
    """
    frame, ax = comparison.profiles(tol, by), style.axes(ax)  # first, as it says what to install
    from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

    end = 2 * frame.index[-1]
    for index, name in enumerate(frame):
        shares = frame[name].to_numpy()
        ax.step(
            [*frame.index, end],
            [*shares, shares[-1]],
            where="post",
            color=style.colour(index % 7),
            linestyle=style.dash(index),
            label=f"{style.literal(name)}, {shares[-1]:.0%} solved",
        )
    ax.set_xscale("log", base=10 if end > 100 else 2)
    ax.set(xlim=(1, end), ylim=(-0.03, 1.03), xlabel=f"{by}, as a multiple of the best solver's")
    ax.set_ylabel("problems solved")
    ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}×"), minor_formatter=NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if len(frame.columns):
        style.legend(ax)
    return ax
