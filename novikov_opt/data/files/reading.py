"""From a file to features and labels, with an account of every decision."""

import csv
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from novikov_opt.data.cells import NO_CATEGORY, as_categories, folded
from novikov_opt.data.dataset import Dataset
from novikov_opt.data.files import roles
from novikov_opt.data.files.formats import Arrays, Source, load
from novikov_opt.data.files.layout import LABEL_NAMES
from novikov_opt.data.files.table import (
    Account,
    Column,
    Layout,
    Table,
    find,
    find_all,
    is_word,
    listed,
)
from novikov_opt.data.records import Records
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix

_DAMAGE = (LookupError, EOFError, csv.Error, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


class _Parts(NamedTuple):
    X: Matrix
    y: Array | None
    names: list[str]
    groups: Array | None
    weights: Array | None = None
    identifiers: Mapping[str, Array] = {}


class _Labels(NamedTuple):
    """The labels of those samples that have one."""

    y: Array
    rows: Array


@dataclass(frozen=True, eq=False)
class Reading:
    r"""What a file held. `account` gives every decision, one a line; `cautions` repeats the unasked ones.

    Attributes:
        X: The features: a matrix, or a data frame if there are categories or gaps.
        y: The labels, or None.
        feature_names: One name a feature, or None.
        groups: The group of each row, or None.
        account: Every decision that the reader made, one a line.
        cautions: Those of them that were not asked for.
        layout: What another file needs, as `like`, to be read in the same way.
        weights: The weight of each row, if the file has any.
        identifiers: The columns that name the rows, if the file was read with `expect`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("tiny.csv").write_text("width,height,class\n1,2,a\n3,4,b\n")
        >>> no.read_file("tiny.csv").account.splitlines()[-1]
        'read: 2 × 2 (samples × features)'
    """

    X: Matrix  # a data frame, if there are categories or gaps
    y: Array | None
    feature_names: tuple[str, ...] | None
    groups: Array | None
    account: str
    cautions: tuple[str, ...]
    layout: Layout  # give it as `like`, to read another file as this one was read
    weights: Array | None = None
    identifiers: Mapping[str, Array] = field(default_factory=dict)  # of a file that is read for a classifier

    @property
    def text_columns(self) -> list[int]:
        """The features, counted from 0, that are categories."""
        return [k for k, kind in enumerate(getattr(self.X, "dtypes", ())) if kind.kind == "O"]

    def sample(self) -> Dataset | Records:
        """The rows with any labels, as `Records` if they have categories or gaps."""
        if isinstance(self.X, pd.DataFrame):
            return Records(self.X, self.y, self.weights, groups=self.groups)
        return Dataset(self.X, self.y, self.weights, feature_names=self.feature_names, groups=self.groups)

    def dataset(self) -> Dataset:
        if self.y is None:
            raise ValueError("the file was read without labels")
        return Dataset(self.X, self.y, self.weights, feature_names=self.feature_names, groups=self.groups)


def read_dataset(path: str | PathLike[str], label: Column | None = None, **options: Any) -> Dataset:
    r"""The data set in a file. It takes the options of `read_file`, and warns of what it left out unasked.

    Args:
        path: The file.
        label: A column's name or position, or a threshold such as `"Fat>20"`. By default, the evident one.
        options: Any others of `read_file`.

    Returns:
        A `Dataset`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("tiny.csv").write_text("width,height,class\n1,2,a\n3,4,b\n")
        >>> no.read_dataset("tiny.csv").feature_names
        ('width', 'height')
    """
    reading = read_file(path, label, **options)
    if reading.cautions:
        warnings.warn(f"{path}: {'; '.join(reading.cautions)}", stacklevel=2)
    return reading.dataset()


def read_file(
    path: str | PathLike[str],
    label: Column | None = None,
    *,
    features: Column | Iterable[Column] | None = None,
    groups: Column | None = None,
    labels: str | PathLike[str] | None = None,
    samples_in_columns: bool | None = None,
    header: bool | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    labels_sheet: str | int | None = None,
    format: str | None = None,
    encoding: str = "utf-8-sig",
    need_label: bool = True,
    numeric: bool = False,
    expect: Sequence[str] | int | None = None,
    like: Layout | None = None,
    encode: bool = False,
    categorical: Column | Iterable[Column] | None = None,
    gaps: bool = False,
    expect_text: Sequence[int] = (),
) -> Reading:
    r"""Read a file, and say how. A column is a name, or a position from 1; −1 is the last.

    Args:
        path: LIBSVM, delimited text, ARFF or `.ts`, each also as `.gz`, `.bz2` or `.xz`; xlsx; `.npz`.
            `-` is standard input.
        label: A column, or a threshold such as `"Fat>20"`. By default, the only column that can be it.
        features: Columns and inclusive ranges: `"850:1050"`, `"2:10,age"`, or a list.
        groups: The column that says which rows belong together.
        labels: A second file that holds the labels. `label` then names a column of that file.
        samples_in_columns: Whether each sample is a column. Rows then take the part of columns.
        header: Whether there is a header, or its row number.
        separator: One character, `"tab"`, or `"space"` for any run of blanks.
        decimal: `"."` or `","`.
        sheet: A worksheet's name or position.
        labels_sheet: The worksheet that holds the labels, in `labels` or else in `path`.
        format: One of `FORMATS`, where the file's name misleads.
        encoding: Of the text formats.
        need_label: If false, a file without an evident label gives `y = None`.
        numeric: Whether the label is a number to predict, and not a class.
        expect: The training features' names, or their number. `X` gets these columns, in this order.
        like: The training file's `layout`. This file is then read as that one was.
        encode: Whether columns of categories are features. `X` is then a data frame that has them as text.
        categorical: Columns to take as categories whatever they hold, given like `features`.
        gaps: Whether a feature may be missing, as NaN in a data frame, and a row with no label is left out.
        expect_text: Which of the expected features, counted from 0, are categories.

    Returns:
        A `Reading`.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("tiny.csv").write_text("colour,age,class\nred,,a\nred,4,b\nblue,5,b\nblue,6,a\n")
        >>> no.read_file("tiny.csv", encode=True, gaps=True).sample()
        Records(4 rows × 2 columns)
    """
    names = [] if expect is None or isinstance(expect, int) else list(expect)
    count, account = expect if isinstance(expect, int) else len(names) or None, Account()
    if numeric or (like or {}).get("numeric"):
        account.layout["numeric"] = True
    words = filter(is_word, (roles.THRESHOLD.sub("", str(label or "")), str(groups or "")))
    wanted = {name.casefold() for name in (*words, *names)}
    with _blaming(file := Path(path), account):
        request = format, header, separator, decimal, samples_in_columns, features, groups, need_label
        source = Source(file, load(file), encoding, wanted, label, sheet, *request, names, count, like or {})
        source = replace(source, encode=encode, categorical=categorical, text=expect_text, gaps=gaps)
        content, given = source.read(account), None
        if labels is not None or labels_sheet is not None:
            with _blaming(other := Path(labels or path), Account()):
                raw = load(other) if labels else source.content
                second = Source(other, raw, encoding, wanted, label, labels_sheet, gaps=gaps and need_label)
                given = _labels_in(second, content, account)
        if isinstance(content, Table):
            X, y, names, members, weights, identifiers = _from_table(content, source, given, account)
        else:
            X, y, names, members, weights, identifiers = _from_arrays(content, source, given, account)
        if y is not None and "numeric" in account.layout:
            y = y.astype(float)
        if count is not None and X.shape[1] != count:
            raise ValueError(f"there are {X.shape[1]} features, and not {count}; pass label= or features=")
    account.say(f"read: {X.shape[0]} × {X.shape[1]} (samples × features){', no labels' if y is None else ''}")
    told = "\n".join(account.lines), (*account.cautions,), account.layout
    return Reading(X, y, tuple(names) if any(names) else None, members, *told, weights, identifiers)


@contextmanager
def _blaming(path: Path, account: Account) -> Iterator[None]:
    """Give each fault of a file as one line that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path}: {error}; pass encoding=, such as 'cp1252' or 'utf-16'") from None
    except (ValueError, *_DAMAGE) as error:
        how = " (read with one sample a column)" * ("transposed" in account.layout)
        raise ValueError(f"{path}{how}: {' '.join(str(error).split())}") from error


def _chosen(source: Source, names: list[str]) -> list[int] | None:
    """The features that were asked for, or that the training had."""
    if source.features is not None:
        return find_all(source.features, names)
    if not (source.names and any(names)):
        return roles.features_like(source.like, len(names))
    places: dict[object, list[int]] = {}
    for i, name in enumerate(names):
        places.setdefault(folded(name), []).append(i)
    found = []
    for name in source.names:  # equal names pair off in order
        if not (options := places.get(folded(name))):
            raise ValueError(f"the feature {name!r} is missing; the columns are {listed(names)}")
        found.append(next((i for i in options if names[i] == name), options[0]))
        options.remove(found[-1])
    return found


def _from_table(whole: Table, source: Source, labels: _Labels | None, account: Account) -> _Parts:
    roles.refuse_summary(whole, by_word=source.need_label)
    names, group, chosen = whole.names, None, _chosen(source, whole.names)
    free, account.layout["width"] = list(range(len(names))), len(names)
    # New rows need not say where they came from.
    optional = source.like and any(names) and is_word(str(source.groups)) and source.groups not in names
    if source.groups is not None and not optional:
        free.remove(group := find(source.groups, names))
        account.say(f"groups: {whole.title(group)}")
    named = [] if source.categorical is None else find_all(source.categorical, names)
    categories = {*named, *(roles.categorical_columns(whole) if source.encode else ())}
    reasons = roles.non_features(whole, free, account.layout.get("key"), [*categories])
    reasons = {i: reason for i, reason in reasons.items() if i not in named}
    plain = [i for i in free if i not in reasons]
    if labels is None:
        needed = set(chosen or (plain if len(plain) == source.count else ()))
        labels = _own_labels(whole, source, [i for i in free if i not in needed], account)
        free = [i for i in free if i not in account.layout.get("label", ())[:1]]
    else:
        taken = LABEL_NAMES | {roles.THRESHOLD.sub("", str(source.label or "")).casefold()} - {""}
        reasons |= {i: "a copy of the label" for i in free if names[i].casefold() in taken}
    table = whole if labels is None or len(labels.rows) == len(whole.frame) else whole.take(labels.rows)
    plain = [i for i in free if i not in reasons]
    if chosen is None and labels and len(plain) != source.count:
        unnamed = [i for i in plain if i in categories and i not in named]
        reasons |= dict.fromkeys(roles.groupings(table, unnamed, labels.y), roles.GROUPING)
        reasons |= dict.fromkeys(roles.copies(table, plain, [*categories], labels.y), "a copy of the label")
        reasons |= dict.fromkeys(
            roles.counters(whole, [i for i in plain if i not in named]), roles.IDENTIFIER
        )
    unused = [i for i in free if i not in (chosen or ())]
    if keys := [(i, names[i]) for i in unused if reasons.get(i) in (roles.IDENTIFIER, roles.GROUPING)]:
        account.layout["identifiers"] = keys
    if asked := chosen is not None:
        reasons = dict.fromkeys(unused, "not asked for")
    for reason in dict.fromkeys(reasons[i] for i in free if i in reasons):
        titles = listed(table.title(i) for i in free if reasons.get(i) == reason)
        account.say(f"left out as {reason}: {titles}", caution=not asked)
    kept = set(free) - set(reasons)
    if not (chosen := [i for i in chosen or free if i in kept]):
        causes = "".join(f"{line}; " for line in account.cautions)
        raise ValueError(f"{causes}no column is left as a feature; check separator=, decimal= and features=")
    account.say(f"features: {listed(map(table.title, chosen))}")
    account.layout["features"] = chosen
    if source.count:  # the training decides
        categories = {chosen[k] for k in source.text if k < len(chosen)}
    shown = [i for i in roles.identifiers_like(source.like, table) if i in unused] if source.count else []
    return _Parts(
        _features(table, chosen, categories, source, account),
        None if labels is None else labels.y,
        [names[i] for i in chosen],
        None if group is None else table.categories(group),
        table.weights,
        {names[i] or f"column {i + 1}": table.typed(i).to_numpy(object, na_value="") for i in shown},
    )


def _features(
    table: Table, chosen: list[int], categories: set[int], source: Source, account: Account
) -> Matrix:
    """The chosen columns as a matrix, or as a data frame if they have categories or gaps."""
    numeric, words = [i for i in chosen if i not in categories], [i for i in chosen if i in categories]
    X = table.numbers(numeric, source.gaps)
    gaps = {i: int(count) for i, count in zip(numeric, np.isnan(X).sum(0), strict=True) if count}
    if gaps:
        account.say(
            f"missing numbers: {listed(f'{n} in {table.title(i)}' for i, n in gaps.items())}", caution=True
        )
    if not (words or gaps):
        return X
    columns: dict[int, object] = dict(zip(numeric, X.T, strict=True))
    for i in words:
        if not source.gaps and (missing := table.missing(i)).any():
            raise ValueError(f"{table.place(int(missing.argmax()), i)} has a missing value")
        cells = as_categories(table.typed(i).to_numpy(object))
        is_declared = table.frame.columns[i] in table.nominal
        if not source.count:
            phrases = f"one category of {table.title(i)}", f"two categories of {table.title(i)}"
            cells = roles.in_one_case(cells, is_declared, phrases, account)
        columns[i] = pd.Series(cells, dtype=object).mask(cells == NO_CATEGORY)
    if words:
        account.say(f"categories: {listed(map(table.title, words))}")
    frame, names = pd.DataFrame({i: columns[i] for i in chosen}), [table.names[i] for i in chosen]
    are_keys = any(names) and len({*names}) == len(names)  # scikit-learn refuses a frame whose names repeat
    return frame.set_axis(names if are_keys else range(len(chosen)), axis=1)


def _labels_of(table: Table, label: Column, why: str, gaps: bool, account: Account) -> _Labels:
    rows = roles.labelled_rows(table, label, account) if gaps else np.arange(len(table.frame))
    labelled = table if len(rows) == len(table.frame) else table.take(rows)
    return _Labels(roles.read_label(labelled, label, why, account), rows)


def _own_labels(table: Table, source: Source, spare: list[int], account: Account) -> _Labels | None:
    label, why = source.label, "as asked"
    if label is None and source.like:
        label, why = roles.label_like(source.like, table), "as in training"
    if label is None and (source.need_label or not source.like):
        with suppress(*() if source.need_label else [ValueError]):
            label, why = roles.evident_label(table, spare, "numeric" in account.layout)
    try:
        return (
            None
            if label is None
            else _labels_of(table, label, why, source.gaps and source.need_label, account)
        )
    except ValueError as error:  # labels that are only partly filled in must not stop a prediction
        if source.need_label or source.label is not None:
            raise
        account.say(f"no labels are read, as {error}")
        return None


def _from_arrays(arrays: Arrays, source: Source, given: _Labels | None, account: Account) -> _Parts:
    if source.categorical is not None:
        raise ValueError("categorical= needs a table, and this format holds only numbers")
    X, names, others = arrays.X, arrays.names, dict(arrays.others)

    def take(key: Column | None, defaults: set[str], role: str) -> Array | None:
        found = [name for name in others if (name.lower() in defaults if key is None else name == key)]
        if len(found) != 1 and (key is not None or (role == "label" and source.need_label)):
            raise ValueError(f"{role}= must name one of the arrays beside the features: {listed(others)}")
        if len(found) != 1:
            return None
        account.say(f"{role}: the file's {found[0]!r}")
        if len(values := others.pop(found[0]).ravel()) != X.shape[0]:
            raise ValueError(f"{found[0]!r} has {len(values)} entries for {X.shape[0]} samples")
        return values

    count, like = source.count if source.features is None else None, source.like
    width = like["width"] - ("label" in like) if like else count  # here the label takes no column
    if sparse.issparse(X) and width is not None:  # a sparse file ends at the last column that it uses
        if beyond := (np.unique(X.indices[X.indices >= width]) + account.layout.get("base", 1)).tolist():
            if names and not like and beyond == [width]:
                raise ValueError(f"the index {width} is one too many, if the indices are counted from 0")
            account.say(f"left out as beyond the training's features: index {listed(beyond)}", caution=True)
        X.resize(X.shape[0], width)
        names = None
    X = checked_matrix(X)
    account.layout["width"], names = X.shape[1], names or [""] * X.shape[1]
    y = take(source.label, LABEL_NAMES | {"y"}, "label") if given is None else given.y
    groups = take(source.groups, {"groups", "qid"}, "groups")
    if given and len(given.rows) < X.shape[0]:
        X, groups = X[given.rows], None if groups is None else groups[given.rows]
    if others:
        account.say(f"left out: {listed(others)}", caution=True)
    if not (chosen := _chosen(source, names) or account.layout.get("features")):
        return _Parts(X, y, names, groups)
    account.layout["features"] = chosen
    account.say(f"features: columns {listed(i + 1 for i in chosen)}")
    return _Parts(X[:, chosen], y, [names[i] for i in chosen], groups)


def _labels_in(source: Source, content: Table | Arrays, account: Account) -> _Labels:
    """The labels in another file: by an identifier that both files have, or else in order."""
    samples, notes = len(content.frame) if isinstance(content, Table) else content.X.shape[0], Account()
    if not isinstance(table := source.read(notes), Table):
        raise ValueError("a file of labels must be a table")
    # Nothing marks a header over text but that it is one row too many and never recurs.
    surplus = not any(table.names) and len(table.frame) == samples + 1
    if surplus and not (table.frame.iloc[1:] == table.frame.iloc[0]).any(axis=None):
        return _labels_in(replace(source, header=True), content, account)
    label, why, free = source.label, "as asked", list(range(len(table.names)))
    if isinstance(content, Table) and free[1:] and (link := roles.link(content, table)):
        account.layout["key"], column, rows = link
        notes.say(f"rows: matched by {table.title(column)} with the samples' {content.title(link[0])}")
        table = table.take(np.array(rows))
        free.remove(column)
    elif len(table.frame) != samples:
        raise ValueError(f"there are {len(table.frame)} labels for {samples} samples")
    if label is None:
        label, why = roles.evident_label(table, free) if free[1:] else (free[0] + 1, "the only one")
    if "numeric" in account.layout:
        notes.layout["numeric"] = True
    labels = _labels_of(table, label, why, source.gaps, notes)
    for line in notes.lines:
        account.say(f"{source.path.name}, {line}", caution=line in notes.cautions)
    return labels
