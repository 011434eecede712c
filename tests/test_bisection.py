import tracemalloc
import warnings
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist

import novikov_opt as no
from novikov_opt.solvers import FarthestPair

PAPER = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0.8), (0.2, 1), (0.25, 0.25), (1, 0.5)])


def separability(X, part):
    distances = pdist(X)
    floor, parts = distances[distances > 0].min() / 2, (X[part], X[~part])
    radii = [max(floor, np.linalg.norm(A - A.mean(0), axis=1).max()) for A in parts]
    return np.linalg.norm(parts[0].mean(0) - parts[1].mean(0)) / sum(radii)


def optimum(X, min_size=1):
    masks = map(np.array, product([False, True], repeat=len(X)))
    return max(separability(X, part) for part in masks if min_size <= part.sum() <= len(X) - min_size)


def test_the_papers_example_exactly():
    solution = no.solve(no.Bisection(PAPER))
    assert (solution.solver, solution.status, solution.certificate.basis) == (
        "exact",
        "optimal",
        "exhaustive",
    )
    assert solution.objective == pytest.approx(1.09663, abs=5e-6)
    assert PAPER[solution.partition].tolist() == [[1, 0]]
    assert solution.iterations == 127


def test_the_papers_example_approximately():
    model = no.Bisection(PAPER)
    with warnings.catch_warnings(action="error"):
        solution = no.solve(model, "farthest-pair")
    assert solution.objective == pytest.approx(0.92973, abs=5e-6)
    assert PAPER[solution.partition].tolist() == [[0, 1], [0, 0.8], [0.2, 1]]
    assert solution.status == "stopped"
    assert (solution.details["pairs"], solution.details["local search"]) == (2, False)
    certificate = no.certify(model, solution)
    assert (certificate.lower, certificate.upper) == pytest.approx((0.92973, 1.09663), abs=5e-6)


@given(st.integers(0, 10**6), st.integers(2, 9), st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_solvers_against_the_definition(seed, count, columns, min_size, grid):
    rng, min_size = np.random.default_rng(seed), min(min_size, count // 2)
    X = rng.integers(0, 3, (count, columns)).astype(float) if grid else rng.normal(size=(count, columns))
    assume(np.ptp(X, axis=0).any())
    model, best = no.Bisection(X, min_size), optimum(X, min_size)
    exact = no.solve(model, "exact")
    assert exact.status == "optimal"
    assert exact.objective == pytest.approx(best, rel=1e-12)
    for solver in (FarthestPair(), FarthestPair(leftover=0), FarthestPair(ratio=1)):
        solution = no.solve(model, solver)
        assert solution.status == "stopped"
        assert solution.partition.sum() >= min_size
        assert solution.objective == pytest.approx(separability(X, solution.partition), rel=1e-12)
        assert solution.objective <= best * (1 + 1e-12)


@given(st.integers(0, 10**6))
def test_a_ratio_of_zero_finds_the_best_split_that_parts_the_farthest_pair(seed):
    X = np.random.default_rng(seed).normal(size=(8, 2))
    i, k = list(combinations(range(8), 2))[pdist(X).argmax()]
    masks = map(np.array, product([False, True], repeat=8))
    best = max(separability(X, part) for part in masks if part[i] > part[k])
    assert no.solve(no.Bisection(X), FarthestPair(ratio=0)).objective == pytest.approx(best, rel=1e-12)


@pytest.mark.parametrize("solver", ["exact", "farthest-pair"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e90, 0), (1, 2.0**40)])
def test_units_and_origin_play_no_part(solver, scale, shift):
    X = (20 * PAPER).round()
    plain, moved = (no.solve(no.Bisection(points), solver) for points in (X, X * scale + shift))
    assert moved.objective == pytest.approx(plain.objective, rel=1e-12)
    assert moved.status == plain.status


def test_24_points_in_two_tight_clusters():
    planted = np.arange(24) % 3 == 1
    X = 1e-6 * np.random.default_rng(0).normal(size=(24, 50)) + planted[:, None]
    solution = no.solve(no.Bisection(X))
    assert (solution.status, solution.iterations) == ("optimal", 2**23 - 1)
    assert (solution.partition == planted).all()


@pytest.mark.parametrize(("count", "solver"), [(28, "exact"), (5000, "farthest-pair")])
def test_a_time_limit_gives_a_split_and_no_proof(count, solver):
    X = np.random.default_rng(0).normal(size=(count, 2))
    with pytest.warns(no.NotCertifiedWarning, match="time limit"):
        solution = no.solve(no.Bisection(X), solver, time_limit=1e-9)
    assert (solution.status, solution.certificate.upper) == ("stopped", np.inf)
    assert solution.objective == pytest.approx(separability(X, solution.partition))


def test_100000_points_need_no_square_matrix():
    planted = np.arange(100_000) % 4 == 0
    X = np.random.default_rng(0).uniform(size=(100_000, 3)) + 1.2 * planted[:, None]
    model = no.Bisection(X, min_size=100)
    tracemalloc.start()
    solution = no.solve(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert solution.solver == "farthest-pair"
    assert (solution.partition == planted).all()
    certificate = no.certify(model, solution)
    assert (certificate.status, certificate.lower, certificate.upper) == (
        "stopped",
        solution.objective,
        np.inf,
    )


def test_local_search_is_reported_and_matches_the_outermost_point_alone():
    X = np.random.default_rng(0).normal(size=(2500, 2))
    solution = no.solve(no.Bisection(X))
    assert solution.details["local search"]
    assert "local search" in solution.reason
    assert solution.objective == pytest.approx(separability(X, solution.partition), rel=1e-12)
    outermost = np.arange(2500) == np.linalg.norm(X - X.mean(0), axis=1).argmax()
    assert solution.objective >= separability(X, outermost) * (1 - 1e-12)


def test_tied_pairs_are_all_tried_up_to_the_limit():
    cube = no.Bisection(list(product([0, 1], repeat=4)))
    assert no.solve(cube, "farthest-pair").details["pairs"] == 8
    assert no.solve(cube, FarthestPair(pairs=3)).details["pairs"] == 3


def test_certify_takes_no_ones_word():
    model, alone = no.Bisection(PAPER), np.arange(8) == 1
    assert no.certify(model, no.Candidate(partition=~alone)).status == "optimal"
    other = np.arange(8) < 4
    assert no.certify(model, no.Candidate(partition=other, bound=separability(PAPER, other))).gap > 0.1
    assert no.certify(no.Bisection(PAPER, 2), no.Candidate(partition=alone)).status == "failed"
    with pytest.raises(ValueError, match="must be a mask"):
        no.certify(model, no.Candidate(partition=np.arange(8)))


def test_kinds_of_input_and_printing():
    for points in (PAPER.tolist(), sparse.csr_array(PAPER), no.Dataset(PAPER, np.arange(8))):
        assert no.solve(no.Bisection(points)).objective == pytest.approx(optimum(PAPER))
    text = str(no.Bisection(PAPER, 3))
    assert "maximise    ‖c₁ − c₂‖ / (R₁ + R₂)" in text
    assert "|A₁| ≥ 3" in text
    assert no.solvers.available(no.Bisection(PAPER)) == ["auto", "exact", "farthest-pair"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: no.solve(no.Bisection(np.eye(29)), "exact"), "at most 28 points.*farthest-pair"),
        (lambda: no.Bisection(np.ones((5, 2))), "two distinct points"),
        (lambda: no.Bisection([[0.0], [np.nan]]), "NaN at row 1"),
        (lambda: no.Bisection(PAPER, 5), "8 points cannot make two parts"),
        (lambda: no.Bisection(PAPER, 1.5), "min_size must be a whole number"),
        (lambda: no.Bisection(PAPER).to_cvxpy(), "no CVXPY form"),
        (lambda: FarthestPair(ratio=1.1), "ratio must be from 0 to 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.integers(0, 10**6), st.integers(2, 2000), st.sampled_from([1, 3, 30]))
def test_a_lone_points_radius_is_half_the_least_distance(seed, count, columns):
    X, alone = np.random.default_rng(seed).normal(size=(count, columns)), np.arange(count) == 0
    value = no.Bisection(X).separability(alone[None])[0]
    assert value == pytest.approx(separability(X, alone), rel=1e-12)
