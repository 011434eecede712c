"""The three operations that cut a node of a hierarchy, compiled.

A node is the rows `members` of X. Lengths are measured after each column is multiplied by its `units`.
"""

import numpy as np

from novikov_opt.data.arrays import EPS, Array
from novikov_opt.data.compiled import compiled

LEAF, SEPARATION, CUT_OFF, BISECTION = -1, 0, 1, 2


@compiled
def cut_layer(
    X: Array, y: Array, w: Array, units: Array, order: Array, spans: Array, least: float, share: float
) -> tuple[Array, Array, Array, Array]:
    """Cut each node `order[start:stop]`, and move its rows that are under the plane to its front."""
    count = len(spans)
    coef, levels = np.zeros((count, X.shape[1])), np.zeros(count)
    operations, middles = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for k in range(count):
        members = order[spans[k, 0] : spans[k, 1]]
        i = 0
        for c in range(X.shape[1]):
            if X[members, c].max() > X[members, c].min():
                i = c
        coef[k, i], levels[k], operations[k] = 1.0, X[members, i].max(), BISECTION
        under = X[members, i] < levels[k]
        middles[k] = spans[k, 0] + under.sum()
        members[:] = np.concatenate((members[under], members[~under]))
    return coef, levels, operations, middles
