"""Searches that share their work, against the slow way: separate fits in `GridSearchCV`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

import novikov_opt as no
from novikov_opt.estimators import SVMClassifier, SVMClassifierCV, SVMRegressor, SVMRegressorCV
from novikov_opt.estimators.search import Search
from novikov_opt.selection.grids import central

CS, GAMMAS = [10, 0.1, 1], [0.02, "scale", 0.5]
WEIGHTS = 1.0 + np.arange(150) % 3


def classes(count, rows=150, seed=0):
    shares = np.arange(2, 2 + count) / np.arange(2, 2 + count).sum()
    return make_classification(
        rows, 6, n_informative=4, n_classes=count, weights=shares.tolist(), random_state=seed
    )


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    "scoring", [None, "balanced_accuracy", lambda fitted, X, y: -fitted.n_support_.sum() / 1e3]
)
def test_the_table_is_that_of_grid_search_on_svc(count, scoring):
    X, y = classes(count)
    ours = SVMClassifierCV(Cs=CS, gammas=GAMMAS, scoring=scoring, class_weight={0: 1.37}).fit(X, y)
    theirs = GridSearchCV(
        SVC(class_weight={0: 1.37}, tol=1e-6), {"C": CS, "gamma": GAMMAS}, scoring=scoring
    ).fit(X, y)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for name in ("mean_test_score", "std_test_score"):  # one row in 150 may be on the boundary
        assert ours.cv_results_[name] == pytest.approx(theirs.cv_results_[name], abs=0.012)
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1
    assert all(proof.status == "optimal" and proof.gap <= 1e-6 for proof in ours.certificates_)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"class_weight": "balanced", "multi_class": "ovr"},
        {"loss": no.SquaredHinge(), "kernel": "laplacian"},
        {"loss": no.Pinball(0.3), "kernel": "poly", "coef0": 1, "degree": 2},
        {"loss": no.Logistic()},
        {"fit_intercept": False},
        {"kernel": "linear", "penalty": no.L1(), "loss": no.SquaredHinge()},
        {"kernel": "linear", "loss": no.SquaredHinge()},
        {"kernel": "linear", "loss": no.HuberHinge(), "multi_class": "ovr", "class_weight": {0: 3}},
        {"kernel": "precomputed"},
        {"cache_size": 0.01},
    ],
    ids=str,
)
def test_out_of_fold_scores_are_those_of_separate_fits(count, options):
    (X, y), folds = classes(count), KFold(3)
    X = no.RBF(0.1)(X) if options.get("kernel") == "precomputed" else X
    shape = {} if "multi_class" in options or "penalty" in options else {"decision_function_shape": "ovo"}
    gammas = None if options.get("kernel") in ("linear", "precomputed") else ["scale"]
    search = SVMClassifierCV(Cs=[0.3, 3], gammas=gammas, cv=folds, **options, **shape).fit(X, y, WEIGHTS)
    params = {"sample_weight": WEIGHTS}
    slow = np.concatenate(
        [
            SVMClassifier(**search.best_estimator_.get_params())
            .fit(
                X[train][:, train] if gammas is None and X.shape[1] > 6 else X[train],
                y[train],
                params["sample_weight"][train],
            )
            .decision_function(X[test][:, train] if X.shape[1] > 6 else X[test])
            for train, test in folds.split(X)
        ]
    )
    assert search.out_of_fold_scores_ == pytest.approx(slow, abs=0.02)


@pytest.mark.parametrize("gamma", [0.1, "scale"])
@pytest.mark.parametrize("count", [2, 3])
def test_leave_one_out(count, gamma):
    X, y = classes(count, 90)
    search = SVMClassifierCV(Cs=[2], gammas=[gamma], cv=LeaveOneOut(), decision_function_shape="ovo").fit(
        X, y
    )
    peer = SVC(C=2, gamma=gamma, tol=1e-6, decision_function_shape="ovo")
    slow = np.concatenate(
        [peer.fit(X[train], y[train]).decision_function(X[test]) for train, test in LeaveOneOut().split(X)]
    )
    assert search.out_of_fold_scores_ == pytest.approx(slow, abs=0.01)


def test_groups_overlapping_splits_several_metrics_and_sparse_rows():
    (X, y), groups, metrics = classes(2), np.arange(150) // 10, ["roc_auc", "f1"]
    for cv in (GroupKFold(3), ShuffleSplit(4, test_size=0.3, train_size=0.5, random_state=0)):
        shared = {
            "cv": list(cv.split(X, y, groups)) if isinstance(cv, ShuffleSplit) else cv,
            "scoring": metrics,
            "refit": "f1",
        }
        ours = SVMClassifierCV(Cs=CS, gammas=[0.1], **shared).fit(sparse.csr_array(X), y, groups=groups)
        theirs = GridSearchCV(SVC(gamma=0.1, tol=1e-6), {"C": CS}, **shared).fit(X, y, groups=groups)
        for name in metrics:
            assert ours.cv_results_[f"mean_test_{name}"] == pytest.approx(
                theirs.cv_results_[f"mean_test_{name}"], abs=0.01
            )
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.01)


def test_a_fold_may_lack_a_class():
    X, y = classes(3)
    order = np.argsort(y, kind="stable")
    ours = SVMClassifierCV(Cs=[1], gammas=[0.1], cv=KFold(3)).fit(X[order], y[order])
    theirs = GridSearchCV(SVC(gamma=0.1), {"C": [1]}, cv=KFold(3)).fit(X[order], y[order])
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=0.007)


def test_a_regression_is_that_of_grid_search_on_svr_and_can_be_saved(tmp_path):
    X, y = make_friedman1(150, 5, random_state=0)
    ours = SVMRegressorCV(Cs=CS, gammas=GAMMAS).fit(X, y)
    theirs = GridSearchCV(SVR(tol=1e-6), {"C": CS, "gamma": GAMMAS}).fit(X, y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        theirs.cv_results_["mean_test_score"], abs=2e-3
    )
    huber = SVMRegressorCV(Cs=[5], gammas=[1.0], loss=no.Huber()).fit(X, y)
    slow = cross_val_predict(SVMRegressor(C=5, gamma=1.0, loss=no.Huber()), X, y)
    assert huber.out_of_fold_scores_ == pytest.approx(slow, abs=0.02)
    no.save_classifier(ours, tmp_path / "tuned.nvk")
    assert no.load_classifier(tmp_path / "tuned.nvk").predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)


@given(st.integers(0, 10**6))
def test_nothing_of_a_held_out_row_reaches_its_fold(seed):
    rng, (X, y) = np.random.default_rng(seed), classes(3, 60)
    split, other, labels = [(np.arange(40), np.arange(40, 60))], X.copy(), y.copy()
    other[50:], labels[40:] = 30 * rng.normal(size=(10, 6)), rng.integers(3, size=20)
    search = SVMClassifierCV(
        Cs=[1], gammas=["scale"], cv=split, class_weight="balanced", decision_function_shape="ovo"
    )
    before = search.fit(X, y).out_of_fold_scores_[40:50]
    assert search.fit(other, labels).out_of_fold_scores_[40:50] == pytest.approx(before, abs=0.01)


def test_random_labels_score_as_chance_although_a_step_selects_features():
    rng = np.random.default_rng(0)
    data = no.Dataset(rng.normal(size=(120, 400)), np.arange(120) % 2)
    pipeline = make_pipeline(StandardScaler(), SelectKBest(k=10), SVMClassifier())
    found = no.validate(
        pipeline, data, {"svmclassifier__C": "auto", "svmclassifier__gamma": "auto"}, scoring="roc_auc"
    )
    assert found.interval[0] < 0.5 < found.interval[1] and 0.35 < found.score < 0.65


def test_earlier_steps_are_fitted_once_a_fold(monkeypatch):
    fits, fit = [], StandardScaler.fit
    monkeypatch.setattr(
        StandardScaler, "fit", lambda self, X, *rest, **more: fits.append(len(X)) or fit(self, X)
    )
    grid = {"svmclassifier__C": CS, "svmclassifier__gamma": [0.1, 1]}
    no.tune(make_pipeline(StandardScaler(), SVMClassifier()), no.Dataset(*classes(2)), grid, folds=3)
    assert fits == [100] * 3


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_default_grids_follow_the_scale_of_the_data(kernel):
    X, y = classes(2)
    plain, tiny = (SVMClassifierCV(kernel=kernel).fit(scale * X, y) for scale in (1, 1e-4))
    assert tiny.best_score_ == pytest.approx(plain.best_score_, abs=0.01) and plain.best_score_ > 0.65


def test_a_grid_grows_past_a_winner_at_its_edge():
    x = np.linspace(0, 1, 400)[:, None]
    search = SVMClassifierCV(cv=KFold(3, shuffle=True, random_state=0)).fit(x, np.sin(60 * x[:, 0]) > 0)
    assert search.best_params_["gamma"] > 16 / x.var() and search.best_score_ > 0.9


def test_graded_classes_get_pairs():
    x = np.random.default_rng(0).uniform(0, 5, (200, 1))
    search = SVMClassifierCV(kernel="linear", cv=3).fit(x, x[:, 0].astype(int))
    assert search.best_params_["multi_class"] == "ovo" and search.best_score_ > 0.95


def test_of_tied_candidates_the_central_one_wins():
    assert central(np.array([[0, 1, 1, 1, 0], [0, 1, 1, 1, 0], [np.nan, 1, 1, 1, 0]])) == 7


def test_ctrl_c_keeps_the_scores_so_far(monkeypatch):
    def held(self, candidate, original=Search.held):
        if (
            candidate["gamma"] == 0.5
            and all(any(row) for key, row in self.found.items() if ("gamma", 0.02) in key)
            and not seen
        ):
            seen.append(True)
            raise KeyboardInterrupt
        return original(self, candidate)

    seen, (X, y) = [], classes(2)
    whole = SVMClassifierCV(Cs=[1], gammas=[0.02, 0.5]).fit(X, y)
    monkeypatch.setattr(Search, "held", held)
    with pytest.warns(UserWarning, match="interrupted"):
        cut = SVMClassifierCV(Cs=[1], gammas=[0.02, 0.5]).fit(X, y)
    assert cut.cv_results_["mean_test_score"][0] == whole.cv_results_["mean_test_score"][0]
    assert np.isnan(cut.cv_results_["mean_test_score"][1]) and cut.best_params_["gamma"] == 0.02


def test_joblib_tasks_give_the_same_scores():
    import joblib

    X, y = classes(3)
    alone = SVMClassifierCV().fit(X, y)
    with joblib.parallel_config(backend="threading"):
        spread = SVMClassifierCV(n_jobs=2).fit(X, y)
    assert np.array_equal(alone.out_of_fold_scores_, spread.out_of_fold_scores_)
    assert np.array_equal(alone.cv_results_["mean_test_score"], spread.cv_results_["mean_test_score"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [SVMClassifierCV, SVMRegressorCV])
def test_the_estimator_contract_holds(kind):
    assert len(check_estimator(kind(Cs=[1], gammas=["scale"], cv=3))) > 40


def test_the_picture_marks_the_winner():
    search = SVMClassifierCV(Cs=[0.1, 1, 10], gammas=[0.01, 0.1]).fit(*classes(2))
    ax = no.plot.tuning(search)
    assert np.array_equal(ax.images[0].get_array().T.ravel(), search.cv_results_["mean_test_score"])
    assert ax.patches[0].get_center() == pytest.approx(divmod(search.best_index_, 2))
    assert no.plot.tuning(SVMClassifierCV(kernel="linear").fit(*classes(2))).get_xlabel() == "C"
    pyplot.close("all")


def test_with_no_free_multiplier_the_intercept_is_the_middle_of_its_interval():
    X, y = classes(3, 360)
    options = {"C": 0.01, "gamma": 0.1, "class_weight": "balanced"}
    together, alone = (SVMClassifier(**options, solver=solver).fit(X, y) for solver in ("auto", "smo"))
    assert together.intercept_ == pytest.approx(alone.intercept_, abs=1e-6)
    search = SVMClassifierCV(Cs=[0.01], gammas=[0.1], cv=LeaveOneOut()).fit(
        X[:61], labels := np.arange(61) % 2
    )
    slow = cross_val_predict(
        SVMClassifier(C=0.01, gamma=0.1), X[:61], labels, cv=LeaveOneOut(), method="decision_function"
    )
    assert search.out_of_fold_scores_ == pytest.approx(slow, abs=1e-4)


def test_a_held_out_target_does_not_reach_its_fold():
    X, y = make_friedman1(120, 5, random_state=0)
    search = SVMRegressorCV(Cs=[10], gammas=[0.5], cv=[(np.arange(40, 120), np.arange(40))], refit=False)
    plain, wild = (search.fit(X, np.append(first, y[1:])).out_of_fold_scores_[:40] for first in (y[0], 1e6))
    assert np.array_equal(plain, wild)


def test_pipelines_with_a_precomputed_kernel_a_swapped_step_or_a_pipeline_inside():
    (X, y), grid = classes(3), {"svmclassifier__C": "auto"}
    centred = make_pipeline(KernelCenterer(), SVMClassifier(kernel="precomputed"))
    assert no.validate(centred, no.Dataset(no.RBF()(X), y), grid).error < 0.45
    swap = {"svmclassifier": [SVC()], "svmclassifier__C": [1e-3, 3]}
    assert (
        no.tune(make_pipeline(StandardScaler(), SVMClassifier()), no.Dataset(X, y), swap)["svmclassifier__C"]
        == 3
    )
    assert (
        len(no.tune(make_pipeline(StandardScaler(), make_pipeline(SVMClassifier())), no.Dataset(X, y))) == 2
    )


def test_a_candidate_with_no_answer_loses():
    search = SVMClassifierCV(Cs=[1, np.inf], kernel="linear").fit(*classes(2))
    assert search.best_params_ == {"C": 1} and np.isnan(search.cv_results_["mean_test_score"][1])


def test_a_kernel_path_shares_its_matrix_and_gives_each_models_own_optimum():
    data, Cs = no.Dataset(*classes(2, 400)), [0.01, 0.1, 10, 1]
    table = no.path(lambda C: no.SVM(data, C, kernel=no.RBF()), Cs)
    assert [solution.routes for solution in table.solution[1:]] == [("batch",)] * 3
    for C, solution in zip(Cs, table.solution, strict=True):
        assert no.certify(model := no.SVM(data, C, kernel=no.RBF()), solution).status == "optimal"
        assert np.array_equal(solution.predict(data.X), no.solve(model).predict(data.X))
