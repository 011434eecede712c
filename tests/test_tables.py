"""From a table with an ID, categories, gaps and a rare class to a report and probabilities."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.svm import SVC

import novikov_opt as no
from novikov_opt.cli import main
from novikov_opt.data.files import read_file
from novikov_opt.estimators import SVMClassifier, table_encoder
from novikov_opt.studies.assessment import Assessment


def customers(rows, seed, rare=-4.5):
    rng = np.random.default_rng(seed)
    plan = rng.choice(["basic", "plus", "<b>pro</b>"], rows)
    age, spend = rng.normal(40, 10, rows).round(1), rng.gamma(4, 250, rows).round(2)
    odds = rare + 2.5 * (plan == "plus") + 0.15 * (age - 40)
    frame = pd.DataFrame(
        {"customerID": [f"{seed}-{k:04d}" for k in range(rows)], "plan": plan, "age": age, "spend": spend}
    )
    frame["comment"] = [f"called on day {k} about the bill again" for k in range(rows)]
    frame["churn"] = np.where(rng.random(rows) < 1 / (1 + np.exp(-odds)), "left", "stayed")
    frame.loc[rng.choice(rows, rows // 30), "spend"] = np.nan
    frame.loc[rng.choice(rows, rows // 50), "plan"] = np.nan
    return frame


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        code = main(line.split())
        out, error = capsys.readouterr()
        return code, json.loads(out) if "--json" in line and out else out, error

    return command


def test_a_table_goes_to_a_report_and_to_probabilities_beside_its_ids(run):
    train, new = customers(900, 0), customers(1500, 1)
    train.loc[[3, 5], "churn"] = np.nan
    train.to_csv("train.csv", index=False)
    new.loc[0, "plan"], new.loc[1, "age"] = "never seen", np.nan
    new.drop(columns="churn").iloc[:, ::-1].to_csv("new.csv", index=False)
    code, out, error = run("fit train.csv --label churn --tune --probability -o m --report r.html")
    assert code == 0 and "class_weight = balanced" in out and "by balanced accuracy" in out
    assert (
        "for want of a label: 2 rows" in error
        and "an identifier: column 1" in error
        and "as text: column 5" in error
    )
    assert "never predicts" not in out and "as left" in out
    page = Path("r.html").read_text("utf-8")
    assert page.count("<img") == 3 and "minimise" in page and "<b>" not in page and "://" not in page

    assert run("predict m new.csv -o out.csv")[0] == 0
    found = pd.read_csv("out.csv")
    assert [*found] == ["customerID", "prediction", "probability_left", "probability_stayed"]
    assert (found.customerID == new.customerID).all() and np.allclose(found.iloc[:, 2:].sum(axis=1), 1)
    # The classes were balanced for the fit, and the probabilities still follow their true frequencies.
    assert found.probability_left.mean() == pytest.approx((new.churn == "left").mean(), abs=0.025)
    assert metrics.recall_score(new.churn, found.prediction, pos_label="left") > 0.65


def test_the_defaults_are_the_steps_that_one_would_write_by_hand(run):
    train, test = customers(300, 2, -1), customers(300, 3, -1)
    train.to_csv("train.csv", index=False)
    test.assign(plan=" " + test.plan.str.upper()).to_csv("test.csv", index=False)
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    front = ColumnTransformer([("n", numbers, ["age", "spend"]), ("c", OneHotEncoder(), ["plan"])])
    expected = make_pipeline(front, SVC(kernel="linear", tol=1e-9)).fit(train, train.churn).predict(test)
    found = run("fit train.csv --label churn --test test.csv --json")[1]
    assert found["preprocessing"] == ["encode", "fill", "standard"]
    assert found["test"]["confusion"] == metrics.confusion_matrix(test.churn, expected).tolist()
    assert found["test"]["guessing_error"] == np.mean(test.churn != train.churn.mode()[0])
    code, _, error = run("fit train.csv --label churn --no-encode --no-fill --scale none")
    assert code == 2 and "(spend) has a missing value" in error
    assert "6 features" in run("show train.csv --label churn")[1]


def test_useless_classifiers_are_called_that(run):
    customers(900, 0, -6).to_csv("rare.csv", index=False)
    code, out, _ = run("fit rare.csv --label churn")
    assert (
        code == 0
        and "never predicts left" in out
        and "no better than guessing" in out
        and "--balanced" in out
    )
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3))).add_prefix("x")
    noise.assign(label=np.arange(200) % 2).to_csv("noise.csv", index=False)
    assert "better than guessing" in run("fit noise.csv --kernel rbf -C 1000 --validate")[1]
    found = run("fit noise.csv --method regression --label x0 --validate --report r.html --json")[1]
    assert "better than guessing" in found["verdicts"][0] and found["validation"]["r2"] < 0.02


def test_rows_that_are_equal_by_chance_are_not_taken_for_copies(run):
    rng = np.random.default_rng(0)
    kind = rng.integers(8, size=600)
    label = np.where((kind % 2 == 0) != (rng.random(600) < 0.05), "yes", "no")
    pd.DataFrame({"kind": np.array([*"abcdefgh"])[kind], "label": label}).to_csv("f.csv", index=False)
    found = run("fit f.csv --validate --probability -o m --json")[1]
    assert found["validation"]["error"] == found["training_error"] < 0.08 and not found["verdicts"]
    assert np.max(run("predict m f.csv --json")[1]["probabilities"], axis=1) == pytest.approx(0.95, abs=0.03)


def test_a_name_for_groups_stays_out_and_unseen_categories_are_counted(run):
    frame = customers(300, 0, 0).assign(
        patient=np.repeat([f"P{k}" for k in range(50)], 6), paid=np.arange(300) % 3 > 0
    )
    frame.assign(churn=np.arange(300) // 6 % 2).rename(columns={"spend": "age"}).to_csv("f.csv", index=False)
    code, _, error = run("fit f.csv --label churn -o m")
    assert code == 0 and "would keep together: column 7 (patient)" in error
    expected = run("predict m f.csv")[1]
    new = pd.read_csv("f.csv").assign(paid=frame.paid * 1).rename(columns={"age.1": "age"})
    new.to_csv("codes.csv", index=False)
    new.assign(plan="gold").to_csv("gold.csv", index=False)
    assert run("predict m codes.csv")[1] == expected and "in 300 of 300 rows" in run("predict m gold.csv")[2]


def test_tuning_leaves_the_logistic_loss_true_probabilities(run):
    (frame := customers(600, 0, -5.5)).to_csv("f.csv", index=False)
    assert run("fit f.csv --label churn --loss logistic --balanced -o m")[0] == 0
    found = np.mean(run("predict m f.csv --json")[1]["probabilities"], axis=0)
    assert found[0] == pytest.approx((frame.churn == "left").mean(), abs=0.01)


def test_stray_cells_are_never_categories(run):
    frame = customers(100, 0, 0).astype({"age": object})
    frame.loc[7, "age"] = "forty"
    frame.to_csv("f.csv", index=False)
    code, _, error = run("fit f.csv --label churn")
    assert code == 2 and "row 9, column 3 (age) holds 'forty'" in error


def test_nominal_attributes_and_named_codes_are_categories(run):
    rows = "\n".join(
        f"{k % 3 + 1},{'?' if k == 4 else k / 7},{'yes' if k % 3 == 1 else 'no'}" for k in range(60)
    )
    Path("f.arff").write_text(
        f"@relation r\n@attribute zone {{1,2,3}}\n@attribute x real\n@attribute c {{yes,no}}\n@data\n{rows}"
    )
    Path("f.csv").write_text(f"zone,x,class\n{rows}")
    assert read_file("f.arff", encode=True, gaps=True).text_columns == [0]
    errors = [
        run(f"fit {line} --json")[1]["training_error"]
        for line in ("f.arff", "f.csv --categorical zone", "f.csv")
    ]
    assert errors[:2] == [0, 0] and errors[2] > 0.2  # the middle zone is no half-line


def test_metrics_and_any_numeric_option_can_be_tuned(run):
    frame = customers(240, 4, -1.5)
    frame.to_csv("f.csv", index=False)
    found = run("fit f.csv --label churn --metric f1 --json")[1]
    data = no.Records(frame[["plan", "age", "spend"]], frame.churn)
    result = no.validate(make_pipeline(table_encoder(), SVMClassifier(kernel="linear")), data)
    folds = (result.folds == k for k in range(5))
    scores = [
        metrics.f1_score(result.labels[own], result.predictions[own], pos_label="left") for own in folds
    ]
    assert found["validation"]["score"] == pytest.approx(np.mean(scores))
    found = run("fit f.csv --label churn --try l1=1000,0.1 --try ridge=1,2 --report r.html --json")[1]
    assert found["chosen"]["l1"] == 0.1 and found["chosen"]["ridge"] in (1, 2)
    assert run("fit f.csv --label churn --metric neg_log_loss --probability --try C=1,2")[0] == 0
    for line, message in {
        "--metric acuracy": "mean accuracy",
        "--try kernel=rbf": "takes a number",
        "--try epsilon=1,2": "no --epsilon",
    }.items():
        assert message in run(f"fit f.csv --label churn {line}")[2]


def test_fusion_takes_views_as_ranges_of_the_files_columns(run):
    rings = no.generate.rings(120)
    frame = pd.DataFrame(
        np.hstack([np.random.default_rng(0).normal(size=(120, 2)), rings.X]), columns=[*"abcd"]
    )
    frame.insert(0, "class", rings.y)
    frame.to_csv("f.csv", index=False)
    relevance = run("fit f.csv --method fusion --views 2:3,c:d --json")[1]["relevance"]
    assert relevance["rbf on c:d"] > 0.8 > 0.2 > relevance["rbf on 2:3"]


def test_the_encoder_learns_nothing_from_held_out_rows():
    frame = customers(60, 5, 0)
    seen = []

    class Spy(StandardScaler):
        def fit(self, X, y=None):
            seen.append(len(X))
            return super().fit(X)

    no.validate(
        make_pipeline(table_encoder(Spy()), SVMClassifier()), no.Records(frame.iloc[:, 1:4], frame.churn)
    )
    assert seen == [48] * 5


FRAME = customers(150, 6, 0).assign(zone=np.arange(150) % 4)
TEXT = make_pipeline(
    SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first", sparse_output=False)
)
FRONTS = [
    table_encoder(),
    ColumnTransformer(
        [("c", TEXT, ["plan"]), ("n", SimpleImputer(add_indicator=True), [2])], remainder="passthrough"
    ),
    ColumnTransformer(
        [
            ("c", OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3), ["zone", "plan"]),
            ("n", StandardScaler(), ["age"]),
        ],
        sparse_threshold=1,
        transformer_weights={"n": 2},
    ),
    ColumnTransformer(
        [
            (
                "c",
                OrdinalEncoder(
                    handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
                ),
                slice(0, 1),
            )
        ]
    ),
]


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("method", [None, "sigmoid", "isotonic"])
def test_encoders_and_calibrations_are_saved_whole(front, method, tmp_path):
    X = FRAME[["plan", "age", "spend", "zone"]]
    y = np.digitize(FRAME.age, [35, 45] if method != "sigmoid" else [40])
    fitted = make_pipeline(front, SVMClassifier(probability=method is None))
    fitted = (CalibratedClassifierCV(fitted, method=method, cv=3) if method else fitted).fit(X, y)
    no.save_classifier(fitted, tmp_path / "m")
    saved = no.load_classifier(tmp_path / "m")
    new = X if front is FRONTS[1] else X.replace({"plan": {"basic": "new"}, "zone": {3: 9}})
    assert np.allclose(saved.predict_proba(new.iloc[:, ::-1]), fitted.predict_proba(new), atol=1e-9)
    assert (saved.predict(new) == fitted.predict(new)).all()
    assert json.loads(zipfile.Path(tmp_path / "m", "classifier.json").read_text())["version"] == 3
    if front is FRONTS[1]:
        with pytest.raises(ValueError, match="unseen category 'new'"):
            saved.predict(X.assign(plan="new"))


def test_a_calibration_within_a_pipeline_or_of_a_frozen_fit_predicts_from_a_file(run):
    X, y = FRAME[["plan", "age", "spend"]], FRAME.churn
    FRAME.to_csv("f.csv", index=False)
    frozen = FrozenEstimator(make_pipeline(table_encoder(), SVMClassifier()).fit(X, y))
    for fitted in (
        make_pipeline(table_encoder(), CalibratedClassifierCV(SVMClassifier(), ensemble=False)),
        CalibratedClassifierCV(frozen),
    ):
        no.save_classifier(fitted.fit(X, y), "m")
        assert np.allclose(run("predict m f.csv --json")[1]["probabilities"], fitted.predict_proba(X))


def test_the_third_version_of_the_file_still_opens():
    folder = Path(__file__).parent / "fixtures"
    expected = json.loads((folder / "version-3.json").read_text())
    for name, probabilities in expected["probabilities"].items():
        found = no.load_classifier(folder / name).predict_proba(pd.DataFrame(expected["rows"]))
        assert np.allclose(found, probabilities, atol=1e-12)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(1, 3)), min_size=1, max_size=30))
def test_an_assessment_agrees_with_scikit_learn(rows):
    truth, said, weights = np.array(rows).T
    found = Assessment(truth, said, weights * 1.0, np.arange(len(rows)), np.arange(3), 0)
    assert (
        found.confusion == metrics.confusion_matrix(truth, said, labels=range(3), sample_weight=weights)
    ).all()
    recalls = metrics.recall_score(
        truth, said, labels=range(3), average=None, sample_weight=weights, zero_division=np.nan
    )
    assert np.allclose(found.recalls, recalls, equal_nan=True)
    assert found.never_predicted == sorted({*truth} - {*said})
