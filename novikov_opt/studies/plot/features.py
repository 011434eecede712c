"""What a solution says of each feature, and how that moves with a parameter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.models.solution import Solution
from novikov_opt.numerics.arrays import Array
from novikov_opt.studies.plot import style
from novikov_opt.terms.graphs import Chain, Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame
    from sklearn.base import BaseEstimator

_MOST_BARS = 30
_NAMED_LINES = 7
_MOST_MEANS = 20  # more labels than this are a regression's targets
_WORDS = {"coef": "coefficient", "relevance": "relevance"}


def coefficients(
    fitted: Solution | BaseEstimator | ArrayLike,
    data: Dataset | None = None,
    *,
    grid: Grid | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a plane's coefficients along the features' axis, over the class means.

    Up to 30 features are drawn as named bars.

    Args:
        fitted: A solution, a fitted linear classifier of two classes, or the coefficients themselves.
        data: It gives the positions, such as wavelengths, the names and the class means.
        grid: Draw an image on this `Grid(height, width)` instead.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> spectra, _ = no.generate.planted_bands(60, 100)
        >>> ax = no.plot.coefficients(no.solve(no.SVM(spectra)), spectra)
    """
    return _draw(_values(fitted, "coef"), "coefficient", data, None, grid, ax)


def relevances(
    fitted: Solution | BaseEstimator | ArrayLike,
    data: Dataset | None = None,
    *,
    grid: Grid | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a fusion's relevances, as `coefficients` does. Those of kernels or groups are named bars.

    Args:
        fitted: A fusion's solution, a fitted fusion classifier, or the relevances themselves.
        data: It gives the positions, the names and the class means.
        grid: Draw an image on this `Grid(height, width)` instead.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> ax = no.plot.relevances(no.solve(no.Fusion(no.generate.blobs(100, 5))))
    """
    from novikov_opt.estimators import KernelFusionClassifier

    values = _values(fitted, "relevance")
    names = getattr(
        fitted.solutions_[0] if isinstance(fitted, KernelFusionClassifier) else fitted, "names", None
    )
    if names and data is not None and names != data.names:  # they are not the features'
        data = None
    return _draw(values, "relevance", data, names, grid, ax)


def _values(fitted: object, name: str) -> Array:
    if name == "coef" and isinstance(getattr(fitted, "decision", None), Expansion):
        raise ValueError("with a kernel there is no coefficient for each feature")
    values = np.atleast_1d(np.asarray(getattr(fitted, name, getattr(fitted, f"{name}_", fitted))).squeeze())
    if values.dtype.kind not in "iuf":
        raise TypeError(f"this {type(fitted).__name__} has no {_WORDS[name]}s to draw")
    if values.ndim != 1:
        raise ValueError(f"there are {len(values)} rows of {_WORDS[name]}s; give one of them")
    return values


def _require_fit(values: Array, word: str, data: Dataset | None) -> None:
    if data is not None and data.X.shape[1] != len(values):
        raise ValueError(f"there are {len(values)} {word}s, but the data has {data.X.shape[1]} features")


def _draw(
    values: Array,
    word: str,
    data: Dataset | None,
    names: Sequence[str] | None,
    grid: Grid | None,
    ax: Axes | None,
) -> Axes:
    _require_fit(values, word, data)
    if grid is not None:
        if not isinstance(grid, Grid) or len(grid.shape) != 2:
            raise ValueError(f"an image needs a grid of two sides, such as Grid(16, 16), not {grid}")
        return _image(values[grid.layout(len(values), None)], word, style.axes(ax))
    if len(values) <= _MOST_BARS:
        return _bars(values, word, (data and data.names) or names or range(len(values)), style.axes(ax))
    return _curve(values, word, data, style.axes(ax))


def _image(cells: Array, word: str, ax: Axes) -> Axes:
    top, signed = np.abs(cells).max() or 1.0, word == "coefficient"
    image = ax.imshow(cells, cmap="PuOr_r" if signed else "cividis", vmin=-top * signed, vmax=top)
    ax.figure.colorbar(image, ax=ax, label=word)
    ax.set(xlabel="column", ylabel="row")
    ax.locator_params(integer=True)
    return ax


def _bars(values: Array, word: str, names: Sequence[object], ax: Axes) -> Axes:
    places = -np.arange(len(values))
    ax.barh(places, values, color=style.BLUE)
    ax.set_yticks(places, [style.literal(name) for name in names], fontsize="small")
    ax.axvline(0, color=style.BLACK, lw=0.6)
    ax.set(xlabel=word)
    return ax


def _curve(values: Array, word: str, data: Dataset | None, ax: Axes) -> Axes:
    positions = None if data is None else data.positions
    order = Chain().layout(len(values), positions)
    x = order if positions is None else positions[order]
    ax.axhline(0, color=style.GREY, lw=0.5)
    lines = ax.plot(x, values[order], color=style.BLACK, lw=1.2, label=word)
    ax.set(xlabel="feature" if positions is None else "position", ylabel=word, xlim=(x[0], x[-1]))
    if data is not None and data.labelled and len(data.classes) <= _MOST_MEANS:
        behind = ax.twinx()
        for k, label in enumerate(data.classes):
            weights = data.weights * (data.y == label)
            mean = weights @ data.X / (weights.sum() or np.nan)
            name = f"mean of class {style.literal(label, 20)}"
            lines += behind.plot(
                x, mean[order], color=style.colour(k), ls=style.dash(k), lw=0.8, alpha=0.5, label=name
            )
        behind.set_ylabel("class mean")
        ax.set_zorder(behind.get_zorder() + 1)
        ax.patch.set_visible(False)
        ax.legend(
            handles=lines,
            ncols=3,
            frameon=False,
            fontsize="small",
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=4,
        )
    return ax


def path(
    table: DataFrame,
    of: str = "coef",
    data: Dataset | None = None,
    *,
    parameter: str = "value",
    ax: Axes | None = None,
) -> Axes:
    """Draw a parameter path.

    Args:
        table: What `no.path` returned.
        of: "coef" or "relevance" for a line each, of which the seven largest are named; or a column of the
            table, such as "objective", "training_error" or "nonzero".
        data: It gives the features' names.
        parameter: The parameter's name, for its axis.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> data = no.generate.blobs(100, 5)
        >>> ax = no.plot.path(no.path(lambda C: no.SVM(data, C), [0.01, 0.1, 1]), parameter="C")
    """
    if of not in (choices := [*_WORDS, *table.select_dtypes("number").columns]):
        raise ValueError(f"of is one of {choices}, not {of!r}")
    table = table[[solution.decision is not None for solution in table.solution]] if of == "coef" else table
    if table.empty:
        raise ValueError("the path has no solution to draw")
    numeric = table.value.dtype.kind in "iuf" and np.isfinite(table.value).all()
    x = table.value.to_numpy() if numeric else [style.literal(value, 12) for value in table.value]
    if of in _WORDS:
        lines = np.array([_values(solution, of) for solution in table.solution]).T
        names = getattr(table.solution.iloc[0], "names", None) if of == "relevance" else None
        _require_fit(lines, _WORDS[of], None if names else data)
        names = names or (data.names if data else [f"x{i}" for i in range(len(lines))])
        ax, largest = style.axes(ax), np.argsort(-np.abs(lines).max(1), kind="stable")
        for k, i in enumerate(largest[:_NAMED_LINES]):
            name = style.literal(names[i])
            ax.plot(x, lines[i], color=style.colour(k), marker=style.marker(k), ms=4, zorder=3, label=name)
        if len(rest := largest[_NAMED_LINES:]):
            ax.plot(x, lines[rest].T, color="#bbbbbb", lw=0.6)[0].set_label(f"{len(rest)} others")
        style.legend(ax)
    else:
        ax = style.axes(ax)
        ax.plot(x, table[of], color=style.BLUE, marker="o", ms=4)
    if numeric and 0 < 30 * table.value.min() < table.value.max():
        ax.set_xscale("log")
    ax.set(xlabel=style.literal(parameter), ylabel=_WORDS.get(of, of.replace("_", " ")))
    return ax
