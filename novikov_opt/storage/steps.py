"""Fitted preprocessing as plain numbers, which outlive any version of scikit-learn."""

from collections import UserList
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils import _safe_indexing  # public, despite its name

from novikov_opt.estimators.spectra import SNV, SavitzkyGolay, normal_variate
from novikov_opt.estimators.tables import Spelling
from novikov_opt.numerics.arrays import Array, Matrix, dense
from novikov_opt.storage.tables import Branches, Fill, Lookup, Respell, Step


@dataclass(frozen=True, eq=False)
class Standardise:
    """(x − centre)/scale. Without a centre, sparse rows stay sparse."""

    centre: Array | None
    scale: Array

    def __call__(self, X: Matrix) -> Matrix:
        if self.centre is not None:
            return (dense(X) - self.centre) / self.scale
        return X @ sparse.diags_array(1 / self.scale) if sparse.issparse(X) else X / self.scale


@dataclass(frozen=True, eq=False)
class Rescale:
    """x·factor + offset, kept from `low` to `high`."""

    factor: Array
    offset: Array
    low: float
    high: float

    def __call__(self, X: Matrix) -> Matrix:
        return np.clip(dense(X) * self.factor + self.offset, self.low, self.high)


@dataclass(frozen=True)
class NormalVariate:
    def __call__(self, X: Matrix) -> Matrix:
        return normal_variate(dense(X))


@dataclass(frozen=True, eq=False)
class Filter:
    """x times a matrix."""

    matrix: Matrix

    def __call__(self, X: Matrix) -> Matrix:
        return dense(X) @ self.matrix


@dataclass(frozen=True, eq=False)
class Select:
    columns: Array

    def __call__(self, X: Matrix) -> Matrix:
        return X[:, self.columns]


def stages_of(fitted: BaseEstimator) -> list[BaseEstimator]:
    """The estimators that do something, in order, through any pipelines and searches."""
    if isinstance(fitted, FrozenEstimator):
        return stages_of(fitted.estimator)
    fitted = getattr(fitted, "best_estimator_", fitted)
    if isinstance(fitted, Pipeline):
        return [stage for _, step in fitted.steps for stage in stages_of(step)]
    is_idle = fitted in (None, "passthrough") or (type(fitted) is FunctionTransformer and fitted.func is None)
    return [] if is_idle else [fitted]


def step_of(fitted: BaseEstimator) -> Step:
    """The numbers of a fitted transformer."""
    kind, ones = type(fitted), np.ones(getattr(fitted, "n_features_in_", 0))
    if kind is StandardScaler:
        return Standardise(
            fitted.mean_ if fitted.with_mean else None, fitted.scale_ if fitted.with_std else ones
        )
    if kind is RobustScaler:
        return Standardise(fitted.center_, fitted.scale_ if fitted.with_scaling else ones)
    if kind is MaxAbsScaler and getattr(fitted, "clip", False):
        return Rescale(1 / fitted.scale_, 0 * ones, -1.0, 1.0)
    if kind is MaxAbsScaler:
        return Standardise(None, fitted.scale_)
    if kind is MinMaxScaler:
        return Rescale(
            fitted.scale_, fitted.min_, *(fitted.feature_range if fitted.clip else (-np.inf, np.inf))
        )
    if kind is SNV:
        return NormalVariate()
    if kind is SavitzkyGolay:
        return Filter(fitted.matrix_)
    if kind is SimpleImputer:
        return _fill(fitted)
    if kind is Spelling:
        return Respell(fitted.known_)
    if kind is OrdinalEncoder:
        return Lookup.of(fitted, [1] * len(ones))
    if kind is OneHotEncoder:
        return Lookup.of(fitted, _one_hot_widths(fitted))
    if kind is ColumnTransformer:
        return _branches(fitted)
    if isinstance(fitted, SelectorMixin):
        return Select(fitted.get_support(indices=True))
    raise ValueError(
        f"the step {kind.__name__} cannot be saved; these can: StandardScaler, MinMaxScaler, MaxAbsScaler, "
        "RobustScaler, SNV, SavitzkyGolay, any feature selector, SimpleImputer, OneHotEncoder, OrdinalEncoder, "
        "Spelling, and a ColumnTransformer of these"
    )


def _fill(imputer: SimpleImputer) -> Fill:
    from pandas import NA, isna

    values = imputer.statistics_
    is_text = any(isinstance(value, str) for value in values)
    flagged = imputer.indicator_.features_ if imputer.add_indicator else np.empty(0, int)
    gap = np.nan if imputer.missing_values is NA else imputer.missing_values
    return Fill(gap, values.astype(object if is_text else float), np.flatnonzero(~isna(values)), flagged)


def _one_hot_widths(encoder: OneHotEncoder) -> list[int]:
    """A column for each category, but one for all the infrequent ones, and none for one that is dropped."""
    count = len(encoder.categories_)
    rare = getattr(encoder, "infrequent_categories_", [None] * count)
    dropped = [None] * count if encoder.drop_idx_ is None else encoder.drop_idx_
    return [
        len(own) - (0 if few is None else len(few) - 1) - (drop is not None)
        for own, few, drop in zip(encoder.categories_, rare, dropped, strict=True)
    ]


def _branches(fitted: ColumnTransformer) -> Branches:
    from pandas import DataFrame

    count = fitted.n_features_in_
    numbers = DataFrame([range(count)], columns=getattr(fitted, "feature_names_in_", None))
    columns, steps = [], []
    for name, step, key in fitted.transformers_:
        # A step may be dropped, or given no column.
        if not (width := len(range(*fitted.output_indices_[name].indices(2**62)))):
            continue
        columns.append(
            np.ravel(
                _safe_indexing(
                    numbers, getattr(key, "data", key) if isinstance(key, UserList) else key, axis=1
                )
            )
        )
        steps.append([*map(step_of, stages_of(step))])
        if weight := (fitted.transformer_weights or {}).get(name):
            steps[-1].append(Standardise(None, np.full(width, 1 / weight)))
    return Branches(columns, steps, bool(fitted.sparse_output_))
