"""Rockafellar's proximal method of multipliers, for any terms on the features and separable ones on a kernel's scores.

Each round minimises the augmented Lagrangian and takes its multipliers. Then the penalty parameter σ grows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block, Composite, Point, Square, picking
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.kernel_newton import KernelSteps
from novikov_opt.engines.lagrangian import MOST_STEPS, FeatureSteps, Lagrangian, Part, Steps
from novikov_opt.engines.operators import Operator
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.numerics.arrays import Array, spread_of
from novikov_opt.terms.piecewise import HALF_SQUARE

_ROUNDS = 80
_FIRST_STEP, _GROWTH, _LAST_STEP = 0.3, 4.0, 1e9  # of σ, in units that make the scores about 1
_SURE = 1e5  # the σ past which only rounding should be left
_ANCHOR = 1e-5  # the pull towards the last round's point, which keeps the Hessian definite
_REDUCED = 1e-12  # a share of a round's first decrement that is only rounding
_RUNAWAY = 1e30  # past this the problem may well be unbounded
_FIRST_COLUMNS = 100  # of a working set
_MOST_OF_ALL = 0.3  # a working set with more than this share of the columns takes them all


def proximal_multipliers(composite: Composite, request: Request, cache: float) -> Iterator[Step]:
    """Where a term holds most coefficients at zero, each round takes only a working set of the columns.

    `cache` is the most bytes for a kernel's values.
    """
    size, start, sigma = composite.space.size, request.start, _FIRST_STEP
    whole, curvature = _lagrangian(composite, start, cache)
    z, has_kernel = np.zeros(len(curvature)), isinstance(composite.space, KernelSpace)
    if start and start.coef is not None:
        z = np.append(start.coef, z[size:] if start.free is None else start.free)
    sieve = None if has_kernel else _Sieve.of(composite, whole)
    reduction = _REDUCED
    # Where every term is smooth, one round with hardly an anchor is all that it takes.
    if all(part.term.is_smooth for part in whole.parts):
        sigma, reduction = _SURE / 10, request.tol
    for count in range(1, _ROUNDS):
        anchor, is_complete = _ANCHOR * curvature / sigma, True
        anchor[:size] *= not has_kernel
        if sieve:
            is_complete = sieve.widen(z, sigma)
            sieve = None if len(sieve.columns) > _MOST_OF_ALL * size else sieve
        before = [part.multipliers.copy() for part in whole.parts[1:]]
        z, steps = (sieve or whole).minimise(z, sigma, anchor, reduction)
        progress = None if is_complete or not sieve else count / (count + 10)
        yield Step(_answer(composite, whole.parts, z, sigma), steps, progress, float(steps), sigma < _SURE)
        # The round is not finished, and longer steps would make the next harder still.
        if steps == MOST_STEPS:
            continue
        for part, old in zip(whole.parts[1:], before, strict=True):
            if part.term.is_constraint:
                part.stiffen(old, sigma)
        if progress is None:
            sigma *= _GROWTH if steps < MOST_STEPS / 4 else _GROWTH**0.5
        if sigma > _LAST_STEP or not np.abs(z).max() < _RUNAWAY:
            return


def _lagrangian(composite: Composite, start: Point | None, cache: float) -> tuple[Lagrangian, Array]:
    """With it, a typical curvature along each variable. A step has the units of one over that."""
    space, fit, free = composite.space, composite.fit, len(composite.cost)
    steps: Steps
    if isinstance(space, KernelSpace):
        X = picking(np.arange(space.size)[fit.rows], space.size)
        diagonal = np.ones(space.size)
        steps = KernelSteps(space, cache)
    else:
        X = composite.live_rows()
        diagonal = composite.diagonal
        steps = FeatureSteps(composite.quadratic.has_ridge)
    signs, diagonal = 1.0 if fit.signs is None else fit.signs, np.pad(diagonal, (0, free))
    parts = [
        Part(
            fit.term,
            fit.weights,
            Operator(X, fit.E if free else None, free),
            fit.target,
            0 * fit.weights,
            fit.weights,
            signs,
        )
    ]
    for block in composite.blocks:
        operator = Operator(block.root if isinstance(block, Square) else block.A, block.E, free)
        zero = np.zeros(operator.A.shape[0])
        term, weights = (HALF_SQUARE, zero + 1) if isinstance(block, Square) else (block.term, block.weights)
        parts.append(Part(term, weights, operator, block.target, zero, zero + weights.mean()))

    # A loss takes steps as long as its weights are large, and sets the curvature by which the other terms go.
    losses = [part for part in parts if part is parts[0] or _is_loss(part, isinstance(space, KernelSpace))]
    for part in losses:
        part.scale = (part.weights if len(part.weights) == len(part.scale) else part.scale) / _unit(
            composite, part
        )
    curvature = sum(part.operator.squares(part.scale) for part in losses) + diagonal
    curvature = np.where(curvature > 0, curvature, curvature.max() or 1.0)
    for part, own in zip(parts, start.duals if start and start.duals else [None] * len(parts), strict=True):
        if not any(part is loss for loss in losses):
            A = part.operator.whole
            reach = (A.power(2) if sparse.issparse(A) else A**2) @ (1 / curvature)
            part.scale = 1 / np.where(reach > 0, reach, 1.0)
        part.scale = part.term.evened(part.scale)
        if own is not None and not part.term.is_smooth:
            part.multipliers = own.copy()
    cost = np.append(np.zeros(space.size) if composite.tilt is None else composite.tilt, composite.cost)
    return Lagrangian(diagonal, cost, parts, steps), curvature


def _is_loss(part: Part, has_kernel: bool) -> bool:
    return not (part.term.is_constraint or part.term.is_smooth) and (has_kernel or not part.operator.is_local)


def _unit(composite: Composite, part: Part) -> float:
    """A typical size of a loss's argument."""
    if np.any(part.target):
        return spread_of(part.target)
    return 1.0 if getattr(part.term, "corner", 1.0) else composite.score_of_costs or 1.0


class _Sieve:
    """A working set of columns, under a term on single coefficients that holds the others at zero."""

    def __init__(self, whole: Lagrangian, holder: Part, picks: Array) -> None:
        self.whole, self.holder, self.picks, self.size = whole, holder, picks, holder.operator.size
        self.columns = np.delete(np.arange(self.size), picks)

    @staticmethod
    def of(composite: Composite, whole: Lagrangian) -> _Sieve | None:
        """Under the first term that can hold many coefficients at zero. The penalties come first."""
        for block, part in zip(composite.blocks, whole.parts[1:], strict=True):
            picks = None if isinstance(block, Square) else block.picks
            if picks is not None and len(picks) * _MOST_OF_ALL > _FIRST_COLUMNS and _holds_zeros(block):
                return _Sieve(whole, part, picks) if np.bincount(picks).max() == 1 else None
        return None

    def widen(self, z: Array, sigma: float) -> bool:
        """Add the columns that most want to leave zero, and say whether that is all of those."""
        holder, parts, picks = self.holder, self.whole.parts, self.picks
        if not parts[0].multipliers.any():
            parts[0].multipliers = parts[0].respond(parts[0].image(z), sigma)[0]
        # Outside the set, the term is given the multipliers that would make the gradient zero.
        outside = ~np.isin(picks, self.columns, kind="table") & (z[picks] == 0)
        needed = holder.multipliers + outside * holder.image(
            self.whole.gradient(z, [part.multipliers for part in parts])
        )
        holder.multipliers = needed
        allowed = holder.respond(holder.image(z), sigma)[0]
        excess = np.where(outside, np.abs(needed - allowed) / np.sqrt(holder.scale), 0.0)
        holder.multipliers = np.where(outside, allowed, needed)
        wanted, count = np.flatnonzero(excess), max(_FIRST_COLUMNS, int(np.count_nonzero(z)))
        chosen = wanted[np.argsort(-excess[wanted], kind="stable")[:count]] if len(wanted) else 0
        self.columns = np.union1d(self.columns, np.append(picks[chosen], np.flatnonzero(z[: self.size])))
        return len(wanted) <= count

    def minimise(self, z: Array, sigma: float, anchor: Array, reduction: float) -> tuple[Array, int]:
        whole, used = self.whole, np.append(self.columns, np.arange(self.size, len(z)))
        entries = [None, *(self._entries(part, z, sigma) for part in whole.parts[1:])]
        kept = [
            (part, own) for part, own in zip(whole.parts, entries, strict=True) if own is None or len(own)
        ]
        parts = [part.on(self.columns, own) for part, own in kept]
        z = z.copy()
        inner = replace(whole, diagonal=whole.diagonal[used], cost=whole.cost[used], parts=parts)
        z[used], steps = inner.minimise(z[used], sigma, anchor[used], reduction)
        for (part, own), few in zip(kept, parts, strict=True):
            part.multipliers[slice(None) if own is None else own] = few.multipliers
        return z, steps

    def _entries(self, part: Part, z: Array, sigma: float) -> Array | None:
        """Those of a part's entries that take a column of the set, or whose multipliers move all the same."""
        A = part.operator
        if not (part.term.splits and sparse.issparse(A.A) and A.E is None):
            return None
        marks = np.bincount(self.columns, minlength=self.size)
        moves = part is not self.holder and part.respond(part.image(z), sigma)[0] != part.multipliers
        return np.flatnonzero((abs(A.A) @ marks > 0) | moves)


def _holds_zeros(block: Block) -> bool:
    return block.term.splits and block.term.has_corner_at_zero and not np.any(block.target)


def _answer(composite: Composite, parts: list[Part], z: Array, sigma: float) -> Point:
    """The point. A coefficient that a term holds at its corner is put exactly there, in z too."""
    size, duals = composite.space.size, list[Array | None]([parts[0].multipliers.copy()])
    is_linear = not isinstance(composite.space, KernelSpace)
    for block, part in zip(composite.blocks, parts[1:], strict=True):
        if is_linear and block.picks is not None and not (block.term.is_smooth or isinstance(block, Square)):
            held = part.held(z, sigma)
            z[block.picks[held]] = (block.A.data * block.target)[held] + 0.0
        duals.append(None if isinstance(block, Square) else part.multipliers.copy())
    # Under a loss with corners, the best intercept is a quantile, which the certificate finds exactly.
    is_quantile = composite.has_plain_levels and not composite.fit.term.is_smooth
    return Point(z[:size].copy(), None if is_quantile else z[size:].copy(), tuple(duals))
