"""The ν-SVM, the one-class SVM and regression, against CVXPY and LIBSVM."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

import novikov_opt as no
from novikov_opt.estimators import NuSVMClassifier, OneClassDetector, SVMRegressor

RESIDUAL_LOSSES = [
    (no.EpsilonInsensitive(0.2), lambda r: cp.pos(cp.abs(r) - 0.2)),
    (no.Quantile(0.8), lambda r: cp.maximum(0.8 * r, -0.2 * r)),
    (no.Huber(0.3), lambda r: cp.huber(r, 0.3) / 0.6),
    (no.SquaredError(), cp.square),
]


def classes(rows=60, features=3, seed=0):
    data = no.generate.blobs(rows, features, seed=seed)
    return data.replace(X=data.X + 1, weights=np.append([1, 1], np.arange(rows - 2) % 3))


def numbers(rows=60, features=3, seed=0):
    data = classes(rows, features, seed)
    return data.replace(y=3 + np.sin(data.X[:, 0]) + 0.3 * np.random.default_rng(seed).normal(size=rows))


def function(data, kernel):
    """The scores and ½‖f‖², written without the package."""
    X = (
        data.X
        if kernel is None
        else np.linalg.cholesky(rbf_kernel(data.X, gamma=kernel.gamma) + 1e-12 * np.eye(len(data)))
    )
    a = cp.Variable(X.shape[1])
    return X @ a, cp.sum_squares(a) / 2


def least(total):
    return cp.Problem(cp.Minimize(total)).solve("CLARABEL")


def by_cvxpy(model):
    data, b, rho = model.data, cp.Variable(), cp.Variable()
    f, penalty = function(data, model.kernel)
    if isinstance(model, no.Regression):
        return least(penalty + model.C * data.weights @ dict(RESIDUAL_LOSSES)[model.loss](data.y - f - b))
    margins = cp.multiply(data.signs, f + b) if isinstance(model, no.NuSVM) else f
    return least(penalty - model.nu * data.weights.sum() * rho + data.weights @ cp.pos(rho - margins))


def family(kernel, **shape):
    return [
        no.NuSVM(classes(**shape), 0.6, kernel),
        no.OneClassSVM(classes(**shape), 0.7, kernel),
        *(no.Regression(numbers(**shape), 2, loss, kernel=kernel) for loss, _ in RESIDUAL_LOSSES),
    ]


def test_by_hand():
    # One row a class, so λ = (ν, ν), a = 2ν, and both margins are ρ = 2ν.
    nu = no.solve(no.NuSVM(no.Dataset([[0], [2]], ["a", "b"]), 0.25))
    assert (nu.coef[0], nu.intercept, nu.rho, nu.objective) == pytest.approx((0.5, -0.5, 0.5, -0.125))
    # Σλ = 1.5 fills the row nearest the origin and half of the next, so a = 1 + ½·2 and ρ = 2a.
    one = no.solve(no.OneClassSVM(no.Dataset([[1], [2], [4]]), 0.5))
    assert (one.coef[0], one.rho) == pytest.approx((2, 4))
    assert one.predict([[1], [2], [4]]).tolist() == [-1, 1, 1]
    # The flattest line within ½ of both (0, 0) and (1, 3).
    line = no.solve(no.Regression(no.Dataset([[0], [1]], [0, 3]), 100, no.EpsilonInsensitive(0.5)))
    assert (line.coef[0], line.intercept, line.predict([[2]])[0]) == pytest.approx((2, 0.5, 4.5))
    assert line.residuals == pytest.approx([-0.5, 0.5])


@pytest.mark.parametrize("kernel", [None, no.RBF(0.4)], ids=str)
@pytest.mark.parametrize("k", range(6))
def test_every_solver_and_every_form_agree_with_cvxpy(k, kernel):
    model = family(kernel)[k]
    optimum, able = by_cvxpy(model), set(no.solvers.available(model))
    assert {"newton" if kernel is None else "smo", "osqp", "clarabel", "scs"} <= able
    assert ("libsvm" in able) == (k < 3)
    for form in (model, model.dual("gram"), model.dual("factored")):
        assert form.to_cvxpy().solve("CLARABEL") == pytest.approx(optimum, rel=1e-5)
        for solver in sorted(able & {"auto", "newton", "smo", "coordinate", "osqp", "clarabel", "libsvm"}):
            solution = no.solve(form, solver, tol=1e-5)
            assert (solver, solution.status, solution.objective) == (
                solver,
                "optimal",
                pytest.approx(optimum, rel=2e-5),
            )


@settings(max_examples=40)
@given(
    st.integers(0, 5),
    st.sampled_from([(30, 80), (800, 4), (800, 150), (3000, 3)]),
    st.booleans(),
    st.integers(0, 99),
)
def test_the_tuned_engines_certify_every_shape(k, shape, has_kernel, seed):
    model = family(no.RBF() if has_kernel else None, rows=shape[0], features=shape[1], seed=seed)[k]
    if seed % 2:
        model = model.on(model.data.replace(X=sparse.csr_array(model.data.X)), model.kernel)
    solution = no.solve(model)
    assert solution.status == "optimal" and solution.solver in ("newton", "smo", "coordinate")
    noisy = solution.multipliers + 0.1 * np.random.default_rng(seed).normal(size=shape[0])
    assert model.assess(no.Candidate(multipliers=noisy))[0].value <= solution.certificate.upper


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(
    ("ours", "theirs", "data", "method"),
    [
        (NuSVMClassifier(nu=0.61), svm.NuSVC(nu=0.61), classes(), "decision_function"),
        (
            NuSVMClassifier(nu=0.51),
            svm.NuSVC(nu=0.51),
            classes(90).replace(y=np.arange(90) // 2 % 2 * (1 + np.arange(90) % 2)),
            "decision_function",
        ),
        (
            OneClassDetector(nu=0.31),
            svm.OneClassSVM(nu=0.31),
            classes().replace(X=classes().X + 2),
            "decision_function",
        ),
        (SVMRegressor(C=3), svm.SVR(C=3), numbers(), "predict"),
    ],
    ids=["nu", "nu, three classes", "one class", "regression"],
)
def test_the_estimators_agree_with_libsvm(ours, theirs, data, method, kernel):
    """No νN is a whole number here. Where it is, a whole interval of ρ can be optimal."""
    if len(data.classes) == 3:
        data = data.replace(X=data.X + 2 * np.eye(3)[data.y], y=data.y).take(np.arange(90) % 4 != 0)
    ours.set_params(kernel=kernel).fit(data.X, data.y)
    theirs.set_params(kernel=kernel, tol=1e-9).fit(data.X, data.y)
    expected = getattr(theirs, method)(data.X + 0.1)
    assert_allclose(getattr(ours, method)(data.X + 0.1), expected, atol=2e-3 * np.abs(expected).max())
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3 * np.abs(expected).max())
    assert np.array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-2 * np.abs(theirs.dual_coef_).max())


@pytest.mark.parametrize(
    "estimator",
    [NuSVMClassifier(), OneClassDetector(), SVMRegressor(), SVMRegressor(kernel="linear")],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator):
    assert len(check_estimator(estimator)) > 40


@pytest.mark.parametrize("kernel", [None, no.RBF(0.4)], ids=str)
def test_fitted_estimators_are_certified(kernel):
    options = {"kernel": "linear" if kernel is None else "rbf", "gamma": 0.4}
    nu, one, regression, *_ = family(kernel)
    for model, theirs, ours, wrong in [
        (nu, svm.NuSVC(nu=0.6), NuSVMClassifier(nu=0.6), {"nu": 0.8}),
        (one, svm.OneClassSVM(nu=0.7), OneClassDetector(nu=0.7), {"nu": 0.5}),
        (regression, svm.SVR(C=2, epsilon=0.2), SVMRegressor(C=2, epsilon=0.2), {"epsilon": 0.4}),
    ]:
        data = model.data
        for estimator in (theirs.set_params(tol=1e-9), ours):
            estimator.set_params(**options).fit(data.X, data.y, sample_weight=data.weights)
            assert no.certify(model, estimator, 1e-4).status == "optimal"
        theirs.set_params(**wrong).fit(data.X, data.y, sample_weight=data.weights)
        assert no.certify(model, theirs, 1e-4).status == "stopped"
    with pytest.raises(ValueError, match="SVR does not answer this model"):
        no.certify(nu, theirs)


def test_other_libraries_regressions():
    data = numbers().replace(weights=None)
    assert (
        no.certify(no.Regression(data, 2, no.SquaredError()), Ridge(alpha=1 / 4).fit(data.X, data.y)).status
        == "optimal"
    )
    quantile = no.Regression(data, 1 / 60, no.Quantile(0.8), penalty=0.01 * no.L1())
    assert (
        no.certify(quantile, QuantileRegressor(quantile=0.8, alpha=0.01).fit(data.X, data.y)).status
        == "optimal"
    )
    solution = no.solve(no.Regression(data, 2, no.SquaredError(), kernel=no.RBF(0.4), intercept=False))
    assert_allclose(
        solution.coef, KernelRidge(alpha=1 / 4, kernel="rbf", gamma=0.4).fit(data.X, data.y).dual_coef_
    )
    assert no.solve(no.Regression(data), "liblinear", tol=1e-2).status == "optimal"


def test_an_own_loss_takes_the_residual():
    own = no.Regression(numbers(), 2, no.CustomLoss(RESIDUAL_LOSSES[1][1]))
    assert no.solve(own).objective == pytest.approx(
        no.solve(no.Regression(numbers(), 2, no.Quantile(0.8))).objective
    )


@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize("kernel", [None, no.RBF()], ids=str)
def test_a_regression_has_no_units(scale, kernel):
    data = numbers(900)
    plain = no.solve(no.Regression(data, kernel=kernel))
    moved = no.Regression(
        data.replace(y=scale * (data.y + 1000)), scale, no.EpsilonInsensitive(0.1 * scale), kernel=kernel
    )
    assert no.solve(moved).objective == pytest.approx(scale**2 * plain.objective, rel=2e-6)


@pytest.mark.parametrize("loss", [loss for loss, _ in RESIDUAL_LOSSES], ids=repr)
def test_an_exact_fit_is_optimal(loss):
    X = classes().X
    assert no.solve(no.Regression(no.Dataset(X, np.full(60, 0.1)), loss=loss)).status == "optimal"
    assert no.solve(no.Regression(no.Dataset(X, X @ [1, 2, 3]), loss=loss, penalty=None)).status == "optimal"


@given(st.integers(0, 99), st.floats(0.05, 1))
def test_nu_bounds_the_shares_of_errors_and_of_support_vectors(seed, nu):
    data = no.generate.blobs(100, 2, seed=seed)
    two, one = no.solve(no.NuSVM(data, nu, no.RBF(1))), no.solve(no.OneClassSVM(data, nu, no.RBF(1)))
    assert np.mean(two.margins < two.rho * (1 - 1e-5)) <= nu + 1e-9 >= one.training_error
    assert min(np.mean(two.multipliers > 0), np.mean(one.multipliers > 0)) >= nu - 1e-9


def test_an_impossible_nu_is_refused_with_the_largest_possible():
    data = no.Dataset(np.arange(9.0)[:, None], [0] * 6 + [1] * 3)
    with pytest.raises(ValueError, match=r"largest possible is 0\.666666,"):
        no.NuSVM(data, 0.7)
    with pytest.raises(ValueError, match=r"largest possible is 1$"):
        no.OneClassSVM(data, 1.5)
    assert no.solve(no.NuSVM(data, 2 / 3)).status == no.solve(no.OneClassSVM(data, 1)).status == "optimal"


def test_too_small_a_nu_gives_the_zero_function_and_says_so():
    data = no.generate.blobs(200, 2, distance=0.5)
    solution = no.solve(no.NuSVM(data, 0.1))
    assert (solution.status, solution.objective, solution.rho) == ("optimal", 0, 0) and "too small" in repr(
        solution
    )
    with pytest.raises(ValueError, match="raise nu"):
        NuSVMClassifier(nu=0.1, kernel="linear").fit(data.X, data.y)


@pytest.mark.parametrize("kernel", [None, no.RBF()], ids=str)
def test_paths_match_cold_solves(kernel):
    two, line = classes(800), numbers(800)
    for build in (
        lambda value: no.NuSVM(two, value, kernel),
        lambda value: no.OneClassSVM(two, value, kernel),
        lambda value: no.Regression(line, value, kernel=kernel),
    ):
        table = no.path(build, values := [0.4, 0.5, 0.8, 0.6])
        assert set(table.status) == {"optimal"}
        assert list(table.objective) == pytest.approx(
            [no.solve(build(value)).objective for value in values], rel=2e-6
        )


def test_they_are_compared():
    models = family(no.RBF(0.4))[:3]
    comparison = no.compare([*models, models[2].dual()], ["auto", "libsvm", "clarabel"], 1e-5, repeats=1)
    assert [row.verdict for row in comparison.rows] == ["optimal"] * 12


def test_they_print_as_mathematics():
    data = no.Dataset([[0], [1], [2], [3]], [0, 0, 1, 1])
    for model, primal, dual in [
        (
            no.NuSVM(data),
            ["½‖a‖² − νWρ + Σⱼ δⱼ", "gⱼ(a·xⱼ + b) ≥ ρ − δⱼ"],
            ["−½ ΣⱼΣₖ gⱼgₖλⱼλₖ xⱼ·xₖ", "0 ≤ λⱼ ≤ 1", "Σⱼ λⱼ = νW"],
        ),
        (
            no.OneClassSVM(data, kernel=no.RBF()),
            ["½‖f‖² − νWρ + Σⱼ δⱼ", " f(xⱼ) ≥ ρ − δⱼ"],
            ["−½ ΣⱼΣₖ λⱼλₖ K(xⱼ, xₖ)"],
        ),
        (
            no.Regression(data),
            ["C Σⱼ ℓ(yⱼ − a·xⱼ − b)", "ℓ(r) = max(0, |r| − 0.1)"],
            ["Σⱼ yⱼλⱼ − 0.1 Σⱼ |λⱼ| − ½", "−C ≤ λⱼ ≤ C"],
        ),
        (no.Regression(data, loss=no.Quantile(0.75)), ["max(−0.25 r, 0.75 r)"], ["−0.25 C ≤ λⱼ ≤ 0.75 C"]),
        (no.SVM(data, loss=no.LeastSquares()), ["ℓ(m) = (1 − m)²"], ["ψ(s) = s − ¼ s²"]),
    ]:
        assert all(part in str(model) for part in primal) and all(
            part in str(model.dual("gram")) for part in dual
        )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: no.SVM(no.Dataset([[1], [2]])), "needs labels"),
        (lambda: no.Regression(no.Dataset([[1], [2]])), "needs targets"),
        (lambda: no.Regression(no.Dataset([[1], [2]], ["a", "b"])), "needs numbers in y"),
        (lambda: no.Regression(no.Dataset([[1], [2]], [1, np.inf])), "y holds inf at row 1"),
        (lambda: no.Regression(numbers(), loss=no.Hinge()), "function of the residual"),
        (lambda: no.SVM(classes(), loss=no.Huber()), "function of the margin"),
        (lambda: no.Quantile(1), "under 1"),
        (lambda: no.L1([1, -1]), "none negative"),
        (lambda: no.SVM(classes(), penalty=no.Ridge([1, 2])), "2 weights, and needs 3"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
