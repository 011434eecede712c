"""A primal active-set method on a Gram matrix, with an updated Cholesky factor of the free rows.

Its cost follows the number of rows that change place.
"""

from typing import NamedTuple

import numpy as np

from novikov_opt.engines.program import Iterate, Program
from novikov_opt.engines.systems import Gram
from novikov_opt.numerics.arrays import Array, squared_norms
from novikov_opt.numerics.compiled import compiled, or_in_numpy, sooner

_SHORT_ROWS = 64  # under this length, a loop down the columns of V is the quicker
_SPARE = 40  # free rows beyond the rank that ties may bring
_STIFFNESS = 30  # of the penalty that holds a second intercept's balance, beside the mean K(x, x)
_ROUNDS_A_ROW = 4  # more than this, and the pivots are cycling
_MOST_TRACED = 300
NO_TRACE = np.empty((0, 0))


class Pivoted(NamedTuple):
    """The optimum or None, how many rounds of pivots were made, and if asked for, α after each of them."""

    point: Iterate | None
    rounds: int
    trace: Array


def by_pivots(program: Program[Gram], alpha: Array, work: float, traced: bool = False) -> Pivoted:
    """The exact optimum from any α in the box, unless that takes more than `work` multiplications."""
    if program.system.size > 1:
        return _with_two_levels(program, alpha, work)
    system, alpha, low, high = program.system, alpha.copy(), program.low, program.high
    K, count = system.K, len(alpha)
    diagonal = (squared_norms(K) if system.factored else K.diagonal()) + program.curvature
    most = count if program.curvature.any() else min(count, K.shape[1] + _SPARE)
    room = np.minimum(alpha - low, high - alpha)
    first = room.nonzero()[0]
    # As Σα is fixed, a constant added to K changes nothing, but it lets one more row be free.
    lift = float(np.sqrt(np.abs(diagonal)).sum() / count) ** 2 + 1e-100 if system.size else 0.0
    across = np.ascontiguousarray(K.T if system.factored and K.shape[1] < _SHORT_ROWS else K[:0])
    trace = np.empty((_MOST_TRACED, count)) if traced else NO_TRACE
    level, rounds = sooner(_pivot, count * (500 + 30 * most))(
        K,
        across,
        system.factored,
        program.target - system.offset,
        low,
        high,
        program.curvature,
        diagonal,
        alpha,
        first[np.argsort(-room[first], kind="stable")],
        np.empty((most + 4, most)),
        lift,
        float(system.total.sum()),
        float(work),
        trace,
    )
    return Pivoted(
        None if np.isnan(level) else Iterate(np.full(system.size, level), alpha), rounds, trace[:rounds]
    )


def _with_two_levels(program: Program[Gram], alpha: Array, work: float) -> Pivoted:
    """Pivots keep the sum of all α. The difference of the two groups' sums is met by the method of multipliers."""
    system, price, rounds = program.system, 0.0, 0
    side, wanted = system.members[1] - system.members[0], system.total[1] - system.total[0]
    stiffness = _STIFFNESS * (system.K.diagonal().mean() or 1.0)
    K = system.K + stiffness * np.outer(side, side)
    for _ in range(30):
        gram = Gram(K, system.total.sum(keepdims=True), system.offset + (price - stiffness * wanted) * side)
        found, more, _ = by_pivots(program.on(gram), alpha, work)
        if found is None:
            break
        alpha, rounds, excess = found.alpha, rounds + more, side @ found.alpha - wanted
        price += stiffness * excess
        if abs(excess) <= 1e-13 * np.abs(alpha).sum():
            return Pivoted(Iterate(found.z + np.array([-price, price]), alpha), rounds, NO_TRACE)
    return Pivoted(None, rounds, NO_TRACE)


@compiled
def _pivot(
    K: Array,
    across: Array,
    factored: bool,
    gradient: Array,
    low: Array,
    high: Array,
    curvature: Array,
    diagonal: Array,
    alpha: Array,
    first: Array,
    U: Array,
    lift: float,
    total: float,
    work: float,
    trace: Array,
) -> tuple[float, int]:
    """Return the level of the free rows' gradient, which is the intercept, or NaN; and the count of rounds.

    In each round the steepest rows enter. Newton steps on the free rows follow, each stopped by the first bound
    that it meets, whose row then leaves. `gradient` comes in as that at α = 0.

    UᵀU = K + lift on the free rows, Uᵀy = gradient and Uᵀw = 1. U's last four rows hold y, w and room to work.
    """
    count, most, moves = len(alpha), U.shape[1], np.zeros(K.shape[1])
    y, w, step, column = U[most], U[most + 1], U[most + 2], U[most + 3]
    free, is_free, known, steep = np.zeros(most, np.int64), np.zeros(count), np.zeros(count), np.zeros(count)
    # Rows that may have moved.
    every = np.arange(max(count, len(across)))
    touched = np.arange(count)
    touches = count
    ones, updated = np.ones(count), moves if factored else gradient
    size, level, moved, rounds, scale = 0, 0.0, True, 0, diagonal.mean()
    while work > 0 and rounds < _ROUNDS_A_ROW * (count + 10):
        # Bring the gradient up to date with the α that changed.
        deficit, mass, changes = total - _dot(alpha, ones), _magnitude(alpha), 0
        for j in touched[:touches]:
            if alpha[j] != known[j]:
                touched[changes], steep[changes] = j, known[j] - alpha[j]
                gradient[j], known[j] = gradient[j] + curvature[j] * steep[changes], alpha[j]
                changes += 1
        _add_rows(updated, K, touched[:changes], steep)
        _add_rows(gradient, across, every[: len(across)], moves)
        for j in range(count if factored and not len(across) else 0):
            gradient[j] += _row_dot(K, j, moves)
        for k in range(len(moves) if factored else 0):
            moves[k] = 0
        deficit = deficit if lift and abs(deficit) > 1e-14 * mass else 0.0
        for i in range(size):
            y[i] = gradient[free[i]]
        _forward(U, y, size)

        # Price the rows, and let the steepest enter.
        tolerance = 1e-11 + 2e-16 * scale * mass  # α cannot move by less than its rounding
        for j in range(count):
            slope, rises, falls = gradient[j] - level, alpha[j] < high[j], alpha[j] > low[j]
            steep[j] = abs(slope) if ((slope > 0) & rises) | ((slope < 0) & falls) else 0.0
        for j in range(count if lift and not size else 0):  # the steepest row towards balance sets the level
            slope, rises, falls = gradient[j] - level, alpha[j] < high[j], alpha[j] > low[j]
            lead = 1e6 + (slope if deficit >= 0 else -slope)
            steep[j] = max(lead, 1.0) if (rises if deficit >= 0 else falls) else 0.0
        if steep[_steepest(steep)] <= tolerance and not deficit:
            return level if tolerance < 1e-4 else np.nan, rounds
        is_warm = not rounds and len(first) > 0
        for entrant in range(len(first) if is_warm else 6 + size // 12 if moved and size else 1):
            # A start's dependent rows stay out, wherever they are in their boxes.
            j = first[entrant] if is_warm else _steepest(steep)
            if steep[j] <= tolerance and not is_warm:
                break
            steep[j] = 0
            if is_free[j] or size == most:
                continue
            for i in range(size):
                column[i] = (_row_dot(K, free[i], K[j]) if factored else K[j, free[i]]) + lift
            if _enter(U, size, diagonal[j] + lift, gradient[j], 1e-9 if is_warm else -np.inf):
                free[size], is_free[j], size = j, 1, size + 1
                if U[size - 1, size - 1] ** 2 < 1e-10 * (diagonal[j] + lift):
                    break  # a second dependent row would leave U no digits

        # Step until no bound is in the way.
        touches = size
        for i in range(size):
            touched[i] = free[i]
        moved, work = False, work - count * ((len(moves) if factored else size) + 30)
        while size:
            level = (_dot(w[:size], y[:size]) - deficit) / _dot(w[:size], w[:size]) if lift else 0.0
            if lift and size == 1 and not deficit:
                break  # one row cannot move alone
            length, blocking = 1.0, -1
            for i in range(size - 1, -1, -1):
                step[i] = (y[i] - level * w[i] - _dot(U[i, i + 1 : size], step[i + 1 : size])) / U[i, i]
                room = (high[free[i]] if step[i] > 0 else low[free[i]]) - alpha[free[i]]
                if abs(room) < length * abs(step[i]):
                    length, blocking = room / step[i], i
            # The blocking row overshoots, so that the clip puts it exactly at its bound.
            for i in range(size):
                j = free[i]
                alpha[j] = min(
                    max(alpha[j] + (2 if i == blocking else 1) * length * step[i], low[j]), high[j]
                )
                y[i] -= length * (y[i] - level * w[i])
            deficit, moved, work = deficit * (1 - length), moved or length > 0, work - 2 * size * size - 500
            if blocking < 0:
                break
            is_free[free[blocking]], size = 0, size - 1
            _leave(U, size, blocking)
            for i in range(blocking, size):
                free[i] = free[i + 1]
        for j in range(count if rounds < len(trace) else 0):
            trace[rounds, j] = alpha[j]
        rounds += 1
    return np.nan, rounds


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


@or_in_numpy(lambda values: len(values) - 1 - int((values.view(np.int64) >> 16)[::-1].argmax()))
def _steepest(values: Array) -> int:
    """The place of the largest magnitude. Kept in the value's last bits, it is found by a vector loop."""
    top = np.int64(0)
    for k in range(len(values)):
        top = max(top, (np.float64(values[k]).view(np.int64) & 0x7FFFFFFFFFFF0000) | k)
    return int(top & 0xFFFF)


@or_in_numpy(
    lambda v, M, rows, multiples: np.add(v, multiples[: len(rows)] @ M[rows], out=v) if len(rows) else v
)
def _add_rows(v: Array, M: Array, rows: Array, multiples: Array) -> None:
    """Add multiples of some rows of M to v. Four at a time spare most of the loads and stores of v."""
    whole = len(rows) - len(rows) % 4
    for i in range(0, whole, 4):
        a, b, c, d = M[rows[i]], M[rows[i + 1]], M[rows[i + 2]], M[rows[i + 3]]
        s, t, u, w = multiples[i], multiples[i + 1], multiples[i + 2], multiples[i + 3]
        for k in range(len(v)):
            v[k] += s * a[k] + t * b[k] + u * c[k] + w * d[k]
    for i in range(whole, len(rows)):
        a, s = M[rows[i]], multiples[i]
        for k in range(len(v)):
            v[k] += s * a[k]


@or_in_numpy(lambda M, j, v: M[j] @ v)
def _row_dot(M: Array, j: int, v: Array) -> float:
    total = 0.0
    for k in range(len(v)):
        total += M[np.uint64(j), k] * v[k]
    return total


@or_in_numpy(lambda v: np.abs(v).sum())
def _magnitude(v: Array) -> float:
    total = 0.0
    for k in range(len(v)):
        total += abs(v[k])
    return total


@or_in_numpy(np.dot)
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total
