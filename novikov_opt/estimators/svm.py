"""The support vector machine and the ν-SVM as scikit-learn classifiers."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.base import ClassWeight, KernelLike, against_the_rest, term_of
from novikov_opt.estimators.support_vectors import Builder, Seed, SupportVectorClassifier
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import RBF
from novikov_opt.models.nu import NuSVM
from novikov_opt.models.svm import SVM, SVMSolution
from novikov_opt.numerics.arrays import Array, positive
from novikov_opt.selection.batch import Batched, is_worth_batching
from novikov_opt.selection.family import Family, Fold
from novikov_opt.selection.folds import Split
from novikov_opt.selection.gram import Gram
from novikov_opt.selection.planes import planes, suits_planes
from novikov_opt.selection.problems import Scheme
from novikov_opt.solvers.protocol import CACHE_MB, Solver
from novikov_opt.terms.losses import Hinge, Logistic, Loss, SquaredHinge
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import Penalty

_LOSSES: dict[str, Loss] = {"hinge": Hinge(), "squared_hinge": SquaredHinge(), "log_loss": Logistic()}


class SVMClassifier(SupportVectorClassifier):
    """minimise penalty(a) + C Σⱼ wⱼ ℓ(gⱼ(a·xⱼ + b)) for each two-class problem, with a certificate.

    It has `SVC`'s fitted attributes, in the same layout: `support_`, `support_vectors_`, `n_support_`,
    `dual_coef_`, `intercept_`, `coef_`, `class_weight_`, `n_iter_`, `fit_status_` and `shape_fit_`. Under one
    against the rest, `dual_coef_` has a row for each class. `kernel_` is the kernel with its width. A polynomial
    one is centred if the rows lie far from zero, and `intercept_` then goes with that.

    Args:
        C: The price of loss.
        kernel: "rbf", "linear", "poly", "laplacian", "precomputed", a kernel term, or a function.
        degree: Of the "poly" kernel.
        gamma: A named kernel's width: a number, "auto", or "scale" for 1/(n·var X) under the sample weights.
        coef0: The constant of the "poly" kernel.
        class_weight: A dict from labels to multiples of C, or "balanced".
        loss: A loss term, or "hinge" (the default), "squared_hinge" or "log_loss".
        penalty: With the linear kernel, a penalty term, or "l2" (the default) or "l1".
        constraints: With the linear kernel, a function from the CVXPY variables a and b to constraints.
        fit_intercept: Whether there is a b.
        positions: Where each feature lies on its axis; by default read from a data frame's column names.
        multi_class: "ovo" for a vote among pairs, "ovr" for each class against the rest, or "auto" for
            "ovo", except with the linear kernel when the scores of pairs are not asked for.
        decision_function_shape: "ovo" for the score of each pair, in place of one for each class.
        break_ties: Whether a tied vote goes by the scores, and not to the first class.
        probability: Whether to calibrate `predict_proba` on held-out scores, which takes five more fits.
        random_state: For the folds of that calibration. None is the same as 0.
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds for each two-class problem.
        max_iter: The most iterations of the solver on one model, or −1 for no limit.
        cache_size: The most megabytes for kernel values.
        verbose: Whether to print a line for each model that is solved.
        warm_start: Whether `fit` starts from the last solutions.
        n_jobs: How many problems joblib solves at once. By default the solvers' own threads use the cores.

    Examples:
        >>> data = no.generate.rings()
        >>> classifier = no.estimators.SVMClassifier(C=10).fit(data.X, data.y)
        >>> print(classifier.score(data.X, data.y), classifier.certificates_[0].status)
        1.0 optimal
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        loss: Loss | str | None = None,
        penalty: Penalty | str | None = None,
        constraints: Rules | None = None,
        fit_intercept: bool = True,
        positions: ArrayLike | None = None,
        multi_class: str = "auto",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        random_state: Seed = None,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        max_iter: int = -1,
        cache_size: float = CACHE_MB,
        verbose: bool | int = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.class_weight, self.loss, self.penalty = class_weight, loss, penalty
        self.constraints, self.fit_intercept, self.positions = constraints, fit_intercept, positions
        self.multi_class, self.break_ties = multi_class, break_ties
        self.decision_function_shape = decision_function_shape
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.max_iter, self.cache_size, self.verbose = max_iter, cache_size, verbose
        self.probability, self.random_state = probability, random_state
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def _loss(self) -> Loss:
        return term_of(self.loss, _LOSSES, "loss")

    def _builder(self) -> Builder:
        return partial(
            SVM,
            C=self.C,
            loss=self._loss(),
            penalty=self._penalty(),
            constraints=self.constraints,
            intercept=self.fit_intercept,
        )

    def _family(self, data: Dataset) -> Family:
        scheme: Scheme = "pairs" if self._is_pairwise(data.classes) else "rest"
        return self._family_of(data, scheme, self._builder(), self._loss())

    def _held_out(self, data: Dataset, splits: Sequence[Split]) -> list[Array]:
        family, kernel = self._family(data), self.kernel_
        folds = [
            Fold(data.weights * np.bincount(train, minlength=len(data)), test, kernel)
            for train, test in splits
        ]
        width = float(kernel.gamma) if type(kernel) is RBF else 0.0
        gram = Gram(data.X, family.problems.order, 1e6 * self.cache_size, width)
        found = dict(family.held_out(folds, np.array([float(self.C)]), gram))
        return [found[k].values[0] for k in range(len(folds))]

    def _batch(self, data: Dataset) -> Sequence[SVMSolution | None]:
        is_soft = positive(self.C, "C", infinite=True) < np.inf
        is_fresh = not (self.warm_start or self.n_jobs)
        is_apt = is_worth_batching(data) and 0 < positive(self.tol, "tol") < 1
        if not (is_soft and is_fresh and is_apt and (loss := self._swept_loss(self._loss()))):
            return []
        budget, is_pairwise = 1e6 * self.cache_size, self._is_pairwise(self.classes_)
        if is_pairwise and self.kernel_ and loss == Hinge():
            return Batched(data, self.kernel_, self.tol, budget).solutions(self.C)
        if not (is_pairwise or self.kernel_) and suits_planes(data, loss, budget):
            models = [SVM(part, self.C, loss=self._loss()) for part in against_the_rest(data).values()]
            return planes(models, loss, self.tol)
        return []


class NuSVMClassifier(SupportVectorClassifier):
    """The ν-SVM for each pair of classes, with a certificate. It scores as `NuSVC` does, with the margins at ±1.

    Args:
        nu: At most this share of a pair's weight falls short of the margin. It can be no more than twice the share
            of the pair's smaller class. By default it is 0.5, or for a pair that does not allow that, nine tenths
            of the most that it does.
        kernel: "rbf", "linear", "poly", "laplacian", "precomputed", a kernel term, or a function.
        degree: Of the "poly" kernel.
        gamma: A named kernel's width: a number, "auto", or "scale" for 1/(n·var X) under the sample weights.
        coef0: The constant of the "poly" kernel.
        decision_function_shape: "ovo" for the score of each pair, in place of one for each class.
        break_ties: Whether a tied vote goes by the scores, and not to the first class.
        probability: Whether to calibrate `predict_proba` on held-out scores, which takes five more fits.
        random_state: For the folds of that calibration. None is the same as 0.
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds for each pair.
        max_iter: The most iterations of the solver on one model, or −1 for no limit.
        cache_size: The most megabytes for kernel values.
        verbose: Whether to print a line for each model that is solved.
        warm_start: Whether `fit` starts from the last solutions.
        n_jobs: How many pairs joblib solves at once. By default the solvers' own threads use the cores.

    Examples:
        >>> data = no.generate.rings()
        >>> len(no.estimators.NuSVMClassifier(nu=0.2).fit(data.X, data.y).support_) >= 0.2 * len(data)
        True
    """

    multi_class, fit_intercept = "ovo", True

    def __init__(
        self,
        *,
        nu: float | None = None,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        probability: bool = False,
        random_state: Seed = None,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        max_iter: int = -1,
        cache_size: float = CACHE_MB,
        verbose: bool | int = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu, self.kernel, self.degree, self.gamma, self.coef0 = nu, kernel, degree, gamma, coef0
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.max_iter, self.cache_size, self.verbose = max_iter, cache_size, verbose
        self.probability, self.random_state = probability, random_state
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def _builder(self) -> Builder:
        return partial(_nu_svm, self.nu)


def _nu_svm(nu: float | None, data: Dataset, kernel: Kernel | None) -> NuSVM:
    most = 2 * min(data.weights[data.signs == sign].sum() for sign in (-1, 1)) / data.weights.sum()
    return NuSVM(data, (0.5 if most >= 0.5 else 0.9 * most) if nu is None else nu, kernel)
