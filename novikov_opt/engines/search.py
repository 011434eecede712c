"""A Newton step's direction without a factor, and its length."""

from collections.abc import Callable

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.deadline import in_time

_MOST_PRODUCTS = 500
_ACCURACY = 0.03  # of a direction, as a share of the right-hand side
_FLAT = 0.1  # a slope of this share of the first ends a line search


def conjugate_gradients(
    times: Callable[[Array], Array], rhs: Array, diagonal: Array, tighter: float = 1.0
) -> Array:
    """Nearly the x with times(x) = rhs, for a positive definite map with about this diagonal."""
    from scipy.sparse.linalg import LinearOperator, cg

    scale, clock = diagonal**-0.5, in_time(range(_MOST_PRODUCTS + 2))
    operator = LinearOperator((len(rhs), len(rhs)), lambda x: scale * times(scale * x), dtype=float)
    options = {
        "rtol": _ACCURACY * min(1.0, tighter),
        "maxiter": _MOST_PRODUCTS,
        "callback": lambda _: next(clock),
    }
    return scale * cg(operator, scale * rhs, **options)[0]


def line_search(slope: Callable[[float], float], initial: float) -> float:
    """A length at which a convex function's slope has all but vanished, by doubling and then by secants."""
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
