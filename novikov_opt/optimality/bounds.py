"""Both bounds that a point proves of a `Composite`'s optimum, and the rays that prove there is none."""

from dataclasses import replace

import numpy as np

from novikov_opt.composite.form import Composite, Point
from novikov_opt.composite.spaces import Image, KernelSpace
from novikov_opt.numerics.rounding import Rounded
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Witness, relative_gap
from novikov_opt.optimality.lower import bound_without_ridge, infeasibility, lower_bound
from novikov_opt.optimality.upper import upper_bound

Bounds = tuple[Witness[Point], Witness[Point]]


def bounds(
    composite: Composite, point: Point, *, precise: bool = False, polish: bool = True, final: bool = True
) -> Bounds:
    """The lower and the upper bound.

    Args:
        composite: The problem.
        point: Any part of a primal and a dual point, however wrong.
        precise: Whether to spend tens of times longer, to leave less doubt from rounding.
        polish: Whether the primal point may be improved, and not only made feasible.
        final: Whether to look for a proof of infeasibility, if the point is not feasible.
    """
    lower, image = lower_bound(composite, point, precise) if composite.has_dual else (NO_LOWER, None)
    upper, of_multipliers = NO_UPPER, image
    coef = lower.point.coef if point.coef is None and lower.point else point.coef
    if coef is not None:
        if image is None or not (image.coef is coef or np.array_equal(image.coef, coef)):
            image = composite.space.image(coef, precise)
        upper = upper_bound(composite, image, point.free, precise, polish)
    if upper.value == np.inf and final and (ray := infeasibility(composite, point, of_multipliers)).point:
        return ray, NO_UPPER
    if (
        final
        and composite.cost.any()
        and composite.tilt is None
        and not composite.blocks
        and lower.point
        and lower.point.duals
        and upper.value >= 0 > lower.value
    ):
        return _at_zero(composite, lower, upper, of_multipliers)
    return lower, upper


def _at_zero(
    composite: Composite, lower: Witness[Point], upper: Witness[Point], image: Image | None
) -> Bounds:
    """A problem with no targets may be solved by the zero function, and then no relative gap closes but exactly."""
    assert lower.point and lower.point.duals
    flat = bound_without_ridge(
        composite, [own for own in lower.point.duals if own is not None], composite.cost, image
    )
    if not flat.value > lower.value:
        return lower, upper
    zero = upper_bound(
        composite, composite.space.image(np.zeros(composite.space.size)), 0 * composite.cost, False, False
    )
    return replace(flat, repaired=lower.repaired), zero if zero.value <= upper.value else upper


def is_in_doubt(lower: Witness, upper: Witness) -> bool:
    """Whether much of the gap may be allowance for rounding, so that precise bounds could close it."""
    if lower.point is None or upper.point is None or not upper.estimate < np.inf:
        return False
    return lower.basis == "residual" or not upper.estimate - lower.estimate > (upper.value - lower.value) / 2


def descends_without_end(composite: Composite, direction: Point) -> bool:
    """Whether the objective falls without end along a direction near this one, from any feasible point."""
    if direction.coef is None or not (composite.has_dual and composite.has_linear_part):
        return False
    if isinstance(composite.space, KernelSpace):
        return False
    far = composite.recession()
    return (
        upper_bound(far, far.space.image(direction.coef, precise=True), direction.free, True, True).value < 0
    )


def blame(
    composite: Composite, lower: Witness[Point], upper: Witness[Point], scale: float = 1.0
) -> dict[str, float]:
    """The gap is a sum of Fenchel–Young gaps, one for each term. This gives the loss's share, and the others'.

    The bounds are on `scale` times the composite.
    """
    if not (
        lower.point
        and lower.point.duals
        and upper.point
        and 0 < relative_gap(lower.value, upper.value) < np.inf
    ):
        return {}
    # Such a gap is all allowance for rounding.
    if upper.estimate - lower.estimate <= (upper.value - lower.value) / 100:
        return {"stationarity": 0.0, "complementarity": 0.0}
    fit, multipliers, free = composite.fit, lower.point.duals[0], upper.point.free
    if multipliers is None or upper.scores is None or free is None:
        return {}
    v = fit.argument(Rounded(upper.scores, 0.0), free).value
    loss = 0.0 if fit.term.is_constraint else fit.term.total(Rounded(v, 0.0), fit.weights)
    own = loss + float(multipliers @ v) - fit.term.dual_total(Rounded(multipliers, 0.0), fit.weights)
    share = min(1.0, max(0.0, scale * own / abs(upper.value - lower.value)))
    return {"stationarity": 1 - share, "complementarity": share}
