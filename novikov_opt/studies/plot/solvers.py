"""How solvers close in on an optimum, and how they rank over many problems."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.solution import Solution
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import iterate
from novikov_opt.studies.plot import style
from novikov_opt.studies.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Source: TypeAlias = Solution | Iterable[Solution] | Mapping[str, Solution] | Results | Model


def bounds(
    source: Source,
    solvers: Iterable[str | Solver] = ("auto",),
    *,
    by: Literal["time", "iteration"] = "time",
    steps: int = 500,
    ax: Axes | None = None,
) -> Axes:
    """Upper bounds (▼, solid) and lower bounds (▲, dashed) closing on the best value found.

    The scale is logarithmic on both sides of that value, down to the tolerance.

    Args:
        source: A solution, a list or a mapping of them, or a comparison on one model; these hold only the
            checks that the solve had time for. Or a model, for `solvers` to solve with every step checked.
        solvers: Names or `Solver` objects, if the source is a model.
        by: What the horizontal axis counts. Time leaves out the checks.
        steps: The most steps to take with each of `solvers`.
        ax: The axes to draw on.

    Returns:
        The axes.
    """
    if by not in ("time", "iteration"):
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
            ax.plot(
                x,
                np.where(np.isfinite(y), y, np.nan),
                drawstyle="steps-post",
                color=style.colour(index % 7),  # the eighth, yellow, is too pale for a line
                linestyle=dash,
                linewidth=1.3,
                marker=marker,
                markevery=slice((len(x) - 1) % (every := 1 + len(x) // 15), None, every),
                markerfacecolor=None if index < 7 else "white",
                label=style.literal(name) if side == "upper" else None,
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
        source = [last for each in solvers for last in deque(islice(iterate(source, each), steps), maxlen=1)]
    if isinstance(source, Results):
        if len(source.models) > 1:
            raise ValueError("bounds are of one model, and this comparison has several; give some solutions")
        tol = min((row.tol for row in source.rows), default=0.0)
        source = {row.label: row.solution for row in source.rows if row.solution and row.tol == tol}
    if isinstance(source, Mapping):
        return list(source.items())
    return [(run.solver, run) for run in ([source] if isinstance(source, Solution) else source)]


def profiles(comparison: Results, tol: float | None = None, *, ax: Axes | None = None) -> Axes:
    """Performance profiles: the share of the problems solved within a factor of the fastest solver's time.

    A curve's left end is how often the solver is fastest, and its right end how often it succeeds.

    Args:
        comparison: What `compare` returned.
        tol: One of its tolerances. By default a model at each tolerance is a problem.
        ax: The axes to draw on.

    Returns:
        The axes.
    """
    frame, ax = comparison.profiles(tol), style.axes(ax)  # first, as it says what to install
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
    ax.set(xlim=(1, end), ylim=(-0.03, 1.03), xlabel="time, as a multiple of the fastest solver's")
    ax.set_ylabel("problems solved")
    ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}×"), minor_formatter=NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if len(frame.columns):
        style.legend(ax)
    return ax
