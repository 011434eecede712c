"""From the scores of two-class problems to the probability of each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from novikov_opt.numerics.arrays import Array

CALIBRATION_FOLDS = 5
_LEAST_SPREAD = 0.01  # scores that differ by far less than this share of their size differ only by rounding
_LOOSE = 1e4  # a C that holds back only the slope on such scores


@dataclass(frozen=True, eq=False)
class Sigmoids:
    """For each two-class problem, its positive side has the probability 1/(1 + exp(−slope·score − offset))."""

    slope: Array
    offset: Array

    @staticmethod
    def of_log_odds(problems: int) -> "Sigmoids":
        """For scores that are log-odds already, as those of the logistic loss are."""
        return Sigmoids(np.ones(problems), np.zeros(problems))

    @staticmethod
    def fitted(scores: Array, codes: Array, weights: Array, voting: bool) -> "Sigmoids":
        """Platt's sigmoids for held-out scores, whose rows are of the classes with these numbers."""
        if voting:
            pairs = np.transpose(np.triu_indices(codes.max() + 1, 1))
            sides = ((codes == first, codes == second) for first, second in pairs)
        else:
            sides = (
                (codes == k, codes != k) for k in ([1] if scores.shape[1] == 1 else range(scores.shape[1]))
            )
        lines = [
            _platt(column[ours | theirs], ours[ours | theirs], weights[ours | theirs])
            for column, (ours, theirs) in zip(scores.T, sides, strict=True)
        ]
        return Sigmoids(*np.transpose(lines))

    def probabilities(self, scores: Array, classes: int, voting: bool = False) -> Array:
        """A column for each class. Each row sums to 1."""
        odds = self.slope * scores + self.offset
        if classes == 1:
            return np.ones((len(odds), 1))
        if odds.shape[1] == 1:
            return expit(np.column_stack([-odds, odds]))
        if not voting:
            return softmax(log_expit(odds), axis=1)
        # A pair gives pⱼ/pᵢ, and 1/pᵢ is the sum of these over all j (Price, Knerr, Personnaz and Dreyfus, 1995).
        ratios, (first, second) = np.zeros((len(odds), classes, classes)), np.triu_indices(classes, 1)
        ratios[:, first, second], ratios[:, second, first] = -odds, odds
        return softmax(-logsumexp(ratios, axis=2), axis=1)


def _platt(scores: Array, is_positive: Array, weights: Array) -> tuple[float, float]:
    """The slope and the offset of a logistic regression on the scores.

    The targets stop short of 0 and 1 by Laplace's rule of succession, so that separated classes give a finite slope.
    """
    from sklearn.linear_model import LogisticRegression

    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = scores.mean(), max(scores.std(), _LEAST_SPREAD * abs(scores.mean())) or 1.0
    # A row with the target t is a positive row of weight t and a negative one of weight 1 − t.
    line = LogisticRegression(C=_LOOSE, solver="newton-cholesky", tol=1e-8).fit(
        np.tile((scores - centre) / spread, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        np.concatenate([weights * targets, weights * (1 - targets)]),
    )
    if (slope := float(line.coef_[0, 0] / spread)) <= 0:  # scores that point the wrong way say nothing
        share = float(np.average(targets, weights=weights))
        return 0.0, float(np.log(share / (1 - share)))
    return slope, float(line.intercept_[0] - slope * centre)
