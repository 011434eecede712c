"""A family of related solves: one model at several values of C, on several folds, for each two-class problem.

Where they can be, they are all swept on one matrix: the kernel's, or the rows'. Any others, and any that a sweep
leaves in doubt, are ordinary solves, each of which starts from the one at the C before.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.convex import Convex
from novikov_opt.models.solution import FunctionSolution
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.machine import in_parallel
from novikov_opt.selection.gram import MOST_THREADED, Gram
from novikov_opt.selection.problems import Problem, Problems, Scheme
from novikov_opt.selection.sweepers import OnKernel, sweeper_for
from novikov_opt.terms.piecewise import Piecewise

_FEW_HELD_OUT = 0.02  # folds that hold out no more than this share start from the fit on all the rows
_MOST_HELD = 2e7  # multipliers that are held at once, on their way to scores


class Fold(NamedTuple):
    """The weight of each row, which is zero unless it is trained on; the rows to score; and the fitted kernel."""

    weights: Array
    test: Array
    kernel: Kernel | None


class Scores(NamedTuple):
    """For each C, a row for each of a fold's test rows and a column for each problem; and the fits that fell short."""

    values: Array
    stopped: int


@dataclass(eq=False)
class Family:
    """The models `build(data, C=C, kernel=kernel)`.

    Attributes:
        data: All the rows, of every fold.
        scheme: How many classes make two-class problems, or "regression".
        build: The model of one such problem.
        loss: Its loss, if that is piecewise and the model has an intercept, so that it can be swept.
        solve: An ordinary solve, as `solve(model, start=...)`.
    """

    data: Dataset
    scheme: Scheme
    build: Callable[..., Convex]
    loss: Piecewise | None
    solve: Callable[..., FunctionSolution]

    @cached_property
    def problems(self) -> Problems:
        return Problems(self.data, self.scheme)

    def held_out(self, folds: Sequence[Fold], Cs: Array, gram: Gram) -> Iterator[tuple[int, Scores]]:
        """Each fold's number and scores, as they are finished. The `Cs` rise."""
        each, whole = self.problems.each, None
        is_slight = len(folds) > 2 and all(
            len(self.data) - np.count_nonzero(fold.weights) <= _FEW_HELD_OUT * len(self.data)
            for fold in folds
        )
        for kernel, run in groupby(range(len(folds)), lambda k: folds[k].kernel):
            numbers, sweeper = list(run), None
            if (
                self.loss
                and Cs[-1] < np.inf
                and (len(numbers) * len(Cs) > 1 or len(self.data) <= MOST_THREADED)
            ):
                sweeper = sweeper_for(self.data, self.problems, self.loss, kernel, Cs, gram)
            if isinstance(sweeper, OnKernel) and is_slight:
                # Each fold starts from the fit on all the rows, and keeps it if only rows with no multiplier differ.
                whole = whole or sweeper.whole(np.max([fold.weights for fold in folds[:3]], axis=0))
                sweeper.start_from(whole)
            is_large = bool(kernel) and not sweeper and max(len(own.places) for own in each) > MOST_THREADED
            at_once = (
                1 if is_large else max(1, int(_MOST_HELD / len(Cs) / sum(len(own.places) for own in each)))
            )
            for start in range(0, len(numbers), at_once):
                some = [folds[k] for k in numbers[start : start + at_once]]
                unknown = (np.full((len(Cs), len(fold.test), len(each)), np.nan) for fold in some)
                values = sweeper.scores([fold[:2] for fold in some]) if sweeper else list(unknown)
                yield from zip(numbers[start:], self._completed(some, Cs, values, is_large), strict=False)

    def _completed(self, folds: list[Fold], Cs: Array, values: list[Array], is_large: bool) -> list[Scores]:
        """With the scores that are missing filled in. Small solves share out the cores."""
        each, stopped = self.problems.each, np.zeros((len(folds), len(self.problems.each)), int)

        def solve(job: tuple[int, int]) -> None:
            k, p = job
            stopped[k, p] = self._solved(folds[k], each[p], Cs, values[k][:, :, p])

        jobs = [
            (k, int(p)) for k, own in enumerate(values) for p in np.flatnonzero(np.isnan(own[:, 0]).any(0))
        ]
        for some in [[job] for job in jobs] if is_large else [jobs]:
            in_parallel(solve, some)
        return [Scores(own, int(short)) for own, short in zip(values, stopped.sum(1), strict=True)]

    def _solved(self, fold: Fold, problem: Problem, Cs: Array, scores: Array) -> int:
        """Fill in the scores that are missing by ordinary solves, and count those that fell short."""
        data, rows, last, stopped = self.data, self.problems.order[problem.places], None, 0
        kept = np.argsort(rows)[fold.weights[np.sort(rows)] > 0]
        rows, labels = rows[kept], data.targets[rows[kept]] if problem.signs is None else problem.signs[kept]
        X, test = data.X[rows], data.X[fold.test]
        about: dict[str, Any] = {"feature_names": data.feature_names, "positions": data.positions}
        if fold.kernel and fold.kernel.precomputed:
            X, test, about = X[:, rows], test[:, rows], {}
        own = Dataset(X, labels, fold.weights[rows], **about)
        for c in np.flatnonzero(np.isnan(scores[:, 0])):
            last = self.solve(self.build(own, C=Cs[c], kernel=fold.kernel), start=last)
            if last.decision is not None:  # a hard margin may be infeasible, and its scores then stay NaN
                scores[c] = last.decision.decision_function(test)
            stopped += not last.status.settled
        return stopped
