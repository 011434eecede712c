"""From a function that nearly meets linear constraints on its scores to bounds on one that meets them exactly.

A constraint's row r is also a function in the kernel's space, Σⱼ rⱼK(·, xⱼ), and the repair adds a mixture of those.
With G as their Gram matrix, a residual e is removed by a function whose norm is at most ‖e‖/√(least eigenvalue of G).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block
from novikov_opt.composite.spaces import Image, KernelSpace
from novikov_opt.kernels.blocks import product_with
from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.numerics.factor import factor
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.optimality.feasibility import Limits, limits_of, slack_of

_ROUNDS = 6
_NEAR = 10  # a row this many times the worst violation from its limit is held too
_ROOM = 8  # an inequality is aimed this many times its rounding inside its limit
_MOST_VALUES = 5e7  # of the functions of the rows that are held, at the data


class Repaired(NamedTuple):
    """A function within `distance`, in the kernel's norm, of the one in `image` meets the constraints."""

    image: Image
    distance: float


def repaired(
    space: KernelSpace, blocks: list[Block], image: Image, free: Array, precise: bool
) -> Repaired | None:
    limits = limits_of(blocks, len(free))
    assert limits is not None
    A, is_equality = sparse.csr_array(limits.block.A), limits.low == limits.high
    held = is_equality.copy()
    for attempt in range(_ROUNDS):
        v = limits.block.argument(image.scores, Rounded(free, 0.0))
        distance = _distance(space, limits, v, np.flatnonzero(is_equality))
        blur = (distance if distance < np.inf else 0.0) * (limits.block.magnitudes @ space.lengths)
        slack = np.where(is_equality, np.inf, slack_of(limits, v) - blur)
        if slack.min() >= 0 and distance < np.inf and (attempt or not is_equality.any()):
            return Repaired(image, distance)
        room = _ROOM * 2**attempt * (v.error + blur) * ~is_equality
        held |= slack <= room - _NEAR * min(0.0, slack.min())
        if not 0 < len(rows := np.flatnonzero(held)) <= _MOST_VALUES / space.size:
            return None
        change = (np.clip(v.value, limits.low + room, limits.high - room) - v.value)[rows]
        image = space.image(image.coef + factor(_gram(space, A[rows]))(change) @ A[rows], precise)
    return None


def _gram(space: KernelSpace, A: sparse.csr_array) -> Array:
    used = np.unique(A.indices)
    return A[:, used] @ product_with(space.double, used, used, dense(A[:, used].T))


def _distance(space: KernelSpace, limits: Limits, v: Rounded, rows: Array) -> float:
    """A bound on the norm of a function that makes these equalities exact."""
    if not len(rows):
        return 0.0
    if len(rows) > _MOST_VALUES / space.size:
        return np.inf
    A = sparse.csr_array(limits.block.A)[rows]
    lengths, errors = abs(A) @ space.lengths, abs(A) @ np.sqrt(space.bounded.error)
    if not lengths.all():
        return np.inf
    doubt = np.sum((errors / lengths) ** 2) + len(rows) * roundoff(2 * space.size + 4 * len(rows))
    least = np.linalg.eigvalsh(_gram(space, A) / lengths / lengths[:, None])[0] - 1.001 * doubt
    residual = (np.abs(v.value - limits.low) + v.error)[rows] / lengths
    return 1.001 * float(np.linalg.norm(residual) / np.sqrt(least)) if least > 0 else np.inf
