"""Which summand stands as a `Composite`'s term on the data, and that summand in the form of margins or residuals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Fit
from novikov_opt.composite.reading.affine import Linear
from novikov_opt.composite.reading.layout import Layout, is_on_data
from novikov_opt.composite.reading.summands import Reading, Summand
from novikov_opt.numerics.arrays import Array, Index, Matrix, ones_column
from novikov_opt.terms.piecewise import (
    AT_LEAST_ONE,
    HALF_SQUARE,
    NOT_NEGATIVE,
    NOTHING,
    POSITIVE_PART,
    Pieces,
    Separable,
)


class Loss(NamedTuple):
    """A summand's term, its rows, the factor on its multipliers, and the layout in which an intercept's column is 1."""

    summand: Summand | None
    fit: Fit
    X: Matrix
    factor: float
    layout: Layout


def loss_of(reading: Reading, layout: Layout, scale: float) -> Loss:
    """The largest summand that can be the term on the data. With none, one row that adds nothing stands in."""

    def promise(summand: Summand) -> tuple[bool, bool, int]:
        is_penalty = summand.term == HALF_SQUARE and not summand.argument.constant.any()
        is_loss = not (is_penalty or summand.term.is_constraint)
        return layout.has_kernel or is_on_data(summand), is_loss, summand.argument.stored()

    for summand in sorted(reading.summands, key=promise, reverse=True):
        loss = _as_loss(summand, layout, scale) if _may_be_loss(summand, layout) else None
        if loss and not (loss.fit.term.is_constraint and reading.linear):
            return loss
    term, rows = (NOTHING, np.zeros(1, int)) if layout.has_kernel else (POSITIVE_PART, slice(None))
    fit = Fit(term, np.ones(1), rows, np.zeros((1, sum(slot.size for slot in layout.free))))
    return Loss(None, fit, np.zeros((1, layout.size)), 1.0, layout)


def _may_be_loss(summand: Summand, layout: Layout) -> bool:
    parts = summand.argument.parts
    is_on_a = any(slot.key in parts for slot in layout.coefficients)
    is_local = not layout.has_kernel and len(parts) == 1 and not is_on_data(summand)
    return isinstance(summand.term, Separable) and is_on_a and not is_local and layout.ridge(summand) is None


def _as_loss(summand: Summand, layout: Layout, scale: float) -> Loss | None:
    """Its argument is multiple·(scores + E·free) + constant, where the scores are Xa or some of a function's."""
    E, X = layout.columns(summand.argument), None
    rows: Index = slice(None)
    if layout.has_kernel:
        picked = Linear(np.ones(len(E)), layout.matrix(summand.argument)).picks()
        if picked is None or np.bincount(picked[0]).max() > 1:
            return None
        rows = rows if np.array_equal(picked[0], np.arange(layout.size)) else picked[0]
        multiple = picked[1]
    else:
        multiple, X = _signed_rows(summand, layout, E)
    if not _is_even(multiple):
        return None
    E = E / multiple[:, None]
    if E.shape[1] == 1 and E[0, 0] and not np.ptp(E):
        layout, E = replace(layout, free=[layout.free[0]._replace(unit=float(E[0, 0]))]), ones_column(len(E))
    fit = fit_of(summand, multiple, rows, E, scale)
    return None if fit is None else Loss(summand, fit, X, scale / abs(multiple[0]), layout)


def _signed_rows(summand: Summand, layout: Layout, E: Array) -> Linear:
    """The summand's matrix on a, with the rows' signs apart. It is copied only if the user's own will not do."""
    own = summand.argument.parts.get(layout.coefficients[0].key)
    if own is None or len(layout.coefficients) > 1:
        own = Linear(np.ones(len(E)), layout.matrix(summand.argument))
    # The signs show in the intercept's column, wherever the user has put them.
    has_intercept = E.shape[1] == 1 and _is_even(E[:, 0])
    is_taken = _is_even(own.scale) and (isinstance(summand.term, Pieces) or abs(own.scale[0]) == 1)
    if is_taken and not (has_intercept and np.ptp(E[:, 0] / own.scale)):
        return Linear(own.scale, own.plain)
    signs = np.sign(E[:, 0]) if has_intercept else np.ones(len(E))
    return Linear(signs, Linear(own.scale * signs, own.matrix).whole)


def _is_even(values: Array) -> bool:
    """Whether all have one size, which is not zero."""
    return bool(values[0]) and not np.ptp(np.abs(values))


def fit_of(summand: Summand, multiple: Array, rows: Index, E: Array, scale: float = 1.0) -> Fit | None:
    """A summand of multiple·(scores + E·free) + constant, if that is a term on margins or on residuals."""
    term, size, signs = summand.term, abs(multiple[0]), np.sign(multiple)
    if not (isinstance(term, Separable) and _is_even(multiple) and (isinstance(term, Pieces) or size == 1)):
        return None
    weights, target = summand.weights * size / scale, (0.0 - summand.argument.constant) / size
    is_margin = bool(np.all(target == 1))
    if term.is_constraint:
        is_hard_margin = term == NOT_NEGATIVE and is_margin and signs.min() < signs.max()
        return Fit(AT_LEAST_ONE, np.ones(len(signs)), rows, E, signs) if is_hard_margin else None
    # ℓ(k·v) = k·ℓ′(v), where ℓ′ has a tube and a curvature that are k times less.
    if isinstance(term, Pieces):
        term = replace(term, corner=float(is_margin), tube=term.tube / size, curvature=term.curvature / size)
        target = target * (not is_margin)
    return Fit(term, weights, rows, E, None if signs.min() > 0 else signs, target if target.any() else 0.0)
