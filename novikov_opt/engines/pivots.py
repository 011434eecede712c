"""An active-set method on a Gram matrix. Its cost follows the number of rows that change place."""

import numpy as np

from novikov_opt.engines.program import Point, Program
from novikov_opt.numerics.arrays import Array, squared_norms
from novikov_opt.numerics.compiled import compiled


def by_pivots(program: Program, alpha: Array, work: float) -> Point | None:
    """The exact optimum from any α in the box, or None if that takes more than `work` multiplications."""
    system, alpha, low, high = program.system, alpha.copy(), program.low, program.high
    K, count = system.K, len(alpha)
    diagonal = (squared_norms(K) if system.factored else K.diagonal()) + program.curvature
    most = count if program.curvature.any() else min(count, K.shape[1] + 40)
    room = np.minimum(alpha - low, high - alpha)
    first = room.nonzero()[0]
    # As Σα is fixed, a constant added to K changes nothing, but it lets one more row be free.
    lift = float(np.sqrt(np.abs(diagonal)).sum() / count) ** 2 + 1e-100 if system.intercept else 0.0
    rows = np.array([program.target - system.offset, low, high, program.curvature, diagonal])
    first, U = first[np.argsort(-room[first])], np.empty((most + 4, most))
    across = np.ascontiguousarray(K.T if system.factored and K.shape[1] < 64 else K[:0])
    level = _pivot(
        K, across, system.factored, rows, alpha, first, U, lift, float(system.balance), float(work)
    )
    return None if np.isnan(level) else Point(np.array([level]), alpha)


@compiled
def _pivot(
    K: Array,
    across: Array,
    factored: bool,
    rows: Array,
    alpha: Array,
    first: Array,
    U: Array,
    lift: float,
    balance: float,
    work: float,
) -> float:
    """Return the level of the free rows' slopes, which is the intercept, or NaN.

    Newton steps on the free rows stop at the first bound that they meet, and that row leaves. After a whole
    step, the steepest other rows enter. UᵀU = K + lift on the free rows, Uᵀy = slopes and Uᵀw = 1.
    The last four rows of U hold y, w and room to work.
    """
    count, most, moves = len(alpha), U.shape[1], np.zeros(K.shape[1])
    slopes, low, high, curvature, diagonal = rows[0], rows[1], rows[2], rows[3], rows[4]  # slopes at α = 0
    y, w, step, column = U[most], U[most + 1], U[most + 2], U[most + 3]
    free, is_free, known, steep = np.zeros(most, np.int64), np.zeros(count), np.zeros(count), np.zeros(count)

    target = moves if factored else slopes
    size, level, moved, opening, scale = 0, 0.0, True, True, 0.0
    for j in range(count):
        scale += diagonal[j] / count
    while work > 0:
        short, mass = balance, 0.0
        for j in range(count):
            short, mass, steep[j] = short - alpha[j], mass + abs(alpha[j]), alpha[j] - known[j]
        for j in range(count):
            change = steep[j]
            if change:
                slopes[j], known[j] = slopes[j] - curvature[j] * change, alpha[j]
                _add_row(target, -change, K, j)
        for k in range(len(across)):  # with short rows, long columns make the better loop
            _add_row(slopes, moves[k], across, k)
        for j in range(count if factored and not len(across) else 0):
            slopes[j] += _row_dot(K, j, moves)
        for k in range(len(moves) if factored else 0):
            moves[k] = 0
        short = short if lift and abs(short) > 1e-14 * mass else 0.0
        for i in range(size):
            y[i] = slopes[free[i]]
        _forward(U, y, size)

        tolerance = 1e-11 + 2e-16 * scale * mass  # α cannot move by less than its rounding
        for j in range(count):
            slope = slopes[j] - level
            rises, falls = alpha[j] < high[j], alpha[j] > low[j]
            steep[j] = abs(slope) if ((slope > 0) & rises) | ((slope < 0) & falls) else 0.0
        for j in range(count if lift and not size else 0):  # the steepest row towards balance sets the level
            slope, rises, falls = slopes[j] - level, alpha[j] < high[j], alpha[j] > low[j]
            lead = 1e6 + (slope if short >= 0 else -slope)
            steep[j] = max(lead, 1.0) if (rises if short >= 0 else falls) else 0.0
        if steep[_steepest(steep)] <= tolerance and not short:
            return level if tolerance < 1e-4 else np.nan
        entrants = len(first) if opening and len(first) else 6 + size // 12 if moved and size else 1
        for entrant in range(entrants):
            j, least = 0, -np.inf
            if opening and len(first):  # dependent rows stay out, wherever they are in their boxes
                j, least = first[entrant], 1e-9
            else:
                j = _steepest(steep)
                if steep[j] <= tolerance:
                    break
            steep[j] = 0
            if is_free[j] or size == most:
                continue
            for i in range(size):
                column[i] = (_row_dot(K, free[i], K[j]) if factored else K[j, free[i]]) + lift
            if _enter(U, size, diagonal[j] + lift, slopes[j], least):
                free[size], is_free[j], size = j, 1, size + 1
                if U[size - 1, size - 1] ** 2 < 1e-10 * (diagonal[j] + lift):
                    break  # a second dependent row would leave U no digits

        moved, opening, work = False, False, work - count * ((len(moves) if factored else size) + 30)
        while size:
            level = (_dot(w[:size], y[:size]) - short) / _dot(w[:size], w[:size]) if lift else 0.0
            if lift and size == 1 and not short:
                break  # one row cannot move alone
            reach, place = 1.0, -1
            for i in range(size - 1, -1, -1):
                step[i] = (y[i] - level * w[i] - _dot(U[i, i + 1 : size], step[i + 1 : size])) / U[i, i]
                room = (high[free[i]] if step[i] > 0 else low[free[i]]) - alpha[free[i]]
                if abs(room) < reach * abs(step[i]):
                    reach, place = room / step[i], i
            for i in range(size):
                j = free[i]
                alpha[j] = min(max(alpha[j] + (2 if i == place else 1) * reach * step[i], low[j]), high[j])
                y[i] -= reach * (y[i] - level * w[i])
            short, moved, work = short * (1 - reach), moved or reach > 0, work - 2 * size * size - 500
            if place < 0:
                break
            is_free[free[place]], size = 0, size - 1
            _leave(U, size, place)
            for i in range(place, size):
                free[i] = free[i + 1]
    return np.nan


@compiled
def _enter(U: Array, size: int, own: float, slope: float, least: float) -> bool:
    """Grow U by the column in its last row, unless less than the share `least` of that row is new."""
    y, w, column = U[-4], U[-3], U[-1]
    _forward(U, column, size)
    part = column[:size]
    pivot = own - _dot(part, part)
    if pivot < least * own:
        return False
    for i in range(size):
        U[i, size] = part[i]
    U[size, size] = root = np.sqrt(max(pivot, 1e-13 * own, 1e-200))  # a dependent row will push another out
    y[size], w[size] = (slope - _dot(part, y[:size])) / root, (1 - _dot(part, w[:size])) / root
    return True


@compiled
def _leave(U: Array, size: int, place: int) -> None:
    """Drop a column of U, which leaves `size`, and rotate it to a triangle again."""
    y, w, spare = U[-4], U[-3], U[-1]
    for i in range(place + 1):
        line = U[i, place : size + 1]
        for k in range(len(line) - 1):
            line[k] = line[k + 1]
    for i in range(place, size):
        upper, lower = U[i, i : size + 1], U[i + 1, i + 1 : size + 1]
        length = np.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        c, s = upper[0] / length, lower[0] / length
        for k in range(len(lower)):
            upper[k], spare[k] = c * upper[k] + s * lower[k], c * lower[k] - s * upper[k]
        for k in range(len(lower) - 1):
            lower[k] = spare[k + 1]
        y[i], y[i + 1] = c * y[i] + s * y[i + 1], c * y[i + 1] - s * y[i]
        w[i], w[i + 1] = c * w[i] + s * w[i + 1], c * w[i + 1] - s * w[i]


@compiled
def _forward(U: Array, v: Array, size: int) -> None:
    """v ← U⁻ᵀv."""
    for i in range(size):
        v[i] = value = v[i] / U[i, i]
        for k in range(np.uint64(i + 1), np.uint64(size)):  # unsigned: no test for negative indices
            v[k] -= value * U[i, k]


@compiled
def _steepest(values: Array) -> int:
    """The place of the largest magnitude. Kept in the value's last bits, it is found by a vector loop."""
    top = np.int64(0)
    for k in range(len(values)):
        top = max(top, (np.float64(values[k]).view(np.int64) & 0x7FFFFFFFFFFF0000) | k)
    return int(top & 0xFFFF)


@compiled
def _add_row(v: Array, multiple: float, M: Array, j: int) -> None:
    for k in range(len(v)):
        v[k] += multiple * M[np.uint64(j), k]


@compiled
def _row_dot(M: Array, j: int, v: Array) -> float:
    total = 0.0
    for k in range(len(v)):
        total += M[np.uint64(j), k] * v[k]
    return total


@compiled
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total
