"""From two-class scores to one of many labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from novikov_opt.decisions.expansion import expand
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix


@dataclass(frozen=True, eq=False)
class PairExpansions:
    """The kernel expansions of all class pairs, which share their vectors, so that each is used once.

    The layout is LIBSVM's. The vectors come class by class, `counts` of each, and a vector's column of
    `coef` holds its coefficient against each other class in turn.
    """

    kernel: Kernel
    vectors: Matrix
    counts: Array
    coef: Array
    intercept: Array
    columns: int

    def decision_function(self, X: Any) -> Array:
        X = checked_matrix(X, self.columns)
        first, second = np.triu_indices(len(self.counts), 1)
        scores = np.tile(self.intercept, (X.shape[0], 1))
        for k, end in enumerate(np.cumsum(self.counts)):
            own, pairs = slice(end - self.counts[k], end), (first == k) | (second == k)
            scores[:, pairs] += expand(self.kernel, X, self.vectors[own], self.coef[:, own].T)
        return scores


@dataclass(frozen=True, eq=False)
class Rule:
    """A whole classifier's decision. Each of its `decisions` gives one or more columns of scores.

    Two classes have one column, positive for the last. More have a column for each class against the rest,
    or if `voting`, one for each pair, positive for its first class. A tied vote goes to the first class, or
    with `break_ties` to the one with the greatest sum of scores.
    """

    classes: Array
    decisions: tuple[Any, ...]
    voting: bool = False
    break_ties: bool = False

    def scores(self, X: Any) -> Array:
        return np.column_stack([decision.decision_function(X) for decision in self.decisions])

    def decision_function(self, X: Any) -> Array:
        """A score for each row, or with more than two classes a column of scores for each class."""
        scores = self.scores(X)
        if len(self.classes) == 2:  # one score, or one for each class
            return scores[:, 0] if scores.shape[1] == 1 else (scores[:, 1] - scores[:, 0]) / 2
        if not self.voting:
            return scores
        first, second = (np.eye(len(self.classes))[side] for side in np.triu_indices(len(self.classes), 1))
        votes, sums = (scores > 0) @ first + (scores <= 0) @ second, scores @ (first - second)
        return votes + sums / (3 * (np.abs(sums) + 1))  # under a third, so it never outweighs a vote

    def predict(self, X: Any) -> Array:
        if len(self.classes) == 2 and len(self.decisions) == 1:
            return self.classes[self.decisions[0].is_positive(X).ravel().astype(int)]
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return self.classes[(scores > 0).astype(int)]
        return self.classes[(scores.round() if self.voting and not self.break_ties else scores).argmax(1)]
