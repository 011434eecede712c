"""The one form under every convex model:

    minimise   ½ aᵀ diag(d) a + q·z + Σₖ hₖ(Aₖz − tₖ)

z = (a, free) holds the coefficients a and free variables such as the intercept. In a kernel's space, a stands
for a function f, and the first part is ½‖f‖², and the other terms take its scores at the rows.
With multipliers λₖ for each term, and u = Σₖ Aₖᵀλₖ − q, the dual is

    maximise   Σₖ (ψₖ(λₖ) + λₖ·tₖ) − ½ Σᵢ uᵢ²/dᵢ   subject to   uᵢ = 0 wherever there is no dᵢ
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.composite.quadratic import QuadraticForm
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace, Space
from novikov_opt.numerics.arrays import Array, Index, Matrix, longest_row, scattered, squared_norms, stacked
from novikov_opt.numerics.exact import fractions
from novikov_opt.numerics.factor import root
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.terms.norms import MatrixForm
from novikov_opt.terms.piecewise import ZERO, Piecewise, Separable
from novikov_opt.terms.term import Term

_SHARE_OF_REACH = 0.01  # a typical score, as a share of the most that multipliers of a given sum can make


class Point(NamedTuple):
    """Any part of a primal and a dual point. `duals` has the multipliers of the loss, and then of each block."""

    coef: Array | None = None
    free: Array | None = None
    duals: tuple[Array | None, ...] | None = None
    conic: tuple[Array, Array] | None = None  # both points of the conic form, for terms that have no dual


class Rows(NamedTuple):
    """A piecewise term as rows that each add max over low ≤ α ≤ high of α·(target − score) − ½·curvature·α².

    A term with a tube has two rows for each entry: first all those with α ≥ 0, then all those with α ≤ 0.
    """

    target: Array
    low: Array
    high: Array
    curvature: Array

    @staticmethod
    def of(term: Piecewise, weights: Array, target: Array | float, signs: Array | None = None) -> Rows:
        low, high = term.lower * weights, term.upper * weights
        corner, curvature = np.full(len(weights), term.corner + target), term.curvature / weights
        if signs is not None:
            corner, low, high = signs * corner, signs * low, signs * high
            low, high = np.minimum(low, high), np.maximum(low, high)
        if not term.tube:
            return Rows(corner, low, high, curvature)
        zero = np.zeros(len(weights))
        halves = (corner - term.tube, corner + term.tube), (zero, low), (high, zero), (curvature, curvature)
        return Rows(*map(np.concatenate, halves))


@dataclass(frozen=True, eq=False)
class Fit:
    """The term on the data: h(signs·(scores + E·free) − target), over those `rows` of the space that have weight."""

    term: Separable
    weights: Array
    rows: Index
    E: Array
    signs: Array | None = None
    target: Array | float = 0.0

    def signed(self, values: Array) -> Array:
        return values if self.signs is None else self.signs * values

    @cached_property
    def pieces(self) -> Rows:
        assert isinstance(self.term, Piecewise)
        return Rows.of(self.term, self.weights, self.target, self.signs)

    @cached_property
    def _reach(self) -> tuple[Array, float]:
        E = self.E[:1] if not self.E.strides[0] else self.E  # an intercept's column is one row, repeated
        return np.abs(E).max(0), float(np.abs(self.target).max()) if isinstance(
            self.target, np.ndarray
        ) else 0.0

    def argument(self, scores: Rounded, free: Array) -> Rounded:
        """The term's argument, from the scores of all the rows."""
        values, error = scores.value[self.rows], scores.error
        for k, variable in enumerate(free):
            values = values + variable * (self.E[:, k] if self.E.strides[0] else self.E[0, k])
        columns, target = self._reach
        error = (error[self.rows] if isinstance(error, np.ndarray) else error) + roundoff(len(free)) * float(
            columns @ np.abs(free)
        )
        if not target:
            return Rounded(self.signed(values), error)
        return Rounded(self.signed(values) - self.target, error + roundoff(0) * np.abs(self.target))


@dataclass(frozen=True, eq=False)
class Block:
    """A term on the variables: h(A·a + E·free − target). `E` is None if it takes no free variable."""

    term: Term
    weights: Array
    A: Matrix
    E: Array | None = None
    target: Array | float = 0.0

    @cached_property
    def magnitudes(self) -> Matrix:
        return abs(self.A)

    @cached_property
    def _transposed(self) -> tuple[Matrix, Matrix]:
        return self.A.T, self.magnitudes.T

    @cached_property
    def picks(self) -> Array | None:
        """If each row is just one coefficient or its negative, which one."""
        A = self.A
        simple = self.E is None and sparse.issparse(A) and A.nnz == A.shape[0] and longest_row(A) == 1
        return A.indices if simple and np.all(np.abs(A.data) == 1) else None

    @cached_property
    def pieces(self) -> Rows:
        assert isinstance(self.term, Piecewise)
        return Rows.of(self.term, self.weights, self.target)

    def argument(self, coef: Rounded, free: Rounded) -> Rounded:
        """The term's argument, anywhere within the errors of the variables."""
        if self.picks is not None:  # a difference of two floats has the right sign
            values = self.A.data * coef.value[self.picks] - self.target
            error = coef.error[self.picks] if isinstance(coef.error, np.ndarray) else coef.error
            return Rounded(values, error + roundoff(0) * np.abs(values) * (np.asarray(self.target) != 0))
        slack = roundoff(longest_row(self.A) + len(free.value) + 1)
        values = self.A @ coef.value - self.target
        error = self.magnitudes @ (coef.error + slack * coef.size) + slack * np.abs(self.target)
        if self.E is None:
            return Rounded(values, error)
        return Rounded(
            values + self.E @ free.value, error + np.abs(self.E) @ (free.error + slack * free.size)
        )

    def load(self, multipliers: Rounded) -> Rounded:
        """Aᵀλ."""
        A, magnitudes = self._transposed
        slack = roundoff(longest_row(A) + 1)
        return Rounded(A @ multipliers.value, magnitudes @ (multipliers.error + slack * multipliers.size))

    def value(self, coef: Rounded, free: Rounded) -> float:
        """The most that the term can be, within the errors of the variables."""
        return self.term.total(self.argument(coef, free), self.weights)


@dataclass(frozen=True, eq=False)
class Square(Block):
    """½‖Aa‖², which the engines take as a part of the quadratic."""

    @property
    def root(self) -> Matrix:
        """R, where the term is ½‖Ra‖²."""
        return self.A

    def multipliers(self, coef: Array) -> Array:
        """The best multipliers at these coefficients."""
        return -(self.A @ coef)


@dataclass(frozen=True, eq=False)
class MatrixSquare(Square):
    """½w·aᵀAa. The engines take a root of A, but that is rounded, so the bounds take A itself."""

    @cached_property
    def root(self) -> Matrix:
        return np.sqrt(self.weights[0]) * root(self.A)

    def multipliers(self, coef: Array) -> Array:
        return -self.weights * coef

    def value(self, coef: Rounded, free: Rounded) -> float:
        assert isinstance(self.term, MatrixForm)
        return float(self.weights[0]) * self.term.half_square(coef)


class Levels(NamedTuple):
    """Free variables that amount to one intercept for each group of rows: the levels are `pattern` @ free.

    In the dual, the signed multipliers of each group then sum to its `total`.
    """

    members: tuple[Index, ...]
    pattern: Array
    total: Array


@dataclass(frozen=True, eq=False)
class Composite:
    """A convex problem in the form above.

    Attributes:
        space: Where a lives.
        diagonal: d. It is empty in a kernel's space.
        cost: The part of q on the free variables.
        fit: The term on the data.
        blocks: The other terms. A quadratic penalty that is not diagonal is one of them.
        tilt: The part of q on a, if there is one.
    """

    space: Space
    diagonal: Array
    cost: Array
    fit: Fit
    blocks: tuple[Block, ...] = ()
    tilt: Array | None = None

    @cached_property
    def parts(self) -> tuple[Fit | Block, ...]:
        """The terms in the order of a point's `duals`."""
        return self.fit, *self.blocks

    @cached_property
    def has_dual(self) -> bool:
        return all(part.term.has_dual for part in self.parts)

    @cached_property
    def is_piecewise(self) -> bool:
        """Whether it is a quadratic or a linear program."""
        return all(isinstance(part.term, Piecewise) for part in self.parts if not isinstance(part, Square))

    @cached_property
    def has_linear_part(self) -> bool:
        """Whether q is not zero. If it is, zero is a dual point, and so is any other scaled down."""
        return self.tilt is not None or bool(self.cost.any())

    @cached_property
    def least(self) -> float:
        """The dual's value at zero multipliers, which are feasible if there is no linear part."""
        if self.has_linear_part:
            return -np.inf
        term, weights = self.fit.term, self.fit.weights
        is_zero = isinstance(term, Piecewise) or not term.has_dual
        return 0.0 if is_zero else term.dual_total(Rounded(0 * weights, 0.0), weights)

    @cached_property
    def quadratic(self) -> QuadraticForm:
        """The diagonal, with the blocks that are sums of squares."""
        roots = [block.root for block in self.blocks if isinstance(block, Square)]
        return QuadraticForm(self.diagonal, stacked(roots) if roots else None)

    @cached_property
    def others(self) -> tuple[Block, ...]:
        """The blocks that are not in `quadratic`."""
        return tuple(block for block in self.blocks if not isinstance(block, Square))

    @cached_property
    def is_plain(self) -> bool:
        """Whether the penalty is a positive definite quadratic and nothing else, so that there is a Gram matrix."""
        if not isinstance(self.space, FeatureSpace):
            return not self.blocks and self.tilt is None
        return not self.others and self.tilt is None and self.quadratic.definite

    @cached_property
    def holds_every_coefficient(self) -> bool:
        """Whether the penalty is zero only at a = 0, as far as its diagonal and its plain norms show."""
        held = self.diagonal > 0
        for block in self.others:
            if block.picks is not None and not block.term.is_constraint and len(held):
                held[block.picks] = True
        return self.is_plain or bool(held.all())

    @cached_property
    def levels(self) -> Levels | None:
        """The free variables as intercepts, if the data's term sees them so."""
        E, size = self.fit.E, len(self.cost)
        if not size:
            return Levels((), np.empty((0, 0)), np.empty(0))
        if size == 1:
            sign = E[0, 0]
            even = abs(sign) == 1 and (E.strides[0] == 0 or np.all(sign == E))
            return Levels((slice(None),), E[:1], sign * self.cost) if even else None
        _, first, group = np.unique(E @ np.pi ** np.arange(size), return_index=True, return_inverse=True)
        if len(first) != size or np.any(E[first][group] != E) or np.linalg.matrix_rank(E[first]) < size:
            return None
        total = np.linalg.solve(E[first].T, self.cost)
        exact = np.all(fractions(total) @ fractions(E[first]) == fractions(self.cost))
        return (
            Levels(tuple(np.flatnonzero(group == k) for k in range(size)), E[first], total) if exact else None
        )

    @cached_property
    def has_plain_levels(self) -> bool:
        """Whether there are `levels`, and no other term takes a free variable."""
        return self.levels is not None and all(block.E is None for block in self.blocks)

    @cached_property
    def score_of_costs(self) -> float:
        """Where the free variables' costs alone set the scale of the scores, about that scale; otherwise 0."""
        if not self.cost.any() or not isinstance(term := self.fit.term, Piecewise) or term.corner:
            return 0.0
        squares = (
            self.space.diagonal if isinstance(self.space, KernelSpace) else squared_norms(self.space.rows)
        )
        return _SHARE_OF_REACH * float(np.abs(self.cost).sum() * np.median(squares[self.fit.rows]))

    def penalty(self, coef: Rounded, free: Rounded) -> float:
        """The ridge and the blocks that are not constraints, at their most."""
        values = (block.value(coef, free) for block in self.blocks if not block.term.is_constraint)
        return sum(values, float(self.diagonal @ coef.size**2) / 2 if len(self.diagonal) else 0.0)

    def alpha(self, multipliers: Rounded) -> Rounded:
        """The signed multipliers of all the space's rows, from those of the data's term."""
        fit, count = self.fit, len(self.space.data)
        error = multipliers.error
        error = scattered(error, fit.rows, count) if isinstance(error, np.ndarray) else np.full(count, error)
        return Rounded(scattered(fit.signed(multipliers.value), fit.rows, count), error)

    def live_rows(self) -> Matrix:
        """The coordinates of the rows that have weight, uncopied if that is all of them."""
        return self.space.rows if isinstance(self.fit.rows, slice) else self.space.rows[self.fit.rows]

    def recession(self) -> Composite:
        """The rate at which the objective grows far along a direction z, as a problem in that direction."""
        assert isinstance(self.space, FeatureSpace)
        fit, held = self.fit, np.flatnonzero(self.diagonal)
        blocks = [Block(block.term.recession(), block.weights, block.A, block.E) for block in self.blocks]
        if len(held):
            blocks.append(Block(ZERO, np.ones(len(held)), picking(held, self.space.size)))
        term = fit.term.recession()
        assert isinstance(term, Separable)
        return replace(
            self, diagonal=0 * self.diagonal, fit=replace(fit, term=term, target=0.0), blocks=tuple(blocks)
        )


def picking(columns: Array, size: int) -> Matrix:
    """The matrix that picks these entries of a vector."""
    return sparse.csr_array(
        (np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), size)
    )
