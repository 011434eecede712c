"""The best bisection, by trying every split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.bisection import ENUMERABLE, Bisection
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled, sooner
from novikov_opt.solvers.protocol import Context, Solver

_SPLITS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Exact(Solver):
    """Try all 2^(N−1) − 1 splits of at most 28 points. Each costs O(N), whatever the dimension."""

    def refusal(self, model: Model) -> str | None:
        if not isinstance(model, Bisection):
            return "it solves bisections only"
        if (count := len(model.points)) > ENUMERABLE:
            return f"it takes at most {ENUMERABLE} points, not {count:,}; use the heuristic 'farthest-pair'"
        return None

    def candidates(self, model: Bisection, context: Context) -> Iterator[Candidate]:
        count = len(model.points)
        squares, half = cdist(model.scaled, model.scaled, "sqeuclidean"), count // 2
        tables = _subset_sums(squares[:half]), _subset_sums(squares[half:])
        end = 2 ** (count - 1)  # a split's code has a bit a point, and the last point's is never set
        search, best = sooner(_search, 4 * end * count), (-1.0, 0)
        for start in range(1, end, _SPLITS_AT_ONCE):
            stop = min(start + _SPLITS_AT_ONCE, end)
            best = max(best, search(*tables, start, stop, int(model.min_size), model.least_radius))
            yield Candidate(
                partition=(best[1] >> np.arange(count)) & 1,
                bound=best[0] if stop == end else None,
                progress=None if stop == end else stop / end,
                iterations=stop - 1,
            )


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
