"""From `fit`'s options to a pipeline."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from scipy import sparse

from novikov_opt.cli import options
from novikov_opt.kernels.standard import NAMED, named_kernel
from novikov_opt.terms.priors import NormBall

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline

    from novikov_opt.data.files import Reading

_SOLVE = ("C", "balanced", "tol", "time_limit")
_KERNEL = (*options.KERNEL_OPTIONS, "solver", "tol", "time_limit")
_TERMS = ("C", *_KERNEL, *options.PENALTY_OPTIONS, *options.LOSS_OPTIONS, "no_intercept")
_WITH_KERNEL = ("svm", "nu-svm", "one-class", "regression")
METHODS = {  # the options that each takes
    "svm": (*_TERMS, "balanced"),
    "nu-svm": (*_KERNEL, "nu"),
    "one-class": (*_KERNEL, "nu"),
    "regression": _TERMS,
    "spectral": (*_SOLVE, "solver"),
    "ordered": (*_SOLVE, "selectivity", "coupling", "grid", "stability"),
    "fusion": (*_SOLVE, "kernels", "views", "norm", "no_intercept"),
    "perceptron": (*options.KERNEL_OPTIONS, "passes", "time_limit", "no_intercept"),
    "hierarchical": ("max_depth", "min_samples_leaf"),
}
_AS_GIVEN = (  # options that are an estimator's parameters under the same name
    *("C", "nu", "gamma", "degree", "coef0", "selectivity", "coupling", "passes", "window"),
    *("max_depth", "min_samples_leaf", "solver", "tol", "time_limit"),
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
    option(
        "--views",
        type=options.several(str),
        metavar="A:B,C:D",
        help="fusion: ranges of columns, each with its own kernels (default: rbf)",
    )
    option("--norm", type=number, metavar="P", help="fusion: 1 drops kernels, more keeps them (default: 1)")
    option("--passes", type=count, help="perceptron: the most passes over the rows (default: 200)")
    option("--max-depth", type=count, help="hierarchical: the most layers of planes")
    option("--min-samples-leaf", type=count, help="hierarchical: the fewest rows on a side of a plane")
    option("--solver", help="svm and its kin: the solver's name (default: auto)")
    option("--tol", type=number, help="the relative gap to reach (default: 1e-6)")
    option("--time-limit", type=number, metavar="SECONDS", help="for each two-class problem")

    option = parser.add_argument_group("preprocessing, in this order").add_argument
    option("--snv", action="store_true", default=None, help="bring each spectrum to mean 0 and deviation 1")
    option("--derivative", type=int, choices=(0, 1, 2), help="a Savitzky–Golay derivative; 0 only smooths")
    option(
        "--window",
        type=count,
        help="the odd number of points of that filter, or of the spectral method's (default: 11)",
    )
    option(
        "--scale",
        choices=("none", "standard", "range", "maxabs"),
        help="each feature to deviation 1, to the range −1 to 1, or by its largest size, which keeps sparse "
        "data sparse (default: standard, but none for sparse files and for the spectral method)",
    )


def pipeline_of(arguments: Namespace, reading: Reading | None) -> Pipeline:
    """The preprocessing and the classifier for a file. An option that the method would ignore is refused."""
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

    from novikov_opt.estimators import SNV, SavitzkyGolay
    from novikov_opt.estimators.tables import median_filler, table_encoder

    options.refuse_unused(arguments, "method", METHODS)
    steps: list[tuple[str, BaseEstimator]] = [("snv", SNV())] if arguments.snv else []
    if arguments.derivative is not None:
        steps.append(("filter", SavitzkyGolay(arguments.window or 11, 2, arguments.derivative)))
    elif arguments.window and arguments.method != "spectral":
        raise ValueError("--window belongs to --derivative, which was not given")
    scalers = {"standard": StandardScaler(), "range": MinMaxScaler((-1, 1)), "maxabs": MaxAbsScaler()}
    if (scale := arguments.scale or _usual_scale(arguments, reading)) in scalers:
        steps.append((scale, scalers[scale]))
    if steps and arguments.kernel == "precomputed":
        raise ValueError("a precomputed kernel takes no preprocessing")
    if reading and reading.text_columns:
        steps = [("encode", table_encoder(scalers.get(scale, "passthrough")))]
    elif reading and hasattr(reading.X, "iloc"):  # numbers with gaps
        steps.insert(0, ("fill", median_filler()))
    return Pipeline([*steps, ("classifier", _classifier(arguments, reading))])


def _usual_scale(arguments: Namespace, reading: Reading | None) -> str:
    """To centre sparse rows would make them dense, and the spectral method scales its own views."""
    is_sparse = reading is not None and sparse.issparse(reading.X) and arguments.method != "ordered"
    return (
        "none"
        if is_sparse or arguments.method == "spectral" or arguments.kernel == "precomputed"
        else "standard"
    )


def steps_of(arguments: Namespace, pipeline: Pipeline, reading: Reading) -> list[str]:
    """The names of the preprocessing's steps, with those within the encoder that have anything to do."""
    names = [name for name, _ in pipeline.steps[:-1]]
    if names != ["encode"]:
        return names
    numbers, scale = reading.X.select_dtypes("number"), arguments.scale or "standard"
    return [
        *names,
        *["fill"] * int(numbers.isna().any(axis=None)),
        *[scale] * (scale != "none" and not numbers.empty),
    ]


def _classifier(arguments: Namespace, reading: Reading | None) -> BaseEstimator:
    from novikov_opt import estimators

    method = arguments.method
    classifier = {
        "svm": estimators.SVMClassifier,
        "nu-svm": estimators.NuSVMClassifier,
        "one-class": estimators.OneClassDetector,
        "regression": estimators.SVMRegressor,
        "spectral": estimators.SpectralClassifier,
        "ordered": estimators.OrderedSelectionClassifier,
        "fusion": estimators.KernelFusionClassifier,
        "perceptron": estimators.PerceptronClassifier,
        "hierarchical": estimators.HierarchicalNormalClassifier,
    }[method]()
    kernel, penalty = options.kernel_of(arguments) or "linear", None
    if method in ("svm", "regression") and (penalty := options.penalty_of(arguments)) is None:
        raise ValueError("--ridge 0 leaves no penalty; add another, such as --l1 1")
    if unknown := set(arguments.kernels or ()) - (known := NAMED.keys() - {"precomputed"}):
        raise ValueError(f"--kernels takes {', '.join(sorted(known))}, not {unknown.pop()!r}")
    kernels = [named_kernel(name) for name in _fused_kernels(arguments)]
    if arguments.views and reading:
        kernels = [own.on(_view(view, reading)) for view in arguments.views for own in kernels]
    values = {name: getattr(arguments, name) for name in _AS_GIVEN}
    # These go by name, so that tuning can reach their parameters.
    if method in _WITH_KERNEL and arguments.kernel in ("rbf", "poly", "laplacian"):
        kernel, values["coef0"] = arguments.kernel, getattr(kernel, "coef0", None)
    values |= {
        "kernel": kernel,
        "loss": options.loss_of(arguments, method == "regression"),
        "penalty": penalty,
        "graph": arguments.grid,
        "kernels": kernels or None,
        "prior": arguments.norm and NormBall(arguments.norm),
        "class_weight": arguments.balanced and "balanced",
        "fit_intercept": not arguments.no_intercept,
    }
    taken = classifier.get_params()
    return classifier.set_params(
        **{k: value for k, value in values.items() if k in taken and value is not None}
    )


def _fused_kernels(arguments: Namespace) -> list[str]:
    return arguments.kernels or (["rbf"] if arguments.views else [])


def view_names(arguments: Namespace) -> list[str]:
    """A name for each kernel on each of the `--views`."""
    return [f"{kernel} on {view}" for view in arguments.views or () for kernel in _fused_kernels(arguments)]


def _view(text: str, reading: Reading) -> list[int]:
    """The features among a range of the file's columns."""
    from novikov_opt.data.files.table import find_all

    places = list(reading.layout.get("features") or range(reading.X.shape[1]))
    named = dict(zip(places, reading.feature_names or (), strict=False))
    try:
        columns = set(find_all(text, [named.get(i, "") for i in range(reading.layout["width"])]))
    except ValueError as error:
        raise ValueError(f"--views: {error}") from None
    if not (features := [k for k, place in enumerate(places) if place in columns]):
        raise ValueError(f"--views: {text} holds no feature")
    return features
