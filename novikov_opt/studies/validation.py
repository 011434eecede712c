"""Tuning, and an estimate of the error from rows that neither the fit nor the tuning saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

from novikov_opt.data.dataset import Dataset
from novikov_opt.data.display import Tabular
from novikov_opt.data.sample import Sample
from novikov_opt.estimators.automatic import Grid, axes_of, default_grid
from novikov_opt.estimators.pipelines import fitted as fitted
from novikov_opt.estimators.pipelines import last_step
from novikov_opt.estimators.probabilities import CALIBRATION_FOLDS, Sigmoids
from novikov_opt.estimators.search import Progress, Scoring, Search, scorers_of
from novikov_opt.estimators.support_vectors import NO_MARGIN
from novikov_opt.estimators.tasks import Held
from novikov_opt.numerics.arrays import Array
from novikov_opt.selection.folds import Split, covering_splits, deal, splits_of, units_of
from novikov_opt.selection.grids import Parameters, candidates, central, grouped
from novikov_opt.studies.intervals import error_interval, rms_interval

if TYPE_CHECKING:
    from pandas import DataFrame

INNER_FOLDS = 3


class Tuning(NamedTuple):
    """A search's result, under the names of `GridSearchCV`, so that `plot.tuning` takes it."""

    best_params_: Parameters
    best_index_: int = 0
    cv_results_: Mapping[str, Any] = {}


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
        scores: Each scored row's `decision_function`, if it is one of our classifiers and every fit saw every class.
        probabilities: Their probabilities, if it has any.
        tunings: The whole search of each fold that was scored.

    Examples:
        >>> result = no.validate(no.estimators.SVMClassifier(), no.generate.blobs())
        >>> result.interval[0] <= result.error <= result.interval[1], result.confusion().shape
        (True, (2, 2))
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
    scores: Array | None = None
    probabilities: Array | None = None
    tunings: list[Tuning] = field(default_factory=list)

    def confusion(self) -> DataFrame:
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
    data: Sample,
    grid: Grid | None = None,
    *,
    scoring: Scoring = None,
    folds: int = 5,
    inner_folds: int = INNER_FOLDS,
    holdout: bool = False,
    calibrate: bool = False,
    confidence: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Validation:
    """Cross-validate a classifier or a regressor, and any tuning of it. Groups, and equal rows, stay in one fold.

    Args:
        estimator: Any scikit-learn classifier, regressor or `Pipeline`. All of it is fitted anew inside each fold.
        data: A `Dataset`, or `Records`. Their weights and positions go to each step that takes them.
        grid: Values to try, by parameter name. They are chosen within each fold's training rows. For an SVM's C
            and gamma, "auto" gives values that follow the data.
        scoring: A scikit-learn scorer or its name, to tune by in place of the error.
        folds: How many folds.
        inner_folds: How many the tuning makes of each fold's training rows.
        holdout: Whether to score the first fold only, which is enough for many rows.
        calibrate: Whether to give one of our classifiers probabilities, calibrated within each fold.
        confidence: That of the interval.
        seed: For the folds.
        n_jobs: How many folds or widths joblib runs at once. By default an SVM's fits share our own threads.
        progress: A function that is told the fits done, and their total.

    Returns:
        A `Validation`.

    Examples:
        >>> result = no.validate(no.estimators.SVMClassifier(), no.generate.rings(), {"C": [0.1, 10]})
        >>> result.error < 0.05, len(result.chosen)
        (True, 5)
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence}")
    fits = _Fits(estimator, data, scoring, n_jobs, progress)
    fold = deal(data, folds, seed, by_class=not fits.is_regression)
    splits = splits_of(np.arange(len(data)), fold)[: 1 if holdout else None]
    tunings = [fits.choose(grid or {}, train, inner_folds, seed) for train, _ in splits]
    found = fits.held_out(chosen := [tuning.best_params_ for tuning in tunings], splits)
    predicted = [held.predictions for held in found if held.predictions is not None]
    scores, probabilities = [], []
    for held, parameters, (train, _) in zip(found, chosen, splits, strict=True):
        if (rule := held.rule) and not fits.is_regression and len(rule.classes) == len(data.classes):
            rule = replace(rule, sigmoids=fits.sigmoids(parameters, train, seed)) if calibrate else rule
            scores.append(rule.decision_function(held.columns))
            probabilities += [rule.predict_proba(held.columns)] if rule.sigmoids else []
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
        np.concatenate(scores)[order] if len(scores) == len(found) else None,
        np.concatenate(probabilities)[order] if len(probabilities) == len(found) else None,
        tunings,
    )


def tune(
    estimator: BaseEstimator,
    data: Sample,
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

    Args:
        estimator: Any scikit-learn classifier, regressor or `Pipeline`.
        data: A `Dataset`, or `Records`.
        grid: Values to try, by parameter name. For an SVM's C and gamma, "auto" gives values that follow the data.
        scoring: A scikit-learn scorer or its name, to tune by in place of the error.
        folds: How many folds.
        seed: For the folds.
        n_jobs: How many folds or widths joblib runs at once.
        progress: A function that is told the fits done, and their total.

    Returns:
        A dict of the chosen values, for `fitted` or `set_params`.

    Examples:
        >>> no.tune(no.estimators.SVMClassifier(), no.generate.rings(), {"kernel": ["linear", "rbf"]})
        {'kernel': 'rbf'}
    """
    grid = default_grid(estimator, data) if grid is None else grid
    return search_grid(estimator, data, grid, scoring, folds, seed, n_jobs, progress).best_params_


def search_grid(
    estimator: BaseEstimator,
    data: Sample,
    grid: Grid,
    scoring: Scoring,
    folds: int,
    seed: int,
    n_jobs: int | None,
    progress: Progress | None,
) -> Tuning:
    """`tune`, with every candidate's score."""
    return _Fits(estimator, data, scoring, n_jobs, progress).choose(grid, np.arange(len(data)), folds, seed)


def calibration(
    estimator: BaseEstimator, data: Sample, parameters: Parameters, seed: int, n_jobs: int | None
) -> Sigmoids:
    """The sigmoids of one of our classifiers, from the held-out scores of its whole pipeline."""
    return _Fits(estimator, data, None, n_jobs, None).sigmoids(parameters, np.arange(len(data)), seed)


def training_rows(data: Sample, folds: int, seed: int, *, nested: bool) -> list[Array]:
    """The rows of each fit that `tune` makes of a classifier; if `nested`, of those that `validate` makes too."""
    parts = [train for train, _ in splits_of(np.arange(len(data)), deal(data, folds, seed))]
    if not nested:
        return parts
    return parts + [
        train for rows in parts for train, _ in splits_of(rows, deal(data.take(rows), INNER_FOLDS, seed))
    ]


def _stopped(search: Search) -> int:
    return sum(held.stopped for row in search.found.values() for held in row if held)


@dataclass
class _Fits:
    """Runs searches, and counts their fits."""

    estimator: BaseEstimator
    data: Sample
    scoring: Scoring
    n_jobs: int | None
    progress: Progress | None
    total: int = 0
    done: int = 0
    stopped: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.data, Sample):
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

    def _search(self, splits: Sequence[Split], prices: Array | None = None) -> Search:
        """With `prices`, a candidate's score is minus the price of its errors, and needs no scorer."""

        def rate(predictions: Array, test: Array) -> float:
            assert prices is not None
            return -float(prices[test] @ self.misses(predictions, test) ** 2)

        def count(planned: int, done: int) -> None:
            self.total, self.done = self.total + planned, self.done + done
            if self.progress and done:
                self.progress(self.done, self.total)

        scorers = self.scorers if prices is None else {}
        return Search(self.estimator, self.data, splits, rate, scorers, self.n_jobs, count)

    def choose(self, grid: Grid, rows: Array, folds: int, seed: int) -> Tuning:
        """The candidate with the best score in folds of these rows alone."""
        part = self.data if len(rows) == len(self.data) else self.data.take(rows)
        if get_tags(self.estimator).input_tags.pairwise:
            part = Dataset(part.X[:, rows], part.y, part.weights)
        if len(tried := candidates(axes := axes_of(grid, self.estimator, part))) == 1:
            return Tuning(tried[0])
        splits, prices = splits_of(rows, deal(part, folds, seed, by_class=not self.is_regression)), None
        if self.scoring in (None, "balanced_accuracy"):
            prices = np.bincount(rows, len(splits) * self._prices(part), len(self.data))
        search = self._search(splits, prices)
        search.explore(axes)
        self.stopped += _stopped(search)
        tried, means = candidates(search.axes), search.means()
        is_accuracy = prices is not None and not self.is_regression
        results = {"params": tried, "mean_test_score": means.ravel() + is_accuracy}
        return Tuning(tried[best := central(means)], best, results)

    def _prices(self, part: Sample) -> Array:
        """Each row's share of the error. Tuning by the plain error would undo the classifier's class weights."""
        given, prices = self.scoring or getattr(last_step(self.estimator), "class_weight", None), part.weights
        if isinstance(given, dict):
            prices = prices * np.array([given.get(label, 1) for label in part.classes.tolist()])[part.codes]
        elif given:
            prices = prices / np.maximum(np.bincount(part.codes, prices), 1e-300)[part.codes]
        return prices / prices.sum()

    def held_out(
        self, chosen: Sequence[Parameters], splits: Sequence[Split], certified: bool = True
    ) -> list[Held]:
        """Each split under its own parameters. Those with the same share their work."""
        found: dict[int, Held] = {}
        for group in grouped(dict(enumerate(chosen)), lambda name: True):
            search, parameters = self._search([splits[k] for k in group]), next(iter(group.values()))
            search.keeps_columns = True
            if certified:  # with no room to sweep in, each fit is an ordinary solve
                search.budget = 0
            search.run([parameters])
            self.stopped += _stopped(search)
            found |= {k: held for k, held in zip(group, search.held(parameters), strict=True) if held}
        if any(held.predictions is None for held in found.values()):
            no_plane = "there is no answer in some fold, as no plane meets its constraints"
            raise ValueError(NO_MARGIN if hasattr(last_step(self.estimator), "nu") else no_plane)
        return [found[k] for k in range(len(splits))]

    def sigmoids(self, parameters: Parameters, rows: Array, seed: int) -> Sigmoids:
        """The calibration of a fit on these rows, from folds of them alone."""
        inner = covering_splits(self.data.take(rows), CALIBRATION_FOLDS, seed)
        splits = [(rows[train], rows[test]) for train, test in inner]
        found = self.held_out([parameters] * len(splits), splits, certified=False)
        scored, rule = np.concatenate([test for _, test in splits]), found[0].rule
        assert rule is not None
        columns = np.vstack([held.columns for held in found if held.columns is not None])
        codes = np.searchsorted(rule.classes, self.data.y[scored])
        return Sigmoids.fitted(columns, codes, self.data.weights[scored], rule.voting)
