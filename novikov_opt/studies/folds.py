"""Folds that keep related rows together, and an error's interval that counts such rows as related."""

import numpy as np
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array, equal_rows


def units_of(data: Dataset) -> Array:
    """A number for each row, shared by rows that are equal, in one group, or linked by a chain of those."""
    from pandas import factorize
    from scipy.sparse.csgraph import connected_components

    kinds = equal_rows(data.X)
    if data.groups is None:
        return kinds
    groups = factorize(data.groups)[0]
    if groups.min() < 0:
        raise ValueError(f"row {groups.argmin()} (counted from 0) has no group")
    size = len(data)
    links = sparse.coo_array((np.ones(size), (kinds, size + groups)), shape=(2 * size, 2 * size))
    return np.unique(connected_components(links, directed=False)[1][kinds], return_inverse=True)[1]


def deal(data: Dataset, folds: int, seed: int, *, by_class: bool = True) -> Array:
    """The fold of each row. Units are dealt like cards, class by class and the largest first.

    With fewer units than `folds`, each unit is a fold.
    """
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise ValueError(f"validation needs a whole number of folds, at least 2, not {folds!r}")
    units = units_of(data)
    codes = np.searchsorted(data.classes, data.y) if by_class else np.zeros(len(data), int)
    counts = sparse.csr_array((np.ones(len(data)), (units, codes))).toarray()
    shuffle = np.random.default_rng(seed).permutation(len(counts))
    order = np.lexsort((shuffle, -counts.sum(1), counts.argmax(1)))
    fold = (np.argsort(order) % folds)[units]
    for k in range(fold.max() + 1):
        if len(np.unique(codes[(fold != k) & (data.weights > 0)])) < 1 + by_class:
            needed = "two classes" if by_class else "rows"
            raise ValueError(
                f"validation needs {needed} left when a fold is held out, but there are too few "
                f"independent rows or groups ({len(counts)}); equal rows and rows of one group count once"
            )
    return fold


def rms_interval(
    residuals: Array, weights: Array, units: Array, confidence: float
) -> tuple[float, float, float]:
    """The weighted root mean square, and bounds on it.

    The mean square is taken as a multiple of χ², with the degrees of freedom that give it the variance between units.
    """
    from scipy.special import gammaincinv

    sizes, squares = np.bincount(units, weights), np.bincount(units, weights * residuals**2)
    mean = float(squares.sum() / sizes.sum())
    deviations = (squares - mean * sizes) / sizes.sum()
    # A sample tends to miss the largest residuals of a long tail, so count its worst unit once more.
    variance = deviations @ deviations + deviations.max() ** 2
    most = sizes.sum() ** 2 / (sizes @ sizes)
    half = min(mean**2 / variance, most / 2) if variance else most / 2
    low, high = mean * half / gammaincinv(half, np.array([1 + confidence, 1 - confidence]) / 2)
    return mean**0.5, float(low) ** 0.5, float(high) ** 0.5


def error_interval(
    wrong: Array, weights: Array, units: Array, confidence: float
) -> tuple[float, float, float]:
    """The weighted error, and Clopper and Pearson's bounds on it at the effective number of rows.

    That number comes from the variance between units, and lies between the counts of units and of rows.
    """
    from scipy.special import betaincinv

    sizes, errors = np.bincount(units, weights), np.bincount(units, weights * wrong)
    error = float(errors.sum() / sizes.sum())
    least, most = (weights.sum() ** 2 / (parts @ parts) for parts in (sizes, weights))
    variance = np.sum((errors - error * sizes) ** 2) / sizes.sum() ** 2
    rows = np.clip(error * (1 - error) / variance, least, most) if variance else least
    # A few errors say little of how they cluster, so count one more unit that fails as a whole.
    seen = min(np.count_nonzero(errors), np.count_nonzero(errors < sizes))
    rows = (seen + 1) / (seen / rows + 1 / least)
    bad, good, tail = rows * error, rows * (1 - error), (1 - confidence) / 2
    low = betaincinv(bad, good + 1, tail) if bad else 0.0
    high = betaincinv(bad + 1, good, 1 - tail) if good else 1.0
    return error, float(low), float(high)
