"""Tuning, and an estimate of the error from rows that neither the fit nor the tuning saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.automatic import Grid, axes_of, default_grid
from novikov_opt.estimators.pipelines import fitted as fitted
from novikov_opt.estimators.pipelines import last_step
from novikov_opt.estimators.search import Progress, Scoring, Search, scorers_of
from novikov_opt.estimators.svm import NO_MARGIN
from novikov_opt.estimators.tasks import Held, Split
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.display import Tabular
from novikov_opt.selection.grids import Parameters, candidates, central, grouped
from novikov_opt.studies.folds import deal, error_interval, rms_interval, units_of

if TYPE_CHECKING:
    from pandas import DataFrame

INNER_FOLDS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Tabular):
    """How a classifier or a regressor did on rows that it never saw.

    Attributes:
        error: The weighted share of those rows that it labelled wrongly; for a regressor, the root mean square.
        interval: Bounds on the error, which allow for rows of one group being alike.
        confidence: That of the interval.
        rows: The numbers of the rows that were scored.
        labels: Their true labels.
        predictions: Their predicted labels.
        folds: The fold of each row of the data.
        chosen: The parameters that tuning chose, for each fold that was scored.
        stopped: How many of the fits fell short of their tolerance.
        is_regression: Whether the labels are numbers.
        score: The mean over the folds of the `scoring`, if one was given.
    """

    error: float
    interval: tuple[float, float]
    confidence: float
    rows: Array
    labels: Array
    predictions: Array
    folds: Array
    chosen: list[Parameters]
    stopped: int
    is_regression: bool = False
    score: float | None = None

    def confusion(self) -> "DataFrame":
        """A data frame of counts, with a row for each true label and a column for each predicted one."""
        import pandas as pd

        return pd.crosstab(self.labels, self.predictions, rownames=["true"], colnames=["predicted"])

    def summary(self) -> dict[str, str]:
        name, style = ("root mean square error", ".4g") if self.is_regression else ("error", ".2%")
        return {
            name: format(self.error, style),
            f"{100 * self.confidence:g}% interval": " to ".join(format(end, style) for end in self.interval),
            "scored": f"{len(self.rows)} rows, in {len(self.chosen)} of {self.folds.max() + 1} folds",
        } | ({} if self.score is None else {"score": f"{self.score:.4g}"})


def validate(
    estimator: BaseEstimator,
    data: Dataset,
    grid: Grid | None = None,
    *,
    scoring: Scoring = None,
    folds: int = 5,
    inner_folds: int = INNER_FOLDS,
    holdout: bool = False,
    confidence: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Validation:
    """Cross-validate a classifier or a regressor, and any tuning of it. Groups, and equal rows, stay in one fold.

    Args:
        estimator: Any scikit-learn classifier, regressor or `Pipeline`. All of it is fitted anew inside each fold.
        data: The rows. Their weights and positions go to each step that takes them.
        grid: Values to try, by parameter name. They are chosen within each fold's training rows. For an SVM's C
            and gamma, "auto" gives values that follow the data.
        scoring: A scikit-learn scorer or its name, to tune by in place of the error.
        folds: How many folds.
        inner_folds: How many the tuning makes of each fold's training rows.
        holdout: Whether to score the first fold only, which is enough for many rows.
        confidence: That of the interval.
        seed: For the folds.
        n_jobs: How many folds or widths joblib runs at once. By default an SVM's fits share our own threads.
        progress: A function that is told the fits done, and their total.
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence}")
    fits = _Fits(estimator, data, scoring, n_jobs, progress)
    fold = deal(data, folds, seed, by_class=not fits.is_regression)
    splits = _splits(np.arange(len(data)), fold)[: 1 if holdout else None]
    chosen = [fits.choose(grid or {}, train, inner_folds, seed) for train, _ in splits]
    found = fits.held_out(chosen, splits)
    if len(predicted := [held.predictions for held in found if held.predictions is not None]) < len(found):
        raise ValueError(
            NO_MARGIN
            if hasattr(last_step(estimator), "nu")
            else "there is no answer in some fold, as no plane meets its constraints"
        )
    order = np.argsort(rows := np.concatenate([test for _, test in splits]))
    rows, predictions = rows[order], np.concatenate(predicted)[order]
    interval = rms_interval if fits.is_regression else error_interval
    error, low, high = interval(
        fits.misses(predictions, rows), data.weights[rows], units_of(data)[rows], confidence
    )
    return Validation(
        error,
        (low, high),
        confidence,
        rows,
        data.y[rows],
        predictions,
        fold,
        chosen,
        fits.stopped,
        fits.is_regression,
        None if scoring is None else float(np.mean([held.scores["score"] for held in found])),
    )


def tune(
    estimator: BaseEstimator,
    data: Dataset,
    grid: Grid | None = None,
    *,
    scoring: Scoring = None,
    folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Parameters:
    """The parameters in `grid` with the least cross-validated error; of equals, the one nearest their middle.

    That least error flatters, so it is not given: `validate` estimates the true one. The arguments are its.
    With no grid, an SVM gets the one that `SVMClassifierCV` would take.
    """
    fits = _Fits(estimator, data, scoring, n_jobs, progress)
    return fits.choose(
        default_grid(estimator, data) if grid is None else grid, np.arange(len(data)), folds, seed
    )


def training_rows(data: Dataset, folds: int, seed: int, *, nested: bool) -> list[Array]:
    """The rows of each fit that `tune` makes of a classifier; if `nested`, of those that `validate` makes too."""
    parts = [train for train, _ in _splits(np.arange(len(data)), deal(data, folds, seed))]
    if not nested:
        return parts
    return parts + [
        train for rows in parts for train, _ in _splits(rows, deal(data.take(rows), INNER_FOLDS, seed))
    ]


def _stopped(search: Search) -> int:
    return sum(held.stopped for row in search.found.values() for held in row if held)


@dataclass
class _Fits:
    """Runs searches, and counts their fits."""

    estimator: BaseEstimator
    data: Dataset
    scoring: Scoring
    n_jobs: int | None
    progress: Progress | None
    total: int = 0
    done: int = 0
    stopped: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.data, Dataset):
            raise TypeError(f"the data is a Dataset(X, y), not {type(self.data).__name__}")
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise TypeError("scoring is one scorer or its name; SVMClassifierCV takes several")
        self.is_regression = bool(is_regressor(self.estimator))
        self.scorers = scorers_of(self.estimator, self.scoring)

    def misses(self, predictions: Array, rows: Array) -> Array:
        """Each row's residual, or whether its label is wrong."""
        return (
            predictions - self.data.targets[rows] if self.is_regression else predictions != self.data.y[rows]
        )

    def _search(self, splits: Sequence[Split]) -> Search:
        prices = _prices(self.estimator, self.data)

        def rate(predictions: Array, test: Array) -> float:
            return -float(prices[test] @ self.misses(predictions, test) ** 2)

        def count(planned: int, done: int) -> None:
            self.total, self.done = self.total + planned, self.done + done
            if self.progress and done:
                self.progress(self.done, self.total)

        return Search(self.estimator, self.data, splits, rate, self.scorers, self.n_jobs, count)

    def choose(self, grid: Grid, rows: Array, folds: int, seed: int) -> Parameters:
        """The candidate with the best score in folds of these rows alone."""
        part = self.data if len(rows) == len(self.data) else self.data.take(rows)
        if get_tags(self.estimator).input_tags.pairwise:
            part = Dataset(part.X[:, rows], part.y, part.weights)
        if len(tried := candidates(axes := axes_of(grid, self.estimator, part))) == 1:
            return tried[0]
        search = self._search(_splits(rows, deal(part, folds, seed, by_class=not self.is_regression)))
        search.explore(axes)
        self.stopped += _stopped(search)
        return candidates(search.axes)[central(search.means())]

    def held_out(self, chosen: Sequence[Parameters], splits: Sequence[Split]) -> list[Held]:
        """Each split under its own parameters. Those with the same share their work."""
        found: dict[int, Held] = {}
        for group in grouped(dict(enumerate(chosen)), lambda name: True):
            search, parameters = self._search([splits[k] for k in group]), next(iter(group.values()))
            search.budget = 0  # with no room to sweep in, the fits that give the estimate are certified ones
            search.run([parameters])
            self.stopped += _stopped(search)
            found |= {k: held for k, held in zip(group, search.held(parameters), strict=True) if held}
        return [found[k] for k in range(len(splits))]


def _prices(estimator: BaseEstimator, data: Dataset) -> Array:
    """What each row's error costs. Tuning by the plain error would undo the classifier's class weights."""
    given = getattr(last_step(estimator), "class_weight", None)
    codes = data.codes
    if isinstance(given, dict):
        return data.weights * np.array([given.get(label, 1) for label in data.classes.tolist()])[codes]
    return (
        data.weights / np.maximum(np.bincount(codes, data.weights), 1e-300)[codes] if given else data.weights
    )


def _splits(rows: Array, fold: Array) -> list[tuple[Array, Array]]:
    return [(rows[fold != k], rows[fold == k]) for k in range(fold.max() + 1)]
