"""Both bounds of many small SVMs with the hinge and an intercept, all at once. Their rows lie end to end."""

from typing import NamedTuple

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import roundoff


class Batch(NamedTuple):
    """For each row, its multiplier λ, its sign, its price C·w and its score Kα. Each problem begins at its `start`."""

    starts: Array
    multipliers: Array
    signs: Array
    costs: Array
    scores: Array


def batch_bounds(batch: Batch, intercepts: Array, length: float, error: float) -> tuple[Array, Array, Array]:
    """Each problem's lower bound, its upper bound, and the loss's part of the gap between them.

    No row's norm in the kernel's space is over `length`, and no kernel value is off by more than `error`.
    """
    starts, multipliers, signs, costs, scores = batch
    sizes = np.diff(starts, append=len(signs))

    def sums(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    slack, mass = roundoff(int(sizes.max()) + 8), sums(multipliers)
    blur = (1 + slack) * (error + slack * length**2) * mass  # of a score
    square = sums(signs * multipliers * scores) + (1 + slack) * mass * (blur + slack * length**2 * mass)
    margins = signs * (scores + np.repeat(intercepts, sizes))
    doubt = blur + slack * (1 + np.abs(intercepts) + length**2 * mass)
    loss = sums(costs * np.maximum(0, 1 - margins + np.repeat(doubt, sizes)))
    # Scaling the heavier class down until Σ gλ = 0 takes off no more than this in all.
    excess = np.abs(sums(signs * multipliers)) + slack * mass
    lower = (1 - slack) * mass - excess - (1 + slack) * (np.sqrt(square) + excess * length) ** 2 / 2
    is_feasible = sums((multipliers < 0) | (multipliers > costs)) == 0
    return (
        np.where(is_feasible, lower, -np.inf),
        (1 + slack) * (square / 2 + loss),
        loss + sums(multipliers * (margins - 1)),
    )
