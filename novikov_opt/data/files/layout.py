"""What the first rows say about a table: its separator, decimal mark, title and header."""

import csv
import re
from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest
from statistics import multimode

import numpy as np

from novikov_opt.data.cells import number
from novikov_opt.data.files.table import Account, is_quantity, is_word, listed
from novikov_opt.numerics.arrays import Array

Rows = list[list[str]]
LABEL_NAMES = {"class", "classes", "label", "labels", "target"}
_MOST_HEADERS = 3  # rows at the top that are suspected of being no samples
_SHORT, _LONG = 5, 12  # numbers that are often in order by chance, and that hardly ever are
_UNEVEN = 0.05  # the share by which the steps of an even axis may differ, as its numbers are rounded
_FAR = 3  # how many of a column's ranges lie between its samples and a number that is none of them


def split(lines: Sequence[str], separator: str) -> Rows:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def usual_width(rows: Rows) -> int:
    return max(multimode(len(row) for row in rows if any(row)), default=0)


def choose_separator(lines: Sequence[str], given: str | None, account: Account) -> str:
    """The separator that frees the most numbers. A comma loses a tie, as it may be a decimal mark."""
    lines = [line[:2000] for line in lines]
    splits = {mark: rows for mark in "\t;|, " if usual_width(rows := split(lines, mark)) > 1}
    scores = {mark: sum(map(is_quantity, chain(*rows))) for mark, rows in splits.items()}
    if not scores.get(" ") or scores.keys() & set("\t;|"):  # then spaces belong to the cells
        scores.pop(" ", None)
    mark = given or max(scores, key=scores.__getitem__, default=",")
    if len(mark := {"tab": "\t", r"\t": "\t", "space": " "}.get(mark, mark)) != 1:
        raise ValueError(f"separator must be one character, 'tab' or 'space', not {mark!r}")
    if not given:
        account.say(f"separator: {mark!r}")
    return mark


def choose_decimal(rows: Rows, given: str | None, account: Account) -> str:
    cells = [cell for cell in chain(*rows) if ("," in cell or "." in cell) and is_quantity(cell)]
    commas = [cell for cell in cells if cell.rfind(",") > cell.rfind(".")]
    if (mark := given or ("," if 2 * len(commas) > len(cells) else ".")) not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {mark!r}")
    if mark == "," and not given and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", c) for c in commas):
        doubt = f"the comma in {commas[0]!r} may mark decimals or thousands"
        raise ValueError(f"{doubt}; pass decimal=',' or save the file without thousands separators")
    account.say(f"decimal mark: {mark!r}")
    return mark


def find_header(
    rows: Rows, header: bool | int | None, wanted: set[str], account: Account, unit: str = "row"
) -> tuple[list[str], int]:
    """The header, if there is one, and how many rows stand above the samples."""
    if not (filled := [i for i, row in enumerate(rows) if any(row)]):
        raise ValueError("there are no data")
    top = _below_title(rows, filled) if header is True or not header else header - 1
    if top not in filled:
        raise ValueError(f"{unit} {header} cannot be the header; count from 1, and name one that has cells")
    if title := [i + 1 for i in filled if i < top]:
        account.say(f"skipped as a title: {unit} {listed(title)}", caution=header in (None, False))
    body = [rows[i] for i in filled if i > top]
    for k, i in enumerate([i for i in filled if i > top][: _MOST_HEADERS - 1] if header != 0 else ()):
        words, values = _against(rows[i], body[k + 1 :])
        # Once the user has named the header, only a row that is certainly an axis is refused.
        axis = _is_axis(values) is not False if header is None else len(values) > _LONG and _is_axis(values)
        if axis or (k == 0 and words and not len(values)):
            doubt = f"{unit} {i + 1} ({listed(rows[i])}) may be units or a second header"
            other = " (if it is a sample, header=True or header=False)" if axis and not header else ""
            raise ValueError(f"{doubt}; remove it, or pass header={i + 1}{other}")
    if header is None and (header := _is_header(rows[top], body, wanted | LABEL_NAMES | {"id"})) is None:
        doubt = f"{unit} {top + 1} ({listed(rows[top])}) may be a header or a sample"
        raise ValueError(f"{doubt}; pass header=True or header=False")
    account.say(f"header: {unit} {top + 1}" if header else "header: none")
    if not header:
        return [], top
    # R writes no name over its row names, and NumPy writes its header as a comment.
    unnamed = [""] * (len(rows[top]) == usual_width(body) - 1 and any(row[-1] for row in body))
    return [*unnamed, rows[top][0].removeprefix("# "), *rows[top][1:]], top + 1


def _below_title(rows: Rows, filled: list[int]) -> int:
    """The first row that is no comment, and no few words above a wider table."""
    width = usual_width(rows)
    usual = usual_width([[cell for cell in row if cell] for row in rows])
    for i, below in pairwise(filled):
        cells = [cell for cell in rows[i] if cell]
        comment = cells[0].startswith("#") and len(rows[i]) != width
        above_names = len(cells) != usual and not any(map(is_quantity, rows[below])) and usual > 1
        if not (comment or (is_word(cells[0]) and (2 * len(cells) <= usual or above_names))):
            return i
    return filled[-1]


def _is_header(first: list[str], body: Rows, known: set[str]) -> bool | None:
    """Whether a row names the columns under it; None where it could as well be a sample."""
    axis = {number(name) for name in known if is_quantity(name)}
    if len(axis) > 1 and axis <= set(map(number, first)):
        return not axis <= {0, 1, 2} or None  # so few small numbers may well be a sample
    if not body:
        return not any(map(is_quantity, first))
    columns = zip(first, zip_longest(*body, fillvalue=""), strict=False)
    if any(is_word(top) and top.casefold() in known and top not in cells for top, cells in columns):
        return True
    words, values = _against(first, body)
    return (words > len(values) or _is_axis(values, named=True) or None) if words else _is_axis(values)


def _against(row: list[str], body: Rows) -> tuple[int, Array]:
    """How many words a row has above columns of numbers, and the columns above which it has a number."""
    columns = zip(row, zip_longest(*body, fillvalue=""), strict=False)
    numeric = [(top, *rest) for top, rest in columns if 2 * sum(map(is_quantity, rest[:9])) > len(rest[:9])]
    values = [list(map(number, column)) for column in numeric if is_quantity(column[0])]
    return sum(is_word(column[0]) for column in numeric), np.array(values)


@np.errstate(invalid="ignore")
def _is_axis(values: Array, named: bool = False) -> bool | None:
    """Whether the top row runs along an axis, as wavelengths do, and the samples do not; None if in doubt."""
    if len(values) < 2:
        return False
    several = len(values) > _SHORT
    inner = values[1:-1] if len(values) >= _SHORT else values[:3]  # a label may stand at either end
    steps = np.diff(inner, axis=0)
    ordered = np.asarray((steps > 0).all(0) | (steps < 0).all(0))
    even = ordered & (np.ptp(steps, axis=0) <= _UNEVEN * np.abs(steps[0]))
    low, high = np.fmin.reduce(inner[:, 1:], axis=1), np.fmax.reduce(inner[:, 1:], axis=1)
    outside = np.abs(inner[:, 0] - (low + high) / 2) > _FAR * (high - low)
    far, ruler = ordered[0] and outside.mean() > 0.6 and values.shape[1] > 3, even[0] and not even[1:].any()
    if (ruler and several) or (far and (named or several)):
        return True
    counts = ruler and len(values) > 2 and values[:2, 0].tolist() == [0, 1]
    return None if counts or far or (len(values) > _LONG and ordered[0] and not ordered[1:].any()) else False
