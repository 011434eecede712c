"""Fitted preprocessing as plain numbers, which outlive any version of scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from novikov_opt.estimators.spectra import SNV, SavitzkyGolay, normal_variate
from novikov_opt.numerics.arrays import Array, Matrix, dense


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


def step_of(fitted: BaseEstimator) -> Callable[[Matrix], Matrix]:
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
    if isinstance(fitted, SelectorMixin):
        return Select(fitted.get_support(indices=True))
    raise ValueError(
        f"the step {kind.__name__} cannot be saved; these can: StandardScaler, MinMaxScaler, MaxAbsScaler, "
        "RobustScaler, SNV, SavitzkyGolay, and any feature selector"
    )
