"""A CVXPY expression as an affine map of its leaves: its variables, and its atoms that are not affine."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import add
from textwrap import shorten

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine import binary_operators, wraps
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.upper_tri import upper_tri
from cvxpy.atoms.affine.vstack import Vstack
from scipy import sparse

from novikov_opt.composite.reading.affine import Affine, Linear, on_top
from novikov_opt.composite.reading.function import Scores, SquaredNorm
from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.numerics.machine import require_memory

# These only move entries about, so that their own `numeric` on the entries' numbers says where each goes.
_MOVERS = (
    *(index, special_index, cp.reshape, transpose, Promote, broadcast_to, wraps.Wrap, cp.conj, cp.real),
    *(Hstack, Vstack, Concatenate, diag_mat, diag_vec, upper_tri),
)
_MOST_PROBED = (
    3000  # entries of the argument of any other affine atom, whose matrix is found column by column
)
_TIDIED = (
    (r"\[\[?[-+\d. e]*\.[-+\d. e]*\](?:[ .]*\[[-+\d. e]*\])*\]?(?<=\])", "[…]"),
    (r"\[(?:True|False|\d+)(?:, (?:True|False|\d+)){3,}\]", "[…]"),
    (r"Promote\(([^(),]*), \([\d, ]*\)\)", r"\1"),
    (r"Approx|, None, False", ""),
    (r"\+ -", "- "),
)


class Unrecognised(Exception):
    """An expression that no term stands for."""

    def __init__(self, expression: object) -> None:
        super().__init__(text_of(expression))


class Tree:
    """A reader of expressions. `leaves` has each leaf that it has met, by its key in an `Affine`."""

    def __init__(self) -> None:
        self.leaves: dict[int, cp.Expression] = {}
        self._read: dict[int, tuple[cp.Expression, Affine]] = {}

    def affine(self, expression: cp.Expression) -> Affine:
        if id(expression) not in self._read:  # the expression is kept, so that no other gets its id
            self._read[id(expression)] = expression, self._affine(expression)
        return self._read[id(expression)][1]

    def spread(self, expression: cp.Expression, shape: tuple[int, ...]) -> Affine:
        """An expression, broadcast to a shape."""
        if expression.shape == shape:
            return self.affine(expression)
        return self.affine(expression).take(flat(np.broadcast_to(numbers(expression.shape), shape)))

    def _leaf(self, leaf: cp.Expression) -> Affine:
        self.leaves[id(leaf)] = leaf
        return Affine({id(leaf): Linear(np.ones(leaf.size))}, np.zeros(leaf.size))

    def _affine(self, node: cp.Expression) -> Affine:
        if node.is_complex() or not node.size:
            raise Unrecognised(node)
        if not node.variables():
            return Affine({}, flat(value_of(node, node.shape)))
        if isinstance(node, Scores):
            return self._leaf(node.function.bare)
        if isinstance(node, cp.atoms.Power) and node.p.value == 1:
            return self.affine(node.args[0])
        # The largest of one value is that value, as in the norms of a column.
        if isinstance(node, cp.max | cp.min) and node.size == node.args[0].size:
            return self.affine(node.args[0])
        if isinstance(node, cp.atoms.norm1) and node.size == node.args[0].size:
            return self.affine(cp.abs(node.args[0]))
        if isinstance(node, SquaredNorm) or not (isinstance(node, AffAtom) and node.is_atom_affine()):
            return self._leaf(node)
        if isinstance(node, binary_operators.BinaryOperator) and all(arg.variables() for arg in node.args):
            raise Unrecognised(node)  # CVXPY takes a factor such as 0·x for a constant
        if isinstance(node, AddExpression):
            return _sum([self.spread(arg, node.shape) for arg in node.args])
        if isinstance(node, NegExpression):
            return -self.affine(node.args[0])
        if isinstance(node, cp.multiply | binary_operators.DivExpression):
            return self._scaled(node)
        if type(node) is binary_operators.MulExpression and max(arg.ndim for arg in node.args) <= 2:
            return self._product(node)
        if isinstance(node, Sum):
            groups = groups_of(node.args[0].shape, node.axis)
            starts = np.arange(len(groups) + 1) * groups.shape[1]
            adder = sparse.csr_array(
                (np.ones(groups.size), groups.ravel(), starts), (len(groups), groups.size)
            )
            return self.affine(node.args[0]).after(adder.sorted_indices())
        return self._moved(node) if isinstance(node, _MOVERS) else self._probed(node)

    def _scaled(self, node: cp.Expression) -> Affine:
        if node.args[1].variables() and not isinstance(node, cp.multiply):
            raise Unrecognised(node)
        own, factor = node.args[::-1] if node.args[1].variables() else node.args
        values = flat(value_of(factor, node.shape))
        with np.errstate(divide="ignore"):
            values = values if isinstance(node, cp.multiply) else 1 / values
        return self.spread(own, node.shape) * _finite(values, node)

    def _product(self, node: cp.Expression) -> Affine:
        """By vec(AXB) = (Bᵀ ⊗ A)·vec(X)."""
        left, right = node.args
        own, constant = (left, right) if left.variables() else (right, left)
        M = _finite(value_of(constant), node)
        M = M.reshape(1, -1) if M.ndim < 2 else M if own is right else M.T
        M = sparse.csr_array(M) if sparse.issparse(M) else M
        if (copies := own.size // M.shape[1]) > 1:
            require_memory(
                4.0 * copies * (M.nnz if sparse.issparse(M) else M.size), "a product with a matrix variable"
            )
            factors = sparse.eye_array(copies), sparse.csr_array(M)
            M = sparse.csr_array(sparse.kron(*factors[:: 1 if own is right else -1], format="csr"))
        return self.affine(own).after(M)

    def _moved(self, node: cp.Expression) -> Affine:
        ends = np.cumsum([0, *(arg.size for arg in node.args)])
        marks = [numbers(arg.shape) + start + 1.0 for arg, start in zip(node.args, ends, strict=False)]
        sources = flat(dense(node.numeric(marks))).real.astype(int) - 1  # −1 where it puts a zero
        moved = on_top([self.affine(arg) for arg in node.args]).take(np.maximum(sources, 0))
        return moved if sources.min() >= 0 else moved * (1.0 * (sources >= 0))

    def _probed(self, node: cp.Expression) -> Affine:
        own = [arg for arg in node.args if arg.variables()]
        if len(own) > 1 or own[0].size > _MOST_PROBED:
            raise Unrecognised(node)

        def at(entries: Array) -> Array:
            values = [
                entries.reshape(arg.shape, order="F") if arg is own[0] else value_of(arg) for arg in node.args
            ]
            return flat(dense(node.numeric(values)))

        zero = at(np.zeros(own[0].size))
        M = sparse.csr_array(np.column_stack([at(unit) - zero for unit in np.eye(own[0].size)]))
        return self.affine(own[0]).after(_finite(M, node)) + zero


def _sum(affines: Sequence[Affine]) -> Affine:
    """Each leaf's parts are added at once, as a long sum has a new leaf in every term."""
    parts: dict[int, list[Linear]] = {}
    for affine in affines:
        for leaf, part in affine.parts.items():
            parts.setdefault(leaf, []).append(part)
    constant = reduce(add, (affine.constant for affine in affines))
    return Affine({leaf: reduce(Linear.plus, own) for leaf, own in parts.items()}, constant)


def value_of(constant: cp.Expression, shape: tuple[int, ...] | None = None) -> Matrix:
    """A constant's value, and given a shape, dense and broadcast to that."""
    if (value := constant.value) is None:
        missing = next(parameter for parameter in constant.parameters() if parameter.value is None)
        raise ValueError(f"the parameter {missing.name()} has no value")
    if shape is not None:
        return np.broadcast_to(np.asarray(dense(value), float).reshape(constant.shape), shape)
    return value.astype(float, copy=False) if sparse.issparse(value) else np.asarray(value, float)


def _finite(values: Matrix, node: cp.Expression) -> Matrix:
    if not np.isfinite((values.data if sparse.issparse(values) else values).sum()):
        raise ValueError(f"{text_of(node)} holds a coefficient that is not a finite number")
    return values


def flat(values: Array) -> Array:
    return np.ravel(values, order="F")


def numbers(shape: tuple[int, ...]) -> Array:
    """Each entry's number."""
    return np.arange(int(np.prod(shape))).reshape(shape, order="F")


def groups_of(shape: tuple[int, ...], axis: int | tuple[int, ...] | None) -> Array:
    """A row for each entry of a reduction along `axis`, with the numbers of the entries that it takes."""
    if axis is None or not shape:
        return flat(numbers(shape))[None]
    axes = np.atleast_1d(axis).tolist()
    moved = np.moveaxis(numbers(shape), axes, range(-len(axes), 0))
    return moved.reshape(-1, int(np.prod([shape[k] for k in axes])), order="F")


def text_of(expression: object) -> str:
    """An expression as CVXPY writes it, cut short, and without its arrays and its own bookkeeping."""
    with np.printoptions(threshold=6, edgeitems=1):
        text = " ".join(str(expression).split())
    for pattern, replacement in _TIDIED:
        text = re.sub(pattern, replacement, text)
    return shorten(text, 100, placeholder=" …")
