"""Related SVMs, solved without the overhead of a model each, and certified together."""

import os
from statistics import fmean
from time import perf_counter
from typing import TypeAlias

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.engines.chunking import Chunked, by_chunks
from novikov_opt.engines.sweep import MOSTLY_BOUND, Swept, sweep
from novikov_opt.kernels.algebra import Bounded, Kernel
from novikov_opt.kernels.blocks import matrix_of
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Seconds, Step
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.caching import cached_property
from novikov_opt.numerics.machine import in_parallel
from novikov_opt.optimality.batch import Batch, batch_bounds
from novikov_opt.optimality.certificate import Status, Witness, judge
from novikov_opt.selection.problems import Problems
from novikov_opt.terms.losses import Hinge

_FEWEST = 300  # rows: fewer are quick to solve exactly
_MOST_HELD = 5000  # rows: more leave most of the kernel's values unused
_MOST_SCORES = 2e7  # rows times pairs
_FEWEST_CHUNKED = 10  # pairs: with fewer, the whole matrix costs little more than their chunks
_MOST_CHUNKED = 5000  # rows of a pair
_TRIED = 2  # pairs that show whether chunking pays
_MOST_TAKEN = 0.45  # the share of a pair's rows up to which it does
_FINEST = 1e-11  # of a gradient in float64
_SHARE_OF_TOL = 0.2  # the accuracy of the gradient that most often gives the gap

_Found: TypeAlias = dict[int, tuple[Swept, Array]]  # for some pairs: the answer, and the scores of their rows


def is_worth_batching(data: Dataset) -> bool:
    """Whether there are enough rows, and all of them have weight."""
    return len(data) > _FEWEST and bool(data.weights.all())


class Batched:
    """The SVMs with the hinge and an intercept of all the data's pairs of classes, at one C after another.

    Many pairs with few support vectors are solved by chunks. Otherwise the whole kernel matrix is held, if it has at
    most `most` rows and takes at most `budget` bytes.
    """

    def __init__(
        self, data: Dataset, kernel: Kernel, tol: float, budget: float = np.inf, most: int = _MOST_HELD
    ) -> None:
        self.data, self.kernel, self.tol, self.budget = data, kernel, tol, budget
        self.pairs = len(data.classes) * (len(data.classes) - 1) // 2
        is_apt = is_worth_batching(data)
        self.may_hold = (
            is_apt and len(data) <= min(most, (budget / 8) ** 0.5) and len(data) * self.pairs <= _MOST_SCORES
        )
        largest = int(np.sort(np.bincount(data.codes))[-2:].sum())
        # A pair that takes all its rows holds their matrix three times over.
        has_room = largest <= _MOST_CHUNKED and 24 * largest**2 * (os.cpu_count() or 1) <= budget
        self.may_chunk = is_apt and self.pairs >= _FEWEST_CHUNKED and has_room
        self.last = dict[int, tuple[float, Array]]()

    @cached_property
    def problems(self) -> Problems:
        return Problems(self.data, "pairs")

    @cached_property
    def bounded(self) -> Bounded:
        return self.kernel.bounded(self.data.X)

    @cached_property
    def reach(self) -> float:
        """The largest K(x, x)."""
        return float(np.abs(self.kernel.diagonal(self.data.X)).max())

    @cached_property
    def K(self) -> Array:
        return matrix_of(self.bounded.blocks, self.problems.order)

    def solutions(self, C: float) -> list[SVMSolution | None]:
        """Each pair's solution, on its rows in the data's order, or None where it is left to an ordinary solve."""
        began, found = perf_counter(), _Found()
        if self.may_chunk:
            found = self._chunked(float(C))
        if self.may_hold and len(found) < self.pairs:
            found = self._swept(float(C))
        solutions = self._certified(C, found, perf_counter() - began) if found else {}
        return [solutions.get(p) for p in range(self.pairs)]

    def _rows(self, p: int) -> Rows:
        _, places, signs = self.problems.each[p]
        return Rows.of(Hinge(), self.data.weights[self.problems.order[places]], 0.0, signs)

    def _accuracy(self, C: float) -> float:
        return max(
            _SHARE_OF_TOL * self.tol / max(1.0, C * float(self.data.weights.max()) * self.reach), _FINEST
        )

    def _chunked(self, C: float) -> _Found:
        """All the pairs, or only the first few tried if those took many rows or were given up."""
        (order, each), block = (self.problems.order, self.problems.each), self.bounded.blocks
        accuracy, chunked = self._accuracy(C), dict[int, Chunked]()

        def solve(p: int) -> None:
            chunked[p] = by_chunks(block, order[each[p].places], self._rows(p), C, accuracy)

        # Neighbouring classes are often the most alike, so the pairs tried are not the first.
        in_parallel(solve, [k * self.pairs // (_TRIED + 1) for k in range(1, _TRIED + 1)])
        if fmean(own.share if own.swept.steps[0] >= 0 else 1.0 for own in chunked.values()) <= _MOST_TAKEN:
            in_parallel(solve, [p for p in range(self.pairs) if p not in chunked])
        return {p: (own.swept, own.scores) for p, own in sorted(chunked.items())}

    def _swept(self, C: float) -> _Found:
        K, each, accuracy, swept = self.K, self.problems.each, self._accuracy(C), dict[int, Swept]()

        def solve(p: int) -> None:
            rows = self._rows(p)
            swept[p] = sweep(
                K, each[p].spans, rows, np.array([C]), np.array([accuracy]), self._start(p, C, rows)
            )
            self.last[p] = C, swept[p].alpha

        in_parallel(solve, range(self.pairs))
        scores = self.problems.scores(K, [swept[p].alpha for p in range(self.pairs)])[0]
        return {p: (swept[p], scores[each[p].places, p]) for p in range(self.pairs)}

    def _certified(self, C: float, found: _Found, solving: float) -> dict[int, SVMSolution | None]:
        began, each, error = perf_counter(), self.problems.each, float(self.bounded.error.max())
        places, signs = (np.concatenate(part) for part in zip(*(each[p][1:] for p in found), strict=True))
        swept, scores = zip(*found.values(), strict=True)
        alphas, intercepts, steps = zip(*swept, strict=True)
        rows, ends = self.problems.order[places], np.cumsum([0, *map(len, scores)])
        batch = Batch(
            ends[:-1],
            signs * np.hstack(alphas)[0],
            signs,
            C * self.data.weights[rows],
            np.concatenate(scores),
        )
        levels = np.concatenate(intercepts)
        bounds = np.transpose(
            batch_bounds(batch, levels, (1.001 * self.reach + error) ** 0.5, error)
        ).tolist()
        seconds = Seconds(0.0, solving / len(found), (perf_counter() - began) / len(found))
        solutions = {}
        for k, p in enumerate(found):
            own = ends[k] + np.argsort(rows[ends[k] : ends[k + 1]], kind="stable")
            solutions[p] = self._solution(
                batch, own, rows[own], levels[k], bounds[k], max(1, int(steps[k][0])), seconds
            )
        return solutions

    def _start(self, p: int, C: float, rows: Rows) -> Array | None:
        """The last multipliers. If most were at their bounds, they grow with C."""
        if p not in self.last:
            return None
        before, alpha = self.last[p]
        is_bound = np.abs(alpha) == before * (rows.high - rows.low)
        grown = np.where(is_bound, C * (rows.high + rows.low), alpha * C / before)
        return grown if before > C or is_bound.sum() > MOSTLY_BOUND * np.count_nonzero(alpha) else alpha

    def _solution(
        self,
        batch: Batch,
        own: Array,
        rows: Array,
        level: float,
        bounds: list[float],
        steps: int,
        seconds: Seconds,
    ) -> SVMSolution | None:
        """That of the pair with these `rows` of the data, which lie at the places `own` in the batch."""
        data, (lower, upper, slackness) = self.data, bounds
        # A model's score is positive for its last class, and that of one of several pairs for its first.
        side = -1.0 if self.problems.are_pairs else 1.0
        signs, b = side * batch.signs[own], side * float(level)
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
