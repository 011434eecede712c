"""The best of all the splits of a few points."""

from collections.abc import Iterator

import numpy as np
import scipy  # which loads `spatial` on first use

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled, sooner

_SPLITS_AT_ONCE = 2**20


def best_splits(points: Array, least_size: int, least_radius: float) -> Iterator[tuple[int, float, int]]:
    """From time to time: how many splits were tried, the greatest separability among them, and its code.

    A split's code has a bit for each point, and the last point's is never set.
    """
    count, squares = len(points), scipy.spatial.distance.cdist(points, points, "sqeuclidean")
    tables, end = (_subset_sums(squares[: count // 2]), _subset_sums(squares[count // 2 :])), 2 ** (count - 1)
    search, best = sooner(_search, 4 * end * count), (-1.0, 0)
    for start in range(1, end, _SPLITS_AT_ONCE):
        stop = min(start + _SPLITS_AT_ONCE, end)
        best = max(best, search(*tables, start, stop, least_size, least_radius))
        yield stop - 1, *best


def _subset_sums(rows: Array) -> Array:
    """The sum of each subset of the rows, at the index whose bits name it."""
    sums = np.zeros((1, rows.shape[1]))
    for row in rows:
        sums = np.concatenate([sums, sums + row])
    return sums


@compiled
def _search(low: Array, high: Array, start: int, stop: int, least: int, floor: float) -> tuple[float, int]:
    """The greatest separability among some codes, and its code.

    With sⱼ = Σₖ ‖xⱼ − xₖ‖² over a part of n points, and v = Σⱼ sⱼ / 2n² over the same part,
    ‖xⱼ − c‖² = sⱼ/n − v, and ‖c₁ − c₂‖² is the mean squared distance across the parts, less v₁ + v₂.
    """
    count, best, found = low.shape[1], -1.0, 0
    for code in range(start, stop):
        i, k = code & (len(low) - 1), code >> (count // 2)
        i2, k2 = len(low) - 1 - i, len(high) - 1 - k
        n1, sum1, sum2, across, far1, far2 = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(count):
            bit = (code >> j) & 1
            to_first = low[i, j] + high[k, j]
            s1, s2 = bit * to_first, (1 - bit) * (low[i2, j] + high[k2, j])
            n1, sum1, sum2, across = n1 + bit, sum1 + s1, sum2 + s2, across + (1 - bit) * to_first
            far1, far2 = max(far1, s1), max(far2, s2)
        n2 = count - n1
        if min(n1, n2) >= least:
            v1, v2 = sum1 / (2 * n1 * n1), sum2 / (2 * n2 * n2)
            radii = np.sqrt(max(far1 / n1 - v1, floor**2)) + np.sqrt(max(far2 / n2 - v2, floor**2))
            value = np.sqrt(max(across / (n1 * n2) - v1 - v2, 0.0)) / radii
            if value > best:
                best, found = value, code
    return best, found
