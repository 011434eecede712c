"""The perceptron's one rule, on one resumable state: where g·f(x) ≤ 0, add g·x to the plane."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy import sparse

from novikov_opt.data.arrays import Array, Matrix
from novikov_opt.data.compiled import compiled
from novikov_opt.terms.blocks import Blocks, product_with

NEVER = 2**60


@dataclass
class State:
    """A plane with its intercept last. With a kernel, it has a coefficient for each row in place of each feature."""

    plane: Array
    drift: Array  # the sum of the corrections, each times the count of rows shown before it
    tally: Array = field(default_factory=lambda: np.zeros(4, np.int64))

    @staticmethod
    def zero(size: int) -> "State":
        return State(np.zeros(size + 1), np.zeros(size + 1))

    shown = property(lambda self: int(self.tally[0]))
    corrections = property(lambda self: int(self.tally[1]))
    clean = property(lambda self: int(self.tally[2]))  # rows shown since the last correction
    last = property(lambda self: int(self.tally[3]))  # the row of the last correction

    @property
    def average(self) -> Array:
        """The mean of the planes after each row shown."""
        return self.plane - self.drift / max(1, self.shown)


class Lesson:
    """Rows to show to a state, by their features."""

    def __init__(self, state: State, X: Matrix, signs: Array, intercept: bool) -> None:
        self.state, self.X, self.signs, self.lift = state, X, signs, float(intercept)
        none = np.empty(0, np.int32)
        self.arrays = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X.ravel(), none, none)

    def show(
        self,
        order: Array,
        counts: Array,
        budget: int = NEVER,
        most: int = NEVER,
        run: int = NEVER,
        growth: int = 0,
    ) -> int:
        """Show rows in order, and return how many were shown.

        A row is corrected on at most `budget` times in all. It stops after `most` corrections, or after
        run + growth·corrections clean rows.
        """
        state = self.state
        limits = np.array([budget, most, run, growth], np.int64)
        return _show(
            *self.arrays, self.signs, self.lift, order, counts, state.plane, state.drift, state.tally, limits
        )

    def margins(self, plane: Array) -> Array:
        return self.signs * (self.X @ plane[:-1] + plane[-1])


class KernelLesson(Lesson):
    """Rows whose coefficients are the state's last. Their scores are kept, and are the one feature shown."""

    def __init__(self, state: State, block: Blocks, signs: Array, intercept: bool) -> None:
        self.block, self.first = block, len(state.plane) - 1 - len(signs)
        self.column = lru_cache(2**25 // len(signs))(lambda j: block(slice(None), slice(j, j + 1))[:, 0])
        super().__init__(state, self._scores(state.plane)[:, None], signs, intercept)

    def _scores(self, plane: Array) -> Array:
        support = np.flatnonzero(plane[:-1])
        return (
            product_with(self.block, np.arange(len(plane) - 1 - self.first), support, plane[support])
            + plane[-1]
        )

    def show(
        self,
        order: Array,
        counts: Array,
        budget: int = NEVER,
        most: int = NEVER,
        run: int = NEVER,
        growth: int = 0,
    ) -> int:
        state, shown, limits = self.state, 0, np.array([budget, 1, run, growth], np.int64)
        for _ in range(most):
            before, unit = state.corrections, np.array([1.0, 0.0])
            shown += _show(
                *self.arrays, self.signs, 0.0, order[shown:], counts, unit, np.zeros(2), state.tally, limits
            )
            if state.corrections == before:
                break
            places, change = [self.first + state.last, -1], self.signs[state.last] * np.array([1, self.lift])
            state.plane[places] += change
            state.drift[places] += (state.shown - 1) * change
            self.X[:, 0] += change[0] * self.column(places[0]) + change[1]
        return shown

    def margins(self, plane: Array) -> Array:
        return self.signs * (self.X[:, 0] if plane is self.state.plane else self._scores(plane))


@compiled
def _show(
    values: Array,
    columns: Array,
    starts: Array,
    signs: Array,
    lift: float,
    order: Array,
    counts: Array,
    plane: Array,
    drift: Array,
    tally: Array,
    limits: Array,
) -> int:
    size, is_sparse = len(plane) - 1, len(starts) > 0
    budget, most, run, growth = limits[0], limits[1], limits[2], limits[3]
    began, corrections, clean = tally[0], tally[1], tally[2]
    enough, shown = corrections + most, 0
    for j in order:
        if corrections >= enough or clean >= run + growth * corrections:
            break
        first, end = (starts[j], starts[j + 1]) if is_sparse else (j * size, (j + 1) * size)
        row, score = values[first:end], 0.0
        if is_sparse:
            for p in range(len(row)):
                score += row[p] * plane[np.uint64(columns[np.uint64(first + p)])]
        else:
            for p in range(len(row)):
                score += row[p] * plane[p]
        clean += 1
        if signs[j] * (score + plane[size]) <= 0 and counts[j] < budget:
            sign, dated = signs[j], signs[j] * (began + shown)
            for p in range(len(row) if is_sparse else 0):
                plane[np.uint64(columns[first + p])] += sign * row[p]
                drift[np.uint64(columns[first + p])] += dated * row[p]
            for p in range(0 if is_sparse else len(row)):
                plane[p] += sign * row[p]
                drift[p] += dated * row[p]
            plane[size] += sign * lift
            drift[size] += dated * lift
            counts[j] += 1
            corrections, clean, tally[3] = corrections + 1, 0, j
        shown += 1
    tally[0], tally[1], tally[2] = began + shown, corrections, clean
    return shown
