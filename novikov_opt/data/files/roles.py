"""Which column of a table is the label, and which are features."""

import operator
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from novikov_opt.data.dataset import positions_in
from novikov_opt.data.files.layout import LABEL_NAMES
from novikov_opt.data.files.table import Account, Column, Table, listed, number
from novikov_opt.numerics.arrays import Array

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_THRESHOLD = re.compile(r"(.+?)\s*([<>]=?)\s*([-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*")
_IDENTIFIER = re.compile(
    r"|#|unnamed: 0|index|(.*[ _.])?id|(sample|row)[ _.]?(id|no\.?|number)?:?|no\.?", re.I
)
_MOST_CLASSES = 30  # a column with more distinct numbers is not taken for classes unasked


def label_name(label: Column | None) -> str:
    """The column's name in a label that may be a threshold."""
    match = _THRESHOLD.fullmatch(str(label))
    return match[1] if match else str(label or "")


def read_label(table: Table, label: Column, why: str, account: Account) -> tuple[int, Array]:
    """The label's column and its values. A threshold gives 1 where it holds, and 0 elsewhere."""
    match = None if label in (table.names or ()) else _THRESHOLD.fullmatch(str(label))
    column = table.find(match[1] if match else label)
    account.layout["label"] = (
        column,
        table.names and table.names[column],
        match[2] + match[3] if match else "",
    )
    if match:
        account.say(f"label: 1 where {table.title(column)} {match[2]} {match[3]}, otherwise 0")
        return column, _COMPARISONS[match[2]](table.numbers([column])[:, 0], number(match[3])).astype(int)
    account.say(f"label: {table.title(column)}, {why}")
    y = table.categories(column)
    if y.dtype.kind == "U":
        if y[-1].lower() in ("total", "sum", "mean", "average") and y[-1] not in y[:-1]:
            raise ValueError(f"{table.place(len(y) - 1, column)} holds {y[-1]}: remove this summary")
        classes = {str(cell).strip() for cell in table.frame.iloc[:, column].unique()}
        folded = Counter(name.casefold().rstrip(".") for name in classes)
        if twins := sorted(name for name in classes if folded[name.casefold().rstrip(".")] > 1):
            account.say(f"separate classes that are spelled almost alike: {listed(twins)}", caution=True)
    return column, y


def label_like(layout: Mapping[str, Any], table: Table) -> str | None:
    """The label that the training file had, if this table has its column."""
    column, name, threshold = layout.get("label") or (None, None, "")
    if name and table.names:
        names = [own.casefold() for own in table.names]
        column = names.index(name.casefold()) if name.casefold() in names else None
    elif table.width != layout["width"]:
        column = None
    if column is None:
        return None
    return f"{table.names[column] if table.names else column + 1}{threshold}"


def features_like(layout: Mapping[str, Any], width: int) -> list[int] | None:
    """Where the training file's features stand in a file with the same columns, or with all but the label."""
    features, label = layout.get("features"), layout.get("label")
    if features and width == layout["width"]:
        return list(features)
    if features and label and width == layout["width"] - 1:
        return [i - (i > label[0]) for i in features]
    return None


def copies_of_label(table: Table, free: list[int], y: Array, label: Column | None) -> list[int]:
    """The columns that repeat labels given in a second file. As features they would give the answer away."""
    names, taken = table.names or [""] * table.width, LABEL_NAMES | {label_name(label).casefold()} - {""}
    ends = [i for i in {*free[:1], *free[-1:]} if (table.frame.iloc[:, i].to_numpy() == y).all()]
    return [i for i in free if i in ends or names[i].casefold() in taken]


def label_candidates(table: Table, free: list[int]) -> tuple[list[int], str]:
    """The columns with the best claim to be the label, and that claim."""
    free = sorted(set(free) - set(table.empty_columns))
    names = [name.casefold() for name in table.names or [""] * table.width]
    free = [i for i in free if not (names[i] and _IDENTIFIER.fullmatch(names[i]))]
    if named := [i for i in free if names[i] in LABEL_NAMES]:
        return named, "by its name"
    if table.label in free:
        return [table.label], "where this format keeps it"
    rows = len(table.frame)
    text = [i for i in table.text_columns if i in free]
    repeating = [i for i in text if rows < 3 or table.frame.iloc[:, i].nunique() < rows]
    ends = [i for i in dict.fromkeys(free[:1] + free[-1:]) if i not in text and _like_classes(table, i)]
    if repeating:  # text may also be a trait, such as sex, in front of a numbered class
        rivals = [i for i in ends if i == table.width - 1]
        return repeating + rivals, "the one text column that repeats its values"
    if named := [i for i in free if names[i] == "y" and _like_classes(table, i)]:
        return named, "by its name"
    return ends, "the one end column that looks like classes"


def _like_classes(table: Table, column: int) -> bool:
    distinct = table.frame.iloc[:, column].dropna().unique()
    few = 2 <= len(distinct) <= min(_MOST_CLASSES, max(2, len(table.frame) // 2))
    return few and (distinct.dtype.kind == "b" or all(number(str(value)) % 1 == 0 for value in distinct))


def no_single_label(table: Table, candidates: list[int]) -> ValueError:
    if candidates:
        choices = listed(map(table.title, candidates))
        return ValueError(f"the label could be any of {choices}; pass label= a name or a position")
    return ValueError(
        "no column is clearly the label; pass label= a name, a position or a threshold such as 'Fat>20', "
        "or labels= a second file, or samples_in_columns=True"
    )


def non_features(table: Table, free: list[int]) -> dict[int, str]:
    """The columns that are no features unless the user asks for them, and why."""
    reasons = dict.fromkeys(table.text_columns, "text") | dict.fromkeys(table.empty_columns, "empty")
    if names := table.names:
        for i in free:
            if _IDENTIFIER.fullmatch(names[i]) and (names[i] or i == 0):
                reasons[i] = "an identifier"
        shapes = {i: re.sub(r"\d+([.,]\d+)?([eE][-+]\d+)?", "0", names[i]) for i in free if i not in reasons}
        for shape, count in Counter(shapes.values()).most_common(1):
            axis = positions_in([names[i] for i in shapes if shapes[i] == shape])
            # x1, x2, … only count the columns, and `age` beside them is a feature like any other.
            if axis is not None and count >= 5 and (axis.min() >= 100 or (axis % 1).any()):
                reasons |= {i: "not part of the spectrum" for i in shapes if shapes[i] != shape}
    return {i: reasons[i] for i in free if i in reasons}
