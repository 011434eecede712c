"""A model's own loss, penalties and constraints, as more parts of its `Composite`.

What is recognised gets terms whose duals are known. The rest stays a term of the user's own. Variables that the
user brings are eliminated if they are slacks, and are otherwise more free variables.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from novikov_opt.composite.form import Block, Composite, Fit
from novikov_opt.composite.reading.affine import Affine, Linear, on_top
from novikov_opt.composite.reading.layout import Layout, Slot, merge
from novikov_opt.composite.reading.loss import fit_of
from novikov_opt.composite.reading.slacks import eliminate
from novikov_opt.composite.reading.summands import Found, Price, Reading, Summand
from novikov_opt.composite.reading.tree import Unrecognised, text_of
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.terms.losses import CustomLoss
from novikov_opt.terms.own import OwnConstraint, OwnFunction, Rules, convex_expression
from novikov_opt.terms.penalties import CustomPenalty
from novikov_opt.terms.piecewise import NOTHING
from novikov_opt.terms.term import Term


@dataclass(frozen=True, eq=False)
class Extension:
    """The whole problem is `composite` + `constant`. The user's own variables follow the model's free ones."""

    composite: Composite
    constant: float
    layout: Layout
    homes: dict[Summand, tuple[Block | Fit, Array | float]]
    backs: Sequence[Callable[[Found], None]]
    prices: Sequence[Price]
    texts: Sequence[str]  # of the constraints
    takes_intercept: bool  # whether a penalty or a constraint does, so that the rows may not be moved

    def multipliers(self, duals: Sequence[Array | None]) -> list[Array] | None:
        """That of each constraint, as CVXPY would give it."""
        given, found = dict(zip(self.composite.parts, duals, strict=True)), Found({}, {})
        for summand, (part, factor) in self.homes.items():
            if (own := given[part]) is not None:
                found.multipliers[summand] = factor * own if part.term.has_dual else own
            elif part.term.is_constraint:
                return None
        for back in reversed(self.backs):
            back(found)
        return [price(found) for price in self.prices]


def extended(
    composite: Composite, penalties: Sequence[tuple[float, CustomPenalty]], constraints: Rules | None
) -> Extension:
    """The composite's free variables are an intercept or nothing."""
    space, fit, reading = composite.space, composite.fit, Reading()
    a = cp.Variable(space.size, name="a")
    b = cp.Variable(name="b") if len(composite.cost) else cp.Constant(0.0)
    given = [a, *b.variables()]
    reading.tree.affine(a)
    margins = _read_loss(reading, composite) if isinstance(fit.term, CustomLoss) else None
    for weight, penalty in penalties:
        expression = convex_expression(penalty.function, a, f"the penalty {penalty.name!r}")
        if not expression.is_scalar():
            raise ValueError(
                f"the penalty {penalty.name!r} must be a scalar, not of shape {expression.shape}"
            )
        _add_objective(reading, weight * expression)
    rules = [] if constraints is None else _checked(constraints, a, b)
    prices = [_add_constraint(reading, rule) for rule in rules]

    leaves = reading.tree.leaves
    takes_intercept = id(b) in leaves
    reading.tree.affine(b)
    own = [
        leaf
        for leaf in leaves.values()
        if isinstance(leaf, cp.Variable) and not any(leaf is x for x in (*given, margins))
    ]
    for variable in own:
        try:
            reading.bound(variable)
        except Unrecognised as cause:
            raise ValueError(
                f"a model's own terms cannot take {cause}; state the whole problem in CVXPY"
            ) from None
    own = [variable for variable in own if not eliminate(reading, id(variable))]
    slots = [Slot(id(variable), variable.name(), variable.size) for variable in (*given, *own)]
    layout = Layout(slots[:1], slots[1:], isinstance(space, KernelSpace))
    if own:
        fit = replace(fit, E=np.pad(fit.E, ((0, 0), (0, sum(variable.size for variable in own)))))
    homes: dict[Summand, tuple[Block | Fit, Array | float]] = {}
    if margins is None and isinstance(fit.term, CustomLoss) and not isinstance(fit.rows, slice):
        fit = replace(fit, term=_on_live_rows(fit.term, fit.rows, len(space.data)))
    if margins is not None:
        fit = _onto_scores(reading, replace(composite, fit=fit), layout, margins, homes)
    merge(reading)
    diagonal, blocks, placed = layout.place(reading.summands)
    tilt, cost = layout.linear_parts(reading, 1.0)
    whole = Composite(space, composite.diagonal + diagonal, cost, fit, (*composite.blocks, *blocks), tilt)
    return Extension(
        whole,
        reading.constant,
        layout,
        homes | placed,
        reading.backs,
        prices,
        [*map(text_of, rules)],
        takes_intercept,
    )


def _read_loss(reading: Reading, composite: Composite) -> cp.Variable | None:
    """Add the loss as summands of a variable for all the rows' margins, unless it stays one term of the user's own."""
    fit, count = composite.fit, len(composite.space.data)
    assert isinstance(fit.term, CustomLoss)
    margins, weights = cp.Variable(count, name="m"), np.zeros(count)
    expression, weights[fit.rows] = fit.term.checked(margins), fit.weights
    if len(expression.variables()) > 1:
        _add_objective(reading, weights @ expression)
        return margins
    with suppress(Unrecognised), reading.all_or_nothing():
        reading.add(reading.tree.affine(expression), weights)
        return margins
    reading.tree.leaves.pop(id(margins), None)
    return None


def _on_live_rows(loss: CustomLoss, rows: Array, count: int) -> CustomLoss:
    """The loss is written for all the rows, so those with no weight borrow a margin."""
    source = np.bincount(rows, np.arange(len(rows)), count).astype(int)

    def function(margins: cp.Expression) -> cp.Expression:
        # As with any loss that has data for each row, margins of another length are a ValueError.
        return loss.function(cp.reshape(margins, len(rows), order="C")[source])[rows]

    return replace(loss, function=function)


def _onto_scores(
    reading: Reading,
    composite: Composite,
    layout: Layout,
    margins: cp.Variable,
    homes: dict[Summand, tuple[Block | Fit, Array | float]],
) -> Fit:
    """Put the function in place of the margins. The first summand on each margin alone is the term on the data."""
    fit, space, key = composite.fit, composite.space, id(margins)
    rows, count = np.arange(margins.size)[fit.rows], margins.size
    signs, target = np.ones(count), np.zeros(count)
    signs[rows], target[rows] = fit.signed(np.ones(len(rows))), fit.target
    X: Matrix = space.rows if isinstance(space, FeatureSpace) else None
    parts = {layout.coefficients[0].key: Linear(signs, X)}
    parts |= {layout.free[0].key: Linear(signs, np.ones((count, 1)))} if len(composite.cost) else {}
    scores, chosen = Affine(parts, -target), None
    if key in reading.linear:
        reading.add(scores, reading.linear.pop(key))
    for summand in [summand for summand in reading.summands if key in summand.argument.parts]:
        part, rest = summand.argument.parts[key], summand.argument.without(key)
        picked = part.picks()
        is_each = picked is not None and np.array_equal(picked[0], rows)
        moved = replace(
            summand,
            argument=rest
            + (scores.take(rows) * picked[1] if picked and is_each else scores.after(part.whole)),
        )
        reading.summands.remove(summand)
        if picked and is_each and not chosen and not summand.term.is_constraint:
            multiple = picked[1] * signs[rows]
            E = layout.columns(moved.argument) / np.where(multiple, multiple, 1.0)[:, None]
            if chosen := fit_of(moved, multiple, fit.rows, E):
                homes[summand] = chosen, 1 / abs(multiple[0])
                continue
        reading.summands.append(moved)
        reading.backs.append(_same_multipliers(summand, moved))
    return chosen or replace(fit, term=NOTHING)


def _same_multipliers(old: Summand, new: Summand) -> Callable[[Found], None]:
    def back(found: Found) -> None:
        if new in found.multipliers:
            found.multipliers[old] = found.multipliers[new]

    return back


def _add_objective(reading: Reading, expression: cp.Expression) -> None:
    try:
        with reading.all_or_nothing():
            reading.add(reading.tree.affine(expression), np.ones(1))
    except Unrecognised:
        _add_own(reading, OwnFunction, expression)


def _add_constraint(reading: Reading, rule: cp.Constraint) -> Price:
    try:
        with reading.all_or_nothing():
            return reading.constrain(rule)
    except Unrecognised:
        summand = _add_own(reading, OwnConstraint, rule)
        return lambda found: found.multipliers[summand]


def _add_own(reading: Reading, kind: Callable[..., Term], written: cp.Expression | cp.Constraint) -> Summand:
    """A term of the user's own, as a function of its variables' entries end to end."""
    variables = written.variables()
    ends = np.cumsum([0, *(variable.size for variable in variables)])

    def function(z: cp.Expression) -> cp.Expression | cp.Constraint:
        pieces = zip(variables, ends, ends[1:], strict=False)
        return written.tree_copy(
            {id(own): cp.reshape(z[start:end], own.shape, order="F") for own, start, end in pieces}
        )

    summand = Summand(
        kind(function), np.ones(1), on_top([reading.tree.affine(variable) for variable in variables])
    )
    reading.summands.append(summand)
    return summand


def _checked(constraints: Rules, a: cp.Expression, b: cp.Expression) -> list[cp.Constraint]:
    """The user's constraints, each refused by its number unless it is convex."""
    if not callable(constraints):
        raise TypeError("constraints is a function of a and b, such as lambda a, b: [a >= 0]")
    given = constraints(a, b)
    rules = list(given) if isinstance(given, list | tuple) else [given]
    for number, rule in enumerate(rules):
        if not isinstance(rule, cp.Constraint):
            raise TypeError(f"constraint {number} is no CVXPY constraint, but {type(rule).__name__}")
        if not rule.is_dcp():
            raise ValueError(f"constraint {number} is not convex by CVXPY's rules: {rule}")
        if rule.parameters():
            raise ValueError(
                f"constraint {number} holds a Parameter, but a model is fixed; use `path` to vary it"
            )
    return rules
