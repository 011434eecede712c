"""What `fit --tune` and `--try` search over, and the score by which they choose."""

from __future__ import annotations

import re
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.cli import options, recipe
from novikov_opt.cli.recipe import STEP
from novikov_opt.data.sample import Sample
from novikov_opt.selection.grids import Parameters, key_of

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    from novikov_opt.data.files import Reading
    from novikov_opt.estimators.search import Scoring

_UNEVEN = 0.9  # a smallest class under this share of the largest makes balanced classes worth a try
_RARE = 0.2  # under this share, a low error can be had by ignoring it
_OF_NUMBERS = re.compile(r"r2|explained_variance|.*_(error|deviance)(_score)?")
_OF_ONE_CLASS = {  # metrics that need to be told the positive class: scikit-learn's function, and what it takes
    "f1": ("f1_score", "predict"),
    "precision": ("precision_score", "predict"),
    "recall": ("recall_score", "predict"),
    "jaccard": ("jaccard_score", "predict"),
    "average_precision": ("average_precision_score", "decision_function"),
    "neg_brier_score": ("brier_score_loss", "predict_proba"),
}


def trial(text: str) -> tuple[str, Sequence[object]]:
    """An argument type: NAME=VALUE,VALUE. Each value is read as its own option would read it."""
    name, _, values = text.partition("=")
    name = name.replace("-", "_")
    parser = ArgumentParser(exit_on_error=False, allow_abbrev=False, add_help=False)
    recipe.add_arguments(parser)

    def read(value: str) -> object:
        try:
            found = value and getattr(
                parser.parse_known_args([f"{options.flag(name)}={value}"])[0], name, None
            )
        except ArgumentError as error:
            raise ArgumentTypeError(f"{name}: {error.message}") from None
        if not (isinstance(found, Real) or (name == "gamma" and found)):
            raise ArgumentTypeError(
                f"{text!r} is not like C=0.1,1,10, with the name of an option that takes a number"
            )
        return found

    return name, options.several(read)(values)


def with_first_trials(arguments: Namespace) -> Namespace:
    """The options, with each that is tried at its first value."""
    for name, _ in arguments.trials:
        if getattr(arguments, name) is not None:
            raise ValueError(f"{name} is both fixed by its option and listed in --try")
    return Namespace(**vars(arguments) | {name: values[0] for name, values in arguments.trials})


@dataclass
class Plan:
    """A grid of the pipeline's parameters, and the options that each of its values stands for."""

    grid: dict[str, Sequence[object]]
    meanings: dict[tuple[object, ...], Parameters]

    def as_options(self, candidate: Parameters) -> Parameters:
        each = (
            self.meanings.get(key_of({name: value}), {name.removeprefix(STEP): value})
            for name, value in candidate.items()
        )
        return {name: value for own in each for name, value in own.items()}


def plan_of(arguments: Namespace, pipeline: Pipeline, reading: Reading, data: Sample) -> Plan:
    """What `--try` lists, and with `--tune` our own values for what is not fixed."""
    first, plan, tried = with_first_trials(arguments), Plan({}, {}), dict(arguments.trials)
    if arguments.tune:
        own = _default_grid(first, pipeline, data)
        plan.grid = {
            STEP + name: values for name, values in own.items() if getattr(first, name, None) is None
        }
    for parameter in dict.fromkeys(_parameter_of(name, pipeline) for name in tried):
        names, values = [name for name in tried if _parameter_of(name, pipeline) == parameter], []
        for numbers in product(*(tried[name] for name in names)):  # several options may make one term
            setting = dict(zip(names, numbers, strict=True))
            values.append(
                recipe.pipeline_of(Namespace(**vars(first) | setting), reading).get_params()[parameter]
            )
            plan.meanings[key_of({parameter: values[-1]})] = setting
        plan.grid[parameter] = values
    if arguments.tune and not plan.grid:
        raise ValueError("--tune has nothing left to choose, as the options fix it all; add --try")
    return plan


def _parameter_of(option: str, pipeline: Pipeline) -> str:
    if option in ("window", "derivative") and "filter" in pipeline.named_steps:
        return f"filter__{option}"
    if option in options.KERNEL_OPTIONS and not isinstance(pipeline[-1].kernel, str):
        return f"{STEP}kernel"
    terms = dict.fromkeys(options.PENALTY_OPTIONS, "penalty") | dict.fromkeys(options.LOSS_OPTIONS, "loss")
    return STEP + (terms | {"norm": "prior"}).get(option, option)


def _default_grid(arguments: Namespace, pipeline: Pipeline, data: Sample) -> dict[str, Sequence[object]]:
    from novikov_opt.estimators.automatic import AUTO, default_grid

    method, classifier = arguments.method, pipeline[-1]
    grids: dict[str, dict[str, Sequence[object]]] = {
        "svm": dict(default_grid(classifier, data)) if method == "svm" and arguments.C is None else {},
        "nu-svm": {"nu": _nus(arguments, data) if method == "nu-svm" else []},
        "regression": {"C": AUTO},
        "spectral": {"C": [0.001, 0.01, 0.1, 1, 10], "derivatives": [1, 2]},
        "ordered": {"C": [0.0001, 0.001, 0.01, 0.1, 1], "selectivity": [3, 1, 0.3]},
        "fusion": {"C": [0.1, 1, 10, 100]},
        "perceptron": {"passes": [3, 20, 200]},
        "hierarchical": {"min_samples_leaf": [30, 10, 3, 1]},
    }
    grid = grids[method]
    if getattr(classifier, "kernel", None) in ("rbf", "laplacian"):
        grid["gamma"] = AUTO
    if "balanced" in recipe.METHODS[method] and not arguments.balanced and _evenness(data) < _UNEVEN:
        grid["class_weight"] = [None, "balanced"]
    return grid


def _evenness(data: Sample) -> float:
    """The weight of the smallest class over that of the largest."""
    totals = np.bincount(data.codes, data.weights)
    return float(totals[totals > 0].min() / totals.max())


def _nus(arguments: Namespace, data: Sample) -> list[float]:
    """Values of ν that every pair of classes allows in every fit. A rare class is rarer still in some folds."""
    from novikov_opt.studies.validation import training_rows

    nested = bool(arguments.validate or arguments.metric or not arguments.test)
    folds, largest = training_rows(data, arguments.folds, arguments.seed, nested=nested), 1.0
    for rows in [np.arange(len(data)), *folds]:
        totals = np.bincount(data.codes[rows], data.weights[rows])
        least, most = totals[totals > 0].min(), totals.max()
        largest = min(largest, 2 * least / (least + most))
    return [float(f"{share * largest:.2g}") for share in (0.8, 0.65, 0.45, 0.25, 0.125)]


def metric_of(arguments: Namespace, data: Sample) -> str | None:
    """The name of the score that chooses, or None for the error."""
    if arguments.metric is None:
        is_rare = arguments.tune and arguments.method != "regression" and _evenness(data) < _RARE
        return "balanced_accuracy" if is_rare else None
    from sklearn.metrics import get_scorer_names

    if arguments.metric not in get_scorer_names():
        close = "".join(
            f" Did you mean {name}?" for name in get_close_matches(arguments.metric, get_scorer_names(), 1)
        )
        raise ValueError(f"--metric takes scikit-learn's names, such as f1_macro, roc_auc or r2.{close}")
    if bool(_OF_NUMBERS.fullmatch(arguments.metric)) != (arguments.method == "regression"):
        kind = "classes; try r2" if arguments.method == "regression" else "--method regression; try f1_macro"
        raise ValueError(f"--metric {arguments.metric} is for {kind}")
    return str(arguments.metric)


def positive_class(data: Sample) -> object:
    """Of two classes: 1 if that is a label, and otherwise the rarer."""
    labels = data.classes.tolist()
    return labels[-1] if labels[-1] == 1 else labels[1 - np.bincount(data.codes, data.weights).argmax()]


def scoring_of(metric: str | None, data: Sample) -> Scoring:
    from sklearn import metrics

    if metric in ("f1", "precision", "recall", "jaccard", "roc_auc") and len(data.classes) != 2:
        instead = "roc_auc_ovr, with --probability" if metric == "roc_auc" else f"{metric}_macro"
        raise ValueError(
            f"--metric {metric} is for two classes, and there are {len(data.classes)}; try {instead}"
        )
    if metric not in _OF_ONE_CLASS or len(data.classes) != 2:
        return metric
    function, response = _OF_ONE_CLASS[metric]
    is_loss = metric.startswith("neg_")
    return metrics.make_scorer(
        getattr(metrics, function),
        response_method=response,
        greater_is_better=not is_loss,
        pos_label=positive_class(data),
    )
