"""A fitted classifier or regression as one page, for someone who did not make it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from novikov_opt.data.dataset import Dataset
from novikov_opt.data.display import html_table
from novikov_opt.data.sample import Sample
from novikov_opt.estimators import pipelines
from novikov_opt.estimators.base import Estimator
from novikov_opt.estimators.tables import encoded_names
from novikov_opt.studies import plot
from novikov_opt.studies.assessment import Assessment
from novikov_opt.studies.environment import environment
from novikov_opt.studies.plot import curves, style
from novikov_opt.studies.report.page import mathematics, picture, text, verbatim, write_page
from novikov_opt.studies.sections import Section, as_html
from novikov_opt.studies.validation import Tuning

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PLANES = 6  # whose weights are drawn
_MOST_BARS = 25
_UNFOLDED = 10  # certificates that are shown without a click
_CURVES = (
    "Each curve sets one class against the rest, at every threshold on its score. Recall is the share of the class "
    "that is found, and precision the share of the rows given that label that deserve it. Dotted lines are what "
    "guessing gives; under calibration, the dotted line is perfect."
)
_PROOF = (
    "The optimum of each problem lies between its bounds. That proves that the model was solved, and not that it "
    "predicts well: the figures above say that."
)


@dataclass(eq=False)
class ClassifierPage:
    """A fit, with what is known of it.

    Attributes:
        account: How the file was read.
        summary: The main facts.
        verdicts: What is wrong with the result, if anything is.
        rows: Which rows the `assessment` is of: "test", "validation" or "training".
        results: Tables of that assessment.
        selected: Tables of bands or of kernels' relevances.
    """

    pipeline: Pipeline
    data: Sample
    account: str
    summary: Mapping[str, str]
    verdicts: Sequence[str]
    rows: str
    assessment: Assessment
    results: Sequence[Section]
    selected: Sequence[Section]
    tuning: Tuning

    def write(self, path: str | PathLike[str], source: str) -> None:
        kind = "regression" if self.assessment.is_regression else "classifier"
        write_page(path, f"A {kind} fitted to {source}", self._body())

    def _body(self) -> Iterator[str]:
        if self.verdicts:
            yield f'<div class="verdict">{"".join(f"<p>{text(line)}" for line in self.verdicts)}</div>'
        yield html_table(None, self.summary.items())
        if self.data.labelled:
            yield from ("<h2>How well it predicts</h2>", as_html(self.results), *self._curves())
        if self.tuning.cv_results_:
            yield "<h2>The tuning</h2>"
            yield picture(
                "The score of each candidate", lambda figure: plot.tuning(self.tuning, figure.subplots())
            )
            yield _note(
                "The winner's score flatters, as it was the best of many. The held-out figures above do not."
            )
        yield from ("<h2>What it goes by</h2>", as_html(self.selected), *self._weights())
        yield from ("<h2>The model and its proof</h2>", *self._model())
        yield from ("<h2>The data</h2>", verbatim(self.account))
        yield f"<details><summary>Hardware and versions</summary>{html_table(None, environment().items())}</details>"

    def _curves(self) -> Iterator[str]:
        assessment = self.assessment
        if assessment.is_regression:
            yield picture(
                "Predictions and errors", lambda figure: curves.residuals(assessment, *figure.subplots(1, 2))
            )
            yield _note(f"These are the {self.rows} rows.")
        elif assessment.scores is None:
            yield _note(
                "There are no curves, as some class has too few rows to be in the training of every fold."
            )
        else:
            drawn = [curves.roc, curves.precision_recall] + [curves.calibration] * (
                assessment.probabilities is not None
            )

            def draw(figure: Figure) -> None:
                for curve, ax in zip(drawn, figure.subplots(1, len(drawn)), strict=True):
                    curve(assessment, ax)

            yield picture("ROC, precision and recall, and calibration", draw, 3.3)
            yield _note(
                _CURVES
                if drawn[2:]
                else f"{_CURVES.partition('; under')[0]}. A calibration curve needs --probability."
            )

    @cached_property
    def _seen(self) -> Dataset:
        """The rows as the last step sees them."""
        seen = pipelines.as_last_step_sees(self.pipeline, self.data)
        if "encode" not in self.pipeline.named_steps:
            return seen.replace(feature_names=self.data.feature_names)
        return seen.replace(feature_names=encoded_names(self.pipeline["encode"]))

    @cached_property
    def _problems(self) -> list[str]:
        """The name of each column of scores."""
        rule = self.pipeline[-1].rule_
        labels = rule.classes.tolist()
        if not (labels and self.data.labelled):
            return ["inside against outside" if labels else "the prediction"]
        if len(labels) == 2:
            return [f"{labels[1]} against {labels[0]}"]
        pairs = combinations(labels, 2) if rule.voting else ((label, "the rest") for label in labels)
        return [f"{first} against {second}" for first, second in pairs]

    def _weights(self) -> Iterator[str]:
        if (planes := getattr(self.pipeline[-1], "coef_", None)) is None:
            yield _note("This model is not one plane, so it has no weight for each feature.")
            return
        seen = self._seen
        is_curve = seen.X.shape[1] > _MOST_BARS and (
            seen.positions is not None or seen.feature_names is None or hasattr(self.pipeline[-1], "window")
        )
        for name, coef in zip(self._problems[:_MOST_PLANES], planes, strict=False):
            yield _weights(name, coef, seen, 3.8) if is_curve else _largest_weights(name, coef, seen)
        notes = [
            "The weights are for the features after the preprocessing. A positive one speaks for the first name."
        ]
        if not is_curve and seen.X.shape[1] > _MOST_BARS:
            notes.append(f"These are the {_MOST_BARS} largest.")
        if len(planes) > _MOST_PLANES:
            notes.append(f"These are the first {_MOST_PLANES} of {len(planes)} planes.")
        yield _note(" ".join(notes))

    def _model(self) -> Iterator[str]:
        last, seen = self.pipeline[-1], self._seen
        if not isinstance(last, Estimator):
            yield _note("A tree of planes is grown by rules, and solves no one model. It has no certificate.")
            return
        twin = clone(last)
        model = next(twin._models(twin._dataset(seen.X, seen.y, seen.weights)))
        yield mathematics(model.statement())
        if len(proofs := last.certificates_) > 1:
            yield _note(f"This is the first of {len(proofs)} problems, which differ only in their classes.")
        cells = (
            [name, proof.status, f"{proof.lower:.8g}", f"{proof.upper:.8g}", f"{proof.error:.1e}"]
            for name, proof in zip(self._problems, proofs, strict=True)
        )
        table = html_table(["problem", "verdict", "lower bound", "upper bound", "gap"], cells)
        yield (
            table
            if len(proofs) <= _UNFOLDED
            else f"<details><summary>The {len(proofs)} certificates</summary>{table}</details>"
        )
        yield _note(_PROOF)


def _weights(name: str, coef: np.ndarray, data: Dataset, height: float) -> str:
    def draw(figure: Figure) -> None:
        plot.coefficients(coef, data, ax=figure.subplots()).set_title(style.literal(name, 80))

    return picture(f"The weights of {name}", draw, height)


def _largest_weights(name: str, coef: np.ndarray, data: Dataset) -> str:
    largest = np.argsort(-np.abs(coef), kind="stable")[:_MOST_BARS]
    named = Dataset(np.zeros((1, len(largest))), feature_names=[data.names[i] for i in largest])
    return _weights(name, coef[largest], named, 1.1 + 0.19 * len(largest))


def _note(words: str) -> str:
    return as_html([Section("", {}, [words])])
