"""From two-class scores to one of many labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.expansion import Expansion, expand
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.probabilities import Sigmoids
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.numerics.arrays import Array, Matrix, as_matrix, checked_matrix, compact
from novikov_opt.numerics.machine import require_memory

_SCORES_AT_ONCE = 2**22  # 32 MB: many classes have far more pairs than there is room to score on every row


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

    def decision_function(self, X: Matrix) -> Array:
        X = checked_matrix(X, self.columns)
        first, second = np.triu_indices(len(self.counts), 1)
        scores = np.tile(self.intercept[:, None], X.shape[0])  # a row for each pair, to add to it in one run
        for k, end in enumerate(np.cumsum(self.counts)):
            own, pairs = slice(end - self.counts[k], end), (first == k) | (second == k)
            scores[pairs] += expand(self.kernel, X, self.vectors[own], self.coef[:, own].T).T
        return scores.T


class AsGiven(Decision):
    """Its rows are the scores."""

    def decision_function(self, X: Matrix) -> Array:
        return X


@dataclass(frozen=True, eq=False)
class Rule:
    """A whole classifier's decision. Each of its `decisions` gives one or more columns of scores.

    Two classes have one column, positive for the last. More have a column for each class against the rest,
    or if `voting`, one for each pair, positive for its first class. A tied vote goes to the first class, or
    with `break_ties` to the one with the greatest sum of scores. A regression has no classes, and its one column
    is the prediction. With `sigmoids`, the columns also give probabilities.
    """

    classes: Array
    decisions: tuple[Decision | PairExpansions, ...]
    voting: bool = False
    break_ties: bool = False
    sigmoids: Sigmoids | None = None

    @property
    def intercepts(self) -> Array:
        """That of each column of scores. A tree of planes has none."""
        affine = (Plane, Expansion, PairExpansions)
        return np.hstack([decision.intercept for decision in self.decisions if isinstance(decision, affine)])

    def scores(self, X: Matrix) -> Array:
        """The columns of all the decisions."""
        return self._in_blocks(self._scores, X)

    def decision_function(self, X: Matrix) -> Array:
        """A score for each row, or with more than two classes a column of scores for each class."""
        return self._in_blocks(self._class_scores, X)

    def predict(self, X: Matrix) -> Array:
        """The label of each row."""
        if not len(self.classes):
            return self.decision_function(X)
        return self.classes[self._in_blocks(self._winners, X)]

    def predict_proba(self, X: Matrix) -> Array:
        """The probability of each class, in a column of its own."""
        if (sigmoids := self.sigmoids) is None:
            raise ValueError(
                "this classifier has no probabilities; fit it with probability=True or --probability"
            )
        count = len(self.classes)
        return self._in_blocks(lambda rows: sigmoids.probabilities(self._scores(rows), count, self.voting), X)

    def on_scores(self) -> Rule:
        """The same rule, for rows that are its columns of scores already."""
        return replace(self, decisions=(AsGiven(),))

    def _in_blocks(self, work: Callable[[Matrix], Array], X: Matrix) -> Array:
        """`work(X)`, on as many rows at a time as have `_SCORES_AT_ONCE` scores."""
        X, count = as_matrix(X), len(self.classes)
        step = max(1, _SCORES_AT_ONCE // (count * (count - 1) // 2 if self.voting else max(1, count)))
        if (rows := X.shape[0]) <= step:
            return work(X)
        checked_matrix(X)  # so that a bad value is named by its row in X, and not in a block
        first = work(X[:step])
        require_memory(rows * first[0].size, f"holding {first[0].size} scores for each of {rows} rows")
        result = np.empty((rows, *first.shape[1:]), first.dtype)
        for start in range(0, rows, step):
            result[start : start + step] = work(X[start : start + step]) if start else first
        return result

    def _scores(self, X: Matrix) -> Array:
        parts = [decision.decision_function(X) for decision in self.decisions]
        return parts[0].reshape(X.shape[0], -1) if len(parts) == 1 else np.column_stack(parts)

    def _class_scores(self, X: Matrix) -> Array:
        scores = self._scores(X)
        if len(self.classes) in (0, 2):  # one score, or one for each class
            return scores[:, 0] if scores.shape[1] == 1 else (scores[:, 1] - scores[:, 0]) / 2
        if not self.voting:
            return scores
        # Class k is second in k pairs, and wins those of them whose score is not positive.
        votes = (scores > 0) @ self._sides + np.arange(len(self.classes))
        sums = scores @ self._sides
        return votes + sums / (3 * (np.abs(sums) + 1))  # under a third, so it never outweighs a vote

    @cached_property
    def _sides(self) -> Matrix:
        """A row for each pair, with 1 at its first class and −1 at its second."""
        first, second = np.triu_indices(len(self.classes), 1)
        identity = sparse.eye_array(len(self.classes), format="csr")
        return compact(identity[first] - identity[second])

    def _winners(self, X: Matrix) -> Array:
        if len(self.classes) == 2 and len(self.decisions) == 1 and isinstance(self.decisions[0], Decision):
            return self.decisions[0].is_positive(X).ravel().astype(int)
        return self._best(self._class_scores(X))

    def labels(self, scores: Array) -> Array:
        """The predictions that go with these values of `decision_function`."""
        return self.classes[self._best(scores)] if len(self.classes) else scores

    def _best(self, scores: Array) -> Array:
        if scores.ndim == 1:
            return (scores > 0).astype(int)
        return (scores.round() if self.voting and not self.break_ties else scores).argmax(1)
