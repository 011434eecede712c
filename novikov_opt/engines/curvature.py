"""The Hessian H = diag(d) + Σₖ AₖᵀWₖAₖ of a Newton step among the features, and three ways to solve with it.

They are a Cholesky factor of H, one among the rows that have weight, and conjugate gradients. The choice goes by
their work: conjugate gradients get as many products as the cheaper factor would cost.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.engines.operators import BLOCKED, Operator
from novikov_opt.engines.search import conjugate_gradients
from novikov_opt.numerics.arrays import Array, Matrix, stacked, stored
from novikov_opt.numerics.factor import LARGEST, Solve, factor, gram_of
from novikov_opt.numerics.machine import require_memory

_FEW_PRODUCTS = 25  # a factor that costs no more than these is used at once
_MOST_PRODUCTS = 1000
_CALL = 5e4  # the work that Python adds to a product
_PER_ENTRY = 4  # and the work of making, copying and reading an entry of a dense matrix
_DIGITS = 1e-11  # among the rows, no curvature is taken to be less than this share of what the rows add


class Piece(NamedTuple):
    """AᵀWA for W = diag(weights), of which all have one sign. Any `rest` is a symmetric map to add to W."""

    operator: Operator
    weights: Array
    rest: Callable[[Array], Array] | None = None

    def times(self, z: Array) -> Array:
        if self.rest is None:
            return self.operator.normal(self.weights, z)
        image = self.operator.times(z)
        return self.operator.adjoint(self.weights * image + self.rest(image))


@dataclass
class Effort:
    """What one step leaves for the next: how many products conjugate gradients are expected to need."""

    products: float = 0.0


class Hessian:
    """If it is `rough`, it may be formed in float32. It `has_ridge` if d holds every coefficient firmly."""

    def __init__(
        self,
        diagonal: Array,
        pieces: Sequence[Piece],
        effort: Effort,
        *,
        has_ridge: bool,
        rough: bool = False,
    ) -> None:
        self.diagonal, self.pieces, self.size = diagonal, list[Piece](), len(diagonal)
        self.effort, self.has_ridge, self.rough = effort, has_ridge, rough
        for piece in pieces:
            if piece.rest is None and piece.operator.is_diagonal:
                self.diagonal = self.diagonal + piece.operator.squares(piece.weights)
            elif piece.rest or piece.weights.any():
                self.pieces.append(piece)
        work = [piece.operator.work(piece.weights) for piece in self.pieces]
        self.product_work = sum(product + _CALL for product, _ in work) + 8.0 * self.size
        self.forming_work = sum(forming for _, forming in work) + _PER_ENTRY * self.size**2
        self.forming_work += sum(_CALL * self.size for piece in self.pieces if piece.rest)

    def times(self, z: Array) -> Array:
        return sum((piece.times(z) for piece in self.pieces), self.diagonal * z)

    def on(self, columns: Array) -> Hessian:
        """On some coefficients, and all the free variables."""
        free = self.pieces[0].operator.free if self.pieces else 0
        kept = np.append(columns, np.arange(self.size - free, self.size))
        pieces = [piece._replace(operator=piece.operator.on(columns)) for piece in self.pieces]
        return Hessian(self.diagonal[kept], pieces, self.effort, has_ridge=self.has_ridge, rough=self.rough)

    @property
    def cost(self) -> float:
        """The work of forming and factoring H, in products with it."""
        return self._work_among_features / self.product_work

    @property
    def is_cheap(self) -> bool:
        return self.cost <= _FEW_PRODUCTS

    @cached_property
    def upper(self) -> Array:
        """H's upper triangle."""
        require_memory(3 * self.size**2, f"a Newton step among {self.size} variables")
        H = np.diag(self.diagonal)
        for piece in self.pieces:
            if piece.rest is None:
                piece.operator.add_gram(H, piece.weights, self.rough)
            else:
                columns = np.array([piece.times(unit) for unit in np.eye(self.size)])
                H += (columns + columns.T) / 2
        return H

    def solve(self, rhs: Array, accuracy: float) -> Array:
        """Nearly H⁻¹·rhs: its error, in the norm of H, should be under this share of its size."""
        if self.is_cheap:
            return self._among_features(rhs)
        work = min(self._work_among_features, self._work_among_rows)
        budget = work / self.product_work
        if budget > max(_FEW_PRODUCTS, self.effort.products):
            limit = int(min(budget, _MOST_PRODUCTS))
            move, products = conjugate_gradients(self.times, rhs, self._preconditioner, accuracy, limit)
            self.effort.products = products if products < limit else 4 * limit
            if products < limit or budget > 5 * _MOST_PRODUCTS:
                return move
        self.effort.products *= 0.9  # so that they get another try in time
        return (self._among_rows if work < self._work_among_features else self._among_features)(rhs)

    @cached_property
    def _work_among_features(self) -> float:
        return self.forming_work + BLOCKED * self.size**3 / 6 if self.size <= LARGEST else np.inf

    @cached_property
    def _among_features(self) -> Solve:
        return factor(self.upper)

    # H = P + MᵀM, where P is sparse and M has the long rows.

    @cached_property
    def _long(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.rest or not piece.operator.is_local]

    @cached_property
    def _rows(self) -> int:
        return sum(int(np.count_nonzero(piece.weights)) for piece in self._long)

    @cached_property
    def _long_diagonal(self) -> Array:
        return sum((piece.operator.squares(piece.weights) for piece in self._long), np.zeros(self.size))

    def _sparse_part(self, added: Array) -> Matrix:
        """P, with more on its diagonal. It is a vector if it is diagonal."""
        P = self.diagonal + added
        local = [piece for piece in self.pieces if not any(piece is p for p in self._long)]
        if not local:
            return P
        terms = (A.whole.T @ (sparse.diags_array(weights) @ A.whole) for A, weights, _ in local)
        return sum(terms, sparse.diags_array(P))

    @cached_property
    def _preconditioner(self) -> Solve:
        """P, with MᵀM's diagonal unless the rows are few. Then that would split a much repeated eigenvalue."""
        if not (self.has_ridge and self._rows < self.size):
            return factor(self._sparse_part(self._long_diagonal))
        added = np.zeros(self.size)
        for A, weights, _ in self._long:  # only the free variables have no ridge
            added[A.size :] += 0 if A.E is None else np.abs(weights) @ A.E**2 / len(weights)
        return factor(self._sparse_part(added))

    @cached_property
    def _work_among_rows(self) -> float:
        rows, pieces = self._rows, self._long
        if not 0 < rows <= LARGEST or any(piece.rest or piece.weights.min() < 0 for piece in pieces):
            return np.inf
        values = sum(stored(A.A) * np.count_nonzero(weights) / len(weights) for A, weights, _ in pieces)
        if len(pieces) < len(self.pieces):  # each row is solved with P
            forming = float(rows * (values + 10 * self.size))
        else:
            forming = rows * min(values / 8, BLOCKED * rows * self.size / 2)
        return 20 * _CALL + forming + 3 * _PER_ENTRY * rows**2 + BLOCKED * rows**3 / 6

    @cached_property
    def _among_rows(self) -> Solve:
        """By Woodbury's identity, H⁻¹ = P⁻¹ − P⁻¹Mᵀ(I + MP⁻¹Mᵀ)⁻¹MP⁻¹."""
        M = stacked(
            [A.block(rows := np.flatnonzero(weights), np.sqrt(weights[rows])) for A, weights, _ in self._long]
        )
        inverse = factor(P := self._sparse_part(_DIGITS * self._long_diagonal))
        S = gram_of(M, P, inverse)
        S.flat[:: len(S) + 1] += 1
        solve = factor(S)
        return lambda rhs: inverse(rhs - solve(M @ inverse(rhs)) @ M)
