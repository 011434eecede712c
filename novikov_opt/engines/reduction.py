"""A piecewise `Composite` as a `Program`, and the way back."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block, Composite, Fit, Point, Rows, Square
from novikov_opt.composite.quadratic import QuadraticForm
from novikov_opt.engines.program import Program
from novikov_opt.engines.systems import Features
from novikov_opt.numerics.arrays import Array, Matrix, dense, side_by_side, squared_norms, stacked
from novikov_opt.optimality.multipliers import balanced, summing_to

_GROWTH, _GROWTHS = 1e4, 12  # a stand-in for an infinite bound grows by this factor, this many times at most
_AT_BOUND = 1e-9


class Reduction:
    """The program has the data's rows and then those of the other terms, in units that make its scores about 1."""

    def __init__(self, composite: Composite) -> None:
        self.composite, fit = composite, composite.fit
        self.parts: list[Fit | Block] = [fit, *composite.others]
        pieces = [part.pieces for part in self.parts]
        target, low, high, curvature = (
            pieces[0] if len(pieces) == 1 else Rows(*map(np.concatenate, zip(*pieces, strict=True)))
        )
        self.count = len(pieces[0].target)  # of the data's rows, of which a tube has two for each
        self.copies = self.count // len(fit.weights)
        self.levels = composite.levels if composite.has_plain_levels else None
        self.shift, self.unit = self._units()
        if self.shift or self.unit != 1:
            target = (target - self.shift * (np.arange(len(target)) < self.count)) / self.unit
            low, high = low / self.unit, high / self.unit
        self.program: Program[None] = Program(None, target, low, high, curvature)

    def _units(self) -> tuple[float, float]:
        """A typical target, if an intercept can take it up, and a typical score beyond that."""
        composite, targets = self.composite, self.composite.fit.target
        shift, unit = 0.0, composite.score_of_costs
        if isinstance(targets, np.ndarray):
            targets = composite.fit.signed(targets)
            shift = float(np.median(targets)) if self.has_intercept else 0.0
            unit = float(np.median(np.abs(targets - shift)) or np.abs(targets - shift).mean())
        return shift, 2.0 ** round(np.log2(unit)) if unit > 0 else 1.0

    @property
    def has_intercept(self) -> bool:
        """Whether the free variables are just one intercept, which only the data's rows take."""
        return self.levels is not None and len(self.levels.total) == 1

    @cached_property
    def groups(self) -> tuple[Array, Array]:
        """The level of each of the data's rows, and what the α of each level must sum to."""
        assert self.levels is not None
        group = np.zeros((self.copies, len(self.composite.fit.weights)), np.int64)
        for k, rows in enumerate(self.levels.members[1:], 1):
            group[:, rows] = k
        return group.ravel(), self.levels.total / self.unit

    @cached_property
    def features(self) -> Features:
        """The system among the features. Free variables other than a plain intercept are columns with no penalty."""
        composite, fit = self.composite, self.composite.fit
        X, Q, D = composite.live_rows(), composite.quadratic, None
        extra = 0 if self.has_intercept else len(composite.cost)

        def widened(A: Matrix, E: Array | None) -> Matrix:
            return side_by_side([A, np.zeros((A.shape[0], extra)) if E is None else E]) if extra else A

        if composite.others:
            copies = [len(block.pieces.target) // block.A.shape[0] for block in composite.others]
            blocks = [sparse.csr_array(widened(block.A, block.E)) for block in composite.others]
            D = stacked([block for block, count in zip(blocks, copies, strict=True) for _ in range(count)])
        if extra:
            X = widened(X, fit.E)
            Q = QuadraticForm(np.pad(Q.diagonal, (0, extra)), None if Q.R is None else widened(Q.R, None))
        linear = np.zeros(X.shape[1] + 1)
        if composite.has_linear_part:
            linear[: composite.space.size] = 0 if composite.tilt is None else composite.tilt
            linear[composite.space.size : -1] = composite.cost[:extra]
            linear[-1] = self.groups[1][0] * self.unit if self.has_intercept else 0.0
        return Features(stacked([X] * self.copies), Q, D, self.has_intercept, -linear / self.unit)

    def boxes(self, first: float, start: Array | None = None) -> Iterator[Program[None]]:
        """The program with finite boxes: if it has infinite ends, ever larger stand-ins for them.

        Under a hard margin they begin at `first`, or where they hold the multipliers of a `start`.
        """
        program = self.program
        if self._endless is None:
            yield program
            return
        caps = self._caps(first)
        for _ in range(_GROWTHS):
            if start is None or np.all(np.abs(start) <= caps):
                yield replace(
                    program, low=np.maximum(program.low, -caps), high=np.minimum(program.high, caps)
                )
            caps = caps * _GROWTH

    @cached_property
    def _endless(self) -> Array | None:
        """The rows whose box has an infinite end, if there are any."""
        if all(part.term.upper - part.term.lower < np.inf for part in self.parts):  # type: ignore[attr-defined]
            return None
        return self.program.high - self.program.low == np.inf

    def _caps(self, first: float) -> Array:
        program, count = self.program, self.count
        caps, curvature = np.full(len(program), first), program.curvature[:count]
        if curvature.all():  # no row's loss passes the objective at zero
            caps[:count] = 2 * np.sqrt(
                (np.sum(program.target[:count] ** 2 / curvature) or 1 / curvature.min()) / curvature
            )
        if (D := self.features.D if count < len(program) else None) is not None:
            # A constraint's multiplier need only match what the data and the penalty can push with.
            system, lengths = self.features, squared_norms(D) + 1e-300
            mass = np.minimum(np.maximum(program.high, -program.low), caps)[:count].sum()
            push = mass * dense(abs(system.X).max(0)).ravel() + np.abs(system.linear[:-1]) + 1
            pushes = abs(D) @ push / lengths
            caps[count:] = pushes + system.Q.diagonal.max() * np.abs(program.target[count:]) / lengths
        return np.where(self._endless, caps, np.inf)  # type: ignore[arg-type]

    def is_capped(self, program: Program, alpha: Array) -> bool:
        """Whether a stand-in for an infinite bound holds any multiplier back."""
        if self._endless is None:
            return False
        return bool(np.any(self._endless & (np.abs(alpha) > 0.9 * np.maximum(program.high, -program.low))))

    def given_alpha(self, start: Point | None) -> Array | None:
        """A point's multipliers as the program's α."""
        if start is None or start.duals is None or start.duals[0] is None:
            return None
        duals = dict(zip(self.composite.parts, start.duals, strict=True))
        duals[self.composite.fit], parts = self.composite.fit.signed(start.duals[0]), list[Array]()
        for part in self.parts:
            copies = len(part.pieces.target) // len(part.weights)
            own = np.zeros(len(part.weights)) if (given := duals[part]) is None else given
            parts += [own] if copies == 1 else [np.maximum(own, 0), np.minimum(own, 0)]
        return np.concatenate(parts) / self.unit

    def start_alpha(self, program: Program, start: Point | None) -> Array | None:
        """A start's α within the box. If the box has grown, a multiplier at its old end moves to the new one."""
        if (alpha := self.given_alpha(start)) is None:
            return None
        low, high, signed = program.low, program.high, alpha[: self.count]
        if self._endless is None and not program.curvature[0] and not self.composite.cost.any():
            share = np.abs(signed) / (np.where(signed > 0, high[: self.count], -low[: self.count]) + 1e-300)
            at_old_end = share > (1 - _AT_BOUND) * (most := float(share.max()))
            at_new_end = int(np.count_nonzero(abs(share - 1) < _AT_BOUND))
            if most < 1e100 and np.count_nonzero(at_old_end) > max(1, at_new_end):
                signed /= most
                share /= most
            signed[share > 1 - _AT_BOUND] *= 2
        alpha = np.minimum(np.maximum(alpha, low), high)
        if self.has_intercept:  # the free rows take up any imbalance, so that the rest stay at their bounds
            excess, free = alpha[: self.count].sum() - self.composite.cost[0] / self.unit, program.free(alpha)
            rows = free[: self.count].nonzero()[0]
            room = alpha[rows] - (low if excess > 0 else high)[rows]
            if abs(excess) < abs(room.sum()) < np.inf:
                alpha[rows] -= room * (excess / room.sum())
        return alpha

    def levelled(self, program: Program, alpha: Array) -> Array:
        """α moved within its box until each level's sum is right."""
        (group, totals), alpha = self.groups, alpha.copy()
        for k, total in enumerate(totals):
            rows = np.flatnonzero(group == k)
            if abs(alpha[rows].sum() - total) > 1e-12 * np.abs(alpha[rows]).sum():
                moved = (
                    summing_to(total, alpha[rows], program.low[rows], program.high[rows]) if total else None
                )
                alpha[rows] = balanced(alpha[rows]) if moved is None else moved.value
        return alpha

    def start_z(self, start: Point | None) -> Array | None:
        """A start's primal point, for the system among the features."""
        if start is None or start.coef is None:
            return None
        free = np.zeros(len(self.composite.cost)) if start.free is None else start.free
        if self.levels and self.has_intercept:
            return (
                np.append(start.coef, self.levels.pattern @ free - self.shift * (start.free is not None))
                / self.unit
            )
        return np.concatenate([start.coef, free, [0.0]]) / self.unit

    def point(self, z: Array | None, alpha: Array | None) -> Point:
        """An iterate in the composite's terms. The intercept is left out where its best value is a quantile."""
        composite, coef, free, duals = self.composite, None, None, None
        if z is not None:
            z = z if self.unit == 1 else self.unit * z
            coef, free = z[: composite.space.size], z[composite.space.size : -1]
            if self.levels is not None:
                is_exact = self.has_intercept and self.program.curvature[0]
                free = (z[-1:] + self.shift) / self.levels.pattern[0] if is_exact else None
        if alpha is not None:
            alpha, found, end = alpha if self.unit == 1 else self.unit * alpha, {}, 0
            for part in self.parts:
                own, end = alpha[end : end + len(part.pieces.target)], end + len(part.pieces.target)
                found[part] = own if len(own) == len(part.weights) else own.reshape(2, -1).sum(0)
            duals = (
                composite.fit.signed(found[composite.fit]),
                *(None if isinstance(b, Square) else found[b] for b in composite.blocks),
            )
        return Point(coef, free, duals)
