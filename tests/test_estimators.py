import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import Perceptron
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import novikov_opt as no
from novikov_opt.estimators import (
    SNV,
    HierarchicalNormalClassifier,
    KernelFusionClassifier,
    OrderedSelectionClassifier,
    PerceptronClassifier,
    SavitzkyGolay,
    SpectralClassifier,
    SVMClassifier,
    rule,
)

IRIS, SPECIES = load_iris(return_X_y=True)
unseparated = pytest.mark.filterwarnings("ignore::novikov_opt.NotCertifiedWarning")


def overlapping(classes=4, rows=120, seed=0):
    X, y = make_blobs(rows, 5, centers=classes, cluster_std=6, random_state=seed)
    return scale(X), np.array(list("dacbe"))[y]


def banded(rows=150):
    """Only columns 20 to 29 carry the class."""
    y = np.arange(rows) % 2
    X = np.random.default_rng(0).normal(size=(rows, 80))
    X[:, 20:30] += y[:, None]
    return scale(X), y


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        SVMClassifier(),
        SVMClassifier(kernel="linear"),
        PerceptronClassifier(),
        KernelFusionClassifier(),
        OrderedSelectionClassifier(),
        SpectralClassifier(),
        SNV(),
    ],
    ids=repr,
)
def test_the_estimator_contract_holds(estimator):
    assert len(check_estimator(estimator)) > 40


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 5, "gamma": "auto", "class_weight": "balanced"},
        {"kernel": "poly"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "class_weight": {"a": 3}},
        {"kernel": "linear"},
    ],
    ids=str,
)
def test_it_agrees_with_svc_attribute_for_attribute(classes, options):
    X, y = overlapping(classes, 121)
    ours = SVMClassifier(multi_class="ovo", **options).fit(X, y)
    theirs = SVC(tol=1e-10, **options).fit(X, y)
    for name in ("classes_", "support_", "n_support_", "support_vectors_", "shape_fit_", "fit_status_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", "class_weight_", *["coef_"] * ("linear" in options.values())):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-3)  # LIBSVM's kernel is float32
    new = np.random.default_rng(1).normal(size=(200, 5))
    assert_array_equal(ours.predict(new), theirs.predict(new))
    for shape in ("ovo", "ovr"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)
    assert [proof.status for proof in ours.certificates_] == ["optimal"] * (classes * (classes - 1) // 2)


def test_linear_classes_go_against_the_rest():
    X, y = overlapping()
    theirs = OneVsRestClassifier(SVC(kernel="linear", tol=1e-10)).fit(X, y)
    ours = SVMClassifier(kernel="linear").fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_allclose(ours.dual_coef_ @ ours.support_vectors_, ours.coef_, atol=1e-8)


def test_the_linear_kernel_scores_pairs_when_asked():
    X, y = overlapping()
    options = {"kernel": "linear", "decision_function_shape": "ovo"}
    expected = SVC(tol=1e-10, **options).fit(X, y).decision_function(X)
    assert_allclose(SVMClassifier(**options).fit(X, y).decision_function(X), expected, atol=1e-3)
    with pytest.raises(ValueError, match="needs a fit of the pairs"):
        SVMClassifier(kernel="linear").fit(X, y).set_params(**options).decision_function(X)


WEIGHABLE = [
    SVMClassifier(class_weight="balanced"),
    SVMClassifier(kernel="linear"),
    KernelFusionClassifier([no.Linear(), no.RBF()]),
    OrderedSelectionClassifier(),
    HierarchicalNormalClassifier(),
]
constant = pytest.mark.filterwarnings("ignore:every row outside class")


@pytest.mark.parametrize("estimator", WEIGHABLE, ids=repr)
@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_with_no_weight_is_as_if_left_out(estimator, classes, tmp_path):
    X, y = overlapping(classes, 60)
    kept, new = y != "a", np.vstack([X, 1e3 * X])
    fitted, without = clone(estimator).fit(X, y, kept), clone(estimator).fit(X[kept], y[kept])
    assert_array_equal(fitted.predict(X), without.predict(X))
    scores = fitted.decision_function(new)
    assert scores.shape == (120, classes) and np.isfinite(scores).all()
    assert (scores[:, 0] < scores[:, 1:].min(1)).all() and "a" not in fitted.predict(new)
    no.save_classifier(fitted, tmp_path / "saved")
    assert_array_equal(no.load_classifier(tmp_path / "saved").predict(new), fitted.predict(new))


@pytest.mark.parametrize("classes", [3, 4])
def test_a_class_with_no_weight_loses_its_pairs_and_moves_no_row(classes):
    X, y = overlapping(classes, 60)
    kept, estimator = y != "a", SVMClassifier(decision_function_shape="ovo")
    fitted, without = clone(estimator).fit(X, y, kept), clone(estimator).fit(X[kept], y[kept])
    assert_array_equal(fitted.support_, np.flatnonzero(kept)[without.support_])
    lost, others = np.hsplit(fitted.decision_function(X), [classes - 1])
    expected = without.decision_function(X)
    assert (lost == -1).all()
    assert_allclose(others, expected if classes > 3 else -expected[:, None], atol=1e-6)


@pytest.mark.parametrize("estimator", WEIGHABLE[:-1], ids=repr)
@pytest.mark.parametrize("label", [0, 1])
def test_the_only_class_with_weight_is_always_predicted(estimator, label, tmp_path):
    X, y = IRIS[:100], SPECIES[:100]
    with pytest.warns(UserWarning, match=f"outside class {label} has weight zero"):
        fitted = clone(estimator).fit(X, y, y == label)
    no.save_classifier(fitted, tmp_path / "saved")
    assert set(fitted.predict(X)) == set(no.load_classifier(tmp_path / "saved").predict(X)) == {label}
    assert_array_equal(fitted.decision_function(X), np.full(100, 2 * label - 1))
    with pytest.raises(ValueError, match=f"class {1 - label} has weight zero"):
        no.SVM(no.Dataset(X, y, y == label))


@constant
@pytest.mark.parametrize("estimator", WEIGHABLE, ids=repr)
@pytest.mark.parametrize("common", [1, 2])
def test_bagging_outlives_a_draw_that_lacks_a_class(estimator, common):
    rows = np.r_[0 : 50 * common : 4, 149]
    X, y = scale(IRIS[rows]), SPECIES[rows]
    bag = BaggingClassifier(estimator, 6, random_state=0).fit(X, y)
    assert any(len(y) - 1 not in draw for draw in bag.estimators_samples_)
    assert bag.score(X[:-1], y[:-1]) > 0.9
    scores = bag.decision_function(X)
    assert scores.shape == ((len(y),) if common == 1 else (len(y), 3)) and np.isfinite(scores).all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_many_classes_are_predicted_in_blocks(kernel, monkeypatch, tmp_path):
    X, y = make_blobs(60, 3, centers=20, random_state=0)
    new = np.random.default_rng(0).uniform(-10, 10, (6001, 3))
    fitted = SVMClassifier(kernel=kernel, multi_class="ovo").fit(X, y)
    no.save_classifier(fitted, tmp_path / "saved")
    labels, scores, pairs = fitted.predict(new), fitted.decision_function(new), fitted.rule_.scores(new)
    monkeypatch.setattr(rule, "_SCORES_AT_ONCE", 200 * pairs.shape[1])
    for classifier in (fitted, no.load_classifier(tmp_path / "saved")):
        tracemalloc.start()
        try:
            found, peak = classifier.predict(new), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < pairs.nbytes / 4
        assert_array_equal(found, labels)
        assert_allclose(classifier.decision_function(sparse.csr_matrix(new)), scores, atol=1e-9)
    assert_allclose(fitted.set_params(decision_function_shape="ovo").decision_function(new), pairs, atol=1e-9)
    new[4321, 2] = np.nan
    with pytest.raises(ValueError, match="row 4321, column 2"):
        fitted.predict(new)


@given(st.integers(0, 10**6), st.sampled_from(["rbf", "poly", "linear"]))
def test_weights_are_repeated_rows_in_every_statistic(seed, kernel):
    X, y = overlapping(3, 45, seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    estimator = SVMClassifier(kernel=kernel, class_weight="balanced", decision_function_shape="ovo")
    weighted = estimator.fit(X, y, counts).decision_function(X)
    assert_allclose(
        weighted, estimator.fit(X.repeat(counts, 0), y.repeat(counts)).decision_function(X), atol=1e-6
    )


def test_every_form_of_input_and_kernel_gives_one_function():
    X, y = overlapping()
    K = no.RBF(0.3)(X)
    expected = SVMClassifier(gamma=0.3).fit(X, y).decision_function(X)
    for estimator, rows in [
        (SVMClassifier(gamma=0.3, n_jobs=2), sparse.csc_matrix(X)),
        (SVMClassifier(kernel=no.RBF(0.3)), pd.DataFrame(X, columns=list("vwxyz"))),
        (SVMClassifier(kernel="precomputed"), K),
        (SVMClassifier(kernel=lambda A, B: no.RBF(0.3)(A, B)), X),
    ]:
        assert_allclose(estimator.fit(rows, y).decision_function(rows), expected, atol=1e-6)
    assert_array_equal(
        cross_val_score(SVMClassifier(kernel="precomputed"), K, y), cross_val_score(SVC(gamma=0.3), X, y)
    )


def test_terms_follow_a_frames_positions():
    X, y = banded(60)
    penalty, order = no.Ridge() + 30 * no.Smoothness(), np.random.default_rng(0).permutation(80)
    frame = pd.DataFrame(X, columns=[f"{900 + 2 * k} nm" for k in range(80)]).iloc[:, order]
    fitted = SVMClassifier(kernel="linear", penalty=penalty).fit(frame, y)
    assert_allclose(
        fitted.coef_[0], no.solve(no.SVM(no.Dataset(X, y), penalty=penalty)).coef[order], atol=1e-7
    )


@unseparated
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVMClassifier(), {"C": [1, 10]}),
        (PerceptronClassifier(), {"passes": [5, 20]}),
        (KernelFusionClassifier(tol=1e-3), {"C": [1, 10]}),
        (OrderedSelectionClassifier(), {"selectivity": [0.3, 3]}),
    ],
    ids=repr,
)
def test_it_works_in_a_pipeline_a_search_and_a_calibration(estimator, grid):
    search = make_pipeline(StandardScaler(), GridSearchCV(estimator, grid, cv=2, error_score="raise"))
    calibrated = CalibratedClassifierCV(search, cv=2).fit(IRIS, SPECIES)
    assert np.mean(calibrated.predict_proba(IRIS).argmax(1) == SPECIES) > 0.8


@pytest.mark.parametrize("kind", [SVMClassifier, KernelFusionClassifier, OrderedSelectionClassifier])
def test_a_warm_start_saves_work_and_survives_other_data(kind):
    X, y = overlapping(3)
    estimator = kind(warm_start=True).fit(X, y)
    cold, scores = estimator.n_iter_.sum(), estimator.decision_function(X)
    assert estimator.fit(X, y).n_iter_.sum() < cold
    assert_allclose(estimator.decision_function(X), scores, atol=0.02)
    assert estimator.fit(X[:70, :3], y[:70]).fit_status_ == 0


def test_a_short_fit_warns_with_its_gap():
    with pytest.warns(no.NotCertifiedWarning, match=r"stopped at gap \d.*3 of 3 problems"):
        fitted = SVMClassifier(kernel="linear", solver="demyanov").fit(*overlapping(3))
    assert fitted.fit_status_ == 1


def test_an_interrupt_ends_the_whole_fit():
    class Interrupted(no.solvers.Solver):
        calls = 0

        def candidates(self, model, context):
            self.calls += 1
            yield no.Candidate(multipliers=np.zeros(len(model.data)))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        SVMClassifier(solver=(solver := Interrupted())).fit(IRIS, SPECIES)
    assert solver.calls == 1


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"kernel": "sigmoid"}, None, "not positive semidefinite"),
        ({"kernel": "gauss"}, None, "unknown"),
        ({"penalty": no.L1()}, None, "kernel='linear'"),
        ({"class_weight": {"rose": 2}}, None, "'rose'"),
        ({"class_weight": {0: -1}}, None, "class 0"),
        ({}, np.zeros(150), "every weight is zero"),
        ({"multi_class": "ovr", "decision_function_shape": "ovo"}, None, "needs a fit of the pairs"),
        ({"kernel": "linear", "C": np.inf}, None, "1 against the rest .infeasible"),
    ],
)
def test_mistakes_are_named(options, weights, message):
    with pytest.raises(ValueError, match=message):
        SVMClassifier(**options).fit(IRIS, SPECIES, weights)


@given(st.integers(0, 10**6))
def test_the_perceptron_separates_what_is_separable(seed):
    data = no.generate.separable(40, 3, seed=seed)
    for X, y in [(data.X, data.y), ([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 1, 0])]:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert PerceptronClassifier(random_state=seed).fit(X, y).score(X, y) == 1


def test_the_perceptron_is_useful_on_overlapping_classes_and_says_so():
    data, new = no.generate.blobs(1000, 10), no.generate.blobs(4000, 10, seed=1)
    with pytest.warns(no.NotCertifiedWarning, match="rows wrong"):
        fitted = PerceptronClassifier().fit(data.X, data.y)
    assert fitted.score(new.X, new.y) > 0.88  # the best possible is Φ(1.25) = 0.894


@unseparated
def test_partial_fit_is_the_textbook_rule():
    X, y = overlapping()
    ours, theirs = PerceptronClassifier(answer="last"), Perceptron(shuffle=False)
    for rows in np.array_split(np.arange(len(y)), 3):
        for estimator in (ours, theirs):
            estimator.partial_fit(X[rows], y[rows], classes=np.unique(y))
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)


@unseparated
@pytest.mark.parametrize("kernel", ["linear", no.RBF(0.1)])
def test_partial_fit_and_a_warm_start_go_on_from_a_fit(kernel):
    X, y = overlapping()

    def fit(passes, **more):
        return PerceptronClassifier(kernel=kernel, order="cyclic", answer="last", passes=passes, **more).fit(
            X, y
        )

    expected = fit(2).decision_function(X)
    streamed = fit(1).partial_fit(X, y).decision_function(X)  # the same planes, not brought to unit length
    lengths = np.linalg.norm(streamed, axis=0) / np.linalg.norm(expected, axis=0)
    assert_allclose(streamed / lengths, expected, atol=1e-9)
    assert_allclose(fit(1, warm_start=True).fit(X, y).decision_function(X), expected, atol=1e-9)


def test_fusion_drops_the_kernel_on_noise():
    data = no.generate.rings(120)
    X = np.column_stack([data.X, np.random.default_rng(0).normal(size=(120, 2))])
    fitted = KernelFusionClassifier([no.RBF().on([0, 1]), no.Linear().on([2, 3])]).fit(X, data.y)
    assert fitted.relevance_[0] > 0.99 and fitted.score(X, data.y) == 1


def test_ordered_selection_finds_the_band_untuned():
    X, y = banded()
    frame = pd.DataFrame(X, columns=[f"{900 + k} nm" for k in range(80)])
    fitted = OrderedSelectionClassifier().fit(frame.sample(frac=1, axis=1, random_state=0), y)
    best = max(fitted.bands_[1], key=lambda band: band.share)
    assert abs(int(best.first[:3]) - 920) <= 3 and abs(int(best.last[:3]) - 929) <= 3
    plain = OrderedSelectionClassifier().fit(X, y)
    assert plain.get_support()[21:29].all() and plain.get_support().sum() < 30
    assert_array_equal(plain.transform(X), X[:, plain.relevance_ > plain.relevance_.mean()])
    assert_allclose(no.solve(plain.models(X, y)[0]).relevance, plain.relevance_)


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_the_filter_is_scipys_on_an_even_axis_in_any_order(derivative):
    X, order = np.random.default_rng(0).normal(size=(4, 30)), np.random.default_rng(1).permutation(30)
    expected = savgol_filter(X, 7, 3, derivative)
    assert_allclose(SavitzkyGolay(7, 3, derivative).fit_transform(X), expected, atol=1e-12)
    frame = pd.DataFrame(X, columns=[str(850 + 2 * k) for k in range(30)]).iloc[:, order]
    assert_allclose(SavitzkyGolay(7, 3, derivative).fit_transform(frame), expected[:, order], atol=1e-12)


@pytest.mark.parametrize("derivative", [0, 1, 2, 3])
def test_an_odd_derivative_on_a_descending_axis_is_minus_scipys(derivative):
    X = np.random.default_rng(0).normal(size=(4, 30))
    found = SavitzkyGolay(7, 3, derivative, positions=4000 - 2 * np.arange(30)).fit_transform(X)
    assert_allclose(found, (-1) ** derivative * savgol_filter(X, 7, 3, derivative), atol=1e-12)


@given(st.integers(0, 10**6))
def test_the_filter_differentiates_a_parabola_on_an_uneven_axis(seed):
    axis = np.random.default_rng(seed).uniform(0.2, 2, 20).cumsum()
    slopes = SavitzkyGolay(5, 2, 1, positions=axis).fit_transform([axis**2])
    assert_allclose(slopes[0], 2 * axis * np.median(np.diff(axis)), atol=1e-9)


def test_snv_removes_gain_and_offset():
    spectra = SNV().fit_transform([[1, 2, 3], [15, 25, 35], [0.1, 0.1, 0.1]])
    assert_allclose(spectra, 1.5**0.5 * np.array([[-1, 0, 1], [-1, 0, 1], [0, 0, 0]]))
    with pytest.raises(ValueError, match="window ≤ features"):
        SavitzkyGolay().fit(IRIS)
