"""From the arguments of `compare`, `show` and `check` to data and a model."""

from argparse import ArgumentParser, Namespace

import numpy as np
from scipy import sparse

import novikov_opt as no
from novikov_opt.cli import options, output
from novikov_opt.data.sample import Sample

CONVEX = ("svm", "nu-svm", "one-class", "regression")  # the models that have a dual
_TERMS = ("C", *options.KERNEL_OPTIONS, *options.PENALTY_OPTIONS, *options.LOSS_OPTIONS, "no_intercept")
_TAKES = {
    "svm": _TERMS,
    "nu-svm": ("nu", *options.KERNEL_OPTIONS),
    "one-class": ("nu", *options.KERNEL_OPTIONS),
    "regression": _TERMS,
    "separation": (*options.KERNEL_OPTIONS, "no_intercept"),
    "fusion": ("C", "selectivity", "coupling", "grid", "no_intercept"),
    "bisection": ("min_size",),
}


def add_arguments(parser: ArgumentParser, models: tuple[str, ...] = (*_TAKES,), many: bool = False) -> None:
    """The model's options. With `many`, `-C` takes several values."""
    option = options.add_term_options(parser).add_argument
    option("--model", choices=models, default="svm", help="(default: svm)")
    price = options.several(options.positive_number) if many else options.positive_number
    option(
        "-C", type=price, help=f"the price of loss{', or several' * many}; inf is a hard margin (default: 1)"
    )
    option("--scale", action="store_true", help="standardise the features; sparse ones are not centred")
    if "fusion" in models:
        option("--selectivity", type=options.positive_number, help="fusion: the selective prior, unit-free")
        option("--coupling", type=float, help="fusion: the ordered prior, unit-free")
        option("--min-size", type=options.count, help="bisection: the least size of a part (default: 1)")
    options.add_class_options(parser)
    options.add_file_options(parser)


def refuse_options(arguments: Namespace, script: str) -> None:
    """A file that states its own models takes no option that would state one."""
    names = {name for own in _TAKES.values() for name in own} | {*options.FILE_OPTIONS, "classes", "positive"}
    given = [name for name in sorted(names) if getattr(arguments, name) is not None]
    given += (
        ["model"] * (arguments.model != "svm")
        + ["form"] * (arguments.form != "both")
        + ["scale"] * arguments.scale
    )
    if given:
        raise ValueError(f"{script} states its own models, so {options.flag(given[0])} has no effect on it")


def load(arguments: Namespace, path: str | None) -> tuple[no.Dataset, str]:
    """The data set, with an account of it. Without a path, a bundled one."""
    options.refuse_unused(arguments, "model", _TAKES)
    options.choose_kernel(arguments, arguments.model)
    options.kernel_of(arguments)  # a mistake here should not wait for a long read
    has_classes = arguments.model not in ("bisection", "one-class", "regression")
    if path is None:
        if given := options.file_options(arguments):
            raise ValueError(f"{options.flag(next(iter(given)))} needs a file to read")
        options.refuse_classes(arguments.model, arguments)
        sample: Sample
        sample, source = _bundled(arguments.model)
        account, remarks = "", [source]
    else:
        reading, sample = options.read_for(arguments.model, arguments, path)
        account, remarks = options.account(path, reading), []
    sample = options.chosen_classes(arguments, sample)
    data = sample if isinstance(sample, no.Dataset) else _as_numbers(sample)
    if data is not sample:
        remarks.append(
            f"  categories encoded as 0 and 1, and gaps filled with medians: {data.X.shape[1]} features"
        )
    if has_classes:
        remarks.append(f"  {_classes(arguments, data)}")
    if arguments.scale or path is None:
        if arguments.kernel == "precomputed":
            raise ValueError("a precomputed kernel needs a file, and cannot be scaled")
        from sklearn.preprocessing import StandardScaler

        data = data.replace(X=StandardScaler(with_mean=not sparse.issparse(data.X)).fit_transform(data.X))
        remarks.append("  features standardised")
    if remarks and not arguments.quiet:
        output.note("\n".join(remarks))
    return data, "\n".join(filter(None, [account, *remarks]))


def _as_numbers(table: Sample) -> no.Dataset:
    from novikov_opt.estimators.tables import encoded_names, table_encoder

    X = (encoder := table_encoder("passthrough")).fit_transform(table.X)
    y = table.y if table.labelled else None
    return no.Dataset(X, y, table.weights, feature_names=encoded_names(encoder), groups=table.groups)


def _classes(arguments: Namespace, data: no.Dataset) -> str:
    if len(data.classes) > 2:
        raise ValueError(
            f"a model takes two classes, and there are {len(data.classes)}: {options.class_names(data)}. "
            "Choose two with --classes A B, or one against the rest with --positive A"
        )
    positives = np.count_nonzero(data.signs > 0)
    names = [options.class_name(label) for label in data.classes.tolist()]
    negative, positive = names if arguments.positive is None else ("the rest", arguments.positive)
    return (
        f"positive class: {positive} ({positives} rows); negative: {negative} ({len(data) - positives} rows)"
    )


def _bundled(model: str) -> tuple[no.Dataset, str]:
    from sklearn import datasets

    if model == "separation":
        digits = no.Dataset(*datasets.load_digits(return_X_y=True))
        return digits.take(np.isin(digits.y, (3, 8))), "scikit-learn's handwritten digits, 3 and 8"
    if model == "regression":
        diabetes = datasets.load_diabetes()
        data = no.Dataset(diabetes.data, diabetes.target, feature_names=diabetes.feature_names)
        return data, "scikit-learn's diabetes data"
    if model == "bisection":
        wine = no.Dataset(*datasets.load_wine(return_X_y=True))
        return wine.take(np.arange(0, len(wine), 9)), "scikit-learn's wines, every ninth"
    cancer = datasets.load_breast_cancer()
    data = no.Dataset(cancer.data, cancer.target_names[cancer.target], feature_names=cancer.feature_names)
    return data, "scikit-learn's Wisconsin breast cancer data"


def build(arguments: Namespace, data: no.Dataset, C: float | None) -> no.Model:
    """The model that the options state."""
    C, kernel, intercept = C or 1.0, options.kernel_of(arguments), not arguments.no_intercept
    if arguments.model == "bisection":
        return no.Bisection(data, min_size=arguments.min_size or 1)
    if arguments.model == "separation":
        return no.Separation(data, kernel, intercept)
    if arguments.model in ("nu-svm", "one-class"):
        return (no.NuSVM if arguments.model == "nu-svm" else no.OneClassSVM)(
            data, arguments.nu or 0.5, kernel
        )
    if arguments.model in ("svm", "regression"):
        is_svm = arguments.model == "svm"
        loss, penalty = options.loss_of(arguments, not is_svm), options.penalty_of(arguments)
        return (no.SVM if is_svm else no.Regression)(
            data, C, loss=loss, penalty=penalty, kernel=kernel, intercept=intercept
        )
    if arguments.grid and not arguments.coupling:
        raise ValueError("--grid belongs to --coupling, which was not given")
    if arguments.selectivity is arguments.coupling is None:
        return no.Fusion(data, C, intercept=intercept)
    factors = arguments.selectivity or 1.0, arguments.coupling or 0.0
    prior = no.unit_free_prior(data, C, *factors, graph=arguments.grid or no.Chain())
    return no.Fusion(data, C, prior, intercept=intercept)
