"""The route to a linear SVM's optimum. Each stage hands fewer rows to a more exact one:

smoothed Newton steps on all rows, interior-point steps on those near the margin, and pivots on the last few.
"""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.data.compiled import pays
from novikov_opt.solvers.numerics.exact import refitted, settle
from novikov_opt.solvers.numerics.interior import interior_point
from novikov_opt.solvers.numerics.pivots import by_pivots
from novikov_opt.solvers.numerics.program import SLACK, Point, Program, Search, is_capped, mapped, primal_only
from novikov_opt.solvers.numerics.smoothing import Smoothed, from_samples

Attempt = Generator[Point, None, Point | None]  # a search that may give up

_WIDTH = 0.2  # of the rounded corner when all rows are used, in units of the margin
_HANDOVER = 1e-3  # the gap at which pivots are quicker than interior-point steps


def attempts(program: Program, start: Point | None, *, stepping: bool, hard: bool) -> Iterator[Attempt]:
    """Searches for the optimum, from the quickest to the one that keeps the most digits."""
    system, count = program.system, len(program)
    if system.definite and not (stepping and count < 5000) and pays(1e-3 + 3e-8 * count * system.size):
        yield _by_cuts(program) if hard else _quickly(program, start)
    if system.definite and system.size > 2 * count:
        yield _on_gram(program)
    yield interior_point(program, np.zeros(system.size), program.target, 1.0)
    if system.size < 3000 and count * system.size < 5e7:
        yield _carefully(replace(program, system=replace(system, careful=True)))


def _carefully(program: Program) -> Search:
    return refitted(
        program, (yield from interior_point(program, np.zeros(program.system.size), program.target, 1.0))
    )


def _on_gram(program: Program) -> Search:
    search = interior_point(
        replace(program, system=program.system.on_gram()), np.zeros(1), program.target, 1.0
    )
    (b,), alpha = yield from mapped(search, lambda point: Point(None, point.alpha))
    return Point(program.system.point(alpha, b), alpha)


def _by_cuts(program: Program) -> Attempt:
    """For a hard margin, where few rows matter: solve on those, and add the most violated of each class."""
    size, count = program.system.size, len(program)
    point = Point(np.zeros(size), np.zeros(count))
    if count < size:
        return _pivoted(program, point, np.ones(count, bool), 20 * count**3 + 1e7) if count < 1500 else None
    for _ in range(100):
        slopes, band = program.slopes(point), point.alpha != 0
        if not (wrong := program.misplaced(point.alpha, slopes) & ~band).any():
            return point
        for side in (1, -1):
            steepness = np.where(program.target == side, side * slopes, -np.inf)
            band[np.argpartition(-steepness, most := min(size // 2 + 50, count - 1))[: most + 1]] = True
        if not (wrong & band).any() or not (found := _pivoted(program, point, band, 50 * size**3 + 1e7)):
            return None
        if is_capped(program, (point := found).alpha):
            return point
        yield point
    return None


def _quickly(program: Program, start: Point | None) -> Attempt:
    system, count, smooth = program.system, len(program), program.curvature.all()
    z, alpha = (np.zeros(system.size), None) if start is None else start
    if count < 700 or count < system.size / 2:
        point, side = Point(z, np.zeros(count) if alpha is None else alpha), min(count, system.size)
        if exact := _pivoted(program, point, np.ones(count, bool), count * side**2 + 3e6):
            return exact
        if system.size > 2 * count:
            return None
    elif alpha is not None and not smooth and (exact := _finished(program, Point(z, alpha), warm=True)):
        return exact

    if count < 4 * system.size + 500:
        near = yield from interior_point(program, z, program.target, 1.0, gap=0 if smooth else _HANDOVER)
        return near if smooth else _finished(program, near)
    rough = (yield from from_samples(program)) if start is None else Smoothed(program, z)
    yield from rough.descend(_WIDTH, 1e-10 if smooth else _WIDTH / 3)
    point = Point(rough.z, rough.alpha)
    if smooth:
        return settle(program, point, program.free(point.alpha), 3)
    for reach in (1.25, 5):
        if exact := _finished(program, (yield from primal_only(_narrowing(rough, reach)))):
            return exact
    return None


def _narrowing(rough: Smoothed, reach: float) -> Search:
    """Keep the rows within `reach` widths of their margins, and sharpen the corners while that goes easily."""
    rows, alpha, size, width = np.arange(len(rough.alpha)), rough.alpha.copy(), len(rough.z), _WIDTH
    while True:
        part, shortfall = rough.program, rough.shortfall
        near = _nearest(shortfall, 2 * size + 50, reach * width).nonzero()[0]
        if len(near) < len(rows) and (narrower := part.restricted(near, rough.alpha)) is not None:
            rows, part, shortfall = rows[near], narrower, shortfall[near]
        sharper = Smoothed(part, rough.z, rough.hessian, shortfall)
        if (
            len(rows) < 8 * size
            or width < 1e-3
            or not (yield from sharper.descend(width / 3, width / 9, if_easy=True))
        ):
            z, alpha[rows] = yield from interior_point(part, rough.z, shortfall, width / 4, gap=_HANDOVER)
            return Point(z, alpha)
        rough, width, alpha[rows] = sharper, width / 3, sharper.alpha
        if np.count_nonzero(part.free(rough.alpha)) < 300:
            return Point(rough.z, alpha)


def _nearest(slopes: Array, least: int, reach: float = 0.0) -> Array:
    """The rows within `reach` of their margins, and at least the `least` nearest."""
    distance = np.abs(slopes)
    if np.count_nonzero(near := distance <= reach) < least:
        near = distance <= np.partition(distance, least := min(least, len(distance) - 1))[least]
    return near


def _finished(program: Program, point: Point, *, warm: bool = False) -> Point | None:
    """Pivot on the rows that are free or misplaced and a few more, until no other row objects."""
    size, band = program.system.size, np.zeros(len(program), bool)
    for _ in range(8):
        slopes = program.slopes(point)
        wrong = program.misplaced(point.alpha, slopes) | program.free(point.alpha)
        if band.any() and not (wrong & ~band).any():
            return point
        if np.count_nonzero(wrong) > (2 * size + 300 if warm else 3 * size + 1000):
            return None
        # A row that is tied on the margin and content at its bound is left alone, as there can be very many.
        band |= wrong | _nearest(np.where(np.abs(slopes) < SLACK, 1e100, slopes), size + 100)
        if np.count_nonzero(band) > 6 * size + 2000 or not (
            found := _pivoted(program, point, band, (4 if warm else 20) * size**3 + 1e7)
        ):
            return None
        point = found
    return None


def _pivoted(program: Program, point: Point, band: Array, work: float) -> Point | None:
    """The optimum with the rows outside the band held where they are."""
    rows, alpha = band.nonzero()[0], point.alpha.copy()
    part = program if len(rows) == len(band) else program.restricted(rows, alpha)
    if part is None:
        return None
    gram = part.system.on_gram(factored=len(rows) > 2 * part.system.size)
    if not (found := by_pivots(replace(part, system=gram), alpha[rows], work)):
        return None
    found = Point(part.system.point(found.alpha, found.z[0]), found.alpha)
    if part.misplaced(found.alpha, part.slopes(found)).any():  # the Gram matrix has lost digits
        found = settle(part, found, part.free(found.alpha), 3) or found
    alpha[rows] = found.alpha
    return Point(found.z, alpha)
