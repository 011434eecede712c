"""The labels, weights and groups of some rows, whatever the rows hold."""

from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from novikov_opt.numerics.arrays import Array, Index, Matrix, column_range


class Sample(ABC):
    """What a `Dataset` and `Records` share, which is all that validation needs."""

    X: Matrix
    y: Array
    weights: Array
    groups: Array | None
    labelled: bool
    feature_names: tuple[str, ...] | None
    positions: Array | None

    def _label(
        self, rows: int, y: ArrayLike | None, weights: ArrayLike | None, groups: ArrayLike | None
    ) -> None:
        vars(self).update(
            y=frozen(np.ones(rows, int) if y is None else _labels(one_each(y, rows, "y")).copy()),
            weights=checked_weights(weights, rows),
            labelled=y is not None,
            groups=None if groups is None else one_each(groups, rows, "groups"),
        )

    @abstractmethod
    def rows(self, index: Index) -> Matrix:
        """Some rows of X."""

    @abstractmethod
    def comparable(self) -> Matrix:
        """A matrix of numbers, whose cells are equal where those of X are."""

    @abstractmethod
    def replace(self, **changes: Any) -> Self:
        """A copy with some of the constructor's arguments changed."""

    def take(self, rows: ArrayLike | slice) -> Self:
        """The sample of some rows, given as indices or as a mask."""
        rows = rows if isinstance(rows, slice) else np.arange(len(self))[cast(Array, rows)]
        groups = None if self.groups is None else self.groups[rows]
        y = self.y[rows] if self.labelled else None
        return self.replace(X=self.rows(rows), y=y, weights=self.weights[rows], groups=groups)

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def classes(self) -> Array:
        """The distinct labels, sorted. Of two, the last is the positive class."""
        y = self.y
        if y.dtype.kind in "biuf":  # two classes need no sort
            first, last = y.min(), y.max()
            if first != last and np.count_nonzero(y == first) + np.count_nonzero(y == last) == len(y):
                return np.array([first, last])
        try:
            return np.array(sorted(set(y)), dtype=object) if y.dtype == object else np.unique(y)
        except TypeError:
            raise ValueError("y mixes labels that cannot be sorted, such as text and numbers") from None

    @cached_property
    def codes(self) -> Array:
        """Each row's place in `classes`."""
        return np.searchsorted(self.classes, self.y)

    @cached_property
    def signs(self) -> Array:
        """+1 for each row of the positive class, −1 for the others."""
        labels = self.classes.tolist()
        if not self.labelled:
            raise ValueError("this model needs labels; give them as Dataset(X, y)")
        if len(labels) == 1:
            raise ValueError(f"a model needs two classes, but y holds only one class, {labels[0]!r}")
        if len(labels) > 2:
            raise ValueError(
                f"a model takes two classes, but y holds {len(labels)}; "
                "pick two, or use a classifier from novikov_opt.estimators"
            )
        is_positive = self.y == self.classes[1]
        if not self.weights.all():
            for label, members in zip(labels, (~is_positive, is_positive), strict=True):
                if not self.weights[members].any():
                    raise ValueError(f"every row of class {label!r} has weight zero")
        return frozen(2.0 * is_positive - 1.0)

    @cached_property
    def targets(self) -> Array:
        """The labels as numbers, for a regression."""
        if not self.labelled:
            raise ValueError("a regression needs targets; give them as Dataset(X, y)")
        if self.y.dtype.kind not in "biuf" and not all(isinstance(label, Real) for label in self.y):
            raise ValueError(f"a regression needs numbers in y, and y holds {self.y.tolist()[0]!r}")
        targets = self.y.astype(float)
        column_range(targets[:, None], "y")
        return frozen(targets)

    @cached_property
    def live(self) -> Index:
        """The rows whose weight is not zero."""
        return slice(None) if self.weights.all() else np.flatnonzero(self.weights)


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def one_each(values: ArrayLike, count: int, name: str, of: str = "rows") -> Array:
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be a flat list, not of shape {array.shape}")
    if len(array) != count:
        raise ValueError(f"X has {count} {of}, but {name} has {len(array)} entries")
    return array


def _labels(y: Array) -> Array:
    if y.dtype.kind in "fO":
        if y.dtype == object:
            from pandas import isna
        missing = isna(y) if y.dtype == object else np.isnan(y)
        if missing.any():
            raise ValueError(f"y has a missing label (NaN) at row {missing.argmax()} (counted from 0)")
    return y


def checked_weights(values: ArrayLike | None, rows: int) -> Array:
    if values is None:
        return frozen(np.ones(rows))
    weights = one_each(values, rows, "weights").astype(float)
    bad = ~(np.isfinite(weights) & (weights >= 0))
    if bad.any():
        row = bad.argmax()
        raise ValueError(f"row {row} has weight {weights[row]}; a weight must be finite and not negative")
    if not weights.any():
        raise ValueError("every weight is zero")
    return frozen(weights)
