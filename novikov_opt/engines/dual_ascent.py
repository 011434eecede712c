"""Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013) for the logistic loss under a ridge.

Where C·‖x‖² is small, as for text, a few passes do what takes Newton's method dozens of products.
"""

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Composite
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled, prefetch
from novikov_opt.numerics.deadline import in_time
from novikov_opt.terms.losses import Logistic

_EASY = 3.0  # the most that C·‖x‖² may be, in the mean
_LEAST_VALUES = 2e4  # under which loading the compiled code is not worth it
_MOST_PASSES = 15
_WITH_INTERCEPT = (
    1e-3  # the gap to reach where the intercept is priced like a feature, so that Newton must finish
)
_AHEAD = 4  # rows


def ascended(composite: Composite, tol: float) -> Array | None:
    """A z = (a, free) near the optimum, or None if the problem is not one for this method."""
    X, fit, d = composite.live_rows(), composite.fit, composite.diagonal
    is_plain = type(fit.term) is Logistic and not composite.blocks and d[0] > 0 and not np.ptp(d)
    has_levels = len(composite.cost) < 2 and composite.has_plain_levels
    if not (
        sparse.issparse(X) and X.nnz > _LEAST_VALUES and is_plain and has_levels and not np.any(fit.target)
    ):
        return None
    signs = fit.signed(np.ones(len(fit.weights)))
    costs, column = fit.weights / d[0], float(fit.E[0].sum())
    if costs.mean() * float(np.einsum("i,i", X.data, X.data)) / len(costs) > _EASY:
        return None
    z, slopes, rng = np.zeros(X.shape[1] + 1), np.zeros(len(costs)), np.random.default_rng(0)
    for _ in in_time(range(_MOST_PASSES)):
        gain = _pass(
            X.data, X.indices, X.indptr, column, signs, costs, rng.permutation(len(costs)), slopes, z
        )
        # The next pass would gain about a tenth of this one's.
        if gain <= 5 * (_WITH_INTERCEPT if column else tol) * float(costs @ slopes):
            break
    return z[: X.shape[1] + len(composite.cost)]


@compiled
def _pass(
    values: Array,
    columns: Array,
    starts: Array,
    column: float,
    signs: Array,
    costs: Array,
    order: Array,
    slopes: Array,
    z: Array,
) -> float:
    """Move each row's slope towards the loss's own, keeping z = Σ cost·sign·slope·x. Give about the dual's gain."""
    gain = 0.0
    for k in range(len(order)):
        j, ahead = order[k], order[min(k + _AHEAD, len(order) - 1)]
        for line in range(8):
            prefetch(values, starts[ahead] + 8 * line)
            prefetch(columns, starts[ahead] + 8 * line)
        first = np.uint64(starts[j])
        end = np.uint64(starts[j + 1])
        score = column * z[-1]
        square = column * column
        for p in range(first, end):
            score += values[p] * z[np.uint64(columns[p])]
            square += values[p] * values[p]
        wanted = 1 / (1 + np.exp(signs[j] * score))
        curvature = wanted * (1 - wanted)
        change = (wanted - slopes[j]) / (1 + costs[j] * square * curvature)
        slopes[j] += change
        gain += costs[j] * change * (wanted - slopes[j] + change) / (2 * curvature + 1e-3)
        step = costs[j] * signs[j] * change
        for p in range(first, end):
            z[np.uint64(columns[p])] += step * values[p]
        z[-1] += step * column
    return gain
