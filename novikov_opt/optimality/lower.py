"""The lower bound, by weak duality: the dual objective at any exactly feasible multipliers.

With u = Σₖ Aₖᵀλₖ − q, the dual needs uᵢ = 0 for each variable that has no ridge. A small uᵢ will not do, as
it is multiplied by the unknown optimum. There are three ways to remove it:

- An intercept needs only that the multipliers balance.
- Where a norm holds the coefficient, that norm's multiplier takes uᵢ up, and all are scaled into their domains.
- Otherwise the multipliers are moved, by a step that is proved to exist.
"""

from dataclasses import replace

import numpy as np

from novikov_opt.composite.form import Block, Composite, Point, Square, picking
from novikov_opt.composite.spaces import FeatureSpace, Image, KernelSpace
from novikov_opt.kernels.algebra import Basis
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import Rounded, product, roundoff
from novikov_opt.optimality.certificate import NO_LOWER, Witness
from novikov_opt.optimality.multipliers import Duals, levelled, orthogonal
from novikov_opt.terms.piecewise import NOTHING, Piecewise

_FEW_COLUMNS = 1000  # up to here, a precise bound moves the multipliers and does not scale them
_NEARLY_ZERO = 1e-4  # an imbalance above which no proof that it can be zero is tried,
_QUICK_PROOF = 1e5  # and the work of a check, past which the imbalance must be a thousand times less
_TINY = 50  # features up to which, among constraints alone, any imbalance is repaired
_WORTH_A_TRY = 0.01  # the imbalance that is repaired on more features


def lower_bound(composite: Composite, point: Point, precise: bool) -> tuple[Witness[Point], Image | None]:
    """The bound from a point's multipliers. In a kernel's space, also their image, which is dear to compute."""
    if point.duals is None or (given := point.duals[0]) is None:
        return NO_LOWER, None
    duals, image = [Rounded(own, 0.0) for own in projected(composite, point)], None
    levels = composite.levels
    if levels and composite.has_plain_levels:
        if (even := levelled(composite.fit, levels, duals[0].value, precise)) is None:
            return NO_LOWER, None
        duals[0] = even
    if isinstance(space := composite.space, KernelSpace):
        if not composite.has_plain_levels:
            basis, nothing = _scores_as_basis(space), np.empty(0, int)
            if not (
                moved := orthogonal(composite, [own.value for own in duals], basis, nothing, composite.cost)
            ):
                return NO_LOWER, None
            duals = moved
        alpha = composite.alpha(duals[0])
        alpha = alpha if composite.is_plain else _total_load(composite, alpha, duals)
        image = space.image(alpha.value, precise)
        gain, doubt = _gain(composite, duals, precise)
        value = gain - doubt - (1 + roundoff(0)) * space.norm_of_load(alpha, image, precise) ** 2 / 2
        found = Point(alpha.value, None, tuple(own.value for own in duals))
        witness = Witness(value, found, estimate=gain - image.square[0] / 2)
    else:
        witness = _among_features(composite, space, duals, point.coef, precise)
    assert witness.point and witness.point.duals
    repaired = float(np.abs(witness.point.duals[0] - given).max() / (np.abs(given).max() or 1.0))
    value = max(witness.value, composite.least)
    return replace(witness, value=value, repaired=repaired), image


def projected(composite: Composite, point: Point) -> list[Array]:
    """Each term's multipliers, moved into their domain. Those of a square follow from the coefficients."""
    duals = []
    for part, given in zip(composite.parts, point.duals or (), strict=True):
        if given is not None:
            duals.append(part.term.project(given, part.weights))
        elif isinstance(part, Square) and point.coef is not None:
            duals.append(part.multipliers(point.coef))
        else:
            duals.append(np.zeros(part.A.shape[0] if isinstance(part, Block) else len(part.weights)))
    return duals


def _among_features(
    composite: Composite, space: FeatureSpace, duals: Duals, coef: Array | None, precise: bool
) -> Witness[Point]:
    d, quadratic = composite.diagonal, composite.quadratic
    u = load = space.load(composite.alpha(duals[0]), precise)
    if composite.blocks or composite.tilt is not None:
        duals, coef = _completed(composite, load, duals, coef)
        u = _total_load(composite, load, duals)
    inverse, shrink, imbalance = 1 / (d if quadratic.has_ridge else np.where(d > 0, d, np.inf)), 1.0, None
    if not (quadratic.has_ridge and composite.has_plain_levels):
        holder = _holders(composite, precise)
        loose = np.flatnonzero((d == 0) & (holder < 0))
        if len(loose) or not composite.has_plain_levels:
            rhs = np.append(
                np.zeros(len(loose)) if composite.tilt is None else composite.tilt[loose], composite.cost
            )
            if moved := orthogonal(composite, [own.value for own in duals], space.basis(), loose, rhs):
                duals = moved
                u = _total_load(composite, space.load(composite.alpha(duals[0]), precise), duals)
            else:
                imbalance = _imbalance(composite, space, duals, loose, rhs)
        duals, shrink = _scaled_into_domains(composite, duals, u, holder)
    gain, doubt = _gain(composite, duals, precise)
    estimate = gain / shrink - float(inverse @ u.value**2) / 2
    if not composite.blocks and quadratic.has_ridge:
        coef = inverse * u.value
    point = Point(coef, None, tuple(own.value for own in duals))
    if imbalance is not None:
        return Witness(-np.inf, point, {"stationarity": imbalance}, basis="residual", estimate=estimate)
    conjugate = (1 + roundoff(len(d) + 4)) * shrink**2 * float(inverse @ u.size**2) / 2
    return Witness(gain - doubt - conjugate, point, estimate=estimate)


def _scores_as_basis(space: KernelSpace) -> Basis:
    """Blocks take a kernel function's scores, so for them those stand as the coefficients."""
    return Basis(picking(np.arange(space.size), space.size), np.ones(space.size), np.zeros(space.size))


def _total_load(composite: Composite, load: Rounded, duals: Duals) -> Rounded:
    """u on the coefficients, given the data's part of it."""
    loads = [load, *(block.load(own) for block, own in zip(composite.blocks, duals[1:], strict=True))]
    loads += [] if composite.tilt is None else [Rounded(-composite.tilt, 0.0)]
    error = sum(own.error + roundoff(len(loads)) * np.abs(own.value) for own in loads)
    return Rounded(np.sum([own.value for own in loads], axis=0), error)


def _completed(
    composite: Composite, load: Rounded, duals: Duals, coef: Array | None
) -> tuple[Duals, Array | None]:
    """The best multipliers, given the others, of terms on single coefficients and of a definite quadratic."""
    d, quadratic, duals = composite.diagonal, composite.quadratic, list(duals)
    a = np.zeros(len(d)) if coef is None else coef
    for k, block in enumerate(composite.blocks, 1):
        if (picks := block.picks) is not None and not (isinstance(block, Square) or block.term.is_smooth):
            term, signs, u = block.term, block.A.data, _total_load(composite, load, duals).value
            has_corner = isinstance(term, Piecewise) and not term.tube
            anchor = signs * block.target if has_corner else a[picks]
            step = signs * (u[picks] - d[picks] * anchor) / np.bincount(picks)[picks]
            duals[k] = Rounded(term.project(duals[k].value - step, block.weights), 0.0)
    if quadratic.has_ridge or (quadratic.R is not None and composite.is_plain):
        a = a + quadratic.solve(_total_load(composite, load, duals).value - d * a)
        for k, block in enumerate(composite.blocks, 1):
            duals[k] = Rounded(block.multipliers(a), 0.0) if isinstance(block, Square) else duals[k]
        return duals, a
    return duals, coef


def _holders(composite: Composite, precise: bool) -> Array:
    """For each coefficient with no ridge, the number of a norm that can take up its part of u, or else −1."""
    holder = np.full(len(composite.diagonal), -1)
    if not (composite.has_linear_part or (precise and len(holder) <= _FEW_COLUMNS)):
        for k, block in enumerate(composite.blocks, 1):
            if (
                block.picks is not None
                and block.term.gauge(np.ones(len(block.picks)), block.weights) < np.inf
            ):
                holder[block.picks] = np.where(holder[block.picks] < 0, k, holder[block.picks])
    return np.where(composite.diagonal > 0, -1, holder)


def _scaled_into_domains(
    composite: Composite, duals: Duals, u: Rounded, holder: Array
) -> tuple[Duals, float]:
    """The multipliers once the holders have taken up u, and the factor by which all had to shrink."""
    duals, reach = list(duals), 1.0
    for k, block in enumerate(composite.blocks, 1):
        if (picks := block.picks) is not None and (mine := holder[picks] == k).any():
            taken = (1 + roundoff(0)) * mine * u.size[picks] / np.bincount(picks)[picks]
            duals[k] = Rounded(duals[k].value, duals[k].error + taken)
            reach = max(reach, (1 + roundoff(0)) * block.term.gauge(duals[k].size, block.weights))
    return [Rounded(own.value / reach, own.error / reach) for own in duals], 1 / reach


def _gain(composite: Composite, duals: Duals, precise: bool) -> tuple[float, float]:
    """Σₖ ψₖ(λₖ) + λₖ·tₖ, and how much less it may be."""
    gain = doubt = 0.0
    for part, own in zip(composite.parts, duals, strict=True):
        gain += (value := part.term.dual_total(own, part.weights))
        doubt += roundoff(2 * len(duals)) * abs(value)
        if isinstance(target := part.target, np.ndarray):
            (value,), (error,) = product(target[None], own.value, precise)  # type: ignore[misc]
            gain += value
            doubt += error + roundoff(2 * len(duals)) * abs(value)
            doubt += 1.001 * float(np.abs(target) @ (own.error + roundoff(0) * np.abs(own.value)))
    return gain, doubt


def _imbalance(composite: Composite, space: FeatureSpace, duals: Duals, columns: Array, rhs: Array) -> float:
    """How far Σₖ Aₖᵀλₖ is from `rhs` on these columns and the free variables, as a share of its terms."""
    fit, alpha = composite.fit, composite.fit.signed(duals[0].value)
    sums = np.append((composite.alpha(duals[0]).value @ space.rows)[columns], alpha @ fit.E)
    sizes = np.abs(alpha).sum() * np.append(space.spread[columns], np.abs(fit.E).max(0))
    for block, (own, _) in zip(composite.blocks, duals[1:], strict=True):
        E = np.zeros((len(own), len(composite.cost))) if block.E is None else block.E
        sums += np.append((own @ block.A)[columns], own @ E)
        sizes += np.abs(own).max() * np.append(block.magnitudes.sum(0)[columns], np.abs(E).sum(0))
    return float((np.abs(sums - rhs) / (sizes + np.abs(rhs) + 1e-300)).max(initial=0))


def bound_without_ridge(
    composite: Composite, duals: list[Array], cost: Array, image: Image | None
) -> Witness[Point]:
    """The bound from multipliers near these whose u is exactly zero, with `cost` as the free variables' part of q.

    In a kernel's space, `image` is that of the multipliers.
    """
    space, given = composite.space, [Rounded(own, 0.0) for own in duals]
    if isinstance(space, KernelSpace):
        near = (
            space.size <= _FEW_COLUMNS
            if composite.blocks
            else image and image.square[0] <= (_NEARLY_ZERO * space.lengths @ np.abs(image.coef)) ** 2
        )
    else:
        rhs = np.append(np.zeros(space.size), cost)
        limit = _NEARLY_ZERO if space.work() < _QUICK_PROOF else _NEARLY_ZERO / 1000
        if composite.fit.term is NOTHING:  # the data take no part, and a try costs little
            limit = np.inf if space.size <= _TINY else _WORTH_A_TRY
        near = _imbalance(composite, space, given, np.arange(space.size), rhs) <= limit
    if not near:
        return NO_LOWER
    basis = _scores_as_basis(space) if isinstance(space, KernelSpace) and composite.blocks else space.basis()
    if not composite.blocks:  # a row that is alone in some column can have no part in a sum of zero
        entries = basis.values[composite.fit.rows] != 0
        lonely = 1.0 * (duals[0] != 0) @ entries == 1
        duals = [np.where(entries @ (1.0 * lonely), 0.0, duals[0])]
    columns = np.arange(basis.values.shape[1])
    if not (moved := orthogonal(composite, duals, basis, columns, np.append(np.zeros(len(columns)), cost))):
        return NO_LOWER
    gain, doubt = _gain(composite, moved, precise=True)
    return Witness(gain - doubt, Point(None, None, tuple(own.value for own in moved)), estimate=gain)


def infeasibility(composite: Composite, point: Point, image: Image | None) -> Witness[Point]:
    """The lower bound ∞, if the constraints' multipliers lead to a ray along which the dual grows without end."""
    binding = [part.term.is_constraint and part.term.has_dual for part in composite.parts]
    if point.duals is None or not any(binding):
        return NO_LOWER
    # Only the constraints may take part, and a ray for some of them is one for all.
    kept = [k for k in range(1, len(binding)) if binding[k]]
    fit = composite.fit if binding[0] else replace(composite.fit, term=NOTHING)
    alone = replace(composite, fit=fit, blocks=tuple(composite.blocks[k - 1] for k in kept))
    duals = projected(alone, Point(duals=tuple(point.duals[k] for k in (0, *kept))))
    if not (largest := max(np.abs(own).max() for own in duals)):
        return NO_LOWER
    found = bound_without_ridge(alone, [own / largest for own in duals], 0 * composite.cost, image)
    if not (found.value > 0 and found.point and found.point.duals):
        return NO_LOWER
    ray = dict(zip((0, *kept), found.point.duals, strict=True))
    whole = (ray.get(k, None if own is None else 0 * own) for k, own in enumerate(point.duals))
    return Witness(np.inf, Point(duals=tuple(whole)))
