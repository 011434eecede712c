"""The exact solve on the active set, with which the engines end."""

from collections.abc import Iterator

import numpy as np

from novikov_opt.engines.program import SLACK, Iterate, Program
from novikov_opt.engines.systems import Features
from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.numerics.rounding import product

_PROXIMAL = 1e-7  # the weight of the pull towards the present α, beside a typical α
_TIES = 5  # free rows to each variable, past which most of them are tied
_REFINEMENTS = 4
_ON_MARGIN = 1e-4


def polish(program: Program, point: Iterate, free: Array, rounds: int) -> Iterate | None:
    """The exact optimum, if the free rows are right or a few `rounds` of exchanges make them so.

    The other rows' α must be at their bounds. A faint proximal term picks one solution where rows are
    dependent, and repeating the step removes its effect.
    """
    (z, alpha), low, high, system = point, program.low, program.high, program.system
    sizes = np.abs(alpha[free] if free.any() else alpha)
    typical = sizes.sum() / len(sizes) or (high - low).min()
    d, fewest = program.curvature + _PROXIMAL / typical, len(alpha)
    if isinstance(system, Features) and np.count_nonzero(free) > _TIES * system.size:
        # Among many ties, each α moves in proportion to its room.
        room = np.minimum(alpha - low, high - alpha)
        d = program.curvature + _PROXIMAL / np.maximum(room, typical / 100)
    for _ in range(rounds):
        solve, gradient = system.solver(np.where(free, d, np.inf)), program.gradient(Iterate(z, alpha))
        for repeat in range(_REFINEMENTS):
            with np.errstate(over="ignore", invalid="ignore"):
                move, change = solve(z, alpha, gradient)
            if not np.abs(move).max(initial=0) + np.abs(change).max() < 1e80:
                return None
            z, alpha = z + move, alpha + change
            gradient = program.gradient(Iterate(z, alpha))
            residual = np.abs(gradient[free]).max(initial=0)
            if residual < 1e-12 and repeat:
                break
        clipped = np.minimum(np.maximum(alpha, low), high)
        wrong = np.where(free, np.abs(alpha - clipped) > 1e-12 * typical, program.violating(alpha, gradient))
        if not (count := int(np.count_nonzero(wrong))):  # with too few free rows, a step cannot balance the α
            return Iterate(z, clipped) if residual < SLACK and system.is_stationary(z, clipped) else None
        if count > 2 * fewest + 2 or residual > _ON_MARGIN:  # the exchanges are getting nowhere
            return None
        free, alpha, fewest = free ^ wrong, clipped, min(fewest, count)
    return None


def refitted(program: Program[Features], point: Iterate) -> Iterator[Iterate]:
    """The same z, with the α of the rows at their margins fitted to it by least squares.

    A Newton step finds α by dividing small differences, which on badly scaled data leaves few digits.
    """
    system, (z, alpha) = program.system, point
    rows = np.column_stack([dense(system.X), np.full(system.X.shape[0], float(system.intercept))])
    if system.D is not None:
        rows = np.vstack([rows, np.pad(dense(system.D), ((0, 0), (0, 1)))])
    wanted, scale = np.append(system.Q.times(z[:-1]), 0) - system.linear, np.abs(rows).max(0) + 1e-300
    low, high, near = program.low, program.high, np.abs(program.gradient(point)) < _ON_MARGIN

    def fit(alpha: Array, moving: Array) -> Array:
        for _ in range(_REFINEMENTS):
            room = moving * np.sqrt(np.minimum(alpha - low, high - alpha))
            excess = (product(rows.T, alpha, precise=True).value - wanted) / scale
            change = np.linalg.lstsq((rows / scale).T * room, excess, rcond=1e-15)[0]
            alpha = np.clip(alpha - room * change, low, high)
        return alpha

    yield Iterate(z, alpha := fit(alpha, near))
    # Rounding a large α can spoil the sum by itself. Rows at zero get a tiny α, whose last bits are finer.
    tiny = 1e-11 * np.abs(alpha[: system.X.shape[0]]).max()
    alpha = fit(np.clip(np.where(np.abs(alpha) < tiny, tiny * np.sign(low + high), alpha), low, high), near)
    yield Iterate(z, fit(alpha, np.abs(alpha) < 1e5 * tiny))
