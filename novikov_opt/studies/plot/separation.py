"""Separation in pictures: the hull of the lifted points, and a perceptron at work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from novikov_opt.decisions.base import Decision
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.separation import Separation, SeparationSolution
from novikov_opt.numerics.arrays import Array, positive
from novikov_opt.solvers.methods.perceptron import Perceptron
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import iterate, named, solve
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.canvas import Canvas
from novikov_opt.studies.theorems import novikoff_bound

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_SEARCH_SECONDS = 10  # where the classes overlap, the exact γ can take a long search


def hull(model: Separation, solution: SeparationSolution | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the lifted points vⱼ, their hull, the origin, and the plane v·u = −γ that touches the hull.

    Points of more than two coordinates are projected on u and on the widest direction across it. That keeps
    the distance |γ| from the origin to the plane, and the side of the hull that the origin is on.

    Args:
        model: A separation, of any dimension and with any kernel.
        solution: Its solution. Without one, the model is solved, for ten seconds at most.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> ax = no.plot.hull(no.Separation(no.generate.separable(30)))
    """
    from scipy.spatial import ConvexHull

    V, live = _checked(model).points(), model.data.live
    solution = solution or solve(model, time_limit=_SEARCH_SECONDS, warn=False)
    if solution.decision is None:
        raise ValueError(f"there is no direction to draw, as the status is {solution.status}")
    if V.shape[1] == 2 and not model.kernel:
        direction, names = solution.direction, ("first coordinate of v", "second coordinate of v")
    else:
        V = _side_view(V, solution.margins[live])
        direction, names = np.array([1.0, 0.0]), ("v·u", "v across u")
    ax, gamma = style.axes(ax), solution.objective
    for k, label in enumerate(model.data.classes):
        if (own := model.data.y[live] == label).any():
            name = f"class {style.literal(label)}" if model.data.signs.min() < 0 else "points"
            ax.scatter(
                V[own, 0], V[own, 1], 24, style.colour(k), marker=style.marker(k), label=name, zorder=3
            )
    corners = ConvexHull(np.tile(V, (3, 1)), qhull_options="QJ").vertices % len(V)  # also for a flat hull
    ax.fill(*V[corners].T, facecolor="#00000014", edgecolor=style.GREY, label="hull")
    foot, along = -gamma * direction, np.array([-direction[1], direction[0]])
    ax.axline(foot, foot + model.radius * along, color=style.BLACK, lw=1, ls="--", label="v·u = −γ")
    ax.plot([0, foot[0]], [0, foot[1]], color=style.RED, lw=2.5, label=style.number("γ = ", gamma), zorder=4)
    ax.scatter(0, 0, 90, style.BLACK, marker="+", label="origin", zorder=5)
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.set_aspect("equal", adjustable="datalim")
    style.legend(ax)
    return ax


def _side_view(V: Array, along: Array) -> Array:
    across = V - np.outer(along, np.linalg.lstsq(V, along)[0])
    left, spread, _ = np.linalg.svd(across, full_matrices=False)
    return np.column_stack([along, left[:, 0] * spread[0]])


class _Correction(NamedTuple):
    row: int
    decision: Decision
    margins: Array
    length: float  # ‖w‖


def _checked(model: object) -> Separation:
    if not isinstance(model, Separation):
        raise TypeError(f"the plot takes a model such as Separation(data), not {type(model).__name__}")
    return model


def _corrections(model: Separation, solver: str | Solver, most: int) -> Iterator[_Correction]:
    positive(most, "most")
    if not isinstance(perceptron := named(solver), Perceptron):
        raise ValueError(f"the plot follows a perceptron, such as 'novikoff', and {perceptron.name} is none")
    count = 0
    for step in iterate(model, perceptron):
        run = step.details["state"]
        if run.state.corrections > count:
            count, plane = run.state.corrections, run.state.plane
            rule = model.decision(Candidate(coef=plane[:-1], intercept=plane[-1]))
            margins = model.data.signs * rule.decision_function(model.data.X)
            # w is the sum of the points corrected on, so ‖w‖² = Σ counts·margins, in any kernel's space.
            yield _Correction(run.state.last, rule, margins, abs(run.counts @ margins) ** 0.5)
        if count >= most:
            return


def novikoff(
    model: Separation, solver: str | Solver = "novikoff", *, most: int = 2000, ax: Axes | None = None
) -> Axes:
    """Draw Novikoff's proof: after t corrections t·d₀ ≤ ‖w‖ ≤ D√t, and the two meet at t = D²/d₀².

    Args:
        model: A separation. If it has no margin d₀, only the upper curve is drawn.
        solver: A perceptron.
        most: The most corrections to follow.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> ax = no.plot.novikoff(no.Separation(no.generate.separable(30)))
    """
    lengths = [correction.length for correction in _corrections(_checked(model), solver, most)]
    bound, radius = novikoff_bound(model), model.radius
    margin = radius / bound**0.5
    bound = bound if margin else len(lengths)
    ax, t = style.axes(ax), np.geomspace(1, max(bound, 1), 200)
    ax.plot(t, radius * np.sqrt(t), color=style.ORANGE, ls="--", label="D√t")
    steps = np.arange(1, len(lengths) + 1)
    ax.plot(steps, lengths, color=style.BLUE, marker="o", ms=3, lw=1, label="‖w‖", zorder=3)
    if margin:
        ax.plot(t, margin * t, color=style.GREEN, ls="-.", label="t·d₀")
        ax.fill_between(t, margin * t, radius * np.sqrt(t), color=style.GREY, alpha=0.08, lw=0)
        ax.scatter(bound, margin * bound, 70, style.BLACK, marker="x", label=style.number("D²/d₀² = ", bound))
    if bound > 10 * len(lengths):  # or the run would be a speck in the corner
        ax.set(xscale="log", yscale="log")
    else:
        ax.locator_params("x", integer=True)
    ax.set(xlabel="corrections t", ylabel="length")
    style.legend(ax)
    return ax


def corrections(
    model: Separation, solver: str | Solver = "novikoff", *, most: int = 100, ax: Axes | None = None
) -> FuncAnimation:
    """Animate a perceptron on two features, with a frame for each correction.

    Args:
        model: A separation. With a kernel, this is the method of potential functions.
        solver: A perceptron.
        most: The most corrections to follow.
        ax: The axes to draw on.

    Returns:
        A Matplotlib animation. It plays in a notebook, and `.save("run.gif", writer="pillow")` writes it.

    Examples:
        >>> animation = no.plot.corrections(no.Separation(no.generate.separable(30)), most=2)
        >>> animation.save("perceptron.gif", writer="pillow")
    """
    frames = list(_corrections(_checked(model), solver, most))
    canvas = Canvas.of(model.data, ax)

    last = canvas.lines([], color=style.GREY, linewidth=0.9, linestyle="--", label="before")
    line, ring = canvas.lines([], label="after"), canvas.ring([], "corrected on")
    shades: list[AxesImage] = []
    style.legend(canvas.ax)

    def draw(k: int) -> list[Artist]:
        row, rule, margins, _ = frames[k]
        scores = canvas.values(rule.decision_function)
        line.set_segments(canvas.level(scores, 0))
        last.set_segments(
            canvas.level(canvas.values(frames[k - 1].decision.decision_function), 0) if k else []
        )
        ring.set_offsets(canvas.X[[row]])
        while shades:
            shades.pop().remove()
        shades.append(canvas.shade(rule.classes[(scores > 0).astype(int)]))
        wrong = margins[model.data.live] <= 0
        canvas.ax.set_title(f"correction {k + 1}: {wrong.sum()} of {len(wrong)} rows wrong")
        return [last, line, ring, *shades]

    return style.play(canvas.ax, draw, len(frames))
