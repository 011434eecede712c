"""How predictions of held-out rows compare with the truth."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.studies.assessment import Assessment
from novikov_opt.studies.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 8  # of more classes, those with the worst recall are drawn
_BINS = 10
_MOST_POINTS = 5000


def _against_the_rest(assessment: Assessment, values: Array) -> Iterator[tuple[int, str, Array, Array]]:
    """For each class to draw: its colour's number, its name, its rows, and its column. Of two, the rarer is drawn."""
    values = np.column_stack([-values, values]) if values.ndim == 1 else values
    totals = assessment.confusion.sum(1)
    present = np.flatnonzero((totals > 0) & (totals < totals.sum()))
    worst = np.sort(present[np.argsort(assessment.recalls[present], kind="stable")[:_MOST_CURVES]])
    for place, k in enumerate(present[[1 - totals.argmax()]] if len(present) == len(totals) == 2 else worst):
        label = assessment.classes[k]
        yield place, style.literal(label, 14), assessment.labels == label, values[:, k]


def _ranked(assessment: Assessment) -> Iterator[tuple[int, str, Array, Array]]:
    scores, probabilities = assessment.scores, assessment.probabilities
    assert scores is not None
    return _against_the_rest(
        assessment, scores if probabilities is None or scores.ndim == 1 else probabilities
    )


def _finish(
    ax: Axes, title: str, across: str, up: str, corner: Literal["lower right", "upper left", "best"]
) -> None:
    ax.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=corner, fontsize="x-small", framealpha=0.8)


def roc(assessment: Assessment, ax: Axes) -> None:
    from sklearn.metrics import auc, roc_curve

    ax.plot([0, 1], [0, 1], color=style.GREY, lw=0.8, ls=":")
    for k, name, is_own, scores in _ranked(assessment):
        x, y, _ = roc_curve(is_own, scores, sample_weight=assessment.weights)
        ax.plot(x, y, color=style.colour(k), label=f"{name}: area {auc(x, y):.3f}")
    _finish(ax, "ROC", "share of the other rows taken for it", "recall", "lower right")


def precision_recall(assessment: Assessment, ax: Axes) -> None:
    from sklearn.metrics import average_precision_score, precision_recall_curve

    weights = assessment.weights
    for k, name, is_own, scores in _ranked(assessment):
        y, x, _ = precision_recall_curve(is_own, scores, sample_weight=weights, drop_intermediate=True)
        mean = average_precision_score(is_own, scores, sample_weight=weights)
        ax.plot(x, y, color=style.colour(k), drawstyle="steps-post", label=f"{name}: mean {mean:.3f}")
        ax.axhline(np.average(is_own, weights=weights), color=style.colour(k), lw=0.8, ls=":")
    _finish(ax, "Precision and recall", "recall", "precision", "best")


def calibration(assessment: Assessment, ax: Axes) -> None:
    """Each point is a bin of probabilities. Its area grows with its rows, as a point of few rows is noisy."""
    assert assessment.probabilities is not None
    ax.plot([0, 1], [0, 1], color=style.GREY, lw=0.8, ls=":")
    for k, name, is_own, probabilities in _against_the_rest(assessment, assessment.probabilities):
        bins, weights = np.minimum(probabilities * _BINS, _BINS - 1).astype(int), assessment.weights
        sizes, said, seen = (np.bincount(bins, weights * part) for part in (1, probabilities, is_own))
        x, y = said[sizes > 0] / sizes[sizes > 0], seen[sizes > 0] / sizes[sizes > 0]
        ax.plot(x, y, color=style.colour(k), lw=0.8, label=name)
        ax.scatter(x, y, 12 * np.log2(1 + np.bincount(bins)[sizes > 0]), color=style.colour(k), clip_on=False)
    _finish(ax, "Calibration", "predicted probability", "share that were of the class", "upper left")


def residuals(assessment: Assessment, left: Axes, right: Axes) -> None:
    """A regression's predictions against the truth, and the spread of their errors."""
    truth, predictions = assessment.labels, assessment.predictions
    some = np.random.default_rng(0).permutation(len(truth))[:_MOST_POINTS]
    left.scatter(
        predictions[some], truth[some], 8, color=style.BLUE, alpha=0.5, linewidths=0, rasterized=True
    )
    left.axline((truth.mean(), truth.mean()), slope=1, color=style.GREY, lw=0.8, ls=":")
    left.set(xlabel="predicted", ylabel="true")
    right.hist(truth - predictions, 30, weights=assessment.weights, color=style.BLUE)
    right.set(xlabel="true less predicted", ylabel="rows")
