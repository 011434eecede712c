"""A fitted scikit-learn estimator as a candidate for a model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.standard import CentredPolynomial
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.models.nu import NuSVM, OneClassSVM
from novikov_opt.models.regression import Regression
from novikov_opt.numerics.arrays import Array, dense, scattered

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def multipliers_of(model: Model, fitted: BaseEstimator, support: Array) -> tuple[Array, float]:
    """λ from `dual_coef_`, which has signs, and the factor by which the estimator's function is too small.

    LIBSVM divides a ν-SVM's function by ρ, which is found again from Σλ = νW.
    """
    primal, data = primal_of(model), _data(model)
    signed = scattered(dense(fitted.dual_coef_).ravel(), support, len(data))
    if isinstance(primal, Regression | OneClassSVM):
        return signed, 1.0
    scale = -primal.composite.cost[1] / np.abs(signed).sum() if isinstance(primal, NuSVM) else 1.0
    return scale * data.signs * signed, float(scale)


def candidate_of(model: Model, fitted: BaseEstimator) -> Candidate:
    """A fitted `SVC`, `NuSVC`, `OneClassSVM`, `SVR` or linear model, as a candidate for the model.

    Args:
        model: The model that the estimator solved.
        fitted: The estimator.

    Returns:
        A `Candidate`.

    Examples:
        >>> from sklearn.svm import SVC
        >>> data = no.generate.blobs()
        >>> no.solvers.candidate_of(no.SVM(data), SVC(kernel="linear").fit(data.X, data.y)).multipliers.shape
        (100,)
    """
    if not hasattr(fitted, "intercept_"):
        raise TypeError(
            f"an answer is a Candidate, or a fitted estimator such as SVC, not this {type(fitted).__name__}"
        )
    data, primal = _data(model), primal_of(model)
    classifies, classes = not isinstance(primal, Regression | OneClassSVM), getattr(fitted, "classes_", None)
    if classifies != (classes is not None):
        raise ValueError(
            f"a {type(fitted).__name__} does not answer this model, which is a {model.statement().title}"
        )
    if classifies and not np.array_equal(fitted.classes_, data.classes):
        raise ValueError(f"it was fitted to the classes {classes}, and the model has {data.classes}")
    multipliers, coef, scale = None, None, 1.0
    if hasattr(fitted, "support_"):
        multipliers, scale = multipliers_of(model, fitted, _support(fitted, data))
        coef = multipliers * data.signs if classifies else multipliers
    if not (getattr(primal or model, "kernel", None) or getattr(model, "kernels", None)):
        if not hasattr(fitted, "coef_") and fitted.kernel != "precomputed":
            raise ValueError(f"it was fitted with the kernel {fitted.kernel!r}, and the model is linear")
        coef = scale * dense(fitted.coef_).ravel() if hasattr(fitted, "coef_") else None
    elif coef is None:
        raise ValueError("it is a linear model, and this one has a kernel")
    intercept = scale * float(np.ravel(fitted.intercept_)[0])
    # Under a centred kernel, the intercept is the score at the centre. Our own estimators know that.
    if (
        primal
        and isinstance(kernel := primal.kernel, CentredPolynomial)
        and getattr(fitted, "kernel_", None) != kernel
    ):
        intercept += float(kernel.kernel(kernel.centre[None], data.X)[0] @ coef)
    rho = scale if isinstance(primal, NuSVM) and multipliers is not None else None
    return Candidate(coef=coef, intercept=intercept, rho=rho, multipliers=multipliers)


def _support(fitted: BaseEstimator, data: Dataset) -> Array:
    """The rows of the support vectors. LIBSVM numbers them after dropping those of weight zero, and we do not."""
    if fitted.shape_fit_[0] != len(data):
        raise ValueError(f"it was fitted to {fitted.shape_fit_[0]} rows, and the model has {len(data)}")
    live, support = np.flatnonzero(data.weights), fitted.support_
    if hasattr(fitted, "solutions_") or support.max(initial=0) >= len(live):
        return support
    # scikit-learn-intelex leaves out the last sparse columns, if no support vector uses them.
    vectors = fitted.support_vectors_
    if vectors.shape[0] and not abs(data.X[support][:, : vectors.shape[1]] - vectors).max():
        return support  # it was fitted without the weights
    return live[support]


def _data(model: Model) -> Dataset:
    if not isinstance(data := getattr(model, "data", None), Dataset):
        raise TypeError(f"a fitted estimator is no answer to {model!r}; give a Candidate")
    return data
