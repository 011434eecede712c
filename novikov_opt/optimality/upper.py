"""The upper bound: the objective at an exactly feasible point, with each score at the worse end of its rounding."""

from dataclasses import replace

import numpy as np

from novikov_opt.composite.form import Block, Composite, Point, picking
from novikov_opt.composite.spaces import FeatureSpace, Image, KernelSpace
from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.numerics.rounding import Rounded, roundoff
from novikov_opt.optimality.certificate import Witness
from novikov_opt.optimality.feasibility import feasible_near, violation
from novikov_opt.optimality.intercepts import best_free
from novikov_opt.optimality.kernel_feasibility import repaired
from novikov_opt.terms.own import OwnConstraint
from novikov_opt.terms.piecewise import Pieces, Piecewise

_HAIR = 1e-5  # a margin that is short by less than this may be so only by a solver's rounding
_NEGLIGIBLE = 1e-8  # a share of the objective
_FEASIBLE = 1e-6  # an answer that had to be moved by more gives no upper bound
_PAST_MARGIN = Pieces(0.0, np.inf, corner=1 + 1e-9)  # a hard margin, with room for the scores' rounding


def upper_bound(
    composite: Composite, image: Image, free: Array | None, precise: bool, polish: bool
) -> Witness[Point]:
    """The bound from the coefficients in `image`. Only if it may `polish` them is a feasible point improved."""
    fit = composite.fit
    free = best_free(composite, image.scores.value) if free is None else free
    v = fit.argument(image.scores, free)
    witness = _objective(composite, image, free, v, precise)
    wants_unit_margin = isinstance(fit.term, Piecewise) and fit.term.corner == 1 and fit.signs is not None
    if wants_unit_margin:
        witness = _stretched(composite, witness, image, free, v, precise, polish)
    moved_far = composite.others and witness.repaired > _FEASIBLE
    if moved_far and not polish:
        return Witness(
            np.inf,
            Point(image.coef, free),
            {"primal_feasibility": witness.repaired},
            scores=image.scores.value,
        )
    return witness


def _stretched(
    composite: Composite,
    plain: Witness[Point],
    image: Image,
    free: Array,
    v: Rounded,
    precise: bool,
    polish: bool,
) -> Witness[Point]:
    """A multiple of the point, if that is better. It mends a hard margin, and under a large C the rows a hair short."""
    fit, safe = composite.fit, v.value - 2 * v.error
    if fit.term.is_constraint:
        short = 1 - (least := float(safe.min()))
        if least <= 0:
            estimate = plain.estimate if v.value.min() > 0 else np.inf
            return replace(plain, residuals={"primal_feasibility": short}, estimate=estimate)
        if short <= 0 and not polish:
            return plain
    else:
        hair, short = (safe < 1) & (safe > 1 - _HAIR), 0.0
        if not polish or fit.weights[hair] @ (1 - safe[hair]) <= _NEGLIGIBLE * abs(plain.value):
            return plain
        least = float(safe[hair].min())
    stretch = (1 + roundoff(4)) / least
    image, free = image.scaled(stretch), stretch * free
    trial = _objective(composite, image, free, fit.argument(image.scores, free), precise)
    best = trial if trial.value < plain.value else plain
    return replace(
        best,
        repaired=max(best.repaired, short),
        estimate=_hard_estimate(best, v, least, fit.term.is_constraint),
    )


def _hard_estimate(witness: Witness[Point], v: Rounded, least: float, is_hard: bool) -> float:
    """The estimate without the part of a hard margin's stretch that was only for rounding."""
    return witness.estimate * (least / float(v.value.min())) ** 2 if is_hard else witness.estimate


def _objective(composite: Composite, image: Image, free: Array, v: Rounded, precise: bool) -> Witness[Point]:
    """The bound from the nearest point that meets the constraints, or if none is found, only an estimate."""
    space, fit, b = composite.space, composite.fit, Rounded(free, 0.0)
    a = image.scores if isinstance(space, KernelSpace) else Rounded(image.coef, 0.0)
    known = [block for block in composite.others if block.term.is_constraint and block.term.has_dual]
    if not known:
        return _value(composite, image, a, b, v)
    if isinstance(space, KernelSpace):
        return _in_kernels_space(composite, space, known, image, free, v, precise)
    z, reach = np.append(a.value, free), np.append(space.spread, np.ones(len(free)))
    size = np.abs(z) + 1e-3 / np.maximum(reach, 1 / (np.abs(z).max() or 1.0))
    known += _margins(composite, v)
    if (found := feasible_near(known, z, size, space.size)) is None:
        broken = {"primal_feasibility": violation(known, z, size, space.size)}
        return replace(_value(composite, image, a, b, v), value=np.inf, residuals=broken, basis="residual")
    moved = float((np.abs(found.value - z) / (np.abs(z) + 1 / np.maximum(reach, 1))).max())
    error = np.broadcast_to(found.error, len(z))
    a, b = (Rounded(found.value[part], error[part]) for part in (np.s_[: space.size], np.s_[space.size :]))
    if moved or error.any():
        image = space.image(a.value, precise)
        blur = (1 + roundoff(len(z))) * (abs(space.rows) @ a.error + np.abs(fit.E).max(0) @ b.error)
        v = fit.argument(Rounded(image.scores.value, image.scores.error + blur), b.value)
    return replace(_value(composite, image, a, b, v), repaired=moved)


def _in_kernels_space(
    composite: Composite,
    space: KernelSpace,
    known: list[Block],
    image: Image,
    free: Array,
    v: Rounded,
    precise: bool,
) -> Witness[Point]:
    b, scores = Rounded(free, 0.0), image.scores.value
    if (found := repaired(space, known + _margins(composite, v), image, free, precise)) is None:
        z = np.append(scores, free)
        broken = {"primal_feasibility": violation(known, z, np.abs(z) + np.abs(z).mean(), space.size)}
        return replace(
            _value(composite, image, image.scores, b, v), value=np.inf, residuals=broken, basis="residual"
        )
    image, distance = found
    blurred = Rounded(image.scores.value, image.scores.error + distance * space.lengths)
    most = (1 + roundoff(2)) * (image.square[1] ** 0.5 + distance) ** 2
    image = Image(image.coef, blurred, (image.square[0], most))
    moved = float(np.abs(blurred.value - scores).max() / (np.abs(scores).max() or 1.0))
    return replace(
        _value(composite, image, blurred, b, composite.fit.argument(blurred, free)), repaired=moved
    )


def _value(composite: Composite, image: Image, a: Rounded, b: Rounded, v: Rounded) -> Witness[Point]:
    """The objective, rounded up, at a point that meets the known constraints and gives the loss the argument v."""
    space, fit = composite.space, composite.fit
    if isinstance(space, FeatureSpace):
        penalty = likely = composite.penalty(a, b)
    else:
        others = composite.penalty(a, b) if composite.blocks else 0.0
        penalty, likely = image.square[1] / 2 + others, sum(image.square) / 4 + others
    linear = linear_size = doubt = 0.0
    for cost, z in ((composite.cost, b), (composite.tilt, a)) if composite.has_linear_part else ():
        if cost is not None:
            linear += float(cost @ z.value)
            linear_size += float(np.abs(cost) @ z.size)
            doubt += float(np.sum(np.abs(cost) * z.error))
    loss, terms, broken = fit.term.total(v, fit.weights), len(fit.weights) + space.size, 0.0
    for block in composite.blocks:
        terms += block.A.shape[0]
        if isinstance(block.term, OwnConstraint):
            broken = max(broken, block.term.violation(block.argument(a, b).value))
    doubt += roundoff(terms + 16) * (abs(penalty) + abs(loss) + linear_size)
    value = np.inf if broken else penalty + loss + linear + doubt
    rounded = 0.0 if fit.term.is_constraint else float(np.einsum("i,i", fit.weights, fit.term.value(v.value)))
    point = Point(a.value if isinstance(space, FeatureSpace) else image.coef, b.value)
    residuals = {"primal_feasibility": broken}
    return Witness(value, point, residuals, estimate=likely + linear + rounded, scores=image.scores.value)


def _margins(composite: Composite, v: Rounded) -> list[Block]:
    """The rows of a hard margin that a small move could break, as a constraint like the others."""
    fit = composite.fit
    if not fit.term.is_constraint or not len(near := np.flatnonzero(v.value < 1 + 100 * _HAIR)):
        return []
    signs, X = fit.signed(np.ones(len(fit.weights)))[near, None], _rows(composite, near)
    return [Block(_PAST_MARGIN, np.ones(len(near)), signs * X, signs * fit.E[near])]


def _rows(composite: Composite, near: Array) -> Array:
    """Some of the data's rows, on what a block takes."""
    if isinstance(space := composite.space, KernelSpace):
        return dense(picking(np.arange(space.size)[composite.fit.rows][near], space.size))
    return dense(composite.live_rows()[near])
