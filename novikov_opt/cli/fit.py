"""`novikov-opt fit`: from a file to a validated, saved classifier."""

import os
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np
from scipy import sparse

import novikov_opt as no
from novikov_opt.cli import options, output, recipe
from novikov_opt.cli.predict import Score, error_text, score
from novikov_opt.numerics.arrays import Array, dense, equal_rows
from novikov_opt.numerics.machine import require_memory
from novikov_opt.selection.grids import Parameters
from novikov_opt.solvers.progress import bars
from novikov_opt.storage.archive import holds_classifier

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from novikov_opt.data.files import Reading
    from novikov_opt.data.files.table import Layout

Stage = Callable[[str], Callable[[int, int], None]]  # from a stage's name to its progress bar

_MANY_ROWS = 2000  # from here on, one held-out fold is enough to score the tuning
_FEW_VALUES = 100_000  # up to here, resampling the bands takes seconds
_ROUGH = 1e-3  # a gap that is close enough to rank candidates


class _Validated(Score):
    scheme: str  # how the rows were held out
    stopped: int  # fits that fell short


class _Report(TypedDict):
    """What `--json` prints."""

    method: str
    rows: int
    features: int
    classes: Array
    preprocessing: list[str]
    certificates: list[dict[str, Any]]  # JSON
    training_error: float
    saved: str | None
    separated: NotRequired[bool]
    relevance: NotRequired[dict[str, float]]
    chosen: Parameters
    validation: _Validated | None
    test: NotRequired[Score | None]
    bands: NotRequired[list[dict[str, object]]]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="the training data")
    parser.add_argument("-o", "--output", metavar="FILE", help="save the classifier here")
    parser.add_argument("--force", action="store_true", help="let -o replace a file that is no classifier")
    recipe.add_arguments(parser)
    option = parser.add_argument_group("tuning and validation").add_argument
    option("--tune", action="store_true", help="choose the method's main parameters by cross-validation")
    option(
        "--try",
        dest="trials",
        type=recipe.trial,
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="tune over these values, such as C=0.1,1,10; it may be repeated",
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


def run(arguments: Namespace) -> int:
    from novikov_opt.estimators.pipelines import fitted

    pipeline = recipe.pipeline_of(arguments)
    if arguments.seed < 0 or arguments.jobs == 0:
        raise ValueError("--seed cannot be negative" if arguments.seed < 0 else "--jobs cannot be 0")
    if arguments.test_labels and not arguments.test:
        raise ValueError("--test-labels belongs to --test, which was not given")
    if arguments.output:
        inputs = arguments.file, arguments.labels, arguments.test, arguments.test_labels
        output.require_writable(arguments.output, *inputs)
        taken = os.path.isfile(arguments.output) and os.path.getsize(arguments.output)
        if taken and not (arguments.force or holds_classifier(arguments.output)):
            raise ValueError(f"{arguments.output} is not a saved classifier; pass --force to replace it")
    reading, whole = options.read_for(arguments.method, arguments)
    data = options.chosen_classes(arguments, whole)
    if sparse.issparse(data.X) and pipeline.named_steps.keys() - {"maxabs", "classifier"}:
        require_memory(3 * len(data) * data.X.shape[1], "any preprocessing but --scale maxabs")
        data = data.replace(X=dense(data.X))
    test = _test_file(arguments, data, reading.layout) if arguments.test else None
    notes: dict[str, object] = {"layout": reading.layout, "some_classes": bool(arguments.classes)}
    if arguments.positive is not None:
        notes |= {"positive": whole.y[data.y.argmax()], "labels": whole.classes.tolist()}

    with bars(False if arguments.quiet else None) as display:

        def stage(name: str) -> Callable[[int, int], None]:
            task = display.add_task(name, total=None)
            return lambda done, total: display.update(task, completed=done, total=total)

        chosen, validation = _tuned(arguments, pipeline, data, stage)
        done = stage("fitting")
        jobs = {recipe.STEP + "n_jobs": arguments.jobs} if hasattr(pipeline[-1], "n_jobs") else {}
        pipeline = fitted(pipeline, data, chosen | jobs)
        done(1, 1)
        chosen = {name.removeprefix(recipe.STEP): value for name, value in chosen.items()}
        notes |= {"chosen": chosen, "validation": validation}
        if arguments.output:  # first, so that nothing later can lose it
            no.save_classifier(pipeline, arguments.output, feature_names=data.feature_names, notes=notes)
        report = _report(arguments, pipeline, data, chosen, validation)
        if test:
            X = test.X if sparse.issparse(data.X) else dense(test.X)
            report["test"] = score(test, pipeline.predict(X), report["classes"], notes)
        if arguments.method == "ordered":
            report["bands"] = _bands(arguments, pipeline, data, stage)
    if arguments.json:
        output.print_json(report)
    else:
        _show(report, data, arguments.positive)
    return output.NOT_CERTIFIED if getattr(pipeline[-1], "fit_status_", 0) else output.DONE


def _test_file(arguments: Namespace, data: no.Dataset, layout: "Layout") -> "Reading":
    if arguments.labels and not arguments.test_labels:
        raise ValueError("--labels belongs to the training file; give the test file's with --test-labels")
    expected = data.feature_names or data.X.shape[1]
    test = options.read(
        arguments, arguments.test, expect=expected, like=layout, features=None, labels=arguments.test_labels
    )
    if sparse.issparse(data.X):
        kinds = equal_rows(sparse.vstack([data.X, sparse.csr_array(test.X)], "csr"))
    else:
        kinds = equal_rows(np.vstack([data.X, dense(test.X)]))
    seen = np.isin(kinds[len(data) :], kinds[: len(data)])
    if data.groups is not None and test.groups is not None:
        seen |= np.isin(test.groups, data.groups)
    if seen.any():
        warnings.warn(
            f"{seen.sum()} of {len(seen)} test rows equal a training row or share its group", stacklevel=1
        )
    return test


def _tuned(
    arguments: Namespace, pipeline: "Pipeline", data: no.Dataset, stage: Stage
) -> tuple[Parameters, _Validated | None]:
    """The chosen parameters, and the error on rows that played no part in any choice."""
    from sklearn.base import clone

    grid = recipe.grid_of(arguments, pipeline[-1], data)
    trial = clone(pipeline)
    shared = {"folds": arguments.folds, "seed": arguments.seed, "n_jobs": arguments.jobs}
    if grid and hasattr(trial[-1], "tol") and arguments.tol is None:
        trial[-1].tol = _ROUGH
    holdout = bool(grid) and len(data) >= _MANY_ROWS
    chosen, summary = {}, None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", no.NotCertifiedWarning)  # they are counted
        if arguments.validate or (grid and not arguments.test):
            found = no.validate(trial, data, grid, holdout=holdout, progress=stage("validating"), **shared)
            folds = found.folds.max() + 1
            scheme = f"one of {folds} folds, held out" if holdout else f"{folds} folds"
            scheme += ", with the tuning inside each" if grid and not holdout else ""
            summary = _Validated(
                error=found.error,
                interval=found.interval,
                rows=len(found.rows),
                scheme=scheme,
                stopped=found.stopped,
            )
            chosen = found.chosen[0] if holdout else {}
        if grid and not chosen:
            chosen = no.tune(trial, data, grid, progress=stage("tuning"), **shared)
    return chosen, summary


def _report(
    arguments: Namespace,
    pipeline: "Pipeline",
    data: no.Dataset,
    chosen: Parameters,
    validation: _Validated | None,
) -> _Report:
    classifier, predictions = pipeline[-1], pipeline.predict(data.X)
    is_regression = arguments.method == "regression"
    # Rows with no labels count as 1, so those of a one-class model that are outside count as wrong.
    error = np.average(
        (predictions - data.targets) ** 2 if is_regression else predictions != data.y, weights=data.weights
    )
    report: _Report = {
        "method": arguments.method,
        "rows": len(data),
        "features": data.X.shape[1],
        "classes": classifier.rule_.classes if is_regression or not data.labelled else data.classes,
        "preprocessing": [name for name, _ in pipeline.steps[:-1]],
        "certificates": [
            vars(proof) | {"error": proof.error} for proof in getattr(classifier, "certificates_", ())
        ],
        "training_error": error**0.5 if is_regression else error,
        "saved": arguments.output,
        "chosen": chosen,
        "validation": validation,
    }
    if arguments.method == "perceptron":
        report["separated"] = not classifier.fit_status_
    if arguments.method == "fusion":
        report["relevance"] = dict(zip(classifier.solutions_[0].names, classifier.relevance_, strict=True))
    return report


def _bands(
    arguments: Namespace, pipeline: "Pipeline", data: no.Dataset, stage: Stage
) -> list[dict[str, object]]:
    classifier, rows = pipeline[-1], []
    names = data.feature_names or [str(k + 1) for k in range(data.X.shape[1])]
    small = len(data) * data.X.shape[1] * len(classifier.bands_) <= _FEW_VALUES
    models = []
    if small if arguments.stability is None else arguments.stability:
        progress, X = stage("resampling the bands"), data.X
        models = classifier.models(
            pipeline[:-1].transform(X) if len(pipeline) > 1 else X, data.y, data.weights
        )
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


def _show(report: _Report, data: no.Dataset, positive: str | None) -> None:
    proofs, validation, test = report["certificates"], report["validation"], report.get("test")
    is_regression = not len(report["classes"])
    classes = options.class_names(data) if positive is None else f"1 for {positive}, 0 for the rest"
    lines = {
        "method": report["method"],
        "data": f"{report['rows']} rows × {report['features']} features",
        "classes": "" if is_regression else classes if data.labelled else "1 inside, -1 outside",
        "preprocessing": ", ".join(report["preprocessing"]) or "none",
        "tuned": ", ".join(
            f"{k} = {v if isinstance(v, str) else f'{v:g}'}" for k, v in report["chosen"].items()
        ),
    }
    if "separated" in report:
        lines["separated"] = "yes" if report["separated"] else "no"
    elif proofs:
        statuses = [proof["status"] for proof in proofs]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
        lines["certificates"] = f"{counts}; within {max(proof['error'] for proof in proofs):.1e}"
    error = format(report["training_error"], ".4g" if is_regression else ".2%")
    if is_regression:
        deviation = np.sqrt(np.cov(data.targets, aweights=data.weights, ddof=0))
        error += f" (root mean square; the targets' deviation is {deviation:.4g})"
    lines["training error" if data.labelled else "rows outside"] = error
    if validation:
        stopped = f"; {validation['stopped']} fits stopped short" if validation["stopped"] else ""
        lines["validation error"] = (
            f"{error_text(validation, is_regression)}; {validation['scheme']}{stopped}"
        )
    lines["test error"] = error_text(test, is_regression) if test else ""
    lines["saved"] = report["saved"] or "no; pass -o FILE to save it"
    output.fields({name: value for name, value in lines.items() if value})
    if "relevance" in report:
        output.say()
        output.table(["kernel", "relevance"], [(k, f"{r:.3f}") for k, r in report["relevance"].items()])
    if "bands" in report:
        _show_bands(report["bands"])


def _show_bands(bands: list[dict[str, object]]) -> None:
    output.say()
    if not bands:
        return output.say("No feature stands out, so there are no bands.")
    resampled = any("recurs" in band for band in bands)
    plain = ["class", "first", "last", "features"]
    shares = ["share", *["recurs", "shuffled", "chance"] * resampled]
    cells = ([b[k] for k in plain] + [f"{b[k]:.0%}" if k in b else "" for k in shares] for b in bands)
    output.table(plain + shares, cells)
    output.say(
        "\nTrust a band that recurs in resamples well above both baselines of shuffled labels."
        if resampled
        else "\nEven shuffled labels give bands. Add --stability to see how often these recur."
    )
