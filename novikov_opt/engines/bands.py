"""Working sets among the features: solve exactly on a band of rows, with the others held at their bounds."""

from collections.abc import Callable

import numpy as np

from novikov_opt.engines.interior import interior_point
from novikov_opt.engines.pivots import Pivoted, by_pivots
from novikov_opt.engines.polish import polish
from novikov_opt.engines.program import (
    SLACK,
    Attempt,
    Iterate,
    Program,
    Progress,
    Search,
    is_near,
    mapped,
    restricted,
)
from novikov_opt.engines.systems import Features
from novikov_opt.numerics.arrays import Array

MOST_PIVOTED = 500  # free rows up to which pivots are quicker than factoring anew
WIDE = 0.7  # features to a row, past which the Gram matrix is the smaller system to work with
_MOST_CUTS, _MOST_BANDS = 200, 8


def pivoted(program: Program[Features], alpha: Array, work: float, traced: bool = False) -> Pivoted:
    """Pivots on the Gram matrix, which for many rows to a feature stays in its factors."""
    gram = program.system.on_gram(factored=len(program) > 2 * program.system.size)
    found, rounds, trace = by_pivots(program.on(gram), alpha, work, traced)
    if found:
        found = Iterate(program.system.point(*found), found.alpha)
        if program.violating(found.alpha, program.gradient(found)).any():  # the Gram matrix has lost digits
            found = polish(program, found, program.free(found.alpha), 3) or found
    return Pivoted(found, rounds, trace)


def on_gram(program: Program[Features], z: Array, shortfall: Array, width: float) -> Search:
    """The interior-point method on the Gram matrix."""
    gram = program.system.on_gram()
    search = interior_point(program.on(gram), np.full(gram.size, z[-1]), shortfall, width)
    found = yield from mapped(search, lambda progress: Progress(None, progress.alpha))
    return Iterate(program.system.point(*found), found.alpha)


def by_cuts(program: Program[Features], point: Iterate, is_hopeless: Callable[[Array], bool]) -> Attempt:
    """Solve again and again on the free rows, and on those most eager to rise from a bound or fall from one."""
    most = min(program.system.size // 2 + 50, len(program) - 1)
    for rounds in range(_MOST_CUTS):
        gradient, band = program.gradient(point), program.free(point.alpha)
        if rounds and not (program.violating(point.alpha, gradient) & ~band).any():
            return point
        for side, bound in ((1, program.low), (-1, program.high)):
            steepness = np.where(point.alpha == bound, side * gradient, -np.inf)
            band[np.argpartition(-steepness, most)[: most + 1]] = True
        if not (found := (yield from _on_band(program, point, band, 50))):
            return None
        if is_hopeless((point := found).alpha):
            return point
        yield Progress(*point)
    return None


def from_guess(program: Program[Features], point: Iterate, effort: float, reach: float = 0.0) -> Attempt:
    """Solve on the rows that are free or violating and a few more, until no other row objects.

    The few more are those within `reach` of their margins. The `effort` bounds how wrong the guess may be.
    """
    size, band = program.system.size, np.zeros(len(program), bool)
    for _ in range(_MOST_BANDS):
        gradient = program.gradient(point)
        wrong = program.violating(point.alpha, gradient) | program.free(point.alpha)
        if band.any() and not (wrong & ~band).any():
            return point
        # A row that is tied on the margin and content at its bound is left alone, as there can be very many.
        distance = np.where(np.abs(gradient) < SLACK, 1e100, np.abs(gradient))
        nearest = min(int(np.count_nonzero(distance < reach)), 4 * size) if reach else size
        band |= wrong | is_near(distance, nearest + 60)
        if np.count_nonzero(band) > 5 * size + 100 * effort:
            return None
        if not (found := (yield from _on_band(program, point, band, effort))):
            return None
        point = found
    return None


def _on_band(program: Program[Features], point: Iterate, band: Array, effort: float) -> Attempt:
    """The optimum with the rows outside the band held where they are."""
    rows, alpha = band.nonzero()[0], point.alpha.copy()
    if (part := program if len(rows) == len(band) else restricted(program, rows, alpha)) is None:
        return None
    if (side := min(part.system.size, len(rows))) < MOST_PIVOTED:
        found = pivoted(part, alpha[rows], min(effort * side**3, 1e9) + 2e7).point
    else:
        method = on_gram if part.system.size > WIDE * len(rows) else interior_point
        search = method(part, point.z, part.target - part.system.scores(point.z), 0.02)
        found = yield from mapped(search, lambda step: Progress(point.z if step.z is None else step.z, None))
    if found is None:
        return None
    alpha[rows] = found.alpha
    return Iterate(found.z, alpha)
