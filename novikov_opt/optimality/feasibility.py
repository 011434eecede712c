"""From a point that nearly meets the constraints to bounds on one that meets them exactly."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block
from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.numerics.equations import Equations, affordable, solution_near
from novikov_opt.numerics.rounding import Rounded
from novikov_opt.terms.norms import Ball
from novikov_opt.terms.piecewise import Piecewise

_ROUNDS = 8
_NEAR = (
    100  # a row this many times the worst violation from its limit is held too, as the repair may reach it
)
_HAIR = 1e-10  # a share of a row's terms
_INSIDE = 1e-12  # the share of its radius by which a point is first put inside a ball


class Limits(NamedTuple):
    """low ≤ M·z − target ≤ high, for z = (a, free)."""

    block: Block
    low: Array
    high: Array


def feasible_near(blocks: list[Block], z: Array, size: Array, split: int) -> Rounded | None:
    """Bounds on a point that meets these constraints, or None. The first `split` entries of z are coefficients.

    Bounds on single coefficients are met by clipping. For the rest, each entry moves in proportion to its `size`.
    """
    low, high = _box(blocks, len(z))
    if np.any(low > high):
        return None
    linear = limits_of([block for block in blocks if block.picks is None], len(z) - split)
    balls = [(block, block.term) for block in blocks if isinstance(block.term, Ball)]

    def argument(block: Block) -> Rounded:
        return block.argument(
            *(Rounded(point.value[part], error[part]) for part in (np.s_[:split], np.s_[split:]))
        )

    point, error = Rounded(np.clip(z, low, high), 0.0), np.zeros(len(z))
    held = np.zeros(0 if linear is None else len(linear.low), bool)  # rows that are proved to hold
    for attempt in range(_ROUNDS):
        outside = [(block, ball) for block, ball in balls if ball.total(argument(block), block.weights)]
        if not outside and (linear is None or np.all(held | (slack_of(linear, argument(linear.block)) >= 0))):
            return Rounded(point.value, error)
        for block, ball in outside:
            inward = _into_ball(block, ball, argument(block), size, attempt)
            point, error = Rounded(np.clip(point.value + inward, low, high), 0.0), 0 * error
        if linear is not None:
            values, M = argument(linear.block), _matrix(linear.block, len(z))
            slack = slack_of(linear, values) / (abs(M) @ size + 1e-300)
            held |= slack <= -_NEAR * min(0.0, slack.min())
            if (
                found := _on_rows(linear, np.flatnonzero(held), values.value, point.value, low, high, size)
            ) is None:
                return None
            point, error = found, np.broadcast_to(found.error, len(z))
    return None


def violation(blocks: list[Block], z: Array, size: Array, split: int) -> float:
    """The most by which z breaks a constraint, as a share of the terms of that constraint."""
    worst = 0.0
    for block in blocks:
        v = block.argument(Rounded(z[:split], 0.0), Rounded(z[split:], 0.0)).value
        if isinstance(term := block.term, Piecewise):
            excess = np.abs(v - np.clip(v, *term.limits))
            worst = max(
                worst, (excess / (abs(_matrix(block, len(z))) @ size + np.abs(block.target) + 1e-300)).max()
            )
        elif isinstance(term, Ball):
            worst = max(worst, 1 - term.radius / (term.norm(v) + 1e-300))
    return float(worst)


def _box(blocks: list[Block], size: int) -> tuple[Array, Array]:
    """The bounds that constraints on single coefficients give."""
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    for block in blocks:
        if block.picks is not None and isinstance(block.term, Piecewise):
            signs, (least, most) = block.A.data, block.term.limits
            ends = [limit + np.broadcast_to(block.target, len(signs)) for limit in (least, most)]
            np.maximum.at(low, block.picks, np.where(signs > 0, ends[0], -ends[1]))
            np.minimum.at(high, block.picks, np.where(signs > 0, ends[1], -ends[0]))
    return low + 0.0, high + 0.0


def limits_of(blocks: list[Block], free: int) -> Limits | None:
    """All the linear constraints as one block."""
    parts = [(block, block.term.limits) for block in blocks if isinstance(block.term, Piecewise)]
    if not parts:
        return None
    A = sparse.vstack([sparse.csr_array(block.A) for block, _ in parts], "csr")
    E = np.vstack([np.zeros((block.A.shape[0], free)) if block.E is None else block.E for block, _ in parts])
    columns = [np.broadcast_arrays(block.weights, block.target, *limits) for block, limits in parts]
    weights, target, low, high = np.hstack(columns)
    return Limits(Block(parts[0][0].term, weights, A, E, target), low, high)


def slack_of(linear: Limits, values: Rounded) -> Array:
    return np.minimum(values.value - linear.low, linear.high - values.value) - values.error


def _matrix(block: Block, size: int) -> sparse.csr_array:
    E = np.zeros((block.A.shape[0], size - block.A.shape[1])) if block.E is None else block.E
    return sparse.hstack([sparse.csr_array(block.A), sparse.csr_array(E)], "csr")


def _into_ball(block: Block, ball: Ball, v: Rounded, size: Array, attempt: int) -> Array:
    """A move that shrinks v into the ball. Each attempt overshoots more, as other constraints push back."""
    from scipy.sparse.linalg import lsqr

    share = min(1.0, 2**attempt * (1 + _INSIDE - ball.radius / ball.norm(v.size)))
    if block.picks is not None and np.bincount(block.picks).max() == 1:
        return np.bincount(block.picks, -share * block.A.data * v.value, len(size))
    return (
        size
        * lsqr(_matrix(block, len(size)) @ sparse.diags_array(size), -share * v.value, atol=0, btol=1e-9)[0]
    )


def _on_rows(
    linear: Limits, rows: Array, values: Array, z: Array, low: Array, high: Array, size: Array
) -> Rounded | None:
    """A point at which these rows hold exactly: M·z − s = target, with each slack s between its row's limits."""
    if not len(rows):
        return Rounded(z, 0.0)
    M = _matrix(linear.block, len(z))[rows]
    used = np.unique(M.indices)
    if not affordable(len(used) + len(rows), len(rows)):
        return None
    A = np.vstack([dense(M[:, used]).T, -np.eye(len(rows))])
    equations, reach = Equations(A, np.asarray(linear.block.target)[rows], np.zeros(len(rows))), abs(M) @ size
    least, most = linear.low[rows], linear.high[rows]
    # Rows that are dependent but for rounding cannot all be at their limits, so the second try keeps a hair inside.
    for room in (0.0, _HAIR * reach * (least < most)):
        start = np.append(z[used], np.clip(values[rows], least + room, most - room))
        box = np.append(low[used], least), np.append(high[used], most)
        if found := solution_near(equations, start, *box, np.append(size[used], reach)):
            break
    else:
        return None
    z, error = z.copy(), np.zeros(len(z))
    z[used], error[used] = found.value[: len(used)], np.asarray(found.error)[: len(used)]
    return Rounded(z, error)
