"""The cells of a file, with the names and places by which the user knows them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from novikov_opt.numerics.arrays import HUGE, Array

Column = int | str
MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
# Wider than what parses, so that a column of `12%` or `1,200.5` is refused, not left out as text.
_QUANTITY = re.compile(
    r"[-+−(]?[$€£]?\s?([.,]?\d+|\d{1,3}([.,'\s]\d{3})+)([.,]\d*)?(e[-+]?\d+)?\s?[-%$€£)]?|[-+]?inf", re.I
)


def is_quantity(cell: str) -> bool:
    return bool(_QUANTITY.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_quantity(cell)


def number(cell: str) -> float:
    """The value of a cell with either decimal mark, or NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def listed(items: Iterable[Any]) -> str:
    words = list(map(str, items))
    return ", ".join(words if len(words) <= 8 else [*words[:6], "…", words[-1]])


def find(key: Column, names: Sequence[str] | None, width: int) -> int:
    """The index of a column given by name, or by position from 1 (from the end if negative)."""
    text = str(key).strip()
    if isinstance(key, str) and names:
        for form in (str, str.casefold, number):
            found = [i for i, name in enumerate(names) if form(name) == form(text)]
            if len(found) > 1:
                raise ValueError(f"{len(found)} columns are named {key!r}; give a position instead")
            if found:
                return found[0]
    if not re.fullmatch(r"-?\d+", text):
        known = f"the names are {listed(names)}" if names else "there is no header, so give a position"
        raise ValueError(f"no column is named {key!r}; {known}")
    if not 1 <= abs(int(text)) <= width:
        raise ValueError(f"there is no column {key}; positions run from 1 to {width}, and -1 is the last")
    return int(text) - 1 if int(text) > 0 else width + int(text)


def find_all(keys: Column | Iterable[Column], names: Sequence[str] | None, width: int) -> list[int]:
    """The indices of columns and of ranges `first:last`, in a list or separated by commas."""
    if isinstance(keys, str):
        keys = [keys] if keys in (names or ()) else keys.split(",")
    chosen: list[int] = []
    for key in [keys] if isinstance(keys, int) else keys:
        if isinstance(key, str) and ":" in key and key not in (names or ()):
            start, _, stop = key.partition(":")
            first, last = sorted((find(start or 1, names, width), find(stop or -1, names, width)))
            chosen += range(first, last + 1)
        else:
            chosen.append(find(key, names, width))
    return list(dict.fromkeys(chosen))


@dataclass
class Account:
    """Every decision, one a line. The cautions are those that the user may not expect."""

    lines: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)  # where the features and the label stood

    def say(self, line: str, *, caution: bool = False) -> None:
        self.lines.append(line)
        if caution:
            self.cautions.append(line)


@dataclass(frozen=True)
class Table:
    """One sample a row. The frame's index and columns are the places in the file, counted from 1."""

    frame: Any
    names: list[str] | None
    decimal: str = "."
    label: int | None = None  # where the format keeps it
    transposed: bool = False

    @property
    def width(self) -> int:
        return int(self.frame.shape[1])

    def find(self, key: Column) -> int:
        return find(key, self.names, self.width)

    def title(self, column: int) -> str:
        place = f"{'row' if self.transposed else 'column'} {self.frame.columns[column]}"
        return f"{place} ({self.names[column]})" if self.names and self.names[column] else place

    def place(self, row: int, column: int) -> str:
        return f"{'column' if self.transposed else 'row'} {self.frame.index[row]}, {self.title(column)}"

    @cached_property
    def empty_columns(self) -> list[int]:
        return np.flatnonzero(self.frame.isna().to_numpy().all(0)).tolist()

    @cached_property
    def text_columns(self) -> list[int]:
        """The columns that hold mostly words. A few words among numbers are mistakes instead."""

        def is_text(column: int) -> bool:
            cells = [str(cell).strip() for cell in self.frame.iloc[:, column].dropna().head(200)]
            return sum(map(is_word, cells)) > sum(map(is_quantity, cells))

        return [i for i, dtype in enumerate(self.frame.dtypes) if dtype.kind not in "biuf" and is_text(i)]

    def numbers(self, columns: Sequence[int]) -> Array:
        """Some columns as a matrix. The first cell that is no finite number is refused by its place."""
        part = self.frame.iloc[:, columns]
        if any(dtype.kind not in "biuf" for dtype in part.dtypes):
            part = part.apply(as_numbers, decimal=self.decimal)
        values, height = np.empty(part.shape), max(256, 2**18 // max(1, len(columns)))
        for start in range(0, len(values), height):  # columns become rows in pieces that fit the cache
            values[start : start + height] = part.iloc[start : start + height].to_numpy(dtype=float)
        if not -HUGE < values.min(initial=0) <= values.max(initial=0) < HUGE:
            row, k = divmod(int((np.abs(values) < HUGE).argmin()), len(columns))
            cell = str(self.frame.iat[row, columns[k]]).strip()
            fault = "has a missing value" if cell.lower() in MISSING else f"holds {cell!r}, not a number"
            if np.isfinite(number(cell)) and ("," in cell) != (self.decimal == ","):
                fault += f" with decimal={self.decimal!r}"
            raise ValueError(f"{self.place(row, columns[k])} {fault}")
        return values

    def categories(self, column: int) -> Array:
        """A column of labels or groups: numbers where all are numbers, and text otherwise."""
        codes, distinct = self.frame.iloc[:, column].factorize(use_na_sentinel=False)
        values = distinct.to_numpy()
        if values.dtype.kind in "biuf":
            missing = np.isnan(values)
        else:
            words = (
                distinct.to_series().fillna("").astype(str).str.normalize("NFKC").str.strip().str.strip('"')
            )
            missing = words.str.lower().isin(MISSING).to_numpy()
            parsed = as_numbers(words, self.decimal)
            values = parsed.to_numpy() if parsed.notna().all() else np.array(words.tolist())
        if missing.any():
            raise ValueError(f"{self.place(missing[codes].argmax(), column)} has a missing value")
        return whole(values)[codes]


def as_numbers(cells: Any, decimal: str) -> Any:
    import pandas as pd

    if decimal == "," and cells.dtype.kind not in "biuf":
        # Swapped, so that a point, which may mark thousands, does not parse.
        cells = cells.astype(str).str.translate(str.maketrans(",.", ".,"))
    return pd.to_numeric(cells, errors="coerce")


def whole(labels: Array) -> Array:
    """Labels as integers where they all are, so that `2.0` and `2` are one class in every format."""
    exact = labels.dtype.kind == "f" and (np.abs(labels) < 2**53).all() and not (labels % 1).any()
    return labels.astype(np.int64) if exact else labels
