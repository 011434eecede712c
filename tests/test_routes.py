"""Data whose shape sends a linear solve down each of its routes, against CVXPY."""

import numpy as np
import pytest
from scipy import sparse
from test_svm import by_cvxpy

import novikov_opt as no
from novikov_opt.numerics.compiled import load_compiler


@pytest.fixture(autouse=True)
def compiled_code():
    load_compiler()  # small solves would otherwise take the plain route


def labelled(X, noise=0.5, share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    scores = X @ rng.normal(size=X.shape[1])
    scores = scores / scores.std() + noise * rng.normal(size=X.shape[0])
    return no.Dataset(X, scores > np.quantile(scores, 1 - share))


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


def rare_features():
    shares = 0.5 / np.arange(1, 81) ** 1.4
    return sparse.csr_array(np.random.default_rng(1).random((6000, 80)) < shares, dtype=float)


@pytest.mark.parametrize(
    ("make", "C"),
    [
        pytest.param(lambda: labelled(normal(30_000, 4)), 1, id="tall"),
        pytest.param(lambda: labelled(normal(30_000, 4), noise=0), 100, id="tall and separable"),
        pytest.param(lambda: labelled(normal(8000, 10), noise=2, share=0.01), 1, id="a rare class"),
        pytest.param(lambda: labelled(1.0 * (normal(30_000, 5) > 0)), 1, id="ties"),
        pytest.param(lambda: labelled(rare_features(), share=0.1), 1000, id="rare features"),
        pytest.param(
            lambda: labelled(sparse.random_array((4000, 200), density=0.02, rng=0), noise=0),
            1e4,
            id="a plane that keeps growing",
        ),
        pytest.param(lambda: labelled(normal(900, 120)), 1, id="few rows to a feature"),
        pytest.param(lambda: labelled(rare_features()[:720] @ sparse.eye_array(80, 600)), 1, id="wide"),
    ],
)
def test_newton_reaches_the_textbook_optimum(make, C):
    data = make()
    solution = no.solve(no.SVM(data, C), "newton")
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(by_cvxpy(data, C), rel=1e-6)
    assert solution.iterations < 200


@pytest.mark.parametrize("C", [1e-4, 1e-2])
def test_coordinate_descent_moves_the_intercept_under_a_small_c(C):
    data = labelled(rare_features(), share=0.2)
    solution = no.solve(no.SVM(data, C), no.solvers.Coordinate(passes=1000))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(by_cvxpy(data, C), rel=2e-6)


def test_coordinate_descent_keeps_to_its_passes():
    model = no.SVM(labelled(rare_features()), 1000)
    solution = no.solve(model, no.solvers.Coordinate(passes=7), warn=False)
    assert solution.status == "stopped"
    assert solution.iterations == 7


@pytest.mark.parametrize(("C", "solver"), [(0.01, "coordinate"), (100, "newton")])
def test_auto_follows_c_on_tall_sparse_data(C, solver):
    data = labelled(sparse.random_array((3000, 450), density=0.02, rng=0))
    solution = no.solve(no.SVM(data, C))
    assert (solution.status, solution.solver) == ("optimal", solver)
    assert solution.objective == pytest.approx(by_cvxpy(data, C), rel=2e-6)


def test_sparse_rows_with_columns_far_from_zero():
    rng, X = np.random.default_rng(0), rare_features()[:2000]
    year, latitude = rng.integers(2000, 2025, (2000, 1)), rng.uniform(51, 52, (2000, 1))
    data = labelled(X).replace(X=sparse.hstack([year, latitude, X]))
    solution = no.solve(no.SVM(data))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(by_cvxpy(data), rel=1e-6)
