"""A Newton step's direction without a factor, and its length."""

from collections.abc import Callable

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.deadline import in_time

_NOISE = 1e-26  # a squared residual of this share of the first is rounding
_FLAT = 0.1  # a slope of this share of the first ends a line search

type Map = Callable[[Array], Array]


def conjugate_gradients(
    times: Map, rhs: Array, precondition: Map, accuracy: float, limit: int, total: float | None = None
) -> tuple[Array, int]:
    """Nearly the x with times(x) = rhs, for a positive definite map, and the number of products that it took.

    It ends when the residual, in the preconditioner's norm, is the share `accuracy` of both the first residual
    and x in the map's norm. If the map exceeds the preconditioner, that bounds the relative error of x.
    Given a `total`, it is that share of what is left of the total when rhs·x is taken off.
    """
    x, residual, direction = np.zeros(len(rhs)), rhs.copy(), precondition(rhs)
    left = first = float(residual @ direction)
    gained = 0.0
    for count in in_time(range(limit)):
        if (
            left
            <= accuracy**2 * (min(first, gained) if total is None else total - gained - left) + _NOISE * first
            or not (bend := float(direction @ (image := times(direction)))) > 0
        ):
            return x, count
        x += left / bend * direction
        residual -= left / bend * image
        gained, before = gained + left**2 / bend, left
        left = float(residual @ (eased := precondition(residual)))
        direction = eased + left / before * direction
    return x, limit


def line_search(slope: Callable[[float], float], initial: float) -> float:
    """A length at which a convex function's slope has all but vanished, by doubling and then by secants.

    It is the last length at which the slope is taken.
    """
    (low, at_low), (high, at_high) = (0.0, initial), (1.0, slope(1.0))
    while at_high < _FLAT * initial and high < 1e3:
        low, at_low, high, at_high = high, at_high, 2 * high, slope(2 * high)
    length, at_length = high, at_high
    for _ in range(30):
        if abs(at_length) <= -_FLAT * initial or at_high <= 0:
            break
        length = low + (high - low) * np.clip(at_low / (at_low - at_high), 0.1, 0.9)
        if (at_length := slope(length)) < 0:
            low, at_low = length, at_length
        else:
            high, at_high = length, at_length
    return length
