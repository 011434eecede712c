"""From a table with categories and gaps to numbers, by scikit-learn's own steps."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from novikov_opt.data.cells import as_categories
from novikov_opt.numerics.arrays import Array

if TYPE_CHECKING:
    from pandas import DataFrame

_SPARSE_UNDER = 0.1  # the share of nonzero values under which an encoded table is kept sparse


class Spelling(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Writes each category as the training rows did, whatever its letter case, spaces or way to write a number.

    Cells that are missing become the category "(missing)".

    Attributes:
        known_: The spellings of each column.

    Examples:
        >>> no.estimators.Spelling().fit([["Red"], ["Blue"]]).transform([[" RED"], [None]]).tolist()
        [['Red'], ['(missing)']]
    """

    def fit(self, X: Any, y: object = None) -> Self:
        """Note the spellings."""
        cells = validate_data(self, X, dtype=object, ensure_all_finite=False)
        self.known_ = [sorted(set(as_categories(column))) for column in cells.T]
        return self

    def transform(self, X: Any) -> Array:
        """The cells as text."""
        check_is_fitted(self)
        return spelt_as(
            self.known_, validate_data(self, X, reset=False, dtype=object, ensure_all_finite=False)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def spelt_as(known: Sequence[Sequence[str]], cells: Array) -> Array:
    return np.column_stack([as_categories(column, own) for column, own in zip(cells.T, known, strict=True)])


def median_filler() -> SimpleImputer:
    """A column that has no value at all is kept, as zeros, so that every fold has the same columns."""
    return SimpleImputer(strategy="median", keep_empty_features=True)


def table_encoder(scaler: BaseEstimator | str = StandardScaler()) -> ColumnTransformer:
    """The first step of a pipeline for a data frame, as `novikov-opt fit` makes it.

    A column of numbers has its gaps filled with its median, and is scaled. Any other column becomes one column of
    0 and 1 for each of its categories. A missing category is a category, and an unseen one is all zeros.

    Args:
        scaler: For the numbers, or "passthrough" for none.

    Returns:
        A `ColumnTransformer`, not yet fitted.

    Examples:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"age": [20, None, 40], "colour": ["red", "blue", "red"]})
        >>> no.estimators.table_encoder("passthrough").fit_transform(table).tolist()
        [[20.0, 0.0, 1.0], [30.0, 1.0, 0.0], [40.0, 0.0, 1.0]]
    """
    numbers = Pipeline([("fill", median_filler()), ("scale", scaler)])
    categories = Pipeline([("spell", Spelling()), ("encode", OneHotEncoder(handle_unknown="ignore"))])
    parts = [
        ("numbers", numbers, partial(_columns, numeric=True)),
        ("categories", categories, partial(_columns, numeric=False)),
    ]
    return ColumnTransformer(parts, sparse_threshold=_SPARSE_UNDER)


def encoded_names(encoder: ColumnTransformer) -> list[str]:
    """Those of a fitted `table_encoder`'s columns, such as "age" and "colour_red"."""
    return [name.partition("__")[2] for name in encoder.get_feature_names_out()]


def _columns(frame: DataFrame, numeric: bool) -> list[int]:
    if not hasattr(frame, "dtypes"):
        raise TypeError(
            "table_encoder() takes a data frame, whose columns' types tell numbers from categories"
        )
    return [k for k, kind in enumerate(frame.dtypes) if (kind.kind in "iuf") == numeric]
