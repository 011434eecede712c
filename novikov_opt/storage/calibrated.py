"""What is kept of a `CalibratedClassifierCV`: its classifiers, and the map from each one's scores to probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator

from novikov_opt.estimators.probabilities import Sigmoids
from novikov_opt.numerics.arrays import Array
from novikov_opt.storage.tables import Cells, Step


class Member(Protocol):
    @property
    def steps(self) -> Sequence[Step]: ...

    def decision_function(self, X: Cells) -> Array: ...


@dataclass(frozen=True, eq=False)
class Isotonic:
    """For each column of scores, the broken line through these `scores` and `heights`."""

    scores: Sequence[Array]
    heights: Sequence[Array]

    def probabilities(self, scores: Array, classes: int) -> Array:
        heights = np.column_stack([*map(np.interp, scores.T, self.scores, self.heights, strict=True)])
        if classes == 2:
            return np.column_stack([1 - heights, heights])
        heights[~heights.any(1)] = 1
        return heights / heights.sum(1, keepdims=True)


@dataclass(frozen=True)
class Temperature:
    """The softmax of `factor` times the scores."""

    factor: float

    def probabilities(self, scores: Array, classes: int) -> Array:
        return softmax(self.factor * (np.column_stack([-scores, scores]) if classes == 2 else scores), axis=1)


@dataclass(frozen=True, eq=False)
class Calibrated:
    """The mean of its members' probabilities. It predicts the likeliest class, as `CalibratedClassifierCV` does."""

    classes: Array
    members: Sequence[Member]
    calibrations: Sequence[Sigmoids | Isotonic | Temperature]

    def predict_proba(self, X: Cells) -> Array:
        each = (
            calibration.probabilities(member.decision_function(X).reshape(X.shape[0], -1), len(self.classes))
            for member, calibration in zip(self.members, self.calibrations, strict=True)
        )
        return sum(each, np.zeros(1)) / len(self.members)

    def decision_function(self, X: Cells) -> Array:
        probabilities = self.predict_proba(X)
        return probabilities[:, 1] - probabilities[:, 0] if len(self.classes) == 2 else probabilities

    def predict(self, X: Cells) -> Array:
        return self.classes[self.predict_proba(X).argmax(1)]


def calibration_of(method: str, parts: Sequence[BaseEstimator]) -> Sigmoids | Isotonic | Temperature:
    """The numbers of one member's fitted calibrators."""
    if method == "sigmoid":  # scikit-learn's is 1/(1 + exp(a·score + b))
        return Sigmoids(-np.array([part.a_ for part in parts]), -np.array([part.b_ for part in parts]))
    if method == "isotonic":
        return Isotonic([part.X_thresholds_ for part in parts], [part.y_thresholds_ for part in parts])
    return Temperature(float(parts[0].beta_))
