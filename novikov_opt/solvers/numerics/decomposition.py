"""Decomposition for a Gram matrix too large to hold: solve on a working set, update the slopes, repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.data.machine import in_parallel
from novikov_opt.solvers.numerics.interior import interior_point, settle
from novikov_opt.solvers.numerics.pairs import optimise_pairs
from novikov_opt.solvers.numerics.program import Point, Program
from novikov_opt.solvers.numerics.systems import Gram
from novikov_opt.terms.blocks import Blocks, matrix_of, product_with, tiles

LOG = None
WORKING_SET = 512
WHOLE = 1500  # rows that are few enough to be one working set


class RowCache:
    """Rows of the kernel matrix among the active rows, up to a budget. The longest unused make way."""

    def __init__(self, block: Blocks, rows: Array, dtype: type, budget: float) -> None:
        self.block, self.rows = block, rows
        capacity = int(min(len(rows), budget / (len(rows) * np.dtype(dtype).itemsize)))
        self.store = np.empty((capacity, len(rows)), dtype)
        self.slot = np.full(len(rows) + 1, -1)
        self.owner, self.used = np.full(capacity, -1), np.arange(-capacity, 0)
        self.seen = np.zeros(len(rows), bool)
        self.clock = 0

    def product(self, chosen: Array, coef: Array) -> Array:
        """K[:, chosen] @ coef. A row is stored on its second use, as most are used only once."""
        self.clock += 1
        held = self.slot[chosen] >= 0
        self.used[self.slot[chosen[held]]] = self.clock
        new = np.flatnonzero(~held & self.seen[chosen])[: len(self.store) - np.count_nonzero(held)]
        if len(new):
            slots = np.argsort(self.used, kind="stable")[: len(new)]
            self.slot[self.owner[slots]] = -1
            self.slot[chosen[new]], self.owner[slots], self.used[slots] = slots, chosen[new], self.clock
        self.seen[chosen] = True
        fresh = np.concatenate([new, np.flatnonzero(self.slot[chosen] < 0)])
        result, coef = np.zeros(len(self.rows)), coef.astype(self.store.dtype)
        sources, fresh_coef = self.rows[chosen[fresh]], coef[fresh]
        stored, stored_coef = self.slot[chosen[held]], coef[held]

        def fill(part: slice) -> None:
            if len(fresh):
                values = self.block(sources, self.rows[part])
                result[part] = fresh_coef @ values
                if len(new):
                    self.store[slots, part] = values[: len(new)]
            result[part] += stored_coef @ self.store[stored, part]

        in_parallel(fill, tiles(len(self.rows), 2**18 // max(64, len(chosen))))
        return result


@dataclass
class Decomposition:
    """The state of a solve: α and the dual objective's slopes, for all rows."""

    program: Program
    index: Array  # each row's number in the kernel
    intercept: bool
    alpha: Array
    slopes: Array
    budget: float
    steps: int = 0

    def limits(self, rows: Array) -> tuple[Array, Array, float, float]:
        """The slopes of the rows that can rise and of those that can fall, and the extremes of each."""
        alpha, slopes = self.alpha[rows], self.slopes[rows]
        up = np.where(alpha < self.program.high[rows], slopes, -np.inf)
        down = np.where(alpha > self.program.low[rows], slopes, np.inf)
        top, bottom = up.max(), down.min()
        if not self.intercept:
            top = max(top, -bottom, 0.0)
            bottom = -top
        return up, down, float(top), float(bottom)

    def descend(
        self, rows: Array, block: Blocks, dtype: type, accuracy: float, noise: float
    ) -> Iterator[float]:
        """Level the slopes of `rows` to within `accuracy`, yielding their spread on the way.

        `noise` is the error in a kernel value. Rows firmly at a bound are set aside while the rest are
        solved by the same method, and are then brought up to date in one product.
        """
        cache, size, previous = None, WORKING_SET, np.empty(0, int)
        least, idle, whole = np.inf, 0, False
        while True:
            up, down, top, bottom = self.limits(rows)
            spread = top - bottom
            goal = max(accuracy, noise * float(np.linalg.norm(self.alpha)))
            least, idle = (spread, 0) if spread < 0.9 * least else (least, idle + 1)
            if spread <= goal or (whole and idle > 2) or idle > 100 + len(rows) // 50:
                return
            yield spread
            if idle and idle % (20 + len(rows) // size) == 0:
                size = min(2 * size, 4096)
            active = (up >= bottom + SHRINK * spread) | (down <= top - SHRINK * spread)
            whole = len(rows) <= max(WHOLE, size)
            if LOG is not None:
                LOG.append(
                    f"rows {len(rows)} spread {spread:.2g} active {active.sum()} steps {self.steps} {dtype.__name__} size {size} free {np.sum(np.isfinite(up) & np.isfinite(down))}"
                )
            if not whole and 1 < np.count_nonzero(active) < 0.5 * len(rows):
                cache, before, aside = None, self.alpha.copy(), rows[~active]
                yield from self.descend(rows[active], block, dtype, max(accuracy, spread / DEPTH), noise)
                changed = np.flatnonzero(self.alpha != before)
                change = (self.alpha - before)[changed]
                self.slopes[aside] -= product_with(block, self.index[aside], self.index[changed], change)
                continue
            chosen = np.arange(len(rows)) if whole else _working_set(up, down, previous, size)
            change = self._optimise(
                rows[chosen], block, dtype, goal / 2 if whole else max(goal / 2, spread * INNER)
            )
            moved = chosen[change != 0]
            if not whole:
                cache = cache or RowCache(block, self.index[rows], dtype, self.budget)
                update = cache.product(moved, change[change != 0])
                update[chosen] = 0
                self.slopes[rows] -= update
                inside = self.alpha[rows[chosen]]
                previous = chosen[
                    (self.program.low[rows[chosen]] < inside) & (inside < self.program.high[rows[chosen]])
                ]
                previous = previous[
                    np.argsort(
                        -np.abs(self.alpha[rows[previous]]) * 0
                        + np.random.default_rng(self.steps).random(len(previous))
                    )
                ][: size // 2]

    def _optimise(self, rows: Array, block: Blocks, dtype: type, accuracy: float) -> Array:
        """Solve for these rows with the others held, update their slopes, and return the change in α."""
        part, before = self.program.rows(rows, None), self.alpha[rows]
        K = matrix_of(block, self.index[rows], self.index[rows], dtype)
        K.flat[:: len(rows) + 1] += part.curvature
        level = float(np.median(self.slopes[rows])) if self.intercept else 0.0
        arrays = [self.slopes[rows] - level, before.copy(), part.low, part.high]
        if not self.intercept:  # a row that is nowhere and unbounded takes up any imbalance
            K = np.pad(K, (0, 1))
            arrays = [
                np.append(array, end) for array, end in zip(arrays, (0, 0, -np.inf, np.inf), strict=True)
            ]
        limit = 300 * len(rows) + 10_000
        steps = optimise_pairs(K, *arrays, accuracy, limit)
        slopes, alpha, K = arrays[0][: len(rows)] + level, arrays[1][: len(rows)], K[: len(rows), : len(rows)]
        self.steps += steps
        if steps == limit - 1:
            if dtype is not np.float64:
                raise IllConditioned
            gram = Program(
                Gram(K, self.intercept, alpha.sum()), slopes + K @ alpha, part.low, part.high, 0 * alpha
            )
            search = interior_point(gram, np.zeros(1), part.target, 1.0)
            while True:
                try:
                    next(search)
                except StopIteration as end:
                    found = end.value.alpha
                    break
            if (found - alpha) @ (slopes - K @ (found - alpha) / 2) > 0:
                slopes, alpha = slopes - K @ (found - alpha), found
        self.slopes[rows], self.alpha[rows] = slopes, alpha
        return alpha - before

    def near(self, distance: float) -> Array:
        """The rows that are free, or within `distance` of being so."""
        up, down, top, bottom = self.limits(np.arange(len(self.alpha)))
        return np.flatnonzero((up >= bottom - distance) | (down <= top + distance))

    def refresh(self, rows: Array, block: Blocks) -> None:
        """Compute the slopes of some rows anew."""
        support = np.flatnonzero(self.alpha)
        scores = product_with(block, self.index[rows], self.index[support], self.alpha[support])
        self.slopes[rows] = (
            self.program.target[rows] - scores - self.program.curvature[rows] * self.alpha[rows]
        )

    def finish(self, rows: Array, block: Blocks) -> bool:
        """Solve exactly on these rows, if their active set is nearly right."""
        part, alpha = self.program.rows(rows, None), self.alpha[rows]
        K = matrix_of(block, self.index[rows], self.index[rows])
        target = self.slopes[rows] + K @ alpha + part.curvature * alpha
        part = replace(part, system=Gram(K, self.intercept, alpha.sum() - self.alpha.sum()), target=target)
        _, _, top, bottom = self.limits(rows)
        level = np.array([np.nan_to_num(top + bottom, posinf=0, neginf=0) / 2])
        exact = settle(part, Point(level, alpha), (part.low < alpha) & (alpha < part.high), 6)
        if exact:
            self.alpha[rows], self.slopes[rows] = exact.alpha, part.slopes(exact) + exact.z[0]
        return exact is not None


SHRINK = 0.0
DEPTH = 30
INNER = 0.1


class IllConditioned(Exception):
    """Pairs make too little progress, and what takes over needs float64."""


def _working_set(up: Array, down: Array, previous: Array, size: int) -> Array:
    """The last set's free rows, and the steepest of the rest in each direction."""
    half = (size - len(previous)) // 2
    up, down = up.copy(), down.copy()
    up[previous], down[previous] = -np.inf, np.inf
    return np.unique(
        np.concatenate([previous, np.argpartition(-up, half)[:half], np.argpartition(down, half)[:half]])
    )
