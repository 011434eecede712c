"""Tuning, and an estimate of the error from rows that neither the fit nor the tuning saw."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.machine import tied_workers
from novikov_opt.optimality.display import Tabular
from novikov_opt.studies.folds import deal, error_interval, rms_interval, units_of

if TYPE_CHECKING:
    from pandas import DataFrame
    from sklearn.base import BaseEstimator

Grid = Mapping[str, Sequence[object]]
Parameters = dict[str, object]
Progress = Callable[[int, int], None]
_Job = tuple[Parameters, Array, Array]  # with the training rows and the test rows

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
        }


def validate(
    estimator: "BaseEstimator",
    data: Dataset,
    grid: Grid | None = None,
    *,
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
        grid: Values to try, by parameter name. They are chosen within each fold's training rows.
        folds: How many folds.
        inner_folds: How many the tuning makes of each fold's training rows.
        holdout: Whether to score the first fold only, which is enough for many rows.
        confidence: That of the interval.
        seed: For the folds.
        n_jobs: How many fits joblib runs at once.
        progress: A function that is told the fits done, and their total.
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence}")
    fits, candidates = _Fits(estimator, data, n_jobs, progress), _candidates(grid)
    fold = deal(data, folds, seed, by_class=not fits.is_regression)
    splits = _splits(np.arange(len(data)), fold)[: 1 if holdout else None]
    fits.total = len(splits)
    chosen = fits.choose(candidates, [train for train, _ in splits], inner_folds, seed)
    predicted = fits.run([(own, *split) for own, split in zip(chosen, splits, strict=True)])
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
    )


def tune(
    estimator: "BaseEstimator",
    data: Dataset,
    grid: Grid,
    *,
    folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Parameters:
    """The parameters in `grid` with the least cross-validated error; of equals, the first.

    That least error flatters, so it is not given: `validate` estimates the true one. The arguments are its.
    """
    fits = _Fits(estimator, data, n_jobs, progress)
    return fits.choose(_candidates(grid), [np.arange(len(data))], folds, seed)[0]


def training_rows(data: Dataset, folds: int, seed: int, *, nested: bool) -> list[Array]:
    """The rows of each fit that `tune` makes of a classifier; if `nested`, of those that `validate` makes too."""
    parts = [train for train, _ in _splits(np.arange(len(data)), deal(data, folds, seed))]
    if not nested:
        return parts
    return parts + [
        train for rows in parts for train, _ in _splits(rows, deal(data.take(rows), INNER_FOLDS, seed))
    ]


def fitted(
    estimator: "BaseEstimator", data: Dataset, parameters: Mapping[str, object] | None = None
) -> "BaseEstimator":
    """A clone fitted on the data, with its weights and positions given to each step that takes them."""
    from sklearn import config_context
    from sklearn.base import OneToOneFeatureMixin, clone

    estimator = clone(clone(estimator).set_params(**parameters or {}))  # a parameter may itself be a step
    steps = _steps(estimator)
    for step in steps.values():
        if getattr(step, "positions", ...) is None:
            step.positions = data.positions
        if not isinstance(step, OneToOneFeatureMixin):  # later steps see other columns
            break
    if np.all(data.weights == 1):
        return estimator.fit(data.X, data.y)
    weighed = [name for name, step in steps.items() if _takes_weights(step)]
    if list(steps)[-1] not in weighed:
        raise ValueError(f"the data has weights, and {type([*steps.values()][-1]).__name__} takes none")
    with config_context(enable_metadata_routing=False):  # routing would refuse weights that name their step
        return estimator.fit(data.X, data.y, **{f"{name}sample_weight": data.weights for name in weighed})


def _steps(estimator: "BaseEstimator", prefix: str = "") -> dict[str, "BaseEstimator"]:
    """The steps in order, through any pipeline within a pipeline, by the prefix of their parameters."""
    from sklearn.pipeline import Pipeline

    if not isinstance(estimator, Pipeline):
        return {prefix: estimator}
    parts = [
        (f"{prefix}{name}__", step) for name, step in estimator.steps if step not in (None, "passthrough")
    ]
    return {path: step for name, part in parts for path, step in _steps(part, name).items()}


def _takes_weights(step: "BaseEstimator") -> bool:
    """Whether its `fit` has them, and it has not declined them by `set_fit_request(sample_weight=False)`."""
    from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
    from sklearn.utils.validation import has_fit_parameter

    with suppress(NotImplementedError):  # some estimators, such as AdaBoost, have no routing
        request = get_routing_for_object(step)
        if isinstance(request, MetadataRequest) and request.fit.requests.get("sample_weight") is False:
            return False
    return has_fit_parameter(step, "sample_weight")


@dataclass
class _Fits:
    """Runs fits through joblib, and counts them."""

    estimator: "BaseEstimator"
    data: Dataset
    n_jobs: int | None
    progress: Progress | None
    total: int = 0
    done: int = 0
    stopped: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.data, Dataset):
            raise TypeError(f"the data is a Dataset(X, y), not {type(self.data).__name__}")

    @property
    def is_regression(self) -> bool:
        from sklearn.base import is_regressor

        return bool(is_regressor(self.estimator))

    def misses(self, predictions: Array, rows: Array) -> Array:
        """Each row's residual, or whether its label is wrong."""
        return (
            predictions - self.data.targets[rows] if self.is_regression else predictions != self.data.y[rows]
        )

    def run(self, jobs: list[_Job], *, trying: bool = False) -> list[Array]:
        """The predictions of each job. Where it is only `trying` a ν that leaves no margin, they are empty."""
        from sklearn.utils.parallel import Parallel, delayed  # joblib's, with the caller's warning filters

        tasks = (delayed(_tried if trying else _predicted)(self.estimator, self.data, *job) for job in jobs)
        results = []
        for predictions, stopped in Parallel(self.n_jobs, return_as="generator", **tied_workers())(tasks):
            results.append(predictions)
            self.done, self.stopped = self.done + 1, self.stopped + stopped
            if self.progress:
                self.progress(self.done, self.total)
        return results

    def choose(
        self, candidates: list[Parameters], parts: list[Array], folds: int, seed: int
    ) -> list[Parameters]:
        """For each part of the rows, the candidate with the least error in folds of that part alone."""
        if len(candidates) == 1:
            return candidates * len(parts)
        data = self.data
        plans = [
            _splits(rows, deal(data.take(rows), folds, seed, by_class=not self.is_regression))
            for rows in parts
        ]
        jobs = [(own, *split) for plan in plans for own in candidates for split in plan]
        self.total += len(jobs)
        predicted, prices = iter(self.run(jobs, trying=True)), _prices(self.estimator, data)

        def error(predictions: Array, test: Array) -> float:
            return prices[test] @ self.misses(predictions, test) ** 2 if len(predictions) else np.inf

        def errors(plan: list[tuple[Array, Array]]) -> float:
            return sum(error(next(predicted), test) for _, test in plan)

        return [candidates[np.argmin([errors(plan) for _ in candidates])] for plan in plans]


def last_step(estimator: "BaseEstimator") -> "BaseEstimator":
    """The classifier that ends a pipeline, or the estimator itself."""
    return estimator[-1] if hasattr(estimator, "steps") else estimator


def _prices(estimator: "BaseEstimator", data: Dataset) -> Array:
    """What each row's error costs. Tuning by the plain error would undo the classifier's class weights."""
    given = getattr(last_step(estimator), "class_weight", None)
    codes = np.searchsorted(data.classes, data.y)
    if isinstance(given, dict):
        return data.weights * np.array([given.get(label, 1) for label in data.classes.tolist()])[codes]
    return (
        data.weights / np.maximum(np.bincount(codes, data.weights), 1e-300)[codes] if given else data.weights
    )


def _candidates(grid: Grid | None) -> list[Parameters]:
    from sklearn.model_selection import ParameterGrid

    return list(ParameterGrid(grid or {}))


def _splits(rows: Array, fold: Array) -> list[tuple[Array, Array]]:
    return [(rows[fold != k], rows[fold == k]) for k in range(fold.max() + 1)]


def _tried(
    estimator: "BaseEstimator", data: Dataset, parameters: Parameters, train: Array, test: Array
) -> tuple[Array, int]:
    """Only a fit shows that a ν is too small, so such a candidate loses and the tuning goes on."""
    from novikov_opt.estimators.svm import NoMarginError

    try:
        return _predicted(estimator, data, parameters, train, test)
    except NoMarginError:
        return np.empty(0), 0


def _predicted(
    estimator: "BaseEstimator", data: Dataset, parameters: Parameters, train: Array, test: Array
) -> tuple[Array, int]:
    from sklearn.utils import get_tags

    if get_tags(estimator).input_tags.pairwise:  # a precomputed kernel loses the test rows' columns too
        data = Dataset(data.X[:, train], data.y, data.weights)
    classifier = fitted(estimator, data.take(train), parameters)
    return classifier.predict(data.X[test]), getattr(last_step(classifier), "fit_status_", 0)
