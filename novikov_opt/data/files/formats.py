"""One reader a format. Libraries parse; these choose their options."""

import bz2
import gzip
import io
import lzma
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from novikov_opt.data.files import layout
from novikov_opt.data.files.table import Account, Column, Layout, Table, listed
from novikov_opt.numerics.arrays import Array, Matrix

FORMATS = ("delimited", "xlsx", "libsvm", "arff", "ts", "npz")
_UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
_HEAD = 60  # rows that settle the layout
_ROUNDING = 1e-3  # a kernel written with few digits is still symmetric to this share
_CELLS = {"keep_default_na": False, "na_values": [""], "header": None}  # pandas must not interpret words
_NUMBER = r"[-+]?[\d.]+(e[-+]?\d+)?"
_SIGNS = {"arff": "@attribute", "ts": "@data", "libsvm": rf"{_NUMBER}[ \t]+(\d+|qid):[^\s:,;]+(\s|$)"}


@dataclass(frozen=True)
class Arrays:
    """A file that tells its features from its labels by itself."""

    X: Matrix
    others: dict[str, Array]
    names: list[str] | None = None
    weights: None = None


def load(path: Path) -> bytes:
    """All of a file, in the one pass that a pipe allows."""
    content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    return _UNPACK.get(path.suffix.lower(), bytes)(content)


@dataclass(frozen=True)
class Source:
    """A file and what the user said of it. `wanted` holds column names that the user expects."""

    path: Path
    content: bytes
    encoding: str
    wanted: set[str]
    label: Column | None
    sheet: str | int | None
    format: str | None = None
    header: bool | int | None = None
    separator: str | None = None
    decimal: str | None = None
    transposed: bool | None = None
    features: Column | Iterable[Column] | None = None
    groups: Column | None = None
    need_label: bool = True
    names: Sequence[str] = ()  # of the training's features
    count: int | None = None
    like: Layout = field(default_factory=Layout)
    encode: bool = False
    categorical: Column | Iterable[Column] | None = None
    text: Sequence[int] = ()  # which of the training's features are categories
    gaps: bool = False

    def open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding)

    def head(self) -> list[str]:
        return list(islice(self.open(), _HEAD + abs(self.header or 0)))

    def read(self, account: Account) -> Table | Arrays:
        if (kind := (self.format or self._kind()).lower()) not in FORMATS:
            raise ValueError(f"format {kind!r} cannot be read; use one of {listed(FORMATS)}")
        if self.transposed and kind not in ("delimited", "xlsx"):
            raise ValueError(f"samples cannot stand in columns in the {kind} format")
        account.say(f"format: {kind}")
        return (_delimited, _xlsx, _libsvm, _arff, _ts, _npz)[FORMATS.index(kind)](self, account)

    def _kind(self) -> str:
        name = Path(self.path.stem) if self.path.suffix.lower() in _UNPACK else self.path
        if (suffix := name.suffix[1:].lower()) in (*FORMATS, "xls", "ods", "mat", "npy", "zip", "parquet"):
            return suffix
        head = "".join(self.head())
        return next((kind for kind in _SIGNS if re.search(rf"(?im)^\s*{_SIGNS[kind]}", head)), "delimited")


def _parse(source: Source, skipped: int, width: int, **options: object) -> pd.DataFrame:
    """All the rows. Empty lines are kept for now, so that rows keep their numbers."""
    options |= _CELLS | {"skip_blank_lines": False, "skipinitialspace": True, "low_memory": False}
    frame = pd.read_csv(source.open(), names=range(1, width + 1), skiprows=skipped, **options)
    if not isinstance(frame.index, pd.RangeIndex):  # pandas makes an index of surplus cells
        raise ValueError(f"row {skipped + 1} has more than {width} cells")
    return frame.set_axis(frame.index + skipped + 1)


def _table(frame: pd.DataFrame, names: list[str], **fields: Any) -> Table:
    """The table without its empty rows, and without empty columns that have no name."""
    if not (present := frame.notna().to_numpy()).any():
        raise ValueError("there are no samples")
    padded = np.array([*names, *[""] * frame.shape[1]])[: frame.shape[1]]
    columns = present.any(0) | (padded != "")
    return Table(frame.loc[present.any(1), columns], padded[columns].tolist(), **fields)


def _as_text(cells: pd.DataFrame, source: Source) -> Source:
    """Cells as delimited text, so that one reader serves worksheets and turned tables too."""
    text = cells.to_csv(sep="\t", header=False, index=False)
    return replace(source, content=text.encode(), encoding="utf-8", separator="\t")


def _delimited(source: Source, account: Account) -> Table:
    mark = layout.choose_separator(lines := source.head(), source.separator, account)
    rows, sep = layout.split(lines, mark), r"\s+" if mark == " " else mark
    if transposed := source.like.get("transposed", False) if source.transposed is None else source.transposed:
        account.say("samples: one a column")
        account.layout["transposed"] = True
        cells = _parse(source, 0, max(map(len, rows), default=1), sep=sep, dtype=object)
        source = _as_text(cells.T, source)
        rows, sep = layout.split(source.head(), "\t"), "\t"
    unit = "column" if transposed else "row"
    names, top = layout.find_header(rows, source.header, source.wanted, account, unit)
    decimal = layout.choose_decimal(rows[top:], source.decimal, account)
    width = max(layout.usual_width(rows[top:]), len(names))
    for i, row in enumerate(rows[top:], top + 1):
        if any(row[width:]):
            raise ValueError(f"row {i} has {len(row)} cells, but the table has {width} columns")
    parse = partial(_parse, source, top, max([width, *map(len, rows[top:])]), sep=sep, decimal=decimal)
    label = 0 if not names and re.search(r"_(TRAIN|TEST)\.(tsv|txt)", source.path.name) else None  # as in UCR
    return _table(parse(), names, decimal=decimal, label=label, unit=unit, reread=parse)


def _xlsx(source: Source, account: Account) -> Table:
    with pd.ExcelFile(io.BytesIO(source.content), engine="openpyxl") as book:
        sheets = list(map(str, book.sheet_names))
        if source.sheet is None:
            found = [name for name in sheets if not pd.read_excel(book, name, header=None, nrows=_HEAD).empty]
        else:
            found = [name for name in sheets if name.casefold() == str(source.sheet).casefold()]
            found = found or [name for i, name in enumerate(sheets, 1) if str(i) == str(source.sheet)]
        if len(found) != 1:
            raise ValueError(f"pass sheet= one of {listed(sheets)}" if found or source.sheet else "no data")
        account.say(f"sheet: {found[0]}")
        return _delimited(_as_text(pd.read_excel(book, found[0], dtype=object, **_CELLS), source), account)


def _sections(text: str) -> tuple[str, dict[int, list[str]]]:
    """What stands before `@data`, and the values of each row after it, by the row's number."""
    head, *body = re.split(r"(?im)^[ \t]*@data\b", text, maxsplit=1)
    if not body:
        raise ValueError("there is no @data line")
    rows = enumerate(map(_tokens, body[0].split("\n")), head.count("\n") + 1)
    return head, {i: row for i, row in rows if row}


def _tokens(line: str) -> list[str]:
    """A line as Weka splits it. SciPy's reader refuses strings, weights and comments after a row."""
    found = re.findall(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""", line)
    return [re.sub(r"\\(.)", r"\1", t[1:-1]) if t[0] in "'\"" else t for t in found if t[0] != "%"]


def _of_rows(rows: dict[int, list[str]], names: list[str], labelled: bool, **fields: Any) -> Table:
    if odd := [i for i, row in rows.items() if len(row) != len(names)]:
        raise ValueError(f"row {odd[0]} has {len(rows[odd[0]])} values, but there are {len(names)} columns")
    frame = pd.DataFrame(list(rows.values()), list(rows), range(1, len(names) + 1))
    return _table(frame, names, label=len(names) - 1 if labelled else None, **fields)


def _arff(source: Source, account: Account) -> Table:
    head, rows = _sections(source.open().read())
    attributes = [_tokens(line) for line in re.findall(r"(?im)^\s*@attribute\s(.*)", head)]
    if any(row[0] == "{" for row in rows.values()) or "relational" in (own[1].lower() for own in attributes):
        raise ValueError("sparse and relational ARFF cannot be read; save the data as LIBSVM or plain ARFF")
    declared = {k: own[2:-1] for k, own in enumerate(attributes) if own[1] == "{"}
    weights = np.ones(len(rows))
    for place, (i, row) in enumerate(rows.items()):
        if row[-3::2] == ["{", "}"]:
            weights[place], row[-3:] = float(row[-2]), []
        if stray := [cell for k, cell in enumerate(row) if k in declared and cell not in (*declared[k], "?")]:
            raise ValueError(f"row {i} holds {stray[0]!r}, which its attribute does not declare")
    names, nominal = [own[0] for own in attributes], frozenset(k + 1 for k in declared)
    return _of_rows(rows, names, len(names) - 1 in declared, weights=weights, nominal=nominal)


def _ts(source: Source, account: Account) -> Table:
    head, rows = _sections(re.sub(r"(?m)^[ \t]*#.*", "", source.open().read()).replace(":", " : "))
    labelled, first = bool(re.search(r"(?i)@(class|target)label\s+true", head)), next(iter(rows.values()), [])
    if first.count(":") > labelled or re.search(r"(?i)@(timestamps\s+true|equallength\s+false)", head):
        raise ValueError("only univariate series of equal length, without time stamps, can be read")
    rows = {i: [cell for cell in row if cell != ":"] for i, row in rows.items()}
    return _of_rows(rows, [""] * (len(first) - labelled), labelled)


def _libsvm(source: Source, account: Account) -> Arrays:
    from sklearn.datasets import load_svmlight_file

    text = re.sub(r"#.*| 0:\?", "", source.open().read())  # `0:?` opens a precomputed kernel's test row
    try:
        X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:  # scikit-learn does not say where
        for row, line in enumerate(text.split("\n"), 1):
            indices = list(map(int, re.findall(r"\s(\d+):", line)))
            well_formed = re.fullmatch(rf"(?i)\s*({_NUMBER}(\s+(\d+|qid):{_NUMBER})*)?\s*", line)
            if not well_formed or indices != sorted(set(indices)):
                raise ValueError(f"row {row} is not `label index:value …` with rising indices") from error
        raise
    X, others = sparse.csr_array(X), {"label": y if np.modf(y)[0].any() else y.astype(np.int64)}
    if queries := re.findall(r"qid:(\d+)", text):
        others["qid"] = np.array(queries, np.int64)
    if serials := source.like.get("serials") if source.like else _serials(X):
        account.say("index 0: the row's serial number in a precomputed kernel")
        account.layout["serials"] = account.layout["features"] = list(serials)
        return Arrays(X[:, 1:], others)
    # A file counted from 0 gets its indices as names, which tell the same where there is no layout.
    base = account.layout["base"] = source.like.get("base", int("0" not in source.wanted and X.indices.all()))
    if base and not X.indices.all():
        raise ValueError("the index 0 occurs, but the training file's indices are counted from 1")
    account.say(f"indices: counted from {base}")
    return Arrays(X[:, base:], others, None if base else list(map(str, range(X.shape[1]))))


def _serials(X: Matrix) -> list[int]:
    """In a precomputed kernel, index 0 names each row's own column. Those columns, counted from 0, or none."""
    serials = X[:, [0]].toarray().ravel()
    if not 1 < len(serials) == len(np.intersect1d(serials, range(1, X.shape[1]))):
        return []
    K = X[:, serials.astype(int)]
    return [int(k) - 1 for k in serials] if abs(K - K.T).max() < _ROUNDING * abs(K).max() else []


def _npz(source: Source, account: Account) -> Arrays:
    with np.lib.npyio.NpzFile(io.BytesIO(source.content), allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive):
            return Arrays(sparse.csr_array(sparse.load_npz(io.BytesIO(source.content))), {})
        arrays = dict(archive)
    found = [key for key in arrays if key.lower() == "x"] or [key for key in arrays if arrays[key].ndim == 2]
    if len(found) != 1:
        raise ValueError(f"the features must be the array X, but the arrays are {listed(arrays)}")
    names = arrays.pop("feature_names", None)
    return Arrays(arrays.pop(found[0]), arrays, None if names is None else list(map(str, names)))
