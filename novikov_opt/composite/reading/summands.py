"""An objective and constraints as a list of summands, each a term of an affine map of the variables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from novikov_opt.composite.reading.affine import Affine, on_top
from novikov_opt.composite.reading.function import SquaredNorm
from novikov_opt.composite.reading.maxima import Maximum, branches, is_variable, maximum, of_atom
from novikov_opt.composite.reading.tree import Tree, Unrecognised, flat, groups_of, text_of, value_of
from novikov_opt.numerics.arrays import EPS, Array, Matrix, dense
from novikov_opt.numerics.factor import require_semidefinite, root
from novikov_opt.terms.losses import Logistic
from novikov_opt.terms.norms import Ball, MatrixForm, Norms, NormSquared
from novikov_opt.terms.piecewise import ABSOLUTE, HALF_SQUARE, NOT_NEGATIVE, ZERO, Pieces
from novikov_opt.terms.term import Term

_PLAIN_ATTRIBUTES = {"nonneg", "nonpos", "pos", "neg", "bounds"}
_MOST_EDGES = 50  # for each node, in a quadratic form that is read as a graph's


@dataclass(frozen=True, eq=False)
class Summand:
    term: Term
    weights: Array
    argument: Affine

    def as_squares(self) -> Summand:
        """A matrix's quadratic form, by a root of that matrix."""
        assert isinstance(self.term, MatrixForm)
        R = root(self.term.M)
        return Summand(HALF_SQUARE, np.full(len(R), self.weights[0]), self.argument.after(R))


class Found(NamedTuple):
    """A solution, as far as it has been carried back: each leaf's entries, and each summand's multipliers."""

    values: dict[int, Array]
    multipliers: dict[Summand, Array]


type Price = Callable[[Found], Array]  # a constraint's multiplier, as CVXPY gives it


@dataclass
class Reading:
    """minimise linear + Σ norms[f]·‖f‖² + Σ summands.

    Each change of these adds to `backs` the step that carries a solution back over it.
    """

    tree: Tree = field(default_factory=Tree)
    linear: dict[int, Array] = field(default_factory=dict)
    constant: float = 0.0
    norms: dict[int, float] = field(default_factory=dict)
    summands: list[Summand] = field(default_factory=list)
    backs: list[Callable[[Found], None]] = field(default_factory=list)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo what was added inside, if some of it is not recognised."""
        before = dict(self.linear), self.constant, list(self.summands)
        try:
            yield
        except Unrecognised:
            self.linear, self.constant, self.summands = before
            raise

    def add(self, affine: Affine, weights: Array) -> None:
        """Add Σ weights·entries to the objective."""
        self.constant += float(weights @ affine.constant)
        for key, part in affine.parts.items():
            own = part.scale * weights if part.matrix is None else (part.scale * weights) @ part.matrix
            leaf = self.tree.leaves[key]
            if is_variable(leaf):
                self.linear |= {key: self.linear.get(key, 0.0) + own} if own.any() else {}
            else:
                self._add_atom(leaf, own)

    def put(self, term: Term, weights: Array, argument: Affine) -> Callable[[Found], Array]:
        """Add a term with equally many entries to each weight. Give the way to its multipliers."""
        if np.any(weights < 0) or not np.isfinite(argument.constant).all():
            raise Unrecognised("a term with a negative weight or an infinite constant")
        each, count = len(argument) // len(weights), len(argument)
        if not len(kept := np.flatnonzero(np.repeat(weights, each))):
            return lambda found: np.zeros(count)
        if isinstance(term, Norms):
            term = Norms(np.arange(len(kept)) // each)
        self.summands.append(summand := Summand(term, weights[weights > 0], argument.take(kept)))
        return lambda found: np.bincount(kept, found.multipliers[summand], count)

    def put_maximum(self, largest: Maximum, weights: Array) -> Callable[[Found], Array]:
        """Add Σ weights·maxima. Give the way to each branch's share of its weight."""
        self.add(largest.base, weights)
        if largest.term is None:
            return lambda found: weights
        multipliers = self.put(largest.term, weights, largest.argument)
        return lambda found: largest.shares(weights, multipliers(found))

    def plain(self, expression: cp.Expression) -> Affine:
        """An expression that must be affine."""
        affine = self.tree.affine(expression)
        if not all(is_variable(self.tree.leaves[leaf]) for leaf in affine.parts):
            raise Unrecognised(expression)
        return affine

    def _add_atom(self, atom: cp.Expression, weights: Array) -> None:
        tree, inner = self.tree, atom.args[0] if atom.args else atom
        if isinstance(atom, SquaredNorm):
            (key,) = tree.affine(atom.function.bare).parts
            self.norms[key] = self.norms.get(key, 0.0) + float(weights[0])
        elif isinstance(atom, cp.atoms.norm1) or _is_norm(atom, 1):
            self.add(tree.affine(cp.abs(inner)), _on_members(atom, weights))
        elif isinstance(atom, cp.abs) and not inner.is_affine():
            self.add(tree.affine(inner), weights if inner.is_nonneg() else -weights)
        elif _is_norm(atom, 2):
            members = groups_of(inner.shape, atom.axis).ravel()
            self.put(Norms(members), weights, self.plain(inner).take(members))
        elif isinstance(atom, cp.quad_over_lin) and not atom.args[1].variables():
            self._add_squares(inner, _on_members(atom, weights) / _positive(atom.args[1], atom))
        elif isinstance(atom, cp.atoms.Power) and atom.p.value == 2:
            self._add_squares(inner, weights)
        elif isinstance(atom, cp.atoms.HuberAtom):
            self._add_squares(inner, weights, _positive(atom.M, atom))
        elif isinstance(atom, cp.logistic):
            self.put(Logistic(), weights, -self.plain(inner))
        elif isinstance(atom, cp.QuadForm) and not atom.args[1].variables():
            self._add_form(self.plain(inner), value_of(atom.args[1]) * weights[0])
        else:
            layers, sign = of_atom(tree, atom), -1 if isinstance(atom, cp.minimum | cp.min) else 1
            layers += [Affine({}, np.zeros(atom.size))] if isinstance(atom, cp.atoms.norm_inf) else []
            self.put_maximum(maximum(layers, atom.size), sign * weights)

    def _add_squares(self, inner: cp.Expression, weights: Array, width: float = np.inf) -> None:
        """Add Σ weights·inner², where a square goes on as a line past the `width`."""
        affine = self.tree.affine(inner) * (1.0 if inner.is_convex() else -1.0)
        if width == np.inf and self._add_squared_norms(affine, weights):
            return
        lower, tube, layers = -1.0, 0.0, branches(self.tree, affine, inner)
        if len(layers) > 1 or len(layers[0]) > len(weights):
            base, term, affine, _ = maximum(layers, len(weights))
            if base.parts or base.constant.any() or not isinstance(term, Pieces) or term.lower not in (0, -1):
                raise Unrecognised(f"the square of {text_of(inner)}")
            lower, tube = term.lower, term.tube
        else:
            affine = layers[0]
        if width == np.inf:
            self.put(replace(HALF_SQUARE, lower=lower and -np.inf, tube=tube), 2 * weights, affine)
        else:
            self.put(Pieces(lower, 1.0, tube=tube, curvature=width), 2 * width * weights, affine)

    def _add_squared_norms(self, affine: Affine, weights: Array) -> bool:
        """The same if each entry is a multiple of a norm, and say whether it is."""
        if len(affine.parts) != 1 or affine.constant.any():
            return False
        ((key, part),) = affine.parts.items()
        atom = self.tree.leaves[key]
        p = (
            2
            if _is_norm(atom, 2)
            else 1
            if isinstance(atom, cp.atoms.norm1)
            else np.inf
            if isinstance(atom, cp.atoms.norm_inf)
            else 0
        )
        if not p or (picked := part.picks()) is None:
            return False
        weights = np.bincount(picked[0], weights * picked[1] ** 2, atom.size)
        if p == 2:
            self._add_squares(atom.args[0], _on_members(atom, weights))
            return True
        for weight, members in zip(weights, groups_of(atom.args[0].shape, atom.axis), strict=True):
            self.put(NormSquared(p), np.array([2 * weight]), self.plain(atom.args[0]).take(members))
        return True

    def _add_form(self, x: Affine, P: Matrix) -> None:
        """Add xᵀPx. A graph's Laplacian, with any more on its diagonal, is a sum of a few squares."""
        P = P.reshape(len(x), len(x))
        P = (P + P.T) / 2
        edges = sparse.triu(sparse.coo_array(P), 1, "coo")
        edges.eliminate_zeros()
        sizes = np.abs(edges.data)
        spare = P.diagonal() - np.bincount(edges.row, sizes, len(x)) - np.bincount(edges.col, sizes, len(x))
        spare[np.abs(spare) <= _MOST_EDGES * EPS * P.diagonal()] = 0
        if edges.nnz <= _MOST_EDGES * len(x) and spare.min() >= 0:
            self.put(HALF_SQUARE, 2 * spare, x)
            if edges.nnz:
                self.put(HALF_SQUARE, 2 * sizes, x.take(edges.row) + x.take(edges.col) * np.sign(edges.data))
            return
        try:
            require_semidefinite(P := dense(P), "its matrix", 64 * EPS)
        except ValueError as fault:
            raise Unrecognised(f"quad_form, as {fault}") from None
        (key, part), *others = x.parts.items()
        is_bare = part.matrix is None and np.all(part.scale == 1) and not (others or x.constant.any())
        form = Summand(MatrixForm(P), np.array([2.0]), x)
        form = form if is_bare and isinstance(self.tree.leaves[key], cp.Variable) else form.as_squares()
        self.put(form.term, form.weights, form.argument)

    def constrain(self, rule: cp.Constraint) -> Price:
        """Add a linear equality or inequality, one that unfolds into some, or a limit on a norm."""
        if not isinstance(rule, cp.constraints.Equality | cp.constraints.Inequality | cp.NonNeg | cp.Zero):
            raise Unrecognised(rule)
        shape, size = rule.shape, rule.size
        left, *right = (self.tree.spread(side, shape) for side in rule.args)
        excess = left - right[0] if right else -left if isinstance(rule, cp.NonNeg) else left
        is_equality = isinstance(rule, cp.constraints.Equality | cp.Zero)
        if not is_equality and size == 1 and (price := self._ball(excess, shape)):
            return price
        excess = on_top(branches(self.tree, excess, rule))
        holds = excess.constant == 0 if is_equality else excess.constant <= 0
        # An infinite limit is left out, and so is an entry that holds whatever the variables are.
        kept = np.flatnonzero((excess.constant != -np.inf) & ~(holds & (excess.row_sizes() == 0)))
        if not np.isfinite(excess.constant[kept]).all() or (is_equality and np.isinf(excess.constant).any()):
            raise ValueError(f"the constraint {text_of(rule)} holds a limit that no number can meet")
        if not len(kept):
            return lambda found: np.zeros(shape)
        own = self.put(ZERO if is_equality else NOT_NEGATIVE, np.ones(len(kept)), -excess.take(kept))
        return lambda found: np.bincount(kept % size, own(found), size).reshape(shape, order="F")

    def _ball(self, excess: Affine, shape: tuple[int, ...]) -> Price | None:
        """A constant limit on a sum of squares, a sum of absolute values, or one 2-norm."""
        side = Reading(self.tree)
        try:
            side.add(excess, np.ones(1))
        except Unrecognised:
            return None
        if side.linear or side.norms or not side.summands or not 0 <= (limit := -side.constant) < np.inf:
            return None
        summands = [own.as_squares() if isinstance(own.term, MatrixForm) else own for own in side.summands]
        terms, weights = {own.term for own in summands}, np.concatenate([own.weights for own in summands])
        is_square, is_norm = terms == {HALF_SQUARE}, isinstance(summands[0].term, Norms) and len(weights) == 1
        if not (is_square or is_norm or (terms == {ABSOLUTE} and len(weights) > 1)):
            return None
        factors = np.sqrt(weights / 2) if is_square else weights
        unit, inner = float(factors.max()), on_top([own.argument for own in summands])
        ball = Ball(2 if is_square or is_norm else 1, (limit**0.5 if is_square else limit) / unit)
        own = self.put(ball if limit else ZERO, np.ones(len(inner)), inner * (factors / unit))
        slope = 2 * unit**2 * ball.radius if is_square else unit  # of the constraint's left side, by the norm
        return lambda found: np.full(shape, ball.dual_norm(own(found)) / slope if slope else np.inf)

    def bound(self, variable: cp.Variable) -> None:
        """Add the constraints that a variable's attributes state."""
        given = {
            name for name, value in variable.attributes.items() if value is not None and value is not False
        }
        if others := given - _PLAIN_ATTRIBUTES:
            raise Unrecognised(f"the {min(others)} variable {variable.name()}")
        if given & {"nonneg", "pos"}:
            self.constrain(variable >= 0)
        if given & {"nonpos", "neg"}:
            self.constrain(variable <= 0)
        if "bounds" in given:
            low, high = variable.attributes["bounds"]
            self.constrain(variable >= low)
            self.constrain(variable <= high)


def _is_norm(atom: cp.Expression, p: int) -> bool:
    return isinstance(atom, cp.atoms.Pnorm) and atom.p == p


def _positive(constant: cp.Expression, atom: cp.Expression) -> float:
    if not 0 < (value := float(flat(value_of(constant))[0])) < np.inf:
        raise Unrecognised(atom)
    return value


def _on_members(atom: cp.Expression, weights: Array) -> Array:
    """The weight of each entry of a reduction's argument, given those of its results."""
    members = groups_of(atom.args[0].shape, atom.axis)
    return np.bincount(members.ravel(), np.repeat(weights, members.shape[1]))
