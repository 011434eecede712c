"""A hierarchy of planes, grown a layer at a time."""

import numpy as np

from novikov_opt.decisions.hierarchy import Hierarchy
from novikov_opt.engines.cuts import LEAF, cut_layer
from novikov_opt.numerics.arrays import EPS, Array, column_range


def grow(
    X: Array, y: Array, w: Array, units: Array, *, depth: float, least: float, share: float
) -> Hierarchy:
    """The hierarchy that tells the rows of a mask `y` from the others.

    Args:
        X: Distinct rows.
        y: Whether each is of the class. The hierarchy labels these 1, and the others 0.
        w: Their weights, all positive.
        units: The factor by which each column is multiplied in measuring lengths.
        depth: The most layers.
        least: The least weight on either side of a plane.
        share: The part of its class, by weight, that a cut-off must take.
    """
    order, spans = np.arange(len(X)), np.array([[0, len(X)]])
    weights = np.column_stack([w * ~y, w * y])
    low, high = column_range(X)
    noise, limits = 4 * (X.shape[1] + 2) * EPS * np.maximum(-low, high), np.array([least, share], float)
    layers: list[tuple[Array, ...]] = []
    while len(spans):
        totals = _totals(weights, order, spans)
        mixed = np.flatnonzero(totals.all(1) & (len(layers) < depth))
        coef, levels, operations, middles = cut_layer(X, y, w, units, noise, order, spans[mixed], limits)
        cut = operations != LEAF
        is_plane = np.zeros(len(spans), bool)
        is_plane[mixed[cut]] = True
        layers.append((is_plane, totals, coef[cut], levels[cut], operations[cut]))
        starts, stops = spans[is_plane].T
        spans = np.column_stack([starts, middles[cut], middles[cut], stops]).reshape(-1, 2)
    is_plane, totals, coef, levels, operations = map(np.concatenate, zip(*layers, strict=True))
    # The nodes came in pairs, in the order of their parents. Now the planes go first.
    numbers = np.where(is_plane, np.cumsum(is_plane), len(coef) + np.cumsum(~is_plane)) - 1
    sizes = totals.sum(1)
    diameter = np.linalg.norm((high - low) * units) or 1.0
    scores = diameter * ((totals[:, 1] - totals[:, 0]) / sizes)[~is_plane]
    children = numbers[1:].reshape(-1, 2)
    return Hierarchy(coef, -levels, children, operations, sizes[is_plane], scores, np.array([0, 1]))


def _totals(weights: Array, order: Array, spans: Array) -> Array:
    """The weight of each class in each span."""
    lengths = spans[:, 1] - spans[:, 0]
    starts = np.cumsum(lengths) - lengths
    rows = order[np.arange(lengths.sum()) + np.repeat(spans[:, 0] - starts, lengths)]
    return np.add.reduceat(weights[rows], starts)
