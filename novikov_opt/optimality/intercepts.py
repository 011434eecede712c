"""The best free variables for given scores."""

from dataclasses import replace

import numpy as np

from novikov_opt.composite.form import Composite, Fit, Rows
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.kernels.blocks import product_with
from novikov_opt.numerics.arrays import Array, Index
from novikov_opt.terms.piecewise import Piecewise

_SAMPLED_VALUES = 5e7  # of a kernel, which take about a tenth of a second
_TIE = 1e-12  # weights whose sums agree this closely leave a whole interval optimal


def best_free(composite: Composite, scores: Array) -> Array:
    """The free variables that minimise the loss and their own cost. Where an interval does, its midpoint."""
    fit, levels = composite.fit, composite.levels
    if not (levels and levels.members):
        return np.zeros(len(composite.cost))
    scores = scores[fit.rows]
    by_corners = isinstance(fit.term, Piecewise) and not fit.term.curvature
    level = _at_corner if by_corners else _by_search
    best = np.array(
        [
            level(fit, rows, scores[rows], total)
            for rows, total in zip(levels.members, levels.total, strict=True)
        ]
    )
    return best / levels.pattern[0] if len(best) == 1 else np.linalg.solve(levels.pattern, best)


def free_from_sample(composite: Composite, space: KernelSpace, coef: Array) -> Array:
    """Nearly the best free variables, from the scores of as many rows as can be had at once."""
    fit, support = composite.fit, np.flatnonzero(coef)
    count, rng = len(fit.weights), np.random.default_rng(0)
    share, signs = min(1.0, _SAMPLED_VALUES / (count * (len(support) + 1))), fit.signed(np.ones(count))
    weights = np.zeros(count)
    for sign in np.unique(signs):  # each class keeps its weight
        members = np.flatnonzero(signs == sign)
        few = rng.permutation(members)[: int(share * len(members)) + 1]
        weights[few] = fit.weights[few] * fit.weights[members].sum() / fit.weights[few].sum()
    chosen, scores = np.flatnonzero(weights), np.zeros(space.size)
    rows, target = np.arange(space.size)[fit.rows][chosen], np.broadcast_to(fit.target, count)[chosen]
    scores[rows] = product_with(space.double, rows, support, coef[support])
    sample = Fit(fit.term, weights[chosen], rows, fit.E[chosen], signs[chosen], target)
    return best_free(replace(composite, fit=sample), scores)


def _pieces(fit: Fit, rows: Index) -> Rows:
    """Those of some rows, with a line for each side of a tube."""
    return Rows(*(column.reshape(-1, len(fit.weights))[:, rows] for column in fit.pieces))


def _at_corner(fit: Fit, rows: Index, scores: Array, total: float) -> float:
    """As b passes a row's corner, its α falls from the top of its box to the bottom. The best b has Σα = total."""
    own = _pieces(fit, rows)
    corners = own.target - scores
    if fit.term.is_constraint:
        return float(corners[own.high > 0].max() + corners[own.low < 0].min()) / 2
    return _quantile(corners.ravel(), (own.high - own.low).ravel(), float(own.high.sum()) - total)


def _quantile(values: Array, weights: Array, level: float) -> float:
    levels = max(level, 0.0) * np.array([1 - _TIE, 1 + _TIE])
    if weights.min() == weights.max():
        first, last = np.minimum(levels / weights[0], len(values) - 1).astype(int)
        ordered = np.partition(values, last)
        return float(ordered[last] + (ordered[:last].max() if first < last else ordered[last])) / 2
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weights[order]), levels)
    return float(values[order[np.minimum(places, len(values) - 1)]].mean())


def _by_search(fit: Fit, rows: Index, scores: Array, total: float) -> float:
    from scipy.optimize import brentq, minimize_scalar

    signs = fit.signed(np.ones(len(fit.weights)))[rows]
    target = np.broadcast_to(fit.target, len(fit.weights))[rows]
    if isinstance(fit.term, Piecewise):
        corner, low, high, curvature = _pieces(fit, rows)
        corner = corner - scores

        def excess(b: float) -> float:
            return float(np.clip((corner - b) / curvature, low, high).sum()) - total

        left, right = float(corner.min()), float(corner.max())
        if left < right and excess(left) > 0 > excess(right):
            return float(brentq(excess, left, right, xtol=1e-15 * (right - left), disp=False))
        if not total:  # every row is on the flat side of its corner at one of the two ends
            return left if excess(left) <= 0 else right
    middle = float(np.median(signs * target - scores))

    def objective(shift: float) -> float:
        b = middle + shift
        return float(fit.weights[rows] @ fit.term.value(signs * (scores + b) - target)) + total * b

    return middle + float(minimize_scalar(objective, bracket=(-1, 1), tol=1e-12).x)
