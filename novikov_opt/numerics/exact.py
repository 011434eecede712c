"""Linear dependence in exact arithmetic. Every float is a fraction, so this is true of the data as given."""

from fractions import Fraction
from math import lcm

import numpy as np

from novikov_opt.numerics.arrays import Array

_PRIME = 2**31 - 1


def fractions(values: Array) -> Array:
    return np.vectorize(Fraction, otypes=[object])(values)


def rank_at_most(M: Array, rank: int) -> bool:
    """Whether a matrix of fractions has no more than this rank."""
    scales = [lcm(*(entry.denominator for entry in column)) for column in M.T]
    whole = np.vectorize(int, otypes=[object])(M * np.array(scales, object))
    # Remainders can only lose rank, and are far quicker, so they settle most questions whose answer is no.
    return _eliminates(whole % _PRIME, rank, _PRIME) and _eliminates(whole, rank, None)


def _eliminates(M: Array, steps: int, modulus: int | None) -> bool:
    """Whether this many steps of Bareiss's elimination, which stays in whole numbers, leave only zeros."""
    previous = 1
    for _ in range(steps):
        rows, columns = np.nonzero(M)
        if not len(rows):
            break
        i, k = rows[0], columns[0]
        pivot = M[i, k]
        M = np.delete(np.delete(pivot * M - np.outer(M[:, k], M[i]), i, 0), k, 1)
        M, previous = M % modulus if modulus else M // previous, pivot
    return not np.count_nonzero(M)
