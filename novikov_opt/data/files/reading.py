"""From a file to features and labels, with an account of every decision."""

import csv
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.data.files import roles
from novikov_opt.data.files.formats import Arrays, Source
from novikov_opt.data.files.layout import LABEL_NAMES
from novikov_opt.data.files.table import Account, Column, Table, find_all, is_word, listed, number
from novikov_opt.numerics.arrays import Array, Matrix, checked_matrix

_Parts = tuple[Matrix, Array | None, list[str] | None, Array | None]  # X, y, names, groups


@dataclass(frozen=True, eq=False)
class Reading:
    """What a file held. `account` gives every decision, one a line; `cautions` repeats the unasked ones."""

    X: Matrix
    y: Array | None
    feature_names: tuple[str, ...] | None
    groups: Array | None
    account: str
    cautions: tuple[str, ...]
    layout: Mapping[str, Any]  # give it as `like`, to read another file as this one was read

    def dataset(self) -> Dataset:
        if self.y is None:
            raise ValueError("the file was read without labels")
        return Dataset(self.X, self.y, feature_names=self.feature_names, groups=self.groups)


@dataclass(frozen=True)
class _Request:
    label: Column | None
    features: Column | Iterable[Column] | None
    groups: Column | None
    need_label: bool
    names: Sequence[str] | None  # of the training features
    count: int | None
    like: Mapping[str, Any] | None


def read_dataset(path: str | PathLike[str], label: Column | None = None, **options: Any) -> Dataset:
    """The data set in a file. It takes the options of `read_file`, and warns of what it left out unasked."""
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
    samples_in_columns: bool = False,
    header: bool | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    labels_sheet: str | int | None = None,
    format: str | None = None,
    encoding: str = "utf-8-sig",
    need_label: bool = True,
    expect: Sequence[str] | int | None = None,
    like: Mapping[str, Any] | None = None,
) -> Reading:
    """Read a file, and say how. A column is a name, or a position from 1; −1 is the last.

    Args:
        path: LIBSVM, delimited text, ARFF or `.ts`, each also as `.gz`, `.bz2` or `.xz`; xlsx; `.npz`.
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
        expect: The training features' names, or their number. `X` gets these columns, in this order.
        like: The training file's `layout`. Its label, and without names its features, are sought here too.
    """
    names = None if expect is None or isinstance(expect, int) else list(expect)
    count = expect if isinstance(expect, int) else len(names) if names else None
    words = filter(is_word, (roles.label_name(label), str(groups or "")))
    wanted = {name.casefold() for name in (*words, *(names or ()))}
    source = Source(
        Path(path), encoding, format, header, separator, decimal, sheet, samples_in_columns, wanted
    )
    request, account = _Request(label, features, groups, need_label, names, count, like), Account()
    with _blaming(source.path):
        content = source.read(account)
    given = None
    if labels is not None or labels_sheet is not None:
        second = Source(Path(labels or path), encoding, sheet=labels_sheet, wanted=wanted)
        with _blaming(second.path):
            given = _second_file(second, label, content, account)
    with _blaming(source.path):
        if isinstance(content, Table):
            X, y, names, members = _from_table(content, request, given, account)
        else:
            X, y, names, members = _from_arrays(content, request, given, account)
        if count is not None and X.shape[1] != count:
            raise ValueError(
                f"there are {X.shape[1]} features, but {count} are expected; pass label= or features="
            )
    account.say(f"read: {X.shape[0]} × {X.shape[1]} (samples × features){', no labels' if y is None else ''}")
    told = "\n".join(account.lines), (*account.cautions,), account.layout
    return Reading(X, y, tuple(names) if names else None, members, *told)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Give each fault of a file as one line that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{path}: {error}; pass encoding=, such as 'cp1252' or 'utf-16'") from None
    except (
        ValueError,
        LookupError,
        EOFError,
        csv.Error,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from error


def _from_table(table: Table, request: _Request, y: Array | None, account: Account) -> _Parts:
    free, groups, chosen = list(range(table.width)), None, None
    like, label = request.like, request.label
    if like and table.names and is_word(str(request.groups)) and str(request.groups) not in table.names:
        request = replace(request, groups=None)  # new rows need not say where they came from
    if request.groups is not None:
        column = table.find(request.groups)
        groups = table.categories(column)
        account.say(f"groups: {table.title(column)}")
        free.remove(column)
    if request.features is not None:
        chosen = find_all(request.features, table.names, table.width)
    elif request.names and table.names:
        chosen = _match(request.names, table.names)
    elif like:
        chosen = roles.features_like(like, table.width)
    account.layout["width"] = table.width
    if y is None:
        why = "as asked"
        if label is None and like:
            label, why = roles.label_like(like, table), "as in training"
        if label is None and (request.need_label or not like):
            label, why = _evident_label(table, request, free, chosen)
        try:
            if label is not None:
                column, y = roles.read_label(table, label, why, account)
                free = [i for i in free if i != column]
        except ValueError as error:  # labels that are only partly filled in must not stop a prediction
            if request.need_label or request.label is not None:
                raise
            account.say(f"no labels are read, as {error}")
            free.remove(table.find(roles.label_name(label)))
    elif chosen is None:
        for column in roles.copies_of_label(table, free, y, request.label):
            account.say(f"left out as a copy of the label: {table.title(column)}", caution=True)
            free.remove(column)
    asked = chosen is not None
    if chosen is None:
        reasons = roles.non_features(table, free)
        chosen = [i for i in free if i not in reasons]
    else:
        reasons = dict.fromkeys(sorted(set(free) - set(chosen)), "not asked for")
        available = set(free)
        chosen = [i for i in chosen if i in available]
    for reason in dict.fromkeys(reasons.values()):
        titles = listed(table.title(i) for i in reasons if reasons[i] == reason)
        account.say(f"left out as {reason}: {titles}", caution=not asked)
    if not chosen:
        raise ValueError(
            "no column of numbers is left as a feature; check separator=, decimal= and features="
        )
    account.say(f"features: {listed(map(table.title, chosen))}")
    account.layout["features"] = chosen
    return table.numbers(chosen), y, table.names and [table.names[i] for i in chosen], groups


def _evident_label(
    table: Table, request: _Request, free: list[int], chosen: list[int] | None
) -> tuple[int | None, str]:
    """The position of the only column that can be the label, and why it is."""
    spare = sorted(set(free) - set(chosen or ()))
    if chosen is None and request.count is not None:
        reasons = roles.non_features(table, free)
        if len(free) - len(reasons) == request.count:  # every column of numbers is needed as a feature
            spare = list(reasons)
    candidates, why = roles.label_candidates(table, spare)
    if len(candidates) == 1:
        return candidates[0] + 1, why
    if request.need_label:
        raise roles.no_single_label(table, candidates)
    return None, why


def _match(expected: Sequence[str], names: list[str]) -> list[int]:
    """Where each expected name stands. Equal names pair off in order."""

    def key(name: str) -> float | str:
        return value if np.isfinite(value := number(name)) else name.casefold()

    places: dict[float | str, list[int]] = {}
    for i, name in enumerate(names):
        places.setdefault(key(name), []).append(i)
    found = []
    for name in expected:
        if not (options := places.get(key(name))):
            raise ValueError(f"the feature {name!r} is missing; the columns are {listed(names)}")
        found.append(next((i for i in options if names[i] == name), options[0]))
        options.remove(found[-1])
    return found


def _from_arrays(arrays: Arrays, request: _Request, y: Array | None, account: Account) -> _Parts:
    X, names, others = arrays.X, arrays.names, dict(arrays.others)

    def take(key: Column | None, defaults: set[str], role: str) -> Array | None:
        found = [name for name in others if (name.lower() in defaults if key is None else name == key)]
        if len(found) != 1 and (key is not None or (role == "label" and request.need_label)):
            raise ValueError(f"{role}= must name one of the arrays beside the features: {listed(others)}")
        if len(found) != 1:
            return None
        account.say(f"{role}: the file's {found[0]!r}")
        values = others.pop(found[0]).ravel()
        if len(values) != X.shape[0]:
            raise ValueError(f"{found[0]!r} has {len(values)} entries for {X.shape[0]} samples")
        return values

    width = request.like["width"] if request.like else request.count if request.features is None else None
    if sparse.issparse(X) and width is not None:
        if X.shape[1] != width:  # a sparse file ends at the last column that it uses
            beyond = X.shape[1] > width
            fate = "the rest are left out" if beyond else "the rest are zero"
            account.say(f"the file has {X.shape[1]} of {width} expected features; {fate}", caution=beyond)
        X.resize(X.shape[0], width)
        names = None
    account.layout["width"] = X.shape[1]
    X = checked_matrix(X)
    y = take(request.label, LABEL_NAMES | {"y"}, "label") if y is None else y
    groups = take(request.groups, {"groups"}, "groups")
    if others:
        account.say(f"left out: {listed(others)}", caution=True)
    if request.features is not None:
        chosen = find_all(request.features, names, X.shape[1])
    elif request.names and names:
        chosen = _match(request.names, names)
    elif request.like and (places := roles.features_like(request.like, X.shape[1])):
        chosen = places
    else:
        return X, y, names, groups
    account.layout["features"] = chosen
    account.say(f"features: columns {listed(i + 1 for i in chosen)}")
    return X[:, chosen], y, names and [names[i] for i in chosen], groups


def _second_file(source: Source, label: Column | None, content: Table | Arrays, account: Account) -> Array:
    """The labels in another file: by an identifier that both files have first, or else in order."""
    samples = len(content.frame) if isinstance(content, Table) else content.X.shape[0]
    notes = Account()
    table = source.read(notes)
    if not isinstance(table, Table):
        raise ValueError("a file of labels must be a table")
    # Nothing marks a header over text but that it is one row too many and never recurs.
    surplus = not table.names and len(table.frame) == samples + 1
    if surplus and not (table.frame.iloc[1:] == table.frame.iloc[0]).any(axis=None):
        return _second_file(replace(source, header=True), label, content, account)
    rows, free = np.arange(len(table.frame)), list(range(table.width))
    heads = {t.names[0].casefold() if isinstance(t, Table) and t.names else id(t) for t in (table, content)}
    if (
        isinstance(content, Table)
        and len(heads) == 1
        and table.width > 1
        and table.frame.iloc[:, 0].is_unique
    ):
        from pandas import Index

        keys = content.categories(0)
        rows = Index(table.categories(0)).get_indexer(keys)
        if rows.min() < 0:
            raise ValueError(f"{table.title(0)} lacks the sample {keys[rows.argmin()]}")
        notes.say(f"rows: matched by {table.title(0)}")
        free.remove(0)
    elif len(rows) != samples:
        raise ValueError(f"there are {len(rows)} labels for {samples} samples")
    why = "as asked"
    if label is None:
        candidates, why = (free, "the only one") if len(free) == 1 else roles.label_candidates(table, free)
        if len(candidates) != 1:
            raise roles.no_single_label(table, candidates or free)
        label = candidates[0] + 1
    _, y = roles.read_label(replace(table, frame=table.frame.iloc[rows]), label, why, notes)
    for line in notes.lines:
        account.say(f"{source.path.name}, {line}", caution=line in notes.cautions)
    return y
