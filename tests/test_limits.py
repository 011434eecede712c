"""Long work can be dropped between its pieces, and what goes to a library is sized and passed on whole."""

from time import perf_counter

import numpy as np
import pytest
from scipy import sparse

import novikov_opt as no
from novikov_opt.engines import pairs
from novikov_opt.models.convex import Convex
from novikov_opt.numerics import factor, machine
from novikov_opt.numerics.deadline import OutOfTime, by_cutoff
from novikov_opt.optimality import intercepts
from novikov_opt.solvers import CVXPY, OSQP, driver
from novikov_opt.solvers.methods import cvxpy as through_cvxpy
from novikov_opt.solvers.routes import ROUTES

BLOBS = no.generate.blobs(600, 4, distance=2)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(factor, "_PIECE", 1e3)
    monkeypatch.setattr(factor, "_PANEL", 16)
    monkeypatch.setattr(pairs, "_PIECE", 1e4)


@pytest.mark.parametrize("size", [32, 50])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_work_in_pieces_gives_what_one_call_does(small_pieces, size, dtype, error):
    X = np.random.default_rng(0).normal(size=(size, 200))
    assert factor.outer_square(X) == pytest.approx(X @ X.T)
    solve = factor.factor(np.triu(X @ X.T).astype(dtype))
    assert solve(X[:, 0]) == pytest.approx(np.linalg.solve(X @ X.T, X[:, 0]), rel=error, abs=error / 100)


def test_work_in_pieces_is_dropped_past_its_cutoff(small_pieces):
    X = np.random.default_rng(0).normal(size=(600, 200))
    for work in (lambda: factor.outer_square(X), lambda: factor.factor(np.eye(50)), lambda: no.RBF()(X)):
        with pytest.raises(OutOfTime):
            by_cutoff(perf_counter() - 1, work)


def test_a_solve_in_pieces_reaches_the_same_optimum(small_pieces):
    model = no.SVM(no.generate.blobs(800, 1500, distance=1))
    solution = no.solve(model)
    assert solution.status == "optimal" and solution.routes[0] == "pairs"


def test_with_no_time_for_a_first_step_the_answer_is_the_zero_function(small_pieces, monkeypatch):
    monkeypatch.setattr(driver, "_OVERTIME", 0.0)
    solution = no.solve(no.SVM(no.generate.blobs(800, 1500)), time_limit=1e-9, warn=False)
    assert (solution.status, solution.reason) == ("stopped", "the time limit was reached")
    assert not solution.coef.any() and solution.objective == pytest.approx(800)


MODELS = {
    "svm": lambda: no.SVM(BLOBS, kernel=no.RBF()),
    "nu": lambda: no.NuSVM(BLOBS, kernel=no.RBF()),
    "one-class": lambda: no.OneClassSVM(BLOBS, 0.2, no.RBF()),
    "regression": lambda: no.Regression(BLOBS.replace(y=BLOBS.X[:, 0] + 5), kernel=no.RBF()),
}


@pytest.mark.parametrize("name", MODELS)
def test_with_no_time_for_a_check_the_point_still_predicts_and_claims_nothing(name, monkeypatch):
    def dropped(*arguments):
        raise OutOfTime

    exact = no.solve(MODELS[name]()).decision_function(BLOBS.X)
    monkeypatch.setattr(Convex, "check", dropped)
    monkeypatch.setattr(intercepts, "_SAMPLED_VALUES", 5e4)
    # A real deadline would also keep the later routes from running.
    (first,) = (route.solver for route in ROUTES if route.name == "decomposition")
    solution = no.solve(MODELS[name](), first, warn=False)
    assert solution.status == "stopped" and solution.certificate.upper == np.inf
    assert np.abs(solution.decision_function(BLOBS.X) - exact).max() < 0.5 * exact.std()
    assert "stopped" in str(solution)


@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
def test_a_model_too_large_for_a_library_is_refused(solver, monkeypatch):
    model = no.SVM(no.generate.blobs(4000, 50), constraints=lambda a, b: [a >= 0])
    monkeypatch.setattr(machine, "free_memory", lambda: 2e7)
    with pytest.raises(MemoryError):
        no.solve(model, solver)


def test_osqp_keeps_to_its_iteration_limit():
    assert no.solve(no.SVM(BLOBS), OSQP(max_iter=10), warn=False).iterations == 10


def test_a_mistyped_option_is_named():
    for name in ("CLARABEL", "SCS"):
        with pytest.raises(TypeError, match="max_itr"):
            no.solve(no.SVM(BLOBS), CVXPY(name, {"max_itr": 3}))
    for name in ("OSQP", "HIGHS"):
        assert "max_itr" in no.solve(no.SVM(BLOBS), CVXPY(name, {"max_itr": 3}), warn=False).reason


def test_moseks_parameters_go_where_cvxpy_reads_them():
    options = {"MSK_DPAR_OPTIMIZER_MAX_TIME": 2.0, "mosek_params": {"MSK_IPAR_LOG": 0}, "bfs": True}
    own = {"MSK_DPAR_OPTIMIZER_MAX_TIME": 2.0, "MSK_IPAR_LOG": 0}
    assert through_cvxpy._as_taken(options) == {"mosek_params": own, "bfs": True}


def test_the_laplacian_kernel_takes_long_indices():
    X = sparse.csr_array(BLOBS.X[:20])
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    assert no.Laplacian(0.5).blocks(X, X)(slice(None), slice(None)) == pytest.approx(
        np.exp(-0.5 * np.abs(BLOBS.X[:20, None] - BLOBS.X[:20]).sum(2))
    )


def test_our_own_classifier_is_certified_when_a_weight_is_zero():
    weights = 1.0 * (np.arange(len(BLOBS)) % 3 > 0)
    fitted = no.estimators.SVMClassifier(kernel="rbf", gamma=0.3).fit(BLOBS.X, BLOBS.y, sample_weight=weights)
    model = no.SVM(BLOBS.replace(weights=weights), kernel=no.RBF(0.3))
    assert no.certify(model, fitted).status == "optimal"
