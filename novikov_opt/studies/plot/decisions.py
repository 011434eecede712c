"""A decision in the plane of two features."""

from collections.abc import Callable
from typing import Any

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model
from novikov_opt.models.convex import primal_of
from novikov_opt.models.separation import SeparationSolution
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array, positive
from novikov_opt.solvers.registry import solve
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.canvas import Canvas
from novikov_opt.studies.validation import last_step
from novikov_opt.terms.losses import Logistic

_ON_MARGIN = 2e-3  # relative; LIBSVM's default tolerance leaves support vectors this far off


def decision(fitted: Any, data: Dataset | None = None, *, margin: float | None = None, ax: Any = None) -> Any:
    """Draw a decision over rows of two features, with its margins, support vectors and slacks.

    The rings mark the rows on or inside their margin. A slack joins a row to the nearest point of its margin.

    Args:
        fitted: A solution, a model (which is solved first), or a fitted classifier of any number of classes.
        data: The rows to draw. A model brings its own.
        margin: The score at which the margins lie. By default it is 1 for an SVM of two classes and −γ for a
            separation that succeeds, and other classifiers have none. Nor has a model or a classifier
            with the logistic loss; a solution does not record its loss. Give 0 to draw none.
        ax: The axes to draw on.

    Returns:
        The axes.
    """
    canvas = Canvas.of(getattr(fitted, "data", None) if data is None else data, ax)
    margin = 0.0 if margin is None and _is_logistic(fitted) else margin
    fitted = solve(fitted) if isinstance(fitted, Model) else fitted
    labels = canvas.values(_on_arrays(fitted, "predict"))
    canvas.shade(labels)
    classes: Any = getattr(fitted, "classes_", getattr(getattr(fitted, "decision", fitted), "classes", ()))
    if len(classes) == 2 and hasattr(fitted, "decision_function"):
        score = _on_arrays(fitted, "decision_function")
        scores = canvas.values(score)
        canvas.lines(canvas.level(scores, 0), label="decision")
        if margin := _margin(fitted) if margin is None else positive(margin, "margin", zero=True):
            signs = np.where(canvas.data.y == classes[1], 1, -1)
            _draw_margins(canvas, scores / margin, signs, signs * score(canvas.X) / margin)
    else:
        borders = [curve for label in np.unique(labels) for curve in canvas.level(labels == label, 0.5)]
        canvas.lines(borders, label="decision", linewidth=1)
    style.legend(canvas.ax)
    return canvas.ax


def _on_arrays(fitted: Any, method: str) -> Callable[[Array], Array]:
    """A classifier that was fitted on a data frame expects one again."""
    if (names := getattr(fitted, "feature_names_in_", None)) is None:
        return getattr(fitted, method)
    from pandas import DataFrame

    return lambda X: getattr(fitted, method)(DataFrame(X, columns=names))


def _is_logistic(fitted: Any) -> bool:
    last = primal_of(fitted) or last_step(fitted)
    return isinstance(getattr(last, "loss", None), Logistic) or "Logistic" in type(last).__name__


def _margin(fitted: Any) -> float:
    if isinstance(fitted, SeparationSolution):
        return max(0.0, -fitted.objective)
    last = last_step(fitted)
    return float(isinstance(fitted, SVMSolution) or hasattr(last, "C") or hasattr(last, "nu"))


def _draw_margins(canvas: Canvas, scores: Array, signs: Array, margins: Array) -> None:
    from scipy.spatial import KDTree

    live, slacks = canvas.data.weights > 0, []
    sides = {sign: canvas.level(scores, sign) for sign in (-1, 1)}
    for sign, curves in sides.items():
        short = canvas.X[live & (signs == sign) & (margins < 1 - _ON_MARGIN)]
        if curves:
            edge = np.vstack(curves)
            nearest = KDTree(edge / canvas.unit).query(short / canvas.unit)[1]
            slacks += list(np.stack([short, edge[nearest]], axis=1))
    canvas.lines(sides[-1] + sides[1], color=style.GREY, linewidth=0.9, linestyle="--", label="margin")
    canvas.ring(live & (margins <= 1 + _ON_MARGIN), "support vector")
    if slacks:
        canvas.lines(slacks, color=style.RED, linewidth=1.1, label="slack")
