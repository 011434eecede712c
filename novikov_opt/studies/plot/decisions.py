"""A decision in the plane of two features."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.pipelines import last_step
from novikov_opt.models.base import Model
from novikov_opt.models.composed import primal_of
from novikov_opt.models.nu import OneClassSolution
from novikov_opt.models.regression import RegressionSolution
from novikov_opt.models.separation import SeparationSolution
from novikov_opt.models.solution import FunctionSolution
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array, dense, positive
from novikov_opt.solvers.registry import solve
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.canvas import Canvas
from novikov_opt.terms.losses import Logistic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

    type Fitted = Model | FunctionSolution | BaseEstimator

_ON_MARGIN = 2e-3  # relative; LIBSVM's default tolerance leaves support vectors this far off


def decision(
    fitted: Fitted, data: Dataset | None = None, *, margin: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a decision over rows of two features, with its margins, support vectors and slacks.

    The rings mark the rows on or inside their margin. A slack joins a row to the nearest point of its margin.
    A one-class model is drawn as its boundary. A regression is drawn along its one feature, or with more features
    as the targets against the predictions; its `margin` is the half-width of its tube.

    Args:
        fitted: A solution, a model (which is solved first), or a fitted classifier of any number of classes.
        data: The rows to draw. A model brings its own.
        margin: The score at which the margins lie. By default it is 1 for an SVM of two classes, ρ for a ν-SVM
            and −γ for a separation that succeeds, and other classifiers have none. Nor has a model or a
            classifier with the logistic loss; a solution does not record its loss. Give 0 to draw none.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> ax = no.plot.decision(no.SVM(no.generate.rings(), kernel=no.RBF()))
        >>> ax.figure.savefig("decision.png")
    """
    from sklearn.base import BaseEstimator, is_outlier_detector, is_regressor

    if not isinstance(data := getattr(fitted, "data", None) if data is None else data, Dataset):
        raise TypeError(f"the plot needs the rows to draw, as a Dataset(X, y), not {type(data).__name__}")
    margin, tube = 0.0 if margin is None and _is_logistic(fitted) else margin, _tube(fitted)
    fitted = solve(fitted) if isinstance(fitted, Model) else fitted
    is_estimator = isinstance(fitted, BaseEstimator)
    if isinstance(fitted, RegressionSolution) or (is_estimator and is_regressor(fitted)):
        return _curve(_on_arrays(fitted, "predict"), data, tube if margin is None else margin, style.axes(ax))
    if isinstance(fitted, OneClassSolution) or (is_estimator and is_outlier_detector(fitted)):
        return _boundary(_on_arrays(fitted, "decision_function"), Canvas.of(data.replace(y=None), ax))
    canvas = Canvas.of(data, ax)
    labels = canvas.values(_on_arrays(fitted, "predict"))
    canvas.shade(labels)
    classes: Sequence[object] = getattr(
        fitted, "classes_", getattr(getattr(fitted, "decision", fitted), "classes", ())
    )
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


def _boundary(score: Callable[[Array], Array], canvas: Canvas) -> Axes:
    """A one-class model: the inside tinted, and a ring on each row outside."""
    scores = canvas.values(score)
    canvas.shade(np.where(scores > 0, 1, -1))
    canvas.lines(canvas.level(scores, 0), label="boundary")
    canvas.ring(score(canvas.X) <= 0, "outside")
    style.legend(canvas.ax)
    return canvas.ax


def _curve(predict: Callable[[Array], Array], data: Dataset, tube: float, ax: Axes) -> Axes:
    """A regression along its one feature, or with more, the targets against the predictions."""
    fit, alone = predict(X := dense(data.X)), data.X.shape[1] == 1
    x = X[:, 0] if alone else fit
    grid = np.linspace(x.min(), x.max(), 400)
    line = predict(grid[:, None]) if alone else grid
    ax.scatter(
        x, data.targets, float(np.clip(6000 / len(x), 3, 24)), style.colour(0), lw=0, zorder=3, label="row"
    )
    ax.plot(grid, line, color=style.BLACK, lw=1.4, label="fit")
    if tube:
        ax.fill_between(grid, line - tube, line + tube, color=style.GREY, alpha=0.2, lw=0, label="tube")
        held = (np.abs(data.targets - fit) >= (1 - _ON_MARGIN) * tube) & (data.weights > 0)
        style.rings(ax, x[held], data.targets[held], "support vector")
    ax.set(xlabel=style.literal(data.names[0]) if alone else "prediction", ylabel="target")
    style.legend(ax)
    return ax


def _tube(fitted: Fitted) -> float:
    """The half-width of a regression's tube, where that is known."""
    last = primal_of(fitted) or last_step(fitted)
    loss = getattr(last, "loss", None)
    return float(getattr(last if loss is None or isinstance(loss, str) else loss, "epsilon", 0.0))


def _on_arrays(fitted: Fitted, method: str) -> Callable[[Array], Array]:
    """A classifier that was fitted on a data frame expects one again."""
    if (names := getattr(fitted, "feature_names_in_", None)) is None:
        return getattr(fitted, method)
    from pandas import DataFrame

    return lambda X: getattr(fitted, method)(DataFrame(X, columns=names))


def _is_logistic(fitted: Fitted) -> bool:
    last = primal_of(fitted) or last_step(fitted)
    return isinstance(getattr(last, "loss", None), Logistic) or "Logistic" in type(last).__name__


def _margin(fitted: Fitted) -> float:
    if isinstance(fitted, SeparationSolution):
        return max(0.0, -fitted.objective)
    if isinstance(fitted, SVMSolution):
        return max(0.0, fitted.margin)
    last = last_step(fitted)
    return float(hasattr(last, "C") or hasattr(last, "nu"))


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
