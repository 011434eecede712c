"""Kernel fusion and ordered feature selection as scikit-learn classifiers."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.base import (
    Classifier,
    ClassWeight,
    KernelLike,
    against_the_rest,
    kernel_of,
    rule_for,
    start_from,
)
from novikov_opt.kernels.standard import RBF, Linear, Polynomial
from novikov_opt.models.bands import Band, FusionSolution
from novikov_opt.models.fusion import Fusion
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.solvers.registry import solved
from novikov_opt.solvers.units import unit_free_prior
from novikov_opt.terms.graphs import Chain, Neighbours
from novikov_opt.terms.priors import NormBall, Prior

_KERNELS = (Linear(), Polynomial(2), RBF())


class _FusionClassifier(Classifier):
    solutions_: Sequence[FusionSolution]

    relevance_: Array

    def _builder(self, sample: Dataset) -> Callable[[Dataset], Fusion]:
        """The map from a two-class problem to its model."""
        raise NotImplementedError

    def _count(self) -> int:
        """How many relevances there are."""
        raise NotImplementedError

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve each class against the rest. A weight of 2 means the same as the row given twice."""
        sample = self._dataset(X, y, sample_weight)
        data = self._weighted(sample)
        work = partial(_solve, self._builder(sample), self.tol, self.time_limit)
        solutions = self._solve_all(work, against_the_rest(data))
        relevances = [solution.relevance for solution in solutions]
        self.relevance_ = np.mean(relevances, axis=0) if relevances else np.zeros(self._count())
        self.rule_ = rule_for(data, solutions)
        return self

    def _models(self, sample: Dataset) -> Iterator[Fusion]:
        return map(self._builder(sample), against_the_rest(self._weighted(sample)).values())


class KernelFusionClassifier(_FusionClassifier):
    """An SVM with the kernel Σ rᵢKᵢ, whose relevances r are learnt with it; each class against the rest.

    Args:
        kernels: Kernel terms, names or functions; by default `Linear()`, `Polynomial(2)` and `RBF()`.
            `kernel.on(columns)` gives a kernel its own view of the data.
        C: The price of loss.
        prior: On the relevances; by default `NormBall(1)`, which is convex and drops useless kernels.
        class_weight: A dict from labels to multiples of C, or "balanced".
        fit_intercept: Whether there is a b.
        tol: The relative gap to reach.
        time_limit: Seconds for each two-class problem.
        warm_start: Whether `fit` starts from the last solutions.
        n_jobs: How many problems joblib solves at once.

    Attributes:
        relevance_: r for each kernel, averaged over the problems. Each solution has its own `relevance`.

    Examples:
        >>> data = no.generate.rings()
        >>> fused = no.estimators.KernelFusionClassifier([no.Linear(), no.RBF()]).fit(data.X, data.y)
        >>> int(fused.relevance_.argmax())
        1
    """

    def __init__(
        self,
        kernels: Sequence[KernelLike] | None = None,
        *,
        C: float = 1.0,
        prior: Prior | None = None,
        class_weight: ClassWeight = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels, self.C, self.prior, self.class_weight = kernels, C, prior, class_weight
        self.fit_intercept, self.tol, self.time_limit = fit_intercept, tol, time_limit
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def _count(self) -> int:
        return len(_KERNELS if self.kernels is None else self.kernels)

    def _builder(self, sample: Dataset) -> Callable[[Dataset], Fusion]:
        given = _KERNELS if self.kernels is None else self.kernels
        if not isinstance(given, list | tuple) or not given:
            raise ValueError(f"kernels is a list of one or more kernels, not {given!r}")
        kernels = [(kernel_of(kernel) or Linear()).fitted(sample) for kernel in given]
        prior = NormBall(1.0) if self.prior is None else self.prior
        return partial(Fusion, C=self.C, prior=prior, kernels=kernels, intercept=self.fit_intercept)


class OrderedSelectionClassifier(SelectorMixin, _FusionClassifier):
    """A linear SVM that selects bands of neighbouring features; each class against the rest.

    It is also a feature selector, which keeps what any class selects. Standardise the features first.

    Args:
        C: The price of loss.
        selectivity: The larger, the fewer features are kept. It has no unit; see `unit_free_prior`.
        coupling: The larger, the more alike are the relevances of neighbours. 0 selects each on its own.
        graph: Which features are neighbours; by default `Chain()`.
        positions: Where each feature lies on its axis; by default read from a data frame's column names.
        class_weight: A dict from labels to multiples of C, or "balanced".
        tol: The tolerance of stationarity.
        time_limit: Seconds for each two-class problem, after the plain SVM that sets the prior's scale.
        warm_start: Whether `fit` starts from the last solutions. As the problem is not convex, it may then
            end at another stationary point.
        n_jobs: How many problems joblib solves at once.

    Attributes:
        relevance_: r for each feature, averaged over the problems. Each solution has its own `relevance`.

    Examples:
        >>> data, planted = no.generate.planted_bands(100, 80, width=8, shift=1)
        >>> kept = no.estimators.OrderedSelectionClassifier(C=0.01).fit(data.X, data.y).get_support()
        >>> bool((kept == planted).mean() > 0.9)
        True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        selectivity: float = 1.0,
        coupling: float = 3.0,
        graph: Neighbours | None = None,
        positions: ArrayLike | None = None,
        class_weight: ClassWeight = None,
        tol: float = 1e-6,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.selectivity, self.coupling, self.graph = C, selectivity, coupling, graph
        self.positions, self.class_weight, self.tol = positions, class_weight, tol
        self.time_limit, self.warm_start, self.n_jobs = time_limit, warm_start, n_jobs

    @property
    def bands_(self) -> dict[Hashable, list[Band]]:
        """The bands that tell each class from the rest. Of two classes, only the last is listed."""
        labels = self.rule_.classes.tolist()[len(self.rule_.classes) - len(self.solutions_) :]
        return {label: solution.bands for label, solution in zip(labels, self.solutions_, strict=True)}

    def _builder(self, sample: Dataset) -> Callable[[Dataset], Fusion]:
        graph = Chain() if self.graph is None else self.graph
        return partial(_ordered, self.C, self.selectivity, self.coupling, graph)

    def _count(self) -> int:
        return self.n_features_in_

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.logical_or.reduce([np.zeros(self._count(), bool), *(s.support for s in self.solutions_)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _ordered(C: float, selectivity: float, coupling: float, graph: Neighbours, data: Dataset) -> Fusion:
    return Fusion(data, C, unit_free_prior(data, C, selectivity, coupling, graph=graph))


def _solve(
    build: Callable[[Dataset], Fusion],
    tol: float,
    time_limit: float | None,
    data: Dataset,
    earlier: FusionSolution | None,
) -> FusionSolution:
    model, (rows, columns) = build(data), data.X.shape
    start = start_from(
        earlier, coef=rows if model.kernels else columns, multipliers=rows, relevance=model.size
    )
    return solved(model, start=start, tol=tol, time_limit=time_limit)
