"""`novikov-opt fit`: from a file to a validated, saved classifier."""

from __future__ import annotations

import os
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

import novikov_opt as no
from novikov_opt.cli import findings, options, output, recipe, trials
from novikov_opt.cli.predict import assess, note_unseen
from novikov_opt.cli.search import Stage, tuned
from novikov_opt.data.display import text_table
from novikov_opt.data.sample import Sample
from novikov_opt.estimators import pipelines
from novikov_opt.numerics.arrays import dense
from novikov_opt.numerics.machine import require_memory
from novikov_opt.selection.folds import copies_among
from novikov_opt.solvers.progress import bars
from novikov_opt.storage import SavedClassifier
from novikov_opt.storage.archive import holds_classifier
from novikov_opt.storage.tables import Fill
from novikov_opt.studies import validation
from novikov_opt.studies.assessment import Assessment, guess_for
from novikov_opt.studies.sections import as_text
from novikov_opt.studies.validation import Tuning

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from novikov_opt.data.files import Reading

_FEW_VALUES = 100_000  # up to here, resampling the bands takes seconds


def add_arguments(parser: ArgumentParser) -> None:
    option = parser.add_argument
    option("file", help="the training data")
    option("-o", "--output", metavar="FILE", help="save the classifier here")
    option("--force", action="store_true", help="let -o replace a file that is no classifier")
    option("--report", metavar="FILE.html", help="also write a page with the mathematics, figures and plots")
    option("--probability", action="store_true", help="calibrate probabilities on held-out scores")
    recipe.add_arguments(parser)
    option = parser.add_argument_group("tuning and validation").add_argument
    option("--tune", action="store_true", help="choose the method's main parameters by cross-validation")
    option(
        "--try",
        dest="trials",
        type=trials.trial,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="tune any numeric option over these values, such as C=0.1,1,10; it may be repeated",
    )
    option(
        "--metric",
        metavar="NAME",
        help="scikit-learn's name of the score to tune by and to validate "
        "(default: the error, or for --tune with a rare class balanced_accuracy)",
    )
    option("--validate", action="store_true", help="cross-validate, also where nothing is tuned")
    option("--folds", type=options.count, default=5, help="(default: 5)")
    option("--test", metavar="FILE", help="score on this file, which is read like the first")
    option("--test-labels", metavar="FILE", help="the test file's labels, where they stand apart")
    option(
        "--stability",
        action=BooleanOptionalAction,
        help="ordered: refit on resamples, to say how often each band recurs (default: on small data)",
    )
    option("--seed", type=int, default=0, help="for the folds and resamples (default: 0)")
    option("--jobs", type=int, metavar="N", help="folds to run at once, in processes; -1 for one a core")
    options.add_class_options(parser)
    options.add_file_options(parser)
    options.add_table_options(parser)


def run(arguments: Namespace) -> int:
    options.choose_kernel(arguments, arguments.method)
    # The logistic loss's own probabilities would be those of the balanced classes, and not of the true ones.
    may_balance = arguments.tune or arguments.balanced
    arguments.probability = bool(arguments.probability or (arguments.loss == "logistic" and may_balance))
    first = trials.with_first_trials(arguments)
    _refuse_mistakes(first)
    reading, whole = options.read_for(arguments.method, first)
    data, pipeline = options.chosen_classes(arguments, whole), recipe.pipeline_of(first, reading)
    if sparse.issparse(data.X) and pipeline.named_steps.keys() - {"maxabs", "classifier"}:
        require_memory(3 * len(data) * data.X.shape[1], "any preprocessing but --scale maxabs")
        data = data.replace(X=dense(data.X))
    plan, metric = trials.plan_of(arguments, pipeline, reading, data), trials.metric_of(arguments, data)
    is_regression = arguments.method == "regression"
    guess = guess_for(data.targets if is_regression else data.y, data.weights, is_regression)
    notes: dict[str, object] = {
        "layout": reading.layout,
        "some_classes": bool(arguments.classes),
        "guess": guess,
    }
    if arguments.positive is not None:
        notes |= {"positive": whole.y[data.y.argmax()], "labels": whole.classes.tolist()}
    test = _test_file(first, data, reading) if arguments.test else None

    with bars(False if arguments.quiet else None) as display:

        def stage(name: str) -> Callable[[int, int], None]:
            task = display.add_task(name, total=None)
            return lambda done, total: display.update(task, completed=done, total=total)

        tuning, validated = tuned(arguments, pipeline, data, plan, metric, guess, stage)
        done = stage("fitting")
        pipeline = _final(arguments, pipeline, data, tuning)
        done(1, 1)
        notes |= {
            "chosen": plan.as_options(tuning.best_params_),
            "validation": validated and validated.figures,
        }
        saved = _saved(first, pipeline, data, notes)
        if arguments.output:  # first, so that nothing later can lose it
            no.save_classifier(saved, arguments.output)
        if test:
            note_unseen(test.X, saved)
        assessments = {
            "test": test and assess(test.sample(), saved, with_scores=bool(arguments.report)),
            "validation": validated and validated.assessment,
            "training": _of_rows(data, saved.predict(data.X), saved, guess),
        }
        found = _findings(arguments, pipeline, reading, data, saved, metric, assessments)
        if arguments.method == "ordered":
            found["bands"] = _bands(arguments, pipeline, data, stage)

    rows, assessment = next((name, own) for name, own in assessments.items() if own)
    has_classes = data.labelled and not is_regression
    found["verdicts"] = (
        findings.verdicts(assessment, rows, arguments, found["chosen"]) if data.labelled else []
    )
    summary = findings.summary(found, arguments, data)
    tables = [findings.confusion(assessment, rows)] if has_classes else []
    selected = [*findings.relevances_and_bands(found)]
    if arguments.json:
        output.print_json(found)
    else:
        place = arguments.output or "no; pass -o FILE to save it"
        output.say(text_table(None, [*summary.items(), ("saved", place)]))
        blocks = as_text([*tables, *selected]), "\n".join(found["verdicts"])
        output.say("".join(f"\n{block}\n" for block in blocks if block)[:-1])
    if arguments.report:
        from novikov_opt.studies.report.classifier import ClassifierPage

        if tried := tuning.cv_results_.get("params"):
            as_typed = [*map(plan.as_options, tried)]
            tuning = tuning._replace(cv_results_={**tuning.cv_results_, "params": as_typed})
        account = options.account(arguments.file, reading)
        page = ClassifierPage(
            pipeline, data, account, summary, found["verdicts"], rows, assessment, tables, selected, tuning
        )
        page.write(arguments.report, os.path.basename(arguments.file))
        if not arguments.quiet:
            output.note(f"wrote {arguments.report}")
    return output.NOT_CERTIFIED if getattr(pipeline[-1], "fit_status_", 0) else output.DONE


def _refuse_mistakes(arguments: Namespace) -> None:
    """Those that need not wait for a long read."""
    recipe.pipeline_of(arguments, None)
    scores = arguments.tune or arguments.trials or arguments.validate or arguments.test or arguments.metric
    if arguments.method == "one-class" and scores:
        raise ValueError("--method one-class has no labels to tune, validate or test by")
    if arguments.probability and arguments.method in ("one-class", "regression"):
        raise ValueError(f"--method {arguments.method} has no classes to give the probability of")
    if arguments.seed < 0 or arguments.jobs == 0:
        raise ValueError("--seed cannot be negative" if arguments.seed < 0 else "--jobs cannot be 0")
    if arguments.test_labels and not arguments.test:
        raise ValueError("--test-labels belongs to --test, which was not given")
    if arguments.test and arguments.labels and not arguments.test_labels:
        raise ValueError("--labels belongs to the training file; give the test file's with --test-labels")
    inputs = arguments.file, arguments.labels, arguments.test, arguments.test_labels
    if arguments.report is not None:
        output.require_report(arguments.report, *inputs)
        if arguments.output and os.path.realpath(arguments.output) == os.path.realpath(arguments.report):
            raise ValueError("-o and --report name the same file")
    if arguments.output:
        output.require_writable(arguments.output, *inputs)
        taken = os.path.isfile(arguments.output) and os.path.getsize(arguments.output)
        if taken and not (arguments.force or holds_classifier(arguments.output)):
            raise ValueError(f"{arguments.output} is not a saved classifier; pass --force to replace it")


def _test_file(arguments: Namespace, data: Sample, training: Reading) -> Reading:
    expected, text = data.feature_names or data.X.shape[1], training.text_columns
    given = {
        "features": None,
        "labels": arguments.test_labels,
        "gaps": options.fills(arguments) and not sparse.issparse(training.X),
    }
    test = options.read(
        arguments, arguments.test, expect=expected, like=training.layout, expect_text=text, **given
    )
    if sparse.issparse(data.X):
        both = sparse.vstack([data.X, sparse.csr_array(test.X)], "csr")
    else:
        both = np.vstack([data.X, dense(test.X) if sparse.issparse(test.X) else test.X])
    if hasattr(data.X, "iloc") or hasattr(test.X, "iloc"):
        from pandas import DataFrame

        both = no.Records(DataFrame(both)).comparable()
    kinds = copies_among(both)
    seen = np.isin(kinds[len(data) :], kinds[: len(data)])
    if data.groups is not None and test.groups is not None:
        seen |= np.isin(test.groups, data.groups)
    if seen.any():
        warnings.warn(
            f"{seen.sum()} of {len(seen)} test rows equal a training row or share its group", stacklevel=1
        )
    return test


def _final(arguments: Namespace, pipeline: Pipeline, data: Sample, tuning: Tuning) -> Pipeline:
    """The fit on every row, with its calibration."""
    jobs = {recipe.STEP + "n_jobs": arguments.jobs} if hasattr(pipeline[-1], "n_jobs") else {}
    final = pipelines.fitted(pipeline, data, tuning.best_params_ | jobs)
    if arguments.probability:
        with warnings.catch_warnings(action="ignore", category=no.NotCertifiedWarning):
            sigmoids = validation.calibration(
                pipeline, data, tuning.best_params_, arguments.seed, arguments.jobs
            )
        final[-1].rule_ = replace(final[-1].rule_, sigmoids=sigmoids)
    return final


def _saved(
    arguments: Namespace, pipeline: Pipeline, data: Sample, notes: dict[str, object]
) -> SavedClassifier:
    saved = replace(SavedClassifier.of(pipeline), feature_names=data.feature_names, notes=notes)
    if isinstance(data.X, np.ndarray) and options.fills(arguments):
        # New rows may have gaps where these had none.
        return replace(saved, steps=(Fill.by(np.median(data.X, axis=0)), *saved.steps))
    return saved


def _of_rows(data: Sample, predictions: np.ndarray, saved: SavedClassifier, guess: object) -> Assessment:
    """Rows with no labels count as 1, so those of a one-class model that are outside count as wrong."""
    labels = data.y if len(saved.classes) else data.targets
    return Assessment(labels, predictions, data.weights, np.arange(len(data)), saved.classes, guess)


def _findings(
    arguments: Namespace,
    pipeline: Pipeline,
    reading: Reading,
    data: Sample,
    saved: SavedClassifier,
    metric: str | None,
    assessments: dict[str, Any],
) -> findings.Findings:
    classifier, training = pipeline[-1], assessments["training"].figures()
    found: findings.Findings = {
        "method": arguments.method,
        "rows": len(data),
        "features": data.X.shape[1],
        "classes": data.classes if data.labelled and len(saved.classes) else saved.classes,
        "preprocessing": recipe.steps_of(arguments, pipeline, reading),
        "certificates": [vars(proof) | {"error": proof.error} for proof in saved.certificates],
        "training_error": training["error"],
        "training": training,
        "saved": arguments.output,
        "chosen": saved.notes["chosen"],
        "metric": metric,
        "probabilities": saved.has_probabilities,
        "validation": saved.notes["validation"],
        "verdicts": [],
    }
    if arguments.test:
        found["test"] = assessments["test"] and assessments["test"].figures()
    if arguments.method == "perceptron":
        found["separated"] = not classifier.fit_status_
    if arguments.method == "fusion":
        names = recipe.view_names(arguments) or classifier.solutions_[0].names
        found["relevance"] = dict(zip(names, classifier.relevance_, strict=True))
    return found


def _bands(arguments: Namespace, pipeline: Pipeline, data: Sample, stage: Stage) -> list[dict[str, object]]:
    classifier, rows = pipeline[-1], []
    names = data.feature_names or [str(k + 1) for k in range(data.X.shape[1])]
    small = len(data) * data.X.shape[1] * len(classifier.bands_) <= _FEW_VALUES
    models = []
    if small if arguments.stability is None else arguments.stability:
        progress = stage("resampling the bands")
        models = classifier.models(pipelines.as_last_step_sees(pipeline, data).X, data.y, data.weights)
    for k, (label, bands) in enumerate(classifier.bands_.items()):
        frequencies: list[dict[str, float]] = [{}] * len(bands)
        if models and bands:
            model = replace(models[k], data=models[k].data.replace(groups=data.groups))
            table = no.band_stability(model, seed=arguments.seed, n_jobs=arguments.jobs).set_index("band")
            # The same model gives the same bands, unless a limit cut this fit short.
            found = table[["recurs", "shuffled", "chance"]].to_dict("index")
            frequencies = [found.get(str(band), {}) for band in bands]
            progress(k + 1, len(models))
        for band, counts in zip(bands, frequencies, strict=True):
            ends = {"first": names[band.features[0]], "last": names[band.features[-1]]}
            rows.append(
                {"class": label, **ends, "features": len(band.features), "share": band.share} | counts
            )
    return rows
