"""Making a proposed point feasible, and completing it."""

import numpy as np

from novikov_opt.numerics.arrays import EPS, Array
from novikov_opt.terms.losses import Loss, PiecewiseLoss

ZERO = 1e-12  # a sum this small beside its terms is zero but for rounding


def balanced(signed: Array) -> Array:
    """Scale the heavier side down until Σα = 0. Zero is in every box, so α stays in its own."""
    up = np.maximum(signed, 0)
    down = up - signed
    above, below = up.sum(), down.sum()
    if abs(above - below) <= 8 * EPS * above:
        return signed
    return up * (below / above) - down if above > below else up - down * (above / below)


def orthogonal(signed: Array, low: Array, high: Array, directions: Array) -> Array | None:
    """α moved within its box until it is orthogonal to each column, but for rounding; None if that fails."""
    size = np.abs(directions[high > low]).max(0)
    A = directions[:, size > 0] / size[size > 0]
    for _ in range(12):
        excess = signed @ A
        if np.abs(excess).max(initial=0) <= ZERO / 100 * np.abs(signed).sum():
            return signed
        # Each multiplier moves in proportion to its room, so few leave the box.
        room = np.sqrt(np.minimum(signed - low, high - signed) + 1e-8 * np.abs(signed))
        signed = np.clip(signed - room * np.linalg.lstsq(A.T * room, excess)[0], low, high)
    return signed if np.abs(signed @ A).max() <= ZERO * np.abs(signed).sum() else None


def best_intercept(loss: Loss, scores: Array, signs: Array, weights: Array) -> float:
    """The b that minimises Σ w·ℓ(g(score + b)). Where an interval does, its midpoint."""
    corners = signs - scores
    if isinstance(loss, PiecewiseLoss) and not loss.curvature:
        # The slope in b starts negative, and rises at each row's corner: a weighted quantile.
        level = float(weights @ np.where(signs > 0, loss.upper, -loss.lower)) / (loss.upper - loss.lower)
        return _quantile(corners, weights, level)
    from scipy.optimize import minimize_scalar

    def total(shift: float) -> float:
        return float(weights @ loss.value(signs * (scores + middle + shift)))

    middle = float(np.median(corners))
    return middle + float(minimize_scalar(total, bracket=(-1, 1), tol=1e-12).x)


def _quantile(values: Array, weights: Array, level: float) -> float:
    levels = level * np.array([1 - ZERO, 1 + ZERO])
    if weights.min() == weights.max():
        first, last = np.minimum(levels / weights[0], len(values) - 1).astype(int)
        ordered = np.partition(values, last)
        return float(ordered[last] + (ordered[:last].max() if first < last else ordered[last])) / 2
    order = np.argsort(values)
    places = np.searchsorted(np.cumsum(weights[order]), levels)
    return float(values[order[np.minimum(places, len(values) - 1)]].mean())
