"""What lets `SVMClassifier` stand in for `SVC` and `LinearSVC`: probabilities, limits, names and objects."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.calibration import _SigmoidCalibration
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC, LinearSVC

import novikov_opt as no
from novikov_opt.estimators import NuSVMClassifier, SVMClassifier, SVMClassifierCV, SVMRegressor
from novikov_opt.estimators.probabilities import Sigmoids

X, Y = make_classification(1600, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0)


def test_the_logistic_loss_gives_the_probabilities_of_logistic_regression():
    ours = SVMClassifier(kernel="linear", loss="log_loss", tol=1e-12).fit(X, Y > 0)
    assert np.allclose(
        ours.predict_proba(X), LogisticRegression(tol=1e-12).fit(X, Y > 0).predict_proba(X), atol=1e-5
    )
    assert not hasattr(SVMClassifier(), "predict_proba")
    with pytest.raises(ValueError, match="needs probabilities"):
        SVMClassifierCV(scoring="neg_log_loss").fit(X, Y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("ours", [SVMClassifier(), SVMClassifier(multi_class="ovr"), NuSVMClassifier()])
@pytest.mark.parametrize("y", [Y, Y > 0])
def test_calibrated_probabilities_are_as_good_as_those_of_libsvm(ours, y):
    theirs = SVC(probability=True, random_state=0).fit(X[:600], y[:600]).predict_proba(X[600:])
    found = ours.set_params(probability=True).fit(X[:600], y[:600]).predict_proba(X[600:])
    assert np.allclose(found.sum(1), 1) and log_loss(y[600:], found) < 1.06 * log_loss(y[600:], theirs)


def test_calibration_uses_held_out_scores_and_its_seed():
    noise, fit = np.arange(200) % 2, SVMClassifier(C=1e3, gamma=1, probability=True)
    assert fit.fit(X[:200], noise).score(X[:200], noise) == 1
    assert np.abs(fit.predict_proba(X[200:]) - 0.5).mean() < 0.05
    runs = [
        SVMClassifier(probability=True, random_state=s).fit(X[:200], Y[:200]).predict_proba(X)
        for s in (1, 1, 2)
    ]
    assert (runs[0] == runs[1]).all() and (runs[0] != runs[2]).any()
    lone = SVMClassifier(probability=True).fit(X[:31], np.append(Y[:30], 7))
    assert np.isfinite(lone.predict_proba(X)).all()


def test_the_sigmoid_is_platts():
    scores, positive = X[:, 0] + 2.0 * (Y > 0), Y > 0
    ours = Sigmoids.fitted(scores[:, None], positive * 1, np.ones(len(Y)), False)
    theirs = _SigmoidCalibration().fit(scores, positive)
    assert [ours.slope[0], ours.offset[0]] == pytest.approx([-theirs.a_, -theirs.b_], rel=1e-3)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-30, 30), min_size=3, max_size=6))
def test_pairs_that_agree_give_back_their_probabilities(logs):
    first, second = np.triu_indices(len(logs), 1)
    odds = (np.array(logs)[first] - np.array(logs)[second])[None]
    assert np.allclose(Sigmoids.of_log_odds(len(first)).probabilities(odds, len(logs), True), softmax(logs))


@pytest.mark.parametrize(
    ("kernel", "rows", "most"), [("rbf", 1600, 30), ("rbf", 200, 5), ("linear", 1600, 2), ("linear", 200, 3)]
)
def test_max_iter_stops_a_fit_that_still_predicts(kernel, rows, most):
    with pytest.warns(no.NotCertifiedWarning, match="iteration limit"):
        fit = SVMClassifier(kernel=kernel, max_iter=most).fit(X[:rows], Y[:rows] > 0)
    assert fit.fit_status_ == 1 and fit.n_iter_[0] <= most and len(fit.predict(X)) == len(X)
    assert SVMClassifier(kernel=kernel, max_iter=10**6).fit(X[:rows], Y[:rows] > 0).fit_status_ == 0


def test_verbose_and_cache_size(capsys):
    small, large = SVMClassifier(cache_size=0.1, verbose=True).fit(X, Y), SVMClassifier().fit(X, Y)
    assert capsys.readouterr().out.count("optimal at gap") == 3
    # A batch holds the whole matrix.
    assert large.solutions_[0].routes == ("batch",) != small.solutions_[0].routes
    assert np.allclose(small.intercept_, large.intercept_, atol=1e-3)


@pytest.mark.parametrize(
    ("loss", "penalty"), [("hinge", "l2"), ("squared_hinge", "l2"), ("squared_hinge", "l1")]
)
def test_the_names_of_linear_svc(loss, penalty):
    options = {"loss": loss, "penalty": penalty, "C": 0.01, "fit_intercept": False}
    theirs = LinearSVC(tol=1e-9, max_iter=10**6, **options).fit(X, Y)
    assert np.allclose(
        SVMClassifier(kernel="linear", tol=1e-10, **options).fit(X, Y).coef_, theirs.coef_, atol=1e-4
    )
    with pytest.raises(ValueError, match="the loss 'hing' is unknown"):
        SVMClassifier(loss="hing").fit(X, Y)


@pytest.mark.parametrize("penalty", ["l1", no.L1(), no.Ridge() + 2 * no.L1()])
def test_select_from_model_keeps_every_nonzero_feature(penalty):
    selector = SelectFromModel(SVMClassifier(kernel="linear", penalty=penalty, C=0.05)).fit(X, Y > 0)
    assert (
        selector.get_support() == (selector.estimator_.coef_[0] != 0)
    ).all() and selector.get_support().sum() > 3


def shared_letters(A, B):
    return [[len({*a} & {*b}) for b in B] for a in A]


@pytest.mark.parametrize("kind", [list, np.array, lambda words: [{*word} for word in words]])
def test_a_kernel_function_takes_objects(kind, tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(90) % 3
    words = ["".join(rng.choice([*"abcdefghij"][2 * k :], rng.integers(2, 7))) for k in labels]
    gram, objects = np.array(shared_letters(words, words)), kind(words)
    ours = SVMClassifier(
        kernel=shared_letters, probability=True, decision_function_shape="ovo", tol=1e-10
    ).fit(objects[:60], labels[:60])
    theirs = SVC(kernel="precomputed", decision_function_shape="ovo", tol=1e-9).fit(
        gram[:60, :60], labels[:60]
    )
    assert np.allclose(
        ours.decision_function(objects[60:]), theirs.decision_function(gram[60:, :60]), atol=1e-3
    )
    assert (
        cross_val_score(SVMRegressor(kernel=shared_letters), objects, labels, error_score="raise").mean() > 0
    )
    assert (
        SVMClassifierCV(kernel=shared_letters, Cs=[0.1, 1]).fit(objects, labels).score(objects, labels) > 0.6
    )
    with pytest.raises(ValueError, match="your own code"):
        no.save_classifier(ours, tmp_path / "m")


def test_the_models_are_those_that_a_fit_solves():
    X, y = load_iris(return_X_y=True)
    for estimator in (SVMClassifier(), SVMClassifier(kernel="linear"), NuSVMClassifier(), SVMRegressor()):
        optima = [no.solve(model).objective for model in estimator.models(X, y)]
        assert optima == pytest.approx([own.objective for own in estimator.fit(X, y).solutions_], rel=3e-6)
