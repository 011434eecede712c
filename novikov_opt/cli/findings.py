"""What `fit` found, laid out once for the terminal and for the page."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np

from novikov_opt.cli import options, recipe
from novikov_opt.data.sample import Sample
from novikov_opt.numerics.arrays import Array
from novikov_opt.selection.grids import Parameters
from novikov_opt.studies.assessment import Assessment
from novikov_opt.studies.sections import Section

# The most classes whose confusion matrix has names across its top, and is shown at all.
_NAMED, _COUNTED = 8, 40
_STEPS = {
    "fill": "gaps filled with medians",
    "snv": "each spectrum normalised",
    "filter": "Savitzky–Golay filter",
    "standard": "numbers standardised",
    "range": "numbers scaled to −1 to 1",
    "maxabs": "numbers divided by their largest size",
    "encode": "categories encoded as 0 and 1",
}


class Findings(TypedDict):
    """What `--json` prints. `training`, `validation` and `test` each hold an assessment's figures."""

    method: str
    rows: int
    features: int
    classes: Array
    preprocessing: list[str]
    certificates: list[dict[str, Any]]  # JSON
    training_error: float
    training: dict[str, Any]
    saved: str | None
    separated: NotRequired[bool]
    relevance: NotRequired[dict[str, float]]
    chosen: Parameters
    metric: str | None
    probabilities: bool
    validation: dict[str, Any] | None
    test: NotRequired[dict[str, Any] | None]
    bands: NotRequired[list[dict[str, object]]]
    verdicts: list[str]


def error_text(scored: Mapping[str, Any], is_regression: bool) -> str:
    text = "{:.4g} root mean square on {} rows (95% interval {:.4g} to {:.4g})"
    text = text if is_regression else "{:.2%} of {} rows (95% interval {:.2%} to {:.2%})"
    return text.format(scored["error"], scored["rows"], *scored["interval"])


def summary(found: Findings, arguments: Namespace, data: Sample) -> dict[str, str]:
    """A line for each fact."""
    proofs, validation, test = found["certificates"], found["validation"], found.get("test")
    is_regression = not len(found["classes"])
    classes = (
        options.class_names(data)
        if arguments.positive is None
        else f"1 for {arguments.positive}, 0 for the rest"
    )
    tuned = ", ".join(
        f"{k} = {f'{v:g}' if isinstance(v, int | float) else v or 'none'}" for k, v in found["chosen"].items()
    )
    lines = {
        "method": found["method"],
        "data": f"{found['rows']} rows × {found['features']} features",
        "classes": "" if is_regression else classes if data.labelled else "1 inside, -1 outside",
        "preprocessing": ", ".join(_STEPS[name] for name in found["preprocessing"]) or "none",
        "tuned": tuned and f"{tuned}; by {(found['metric'] or 'the error').replace('_', ' ')}",
    }
    if "separated" in found:
        lines["separated"] = "yes" if found["separated"] else "no"
    elif proofs:
        statuses = [proof["status"] for proof in proofs]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
        lines["certificates"] = f"{counts}; within {max(proof['error'] for proof in proofs):.1e}"
    if found["probabilities"]:
        lines["probabilities"] = (
            "calibrated on held-out scores" if arguments.probability else "of the logistic loss"
        )
        if arguments.probability and (arguments.balanced or found["chosen"].get("class_weight")):
            lines["probabilities"] += "; under balanced classes, a rare one is predicted at well under ½"
    error = format(found["training_error"], ".4g" if is_regression else ".2%")
    lines["training error" if data.labelled else "rows outside"] = error + " root mean square" * is_regression
    if validation:
        stopped = f"; {validation['stopped']} fits stopped short" if validation["stopped"] else ""
        lines["validation error"] = (
            f"{error_text(validation, is_regression)}; {validation['scheme']}{stopped}"
        )
    lines["test error"] = error_text(test, is_regression) if test else ""
    if data.labelled:
        lines |= _beside_guessing(test or validation or found["training"], is_regression)
    if arguments.metric and validation:
        lines[arguments.metric] = f"{validation['score']:.4g}, in the mean over the held-out folds"
    return {name: value for name, value in lines.items() if value}


def _beside_guessing(figures: Mapping[str, Any], is_regression: bool) -> dict[str, str]:
    error, guess = figures["guessing_error"], figures["guess"]
    if is_regression:
        return {
            "guessing": f"{error:.4g} root mean square, by always saying the mean, {guess:.4g}",
            "absolute error": f"{figures['mean_absolute_error']:.4g} in the mean",
            "R²": f"{figures['r2']:.3f}",
        }
    return {
        "guessing": f"{error:.2%} error, by always saying {options.class_name(guess)}",
        "mean recall": f"{figures['balanced_accuracy']:.2%} (the balanced accuracy)",
    }


def confusion(assessment: Assessment, rows: str) -> Section:
    """Each class's recall, beside the confusion matrix."""
    names, counts = [*map(options.class_name, assessment.classes.tolist())], assessment.confusion
    is_named = len(names) <= _NAMED
    columns = {
        "true class": names if is_named else [f"({k}) {name}" for k, name in enumerate(names, 1)],
        "rows": [f"{total:.10g}" for total in counts.sum(1)],
        "recall": ["-" if np.isnan(recall) else f"{recall:.1%}" for recall in assessment.recalls],
    }
    notes = ["The training rows flatter a classifier; add --validate or --test for held-out ones."] * (
        rows == "training"
    )
    if len(names) > _COUNTED:
        return Section(f"On the {rows} rows", columns, [*notes, "--json gives the confusion matrix."])
    for k, name in enumerate(names):
        columns[f"as {name}" if is_named else f"({k + 1})"] = [f"{count:.10g}" for count in counts[:, k]]
    return Section(f"On the {rows} rows, what each class was taken for", columns, notes)


def verdicts(assessment: Assessment, rows: str, arguments: Namespace, chosen: Parameters) -> list[str]:
    """What is wrong with the result, in plain words, and what to try."""
    takes, said = recipe.METHODS[arguments.method], []
    if never := assessment.never_predicted:
        names = ", ".join(map(options.class_name, never[:_NAMED])) + ", …" * (len(never) > _NAMED)
        said.append(f"This classifier never predicts {names}: it gave none of the {rows} rows that label.")
    beats, kind = assessment.beats_guessing(), "regression" if assessment.is_regression else "classifier"
    if beats is False:
        said.append(f"This {kind} does no better than guessing on the {rows} rows.")
    elif beats is None and rows != "training":
        said.append(
            f"This {kind} is not clearly better than guessing: "
            f"chance could explain its lead on these {len(assessment.labels)} rows."
        )
    remedies = {
        "--balanced, to give each class the same weight": never
        and "balanced" in takes
        and not (arguments.balanced or chosen.get("class_weight")),
        "--tune, to choose the parameters": not arguments.tune,
        "--kernel rbf, for a curved function": "kernel" in takes and arguments.kernel in (None, "linear"),
        "more rows, or features that say more about the label": True,
    }
    return (
        [*said, f"Try {'; or '.join(remedy for remedy, applies in remedies.items() if applies)}."]
        if said
        else []
    )


def relevances_and_bands(found: Findings) -> Iterator[Section]:
    if "relevance" in found:
        relevance = found["relevance"]
        yield Section("", {"kernel": [*relevance], "relevance": [f"{r:.3f}" for r in relevance.values()]})
    if (bands := found.get("bands")) is None:
        return
    if not bands:
        yield Section("", {}, ["No feature stands out, so there are no bands."])
        return
    is_resampled = any("recurs" in band for band in bands)
    columns = {name: [str(band[name]) for band in bands] for name in ("class", "first", "last", "features")}
    for name in ["share", *["recurs", "shuffled", "chance"] * is_resampled]:
        columns[name] = [f"{band[name]:.0%}" if name in band else "" for band in bands]
    advice = (
        "Trust a band that recurs in resamples well above both baselines of shuffled labels."
        if is_resampled
        else "Even shuffled labels give bands. Add --stability to see how often these recur."
    )
    yield Section("", columns, [advice])
