"""Every loss, penalty and kind of constraint on a tuned engine, against a statement of its own in CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import novikov_opt as no
from novikov_opt.solvers.registry import solved
from novikov_opt.terms.norms import Ball, Norms
from novikov_opt.terms.piecewise import Pieces

DATA = no.generate.blobs(40, 6, distance=1.5)
GROUPS = [[0, 1], [2, 3, 4], [5]]
LOSSES = {
    "hinge": (no.Hinge(), lambda m: cp.pos(1 - m)),
    "squared hinge": (no.SquaredHinge(), lambda m: cp.pos(1 - m) ** 2),
    "huber": (no.HuberHinge(0.5), lambda m: cp.huber(cp.pos(1 - m), 0.5)),
    "pinball": (no.Pinball(0.5), lambda m: cp.maximum(1 - m, (m - 1) / 2)),
    "least squares": (no.LeastSquares(), lambda m: (1 - m) ** 2),
    "logistic": (no.Logistic(), lambda m: cp.logistic(-m)),
}
M = np.eye(6) + np.outer(np.arange(6), np.arange(6)) / 8


class Largest(no.ProximalPenalty):
    def value(self, a):
        return np.abs(a).max()

    def proximal(self, a, step):
        level = max(0, ((np.cumsum(np.sort(np.abs(a))[::-1]) - step) / np.arange(1, len(a) + 1)).max())
        return np.clip(a, -level, level)

    def conjugate(self, s):
        return 0 if np.abs(s).sum() <= 1 else np.inf


class Cubes(no.ProximalPenalty):
    def value(self, a):
        return (np.abs(a) ** 3).sum() / 3

    def proximal(self, a, step):
        return 2 * a / (1 + np.sqrt(1 + 4 * step * np.abs(a)))

    def conjugate(self, s):
        return (np.abs(s) ** 1.5).sum() / 1.5


PENALTIES = {
    "ridge": (no.Ridge(), lambda a: cp.sum_squares(a) / 2),
    "matrix": (no.Quadratic(M), lambda a: cp.quad_form(a, M) / 2),
    "smooth": (no.Ridge() + no.Smoothness(), lambda a: (cp.sum_squares(a) + cp.sum_squares(cp.diff(a))) / 2),
    "L1": (3 * no.L1(), lambda a: 3 * cp.norm1(a)),
    "fused": (no.L1() + no.TotalVariation(), lambda a: cp.norm1(a) + cp.norm1(cp.diff(a))),
    "groups": (4 * no.GroupLasso(GROUPS), lambda a: 4 * sum(cp.norm(a[group]) for group in GROUPS)),
    "own norm": (5 * Largest(), lambda a: 5 * cp.norm_inf(a)),
    "own powers": (Cubes(), lambda a: cp.sum(cp.abs(a) ** 3) / 3),
}
CONSTRAINTS = {
    "none": None,
    "bounds": lambda a, b: [a >= 0, a <= 0.2],
    "linear": lambda a, b: [cp.sum(a) == 0.5, a[0] + b <= 0.1],
    "ball": lambda a, b: [cp.norm(a) <= 0.3],
    "diamond": lambda a, b: [cp.norm(a, 1) <= 0.5],
}


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_each_combination_is_proved_by_a_tuned_route(loss, penalty, constraint):
    a, b, rules = cp.Variable(6), cp.Variable(), CONSTRAINTS[constraint]
    total = PENALTIES[penalty][1](a) + cp.sum(LOSSES[loss][1](cp.multiply(DATA.signs, DATA.X @ a + b)))
    optimum = cp.Problem(cp.Minimize(total), rules(a, b) if rules else []).solve("CLARABEL")
    model = no.SVM(DATA, loss=LOSSES[loss][0], penalty=PENALTIES[penalty][0], constraints=rules)
    for solver, route in (("auto", route_for(loss, penalty, constraint)), ("proximal", "proximal")):
        solution = no.solve(model, solver)
        assert (solution.status, solution.routes) == ("optimal", (route,))
        assert solution.objective == pytest.approx(optimum, rel=2e-6)
        if constraint == "bounds":
            assert solution.coef.min() >= 0 and solution.coef.max() <= 0.2
        if penalty in ("L1", "groups") and constraint != "linear":
            assert np.array_equal(solution.coef == 0, np.abs(a.value) < 1e-6)


def route_for(loss, penalty, constraint):
    is_quadratic = penalty in ("ridge", "matrix", "smooth")
    if constraint == "none" and is_quadratic and loss != "logistic":
        return "pivots"
    if constraint == "none" and (is_quadratic or penalty == "L1") and loss not in ("hinge", "pinball"):
        return "smooth-newton"
    is_piecewise = (is_quadratic or penalty in ("L1", "fused")) and loss != "logistic"
    is_piecewise &= constraint != "linear" or loss in ("hinge", "pinball")
    return "interior" if is_piecewise and constraint not in ("ball", "diamond") else "proximal"


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("conjugate", lambda self, s: 0 if np.abs(s).sum() <= 0.5 else np.inf, "one convex function"),
        ("value", lambda self, a: 2 * np.abs(a).max(), "one convex function"),
        ("proximal", lambda self, a, step: a[1:], "6 finite numbers"),
    ],
)
def test_a_penalty_whose_methods_disagree_is_refused(method, wrong, message):
    with pytest.raises(ValueError, match=message):
        no.SVM(DATA, penalty=type("Wrong", (Largest,), {method: wrong})())


@given(st.integers(0, 10**6))
def test_a_penalty_by_its_proximal_map_is_solved_like_the_same_norm_in_cvxpy(seed):
    data = no.generate.blobs(100, 4 + seed % 20, seed=seed)
    own, read = (
        no.solve(no.SVM(data, penalty=5 * term)) for term in (Largest(), no.CustomPenalty(cp.norm_inf))
    )
    assert (own.status, read.status, own.objective) == (
        "optimal",
        "optimal",
        pytest.approx(read.objective, rel=2e-6),
    )


def wide_sparse():
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((250, 900)) * (rng.random((250, 900)) < 2 / np.arange(3, 903) ** 0.7))
    return no.Dataset(X, X @ rng.normal(size=900) + rng.normal(size=250) > 0)


@pytest.mark.parametrize("loss", [no.Hinge(), no.Logistic(), no.SquaredHinge()], ids=repr)
@pytest.mark.parametrize(
    "terms",
    [
        {"penalty": no.Ridge() + no.Smoothness()},
        {"penalty": no.Ridge() + no.L1()},
        {"penalty": no.L1() + no.TotalVariation()},
        {"penalty": no.GroupLasso(np.arange(900).reshape(-1, 3))},
        {"constraints": lambda a, b: [a >= 0, cp.sum(a) == 5]},
        {"constraints": lambda a, b: [cp.norm(a, 1) <= 5]},
    ],
    ids=["smooth", "elastic net", "fused", "groups", "simplex", "diamond"],
)
def test_every_engine_that_takes_wide_sparse_data_agrees_with_clarabel(loss, terms):
    model = no.SVM(wide_sparse(), loss=loss, **terms)
    optimum = model.to_cvxpy().solve("CLARABEL")
    for solver in {"proximal", "smooth-newton", "coordinate"} & set(no.solvers.available(model)):
        if solver != "coordinate" or not model.rules:
            solution = no.solve(model, solver)
            assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum, rel=2e-6))


@pytest.mark.parametrize(
    "loss", [no.EpsilonInsensitive(), no.Quantile(0.8), no.Huber(), no.SquaredError()], ids=repr
)
def test_a_regression_takes_groups(loss):
    data = DATA.replace(y=100 + 10 * DATA.X[:, 0] + np.sin(np.arange(40)))
    model = no.Regression(data, loss=loss, penalty=20 * no.GroupLasso(GROUPS))
    solution = no.solve(model)
    assert (solution.status, solution.routes) == ("optimal", ("proximal",))
    assert solution.objective == pytest.approx(no.solve(model, "clarabel").objective, rel=2e-6)


@pytest.mark.parametrize("to_layout", [np.asarray, sparse.csr_array])
def test_a_working_set_finds_scikit_learns_coefficients_and_their_exact_zeros(to_layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1500)) * (rng.random((300, 1500)) < 0.05)
    y = X[:, :200].sum(1) > 0
    peer = LogisticRegression(
        alpha=1 / 2, l1_ratio=1, solver="newton-cd", fit_intercept=False, tol=1e-9, max_iter=10**5
    )
    expected = peer.fit(X, y).coef_[0]
    model = no.SVM(no.Dataset(to_layout(X), y), 2, loss=no.Logistic(), penalty=no.L1(), intercept=False)
    solution = no.solve(model, tol=1e-9)
    assert (solution.status, solution.routes) == ("optimal", ("smooth-newton",))
    assert solution.coef == pytest.approx(expected, abs=1e-4)
    assert np.array_equal(solution.coef == 0, expected == 0) and 100 < np.count_nonzero(expected) < 300


@pytest.mark.parametrize("intercept", [True, False])
def test_kernel_logistic_agrees_with_the_linear_model_on_the_kernels_features(intercept):
    kernel, data = no.Polynomial(2, 0.3, 1), DATA.replace(weights=np.arange(40) % 3)
    listed = no.SVM(data.replace(X=kernel.features(data.X)), 5, loss=no.Logistic(), intercept=intercept)
    model = no.SVM(data, 5, loss=no.Logistic(), kernel=kernel, intercept=intercept)
    for megabytes in (2000, 0):  # with the matrix held, and without
        solution = solved(model, cache_mb=megabytes)
        assert (solution.status, solution.routes) == ("optimal", ("proximal",))
        assert solution.objective == pytest.approx(no.solve(listed).objective, rel=2e-6)


TERMS = [Pieces(-0.5, 1.0, 1.0, 0.2, 0.3), Norms(np.array([0, 0, 0, 1, 1])), Ball(2, 0.7), Ball(1, 0.7)]


@given(st.sampled_from(TERMS), st.integers(0, 10**6))
def test_a_proximal_map_has_the_derivative_that_it_states(term, seed):
    rng = np.random.default_rng(seed)
    (p, move), step = rng.normal(size=(2, 5)), term.evened(rng.uniform(0.5, 2, 5))
    weights = rng.uniform(0.5, 2, 2 if isinstance(term, Norms) else 5)
    (here, derivative), (there, _) = (term.proximal(point, step, weights) for point in (p, p + 1e-8 * move))
    _, u, group, sign, _ = derivative
    ranked = 0 if u is None else sign * u * np.bincount(group, u * move)[group]
    assert (there - here) / 1e-8 == pytest.approx(derivative.diagonal * move + ranked, abs=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
def test_logistic_regression_on_text_agrees_with_scikit_learn(intercept):
    X = sparse.random_array((2000, 3000), density=0.005, format="csr", rng=0) / 3
    y = X @ np.random.default_rng(0).normal(size=3000) > 0.1
    peer = LogisticRegression(fit_intercept=intercept, solver="newton-cg", tol=1e-10).fit(
        sparse.csr_matrix(X), y
    )
    solution = no.solve(no.SVM(no.Dataset(X, y), loss=no.Logistic(), intercept=intercept))
    assert (solution.status, solution.routes) == ("optimal", ("smooth-newton",)) and solution.iterations <= 2
    assert solution.coef == pytest.approx(peer.coef_[0], abs=5e-3)
