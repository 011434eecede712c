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
from novikov_opt.terms.piecewise import NOT_NEGATIVE, ZERO, Pieces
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
    """A linear equality or inequality, or a limit on absolute values or on a norm of an affine expression."""
    import cvxpy as cp

    is_equality = isinstance(rule, cp.constraints.Equality)
    if not (is_equality or isinstance(rule, cp.constraints.Inequality)):
        return None
    left, right = rule.args
    if (linear := _affine(right - left, a, b)) is not None:
        return _entries(ZERO if is_equality else NOT_NEGATIVE, linear, rule, lambda multipliers: multipliers)
    if is_equality or not right.is_constant() or len(limits := np.unique(right.value)) > 1:
        return None
    if (inner := _affine(left.args[0], a, b)) is None or not 0 <= (limit := float(limits[0])) < np.inf:
        return None
    within = Pieces(-np.inf, np.inf, tube=limit)
    if isinstance(left, cp.abs):
        return _entries(within, inner, rule, np.abs) if left.shape == rule.shape else None
    if not (left.is_scalar() and rule.size == 1):
        return None
    if isinstance(left, cp.atoms.norm_inf):
        return Rule(_block(within, inner), str(rule), lambda multipliers: np.abs(multipliers).sum())
    if isinstance(left, cp.atoms.norm1) or (isinstance(left, cp.atoms.Pnorm) and left.p == 2):
        ball = Ball(1 if isinstance(left, cp.atoms.norm1) else 2, limit)
        return Rule(_block(ball, inner), str(rule), lambda multipliers: np.array(ball.dual_norm(multipliers)))
    if (
        isinstance(left, cp.quad_over_lin)
        and left.args[1].is_constant()
        and left.args[1].value == 1
        and limit
    ):
        ball = Ball(2, limit**0.5)
        return Rule(_block(ball, inner), str(rule), lambda m: np.array(ball.dual_norm(m) / (2 * ball.radius)))
    return None


def _entries(term: Term, linear: Affine, rule: "Constraint", price: Callable[[Array], Array]) -> Rule:
    """A constraint on each entry. An entry whose limit is infinite constrains nothing, and is left out."""
    kept, shape = np.flatnonzero(linear.constant < np.inf), rule.shape
    if not np.isfinite(linear.constant[kept]).all() or (term != NOT_NEGATIVE and len(kept) < rule.size):
        raise ValueError(f"the constraint {rule} holds a limit that no number can meet")

    def multiplier(multipliers: Array) -> Array:
        return np.bincount(kept, price(multipliers), len(linear.constant)).reshape(shape, order="F")

    block = _block(term, Affine(linear.A[kept], linear.E[kept], linear.constant[kept])) if len(kept) else None
    return Rule(block, str(rule), multiplier)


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
