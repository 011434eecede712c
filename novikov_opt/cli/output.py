"""Results go to standard output, and all else to standard error. Users' text stays text in both."""

import json
import os
import sys
from collections.abc import Mapping
from math import isfinite
from os import PathLike

import numpy as np

from novikov_opt.data.display import printable_lines

DONE, NOT_CERTIFIED, MISTAKE, INTERRUPTED = 0, 1, 2, 130


def say(text: object = "") -> None:
    """Print a result, which may have several lines."""
    print(printable_lines(text))


def note(text: object) -> None:
    """Print a remark on standard error."""
    print(printable_lines(text), file=sys.stderr)


def print_json(value: object) -> None:
    """Print strict JSON, in which NaN and the infinities are null."""
    print(json.dumps(plain(value), indent=2, allow_nan=False))


def plain(value: object) -> object:
    """The value in JSON's own types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {str(name): plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple | set | range):
        return [plain(part) for part in value]
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


def require_report(path: str, *inputs: str | None) -> None:
    """Refuse, before any work, a page that could not be drawn or written."""
    from novikov_opt.studies.plot import style

    style.pyplot()  # says what to install
    if not path.lower().endswith((".html", ".htm")):  # a data file may be meant as FILE
        raise ValueError(f"--report takes a name that ends in .html, not {path}")
    require_writable(path, *inputs)


def require_writable(path: str | PathLike[str], *inputs: str | PathLike[str] | None) -> None:
    """Refuse, before any work, a place that cannot take a result or that is one of the `inputs`."""
    folder = os.path.dirname(path) or "."
    if not os.path.isdir(folder):
        raise ValueError(f"{path} cannot be written, as there is no folder {folder}")
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise ValueError(f"{path} cannot be written: it is a folder, or read-only")
    if os.path.exists(path) and any(f and os.path.exists(f) and os.path.samefile(path, f) for f in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten")
