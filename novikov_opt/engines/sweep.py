"""One program on a kernel matrix that is held whole, at several values of C, in a single compiled call.

It is decomposition: pairs solve a gathered working set, and the scores of all the rows then follow. Each C starts
from the multipliers of the one before. A row that is held out has the box {0}.
"""

from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.engines.pairs import optimise_pairs
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled

_ENTRANTS = 48  # the most violating rows on each side that join a working set, at the least
_MOST_FREE = 3000  # free rows that a working set takes all of
_AT_BOUND = 1e-9  # a multiplier within this share of the largest from its bound is off it only by rounding
_RANKS = 32  # into which the violations on each side are sorted
_SLACK = 0.03  # a working set is solved to this share of the spread that it found
_MOST_STEPS = 300  # for each row, after which the kernel is taken to be too ill-conditioned for pairs
MOSTLY_BOUND = 0.6  # if this share of the support is at its bounds, the multipliers grow with C


class Swept(NamedTuple):
    """For each C: the signed multipliers of the rows, the intercept, and the steps taken, or −1 if it gave up."""

    alpha: Array
    intercept: Array
    steps: Array


def sweep(
    K: Array, spans: Array, rows: Rows, Cs: Array, accuracy: Array, start: Array | None = None
) -> Swept:
    """Level the gradient to within `accuracy`, at each of the rising `Cs`.

    Args:
        K: A kernel matrix.
        spans: The first and the end of each run of K's rows that the program has.
        rows: The program at C = 1, once for each of those rows, or with a tube twice. If its box and curvature
            have a line for each of several folds, then so have the `accuracy` and the results.
        Cs: The multiples of its box.
        accuracy: For each C, in units of the scores.
        start: Multipliers to begin from at each C, in place of the last C's.
    """
    width, count, folds = int((spans[:, 1] - spans[:, 0]).sum()), len(rows.target), rows.low.shape[:-1]
    alpha = np.zeros((*folds, len(Cs), count // width, width))
    if start is not None:
        alpha[:] = start[:, None]
    intercept, steps = np.zeros((*folds, len(Cs))), np.zeros((*folds, len(Cs)), np.int64)
    index = np.concatenate([np.arange(*span, dtype=np.uint32) for span in spans.tolist()] * (count // width))
    low, high, curvature = (own.reshape(-1, count) for own in rows[1:])
    alphas = alpha.reshape(-1, len(Cs), count)
    by_C = (own.reshape(-1, len(Cs)) for own in (accuracy, intercept, steps))
    _by_folds(K, spans, index, rows.target, low, high, curvature, Cs, start is not None, alphas, *by_C)
    return Swept(alpha[..., 0, :] if count == width else alpha.sum(-2), intercept, steps)


@compiled
def _by_folds(
    K: Array,
    spans: Array,
    index: Array,
    target: Array,
    low: Array,
    high: Array,
    curvature: Array,
    Cs: Array,
    is_started: bool,
    alphas: Array,
    accuracies: Array,
    intercepts: Array,
    steps: Array,
) -> None:
    for k in range(len(low)):
        box, results = (low[k], high[k], curvature[k]), (alphas[k], intercepts[k], steps[k])
        sweep_in_place(K, spans, index, target, *box, Cs, accuracies[k], is_started, *results)


@compiled
def sweep_in_place(
    K: Array,
    spans: Array,
    index: Array,
    target: Array,
    unit_low: Array,
    unit_high: Array,
    unit_curvature: Array,
    Cs: Array,
    accuracies: Array,
    is_started: bool,
    alphas: Array,
    intercepts: Array,
    steps: Array,
) -> None:
    """The loop of `sweep`. It fills its last three arguments, and starts from `alphas` if it `is_started`."""
    count, width = len(target), (spans[:, 1].sum() - spans[:, 0].sum())
    scores = np.zeros(width)
    alpha = np.zeros(count)
    gradient = np.empty(count)
    low = np.empty(count)
    high = np.empty(count)
    chosen, change = np.empty(count, np.int64), np.empty(count)
    for c in range(len(Cs)):
        C, accuracy, bound, support = Cs[c], accuracies[c], 0, 0
        for k in range(count):
            bound += alpha[k] != 0 and (alpha[k] == low[k] or alpha[k] == high[k])
            support += alpha[k] != 0
        growth = C / Cs[c - 1] if bound > MOSTLY_BOUND * support else 1.0
        for k in range(count):
            is_bound = growth > 1 and alpha[k] != 0 and (alpha[k] == low[k] or alpha[k] == high[k])
            low[k], high[k] = C * unit_low[k], C * unit_high[k]
            alpha[k] = (high[k] if alpha[k] > 0 else low[k]) if is_bound else growth * alpha[k]
        scores *= 0.0 if is_started else growth
        if is_started:
            _balance(alpha, alphas[c], low, high)
            add_rows(scores, K, spans, index, alpha)
        while True:
            top, bottom, free = -np.inf, np.inf, 0
            for copy in range(0, count, width):
                for p in range(width):
                    k = copy + p
                    gradient[k] = target[k] - scores[p] - unit_curvature[k] / C * alpha[k]
            for k in range(count):
                top = max(top, gradient[k] if alpha[k] < high[k] else -np.inf)
                bottom = min(bottom, gradient[k] if alpha[k] > low[k] else np.inf)
                free += (low[k] < alpha[k]) & (alpha[k] < high[k])
            if top - bottom <= accuracy or steps[c] < 0:
                break
            size = _working_set(chosen, gradient, alpha, low, high, top, bottom, free)
            rows, slopes, group = np.empty(size, np.uint32), np.empty(size), np.zeros(size, np.int64)
            moved, least, most = np.empty(size), np.empty(size), np.empty(size)
            for i in range(size):  # values near zero are told apart best, so the level is taken off
                k = chosen[i]
                rows[i], slopes[i] = index[k], gradient[k] - (top + bottom) / 2
                moved[i], least[i], most[i] = alpha[k], low[k], high[k]
            part = gathered(K, rows, rows)
            for i in range(size):
                part[i, i] += unit_curvature[chosen[i]] / C
            goal = max(0.7 * accuracy, _SLACK * min(top - bottom, 2.0))
            taken = optimise_pairs(part, slopes, moved, least, most, group, 1, goal, 20 * size + 1000)
            for i in range(size):
                change[i], alpha[chosen[i]] = moved[i] - alpha[chosen[i]], moved[i]
            add_rows(scores, K, spans, rows, change)
            steps[c] = steps[c] + taken if taken and steps[c] < _MOST_STEPS * (count + 300) else -1
        intercepts[c] = intercept_of(gradient, alpha, low, high)
        for k in range(count):
            alphas[c, k] = alpha[k]


@compiled
def _working_set(
    chosen: Array,
    gradient: Array,
    alpha: Array,
    low: Array,
    high: Array,
    top: float,
    bottom: float,
    free: int,
) -> int:
    """List the free rows if they are few enough, and the steepest others that can rise and fall. Count them all."""
    takes_free = free <= _MOST_FREE
    each = _ENTRANTS + free // 4 if takes_free else _MOST_FREE // 3
    # A row's rank says how far its gradient is from the other side's extreme. Ranks above a cut are taken.
    ranks = np.zeros(len(alpha), np.int64)
    tally = np.zeros(2 * _RANKS + 1, np.int64)
    scale = _RANKS / (top - bottom)
    for k in range(len(alpha)):
        up = (gradient[k] - bottom) * scale if alpha[k] < high[k] else 0.0
        down = (top - gradient[k]) * scale if alpha[k] > low[k] else 0.0
        rank = min(int(np.ceil(max(up, down, 0.0))), _RANKS)
        ranks[k] = 0 if takes_free and low[k] < alpha[k] < high[k] else rank if up > down else -rank
        tally[_RANKS + ranks[k]] += 1
    shares = np.zeros(2 * _RANKS + 1)  # of the rows of each rank
    for side in (-1, 1):
        room = each
        for rank in range(_RANKS, 0, -1):
            place = _RANKS + side * rank
            shares[place] = min(1.0, room / max(tally[place], 1))
            room = max(0, room - tally[place])
    size, owed = 0, np.full(2 * _RANKS + 1, 0.5)
    for k in range(len(alpha)):  # of a rank that is cut, rows are taken at even intervals
        place = _RANKS + ranks[k]
        owed[place] += shares[place]
        if owed[place] >= 1 or (takes_free and low[k] < alpha[k] < high[k]):
            chosen[size], size, owed[place] = k, size + 1, owed[place] - (owed[place] >= 1)
    return size


@compiled
def intercept_of(gradient: Array, alpha: Array, low: Array, high: Array) -> float:
    """The free rows' level. With none, a whole interval is optimal, and this is its middle."""
    hair, top, bottom, free, level = _AT_BOUND * max(alpha.max(), -alpha.min()), -np.inf, np.inf, 0, 0.0
    for k in range(len(alpha)):
        can_rise, can_fall = alpha[k] < high[k] - hair, alpha[k] > low[k] + hair
        top = max(top, gradient[k] if can_rise else top)
        bottom = min(bottom, gradient[k] if can_fall else bottom)
        free, level = free + (can_rise & can_fall), level + (can_rise & can_fall) * gradient[k]
    return level / free if free else (top + bottom) / 2


@compiled
def gathered(K: Array, rows: Array, columns: Array) -> Array:
    part = np.empty((len(rows), len(columns)), K.dtype)
    for i in range(len(rows)):
        line, own = K[rows[i]], part[i]
        for k in range(len(columns)):
            own[k] = line[columns[k]]
    return part


@compiled
def add_rows(scores: Array, K: Array, spans: Array, rows: Array, change: Array) -> None:
    """Add change @ K[rows] on the spans. Four rows at a time keep more of memory's channels busy."""
    used, amounts, count = np.zeros(len(rows) + 3, np.int64), np.zeros(len(rows) + 3), 0
    for j in range(len(rows)):
        if change[j]:
            used[count], amounts[count], count = rows[j], change[j], count + 1
    offset = 0
    for span in range(len(spans)):
        first, end = spans[span, 0], spans[span, 1]
        own, offset = scores[offset : offset + end - first], offset + end - first
        for j in range(0, count, 4):
            a = K[used[j]][first:]
            b = K[used[j + 1]][first:]
            c = K[used[j + 2]][first:]
            d = K[used[j + 3]][first:]
            s, t, u, v = amounts[j], amounts[j + 1], amounts[j + 2], amounts[j + 3]
            for p in range(len(own)):
                own[p] += s * a[p] + t * b[p] + u * c[p] + v * d[p]


@compiled
def _balance(alpha: Array, start: Array, low: Array, high: Array) -> None:
    """The start within the box, with a sum of zero. Free rows give way first, so that the rest stay at their bounds."""
    excess = 0.0
    for k in range(len(alpha)):
        alpha[k] = min(max(start[k], low[k]), high[k])
        excess += alpha[k]
    for free_only in (True, False):
        for k in range(len(alpha)):
            if alpha[k] * excess > 0 and (low[k] < alpha[k] < high[k] or not free_only):
                step = np.sign(excess) * min(abs(excess), abs(alpha[k]))
                alpha[k], excess = alpha[k] - step, excess - step
