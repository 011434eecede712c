"""Which column of a table is the label, and which are features."""

import operator
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from novikov_opt.data.cells import NO_CATEGORY, folded, number, tidy
from novikov_opt.data.dataset import positions_in
from novikov_opt.data.files.layout import LABEL_NAMES
from novikov_opt.data.files.table import Account, Column, Layout, Table, find, listed
from novikov_opt.numerics.arrays import Array

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
THRESHOLD = re.compile(r"(?<=.)\s*([<>]=?)\s*([-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?)\s*$")
_IDENTIFIER = re.compile(
    r"(?i:#|unnamed: 0|index|(.*[ _.-])?(uu|gu)?id|id[ _.-].*|(sample|row)[ _.]?(id|no\.?|number)?:?|no\.?)"
    r"|.*[a-z\d]I[Dd]"
)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.I)
_MOST_SUMMARIES = 3  # rows at the bottom that are suspected of being no samples
_ROUNDED_SUM = 1e-3  # the share by which a total may be rounded
_FEW, _MANY = 8, 30  # values that are hardly ever consecutive by chance, and hardly ever all different
_MOST_CATEGORIES = 200  # in a column, unless the user names it
_MOST_UNIQUE = 0.1  # the share of a categorical column's cells whose value occurs only once
_NAME_WORDS = 3  # text with more words than this is prose
IDENTIFIER = "an identifier"
GROUPING = "a name for groups of rows, which groups= would keep together"
_NEARLY_ALL = 0.8
_BANDS, _LEAST_WAVELENGTH = 5, 100  # fewer or smaller whole numbers in names only count the columns


def _label_column(table: Table, label: Column) -> tuple[int, re.Match[str] | None]:
    """Its column, and any threshold."""
    match = None if label in table.names else THRESHOLD.search(str(label))
    return find(THRESHOLD.sub("", str(label)) if match else label, table.names), match


def labelled_rows(table: Table, label: Column, account: Account) -> Array:
    """The numbers of the rows that have a label. The others are counted."""
    if (missing := table.missing(column := _label_column(table, label)[0])).all():
        raise ValueError(f"{table.title(column)} holds no label")
    if missing.any():
        count, places = int(missing.sum()), listed(table.frame.index[missing])
        account.say(
            f"left out for want of a label: {count} {table.unit}{'s' * (count > 1)} ({places})", caution=True
        )
    return np.flatnonzero(~missing)


def read_label(table: Table, label: Column, why: str, account: Account) -> Array:
    """The label's values. A threshold gives 1 where it holds, and 0 elsewhere."""
    column, match = _label_column(table, label)
    account.layout["label"] = column, table.names[column], match[1] + match[2] if match else ""
    if match:
        account.say(f"label: 1 where {table.title(column)} {match[1]} {match[2]}, otherwise 0")
        return _COMPARISONS[match[1]](table.numbers([column])[:, 0], number(match[2])).astype(int)
    account.say(f"label: {table.title(column)}, {why}")
    if "numeric" in account.layout:
        return table.numbers([column])[:, 0]
    if (y := table.categories(column)).dtype.kind != "U":
        return y
    return in_one_case(y, column == table.label, ("one class", "two classes"), account)


def in_one_case(words: Array, is_declared: bool, phrases: tuple[str, str], account: Account) -> Array:
    """Words that differ only in letter case take the commonest spelling, unless the case is their meaning."""
    spellings = [word for word, _ in Counter(words.tolist()).most_common() if word != NO_CATEGORY]
    usual = {word.casefold(): word for word in reversed(spellings)}
    # Case is the meaning in an alphabet, where nothing else tells the words apart, and in a declared set.
    alphabet = len(spellings) > _MANY and max(map(len, spellings)) == 1
    apart = alphabet or len(usual) == 1 or is_declared
    if twins := [f"{usual[w.casefold()]} and {w}" for w in spellings if usual[w.casefold()] != w]:
        account.say(f"read as {phrases[apart]}: {listed(twins)}", caution=True)
    return words if apart or not twins else np.array([usual.get(w.casefold(), w) for w in words.tolist()])


def refuse_summary(table: Table, by_word: bool) -> None:
    """Refuse a last row that adds up the others, or, `by_word`, a late one that calls itself a summary."""
    frame, above, last = table.frame, table.values[:-1], table.values[-1]
    ends = frame.tail(_MOST_SUMMARIES * by_word).stack().items()
    rows = [i for (i, k), cell in ends if _SUMMARY.fullmatch(tidy(cell)) and (frame[k] == cell).sum() == 1]
    large = len(above) > 2 and np.count_nonzero(last > above.max(0)) > 1
    if rows or (large and np.isclose(above.sum(0), last, _ROUNDED_SUM, 0)[~np.isnan(last)].all()):
        raise ValueError(f"{table.unit} {[*rows, frame.index[-1]][0]} holds totals or a summary; remove it")


def label_like(layout: Layout, table: Table) -> str | None:
    """The label that the training file had, if this table has its column."""
    column, name, threshold = layout.get("label") or (0, None, "")
    if name and any(table.names):
        return next((own + threshold for own in table.names if own.casefold() == name.casefold()), None)
    same = "label" in layout and len(table.names) == layout["width"]
    return f"{table.names[column] or column + 1}{threshold}" if same else None


def features_like(layout: Layout, width: int) -> list[int] | None:
    """Where the training file's features stand in a file with the same columns, or with all but the label."""
    features, label = layout.get("features"), layout.get("label")
    if features and label and width == layout["width"] - 1:
        return [i - (i > label[0]) for i in features]
    return list(features) if features and width == layout["width"] else None


def evident_label(table: Table, free: list[int], numeric: bool = False) -> tuple[int, str]:
    """The position of the only column that can be the label, and why it is."""
    free = [i for i in free if not _IDENTIFIER.fullmatch(table.names[i]) and table.frame.iloc[:, i].count()]
    text = [i for i in free if i in table.text_columns and 0 < table.distinct(i) < max(3, len(table.frame))]
    coded = [i for i in free if table.is_whole(i) and table.has_classes(i) and table.distinct(i) > 1]
    # Text may be a trait, such as a site, so each column of codes is its rival, unless it is its copy.
    twins = copies_of(table.frame.iloc[:, text[0]].factorize()[0], table, coded) if text else []
    claims = {
        "by its name": [i for i in free if table.names[i].casefold() in LABEL_NAMES],
        "where this format keeps it": [i for i in free if i == table.label],
        (repeats := "the one column that repeats its values"): text and sorted({*text, *coded} - {*twins}),
        "by its name and its values": [i for i in coded if table.names[i].casefold() == "y"],
        "the one end column that looks like classes": [i for i in coded if i in (free[0], free[-1])],
    }
    if numeric:  # any column of numbers could be the target, so only a name or the format tells
        claims = dict([*claims.items()][:2]) | {
            "by its name y": [i for i in free if table.names[i].casefold() == "y"]
        }
    why, found = next((claim for claim in claims.items() if claim[1]), ("", []))
    if len(found) > 1:
        raise ValueError(f"the label could be any of {listed(map(table.title, found))}; pass label= one")
    if not found or (why == repeats and not table.has_classes(found[0])):
        raise ValueError(
            "no column is clearly the label; pass label= a name, a position or a threshold such as 'Fat>20', "
            "or labels= a second file, or samples_in_columns=True"
        )
    return found[0] + 1, why


def copies_of(y: Array, table: Table, columns: list[int]) -> list[int]:
    """The columns that give each class a number of its own. As features they would give the answer away."""
    _, first, codes = np.unique(y, return_index=True, return_inverse=True)
    if not 1 < len(first) < len(y) - 1:  # where labels hardly repeat, any column tells them apart
        return []
    own = np.abs(np.diff(np.sort(table.values[first], axis=0), axis=0)).min(0) > 0
    return [i for i in columns if own[i] and (table.values[first, i][codes] == table.values[:, i]).all()]


def categorical_columns(table: Table) -> list[int]:
    """Those that the format declares, truth values, and text with a few values that nearly all recur."""

    def recurs(column: int) -> bool:
        counts = table.frame.iloc[~table.missing(column), column].value_counts()
        is_usual = table.distinct(column) <= _FEW or (counts == 1).sum() <= _MOST_UNIQUE * counts.sum()
        return is_usual and table.distinct(column) <= _MOST_CATEGORIES and table.has_classes(column)

    kinds = enumerate(table.frame.dtypes.items())
    known = [i for i, (place, kind) in kinds if place in table.nominal or kind.kind == "b"]
    return sorted({*known, *filter(recurs, table.text_columns)})


def _names_rows(table: Table, column: int) -> bool:
    """Whether a column of text has another word or two for nearly every row, as codes and names do."""
    cells = table.frame.iloc[:, column]
    return (
        table.distinct(column) >= max(_FEW, _NEARLY_ALL * len(cells))
        and cells.astype(str).str.count(" ").mean() < _NAME_WORDS
    )


def non_features(table: Table, free: list[int], key: int | None, categories: Sequence[int]) -> dict[int, str]:
    """The columns that by their name or kind are no features, unless the user asks for them, and why."""
    names, empty = table.names, np.flatnonzero(table.frame.isna().to_numpy().all(0)).tolist()
    reasons = {
        i: IDENTIFIER if _names_rows(table, i) else "text" for i in table.text_columns if i not in categories
    }
    reasons |= dict.fromkeys(empty, "empty")
    keys = key, 0 if any(names) and not names[0] else None  # pandas and R leave their row names unnamed
    reasons |= {i: IDENTIFIER for i in free if i in keys or _IDENTIFIER.fullmatch(names[i])}
    shapes = {i: re.sub(r"\d+([.,]\d+)?([eE][-+]\d+)?", "0", names[i]) for i in free if i not in reasons}
    for shape, count in Counter(shapes.values()).most_common(1):
        axis = positions_in([names[i] for i in shapes if shapes[i] == shape])
        if axis is not None and count >= _BANDS and (axis.min() >= _LEAST_WAVELENGTH or (axis % 1).any()):
            reasons |= {i: "not part of the spectrum" for i in shapes if shapes[i] != shape}
    return reasons


def copies(table: Table, columns: list[int], categories: Sequence[int], y: Array) -> list[int]:
    """The columns, of numbers or of categories, that only rename the classes."""
    classes = np.unique(y, return_inverse=True)[1]

    def renames(column: int) -> bool:
        codes = table.frame.iloc[:, column].factorize(use_na_sentinel=False)[0]
        return bool(
            0 < codes.max() == classes.max() == len({*zip(codes, classes, strict=True)}) - 1 < len(y) - _FEW
        )

    return copies_of(y, table, columns) + [i for i in columns if i in categories and renames(i)]


def groupings(table: Table, columns: list[int], y: Array) -> list[int]:
    """The categories that name who a row came from: there are many, each with a few rows and just one label."""
    classes = np.unique(y, return_inverse=True)[1]

    def names_groups(column: int) -> bool:
        codes = table.frame.iloc[:, column].factorize(use_na_sentinel=False)[0]
        count, is_pure = codes.max() + 1, codes.max() + 1 == len({*zip(codes, classes, strict=True)})
        return bool(is_pure and count > 2 * _FEW and len(codes) <= _MANY * count)

    return list(filter(names_groups, columns))


def counters(table: Table, columns: list[int]) -> list[int]:
    """The columns that number the rows. One that only may do so is asked about."""
    count, found = len(table.frame), []
    for i in (i for i in columns if table.is_whole(i) and table.distinct(i) == count >= _FEW):
        steps = np.diff(table.values[:, i])
        if np.ptp(table.values[:, i]) == count - 1:
            found.append(i)
        elif count > _MANY and (i == columns[0] or (steps > 0).all() or (steps < 0).all()):
            raise ValueError(f"{table.title(i)} may be an identifier; pass features= with it or without it")
    return found


def identifiers_like(layout: Layout, table: Table) -> list[int]:
    """The columns that name the samples, by their own names or as they did in training."""
    known = layout.get("identifiers", ())
    if not any(table.names):
        return features_like(layout | {"features": [i for i, _ in known]}, len(table.names)) or []
    names = {folded(name) for _, name in known}
    return [i for i, name in enumerate(table.names) if folded(name) in names or _IDENTIFIER.fullmatch(name)]


def _keys(table: Table, other: Table) -> dict[int, list[float | str]]:
    """The columns that may name the samples. Unnamed row numbers count only where there is nothing else."""

    def is_key(i: int, name: str) -> bool:
        if _IDENTIFIER.fullmatch(name) or (i in table.text_columns and not table.has_classes(i)):
            return True
        numbered = table.is_whole(i) and table.distinct(i) == len(table.frame)
        shared = numbered and (i == 0 or np.isin(table.values[:, i], other.values).all())
        return bool(shared or folded(name) == folded(other.names[0]) != "")

    keys = {
        i: [*map(folded, table.frame.iloc[:, i])] for i, name in enumerate(table.names) if is_key(i, name)
    }
    return {i: own for i, own in keys.items() if table.names[i] or own != [*range(len(own))]} or keys


def link(samples: Table, labels: Table) -> tuple[int, int, list[int]] | None:
    """The columns that name the samples in both tables, and each sample's row among the labels."""
    ours, theirs = _keys(samples, labels), _keys(labels, samples)
    pairs = [(len({*ours[i]} & {*theirs[j]}), i, j) for i in ours for j in theirs]
    shared, i, j = max(pairs, default=(0, 0, 0))
    if not shared and not (pairs and samples.names[i] and labels.names[j]):
        return None
    rows = {key: row for row, key in enumerate(theirs[j])}
    if lacking := [samples.frame.iat[row, i] for row, key in enumerate(ours[i]) if key not in rows]:
        raise ValueError(f"{labels.title(j)} lacks the sample {lacking[0]}; to match by order, remove it")
    if len(rows) < len(theirs[j]) and ours[i] != theirs[j]:
        raise ValueError(f"{labels.title(j)} names a sample twice, and is not in the order of the samples")
    return i, j, [*range(len(ours[i]))] if ours[i] == theirs[j] else [rows[key] for key in ours[i]]
