"""The options that commands share: how to read a file, which classes to take, and which terms."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace, _ArgumentGroup
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

import novikov_opt as no
from novikov_opt.cli import output
from novikov_opt.data.sample import Sample
from novikov_opt.kernels.standard import NAMED, named_kernel, parameters_of
from novikov_opt.terms.losses import Loss
from novikov_opt.terms.penalties import Penalty

if TYPE_CHECKING:
    from novikov_opt.data.files import Reading


KERNEL_OPTIONS = ("kernel", "gamma", "degree", "coef0")
PENALTY_OPTIONS = ("ridge", "smoothness", "order", "l1", "total_variation", "grid")
LOSSES: dict[str, Callable[..., Loss]] = {
    "hinge": no.Hinge,
    "squared-hinge": no.SquaredHinge,
    "huber": no.HuberHinge,
    "pinball": no.Pinball,
    "logistic": no.Logistic,
    "least-squares": no.LeastSquares,
}
RESIDUAL_LOSSES: dict[str, Callable[..., Loss]] = {
    "epsilon-insensitive": no.EpsilonInsensitive,
    "quantile": no.Quantile,
    "huber": no.Huber,
    "squared-error": no.SquaredError,
}
_LOSS_OPTIONS = {"epsilon": ("epsilon-insensitive",), "tau": ("quantile", "pinball"), "width": ("huber",)}
LOSS_OPTIONS = ("loss", *_LOSS_OPTIONS)


_ALONG_AN_AXIS = ("snv", "derivative", "smoothness", "total_variation", "coupling", "views")


def flag(name: str) -> str:
    return "-C" if name == "C" else "--" + name.replace("_", "-")


def refuse_unused(arguments: Namespace, switch: str, takes: Mapping[str, tuple[str, ...]]) -> None:
    """Refuse an option that the choice of `--model` or `--method` would ignore."""
    chosen = getattr(arguments, switch)
    for name in (name for names in takes.values() for name in names if name not in takes[chosen]):
        if getattr(arguments, name, None) is not None:
            raise ValueError(f"--{switch} {chosen} takes no {flag(name)}")


def positive_number(text: str) -> float:
    """An argument type: a number over zero, or `inf`."""
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a positive number")


def count(text: str) -> int:
    """An argument type: a whole number over zero."""
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def several[T](kind: Callable[[str], T]) -> Callable[[str], list[T]]:
    """An argument type: values with commas between them."""
    return lambda text: list(dict.fromkeys(kind(part.strip()) for part in text.split(",")))


def width(text: str) -> float | str:
    """An argument type: a kernel's gamma."""
    return text if text in ("scale", "auto") else positive_number(text)


def _header(text: str) -> bool | int:
    return text == "yes" if text in ("yes", "no") else count(text)


def _grid(text: str) -> no.Grid:
    return no.Grid(*map(count, text.lower().split("x")))


FILE_OPTIONS: dict[str, dict[str, Any]] = {
    "label": {"metavar": "COLUMN", "help": "the label's column, or a threshold such as 'Fat>20'"},
    "features": {"metavar": "COLUMNS", "help": "columns and ranges, such as 850:1050 or 2:10,age"},
    "groups": {"metavar": "COLUMN", "help": "the column that says which rows belong together"},
    "labels": {"metavar": "FILE", "help": "a second file that holds the labels"},
    "samples_in_columns": {"action": BooleanOptionalAction, "help": "each sample is a column"},
    "header": {"type": _header, "metavar": "yes|no|ROW", "help": "whether there is a header, or its row"},
    "separator": {"metavar": "CHAR", "help": "one character, tab or space"},
    "decimal": {"metavar": "CHAR", "help": "the decimal mark: a point or a comma"},
    "sheet": {"help": "a worksheet's name or position"},
    "labels_sheet": {"metavar": "SHEET", "help": "the worksheet that holds the labels"},
    "format": {"help": "delimited, xlsx, libsvm, arff, ts or npz, where the file's name misleads"},
    "encoding": {"help": "of a text file (default: UTF-8)"},
}


def add_file_options(parser: ArgumentParser) -> None:
    """Every option of `read_file`. The command adds its own `file` argument."""
    group = parser.add_argument_group(
        "reading the file", "A column is a name, or a position from 1. The file - is standard input."
    )
    for name, settings in FILE_OPTIONS.items():
        group.add_argument(flag(name), **settings)


def add_table_options(parser: ArgumentParser) -> None:
    option = parser.add_argument_group("categories and gaps").add_argument
    option(
        "--encode", action=BooleanOptionalAction, help="take columns of categories as features (default: yes)"
    )
    option(
        "--categorical",
        metavar="COLUMNS",
        help="columns to take as categories whatever they hold, such as codes",
    )
    option("--fill", action=BooleanOptionalAction, help="fill missing numbers with medians (default: yes)")


def fills(arguments: Namespace) -> bool:
    return arguments.fill is not False and arguments.kernel != "precomputed"


def _encodes(arguments: Namespace) -> bool:
    """Categories have no place on an axis, so what works along one leaves them out."""
    along = [flag(name) for name in _ALONG_AN_AXIS if getattr(arguments, name, None) is not None]
    along += (
        [f"--method {arguments.method}"]
        if getattr(arguments, "method", "") in ("ordered", "spectral")
        else []
    )
    along += ["--kernel precomputed"] * (arguments.kernel == "precomputed")
    if arguments.categorical is not None and arguments.encode is False:
        raise ValueError("--categorical asks for what --no-encode forbids")
    if along and (arguments.encode or arguments.categorical is not None):
        raise ValueError(f"{along[0]} takes only numbers, and no categories")
    return not along and arguments.encode is not False


def file_options(arguments: Namespace) -> dict[str, Any]:
    """Those that were given, as `read_file`'s keyword arguments."""
    return {name: value for name in FILE_OPTIONS if (value := getattr(arguments, name)) is not None}


def read(arguments: Namespace, path: str | None = None, **overrides: Any) -> Reading:
    """Read `arguments.file`, or another `path` in the same way, and say on standard error what was read."""
    from novikov_opt.data.files import read_file

    path = arguments.file if path is None else path
    reading = read_file(path, **file_options(arguments) | overrides)
    if arguments.quiet:
        for caution in reading.cautions:
            output.note(f"warning: {path}: {caution}")
    else:
        output.note(account(path, reading))
    return reading


def account(path: str, reading: Reading) -> str:
    return "\n  ".join([path, *reading.account.split("\n")])


def add_class_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("choosing two classes").add_mutually_exclusive_group()
    group.add_argument("--classes", nargs=2, metavar=("A", "B"), help="keep the rows of these two classes")
    group.add_argument("--positive", metavar="A", help="this class against all the rest")


def chosen_classes(arguments: Namespace, data: Sample) -> Sample:
    """The data as `--classes` or `--positive` asks, or as they are."""
    if arguments.positive is not None:
        return data.replace(y=(data.y == _class(arguments.positive, data)).astype(int))
    if arguments.classes:
        first, second = (_class(name, data) for name in arguments.classes)
        if first == second:
            raise ValueError("--classes takes two different classes")
        return data.take((data.y == first) | (data.y == second))
    return data


def class_name(label: object) -> str:
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def class_names(data: Sample) -> str:
    names = [class_name(label) for label in data.classes.tolist()]
    return ", ".join(names[:12]) + (", …" if len(names) > 12 else "")


def _class(name: str, data: Sample) -> object:
    for label in data.classes.tolist():
        try:
            if str(label) == name or (not isinstance(label, str) and float(name) == label):
                return label
        except ValueError:
            continue
    raise ValueError(f"there is no class {name!r}; the classes are {class_names(data)}")


def add_term_options(parser: ArgumentParser) -> _ArgumentGroup:
    """The kernel, the loss and the penalty. It returns their group, for the command to add `-C` to."""
    group = parser.add_argument_group("the model")
    option = group.add_argument
    option("--kernel", choices=NAMED, help="(default: linear, or for one class rbf)")
    option("--gamma", type=width, help="the kernel's width: a number, or scale (the default)")
    option("--degree", type=count, help="of the polynomial kernel (default: 3)")
    option("--coef0", type=float, help="of the polynomial kernel (default: 1)")
    option("--loss", choices=LOSSES | RESIDUAL_LOSSES, help="(default: hinge, or epsilon-insensitive)")
    option("--epsilon", type=float, help="the half-width of the epsilon-insensitive tube (default: 0.1)")
    option("--tau", type=float, help="of the quantile or the pinball loss (default: 0.5)")
    option("--width", type=positive_number, help="of the Huber loss (default: 0.5, or in a regression 1)")
    option(
        "--nu",
        type=positive_number,
        help="nu-svm, one-class: the share of the rows left short (default: 0.5)",
    )
    option("--ridge", type=float, metavar="WEIGHT", help="of the penalty ½‖a‖² (default: 1)")
    option("--smoothness", type=float, metavar="WEIGHT", help="of squared differences between neighbours")
    option("--order", type=int, choices=(1, 2), help="of those differences (default: 1)")
    option("--l1", type=float, metavar="WEIGHT", help="of ‖a‖₁")
    option("--total-variation", type=float, metavar="WEIGHT", help="of absolute differences")
    option("--grid", type=_grid, metavar="ROWSxCOLUMNS", help="neighbours lie on a grid, not on a chain")
    option("--no-intercept", action="store_true", default=None, help="fix b = 0")
    return group


def choose_kernel(arguments: Namespace, kind: str) -> None:
    """A plane is seldom a boundary around one class, so there the default kernel is the RBF."""
    arguments.kernel = arguments.kernel or ("rbf" if kind == "one-class" else None)


def kernel_of(arguments: Namespace) -> no.Kernel | None:
    """The kernel, or None for the linear one."""
    name = arguments.kernel or "linear"
    given = {
        option: value for option in KERNEL_OPTIONS[1:] if (value := getattr(arguments, option)) is not None
    }
    if stray := [option for option in given if option not in parameters_of(name)]:
        raise ValueError(f"the {name} kernel has no --{stray[0]}; choose one that has, with --kernel")
    return None if name == "linear" else named_kernel(name, **given)


def loss_of(arguments: Namespace, of_residuals: bool = False) -> Loss:
    losses = RESIDUAL_LOSSES if of_residuals else LOSSES
    if (name := arguments.loss or next(iter(losses))) not in losses:
        raise ValueError(
            f"a {'regression' if of_residuals else 'classifier'}'s --loss is one of {', '.join(losses)}"
        )
    given = {option: value for option in _LOSS_OPTIONS if (value := getattr(arguments, option)) is not None}
    if stray := [option for option in given if name not in _LOSS_OPTIONS[option]]:
        raise ValueError(f"the {name} loss has no {flag(stray[0])}; choose one that has, with --loss")
    return losses[name](**given)


def refuse_classes(kind: str, arguments: Namespace) -> None:
    """Refuse `--classes` and `--positive` for a kind of model that has no classes."""
    if kind in ("regression", "one-class") and (arguments.classes or arguments.positive is not None):
        raise ValueError(f"a {kind} model has no classes to choose among")


def read_for(kind: str, arguments: Namespace, path: str | None = None) -> tuple[Reading, Sample]:
    """A file as a kind of model takes it: with classes, with numbers to predict, or with no need of labels."""
    refuse_classes(kind, arguments)
    table = {"encode": _encodes(arguments), "categorical": arguments.categorical, "gaps": fills(arguments)}
    reading = read(
        arguments,
        path,
        need_label=kind not in ("one-class", "bisection"),
        numeric=kind == "regression",
        **table,
    )
    return reading, (replace(reading, y=None, groups=None) if kind == "one-class" else reading).sample()


def penalty_of(arguments: Namespace) -> Penalty | None:
    """The sum of the weighted terms, or None if every weight is zero."""
    if arguments.order and not arguments.smoothness:
        raise ValueError("--order belongs to --smoothness, which was not given")
    if arguments.grid and not (arguments.smoothness or arguments.total_variation):
        raise ValueError("--grid belongs to --smoothness or --total-variation, and neither was given")
    graph = arguments.grid or no.Chain()
    terms = {
        "ridge": (1.0 if arguments.ridge is None else arguments.ridge, no.Ridge()),
        "smoothness": (arguments.smoothness, no.Smoothness(graph, arguments.order or 1)),
        "l1": (arguments.l1, no.L1()),
        "total-variation": (arguments.total_variation, no.TotalVariation(graph)),
    }
    for name, (weight, _) in terms.items():
        if weight and not 0 < weight < np.inf:
            raise ValueError(f"--{name} must be finite and not negative, not {weight:g}")
    parts = [term if weight == 1 else weight * term for weight, term in terms.values() if weight]
    return reduce(add, parts) if parts else None
