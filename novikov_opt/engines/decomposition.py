"""Decomposition for a Gram matrix too large to hold: solve on a working set, update the slopes, repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from novikov_opt.engines.cache import RowCache
from novikov_opt.engines.exact import settle
from novikov_opt.engines.pairs import by_pairs
from novikov_opt.engines.pivots import by_pivots
from novikov_opt.engines.program import Point, Program
from novikov_opt.engines.systems import Gram
from novikov_opt.kernels.blocks import Blocks, matrix_of, product_with
from novikov_opt.numerics.arrays import Array

WHOLE = 2500  # rows that are few enough to be one working set


class IllConditioned(Exception):
    """Pairs make too little progress, and what takes over needs float64."""


@dataclass
class Decomposition:
    """The state of a solve: α and the dual objective's slopes, for all rows."""

    program: Program
    index: Array  # each row's number in the kernel
    intercept: bool
    alpha: Array
    slopes: Array
    budget: float  # bytes for cached rows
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
        cache, largest, kept = None, 1024, np.empty(0, int)
        least, idle, rng = np.inf, 0, np.random.default_rng(0)
        while True:
            up, down, top, bottom = self.limits(rows)
            # While few rows have entered, a large working set would mostly go unused.
            entered = int(np.count_nonzero(self.alpha[rows]))
            spread, size = top - bottom, min(largest, 128 + 2 * entered + len(rows) // 32)
            whole = len(rows) <= min(WHOLE, 300 + 3 * entered)
            goal = max(accuracy, noise * float(np.linalg.norm(self.alpha)))
            least, idle = (spread, 0) if spread < 0.9 * least else (least, idle + 1)
            if spread <= goal or idle > (2 if whole else 100 + len(rows) // 50):
                return
            yield spread
            if idle and idle % (20 + 3 * len(rows) // size) == 0:
                largest = 2048
            active = (up >= bottom) | (down <= top)
            if whole:
                self._optimise(rows, block, dtype, goal / 2)
            elif 1 < np.count_nonzero(active) < 0.7 * len(rows):
                cache, before, aside = None, self.alpha.copy(), rows[~active]
                yield from self.descend(rows[active], block, dtype, max(accuracy, spread / 1000), noise)
                changed = np.flatnonzero(self.alpha != before)
                change = (self.alpha - before)[changed]
                self.slopes[aside] -= product_with(block, self.index[aside], self.index[changed], change)
            else:
                level = self.intercept * (
                    np.median(self.slopes[rows[kept]]) if len(kept) else (top + bottom) / 2
                )
                # Far from the optimum the steepest rows lie together, and correcting them overshoots elsewhere.
                luck = rng.random(len(rows)).clip(0.5) ** 100 if spread > 3 else 1.0
                chosen = _working_set(luck * (up - level), luck * (level - down), kept, size)
                change = self._optimise(rows[chosen], block, dtype, max(goal / 2, spread / 5))
                cache = cache or RowCache(block, self.index[rows], dtype, self.budget)
                update = cache.product(chosen[change != 0], change[change != 0])
                update[chosen] = 0
                self.slopes[rows] -= update
                free = self.program.rows(rows[chosen], None).free(self.alpha[rows[chosen]])
                kept = rng.permutation(chosen[free])[: size // 2]

    def _part(self, rows: Array, K: Array) -> Program:
        """The program of these rows, but for what the others add to their scores."""
        return self.program.rows(rows, Gram(K, self.intercept, self.alpha[rows].sum() - self.alpha.sum()))

    def _anchored(self, rows: Array, part: Program) -> Program:
        """The same with what the others add, as the present slopes show it."""
        offset = part.slopes(Point(np.zeros(1), self.alpha[rows])) - self.slopes[rows]
        return replace(part, system=replace(part.system, offset=offset))

    def _by_pairs(self, rows: Array, part: Program, accuracy: float, limit: int) -> bool:
        alpha, slopes = self.alpha[rows], self.slopes[rows]
        level = slopes[part.free(alpha).argmax()] * self.intercept  # slopes near zero are told apart best
        slopes -= level
        steps = by_pairs(part, alpha, slopes, accuracy, limit)
        self.slopes[rows], self.alpha[rows] = slopes + level, alpha
        self.steps += limit if steps is None else steps
        return steps is not None

    def _accept(self, rows: Array, part: Program, exact: Point | None) -> bool:
        if exact:
            self.alpha[rows], self.slopes[rows] = exact.alpha, part.slopes(exact) + exact.z[0]
        return exact is not None

    def _optimise(self, rows: Array, block: Blocks, dtype: type, accuracy: float) -> Array:
        """Solve for these rows with the others held, update their slopes, and return the change in α."""
        before = self.alpha[rows]
        part = self._part(rows, matrix_of(block, self.index[rows], dtype=dtype))
        if not self._by_pairs(rows, part, accuracy, 100 * len(rows) + 10_000):
            if dtype is not np.float64:
                raise IllConditioned
            part = self._anchored(rows, part)
            self._accept(rows, part, by_pivots(part, self.alpha[rows], 3e9))
        return self.alpha[rows] - before

    def near(self, distance: float) -> Array:
        """The rows that are free, or within `distance` of being so."""
        up, down, top, bottom = self.limits(np.arange(len(self.alpha)))
        return np.flatnonzero((up >= min(top, bottom) - distance) | (down <= max(top, bottom) + distance))

    def refresh(self, rows: Array, block: Blocks) -> None:
        """Compute the slopes of some rows anew."""
        part, support = self.program.rows(rows, None), np.flatnonzero(self.alpha)
        scores = product_with(block, self.index[rows], self.index[support], self.alpha[support])
        self.slopes[rows] = part.target - scores - part.curvature * self.alpha[rows]

    def finish(self, rows: Array, block: Blocks, accuracy: float) -> bool:
        """Solve these rows in one piece: exactly where that is quick, and otherwise to `accuracy`."""
        self.refresh(rows, block)
        part, alpha = (
            self._anchored(rows, self._part(rows, matrix_of(block, self.index[rows]))),
            self.alpha[rows],
        )
        if not alpha.any():  # from afar, pairs are the quicker
            self._by_pairs(rows, part, 1e-2, 10 * len(rows))
            alpha = self.alpha[rows]
        if (free := int(part.free(alpha).sum())) < 700:
            return self._accept(rows, part, by_pivots(part, alpha, 1e9))
        if self._by_pairs(rows, part, accuracy, 20 * free):
            return True
        return self._accept(
            rows, part, settle(part, Point(np.zeros(1), self.alpha[rows]), part.free(self.alpha[rows]), 4)
        )


def _working_set(up: Array, down: Array, kept: Array, size: int) -> Array:
    """Some of the last set's free rows, and the steepest of the rest in each direction."""
    half = max(size - len(kept), size // 2) // 2
    up[kept] = down[kept] = -np.inf
    return np.unique(
        np.concatenate([kept, np.argpartition(-up, half)[:half], np.argpartition(-down, half)[:half]])
    )
