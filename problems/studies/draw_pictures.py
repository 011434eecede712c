"""Redraw the manual's pictures by running the lessons: python problems/studies/draw_pictures.py docs/pictures"""

import argparse
import io
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image
from sklearn.datasets import load_digits

import novikov_opt as no
from novikov_opt.cli.course import cells

COURSE = Path(__file__).resolve().parents[2] / "docs" / "course"


def draw(lesson: Path, folder: Path) -> None:
    """Run a lesson, and save what it calls `figure`. The index's picture is also the README's."""
    names: dict = {}
    with TemporaryDirectory() as scratch, chdir(scratch):  # for the files that a lesson writes
        for kind, source in cells(lesson.read_text("utf-8")):
            if kind == "code":
                exec(compile(source, lesson.name, "exec"), names)
    full, target = io.BytesIO(), folder / f"{'readme' if lesson.stem == 'index' else lesson.stem}.png"
    names["figure"].savefig(full, dpi=100, bbox_inches="tight")
    plt.close("all")
    Image.open(full).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)
    print(f"drew {target} ({target.stat().st_size // 1000} kB)")


def draw_tuning(folder: Path) -> None:
    X, y = load_digits(return_X_y=True)
    no.plot.tuning(no.estimators.SVMClassifierCV().fit(X[:600], y[:600])).figure.savefig(
        folder / "tuning.png", dpi=80
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("folder", nargs="?", type=Path, help="where the pictures go")
    choice.add_argument("--toy", action="store_true", help="draw one lesson, into a temporary folder")
    arguments = parser.parse_args()
    plt.switch_backend("agg")
    if arguments.toy:
        with TemporaryDirectory() as temporary:
            draw(COURSE / "3-svm.md", Path(temporary))
    else:
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for lesson in sorted(COURSE.glob("*.md")):
            draw(lesson, arguments.folder)
        draw_tuning(arguments.folder)
