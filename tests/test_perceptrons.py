import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Perceptron as Reference

import novikov_opt as no
from novikov_opt import theorems
from novikov_opt.solvers import Perceptron

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]
NAND, XOR = no.Dataset(SQUARE, [1, 1, 1, 0]), no.Dataset(SQUARE, [0, 1, 1, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["novikoff", "shuffled", "greedy", "pocket", "averaged", "budgeted"])
def test_nand_is_separated_without_a_warning(name):
    solution = no.solve(no.Separation(NAND), name)
    assert (solution.details["separated"], solution.details["errors"], solution.separable) == (True, 0, True)
    assert solution.certificate.lower <= -(17**-0.5) <= solution.objective + 1e-12
    assert np.array_equal(solution.predict(NAND.X), NAND.y)


def test_on_xor_it_stops_says_so_and_never_gives_zero():
    with pytest.warns(no.NotCertifiedWarning, match="rows wrong"):
        solution = no.solve(no.Separation(XOR), "novikoff")
    assert (solution.claim, solution.separable) == ("not separated", False)
    assert np.linalg.norm(solution.direction) == pytest.approx(1)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_it_makes_the_same_corrections_as_scikit_learn(layout):
    data = no.generate.blobs(200, 5)
    model = no.Separation(data.replace(X=layout(data.X)))
    state = no.solve(model, Perceptron(passes=7), warn=False).details["state"].state
    expected = Reference(max_iter=7, tol=None, shuffle=False).fit(data.X, data.y)
    assert state.plane == pytest.approx(np.append(expected.coef_, expected.intercept_))


def test_the_corollary_to_demyanovs_theorem_is_false():
    for order in itertools.permutations([1, 2, -4]):
        assert no.solve(no.Separation.of_points(np.c_[list(order)]), "demyanov", warn=False).direction[0] < 0
    pair = no.solve(no.Separation.of_points([[1, 0], [-2, 1]]), "demyanov", warn=False)
    assert pair.direction == pytest.approx(np.array([-1, 1]) / 2**0.5)
    assert (pair.details["errors"], pair.details["exhausted"].tolist()) == (1, [0, 1])


def test_orthonormal_points_meet_novikoffs_bound():
    model = no.Separation.of_points(np.eye(9))
    assert no.solve(model, "novikoff").details["corrections"] == 9
    assert theorems.novikoff_bound(model) == pytest.approx(9) == theorems.novikoff_bound(no.solve(model))
    assert theorems.novikoff_bound(no.Separation(XOR)) == np.inf


def test_demyanovs_bound_by_hand():
    # Without −4 the margin is 1 and D = 4, so k₂ = 5 + 8(1 + √(1 + 20/16)) = 25.
    assert theorems.demyanov_bound(no.Separation.of_points([[1], [2], [-4]]), removed=[2]) == pytest.approx(
        25
    )


@given(
    st.integers(0, 999),
    st.sampled_from(["novikoff", "shuffled", "greedy", "pocket", "averaged"]),
    st.sampled_from([None, no.RBF(), no.Potential(), no.Polynomial(2)]),
)
def test_novikoffs_bound_holds(seed, name, kernel):
    model = no.Separation(no.generate.separable(40, 3, seed=seed), kernel)
    solution, best = no.solve(model, name, warn=False), no.solve(model)
    assert solution.details["separated"] or name == "averaged"
    assert solution.details["corrections"] <= theorems.novikoff_bound(best)
    assert solution.certificate.lower - 1e-9 <= best.objective <= solution.objective + 1e-9


@given(
    st.integers(0, 999),
    st.integers(0, 4),
    st.integers(1, 5),
    st.sampled_from(["cyclic", "shuffled", "greedy"]),
)
def test_the_budgeted_rules_keep_to_k2(seed, flipped, budget, order):
    data = no.generate.separable(40, 2, margin=0.8, seed=seed)
    model = no.Separation(data.replace(y=np.where(np.arange(40) < flipped, 1 - data.y, data.y)))
    solution = no.solve(model, Perceptron(order, budget, "last", passes=10**6), warn=False)
    assert solution.details["corrections"] <= theorems.demyanov_bound(model, range(flipped), budget)
    assert set(np.flatnonzero(solution.margins <= 0)) <= set(solution.details["exhausted"])
    assert no.solve(model, "demyanov", warn=False).iterations <= theorems.demyanov_bound(
        model, range(flipped)
    )


@pytest.mark.parametrize("kernel", [None, no.RBF()])
def test_a_run_is_stepped_stopped_and_resumed(kernel):
    model = no.Separation(no.generate.separable(60, 3, margin=0.05), kernel)
    whole = no.solve(model, "shuffled")
    steps = list(itertools.islice(no.iterate(model, "shuffled"), 5))
    assert [step.iterations for step in steps] == [1, 2, 3, 4, 5]
    resumed = no.solve(model, "shuffled", start=steps[-1])
    assert resumed.iterations == whole.iterations
    assert resumed.direction == pytest.approx(whole.direction)


def test_the_pocket_and_the_average_beat_the_last_plane_on_noise():
    model = no.Separation(no.generate.blobs(500, 5, distance=1.5))
    last, pocket, averaged = (
        no.solve(model, Perceptron(answer=a, passes=50), warn=False) for a in ("last", "pocket", "averaged")
    )
    assert max(pocket.training_error, averaged.training_error) < last.training_error


@pytest.mark.parametrize("kernel", [None, no.RBF()])
def test_as_an_svm_baseline_the_plane_has_its_best_scale(kernel):
    model = no.SVM(no.generate.blobs(80, 3), kernel=kernel)
    solution = no.solve(model, "averaged", warn=False)
    assert 0 < solution.certificate.lower < no.solve(model).objective < solution.objective
    for stretch in (0.9, 1.1):
        other = no.Candidate(coef=stretch * solution.coef, intercept=stretch * solution.intercept)
        assert no.certify(model, other).upper > solution.objective


def test_the_two_forms_of_potential_functions_are_one():
    data, kernel = no.generate.rings(300), no.Polynomial(3, 0.7)
    points, coefficients = (
        no.PerceptronStream([0, 1], kernel, form=form, intercept=False) for form in ("points", "coefficients")
    )
    for batch in np.array_split(np.arange(300), 7):
        points.show(data.X[batch], data.y[batch])
    coefficients.show(data.X, data.y)
    assert points.corrections == coefficients.corrections == len(points.decisions()[0].coef)
    assert points.decision_function(data.X) == pytest.approx(coefficients.decision_function(data.X))


def test_several_sets_on_one_stream():
    y = np.arange(90) % 3
    X = 5 * np.eye(3)[y] + np.random.default_rng(0).uniform(-1, 1, (90, 3))
    stream = no.PerceptronStream([0, 1, 2], clean_run=90)
    while not stream.stopped:
        stream.show(X, y)
    assert np.array_equal(stream.predict(X), y)
    assert stream.corrections <= sum(
        theorems.novikoff_bound(no.Separation(no.Dataset(X, y == k))) for k in range(3)
    )


def test_run_lengths():
    assert (theorems.growing_run_length(0.05, 0.05), theorems.fixed_run_length(0.05, 0.05, 100)) == (117, 149)


@pytest.mark.parametrize("growing", [False, True])
def test_the_stopping_rules_keep_their_promise(growing):
    world, error, risk = no.generate.separable(2000, 4, margin=0.1), 0.05, 0.1
    bound = theorems.novikoff_bound(no.Separation(world))
    run = (
        theorems.growing_run_length(error, risk) if growing else theorems.fixed_run_length(error, risk, bound)
    )

    def failures(clean_run):
        rng, count = np.random.default_rng(0), 0
        for _ in range(150):
            stream = no.PerceptronStream([0, 1], clean_run=clean_run, growing=growing)
            while not stream.stopped:
                draws = rng.integers(2000, size=500)
                stream.show(world.X[draws], world.y[draws])
            count += np.mean(stream.predict(world.X) != world.y) > error
        return count / 150

    assert failures(run) <= risk < failures(3)


def test_another_models_run_is_not_resumed():
    data = no.generate.separable(100, 3)
    other, model = no.solve(no.Separation(data), "novikoff"), no.Separation(data, no.RBF())
    assert no.solve(model, "novikoff", start=other).iterations == no.solve(model, "novikoff").iterations
