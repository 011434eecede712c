"""Sequential minimal optimization on a Gram matrix that is held whole."""

import numpy as np

from novikov_opt.engines.program import Program
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled


def by_pairs(program: Program, alpha: Array, slopes: Array, accuracy: float, limit: int) -> int | None:
    """Level the slopes of a program on a Gram matrix, in place. Count the steps, or give None at the limit."""
    K, arrays = program.system.K, [slopes, alpha, program.low, program.high]
    if program.curvature.any():
        K = K + np.diag(program.curvature).astype(K.dtype)
    if not program.system.intercept:  # a row that is nowhere, and unbounded, takes up any imbalance
        K = np.pad(K, (0, 1))
        arrays = [np.append(array, end) for array, end in zip(arrays, (0, 0, -np.inf, np.inf), strict=True)]
    steps = _optimise(K, arrays[0], arrays[1], arrays[2], arrays[3], accuracy, limit)
    slopes[:], alpha[:] = arrays[0][: len(alpha)], arrays[1][: len(alpha)]
    return steps if steps < limit else None


@compiled
def _optimise(
    K: Array, slopes: Array, alpha: Array, low: Array, high: Array, accuracy: float, limit: int
) -> int:
    """Move weight between two rows at a time, chosen by second-order gain, until the slopes are level.

    `slopes` and `alpha` change in place, and the steps are counted. A loop that finds a largest value also
    finds its place by keeping that in the value's last bits, which lets the loop be vectorised.
    """
    size, place, barred = len(alpha), np.int64(0xFFFF), -1e300
    diagonal = np.array([np.float64(K[k, k]) for k in range(size)])
    rising = np.array([0.0 if alpha[k] < high[k] else barred for k in range(size)])
    falling = np.array([0.0 if alpha[k] > low[k] else barred for k in range(size)])
    tiny = 1e-12 * diagonal.max() + 1e-200
    i = j = np.int64(0)
    step = 0.0
    for count in range(limit + 1):
        first, second, top = K[i], K[j], np.int64(-(2**63))
        for k in range(size):
            slopes[k] -= step * (np.float64(first[k]) - np.float64(second[k]))
            bits = np.float64(slopes[k] + rising[k]).view(np.int64)
            top = max(top, ((bits ^ ((bits >> 63) & np.int64(2**63 - 1))) & ~place) | k)
        i = top & place
        first, level, own = K[i], slopes[i] + rising[i], diagonal[i]
        top, spread = np.int64(0), np.int64(0)
        for k in range(size):
            fall = level - slopes[k] + falling[k]
            fall = fall if fall > 0 else 0.0
            bend = own + diagonal[k] - 2 * np.float64(first[k])
            gain = fall * fall / (bend if bend > tiny else tiny)
            top = max(top, (np.float64(gain).view(np.int64) & ~place) | k)
            spread = max(spread, np.float64(fall).view(np.int64))
        if np.int64(spread).view(np.float64) <= accuracy or count == limit:
            return count
        j = top & place
        up, down = high[i] - alpha[i], alpha[j] - low[j]
        step = min((level - slopes[j]) / max(own + diagonal[j] - 2 * np.float64(first[j]), tiny), up, down)
        alpha[i] = high[i] if step == up else alpha[i] + step
        alpha[j] = low[j] if step == down else alpha[j] - step
        for row in (i, j):
            rising[row] = 0.0 if alpha[row] < high[row] else barred
            falling[row] = 0.0 if alpha[row] > low[row] else barred
    return limit
