import math
import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import brentq
from sklearn.metrics import pairwise
from sklearn.svm import SVC

import novikov_opt as no

DATA = no.generate.blobs(80, 4, distance=1.5)
X = DATA.X


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (no.Linear(), X @ X.T),
        (no.RBF(0.3), pairwise.rbf_kernel(X, gamma=0.3)),
        (no.RBF(), pairwise.rbf_kernel(X, gamma=1 / (4 * X.var()))),
        (no.Polynomial(3, 0.5, 2), pairwise.polynomial_kernel(X, degree=3, gamma=0.5, coef0=2)),
        (no.Laplacian(0.2), pairwise.laplacian_kernel(X, gamma=0.2)),
        (no.Potential(2), 1 / (1 + 2 * pairwise.euclidean_distances(X, squared=True))),
        (
            2 * no.RBF(1) + no.Linear() * no.RBF(1).on([0]),
            2 * pairwise.rbf_kernel(X, gamma=1) + X @ X.T * pairwise.rbf_kernel(X[:, :1]),
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, no.Kernel) else "",
)
def test_kernel_values(kernel, expected, layout):
    assert kernel(layout(X)) == pytest.approx(expected, abs=1e-12)


def test_large_sparse_rows_stay_sparse_and_right():
    rows = sparse.random_array((600, 50_000), density=0.001, format="csr", rng=0)
    assert no.RBF(0.05)(rows) == pytest.approx(pairwise.rbf_kernel(rows, gamma=0.05), abs=1e-12)
    data = no.Dataset(rows, np.arange(600) % 2)
    assert no.solve(no.SVM(data, kernel=no.RBF())).status == "optimal"


def test_far_apart_rows_keep_their_digits():
    rows = np.array([[0.0], [1e8], [1e8 + 1]])
    assert no.RBF(1)(rows)[1, 2] == pytest.approx(math.exp(-1), rel=1e-14)


@pytest.mark.parametrize("solver", ["smo", "libsvm", "osqp", "clarabel"])
@pytest.mark.parametrize("form", ["primal", "gram", "factored"])
def test_solvers_agree_with_svc(solver, form):
    model = no.SVM(DATA, C=3, kernel=no.RBF())
    solution = no.solve(model if form == "primal" else model.dual(form), solver, tol=1e-5)
    assert solution.status == "optimal"
    expected = SVC(C=3, tol=1e-9).fit(X, DATA.y).decision_function(X + 0.1)
    assert solution.decision_function(X + 0.1) == pytest.approx(expected, abs=5e-3)


def test_precomputed_and_own_kernels_give_the_same_answer():
    expected = no.solve(no.SVM(DATA, kernel=no.RBF(0.25))).decision_function(X + 1)
    own = no.solve(no.SVM(DATA, kernel=pairwise.rbf_kernel))
    given_matrix = no.solve(no.SVM(no.Dataset(pairwise.rbf_kernel(X), DATA.y), kernel=no.Precomputed()))
    assert own.decision_function(X + 1) == pytest.approx(expected)
    assert given_matrix.decision_function(pairwise.rbf_kernel(X + 1, X)) == pytest.approx(expected)


def test_a_solution_keeps_only_its_support_vectors():
    data = no.generate.separable(2000, 50, margin=5)
    solution = no.solve(no.SVM(data, C=100, kernel=no.RBF(1e-3)))
    assert len(solution.decision.vectors) == np.count_nonzero(solution.multipliers) < 200
    assert len(pickle.dumps(solution)) < data.X.nbytes / 4


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_valid_gram_matrices_pass_at_any_scale_and_invalid_ones_do_not(scale, dtype):
    rows = (X * scale**0.5).astype(dtype)
    assert no.SVM(no.Dataset(rows @ rows.T, DATA.y), kernel=no.Precomputed()).kernel == no.Precomputed()
    with pytest.raises(ValueError, match=r"precomputed kernel is not positive semidefinite.*eigenvalue -"):
        no.SVM(no.Dataset(-rows @ rows.T, DATA.y), kernel=no.Precomputed())


def test_bad_kernels_are_refused_by_name():
    def lopsided(A, B):
        return A @ B.T + A[:, :1]

    def sigmoid(A, B):
        return np.tanh(A @ B.T)

    with pytest.raises(ValueError, match=r"lopsided.*not symmetric"):
        no.SVM(DATA, kernel=lopsided)
    with pytest.raises(ValueError, match=r"sigmoid.*on a sample of its rows, is not positive semidefinite"):
        no.SVM(no.generate.blobs(3500), kernel=sigmoid)
    with pytest.raises(ValueError, match="coef0"):
        no.SVM(DATA, kernel=no.Polynomial(coef0=-1))
    with pytest.raises(ValueError, match="square"):
        no.SVM(DATA, kernel=no.Precomputed())


@given(
    st.integers(0, 99),
    st.sampled_from([20, 300, 2000]),
    st.sampled_from([no.RBF(), no.RBF(1e-3), no.RBF(50), no.Polynomial(2), no.Laplacian(), 2 * no.Linear()]),
    st.sampled_from([1e-3, 1, 1e4]),
    st.booleans(),
)
def test_large_c_repeated_rows_and_low_rank_converge(seed, rows, kernel, C, intercept):
    data = no.generate.blobs(rows, 3, seed=seed)
    data = data.replace(X=np.round(data.X, 1) * [1, 30, 1] + 100)
    solution = no.solve(no.SVM(data, C=C, kernel=kernel, intercept=intercept))
    assert solution.status == "optimal"


def test_a_tiny_cache_and_a_start_change_nothing_but_the_work():
    model = no.SVM(no.generate.blobs(4000, 6), C=5, kernel=no.RBF())
    cold, cramped = no.solve(model), no.solve(model, no.solvers.SMO(cache_mb=1))
    warm = no.solve(model, start=cold)
    assert (cramped.objective, warm.objective) == pytest.approx((cold.objective, cold.objective), rel=1e-6)
    assert warm.iterations < cold.iterations / 10


def test_a_hard_margin_fails_only_on_a_point_with_two_labels():
    xor = no.Dataset([[0, 0], [1, 1], [0, 1], [1, 0], [1, 0]], [0, 0, 1, 1, 0])
    assert no.solve(no.SVM(xor, C=math.inf, kernel=no.RBF(1))).status == "infeasible"
    # By symmetry every λ is the same, and a margin of 1 needs λ(1 − 1/e)² = 1.
    solution = no.solve(no.SVM(xor.take(np.arange(4)), C=math.inf, kernel=no.RBF(1)))
    assert solution.multipliers == pytest.approx([(1 - 1 / math.e) ** -2] * 4)


def test_a_thin_margin_is_not_called_infeasible():
    rows = 1e4 + np.array([[0.0], [1], [3], [4]])
    for data, kernel in [(rows, 2 * no.Linear()), (rows @ rows.T, no.Precomputed())]:
        assert (
            no.solve(no.Separation(no.Dataset(data, [0, 0, 1, 1]), kernel), warn=False).separable is not False
        )
    circle = no.generate.checkerboard(60)
    assert no.solve(no.SVM(circle, C=math.inf, kernel=no.Polynomial(2))).status == "infeasible"


@given(st.integers(0, 5), st.integers(0, 100))
def test_a_centred_polynomial_is_the_double_difference_in_exact_arithmetic(degree, seed):
    rows = 1e5 + np.random.default_rng(seed).normal(size=(4, 3))
    kernel = no.SVM(no.Dataset(rows, [0, 1, 0, 1]), kernel=no.Polynomial(degree, 0.5, 2)).kernel
    points = np.vectorize(Fraction, otypes=[object])(np.vstack([rows, kernel.centre]))
    K = (points @ points.T / 2 + 2) ** degree
    exact = (K[:4, :4] - K[:4, 4:] - K[4:, :4] + K[4, 4]).astype(float)
    assert np.abs(kernel(rows) - exact).max() <= 1e-13 * np.abs(exact).max()


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_polynomial_far_from_zero_gives_the_classifier_of_its_monomials(layout):
    data, kernel = DATA.replace(X=layout(X + 300)), no.Polynomial(2, 0.01)
    listed = no.lift(data, kernel)
    solution, plane = no.solve(no.SVM(data, kernel=kernel)), no.solve(no.SVM(listed))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(plane.objective, rel=2e-6)
    assert solution.decision_function(data.X) == pytest.approx(plane.decision_function(listed.X), abs=1e-3)


def test_a_polynomial_of_rank_one_is_proved_on_unscaled_rows():
    """The feature is x⁴, in the ratios 1, 16, 81, 256, 625 and 1296, and so large that the ridge is nothing.

    The margins are at 16 and 625, where 81 loses 2 − 130/609 and 256 loses 480/609.
    """
    data = no.Dataset(np.arange(30, 181, 30)[:, None], [0, 0, 1, 0, 1, 1])
    solution = no.solve(no.SVM(data, kernel=no.Polynomial(4, 1, 0)))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(2 + 350 / 609, rel=1e-6)


def test_an_svc_is_judged_though_its_support_vectors_lack_the_empty_columns():
    data = DATA.replace(X=sparse.csr_array(np.pad(X, [(0, 0), (0, 2)])))
    fitted = SVC(gamma=0.5, tol=1e-8).fit(data.X, data.y)
    fitted.support_vectors_ = fitted.support_vectors_[:, :-2]  # as scikit-learn-intelex keeps them
    assert no.certify(no.SVM(data, kernel=no.RBF(0.5)), fitted).gap < 1e-6


def test_an_svc_is_judged_alike_under_a_centred_polynomial():
    data = DATA.replace(X=X + 60)
    model = no.SVM(data, 0.01, kernel=no.Polynomial(2, 0.01))
    fitted = SVC(C=0.01, kernel="poly", degree=2, gamma=0.01, coef0=1, tol=1e-6).fit(data.X, data.y)
    assert "centred" in str(model)
    assert no.certify(model, fitted).gap < 1e-2


@pytest.mark.parametrize("C", [1, math.inf])
@pytest.mark.parametrize("third", [0, 1000])
def test_pairs_of_classes_far_from_zero_are_predicted_and_saved(C, third, tmp_path):
    y = np.arange(30) % 3
    rows = np.array([[1000, 1010], [1010, 1000], [third, third]])[y] + X[:30, :2]
    fitted = no.estimators.SVMClassifier(C=C, kernel=no.Polynomial(2, 1e-3)).fit(rows, y)
    no.save_classifier(fitted, tmp_path / "far.zip")
    assert np.array_equal(no.load_classifier(tmp_path / "far.zip").predict(rows), y)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_labels_follow_the_full_scores_even_on_the_border(layout):
    data = no.generate.blobs(200, 30, distance=1)
    solution = no.solve(no.SVM(data, 100, kernel=no.RBF()))
    scores = solution.decision_function(data.X)
    below, above = data.X[scores.argmin()], data.X[scores.argmax()]
    border = brentq(lambda t: solution.decision_function([below + t * (above - below)])[0], 0, 1, xtol=1e-15)
    steps = border + np.outer([-1, 1], np.geomspace(1e-11, 1, 400)).ravel()
    rows = layout(below + np.outer(steps, above - below))
    assert np.array_equal(solution.predict(rows), solution.decision_function(rows) > 0)


@pytest.mark.parametrize("loss", [no.Hinge(), no.SquaredHinge()])
def test_a_kernel_path_proves_what_cold_solves_do(loss):
    data = no.generate.blobs(900, 3, distance=1.5).replace(weights=np.arange(900) % 3)
    models = [
        no.SVM(data, C, loss=loss, kernel=no.RBF(gamma)) for gamma in (0.2, 1) for C in (0.1, 0.15, 0.2, 3, 2)
    ]
    for model, step in zip(models, no.path(lambda model: model, models).solution, strict=True):
        assert step.objective == pytest.approx(no.solve(model).objective, rel=2e-6)
        assert no.certify(model, step).upper == pytest.approx(step.certificate.upper, rel=1e-8)


@pytest.mark.parametrize("outlier", [0, 1e25])
def test_labels_follow_the_full_scores_where_rounding_errors_add_up(outlier):
    rng, rows = np.random.default_rng(0), np.zeros((1000, 7000))
    rows[:, 10:1510], rows[:, :10] = 0.3, 0.2 * rng.normal(size=(1000, 10))
    data = no.Dataset(sparse.csr_array(rows[:200]), rows[:200, 0] + 0.2 * rng.normal(size=200) > 0)
    solution = no.solve(no.SVM(data, kernel=no.RBF(1.0)))
    rows[::31], rows[0, 0] = 0, outlier
    rows = sparse.csr_array(rows)
    assert np.array_equal(solution.predict(rows), solution.decision_function(rows) > 0)


def test_a_path_sees_a_function_change_its_width():
    from sklearn.gaussian_process.kernels import RBF

    kernel, widths = RBF(), [1, 0.1, 3]
    table = no.path(lambda width: no.SVM(DATA, 0.01, kernel=kernel.set_params(length_scale=width)), widths)
    cold = [no.solve(no.SVM(DATA, 0.01, kernel=no.RBF(0.5 / width**2))).objective for width in widths]
    assert table.objective.tolist() == pytest.approx(cold, rel=2e-6)


def test_centring_goes_with_the_intercept():
    data, kernel = DATA.replace(X=X + 60), no.Polynomial(2, 0.01)
    model = no.SVM(data, kernel=kernel)
    assert model.kernel == no.SVM(data, kernel=kernel).kernel != kernel
    assert replace(model, intercept=False).kernel == kernel
