"""Proof that linear equations have an exact solution in a box, near a point that nearly solves them.

The equations are Aᵀv = rhs. Let W hold each entry's room to move, and let T make the columns of B = WAT nearly
orthonormal. A residual r is then removed by the move W·y for some y with ‖y‖ ≤ ‖Tᵀr‖/σ, where σ is the least
singular value of B. If that is under 1, the move stays in the box. An equation may be left out only if it
follows from the others in exact arithmetic.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.exact import fractions, rank_at_most
from novikov_opt.numerics.rounding import UNIT, Rounded, product, roundoff

_ROUNDS = 8
_TIGHT = 1e-11  # a doubt, as a share of the room, that no bound would notice
_SUSPECT = 1e-13  # a column with less than this share that is new may depend on the others
_BLURRED = 1e-6  # a column of B with more rounding error than this is computed again, precisely
_EXACT_WORK = 1e6  # operations on long integers: a few seconds at most
_PRECISE_WORK = 1e8  # precise products: the same
MOST_ENTRIES, MOST_WORK = 6e7, 1e11  # of A, and of its QR factors


def affordable(unknowns: int, equations: int) -> bool:
    """Whether `solution_near` takes a system of this size."""
    return (
        unknowns * equations <= MOST_ENTRIES and unknowns * equations * min(unknowns, equations) <= MOST_WORK
    )


class Equations(NamedTuple):
    """Aᵀv = rhs. The entries of each column of A may be off by the share `noise`."""

    A: Array
    rhs: Array
    noise: Array


def solution_near(equations: Equations, v: Array, low: Array, high: Array, size: Array) -> Rounded | None:
    """Bounds on an exact solution between `low` and `high`, or None if none is proved.

    An entry moves in proportion to its room in the box, or to its `size` if that is less.
    """
    proved, v = None, np.clip(v, low, high)
    for _ in range(_ROUNDS):
        room = np.minimum(np.minimum(v - low, high - v), size)
        moving = np.flatnonzero(room > 0)
        if (step := _step(equations, v, moving, room[moving])) is None:
            break
        move, doubt = step
        v = v.copy()
        v[moving] += room[moving] * move
        if np.abs(move).max(initial=0) + doubt < 1 - 1e-6:
            proved = Rounded(v, (room > 0) * 4 * UNIT * np.abs(v) + room * doubt)
            if doubt <= _TIGHT:
                break
        else:  # an entry that has used up its room belongs at the bound
            spent = 1e-5 * room
            v = np.where(v - low < spent, low, np.where(high - v < spent, high, v))
    return proved


def _step(equations: Equations, v: Array, moving: Array, room: Array) -> tuple[Array, float] | None:
    """The least y that removes the residual, and how far from it the y that does so exactly may be."""
    if (kept := _independent(equations, v, moving, room)) is None:
        return None
    if not len(kept):
        return np.zeros(len(moving)), 0.0
    A, rhs, noise = equations.A[:, kept], equations.rhs[kept], equations.noise[kept]
    if (whitened := _whitened(A[moving], room, noise)) is None:
        return None
    T, B, blur = whitened
    gram = B.T @ B
    least = np.sqrt(max(0.0, np.linalg.eigvalsh(gram)[0] - roundoff(4 * len(B)) * gram.trace())) - blur
    if not least > 1e-3:
        return None
    used = np.flatnonzero(v)
    residual = product(np.vstack([A[used], rhs]).T, np.append(v[used], -1), precise=True)
    unsure = residual.error + roundoff(len(T)) * residual.size + noise * (np.abs(v[used]) @ np.abs(A[used]))
    wanted = -(residual.value @ T)
    move = B @ np.linalg.solve(gram, wanted)
    slip = blur + roundoff(len(B)) * np.sqrt(gram.trace())
    left = (
        np.linalg.norm(move @ B - wanted) + np.linalg.norm(unsure @ np.abs(T)) + slip * np.linalg.norm(move)
    )
    return move, 1.001 * float(left / least)


def _whitened(A: Array, room: Array, noise: Array) -> tuple[Array, Array, float] | None:
    """T and B = WAT, with a bound on the norm of B's error."""
    weighted = room[:, None] * A
    lengths = np.linalg.norm(weighted, axis=0)
    R = np.asarray(np.linalg.qr(weighted / lengths, mode="r"))
    R[np.diag_indices_from(R)] = np.where(np.abs(R.diagonal()) > UNIT / 16, R.diagonal(), UNIT / 16)
    T = linalg.solve_triangular(R, np.eye(len(R)), check_finite=False) / lengths[:, None]
    if not np.abs(T).max() < 1e150:
        return None
    B, errors = weighted @ T, roundoff(len(T) + 1) * (lengths @ np.abs(T))
    if len(blurred := np.flatnonzero(errors > _BLURRED)) * A.size > _PRECISE_WORK:
        return None
    for k in blurred:
        column = product(A, T[:, k], precise=True)
        B[:, k] = room * column.value
        errors[k] = np.linalg.norm(room * (column.error + UNIT * column.size))
    return T, B, float(np.linalg.norm(errors + (noise * lengths) @ np.abs(T)))


def _independent(equations: Equations, v: Array, moving: Array, room: Array) -> Array | None:
    """The equations that are not proved to follow from others, or None if they are too many to meet."""
    weighted = room[:, None] * equations.A[moving]
    lengths = np.linalg.norm(weighted, axis=0)
    order, rank, mixtures = np.arange(len(lengths)), 0, np.empty((0, len(lengths)))
    if lengths.any():
        scaled = np.linalg.qr(weighted / np.where(lengths > 0, lengths, 1), mode="r")
        R, order = linalg.qr(scaled, mode="r", pivoting=True, check_finite=False)
        rank = int(np.count_nonzero(np.abs(R.diagonal()) > _SUSPECT))
        mixtures = linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:], check_finite=False)
    basis, suspects = order[:rank], order[rank:]
    if not len(suspects) or _follow(equations, v, moving, basis, suspects, _EXACT_WORK / (1 + rank)):
        return basis
    unproved = [
        column
        for column, mixture in zip(suspects, mixtures.T, strict=True)
        if not _follow(
            equations, v, moving, basis[np.abs(mixture) > 1e-9], column[None], _EXACT_WORK / len(suspects)
        )
    ]
    kept = np.append(basis, unproved).astype(int)
    return kept if len(kept) <= len(moving) and lengths[kept].all() else None


def _follow(equations: Equations, v: Array, moving: Array, basis: Array, others: Array, work: float) -> bool:
    """Whether some equations follow exactly from those of a basis, if that takes no more than `work` to see."""
    columns, fixed = np.append(basis, others), np.setdiff1d(np.flatnonzero(v), moving)
    rows, held = equations.A[np.ix_(moving, columns)], equations.A[np.ix_(fixed, columns)]
    rows, matters = np.unique(rows[rows.any(1)], axis=0), held.any(1)
    if (len(rows) * (1 + len(basis)) + matters.sum()) * len(columns) > work:
        return False
    if (equations.noise[columns] * (rows.any(0) | held.any(0))).any():
        return False
    left = fractions(equations.rhs[columns]) - fractions(v[fixed[matters]]) @ fractions(held[matters])
    return rank_at_most(np.vstack([fractions(rows), left]), len(basis))
