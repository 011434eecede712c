"""Intervals for an error, which count related rows as related."""

import numpy as np

from novikov_opt.numerics.arrays import Array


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
