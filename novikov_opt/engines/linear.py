"""The route to a linear SVM's optimum. Each stage hands fewer rows to a more exact one:

smoothed Newton steps or, where the rows are few beside the features, interior-point steps; and then pivots.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from novikov_opt.engines.exact import refitted, settle
from novikov_opt.engines.interior import interior_point
from novikov_opt.engines.pairs import by_pairs
from novikov_opt.engines.pivots import by_pivots
from novikov_opt.engines.program import SLACK, Point, Program, Search, is_capped, mapped, primal_only
from novikov_opt.engines.smoothing import Smoothed, from_samples
from novikov_opt.models.repair import balanced
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import pays

Attempt = Generator[Point, None, Point | None]  # a search that may give up

_HANDOVER = 1e-3  # the gap at which the active set is nearly known
_PIVOTS = 500  # free rows up to which pivots are quicker than factoring anew


class Answer(Point):
    """A point that a search takes for the optimum."""


def answers(program: Program, start: Point | None, *, stepping: bool, hard: bool) -> Iterator[Point]:
    """Progress and answers, from the quickest search to the one that keeps the most digits."""
    system, count = program.system, len(program)
    cold = np.zeros(system.size), program.target, 1.0
    if system.definite and not (stepping and count < 5000) and pays(1e-3 + 3e-8 * count * system.size):
        cuts = hard and system.size < min(count, _PIVOTS)
        quick = _by_cuts(program, Point(cold[0], np.zeros(count)), hard) if cuts else _quickly(program, start)
        if found := (yield from quick):
            yield Answer(*found)
    if system.definite and system.size > 0.7 * count > 50:
        yield Answer(*(yield from _on_gram(program, *cold)))
    yield Answer(*(yield from interior_point(program, *cold)))
    if system.size < 3000 and count * system.size < 5e7:
        found = yield from interior_point(replace(program, system=replace(system, careful=True)), *cold)
        yield from (Answer(*point) for point in (found, *refitted(program, found)))


def _on_gram(program: Program, z: Array, shortfall: Array, width: float) -> Search:
    search = interior_point(replace(program, system=program.system.on_gram()), z[-1:], shortfall, width)
    (b,), alpha = yield from mapped(search, lambda point: Point(None, point.alpha))
    return Point(program.system.point(alpha, b), alpha)


def _by_cuts(program: Program, point: Point, hard: bool = False) -> Attempt:
    """Solve again and again on the free rows, and on those most eager to rise from a bound or fall from one."""
    most = min(program.system.size // 2 + 50, len(program) - 1)
    for rounds in range(200):
        slopes, band = program.slopes(point), program.free(point.alpha)
        if rounds and not (program.misplaced(point.alpha, slopes) & ~band).any():
            return point
        for side, bound in ((1, program.low), (-1, program.high)):
            steepness = np.where(point.alpha == bound, side * slopes, -np.inf)
            band[np.argpartition(-steepness, most)[: most + 1]] = True
        if not (found := (yield from _on_band(program, point, band, 50))):
            return None
        if is_capped(program, (point := found).alpha) and hard:
            return point
        yield point
    return None


def _quickly(program: Program, start: Point | None) -> Attempt:
    system, count, smooth = program.system, len(program), program.curvature.all()
    z, alpha = (np.zeros(system.size), None) if start is None else start
    if count < 700:
        work = count * min(count, system.size) ** 2 + 1e7
        if exact := _pivoted(program, np.zeros(count) if alpha is None else alpha, work):
            return exact
    elif alpha is not None and not smooth and (exact := (yield from _finished(program, Point(z, alpha), 4))):
        return exact
    if system.size > 0.7 * count:
        return (yield from _paired(program, np.zeros(count) if alpha is None else alpha))

    if count < 4 * system.size + 500:
        near = yield from interior_point(program, z, program.target, 1.0, gap=0 if smooth else _HANDOVER)
        return near if smooth else (yield from _finished(program, near, 20))
    z, width = (yield from from_samples(program)) if start is None else (z, 0.016)
    if smooth:
        yield from (rough := Smoothed(program, z, width)).descend(exactly=True)
        return settle(program, Point(rough.z, rough.alpha), program.free(rough.alpha), 3)
    # Setting rows aside pays only where they are very many, and fails where a rare feature needs them.
    if count > 500 * system.size and (exact := (yield from _sharpening(program, z, width, narrows=True))):
        return exact
    return (yield from _sharpening(program, z, width, narrows=False))


def _sharpening(program: Program, z: Array, width: float, *, narrows: bool) -> Attempt:
    """Sharpen the corners until few rows are at them. If it `narrows`, far rows are set aside."""
    rough, size, tried, crowd = Smoothed(program, z, width), program.system.size, np.inf, 0
    rows, alpha = np.arange(len(program)), np.empty(len(program))
    while rough.width > 1e-6:
        if not (yield from primal_only(rough.descend())):
            break  # the plane is still growing, as under a large C on separable rows or with rare features
        part, width, distance = rough.program, rough.width, np.abs(rough.shortfall) / rough.width
        before, crowd = crowd, int(np.count_nonzero(distance < 3.3))
        few = width < 0.01 and np.count_nonzero(distance < 2) < 1.5 * size + 20
        thinning, narrowed = crowd < 0.7 * before, part is not program
        due = width < tried / 3 and (few or (width < 2e-3 and not (narrowed and thinning)))
        if due and crowd < 5 * size + 1500:
            alpha[rows], tried = rough.guess(distance < 2), width
            if (exact := (yield from _finished(program, Point(rough.z, alpha), 20, 10 * width))) or narrowed:
                return exact
        elif due and not thinning:  # too many rows for pivots, and they stay: ties
            guess, tried = rough.guess(distance < 3.3), width
            if exact := settle(part, Point(rough.z, guess), part.free(guess), 5):
                alpha[rows], exact = exact.alpha, Point(exact.z, alpha)
                return None if program.misplaced(alpha, program.slopes(exact)).any() else exact

        rough.width /= 3 if width > 0.1 else 2
        narrows &= len(rows) > len(program) / 50  # beyond that, more is risked than saved
        if narrows and 30 * size < np.count_nonzero(near := distance < 7) < 0.4 * len(rows):
            held, kept = np.where(rough.shortfall > 0, part.high, part.low), near.nonzero()[0]
            if (smaller := part.restricted(kept, held)) is not None:
                alpha[rows], rows = held, rows[kept]
                rough = Smoothed(smaller, rough.z, rough.width, rough.w[kept])
    if rough.program is not program and rough.width > 1e-6:
        return None
    alpha[rows] = rough.guess(np.abs(rough.shortfall) < 2 * rough.width)
    return (yield from _by_cuts(program, Point(rough.z, alpha)))


def _nearest(distance: Array, count: int) -> Array:
    return distance <= np.partition(distance, count := min(count, len(distance) - 1))[count]


def _finished(program: Program, point: Point, effort: float, reach: float = 0.0) -> Attempt:
    """Solve on the rows that are free or misplaced and a few more, until no other row objects."""
    size, band = program.system.size, np.zeros(len(program), bool)
    for _ in range(8):
        slopes = program.slopes(point)
        wrong = program.misplaced(point.alpha, slopes) | program.free(point.alpha)
        if band.any() and not (wrong & ~band).any():
            return point
        # A row that is tied on the margin and content at its bound is left alone, as there can be very many.
        distance = np.where(np.abs(slopes) < SLACK, 1e100, np.abs(slopes))
        near = min(int(np.count_nonzero(distance < reach)), 4 * size) if reach else size
        band |= wrong | _nearest(distance, near + 60)
        if np.count_nonzero(band) > 5 * size + 100 * effort:
            return None
        if not (found := (yield from _on_band(program, point, band, effort))):
            return None
        point = found
    return None


def _on_band(program: Program, point: Point, band: Array, effort: float) -> Attempt:
    """The optimum with the rows outside the band held where they are."""
    rows, alpha = band.nonzero()[0], point.alpha.copy()
    if (part := program if len(rows) == len(band) else program.restricted(rows, alpha)) is None:
        return None
    if (side := min(part.system.size, len(rows))) < _PIVOTS:
        found = _pivoted(part, alpha[rows], min(effort * side**3, 1e9) + 2e7)
    else:
        method = _on_gram if part.system.size > 0.7 * len(rows) else interior_point
        search = method(part, point.z, part.target - part.system.scores(point.z), 0.02)
        found = yield from mapped(search, lambda step: Point(point.z if step.z is None else step.z, None))
    if found is None:
        return None
    alpha[rows] = found.alpha
    return Point(found.z, alpha)


def _paired(program: Program, alpha: Array) -> Attempt:
    """On the Gram matrix, pairs of rows may settle long before a few factorisations would."""
    gram, alpha = (
        replace(program, system=program.system.on_gram()),
        balanced(alpha) if program.system.intercept else alpha.copy(),
    )
    slopes = gram.slopes(Point(np.zeros(1), alpha))
    for accuracy in (1e-2, 1e-4):
        if by_pairs(gram, alpha, slopes, accuracy, len(alpha) ** 2 // 50) is None:
            break
        yield Point(None, alpha)
    else:
        level = (
            np.median(slopes[free]) * program.system.intercept if (free := program.free(alpha)).any() else 0.0
        )
        if found := settle(gram, Point(np.array([level]), alpha), free, 3):
            return Point(program.system.point(found.alpha, found.z[0]), found.alpha)
    return None


def _pivoted(program: Program, alpha: Array, work: float) -> Point | None:
    gram = program.system.on_gram(factored=len(program) > 2 * program.system.size)
    if not (found := by_pivots(replace(program, system=gram), alpha, work)):
        return None
    found = Point(program.system.point(found.alpha, found.z[0]), found.alpha)
    if program.misplaced(found.alpha, program.slopes(found)).any():  # the Gram matrix has lost digits
        return settle(program, found, program.free(found.alpha), 3) or found
    return found
