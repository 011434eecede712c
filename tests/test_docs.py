"""Every example in the manual runs, and so does every script in problems/."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from novikov_opt.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PROBLEMS = ROOT / "problems"
SCRIPTS = [
    *sorted(PROBLEMS.glob("*.py")),
    *sorted(PROBLEMS.glob("catalogue/*.py")),
    *sorted(PROBLEMS.glob("studies/*.py")),
    PROBLEMS / "benchmark",
    PROBLEMS / "campaign",
]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_examples(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    if page.stem == "README":
        rows = "".join(f"{k % 7},{k % 5 + k % 2 * 3},{'ab'[k % 2]}\n" for k in range(60))
        Path("mine.csv").write_text("width,height,class\n" + rows)
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            if page.stem == "README" and "print(" in code:
                shown = re.search(r"```text\n(.*?)```", text, re.DOTALL)[1]
                steady = re.compile(r"gap [\de.-]+|\d+ iterations")  # these vary with the machine
                assert steady.sub("", capsys.readouterr().out) == steady.sub("", shown)
            continue
        for command in re.findall(
            r"^(?:\.venv/bin/)?novikov-opt (.*)", code.replace("\\\n", " "), re.MULTILINE
        ):
            assert main(shlex.split(command, comments=True)) == 0, command
    pyplot.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_problems(script, tmp_path, monkeypatch, capsys):
    """Each script asserts its own known answer. Those with options run at toy size, in a process of their own."""
    monkeypatch.chdir(tmp_path)
    if script.is_dir() or "--toy" in script.read_text("utf-8"):
        done = subprocess.run([sys.executable, script, "--toy"], capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
    else:
        runpy.run_path(str(script), run_name="__main__")
        assert capsys.readouterr().out


def test_the_libsvm_guide_is_reproduced(real_data):
    script = ROOT / "problems" / "libsvm_guide.py"
    done = subprocess.run(
        [sys.executable, script, "--data", real_data], capture_output=True, encoding="utf-8"
    )
    assert "| svmguide3 | 41 | 1 | 5 | 36 |" in done.stdout
    assert done.returncode == 0
