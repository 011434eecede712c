"""Solvers at work: SMO's pairs, the interior-point path, and the relevances of Gauss–Seidel."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Array, whole
from novikov_opt.solvers.methods.gauss_seidel import GaussSeidel
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import iterate, named
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.canvas import Canvas
from novikov_opt.terms.graphs import Chain

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.container import BarContainer


TWO_PANELS = (10, 3.8)  # inches


def pairs(model: SVM, *, most: int = 60, axes: tuple[Axes, Axes] | None = None) -> FuncAnimation:
    """Animate textbook SMO on two features, with a frame for each pair of multipliers that it moves.

    The left panel rings the pair, and draws the decision after the step. The right one shows all the multipliers.

    Args:
        model: An SVM that the solver `platt` takes, with or without a kernel.
        most: The most steps to follow.
        axes: Two axes to draw on.

    Returns:
        A Matplotlib animation. It plays in a notebook, and `.save("run.gif", writer="pillow")` writes it.

    Examples:
        >>> animation = no.plot.pairs(no.SVM(no.generate.blobs(12)), most=2)
        >>> animation.save("pairs.gif", writer="pillow")
    """
    points = _own_points(_checked(model, SVM), "platt", most)
    left, right = _two_axes(axes)
    canvas = Canvas.of(model.data, left)
    show_decision, ring = _decision_drawer(model, canvas), canvas.ring([], "the pair")
    bars = multiplier_bars(model, np.max([np.asarray(point.multipliers) for point in points], axis=0), right)
    marks = style.rings(right, np.empty(0), np.empty(0), "the pair")
    right.autoscale_view()
    right.autoscale(False)
    style.legend(left)

    def draw(step: int) -> None:
        multipliers, pair = np.asarray(points[step].multipliers), list(points[step].details["pair"])
        show_decision(points[step])
        ring.set_offsets(canvas.X[pair])
        marks.set_offsets(np.column_stack([pair, multipliers[pair]]))
        for bar, height in zip(bars, multipliers, strict=True):
            bar.set_height(height)
        left.set_title(f"step {step + 1}: rows {pair[0]} and {pair[1]}")

    return style.play(left, draw, len(points))


def central_path(model: SVM, *, most: int = 60, axes: tuple[Axes, Axes] | None = None) -> FuncAnimation:
    """Animate an interior-point method on two features, with a frame for its start and for each Newton step.

    The left panel draws the decision. The right one traces each multiplier through the inside of its box, as τ falls.

    Args:
        model: An SVM that the solver `central-path` takes, with or without a kernel.
        most: The most frames.
        axes: Two axes to draw on.

    Returns:
        A Matplotlib animation. It plays in a notebook, and `.save("run.gif", writer="pillow")` writes it.

    Examples:
        >>> animation = no.plot.central_path(no.SVM(no.generate.blobs(12)), most=2)
        >>> animation.save("path.gif", writer="pillow")
    """
    points = _own_points(_checked(model, SVM), "central-path", most)
    left, right = _two_axes(axes)
    show_decision = _decision_drawer(model, Canvas.of(model.data, left))
    taus = np.array([point.details["tau"] for point in points])
    multipliers = np.array([point.multipliers for point in points])
    traces = right.plot(taus, multipliers, lw=0.9, marker="o", ms=2.5)
    for trace, colour in zip(traces, _row_colours(model), strict=True):
        trace.set_color(colour)
    for end in (0, model.costs.max()):
        right.axhline(end, color=style.GREY, lw=0.8, ls=":")
    right.set(xscale="log", xlabel="τ", ylabel="multiplier λⱼ")
    right.invert_xaxis()  # so that the run goes from left to right
    right.autoscale(False)
    style.legend(left)

    def draw(step: int) -> None:
        show_decision(points[step])
        for trace, values in zip(traces, multipliers.T, strict=True):
            trace.set_data(taus[: step + 1], values[: step + 1])
        left.set_title(f"step {step}: τ = {taus[step]:.2g}")

    return style.play(left, draw, len(points))


def alternation(
    model: Fusion, solver: str | Solver = "gauss-seidel-plain", *, most: int = 60, ax: Axes | None = None
) -> FuncAnimation:
    """Animate the relevances of a fusion model, with a frame for each round of Gauss–Seidel.

    Args:
        model: A fusion of features, groups or kernels.
        solver: "gauss-seidel-plain", "gauss-seidel", or a `GaussSeidel` with options.
        most: The most rounds to follow.
        ax: The axes to draw on.

    Returns:
        A Matplotlib animation. It plays in a notebook, and `.save("run.gif", writer="pillow")` writes it.

    Examples:
        >>> data, _ = no.generate.planted_bands(30, 20)
        >>> animation = no.plot.alternation(no.Fusion(data, prior=no.unit_free_prior(data)), most=2)
        >>> animation.save("relevances.gif", writer="pillow")
    """
    if not isinstance(chosen := named(solver), GaussSeidel):
        raise ValueError(f"the plot follows Gauss–Seidel, such as 'gauss-seidel-plain', not {chosen.name}")
    points = _own_points(_checked(model, Fusion), chosen, most)
    order = Chain().layout(model.size, model.positions)
    places = order if model.positions is None else model.positions[order]
    relevances, panel = np.array([point.relevance for point in points])[:, order], style.axes(ax)
    (before,) = panel.plot(places, relevances[0], color=style.GREY, lw=0.9, ls="--", label="before")
    (after,) = panel.plot(places, relevances[0], color=style.BLUE, marker="o", ms=2.5, label="after")
    panel.set(ylim=(0, 1.05 * relevances.max()), ylabel="relevance")
    panel.set_xlabel("feature, group or kernel" if model.positions is None else "position")
    style.legend(panel)

    def draw(step: int) -> None:
        before.set_ydata(relevances[max(step - 1, 0)])
        after.set_ydata(relevances[step])
        panel.set_title(f"round {step}" if step else "the start: equal relevances")

    return style.play(panel, draw, len(points))


def multiplier_bars(model: SVM, multipliers: Array, ax: Axes) -> BarContainer:
    """A bar for each row's multiplier, in its class's colour. C is marked if some bar comes near it."""
    bars = ax.bar(np.arange(len(multipliers)), multipliers, color=_row_colours(model))
    if 2 * multipliers.max() >= model.C:
        ax.axhline(model.C, color=style.GREY, lw=0.8, ls=":", label="C")
        style.legend(ax)
    ax.set(xlabel="row", ylabel="multiplier λⱼ")
    ax.locator_params("x", integer=True)
    return bars


def _checked[M: Model](model: object, kind: type[M]) -> M:
    if not isinstance(model, kind):
        raise TypeError(f"the plot takes a model such as {kind.__name__}(data), not {type(model).__name__}")
    return model


def _own_points(model: Model, solver: str | Solver, most: int) -> list[Candidate]:
    """The solver's own iterates. A step of `iterate` is the best point so far, which may be an earlier one."""
    whole(most, "most")
    steps = list(islice(iterate(model, solver), most))
    # The last point comes twice if the solver ends short of the tolerance.
    points = list(dict.fromkeys(step.details["candidate"] for step in steps if "candidate" in step.details))
    if not points:
        raise ValueError(f"there is no step to draw: {steps[-1].reason}")
    return points


def _two_axes(axes: tuple[Axes, Axes] | None) -> tuple[Axes, Axes]:
    if axes is None:
        axes = style.pyplot().subplots(1, 2, figsize=TWO_PANELS, layout="constrained")[1]
    left, right = axes
    return left, right


def _row_colours(model: SVM) -> list[str]:
    return [style.colour(int(sign > 0)) for sign in model.data.signs]


def _decision_drawer(model: SVM, canvas: Canvas) -> Callable[[Candidate], None]:
    """A function that moves the decision and its margins on the canvas to those of a point."""
    line = canvas.lines([], label="decision")
    margins = canvas.lines([], color=style.GREY, linewidth=0.9, linestyle="--", label="margin")

    def show(point: Candidate) -> None:
        assert point.intercept is not None
        decision = model.space.decision(np.asarray(point.coef), point.intercept, model.data.classes)
        scores = canvas.values(decision.decision_function)
        line.set_segments(canvas.level(scores, 0))
        margins.set_segments(canvas.level(scores, -1) + canvas.level(scores, 1))

    return show
