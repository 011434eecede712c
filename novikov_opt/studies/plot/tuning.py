"""The scores of a search over C and gamma."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.studies.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

_MOST_LABELLED = 100  # cells


def tuning(search: BaseEstimator, ax: Axes | None = None) -> Axes:
    """The mean score of each candidate, with the winner marked: a map over two parameters, or a curve over one.

    Any further parameters are held at the winner's values.

    Args:
        search: A fitted `SVMClassifierCV`, `SVMRegressorCV` or `GridSearchCV`.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> data = no.generate.rings(60)
        >>> ax = no.plot.tuning(no.estimators.SVMClassifierCV().fit(data.X, data.y))
    """
    if not hasattr(search, "best_index_"):
        raise TypeError(
            f"the plot needs a fitted search such as SVMClassifierCV, not {type(search).__name__}"
        )
    results, best, ax = search.cv_results_, search.best_index_, style.axes(ax)
    metrics = [name for name in results if name.startswith("mean_test_")]
    metric = f"mean_test_{search.refit}" if metrics[1:] and isinstance(search.refit, str) else metrics[0]
    scores, tried = results[metric], results["params"]
    texts = {name: [_text(own[name]) for own in tried] for name in tried[0]}
    varied = [name for name in texts if len(set(texts[name])) > 1] or [*texts][:1]
    if not varied:
        raise ValueError("the search has no parameter to show")
    fixed = sorted(varied, key=lambda name: -len(set(texts[name])))[2:]
    shown = np.flatnonzero(
        [all(texts[name][k] == texts[name][best] for name in fixed) for k in range(len(tried))]
    )
    varied = [name for name in varied if name not in fixed]
    held = "".join(f"; {_name(name)} = {texts[name][best]}" for name in fixed)
    texts = {name: [own[k] for k in shown] for name, own in texts.items()}
    scores, best = scores[shown], int(np.searchsorted(shown, best))
    ticks = [list(dict.fromkeys(texts[name])) for name in varied]
    places = [
        np.array([own.index(text) for text in texts[name]]) for name, own in zip(varied, ticks, strict=True)
    ]
    ax.set_xticks(range(len(ticks[0])), ticks[0])
    ax.set(
        xlabel=_name(varied[0]), title=f"Best mean score {scores[best]:.4g}, at the marked candidate{held}"
    )
    label = style.literal(metric.replace("mean_test_", "mean held-out ").replace("_", " "))
    if len(varied) == 1:
        deviations = results.get(metric.replace("mean", "std", 1))
        ax.errorbar(
            places[0],
            scores,
            deviations,
            color=style.BLUE,
            marker="o",
            capsize=3,
        )
        ax.scatter(
            places[0][best],
            scores[best],
            220,
            facecolors="none",
            edgecolors=style.RED,
            linewidths=2,
            zorder=4,
        )
        ax.set_ylabel(label + ", ± its deviation over the splits" * (deviations is not None))
        return ax
    table = np.full((len(ticks[1]), len(ticks[0])), np.nan)
    table[places[1], places[0]] = scores
    # A few hopeless candidates would otherwise use up the colours.
    image = ax.imshow(table, origin="lower", aspect="auto", cmap="cividis", vmin=np.nanquantile(table, 0.25))
    ax.figure.colorbar(image, ax=ax, label=label, extend="min")
    ax.set_yticks(range(len(ticks[1])), ticks[1])
    ax.set_ylabel(_name(varied[1]))
    for (y, x), score in np.ndenumerate(table) if table.size <= _MOST_LABELLED else ():
        shade = "black" if np.isnan(score) or score > np.mean(image.get_clim()) else "white"
        ax.text(
            x,
            y,
            "" if np.isnan(score) else f"{score:.3f}",
            ha="center",
            va="center",
            color=shade,
            fontsize="small",
        )
    corner = places[0][best] - 0.47, places[1][best] - 0.47
    ax.add_patch(style.pyplot().Rectangle(corner, 0.94, 0.94, fill=False, edgecolor=style.RED, linewidth=3))
    return ax


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | int) else style.literal(value, 16)


def _name(parameter: str) -> str:
    return style.literal({"gamma": "γ"}.get(name := parameter.rpartition("__")[2], name))
