"""From the scores of two-class problems to the probability of each class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit, logsumexp, softmax

from novikov_opt.numerics.arrays import Array

CALIBRATION_FOLDS = 5
_LEAST_SPREAD = 0.01  # scores that differ by far less than this share of their size differ only by rounding
_RIDGE = 1e-4  # which holds back only the slope on such scores
_MOST_STEPS, _CONVERGED = 100, 1e-9


@dataclass(frozen=True, eq=False)
class Sigmoids:
    """For each two-class problem, its positive side has the probability 1/(1 + exp(−slope·score − offset))."""

    slope: Array
    offset: Array

    @staticmethod
    def of_log_odds(problems: int) -> Sigmoids:
        """For scores that are log-odds already, as those of the logistic loss are."""
        return Sigmoids(np.ones(problems), np.zeros(problems))

    @staticmethod
    def fitted(scores: Array, codes: Array, weights: Array, voting: bool) -> Sigmoids:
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
    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = scores.mean(), max(scores.std(), _LEAST_SPREAD * abs(scores.mean())) or 1.0
    share = float(np.average(targets, weights=weights))
    flat = np.array([0.0, logit(share)])
    rows = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])

    def loss(line: Array) -> float:
        odds = rows @ line
        return float(weights @ (np.logaddexp(0, odds) - targets * odds) + _RIDGE * line[0] ** 2 / 2)

    # Newton's method, as a library's setup would take far longer than its two unknowns, for every pair of classes.
    line = flat
    for _ in range(_MOST_STEPS):
        p = expit(rows @ line)
        gradient = (weights * (p - targets)) @ rows + [_RIDGE * line[0], 0]
        step = np.linalg.solve(rows.T * (weights * p * (1 - p)) @ rows + _RIDGE * np.eye(2), gradient)
        before = loss(line)
        while np.abs(step).max() > _CONVERGED and loss(line - step) > before:
            step /= 2
        line = line - step
        if np.abs(step).max() <= _CONVERGED:
            break
    slope, offset = line if line[0] > 0 else flat  # scores that point the wrong way say nothing
    return slope / spread, offset - slope * centre / spread
