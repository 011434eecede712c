"""Related SVMs, swept on one kernel matrix and certified together."""

from time import perf_counter

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.engines.sweep import MOSTLY_BOUND, Swept, sweep
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.blocks import matrix_of
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Seconds, Step
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.machine import in_parallel
from novikov_opt.optimality.batch import Batch, batch_bounds
from novikov_opt.optimality.certificate import Status, Witness, judge
from novikov_opt.selection.problems import Problems
from novikov_opt.terms.losses import Hinge

_FEWEST, _MOST = 300, 5000  # rows: fewer are quick to solve exactly, and more leave most kernel values unused
_MOST_SCORES = 2e7  # rows times pairs
_FINEST = 1e-11  # of a gradient in float64
_SHARE_OF_TOL = 0.2  # the accuracy of the gradient that most often gives the gap


class Batched:
    """The SVMs with the hinge and an intercept of all the data's pairs of classes, at one C after another."""

    def __init__(self, data: Dataset, kernel: Kernel, tol: float) -> None:
        self.data, self.kernel, self.tol, self.problems = data, kernel, tol, Problems(data, "pairs")
        (blocks, errors), each = kernel.bounded(data.X), self.problems.each
        self.K, self.error = matrix_of(blocks, self.problems.order), float(errors.max())
        self.places, self.signs = (
            np.concatenate(part) for part in zip(*(own[1:] for own in each), strict=True)
        )
        self.sizes = [len(own.places) for own in each]
        self.starts, self.last = np.cumsum([0, *self.sizes[:-1]]), dict[int, tuple[float, Array]]()

    @staticmethod
    def suits(data: Dataset, most: int = _MOST, budget: float = np.inf) -> bool:
        scores, most = len(data) * len(data.classes) ** 2 / 2, int(min(most, (budget / 8) ** 0.5))
        return _FEWEST < len(data) <= most and scores <= _MOST_SCORES and bool(data.weights.all())

    def solutions(self, C: float) -> list[SVMSolution | None]:
        """Each pair's solution, on its rows in the data's order, or None where the gap was not closed."""
        began, K, each, swept = perf_counter(), self.K, self.problems.each, dict[int, Swept]()
        weights, reach = self.data.weights[self.problems.order], float(np.abs(K.diagonal()).max())
        accuracy = max(_SHARE_OF_TOL * self.tol / max(1.0, C * float(weights.max()) * reach), _FINEST)

        def solve(p: int) -> None:
            rows = Rows.of(Hinge(), weights[each[p].places], 0.0, each[p].signs)
            swept[p] = sweep(
                K, each[p].spans, rows, np.array([float(C)]), np.array([accuracy]), self._start(p, C, rows)
            )
            self.last[p] = C, swept[p].alpha

        in_parallel(solve, range(len(each)))
        alphas, intercepts, steps = zip(*(swept[p] for p in range(len(each))), strict=True)
        solved, levels = perf_counter(), np.concatenate(intercepts)
        scores = self.problems.scores(K, alphas)[0][self.places, np.repeat(np.arange(len(each)), self.sizes)]
        batch = Batch(
            self.starts, self.signs * np.hstack(alphas)[0], self.signs, C * weights[self.places], scores
        )
        bounds = np.transpose(
            batch_bounds(batch, levels, (1.001 * reach + self.error) ** 0.5, self.error)
        ).tolist()
        seconds = Seconds(0.0, (solved - began) / len(each), (perf_counter() - solved) / len(each))
        return [
            self._solution(p, batch, levels[p], bounds[p], max(1, int(steps[p][0])), seconds)
            for p in range(len(each))
        ]

    def _start(self, p: int, C: float, rows: Rows) -> Array | None:
        """The last multipliers. If most were at their bounds, they grow with C."""
        if p not in self.last:
            return None
        before, alpha = self.last[p]
        is_bound = np.abs(alpha) == before * (rows.high - rows.low)
        grown = np.where(is_bound, C * (rows.high + rows.low), alpha * C / before)
        return grown if before > C or is_bound.sum() > MOSTLY_BOUND * np.count_nonzero(alpha) else alpha

    def _solution(
        self, p: int, batch: Batch, level: float, bounds: list[float], steps: int, seconds: Seconds
    ) -> SVMSolution | None:
        data, order, (lower, upper, slackness) = self.data, self.problems.order, bounds
        own = self.starts[p] + np.argsort(order[self.problems.each[p].places])
        # A model's score is positive for its last class, and that of one of several pairs for its first.
        side = -1.0 if self.problems.are_pairs else 1.0
        rows, signs, b = order[self.places[own]], side * self.signs[own], side * float(level)
        coef, values = signs * batch.multipliers[own] + 0.0, side * batch.scores[own] + b
        point = Candidate(coef=coef, intercept=b, multipliers=batch.multipliers[own])
        share = min(1.0, max(0.0, slackness / (upper - lower or 1.0)))
        witnesses = Witness(lower, point), Witness(upper, point, {"primal_feasibility": 0.0})
        proof = judge(*witnesses, self.tol, parts={"stationarity": 1 - share, "complementarity": share})
        if proof.status is not Status.OPTIMAL:
            return None
        support, weights = np.flatnonzero(coef), data.weights[rows]
        vectors = self.kernel.points(data.X)[rows[support]]
        classes = data.y[rows[[signs.argmin(), signs.argmax()]]]
        return SVMSolution(
            objective=upper,
            certificate=proof,
            reason="the gap is within the tolerance",
            point=point,
            solver="smo",
            routes=("batch",),
            claim="solved",
            iterations=steps,
            history=(Step(seconds.solve, steps, upper, lower, upper, proof.gap),),
            seconds=seconds,
            details={},
            decision=Expansion(self.kernel, vectors, coef[support], b, classes, data.X.shape[1]),
            training_error=float(weights @ ((values > 0) != (signs > 0)) / weights.sum()),
            feature_names=data.feature_names,
            margins=signs * values,
        )
