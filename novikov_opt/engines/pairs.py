"""Platt's sequential minimal optimization, with the second-order choice of pairs of Fan, Chen and Lin (2005)."""

import numpy as np

from novikov_opt.engines.program import Program
from novikov_opt.engines.systems import Gram
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled
from novikov_opt.numerics.deadline import in_time

_PIECE = 1e8  # steps times rows, which take about a tenth of a second
_BARRED = -1e300  # added to the gradient of a row that cannot move that way


def by_pairs(
    program: Program[Gram], alpha: Array, gradient: Array, accuracy: float, limit: int
) -> int | None:
    """Level the gradient within each group, in place. Count the steps, or give None at the limit."""
    system, count = program.system, len(alpha)
    K, arrays = system.K, [gradient, alpha, program.low, program.high]
    group = system.group if system.size > 1 and system.group is not None else np.zeros(count, np.int64)
    if program.curvature.any():
        K = K + np.diag(program.curvature).astype(K.dtype)
    if not system.size:  # with no intercept, a dummy variable lets one multiplier move alone
        K, group = np.pad(K, (0, 1)), np.append(group, 0)
        arrays = [np.append(array, end) for array, end in zip(arrays, (0, 0, -np.inf, np.inf), strict=True)]
    steps, most = 0, int(_PIECE / count)
    for start in in_time(range(0, limit, most)):
        allowed = min(most, limit - start)
        steps += optimise_pairs(
            K, arrays[0], arrays[1], arrays[2], arrays[3], group, max(1, system.size), accuracy, allowed
        )
        if steps < start + allowed:
            break
    gradient[:], alpha[:] = arrays[0][:count], arrays[1][:count]
    return steps if steps < limit else None


@compiled
def optimise_pairs(
    K: Array,
    gradient: Array,
    alpha: Array,
    low: Array,
    high: Array,
    group: Array,
    groups: int,
    accuracy: float,
    limit: int,
) -> int:
    """Move weight between two rows of one group at a time. The groups take turns, until all are level.

    A loop that finds a largest value also finds its place by keeping that in the value's last bits, which lets
    the loop be vectorised.
    """
    size, place = len(alpha), np.int64(0xFFFF)
    diagonal = np.array([np.float64(K[k, k]) for k in range(size)])
    can_rise, can_fall = np.full((groups, size), _BARRED), np.full((groups, size), _BARRED)
    for k in range(size):
        can_rise[group[k], k] = 0.0 if alpha[k] < high[k] else _BARRED
        can_fall[group[k], k] = 0.0 if alpha[k] > low[k] else _BARRED
    tiny = 1e-12 * diagonal.max() + 1e-200
    i = j = np.int64(0)
    step, level_groups = 0.0, 0
    for count in range(limit):
        rising, falling = can_rise[count % groups], can_fall[count % groups]
        first, second, top = K[i], K[j], np.int64(-(2**63))
        for k in range(size):  # apply the last step, and find the steepest row that can rise
            gradient[k] -= step * (np.float64(first[k]) - np.float64(second[k]))
            bits = np.float64(gradient[k] + rising[k]).view(np.int64)
            top = max(top, ((bits ^ ((bits >> 63) & np.int64(2**63 - 1))) & ~place) | k)
        i, step = top & place, 0.0
        first, level, own = K[i], gradient[i] + rising[i], diagonal[i]
        top, spread = np.int64(0), np.int64(0)
        for k in range(size):  # find the partner with which a step gains the most
            fall = level - gradient[k] + falling[k]
            fall = fall if fall > 0 else 0.0
            bend = own + diagonal[k] - 2 * np.float64(first[k])
            gain = fall * fall / (bend if bend > tiny else tiny)
            top = max(top, (np.float64(gain).view(np.int64) & ~place) | k)
            spread = max(spread, np.float64(fall).view(np.int64))
        level_groups = level_groups + 1 if np.int64(spread).view(np.float64) <= accuracy else 0
        if level_groups == groups:
            return count
        if level_groups or count == limit - 1:
            continue
        j = top & place
        up, down = high[i] - alpha[i], alpha[j] - low[j]
        step = min((level - gradient[j]) / max(own + diagonal[j] - 2 * np.float64(first[j]), tiny), up, down)
        alpha[i] = high[i] if step == up else alpha[i] + step
        alpha[j] = low[j] if step == down else alpha[j] - step
        for row in (i, j):
            rising[row] = 0.0 if alpha[row] < high[row] else _BARRED
            falling[row] = 0.0 if alpha[row] > low[row] else _BARRED
    return limit
