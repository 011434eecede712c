"""Rows, their labels and their weights, checked once."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from novikov_opt.data.sample import Sample, checked_weights, frozen, one_each
from novikov_opt.numerics.arrays import (
    Array,
    Index,
    Matrix,
    as_matrix,
    checksum,
    column_range,
    survey,
)

_ABOUT_X = ("X", "feature_names", "positions", "groups")
_SAMPLE = 1021
_POSITION = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?(?:[eE][+-]\d+)?)(\D*|\s*cm.*)")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Dataset(Sample):
    """Rows `X` with labels `y`.

    The labels and weights are copied. A float64 array or CSR matrix `X` is shared, not copied, and never
    changed. If you change it yourself, make a new data set: `solve` refuses one whose `X` has changed.

    Args:
        X: An array, a SciPy sparse matrix or a data frame, one row an object.
        y: One label a row, of any sortable kind. A regression takes numbers, and a one-class model none.
        weights: One weight ≥ 0 a row. A weight of 2 means the same as the row given twice.
        feature_names: One name a column; a data frame's own by default.
        positions: Where each feature lies on an axis, such as its wavelength. By default they are read
            from names that differ only in a number: `850`, `X3999.64`, `900 nm`.
        groups: One group a row, such as the specimen. Validation keeps a group in one fold.

    Examples:
        >>> data = no.Dataset([[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]], ["no", "yes", "yes"])
        >>> data.signs.tolist(), len(data.take([0, 1]))
        ([-1.0, 1.0, 1.0], 2)
    """

    X: Matrix
    y: Array
    weights: Array
    feature_names: tuple[str, ...] | None
    positions: Array | None
    groups: Array | None
    low: Array  # no value of a column is under `low` or over `high`
    high: Array
    labelled: bool
    marks: _Marks

    def __init__(
        self,
        X: Matrix,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        feature_names: Iterable[object] | None = None,
        positions: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> None:
        names = getattr(X, "columns", None) if feature_names is None else feature_names
        matrix = as_matrix(X)
        rows, columns = matrix.shape
        low, high, bits = survey(matrix)
        if names is not None:
            one_each(texts := list(map(str, names)), columns, "feature_names", "columns")
        if positions is not None:
            positions = one_each(positions, columns, "positions", "columns").astype(float)
            if not np.isfinite(positions).all():
                raise ValueError("positions must be finite numbers")
        elif names is not None:
            positions = positions_in(texts)
        self._label(rows, y, weights, groups)
        vars(self).update(
            X=matrix,
            marks=_Marks(bits, _sample_mark(matrix)),
            feature_names=None if names is None else tuple(texts),
            positions=positions,
            low=low,
            high=high,
        )

    def has_changed(self, thorough: bool = True) -> bool:
        """Whether X was changed in place. Unless `thorough`, only a sample of it is looked at."""
        return _sample_mark(self.X) != self.marks.sample or (
            thorough and checksum(self.X) != self.marks.whole
        )

    def require_unchanged(self) -> None:
        """Refuse an X that was changed in place, as what is known of it would no longer hold.

        The first solve looks at a sample of it, and later ones at all of it.
        """
        used, self.marks.used = self.marks.used, True
        if self.has_changed(thorough=used):
            raise ValueError("X was changed in place after its Dataset was made; make a new Dataset(X, y)")

    @cached_property
    def reach(self) -> Array:
        """The largest magnitude in each column."""
        return np.maximum(-self.low, self.high)

    @cached_property
    def extent(self) -> tuple[Array, Array]:
        """The least and the greatest of each column, over the rows that have weight."""
        return (self.low, self.high) if self.weights.all() else column_range(self.X[self.weights > 0])

    def far_centre(self) -> Array:
        """The middle of each column that lies far from zero, and 0 for the others. To subtract it is exact."""
        low, high = self.extent
        middle = (low + high) / 2
        return np.where(np.abs(middle) > 8 * (high - low), middle, 0.0)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The feature names, or `x0`, `x1`, … where there are none."""
        return self.feature_names or tuple(f"x{i}" for i in range(self.X.shape[1]))

    def rows(self, index: Index) -> Matrix:
        return self.X[index]

    def comparable(self) -> Matrix:
        return self.X

    def replace(self, **changes: Any) -> Dataset:
        """A data set with some of the constructor's arguments changed."""
        labels = {"y": self.y if self.labelled else None, "weights": self.weights}
        if changes.keys() == {"weights"} and changes["weights"] is not None:  # the labels need no second look
            weights = checked_weights(changes["weights"], len(self))
            known = (*_ABOUT_X, "low", "high", "marks", "y", "labelled", "classes", "codes")
            vars(checked := object.__new__(Dataset)).update(
                {k: v for k, v in vars(self).items() if k in known}, weights=weights
            )
            return checked
        if changes and changes.keys() <= {"y", "weights"}:  # X needs no second pass
            checked = Dataset(np.zeros((len(self), 1)), **labels | changes)
            vars(checked).update({name: getattr(self, name) for name in (*_ABOUT_X, "low", "high", "marks")})
            return checked
        changed = Dataset(**{name: getattr(self, name) for name in _ABOUT_X} | labels | changes)
        if not changes.keys() & {"y", "weights"}:
            vars(changed).update(
                {name: vars(self)[name] for name in ("classes", "signs") if name in vars(self)}
            )
        return changed

    def with_classes(self, classes: Array) -> Dataset:
        """The same rows as a problem between these two classes, of which one may have no row."""
        same = self.replace(y=self.y)
        object.__setattr__(same, "classes", classes)
        object.__setattr__(same, "signs", frozen(np.where(self.y == classes[1], 1.0, -1.0)))
        return same

    def __repr__(self) -> str:
        kind = ", sparse" if sparse.issparse(self.X) else ""
        measured = self.y.dtype.kind == "f" and (self.y % 1).any()
        labels = (
            "numeric targets"
            if measured
            else f"{len(self.classes)} classes"
            if self.labelled
            else "no labels"
        )
        return f"Dataset({len(self)} rows × {self.X.shape[1]} features{kind}, {labels})"


def by_name(X: Any, names: tuple[str, ...] | None) -> Any:
    """A data frame's columns in the order of `names`, and anything else as it is."""
    if not names or not hasattr(X, "columns") or (given := tuple(map(str, X.columns))) == names:
        return X
    place = {name: k for k, name in enumerate(given)}
    if missing := [name for name in names if name not in place]:
        raise ValueError(f"X has no column {missing[0]!r}; {len(missing)} of the features are missing")
    if len(place) < len(given) or len(set(names)) < len(names):
        raise ValueError("columns cannot be matched by name, as a name repeats")
    return X[[X.columns[place[name]] for name in names]]


def column_groups(groups: Sequence[Sequence[int | str]], data: Dataset) -> list[Array]:
    """Groups of column numbers or names, as arrays of numbers."""
    if not len(groups) or any(np.ndim(group) != 1 or not len(group) for group in groups):
        raise ValueError("columns come in lists that are not empty, and groups as in [[0, 1], [2, 3, 4]]")
    if any(isinstance(column, bool | np.bool_) for group in groups for column in group):
        raise ValueError("columns are given by number or name; for a mask, pass np.flatnonzero(mask)")
    numbers: dict[int | str, int] = {name: i for i, name in enumerate(data.names)}
    numbers |= {i: i for i in range(data.X.shape[1])}
    try:
        return [np.array([numbers[column] for column in group]) for group in groups]
    except KeyError as error:
        raise ValueError(f"the data has no column {error} among its {data.X.shape[1]}") from None


def positions_in(names: Sequence[str]) -> Array | None:
    """The numbers in names that differ only by a number, or None."""
    matches = [match for name in names if (match := _POSITION.fullmatch(name.strip()))]
    if len(matches) < len(names) or len({(match[1], match[3]) for match in matches}) > 1:
        return None
    positions = np.array([float(match[2].replace(",", ".")) for match in matches])
    return positions if len(np.unique(positions)) == len(names) else None


@dataclass
class _Marks:
    """Checksums of X, and whether a solve has used it yet. Data sets that share X share these."""

    whole: int
    sample: int
    used: bool = False


def _sample_mark(X: Matrix) -> int:
    """A checksum of evenly spaced values, which also changes when they are put in another order."""
    values = X.data if sparse.issparse(X) else X.reshape(-1)
    return zlib.crc32(values[:: len(values) // _SAMPLE | 1].tobytes())
