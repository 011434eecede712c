"""The two-class problems that many classes make, as runs of the rows once those are sorted by class."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array

Scheme = Literal["pairs", "rest", "regression"]


class Problem(NamedTuple):
    """Its runs of the rows when they are sorted by class, those rows' places there, and their signs if it has any."""

    spans: Array
    places: Array
    signs: Array | None


class Problems:
    """The two-class problems of a scheme. A pair's score is positive for its first class, as in LIBSVM."""

    def __init__(self, data: Dataset, scheme: Scheme) -> None:
        is_regression = scheme == "regression"
        codes = np.zeros(len(data), int) if is_regression else data.codes
        self.order = np.argsort(codes, kind="stable")
        codes, ends = codes[self.order], np.cumsum([0, *np.bincount(codes)])
        self.runs = runs = np.column_stack([ends[:-1], ends[1:]])
        everything, places = np.array([[0, len(data)]]), np.arange(len(data))
        self.are_pairs = scheme == "pairs" and len(runs) > 2
        if is_regression:
            self.each = [Problem(everything, places, None)]
        elif self.are_pairs:
            pairs = [
                (i, j, np.r_[slice(*runs[i]), slice(*runs[j])]) for i, j in combinations(range(len(runs)), 2)
            ]
            self.each = [
                Problem(runs[[i, j]], own, np.where(codes[own] == i, 1.0, -1.0)) for i, j, own in pairs
            ]
        else:
            positives = range(1 if len(runs) == 2 else 0, len(runs))
            self.each = [Problem(everything, places, np.where(codes == k, 1.0, -1.0)) for k in positives]

    def scores(self, values: Array, alphas: Sequence[Array]) -> Array:
        """Σⱼ αⱼK(x, xⱼ) by C, row and problem, from the `values` of K between some x and all the sorted rows."""
        count, prices = len(values), len(alphas[0])
        if not self.are_pairs:
            product = values @ np.concatenate(alphas).T.astype(values.dtype)
            return product.reshape(count, -1, prices).transpose(2, 0, 1).astype(float)
        scores, (first, second) = np.zeros((len(alphas), prices, count)), np.triu_indices(len(self.runs), 1)
        for k, (start, end) in enumerate(self.runs):  # one product serves all of a class's pairs
            own = np.flatnonzero((first == k) | (second == k)).tolist()
            parts = [
                alphas[p][:, : end - start] if first[p] == k else alphas[p][:, start - end :] for p in own
            ]
            product = np.concatenate(parts, dtype=values.dtype) @ values[:, start:end].T
            scores[own] += product.reshape(len(own), prices, count)
        return scores.transpose(1, 2, 0)
