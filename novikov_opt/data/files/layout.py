"""What the first rows say about a table: its separator, decimal mark, title and header."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest

import numpy as np

from novikov_opt.data.files.table import Account, is_quantity, is_word, listed, number
from novikov_opt.numerics.arrays import Array

Rows = list[list[str]]
LABEL_NAMES = {"class", "classes", "label", "labels", "target"}


def split(lines: Sequence[str], separator: str) -> Rows:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def usual_width(rows: Rows) -> int:
    counts = Counter(len(row) for row in rows if any(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def choose_separator(lines: Sequence[str]) -> str:
    """The separator that frees the most numbers. A comma loses a tie, as it may be a decimal mark."""
    lines = [line[:2000] for line in lines]
    splits = {mark: rows for mark in "\t;|, " if usual_width(rows := split(lines, mark)) > 1}
    scores = {mark: sum(map(is_quantity, chain(*rows))) for mark, rows in splits.items()}
    if not scores.get(" ") or scores.keys() & set("\t;|"):  # then spaces belong to the cells
        scores.pop(" ", None)
    return max(scores, key=scores.__getitem__, default=",")


def choose_decimal(rows: Rows) -> str:
    cells = [cell for cell in chain(*rows) if ("," in cell or "." in cell) and is_quantity(cell)]
    commas = [cell for cell in cells if cell.rfind(",") > cell.rfind(".")]
    if 2 * len(commas) <= len(cells):
        return "."
    if all(re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", cell) for cell in commas):
        raise ValueError(
            f"the comma in {commas[0]!r} may mark decimals or thousands; "
            "pass decimal=',' or save the file without thousands separators"
        )
    return ","


def find_header(
    rows: Rows, header: bool | int | None, wanted: set[str], account: Account, unit: str = "row"
) -> tuple[list[str] | None, int]:
    """The header, if there is one, and how many rows stand above the samples."""
    filled = [i for i, row in enumerate(rows) if any(row)]
    if not filled:
        raise ValueError("there are no data")
    if header is None or isinstance(header, bool) or header == 0:
        top = _below_title(rows, filled)
    elif header - 1 in filled:
        top = header - 1
    else:
        raise ValueError(f"{unit} {header} cannot be the header; count from 1, and name one that has cells")
    if title := [i + 1 for i in filled if i < top]:
        account.say(f"skipped as a title: {unit} {listed(title)}", caution=header in (None, False))
    body = [rows[i] for i in filled if i > top]
    if header is None:
        header = _is_header(rows[top], body, wanted | LABEL_NAMES | {"id"})
    if header is None:
        raise ValueError(
            f"{unit} {top + 1} ({listed(rows[top])}) may be a header or a sample; "
            "pass header=True or header=False"
        )
    account.say(f"header: {unit} {top + 1}" if header else "header: none")
    if not header:
        return None, top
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


@np.errstate(invalid="ignore")
def _is_header(first: list[str], body: Rows, known: set[str]) -> bool | None:
    """Whether a row names the columns under it; None where it could as well be a sample."""
    axis = {number(name) for name in known if is_quantity(name)}
    if len(axis) > 1 and axis <= set(map(number, first)):
        return True
    if not body:
        return not any(map(is_quantity, first))
    if len(first) == usual_width(body) - 1 and all(map(is_word, first)):
        return True
    columns = list(zip(first, zip_longest(*body, fillvalue=""), strict=False))
    if any(is_word(top) and top.casefold() in known and top not in cells for top, cells in columns):
        return True
    numeric = [
        (top, cells) for top, cells in columns if 2 * sum(map(is_quantity, cells[:9])) > len(cells[:9])
    ]
    words = sum(is_word(top) for top, _ in numeric)
    if 2 * words > len(numeric):
        return True
    # Numbers name columns when they run along an axis, as wavelengths do, and the samples' do not.
    values = np.array(
        [[number(cell) for cell in (top, *cells)] for top, cells in numeric if is_quantity(top)]
    )
    if len(values) < 2:
        return None if words else False
    inner = values[1:-1] if len(values) > 5 else values[:3]  # a label may stand at either end
    steps = np.diff(inner, axis=0)
    ordered: Array = np.asarray((steps > 0).all(0) | (steps < 0).all(0))
    even = ordered & (np.ptp(steps, axis=0) <= 0.05 * np.abs(steps[0]))
    low, high = np.fmin.reduce(inner[:, 1:], axis=1), np.fmax.reduce(inner[:, 1:], axis=1)
    far = np.mean(np.abs(inner[:, 0] - (low + high) / 2) > 3 * (high - low)) > 0.6 and len(body) > 2
    ruler = even[0] and not even[1:].any()
    counts = ruler and len(values) > 2 and values[:2, 0].tolist() == [0, 1]
    alone = len(values) > 5 and ordered[0] and not ordered[1:].any()
    if (ruler and len(values) > 5) or (ordered[0] and far and (words or len(values) > 5)):
        return True
    return None if words or counts or (ordered[0] and far) or (alone and len(values) > 12) else False
