import io
import os
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import novikov_opt as no
from novikov_opt.cli import main
from novikov_opt.data.spelling import spelt

MODEL = no.SVM(no.Dataset([[0.0], [1.0]], ["да", "нет"]))


def printed(action, encoding):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding, newline="\n")) as stream:
        action()
    return stream.detach().getvalue()


@pytest.fixture(scope="module")
def comparison():
    return no.compare(MODEL, ["auto"], repeats=1)


@pytest.mark.parametrize("encoding", ["cp1252", "cp437", "ascii"])
def test_models_solutions_and_tables_print_in_a_narrow_encoding(comparison, encoding):
    text = printed(lambda: print(MODEL, MODEL.dual(), no.solve(MODEL), comparison), encoding).decode(encoding)
    assert "0 <= lambda_j <= C" in text.replace("≤", "<=") and "sum_j g_j lambda_j = 0" in text.replace(
        "Σ", "sum"
    )
    assert "optimum" in text and "auto" in text


def test_utf8_keeps_the_symbols():
    assert "0 ≤ λⱼ ≤ C" in printed(lambda: print(MODEL.dual()), "utf-8").decode()


@given(st.text(), st.sampled_from(["cp1252", "cp1251", "ascii", "shift_jis"]))
def test_any_text_prints_and_keeps_its_plain_letters(text, encoding):
    shown = iter(printed(lambda: print(spelt(text)), encoding).decode(encoding))
    assert all(letter in shown for letter in text if letter.isascii())


def test_predict_pipes_labels_whole_under_cp1252(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.csv").write_text("x,class\n0.5,да\n2.5,нет\n", "utf-8")
    assert main(["fit", "f.csv", "-o", "m"]) == 0
    assert printed(lambda: main(["predict", "m", "f.csv"]), "cp1252").decode().split() == ["да", "нет"]


def test_a_report_that_cannot_be_written_leaves_the_old_one(comparison, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("the disk is full")

    (path := tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        comparison.report(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
