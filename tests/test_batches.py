"""The two-class problems of many classes, solved as one job, against separate solves and other solvers."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import novikov_opt as no
from novikov_opt.composite.form import Rows
from novikov_opt.engines.chunking import by_chunks
from novikov_opt.engines.ridge_sweep import ridge_sweep
from novikov_opt.estimators import SVMClassifier


def clusters(seed, spread, count=6, rows=1500):
    rng = np.random.default_rng(seed)
    y = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 20)))
    return 3 * rng.normal(size=(count, 5))[y] + spread * rng.normal(size=(rows, 5)), y, 0.5 + rng.random(rows)


@pytest.mark.parametrize(
    "options", [{"C": 0.1}, {"C": 100, "class_weight": "balanced"}, {"kernel": "poly"}], ids=str
)
def test_pairs_that_are_certified_together_get_the_bounds_of_their_own_models(options):
    X, y = (part[:400] for part in load_digits(return_X_y=True))
    X, y = X[y < 4] / 16, y[y < 4]
    X, y = np.vstack([X, X[:, ::-1]]), np.append(y, y[::-1])
    fitted, alone = SVMClassifier(**options).fit(X, y), SVMClassifier(**options, solver="smo").fit(X, y)
    assert ("batch",) in {solution.routes for solution in fitted.solutions_}
    for ours, theirs in zip(fitted.solutions_, alone.solutions_, strict=True):
        assert ours.status == "optimal" and ours.training_error == pytest.approx(theirs.training_error)
        assert (
            ours.certificate.lower <= theirs.certificate.upper
            and theirs.certificate.lower <= ours.certificate.upper
        )
        assert ours.margins == pytest.approx(theirs.margins, abs=1e-4)
    assert fitted.decision_function(X) == pytest.approx(alone.decision_function(X), abs=1e-4)


@settings(max_examples=8)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0.7, 1.5, 6]),
    st.sampled_from([0.001, 1, 100]),
    st.sampled_from(["rbf", "poly"]),
)
def test_many_pairs_get_the_answers_of_their_own_models_however_they_are_batched(seed, spread, C, kernel):
    X, y, weights = clusters(seed, spread, rows=900)
    fitted, alone = (
        SVMClassifier(C=C, kernel=kernel, solver=solver).fit(X, y, weights) for solver in ("auto", "smo")
    )
    for ours, theirs in zip(fitted.solutions_, alone.solutions_, strict=True):
        assert ours.status == "optimal" and ours.certificate.lower <= theirs.certificate.upper
        assert theirs.certificate.lower <= ours.certificate.upper
        assert ours.margins == pytest.approx(theirs.margins, abs=1e-3, rel=1e-3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_pairs_with_few_support_vectors_need_no_whole_matrix(layout):
    X, y, weights = clusters(0, 1.0, count=10, rows=6000)
    fitted = SVMClassifier(C=10, gamma=0.05, cache_size=200).fit(layout(X), y, weights)
    assert {solution.routes for solution in fitted.solutions_} == {("batch",)}
    peer = SVC(C=10, gamma=0.05, tol=1e-7).fit(X, y, weights)
    assert fitted.intercept_ == pytest.approx(peer.intercept_, abs=1e-4)
    assert fitted.decision_function(X[::20]) == pytest.approx(peer.decision_function(X[::20]), abs=1e-4)


@given(st.integers(0, 10**6), st.sampled_from([1e-4, 0.1, 10]))
def test_chunking_finds_what_libsvm_finds_on_all_the_rows(seed, C):
    X, y, weights = clusters(seed, 1.5, count=2, rows=700)
    K, rows = no.RBF(0.1)(X), Rows.of(no.Hinge(), weights, 0.0, 2.0 * y - 1)
    swept, scores, _ = by_chunks(lambda i, j: K[np.ix_(i, j)], np.arange(700), rows, float(C), 1e-9)
    peer = SVC(C=C, kernel="precomputed", tol=1e-9).fit(K, y, weights)
    assert scores == pytest.approx(K @ swept.alpha[0], abs=1e-9)
    assert scores + swept.intercept == pytest.approx(peer.decision_function(K), abs=1e-4)


@settings(max_examples=15)
@given(
    st.integers(0, 10**6),
    st.sampled_from([no.SquaredHinge(), no.HuberHinge(), no.LeastSquares()]),
    st.sampled_from([0.01, 1, 30]),
    st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_planes_that_are_solved_side_by_side_are_those_of_clarabel(seed, loss, C, layout):
    X, y, weights = clusters(seed, 3.0, count=3, rows=400)
    fitted, alone = (
        SVMClassifier(C=C, kernel="linear", loss=loss, solver=solver, tol=1e-8).fit(layout(X + 5), y, weights)
        for solver in ("auto", "clarabel")
    )
    assert {(solution.routes, str(solution.status)) for solution in fitted.solutions_} == {
        (("batch",), "optimal")
    }
    assert fitted.coef_ == pytest.approx(alone.coef_, abs=1e-3)
    assert fitted.intercept_ == pytest.approx(alone.intercept_, abs=1e-2)
    assert fitted.dual_coef_ @ (X + 5)[fitted.support_] == pytest.approx(fitted.coef_, abs=1e-6)


def test_a_linear_sweep_starts_where_no_row_has_curvature():
    X, y, weights = clusters(0, 3.0, count=2)
    loss, Cs = no.HuberHinge(), np.geomspace(1e-3, 10, 5)
    swept = ridge_sweep(
        np.column_stack([X, np.ones(len(X))]), Rows.of(loss, weights, 0.0, 2.0 * y - 1), Cs, 1.0
    )
    assert (swept.steps >= 0).all()
    for C, coef in zip(Cs, swept.alpha, strict=True):
        exact = no.solve(no.SVM(no.Dataset(X, y, weights), C, loss=loss), "clarabel", tol=1e-9)
        assert coef == pytest.approx(exact.coef, abs=1e-4)


@pytest.mark.parametrize(("count", "solver"), [(2, "auto"), (3, "auto"), (6, "auto"), (3, "smo")])
def test_a_kernel_that_is_symmetric_only_to_float32_is_certified_as_it_was_given(count, solver):
    X, y, _ = clusters(0, 2.5 if count < 6 else 1.5, count, rows=900)
    X, C = X.astype(np.float32), 1000
    K = np.exp(np.float32(-0.02) * (((X**2).sum(1)[:, None] - 2 * X @ X.T) + (X**2).sum(1)))
    assert not np.array_equal(K, K.T)
    fitted = SVMClassifier(kernel="precomputed", C=C, solver=solver).fit(K, y)
    for pair, solution in zip(combinations(range(count), 2), fitted.solutions_, strict=True):
        rows = np.flatnonzero(np.isin(y, pair))
        scores, signs = (
            K[np.ix_(rows, rows)].astype(float) @ solution.coef,
            np.where(y[rows] == pair[1], 1, -1),
        )
        objective = (
            solution.coef @ scores / 2 + C * np.maximum(0, 1 - signs * (scores + solution.intercept)).sum()
        )
        assert solution.status == "optimal" and objective <= solution.certificate.upper


def test_a_pair_that_needs_too_many_rows_is_left_to_an_ordinary_solve():
    X, y, _ = clusters(0, 0.3, count=5, rows=500)
    rng = np.random.default_rng(0)
    X, y = np.vstack([X, 20 + rng.normal(size=(2000, 5))]), np.append(y, rng.integers(0, 2, 2000))
    first, *others = SVMClassifier(gamma=0.05).fit(X, y).solutions_
    assert first.status == "optimal" and first.routes != ("batch",)
    assert {solution.routes for solution in others} == {("batch",)}
