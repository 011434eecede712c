"""Regression and novelty detection as scikit-learn estimators. Each solves one model of one function."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, RegressorMixin

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.base import Estimator, KernelLike, rule_of, start_from
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.convex import Convex
from novikov_opt.models.nu import INSIDE_AND_OUTSIDE, OneClassSVM
from novikov_opt.models.regression import NO_CLASSES, Regression
from novikov_opt.models.solution import FunctionSolution
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.selection.family import Family
from novikov_opt.solvers.protocol import CACHE_MB, Solver
from novikov_opt.terms.losses import EpsilonInsensitive, Loss
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import Penalty


class _OneFunction(Estimator):
    _takes_objects = True

    def _keep(self, model: Convex, name: str, classes: Array) -> Self:
        """Solve the model, and keep its function in LIBSVM's layout."""

        def work(model: Convex, earlier: FunctionSolution | None) -> FunctionSolution:
            start = start_from(earlier, coef=model.space.size, multipliers=len(model.data))
            return self._solver()(model, start=start)

        (solution,), data, kernel = self._solve_all(work, {name: model}), model.data, model.kernel
        assert solution.decision is not None
        coef = solution.coef if kernel else solution.multipliers
        if coef is None:  # not every solver gives multipliers
            coef = np.zeros(len(data))
        self.kernel_, self.support_, self.shape_fit_ = kernel, np.flatnonzero(coef), data.X.shape
        self.dual_coef_, self.n_support_ = coef[None, self.support_], np.array([len(self.support_)])
        self.support_vectors_ = np.empty((0, 0)) if kernel and kernel.precomputed else data.X[self.support_]
        self.rule_, self.n_iter_ = rule_of(classes, [solution.decision]), solution.iterations
        return self

    def predict(self, X: Matrix) -> Array:
        rows = self._rows(X)
        return self.rule_.predict(rows)


class SVMRegressor(RegressorMixin, _OneFunction):
    """minimise penalty(a) + C Σⱼ wⱼ ℓ(yⱼ − a·xⱼ − b), with a certificate.

    It has `SVR`'s parameters and fitted attributes, and `solutions_` and `certificates_` with one entry each.

    Args:
        C: The price of loss.
        epsilon: The half-width of the tube of the default loss.
        kernel: "rbf", "linear", "poly", "laplacian", "precomputed", a kernel term, or a function.
        degree: Of the "poly" kernel.
        gamma: A named kernel's width: a number, "auto", or "scale" for 1/(n·var X) under the sample weights.
        coef0: The constant of the "poly" kernel.
        loss: A loss of the residual; by default `EpsilonInsensitive(epsilon)`.
        penalty: A penalty term, with the linear kernel; by default `Ridge()`.
        constraints: With the linear kernel, a function from the CVXPY variables a and b to constraints.
        fit_intercept: Whether there is a b.
        positions: Where each feature lies on its axis; by default read from a data frame's column names.
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds.
        max_iter: The most iterations of the solver on one model, or −1 for no limit.
        cache_size: The most megabytes for kernel values.
        verbose: Whether to print a line for each model that is solved.
        warm_start: Whether `fit` starts from the last solution.

    Examples:
        >>> wave = no.generate.wave()
        >>> no.estimators.SVMRegressor(C=10).fit(wave.X, wave.y).score(wave.X, wave.y) > 0.9
        True
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        loss: Loss | None = None,
        penalty: Penalty | None = None,
        constraints: Rules | None = None,
        fit_intercept: bool = True,
        positions: ArrayLike | None = None,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        max_iter: int = -1,
        cache_size: float = CACHE_MB,
        verbose: bool | int = False,
        warm_start: bool = False,
    ) -> None:
        self.C, self.epsilon, self.loss, self.penalty = C, epsilon, loss, penalty
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.constraints, self.fit_intercept, self.positions = constraints, fit_intercept, positions
        self.max_iter, self.cache_size, self.verbose = max_iter, cache_size, verbose
        self.solver, self.tol, self.time_limit, self.warm_start = solver, tol, time_limit, warm_start

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the model. A weight of 2 means the same as the row given twice."""
        return self._keep(
            next(self._models(self._dataset(X, y, sample_weight))), "the regression", NO_CLASSES
        )

    def _models(self, sample: Dataset) -> Iterator[Regression]:
        yield self._builder()(sample, kernel=self._kernel())

    def _loss(self) -> Loss:
        if self.loss is not None and self.epsilon != 0.1:
            raise ValueError(
                "epsilon belongs to the default loss; with `loss`, give EpsilonInsensitive(epsilon)"
            )
        return EpsilonInsensitive(self.epsilon) if self.loss is None else self.loss

    def _builder(self) -> Callable[..., Regression]:
        return partial(
            Regression,
            C=self.C,
            loss=self._loss(),
            penalty=self._penalty(),
            intercept=self.fit_intercept,
            constraints=self.constraints,
        )

    def _prepared(self, data: Dataset) -> tuple[Dataset, Kernel | None]:
        """The rows, and the kernel with its width."""
        return data, (kernel := self._kernel()) and kernel.fitted(data).suited(data, self.fit_intercept)

    def _family(self, data: Dataset) -> Family:
        return self._family_of(data, "regression", self._builder(), self._loss())


class OneClassDetector(OutlierMixin, _OneFunction):
    """The one-class SVM: a boundary that leaves out about the share `nu` of the rows, with a certificate.

    It has the parameters and fitted attributes of scikit-learn's `OneClassSVM`, and predicts 1 inside and −1 outside.

    Args:
        nu: At most this share of the training weight is outside.
        kernel: "rbf", "linear", "poly", "laplacian", "precomputed", a kernel term, or a function.
        degree: Of the "poly" kernel.
        gamma: A named kernel's width: a number, "auto", or "scale" for 1/(n·var X) under the sample weights.
        coef0: The constant of the "poly" kernel.
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds.
        max_iter: The most iterations of the solver on one model, or −1 for no limit.
        cache_size: The most megabytes for kernel values.
        verbose: Whether to print a line for each model that is solved.
        warm_start: Whether `fit` starts from the last solution.

    Examples:
        >>> no.estimators.OneClassDetector(nu=0.1).fit(no.generate.blobs().X).predict([[50.0, 50.0]]).tolist()
        [-1]
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        max_iter: int = -1,
        cache_size: float = CACHE_MB,
        verbose: bool | int = False,
        warm_start: bool = False,
    ) -> None:
        self.nu, self.kernel, self.degree, self.gamma, self.coef0 = nu, kernel, degree, gamma, coef0
        self.max_iter, self.cache_size, self.verbose = max_iter, cache_size, verbose
        self.solver, self.tol, self.time_limit, self.warm_start = solver, tol, time_limit, warm_start

    def fit(self, X: Matrix, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the model. Any `y` is ignored."""
        model = next(self._models(self._dataset(X, None, sample_weight)))
        return self._keep(model, "the one-class SVM", INSIDE_AND_OUTSIDE)

    def _models(self, sample: Dataset) -> Iterator[OneClassSVM]:
        yield OneClassSVM(sample, self.nu, self._kernel())

    @property
    def offset_(self) -> Array:
        """ρ, which `decision_function` takes from `score_samples`."""
        return -self.intercept_

    def decision_function(self, X: Matrix) -> Array:
        """A score for each row, positive inside."""
        rows = self._rows(X)
        return self.rule_.decision_function(rows)

    def score_samples(self, X: Matrix) -> Array:
        """f(x) for each row. The lower, the stranger the row."""
        return self.decision_function(X) + self.offset_
