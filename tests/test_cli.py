import inspect
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from novikov_opt.cli import COMMANDS, main, options, output
from novikov_opt.data.display import text_table
from novikov_opt.data.files import read_file
from novikov_opt.solvers.progress import bars

X, SPECIES = load_iris(return_X_y=True)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = np.array(["setosa", "versicolor\x1b[2J", "virginica"])[SPECIES]
    lines = (",".join([*map(str, row), name]) for row, name in zip(X, names, strict=True))
    Path("iris.csv").write_text("\n".join(["a,b,c,d,class", *lines]))
    Path("pair.svm").write_text("-1 1:0\n+1 1:1\n")  # under C = 0.1, a = 0.1 and the optimum is 0.195
    Path("two.txt").write_text("0.1 -0.05")

    def run(command):
        return main(shlex.split(command)), *capsys.readouterr()

    return run


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_compare_needs_no_file(run):
    code, out, err = run("compare --repeats 1 --report page.html")
    assert code == 0 and "breast cancer" in err and "Linear SVM" in Path("page.html").read_text("utf-8")
    rows = [line for line in out.splitlines() if " primal " in line or " dual " in line]
    assert len(rows) == 10 and "optimal" in rows[0] and any(row.startswith("novikoff") for row in rows)
    assert max(map(len, out.splitlines())) <= 100


def test_compare_takes_a_kernel_and_several_prices(run):
    code, out, err = run(
        "compare iris.csv --positive virginica "
        "--kernel rbf --gamma .5 -C 1,10 --solvers auto,liblinear --json"
    )
    assert code == 0 and "read: 150 × 4" in err and "\x1b" not in err
    rows = [row for row in strict(out)["rows"] if row["form"] == "primal"]
    assert [row["verdict"] for row in rows] == ["optimal", "refused"] * 2 and rows[1]["gap"] is None
    for row, C in zip(rows[::2], (1, 10), strict=True):
        peer = SVC(C=C, gamma=0.5, tol=1e-9).fit(X, SPECIES == 2)
        signed, scores = peer.dual_coef_[0], peer.decision_function(peer.support_vectors_) - peer.intercept_
        assert row["objective"] == pytest.approx(abs(signed).sum() - signed @ scores / 2, rel=1e-6)


def test_compare_fails_if_nothing_is_certified(run):
    assert run("compare iris.csv --positive virginica --solvers demyanov -q")[::2] == (1, "")


def test_show(run):
    code, out, _ = run("show iris.csv --classes setosa virginica --smoothness 100")
    assert code == 0 and "100 rows" in out and "aᵀBa" in out and "maximise" in out
    assert [*strict(run("show pair.svm --kkt --json")[1])] == ["model", "dual", "lagrangian", "kkt"]
    for model in ("separation", "fusion", "bisection"):
        assert run(f"show --model {model} --latex")[1].startswith("$$")


def test_no_intercept_reaches_the_model(run):
    assert "+ b" in run("show pair.svm")[1] and "+ b" not in run("show pair.svm --no-intercept")[1]


def test_a_bar_leaves_standard_output_alone(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    for progress in (True, False, None):
        with bars(progress) as display:
            display.add_task("[working]")
            print("result")
        out, err = capsys.readouterr()
        assert out == "result\n" and ("[working]" in err if progress else not err)


def test_check_accepts_the_optimum_and_nothing_else(run):
    Path("right.txt").write_text("# a\n0.1\n")
    Path("flipped.json").write_text('{"coef": [[-0.1]], "intercept": [0.05]}')
    np.savez("dual.npz", multipliers=[0.1, 0.1])
    code, out, _ = run("check pair.svm right.txt -C 0.1 --intercept -0.05 --json")
    assert code == 0 and strict(out)["upper"] == pytest.approx(0.195)
    assert run("check pair.svm dual.npz -C 0.1")[0] == 0
    assert run("check pair.svm right.txt -C 0.1 --intercept 5")[0] == 1
    code, out, _ = run("check pair.svm flipped.json -C 0.1")
    assert code == 1 and "0.215" in out and "negated" in out


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("compare absent.csv", "absent.csv"),
        ("compare iris.csv", "--classes A B"),
        ("compare iris.csv --classes setosa rose", "no class 'rose'"),
        ("compare pair.svm --solvers ospq", "Did you mean 'osqp'"),
        ("compare pair.svm -C 0", "not a positive number"),
        ("compare pair.svm --tol 2", "under 1"),
        ("compare --report iris.csv", ".html"),
        ("compare --report absent/page.html", "no folder"),
        ("show pair.svm --gamma 1", "linear kernel has no --gamma"),
        ("show pair.svm --l1 -1", "--l1"),
        ("show pair.svm --model separation -C 2", "takes no -C"),
        ("show pair.svm --model bisection --no-intercept", "takes no --no-intercept"),
        ("show pair.svm --grid 1x1", "--grid belongs to --smoothness"),
        ("show pair.svm --model fusion --grid 1x1", "--grid belongs to --coupling"),
        ("show iris.csv --label absent", "absent"),
        ("show iris.csv --encoding utf-32", "--encoding"),
        ("show --label class", "needs a file"),
        ("check pair.svm two.txt", "--intercept"),
        ("check pair.svm iris.csv", "iris.csv"),
        ("show pair.svm --model nu-svm -C 2", "takes no -C"),
        ("show pair.svm --model regression --nu 0.5", "takes no --nu"),
        ("show pair.svm --model one-class --positive 1", "no classes"),
        ("show --model regression --positive 151", "no classes"),
        ("show --model one-class --classes benign malignant", "no classes"),
        ("compare iris.csv --model nu-svm --positive setosa --nu 0.9", "largest possible is 0.666666"),
        ("train", "invalid choice"),
    ],
)
def test_a_mistake_gets_one_line(run, command, words):
    code, out, err = run(f"{command} -q")
    assert (code, out) == (2, "") and words in err and err.count("\n") == 1 and "\x1b" not in err


def test_a_report_without_matplotlib_says_what_to_install_at_once(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    code, _, err = run("compare absent.csv --report page.html")
    assert code == 2 and "novikov-opt[plot]" in err


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--json" in capsys.readouterr().out


def test_every_option_of_the_reader_is_there():
    others = {"path", "need_label", "numeric", "expect", "expect_text", "like"}
    others |= {"encode", "categorical", "gaps"}  # the options for categories and gaps
    assert set(options.FILE_OPTIONS) == set(inspect.signature(read_file).parameters) - others


def test_the_module_runs_with_an_ascii_pipe(run):
    command = [sys.executable, "-m", "novikov_opt", "show", "pair.svm"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and b"minimise" in done.stdout


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text(), st.floats()), max_size=5))
def test_any_cells_give_one_line_a_row_and_strict_json(rows):
    lines = text_table(["name", "value"], rows).splitlines()
    assert len(lines) == len(rows) + 2 and all(line.isprintable() for line in lines)
    back = strict(json.dumps(output.plain([(text, np.float64(value)) for text, value in rows])))
    assert back == [[text, value if np.isfinite(value) else None] for text, value in rows]


# The optimum of each on the rows x = 1 and x = 3, worked out by hand: a, b and the objective.
SMALL = {
    "nu-svm": ("--nu 0.5", 1.0, -2.0, -0.5),  # λ = ½ for both rows
    "one-class": ("--nu 0.75 --kernel linear", 2.5, -7.5, -3.125),  # λ = 1 and ½, and b is −ρ
    "regression": ("-C 10 --epsilon 0.25", 0.75, -1.5, 0.28125),  # the flattest line within the tube
}


@pytest.fixture(params=SMALL)
def small(request, run):
    Path("small.svm").write_text("-1 1:1\n+1 1:3\n")
    words, *optimum = SMALL[request.param]
    return f"--model {request.param} {words}", *optimum


def test_compare_finds_the_optimum_of_each_model_in_both_forms(run, small):
    words, _, _, objective = small
    code, out, _ = run(f"compare small.svm {words} --solvers auto,osqp --repeats 1 --json")
    rows = strict(out)["rows"]
    assert code == 0 and [row["form"] for row in rows] == ["primal"] * 2 + ["dual"] * 2
    assert [row["objective"] for row in rows] == pytest.approx([objective] * 4, rel=1e-6)


def test_check_knows_the_optimum_of_each_model(run, small):
    words, a, b, objective = small
    Path("right.txt").write_text(str(a))
    Path("wrong.txt").write_text(str(1.5 * a))
    for intercept in ("", f"--intercept {b}"):
        code, out, _ = run(f"check small.svm right.txt {words} {intercept} --json")
        assert code == 0 and strict(out)["upper"] == pytest.approx(objective)
    assert run(f"check small.svm wrong.txt {words}")[0] == 1


def test_check_refuses_a_wrong_intercept(run, small):
    words, a, b, _ = small
    Path("right.txt").write_text(str(a))
    assert run(f"check small.svm right.txt {words} --intercept {b + 3}")[0] == 1


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("nu-svm --nu 0.2", ["ν-SVM", "569 rows", "ν = 0.2", "Σⱼ λⱼ = νW"]),
        ("one-class", ["one-class SVM", "exp(", "ν = 0.5", "Σⱼ λⱼ = νW"]),
        ("regression -C 3", ["regression", "442 rows", "C = 3", "Σⱼ λⱼ = 0"]),
    ],
)
def test_show_states_each_model_on_bundled_data(run, model, words):
    code, out, _ = run(f"show --model {model} --kkt --json")
    shown = strict(out)
    assert code == 0 and [*shown] == ["model", "dual", "lagrangian", "kkt"]
    assert [word for word in words if word not in shown["model"]["text"] + shown["dual"]["text"]] == []
