"""The exact solve on the active set, with which the tuned engines end."""

from collections.abc import Iterator

import numpy as np

from novikov_opt.engines.program import SLACK, Point, Program
from novikov_opt.numerics.arrays import Array, dense, precise_product


def settle(program: Program, point: Point, free: Array, rounds: int) -> Point | None:
    """The exact optimum, if the free rows are right or a few exchanges make them so.

    The other rows' α must be at their bounds. A faint pull towards the present α picks one solution where
    rows are dependent, and repeating the step removes its effect.
    """
    (z, alpha), low, high, system = point, program.low, program.high, program.system
    sizes = np.abs(alpha[free] if free.any() else alpha)
    typical = sizes.sum() / len(sizes) or (high - low).min()
    d, before = program.curvature + 1e-7 / typical, len(alpha)
    if (
        np.count_nonzero(free) > 5 * system.size > 5
    ):  # among many ties, each α moves in proportion to its room
        d = program.curvature + 1e-7 / np.maximum(np.minimum(alpha - low, high - alpha), typical / 100)
    for _ in range(rounds):
        solve, slopes = system.solver(np.where(free, d, np.inf)), program.slopes(Point(z, alpha))
        for repeat in range(4):
            with np.errstate(over="ignore", invalid="ignore"):
                move, change = solve(z, alpha, slopes)
            if not np.abs(move).max() + np.abs(change).max() < 1e80:
                return None
            z, alpha = z + move, alpha + change
            slopes = program.slopes(Point(z, alpha))
            left = np.abs(slopes[free]).max(initial=0)
            if left < 1e-12 and repeat:
                break
        clipped = np.minimum(np.maximum(alpha, low), high)
        wrong = np.where(free, np.abs(alpha - clipped) > 1e-12 * typical, program.misplaced(alpha, slopes))
        count = int(np.count_nonzero(wrong))
        if not count:  # with too few free rows, a step cannot balance the multipliers
            return Point(z, clipped) if left < SLACK and system.is_stationary(z, clipped) else None
        if count > 2 * before + 2 or left > 1e-4:
            return None
        free, alpha, before = free ^ wrong, clipped, min(before, count)
    return None


def refitted(program: Program, point: Point) -> Iterator[Point]:
    """The same z, with the α of the rows at their margins fitted to it by least squares.

    A Newton step finds α by dividing small differences, which on badly scaled data leaves few digits.
    """
    system, (z, alpha) = program.system, point
    rows = np.column_stack([dense(system.X), np.full(system.X.shape[0], float(system.intercept))])
    if system.terms.D is not None:
        rows = np.vstack([rows, np.pad(dense(system.terms.D), ((0, 0), (0, 1)))])
    wanted, scale = np.append(system.terms.times(z[:-1]), 0), np.abs(rows).max(0) + 1e-300
    low, high, near = program.low, program.high, np.abs(program.slopes(point)) < 1e-4

    def fit(alpha: Array, moving: Array) -> Array:
        for _ in range(4):
            room = moving * np.sqrt(np.minimum(alpha - low, high - alpha))
            excess = (precise_product(alpha, rows) - wanted) / scale
            change = np.linalg.lstsq((rows / scale).T * room, excess, rcond=1e-15)[0]
            alpha = np.clip(alpha - room * change, low, high)
        return alpha

    yield Point(z, alpha := fit(alpha, near))
    # Rounding a large α can spoil the sum by itself. Rows at zero get a tiny α, whose last bits are finer.
    tiny = 1e-11 * np.abs(alpha[: system.X.shape[0]]).max()
    alpha = fit(np.where(np.abs(alpha) < tiny, tiny * program.target, alpha), near)
    yield Point(z, fit(alpha, np.abs(alpha) < 1e5 * tiny))
