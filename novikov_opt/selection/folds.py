"""Folds that keep related rows together."""

import numpy as np
from scipy import sparse

from novikov_opt.data.sample import Sample
from novikov_opt.numerics.arrays import Array, Matrix, dense, equal_rows

type Split = tuple[Array, Array]  # the training rows and the test rows

_MOSTLY_REPEATS = 0.3  # with fewer distinct rows than this share, tying equal rows would leave too few units
_AS_OFTEN = 0.5  # of the repeats that the table has
_MOST_SHUFFLED = 5e7  # values


def copies_among(X: Matrix) -> Array:
    """A number for each row, shared by rows that are equal, unless rows are equal by chance.

    In a table of a few categories, different objects have equal rows. Its rows then repeat about as often with each
    column shuffled on its own, which copies of measurements do not.
    """
    kinds, count = equal_rows(X), X.shape[0]
    distinct = kinds.max() + 1
    if distinct > _MOSTLY_REPEATS * count or count * X.shape[1] > _MOST_SHUFFLED:
        return kinds
    by_chance = count - 1 - equal_rows(np.random.default_rng(0).permuted(dense(X), axis=0)).max()
    return np.arange(count) if by_chance >= _AS_OFTEN * (count - distinct) else kinds


def units_of(data: Sample) -> Array:
    """A number for each row, shared by rows that are copies of one, in one group, or linked by a chain of those."""
    from pandas import factorize
    from scipy.sparse.csgraph import connected_components

    kinds = copies_among(data.comparable())
    if data.groups is None:
        return kinds
    groups = factorize(data.groups)[0]
    if groups.min() < 0:
        raise ValueError(f"row {groups.argmin()} (counted from 0) has no group")
    size = len(data)
    links = sparse.coo_array((np.ones(size), (kinds, size + groups)), shape=(2 * size, 2 * size))
    return np.unique(connected_components(links, directed=False)[1][kinds], return_inverse=True)[1]


def deal(data: Sample, folds: int, seed: int, *, by_class: bool = True) -> Array:
    """The fold of each row. With fewer units than `folds`, each unit is a fold."""
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise ValueError(f"validation needs a whole number of folds, at least 2, not {folds!r}")
    units, codes = units_of(data), data.codes if by_class else np.zeros(len(data), int)
    fold = _dealt(units, codes, folds, seed)
    for k in range(fold.max() + 1):
        if len(np.unique(codes[(fold != k) & (data.weights > 0)])) < 1 + by_class:
            needed = "two classes" if by_class else "rows"
            raise ValueError(
                f"validation needs {needed} left when a fold is held out, but there are too few "
                f"independent rows or groups ({units.max() + 1}); equal rows and rows of one group count once"
            )
    return fold


def _dealt(units: Array, codes: Array, folds: int, seed: int) -> Array:
    """Units are dealt like cards, class by class and the largest first."""
    counts = sparse.csr_array((np.ones(len(units)), (units, codes))).toarray()
    shuffle = np.random.default_rng(seed).permutation(len(counts))
    order = np.lexsort((shuffle, -counts.sum(1), counts.argmax(1)))
    return (np.argsort(order) % folds)[units]


def splits_of(rows: Array, fold: Array) -> list[Split]:
    """Each fold of these rows, after all the others."""
    return [(rows[fold != k], rows[fold == k]) for k in range(fold.max() + 1)]


def covering_splits(data: Sample, folds: int, seed: int) -> list[Split]:
    """Splits that each train on every class. A class that lies within one fold is trained on there too."""
    rows = np.flatnonzero(data.weights)
    fold = _dealt(np.unique(units_of(data)[rows], return_inverse=True)[1], data.codes[rows], folds, seed)
    return [
        (np.union1d(train, test[~np.isin(data.codes[test], data.codes[train])]), test)
        for train, test in splits_of(rows, fold)
    ]
