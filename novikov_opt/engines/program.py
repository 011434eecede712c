"""The one problem that the tuned engines solve.

    minimise   quadratic penalty + Σⱼ max over lowⱼ ≤ α ≤ highⱼ of α·(targetⱼ − scoreⱼ) − ½·curvatureⱼ·α²

A row of data has its sign as target, and its loss gives the box and the curvature. An absolute value in
the penalty is one more row, with target 0 and a box from minus its weight to its weight.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from novikov_opt.models.base import Candidate, Model, vector
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import SVM, primal_of
from novikov_opt.models.svm_forms import scattered
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.terms.losses import PiecewiseLoss

T = TypeVar("T")

SLACK = 1e-9  # a row may be this far on the wrong side of its margin


class Point(NamedTuple):
    z: Any
    alpha: Any


Search = Generator[Point, None, Point]  # yields its progress, and returns its answer


def mapped(search: Generator[Point, None, T], change: Callable[[Point], Any]) -> Generator[Any, None, T]:
    """The same search, with its progress reported in other terms."""
    while True:
        try:
            point = next(search)
        except StopIteration as end:
            return end.value
        yield change(point)


def primal_only(search: Generator[Point, None, T]) -> Generator[Point, None, T]:
    """A search on part of the rows, whose multipliers mean nothing to the whole."""
    return mapped(search, lambda point: Point(point.z, None))


@dataclass(eq=False)
class Program:
    system: Any
    target: Array
    low: Array
    high: Array
    curvature: Array

    def __len__(self) -> int:
        return len(self.target)

    def slopes(self, point: Point) -> Array:
        """The dual objective's gradient. At the optimum it is 0 where α is free, and points out of the box."""
        return self.target - self.system.scores(*point) - self.curvature * point.alpha

    def misplaced(self, alpha: Array, slopes: Array) -> Array:
        """The rows whose α could move uphill."""
        return ((slopes > SLACK) & (alpha < self.high)) | ((slopes < -SLACK) & (alpha > self.low))

    def free(self, alpha: Array) -> Array:
        return (self.low < alpha) & (alpha < self.high)

    def rows(self, rows: Any, system: Any) -> "Program":
        return Program(system, self.target[rows], self.low[rows], self.high[rows], self.curvature[rows])

    def restricted(self, rows: Array, alpha: Array) -> "Program | None":
        """The program of some rows with the others held at their α, or None if they cannot balance those."""
        held = alpha.copy()
        held[rows] = 0
        part = self.rows(rows, None)
        if self.system.intercept and not part.low.sum() < self.system.balance - held.sum() < part.high.sum():
            return None
        part.system = self.system.restricted(rows, held)
        return part


def refusal(model: Model) -> str | None:
    """Why a model is no such program."""
    if (svm := primal_of(model)) is None:
        return "it solves SVMs only"
    if svm.needs_conic:
        return "it takes no constraints, and no terms of your own"
    if not isinstance(svm.loss, PiecewiseLoss):
        return "it needs a piecewise linear or quadratic loss"
    if isinstance(svm.space, FeatureSpace) and not svm.space.regulariser.separable:
        return "it needs a piecewise linear or quadratic penalty"
    return None


def program_of(model: SVM, system: Any) -> Program:
    """The model's rows that have weight, then its absolute values. A box may be infinite."""
    live, (low, high) = model.live, model.box
    parts = [model.data.signs[live], low[live], high[live], model.loss.curvature / model.costs[live]]  # type: ignore[attr-defined]
    if isinstance(model.space, FeatureSpace) and len(radius := model.space.regulariser.radius):
        parts = [
            np.concatenate(pair)
            for pair in zip(parts, [0 * radius, -radius, radius, 0 * radius], strict=True)
        ]
    return Program(system, *parts)


def bounded(model: SVM, program: Program, size: float, first: float = 1e4) -> Iterator[Program]:
    """The program with finite boxes. For a hard margin, ever larger ones; `size` is about max K(x, x)."""
    if model.hard:
        data = program.target != 0
        caps: Any = (np.where(data, first * 1e4**k / (size or 1.0), np.inf) for k in range(12))
    elif model.loss.upper == np.inf:  # no row's loss passes the objective at zero
        caps = [2 * np.sqrt(2 * model.costs.sum()) / np.sqrt(program.curvature + 1e-300)]
    else:
        yield program
        return
    for cap in caps:
        yield replace(program, low=np.maximum(program.low, -cap), high=np.minimum(program.high, cap))


def is_capped(program: Program, alpha: Array) -> bool:
    """Whether a hard margin's stand-in bound holds any multiplier back."""
    return bool(np.any((np.abs(alpha) > 0.9 * (program.high - program.low)) & (program.target != 0)))


def start_of(model: SVM, program: Program, start: Candidate | None) -> Array | None:
    """A start's α within the box. If the box has grown, a multiplier at its old end moves to the new one."""
    if start is None or (multipliers := vector(start.multipliers, len(model.data), "multipliers")) is None:
        return None
    alpha = np.zeros(len(program))
    signed = (model.data.signs * multipliers)[model.live]
    alpha[: len(signed)] = signed
    if start.shares is not None and len(start.shares) == len(alpha) - len(signed):
        alpha[len(signed) :] = -start.shares
    if not (model.hard or program.curvature.any()):
        share = np.abs(signed) / np.maximum(program.high, -program.low)[: len(signed)]
        if (
            np.count_nonzero(np.abs(share - 1) < 1e-9)
            < np.count_nonzero(share > (1 - 1e-9) * share.max())
            > 1
        ):
            alpha[: len(signed)] /= share.max()
        alpha[np.abs(alpha) > (1 - 1e-9) * np.maximum(program.high, -program.low)] *= 2
    alpha = np.clip(alpha, program.low, program.high)
    if (
        model.intercept
    ):  # the free rows take up any imbalance if they can, so that the rest stay at their bounds
        signed, free = alpha[: len(signed)], program.free(alpha)[: len(signed)]
        excess = signed.sum()
        room = np.where(free, signed - (program.low if excess > 0 else program.high)[: len(signed)], 0)
        if abs(excess) < abs(room.sum()) < np.inf:
            signed -= room * (excess / room.sum())
    return alpha


def plane_of(model: SVM, start: Candidate | None) -> Array | None:
    """A start's z = (a, b), with b for the centred rows."""
    space: Any = model.space
    if start is None or (coef := vector(start.coef, space.size, "coef")) is None:
        return None
    return np.append(coef, (start.intercept or 0.0) + space.centre @ coef if model.intercept else 0.0)


def live_rows(model: SVM) -> Matrix:
    """The rows that have weight, uncopied if that is all of them."""
    return model.space.rows if isinstance(model.live, slice) else model.space.rows[model.live]


def candidate_at(model: SVM, coef: Any, alpha: Any, intercept: Any = None, **report: Any) -> Candidate:
    """A program's point in the model's terms. The model finds the best intercept where it is a quantile."""
    multipliers = shares = None
    if alpha is not None:
        signs = model.data.signs[model.live]
        multipliers, shares = signs * alpha[: len(signs)], -alpha[len(signs) :]
        if len(signs) < len(model.data):
            multipliers = scattered(multipliers, model.live, len(model.data))
    own = model.intercept and getattr(model.loss, "upper", 0) == np.inf
    return Candidate(
        coef=coef, intercept=intercept if own else None, multipliers=multipliers, shares=shares, **report
    )
