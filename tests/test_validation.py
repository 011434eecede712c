import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest, chi2
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, ParameterGrid, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import novikov_opt as no
from novikov_opt.estimators import (
    NuSVMClassifier,
    OrderedSelectionClassifier,
    PerceptronClassifier,
    SavitzkyGolay,
    SVMClassifier,
    SVMRegressor,
)
from novikov_opt.selection.folds import deal
from novikov_opt.studies.intervals import error_interval, rms_interval
from novikov_opt.studies.validation import fitted, tune

IRIS = no.Dataset(*load_iris(return_X_y=True))


def test_it_agrees_with_scikit_learn_on_the_same_folds():
    data = no.generate.blobs(200, 4, 1.5)
    found = no.validate(make_pipeline(StandardScaler(), SVMClassifier()), data)
    peer = make_pipeline(StandardScaler(), SVC(tol=1e-9))
    expected = cross_val_predict(peer, data.X, data.y, cv=PredefinedSplit(found.folds))
    assert_array_equal(found.predictions, expected)
    wrong = int(np.sum(expected != data.y))
    assert found.error == wrong / 200 and np.trace(found.confusion()) == 200 - wrong
    assert_allclose(found.interval, binomtest(wrong, 200).proportion_ci())
    grid = {"C": [0.01, 1, 100], "gamma": [0.01, 10]}
    search = GridSearchCV(SVC(tol=1e-9), grid, cv=PredefinedSplit(found.folds)).fit(data.X, data.y)
    assert tune(SVMClassifier(), data, grid) == search.best_params_


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_groups_and_equal_rows_share_a_fold(seed, folds):
    rng = np.random.default_rng(seed)
    values, groups = rng.integers(400, size=120), rng.integers(90, size=120)
    fold = deal(no.Dataset(values[:, None], rng.integers(3, size=120), groups=groups), folds, seed)
    for keys in (values, groups):
        assert len(set(zip(keys, fold, strict=True))) == len(set(keys))
    assert set(fold) == set(range(folds))


def test_folds_hold_each_class_evenly():
    data = no.Dataset(np.arange(100)[:, None], np.arange(100) < 10)
    assert np.bincount(deal(data, 5, 0)[:10]).tolist() == [2] * 5


def test_meaningless_labels_look_meaningless():
    rng = np.random.default_rng(0)
    specimens, y = rng.normal(size=(40, 30)).repeat(4, 0), (np.arange(40) % 2).repeat(4)
    scans = no.Dataset(specimens + 0.01 * rng.normal(size=specimens.shape), y)
    assert no.validate(SVMClassifier(C=10), scans).error < 0.05  # the leak that groups prevent
    for data in (scans.replace(groups=np.arange(40).repeat(4)), scans.replace(X=specimens)):
        low, high = no.validate(SVMClassifier(C=10), data).interval
        assert low < 0.5 < high and high - low > 0.28  # as wide as for 40 rows, not 160
    noise = no.Dataset(rng.normal(size=(60, 2000)), np.arange(60) % 2)
    assert no.validate(make_pipeline(SelectKBest(k=20), SVMClassifier()), noise).interval[1] > 0.5


@pytest.mark.parametrize("holdout", [False, True])
def test_the_tuning_never_sees_a_scored_row(holdout):
    seen, counts = [], []

    class Spy(ClassifierMixin, BaseEstimator):
        def __init__(self, knob=0):
            self.knob = knob

        def fit(self, X, y):
            self.rows_ = set(X[:, 0])
            return self

        def predict(self, X):
            seen.append((self.rows_, set(X[:, 0])))
            return X[:, 0].astype(int) % 2 * self.knob

    data = no.Dataset(np.arange(30)[:, None], np.arange(30) % 2)
    found = no.validate(Spy(), data, {"knob": [0, 1]}, holdout=holdout, progress=lambda *n: counts.append(n))
    scored = 1 if holdout else 5
    assert found.chosen == [{"knob": 1}] * scored and found.error == 0 and len(found.rows) == 6 * scored
    assert counts[-1] == (7 * scored, 7 * scored)
    for k, (training, test) in enumerate(seen[-scored:]):
        assert not training & test
        assert all(fit | judged == training for fit, judged in seen[6 * k : 6 * k + 6])


def test_the_interval_covers_the_error_of_clustered_rows():
    rng, units, covered = np.random.default_rng(0), np.arange(30).repeat(10), 0
    for _ in range(400):
        wrong = rng.random(300) < rng.beta(0.4, 1.6, 30)[units]
        _, low, high = error_interval(wrong, np.ones(300), units, 0.95)
        covered += low <= 0.2 <= high
    assert covered / 400 > 0.92


def test_weights_positions_and_a_precomputed_kernel_reach_the_steps():
    weights = np.arange(150) % 3 + 1
    data = IRIS.replace(weights=weights, positions=[4, 1, 3, 2])
    pipeline = make_pipeline(SavitzkyGolay(3, 2), StandardScaler(), OrderedSelectionClassifier())
    result = fitted(pipeline, data)
    assert_allclose(result[1].mean_, np.average(data.X, 0, weights))
    assert result[-1].solutions_[0].order.tolist() == [1, 3, 2, 0] and pipeline[-1].positions is None
    with pytest.raises(ValueError, match="PerceptronClassifier takes none"):
        no.validate(PerceptronClassifier(), data)
    gram = no.Dataset(no.RBF(0.5)(IRIS.X), IRIS.y)
    found = no.validate(SVMClassifier(kernel="precomputed"), gram)
    expected = cross_val_predict(SVC(gamma=0.5, tol=1e-9), IRIS.X, IRIS.y, cv=PredefinedSplit(found.folds))
    assert_array_equal(found.predictions, expected)


@pytest.mark.parametrize("requests", [False, True])
def test_weights_reach_the_steps_under_metadata_routing(requests):
    data = IRIS.replace(weights=np.arange(150) % 3 * 4 + 1)
    scaler, svm = StandardScaler(), SVMClassifier()
    pipeline = make_pipeline(make_pipeline(scaler), svm)
    expected = no.validate(pipeline, data).predictions
    with config_context(enable_metadata_routing=True):
        for step in (scaler, svm) if requests else ():
            step.set_fit_request(sample_weight=True)
        assert_array_equal(no.validate(pipeline, data).predictions, expected)
        assert_allclose(fitted(pipeline, data)[0][0].mean_, np.average(data.X, 0, data.weights))
        scaler.set_fit_request(sample_weight=False)
        assert_allclose(fitted(pipeline, data)[0][0].mean_, data.X.mean(0))


def test_too_few_groups_are_refused():
    with pytest.raises(ValueError, match="too few independent"):
        no.validate(SVMClassifier(), no.Dataset(IRIS.X[:100], IRIS.y[:100], groups=IRIS.y[:100]))


def test_a_dask_cluster_gives_equal_results():
    distributed = pytest.importorskip("distributed")

    def work():
        found = no.validate(SVMClassifier(), IRIS, {"C": [0.1, 10]}, folds=3)
        return found.chosen, found.predictions, SVMClassifier().fit(IRIS.X, IRIS.y)

    chosen, predictions, local = work()
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:

        def executed():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        with joblib.parallel_config(backend="dask"):
            SVMClassifier().fit(IRIS.X, IRIS.y)
            pairs = executed()
            remote = work()
        assert 0 < pairs < executed() - 3
    assert remote[0] == chosen
    assert_array_equal(remote[1], predictions)
    assert_allclose(remote[2].dual_coef_, local.dual_coef_, atol=1e-9)


def test_resampled_halves_keep_equal_rows_of_different_groups_together(monkeypatch):
    rows, halves = no.generate.blobs(10), []
    data = no.Dataset(np.tile(rows.X, (2, 1)), np.tile(rows.y, 2)).replace(groups=np.arange(20))

    def record(model, y, masks):
        halves.extend(masks)
        return [], np.zeros((len(masks), 2))

    monkeypatch.setattr("novikov_opt.studies.stability._fits", record)
    no.band_stability(no.Fusion(data), 5, 1)
    assert len(halves) == 10 and all(np.array_equal(half[:10], half[10:]) for half in halves)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_regressor_agrees_with_scikit_learn_on_the_same_folds(weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 2)), rng.integers(1, 1 + 3 * weighted, 80, endpoint=True)
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=80)
    data = no.Dataset(X, y, weights)
    found = no.validate(SVMRegressor(gamma=0.5), data, folds=4)
    assert found.is_regression and np.bincount(found.folds).tolist() == [20] * 4

    def predicted(**parameters):
        peer, folds = SVR(tol=1e-9, **parameters), PredefinedSplit(found.folds)
        return cross_val_predict(peer, X, y, cv=folds, params={"sample_weight": weights})

    def error(parameters):
        return root_mean_squared_error(y, predicted(**parameters), sample_weight=weights)

    assert_allclose(found.predictions, predicted(gamma=0.5), atol=1e-4)
    assert found.error == pytest.approx(error({"gamma": 0.5}), rel=1e-4)
    assert found.interval[0] < found.error < found.interval[1] and "root mean square" in repr(found)
    grid = {"C": [0.01, 1, 100], "gamma": [0.01, 0.5, 30]}
    assert tune(SVMRegressor(), data, grid, folds=4) == min(ParameterGrid(grid), key=error)


def test_residuals_of_one_size_get_the_chi_squared_interval():
    error, *interval = rms_interval(np.tile([2.0, -2.0], 10), np.ones(20), np.arange(20), 0.9)
    assert error == 2
    assert_allclose(interval, 2 * np.sqrt(20 / chi2.ppf([0.95, 0.05], 20)))


@pytest.mark.parametrize(
    ("draw", "size"),
    [
        pytest.param(lambda rng: rng.normal(size=20), 1, id="few"),
        pytest.param(lambda rng: rng.normal(size=300), 1, id="many"),
        pytest.param(lambda rng: rng.laplace(0, 0.5**0.5, 60), 1, id="few with long tails"),
        pytest.param(lambda rng: rng.laplace(0, 0.5**0.5, 300), 1, id="many with long tails"),
        pytest.param(
            lambda rng: 0.8 * rng.normal(size=30).repeat(10) + 0.6 * rng.normal(size=300), 10, id="groups"
        ),
    ],
)
def test_the_interval_covers_the_root_mean_square(draw, size):
    """Each kind of residual has a mean square of 1."""
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        count = len(residuals := draw(rng))
        _, low, high = rms_interval(residuals, np.ones(count), np.arange(count) // size, 0.95)
        covered += low <= 1 <= high
    assert covered / 2000 > 0.93
    if size == 1:  # a group never counts for more than one row, so with groups it errs on the safe side
        assert covered / 2000 < 0.995


def test_a_nu_that_leaves_no_margin_loses_the_tuning():
    data, classifier = no.generate.blobs(100, 2, 1.0), NuSVMClassifier(kernel="linear")
    with pytest.raises(ValueError, match="no margin"):
        no.validate(classifier, data, {"nu": [0.05]})
    assert tune(classifier, data, {"nu": [0.05, 0.95]}) == {"nu": 0.95}
