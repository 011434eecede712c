"""Platt's sequential minimal optimization, with the second-order choice of pairs of Fan, Chen and Lin (2005)."""

import numpy as np

from novikov_opt.engines.program import Program
from novikov_opt.engines.systems import Gram
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled, ranked
from novikov_opt.numerics.deadline import in_time

_PIECE = 1e8  # steps times rows, which take about a tenth of a second
_BARRED = -np.inf  # added to the gradient of a row that cannot move that way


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

    The slopes are the gradient in K's precision. They are in units of the `accuracy`, so that float32 can hold them.
    """
    size, real = len(alpha), K.dtype.type
    zero, steepest, place = real(0), np.finfo(real).max ** 0.5, 2 ** int(np.log2(size + 1) + 1) - 1
    diagonal, slopes = np.empty(size, real), np.empty(size, real)
    can_rise, can_fall = np.full((groups, size), real(_BARRED)), np.full((groups, size), real(_BARRED))
    for k in range(size):
        diagonal[k], slopes[k] = K[k, k], min(max(gradient[k] / accuracy, -steepest), steepest)
        can_rise[group[k], k] = 0.0 if alpha[k] < high[k] else _BARRED
        can_fall[group[k], k] = 0.0 if alpha[k] > low[k] else _BARRED
    before, tiny = slopes.copy(), real(max(1e-12 * diagonal.max() + 1e-200, np.finfo(real).tiny))
    lowest, level_enough = ranked(real(_BARRED), 0, place), ranked(real(1), 0, 0)
    i = j = np.int64(0)
    step, level_groups, taken = 0.0, 0, limit
    for count in range(limit):
        rising, falling = can_rise[count % groups], can_fall[count % groups]
        first, second, top, last = K[i], K[j], lowest, real(min(step / accuracy, np.finfo(real).max))
        for k in range(size):  # apply the last step, and find the steepest row that can rise
            slopes[k] -= last * (first[k] - second[k])
            top = max(top, ranked(slopes[k] + rising[k], k, place))
        i, step = top & place, 0.0
        first, level, own = K[i], slopes[i] + rising[i], diagonal[i]
        top = spread = lowest
        for k in range(size):  # find the partner with which a step gains the most
            fall = level - slopes[k] + falling[k]
            fall = fall if fall > 0 else zero
            bend = own + diagonal[k] - real(2) * first[k]
            gain = fall * fall / (bend if bend > tiny else tiny)
            # Neither is negative, and saying so spares the work on their signs.
            top, spread = max(top, ranked(abs(gain), k, place)), max(spread, ranked(abs(fall), 0, 0))
        level_groups = level_groups + 1 if spread <= level_enough else 0
        if level_groups == groups:
            taken = count
            break
        if level_groups or count == limit - 1:
            continue
        j = top & place
        up, down = high[i] - alpha[i], alpha[j] - low[j]
        curvature = max(np.float64(own) + diagonal[j] - 2 * np.float64(first[j]), tiny)
        step = min(accuracy * np.float64(level - slopes[j]) / curvature, up, down)
        alpha[i] = high[i] if step == up else alpha[i] + step
        alpha[j] = low[j] if step == down else alpha[j] - step
        for row in (i, j):
            rising[row] = 0.0 if alpha[row] < high[row] else _BARRED
            falling[row] = 0.0 if alpha[row] > low[row] else _BARRED
    for k in range(size):
        gradient[k] += accuracy * (np.float64(slopes[k]) - np.float64(before[k]))
    return taken
