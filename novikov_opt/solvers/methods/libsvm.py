"""LIBSVM and LIBLINEAR, through scikit-learn."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.composite.cvxpy_form import gram
from novikov_opt.kernels.standard import RBF, Polynomial
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.models.convex import Convex
from novikov_opt.models.nu import NuSVM, OneClassSVM
from novikov_opt.models.regression import Regression
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Matrix, with_short_indices
from novikov_opt.solvers.methods.fitted import multipliers_of
from novikov_opt.solvers.protocol import Context, Solver, SolverError
from novikov_opt.terms.losses import EpsilonInsensitive, Hinge, SquaredError, SquaredHinge
from novikov_opt.terms.penalties import Ridge

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_CONSTRAINED = "it takes no constraints, and no terms of your own"


def _fit(estimator: BaseEstimator, model: Convex, X: Matrix) -> BaseEstimator:
    from sklearn.exceptions import ConvergenceWarning

    fit, weights = model.composite.fit, model.data.weights[model.data.live]
    y = fit.target if isinstance(model, Regression) else fit.signs
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return estimator.fit(with_short_indices(X), y, sample_weight=weights)
        except ValueError as error:
            raise SolverError(str(error)) from error


def _counterpart(model: Convex) -> tuple[str, dict[str, object]] | None:
    """The name of scikit-learn's estimator for this model, and its parameters."""
    if isinstance(model, NuSVM | OneClassSVM):
        return "NuSVC" if isinstance(model, NuSVM) else "OneClassSVM", {"nu": model.nu}
    if isinstance(model, SVM) and model.loss == Hinge():
        return "SVC", {"C": model.C}
    if isinstance(model, Regression) and type(model.loss) is EpsilonInsensitive:
        return "SVR", {"C": model.C, "epsilon": model.loss.epsilon}
    return None


@dataclass(frozen=True)
class LIBSVM(Solver):
    """scikit-learn's `SVC`, `NuSVC`, `OneClassSVM` and `SVR`. They take no deadline, so `max_iter` bounds a run.

    Attributes:
        cache_mb: Its kernel cache, in megabytes.
        max_iter: The most iterations in one run.

    Examples:
        >>> model = no.SVM(no.generate.rings(), kernel=no.RBF())
        >>> print(no.solve(model, no.solvers.LIBSVM()).status)
        optimal
    """

    cache_mb: float = 2000
    max_iter: int = 5_000_000

    def refusal(self, model: Model) -> str | None:
        if not isinstance(primal := primal_of(model), Convex):
            return "it solves SVMs and their kin only"
        if primal.rules or not primal.provable or not _counterpart(primal):
            return f"{_CONSTRAINED}, and only the loss Hinge() or EpsilonInsensitive()"
        if primal.composite.fit.term.is_constraint:
            return "it has no hard margin"
        if not primal.composite.is_plain:
            return "it needs a positive definite quadratic penalty"
        return None if primal.intercept else "it always has an intercept"

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        from sklearn import svm

        primal = primal_of(model)
        assert isinstance(primal, Convex)
        counterpart = _counterpart(primal)
        assert counterpart
        (name, options), kernel, iterations = counterpart, primal.kernel, 0
        options |= {"cache_size": self.cache_mb, "max_iter": self.max_iter}
        with context.building():
            if kernel is None and primal.penalty == Ridge():
                X, options["kernel"] = primal.composite.live_rows(), "linear"
            elif type(kernel) in (RBF, Polynomial):
                X = primal.data.X[primal.data.live]
                options |= vars(kernel) | {"kernel": "rbf" if isinstance(kernel, RBF) else "poly"}
            else:
                X, options["kernel"] = gram(primal.composite), "precomputed"
        for tol in (10 * context.tol, context.tol / 10, context.tol / 1000):
            fitted = _fit(getattr(svm, name)(tol=tol, **options), primal, X)
            iterations += int(np.sum(fitted.n_iter_))
            support = np.arange(len(primal.data))[primal.data.live][fitted.support_]
            yield Candidate(
                multipliers=multipliers_of(primal, fitted, support)[0],
                iterations=iterations,
                claim="iteration limit" if fitted.fit_status_ else "converged",
                details={"options": options | {"tol": tol}},
            )
            if fitted.fit_status_:
                return


@dataclass(frozen=True)
class LIBLINEAR(Solver):
    """scikit-learn's `LinearSVC` and `LinearSVR`. They penalise the intercept, so the coefficients get their best one.

    They give no multipliers, so the lower bound comes from a second solve.

    Attributes:
        max_iter: The most passes in one run.

    Examples:
        >>> model = no.SVM(no.generate.blobs(), loss=no.SquaredHinge(), intercept=False)
        >>> print(no.solve(model, no.solvers.LIBLINEAR()).status)
        optimal
    """

    max_iter: int = 10_000

    def _options(self, model: Convex | None) -> dict[str, object] | None:
        if not isinstance(model, SVM | Regression):
            return None
        loss = model.loss
        options = {"C": model.C, "fit_intercept": model.intercept, "max_iter": self.max_iter}
        if type(loss) is EpsilonInsensitive:
            return options | {"loss": "epsilon_insensitive", "epsilon": loss.epsilon}
        names: dict[type, str] = {
            Hinge: "hinge",
            SquaredHinge: "squared_hinge",
            SquaredError: "squared_epsilon_insensitive",
        }
        return options | {"loss": names[type(loss)]} if type(loss) in names else None

    def refusal(self, model: Model) -> str | None:
        if not isinstance(primal := primal_of(model), Convex) or primal.rules or not self._options(primal):
            return f"{_CONSTRAINED}, and only the loss Hinge(), SquaredHinge(), EpsilonInsensitive() or SquaredError()"
        if primal.composite.fit.term.is_constraint:
            return "it has no hard margin"
        return (
            None
            if primal.kernel is None and primal.penalty == Ridge()
            else "it takes only Ridge(), and no kernel"
        )

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        from sklearn.svm import LinearSVC, LinearSVR

        primal, iterations = primal_of(model), 0
        assert isinstance(primal, Convex)
        fixed = self._options(primal)
        assert primal and fixed
        # A larger constant column is penalised less.
        for tol, scaling in ((100 * context.tol, 1), (context.tol, 10)):
            options = fixed | {"tol": tol, "intercept_scaling": scaling}
            estimator = (LinearSVR if isinstance(primal, Regression) else LinearSVC)(
                random_state=0, **options
            )
            fitted = _fit(estimator, primal, primal.composite.live_rows())
            iterations += fitted.n_iter_
            limited = fitted.n_iter_ >= self.max_iter
            claim = "iteration limit" if limited else "converged"
            yield Candidate(
                coef=fitted.coef_, iterations=iterations, claim=claim, details={"options": options}
            )
            if limited:
                return
