"""Where each variable of a reading goes in z = (a, free), and its summands as the blocks of a `Composite`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block, MatrixSquare, Square
from novikov_opt.composite.reading.affine import Affine, Linear, on_top
from novikov_opt.composite.reading.summands import Found, Reading, Summand
from novikov_opt.numerics.arrays import Array, Matrix, dense, side_by_side
from novikov_opt.numerics.machine import require_memory
from novikov_opt.numerics.rounding import roundoff
from novikov_opt.terms.norms import MatrixForm, Norms
from novikov_opt.terms.piecewise import HALF_SQUARE, Piecewise, Separable

_LOCAL = 8  # values in a row, up to which a summand is a penalty or a bound and not a term on data


class Slot(NamedTuple):
    """A leaf of the reading. z holds it times its `unit`."""

    key: int
    name: str
    size: int
    unit: float = 1.0


class Placed(NamedTuple):
    """Summands in a `Composite`'s terms. A summand's multipliers are its factor times those of its block."""

    diagonal: Array
    blocks: list[Block]
    homes: dict[Summand, tuple[Block, Array | float]]


@dataclass(frozen=True)
class Layout:
    """The leaves that make up a, and the free ones. If it `has_kernel`, the former are functions' scores."""

    coefficients: Sequence[Slot]
    free: Sequence[Slot]
    has_kernel: bool

    @cached_property
    def size(self) -> int:
        return sum(slot.size for slot in self.coefficients)

    def matrix(self, affine: Affine) -> Matrix:
        """Its coefficients on a."""
        parts = [
            affine.parts[slot.key].whole
            if slot.key in affine.parts
            else sparse.csr_array((len(affine), slot.size))
            for slot in self.coefficients
        ]
        if not sparse.issparse(A := parts[0] if len(parts) == 1 else side_by_side(parts)):
            is_sparse = np.count_nonzero(A) <= _LOCAL * len(A) and A.shape[1] > _LOCAL
            return sparse.csr_array(A) if is_sparse else np.ascontiguousarray(A)
        A = sparse.csr_array(A, copy=True)
        A.sum_duplicates()
        A.eliminate_zeros()
        return A

    def columns(self, affine: Affine) -> Array:
        """Its coefficients on the free variables. One that is only the rounding of a sum over the scores is zero."""
        require_memory(
            len(affine) * sum(slot.size for slot in self.free), "the columns of the free variables"
        )
        parts = [
            dense(affine.parts[slot.key].whole) / slot.unit
            if slot.key in affine.parts
            else np.zeros((len(affine), slot.size))
            for slot in self.free
        ]
        E = np.hstack([np.empty((len(affine), 0)), *parts])
        if self.has_kernel:
            E[np.abs(E) <= roundoff(self.size) * affine.row_sizes()[:, None]] = 0
        return E

    def linear_parts(self, reading: Reading, scale: float) -> tuple[Array | None, Array]:
        """q on a, unless that is zero, and on the free variables."""
        tilt, cost = (
            np.concatenate(
                [[], *(reading.linear.get(slot.key, np.zeros(slot.size)) / slot.unit for slot in slots)]
            )
            / scale
            for slots in (self.coefficients, self.free)
        )
        return tilt if tilt.any() else None, cost

    def values(self, coef: Array, free: Array) -> dict[int, Array]:
        slots, z = [*self.coefficients, *self.free], np.append(coef, free)
        pieces = np.split(z, np.cumsum([slot.size for slot in slots])[:-1])
        return {slot.key: own / slot.unit for slot, own in zip(slots, pieces, strict=True)}

    def ridge(self, summand: Summand) -> Array | None:
        """d, if the summand is ½ Σ dᵢaᵢ²."""
        argument = summand.argument
        if (
            self.has_kernel
            or summand.term != HALF_SQUARE
            or argument.constant.any()
            or self.columns(argument).any()
        ):
            return None
        if argument.stored() > _LOCAL * len(argument) or not (
            picked := Linear(np.ones(len(argument)), self.matrix(argument)).picks()
        ):
            return None
        return np.bincount(picked[0], summand.weights * picked[1] ** 2, self.size)

    def place(self, summands: Sequence[Summand], scale: float = 1.0) -> Placed:
        """The summands divided by `scale`."""
        placed = Placed(np.zeros(0 if self.has_kernel else self.size), [], {})
        for summand in summands:
            if (ridge := self.ridge(summand)) is not None:
                placed.diagonal[:] += ridge / scale
            else:
                placed.homes[summand] = block, _ = self._block(summand, scale)
                placed.blocks.append(block)
        return placed

    def _block(self, summand: Summand, scale: float) -> tuple[Block, Array | float]:
        term, argument = summand.term, summand.argument
        weights = summand.weights / (1.0 if term.is_constraint else scale)
        A, E, target = self.matrix(argument), self.columns(argument), 0.0 - argument.constant
        if isinstance(term, MatrixForm) and E.any():  # the matrix of a block cannot take free variables
            return self._block(summand.as_squares(), scale)
        if isinstance(term, MatrixForm):
            M = dense(A.T @ (A.T @ term.M).T)  # A only picks its variable's entries, so this is exact
            return MatrixSquare(MatrixForm(M), np.full(self.size, weights[0]), M), scale
        if term == HALF_SQUARE and not (self.has_kernel or E.any() or target.any()):
            return Square(term, np.ones(len(weights)), Linear(np.sqrt(weights), A).whole), scale
        is_homogeneous = isinstance(term, Piecewise) and term.has_corner_at_zero
        if is_homogeneous and not E.any() and (picked := Linear(np.ones(len(target)), A).picks()):
            # A multiple of one coefficient is that coefficient, under a weight.
            sizes = np.abs(picked[1])
            A = sparse.csr_array((np.sign(picked[1]), picked[0], np.arange(len(sizes) + 1)), A.shape)
            weights = weights if term.is_constraint else weights * sizes
            return Block(term, weights, A, None, target / sizes if target.any() else 0.0), scale / sizes
        return Block(term, weights, A, E if E.any() else None, target if target.any() else 0.0), scale


def is_on_data(summand: Summand) -> bool:
    return summand.argument.stored() > _LOCAL * len(summand.argument) or any(
        not sparse.issparse(part.plain) for part in summand.argument.parts.values()
    )


def merge(reading: Reading) -> None:
    """Join the summands of one term and one kind, so that a sum that was written in pieces is one block."""
    kinds: dict[object, list[Summand]] = {}
    for summand in reading.summands:
        term, argument = summand.term, summand.argument
        is_single = argument.stored() == len(argument)
        is_plain_square = term == HALF_SQUARE and not argument.constant.any()
        kind = is_single, is_single or is_on_data(summand), is_plain_square and frozenset(argument.parts)
        name = Norms if isinstance(term, Norms) else term if isinstance(term, Separable) else summand
        kinds.setdefault((name, kind), []).append(summand)
    reading.summands = [alike[0] if len(alike) == 1 else _joined(reading, alike) for alike in kinds.values()]


def _joined(reading: Reading, alike: list[Summand]) -> Summand:
    term, weights = alike[0].term, np.concatenate([summand.weights for summand in alike])
    if isinstance(term, Norms):
        sizes = np.concatenate([np.bincount(own.term.group) for own in alike if isinstance(own.term, Norms)])
        term = Norms(np.repeat(np.arange(len(sizes)), sizes))
    joined = Summand(term, weights, on_top([summand.argument for summand in alike]))
    ends = np.cumsum([len(summand.argument) for summand in alike])[:-1]

    def back(found: Found) -> None:
        if joined in found.multipliers:
            found.multipliers.update(zip(alike, np.split(found.multipliers[joined], ends), strict=True))

    reading.backs.append(back)
    return joined
