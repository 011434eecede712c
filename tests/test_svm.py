import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import novikov_opt as no

XOR = no.Dataset([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])


def by_cvxpy(data, C=1.0, Q=None, intercept=True):
    """The optimum of the textbook problem, written without the package."""
    X = data.X
    a, b, slack = (
        cp.Variable(X.shape[1]),
        cp.Variable() if intercept else 0,
        cp.Variable(len(data), nonneg=True),
    )
    penalty = cp.sum_squares(a) if Q is None else cp.quad_form(a, cp.psd_wrap(Q))
    rules = [cp.multiply(data.signs, X @ a + b) >= 1 - slack]
    return cp.Problem(cp.Minimize(penalty / 2 + C * data.weights @ slack), rules).solve("CLARABEL")


def test_two_points_by_hand():
    solution = no.solve(no.SVM(no.Dataset([[0], [2]], ["no", "yes"]), C=10))
    assert solution.status == "optimal"
    assert (solution.coef[0], solution.intercept, solution.objective) == pytest.approx((1, -1, 0.5))
    assert solution.multipliers == pytest.approx([0.5, 0.5])
    assert solution.predict([[0.9], [1.1]]).tolist() == ["no", "yes"]


@pytest.mark.parametrize("solver", ["auto", "coordinate", "osqp", "libsvm", "clarabel"])
def test_the_intercept_is_the_midpoint_of_its_interval(solver):
    solution = no.solve(no.SVM(no.Dataset([[0], [1]], [0, 1]), C=0.1), solver)
    assert (solution.coef[0], solution.intercept) == pytest.approx((0.1, -0.05), abs=1e-4)


@pytest.mark.parametrize("shift", [0, 100, 1e7])
def test_a_shift_changes_only_the_intercept(shift):
    X = np.array([[0], [1], [3], [4]]) + shift
    solution = no.solve(no.SVM(no.Dataset(X, [0, 0, 1, 1])))
    assert solution.status == "optimal"
    assert solution.coef[0] == pytest.approx(1)
    assert solution.predict(X).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("scale", [1e-8, 1, 100, 1e4, 1e8])
def test_scale_costs_few_steps(scale):
    data = no.generate.blobs(40, distance=1)
    solution = no.solve(no.SVM(data.replace(X=scale * data.X)))
    assert solution.status == "optimal"
    assert solution.iterations < 6 * len(data)


@pytest.mark.parametrize("solver", ["auto", "coordinate", "osqp", "clarabel", "scs"])
def test_a_hard_margin_on_xor_is_infeasible_with_a_point_in_both_hulls(solver):
    solution = no.solve(no.SVM(XOR, C=math.inf), solver)
    assert solution.status == "infeasible"
    mixture = solution.multipliers
    assert mixture[:2] @ XOR.X[:2] == pytest.approx([0.5, 0.5])
    assert mixture[2:] @ XOR.X[2:] == pytest.approx([0.5, 0.5])
    with pytest.raises(ValueError, match="infeasible"):
        solution.predict(XOR.X)


def test_a_hard_margin_ignores_rows_of_weight_zero():
    solution = no.solve(no.SVM(XOR.replace(weights=[1, 0, 1, 1]), C=math.inf))
    assert solution.coef == pytest.approx([2, 2])
    assert solution.objective == pytest.approx(4)


@pytest.mark.parametrize("form", ["primal", "gram", "factored"])
@pytest.mark.parametrize("solver", ["newton", "osqp", "libsvm", "clarabel", "scs", "highs", "cvxpy-osqp"])
def test_every_solver_agrees_with_the_textbook_problem(solver, form):
    data = no.generate.blobs(50, 5).replace(weights=np.arange(50) % 3)
    B = np.diag([1.0, 2, 2, 2, 1]) - np.eye(5, k=1) - np.eye(5, k=-1)
    model = no.SVM(data, C=0.5, penalty=no.Ridge() + 3 * no.Smoothness())
    solution = no.solve(model if form == "primal" else model.dual(form), solver, tol=1e-5)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(by_cvxpy(data, 0.5, np.eye(5) + 3 * B), rel=2e-5)


@pytest.mark.parametrize("solver", ["newton", "coordinate", "liblinear", "osqp"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_matrix])
def test_without_an_intercept(solver, layout):
    data = no.generate.blobs(60, 4)
    solution = no.solve(no.SVM(data.replace(X=layout(data.X + 1)), intercept=False), solver, tol=1e-5)
    assert solution.intercept == 0
    assert solution.objective == pytest.approx(
        by_cvxpy(data.replace(X=data.X + 1), intercept=False), rel=2e-5
    )


@given(
    st.integers(0, 999),
    st.sampled_from([(30, 3), (30, 200), (150, 60), (2500, 4)]),
    st.floats(-3, 3),
    st.booleans(),
)
def test_the_tuned_solver_on_tall_wide_and_sparse_data(seed, shape, log_c, is_sparse):
    data = no.generate.blobs(*shape, seed=seed)
    if is_sparse:
        data = data.replace(X=sparse.csr_array(data.X * (np.abs(data.X) > 1)))
    solution = no.solve(no.SVM(data, C=10**log_c))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(by_cvxpy(data, 10**log_c), rel=1e-5)
    assert np.all(solution.multipliers[solution.margins > 1 + 1e-6] == 0)
    assert solution.multipliers[solution.margins < 1 - 1e-6] == pytest.approx(10**log_c, rel=1e-11)


def test_large_sparse_data_go_to_coordinate_descent():
    X = sparse.random_array((3000, 20_000), density=0.002, format="csr", rng=0)
    model = no.SVM(no.Dataset(X, X @ np.random.default_rng(0).normal(size=20_000) > 0), C=0.1)
    solution = no.solve(model)
    assert (solution.solver, solution.status) == ("coordinate", "optimal")
    assert solution.objective == pytest.approx(no.solve(model, "libsvm").objective, rel=2e-6)


@pytest.mark.parametrize("kernel", [None, no.RBF()])
def test_integer_weights_equal_repeated_rows(kernel):
    data, counts = no.generate.blobs(40, 3), np.arange(40) % 4
    weighted = no.solve(no.SVM(data.replace(weights=counts), kernel=kernel))
    repeated = no.solve(no.SVM(data.take(np.repeat(np.arange(40), counts)), kernel=kernel))
    assert weighted.decision_function(data.X) == pytest.approx(repeated.decision_function(data.X), abs=1e-8)


def test_the_dual_and_its_cvxpy_problem_have_the_primals_value():
    model = no.SVM(no.generate.blobs(30, 3))
    values = [
        form.to_cvxpy().solve("CLARABEL") for form in (model, model.dual("gram"), model.dual("factored"))
    ]
    assert values == pytest.approx([by_cvxpy(model.data)] * 3, rel=1e-6)
    assert model.dual().dual() is model


def test_smoothness_matrices_by_hand():
    data = no.Dataset(np.eye(4), [0, 0, 1, 1])

    def B(*arguments, data=data):
        return no.Smoothness(*arguments).matrix(data).toarray()

    assert B().tolist() == [[1, -1, 0, 0], [-1, 2, -1, 0], [0, -1, 2, -1], [0, 0, -1, 1]]
    assert B(no.Chain(), 2).tolist() == [[1, -2, 1, 0], [-2, 5, -4, 1], [1, -4, 5, -2], [0, 1, -2, 1]]
    assert B(no.Grid(2, 2)).tolist() == [[2, -1, -1, 0], [-1, 2, 0, -1], [-1, 0, 2, -1], [0, -1, -1, 2]]
    assert B(no.Graph([(0, 3)], [4]))[[0, 3]].tolist() == [[4, 0, 0, -4], [-4, 0, 0, 4]]
    out_of_order = data.replace(feature_names=["X900", "X400", "X410", "X420"])
    assert B(data=out_of_order)[0].tolist() == [1, 0, 0, -1]


def test_models_print_as_mathematics():
    model = no.SVM(XOR, C=2)
    assert "minimise    ½‖a‖² + C Σⱼ δⱼ" in str(model)
    assert "Σⱼ λⱼ − ½ ΣⱼΣₖ gⱼgₖλⱼλₖ xⱼ·xₖ" in str(model.dual("gram"))
    assert "a = Σⱼ gⱼλⱼxⱼ" in str(model.kkt())
    assert "Σⱼ λⱼ(1 − δⱼ − gⱼ(a·xⱼ + b))" in str(model.lagrangian())
    assert r"\tfrac12 \Vert a\Vert ^{2}" in model._repr_latex_()


def test_labels_stay_text():
    model = no.SVM(XOR.replace(y=["}$\\href{x}", "}$\\href{x}", "\x1b[31m<b>", "\x1b[31m<b>"]))
    assert "\x1b" not in str(model)
    assert "\\href" not in model._repr_latex_()
    assert model._repr_latex_().replace("\\$", "").count("$") == 4


def test_the_table_of_rows():
    table = no.solve(no.SVM(no.Dataset([[-3], [-1], [1], [3], [-2]], [0, 0, 1, 1, 1]), C=1)).table()
    assert list(table.columns) == ["margin", "slack", "multiplier", "role"]
    assert table.role[4] == "misclassified"
    assert table.multiplier[4] == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: no.Dataset([[1, np.nan]], [0]), "NaN at row 0, column 1"),
        (lambda: no.Dataset(sparse.csr_array([[0, 0], [np.inf, 1]]), [0, 1]), "inf at row 1, column 0"),
        (lambda: no.Dataset([[1], [2]], [0]), "X has 2 rows, but y has 1"),
        (lambda: no.Dataset([[1], [2]], [0, np.nan]), "missing label"),
        (lambda: no.Dataset([1, 2], [0, 1]), "reshape"),
        (lambda: no.Dataset([["a"], ["b"]], [0, 1]), "numbers only"),
        (lambda: no.Dataset([[1], [2]], [0, 1], [1, -1]), "row 1 has weight -1"),
        (lambda: no.SVM(no.Dataset([[1], [2]], ["a", "b"], [1, 0])), "class 'b' has weight zero"),
        (lambda: no.SVM(no.Dataset([[1], [2]], [7, 7])), "only one class, 7"),
        (lambda: no.SVM(no.Dataset([[1], [2], [3]], [0, 1, 2])), "two classes, but y holds 3"),
        (lambda: no.SVM(XOR, C=0), "C must be a positive"),
        (lambda: no.SVM(XOR, C=np.nan), "C must be a positive"),
        (lambda: no.SVM(XOR, penalty=no.Smoothness(no.Grid(3, 3))), "9 cells, but there are 2"),
        (lambda: no.solve(no.SVM(XOR), "clarabell"), "unknown solver 'clarabell'. Did you mean 'clarabel'"),
        (lambda: no.solve(no.SVM(XOR), tol=0), "tol must be"),
        (lambda: no.solve(no.SVM(XOR)).predict([[1, 2, 3]]), "3 columns"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("file", "penalty", "optimum"),
    [
        ("heart_scale/heart_scale", no.Ridge(), 92.4733746),
        ("a9a/a9a.xz", no.Ridge(), 11433.38724),
        ("ucr_GunPoint/GunPoint_TRAIN.tsv", no.Ridge() + 100 * no.Smoothness(), 12.136829),
    ],
)
def test_known_optima(real_data, file, penalty, optimum):
    solution = no.solve(no.SVM(no.read_dataset(real_data / file), penalty=penalty))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-7)


def test_the_gap_is_relative_for_a_small_optimum(real_data):
    from sklearn.preprocessing import scale
    from sklearn.svm import SVC

    data = no.read_dataset(
        real_data / "arcene/arcene_train.data.xz", labels=real_data / "arcene/arcene_train.labels"
    )
    model = no.SVM(data.replace(X=scale(data.X)))
    assert no.solve(model).objective == pytest.approx(0.00683, rel=1e-3)
    assert no.certify(model, SVC(kernel="linear").fit(model.data.X, data.y)).gap > 0.1


def test_a_data_frames_columns_are_matched_by_name():
    import pandas as pd

    data = no.generate.blobs(40, 3)
    frame = pd.DataFrame(data.X * [1, -1, 3], columns=list("abc"))
    solution = no.solve(no.SVM(no.Dataset(frame, data.y)))
    assert solution.decision_function(frame[list("cab")]) == pytest.approx(solution.margins * data.signs)
    with pytest.raises(ValueError, match="no column 'c'"):
        solution.predict(frame[list("ab")])
