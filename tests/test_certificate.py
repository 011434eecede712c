import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVC, LinearSVC

import novikov_opt as no
from novikov_opt.numerics.rounding import product

DATA = no.generate.blobs(60, 4)
MODEL = no.SVM(DATA)


@pytest.fixture(scope="module")
def best():
    return no.solve(MODEL)


def test_bounds_by_hand():
    # a = 2, b = −2 has no loss and costs 2. λ = (¼, ¼) gives ½ − ½·(½)² = ⅜.
    model = no.SVM(no.Dataset([[0], [2]], [0, 1]))
    proof = no.certify(model, no.Candidate(coef=[2], intercept=-2, multipliers=[0.25, 0.25]))
    assert (proof.lower, proof.upper, proof.gap) == pytest.approx((3 / 8, 2, 13 / 16))
    assert proof.residuals["stationarity"] == pytest.approx(0.5 * 1.5**2 / 2)
    assert proof.residuals["complementarity"] == pytest.approx(0.5 / 2)
    assert proof.status == "stopped"


def test_a_point_without_multipliers_is_graded_by_a_solve(best):
    assert no.certify(MODEL, no.Candidate(coef=best.coef, intercept=best.intercept)).status == "optimal"
    assert no.certify(MODEL, no.Candidate(coef=best.coef)).status == "optimal"


def test_wrong_and_perturbed_points_are_rejected(best):
    for coef, intercept in [
        (-best.coef, 0),
        (best.coef + 0.01, best.intercept),
        (best.coef, best.intercept + 0.05),
    ]:
        proof = no.certify(MODEL, no.Candidate(coef=coef, intercept=intercept))
        assert proof.status == "stopped"
        assert proof.lower <= best.objective < proof.upper


def test_infeasible_points_are_rejected(best):
    beyond = np.where(best.multipliers > 1 - 1e-9, 2, best.multipliers)
    proof = no.certify(MODEL, no.Candidate(coef=best.coef, intercept=best.intercept, multipliers=beyond))
    assert proof.status == "stopped"
    assert proof.residuals["dual_feasibility"] == pytest.approx(0.5)

    hard = no.SVM(no.Dataset([[0], [2]], [0, 1]), C=math.inf)
    short = no.certify(hard, no.Candidate(coef=[0.5], intercept=-0.5))
    assert (short.status, short.residuals["primal_feasibility"]) == ("stopped", pytest.approx(0.5))
    assert no.certify(hard, no.Candidate(coef=[-1], intercept=1)).upper == math.inf


def test_points_that_are_not_numbers_prove_nothing():
    proof = no.certify(MODEL, no.Candidate(coef=[np.nan] * 4))
    assert (proof.status, proof.gap) == ("failed", math.inf)
    with pytest.raises(ValueError, match="coef has 2 entries"):
        no.certify(MODEL, no.Candidate(coef=[1, 2]))


@given(st.integers(0, 9999), st.floats(0, 3))
def test_no_point_passes_the_optimum(best, seed, noise):
    rng = np.random.default_rng(seed)
    multipliers, coef = (
        best.multipliers + noise**4 * rng.normal(size=60),
        best.coef + noise**4 * rng.normal(size=4),
    )
    proof = no.certify(MODEL, no.Candidate(coef=coef, multipliers=multipliers))
    assert proof.lower <= best.certificate.upper
    assert proof.upper >= best.certificate.lower


def test_fitted_scikit_learn_classifiers(best):
    assert no.certify(MODEL, SVC(kernel="linear", tol=1e-8).fit(DATA.X, DATA.y)).status == "optimal"
    assert no.certify(MODEL, SVC(kernel="linear", C=0.1).fit(DATA.X, DATA.y)).status == "stopped"
    squared = no.certify(MODEL, LinearSVC().fit(DATA.X, DATA.y))
    assert (squared.status, squared.lower) == ("stopped", pytest.approx(best.objective))
    assert (
        no.certify(no.SVM(DATA, kernel=no.RBF()), SVC(tol=1e-8).fit(DATA.X, DATA.y), 1e-5).status == "optimal"
    )
    with pytest.raises(ValueError, match="kernel 'rbf'"):
        no.certify(MODEL, SVC().fit(DATA.X, DATA.y))
    with pytest.raises(TypeError, match="fitted"):
        no.certify(MODEL, SVC())


def test_an_svc_fitted_with_zero_weights():
    data = DATA.replace(weights=np.arange(60) % 3)
    fitted = SVC(kernel="linear", tol=1e-9).fit(data.X, data.y, data.weights)
    assert no.certify(no.SVM(data), fitted, 1e-5).status == "optimal"


@given(st.integers(0, 1000), st.integers(2, 300))
def test_a_precise_product_keeps_what_cancellation_leaves(seed, count):
    rng = np.random.default_rng(seed)
    v, M = rng.normal(size=count), rng.normal(size=(count, 3)) * [1e-8, 1, 1e8]
    M -= np.outer(v, v @ M / (v @ v))
    exact = [sum(Fraction(a) * Fraction(b) for a, b in zip(v, column, strict=True)) for column in M.T]
    for layout in (np.asarray, sparse.csr_array):
        quick, precise = (product(layout(M.T), v, precise) for precise in (False, True))
        for value, error in (quick, precise):
            assert all(
                abs(Fraction(x) - true) <= bound for x, true, bound in zip(value, exact, error, strict=True)
            )
        assert np.all(precise.error <= 1e-15 * np.abs(precise.value) + 1e-26 * np.abs(v) @ np.abs(M))


def test_large_multipliers_on_a_large_column_are_certified():
    data = no.generate.blobs(200, 5, distance=1)
    plain = no.solve(no.SVM(data, penalty=None)).objective
    solution = no.solve(no.SVM(data.replace(X=1e8 * data.X), 1e4, penalty=no.L1()))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(1e4 * plain, rel=2e-6)
