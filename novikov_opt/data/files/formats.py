"""One reader a format. Libraries parse; these choose their options."""

import bz2
import gzip
import io
import lzma
import re
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from novikov_opt.data.files import layout
from novikov_opt.data.files.table import Account, Table, listed, whole
from novikov_opt.numerics.arrays import Array, Matrix

FORMATS = ("delimited", "xlsx", "libsvm", "arff", "ts", "npz")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD = 60  # rows that settle the layout
_LIBSVM_ROW = re.compile(r"\s*([-+]?[\d.]+(e[-+]?\d+)?(\s+(\d+|qid):[-+]?[\d.]+(e[-+]?\d+)?)*)?\s*", re.I)


@dataclass(frozen=True)
class Arrays:
    """A file that tells its features from its labels by itself."""

    X: Matrix
    others: dict[str, Array]
    names: list[str] | None = None


@dataclass(frozen=True)
class Source:
    """A file and what the user said of it. `wanted` holds column names that the user expects."""

    path: Path
    encoding: str = "utf-8-sig"
    format: str | None = None
    header: bool | int | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    transposed: bool = False
    wanted: set[str] = field(default_factory=set)

    def open(self) -> Any:
        return _OPENERS.get(self.path.suffix.lower(), open)(self.path, "rt", encoding=self.encoding)

    def head(self) -> list[str]:
        with self.open() as text:
            return list(islice(text, _HEAD + abs(self.header or 0)))

    def read(self, account: Account) -> Table | Arrays:
        kind = (self.format or self._kind()).lower()
        if kind not in FORMATS:
            raise ValueError(f"format {kind!r} cannot be read; use one of {listed(FORMATS)}")
        if self.transposed and kind not in ("delimited", "xlsx"):
            raise ValueError(f"samples cannot stand in columns in the {kind} format")
        account.say(f"format: {kind}")
        readers = (_delimited, _xlsx, _libsvm, _arff, _ts, _npz)
        return readers[FORMATS.index(kind)](self, account)

    def _kind(self) -> str:
        name = Path(self.path.stem) if self.path.suffix.lower() in _OPENERS else self.path
        if (suffix := name.suffix[1:].lower()) in (*FORMATS, "xls", "ods", "mat", "npy", "zip", "parquet"):
            return suffix
        pairs = any(
            re.match(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s+(\d+|qid):[^\s:,;]+(\s|$)", line) for line in self.head()
        )
        return "libsvm" if pairs else "delimited"


def _parse(text: Any, skipped: int, width: int, **options: Any) -> Any:
    """The one full parse. Empty lines are kept for now, so that rows keep their numbers."""
    import pandas as pd

    frame = pd.read_csv(
        text,
        names=range(1, width + 1),
        skiprows=skipped,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        **options,
    )
    if not isinstance(frame.index, pd.RangeIndex):  # pandas makes an index of surplus cells
        raise ValueError(f"row {skipped + 1} has more than {width} cells")
    return frame.set_axis(frame.index + skipped + 1)


def _table(frame: Any, names: list[str] | None, **fields: Any) -> Table:
    """The table without its empty rows, and without empty columns that have no name."""
    present = frame.notna().to_numpy()
    if not present.any():
        raise ValueError("there are no samples")
    padded = np.array([*(names or ()), *[""] * frame.shape[1]])[: frame.shape[1]]
    rows, columns = present.any(1), present.any(0) | (padded != "")
    if not (rows.all() and columns.all()):
        frame = frame.loc[rows, columns]
    return Table(frame.infer_objects(), padded[columns].tolist() if names else None, **fields)


def _decimal(source: Source, rows: layout.Rows, account: Account) -> str:
    decimal = source.decimal or layout.choose_decimal(rows)
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    account.say(f"decimal mark: {decimal!r}")
    return decimal


def _grid(cells: Any, source: Source, account: Account) -> Table:
    """A table from all the cells of a sheet, title and header among them."""
    if source.transposed:
        account.say("samples: one a column")
        cells = cells.T
    head = cells.head(_HEAD + abs(source.header or 0)).to_numpy(dtype=object, na_value="")
    rows = [[str(cell).strip() for cell in row] for row in head]
    unit = "column" if source.transposed else "row"
    names, top = layout.find_header(rows, source.header, source.wanted, account, unit)
    decimal = _decimal(source, rows[top:], account)
    return _table(cells.iloc[top:], names, decimal=decimal, transposed=source.transposed)


def _delimited(source: Source, account: Account) -> Table:
    lines = source.head()
    mark = source.separator or layout.choose_separator(lines)
    mark = {"tab": "\t", r"\t": "\t", "space": " "}.get(mark, mark)
    if len(mark) != 1:
        raise ValueError(f"separator must be one character, 'tab' or 'space', not {mark!r}")
    account.say(f"separator: {mark!r}")
    rows, sep = layout.split(lines, mark), r"\s+" if mark == " " else mark
    if source.transposed:
        with source.open() as text:
            return _grid(
                _parse(text, 0, max(map(len, rows), default=1), sep=sep, dtype=object), source, account
            )
    names, top = layout.find_header(rows, source.header, source.wanted, account)
    decimal = _decimal(source, rows[top:], account)
    width = max(layout.usual_width(rows[top:]), len(names or ()))
    for i, row in enumerate(rows[top:], top + 1):
        if any(row[width:]):
            raise ValueError(f"row {i} has {len(row)} cells, but the table has {width} columns")
    with source.open() as text:
        frame = _parse(text, top, max([width, *map(len, rows[top:])]), sep=sep, decimal=decimal)
    is_ucr = names is None and re.search(r"_(TRAIN|TEST)\.(tsv|txt)", source.path.name)
    return _table(frame, names, decimal=decimal, label=0 if is_ucr else None)


def _xlsx(source: Source, account: Account) -> Table:
    import pandas as pd

    with pd.ExcelFile(source.path, engine="openpyxl") as book:
        sheets = list(map(str, book.sheet_names))
        if source.sheet is None:
            found = [name for name in sheets if not pd.read_excel(book, name, header=None, nrows=_HEAD).empty]
        else:
            found = [name for name in sheets if name.casefold() == str(source.sheet).casefold()]
            found = found or [name for i, name in enumerate(sheets, 1) if str(i) == str(source.sheet)]
        if len(found) != 1:
            raise ValueError(
                f"pass sheet= one of {listed(sheets)}" if sheets[1:] or source.sheet else "no data"
            )
        cells = pd.read_excel(
            book, found[0], header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    account.say(f"sheet: {found[0]}")
    return _grid(cells.set_axis(cells.index + 1).set_axis(cells.columns + 1, axis=1), source, account)


def _sections(source: Source, comment: str) -> tuple[str, str, int]:
    """What stands before `@data`, what stands after, and the number of lines before."""
    with source.open() as text:
        parts = re.split(
            r"(?im)^[ \t]*@data\b.*\n", re.sub(rf"(?m)^[ \t]*{comment}.*", "", text.read()), maxsplit=1
        )
    if len(parts) < 2:
        raise ValueError("there is no @data line")
    return parts[0], parts[1], parts[0].count("\n") + 1


def _arff(source: Source, account: Account) -> Table:
    # SciPy's reader loops over rows in Python and refuses string attributes.
    head, body, top = _sections(source, "%")
    attributes = re.findall(r"""(?im)^\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", head)
    if body.lstrip().startswith("{") or any(kind.lower().startswith("relational") for _, kind in attributes):
        raise ValueError("sparse and relational ARFF cannot be read; save the data as LIBSVM or plain ARFF")
    names = [name.strip("'\"") for name, _ in attributes]
    frame = _parse(io.StringIO("\n" * top + body), top, len(names), quotechar="'", escapechar="\\")
    return _table(frame, names, label=len(names) - 1 if attributes[-1][1].startswith("{") else None)


def _ts(source: Source, account: Account) -> Table:
    head, body, top = _sections(source, "[#%]")
    labelled = bool(re.search(r"(?i)@(class|target)label\s+true", head))
    first = body.lstrip().partition("\n")[0]
    if first.count(":") > labelled or re.search(r"(?i)@(timestamps\s+true|equallength\s+false)", head):
        raise ValueError("only univariate series of equal length, without time stamps, can be read")
    width = first.count(",") + 1 + labelled
    table = _table(_parse(io.StringIO("\n" * top + body.replace(":", ",")), top, width), None)
    return replace(table, label=table.width - 1 if labelled else None)


def _libsvm(source: Source, account: Account) -> Arrays:
    from sklearn.datasets import load_svmlight_file

    with source.open() as text:
        content = text.read().encode()
    try:
        X, y = load_svmlight_file(io.BytesIO(content), zero_based=True)
    except (ValueError, OverflowError) as error:  # scikit-learn does not say where
        for row, line in enumerate(content.decode().split("\n"), 1):
            cells = line.partition("#")[0]
            indices = list(map(int, re.findall(r"\s(\d+):", cells)))
            if not _LIBSVM_ROW.fullmatch(cells) or indices != sorted(set(indices)):
                raise ValueError(
                    f"row {row} is not `label index:value …` with rising indices: {error}"
                ) from None
        raise ValueError(str(error)) from None
    # A file counted from 0 gets its indices as names, by which its test file is known to do the same.
    from_zero = "0" in source.wanted or not X.indices.all()
    account.say(f"indices: counted from {0 if from_zero else 1}")
    names = list(map(str, range(X.shape[1]))) if from_zero else None
    return Arrays(sparse.csr_array(X if from_zero else X[:, 1:]), {"label": whole(y)}, names)


def _npz(source: Source, account: Account) -> Arrays:
    with source.path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if "indptr" in archive:
            return Arrays(sparse.csr_array(sparse.load_npz(source.path)), {})
        arrays = dict(archive)
    found = [key for key in arrays if key.lower() == "x"] or [key for key in arrays if arrays[key].ndim == 2]
    if len(found) != 1:
        raise ValueError(f"the features must be the array X, but the arrays are {listed(arrays)}")
    names = arrays.pop("feature_names", None)
    return Arrays(arrays.pop(found[0]), arrays, None if names is None else list(map(str, names)))
