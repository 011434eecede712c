"""From `fit`'s options to a pipeline, and to the values that tuning tries."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.cli import options
from novikov_opt.data.dataset import Dataset
from novikov_opt.terms.priors import NormBall

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline

_SOLVE = ("C", "balanced", "tol", "time_limit")
_KERNEL = (*options.KERNEL_OPTIONS, "solver", "tol", "time_limit")
_TERMS = ("C", *_KERNEL, *options.PENALTY_OPTIONS, *options.LOSS_OPTIONS, "no_intercept")
_WITH_KERNEL = ("svm", "nu-svm", "one-class", "regression")
METHODS = {  # the options that each takes
    "svm": (*_TERMS, "balanced"),
    "nu-svm": (*_KERNEL, "nu"),
    "one-class": (*_KERNEL, "nu"),
    "regression": _TERMS,
    "ordered": (*_SOLVE, "selectivity", "coupling", "grid", "stability"),
    "fusion": (*_SOLVE, "kernels", "norm", "no_intercept"),
    "perceptron": (*options.KERNEL_OPTIONS, "passes", "time_limit", "no_intercept"),
    "hierarchical": ("max_depth", "min_samples_leaf"),
}
_TUNABLE = (
    "C",
    "nu",
    "gamma",
    "degree",
    "selectivity",
    "coupling",
    "passes",
    "max_depth",
    "min_samples_leaf",
)
STEP = "classifier__"


def add_arguments(parser: ArgumentParser) -> None:
    number, count = options.positive_number, options.count
    option = options.add_term_options(parser).add_argument
    option("--method", choices=METHODS, default="svm", help="(default: svm)")
    option("-C", type=number, help="the price of loss (default: 1)")
    option("--balanced", action="store_true", default=None, help="give each class the same total weight")
    option("--selectivity", type=number, help="ordered: the larger, the fewer features stay (default: 1)")
    option("--coupling", type=float, help="ordered: how alike neighbours are; 0 for not at all (default: 3)")
    option("--kernels", type=options.several(str), help="fusion: their names (default: linear,poly,rbf)")
    option("--norm", type=number, metavar="P", help="fusion: 1 drops kernels, more keeps them (default: 1)")
    option("--passes", type=count, help="perceptron: the most passes over the rows (default: 200)")
    option("--max-depth", type=count, help="hierarchical: the most layers of planes")
    option("--min-samples-leaf", type=count, help="hierarchical: the fewest rows on a side of a plane")
    option("--solver", help="svm and its kin: the solver's name (default: auto)")
    option("--tol", type=number, help="the relative gap to reach (default: 1e-6)")
    option("--time-limit", type=number, metavar="SECONDS", help="for each two-class problem")

    option = parser.add_argument_group("preprocessing, in this order").add_argument
    option("--snv", action="store_true", help="bring each spectrum to mean 0 and deviation 1")
    option("--derivative", type=int, choices=(0, 1, 2), help="a Savitzky–Golay derivative; 0 only smooths")
    option("--window", type=count, help="that filter's odd number of points (default: 11)")
    option(
        "--scale",
        choices=("none", "standard", "range", "maxabs"),
        help="each feature to deviation 1, to the range −1 to 1, or by its largest size, which keeps sparse "
        "data sparse (default: standard for ordered, and else none)",
    )


def trial(text: str) -> tuple[str, Sequence[object]]:
    """An argument type: NAME=VALUE,VALUE."""
    name, _, values = text.partition("=")
    if (name := name.replace("-", "_")) not in _TUNABLE or not values:
        raise ArgumentTypeError(f"{text!r} is not like C=0.1,1,10; the names are {', '.join(_TUNABLE)}")
    kinds: dict[str, Callable[[str], object]] = dict.fromkeys(
        ("C", "nu", "selectivity"), options.positive_number
    )
    kinds |= {"gamma": options.width, "coupling": float}
    return name, options.several(kinds.get(name, options.count))(values)


def pipeline_of(arguments: Namespace) -> "Pipeline":
    """The preprocessing and the classifier. An option that the method would ignore is refused."""
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

    from novikov_opt.estimators import SNV, SavitzkyGolay

    options.refuse_unused(arguments, "method", METHODS)
    options.choose_kernel(arguments, arguments.method)
    if arguments.method == "one-class" and (
        arguments.tune or arguments.trials or arguments.validate or arguments.test
    ):
        raise ValueError("--method one-class has no labels to tune, validate or test by")
    steps: list[tuple[str, BaseEstimator]] = [("snv", SNV())] if arguments.snv else []
    if arguments.derivative is not None:
        steps.append(("filter", SavitzkyGolay(arguments.window or 11, 2, arguments.derivative)))
    elif arguments.window:
        raise ValueError("--window belongs to --derivative, which was not given")
    scalers = {"standard": StandardScaler(), "range": MinMaxScaler((-1, 1)), "maxabs": MaxAbsScaler()}
    if (scale := arguments.scale or ("standard" if arguments.method == "ordered" else "none")) in scalers:
        steps.append((scale, scalers[scale]))
    if steps and arguments.kernel == "precomputed":
        raise ValueError("a precomputed kernel takes no preprocessing")
    return Pipeline([*steps, ("classifier", _classifier(arguments))])


def _classifier(arguments: Namespace) -> "BaseEstimator":
    from novikov_opt import estimators

    method = arguments.method
    classifier = {
        "svm": estimators.SVMClassifier,
        "nu-svm": estimators.NuSVMClassifier,
        "one-class": estimators.OneClassDetector,
        "regression": estimators.SVMRegressor,
        "ordered": estimators.OrderedSelectionClassifier,
        "fusion": estimators.KernelFusionClassifier,
        "perceptron": estimators.PerceptronClassifier,
        "hierarchical": estimators.HierarchicalNormalClassifier,
    }[method]()
    kernel, penalty = options.kernel_of(arguments) or "linear", None
    if method in ("svm", "regression") and (penalty := options.penalty_of(arguments)) is None:
        raise ValueError("--ridge 0 leaves no penalty; add another, such as --l1 1")
    if unknown := set(arguments.kernels or ()) - (known := options.KERNELS.keys() - {"precomputed"}):
        raise ValueError(f"--kernels takes {', '.join(sorted(known))}, not {unknown.pop()!r}")
    values = {name: getattr(arguments, name) for name in (*_TUNABLE, "coef0", "solver", "tol", "time_limit")}
    # These go by name, so that tuning can reach their parameters.
    if method in _WITH_KERNEL and arguments.kernel in ("rbf", "poly", "laplacian"):
        kernel, values["coef0"] = arguments.kernel, getattr(kernel, "coef0", None)
    values |= {
        "kernel": kernel,
        "loss": options.loss_of(arguments, method == "regression"),
        "penalty": penalty,
        "graph": arguments.grid,
        "kernels": arguments.kernels and [options.KERNELS[name]() for name in arguments.kernels],
        "prior": arguments.norm and NormBall(arguments.norm),
        "class_weight": arguments.balanced and "balanced",
        "fit_intercept": not arguments.no_intercept,
    }
    taken = classifier.get_params()
    return classifier.set_params(
        **{k: value for k, value in values.items() if k in taken and value is not None}
    )


def _nus(arguments: Namespace, data: Dataset) -> list[float]:
    """Values of ν that every pair of classes allows in every fit. A rare class is rarer still in some folds."""
    from novikov_opt.studies.validation import training_rows

    nested = arguments.validate or not arguments.test
    codes, largest = np.searchsorted(data.classes, data.y), 1.0
    for rows in [np.arange(len(data)), *training_rows(data, arguments.folds, arguments.seed, nested=nested)]:
        totals = np.bincount(codes[rows], data.weights[rows])
        least, most = totals[totals > 0].min(), totals.max()
        largest = min(largest, 2 * least / (least + most))
    return [float(f"{share * largest:.2g}") for share in (0.8, 0.65, 0.45, 0.25, 0.125)]


def grid_of(arguments: Namespace, classifier: "BaseEstimator", data: Dataset) -> dict[str, Sequence[object]]:
    """What `--try` lists, and with `--tune` our own values for what is not fixed."""
    from novikov_opt.estimators.automatic import AUTO, default_grid

    kernel = getattr(classifier, "kernel", None)
    grid: dict[str, Sequence[object]] = {}
    if arguments.tune:
        grids: dict[str, dict[str, Sequence[object]]] = {
            "svm": dict(default_grid(classifier, data))
            if arguments.method == "svm" and arguments.C is None
            else {},
            "nu-svm": {"nu": _nus(arguments, data) if arguments.method == "nu-svm" else []},
            "regression": {"C": AUTO},
            "ordered": {"C": [0.0001, 0.001, 0.01, 0.1, 1], "selectivity": [3, 1, 0.3]},
            "fusion": {"C": [0.1, 1, 10, 100]},
            "perceptron": {"passes": [3, 20, 200]},
            "hierarchical": {"min_samples_leaf": [30, 10, 3, 1]},
        }
        if kernel in ("rbf", "laplacian") and arguments.method in _WITH_KERNEL:
            grids[arguments.method]["gamma"] = AUTO
        grid = {
            k: values for k, values in grids[arguments.method].items() if getattr(arguments, k, None) is None
        }
    unused = {"gamma": kernel not in ("rbf", "laplacian", "poly"), "degree": kernel != "poly"}
    for name, values in arguments.trials:
        if name not in classifier.get_params() or unused.get(name):
            raise ValueError(f"--try: this method and kernel have no {name} to tune")
        if getattr(arguments, name) is not None:
            raise ValueError(f"{name} is both fixed by its option and listed in --try")
        grid[name] = values
    if arguments.tune and not grid:
        raise ValueError("--tune has nothing left to choose, as the options fix it all; add --try")
    return {STEP + name: values for name, values in grid.items()}
