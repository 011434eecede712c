"""A `Composite` and its dual as CVXPY problems, each with the way back from its solved variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from novikov_opt.composite.form import Composite, Point, Square
from novikov_opt.composite.quadratic import QuadraticForm
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.factor import gram_of
from novikov_opt.terms.term import Written

if TYPE_CHECKING:
    from cvxpy import Expression, Problem


class Form[P](NamedTuple):
    """A CVXPY problem, and the function that reads a point from it once it is solved."""

    problem: Problem
    read: Callable[[], P]


def gram(composite: Composite) -> Array:
    """XQ⁻¹Xᵀ or the kernel's matrix, on the rows that have weight."""
    space, live = composite.space, composite.fit.rows
    if isinstance(space, KernelSpace):
        return space.gram()[live][:, live]
    return gram_of(composite.live_rows(), composite.quadratic.matrix, composite.quadratic.solve)


def primal_form(composite: Composite, names: Sequence[str]) -> Form[Point]:
    """`names` are those of the free variables."""
    import cvxpy as cp

    space, fit, X = composite.space, composite.fit, composite.live_rows()
    a, free = cp.Variable(X.shape[1], name="a"), [cp.Variable(name=name) for name in names]

    def argument(values: Expression, E: Array | None) -> Expression:
        return values if E is None else sum((E[:, k] * variable for k, variable in enumerate(free)), values)

    # In a kernel's space, a holds coordinates, and the other terms take the scores.
    seen = space.rows @ a if isinstance(space, KernelSpace) and not composite.is_plain else a
    scores = argument(X @ a, np.array(fit.E))
    scores = scores if fit.signs is None else cp.multiply(fit.signs, scores)
    terms = [fit.term.primal_form(_less(scores, fit.target), fit.weights)]
    for block in composite.blocks:
        v = _less(argument(block.A @ seen, block.E), block.target)
        terms.append(
            Written(0.0, []) if isinstance(block, Square) else block.term.primal_form(v, block.weights)
        )
    total = _quadratic(composite.quadratic, a) if isinstance(space, FeatureSpace) else cp.sum_squares(a) / 2
    total += sum(cost * variable for cost, variable in zip(composite.cost, free, strict=True) if cost)
    total += sum(term.objective for term in terms) + (0 if composite.tilt is None else composite.tilt @ seen)

    def read() -> Point:
        duals, coef = tuple(rules[0].dual_value if rules else None for _, rules in terms), a.value
        if coef is not None and isinstance(space, KernelSpace):  # the multipliers give a shorter expansion
            known = composite.has_dual and duals[0] is not None and composite.is_plain
            coef = None if known else space.expansion_of(coef)
        values = None if a.value is None else np.array([variable.value for variable in free], float)
        return Point(coef, values, duals)

    return Form(cp.Problem(cp.Minimize(total), [rule for term in terms for rule in term.constraints]), read)


def dual_form(composite: Composite, on_gram: bool) -> Form[Point]:
    """With the Gram matrix, or else with the sum Σₖ Aₖᵀλₖ − q = Qp as a constraint."""
    import cvxpy as cp

    fit, space = composite.fit, composite.space
    multipliers = cp.Variable(len(fit.weights), name="lambda")
    duals = [
        None if isinstance(block, Square) else cp.Variable(block.A.shape[0], name="s")
        for block in composite.blocks
    ]
    blocks = [(block, s) for block, s in zip(composite.blocks, duals, strict=True) if s is not None]
    total, rules = 0.0, list[cp.Constraint]()
    for part, s in zip(composite.parts, (multipliers, *duals), strict=True):
        if s is None:
            continue
        gain, domain = part.term.dual_form(s, part.weights)
        total, rules = total + gain + (part.target @ s if np.any(part.target) else 0), rules + domain
    alpha = multipliers if fit.signs is None else cp.multiply(fit.signs, multipliers)
    balance = None
    link = None
    if len(composite.cost):
        sums = sum((block.E.T @ s for block, s in blocks if block.E is not None), np.array(fit.E.T) @ alpha)
        rules.append(balance := sums == composite.cost)
    if on_gram:
        signs = fit.signed(np.ones(len(fit.weights)))
        total -= cp.quad_form(multipliers, cp.psd_wrap(gram(composite) * np.outer(signs, signs))) / 2
    elif isinstance(space, KernelSpace):
        loads = [block.A.T @ s for block, s in blocks] + ([] if composite.tilt is None else [-composite.tilt])
        total -= (
            cp.sum_squares(sum((space.rows.T @ load for load in loads), composite.live_rows().T @ alpha)) / 2
        )
    else:
        quadratic = composite.quadratic
        u = sum((block.A.T @ s for block, s in blocks), composite.live_rows().T @ alpha)
        if quadratic.diagonal.any() or quadratic.R is not None:
            p = cp.Variable(space.size, name="p")
            total -= _quadratic(quadratic, p)
            u -= cp.multiply(quadratic.diagonal, p) if quadratic.R is None else quadratic.matrix @ p
        rules.append(link := u == (0 if composite.tilt is None else composite.tilt))

    def read() -> Point:
        coef, free = (None if rule is None else rule.dual_value for rule in (link, balance))
        return Point(coef, free, tuple(None if s is None else s.value for s in (multipliers, *duals)))

    return Form(cp.Problem(cp.Maximize(total), rules), read)


def _less(values: Expression, target: Array | float) -> Expression:
    return values - target if np.any(target) else values


def _quadratic(form: QuadraticForm, a: Expression) -> Expression:
    import cvxpy as cp

    ridge = cp.sum(cp.multiply(form.diagonal, cp.square(a))) if form.diagonal.any() else cp.Constant(0.0)
    return (ridge if form.R is None else ridge + cp.quad_form(a, cp.psd_wrap(form.R.T @ form.R))) / 2
