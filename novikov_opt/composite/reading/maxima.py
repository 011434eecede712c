"""Expressions that are the largest of some affine ones, and the term that stands for such a maximum.

The `branches` of n maxima are affine maps of n entries each, or of several times n, one branch after another.
"""

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from novikov_opt.composite.reading.affine import Affine, on_top
from novikov_opt.composite.reading.function import Scores
from novikov_opt.composite.reading.tree import Tree, Unrecognised, flat, groups_of
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.maxima import Maxima
from novikov_opt.terms.piecewise import POSITIVE_PART, Pieces
from novikov_opt.terms.term import Term

_EXTREMES = cp.abs, cp.maximum, cp.minimum, cp.max, cp.min, cp.atoms.norm_inf


class Maximum(NamedTuple):
    """Each maximum is base + term(argument). `shares` splits its weight among its branches, given the multipliers."""

    base: Affine
    term: Term | None
    argument: Affine
    shares: Callable[[Array, Array], Array]


def is_variable(leaf: cp.Expression) -> bool:
    """Whether a leaf is one of the unknowns, and not a function of them."""
    return isinstance(leaf, cp.Variable | Scores)


def branches(tree: Tree, affine: Affine, source: object) -> list[Affine]:
    """Those of an affine map whose leaves are variables, but for at most one maximum to each entry."""
    atoms = [leaf for leaf in affine.parts if not is_variable(tree.leaves[leaf])]
    if not atoms:
        return [affine]
    if len(atoms) > 1 or (picked := affine.parts[atoms[0]].picks()) is None:
        raise Unrecognised(source)
    atom, (entries, factors), rest = tree.leaves[atoms[0]], picked, affine.without(atoms[0])
    sign = -1 if isinstance(atom, cp.minimum | cp.min) else 1
    if not isinstance(atom, _EXTREMES) or np.any(sign * factors < 0):
        raise Unrecognised(source)
    found = []
    for layer in of_atom(tree, atom):
        copies = len(layer) // atom.size
        rows = (atom.size * np.arange(copies)[:, None] + entries).ravel()
        found.append(
            layer.take(rows) * np.tile(sign * factors, copies)
            + rest.take(np.tile(np.arange(len(rest)), copies))
        )
    return found


def of_atom(tree: Tree, atom: cp.Expression) -> list[Affine]:
    """The branches of an atom that is a maximum, or of minus one that is a minimum."""
    sign = -1.0 if isinstance(atom, cp.minimum | cp.min) else 1.0
    if isinstance(atom, cp.maximum | cp.minimum):
        return [
            layer for arg in atom.args for layer in branches(tree, tree.spread(arg, atom.shape) * sign, atom)
        ]
    if not isinstance(atom, _EXTREMES):
        raise Unrecognised(atom)
    inner = atom.args[0]
    if isinstance(atom, cp.max | cp.min):
        signs = [sign]
    else:
        signs = [1.0, -1.0] if inner.is_affine() else [1.0 if inner.is_nonneg() else -1.0]
    layers = [layer for own in signs for layer in branches(tree, tree.affine(inner) * own, atom)]
    if isinstance(atom, cp.abs):
        return layers
    members = flat(groups_of(inner.shape, atom.axis))
    return [
        layer.take((inner.size * np.arange(len(layer) // inner.size)[:, None] + members).ravel())
        for layer in layers
    ]


def maximum(layers: list[Affine], count: int) -> Maximum:
    """The simplest term that `count` maxima with these branches amount to."""
    if all(len(layer) == count for layer in layers) and (simple := _kinked(layers)):
        return simple
    whole = on_top(layers)
    places = np.arange(len(whole)).reshape(-1, count).T
    # One branch is taken out as the base. It is best a constant, so that the objective gets no linear part.
    is_base = np.arange(places.shape[1]) == whole.row_sizes()[places].argmin(1)[:, None]
    base, others, size = whole.take(places[is_base]), places[~is_base], places.shape[1] - 1
    argument = base.take(np.repeat(np.arange(count), size)) - whole.take(others)

    def shares(weights: Array, multipliers: Array) -> Array:
        found = np.empty(len(whole))
        found[others], found[places[is_base]] = multipliers, weights - multipliers.reshape(count, size).sum(1)
        return found

    return Maximum(base, POSITIVE_PART if size == 1 else Maxima(size) if size else None, argument, shares)


def _kinked(layers: list[Affine]) -> Maximum | None:
    """If the branches are those of a hinge, a pinball or a tube, that term. The data are then not copied."""
    moving, fixed = (
        [k for k, layer in enumerate(layers) if bool(layer.parts) == kind] for kind in (True, False)
    )
    if len(fixed) > 1 or len(moving) not in (1, 2) or len(layers) == 1:
        return None
    first = layers[moving[0]]

    def ordered(*shares: Array) -> Array:
        return np.array(shares)[np.argsort(moving + fixed)].ravel()

    if len(moving) == 1:
        return Maximum(
            base := layers[fixed[0]], POSITIVE_PART, base - first, lambda w, own: ordered(own, w - own)
        )
    second = layers[moving[1]]
    if (k := second.multiple_of(first)) is None or not k < 0:
        return None
    level = (second.constant - k * first.constant) / (1 - k)  # at which the two cross
    argument, slope = -first + level, -1.0 if abs(k + 1) < 1e-15 else k
    if not fixed:
        return Maximum(
            Affine({}, level),
            Pieces(slope, 1.0),
            argument,
            lambda w, own: ordered((own - slope * w) / (1 - slope), (w - own) / (1 - slope)),
        )
    tube = layers[fixed[0]].constant - level
    if slope != -1 or tube.min() < 0 or np.ptp(tube) > 1e-15 * np.abs(first.constant).max():
        return None
    term = Pieces(-1.0, 1.0, tube=float(np.median(tube)))
    return Maximum(
        layers[fixed[0]],
        term,
        argument,
        lambda w, own: ordered(np.maximum(own, 0), np.maximum(-own, 0), w - np.abs(own)),
    )
