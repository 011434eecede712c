"""`novikov-opt predict`: apply a saved classifier to a file."""

import csv
import io
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

import novikov_opt as no
from novikov_opt.cli import options, output
from novikov_opt.data.files import Reading
from novikov_opt.data.files.table import folded
from novikov_opt.data.writing import atomically
from novikov_opt.numerics.arrays import Array, Index
from novikov_opt.studies.folds import error_interval, rms_interval, units_of
from novikov_opt.studies.tables import printable

# A spreadsheet runs text that opens with a sign, unless it is a plain number or has nothing but signs.
_FORMULA = re.compile(r"\s*(?![-+]\d+([.,]\d+)?\Z|[-+=@/]+\Z)[-+=@]")


class Score(TypedDict):
    """An error, its 95% interval, and how many rows were scored."""

    error: float
    interval: tuple[float, float]
    rows: int


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("classifier", help="a file saved by fit")
    parser.add_argument("file", help="the rows to label; if it has labels too, the error is reported")
    parser.add_argument("-o", "--output", metavar="FILE", help="write a CSV file, and not one label a line")
    parser.add_argument("--scores", action="store_true", help="add the decision scores")
    options.add_file_options(parser)


def run(arguments: Namespace) -> int:
    if arguments.output:
        output.require_writable(arguments.output, arguments.classifier, arguments.file, arguments.labels)
    saved = no.load_classifier(arguments.classifier)
    expected = saved.feature_names or saved.columns
    reading = options.read(arguments, need_label=False, expect=expected, like=saved.notes.get("layout"))
    predictions = saved.predict(reading.X)
    report = {"classes": saved.classes, "predictions": predictions}
    columns = {"prediction": predictions.tolist()}
    if arguments.scores:
        report["scores"] = scores = saved.decision_function(reading.X)
        names = ["score"] if scores.ndim == 1 else [f"score {label}" for label in saved.classes]
        columns |= zip(names, scores.reshape(len(scores), -1).T.tolist(), strict=True)
    scored = None if reading.y is None else score(reading, predictions, saved.classes, saved.notes)
    if arguments.output:
        _write(arguments.output, columns)
    if arguments.json:
        output.print_json(report | {"test": scored})
        return output.DONE
    if not arguments.output:
        print("\n".join("\t".join(map(printable, row)) for row in zip(*columns.values(), strict=True)))
    if scored:
        (output.say if arguments.output else output.note)(
            f"error {error_text(scored, not len(saved.classes))}"
        )
    return output.DONE


def score(reading: Reading, predictions: Array, classes: Array, notes: Mapping[str, Any]) -> Score | None:
    """The error on a file's labels, taken as the training took its own; None if they are of another kind."""
    data = reading.dataset()
    if not len(classes):
        error, low, high = rms_interval(predictions - data.targets, data.weights, units_of(data), 0.95)
        return {"error": error, "interval": (low, high), "rows": len(data)}
    rows: Index = slice(None)
    own, codes = np.unique(data.y, return_inverse=True)
    trained = notes.get("labels") or classes.tolist()
    matches = np.array([_class_of(label, trained) for label in own.tolist()], object)
    labels, known = matches[codes], np.array([match is not None for match in matches])[codes]
    if "positive" in notes:
        labels = (labels == notes["positive"]).astype(int)
    if not known.any():
        output.note(
            f"warning: no error is given, as the labels ({options.class_names(data)}) are not the classes"
        )
        return None
    if notes.get("some_classes"):
        rows = known
    elif not known.all():
        output.note(f"warning: {np.count_nonzero(~known)} rows have a label that the training never saw")
    wrong = (labels != predictions.astype(object))[rows]
    error, low, high = error_interval(wrong, data.weights[rows], units_of(data)[rows], 0.95)
    return {"error": error, "interval": (low, high), "rows": len(wrong)}


def _class_of(label: object, trained: Sequence[object]) -> object:
    """The class that a label names, or None. Files may differ in letter case, or in how they write a number."""
    for form in (options.class_name, folded):
        if len(found := [own for own in trained if form(own) == form(label)]) == 1:
            return found[0]
    return None


def error_text(scored: Score, is_regression: bool) -> str:
    text = "{:.4g} root mean square on {} rows (95% interval {:.4g} to {:.4g})"
    text = text if is_regression else "{:.2%} of {} rows (95% interval {:.2%} to {:.2%})"
    return text.format(scored["error"], scored["rows"], *scored["interval"])


def _write(path: str, columns: dict[str, list[object]]) -> None:
    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = io.StringIO()
    cells = ([name, *map(inert, values)] for name, values in columns.items())
    csv.writer(text).writerows(zip(*cells, strict=True))
    with atomically(path) as file:
        file.write(text.getvalue().encode())
