"""The tuned solver for large sparse linear SVMs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from novikov_opt.engines.program import (
    bounded,
    candidate_at,
    is_capped,
    live_rows,
    program_of,
    refusal,
    start_of,
)
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import primal_of
from novikov_opt.numerics.arrays import Array, squared_norms
from novikov_opt.numerics.compiled import compiled, prefetch
from novikov_opt.solvers.protocol import Context, Solver


@dataclass(frozen=True)
class Coordinate(Solver):
    """Dual coordinate descent with shrinking, and an augmented Lagrangian for the free intercept.

    Attributes:
        passes: The most work that it may do, in passes over all the data.
    """

    passes: int = 20_000

    def refusal(self, model: Model) -> str | None:
        if reason := refusal(model):
            return reason
        svm = primal_of(model)
        if not isinstance(svm.space, FeatureSpace):
            return "it takes no kernel"
        terms = svm.space.regulariser
        return (
            None if terms.R is terms.D is None and terms.definite else "it needs a diagonal quadratic penalty"
        )

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        svm = primal_of(model)
        space = svm.space
        X = sparse.csr_array(live_rows(svm))
        scale = space.regulariser.diagonal**-0.5  # in a = scale·w, the penalty is ½‖w‖²
        if np.any(scale != 1):
            X = sparse.csr_array((X.data * scale[X.indices], X.indices, X.indptr), X.shape)
        norms, visits, count = squared_norms(X), 0, X.shape[0]
        # Under a small C the imbalance is small too, and must still move the intercept.
        stiffness = svm.intercept * (max(0.02 * norms.mean(), 0.3 / (svm.costs.mean() * count**0.5)) or 1.0)
        burst = count if context.stepping else int(min(3e7 / (X.nnz + 10 * count), 100) * count)
        for program in bounded(svm, program_of(svm, None), norms.max()):
            alpha = start_of(svm, program, context.start)
            alpha, w = (np.zeros(count), np.zeros(X.shape[1])) if alpha is None else (alpha, alpha @ X)
            # One line of `rows` has all that a visit needs, as visits are in random order.
            rows = np.column_stack(
                [program.target, program.low, program.high, program.curvature, norms, alpha]
            )
            alpha, order = rows[:, -1], np.arange(count)
            state, goal = np.array([0.0, np.inf, count, stiffness, 1.0]), 0.7 * context.tol
            while (turn := min(burst, self.passes * count - visits)) > 0 and goal > 1e-14:
                done, used = _sweeps(X.data, X.indices, X.indptr, rows, w, order, state, goal, turn, visits)
                visits += used
                report = (
                    {"claim": "solved"} if done else {"progress": np.log(state[4] + 1e-99) / np.log(goal)}
                )
                yield candidate_at(svm, scale * w, alpha, iterations=visits // count, **report)
                if done:
                    goal /= 4
                    if svm.hard and is_capped(program, alpha):
                        break
            else:
                return


@compiled
def _sweeps(
    values: Array,
    columns: Array,
    starts: Array,
    rows: Array,
    w: Array,
    order: Array,
    state: Array,
    goal: float,
    budget: int,
    seed: int,
) -> tuple[bool, int]:
    """Sweep until the gap seems under `goal` or `budget` rows were visited. Return which, and the visits."""

    def score(j: int) -> float:
        total = 0.0
        for p in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):  # unsigned: no test for negatives
            total += values[p] * w[np.uint64(columns[p])]
        return total

    def add(j: int, step: float) -> None:
        for p in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            w[np.uint64(columns[p])] += step * values[p]

    intercept, worst, active, stiffness, gap = state[0], state[1], int(state[2]), state[3], state[4]
    balance, visits, random = rows[:, 5].sum(), 0, np.uint64(seed + 1)
    recheck, done, size = gap / 1000, False, np.abs(rows[:, 5]).sum() + 1e-300
    since, anchor, margin = 0, intercept, 0.01
    while visits < budget and not done:
        for k in range(active - 1):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = k + np.int64(((random >> np.uint64(32)) * np.uint64(active - k)) >> np.uint64(32))
            order[k], order[other] = order[other], order[k]
        whole, kept, gap, top, bottom, up, down = active == len(order), 0, 0.0, 0.0, 0.0, 0, 0
        for k in range(active):
            j, ahead = order[k], order[min(k + 3, active - 1)]
            prefetch(rows, 6 * ahead + 2)  # in random order, most of the time would go in waiting for rows
            for line in range(8):
                prefetch(values, starts[ahead] + 8 * line)
                prefetch(columns, starts[ahead] + 8 * line)
            low, high, curvature, alpha = rows[j, 1], rows[j, 2], rows[j, 3], rows[j, 5]
            slope = rows[j, 0] - score(j) - intercept - stiffness * balance - curvature * alpha
            if (alpha == low and slope < -worst / 2) or (alpha == high and slope > worst / 2):
                continue  # shrunk: it is firmly at its bound
            order[k], order[kept] = order[kept], j
            kept += 1
            moved = min(max(alpha + slope / (rows[j, 4] + stiffness + curvature + 1e-300), low), high)
            if moved != alpha:
                add(j, moved - alpha)
                gap += slope * ((high if slope > 0 else low) - alpha)
                balance, rows[j, 5] = balance + moved - alpha, moved
                top, up = (slope, j) if slope > top else (top, up)
                bottom, down = (slope, j) if slope < bottom else (bottom, down)
        if top > 0 > bottom:  # two nearly equal rows trade weight very slowly, unless they move together
            before, trial = score(up) - score(down), abs(rows[up, 5]) + abs(rows[down, 5]) + 1e-300
            add(up, trial)
            add(down, -trial)
            bend = (score(up) - score(down) - before) / trial + rows[up, 3] + rows[down, 3]
            slope = (
                rows[up, 0]
                - rows[down, 0]
                - before
                - rows[up, 3] * rows[up, 5]
                + rows[down, 3] * rows[down, 5]
            )
            step = max(
                0.0, min(slope / max(bend, 1e-300), rows[up, 2] - rows[up, 5], rows[down, 5] - rows[down, 1])
            )
            add(up, step - trial)
            add(down, trial - step)
            rows[up, 5], rows[down, 5] = (
                min(rows[up, 5] + step, rows[up, 2]),
                max(rows[down, 5] - step, rows[down, 1]),
            )
        visits, active, worst = visits + active + 1, kept, max(top, -bottom)
        intercept += stiffness * balance
        size = np.abs(rows[:, 5]).sum() + 1e-300 if whole else size
        gap = min(gap / size, worst) + abs(balance * intercept) / size
        done = whole and gap <= goal
        if whole:
            since, anchor, margin = 0, intercept, max(worst, 0.01)
        since += active + 100
        # Shrunk rows come back in time, and at once if the intercept moves as far as they were from changing.
        if gap <= max(goal, recheck) or since > 10 * len(order) or abs(intercept - anchor) > margin:
            active, recheck = len(order), gap / 1000
    state[0], state[1], state[2], state[4] = intercept, worst, active, gap
    return done, visits
