"""A study's finished runs in one SQLite file, which holds no pickle and no training data."""

import io
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from novikov_opt.composite.statement import Statement
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.solution import Seconds, Solution, Step
from novikov_opt.optimality.certificate import Certificate, Status
from novikov_opt.studies.rows import Problem, Row

APPLICATION, VERSION = int.from_bytes(b"NVKs"), 1
_WAIT = 30.0  # seconds for another process to finish its write
_VECTORS = ("coef", "intercept", "rho", "free", "multipliers", "shares", "relevance", "partition")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS problems (key TEXT PRIMARY KEY, about TEXT NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS runs (
    problem TEXT NOT NULL, form TEXT NOT NULL, entrant TEXT NOT NULL, tol REAL NOT NULL, seed INTEGER NOT NULL,
    about TEXT NOT NULL, point BLOB NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (problem, form, entrant, tol, seed)
);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Entrant(NamedTuple):
    """A solver under a study's limits. `key` is the fingerprint of both."""

    key: str
    name: str
    settings: Mapping[str, str]


class Kept(NamedTuple):
    """A row, with the fingerprint of its problem and with who ran."""

    problem: str
    entrant: Entrant
    row: Row

    @property
    def key(self) -> tuple[str, str, str, float, int]:
        """What a store holds one row for."""
        row = self.row
        return (
            self.problem,
            row.form,
            self.entrant.key,
            float(row.tol),
            -1 if row.seed is None else int(row.seed),
        )


class Store:
    """An open store. Each write is a transaction of its own, so that a killed process loses no finished run."""

    def __init__(self, path: str | PathLike[str], create: bool = False) -> None:
        self.path = Path(path)
        # A missing file or folder is named by the system's own error.
        with open(path, "ab" if create else "rb"):
            pass
        with self._refusing():
            self._base = sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=rw", timeout=_WAIT, uri=True)
        try:
            with self._refusing():
                self._open(create)
        except BaseException:
            self._base.close()
            raise

    def _open(self, create: bool) -> None:
        def ask(pragma: str) -> Any:
            return self._base.execute(f"PRAGMA {pragma}").fetchone()[0]

        if create and not ask("page_count") and not os.path.getsize(self.path):
            self._base.executescript(_SCHEMA)
        if ask("application_id") != APPLICATION:
            raise ValueError(f"{self.path} is not a study's store")
        if (found := ask("user_version")) > VERSION:
            raise ValueError(
                f"{self.path} has format version {found}, and this novikov-opt reads only up to {VERSION}; upgrade it"
            )
        if ask("integrity_check") != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's own check")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_IOERR", "SQLITE_CANTOPEN")
            ):
                raise OSError(f"{self.path}: {error}") from error
            raise ValueError(f"{self.path} is damaged, or is not a study's store ({error})") from error

    def _write(self, statement: str, *cells: object) -> None:
        with self._refusing(), self._base:
            self._base.execute(f"{statement} VALUES ({'?, ' * len(cells)}?)", (*cells, _checksum(cells)))

    def _read(self, table: str) -> list[list[Any]]:
        with self._refusing():
            found = self._base.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall()
            if any(_checksum(cells[:-1]) != cells[-1] for cells in found):
                raise sqlite3.DatabaseError("a row does not match its checksum")
        return [cells[:-1] for cells in found]

    def add_problems(self, problems: Mapping[str, tuple[str, Problem]]) -> None:
        """Each under its latest name, and with any form that it had before."""
        known = self.problems()
        for key, (name, problem) in problems.items():
            about = {"name": name, **asdict(known.get(key, (name, problem))[1].joined(problem))}
            self._write("INSERT OR REPLACE INTO problems", key, _json(about))

    def problems(self) -> dict[str, tuple[str, Problem]]:
        """The name of each, and what is known of it, by its fingerprint."""
        found = {}
        for key, text in self._read("problems"):
            about = json.loads(text)
            statements = {form: Statement(**own) for form, own in about["statements"].items()}
            found[key] = about["name"], Problem(statements, about["maximises"], about["is_regression"])
        return found

    def add(self, kept: Kept) -> None:
        (_, entrant, row), point = kept, io.BytesIO()
        about: dict[str, Any] = {part.name: getattr(row, part.name) for part in fields(row)} | {
            "solver": entrant.name
        }
        if solution := row.solution:
            about["solution"] = {
                part.name: getattr(solution, part.name) for part in fields(Solution) if part.name != "point"
            }
            about["solution"]["certificate"] = vars(solution.certificate)
            vectors = {
                name: np.asarray(own)
                for name in _VECTORS
                if (own := getattr(solution.point, name)) is not None
            }
            np.savez(point, **vectors)  # type: ignore[arg-type]
        self._write(
            "INSERT OR IGNORE INTO runs",
            *kept.key,
            _json({"row": about, "settings": entrant.settings}),
            point.getvalue(),
        )

    def forget(self, kept: Kept) -> None:
        with self._refusing(), self._base:
            self._base.execute(
                "DELETE FROM runs WHERE (problem, form, entrant, tol, seed) = (?, ?, ?, ?, ?)", kept.key
            )

    def runs(self) -> list[Kept]:
        """In the order in which they were finished."""
        found = []
        for problem, _, key, _, _, text, point in self._read("runs"):
            about = json.loads(text)
            row = about["row"] | {"reference": tuple(about["row"]["reference"])}
            row["solution"] = row["solution"] and _solution(row["solution"], point)
            found.append(Kept(problem, Entrant(key, row["solver"], about["settings"]), Row(**row)))
        return found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._base.close()


def _checksum(cells: tuple[object, ...]) -> int:
    return zlib.crc32(b"\0".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells))


def _json(value: object) -> str:
    """What a solver reports may be anything. Of that, only numbers, text, lists and dicts are kept."""

    def plain(part: object) -> object:
        return (
            part.tolist()
            if isinstance(part, np.ndarray | np.generic)
            else dict(part)
            if isinstance(part, Mapping)
            else None
        )

    return json.dumps(value, default=plain, skipkeys=True)


def _solution(parts: dict[str, Any], point: bytes) -> Solution:
    with np.load(io.BytesIO(point), allow_pickle=False) as archive:
        vectors = {name: own if own.ndim else own.item() for name, own in archive.items()}
    rebuilt: dict[str, Any] = {
        "certificate": Certificate(
            **parts["certificate"] | {"status": Status(parts["certificate"]["status"])}
        ),
        "point": Candidate(**vectors),
        "routes": tuple(parts["routes"]),
        "history": tuple(Step(*step) for step in parts["history"]),
        "seconds": Seconds(*parts["seconds"]),
    }
    return Solution(**parts | rebuilt)
