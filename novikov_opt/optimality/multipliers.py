"""From proposed multipliers to a point that is exactly feasible for the dual.

The exact point is seldom made of floats, so it is given as `Rounded` values that enclose it.
"""

from math import fsum

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Composite, Fit, Levels
from novikov_opt.kernels.algebra import Basis
from novikov_opt.numerics.arrays import EPS, Array, Matrix, dense
from novikov_opt.numerics.equations import Equations, affordable, solution_near
from novikov_opt.numerics.rounding import Rounded, roundoff

Duals = list[Rounded]  # one for each of a composite's parts

_INWARD = 1e-10  # all multipliers shrink by this share, which gives room to those at their bounds


def balanced(alpha: Array, exactly: bool = False) -> Array:
    """Scale the heavier side down until Σα = 0. Zero is in every box, so α stays in its own."""
    up = np.maximum(alpha, 0)
    down = up - alpha
    above, below = (fsum(up), fsum(down)) if exactly else (up.sum(), down.sum())
    if abs(above - below) <= 2 * EPS * above:
        return alpha
    return up * (below / above) - down if above > below else up - down * (above / below)


def summing_to(total: float, alpha: Array, low: Array, high: Array) -> Rounded | None:
    """α moved within its box until Σα = total: towards zero if it can be, and else on as few rows as it can."""
    excess = fsum([*alpha.tolist(), -total])
    side, need = np.sign(excess), abs(excess)
    to_bound = np.minimum(np.abs(alpha - (low if excess > 0 else high)), 2 * need)
    for room in (np.maximum(side * alpha, 0), to_bound * (alpha != 0), to_bound):
        if need <= (1 - 2 * EPS) * (spare := fsum(room)):
            moved = alpha - side * need / (spare or 1.0) * room
            error = roundoff(3) * (np.abs(alpha) + np.abs(moved)) * (room > 0)
            return Rounded(np.where(np.abs(moved - alpha) < error, alpha, moved), 2 * error)
    return None


def levelled(fit: Fit, levels: Levels, multipliers: Array, precise: bool) -> Rounded | None:
    """The loss's multipliers, with each group's signed sum at its total."""
    alpha = fit.signed(multipliers)
    if len(levels.total) == 1 and not levels.total[0]:
        alpha = balanced(alpha, precise)
        share = 2 * roundoff(4 if precise else 4 + int(np.count_nonzero(alpha)))
        return Rounded(fit.signed(alpha), share * np.abs(alpha))
    alpha, error = alpha.copy(), np.zeros(len(alpha))
    for rows, total in zip(levels.members, levels.total, strict=True):
        ends = [fit.signed(end)[rows] for end in fit.term.box(multipliers, fit.weights)]
        if (moved := summing_to(total, alpha[rows], np.minimum(*ends), np.maximum(*ends))) is None:
            return None
        alpha[rows], error[rows] = moved
    return Rounded(fit.signed(alpha), error)


def orthogonal(
    composite: Composite, duals: list[Array], basis: Basis, columns: Array, rhs: Array
) -> Duals | None:
    """Multipliers near these for which Σₖ Aₖᵀλₖ = rhs, on some columns of a basis and then on the free variables."""
    v = (1 - _INWARD) * np.concatenate(duals)
    ends = np.cumsum([len(part) for part in duals])[:-1]
    boxes = [
        part.term.box(own, part.weights) for part, own in zip(composite.parts, np.split(v, ends), strict=True)
    ]
    low, high = (np.concatenate(side) for side in zip(*boxes, strict=True))
    rows = np.flatnonzero((low < v) & (v < high) | (v != 0))
    A = _stacked(
        composite, basis.values[:, columns], columns, np.split(rows, np.searchsorted(rows, ends)), ends
    )
    touched, involved = (np.flatnonzero(abs(A).sum(axis)) for axis in (1, 0))
    if np.delete(rhs, involved).any() or not affordable(len(touched), len(involved)):
        return None
    error = np.zeros(len(v))
    if len(involved):
        rows, A = rows[touched], dense(A[touched][:, involved])
        noise = np.append(basis.noise[columns], np.zeros(len(composite.cost)))[involved]
        # A multiplier may move by its own size, or by what makes a fair share of the sums that it enters.
        sums = np.abs(v[rows]) @ np.abs(A) + np.abs(rhs[involved])
        fair = 1 / np.maximum((np.abs(A) / np.where(sums > 0, sums, np.inf)).max(1), 1e-100)
        size = np.abs(v[rows]) + np.where(fair < 1e100, fair, 0) / len(rows)
        if (
            found := solution_near(Equations(A, rhs[involved], noise), v[rows], low[rows], high[rows], size)
        ) is None:
            return None
        v[rows], error[rows] = found
    return list(map(Rounded, np.split(v, ends), np.split(error, ends), strict=True))


def _stacked(composite: Composite, X: Matrix, columns: Array, rows: list[Array], ends: Array) -> Matrix:
    """Some rows of each term's operator, on these columns and the free variables."""
    fit, size = composite.fit, len(composite.cost)
    own, signs = np.arange(X.shape[0])[fit.rows][rows[0]], fit.signed(np.ones(len(fit.weights)))[rows[0]]
    pairs = [(X[own], fit.E[rows[0]])]
    for block, chosen in zip(composite.blocks, map(np.subtract, rows[1:], ends, strict=True), strict=True):
        pairs.append(
            (
                block.A[chosen][:, columns],
                np.zeros((len(chosen), size)) if block.E is None else block.E[chosen],
            )
        )
    signs = np.append(signs, np.ones(sum(map(len, rows[1:]))))
    if not any(sparse.issparse(A) for A, _ in pairs):
        return signs[:, None] * np.vstack([np.hstack(pair) for pair in pairs])
    whole = sparse.vstack([sparse.hstack([sparse.csr_array(part) for part in pair]) for pair in pairs], "csr")
    return sparse.csr_array(sparse.diags_array(signs) @ whole)
