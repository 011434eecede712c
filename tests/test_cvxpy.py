"""CVXPY problems as models: what is recognised, what is left to a library, and what the variables get back."""

import pickle
import tracemalloc

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import novikov_opt as no

DATA = no.generate.blobs(80, 4, distance=2)
X, G = DATA.X, DATA.signs
PLAIN = no.solve(no.SVM(DATA))


def svm(X=X, C=1.0):
    a, b = cp.Variable(X.shape[1], name="a"), cp.Variable(name="b")
    return cp.Problem(cp.Minimize(cp.sum_squares(a) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(G, X @ a + b)))))


def spellings():
    a, b, slack = cp.Variable(4), cp.Variable(), cp.Variable(80)
    ridge, scores = cp.sum_squares(a) / 2, X @ a + b
    yield cp.norm(a) ** 2 / 2 + cp.norm1(cp.neg(cp.multiply(G, scores) - 1)), []
    yield cp.quad_form(a, np.eye(4)) / 2 + cp.sum(cp.maximum(0, 1 - (G[:, None] * X) @ a - G * b)), []
    yield ridge + cp.sum(cp.pos(1 - scores[G > 0])) + cp.sum(cp.pos(1 + X[G < 0] @ a + b)), []
    yield ridge + cp.sum(cp.pos(1 - np.diag(G) @ (a @ X.T - b))), []
    yield ridge + cp.sum(cp.pos(3 - 3 * cp.multiply(G, sparse.csr_array(X) @ a + 2 * b))) / 3, []
    yield ridge + cp.sum(slack), [cp.multiply(G, scores) >= 1 - slack, slack >= 0]
    yield ridge + cp.sum(slack), [G[j] * (X[j] @ a + b) >= 1 - slack[j] for j in range(80)] + [slack >= 0]


@pytest.mark.parametrize(("objective", "rules"), list(spellings()), ids=range(7))
def test_every_spelling_of_the_svm_takes_the_svms_own_route(objective, rules):
    solution = no.solve(cp.Problem(cp.Minimize(objective), rules))
    assert (solution.status, solution.routes) == ("optimal", PLAIN.routes)
    assert solution.objective == pytest.approx(PLAIN.objective, rel=1e-6)


def test_slacks_and_multipliers_are_restored():
    a, b, slack = cp.Variable(4), cp.Variable(), cp.Variable(80)
    rules = [cp.multiply(G, X @ a + b) >= 1 - slack, slack >= 0]
    problem = cp.Problem(cp.Maximize(7 - cp.sum_squares(a) - 2 * cp.sum(slack)), rules)
    solution = no.solve(problem)
    assert problem.value == pytest.approx(solution.objective) == pytest.approx(7 - 2 * PLAIN.objective)
    assert solution.certificate.lower == solution.objective <= solution.certificate.upper
    assert slack.value == pytest.approx(np.maximum(0, 1 - PLAIN.margins), abs=1e-6)
    assert rules[0].dual_value == pytest.approx(2 * PLAIN.multipliers, abs=1e-6)
    assert rules[1].dual_value == pytest.approx(2 - 2 * PLAIN.multipliers, abs=1e-6)
    assert no.solve(no.from_cvxpy(problem).dual(), "clarabel").objective == pytest.approx(
        solution.objective, rel=2e-6
    )


def test_a_hard_margin_and_its_infeasibility():
    data, a, b = no.generate.separable(50, 3), cp.Variable(3), cp.Variable()
    rule = cp.multiply(data.signs, data.X @ a + b) >= 1
    no.solve(cp.Problem(cp.Minimize(cp.sum_squares(a) / 2), [rule]))
    assert rule.dual_value == pytest.approx(no.solve(no.SVM(data, np.inf)).multipliers, abs=1e-6)
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(a)), [cp.multiply(np.resize([1, 1, -1], 50), data.X @ a + b) >= 1]
    )
    assert no.solve(problem).status == problem.status == "infeasible"
    assert a.value is None and problem.value == np.inf


def test_an_unbounded_problem_is_proved_so():
    a, b = cp.Variable(4), cp.Variable()
    problem = cp.Problem(cp.Maximize(100 * b - cp.sum_squares(a) - cp.sum(cp.abs(X @ a + b))))
    assert no.solve(problem).status == problem.status == "unbounded"
    assert problem.value == np.inf


def test_the_data_are_not_copied():
    problem = svm()
    held = next(constant.value for constant in problem.constants() if constant.shape == X.shape)
    assert np.shares_memory(no.from_cvxpy(problem).data.X, held)


def nu_problem(data, *rules):
    f, rho = no.Function(data.X, kernel=no.RBF()), cp.Variable(name="ρ")
    loss = cp.sum(cp.pos(rho - cp.multiply(data.signs, f.scores))) / len(data)
    return f, cp.Problem(cp.Minimize(f.squared_norm / 2 - 0.3 * rho + loss), [rule(f) for rule in rules])


def test_a_function_predicts_as_the_built_in_model_does_and_cvxpy_can_solve_it_too():
    (f, problem), nu = nu_problem(DATA), no.solve(no.NuSVM(DATA, 0.3, no.RBF()))
    solution = no.solve(problem)
    assert solution.routes == nu.routes
    assert 80 * solution.decision(f).decision_function(X + 1) == pytest.approx(
        nu.decision_function(X + 1), abs=1e-5
    )
    assert f.scores.value == pytest.approx(solution.decision(f).decision_function(X))
    assert no.certify(problem).status == "optimal"
    assert problem.solve("CLARABEL") == pytest.approx(solution.objective, abs=1e-7)


def test_a_large_function_needs_no_gram_matrix():
    problem = nu_problem(no.generate.blobs(6000, 5, distance=3))[1]
    no.solve(nu_problem(DATA)[1])
    tracemalloc.start()
    status, peak = no.solve(problem).status, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert status == "optimal" and peak < 8 * 6000**2 / 2


def test_constraints_on_a_functions_scores_that_cannot_hold():
    f = no.Function(X, no.RBF())
    assert (
        no.solve(cp.Problem(cp.Minimize(f.squared_norm), [f.scores[0] >= 1, f.scores[0] <= 0])).status
        == "infeasible"
    )


def test_the_printed_forms_use_the_users_names():
    model = no.from_cvxpy(nu_problem(DATA)[1])
    assert "minimise  ½ ‖f‖² − 0.3 ρ + 0.0125 Σⱼ max(0, −v₁ⱼ)" in str(model)
    assert "0 ≤ λ₁ⱼ ≤ 0.0125" in str(model.dual()) and "ρ is the multiplier of" in str(model.dual())
    odd = cp.Variable(2, name="a_$}\x1b")
    statement = no.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(odd - 1)))).statement()
    assert "\x1b" not in str(statement) and all("$" not in formula for _, formula in statement.lines)


def test_certify_iterate_path_and_compare_take_a_problem():
    problem = svm()
    with pytest.raises(ValueError, match="has no value"):
        no.certify(problem)
    problem.solve("CLARABEL")
    assert no.certify(problem).status == "optimal"
    problem.var_dict["a"].value = 1.1 * problem.var_dict["a"].value
    assert no.certify(problem).status == "stopped"
    assert [step.status for step in no.iterate(problem)][-1] == "optimal"
    optima = [no.solve(no.SVM(DATA, C)).objective for C in (0.1, 10)]
    assert no.path(svm(C=cp.Parameter(nonneg=True)), [0.1, 10]).objective.tolist() == pytest.approx(optima)
    assert no.path(lambda C: svm(C=C), [0.1, 10]).objective.tolist() == pytest.approx(optima)
    x = cp.Variable(3)
    entropy = cp.Problem(cp.Maximize(cp.sum(cp.entr(x))), [cp.sum(x) == 1])
    rows = no.compare([problem, entropy], ["auto", "clarabel"], repeats=1).rows
    assert [row.verdict for row in rows] == ["optimal"] * 2 + ["stationary"] * 2
    assert rows[-1].solution.objective == pytest.approx(np.log(3))


def test_a_model_keeps_its_parameters_values_and_a_solution_its_own():
    C = cp.Parameter(nonneg=True, value=1.0)
    model = no.from_cvxpy(problem := svm(C=C))
    C.value = 100.0
    first, second = no.solve(pickle.loads(cloudpickle.dumps(model))), no.solve(problem)
    assert first.value(a := problem.var_dict["a"]) == pytest.approx(PLAIN.coef, abs=1e-6)
    assert np.array_equal(second.value(a), a.value) and not np.allclose(a.value, PLAIN.coef)
    with pytest.raises(ValueError, match="has no value"):
        no.from_cvxpy(svm(C=cp.Parameter(nonneg=True, name="C")))


def test_what_is_not_recognised_is_named_and_is_never_called_optimal():
    x = cp.Variable(3, name="x")
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(x + 1) + 0 * cp.sum(-cp.sqrt(x))), [rule := cp.sum(x) >= 3]
    )
    model, solution = no.from_cvxpy(problem), no.solve(problem)
    assert "Power(x, 0.5)" in model.cause and model.cause in str(model)
    assert solution.status == "stationary" and solution.certificate.lower == -np.inf
    assert [*x.value, rule.dual_value] == pytest.approx([1, 1, 1, 4], abs=1e-4)
    with pytest.raises(ValueError, match="not recognised"):
        model.dual()


def test_a_mixed_integer_problem_is_solved_but_not_proved():
    x = cp.Variable(2, integer=True)
    with pytest.warns(no.NotCertifiedWarning, match="mixed-integer"):
        solution = no.solve(cp.Problem(cp.Minimize(cp.norm1(x - [0.4, 2.7]))))
    assert (solution.status, solution.claim, x.value.tolist()) == ("stopped", "optimal", [0, 3])


def test_a_problem_that_is_not_convex_is_refused_by_name():
    x = cp.Variable(name="x")
    with pytest.raises(ValueError, match=r"the objective is not convex.*minimum\(maximum"):
        no.solve(cp.Problem(cp.Minimize(x + cp.minimum(cp.pos(x), 1))))
    with pytest.raises(ValueError, match="constraint 1 is not convex"):
        no.solve(cp.Problem(cp.Minimize(x), [x >= 0, cp.abs(x) >= 1]))


@pytest.mark.parametrize("kernel", [None, no.RBF(0.3)])
@pytest.mark.parametrize("weights", [None, np.arange(80) % 3])
def test_an_own_loss_may_have_data_for_each_row_and_variables_of_its_own(kernel, weights):
    data, needed, level, slack = (
        DATA.replace(weights=weights),
        1 + np.arange(80) / 80,
        cp.Variable(),
        cp.Variable(80),
    )
    for loss, status in [
        (lambda m: cp.pos(needed - m), "optimal"),
        (lambda m: cp.pos(1 - m) + cp.square(m - needed) - 0.1 * m + 2, "optimal"),
        (lambda m: level + cp.pos(-m - level) / 0.8 + 1, "optimal"),  # the mean of the worst 80% of the rows
        (lambda m: cp.abs(slack) + cp.square(1 - m - slack), "optimal"),
        (lambda m: cp.exp(needed - m), "stationary"),
        (lambda m: cp.exp(level - m) - level, "stationary"),
    ]:
        f = no.Function(X, kernel)
        optimum = cp.Problem(
            cp.Minimize(f.squared_norm / 2 + data.weights @ loss(cp.multiply(G, f.scores)))
        ).solve("CLARABEL")
        solution = no.solve(no.SVM(data, loss=no.CustomLoss(loss), kernel=kernel))
        assert (solution.status, solution.objective) == (status, pytest.approx(optimum, rel=1e-5))


def test_own_penalties_and_constraints_may_share_variables():
    sizes, top = cp.Variable(4), cp.Variable(nonneg=True)
    by_slacks = no.SVM(
        DATA,
        penalty=no.CustomPenalty(lambda a: cp.sum(sizes)),
        constraints=lambda a, b: [a <= sizes, -sizes <= a],
    )
    solution = no.solve(by_slacks)
    assert (solution.status, solution.objective) == (
        "optimal",
        pytest.approx(no.solve(no.SVM(DATA, penalty=no.L1())).objective),
    )
    assert sum(solution.constraint_multipliers) == pytest.approx(np.ones(4))
    capped = no.solve(
        no.SVM(DATA, penalty=no.CustomPenalty(lambda a: top), constraints=lambda a, b: [cp.abs(a) <= top])
    )
    largest = no.solve(no.SVM(DATA, penalty=no.CustomPenalty(cp.norm_inf)))
    assert (capped.status, largest.status, capped.objective) == (
        "optimal",
        "optimal",
        pytest.approx(largest.objective, rel=2e-6),
    )


def test_a_quadratic_form_of_an_own_variable_counts():
    P, u = X.T @ X / 80 + 1, cp.Variable(4)
    a = (problem := svm()).var_dict["a"]
    optimum = cp.Problem(cp.Minimize(problem.objective.expr + cp.norm1(a - u) + cp.quad_form(u, P))).solve(
        "CLARABEL"
    )
    penalty = no.Ridge() + no.CustomPenalty(lambda a: cp.norm1(a - u) + cp.quad_form(u, P))
    assert no.solve(no.SVM(DATA, penalty=penalty)).objective == pytest.approx(optimum, rel=2e-6)


def test_certify_judges_the_slacks_as_they_are_held():
    a, slack = cp.Variable(4), cp.Variable(80)
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(a) + cp.sum(slack)), [cp.multiply(G, X @ a) >= 1 - slack, slack >= 0]
    )
    problem.solve("CLARABEL")
    best = slack.value
    for change, status in ((0, "optimal"), (-5, "stopped"), (1, "stopped")):
        slack.value = best + change
        assert no.certify(problem).status == status


def test_cones_go_to_a_library_and_a_failure_leaves_no_old_answer():
    x, t, top = cp.Variable(4), cp.Variable(), cp.Parameter(value=1.0)
    problem = cp.Problem(cp.Minimize(cp.sum(x)), [cone := cp.SOC(t, x), t <= top])
    problem.solve("CLARABEL")  # which leaves a solver in the problem's cache
    expected = np.ravel(cone.dual_value[1])
    assert no.solve(problem).objective == pytest.approx(-2) and np.ravel(cone.dual_value[1]) == pytest.approx(
        expected, abs=1e-6
    )
    top.value = -1.0
    assert "calls it infeasible" in no.solve(problem, warn=False).reason
    assert (problem.status, problem.value, x.value) == ("user_limit", None, None)
    coned = no.solve(no.SVM(DATA, constraints=lambda a, b: [cp.SOC(cp.Constant(0.5), a)]))
    assert coned.objective == pytest.approx(
        no.solve(no.SVM(DATA, constraints=lambda a, b: [cp.norm(a) <= 0.5])).objective, rel=2e-6
    )


def other_spellings():
    beta, b, a, e, alpha = (
        cp.Variable((4, 1)),
        cp.Variable(),
        cp.Variable(4),
        cp.Variable(80),
        cp.Variable(80),
    )
    loss, f = cp.sum(cp.pos(1 - cp.multiply(G, X @ a + b))), no.Function(X, no.RBF())
    yield cp.sum(cp.pos(1 - cp.multiply(G[:, None], X @ beta - b))) / 80 + 0.1 * cp.norm(beta, 1), []
    yield cp.norm(X @ beta - G[:, None], "inf"), []
    yield loss, [cp.sum(cp.square(a)) <= 0.3]
    yield loss, [np.arange(1, 5) @ cp.abs(a) <= 1]
    yield loss, [cp.quad_form(a, X.T @ X / 80 + 1) + 1 <= 1.5]
    yield f.squared_norm + cp.sum_squares(e), [cp.multiply(G, f.scores) == 1 - e]
    yield (
        cp.quad_form(alpha, np.outer(G, G) * no.RBF()(X)) / 2 - cp.sum(alpha),
        [alpha >= 0, alpha <= 1, G @ alpha == 0],
    )


@pytest.mark.parametrize(("objective", "rules"), list(other_spellings()), ids=range(7))
def test_other_common_spellings_are_proved(objective, rules):
    problem = cp.Problem(cp.Minimize(objective), rules)
    solution, prices = no.solve(problem, tol=1e-8), [rule.dual_value for rule in rules]
    assert (solution.status, solution.objective) == (
        "optimal",
        pytest.approx(problem.solve("CLARABEL"), rel=2e-6),
    )
    for price, rule in zip(prices, rules, strict=True):
        assert price == pytest.approx(np.squeeze(rule.dual_value), rel=2e-3, abs=2e-3)
