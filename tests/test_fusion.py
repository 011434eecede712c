import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import novikov_opt as no
from novikov_opt.solvers import GaussSeidel

DATA, PLANTED = no.generate.planted_bands(60, 30, width=4, shift=0.7)
PRIORS = [no.LogPrior(1e-3), no.Selective(30), no.Ordered(30, 0.1), no.NormBall(1), no.NormBall(2)]
WORKED = np.array([4, 1, 0.25, 0.25, 9])


@pytest.mark.parametrize("solver", ["auto", "relevance-newton", "simple-iteration", "clarabel"])
@pytest.mark.parametrize(
    ("coupling", "expected"),
    [(2, [1.13273, 0.79630, 0.68534, 0.90469, 1.78809]), (0, [3.40113, 0.85028, 0.21257, 0.21257, 7.65255])],
)
def test_the_worked_relevances(solver, coupling, expected):
    solution = no.solve(no.Relevance(WORKED - 0.25, no.Ordered(4, coupling)), solver, tol=1e-9)
    assert solution.status == "optimal"
    assert solution.relevance == pytest.approx(expected, rel=5e-5)


@pytest.mark.parametrize(
    "prior",
    [*PRIORS, no.Ordered(3, 1, no.Grid(2, 3)), no.Ordered(3, 1, no.Graph([(0, 5), (5, 2)], [1, 3]))],
    ids=repr,
)
def test_each_relevance_block_agrees_with_its_cone_program(prior):
    block = no.Relevance([4, 1, 0, 0.25, 9, 1e-4], prior)
    assert no.solve(block).objective == pytest.approx(block.to_cvxpy().solve("CLARABEL"), rel=1e-6)


@given(st.integers(0, 999), st.floats(-12, 12), st.floats(-3, 20))
def test_extreme_relevance_blocks_stay_finite_and_right(seed, log_coupling, log_selectivity):
    squares = 10 ** np.random.default_rng(seed).uniform(-20, 4, 40)
    gamma, c = 10**log_coupling, squares + 10**-log_selectivity
    r = no.solve(no.Relevance(squares, no.Ordered(10**log_selectivity, gamma)), warn=False).relevance
    ratio = r[1:] / r[:-1]
    flow, size = np.diff(ratio - 1 / ratio, prepend=0, append=0), (ratio + 1 / ratio).max()
    assert np.log(r).sum() == pytest.approx(0, abs=1e-8)
    assert c / r + gamma * flow == pytest.approx(np.mean(c / r), rel=1e-6, abs=1e-13 * gamma * size)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("solver", ["gauss-seidel", "gauss-seidel-plain"])
def test_the_criterion_never_rises(prior, solver):
    solution = no.solve(no.Fusion(DATA, prior=prior), solver, tol=1e-4)
    criteria = [step.objective for step in solution.history]
    assert solution.status == ("optimal" if isinstance(prior, no.NormBall) else "stationary")
    assert len(criteria) > 2
    assert np.all(np.diff(criteria) <= 1e-9 * abs(criteria[0]))


def test_a_stationary_point_is_a_fixed_point_of_both_blocks():
    model = no.Fusion(DATA, prior=no.Ordered(30, 0.1))
    solution = no.solve(model, tol=1e-10)
    assert no.solve(model.svm_block(solution.relevance), "clarabel").coef == pytest.approx(
        solution.coef, abs=1e-4
    )
    assert no.solve(model.relevance_block(solution.coef), "clarabel").relevance == pytest.approx(
        solution.relevance, rel=2e-3
    )
    assert (solution.certificate.lower, solution.certificate.basis) == (-np.inf, "stationarity")
    assert no.certify(model, solution).status == "stationary"
    assert no.certify(model, no.solve(model.svm_block()).point).status == "stopped"


@pytest.mark.parametrize(
    "blocks",
    [
        ("libsvm", "auto"),
        ("osqp", "relevance-newton"),
        ("auto", "simple-iteration"),
        ("clarabel", "clarabel"),
    ],
)
def test_any_solvers_of_the_blocks_agree(blocks):
    model = no.Fusion(DATA, C=0.1, prior=no.Ordered(30, 0.1))
    solution = no.solve(model, GaussSeidel(*blocks), tol=1e-5)
    assert (solution.status, solution.objective) == (
        "stationary",
        pytest.approx(no.solve(model).objective, rel=1e-4),
    )


def test_the_limits():
    def coef(prior):
        return no.solve(no.Fusion(DATA, prior=prior), tol=1e-10).coef

    assert coef(no.Ordered(30, 0)) == pytest.approx(coef(no.Selective(30)))
    assert coef(no.Selective(1e-9)) == pytest.approx(no.solve(no.SVM(DATA)).coef, abs=1e-6)
    assert coef(no.Ordered(30, 1e12)) == pytest.approx(no.solve(no.SVM(DATA)).coef, abs=1e-6)


@pytest.mark.parametrize("prior", [no.Ordered(30, 0.1), no.NormBall(1.5)], ids=repr)
def test_one_linear_kernel_a_feature_is_the_feature_form(prior):
    features = no.solve(no.Fusion(DATA, prior=prior), tol=1e-9)
    kernels = no.solve(
        no.Fusion(DATA, prior=prior, kernels=[no.Linear().on([i]) for i in range(30)]), tol=1e-9
    )
    assert kernels.relevance == pytest.approx(features.relevance, rel=1e-2, abs=1e-4)
    assert kernels.decision_function(DATA.X + 1) == pytest.approx(
        features.decision_function(DATA.X + 1), abs=1e-2
    )


PARTS = [
    {},
    {"groups": np.arange(30).reshape(6, 5).tolist()},
    {"kernels": [no.RBF(0.001), no.RBF(), no.RBF(0.2).on(range(6, 10)), no.Linear().on([0, 1])]},
]


@given(
    st.integers(0, 99),
    st.sampled_from([1, 1, 1.2, 3]),
    st.sampled_from(PARTS),
    st.sampled_from([0.01, 1, 100]),
)
def test_the_norm_ball_closes_its_gap_and_matches_cvxpy(seed, p, parts, C):
    model = no.Fusion(no.generate.planted_bands(50, 30, width=4, seed=seed)[0], C, no.NormBall(p), **parts)
    solution = no.solve(model)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(model.to_cvxpy().solve("CLARABEL"), rel=1e-5)


@pytest.mark.parametrize(
    "prior",
    [no.Selective(1e15), no.Ordered(1e15, 1e-9), no.LogPrior(1e-20), no.NormBall(1), no.NormBall(2)],
    ids=repr,
)
def test_constant_features_and_extreme_priors(prior):
    solution = no.solve(
        no.Fusion(DATA.replace(X=DATA.X * (np.arange(30) > 1) + 5, feature_names=None), prior=prior)
    )
    assert solution.status.settled
    assert np.isfinite(solution.relevance).all()
    assert not solution.support[:2].any()


def test_bands_are_named_and_follow_positions_not_columns():
    data = no.generate.planted_bands(200, 100, width=10, shift=0.5)[0].replace(
        feature_names=[f"{800 + 2 * i} nm" for i in range(100)]
    )
    order = np.random.default_rng(0).permutation(100)
    jumbled = no.Dataset(data.X[:, order], data.y, feature_names=np.array(data.names)[order])
    straight, other = (no.solve(no.Fusion(d, 0.01, no.unit_free_prior(d, 0.01))) for d in (data, jumbled))
    assert [str(band) for band in straight.bands] == [str(band) for band in other.bands]
    ends = [(band.features[0], band.features[-1]) for band in straight.bands]
    assert np.array(ends) == pytest.approx(np.array([(20, 29), (60, 69)]), abs=1)
    assert str(straight.bands[0]) == f"{800 + 2 * ends[0][0]} nm to {800 + 2 * ends[0][1]} nm"


def test_the_unit_free_prior_has_no_units():
    small = DATA.replace(X=DATA.X / 100)
    first, second = (
        no.solve(no.Fusion(d, C, no.unit_free_prior(d, C)), tol=1e-10) for d, C in ((DATA, 1), (small, 1e4))
    )
    assert first.relevance == pytest.approx(second.relevance, rel=1e-3)


def test_planted_bands_recur_above_chance_and_others_do_not():
    data = no.generate.planted_bands(120, 100, width=10, shift=0.5)[0]
    noise = data.replace(y=np.random.default_rng(1).permutation(data.y))
    real, spurious = (
        no.band_stability(no.Fusion(d, 0.01, no.unit_free_prior(d, 0.01)), 10, 4) for d in (data, noise)
    )
    assert (real.nlargest(2, "share").recurs > real.chance[0]).all()
    assert (real.nlargest(2, "share").shuffled < 0.5).all()
    assert spurious.recurs.median() < spurious.chance[0]


def test_wide_data_need_no_square_matrix():
    import tracemalloc

    data = no.generate.planted_bands(50, 20_000, width=200)[0]
    tracemalloc.start()
    solution = no.solve(no.Fusion(data, prior=no.unit_free_prior(data)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (solution.status, peak < 2e8) == ("stationary", True)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="'x2' is in 0 groups"):
        no.Fusion(DATA, groups=[[0, 1]])
    with pytest.raises(ValueError, match="two blocks"):
        no.Fusion(DATA, prior=no.Selective(1)).to_cvxpy()
    with pytest.raises(ValueError, match="p must be at least 1"):
        no.NormBall(0.5)


def test_a_constant_classifier_selects_nothing():
    noise = no.Dataset(np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) < 10)
    solution = no.solve(no.Fusion(noise, C=0.01, prior=no.NormBall(1)))
    assert solution.coef == pytest.approx(0, abs=1e-12)
    assert (solution.selected, solution.bands) == ([], [])
