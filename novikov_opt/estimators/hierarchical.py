"""The hierarchical normal classifier of Krasheninnikov, Gdansky and Rysin."""

from __future__ import annotations

import warnings
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.hierarchy import OPERATIONS
from novikov_opt.engines.growth import grow
from novikov_opt.estimators.rule import Rule
from novikov_opt.numerics.arrays import Array, Matrix, dense, equal_rows, positive
from novikov_opt.numerics.machine import require_memory

if TYPE_CHECKING:
    from pandas import DataFrame


class HierarchicalNormalClassifier(ClassifierMixin, BaseEstimator):
    """A tree of planes for each class against the rest, made by normal separation, cut-off and bisection.

    Without limits it makes no training error, unless one point has two labels: the heavier label then has
    it. A row that no class claims goes to the class whose region is nearest, and one that several claim goes
    to the class in whose region it lies deepest.

    Args:
        max_depth: The most layers of planes, or None for no limit.
        min_samples_leaf: The fewest rows on either side of a plane, counted by weight. 1 sets no limit.
        cutoff_share: The part of its class in a node, from 0 to 1, that a cut-off must take.
        standardise: Whether lengths and right angles are measured with each column divided by its standard
            deviation. The planes are in the data's own units either way.

    Attributes:
        classes_: The labels, sorted.
        n_features_in_: The number of columns.
        hierarchies_: A `Hierarchy` for each class, whose score is positive where it claims a row.

    Examples:
        >>> data = no.generate.spirals()
        >>> no.estimators.HierarchicalNormalClassifier().fit(data.X, data.y).score(data.X, data.y)
        1.0
    """

    def __init__(
        self,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        cutoff_share: float = 0.5,
        standardise: bool = True,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.cutoff_share = cutoff_share
        self.standardise = standardise

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the hierarchies. A weight of 2 means the same as the row given twice."""
        limits = self._limits()
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        data = Dataset(X, y, sample_weight)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y holds only one class, {classes.tolist()[0]!r}, and at least two are needed")
        require_memory(3 * X.shape[0] * X.shape[1], "growing a hierarchy, which takes the rows as dense,")
        X, labels, weights = _distinct(dense(data.X), labels, data.weights)
        if weights.sum() < 2 * limits["least"]:
            reason = f"the rows weigh {weights.sum():g} in all, so min_samples_leaf={self.min_samples_leaf}"
            warnings.warn(f"{reason} allows no plane; it counts rows by their weight", stacklevel=2)
        units = _units(X, weights) if self.standardise else np.ones(X.shape[1])
        trees = [grow(X, labels == k, weights, units, **limits) for k in range(len(classes))]
        # Far from the data all trees reach the same lowest score, so a class with no point goes under that.
        self.hierarchies_ = [
            tree if k in labels else replace(tree, scores=2 * tree.scores) for k, tree in enumerate(trees)
        ]
        self.classes_, self.rule_ = classes, Rule(classes, tuple(self.hierarchies_))
        return self

    def _limits(self) -> dict[str, float]:
        if self.max_depth is not None:
            check_scalar(self.max_depth, "max_depth", Integral, min_val=1)
        least = check_scalar(self.min_samples_leaf, "min_samples_leaf", Integral, min_val=1)
        check_scalar(self.standardise, "standardise", (bool, np.bool_))
        if (share := positive(self.cutoff_share, "cutoff_share", zero=True)) > 1:
            raise ValueError(f"cutoff_share must be from 0 to 1, not {share}")
        return {"depth": self.max_depth or np.inf, "least": float(least if least > 1 else 0), "share": share}

    def decision_function(self, X: Matrix) -> Array:
        """How deep each row lies in each class's region, negative outside it. Two classes give one score."""
        rows = self._rows(X)
        return self.rule_.decision_function(rows)

    def predict(self, X: Matrix) -> Array:
        """The label of each row."""
        rows = self._rows(X)
        return self.rule_.predict(rows)

    def _rows(self, X: Matrix) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", dtype=float, order="C", reset=False)

    def planes(self) -> DataFrame:
        """A data frame of each class's planes, layer by layer.

        A row x goes `above` if coef·x + intercept ≥ 0, and otherwise `below`: to a later plane of the same
        class, or to the verdict "accept" or "reject". `rows` is the weight of the training rows that came.
        """
        import pandas as pd

        check_is_fitted(self)
        tables = []
        for label, tree in zip(self.classes_, self.hierarchies_, strict=True):
            numbers = np.arange(len(tree.coef))
            nodes = np.append([f"plane {k}" for k in numbers], np.where(tree.scores > 0, "accept", "reject"))
            columns = {
                "class": label,
                "layer": tree.layers,
                "plane": numbers,
                "operation": np.array(OPERATIONS)[tree.operations],
                "rows": tree.sizes,
                "below": nodes[tree.children[:, 0]],
                "above": nodes[tree.children[:, 1]],
                "intercept": tree.intercept,
                "coef": list(tree.coef),
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _distinct(X: Array, labels: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each point that has weight, once, with its heaviest label. The rows' order then plays no part."""
    live = np.flatnonzero(weights)
    _, first, points = np.unique(equal_rows(X)[live], return_index=True, return_inverse=True)
    votes = sparse.csr_array((weights[live], (points, labels[live]))).toarray()
    return X[live[first]], votes.argmax(1), votes.sum(1)


def _units(X: Array, weights: Array) -> Array:
    """One over each column's standard deviation, and zero for a column that has none."""
    shares, offsets = weights / weights.sum(), X - X[0]
    offsets -= shares @ offsets
    spread = np.sqrt(np.einsum("j,ji,ji->i", shares, offsets, offsets))
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-100)
