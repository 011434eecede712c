"""What a table's cell says, however it is spelt."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from novikov_opt.numerics.arrays import Array

MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}
NO_CATEGORY = "(missing)"


def number(cell: str) -> float:
    """The value of a cell with either decimal mark, or NaN."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def tidy(cell: object) -> str:
    """A cell's text, without differences that cannot be seen."""
    return unicodedata.normalize("NFC", " ".join(str(cell).split()))


def folded(cell: object) -> float | str:
    """What two files' spellings of one name share: its number, or else its letters in one case."""
    text = tidy(cell).casefold().removesuffix(" 00:00:00")  # a spreadsheet gives a date the time of midnight
    text = {"false": "0", "true": "1"}.get(text, text)
    return int(text) if text.isdecimal() else number(text) if np.isfinite(number(text)) else text


def respelt(cells: Array, known: Sequence[object]) -> Array:
    """Each cell as the known value that it spells, or else as it is. Exact text wins over folded text."""
    from pandas import factorize

    exact, loose = {str(value): value for value in known}, {folded(value): value for value in reversed(known)}
    codes, distinct = factorize(cells)
    values = [exact.get(str(cell), loose.get(folded(cell), cell)) for cell in distinct]
    return np.array([*values, np.nan], object)[codes]


def as_categories(cells: Array, known: Sequence[object] = ()) -> Array:
    """The cells as text, in the known spellings. All that are missing make one category."""
    from pandas import factorize

    codes, distinct = factorize(cells)
    words = [NO_CATEGORY if (word := tidy(cell)).lower() in MISSING else word for cell in distinct]
    return respelt(np.array([*words, NO_CATEGORY], object), known)[codes]
