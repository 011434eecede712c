import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from sklearn.datasets import load_iris

import novikov_opt as no

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]
X, SPECIES = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("model", "gamma"),
    [
        (no.Separation.of_points([[2, 0], [-1, 2], [-1, -2]]), 1),
        (no.Separation(no.Dataset(SQUARE, [1, 1, 1, 0])), -(17**-0.5)),
        (no.Separation(no.Dataset(SQUARE, [0, 1, 1, 0])), 17**-0.5),
        (no.Separation(no.Dataset(X, SPECIES == 0)), -0.749117),
        (no.Separation(no.Dataset(X[50:], SPECIES[50:])), 0.0170014),
        (no.Separation.of_points([[3], [-2]]), 2),
        (no.Separation.of_points([[3, 4]]), -5),
    ],
)
def test_known_values(model, gamma):
    solution = no.solve(model)
    assert (solution.status, solution.separable) == ("optimal", gamma < 0)
    assert solution.objective == pytest.approx(gamma, rel=3e-6)
    assert np.linalg.norm(solution.direction) == pytest.approx(1)
    assert -(model.points() @ solution.direction).min() == pytest.approx(gamma, rel=3e-6)


@pytest.mark.parametrize(
    "model",
    [
        no.Separation.of_points([[1, 0], [-1, 0], [0, 1]]),
        no.Separation.of_points([[1, 2, 3], [-1, -2, -3], [1, 2, 3]]),
        no.Separation.of_points([[0, 0], [1, 1]]),
        no.Separation.of_points([[0, 0]]),
        no.Separation(no.Dataset([[0], [1], [1], [2]], [0, 0, 1, 1])),
        no.Separation(no.Dataset(np.column_stack([X[50:], np.full(100, 7)]), SPECIES[50:])),
    ],
    ids=["boundary", "flat", "origin", "only the origin", "two labels", "constant column"],
)
def test_gamma_of_zero(model):
    solution = no.solve(model)
    assert (solution.status, solution.separable) == ("optimal", False)
    assert solution.objective == pytest.approx(0, abs=1e-10)
    assert np.linalg.norm(solution.direction) == pytest.approx(1)


@given(st.integers(0, 999), st.integers(1, 4))
def test_overlapping_classes_match_the_whole_hull(seed, features):
    model = no.Separation(no.generate.blobs(150, features, distance=1, seed=seed))
    solution = no.solve(model)
    assert (solution.status, solution.certificate.basis) == ("optimal", "exhaustive")
    assert solution.objective == pytest.approx(-ConvexHull(model.points()).equations[:, -1].max(), rel=1e-6)


def test_six_features_on_thousands_of_rows_are_exact():
    assert no.solve(no.Separation(no.generate.blobs(3000, 6)), time_limit=200).status == "optimal"


def test_high_dimension_gives_an_interval_and_is_not_called_optimal():
    with pytest.warns(no.NotCertifiedWarning, match="interval"):
        solution = no.solve(no.Separation(no.generate.blobs(300, 14, distance=1)))
    assert (solution.status, solution.separable) == ("stopped", False)
    assert 0 < solution.certificate.lower < solution.objective


def test_cvxpy_is_exact_only_for_separable_points():
    assert no.solve(no.Separation(no.Dataset(X, SPECIES == 0)), "clarabel").objective == pytest.approx(
        -0.749117
    )
    overlapping = no.solve(no.Separation(no.Dataset(X[50:], SPECIES[50:])), "clarabel", warn=False)
    assert overlapping.status == "stopped"
    assert overlapping.certificate.lower <= 0.0170015 <= overlapping.objective + 1e-6


def test_certify_does_not_take_a_bound_on_trust():
    model = no.Separation(no.Dataset(SQUARE, [0, 1, 1, 0]))
    proof = no.certify(model, no.Candidate(coef=[0, 0], intercept=1, multipliers=[1] * 4, bound=1))
    assert (proof.status, proof.lower, proof.upper) == ("stopped", pytest.approx(17**-0.5), pytest.approx(1))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_kernel_matches_its_explicit_features(intercept, solver):
    data, kernel = no.generate.rings(60), no.Polynomial(2, 1.0)
    implicit = no.solve(no.Separation(data, kernel, intercept), solver)
    explicit = no.solve(no.Separation(no.lift(data, kernel), intercept=intercept))
    assert implicit.status == "optimal"
    assert (implicit.objective, implicit.radius) == pytest.approx(
        (explicit.objective, explicit.radius), rel=2e-6
    )
    assert np.array_equal(implicit.predict(data.X), data.y)


def test_with_a_kernel_a_point_under_two_labels_is_not_separable():
    solution = no.solve(no.Separation(no.Dataset([[0], [1], [1], [2]], [0, 0, 1, 1]), no.RBF(1)))
    assert (solution.status, solution.separable, solution.objective) == (
        "optimal",
        False,
        pytest.approx(0, abs=1e-9),
    )
