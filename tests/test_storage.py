import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as scalers
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

import novikov_opt as no
from novikov_opt import estimators as ours
from novikov_opt.storage.codec import RECORDS

pytestmark = pytest.mark.filterwarnings("ignore::novikov_opt.NotCertifiedWarning")

FIXTURES = Path(__file__).parent / "fixtures"
CODES = np.arange(12) % 3
X = np.sin(np.arange(60.0) ** 2).reshape(12, 5) + 1.5 * np.eye(3, 5)[CODES]
Y = np.array(["ash", "birch", "çam"], object)[CODES]
FRAME = pd.DataFrame(X, columns=["900", "902", "904", "906", "908"])
KERNELS = [no.Linear() * no.Polynomial(2), no.Potential().on([0, 1]) + 2 * no.Laplacian()]
KINDS = {
    "svm": (make_pipeline(scalers.MinMaxScaler(), ours.SVMClassifier()), FRAME, Y),
    "precomputed": (ours.SVMClassifier(kernel="precomputed"), X @ X.T, CODES == 1),
    "centred": (ours.SVMClassifier(kernel="poly", degree=2, gamma=1e-3), X + 100, CODES),
    "perceptron": (ours.PerceptronClassifier(kernel="rbf"), sparse.csr_array(X), CODES),
    "fusion": (ours.KernelFusionClassifier(KERNELS, prior=no.NormBall(2)), X, CODES % 2),
    "ordered": (
        make_pipeline(
            ours.SNV(), ours.SavitzkyGolay(3, 1), scalers.StandardScaler(), ours.OrderedSelectionClassifier()
        ),
        FRAME,
        Y,
    ),
    "hierarchical": (
        make_pipeline(ours.OrderedSelectionClassifier(), ours.HierarchicalNormalClassifier()),
        X,
        Y,
    ),
}
LATER_CLASSIFIERS = {
    "nu-svm of two": (ours.NuSVMClassifier(nu=0.4), X, CODES == 1),
    "nu-svm of three": (ours.NuSVMClassifier(nu=0.4), FRAME, Y),
    "linear nu-svm of three": (ours.NuSVMClassifier(nu=0.4, kernel="linear"), X, Y),
    "one-class": (ours.OneClassDetector(nu=0.3), X, None),
    "linear one-class": (ours.OneClassDetector(nu=0.3, kernel="linear"), X + 2, None),
}
TARGETS = X[:, 0] - 2 * X[:, 1] ** 2
REGRESSORS = {
    "linear regression": (ours.SVMRegressor(kernel="linear"), X, TARGETS),
    "rbf regression": (ours.SVMRegressor(), sparse.csr_array(X), TARGETS),
    "scaled linear regression": (
        make_pipeline(scalers.MinMaxScaler(), ours.SVMRegressor(kernel="linear")),
        X,
        TARGETS,
    ),
    "scaled rbf regression": (
        make_pipeline(scalers.StandardScaler(), ours.SVMRegressor(C=3)),
        FRAME,
        TARGETS,
    ),
}
ALL_KINDS = KINDS | LATER_CLASSIFIERS | REGRESSORS


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        document = json.loads(old.read("classifier.json"))
        change(document)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "classifier.json" else old.read(name))
    return target


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_a_loaded_classifier_is_the_fitted_one(kind, tmp_path):
    estimator, rows, labels = ALL_KINDS[kind]
    no.save_classifier(estimator.fit(rows, labels), tmp_path / "a", notes={"type": "trial", "gap": np.inf})
    loaded = no.load_classifier(tmp_path / "a")
    score = estimator.predict if kind in REGRESSORS else estimator.decision_function
    assert_array_equal(loaded.decision_function(rows * 1.3), score(rows * 1.3))
    assert_array_equal(loaded.predict(rows), estimator.predict(rows), strict=True)
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    assert list(loaded.certificates) == getattr(last, "certificates_", [])
    assert loaded.notes == {"type": "trial", "gap": np.inf}
    no.save_classifier(loaded, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_files_still_predict_as_they_did(kind):
    """Each file's notes hold the scores that the estimator gave when it was saved. Never write them anew."""
    loaded = no.load_classifier(FIXTURES / f"{kind}-v1.nvk")
    assert_allclose(loaded.decision_function(KINDS[kind][1]), loaded.notes["scores"], atol=1e-10)
    assert loaded.predict(KINDS[kind][1]).tolist() == list(loaded.notes["labels"])


def test_the_version_2_file_still_predicts_as_it_did():
    """Its notes hold what the regressor predicted when it was saved. Never write it anew."""
    loaded = no.load_classifier(FIXTURES / "regression-v2.nvk")
    assert_allclose(loaded.decision_function(FRAME), loaded.notes["scores"], atol=1e-10)
    assert_allclose(loaded.predict(FRAME), loaded.notes["scores"], atol=1e-10)
    peer = make_pipeline(scalers.StandardScaler(), SVR(C=3, tol=1e-9)).fit(X, TARGETS)
    assert_allclose(loaded.predict(1.3 * X), peer.predict(1.3 * X), atol=1e-4)


def test_the_fixtures_hold_every_record_of_the_format():
    text = "".join(zipfile.Path(path, "classifier.json").read_text() for path in FIXTURES.glob("*.nvk"))
    assert [name for name in RECORDS if f'"type": "{name}"' not in text] == []


@pytest.mark.parametrize(
    "step",
    [
        scalers.StandardScaler(with_mean=False),
        scalers.StandardScaler(with_std=False),
        scalers.RobustScaler(),
        scalers.MaxAbsScaler(),
        scalers.MinMaxScaler((-1, 1), clip=True),
        "passthrough",
    ],
    ids=repr,
)
def test_scalers_and_searches_are_kept(step, tmp_path):
    pipeline = make_pipeline(step, ours.SVMClassifier(kernel="linear", multi_class="ovo"))
    search = GridSearchCV(pipeline, {"svmclassifier__C": [1, 10]}, cv=2).fit(X, Y)
    no.save_classifier(search, tmp_path / "a")
    assert_array_equal(
        no.load_classifier(tmp_path / "a").decision_function(3 * X), search.decision_function(3 * X)
    )


def test_a_frames_columns_are_matched_by_name():
    loaded = no.load_classifier(FIXTURES / "svm-v1.nvk")
    mixed = FRAME.iloc[:, ::-1].assign(remark="text")
    assert_array_equal(loaded.decision_function(mixed), loaded.decision_function(X))
    with pytest.raises(ValueError, match="no column '902'"):
        loaded.predict(FRAME.drop(columns="902"))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.SVMClassifier(kernel=lambda A, B: A @ B.T), "your own code"),
        (ours.SVMClassifier(kernel=no.RBF() + no.CustomKernel(lambda A, B: A @ B.T)), "your own code"),
        (make_pipeline(PCA(2), ours.SVMClassifier()), "PCA cannot be saved"),
        (SVC(), "not SVC"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(estimator, message, tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(ValueError, match=message):
        no.save_classifier(estimator.fit(X, Y), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_write_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError("the disk is full")

    (path := tmp_path / "a").write_text("old")
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match="full"):
        no.save_classifier(ours.SVMClassifier().fit(X, Y), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@given(st.integers(0, 10**6), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path, seed, cut):
    source, rng = FIXTURES / "ordered-v1.nvk", np.random.default_rng(seed)
    content = bytearray(source.read_bytes())
    content[place := rng.integers(len(content))] ^= 1 << int(rng.integers(8))
    (tmp_path / "a").write_bytes(content[:place] if cut else content)
    try:
        loaded = no.load_classifier(tmp_path / "a")
    except ValueError as error:
        assert "is damaged" in str(error)
    else:
        assert_array_equal(loaded.decision_function(X), no.load_classifier(source).decision_function(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(version=4), "version 4.*upgrade"),
        (lambda document: document.update(format="other"), "not a saved classifier"),
        (lambda document: document["classifier"].update(columns=4), "damaged"),
        (lambda document: document.update(classifier=[]), "holds no classifier"),
        (lambda document: document["classifier"]["rule"].update(type="forest"), "damaged"),
    ],
)
def test_other_files_are_refused(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        no.load_classifier(rewritten(FIXTURES / "svm-v1.nvk", tmp_path / "a", change))


@pytest.mark.parametrize("names", [range(5), range(908, 898, -2)])
def test_numbered_columns_are_matched_by_name(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    fitted = ours.SVMClassifier(kernel="linear").fit(frame, Y)
    no.save_classifier(fitted, tmp_path / "a")
    scores = no.load_classifier(tmp_path / "a").decision_function(frame.iloc[:, ::-1])
    assert_array_equal(scores, fitted.decision_function(frame))


def test_numbered_columns_out_of_order_need_saved_names(tmp_path):
    frame = pd.DataFrame(X)
    fitted = make_pipeline(scalers.StandardScaler(), ours.SVMClassifier()).fit(frame, Y)
    no.save_classifier(fitted, tmp_path / "a")
    assert_array_equal(no.load_classifier(tmp_path / "a").predict(frame), fitted.predict(frame))
    with pytest.raises(ValueError, match="feature_names="):
        no.load_classifier(tmp_path / "a").predict(frame.iloc[:, ::-1])
    no.save_classifier(fitted, tmp_path / "a", feature_names=frame.columns)
    assert_array_equal(no.load_classifier(tmp_path / "a").predict(frame.iloc[:, ::-1]), fitted.predict(frame))


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_only_a_regressor_needs_version_2(kind, tmp_path):
    estimator, rows, labels = ALL_KINDS[kind]
    no.save_classifier(estimator.fit(rows, labels), tmp_path / "a")
    document = json.loads(zipfile.Path(tmp_path / "a", "classifier.json").read_text())
    assert document["version"] == (2 if kind in REGRESSORS else 1)
