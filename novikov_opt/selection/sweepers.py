"""Held-out scores from sweeps over C, on one matrix that all the folds and all the problems share.

A score that a sweep leaves in doubt is NaN. None is certified: they are as accurate as LIBSVM's at its defaults.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.data.dataset import Dataset
from novikov_opt.engines.ridge_sweep import ridge_sweep
from novikov_opt.engines.sweep import Swept, sweep
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import CentredPolynomial
from novikov_opt.numerics.arrays import Array, dense, spread_of, stored
from novikov_opt.numerics.machine import in_parallel
from novikov_opt.selection.gram import Gram
from novikov_opt.selection.problems import Problems
from novikov_opt.terms.piecewise import Piecewise

type Held = tuple[Array, Array]  # a fold's weights, and its test rows

_ACCURACY = 1e-3  # of the optimality conditions, as a share of a typical score
_FINER = 0.1  # a kernel that is not radial may have low rank, which magnifies what is left at other rows
_SMALL_C = 3.0  # times C, the size of the function where that is less than a typical score
_MOST_NOISE = 5  # times the accuracy: what the rounding of the kernel's values may add to a score
_INSIDE = 1e-6  # the share of its box by which a free multiplier is inside it
_AT_ONCE = 2e6  # kernel values that are gathered on their way to scores
_IN_ONE_CALL = (
    4000  # rows: the folds of a small problem are swept together, as a call costs more than a sweep
)
_MOST_FEATURES = 500  # of a linear sweep
_MOST_FILL = 12  # the factor by which being dense may swell its rows


class _Sweeper:
    def __init__(self, data: Dataset, problems: Problems, loss: Piecewise, Cs: Array) -> None:
        self.problems, self.Cs, self.place = problems, Cs, np.argsort(problems.order)
        targets = data.targets[problems.order] if problems.each[0].signs is None else 0.0
        self.units = [Rows.of(loss, np.ones(len(own.places)), targets, own.signs) for own in problems.each]
        self.targets = targets

    def unit(self, weights: Array) -> float:
        """A typical score: a margin, or how far the training targets lie from their median."""
        if not isinstance(self.targets, np.ndarray):
            return 1.0
        live = self.targets[weights > 0]
        return float(np.median(np.abs(live - np.median(live)))) or spread_of(live)

    def rows(self, p: int, weights: Array) -> Rows:
        """A problem's program at C = 1, under the weights of the sorted rows, or under a line of them for each fold."""
        (target, low, high, curvature), own = self.units[p], weights.take(self.problems.each[p].places, -1)
        own = own if own.shape[-1] == len(target) else np.tile(own, 2)
        if not curvature[0]:  # then the box is finite
            return Rows(target, low * own, high * own, np.zeros_like(own))
        is_live, own = own > 0, np.where(own > 0, own, 1.0)
        return Rows(
            target, np.where(is_live, low * own, 0.0), np.where(is_live, high * own, 0.0), curvature / own
        )


class OnRows(_Sweeper):
    """For a linear model. The rows are centred, which changes only the intercept."""

    def __init__(self, data: Dataset, problems: Problems, loss: Piecewise, Cs: Array) -> None:
        super().__init__(data, problems, loss, Cs)
        X = dense(data.X[problems.order])
        self.X = np.column_stack([X - X.mean(0), np.ones(len(X))])

    def scores(self, folds: Sequence[Held]) -> list[Array]:
        each = self.problems.each
        values = [np.empty((len(self.Cs), len(test), len(each))) for _, test in folds]

        def solve(job: tuple[int, int]) -> None:
            (k, p), (weights, test) = job, folds[job[0]]
            X = self.X[each[p].places] if self.problems.are_pairs else self.X
            own = weights[self.problems.order]
            coef, intercept, steps = ridge_sweep(X, self.rows(p, own), self.Cs, self.unit(own))
            levels = np.where(steps >= 0, intercept, np.nan)
            values[k][:, :, p] = np.column_stack([coef, levels]) @ self.X[self.place[test]].T

        in_parallel(solve, [(k, p) for k in range(len(folds)) for p in range(len(each))])
        return values


class Whole(NamedTuple):
    """The fits on all the rows: their kernel and sorted weights, each problem's multipliers, and all the scores."""

    kernel: Kernel
    weights: Array
    swept: list[Swept]
    scores: Array
    is_support: Array  # by sorted row and problem


class OnKernel(_Sweeper):
    def __init__(
        self, data: Dataset, problems: Problems, loss: Piecewise, Cs: Array, kernel: Kernel, K: Array
    ) -> None:
        super().__init__(data, problems, loss, Cs)
        self.kernel, self.K, self.noise = kernel, K, np.finfo(K.dtype).eps * float(K.diagonal().max())
        self.start: Whole | None = None
        self.least_slope = min(loss.upper, -loss.lower or np.inf)
        self.accuracy = _ACCURACY * (_FINER if K.dtype == np.float64 else 1.0)

    def whole(self, weights: Array) -> Whole:
        (swept,), count = self._swept((own := weights[self.problems.order])[None]), len(weights)
        is_support = np.zeros((count, len(swept)), bool)
        for p, (problem, found) in enumerate(zip(self.problems.each, swept, strict=True)):
            # With no free multiplier, any row may set an end of the interval whose middle is the intercept.
            sizes, box = np.abs(found.alpha), self.Cs[:, None] * own[problem.places]
            has_free = np.any(
                (sizes > _INSIDE * box) & (sizes < (1 - _INSIDE) * box * self.least_slope), axis=1
            ).all()
            is_support[problem.places, p] = found.alpha.any(0) | (not has_free)
        return Whole(self.kernel, own, swept, self._at(np.arange(count), swept), is_support)

    def start_from(self, whole: Whole) -> None:
        self.start = whole

    def scores(self, folds: Sequence[Held]) -> list[Array]:
        weights = np.array([own[self.problems.order] for own, _ in folds])
        tests = [self.place[test] for _, test in folds]
        if self.start and self.start.kernel == self.kernel:
            return self._beside(self.start, weights, tests)
        swept, values = self._swept(weights), dict[int, Array]()
        in_parallel(lambda k: values.update({k: self._at(tests[k], swept[k])}), range(len(folds)))
        return [values[k] for k in range(len(folds))]

    def _beside(self, whole: Whole, weights: Array, tests: list[Array]) -> list[Array]:
        """A problem keeps its fit on all the rows unless a support vector changes weight, or a row gains some."""
        values = [whole.scores[:, test] for test in tests]
        is_touched = np.array([whole.is_support[own != whole.weights].any(0) for own in weights])
        is_touched |= (weights > whole.weights).any(1, keepdims=True)

        def score(k: int, p: int, found: Swept) -> None:
            near = self.K[tests[k]].take(self.problems.each[p].places, 1)
            values[k][:, :, p] = found.alpha @ near.T + found.intercept[:, None]

        self._sweep(weights, is_touched, score)
        return values

    def _swept(self, weights: Array) -> list[list[Swept]]:
        found, shape = dict[tuple[int, int], Swept](), (len(weights), len(self.units))
        self._sweep(weights, np.ones(shape, bool), lambda k, p, own: found.update({(k, p): own}))
        return [[found[k, p] for p in range(shape[1])] for k in range(shape[0])]

    def _sweep(self, weights: Array, is_wanted: Array, keep: Callable[[int, int, Swept], None]) -> None:
        """Sweep each problem p on each fold k for which it `is_wanted`, and `keep` the answer.

        Its intercepts are NaN where the sweep gave up, or where the kernel's rounding may show.
        """
        units = np.array([[self.unit(own)] for own in weights])
        # Under a small C the function is small beside the intercept, and must still be found.
        sizes = np.clip(_SMALL_C * self.Cs * weights.max(1, keepdims=True), _ACCURACY * units, units)

        def solve(job: tuple[int, Array]) -> None:
            p, folds = job
            rows, start = self.rows(p, weights[folds]), self.start.swept[p].alpha if self.start else None
            swept = sweep(
                self.K, self.problems.each[p].spans, rows, self.Cs, self.accuracy * sizes[folds], start
            )
            noise = self.noise * np.linalg.norm(swept.alpha, axis=-1)
            swept.intercept[(swept.steps < 0) | (noise > _MOST_NOISE * self.accuracy * units[folds])] = np.nan
            for k, *own in zip(folds.tolist(), *swept, strict=True):
                keep(k, p, Swept(*own))

        jobs = []
        for p, problem in enumerate(self.problems.each):
            folds, step = np.flatnonzero(is_wanted[:, p]), max(1, _IN_ONE_CALL // len(problem.places))
            jobs += [(p, folds[first : first + step]) for first in range(0, len(folds), step)]
        in_parallel(solve, jobs)

    def _at(self, rows: Array, swept: list[Swept]) -> Array:
        """The scores of some sorted rows."""
        alphas, levels = [own.alpha for own in swept], np.column_stack([own.intercept for own in swept])
        pieces = np.array_split(rows, int(len(rows) * len(self.K) / _AT_ONCE) + 1)
        return (
            np.concatenate([self.problems.scores(self.K[own], alphas) for own in pieces if len(own)], 1)
            + levels[:, None]
        )


def suits_rows(data: Dataset, loss: Piecewise, budget: float) -> bool:
    """Whether the finite Newton method takes this loss, on a dense copy of the rows."""
    count, size = data.X.shape
    fits = size <= min(_MOST_FEATURES, count) and count * size <= min(
        _MOST_FILL * stored(data.X), budget / 32
    )
    return fits and bool(loss.curvature) and not loss.tube


def sweeper_for(
    data: Dataset, problems: Problems, loss: Piecewise, kernel: Kernel | None, Cs: Array, gram: Gram
) -> OnRows | OnKernel | None:
    """None if the matrix would not fit in the budget, or no sweep suits the model."""
    if kernel is None:
        return OnRows(data, problems, loss, Cs) if suits_rows(data, loss, gram.budget) else None
    if isinstance(kernel, CentredPolynomial) or not gram.fits(kernel):
        return None
    return OnKernel(data, problems, loss, Cs, kernel, gram.of(kernel))
