"""One task of a search: some settings of an estimator on some splits.

A pipeline's earlier steps are fitted once. The settings of an SVM that differ only in C are one `Family`, and all
the kernels come from one `Gram`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from time import perf_counter
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import get_tags

from novikov_opt.data.dataset import Dataset
from novikov_opt.data.sample import Sample
from novikov_opt.estimators import pipelines
from novikov_opt.estimators.probabilities import Sigmoids
from novikov_opt.estimators.regression import SVMRegressor
from novikov_opt.estimators.rule import AsGiven, Rule
from novikov_opt.estimators.support_vectors import NoMarginError
from novikov_opt.estimators.svm import SVMClassifier
from novikov_opt.kernels.standard import RBF
from novikov_opt.numerics.arrays import Array, Matrix, positive
from novikov_opt.numerics.machine import concurrently
from novikov_opt.selection.family import Family, Fold
from novikov_opt.selection.folds import Split
from novikov_opt.selection.gram import Gram, has_room_for_threads
from novikov_opt.selection.grids import Parameters, grouped
from novikov_opt.terms.losses import Logistic

type Scorers = Mapping[str, Callable[..., float]]


class Held(NamedTuple):
    """What one candidate made of one split's test rows. If it has no answer there, it has no `predictions`."""

    predictions: Array | None
    decisions: Array | None = None
    scores: Mapping[str, float] = {}
    stopped: int = 0
    seconds: float = 0.0
    columns: Array | None = None  # the scores of the two-class problems
    rule: Rule | None = None  # which takes those as its rows


type Found = tuple[int, int, Held]  # with the numbers of the candidate and of the split


def needs_probabilities(scorer: object) -> bool:
    return getattr(get_scorer(scorer), "_response_method", None) == "predict_proba"


def has_family(last: BaseEstimator, scorers: Scorers) -> bool:
    """A scorer of the user's own may look at anything in a fit, so it needs whole fits. So do probabilities."""
    are_plain = all(
        isinstance(scorer, type(get_scorer("r2"))) and not needs_probabilities(scorer)
        for scorer in scorers.values()
    )
    return type(last) in (SVMClassifier, SVMRegressor) and are_plain


@dataclass
class Task:
    """Some settings of the last step on some splits, each by its number. With earlier steps, there is one split."""

    front: BaseEstimator | None
    last: BaseEstimator
    data: Sample
    splits: dict[int, Split]
    settings: dict[int, Parameters]
    scorers: Scorers
    budget: float
    narrowest: float  # the largest gamma of the whole search, so that every task rounds its distances alike
    keeps_columns: bool

    def results(self) -> Iterator[Found]:
        data, splits = self.data, self.splits
        if self.front is not None:
            ((number, (train, test)),) = splits.items()
            data = pipelines.transformed(self.front, data, train, test)
            splits = {number: (np.arange(len(train)), len(train) + np.arange(len(test)))}
        if getattr(self.last, "positions", None) is not None:
            data = pipelines.numbers_of(data).replace(positions=self.last.positions)
        if not has_family(self.last, self.scorers):
            yield from self._apart(data, self.settings, splits)
            return
        yield from concurrently(self._jobs(pipelines.numbers_of(data), splits), self.is_threaded)

    def _jobs(self, data: Dataset, splits: dict[int, Split]) -> Iterator[Iterator[Found]]:
        """One for each family of settings, and one for the splits that lack a class."""
        gram = None
        for settings in grouped(self.settings, lambda name: name != "C"):
            last = clone(clone(self.last).set_params(**next(iter(settings.values()))))
            folds, family = self._folds(last, data, splits), last._family(data)
            if lacking := {number: split for number, split in splits.items() if number not in folds}:
                yield self._apart(data, settings, lacking)
            if folds:
                widths = [float(fold.kernel.gamma) for fold in folds.values() if type(fold.kernel) is RBF]
                if gram is None or gram.narrowest < max(widths, default=0.0):
                    gram = Gram(data.X, family.problems.order, self.budget, max([self.narrowest, *widths]))
                yield self._together(last, family, folds, settings, gram)

    def _apart(
        self, data: Sample, settings: dict[int, Parameters], splits: dict[int, Split]
    ) -> Iterator[Found]:
        for number, split in splits.items():
            yield from ((k, number, self._fitted(data, own, *split)) for k, own in settings.items())

    @property
    def is_threaded(self) -> bool:
        """Whether its widths, or it and the other folds' tasks, may each have a thread."""
        return has_family(self.last, self.scorers) and has_room_for_threads(len(self.data), self.budget)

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
            (AsGiven(),),
            family.problems.are_pairs,
            is_classes and last.break_ties,
        )
        if isinstance(last._loss(), Logistic):
            rule = replace(rule, sigmoids=Sigmoids.of_log_odds(len(family.problems.each)))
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
                held = held._replace(columns=scores[c], rule=rule) if self.keeps_columns else held
                found.append((candidate, numbers[k], held if has_answer[c] else Held(None)))
        seconds = (perf_counter() - began) / len(found)
        yield from ((candidate, number, held._replace(seconds=seconds)) for candidate, number, held in found)

    def _fitted(self, data: Sample, setting: Parameters, train: Array, test: Array) -> Held:
        """By a whole fit. Only a fit shows that a ν is too small, so such a candidate loses and the search goes on."""
        began = perf_counter()
        if get_tags(self.last).input_tags.pairwise:  # a precomputed kernel loses the test rows' columns too
            data = Dataset(data.X[:, train], data.y, data.weights)
        try:
            fitted = pipelines.fitted(self.last, data.take(train), setting)
        except NoMarginError:
            return Held(None)
        X, seconds = data.rows(test), perf_counter() - began
        has_all = isinstance(fitted, SVMClassifier) and len(fitted.classes_) == len(data.classes)
        decisions, last = fitted.decision_function(X) if has_all else None, pipelines.last_step(fitted)
        scores, stopped = self._scored(fitted, data, test), getattr(fitted, "fit_status_", 0)
        held = Held(fitted.predict(X), decisions, scores, stopped, seconds)
        if not (self.keeps_columns and hasattr(last, "rule_")):
            return held
        rows = X if (front := pipelines.earlier_steps(fitted)) is None else front.transform(X)
        return held._replace(columns=last.rule_.scores(rows), rule=last.rule_.on_scores())

    def _scored(self, fitted: BaseEstimator, data: Sample, test: Array) -> dict[str, float]:
        scores = {}
        for name, scorer in self.scorers.items():
            is_weighed = np.any(data.weights != 1) and "sample_weight" in signature(scorer).parameters
            X = test[:, None] if isinstance(fitted, _Known) else data.rows(test)
            scores[name] = float(
                scorer(fitted, X, data.y[test], **{"sample_weight": data.weights[test]} if is_weighed else {})
            )
        return scores


class _Known(BaseEstimator):
    """What a scorer takes for a fitted estimator: it gives the predictions that are known already."""

    def __init__(self, predictions: Array, decisions: Array, classes: Array) -> None:
        self.predictions, self.decisions, self.classes = predictions, decisions, classes
        self.classes_ = classes

    def predict(self, X: Matrix) -> Array:
        return self.predictions


class _KnownClassifier(ClassifierMixin, _Known):
    def decision_function(self, X: Matrix) -> Array:
        return self.decisions


class _KnownRegressor(RegressorMixin, _Known):
    pass
