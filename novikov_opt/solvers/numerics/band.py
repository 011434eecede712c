"""For many rows: Newton steps on a smoothed loss find the band near the margin, which is solved exactly."""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.solvers.numerics.interior import SLACK, Search, interior_point, settle
from novikov_opt.solvers.numerics.program import Point, Program

LOG = None


def smoothed(
    program: Program, z: Array, width: float, accuracy: float
) -> Generator[Point, None, tuple[Point, Array]]:
    """Newton's method with each corner rounded over `width`. Only the rows there enter the Hessian.

    It ends when a step moves those rows by less than `accuracy`, and also returns each row's shortfall.
    """
    system, low, high = program.system, program.low, program.high
    corner = program.curvature == 0
    d = np.where(corner, width / (high - low), program.curvature)
    middle = corner * (low + high) / 2
    shortfall = program.target - system.scores(z)
    wanted = middle + shortfall / d
    alpha, zeros = np.clip(wanted, low, high), np.zeros(len(d))
    for _ in range(50):
        curved = wanted == alpha
        curved[np.argmin(np.abs(shortfall))] = True  # without any, the intercept has no curvature
        move = system.solver(np.where(curved, d, np.inf))(z, alpha, zeros)[0]
        shift = system.scores(move)
        step, wanted, alpha = _line_search(program, z, move, shift, wanted, d, alpha)
        z, shortfall = z + step * move, shortfall - step * shift
        yield Point(z, alpha)
        moved = np.sqrt(np.mean(shift[curved] ** 2))
        if LOG is not None:
            LOG.append(
                f"  rows {len(d)} width {width:.3g} curved {curved.sum()} step {step:.2g} moved {moved:.2g}"
            )
        if moved < accuracy or not step:
            break
    return Point(z, alpha), shortfall


def _line_search(
    program: Program, z: Array, move: Array, shift: Array, wanted: Array, d: Array, alpha: Array
) -> tuple[float, Array, Array]:
    """A step at which the slope, which is piecewise linear, is nearly zero."""
    system = program.system
    bent = system.terms.times(move[:-1])
    constant, bend, rate = bent @ z[:-1] - system.pull @ move, bent @ move[:-1], shift / d
    first = constant - alpha @ shift
    left, right, step = 0.0, np.inf, 1.0
    for _ in range(40 if first < 0 else 0):
        trial = wanted - step * rate
        clipped = np.minimum(np.maximum(trial, program.low), program.high)
        slope = constant + step * bend - clipped @ shift
        if abs(slope) < -0.2 * first:
            return step, trial, clipped
        left, right = (step, right) if slope < 0 else (left, step)
        step -= slope / (bend + (rate * (trial == clipped)) @ shift + 1e-300)
        if not left < step < min(right, 1e3):
            step = (left + right) / 2 if right < np.inf else 2 * left
    return 0.0, wanted, alpha


def solve(program: Program, start: Point | None) -> Search:
    """The optimum of a program among the features."""
    system, count = program.system, len(program)
    enough = 4 * system.size + 300
    if start is not None and start.alpha is not None:
        free = (program.low < start.alpha) & (start.alpha < program.high)
        if np.count_nonzero(free) < enough and (exact := settle(program, start, free, 8)):
            return exact
    z = np.zeros(system.size) if start is None else start.z
    if count < 1.5 * enough or not system.terms.definite or system.terms.D is not None:
        return (
            yield from interior_point(
                program, z, program.target - system.scores(z), 1.0 if start is None else 0.1
            )
        )

    width = 0.3
    if start is None:
        z = yield from _from_sample(program, enough)
    if program.curvature.all():
        point, shortfall = yield from smoothed(program, z, width, 1e-10)
        if exact := settle(program, point, (program.low < point.alpha) & (point.alpha < program.high), 3):
            return exact
        return (yield from interior_point(program, point.z, shortfall, width))
    while True:
        (z, _), shortfall = yield from smoothed(program, z, width, width / 4)
        inside = np.count_nonzero(np.abs(shortfall) < width)
        if inside < 1.5 * enough or width < 0.01:
            break
        width /= 3
    return (yield from _on_band(program, z, shortfall, max(inside, enough), width))


def _from_sample(program: Program, enough: int) -> Generator[Point, None, Array]:
    """A rough optimum, from ever larger samples of the rows."""
    system, count = program.system, len(program)
    z, width = np.zeros(system.size), 2.0
    if count > 12 * enough:
        rows = np.arange(count // 6) * 6 + np.arange(count // 6) ** 2 // 7 % 6  # no period for data to match
        sample = program.rows(rows, replace(system, X=system.X[rows]))
        sample = replace(sample, low=6 * sample.low, high=6 * sample.high, curvature=sample.curvature / 6)
        z, width = (yield from _without_multipliers(_from_sample(sample, enough))), 0.7
    return (yield from smoothed(program, z, width, width / 4))[0].z


def _without_multipliers(search: Generator) -> Generator:
    """Part of the rows' multipliers mean nothing to the whole."""
    while True:
        try:
            yield Point(next(search).z, None)
        except StopIteration as end:
            return end.value


def _on_band(program: Program, z: Array, shortfall: Array, size: int, width: float) -> Search:
    """Solve on the rows nearest their margins with the rest at their bounds, and widen until none objects."""
    band = np.zeros(len(program), bool)
    while True:
        distance = np.abs(shortfall)
        band |= distance <= np.partition(distance, size := min(size, len(band) - 1))[size]
        rows, alpha = np.flatnonzero(band), np.where(shortfall > 0, program.high, program.low)
        part = program.rows(rows, program.system.restricted(rows, alpha))
        if program.system.intercept and not part.low.sum() < -part.system.pull[-1] < part.high.sum():
            size *= 2  # the band cannot balance the rest
            continue
        found = yield from _without_multipliers(interior_point(part, z, shortfall[rows], width / 4))
        alpha[rows] = found.alpha
        point = Point(found.z, alpha)
        slopes = program.slopes(point)
        wrong = program.misplaced(alpha, slopes, SLACK) & ~band
        if LOG is not None:
            LOG.append(f"  band {len(rows)} wrong {wrong.sum()}")
        if not wrong.any():
            return point
        if np.count_nonzero(wrong) < len(rows) / 2:
            band, z, shortfall = band | wrong, point.z, slopes
        else:
            size = 2 * len(rows)
