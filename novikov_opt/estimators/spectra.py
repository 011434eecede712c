"""Preprocessing of spectra. Each row is treated on its own, and the columns keep their order and names."""

from math import factorial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import EPS, Array, Matrix, positive


def normal_variate(X: Array) -> Array:
    """Each row less its mean, over its standard deviation. A flat row becomes zero."""
    mean, deviation = X.mean(1, keepdims=True), X.std(1, keepdims=True)
    return (X - mean) / np.where(deviation > 10 * EPS * np.abs(mean), deviation, np.inf)


class SNV(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """The standard normal variate: each spectrum is brought to mean 0 and standard deviation 1.

    Examples:
        >>> no.estimators.SNV().fit_transform([[1.0, 3.0], [10.0, 50.0]]).tolist()
        [[-1.0, 1.0], [-1.0, 1.0]]
    """

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Note the columns. Nothing is learnt."""
        validate_data(self, X, ensure_min_features=2)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The normalised spectra."""
        check_is_fitted(self)
        return normal_variate(validate_data(self, X, reset=False, dtype=np.float64))


class SavitzkyGolay(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Smooth or differentiate each spectrum by a polynomial fitted to a window around each point.

    The windows and the fits follow the features' positions, which may be uneven and in any order. The unit
    of a derivative is the median step, so on an even, ascending axis this is SciPy's `savgol_filter`. A
    derivative is by position, so on a descending axis an odd one has the opposite sign to SciPy's.

    Args:
        window: The odd number of points in a window. At the ends, the first or last window serves.
        degree: Of the polynomial.
        derivative: 0 smooths, 1 removes an offset, and 2 a slope as well.
        positions: Where each feature lies; by default read from a data frame's names, or else even.

    Attributes:
        matrix_: The sparse matrix by which rows are multiplied.

    Examples:
        >>> squares = [[1.0, 4.0, 9.0, 16.0, 25.0]]
        >>> no.estimators.SavitzkyGolay(window=3, derivative=1).fit_transform(squares).round(6).tolist()
        [[2.0, 4.0, 6.0, 8.0, 10.0]]
    """

    def __init__(
        self, window: int = 11, degree: int = 2, derivative: int = 0, positions: ArrayLike | None = None
    ) -> None:
        self.window, self.degree, self.derivative, self.positions = window, degree, derivative, positions

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Work out the filter for these columns. Nothing is learnt from their values."""
        size, names = validate_data(self, X).shape[1], getattr(X, "columns", None)
        for name in ("window", "degree", "derivative"):
            if positive(value := getattr(self, name), f"the filter's {name}", zero=True) % 1:
                raise ValueError(f"the filter's {name} must be a whole number, not {value}")
        if self.window % 2 == 0 or not self.derivative <= self.degree < self.window <= size:
            raise ValueError(
                "the filter needs an odd window, with derivative ≤ degree < window ≤ features; here they are "
                f"{self.derivative}, {self.degree}, {self.window} and {size}"
            )
        positions = Dataset(np.zeros((1, size)), [0], feature_names=names, positions=self.positions).positions
        axis = np.arange(size) if positions is None else positions
        if len(np.unique(axis)) < size:
            raise ValueError("two features have the same position")
        self.matrix_ = _filter(axis, int(self.window), int(self.degree), int(self.derivative))
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The filtered spectra."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64) @ self.matrix_


def _filter(positions: Array, window: int, degree: int, derivative: int) -> Matrix:
    size, order = len(positions), np.argsort(positions)
    starts = np.clip(np.arange(size) - window // 2, 0, size - window)
    windows = order[starts[:, None] + np.arange(window)]
    offsets = positions[windows] - positions[order, None]
    step = np.median(np.diff(positions[order])) if size > 1 else 1.0
    reach = np.maximum(np.abs(offsets).max(1, keepdims=True), step)  # keeps the powers near 1
    fits = np.linalg.pinv((offsets / reach)[..., None] ** np.arange(degree + 1))
    weights = factorial(derivative) * fits[:, derivative] * (step / reach) ** derivative
    return sparse.csr_array((weights.ravel(), (windows.ravel(), order.repeat(window))), shape=(size, size))
