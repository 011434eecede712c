"""The perceptron's one rule, on one resumable state: where g·f(x) ≤ 0, add g·x to the plane."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy import sparse

from novikov_opt.kernels.blocks import Blocks, product_with
from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.numerics.compiled import compiled

NEVER = 2**60


@dataclass
class State:
    """A plane with its intercept last. With a kernel, it has a coefficient for each row in place of each feature."""

    plane: Array
    drift: Array  # the sum of the corrections, each times the count of rows shown before it; or empty
    tally: Array = field(default_factory=lambda: np.zeros(4, np.int64))

    @staticmethod
    def zero(size: int, averages: bool = True) -> State:
        return State(np.zeros(size + 1), np.zeros((size + 1) * averages))

    shown = property(lambda self: int(self.tally[0]))
    corrections = property(lambda self: int(self.tally[1]))
    clean = property(lambda self: int(self.tally[2]))  # rows shown since the last correction
    last = property(lambda self: int(self.tally[3]))  # the row of the last correction

    @property
    def average(self) -> Array:
        """The mean of the planes after each row shown."""
        return self.plane - self.drift / max(1, self.shown)


class TrainingRows:
    """Rows to show to a state, by their features."""

    def __init__(self, state: State, X: Matrix, signs: Array, intercept: bool) -> None:
        self.state, self.X, self.signs, self.lift = state, X, signs, float(intercept)
        none = np.empty(0, np.int32)
        self.arrays: tuple[Array, Array, Array] = (
            (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X.ravel(), none, none)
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

    def before_last(self) -> Array:
        """The plane as it was before its last correction."""
        j = self.state.last
        return self.state.plane - self.signs[j] * np.append(self._row(j), self.lift)

    def _row(self, j: int) -> Array:
        return dense(self.X[j : j + 1])


class KernelRows(TrainingRows):
    """Rows whose coefficients are the state's last. Their scores are kept, and are the one feature shown."""

    def __init__(self, state: State, block: Blocks, signs: Array, intercept: bool) -> None:
        self.block, self.first = block, len(state.plane) - 1 - len(signs)
        self.column = lru_cache(2**25 // len(signs))(lambda j: block(slice(None), slice(j, j + 1))[:, 0])
        super().__init__(state, self._scores(state.plane)[:, None], signs, intercept)

    def _row(self, j: int) -> Array:
        return np.eye(1, len(self.state.plane) - 1, self.first + j)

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
                *self.arrays, self.signs, 0.0, order[shown:], counts, unit, np.zeros(0), state.tally, limits
            )
            if state.corrections == before:
                break
            places, change = [self.first + state.last, -1], self.signs[state.last] * np.array([1, self.lift])
            state.plane[places] += change
            if state.drift.size:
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
    size, is_sparse, averages = len(plane) - 1, len(starts) > 0, len(drift) > 0
    budget, most, run, growth = limits[0], limits[1], limits[2], limits[3]
    began, corrections, clean, last = tally[0], tally[1], tally[2], tally[3]
    enough, shown, intercept = corrections + most, 0, plane[size]
    for signed in order:
        if corrections >= enough or clean >= run + growth * corrections:
            break
        j = np.uint64(signed)  # unsigned: no test for negative indices
        first = np.uint64(starts[j] if is_sparse else signed * size)
        length, score = np.uint64(starts[j + np.uint64(1)] - starts[j] if is_sparse else size), 0.0
        if is_sparse:
            for p in range(first, first + length):
                score += values[p] * plane[np.uint64(columns[p])]
        else:
            for p in range(length):
                score += values[first + p] * plane[p]
        clean += 1
        if signs[j] * (score + intercept) <= 0 and counts[j] < budget:
            sign, dated = signs[j], signs[j] * (began + shown)
            if is_sparse:
                for p in range(first, first + length):
                    plane[np.uint64(columns[p])] += sign * values[p]
            else:
                for p in range(length):
                    plane[p] += sign * values[first + p]
            if averages:
                for p in range(length):
                    drift[np.uint64(columns[first + p]) if is_sparse else p] += dated * values[first + p]
                drift[size] += dated * lift
            intercept += sign * lift
            counts[j] += 1
            corrections, clean, last = corrections + 1, 0, signed
        shown += 1
    plane[size], tally[0], tally[1], tally[2], tally[3] = intercept, began + shown, corrections, clean, last
    return shown
