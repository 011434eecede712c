"""Held-out predictions of many candidates on many splits, with as much of the work shared as can be.

A pipeline's earlier steps are fitted once for each split. The candidates of an SVM that differ only in C are one
`Family`, and all of a task's kernels come from one `Gram`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from numbers import Real
from time import perf_counter
from typing import NamedTuple, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed  # joblib's, with the caller's warning filters

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.estimators import pipelines
from novikov_opt.estimators.regression import SVMRegressor
from novikov_opt.estimators.rule import Rule
from novikov_opt.estimators.svm import NoMarginError, SVMClassifier
from novikov_opt.kernels.standard import RBF
from novikov_opt.numerics.arrays import Array, Matrix, positive
from novikov_opt.numerics.machine import tied_workers
from novikov_opt.selection.family import Family, Fold
from novikov_opt.selection.gram import Gram
from novikov_opt.selection.grids import MOST_GROWTHS, Axis, Parameters, candidates, grown
from novikov_opt.solvers.methods.tuned import CACHE_MB

Split: TypeAlias = tuple[Array, Array]  # the training rows and the test rows
Progress: TypeAlias = Callable[[int, int], None]
Scoring: TypeAlias = str | Callable[..., float] | None
Scorers: TypeAlias = Mapping[str, Callable[..., float]]


class Held(NamedTuple):
    """What one candidate made of one split's test rows. If it has no answer there, it has no `predictions`."""

    predictions: Array | None
    decisions: Array | None = None
    scores: Mapping[str, float] = {}
    stopped: int = 0
    seconds: float = 0.0


Found: TypeAlias = tuple[int, int, Held]  # with the numbers of the candidate and of the split


def scorers_of(estimator: BaseEstimator, scoring: Scoring | Sequence[str] | Mapping[str, Scoring]) -> Scorers:
    """By name. A single one is called "score", as in `GridSearchCV`, and None gives none."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return {} if scoring is None else {"score": check_scoring(estimator, scoring)}
    named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
    return {name: check_scoring(estimator, own) for name, own in named.items()}


@dataclass
class Search:
    """`found` has what each candidate made of each split so far, so that it outlives Ctrl-C.

    Attributes:
        rate: The score of a split's predictions of these rows, if there are no `scorers`.
        count: Told how many more fits are planned, and how many more are done.
    """

    estimator: BaseEstimator
    data: Dataset
    splits: Sequence[Split]
    rate: Callable[[Array, Array], float]
    scorers: Scorers = field(default_factory=dict)
    n_jobs: int | None = None
    count: Callable[[int, int], None] = lambda planned, done: None
    budget: float = 1e6 * CACHE_MB
    found: dict[tuple[object, ...], list[Held | None]] = field(default_factory=dict)
    axes: Mapping[str, Axis] = field(default_factory=dict)

    def held(self, candidate: Parameters) -> list[Held | None]:
        return self.found.setdefault(_key(candidate), [None] * len(self.splits))

    def table(self, metric: str = "score") -> Array:
        """The score of each candidate of the `axes` on each split, with NaN for what has not been run."""

        def score(held: Held | None, test: Array) -> float:
            if held is None or held.predictions is None:
                return np.nan if held is None else -np.inf
            return held.scores[metric] if self.scorers else self.rate(held.predictions, test)

        rows = (zip(self.held(candidate), self.splits, strict=True) for candidate in candidates(self.axes))
        return np.array([[score(held, test) for held, (_, test) in row] for row in rows])

    def means(self, metric: str = "score") -> Array:
        """Each candidate's mean, with a dimension for each axis.

        It is over the splits on which any has a score, and NaN for a candidate that lacks one of those.
        """
        table = self.table(metric)
        if not (is_scored := ~np.isnan(table).all(0)).any():
            raise ValueError("no split gave a score: the metric is not defined on any of their test rows")
        return (
            table[:, is_scored].mean(1).reshape([len(self.axes[name].values) for name in sorted(self.axes)])
        )

    def explore(self, axes: Mapping[str, Axis], metric: str = "score") -> None:
        """Run the candidates of a grid, and grow it for as long as the winner is at an edge that can move."""
        for _ in range(MOST_GROWTHS + 1):
            self.axes = axes
            self.run([candidate for candidate in candidates(axes) if None in self.held(candidate)])
            if not any(axis.ratio for axis in axes.values()):
                return
            if (axes := grown(axes, self.means(metric))) == self.axes:
                return

    def run(self, chosen: Sequence[Parameters]) -> None:
        self.count(len(chosen) * len(self.splits), 0)
        is_spread = effective_n_jobs(self.n_jobs) > 1
        tasks, results = [*self._tasks(chosen, is_spread)], list[Iterable[Found]]()
        if is_spread:
            spread = Parallel(self.n_jobs, return_as="generator", **tied_workers())
            results = spread(delayed(_finished)(task) for task in tasks)
        for found in results if is_spread else (task.results() for task in tasks):
            for candidate, split, held in found:
                self.held(chosen[candidate])[split] = held
                self.count(0, 1)

    def _tasks(self, chosen: Sequence[Parameters], is_spread: bool) -> Iterator["_Task"]:
        """One for each split if there are earlier steps. Otherwise one in all, or for a cluster one for each width."""
        prefix, splits = pipelines.part_prefix(self.estimator), dict(enumerate(self.splits))
        for group in grouped(dict(enumerate(chosen)), lambda name: not name.startswith(prefix)):
            earlier = {
                name: value
                for name, value in next(iter(group.values())).items()
                if not name.startswith(prefix)
            }
            estimator = clone(clone(self.estimator).set_params(**earlier))
            (front, last), cut = (
                pipelines.parts(estimator),
                len(pipelines.part_prefix(estimator)),
            )  # the last step may be another
            own = {
                k: {name[cut:]: value for name, value in each.items() if name not in earlier}
                for k, each in group.items()
            }
            gammas = [each.get("gamma", getattr(last, "gamma", None)) for each in own.values()]
            narrowest = max((float(gamma) for gamma in gammas if isinstance(gamma, Real)), default=0.0)
            is_shared = front is None and _has_family(last, self.scorers)
            for settings in grouped(own, lambda name: name != "C") if is_shared and is_spread else [own]:
                for some in [splits] if is_shared else [{k: split} for k, split in splits.items()]:
                    yield _Task(front, last, self.data, some, settings, self.scorers, self.budget, narrowest)


def _key(candidate: Parameters) -> tuple[object, ...]:
    return tuple(
        (name, value if isinstance(value, Real | str) else id(value))
        for name, value in sorted(candidate.items(), key=lambda item: item[0])
    )


def grouped(
    numbered: Mapping[int, Parameters], matters: Callable[[str], bool]
) -> list[dict[int, Parameters]]:
    """The candidates that agree in the parameters that matter, together."""
    groups: dict[object, dict[int, Parameters]] = {}
    for k, candidate in numbered.items():
        groups.setdefault(_key({name: value for name, value in candidate.items() if matters(name)}), {})[
            k
        ] = candidate
    return list(groups.values())


def _has_family(last: BaseEstimator, scorers: Scorers) -> bool:
    """A scorer of the user's own may look at anything in a fitted estimator, so it needs whole fits."""
    are_plain = all(isinstance(scorer, type(get_scorer("r2"))) for scorer in scorers.values())
    return type(last) in (SVMClassifier, SVMRegressor) and are_plain


def _finished(task: "_Task") -> list[Found]:
    return list(task.results())


@dataclass
class _Task:
    """Some settings of the last step on some splits, each by its number. With earlier steps, there is one split."""

    front: BaseEstimator | None
    last: BaseEstimator
    data: Dataset
    splits: dict[int, Split]
    settings: dict[int, Parameters]
    scorers: Scorers
    budget: float
    narrowest: float  # the largest gamma of the whole search, so that every task rounds its distances alike

    def results(self) -> Iterator[Found]:
        data, splits = self.data, self.splits
        if self.front is not None:
            ((number, (train, test)),) = splits.items()
            data = pipelines.transformed(self.front, data, train, test)
            splits = {number: (np.arange(len(train)), len(train) + np.arange(len(test)))}
        if getattr(self.last, "positions", None) is not None:
            data = data.replace(positions=self.last.positions)
        if not _has_family(self.last, self.scorers):
            for number, split in splits.items():
                yield from ((k, number, self._fitted(data, own, *split)) for k, own in self.settings.items())
            return
        gram = None
        for settings in grouped(self.settings, lambda name: name != "C"):
            last = clone(clone(self.last).set_params(**next(iter(settings.values()))))
            folds, family = self._folds(last, data, splits), last._family(data)
            for number in splits.keys() - folds.keys():
                yield from (
                    (k, number, self._fitted(data, own, *splits[number])) for k, own in settings.items()
                )
            if folds:
                widths = [float(fold.kernel.gamma) for fold in folds.values() if type(fold.kernel) is RBF]
                if gram is None or gram.narrowest < max(widths, default=0.0):
                    gram = Gram(data.X, family.problems.order, self.budget, max([self.narrowest, *widths]))
                yield from self._together(last, family, folds, settings, gram)

    def _folds(self, last: BaseEstimator, data: Dataset, splits: dict[int, Split]) -> dict[int, Fold]:
        """Those splits that train on every class. Only their training rows give the widths and the class weights."""
        folds, (whole, kernel) = dict[int, Fold](), last._prepared(data)
        # If the width and the class weights are given as numbers, every fold has those of the whole.
        is_fixed = kernel == last._kernel() and not isinstance(getattr(last, "class_weight", None), str)
        codes = data.codes if is_classifier(last) else np.zeros(len(data), int)
        for number, (train, test) in splits.items():
            counts = np.bincount(train, minlength=len(data))
            if not np.bincount(codes, weights := data.weights * counts).all():
                continue
            priced, own = (whole, kernel) if is_fixed else last._prepared(data.replace(weights=weights))
            folds[number] = Fold(priced.weights * counts if is_fixed else priced.weights, test, own)
        return folds

    def _together(
        self,
        last: BaseEstimator,
        family: Family,
        folds: dict[int, Fold],
        settings: dict[int, Parameters],
        gram: Gram,
    ) -> Iterator[Found]:
        given = [positive(own.get("C", last.C), "C", infinite=True) for own in settings.values()]
        (Cs, places), numbers, began = np.unique(given, return_inverse=True), list(folds), perf_counter()
        data, is_classes = family.data, is_classifier(last)
        rule = Rule(
            data.classes if is_classes else np.empty(0),
            (_AsGiven(),),
            family.problems.are_pairs,
            is_classes and last.break_ties,
        )
        found = []
        for k, (scores, stopped) in family.held_out(list(folds.values()), Cs, gram):
            test, columns = folds[numbers[k]].test, scores.reshape(-1, scores.shape[2])
            has_answer = ~np.isnan(scores).any((1, 2))
            decisions = rule.decision_function(columns if has_answer.all() else np.nan_to_num(columns))
            predictions = rule.labels(decisions).reshape(len(Cs), len(test))
            decisions = columns if is_classes and last._scores_pairs(data.classes) else decisions
            decisions = decisions.reshape(len(Cs), len(test), *decisions.shape[1:])
            for candidate, c in zip(settings, places, strict=True):
                known = (_KnownClassifier if is_classes else _KnownRegressor)(
                    predictions[c], decisions[c], rule.classes
                )
                held = Held(predictions[c], decisions[c], self._scored(known, data, test), stopped * (c == 0))
                found.append((candidate, numbers[k], held if has_answer[c] else Held(None)))
        seconds = (perf_counter() - began) / len(found)
        return ((candidate, number, held._replace(seconds=seconds)) for candidate, number, held in found)

    def _fitted(self, data: Dataset, setting: Parameters, train: Array, test: Array) -> Held:
        """By a whole fit. Only a fit shows that a ν is too small, so such a candidate loses and the search goes on."""
        began = perf_counter()
        if get_tags(self.last).input_tags.pairwise:  # a precomputed kernel loses the test rows' columns too
            data = Dataset(data.X[:, train], data.y, data.weights)
        try:
            fitted = pipelines.fitted(self.last, data.take(train), setting)
        except NoMarginError:
            return Held(None)
        X, seconds = data.X[test], perf_counter() - began
        has_all = isinstance(fitted, SVMClassifier) and len(fitted.classes_) == len(data.classes)
        decisions = fitted.decision_function(X) if has_all else None
        return Held(
            fitted.predict(X),
            decisions,
            self._scored(fitted, data, test),
            getattr(fitted, "fit_status_", 0),
            seconds,
        )

    def _scored(self, fitted: BaseEstimator, data: Dataset, test: Array) -> dict[str, float]:
        scores = {}
        for name, scorer in self.scorers.items():
            is_weighed = np.any(data.weights != 1) and "sample_weight" in signature(scorer).parameters
            X = test[:, None] if isinstance(fitted, _Known) else data.X[test]
            scores[name] = float(
                scorer(fitted, X, data.y[test], **{"sample_weight": data.weights[test]} if is_weighed else {})
            )
        return scores


class _AsGiven(Decision):
    """Its rows are the scores."""

    def decision_function(self, X: Matrix) -> Array:
        return X


class _Known(BaseEstimator):
    """What a scorer takes for a fitted estimator: it gives the predictions that are known already."""

    def __init__(self, predictions: Array, decisions: Array, classes: Array) -> None:
        self.predictions, self.decisions, self.classes = predictions, decisions, classes
        self.classes_ = classes

    def predict(self, X: Matrix) -> Array:
        return self.predictions


class _KnownClassifier(ClassifierMixin, _Known):
    def predict_proba(self, X: Matrix) -> Array:
        raise ValueError("this scoring needs probabilities, and an SVM gives only scores; try 'roc_auc'")

    def decision_function(self, X: Matrix) -> Array:
        return self.decisions


class _KnownRegressor(RegressorMixin, _Known):
    pass
