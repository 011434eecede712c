"""The SVM's primal and dual as CVXPY problems."""

from typing import TYPE_CHECKING, Any

import numpy as np

from novikov_opt.models.base import Candidate, Form
from novikov_opt.models.conic import checked_constraints
from novikov_opt.models.spaces import FeatureSpace

if TYPE_CHECKING:
    from novikov_opt.models.svm import SVM


def scattered(values: Any, rows: Any, count: int) -> Any:
    """Values of the rows that have weight, with zeros for the rest."""
    if values is None:
        return None
    whole = np.zeros(count)
    whole[rows] = values
    return whole


def primal_form(model: "SVM") -> Form:
    import cvxpy as cp

    space, live, count = model.space, model.live, len(model.data)
    X = space.rows
    a = cp.Variable(X.shape[1], name="a")
    moved = isinstance(space, FeatureSpace) and space.centre.any()
    b = cp.Variable(name="score_at_centre" if moved else "b") if model.intercept else cp.Constant(0.0)
    total, splits = (
        space.regulariser.expression(a) if isinstance(space, FeatureSpace) else (cp.sum_squares(a) / 2, [])
    )
    margins = cp.multiply(model.data.signs[live], X[live] @ a + b)
    if isinstance(space, FeatureSpace) and moved:
        b = b - space.centre @ a
    if model.hard:
        rules = [margins >= 1]
    else:
        losses, rules = model.loss.epigraph(margins)
        total = total + model.costs[live] @ losses
    own = checked_constraints(model.constraints, a, b) if model.constraints else []

    def read() -> Candidate:
        coef = a.value
        if coef is not None and not isinstance(space, FeatureSpace):
            coef = np.linalg.lstsq(X.T, coef)[0] if model.needs_conic or rules[0].dual_value is None else None
        return Candidate(
            coef=coef,
            intercept=b.value if model.needs_conic else None,
            multipliers=scattered(rules[0].dual_value, live, count),
            shares=splits[0].dual_value if splits else None,
            details={"constraint_multipliers": [rule.dual_value for rule in own]} if own else {},
        )

    return Form(cp.Problem(cp.Minimize(total), [*rules, *splits, *own]), read)


def dual_form(model: "SVM", form: str) -> Form:
    import cvxpy as cp

    space, live, loss = model.space, model.live, model.loss
    signs, costs = model.data.signs[live], model.costs[live]
    multipliers = cp.Variable(len(signs), name="lambda")
    signed = cp.multiply(signs, multipliers)
    rules = [multipliers >= (loss.lower * costs if loss.lower else 0)]
    if not model.hard and loss.upper < np.inf:
        rules.append(multipliers <= loss.upper * costs)
    if model.intercept:
        rules.append(cp.sum(signed) == 0)
    total = (
        cp.sum(multipliers)
        if model.hard
        else costs @ loss.dual_expression(cp.multiply(1 / costs, multipliers))
    )

    shares = link = None
    if form == "gram":
        total -= (
            cp.quad_form(multipliers, cp.psd_wrap(space.gram()[live][:, live] * np.outer(signs, signs))) / 2
        )
    elif not isinstance(space, FeatureSpace):
        total -= cp.sum_squares(space.rows[live].T @ signed) / 2
    else:
        terms, left = space.regulariser, space.rows[live].T @ signed
        if terms.diagonal.any() or terms.R is not None:
            p = cp.Variable(space.size, name="p")
            total -= terms.quadratic_expression(p)
            left -= cp.multiply(terms.Q, p) if terms.R is None else terms.Q @ p
        if terms.D is not None:
            shares = cp.Variable(len(terms.piece), name="s")
            left -= terms.D.T @ shares
            rules.append(terms.norm_expressions(shares) <= terms.radius)
        rules.append(link := left == 0)

    def read() -> Candidate:
        return Candidate(
            coef=None if link is None else link.dual_value,
            multipliers=scattered(multipliers.value, live, len(model.data)),
            shares=None if shares is None else shares.value,
        )

    return Form(cp.Problem(cp.Maximize(total), rules), read)
