"""SVM estimators that choose C and gamma by cross-validation, with all the fits done as one job."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.automatic import axes_of, default_grid
from novikov_opt.estimators.base import ClassWeight, KernelLike
from novikov_opt.estimators.regression import SVMRegressor
from novikov_opt.estimators.search import Scoring, Search, scorers_of
from novikov_opt.estimators.support_vectors import Seed
from novikov_opt.estimators.svm import SVMClassifier
from novikov_opt.numerics.arrays import Array, Matrix, positive
from novikov_opt.optimality.certificate import Certificate
from novikov_opt.selection.folds import Split
from novikov_opt.selection.grids import candidates, central
from novikov_opt.solvers.progress import counter
from novikov_opt.solvers.protocol import CACHE_MB, Solver
from novikov_opt.terms.losses import Loss
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import Penalty

type Splitter = int | BaseCrossValidator | Iterable[Split] | None
type Metrics = Scoring | Sequence[str] | Mapping[str, Scoring]

_DIGITS = 12  # means that agree in these decimals differ only by rounding, and share a rank
_OF_THE_SEARCH = {"Cs", "gammas", "cv", "scoring", "refit", "progress", "n_jobs"}


class _Tuned(BaseEstimator):
    """Its other parameters are those of the estimator that it tunes."""

    _tuned: type[SVMClassifier | SVMRegressor]

    def _estimator(self) -> SVMClassifier | SVMRegressor:
        return self._tuned(
            **{k: value for k, value in self.get_params(deep=False).items() if k not in _OF_THE_SEARCH}
        )

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Score every candidate on every split, and fit the best on all the rows.

        On Ctrl-C it keeps the scores so far, warns, and fits the best of those. `groups` go to the splitter.
        """
        estimator = self._estimator()
        data = estimator._dataset(X, y, sample_weight)
        estimator._prepared(data)  # what it refuses is refused before any split is made
        splits = list(check_cv(self.cv, data.y, classifier=is_classifier(self)).split(data.X, data.y, groups))
        splits = [(np.arange(len(data))[train], np.arange(len(data))[test]) for train, test in splits]
        if not splits or not all(len(test) and data.weights[train].any() for train, test in splits):
            raise ValueError("cv must give splits that each have a test row, and a training row with weight")
        scorers, metric = scorers_of(estimator, self.scoring), self._metric()
        with counter(self.progress, "tuning") as count:
            budget = 1e6 * positive(self.cache_size, "cache_size")
            search = Search(
                clone(estimator).set_params(kernel="precomputed") if estimator._objects else estimator,
                data,
                splits,
                lambda *held: self._rate(data, *held),
                scorers,
                self.n_jobs,
                count,
                budget,
            )
            try:
                search.explore(axes_of(self._grid(estimator, data), estimator, data), metric)
            except KeyboardInterrupt:
                if not any(held for row in search.found.values() for held in row):
                    raise
                warnings.warn("the search was interrupted; the best candidate so far is taken", stacklevel=2)
        self._keep(search, metric)
        if self.refit:
            self.best_estimator_ = estimator.set_params(**self.best_params_).fit(X, y, sample_weight)
        for name in ("n_features_in_", "feature_names_in_", "classes_"):
            if hasattr(estimator, name):
                setattr(self, name, getattr(estimator, name))
        return self

    def _metric(self) -> str:
        """The name of the score that chooses."""
        if callable(self.refit):
            raise TypeError("refit is True, False or the name of a metric, and cannot be a function")
        if self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring):
            return "score"
        if isinstance(self.refit, str) and self.refit not in self.scoring:
            raise ValueError(f"refit names {self.refit!r}, and the metrics are {', '.join(self.scoring)}")
        return self.refit if isinstance(self.refit, str) else next(iter(self.scoring))

    def _grid(self, estimator: BaseEstimator, data: Dataset) -> dict[str, Sequence[object]]:
        grid = dict(default_grid(estimator, data))
        if self.gammas is not None and self.kernel not in ("rbf", "laplacian", "poly"):
            raise ValueError("gammas go with the kernel 'rbf', 'laplacian' or 'poly'")
        if self.Cs is not None:  # the user's own grid is all that is tried
            grid.pop("multi_class", None)
        for name, values in (("C", self.Cs), ("gamma", self.gammas)):
            if values is not None:
                if np.ndim(values) != 1 or not len(values):
                    raise ValueError(f"{name}s is a list of values, not {values!r}")
                grid[name] = list(values)
        return grid

    def _rate(self, data: Dataset, predictions: Array, test: Array) -> float:
        """What `score` gives by default."""
        raise NotImplementedError

    def _keep(self, search: Search, metric: str) -> None:
        tried = candidates(search.axes)
        results: dict[str, Any] = {"params": tried}
        results |= {
            f"param_{name}": np.ma.array(
                [own[name] for own in tried],
                mask=False,
                dtype=object if any(isinstance(own[name], str) for own in tried) else None,
            )
            for name in search.axes
        }
        seconds = np.array([[held.seconds if held else np.nan for held in search.held(own)] for own in tried])
        for name, values in (("fit_time", seconds), ("score_time", 0 * seconds)):
            results |= {f"mean_{name}": values.mean(1), f"std_{name}": values.std(1)}
        for name in search.scorers or ["score"]:
            table = search.table(name)
            table[table == -np.inf] = np.nan  # a candidate with no answer
            results |= {f"split{k}_test_{name}": column for k, column in enumerate(table.T)}
            results |= {f"mean_test_{name}": (mean := table.mean(1)), f"std_test_{name}": table.std(1)}
            results[f"rank_test_{name}"] = rankdata(
                -np.nan_to_num(mean.round(_DIGITS), nan=-np.inf), "min"
            ).astype(np.int32)
        means = search.means(metric)
        self.cv_results_, self.n_splits_, self.best_index_ = results, len(search.splits), central(means)
        self.best_params_, self.best_score_ = tried[self.best_index_], float(means.flat[self.best_index_])
        self.out_of_fold_scores_ = _out_of_fold(search, self.best_params_)

    def _best(self) -> SVMClassifier | SVMRegressor:
        check_is_fitted(self, "best_estimator_", msg="%(name)s has no final fit; call `fit` with refit=True")
        return self.best_estimator_

    @property
    def certificates_(self) -> list[Certificate]:
        """Those of the final fit."""
        return self._best().certificates_

    def predict(self, X: Matrix) -> Array:
        """By the final fit."""
        return self._best().predict(X)

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The final fit's score, by the metric that chose it."""
        scorer = scorers_of(self._best(), self.scoring).get(self._metric()) or check_scoring(self._best())
        return float(
            scorer(self._best(), X, y, **{} if sample_weight is None else {"sample_weight": sample_weight})
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator()).input_tags
        return tags


def _out_of_fold(search: Search, best: dict[str, object]) -> Array:
    """The mean of each row's held-out scores, and NaN for a row that has none."""
    is_classes, found = is_classifier(search.estimator), zip(search.held(best), search.splits, strict=True)
    pairs = [
        (own, test)
        for held, (_, test) in found
        if held and (own := held.decisions if is_classes else held.predictions) is not None
    ]
    total = np.zeros((len(search.data), *(pairs[0][0].shape[1:] if pairs else ())))
    counts = np.zeros(len(search.data))
    for scores, test in pairs:
        total[test] += scores
        counts[test] += 1
    return (total.T / np.where(counts, counts, np.nan)).T


class SVMClassifierCV(ClassifierMixin, _Tuned):
    """An `SVMClassifier` whose C and gamma are chosen by cross-validation.

    The arguments that are not listed here are that estimator's.

    Args:
        Cs: The values of C. By default they follow the data's scale, and more are tried if the best is at an edge.
            With the linear kernel and many classes, the default also tries both values of `multi_class`.
        gammas: The values of gamma, with the same default for the kernels "rbf" and "laplacian".
        cv: A number of stratified folds, any scikit-learn splitter, or a list of (train, test) pairs.
        scoring: As in `GridSearchCV`: a name, a scorer or several. By default, the accuracy.
        refit: Whether to fit the best candidate on all the rows. With several metrics, it can name the one that
            chooses, which is otherwise the first.
        cache_size: The most megabytes for the kernel values that the fits share.
        progress: Whether to show a bar; by default, only in a terminal.
        n_jobs: How many folds or widths joblib runs at once. By default our own threads use all the cores.

    Attributes:
        cv_results_: Each candidate's scores, as `GridSearchCV` gives them.
        best_params_: Those of the best mean score; of equals, the one nearest their middle.
        best_score_: That score. It flatters, as it was the best of many.
        best_index_: The best candidate's place in `cv_results_`.
        best_estimator_: The final fit, which is certified to `tol`.
        out_of_fold_scores_: Each row's `decision_function` under the best candidate, from a fit that did not see it.

    Examples:
        >>> data = no.generate.rings()
        >>> search = no.estimators.SVMClassifierCV().fit(data.X, data.y)
        >>> sorted(search.best_params_), search.best_score_ > 0.95
        (['C', 'gamma'], True)
    """

    _tuned, score = SVMClassifier, _Tuned.score

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float | str] | None = None,
        cv: Splitter = 5,
        scoring: Metrics = None,
        refit: bool | str = True,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        loss: Loss | None = None,
        penalty: Penalty | None = None,
        constraints: Rules | None = None,
        fit_intercept: bool = True,
        positions: ArrayLike | None = None,
        multi_class: str = "auto",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        random_state: Seed = None,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        cache_size: float = CACHE_MB,
        progress: bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs, self.gammas, self.cv, self.scoring, self.refit = Cs, gammas, cv, scoring, refit
        self.kernel, self.degree, self.coef0, self.class_weight = kernel, degree, coef0, class_weight
        self.loss, self.penalty, self.constraints = loss, penalty, constraints
        self.fit_intercept, self.positions, self.multi_class = fit_intercept, positions, multi_class
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.probability, self.random_state = probability, random_state
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.cache_size, self.progress, self.n_jobs = cache_size, progress, n_jobs

    def _rate(self, data: Dataset, predictions: Array, test: Array) -> float:
        return float(
            data.weights[test] @ (predictions == data.y[test]) / (data.weights[test].sum() or np.nan)
        )

    def decision_function(self, X: Matrix) -> Array:
        """By the final fit."""
        return self._best().decision_function(X)

    @available_if(lambda self: hasattr(self._estimator(), "predict_proba"))
    def predict_proba(self, X: Matrix) -> Array:
        """By the final fit, with `probability=True` or under the logistic loss."""
        return self._best().predict_proba(X)


class SVMRegressorCV(RegressorMixin, _Tuned):
    """An `SVMRegressor` whose C and gamma are chosen by cross-validation.

    Its arguments and attributes are those of `SVMRegressor` and `SVMClassifierCV`. The folds are not stratified, the
    default score is R², and `out_of_fold_scores_` holds predictions.

    Examples:
        >>> wave = no.generate.wave()
        >>> no.estimators.SVMRegressorCV(Cs=[0.001, 10], gammas=[1.0]).fit(wave.X, wave.y).best_params_
        {'C': 10, 'gamma': 1.0}
    """

    _tuned, score = SVMRegressor, _Tuned.score

    def __init__(
        self,
        *,
        Cs: Sequence[float] | None = None,
        gammas: Sequence[float | str] | None = None,
        cv: Splitter = 5,
        scoring: Metrics = None,
        refit: bool | str = True,
        epsilon: float = 0.1,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        loss: Loss | None = None,
        penalty: Penalty | None = None,
        constraints: Rules | None = None,
        fit_intercept: bool = True,
        positions: ArrayLike | None = None,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        cache_size: float = CACHE_MB,
        progress: bool | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.Cs, self.gammas, self.cv, self.scoring, self.refit = Cs, gammas, cv, scoring, refit
        self.epsilon, self.kernel, self.degree, self.coef0 = epsilon, kernel, degree, coef0
        self.loss, self.penalty, self.constraints = loss, penalty, constraints
        self.fit_intercept, self.positions = fit_intercept, positions
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.cache_size, self.progress, self.n_jobs = cache_size, progress, n_jobs

    def _rate(self, data: Dataset, predictions: Array, test: Array) -> float:
        weights, targets = data.weights[test], data.targets[test]
        if len(test) < 2 or not weights.any():
            raise ValueError(
                "R² needs two test rows with weight; give a scoring such as 'neg_mean_squared_error'"
            )
        spread = weights @ (targets - np.average(targets, weights=weights)) ** 2
        missed = weights @ (targets - predictions) ** 2
        return float(1 - missed / spread if spread else not missed)
