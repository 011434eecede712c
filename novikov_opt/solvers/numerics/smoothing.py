"""Newton's method on a smoothed loss, which finds the rows near the margin when there are many."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.data.compiled import compiled
from novikov_opt.data.factor import factor
from novikov_opt.solvers.numerics.hessian import compact
from novikov_opt.solvers.numerics.program import Point, Program, primal_only


class Smoothed:
    """A point of a program whose corners are rounded. Only the rows at a corner enter the Hessian."""

    def __init__(
        self, program: Program, z: Array, hessian: Any = 0.0, shortfall: Array | None = None
    ) -> None:
        self.program, self.z, self.hessian, self.alpha = program, z, hessian, np.zeros(len(program))
        self.shortfall = program.target - program.system.scores(z) if shortfall is None else shortfall.copy()

    def descend(
        self, width: float, accuracy: float, *, if_easy: bool = False
    ) -> Generator[Point, None, bool]:
        """Round over `width`, and step until the rows there move by less than `accuracy`. Say if they did."""
        program, system, rough = self.program, self.program.system, accuracy > 1e-6
        rows = self.shortfall, program.low, program.high, program.curvature, width
        change, d = np.empty(len(program)), np.full(len(program), np.inf)
        _move(*rows, np.zeros(len(d)), 0.0, self.alpha, change, d)
        force = system.force(self.alpha)
        for _ in range(3 if if_easy else 50):
            # Part of the last Hessian stays, to hold back the directions that few of these rows see.
            self.hessian = system.hessian(d, rough) + 0.1 * rough * self.hessian
            move = factor(self.hessian)(force - np.append(system.terms.times(self.z[:-1]), 0))
            shift, bent = system.scores(move), system.terms.times(move[:-1])
            step = _search(*rows, shift, bent @ self.z[:-1] - system.pull @ move, bent @ move[:-1])
            self.z, moved = self.z + step * move, _move(*rows, shift, step, self.alpha, change, d)
            yield Point(self.z, self.alpha)
            if if_easy and step < 0.2:
                break
            if not step or moved < accuracy:
                return True
            force += system.force(change) - system.pull  # few α change
        return False


@compiled
def _rounded(shortfall: float, low: float, high: float, curvature: float, width: float) -> tuple[float, float]:
    """A row's α, and its rate of change with the shortfall."""
    rate = 1 / curvature if curvature else (high - low) / width
    wanted = (0.0 if curvature else (low + high) / 2) + rate * shortfall
    alpha = low if wanted < low else high if wanted > high else wanted
    return alpha, rate if alpha == wanted else 0.0


@compiled
def _search(
    shortfall: Array, low: Array, high: Array, curvature: Array, width: float, shift: Array, constant: float, bend: float
) -> float:
    """The step at which the slope along a move, which is piecewise linear, is nearly zero."""
    left, right, step, first = 0.0, np.inf, 0.0, 0.0
    for _ in range(60):
        slope, rise = constant + step * bend, bend + 1e-100
        for j in range(len(shift)):
            alpha, rate = _rounded(shortfall[j] - step * shift[j], low[j], high[j], curvature[j], width)
            slope, rise = slope - alpha * shift[j], rise + rate * shift[j] * shift[j]
        first = first or slope
        if not first < 0 or abs(slope) < -0.2 * first:
            return step
        left, right = (step, right) if slope < 0 else (left, step)
        step = step - slope / rise if step else 1.0
        if not left < step < min(right, 1e3):
            step = (left + right) / 2 if right < np.inf else 2 * left
    return 0.0


@compiled
def _move(
    shortfall: Array, low: Array, high: Array, curvature: Array, width: float, shift: Array, step: float, alpha: Array, change: Array, d: Array
) -> float:
    """Take the step, and note each α, its change and its weight d. Return the typical shift at the corners."""
    total, count = 0.0, 0.0
    for j in range(len(shift)):
        curved, own = 1.0 if d[j] < np.inf else 0.0, shift[j]
        total, count, left = total + curved * own * own, count + curved, shortfall[j] - step * own
        new, rate = _rounded(left, low[j], high[j], curvature[j], width)
        shortfall[j], change[j], alpha[j], d[j] = left, new - alpha[j], new, 1 / rate
    return np.sqrt(total / count)


def from_samples(program: Program, *, whole: bool = True) -> Generator[Point, None, Smoothed]:
    """A rough optimum, from ever larger samples of the rows."""
    system, count = program.system, len(program)
    if count < 40 * system.size + 3000:
        rough = Smoothed(program, np.zeros(system.size))
        yield from rough.descend(2.0, 1.0)
    else:
        steps = np.arange(count // 6)
        rows = 6 * steps + steps**2 // 7 % 6  # one row in six, with no short period for data to match
        part = program.rows(rows, replace(system, X=compact(system.X, rows)))
        sample = replace(part, low=6 * part.low, high=6 * part.high, curvature=part.curvature / 6)
        coarse = yield from primal_only(from_samples(sample, whole=False))
        rough = Smoothed(program, coarse.z, coarse.hessian)
        if whole:
            return rough
    yield from rough.descend(0.5, 0.17)
    return rough
