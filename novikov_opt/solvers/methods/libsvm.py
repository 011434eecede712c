"""LIBSVM and LIBLINEAR, through scikit-learn."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from novikov_opt.kernels.standard import RBF, CentredPolynomial, Polynomial
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import SVM, primal_of
from novikov_opt.models.svm_forms import scattered
from novikov_opt.numerics.arrays import Matrix, dense
from novikov_opt.solvers.protocol import Context, Solver, SolverError
from novikov_opt.terms.losses import Hinge, SquaredHinge
from novikov_opt.terms.penalties import Ridge


def candidate_of(model: Model, fitted: Any) -> Candidate:
    """A fitted `SVC`, `LinearSVC` or other linear classifier, as a candidate for the model."""
    if not hasattr(fitted, "classes_") or not hasattr(fitted, "intercept_"):
        raise TypeError(
            f"an answer is a Candidate, or a fitted SVC or LinearSVC, not this {type(fitted).__name__}"
        )
    data, svm = model.data, primal_of(model)  # type: ignore[attr-defined]
    if not np.array_equal(fitted.classes_, data.classes):
        raise ValueError(f"it was fitted to the classes {fitted.classes_}, and the model has {data.classes}")
    multipliers = coef = None
    if hasattr(fitted, "support_"):
        if fitted.shape_fit_[0] != len(data):
            raise ValueError(f"it was fitted to {fitted.shape_fit_[0]} rows, and the model has {len(data)}")
        # `dual_coef_` is gλ on the support rows, which LIBSVM numbers after dropping those of weight zero.
        support = (
            np.flatnonzero(data.weights)[fitted.support_]
            if fitted.support_.max() < np.count_nonzero(data.weights)
            else fitted.support_
        )
        coef = scattered(dense(fitted.dual_coef_).ravel(), support, len(data))
        multipliers = data.signs * coef
    if not (getattr(svm or model, "kernel", None) or getattr(model, "kernels", None)):
        if not hasattr(fitted, "coef_") and fitted.kernel != "precomputed":
            raise ValueError(f"it was fitted with the kernel {fitted.kernel!r}, and the model is linear")
        coef = dense(fitted.coef_).ravel() if hasattr(fitted, "coef_") else None
    elif coef is None:
        raise ValueError("it is a linear classifier, and the model has a kernel")
    intercept = float(np.ravel(fitted.intercept_)[0])
    # Under a centred kernel, the intercept is the score at the centre.
    if svm and isinstance(kernel := svm.kernel, CentredPolynomial):
        intercept += float(kernel.kernel(kernel.centre[None], data.X)[0] @ coef)
    return Candidate(coef=coef, intercept=intercept, multipliers=multipliers)


def _refusal(model: Model, losses: tuple[Any, ...]) -> str | None:
    if (svm := primal_of(model)) is None:
        return "it solves SVMs only"
    if svm.needs_conic or svm.loss not in losses:
        return f"it takes no constraints, no terms of your own, and only the loss {' or '.join(map(repr, losses))}"
    return "it has no hard margin" if svm.hard else None


def _fit(estimator: Any, svm: SVM, X: Matrix) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    if sparse.issparse(X):  # both libraries want 32-bit indices
        X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return estimator.fit(X, svm.data.signs[svm.live], svm.data.weights[svm.live])
        except ValueError as error:
            raise SolverError(str(error)) from error


@dataclass(frozen=True)
class LIBSVM(Solver):
    """scikit-learn's `SVC`. It takes no deadline, so `max_iter` is what bounds a run.

    Attributes:
        cache_mb: Its kernel cache, in megabytes.
        max_iter: The most iterations in one run.
    """

    cache_mb: float = 2000
    max_iter: int = 5_000_000

    def refusal(self, model: Model) -> str | None:
        if reason := _refusal(model, (Hinge(),)):
            return reason
        svm = primal_of(model)
        if isinstance(space := svm.space, FeatureSpace) and not (
            space.regulariser.definite and space.regulariser.D is None
        ):
            return "it needs a positive definite quadratic penalty"
        return None if svm.intercept else "it always has an intercept"

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        from sklearn.svm import SVC

        svm = primal_of(model)
        with context.building():
            X, kernel = svm.data.X, svm.kernel
            options: dict[str, Any] = {"C": svm.C, "cache_size": self.cache_mb, "max_iter": self.max_iter}
            if kernel is None and svm.penalty == Ridge():
                X, options["kernel"] = svm.space.rows, "linear"
            elif isinstance(kernel, RBF | Polynomial):
                options |= vars(kernel) | {"kernel": "rbf" if isinstance(kernel, RBF) else "poly"}
            else:
                X, options["kernel"] = svm.space.gram()[:, svm.live], "precomputed"
        iterations = 0
        for tol in (10 * context.tol, context.tol / 10, context.tol / 1000):
            fitted = _fit(SVC(tol=tol, **options), svm, X[svm.live])
            iterations += int(fitted.n_iter_[0])
            support = np.arange(len(svm.data))[svm.live][fitted.support_]
            yield Candidate(
                multipliers=scattered(np.abs(dense(fitted.dual_coef_)).ravel(), support, len(svm.data)),
                iterations=iterations,
                claim="iteration limit" if fitted.fit_status_ else "converged",
                details={"options": options | {"tol": tol}},
            )
            if fitted.fit_status_:
                return


@dataclass(frozen=True)
class LIBLINEAR(Solver):
    """scikit-learn's `LinearSVC`. It penalises the intercept, so its coefficients get their best one.

    It gives no multipliers, so its lower bound comes from a second solve.

    Attributes:
        max_iter: The most passes in one run.
    """

    max_iter: int = 10_000

    def refusal(self, model: Model) -> str | None:
        if reason := _refusal(model, (Hinge(), SquaredHinge())):
            return reason
        svm = primal_of(model)
        return (
            None if svm.kernel is None and svm.penalty == Ridge() else "it takes only Ridge(), and no kernel"
        )

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        from sklearn.svm import LinearSVC

        svm = primal_of(model)
        loss, iterations = "hinge" if svm.loss == Hinge() else "squared_hinge", 0
        fixed = {"C": svm.C, "loss": loss, "fit_intercept": svm.intercept, "max_iter": self.max_iter}
        for tol, scaling in (
            (100 * context.tol, 1),
            (context.tol, 10),
        ):  # a larger constant column is penalised less
            options = fixed | {"tol": tol, "intercept_scaling": scaling}
            fitted = _fit(LinearSVC(random_state=0, **options), svm, svm.space.rows[svm.live])
            iterations += fitted.n_iter_
            limited = fitted.n_iter_ >= self.max_iter
            claim = "iteration limit" if limited else "converged"
            yield Candidate(
                coef=fitted.coef_, iterations=iterations, claim=claim, details={"options": options}
            )
            if limited:
                return
