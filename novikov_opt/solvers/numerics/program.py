"""The one problem that the tuned engines solve.

    minimise   quadratic penalty + Σⱼ max over lowⱼ ≤ α ≤ highⱼ of α·(targetⱼ − scoreⱼ) − ½·curvatureⱼ·α²

A row of data has its sign as target, and its loss gives the box and the curvature. An absolute value in
the penalty is one more row, with target 0 and a box from minus its weight to its weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.models.base import Candidate, Model, vector
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import SVM, primal_of
from novikov_opt.models.svm_forms import scattered
from novikov_opt.terms.losses import PiecewiseLoss


class Point(NamedTuple):
    z: Any
    alpha: Any


@dataclass(frozen=True, eq=False)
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

    def misplaced(self, alpha: Array, slopes: Array, slack: float) -> Array:
        """The rows whose α could move uphill."""
        return ((slopes > slack) & (alpha < self.high)) | ((slopes < -slack) & (alpha > self.low))

    def rows(self, rows: Any, system: Any) -> "Program":
        return Program(system, self.target[rows], self.low[rows], self.high[rows], self.curvature[rows])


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


def bounded(model: SVM, program: Program, size: float) -> Iterator[Program]:
    """The program with finite boxes. For a hard margin, ever larger ones; `size` is about max K(x, x)."""
    if model.hard:
        data = program.target != 0
        caps: Any = (np.where(data, 1e4 ** (k + 1) / (size or 1.0), np.inf) for k in range(12))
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
    share = np.abs(signed) / (program.high - program.low)[: len(signed)]
    if (
        share.max() > 0
        and np.count_nonzero(share > (1 - 1e-9) * share.max()) > 1
        and not program.curvature.any()
    ):
        alpha[: len(signed)] /= share.max() if not model.hard else 1
        alpha = np.where(np.abs(alpha) > (1 - 1e-9) * (program.high - program.low), 2 * alpha, alpha)
    return np.clip(alpha, program.low, program.high)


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
