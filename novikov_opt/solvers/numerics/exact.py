"""The exact solve on the active set, with which the tuned engines end."""

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.solvers.numerics.program import SLACK, Point, Program


def settle(program: Program, point: Point, free: Array, rounds: int) -> Point | None:
    """The exact optimum, if the free rows are right or a few exchanges make them so.

    The other rows' α must be at their bounds. A faint pull towards the present α picks one solution where
    rows are dependent, and repeating the step removes its effect.
    """
    (z, alpha), low, high, system = point, program.low, program.high, program.system
    sizes = np.abs(alpha[free] if free.any() else alpha)
    typical = sizes.sum() / len(sizes) or (high - low).min()
    d, before = program.curvature + 1e-7 / typical, len(alpha)
    for _ in range(rounds):
        solve, slopes = system.solver(np.where(free, d, np.inf)), program.slopes(Point(z, alpha))
        for repeat in range(4):
            move, change = solve(z, alpha, slopes)
            z, alpha = z + move, alpha + change
            slopes = program.slopes(Point(z, alpha))
            left = np.abs(slopes[free]).max(initial=0)
            if left < 1e-12 and repeat:
                break
        clipped = np.minimum(np.maximum(alpha, low), high)
        wrong = np.where(free, np.abs(alpha - clipped) > 1e-12 * typical, program.misplaced(alpha, slopes))
        count = np.count_nonzero(wrong)
        if not count:  # with too few free rows, a step cannot balance the multipliers
            return Point(z, clipped) if left < SLACK and system.is_stationary(z, clipped) else None
        if count > 2 * before + 2 or left > 1e-4:
            return None
        free, alpha, before = free ^ wrong, clipped, min(before, count)
    return None
