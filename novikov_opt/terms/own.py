"""Terms that a user writes in CVXPY. Their values are known, but not their duals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.numerics.rounding import Rounded
from novikov_opt.terms.term import Term, Written

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Variable

Function = Callable[["Expression"], "Expression"]
Rules = Callable[["Expression", "Expression"], "Constraint | Sequence[Constraint]"]


def convex_expression(function: Function, variable: Variable, name: str) -> Expression:
    """A user's function of `variable`, refused by name unless CVXPY's rules prove it convex."""
    import cvxpy as cp

    expression = function(variable)
    if not isinstance(expression, cp.Expression):
        raise TypeError(f"{name} must return a CVXPY expression, not {type(expression).__name__}")
    if not expression.is_convex():
        raise ValueError(f"{name} is not convex by CVXPY's rules: {expression}")
    if expression.parameters():
        raise ValueError(f"{name} holds a Parameter, but a model is fixed; use `path` to vary it")
    return expression


def evaluate(function: Function, point: Array) -> Array:
    """The value of a user's convex function, which is ∞ outside its domain."""
    import cvxpy as cp

    expression = function(cp.Variable(point.shape, value=point))
    with np.errstate(all="ignore"):
        inside = all(np.max(rule.violation()) <= 0 for rule in expression.domain)
        values = np.asarray(expression.value, float)
    return np.where(np.isnan(values) | (not inside), np.inf, values)


def violation(rule: Constraint, reach: float) -> float:
    """The most by which a constraint is broken, or its domain left, as a share of the size of its sides.

    Where a side is zero, the size is at least `reach`.
    """
    with np.errstate(all="ignore"):
        sizes = [np.abs(np.nan_to_num(dense(side.value), posinf=0, neginf=0)).max() for side in rule.args]
        size = max(sizes) if len(sizes) > 1 and all(sizes) else max(*sizes, reach)
        broken = [rule, *(limit for side in rule.args for limit in side.domain)]
        worst = np.max([np.abs(own.residual).max() for own in broken])
        return float(np.nan_to_num(worst / (size or 1.0), nan=np.inf))


@dataclass(frozen=True)
class OwnFunction(Term):
    """w·function(v), for a convex scalar function."""

    function: Function
    has_dual = False

    def total(self, v: Rounded, weights: Array) -> float:
        return float(weights[0] * evaluate(self.function, v.value).item())

    def primal_form(self, v: Expression, weights: Array) -> Written:
        return Written(weights[0] * self.function(v), [])


@dataclass(frozen=True)
class OwnConstraint(Term):
    """The convex constraint that `rule` makes of v."""

    rule: Callable[[Expression], Constraint]
    has_dual = False
    is_constraint = True

    def total(self, v: Rounded, weights: Array) -> float:
        return 0.0 if self.violation(v.value) <= 0 else np.inf

    def violation(self, v: Array) -> float:
        """The most by which v breaks it."""
        import cvxpy as cp

        return violation(self.rule(cp.Variable(v.shape, value=v)), float(np.abs(v).max()))

    def primal_form(self, v: Expression, weights: Array) -> Written:
        return Written(0.0, [self.rule(v)])
