import pickle

import cvxpy as cp
import highspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import novikov_opt as no

DATA = no.generate.blobs(60, 6, distance=1.5)
GROUPS = [[0, 1, 2], [2, 3]]
WEIGHTS = np.array([0, 0.5, 1, 2, 3, 4])
ROOT = np.random.default_rng(0).normal(size=(3, 6))

# Each term, beside the same thing written directly in CVXPY.
LOSSES = [
    (no.Hinge(), lambda m: cp.pos(1 - m)),
    (no.SquaredHinge(), lambda m: cp.square(cp.pos(1 - m))),
    (no.HuberHinge(0.4), lambda m: cp.huber(cp.pos(1 - m), 0.4) / 0.8),
    (no.LeastSquares(), lambda m: cp.square(1 - m)),
    (no.Logistic(), lambda m: cp.logistic(-m)),
    (no.Pinball(0.3), lambda m: cp.maximum(1 - m, 0.3 * (m - 1))),
]
PENALTIES = [
    (no.Ridge(), lambda a: cp.sum_squares(a) / 2),
    (no.Smoothness(), lambda a: cp.sum_squares(cp.diff(a)) / 2),
    (no.Smoothness(order=2), lambda a: cp.sum_squares(cp.diff(a, 2)) / 2),
    (no.Quadratic(ROOT.T @ ROOT), lambda a: cp.sum_squares(ROOT @ a) / 2),
    (no.L1(), cp.norm1),
    (no.TotalVariation(), cp.tv),
    (no.Ridge(WEIGHTS), lambda a: WEIGHTS @ cp.square(a) / 2),
    (no.L1(WEIGHTS[::-1]), lambda a: WEIGHTS[::-1] @ cp.abs(a)),
    (no.GroupLasso(GROUPS, [0, 2]), lambda a: 2 * cp.norm(a[GROUPS[1]])),
    (no.GroupLasso(GROUPS), lambda a: sum(cp.norm(a[group]) for group in GROUPS)),
]


@settings(max_examples=120)
@given(
    st.sampled_from(LOSSES),
    st.lists(st.tuples(st.sampled_from([0.1, 1, 7]), st.sampled_from(PENALTIES)), max_size=3),
    st.booleans(),
    st.sampled_from([False, False, False, True]),
    st.integers(0, 99),
)
def test_any_combination_closes_its_gap_and_never_passes_the_optimum(
    loss, terms, intercept, constrained, seed
):
    data = no.generate.blobs(60, 6, distance=1, seed=seed).replace(weights=1 + np.arange(60) % 2)
    rules = (lambda a, b: [a[0] <= -0.1, cp.norm(a) <= 1]) if constrained else None
    a, b = cp.Variable(6), cp.Variable() if intercept else 0
    total = 0.5 * data.weights @ loss[1](cp.multiply(data.signs, data.X @ a + b))
    total += sum(weight * written(a) for weight, (_, written) in terms)
    optimum = cp.Problem(cp.Minimize(total), rules(a, b) if rules else []).solve("CLARABEL")

    penalty = sum((weight * term for weight, (term, _) in terms), 0 * no.Ridge())
    model = no.SVM(data, 0.5, loss=loss[0], penalty=penalty, intercept=intercept, constraints=rules)
    solution = no.solve(model)
    assert solution.status == "optimal"
    assert solution.certificate.basis == "duality"
    assert solution.objective == pytest.approx(optimum, rel=2e-6)
    assert "minimise" in str(model)
    assert "maximise" in str(model.dual())
    assert model.dual().to_cvxpy().solve("CLARABEL") == pytest.approx(optimum, rel=1e-5)
    for size in (1e-4, 1e-1, 10):
        noisy = solution.multipliers + size * np.random.default_rng(seed).normal(size=60)
        assert no.certify(model, no.Candidate(multipliers=noisy)).lower <= optimum * (1 + 1e-7)


@pytest.mark.parametrize("penalty", [no.L1(), no.L1() + no.Ridge(), no.L1() + no.TotalVariation()], ids=repr)
def test_absolute_values_run_on_the_tuned_engine_and_give_exact_zeros(penalty):
    model = no.SVM(no.generate.planted_bands(40, 800)[0], C=0.2, penalty=penalty)
    solution = no.solve(model)
    assert (solution.solver, solution.status) == ("newton", "optimal")
    assert solution.objective == pytest.approx(model.to_cvxpy().solve("CLARABEL"), rel=1e-6)
    assert 0 < np.count_nonzero(solution.coef) < 300


def test_an_optimum_of_zero():
    solution = no.solve(no.SVM(no.generate.separable(40, 3), penalty=None))
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(0, abs=1e-8))


def test_own_terms_match_the_built_in_ones():
    own = no.SVM(DATA, loss=no.CustomLoss(lambda m: cp.logistic(-m)), penalty=2 * no.CustomPenalty(cp.norm1))
    built_in, recognised = no.solve(no.SVM(DATA, loss=no.Logistic(), penalty=2 * no.L1())), no.solve(own)
    assert (recognised.status, recognised.routes) == ("optimal", built_in.routes)
    disguised = no.CustomLoss(lambda m: cp.pos(cp.log_sum_exp(cp.vstack([0 * m, -m]), axis=0)))
    solution = no.solve(no.SVM(DATA, loss=disguised, penalty=own.penalty))
    assert (solution.status, solution.certificate.lower) == ("stationary", 0)
    assert "prove no bound" in repr(solution.certificate)
    assert [solution.objective, recognised.objective] == pytest.approx([built_in.objective] * 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: cp.log_sum_exp(a) + cp.sum_squares(a),
        lambda a: cp.pnorm(a, 1.5, approx=False),
        lambda a: cp.sigma_max(cp.reshape(a, (2, 3), "C")),
    ],
)
def test_every_kind_of_cone_is_checked(function):
    model = no.SVM(DATA, penalty=no.CustomPenalty(function))
    solution = no.solve(model)
    assert (solution.status, solution.objective) == (
        "stationary",
        pytest.approx(model.to_cvxpy().solve("CLARABEL")),
    )
    x, z = solution.point.conic
    assert no.certify(model, no.Candidate(coef=solution.coef, conic=(x, -z))).status == "stopped"


def test_an_own_loss_with_a_kernel():
    own = no.SVM(DATA, kernel=no.RBF(), loss=no.CustomLoss(lambda m: cp.square(cp.pos(1 - m))))
    assert no.solve(own).objective == pytest.approx(
        no.solve(no.SVM(DATA, kernel=no.RBF(), loss=no.SquaredHinge())).objective
    )


def test_what_is_not_convex_is_refused_by_name():
    def root(a):
        return cp.sum(cp.sqrt(a))

    with pytest.raises(ValueError, match="the penalty 'root' is not convex"):
        no.SVM(DATA, penalty=no.CustomPenalty(root))
    with pytest.raises(ValueError, match="the loss 'ramp' is not convex"):
        no.CustomLoss(lambda m: cp.minimum(cp.pos(1 - m), 1), "ramp")
    with pytest.raises(ValueError, match="constraint 1 is not convex"):
        no.SVM(DATA, constraints=lambda a, b: [a >= 0, cp.norm(a) >= 1])
    with pytest.raises(ValueError, match="not positive semidefinite"):
        no.SVM(DATA, penalty=no.Quadratic(-np.eye(6)))
    with pytest.raises(ValueError, match="multiple"):
        -1 * no.L1()


def test_infeasible_and_unbounded_models_say_so():
    assert no.solve(no.SVM(DATA, constraints=lambda a, b: [a >= 1, cp.sum(a) <= 1])).status == "infeasible"
    assert no.solve(no.SVM(DATA, penalty=no.CustomPenalty(lambda a: -1000 * a[0]))).status == "unbounded"


def test_a_point_that_breaks_a_constraint_has_no_upper_bound():
    free = no.solve(no.SVM(DATA))
    proof = no.certify(
        no.SVM(DATA, constraints=lambda a, b: [a <= 0]),
        no.Candidate(coef=free.coef, intercept=free.intercept),
    )
    assert (proof.status, proof.upper) == ("stopped", np.inf)


@pytest.mark.parametrize(
    "build",
    [
        lambda C: no.SVM(DATA, C=C),
        lambda C: no.SVM(no.generate.blobs(3000, 5), C=C),
        lambda C: no.SVM(DATA, C=C, kernel=no.RBF()),
        lambda weight: no.SVM(DATA, penalty=no.Ridge() + weight * no.L1()),
        lambda weight: no.SVM(DATA, loss=no.Logistic(), penalty=weight * no.Smoothness()),
    ],
)
def test_a_path_matches_cold_solves(build):
    values = np.geomspace(0.01, 100, 9)
    table = no.path(build, values)
    assert set(table.status) == {"optimal"}
    assert list(table.objective) == pytest.approx(
        [no.solve(build(value)).objective for value in values], rel=2e-6
    )


@pytest.mark.parametrize(
    "model",
    [
        no.SVM(DATA),
        no.SVM(DATA).dual(),
        no.SVM(DATA, kernel=no.RBF()),
        no.SVM(DATA, penalty=no.L1()).dual(),
        no.SVM(DATA, penalty=no.L1()),
        no.SVM(DATA, constraints=lambda a, b: [cp.diff(a) >= 0]),
    ],
)
def test_an_exported_problem_is_solved_outside_and_certified(model, tmp_path):
    qp = no.export_qp(model)
    qp.write_mps(tmp_path / "svm.mps")
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.readModel(str(tmp_path / "svm.mps"))
    highs.run()
    x = np.array(highs.getSolution().col_value)
    assert abs(x @ qp.P @ x / 2 + qp.q @ x + qp.offset) == pytest.approx(no.solve(model).objective, rel=1e-5)
    assert no.certify(model, qp.candidate(x), 1e-5).status == "optimal"


def test_only_quadratic_programs_are_exported():
    with pytest.raises(ValueError, match="needs a cone"):
        no.export_qp(no.SVM(DATA, loss=no.Logistic()))


@pytest.mark.parametrize("scale", [1e-9, 1e-6, 1e6])
def test_a_conic_bound_does_not_depend_on_the_units(scale):
    def solved(X):
        return no.solve(
            no.SVM(DATA.replace(X=X), penalty=None, constraints=lambda a, b: [a >= 0]), warn=False
        )

    scaled, optimum = solved(scale * DATA.X), solved(DATA.X).objective
    assert scaled.objective == pytest.approx(optimum, rel=2e-6)
    assert scaled.certificate.lower <= optimum


def test_rays_are_not_mistaken():
    def status(constraints, penalty=no.CustomPenalty(lambda a: -1e4 * a[0])):
        return no.solve(no.SVM(DATA, penalty=penalty, constraints=constraints), warn=False).status

    assert status(lambda a, b: [a[1] >= 1, a[1] <= 0.999]) == "infeasible"
    assert status(lambda a, b: [a[0] / 1e4 <= 1]) == "optimal"
    assert status(lambda a, b: [a[0] / 1e9 <= 1]) != "unbounded"
    assert status(lambda a, b: [a[0] / 1e8 >= 1], no.Ridge()) != "infeasible"


@pytest.mark.parametrize("far", [1e6, np.inf])
def test_a_loose_bound_does_not_hide_a_tight_one(far):
    model = no.SVM(DATA, constraints=lambda a, b: [a <= np.array([0] + 5 * [far])])
    assert no.certify(model, no.solve(no.SVM(DATA))).upper == np.inf
    expected = no.solve(no.SVM(DATA, constraints=lambda a, b: [a[0] <= 0])).objective
    assert no.solve(model).certificate.lower == pytest.approx(expected, rel=2e-6)


def test_parameters_and_masks_are_refused():
    with pytest.raises(ValueError, match="Parameter"):
        no.SVM(DATA, constraints=lambda a, b: [a <= cp.Parameter(value=1)])
    with pytest.raises(ValueError, match="mask"):
        no.SVM(DATA, penalty=no.GroupLasso([[True, False, True]]))


def test_a_solved_model_still_pickles():
    model = no.SVM(DATA, penalty=no.L1())
    assert no.solve(model).objective == pytest.approx(no.solve(pickle.loads(pickle.dumps(model))).objective)


def test_a_loss_of_ones_own_takes_just_two_rows_of_some_weight():
    """By symmetry b = 0, and a²/2 + 2·exp(−a) is least where a·exp(a) = 2."""
    data = no.Dataset([[-1], [5], [1], [7]], [0, 0, 1, 1], [1, 0, 1, 0])
    solution = no.solve(no.SVM(data, loss=no.CustomLoss(lambda m: cp.exp(-m))))
    assert solution.coef * np.exp(solution.coef) == pytest.approx([2], rel=1e-3)
