"""The three operations that cut a node of a hierarchy, compiled.

A node is the rows `members` of X, and a plane is coef·x = level. Lengths and right angles are those of the
space in which each column is multiplied by its `units`. No plane passes within rounding of a training row,
so a row takes the same side in prediction, in whatever order its sum is added up.
"""

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled

LEAF, SEPARATION, CUT_OFF, BISECTION = -1, 0, 1, 2


@compiled
def cut_layer(
    X: Array, y: Array, w: Array, units: Array, noise: Array, order: Array, spans: Array, limits: Array
) -> tuple[Array, Array, Array, Array]:
    """Cut each node `order[start:stop]`, and move its rows that are under the plane to its front.

    `noise` bounds the rounding that each column brings to a sum, and `limits` are the least weight of a side
    and the share that a cut-off must take. It gives each node's coef, level, operation and first upper row.
    """
    count = len(spans)
    coefs, levels = np.zeros((count, X.shape[1])), np.zeros(count)
    operations, middles = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for k in range(count):
        members = order[spans[k, 0] : spans[k, 1]]
        coef, level, heights, operations[k] = _cut(X, y, w, units, noise, members, limits[0], limits[1])
        for i in range(len(coef)):
            coefs[k, i] = coef[i]
        under = 0
        for j in range(len(members)):
            if heights[j] < level:
                members[under], members[j], under = members[j], members[under], under + 1
        levels[k], middles[k] = level, spans[k, 0] + under
    return coefs, levels, operations, middles


@compiled
def _cut(
    X: Array, y: Array, w: Array, units: Array, noise: Array, members: Array, least: float, share: float
) -> tuple[Array, float, Array, int]:
    """A node's plane, its rows' heights coef·x, and the operation that made it."""
    labels, weights = y[members], w[members]
    normal, _, rounding = _between(X, w, members, labels, units, noise)
    along = _heights(X, members, normal)
    gap, taken, separates = _cut_off(along, labels, weights, rounding, least)
    if separates:
        return normal, gap, along, SEPARATION
    if taken > 0 and taken >= share:
        return normal, gap, along, CUT_OFF
    for label in (True, False):  # the hierarchy's own class first
        own = members[labels == label]
        coef, level, rounding = _between(X, w, own, _halves(X, w, own, units), units, noise)
        heights = _heights(X, members, coef)
        level = _clear(heights, level, rounding)
        if _leaves_enough(heights, weights, level, least):
            return coef, level, heights, BISECTION
    if taken > 0:
        return normal, gap, along, CUT_OFF
    if least > 0:
        return normal, -np.inf, along, LEAF
    coef, level = _across_column(X, members)
    return coef, level, _heights(X, members, coef), BISECTION


@compiled
def _between(
    X: Array, w: Array, members: Array, sides: Array, units: Array, noise: Array
) -> tuple[Array, float, float]:
    """The normal plane midway between two parts' centres, and its rounding. Equal centres give coef = 0."""
    columns = X.shape[1]
    sums, totals = np.zeros((2, columns)), np.zeros(2)
    for j, row in enumerate(members):
        side, weight = int(sides[j]), w[row]
        totals[side] += weight
        for i in range(columns):
            sums[side, i] += weight * X[row, i]
    coef, square, blur, level, rounding = np.zeros(columns), 0.0, 0.0, 0.0, 1e-300
    if totals[0] == 0 or totals[1] == 0:
        return coef, level, rounding
    first, second = sums[0] / totals[0], sums[1] / totals[1]
    for i in range(columns):
        square += (units[i] * (second[i] - first[i])) ** 2
        blur += (units[i] * noise[i]) ** 2
    if blur < square < np.inf:
        for i in range(columns):
            coef[i] = units[i] * (second[i] - first[i]) / np.sqrt(square) * units[i]
            level += coef[i] * (first[i] + second[i]) / 2
            rounding += abs(coef[i]) * noise[i]
    return coef, level, rounding


@compiled
def _heights(X: Array, members: Array, coef: Array) -> Array:
    heights = np.empty(len(members))
    for j, row in enumerate(members):
        height = 0.0
        for i in range(len(coef)):
            height += coef[i] * X[row, i]
        heights[j] = height
    return heights


@compiled
def _cut_off(
    heights: Array, labels: Array, weights: Array, rounding: float, least: float
) -> tuple[float, float, bool]:
    """The cut-off that takes the largest share of a class: its level, that share, and whether it separates.

    The positive class's centre is the higher, but either class may reach beyond the other at either end.
    """
    ends, totals = np.full((2, 2), -np.inf), np.zeros(2)  # of each class, upward and downward
    for j, height in enumerate(heights):
        k = int(labels[j])
        ends[k, 0], ends[k, 1] = max(ends[k, 0], height), max(ends[k, 1], -height)
        totals[k] += weights[j]
    if -ends[1, 1] > ends[0, 0] + 2 * rounding and min(totals[0], totals[1]) >= least:
        return (ends[0, 0] - ends[1, 1]) / 2, 1.0, True
    level, best = 0.0, 0.0
    for end, sign in enumerate((1.0, -1.0)):
        k = int(ends[1, end] > ends[0, end])
        edge, nearest, taken = ends[1 - k, end], np.inf, 0.0
        for j, height in enumerate(heights):
            if sign * height > edge + 2 * rounding:
                nearest, taken = min(nearest, sign * height), taken + weights[j]
        middle = sign * (edge + nearest) / 2
        if (
            taken / totals[k] > best
            and _clear(heights, middle, rounding) == middle
            and _leaves_enough(heights, weights, middle, least)
        ):
            level, best = middle, taken / totals[k]
    return level, best, False


@compiled
def _halves(X: Array, w: Array, members: Array, units: Array) -> Array:
    """Which rows are nearer to the second of a far pair: the outermost row, and the farthest from that."""
    centre, total = np.zeros(X.shape[1]), 0.0
    for row in members:
        total += w[row]
        for i in range(len(centre)):
            centre[i] += w[row] * X[row, i]
    first = members[_squares(X, members, centre / total, units).argmax()]
    to_first = _squares(X, members, X[first], units)
    return _squares(X, members, X[members[to_first.argmax()]], units) < to_first


@compiled
def _squares(X: Array, members: Array, point: Array, units: Array) -> Array:
    squares = np.empty(len(members))
    for j, row in enumerate(members):
        square = 0.0
        for i in range(len(point)):
            square += (units[i] * (X[row, i] - point[i])) ** 2
        squares[j] = square
    return squares


@compiled
def _clear(heights: Array, level: float, rounding: float) -> float:
    """The level, lowered until no row is within rounding of it: a row on a plane goes above it."""
    step = 2 * rounding
    while step < np.inf:
        near = False
        for height in heights:
            near |= abs(height - level) < rounding
        if not near:
            break
        level, step = level - step, 2 * step
    return level


@compiled
def _leaves_enough(heights: Array, weights: Array, level: float, least: float) -> bool:
    sides = np.zeros(2)
    for j, height in enumerate(heights):
        sides[int(height >= level)] += weights[j]
    lighter = min(sides[0], sides[1])
    return lighter > 0 and lighter >= least


@compiled
def _across_column(X: Array, members: Array) -> tuple[Array, float]:
    """For rows that rounding blurs together: halve the widest column, which takes no arithmetic to test."""
    widest, bottom, top = 0, 0.0, 0.0
    for i in range(X.shape[1]):
        low, high = np.inf, -np.inf
        for row in members:
            low, high = min(low, X[row, i]), max(high, X[row, i])
        if high - low > top - bottom:
            widest, bottom, top = i, low, high
    coef, middle = np.zeros(X.shape[1]), (bottom + top) / 2
    coef[widest] = 1.0
    return coef, middle if middle > bottom else top
