"""Labelled rows that are not yet all numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from novikov_opt.data.dataset import positions_in
from novikov_opt.data.sample import Sample
from novikov_opt.numerics.arrays import Array, Index

if TYPE_CHECKING:
    from pandas import DataFrame


class Records(Sample):
    """A data frame with categories or missing values, and its labels.

    No model takes it. `validate` and `tune` do, for a pipeline whose first steps turn it into numbers.

    Args:
        X: A data frame, one row an object.
        y: One label a row.
        weights: One weight ≥ 0 a row.
        groups: One group a row. Validation keeps a group in one fold.

    Examples:
        >>> import pandas as pd
        >>> no.Records(pd.DataFrame({"colour": ["red", "blue"], "age": [31, None]}), ["no", "yes"])
        Records(2 rows × 2 columns)
    """

    def __init__(
        self,
        X: DataFrame,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> None:
        if not hasattr(X, "iloc") or X.ndim != 2 or X.empty:
            raise TypeError(
                "Records takes a pandas data frame with rows and columns; for numbers, use Dataset"
            )
        self._label(len(X), y, weights, groups)
        is_named = all(isinstance(name, str) for name in X.columns)
        self.X, self.feature_names = X, tuple(X.columns) if is_named else None
        self.positions = positions_in(self.feature_names) if self.feature_names else None

    def rows(self, index: Index) -> DataFrame:
        return self.X.iloc[index]

    def comparable(self) -> Array:
        return np.column_stack([column.factorize()[0] for _, column in self.X.items()])

    def replace(self, **changes: Any) -> Records:
        given = {"X": self.X, "y": self.y if self.labelled else None, "weights": self.weights}
        return Records(**given | {"groups": self.groups} | changes)

    def __repr__(self) -> str:
        return "Records({} rows × {} columns)".format(*self.X.shape)
