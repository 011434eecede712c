"""Random expression trees and problems, whose values, optima and multipliers must be CVXPY's own."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import novikov_opt as no
from novikov_opt.composite.reading.tree import Tree, flat

SEEDS = st.integers(0, 10**6)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def numbers(rng, shape):
    """Mostly plain numbers, but also zeros, signs and single constants."""
    values = rng.normal(size=shape).round(2)
    return pick(
        rng, [values, values, np.sign(values), values * (values > 0), np.full(shape, pick(rng, [-2.0, 1.0]))]
    )


def affine(rng, variables, depth):
    if not depth:
        return pick(rng, variables)
    e, order = affine(rng, variables, depth - 1), pick(rng, "CF")
    other, row = affine(rng, variables, rng.integers(depth)), cp.vec(e, order=order)
    layout = pick(rng, [np.asarray, sparse.csr_array])
    moves = [
        lambda: -e,
        lambda: pick(rng, [0, -1.5, 2]) * e,
        lambda: e / pick(rng, [-4, 0.5]),
        lambda: e + numbers(rng, e.shape),
        lambda: cp.multiply(numbers(rng, e.shape), e),
        lambda: e - cp.sum(other),
        lambda: e + cp.Parameter(value=0.7) * cp.mean(other),
        lambda: e.T,
        lambda: row[:: pick(rng, [-1, 2])],
        lambda: row[rng.integers(e.size, size=4)],
        lambda: cp.hstack([row, cp.vec(other, order=order)]),
        lambda: cp.vstack([row, 2 * row]),
        lambda: layout(numbers(rng, (5, e.size))) @ row,
        lambda: row @ layout(numbers(rng, (e.size, 3))),
        lambda: (
            cp.reshape(row, (e.size, 1), order=order) + cp.reshape(other, (1, other.size), order=order)[:, :2]
        ),
        lambda: cp.cumsum(row),
    ]
    if e.ndim == 2:
        moves += [
            lambda: layout(numbers(rng, (3, e.shape[0]))) @ e,
            lambda: e @ layout(numbers(rng, (e.shape[1], 2))),
            lambda: numbers(rng, e.shape[0]) @ e,
            lambda: e @ numbers(rng, e.shape[1]),
            lambda: cp.sum(e, axis=int(rng.integers(2)), keepdims=bool(rng.integers(2))),
            lambda: cp.reshape(e, e.shape[::-1], order=order),
            lambda: e[::-1, -1:],
            lambda: e[numbers(rng, e.shape) != 9],
            lambda: cp.multiply(numbers(rng, (e.shape[0], 1)), e),
            lambda: e + cp.sum(e, axis=0),
            lambda: cp.diag(e[: min(e.shape), : min(e.shape)]),
        ] * 2
    return pick(rng, moves)()


def convex(rng, e, on_scores=False):
    """A convex scalar function of e, which is never negative."""
    weights, row, axis = (
        np.abs(numbers(rng, e.shape)),
        cp.vec(e, order="F"),
        int(rng.integers(2)) if e.ndim == 2 else None,
    )
    root = rng.normal(size=(e.size, e.size))
    each = [
        lambda: cp.pos(1 - e),
        lambda: cp.neg(e),
        lambda: -cp.minimum(e, 0.5) + 0.5,
        lambda: cp.abs(e - 0.3),
        lambda: cp.maximum(0.3 * e, -0.7 * e),
        lambda: cp.maximum(e, 1 - 2 * e),
        lambda: cp.pos(cp.abs(e - 1) - 0.2),
        lambda: cp.square(e - 1),
        lambda: cp.square(cp.pos(1 - e)),
        lambda: cp.square(2 * cp.neg(e)),
        lambda: cp.square(cp.pos(cp.abs(e) - 0.1)),
        lambda: cp.huber(e - 1, 0.4),
        lambda: cp.huber(cp.pos(1 - e), 0.5),
        lambda: cp.logistic(e),
    ]
    whole = [
        lambda: cp.sum_squares(e),
        lambda: cp.sum_squares(cp.pos(e + 1)),
        lambda: cp.norm1(e),
        lambda: cp.square(cp.norm(row)),
        lambda: cp.quad_form(row, root @ root.T),
    ]
    if not on_scores:
        each += [lambda: cp.maximum(e, 0.5 - e, 0.3 * e + 0.4)]
        whole += [
            lambda: cp.norm(row - 1),
            lambda: cp.sum(cp.norm(e, 2, axis=axis)) if e.ndim else cp.abs(e),
            lambda: cp.norm(row, "inf"),
            lambda: cp.square(cp.norm1(row)),
            lambda: cp.square(cp.norm(row - 1, "inf")),
            lambda: cp.sum(cp.max(cp.pos(e), axis=axis)),
            lambda: cp.tv(e) if min(e.shape, default=1) > 1 else cp.norm1(e),
        ]
    return cp.sum(cp.multiply(weights, pick(rng, each)())) if rng.random() < 0.6 else pick(rng, whole)()


def constraint(rng, e, on_scores=False):
    """One that the variables' present values meet, most often with room."""
    v = e.value
    rules = [
        lambda: e <= v + 0.1,
        lambda: 2 * v - 0.1 <= 2 * e,
        lambda: cp.abs(e - v) <= 0.2,
        lambda: cp.max(e) <= np.max(v) + 0.1,
        lambda: cp.minimum(e, -e) >= -np.abs(v) - 0.1,
        lambda: cp.sum(cp.multiply(1 + np.arange(e.size).reshape(e.shape), e - v)) == 0,
        lambda: cp.NonNeg(e - v + 0.1),
    ]
    row = cp.vec(e - v, order="C")
    balls = [lambda: cp.norm(row) <= 0.3, lambda: 2 * cp.norm1(row) <= 1, lambda: cp.sum_squares(row) <= 0.2]
    return pick(rng, rules if on_scores else rules + balls)()


def draw(seed, has_kernel=False):
    """A feasible problem that is strictly convex in all but its intercept."""
    rng = np.random.default_rng(seed)
    X, signs = rng.normal(size=(12, 3)), np.resize([1.0, -1.0], 12)
    f = no.Function(X, no.RBF() if has_kernel else None, intercept=bool(rng.integers(3)))
    attributes = pick(rng, [{}, {}, {"nonneg": True}, {"bounds": [-0.5, 1.5]}])
    others = (
        []
        if has_kernel
        else [cp.Variable(shape, **attributes) for shape in pick(rng, [[], [()], [(2, 3)], [(4,), ()]])]
    )
    for variable in [*f.scores.variables(), *others]:
        variable.value = rng.random(variable.shape)
    leaves, margins = [f.scores, *others] + ([] if has_kernel else [f.coef]), cp.multiply(signs, f.scores)
    total = pick(rng, [0.5, 3]) * f.squared_norm + sum(cp.sum_squares(variable) for variable in others)
    rules = [
        constraint(rng, affine(rng, leaves, rng.integers(3)), has_kernel) for _ in range(rng.integers(3))
    ]
    if has_kernel and sum(isinstance(rule, cp.constraints.Equality) for rule in rules) > 1:
        rules.pop()  # equalities that depend on each other get no proof under a kernel
    slack, kind = cp.Variable(12, nonneg=bool(rng.integers(2))), rng.integers(4)
    if kind == 0:
        total, rules = (
            total + cp.sum(slack),
            [*rules, margins >= 1 - slack] + [slack >= 0] * (not slack.is_nonneg()),
        )
    elif kind == 1:
        total, rules = total + cp.sum_squares(slack), [*rules, (margins + 2 * slack)[::-1] >= 1]
    else:
        total += cp.sum(cp.pos(1 - pick(rng, [1, 2]) * margins))
    for _ in range(rng.integers(3)):
        total += pick(rng, [0, 0.5, 2]) * convex(rng, affine(rng, leaves, rng.integers(4)), has_kernel)
    total += pick(rng, [0, 0, 0.1]) * cp.mean(pick(rng, leaves)) + pick(rng, [0, 3])
    return cp.Problem(cp.Maximize(-total) if rng.random() < 0.3 else cp.Minimize(total), rules)


@given(SEEDS)
@settings(max_examples=300)
def test_an_affine_expression_has_cvxpys_value(seed):
    rng = np.random.default_rng(seed)
    variables = [cp.Variable(shape, value=rng.normal(size=shape)) for shape in [(), (3,), (2, 3), (4, 1)]]
    expression = affine(rng, variables, 5)
    read = Tree().affine(expression).at({id(variable): flat(variable.value) for variable in variables})
    assert read == pytest.approx(flat(expression.value), abs=1e-9)


def lagrangian_optimum(problem, prices):
    """With the right multipliers, the constraints can be priced instead of enforced."""
    total = problem.objective.expr * (-1 if isinstance(problem.objective, cp.Maximize) else 1)
    for rule, price in zip(problem.constraints, prices, strict=True):
        total += cp.sum(cp.multiply(price, -rule.expr if isinstance(rule, cp.NonNeg) else rule.expr))
    # Rounding leaves a slack's price a hair short, so the variables are kept near the optimum.
    near = [cp.abs(variable - variable.value) <= 1 for variable in problem.variables()]
    return cp.Problem(cp.Minimize(total), near).solve("CLARABEL", canon_backend="SCIPY")


def check(problem):
    model = no.from_cvxpy(problem)
    assert model.provable, model.cause
    solution = no.solve(model, tol=1e-7)
    assert solution.status == problem.status == "optimal"
    assert problem.objective.value == pytest.approx(solution.objective, rel=1e-9, abs=1e-9)
    assert max((np.max(rule.violation()) for rule in problem.constraints), default=0) < 1e-8
    prices = [rule.dual_value for rule in problem.constraints]
    try:
        optimum = problem.solve("CLARABEL", canon_backend="SCIPY")
    except NotImplementedError:  # CVXPY itself fails on some atoms of a zero multiple
        return
    assert [np.squeeze(price).shape for price in prices] == [
        np.squeeze(rule.dual_value).shape for rule in problem.constraints
    ]
    assert solution.objective == pytest.approx(optimum, rel=2e-6, abs=1e-6)
    assert solution.certificate.lower - 1e-6 <= optimum <= solution.certificate.upper + 1e-6
    assert model.sense * lagrangian_optimum(problem, prices) == pytest.approx(optimum, rel=1e-5, abs=1e-5)
    assert model.dual().to_cvxpy().solve("CLARABEL") == pytest.approx(optimum, rel=1e-5, abs=1e-5)
    assert "imise" in str(model) and "imise" in model.dual()._repr_latex_()


@pytest.mark.parametrize("has_kernel", [False, True])
@given(SEEDS)
@settings(max_examples=40)
def test_a_random_problem_has_cvxpys_optimum_and_multipliers(has_kernel, seed):
    check(draw(seed, has_kernel))
