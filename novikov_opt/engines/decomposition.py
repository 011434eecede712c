"""Decomposition for a Gram matrix too large to hold: solve on a working set, update the gradient, repeat."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from novikov_opt.engines.cache import RowCache
from novikov_opt.engines.pairs import by_pairs
from novikov_opt.engines.pivots import by_pivots
from novikov_opt.engines.polish import polish
from novikov_opt.engines.program import Iterate, Program
from novikov_opt.engines.systems import Gram
from novikov_opt.kernels.blocks import Blocks, matrix_of, product_with
from novikov_opt.numerics.arrays import Array, Index

WHOLE = 2500  # rows that are few enough to be one working set
_LARGEST_WHOLE = 4500  # or this many, if a third of them are free
_WORKING_SET = 1024  # its usual size, which doubles if progress is slow
_SHRINKS = 0.7  # the share of the rows still active, under which the rest are set aside
_FAR = 3  # a spread of the gradient, in margins, past which the optimum is far
_MOST_PIVOTED = 700  # free rows
_AT_ONCE = 2e8  # kernel values between two looks at the clock


class IllConditioned(Exception):
    """Pairs make too little progress, and what takes over needs float64."""


class OutOfSteps(Exception):
    """The steps that were allowed are used up."""


class Precision(NamedTuple):
    """Kernel values of one type, with the error to expect in each."""

    block: Blocks
    dtype: type
    noise: float


class _Extremes(NamedTuple):
    """Of one group's rows: the gradient of those that can rise and of those that can fall, and the extremes."""

    members: Index
    up: Array
    down: Array
    top: float
    bottom: float


@dataclass
class Decomposition:
    """The state of a solve: α and the dual objective's gradient, for all rows.

    Its generators yield the spread of the gradient, which falls to zero at the optimum, in units of a margin.
    """

    program: Program[None]
    index: Array  # each row's number in the kernel, which the two sides of a tube share
    group: Array
    total: Array  # what each group's α sum to
    alpha: Array
    gradient: Array
    budget: float  # bytes for cached rows
    has_margin: bool  # whether the targets set the scale of the scores
    is_symmetric: (
        bool  # if not quite, steps are taken on the symmetric part, and a fresh gradient corrects them
    )
    allowed: float = np.inf  # steps on pairs that may yet be taken
    steps: int = 0
    computed: float = 0.0  # kernel values
    spread: float = np.inf

    def __post_init__(self) -> None:
        self.has_twins = len(self.index) > 1 and self.index[0] == self.index[len(self.index) // 2]

    @property
    def margin(self) -> float:
        """The scale of the gradient: without one given, the objective for each unit of α."""
        if self.has_margin or not self.alpha.any():
            return 1.0
        objective = float(np.einsum("i,i", self.alpha, self.program.target + self.gradient)) / 2
        return max(abs(objective) / float(np.abs(self.alpha).sum()), 1e-9)

    def _extremes(self, rows: Array) -> list[_Extremes]:
        alpha, gradient, found = self.alpha[rows], self.gradient[rows], []
        up = np.where(alpha < self.program.high[rows], gradient, -np.inf)
        down = np.where(alpha > self.program.low[rows], gradient, np.inf)
        for k in range(max(1, len(self.total))):
            members = np.flatnonzero(self.group[rows] == k) if len(self.total) > 1 else slice(None)
            top, bottom = float(up[members].max(initial=-np.inf)), float(down[members].min(initial=np.inf))
            if not len(self.total):  # with no intercept, the level is zero
                top = max(top, -bottom, 0.0)
                bottom = -top
            found.append(_Extremes(members, up[members], down[members], top, bottom))
        return found

    def _within(self, rows: Array, groups: list[_Extremes], distance: float) -> Array:
        """The mask of the rows that could be in a violating pair, or are within `distance` of that."""
        mask = np.empty(len(rows), bool)
        for members, up, down, top, bottom in groups:
            least, most = (min(top, bottom), max(top, bottom)) if distance else (bottom, top)
            mask[members] = (up >= max(least - distance, -1e300)) | (down <= min(most + distance, 1e300))
        return mask

    def near(self, distance: float) -> Array:
        """The rows that are free, or within `distance` margins of being so."""
        rows = np.arange(len(self.alpha))
        return np.flatnonzero(self._within(rows, self._extremes(rows), distance * self.margin))

    def descend(self, rows: Array, values: Precision, accuracy: float) -> Iterator[float]:
        """Level the gradient of `rows` to within `accuracy` margins.

        This shrinks: rows that cannot be in a violating pair are set aside while the rest are solved by the
        same method, and are then brought up to date in one product.
        """
        cache, largest, kept = None, _WORKING_SET, np.empty(0, int)
        least, idle, rng = np.inf, 0, np.random.default_rng(0)
        while True:
            groups, margin = self._extremes(rows), self.margin
            spread = max(group.top - group.bottom for group in groups)
            # While few rows have entered, a large working set would mostly go unused.
            entered = int(np.count_nonzero(self.alpha[rows]))
            size = min(largest, 128 + 2 * entered + len(rows) // 32)
            # A working set that holds only some of the free rows makes slow progress on them.
            free = int(np.count_nonzero(self.program.on(None, rows).free(self.alpha[rows])))
            most = min(max(WHOLE, min(3 * free, _LARGEST_WHOLE)), 300 + 3 * entered)
            whole = len(rows) <= most
            goal = max(accuracy * margin, values.noise * float(np.linalg.norm(self.alpha)))
            least, idle = (spread, 0) if spread < 0.9 * least else (least, idle + 1)
            if spread <= goal or idle > (2 if whole else 100 + len(rows) // 50):
                return
            self.spread = spread / margin
            yield self.spread
            if idle and idle % (20 + 3 * len(rows) // size) == 0:
                largest = 2 * _WORKING_SET
            active = self._within(rows, groups, 0.0)
            if self.has_twins and np.count_nonzero(active) > most:  # a residual may yet cross the tube
                active = np.bincount(self.index[rows], active)[self.index[rows]] > 0
            if whole:
                self._optimise(rows, values, goal / 2 if self.has_margin else max(goal / 2, spread / 1000))
            elif 1 < np.count_nonzero(active) < _SHRINKS * len(rows):
                cache, before = None, self.alpha.copy()
                yield from self.descend(rows[active], values, max(accuracy, spread / margin / 1000))
                yield from self._subtract(rows[~active], values.block, self.alpha - before)
            else:
                chosen = self._working_set(rows, groups, kept, size, rng if spread > _FAR * margin else None)
                change = self._optimise(rows[chosen], values, max(goal / 2, spread / 5))
                if cache is None:
                    distinct, place = self._distinct(rows)
                    cache = RowCache(values.block, distinct, values.dtype, self.budget)
                coef = np.bincount(
                    np.arange(len(rows))[chosen] if isinstance(place, slice) else place[chosen], change
                )
                update = cache.product(changed := np.flatnonzero(coef), coef[changed])[place]
                update[chosen] = 0
                self.gradient[rows] -= update
                self.computed += len(changed) * len(distinct)
                is_free = self.program.on(None, rows[chosen]).free(self.alpha[rows[chosen]])
                kept = rng.permutation(chosen[is_free])[: size // 2]

    def _working_set(
        self, rows: Array, groups: list[_Extremes], kept: Array, size: int, rng: np.random.Generator | None
    ) -> Array:
        """Some of the last set's free rows, and in each group the steepest of the rest in each direction.

        Far from the optimum the steepest rows lie together, and correcting them overshoots elsewhere. So there
        `rng` passes over most rows.
        """
        is_kept, chosen = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
        is_kept[kept], half = True, max(size - len(kept), size // 2) // (2 * len(groups))
        for members, up, down, top, bottom in groups:
            if top > bottom:
                places, own = np.arange(len(rows))[members], is_kept[members]
                level = np.median(up[own]) if own.any() else (top + bottom) / 2
                chance = 1.0 if rng is None else rng.random(len(places)).clip(0.5) ** 100
                for steepness in (up - level * bool(len(self.total)), level * bool(len(self.total)) - down):
                    order = np.argpartition(
                        np.where(own, np.inf, -chance * steepness), min(half, len(places) - 1)
                    )
                    chosen[places[order[:half]]] = True
        return np.flatnonzero(chosen | is_kept)

    def _distinct(self, rows: Array) -> tuple[Array, Index]:
        """The kernel's rows that these use, and the place of each among those."""
        return (
            np.unique(self.index[rows], return_inverse=True)
            if self.has_twins
            else (self.index[rows], slice(None))
        )

    def _subtract(self, rows: Array, block: Blocks, change: Array) -> Iterator[float]:
        """Take the scores that a change in α brings from the gradient of some rows."""
        (distinct, place), coef = self._distinct(rows), np.bincount(self.index, change)
        support, scores = np.flatnonzero(coef), np.empty(len(distinct))
        if not len(support):
            return
        height = int(_AT_ONCE // (len(support) + 1))
        for start in range(0, len(distinct), height):
            if start:
                yield self.spread
            part = slice(start, start + height)
            scores[part] = product_with(block, distinct[part], support, coef[support])
        self.gradient[rows] -= scores[place]
        self.computed += len(distinct) * len(support)

    def refresh(self, rows: Array, block: Blocks) -> Iterator[float]:
        """Compute the gradient of some rows anew."""
        self.gradient[rows] = self.program.target[rows] - self.program.curvature[rows] * self.alpha[rows]
        return self._subtract(rows, block, self.alpha)

    def _part(self, rows: Array, K: Array) -> Program[Gram]:
        """The program of these rows, but for what the others add to their scores."""
        K, others = K if self.is_symmetric else (K + K.T) / 2, self.alpha.copy()
        others[rows] = 0
        total = self.total - np.bincount(self.group, others)[: len(self.total)]
        return self.program.on(Gram(K, total, group=self.group[rows]), rows)

    def _anchored(self, rows: Array, part: Program[Gram]) -> Program[Gram]:
        """The same with what the others add, as the present gradient shows it."""
        offset = part.gradient(Iterate(np.zeros(len(self.total)), self.alpha[rows])) - self.gradient[rows]
        return part.on(replace(part.system, offset=offset))

    def _by_pairs(self, rows: Array, part: Program[Gram], accuracy: float, limit: int) -> bool:
        alpha, gradient, members = self.alpha[rows], self.gradient[rows], part.system.members
        # Values near zero are told apart best, so each group's level is taken off.
        level = gradient[(members * (1 + part.free(alpha))).argmax(1)] @ members
        gradient -= level
        limit = int(min(limit, self.allowed))
        steps = by_pairs(part, alpha, gradient, accuracy, limit)
        self.gradient[rows], self.alpha[rows] = gradient + level, alpha
        taken = limit if steps is None else steps
        self.steps += taken
        self.allowed -= taken
        if self.allowed <= 0:
            raise OutOfSteps
        return steps is not None

    def _accept(self, rows: Array, part: Program[Gram], exact: Iterate | None) -> bool:
        if exact:
            self.alpha[rows] = exact.alpha
            self.gradient[rows] = part.gradient(Iterate(0 * exact.z, exact.alpha))
        return exact is not None

    def _optimise(self, rows: Array, values: Precision, accuracy: float) -> Array:
        """Solve for these rows with the others held, update their gradient, and return the change in α."""
        before = self.alpha[rows]
        part = self._part(rows, matrix_of(values.block, self.index[rows], dtype=values.dtype))
        self.computed += len(rows) ** 2 / 2
        if not self._by_pairs(rows, part, accuracy, 100 * len(rows) + 10_000):
            if values.dtype is not np.float64:
                raise IllConditioned
            part = self._anchored(rows, part)
            self._accept(rows, part, by_pivots(part, self.alpha[rows], 3e9).point)
        return self.alpha[rows] - before

    def finish(self, rows: Array, block: Blocks, accuracy: float) -> bool:
        """Solve these rows in one piece: exactly where that is quick, and otherwise to `accuracy` margins."""
        part = self._anchored(rows, self._part(rows, matrix_of(block, self.index[rows])))
        # From afar, pairs are the quicker.
        if len(rows) == len(self.alpha) and not part.free(self.alpha).sum() > 2:
            self._by_pairs(rows, part, 1e-2 * self.margin, 10 * len(rows))
        alpha = self.alpha[rows]
        if (free := int(part.free(alpha).sum())) < _MOST_PIVOTED:
            return self._accept(rows, part, by_pivots(part, alpha, 1e9).point)
        if self._by_pairs(rows, part, accuracy * self.margin, 20 * free):
            return True
        point = Iterate(np.zeros(len(self.total)), self.alpha[rows])
        return self._accept(rows, part, polish(part, point, part.free(point.alpha), 4))
