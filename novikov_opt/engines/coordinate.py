"""Dual coordinate descent with shrinking (Hsieh and others, 2008), with an augmented Lagrangian for the intercept."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Composite, Point
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.reduction import Reduction
from novikov_opt.numerics.arrays import Array, squared_norms, stacked
from novikov_opt.numerics.compiled import compiled, prefetch

_FIRST_CAP = 1e4  # times 1/max‖x‖², the first stand-in for a hard margin's infinite C
_BURST, _MOST_PASSES_A_BURST = 3e7, 100  # values of X that one call goes through, which takes about 0.1 s

# One line of a table has all that a visit needs, as visits are in random order. These are its columns.
TARGET, LOW, HIGH, CURVATURE, NORM, ALPHA, SHIFTS = range(7)  # SHIFTS is 1 if a row takes the intercept

# What one call leaves for the next, so that it makes no difference where the calls end.
_STATE = np.dtype(
    [
        (name, float)
        for name in ("intercept", "imbalance", "violation", "gap", "recheck", "mass", "anchor", "margin")
    ]
    + [("active", np.int64), ("visits", np.int64), ("since_whole", np.int64), ("random", np.uint64)]
)


def coordinate_descent(reduction: Reduction, request: Request, passes: int) -> Iterator[Step]:
    """For piecewise terms beside a ridge, with at most the work of this many `passes` over the rows.

    Every other term is more rows, and so is a sum of squares.
    """
    composite, intercept = reduction.composite, reduction.has_intercept
    operators = [composite.live_rows(), *(block.A for block in composite.others)]
    copies = [len(part.pieces.target) // len(part.weights) for part in reduction.parts]
    blocks = [sparse.csr_array(A) for A, count in zip(operators, copies, strict=True) for _ in range(count)]
    R, scale = composite.quadratic.R, composite.diagonal**-0.5  # in a = scale·w, the ridge is ½‖w‖²
    X = stacked(blocks if R is None else [*blocks, sparse.csr_array(R)])
    squares = 0 if R is None else R.shape[0]
    if np.any(scale != 1):
        X = sparse.csr_array((X.data * scale[X.indices], X.indices, X.indptr), X.shape)
    norms, count, visits, reported = squared_norms(X), X.shape[0], 0, 0
    data = reduction.count  # the rows that take the intercept
    # Under a small C the imbalance is small too, and must still move the intercept.
    price = np.inf if composite.fit.term.is_constraint else composite.fit.weights.mean() / reduction.unit
    stiffness = intercept * (max(0.02 * norms[:data].mean(), 0.3 / (price * data**0.5)) or 1.0)
    burst = (
        count
        if request.stepping
        else int(min(_BURST / (X.nnz + 10 * count) + 1, _MOST_PASSES_A_BURST)) * count
    )
    for program in reduction.boxes(_FIRST_CAP / (norms.max() or 1.0)):
        alpha = reduction.start_alpha(program, request.start)
        alpha, w = (
            (np.zeros(count), np.zeros(X.shape[1]))
            if alpha is None
            else (alpha := np.pad(alpha, (0, squares)), alpha @ X)
        )
        pieces = np.column_stack([program.target, program.low, program.high, program.curvature])
        pieces = np.vstack([pieces, np.tile([0, -np.inf, np.inf, 1], (squares, 1))])
        table = np.column_stack([pieces, norms, alpha, np.arange(count) < data])
        alpha = table[: len(program), ALPHA]
        order = np.arange(count)
        state = np.zeros(1, _STATE)
        goal = 0.7 * request.tol
        state["imbalance"] = alpha[:data].sum() - reduction.groups[1].sum()
        for name, value in {
            "violation": np.inf,
            "gap": 1,
            "recheck": 1e-3,
            "active": count,
            "visits": visits,
        }.items():
            state[name] = value
        while visits < passes * count and goal > 1e-14:
            until, before = min(visits + burst, passes * count), visits
            done = _sweeps(X.data, X.indices, X.indptr, table, w, order, state, stiffness, goal, until)
            visits, point = int(state["visits"][0]), reduction.point(None, alpha)
            progress = None if done else float(np.log(state["gap"][0] + 1e-99) / np.log(goal))
            point = _at_corners(composite, point._replace(coef=reduction.unit * scale * w))
            yield Step(point, visits // count - reported, progress, (visits - before) / count)
            reported = visits // count
            if done:
                goal /= 4
                if reduction.is_capped(program, alpha):
                    break
        else:
            return


def _at_corners(composite: Composite, point: Point) -> Point:
    """A coefficient whose own term has its multiplier inside the box is put exactly at that term's corner."""
    assert point.coef is not None and point.duals is not None
    for block, own in zip(composite.blocks, point.duals[1:], strict=True):
        if own is not None and block.picks is not None and block.term.has_corner_at_zero:
            held = (block.pieces.low < own) & (own < block.pieces.high)
            point.coef[block.picks[held]] = (block.A.data * block.target)[held] + 0.0
    return point


@compiled
def _sweeps(
    values: Array,
    columns: Array,
    starts: Array,
    table: Array,
    w: Array,
    order: Array,
    states: Array,
    stiffness: float,
    goal: float,
    until: int,
) -> bool:
    """Sweep over the active rows until the gap seems under `goal`, or the visits reach `until`. Return which."""

    def score(j: int) -> float:
        total = 0.0
        for p in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):  # unsigned: no test for negatives
            total += values[p] * w[np.uint64(columns[p])]
        return total

    def add(j: int, step: float) -> None:
        for p in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            w[np.uint64(columns[p])] += step * values[p]

    state, done = states[0], False
    while state["visits"] < until and not done:
        active = state["active"]
        random = state["random"]
        intercept = state["intercept"]
        imbalance = state["imbalance"]
        for k in range(active - 1):  # shuffle
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = k + np.int64(((random >> np.uint64(32)) * np.uint64(active - k)) >> np.uint64(32))
            order[k], order[other] = order[other], order[k]
        firm, kept, gap, top, bottom, up, down = state["violation"] / 2, 0, 0.0, 0.0, 0.0, 0, 0
        for k in range(active):
            j, ahead = order[k], order[min(k + 3, active - 1)]
            # In random order, most of the time would go in waiting for rows.
            prefetch(table, 7 * ahead + HIGH)
            for line in range(8):
                prefetch(values, starts[ahead] + 8 * line)
                prefetch(columns, starts[ahead] + 8 * line)
            low, high, curvature, alpha = table[j, LOW], table[j, HIGH], table[j, CURVATURE], table[j, ALPHA]
            shifts = table[j, SHIFTS]
            slope = (
                table[j, TARGET] - score(j) - shifts * (intercept + stiffness * imbalance) - curvature * alpha
            )
            if (alpha == low and slope < -firm) or (alpha == high and slope > firm):
                continue  # shrinking: the row leaves the active set
            order[k], order[kept] = order[kept], j
            kept += 1
            moved = min(
                max(alpha + slope / (table[j, NORM] + shifts * stiffness + curvature + 1e-300), low), high
            )
            if moved != alpha:
                add(j, moved - alpha)
                room = (high if slope > 0 else low) - alpha
                gap += slope * (
                    room
                    if shifts
                    else moved - alpha
                    if curvature
                    else min(abs(room), abs(alpha) + abs(moved)) * np.sign(slope)
                )
                imbalance, table[j, ALPHA] = imbalance + shifts * (moved - alpha), moved
                top, up = (slope, j) if slope > top else (top, up)
                bottom, down = (slope, j) if slope < bottom else (bottom, down)
        # Two nearly equal rows trade weight very slowly, unless they move together.
        if top > 0 > bottom and table[up, SHIFTS] == table[down, SHIFTS]:
            rising, falling = table[up], table[down]
            before, trial = score(up) - score(down), abs(rising[ALPHA]) + abs(falling[ALPHA]) + 1e-300
            add(up, trial)
            add(down, -trial)
            bend = (score(up) - score(down) - before) / trial + rising[CURVATURE] + falling[CURVATURE]
            slope = rising[TARGET] - rising[CURVATURE] * rising[ALPHA] - before
            slope -= falling[TARGET] - falling[CURVATURE] * falling[ALPHA]
            room = min(rising[HIGH] - rising[ALPHA], falling[ALPHA] - falling[LOW])
            step = max(0.0, min(slope / max(bend, 1e-300), room))
            add(up, step - trial)
            add(down, trial - step)
            rising[ALPHA] = min(rising[ALPHA] + step, rising[HIGH])
            falling[ALPHA] = max(falling[ALPHA] - step, falling[LOW])

        whole = active == len(order)
        violation = max(top, -bottom)
        intercept = intercept + stiffness * imbalance
        if whole:
            state["mass"] = np.abs(table[:, ALPHA]).sum() + 1e-300
            state["since_whole"], state["anchor"], state["margin"] = 0, intercept, max(violation, 0.01)
        gap = min(gap / state["mass"], violation) + abs(imbalance * intercept) / state["mass"]
        done = whole and gap <= goal
        state["visits"] += active + 1
        state["since_whole"] += kept + 100
        state["active"], state["random"], state["violation"], state["gap"] = kept, random, violation, gap
        state["intercept"], state["imbalance"] = intercept, imbalance
        # Shrunk rows come back in time, and at once if the intercept moves as far as they were from changing.
        is_stale = (
            state["since_whole"] > 10 * len(order) or abs(intercept - state["anchor"]) > state["margin"]
        )
        if gap <= max(goal, state["recheck"]) or is_stale:
            state["active"], state["recheck"] = len(order), gap / 1000
    return done
