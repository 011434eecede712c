"""Related SVMs, solved without the overhead of a model each, and certified together."""

from functools import cached_property
from statistics import fmean
from time import perf_counter

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.engines.chunking import MOST_TAKEN, Chunked, by_chunks
from novikov_opt.engines.sweep import MOSTLY_BOUND, Swept, sweep
from novikov_opt.kernels.algebra import Bounded, Kernel
from novikov_opt.kernels.blocks import Blocks, matrix_of
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Seconds, Step
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array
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
_MOST_SHARE = 0.45  # of a pair's rows that are taken, up to which it does
_ROWS_AT_ONCE = 2e5  # of the pairs that are chunked and then certified together
_FINEST = 1e-11  # of a gradient in float64
_SHARE_OF_TOL = 0.2  # the accuracy of the gradient that most often gives the gap

type _Found = dict[int, tuple[Swept, Array]]  # for some pairs: the answer, and the scores of their rows
type _Solved = dict[int, SVMSolution | None]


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
        self.data, self.kernel, self.tol = data, kernel, tol
        self.pairs = len(data.classes) * (len(data.classes) - 1) // 2
        is_apt, largest = is_worth_batching(data), int(np.sort(np.bincount(data.codes))[-2:].sum())
        self.may_hold = (
            is_apt and len(data) <= min(most, (budget / 8) ** 0.5) and len(data) * self.pairs <= _MOST_SCORES
        )
        # A pair holds the strip of the rows that it takes, and up to two matrices that are no larger.
        self.at_once = int(min(budget / (24 * largest * min(largest, MOST_TAKEN)), _ROWS_AT_ONCE / largest))
        self.may_chunk = (
            is_apt and self.pairs >= _FEWEST_CHUNKED and largest <= _MOST_CHUNKED and self.at_once >= _TRIED
        )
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
    def columns(self) -> Blocks:
        """Line j is K(·, xⱼ). The scores must be those of a prediction, even if K is not quite symmetric."""
        block = self.bounded.blocks
        return block if self.kernel.is_symmetric else lambda i, j: block(j, i).T

    @cached_property
    def K(self) -> Array:
        order = self.problems.order
        return matrix_of(self.columns, order, None if self.kernel.is_symmetric else order)

    def solutions(self, C: float) -> list[SVMSolution | None]:
        """Each pair's solution, on its rows in the data's order, or None where it is left to an ordinary solve."""
        found = self._solutions(float(C))
        return [found.get(p) for p in range(self.pairs)]

    def _solutions(self, C: float) -> _Solved:
        if not self.may_chunk:
            return self._swept(C)
        # Neighbouring classes are often the most alike, so the pairs tried are not the first.
        found, shares = self._chunked(C, [k * self.pairs // (_TRIED + 1) for k in range(1, _TRIED + 1)])
        if not any(found.values()) and max(shares) < 1:  # the kernel is too ill-conditioned for any batch
            return {}
        if fmean(shares) > _MOST_SHARE:
            return self._swept(C) or found
        rest = [p for p in range(self.pairs) if p not in found]
        for first in range(0, len(rest), self.at_once):
            found |= self._chunked(C, rest[first : first + self.at_once])[0]
        return found

    def _rows(self, p: int) -> Rows:
        _, places, signs = self.problems.each[p]
        return Rows.of(Hinge(), self.data.weights[self.problems.order[places]], 0.0, signs)

    def _accuracy(self, C: float) -> float:
        return max(
            _SHARE_OF_TOL * self.tol / max(1.0, C * float(self.data.weights.max()) * self.reach), _FINEST
        )

    def _chunked(self, C: float, pairs: list[int]) -> tuple[_Solved, list[float]]:
        """These pairs' solutions, and the share of its rows that each took."""
        order, each, columns = self.problems.order, self.problems.each, self.columns
        began, accuracy, chunked = perf_counter(), self._accuracy(C), dict[int, Chunked]()

        def solve(p: int) -> None:
            chunked[p] = by_chunks(columns, order[each[p].places], self._rows(p), C, accuracy)

        in_parallel(solve, pairs)
        found = {p: (chunked[p].swept, chunked[p].scores) for p in pairs}
        return self._certified(C, found, perf_counter() - began), [chunked[p].share for p in pairs]

    def _swept(self, C: float) -> _Solved:
        """All the pairs on the whole matrix, or none if that may not be held."""
        if not self.may_hold:
            return {}
        began, K, each, accuracy, swept = (
            perf_counter(),
            self.K,
            self.problems.each,
            self._accuracy(C),
            dict[int, Swept](),
        )

        def solve(p: int) -> None:
            rows = self._rows(p)
            swept[p] = sweep(
                K, each[p].spans, rows, np.array([C]), np.array([accuracy]), self._start(p, C, rows)
            )
            self.last[p] = C, swept[p].alpha

        in_parallel(solve, range(self.pairs))
        scores = self.problems.scores(K.T, [swept[p].alpha for p in range(self.pairs)])[0]
        found = {p: (swept[p], scores[each[p].places, p]) for p in range(self.pairs)}
        return self._certified(C, found, perf_counter() - began)

    def _certified(self, C: float, found: _Found, solving: float) -> _Solved:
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
