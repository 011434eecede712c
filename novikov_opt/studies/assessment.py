"""How good some predictions are, beside guessing, and what to say if they are no good."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.studies.intervals import error_interval, rms_interval

_CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class Assessment:
    """Some rows' true labels and predictions.

    Attributes:
        labels: The truth. A label that is none of the `classes` counts as an error.
        predictions: What was predicted.
        weights: Each row's weight.
        units: A number for each row, shared by rows that are not independent.
        classes: The classifier's labels; a regression has none.
        guess: The answer that needs no features: the training's commonest class, or its mean.
        scores: Each row's `decision_function`, if it is known.
        probabilities: Each row's `predict_proba`, if it is known.
    """

    labels: Array
    predictions: Array
    weights: Array
    units: Array
    classes: Array
    guess: object
    scores: Array | None = None
    probabilities: Array | None = None

    @property
    def is_regression(self) -> bool:
        return not len(self.classes)

    def _error(self, predictions: Any, weights: Array) -> tuple[float, float, float]:
        """The error, and the ends of its interval."""
        if self.is_regression:
            return rms_interval(predictions - self.labels, weights, self.units, _CONFIDENCE)
        return error_interval(self.labels != predictions, weights, self.units, _CONFIDENCE)

    @cached_property
    def error(self) -> tuple[float, float, float]:
        return self._error(self.predictions, self.weights)

    @cached_property
    def guessing_error(self) -> float:
        return self._error(self.guess, self.weights)[0]

    def _codes(self, labels: Array) -> Array:
        """Each label's place among the classes, or one past them."""
        from pandas import Index

        return Index(self.classes, object).get_indexer(Index(labels, object)) % (len(self.classes) + 1)

    @cached_property
    def confusion(self) -> Array:
        """The weight of the rows of each true class (down) that were given each class (across)."""
        size = len(self.classes) + 1
        cells = self._codes(self.labels) * size + self._codes(self.predictions)
        return np.bincount(cells, self.weights, size * size).reshape(size, size)[:-1, :-1]

    @property
    def recalls(self) -> Array:
        """The share of each class that was found; NaN for a class with no row."""
        return self.confusion.diagonal() / np.where(totals := self.confusion.sum(1), totals, np.nan)

    def figures(self) -> dict[str, Any]:
        """As plain values."""
        error, *interval = self.error
        shared = {"error": error, "interval": tuple(interval), "rows": len(self.labels)}
        shared |= {"guess": self.guess, "guessing_error": self.guessing_error}
        if self.is_regression:
            spread = np.cov(self.labels, aweights=self.weights, ddof=0)
            absolute = np.average(np.abs(self.predictions - self.labels), weights=self.weights)
            return shared | {"mean_absolute_error": absolute, "r2": 1 - error**2 / (float(spread) or np.nan)}
        return shared | {
            "balanced_accuracy": float(np.nanmean(self.recalls)),
            "recall": dict(zip(map(str, self.classes.tolist()), self.recalls.tolist(), strict=True)),
            "confusion": self.confusion.tolist(),
        }

    @property
    def never_predicted(self) -> list[object]:
        """The classes that have rows here, and that no row was given."""
        if self.is_regression:
            return []
        return self.classes[self.confusion.any(1) & ~self.confusion.any(0)].tolist()

    def beats_guessing(self) -> bool | None:
        """True if a whole interval is better than guessing, None if only an estimate is, and else False.

        A classifier may beat it by its error, or by its mean recall, which counts a rare class as much as any.
        """
        races = [(self.error, self.guessing_error)]
        if not self.is_regression and (present := np.count_nonzero(totals := self.confusion.sum(1))) > 1:
            balanced = (
                self.weights / np.append(np.where(totals, totals, np.inf), np.inf)[self._codes(self.labels)]
            )
            races.append((self._error(self.predictions, balanced), 1 - 1 / present))
        if any(high < guessing for (_, _, high), guessing in races):
            return True
        return None if any(error < guessing - 1e-12 for (error, _, _), guessing in races) else False


def guess_for(labels: Array, weights: Array, is_regression: bool) -> object:
    """The best answer that ignores the features."""
    if is_regression:
        return float(np.average(labels, weights=weights))
    classes, codes = np.unique(labels, return_inverse=True)
    return classes.tolist()[np.bincount(codes, weights).argmax()]
