"""From a user's CVXPY expressions to the blocks of a `Composite`.

What is recognised gets a term whose dual is known. The rest stays a term of the user's own.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.terms.norms import Ball
from novikov_opt.terms.own import Function, OwnConstraint, OwnFunction, convex_expression
from novikov_opt.terms.piecewise import NOT_NEGATIVE, ZERO
from novikov_opt.terms.term import Term

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression, Variable

Rules: TypeAlias = Callable[["Expression", "Expression"], "Constraint | Sequence[Constraint]"]


class Affine(NamedTuple):
    """A·a + E·free + constant, with the entries in column-major order."""

    A: Matrix
    E: Array
    constant: Array


class Rule(NamedTuple):
    """One of a user's constraints: its block, its text, and its multiplier in CVXPY's terms from the block's."""

    block: Block | None
    text: str
    multiplier: Callable[[Array], Array]


def read_penalty(function: Function, name: str, weight: float, size: int) -> Block | Array:
    """A penalty's block, or if it is linear, its vector."""
    import cvxpy as cp

    a = cp.Variable(size, name="a")
    expression = convex_expression(function, a, f"the penalty {name!r}")
    if not expression.is_scalar():
        raise ValueError(f"the penalty {name!r} must be a scalar, not of shape {expression.shape}")
    if (linear := _affine(expression, a, None)) is not None and not linear.constant.any():
        return weight * linear.A.toarray()[0]
    return Block(OwnFunction(function), np.array([weight]), sparse.eye_array(size, format="csr"))


def read_constraints(constraints: Rules, size: int, intercept: bool) -> list[Rule]:
    """The constraints on a and b. The intercept is the first free variable, and the only one."""
    import cvxpy as cp

    a, b = cp.Variable(size, name="a"), cp.Variable(name="b") if intercept else None
    rules = []
    for number, rule in enumerate(_checked(constraints, a, cp.Constant(0.0) if b is None else b)):
        rules.append(_recognised(rule, a, b) or _own(constraints, number, rule, size, intercept))
    return rules


def _checked(constraints: Rules, a: "Expression", b: "Expression") -> "list[Constraint]":
    """The user's constraints, each refused by its number unless it is convex."""
    import cvxpy as cp

    if not callable(constraints):
        raise TypeError("constraints is a function of a and b, such as lambda a, b: [a >= 0]")
    given = constraints(a, b)
    rules = list(given) if isinstance(given, list | tuple) else [given]
    for number, rule in enumerate(rules):
        if not isinstance(rule, cp.Constraint):
            raise TypeError(f"constraint {number} is no CVXPY constraint, but {type(rule).__name__}")
        if not rule.is_dcp():
            raise ValueError(f"constraint {number} is not convex by CVXPY's rules: {rule}")
        if {variable.id for variable in rule.variables()} - {
            own.id for own in (*a.variables(), *b.variables())
        }:
            raise ValueError(f"constraint {number} may use no variables but a and b")
        if rule.parameters():
            raise ValueError(
                f"constraint {number} holds a Parameter, but a model is fixed; use `path` to vary it"
            )
    return rules


def _own(constraints: Rules, number: int, rule: "Constraint", size: int, intercept: bool) -> Rule:
    import cvxpy as cp

    def on(z: "Expression") -> "Constraint":
        return _checked(constraints, z[:size], z[size] if intercept else cp.Constant(0.0))[number]

    A, E = (
        sparse.eye_array(size + intercept, size, format="csr"),
        np.eye(size + 1, 1, -size) if intercept else None,
    )
    return Rule(Block(OwnConstraint(on), np.ones(1), A, E), str(rule), lambda multiplier: multiplier)


def _recognised(rule: "Constraint", a: "Variable", b: "Variable | None") -> Rule | None:
    """A linear equality or inequality, one that unfolds into some, or a limit on a norm of an affine expression."""
    import cvxpy as cp

    is_equality = isinstance(rule, cp.constraints.Equality | cp.Zero)
    if isinstance(rule, cp.constraints.Equality | cp.constraints.Inequality):
        left, right = rule.args
    elif isinstance(rule, cp.NonNeg | cp.Zero):
        left, right = (*rule.args, cp.Constant(0.0))[:: 1 if is_equality else -1]
    else:
        return None
    if (linear := _affine(right - left, a, b)) is not None:
        return _entries(ZERO if is_equality else NOT_NEGATIVE, linear, rule)
    if is_equality:
        return None
    if isinstance(left, cp.abs) or (left.is_scalar() and isinstance(left, cp.atoms.norm_inf)):
        slacks = [right - left.args[0], right + left.args[0]]
    elif left.is_scalar() and isinstance(left, cp.max):
        slacks = [right - left.args[0]]
    elif right.is_scalar() and isinstance(right, cp.min):
        slacks = [right.args[0] - left]
    else:
        return _ball(rule, left, right, a, b)
    if rule.size not in (1, slacks[0].size) or (rule.size > 1 and not isinstance(left, cp.abs)):
        return None
    linear = _affine(cp.hstack([cp.vec(slack, order="F") for slack in slacks]), a, b)
    return linear and _entries(NOT_NEGATIVE, linear, rule)


def _ball(
    rule: "Constraint", left: "Expression", right: "Expression", a: "Variable", b: "Variable | None"
) -> Rule | None:
    """A constant limit on the 1-norm, the 2-norm or the sum of squares of an affine expression."""
    import cvxpy as cp

    is_square = isinstance(left, cp.quad_over_lin) and left.args[1].is_constant() and left.args[1].value == 1
    is_norm = isinstance(left, cp.atoms.norm1) or (isinstance(left, cp.atoms.Pnorm) and left.p == 2)
    if not ((is_square or is_norm) and rule.size == 1 and right.is_constant()):
        return None
    if (inner := _affine(left.args[0], a, b)) is None or not 0 <= (
        limit := np.asarray(right.value).item()
    ) < np.inf:
        return None
    ball = Ball(1 if isinstance(left, cp.atoms.norm1) else 2, limit**0.5 if is_square else limit)
    slope = 2 * ball.radius if is_square else 1.0  # of the left side, by the norm
    return Rule(
        _block(ball if limit else ZERO, inner),
        str(rule),
        lambda multipliers: np.array(ball.dual_norm(multipliers) / slope if slope else np.inf),
    )


def _entries(term: Term, linear: Affine, rule: "Constraint") -> Rule:
    """A constraint on each entry, or several on each, whose multipliers add up. An infinite limit is left out."""
    kept, shape, size = np.flatnonzero(linear.constant < np.inf), rule.shape, rule.size
    if not np.isfinite(linear.constant[kept]).all() or (term == ZERO and len(kept) < size):
        raise ValueError(f"the constraint {rule} holds a limit that no number can meet")
    block = _block(term, Affine(linear.A[kept], linear.E[kept], linear.constant[kept])) if len(kept) else None
    return Rule(block, str(rule), lambda own: np.bincount(kept % size, own, size).reshape(shape, order="F"))


def _block(term: Term, linear: Affine) -> Block:
    E = linear.E if linear.E.any() else None
    return Block(term, np.ones(len(linear.constant)), linear.A, E, 0.0 - linear.constant)


def _affine(expression: "Expression", a: "Variable", b: "Variable | None") -> Affine | None:
    """An affine expression's matrices, or None for any other expression."""
    if not (expression.is_affine() and expression.is_real()):
        return None
    variables = [a] if b is None else [a, b]
    for variable in variables:
        variable.value = np.zeros(variable.shape)
    with np.errstate(invalid="ignore"):
        constant, gradients = np.ravel(expression.value, order="F").astype(float), expression.grad
    if any(gradient is None for gradient in gradients.values()):  # CVXPY has none for a**1 at zero
        return None
    parts = [
        sparse.csr_array(np.atleast_2d(gradient) if np.isscalar(gradient) else gradient).T.tocsr()
        if (gradient := gradients.get(variable)) is not None
        else sparse.csr_array((len(constant), variable.size))
        for variable in variables
    ]
    A, E = parts[0].astype(float), np.empty((len(constant), 0)) if b is None else parts[1].toarray()
    if not (np.isfinite(A.data).all() and np.isfinite(E).all()) or np.isnan(constant).any():
        raise ValueError(f"{expression} holds a coefficient that is not a finite number")
    A.eliminate_zeros()
    A.sort_indices()
    return Affine(A, E, constant)
