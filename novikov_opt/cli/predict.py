"""`novikov-opt predict`: apply a saved classifier to a file."""

import csv
import io
import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import novikov_opt as no
from novikov_opt.cli import options, output
from novikov_opt.cli.findings import error_text
from novikov_opt.data.cells import NO_CATEGORY, as_categories, folded
from novikov_opt.data.display import printable
from novikov_opt.data.sample import Sample
from novikov_opt.data.writing import atomically
from novikov_opt.numerics.arrays import Array, Index
from novikov_opt.selection.folds import units_of
from novikov_opt.storage import SavedClassifier
from novikov_opt.storage.tables import categories_of
from novikov_opt.studies.assessment import Assessment, guess_for

# A spreadsheet runs text that opens with a sign, unless it is a plain number or has nothing but signs.
_FORMULA = re.compile(r"\s*(?![-+]\d+([.,]\d+)?\Z|[-+=@/]+\Z)[-+=@]")


def add_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("classifier", help="a file saved by fit")
    option("file", help="the rows to label; if it has labels too, the error is reported")
    option("-o", "--output", metavar="FILE", help="write a CSV file, and not one label a line")
    option("--scores", action="store_true", help="add the decision scores")
    option(
        "--identifiers",
        action=BooleanOptionalAction,
        help="begin each row with the file's identifiers (default: where -o writes probabilities)",
    )
    options.add_file_options(parser)


def run(arguments: Namespace) -> int:
    if arguments.output:
        output.require_writable(arguments.output, arguments.classifier, arguments.file, arguments.labels)
    saved = no.load_classifier(arguments.classifier)
    reading = options.read(
        arguments,
        need_label=False,
        expect=saved.feature_names or saved.columns,
        expect_text=[*categories_of(saved.first_steps, np.arange(saved.columns))],
        like=saved.notes.get("layout"),
        gaps=saved.takes_cells,
    )
    note_unseen(reading.X, saved)
    is_full = bool(arguments.output or arguments.json) and saved.has_probabilities
    identifiers = (
        reading.identifiers if (is_full if arguments.identifiers is None else arguments.identifiers) else {}
    )
    predictions, names = saved.predict(reading.X), [*map(options.class_name, saved.classes.tolist())]
    report: dict[str, object] = {"classes": saved.classes, "predictions": predictions}
    report |= {"identifiers": identifiers} if identifiers else {}
    columns = [*identifiers.items(), ("prediction", predictions)]
    if is_full:
        report["probabilities"] = probabilities = saved.predict_proba(reading.X)
        columns += zip((f"probability_{name}" for name in names), probabilities.T, strict=True)
    if arguments.scores:
        report["scores"] = scores = saved.decision_function(reading.X)
        heads = ["score"] if scores.ndim == 1 else [f"score {label}" for label in saved.classes]
        columns += zip(heads, scores.reshape(len(scores), -1).T, strict=True)
    assessment = None if reading.y is None else assess(reading.sample(), saved, predictions)
    header = [name for name, _ in columns]
    rows = zip(*(values.tolist() for _, values in columns), strict=True)
    if arguments.output:
        _write(arguments.output, [header, *rows])
    if arguments.json:
        output.print_json(report | {"test": assessment and assessment.figures()})
        return output.DONE
    if not arguments.output:
        print("\n".join("\t".join(map(printable, row)) for row in rows))
    if assessment:
        tell = output.say if arguments.output else output.note
        tell(f"error {error_text(assessment.figures(), assessment.is_regression)}")
    return output.DONE


def note_unseen(X: Any, saved: SavedClassifier) -> None:
    """Say how many cells hold a category that training never saw. Many may mean that a file spells them otherwise."""
    for k, known in (
        categories_of(saved.first_steps, np.arange(saved.columns)).items() if hasattr(X, "iloc") else ()
    ):
        cells = as_categories(X.iloc[:, k].to_numpy(object), known)
        if len(unseen := cells[~np.isin(cells.astype(str), [*map(str, known), NO_CATEGORY])]):
            name = saved.feature_names[k] if saved.feature_names else f"feature {k + 1}"
            share = f"{len(unseen)} of {len(cells)} rows"
            output.note(
                f"warning: in {share}, {name} is a category that training never saw, such as {unseen[0]!r}"
            )


def assess(
    data: Sample, saved: SavedClassifier, predictions: Array | None = None, *, with_scores: bool = False
) -> Assessment | None:
    """Against a file's labels, taken as the training took its own; None if they are of another kind."""
    notes, classes = saved.notes, saved.classes
    predictions = saved.predict(data.X) if predictions is None else predictions
    if not len(classes):
        guess = notes.get("guess", guess_for(data.targets, data.weights, True))
        return Assessment(data.targets, predictions, data.weights, units_of(data), classes, guess)
    trained = notes.get("labels") or classes.tolist()
    matches = np.array([_class_of(label, trained) for label in data.classes.tolist()], object)
    labels, known = matches[data.codes], np.array([match is not None for match in matches])[data.codes]
    if not known.any():
        output.note(
            f"warning: no error is given, as the labels ({options.class_names(data)}) are not the classes"
        )
        return None
    if not (known.all() or notes.get("some_classes")):
        output.note(f"warning: {np.count_nonzero(~known)} rows have a label that the training never saw")
    if "positive" in notes:
        labels = (labels == notes["positive"]).astype(int)
    rows: Index = known if notes.get("some_classes") else slice(None)
    guess = notes.get("guess", guess_for(labels[known], data.weights[known], False))
    truth = labels[rows], predictions.astype(object)[rows], data.weights[rows], units_of(data)[rows]
    scores = saved.decision_function(data.X)[rows] if with_scores else None
    probabilities = saved.predict_proba(data.X)[rows] if with_scores and saved.has_probabilities else None
    return Assessment(*truth, classes, guess, scores, probabilities)


def _class_of(label: object, trained: Sequence[object]) -> object:
    """The class that a label names, or None. Files may differ in letter case, or in how they write a number."""
    for form in (options.class_name, folded):
        if len(found := [own for own in trained if form(own) == form(label)]) == 1:
            return found[0]
    return None


def _write(path: str, rows: Iterable[Sequence[object]]) -> None:
    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    with atomically(path) as file:
        file.write(text.getvalue().encode())
