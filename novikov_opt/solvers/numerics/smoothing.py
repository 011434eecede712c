"""Newton's method on a smoothed loss, which finds the rows near the margin when there are many."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.data.factor import factor
from novikov_opt.solvers.numerics.hessian import compact
from novikov_opt.solvers.numerics.program import Point, Program, primal_only


class Smoothed:
    """A point of a program whose corners are rounded. Only the rows at a corner enter the Hessian."""

    def __init__(
        self, program: Program, z: Array, hessian: Any = 0.0, shortfall: Array | None = None
    ) -> None:
        self.program, self.z, self.hessian = program, z, hessian
        self.shortfall = program.target - program.system.scores(z) if shortfall is None else shortfall

    def descend(
        self, width: float, accuracy: float, *, if_easy: bool = False
    ) -> Generator[Point, None, bool]:
        """Round over `width`, and step until the rows there move by less than `accuracy`. Say if they did."""
        program, system, rough = self.program, self.program.system, accuracy > 1e-6
        corner = program.curvature == 0
        d = np.where(corner, width / (program.high - program.low), program.curvature)
        self.wanted = corner * (program.low + program.high) / 2 + self.shortfall / d  # α, but for its box
        self.alpha = np.minimum(np.maximum(self.wanted, program.low), program.high)
        force, known = system.pull, 0.0
        for _ in range(3 if if_easy else 50):
            curved = self.wanted == self.alpha
            # Part of the last Hessian stays, to hold back the directions that few of these rows see.
            self.hessian = system.hessian(np.where(curved, d, np.inf), rough) + 0.1 * rough * self.hessian
            force, known = force - system.pull + system.force(self.alpha - known), self.alpha  # few α change
            move = factor(self.hessian)(force - np.append(system.terms.times(self.z[:-1]), 0))
            shift = system.scores(move)
            step = self._search(move, shift, shift / d)
            yield Point(self.z, self.alpha)
            if if_easy and step < 0.2:
                break
            if not step or (shift * curved) @ shift < accuracy**2 * np.count_nonzero(curved):
                return True
        return False

    def _search(self, move: Array, shift: Array, rate: Array) -> float:
        """Step to where the slope along `move`, which is piecewise linear, is nearly zero."""
        program, system = self.program, self.program.system
        bent = system.terms.times(move[:-1])
        constant, bend = bent @ self.z[:-1] - system.pull @ move, bent @ move[:-1]
        first = constant - self.alpha @ shift
        left, right, step = 0.0, np.inf, 1.0
        for _ in range(60 if first < 0 else 0):
            wanted = self.wanted - step * rate
            alpha = np.minimum(np.maximum(wanted, program.low), program.high)
            slope = constant + step * bend - alpha @ shift
            if abs(slope) < -0.2 * first:
                self.z, self.shortfall = self.z + step * move, self.shortfall - step * shift
                self.wanted, self.alpha = wanted, alpha
                return step
            left, right = (step, right) if slope < 0 else (left, step)
            step -= slope / (bend + (rate * (wanted == alpha)) @ shift + 1e-100)
            if not left < step < min(right, 1e3):
                step = (left + right) / 2 if right < np.inf else 2 * left
        return 0.0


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
