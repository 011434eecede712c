"""Fitted steps that take a table's cells, which may be text or missing, as plain values."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from novikov_opt.estimators.tables import spelt_as
from novikov_opt.numerics.arrays import Array, Matrix, as_matrix, checked_matrix, dense

type Cells = Any  # a data frame, or a matrix of any type
type Step = Callable[[Cells], Cells]


class OnCells:
    """A step that is given the rows as they come. Every other step is given finite numbers."""


def through(steps: Sequence[Step], X: Cells) -> Cells:
    for step in steps:
        X = step(X if isinstance(step, OnCells) else checked_matrix(X))
    return X


@dataclass(frozen=True, eq=False)
class Fill(OnCells):
    """Each cell that is `gap` becomes its column's entry of `values`.

    The result has the columns that are `kept`, and then for each that is `flagged` a column that marks its gaps.
    """

    gap: object
    values: Array
    kept: Array
    flagged: Array

    @staticmethod
    def by(values: Array) -> Fill:
        return Fill(np.nan, values, np.arange(len(values)), np.empty(0, int))

    def __call__(self, X: Cells) -> Cells:
        from pandas import isna

        if sparse.issparse(X) and not len(self.flagged) and self.gap != self.gap:
            X = as_matrix(X).copy()
            X.data = np.where(np.isnan(X.data), self.values[X.indices], X.data)
            return X[:, self.kept]
        cells = np.asarray(
            dense(X) if sparse.issparse(X) else X, object if self.values.dtype == object else None
        )
        if self.gap is None or self.gap != self.gap:
            is_none = np.frompyfunc(lambda cell: cell is None, 1, 1)
            # Among text, scikit-learn tells None from NaN.
            gaps = isna(cells) & (self.values.dtype != object or is_none(cells) == (self.gap is None))
        else:
            gaps = cells == self.gap
        return np.hstack([np.where(gaps, self.values, cells)[:, self.kept], gaps[:, self.flagged]])


@dataclass(frozen=True, eq=False)
class Respell(OnCells):
    """Each cell as its column's `known` spelling of it."""

    known: Sequence[Sequence[str]]

    def __call__(self, X: Cells) -> Cells:
        return spelt_as(self.known, np.asarray(dense(X) if sparse.issparse(X) else X, object))


@dataclass(frozen=True, eq=False)
class Lookup(OnCells):
    """The sum, over the columns, of the row of its table that each cell's category picks.

    A table has a row for each of its column's `categories`. If it has one more, that is for any other cell.
    """

    categories: Sequence[Array]
    tables: Sequence[Matrix]
    is_sparse: bool

    @staticmethod
    def of(encoder: BaseEstimator, widths: Sequence[int]) -> Lookup:
        """By asking a fitted encoder for each category in turn, so that all its options are kept."""
        import pandas as pd

        categories, tables, ends = encoder.categories_, [], np.cumsum(widths)

        def encoded(column: int, values: Array) -> Matrix:
            """The rows for these values, with zeros where the other columns are encoded."""
            frame = pd.DataFrame()
            for k, own in enumerate(categories):
                cells = values if k == column else own[[0] * len(values)]
                frame[k] = pd.Series(cells, dtype=object if own.dtype.kind == "U" else own.dtype)
            frame.columns = getattr(encoder, "feature_names_in_", frame.columns)
            with warnings.catch_warnings(action="ignore"):  # of the unseen category
                table = encoder.transform(frame)
            first = ends[column] - widths[column]
            whole = sparse.csr_array(table if sparse.issparse(table) else np.asarray(table), dtype=float)
            part = whole[:, first : ends[column]]
            return sparse.csr_array((part.data, part.indices + first, part.indptr), table.shape)

        for column, own in enumerate(categories):
            if own.dtype.kind in "iuf":
                unseen = np.array([np.nanmax(own, initial=0) + 1], own.dtype)
            else:
                unseen = np.array(["".join(map(str, own)) + "?"], object)
            try:
                tables.append(encoded(column, np.append(own, unseen)))
            except TypeError, ValueError:  # it takes no other category
                tables.append(encoded(column, own))
        is_sparse = getattr(encoder, "sparse_output", False)
        return Lookup([own.astype(object) for own in categories], tables, is_sparse)

    def __call__(self, X: Cells) -> Cells:
        from pandas import Index

        cells, parts = np.asarray(dense(X) if sparse.issparse(X) else X, object), []
        for column, categories, table in zip(cells.T, self.categories, self.tables, strict=True):
            places = Index(categories, object).get_indexer(Index(column, object))
            if places.min() < 0 and table.shape[0] == len(categories):
                raise ValueError(
                    f"row {places.argmin()} (counted from 0) has the unseen category {column[places.argmin()]!r}"
                )
            parts.append(table[places])
        return sum(parts) if self.is_sparse else dense(sum(parts))


@dataclass(frozen=True, eq=False)
class Branches(OnCells):
    """Each branch takes its `columns` through its `steps`. The results stand side by side."""

    columns: Sequence[Array]
    steps: Sequence[Sequence[Step]]
    is_sparse: bool

    def __call__(self, X: Cells) -> Cells:
        parts = [
            through(steps, X.iloc[:, columns] if hasattr(X, "iloc") else X[:, columns])
            for columns, steps in zip(self.columns, self.steps, strict=True)
        ]
        if self.is_sparse:
            return sparse.hstack([sparse.csr_array(as_matrix(part)) for part in parts], "csr")
        return np.hstack([dense(part) if sparse.issparse(part) else np.asarray(part) for part in parts])


def categories_of(steps: Sequence[Step], columns: Array) -> dict[int, Sequence[object]]:
    """Which of the `columns` that these steps are given should hold text, and the categories that each had."""
    for step in steps:
        if isinstance(step, Branches):
            branches = zip(step.steps, step.columns, strict=True)
            return {
                k: known
                for own, places in branches
                for k, known in categories_of(own, columns[places]).items()
            }
        if isinstance(step, Respell | Lookup):
            pairs = zip(
                columns.tolist(), step.known if isinstance(step, Respell) else step.categories, strict=False
            )
            return {k: list(own) for k, own in pairs if any(isinstance(category, str) for category in own)}
        if not isinstance(step, Fill):
            break
        columns = columns[step.kept]
    return {}


def sample_row(steps: Sequence[Step], count: int) -> Array:
    """One row of cells that these steps take."""
    row = np.zeros((1, count), object)
    for step in steps:
        if isinstance(step, Branches):
            for own, places in reversed([*zip(step.steps, step.columns, strict=True)]):
                row[:, places] = np.where((part := sample_row(own, len(places))) != 0, part, row[:, places])
        elif isinstance(step, Lookup):
            row[0, : len(step.categories)] = [own[0] for own in step.categories][:count]
        if not isinstance(step, Fill | Respell):
            break
    return row
