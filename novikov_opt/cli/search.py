"""The search of `novikov-opt fit`, and its predictions of rows that played no part in any choice."""

from __future__ import annotations

import warnings
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import novikov_opt as no
from novikov_opt.cli import trials
from novikov_opt.data.sample import Sample
from novikov_opt.selection.folds import units_of
from novikov_opt.studies.assessment import Assessment
from novikov_opt.studies.validation import Tuning, Validation, search_grid

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

Stage = Callable[[str], Callable[[int, int], None]]  # from a stage's name to its progress bar

# One held-out fold is enough to score the tuning of many rows, unless some class would have only a few in it.
_MANY_ROWS, _MANY_OF_A_CLASS, _TOO_MANY_TO_NEST = 2000, 150, 20_000
_ROUGH = 1e-3  # a gap that is close enough to rank candidates


class Validated(NamedTuple):
    assessment: Assessment
    figures: dict[str, Any]


def tuned(
    arguments: Namespace,
    pipeline: Pipeline,
    data: Sample,
    plan: trials.Plan,
    metric: str | None,
    guess: object,
    stage: Stage,
) -> tuple[Tuning, Validated | None]:
    from sklearn.base import clone

    from novikov_opt.estimators.tasks import needs_probabilities

    grid, scoring, trial = plan.grid, trials.scoring_of(metric, data), clone(pipeline)
    if grid and hasattr(trial[-1], "tol") and arguments.tol is None:
        trial[-1].tol = _ROUGH
    if needs_probabilities(scoring) and not hasattr(trial, "predict_proba"):
        if not (arguments.probability and hasattr(trial[-1], "probability")):
            raise ValueError(f"--metric {metric} needs --probability, and --method svm, nu-svm or spectral")
        trial[-1].probability = True

    is_regression = arguments.method == "regression"
    is_asked = arguments.validate or arguments.metric
    is_needed = (grid or arguments.report) and not arguments.test
    holdout = bool(grid) and _one_fold_is_enough(data, is_regression)
    tuning, validated, folds, seed, jobs = None, None, arguments.folds, arguments.seed, arguments.jobs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", no.NotCertifiedWarning)  # they are counted
        warnings.filterwarnings("ignore", module="sklearn.metrics")  # a fold may lack a class
        if data.labelled and (is_asked or is_needed):
            found = no.validate(
                trial,
                data,
                grid,
                scoring=scoring,
                folds=folds,
                holdout=holdout,
                calibrate=bool(arguments.probability and arguments.report),
                seed=seed,
                n_jobs=jobs,
                progress=stage("validating"),
            )
            count = found.folds.max() + 1
            scheme = f"one of {count} folds, held out" if holdout else f"{count} folds"
            scheme += ", with the tuning inside each" if grid and not holdout else ""
            tuning = found.tunings[0] if holdout else None
            validated = _assessed(found, scheme, data, is_regression, guess)
        if grid and tuning is None:
            tuning = search_grid(trial, data, grid, scoring, folds, seed, jobs, stage("tuning"))
    return tuning or Tuning({}), validated


def _one_fold_is_enough(data: Sample, is_regression: bool) -> bool:
    if len(data) < _MANY_ROWS:
        return False
    return (
        is_regression
        or len(data) >= _TOO_MANY_TO_NEST
        or int(np.bincount(data.codes).min()) >= _MANY_OF_A_CLASS
    )


def _assessed(found: Validation, scheme: str, data: Sample, is_regression: bool, guess: object) -> Validated:
    labels, classes = (data.targets, np.empty(0)) if is_regression else (data.y, data.classes)
    truth = labels[found.rows], found.predictions, data.weights[found.rows], units_of(data)[found.rows]
    assessment = Assessment(*truth, classes, guess, found.scores, found.probabilities)
    more = {"scheme": scheme, "stopped": found.stopped, "score": found.score}
    return Validated(assessment, assessment.figures() | more)
