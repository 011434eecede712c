"""The tuned solver for large sparse linear SVMs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from novikov_opt.data.arrays import Array, squared_norms
from novikov_opt.data.compiled import compiled
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import primal_of
from novikov_opt.solvers.numerics.program import (
    bounded,
    candidate_at,
    is_capped,
    program_of,
    refusal,
    start_of,
)
from novikov_opt.solvers.protocol import Context, Solver


@dataclass(frozen=True)
class Coordinate(Solver):
    """Dual coordinate descent with shrinking, and an augmented Lagrangian for the free intercept.

    Attributes:
        passes: The most work that it may do, in passes over all the data.
    """

    passes: int = 20_000

    def refusal(self, model: Model) -> str | None:
        if (reason := refusal(model)) or (svm := primal_of(model)) is None:
            return reason
        if not isinstance(svm.space, FeatureSpace):
            return "it takes no kernel"
        terms = svm.space.regulariser
        return (
            None if terms.R is terms.D is None and terms.definite else "it needs a diagonal quadratic penalty"
        )

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        svm = primal_of(model)
        assert svm is not None and isinstance(space := svm.space, FeatureSpace)
        X = sparse.csr_array(space.rows if isinstance(svm.live, slice) else space.rows[svm.live])
        scale = space.regulariser.diagonal**-0.5  # in a = scale·w, the penalty is ½‖w‖²
        if np.any(scale != 1):
            X = sparse.csr_array((X.data * scale[X.indices], X.indices, X.indptr), X.shape)
        norms, visits, count = squared_norms(X), 0, X.shape[0]
        stiffness = (0.05 * norms.mean() or 1.0) if svm.intercept else 0.0
        for program in bounded(svm, program_of(svm, None), norms.max()):
            alpha = start_of(svm, program, context.start)
            alpha, w = (np.zeros(count), np.zeros(X.shape[1])) if alpha is None else (alpha, alpha @ X)
            rows = np.column_stack(
                [program.target, program.low, program.high, program.curvature, norms, alpha]
            )
            alpha, order, state = rows[:, -1], np.arange(count), np.array([0.0, np.inf, count])
            accuracy = 3 * context.tol
            while visits < self.passes * count and accuracy > 1e-13:
                budget = int(3e7 * count / (X.nnz + 10 * count))
                done, used = _sweeps(
                    X.data,
                    X.indices,
                    X.indptr,
                    rows,
                    w,
                    order,
                    state,
                    stiffness,
                    accuracy,
                    min(budget, 100 * count),
                    visits,
                )
                visits += used
                report = (
                    {"claim": "solved"}
                    if done
                    else {"progress": np.log(min(state[1], 1) + 1e-99) / np.log(accuracy)}
                )
                yield candidate_at(svm, scale * w, alpha, iterations=visits // count, **report)
                if done:
                    accuracy /= 4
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
    stiffness: float,
    accuracy: float,
    budget: int,
    seed: int,
) -> tuple[bool, int]:
    """Sweep until no slope passes `accuracy` or `budget` rows were visited. Return which, and the visits."""
    intercept, worst, active = state[0], state[1], int(state[2])
    balance, visits, random = rows[:, 5].sum(), 0, np.uint64(seed + 1)
    recheck = worst / 30 if worst < np.inf else 0.03
    while visits < budget:
        for k in range(active - 1):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = k + np.int64(((random >> np.uint64(32)) * np.uint64(active - k)) >> np.uint64(32))
            order[k], order[other] = order[other], order[k]
        whole, bar, worst, kept = active == len(order), worst, 0.0, 0
        for k in range(active):
            j = order[k]
            target, low, high, curvature, norm, alpha = (
                rows[j, 0],
                rows[j, 1],
                rows[j, 2],
                rows[j, 3],
                rows[j, 4],
                rows[j, 5],
            )
            first, end, score = np.uint64(starts[j]), np.uint64(starts[j + 1]), 0.0
            for p in range(first, end):
                score += values[p] * w[np.uint64(columns[p])]
            slope = target - score - intercept - stiffness * balance - curvature * alpha
            if (alpha == low and slope < -bar) or (alpha == high and slope > bar):
                continue  # shrunk: it is firmly at its bound
            order[k], order[kept] = order[kept], j
            kept += 1
            moved = min(max(alpha + slope / (norm + stiffness + curvature + 1e-300), low), high)
            if moved != alpha:
                worst, balance, rows[j, 5] = max(worst, abs(slope)), balance + moved - alpha, moved
                for p in range(first, end):
                    w[np.uint64(columns[p])] += (moved - alpha) * values[p]
        visits, active = visits + active + 1, kept
        intercept += stiffness * balance
        worst = max(worst, stiffness * abs(balance))
        if worst <= accuracy and whole:
            break
        if worst <= max(accuracy, recheck):
            active, recheck = len(order), worst / 100
    state[0], state[1], state[2] = intercept, worst, active
    return worst <= accuracy and whole, visits
