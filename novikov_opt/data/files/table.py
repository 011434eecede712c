"""The cells of a file, with the names and places by which the user knows them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict

import numpy as np
import pandas as pd

from novikov_opt.data.cells import MISSING, folded, number, tidy
from novikov_opt.numerics.arrays import HUGE, Array

Column = int | str
_SAMPLE = 400  # cells that tell what a column mostly holds
_MOST_FOLDED = 5000  # past this many spellings in a column, no decision depends on the exact count
_MOST_CLASSES = 30  # more distinct numbers than this are a measurement
# Wider than what parses, so that a column of `12%` or `1,200.5` is refused, not left out as text.
_QUANTITY = re.compile(
    r"[-+−(]?[$€£]?\s?([.,]?\d+|\d{1,3}([.,'\s]\d{3})+)([.,]\d*)?(e[-+]?\d+)?\s?[-%$€£)]?|[-+]?inf", re.I
)
# How programs write a whole number: 2, +2, 2.0 and 2.000e+00, but neither 02 nor 2E3.
_WHOLE = re.compile(r"[-+]?((0|[1-9]\d{0,14})([.,]0*)?|\d[.,]\d+[eE]\+0+\d)")


def is_quantity(cell: str) -> bool:
    return bool(_QUANTITY.fullmatch(cell))


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_quantity(cell)


def listed(items: Iterable[object]) -> str:
    words = list(map(str, items))
    return ", ".join(words if len(words) <= 8 else [*words[:6], "…", words[-1]])


def find(key: Column, names: Sequence[str]) -> int:
    """The index of a column given by name, or by position from 1 (from the end if negative)."""
    text, width = str(key).strip(), len(names)
    for form in (str, folded) if isinstance(key, str) and text else ():
        if len(found := [i for i, name in enumerate(names) if form(name) == form(text)]) > 1:
            raise ValueError(f"{len(found)} columns are named {key!r}; give a position instead")
        if found:
            return found[0]
    if not re.fullmatch(r"-?\d+", text):
        known = f"the names are {listed(names)}" if any(names) else "there is no header, so give a position"
        raise ValueError(f"no column is named {key!r}; {known}")
    if not 1 <= abs(int(text)) <= width:
        raise ValueError(f"there is no column {key}; positions run from 1 to {width}, and -1 is the last")
    return int(text) - 1 if int(text) > 0 else width + int(text)


def find_all(keys: Column | Iterable[Column], names: Sequence[str]) -> list[int]:
    """The indices of columns and of ranges `first:last`, in a list or separated by commas."""
    if isinstance(keys, str):
        keys = [keys] if keys in names else keys.split(",")
    chosen: list[int] = []
    for key in [keys] if isinstance(keys, int) else keys:
        ends = key.split(":", 1) if isinstance(key, str) and key not in names else [key]
        places = [find(end, names) for end in ([ends[0] or 1, ends[1] or -1] if ends[1:] else ends)]
        chosen += range(min(places), max(places) + 1)
    return list(dict.fromkeys(chosen))


class Layout(TypedDict, total=False):
    """What a later file needs, to be read as this one was. Columns are counted from 0."""

    width: int  # the number of columns
    features: Sequence[int]
    identifiers: Sequence[tuple[int, str]]  # each one's column and name
    label: tuple[int, str, str]  # its column, its name, and any threshold
    key: int  # the column that matches the samples with a file of labels
    numeric: bool
    transposed: bool
    base: int  # a sparse file's first index
    serials: Sequence[int]  # each row's own column in a precomputed kernel


@dataclass
class Account:
    """Every decision, one a line. The cautions are those that the user may not expect."""

    lines: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout)

    def say(self, line: str, *, caution: bool = False) -> None:
        self.lines.append(line)
        if caution:
            self.cautions.append(line)


@dataclass(frozen=True)
class Table:
    """One sample a row. The frame's index and columns are the places in the file, counted from 1."""

    frame: pd.DataFrame
    names: list[str]  # empty strings where there are none
    decimal: str = "."
    label: int | None = None  # where the format keeps it
    unit: str = "row"  # what a sample is in the file
    weights: Array | None = None
    reread: Callable[..., pd.DataFrame] | None = None  # parses again, to give a column of numbers as typed
    # The places of the columns that the format declares to be categories.
    nominal: frozenset[int] = frozenset()

    def title(self, column: int) -> str:
        place = f"{'column' if self.unit == 'row' else 'row'} {self.frame.columns[column]}"
        return f"{place} ({self.names[column]})" if self.names[column] else place

    def place(self, row: int, column: int) -> str:
        return f"{self.unit} {self.frame.index[row]}, {self.title(column)}"

    @cached_property
    def values(self) -> Array:
        """Every cell as a number, or NaN."""
        frame = self.frame.copy(deep=False)
        swap = str.maketrans(",.", ".,") if self.decimal == "," else {}  # a point may then mark thousands
        for column in frame.select_dtypes(exclude=["number", "bool"]):
            codes, cells = frame[column].astype(str).factorize(use_na_sentinel=False)  # text often repeats
            frame[column] = np.asarray(
                pd.to_numeric(cells.str.translate(swap) if swap else cells, "coerce"), float
            )[codes]
        return frame.to_numpy(dtype=float)

    @cached_property
    def text_columns(self) -> list[int]:
        """The columns that hold mostly words. A few words among numbers are mistakes instead."""

        def is_text(column: int) -> bool:
            filled = self.frame.iloc[:, column].dropna()
            cells = [
                tidy(cell)
                for cell in filled.iloc[np.random.default_rng(0).permutation(len(filled))[:_SAMPLE]]
            ]
            return sum(map(is_word, cells)) > sum(map(is_quantity, cells))

        return [i for i in np.flatnonzero(np.isnan(self.values).any(0)).tolist() if is_text(i)]

    def distinct(self, column: int) -> int:
        cells = self.frame.iloc[:, column].dropna().unique()
        is_worth_folding = column in self.text_columns and len(cells) <= _MOST_FOLDED
        return len({*map(folded, cells)} - MISSING if is_worth_folding else cells)

    def is_whole(self, column: int) -> bool:
        return column not in self.text_columns and not (np.abs(np.modf(self.values[:, column])[0]) > 0).any()

    def has_classes(self, column: int) -> bool:
        """Whether a column has few values, which on average occur twice or more."""
        most = len(self.frame) if column in self.text_columns else _MOST_CLASSES
        return self.distinct(column) <= min(most, max(2, len(self.frame) // 2))

    def take(self, rows: Array) -> Table:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, frame=self.frame.iloc[rows], weights=weights)

    def missing(self, column: int) -> Array:
        """The mask of the cells that are empty, or that say that they are."""
        mask = np.isnan(self.values[:, column])
        if mask.any():
            codes, distinct = self.frame.iloc[mask, column].factorize()
            mask[mask.copy()] = np.array([*(tidy(cell).lower() in MISSING for cell in distinct), True])[codes]
        return mask

    def numbers(self, columns: Sequence[int], gaps: bool = False) -> Array:
        """Some columns as a matrix. A cell that is no finite number is refused by its place, unless it is a gap."""
        values = np.ascontiguousarray(self.values[:, columns])
        if -HUGE < values.min(initial=0) <= values.max(initial=0) < HUGE:
            return values
        is_bad = ~(np.abs(values) < HUGE)
        for k in np.flatnonzero(is_bad.any(0)).tolist() if gaps else ():
            is_bad[:, k] &= ~self.missing(columns[k])
        if not is_bad.any():
            return values
        row, k = divmod(int(is_bad.argmax()), len(columns))
        cell = tidy(self.frame.iat[row, columns[k]])
        fault = "has a missing value" if cell.lower() in MISSING else f"holds {cell!r}, not a number"
        if np.isfinite(number(cell)) and ("," in cell) != (self.decimal == ","):
            fault += f" with decimal={self.decimal!r}"
        raise ValueError(f"{self.place(row, columns[k])} {fault}")

    def typed(self, column: int) -> pd.Series:
        """A column's cells as the file has them: 007, and not 7."""
        cells = self.frame.iloc[:, column]
        if self.reread and cells.dtype.kind in "biuf":
            return self.reread(dtype={cells.name: str}).loc[cells.index, cells.name]
        return cells

    def categories(self, column: int) -> Array:
        """Labels or groups as they were typed. Only plain whole numbers and measurements become numbers."""
        cells, values = self.typed(column), self.values[:, column]
        codes, distinct = cells.astype(object).fillna("").factorize()
        words = np.array([tidy(cell) for cell in distinct])
        if (missing := np.isin(np.char.lower(words), [*MISSING])).any():
            raise ValueError(f"{self.place(missing[codes].argmax(), column)} has a missing value")
        if set(words) <= {"True", "False"}:
            return words[codes] == "True"
        if not np.isfinite(values).all():
            return words[codes]
        one_spelling = len(set(words)) == len(np.unique(values))
        if self.is_whole(column) and all(map(_WHOLE.fullmatch, words)):
            if not one_spelling:
                raise ValueError(f"{self.title(column)} spells one number in two ways: {listed(words)}")
            return values.astype(np.int64)
        measured = one_spelling and not self.is_whole(column) and not self.has_classes(column)
        return values.copy() if measured else words[codes]
