import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, OneClassSVM

import novikov_opt as no
from novikov_opt.cli import main
from novikov_opt.data.files import read_file


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """A command's exit code and output, in a folder that holds iris in two halves."""
    monkeypatch.chdir(tmp_path)
    frame = load_iris(as_frame=True).frame.rename(columns={"target": "class"})
    frame["class"] = np.array(["setosa", "=versicolor", "virginica"])[frame["class"]]
    frame[::2].to_csv("train.csv", index=False)
    frame[1::2].iloc[:, ::-1].to_csv("test.csv", index=False)

    def command(line, *more):
        code = main([*line.split(), *map(str, more)])
        out, error = capsys.readouterr()
        return code, json.loads(out) if "--json" in line else out, error

    return command


def test_fit_and_predict_agree_with_svc(run):
    train, test = no.read_dataset("train.csv"), no.read_dataset("test.csv")
    peer = make_pipeline(StandardScaler(), SVC(C=3, tol=1e-9)).fit(train.X, train.y)
    expected = peer.predict(test.X[:, ::-1])
    code, report, _ = run("fit train.csv --kernel rbf -C 3 --scale standard --test test.csv -o m --json")
    assert code == 0 and report["test"]["error"] == np.mean(expected != test.y)
    code, out, error = run("predict m test.csv")
    assert code == 0 and out.split() == expected.tolist() and f"{report['test']['error']:.2%}" in error
    assert run("predict m test.csv --json")[1]["test"] == report["test"]
    assert run("predict m test.csv --scores -o out.csv")[0] == 0
    with open("out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[:2] == ["prediction", "score =versicolor"]
    assert [row[0] for row in rows] == [label.replace("=", "'=") for label in expected]


@pytest.mark.parametrize(
    "words",
    [
        "--l1 1 --loss squared-hinge --balanced",
        "--kernel poly --try degree=1,2 --jobs 1",
        "--method ordered --no-stability --coupling 1 --grid 2x2",
        "--method fusion --kernels linear,rbf --norm 2",
        "--method perceptron --kernel rbf --scale range",
        "--method hierarchical",
    ],
)
def test_every_method_is_tuned_saved_and_applied(run, words):
    code, out, _ = run(f"fit train.csv --tune --folds 3 --test test.csv -o m {words}")
    assert code == 0 and "tuned" in out and "test error" in out
    assert run("predict m test.csv --json")[1]["test"]["error"] < 0.15


def test_the_error_after_tuning_is_the_nested_one(run):
    report = run("fit train.csv --try C=0.001,10 --tol 1e-6 --scale none --json")[1]
    classifier = no.estimators.SVMClassifier(kernel="linear")
    expected = no.validate(classifier, no.read_dataset("train.csv"), {"C": [0.001, 10]})
    assert report["chosen"] == {"C": 10} and report["validation"]["interval"] == list(expected.interval)


def test_chosen_classes_carry_over_to_scoring(run):
    for words, rows in [("--positive setosa", 75), ("--classes setosa virginica", 50)]:
        assert run(f"fit train.csv {words} -o m")[0] == 0
        scored = run("predict m test.csv --json")[1]["test"]
        assert (scored["error"], scored["rows"]) == (0, rows)
    assert "1 for setosa, 0 for the rest" in run("fit train.csv --positive setosa")[1]


def test_a_libsvm_test_file_may_have_fewer_columns(run):
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X, y, "train.svm", zero_based=False)
    dump_svmlight_file(X[:, :3], y, "test.svm", zero_based=False)
    assert run("fit train.svm --kernel rbf --test test.svm -o m")[0] == 0
    expected = SVC(tol=1e-9).fit(X, y).predict(X * [1, 1, 1, 0])
    assert run("predict m test.svm --json")[1]["predictions"] == expected.tolist()


def test_bands_are_listed_with_their_recurrence(run):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 30))
    X[:, 10:16] += 1.5 * y[:, None]
    header = ",".join(["class", *map(str, range(900, 930))])
    np.savetxt("spectra.csv", np.column_stack([y, X]), "%g", ",", header=header, comments="")
    best = max(run("fit spectra.csv --method ordered --json")[1]["bands"], key=lambda band: band["share"])
    assert abs(int(best["first"]) - 910) <= 2 and abs(int(best["last"]) - 915) <= 2
    assert best["recurs"] > 0.9 > 0.5 > best["shuffled"]


def test_falling_short_is_exit_code_1_and_still_saves(run):
    code, out, error = run("fit train.csv --solver demyanov --test train.csv -o m")
    assert code == 1 and "stopped" in out and "at gap" in error and "75 of 75 test rows" in error
    assert no.load_classifier("m").certificates[0].status == "stopped"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.csv", "nowhere.csv"),
        ("fit train.csv -o train.csv", "overwritten"),
        ("fit train.csv -o no/m", "no folder"),
        ("fit train.csv --method ordered --kernel rbf", "takes no --kernel"),
        ("fit train.csv --grid 2x2", "--grid belongs to"),
        ("fit train.csv --try gamma=1,2", "no --gamma"),
        ("fit train.csv --try C", "C=0.1,1,10"),
        ("fit train.csv -C 1 --tune", "nothing left"),
        ("fit train.csv --derivative 1", "window"),
        ("fit train.csv --validate --folds 1", "at least 2"),
        ("fit train.csv --method fusion --kernels rfb", "'rfb'"),
        ("fit train.csv --method nu-svm -C 2", "takes no -C"),
        ("fit train.csv --method nu-svm --nu 1.5", "largest possible"),
        ("fit train.csv --method one-class --tune", "no labels to tune"),
        ("fit train.csv --method one-class --test test.csv", "no labels to tune"),
        ("fit train.csv --method regression --positive setosa", "no classes"),
        ("fit train.csv --method regression --label class", "setosa"),
        ("fit train.csv --method regression --loss hinge", "epsilon-insensitive"),
        ("fit train.csv --method regression --tau 0.9", "has no --tau"),
        ("predict train.csv test.csv", "not a saved classifier"),
    ],
)
def test_a_mistake_gets_one_line(run, line, message):
    code, out, error = run(line + " -q")
    assert code == 2 and not out and message in error and error.count("\n") == 1


def test_the_libsvm_guides_scaled_result(run, real_data):
    folder = real_data / "svmguide1"
    words = "fit --kernel rbf -C 2 --gamma 2 --scale range --json"
    report = run(words, folder / "svmguide1", "--test", folder / "svmguide1.t.xz")[1]
    assert abs(4000 * (1 - report["test"]["error"]) - 3875) < 2.5


def write(name, *columns, header=""):
    with open(name, "w") as file:
        file.writelines(
            [header + "\n"] * bool(header)
            + [",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True)]
        )


Y = np.arange(40) % 2
A, B, NOISE = 4.0 * Y + np.linspace(0, 1, 40), np.linspace(0.1, 0.9, 40), 4.5 - 4.0 * Y


def test_columns_without_names_keep_their_places(run):
    write("f.csv", Y, A, B, NOISE)
    write("new.csv", A, B, NOISE)
    assert run("fit f.csv --label 1 --features 2:3 -o m")[0] == 0
    assert run("predict m new.csv --json")[1]["predictions"] == Y.tolist()
    assert run("predict m f.csv --json")[1]["test"]["error"] == 0


def test_only_the_trainings_label_is_scored(run):
    write("f.csv", A, B, 30 * Y, 1 - Y, header="a,b,fat,smoker")
    write("new.csv", A, B, 1 - Y, header="a,b,smoker")
    write("open.csv", A, B, ["?"] * 40, header="a,b,fat")
    assert run("fit f.csv --label fat>20 --features a:b -o m")[0] == 0
    assert run("predict m f.csv --json")[1]["test"]["error"] == 0
    assert run("predict m new.csv --json")[1]["test"] is run("predict m open.csv --json")[1]["test"] is None


def test_a_test_file_may_lack_the_groups_and_give_labels_as_numbers(run):
    write("f.csv", A, [*np.where(Y, "1", "2")[:-2], "3a", "1"], np.arange(40) // 4, header="a,grade,batch")
    write("t.csv", A + 0.01, np.where(Y, 1, 2), header="a,grade")
    assert (
        run("fit f.csv --label grade --groups batch --positive 1 --test t.csv --json")[1]["test"]["error"]
        == 0
    )


def test_a_copy_of_the_label_is_no_feature(run):
    write("f.csv", B, Y, header="b,class")
    write("labels.csv", Y, header="class")
    _, report, error = run("fit f.csv --labels labels.csv --json")
    assert report["features"] == 1 and "copy of the label" in error


def test_a_short_sparse_file_is_padded_before_features_are_chosen(run):
    dump_svmlight_file(np.c_[A, B, B, B, B], Y, "f.svm", zero_based=False)
    dump_svmlight_file(np.c_[A, B], Y, "new.svm", zero_based=False)
    assert run("fit f.svm --features 1:4 -o m")[0] == 0
    assert run("predict m new.svm --json")[1]["test"]["error"] == 0


def test_tuning_keeps_the_classes_balanced(run):
    rng = np.random.default_rng(0)
    y = np.arange(4400) % 12 == 0
    X = rng.normal(size=(4400, 2)) + y[:, None]
    write("f.csv", *X[:400].T, 1 * y[:400], header="a,b,class")
    assert run("fit f.csv --balanced --kernel rbf --try C=1,1000 --try gamma=0.1,8 -o m")[0] == 0
    assert no.load_classifier("m").predict(X[400:])[y[400:]].mean() > 0.6


@pytest.mark.parametrize("labels", [("01", "1"), ("x²", "x2"), ("1.1", "1.10"), ("+", "-"), ("-1a", "-2")])
def test_labels_are_predicted_as_typed(run, labels):
    typed = np.array(labels)[Y].tolist()
    Path("f.csv").write_text(
        "a,class\n" + "".join(f"{a},{y}\n" for a, y in zip(A, typed, strict=True)), "utf-8"
    )
    assert run("fit f.csv -o m")[0] == 0
    _, out, error = run("predict m f.csv")
    assert out.split() == typed and "error 0.00%" in error
    run("predict m f.csv -o out.csv")
    assert Path("out.csv").read_text("utf-8").split()[1:] == [y.replace("-1a", "'-1a") for y in typed]


def test_a_test_file_may_spell_its_labels_in_another_case(run):
    write("f.csv", A, np.where(Y, "Yes", "No"), header="a,class")
    write("t.csv", A + 0.01, np.where(Y, "YES", "no"), header="a,class")
    assert run("fit f.csv --test t.csv --json")[1]["test"]["error"] == 0


def test_predict_remembers_that_samples_stand_in_columns(run):
    write("f.csv", *zip(Y, A, B, strict=True))
    write("new.csv", *zip(A[:2], B[:2], strict=True))
    write("rows.csv", A, B)
    assert run("fit f.csv --samples-in-columns -o m")[0] == 0
    assert run("predict m new.csv --json")[1]["predictions"] == [0, 1]
    assert "one sample a column" in run("predict m rows.csv")[2]
    assert run("predict m rows.csv --no-samples-in-columns --json")[1]["predictions"] == Y.tolist()


def test_fit_replaces_only_a_classifier_unless_forced(run):
    before = Path("test.csv").read_bytes()
    code, _, error = run("fit train.csv -o test.csv")
    assert code == 2 and "--force" in error and Path("test.csv").read_bytes() == before
    assert run("fit train.csv -o test.csv --force")[0] == run("fit train.csv -o test.csv")[0] == 0
    assert no.load_classifier("test.csv").columns == 4


def test_a_precomputed_kernel_in_libsvms_form_agrees_with_svc(run):
    X, y = load_iris(return_X_y=True)
    K, order = X @ X[::2].T, np.random.default_rng(0).permutation(75)
    dump_svmlight_file(np.c_[order + 1, K[::2][order]], y[::2][order], "train.svm")
    dump_svmlight_file(np.c_[np.ones(75), K[1::2]], y[1::2], "test.svm")
    assert run("fit train.svm --kernel precomputed -o m")[0] == 0
    expected = SVC(kernel="linear", tol=1e-9).fit(X[::2], y[::2]).predict(X[1::2])
    assert run("predict m test.svm --json")[1]["predictions"] == expected.tolist()


def test_arff_weights_reach_the_fit(run):
    Path("f.arff").write_text("@attribute x real\n@attribute c {a,b}\n@data\n0,a\n1,a\n1,a\n1,b,{5}\n2,b\n")
    assert run("fit f.arff -C 100 -o m --json")[1]["training_error"] == pytest.approx(2 / 9)
    assert no.load_classifier("m").predict([[1.0]]).tolist() == ["b"]


@pytest.fixture
def curve(run):
    """Rows with a number to predict. The first 60 are in curve.csv, and the other 40 in more.csv."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (100, 2))
    y = 10 * np.sin(X[:, 0]) + 3 * X[:, 1] + rng.normal(size=100)
    write("curve.csv", *X[:60].T, y[:60], header="u,v,target")
    write("more.csv", y[60:], *X[60:].T, header="target,u,v")
    return X, y


def test_a_nu_svm_agrees_with_nusvc(run):
    train, test = no.read_dataset("train.csv"), no.read_dataset("test.csv")
    expected = NuSVC(nu=0.3, tol=1e-9).fit(train.X, train.y).predict(test.X[:, ::-1])
    code, report, _ = run(
        "fit train.csv --method nu-svm --nu 0.3 --scale none --kernel rbf --test test.csv -o m --json"
    )
    assert code == 0 and report["test"]["error"] == np.mean(expected != test.y)
    assert run("predict m test.csv")[1].split() == expected.tolist()


@pytest.mark.parametrize("few", [3, 4, 7, 12])
def test_tuning_tries_only_a_nu_that_every_fold_allows(run, few):
    y = np.arange(60) < few
    write("rare.csv", *(np.random.default_rng(0).normal(size=(2, 60)) + 2 * y), y * 1, header="u,v,class")
    code, report, _ = run("fit rare.csv --method nu-svm --tune --json")
    assert code == 0 and 0 < report["chosen"]["nu"] <= 2 * few / 60


def test_a_one_class_model_agrees_with_scikit_learn(run, curve):
    X = curve[0]
    write("usual.csv", *X[:60].T, header="u,v")
    write("new.csv", *X[60:, ::-1].T, header="v,u")
    peer = OneClassSVM(nu=0.2, tol=1e-9).fit(X[:60])
    code, report, _ = run("fit usual.csv --method one-class --nu 0.2 --scale none -o m --json")
    assert code == 0 and report["classes"] == [-1, 1] and report["features"] == 2
    assert report["training_error"] == pytest.approx(np.mean(peer.decision_function(X[:60]) < -1e-6))
    found = run("predict m new.csv --scores --json")[1]
    assert found["predictions"] == peer.predict(X[60:]).tolist() and found["test"] is None
    assert found["scores"] == pytest.approx(peer.decision_function(X[60:]), abs=1e-4)
    assert "rows outside" in run("fit usual.csv --method one-class")[1]


def test_a_one_class_model_leaves_the_labels_out(run):
    code, report, _ = run("fit train.csv --method one-class -o m --json")
    assert code == 0 and report["features"] == 4 and report["classes"] == [-1, 1]
    code, found, error = run("predict m test.csv --json")
    assert code == 0 and set(found["predictions"]) == {-1, 1} and "no error is given" in error


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_regression_agrees_with_svr(run, curve, kernel):
    X, y = curve
    peer = make_pipeline(StandardScaler(), SVR(kernel=kernel, C=5, epsilon=0.5, tol=1e-9)).fit(X[:60], y[:60])
    expected = peer.predict(X)
    line = f"fit curve.csv --method regression --kernel {kernel} -C 5 --epsilon 0.5 --scale standard --test more.csv"
    code, report, _ = run(f"{line} -o m --json")
    assert code == 0 and report["classes"] == []
    assert report["training_error"] == pytest.approx(root_mean_squared_error(y[:60], expected[:60]), rel=1e-4)
    assert report["test"]["error"] == pytest.approx(root_mean_squared_error(y[60:], expected[60:]), rel=1e-4)
    assert f"{root_mean_squared_error(y[60:], [y[:60].mean()] * 40):.4g} root mean square, by" in run(line)[1]
    assert report["test"]["r2"] == pytest.approx(r2_score(y[60:], expected[60:]), rel=1e-4)
    code, out, error = run("predict m more.csv")
    assert code == 0 and np.array(out.split(), float) == pytest.approx(expected[60:], abs=1e-3)
    assert f"{report['test']['error']:.4g} root mean square on 40 rows" in error
    write("bare.csv", *X[60:].T, header="u,v")
    assert run("predict m bare.csv -q")[1:] == (out, "")


def test_a_tuned_regression_comes_near_the_noise(run, curve):
    line = "fit curve.csv --method regression --kernel rbf --folds 3 --test more.csv --json"
    plain, tuned = run(line)[1], run(f"{line} --tune")[1]
    assert set(tuned["chosen"]) == {"C", "gamma"}
    assert tuned["test"]["error"] < 1.5 < plain["test"]["error"]  # the noise has deviation 1
    assert "root mean square on 60 rows" in run("fit curve.csv --method regression --tune --folds 3")[1]


@pytest.mark.parametrize("apart", [False, True])
def test_a_numeric_label_is_read_as_numbers(run, apart):
    targets = ["3", "1", "2,5", "3"]
    Path("rows.csv").write_text("u;v\n1,5;2\n2,5;1\n0,5;7\n4,5;3\n")
    Path("labels.csv").write_text("\n".join(["note;target", *(f"n;{value}" for value in targets)]))
    lines = zip(Path("rows.csv").read_text().split(), ["target", *targets], strict=True)
    Path("both.csv").write_text("\n".join(map(";".join, lines)))
    where = {"path": "rows.csv", "labels": "labels.csv"} if apart else {"path": "both.csv"}
    reading = read_file(**where, numeric=True)
    assert reading.y.tolist() == [3, 1, 2.5, 3] and reading.feature_names == ("u", "v")


def test_whole_targets_stay_numbers_in_a_later_file(run):
    Path("counts.svm").write_text("3 1:1\n7 1:2\n")
    first = read_file("counts.svm", numeric=True)
    assert read_file("counts.svm").y.dtype.kind == "i"
    for reading in (first, read_file("counts.svm", like=first.layout)):
        assert reading.y.dtype == float and reading.y.tolist() == [3, 7]
