"""The support vector machine and the ν-SVM as scikit-learn classifiers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.base import (
    MARGIN,
    Classifier,
    ClassWeight,
    KernelLike,
    against_the_rest,
    rule_for,
    start_from,
)
from novikov_opt.estimators.rule import PairExpansions, Rule
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.nu import NuSVM
from novikov_opt.models.svm import SVM, SVMSolution
from novikov_opt.numerics.arrays import Array, Matrix, positive
from novikov_opt.selection.batch import Batched
from novikov_opt.selection.family import Family
from novikov_opt.selection.problems import Scheme
from novikov_opt.selection.shared_kernel import SharedKernel
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import solved
from novikov_opt.terms.losses import CustomLoss, Hinge, Loss
from novikov_opt.terms.own import Rules
from novikov_opt.terms.penalties import Penalty, Ridge

Builder: TypeAlias = Callable[..., SVM | NuSVM]
_Problem: TypeAlias = tuple[Dataset, Array | None, SharedKernel | None]  # with a pair's rows and kernel

_NO_PAIRS = "decision_function_shape='ovo' needs a fit of the pairs; fit with multi_class='ovo' or 'auto'"
NO_MARGIN = "there is no margin at this nu, as the classes overlap too much; raise nu"
_TINY = 500  # rows up to which a pair is mostly Python, which threads only slow
_SMALL = 5000  # rows up to which whole pairs keep the cores busier than one pair's kernel does


class NoMarginError(ValueError):
    """ν is too small for these classes, so the best function is zero."""


class _SupportVectorClassifier(Classifier):
    """What the C and the ν form share: the two-class problems, and LIBSVM's layout of their answers."""

    def _builder(self) -> Builder:
        """The map from a two-class problem and a kernel to its model."""
        raise NotImplementedError

    def _prepared(self, sample: Dataset) -> tuple[Dataset, Kernel | None]:
        """The rows under the class weights, and the kernel with its width."""
        kernel, data = self._kernel(), self._weighted(sample)
        # The width is the sample's, as class weights are prices and not frequencies.
        return data, kernel and kernel.fitted(sample).suited(data, self.fit_intercept)

    def _is_pairwise(self, classes: Array) -> bool:
        if self.multi_class not in ("auto", "ovo", "ovr"):
            raise ValueError(f"multi_class is 'auto', 'ovo' or 'ovr', not {self.multi_class!r}")
        if self.decision_function_shape not in ("ovo", "ovr"):
            raise ValueError(
                f"decision_function_shape is 'ovo' or 'ovr', not {self.decision_function_shape!r}"
            )
        if self._scores_pairs(classes) and self.multi_class == "ovr":
            raise ValueError(_NO_PAIRS)
        return self.multi_class == "ovo" or (
            self.multi_class == "auto" and bool(self._kernel() or self._scores_pairs(classes))
        )

    def _batch(self, data: Dataset) -> Sequence[SVMSolution | None]:
        """The solutions of those pairs that can be solved together, in the pairs' order."""
        return []

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve each two-class problem. A weight of 2 means the same as the row given twice."""
        data, self.kernel_ = self._prepared(self._dataset(X, y, sample_weight))
        options = self.solver, self.tol, self.time_limit
        work = partial(_solve, self._builder(), self.kernel_, options, self.fit_intercept)
        members = [data.codes == k for k in range(len(data.classes))]
        pairwise = self._is_pairwise(self.classes_)
        if pairwise and len(members) > 2:
            self._fit_pairs(work, data, members)
        else:
            problems = against_the_rest(data)
            solutions = self._solve_all(work, {name: (part, None, None) for name, part in problems.items()})
            parts = zip(solutions, problems.values(), strict=True)
            coef = np.reshape([self._signed(s, part.signs) for s, part in parts], (len(problems), len(data)))
            self._keep_support(coef, data, members)
            self.rule_ = rule_for(data, solutions)
        self.shape_fit_ = data.X.shape
        return self

    def _fit_pairs(
        self, work: Callable[[_Problem, SVMSolution | None], SVMSolution], data: Dataset, members: list[Array]
    ) -> None:
        labels, kernel = data.classes.tolist(), self.kernel_
        pairs = {
            (i, j): np.flatnonzero(members[i] | members[j]) for i, j in combinations(range(len(labels)), 2)
        }
        # A hard margin's proof of infeasibility looks at the rows themselves.
        is_soft = np.inf > getattr(self, "C", 0)
        shared = SharedKernel(kernel, data.X) if kernel and (kernel.precomputed or is_soft) else None
        problems = {
            f"{labels[j]!r} against {labels[i]!r}": (data, rows, shared) for (i, j), rows in pairs.items()
        }
        tuned = (
            self.solver == "auto"
            and kernel is not None
            and not isinstance(getattr(self, "loss", None), CustomLoss)
        )
        known = dict(zip(problems, self._batch(data), strict=False))
        is_small = tuned and not known and _TINY < max(map(len, pairs.values())) <= _SMALL
        solutions = self._solve_all(work, problems, small=is_small, known=known)
        # A model's score is positive for its last class, and LIBSVM's for the first of a pair.
        coef = np.zeros((len(labels) - 1, len(data)))
        for ((i, j), rows), solution in zip(pairs.items(), solutions, strict=True):
            is_last = members[j][rows]
            coef[np.where(is_last, i, j - 1), rows] -= self._signed(solution, 2.0 * is_last - 1)
        self._keep_support(coef, data, members)
        intercepts = -rule_for(data, solutions).intercepts
        decision: Plane | PairExpansions
        if kernel is None:
            decision = Plane(
                -np.column_stack([s.coef / s.margin for s in solutions]), intercepts, data.classes
            )
        else:
            vectors = kernel.points(data.X)[self.support_] if kernel.precomputed else self.support_vectors_
            decision = PairExpansions(
                kernel, vectors, self.n_support_, self.dual_coef_, intercepts, data.X.shape[1]
            )
        self.rule_ = Rule(data.classes, (decision,), voting=True, break_ties=bool(self.break_ties))

    def _signed(self, solution: SVMSolution, signs: Array) -> Array:
        """gλ for each of a problem's rows, in units of its margin."""
        if self.kernel_:
            return solution.coef / solution.margin
        return (
            np.zeros(len(signs))
            if solution.multipliers is None
            else signs * solution.multipliers / solution.margin
        )

    def _keep_support(self, coef: Array, data: Dataset, members: list[Array]) -> None:
        used = coef.any(0)
        by_class = [np.flatnonzero(used & rows) for rows in members]
        self.support_, self.n_support_ = np.concatenate(by_class), np.array(list(map(len, by_class)))
        self.dual_coef_ = coef[:, self.support_]
        precomputed = self.kernel_ and self.kernel_.precomputed
        self.support_vectors_ = np.empty((0, 0)) if precomputed else data.X[self.support_]

    def decision_function(self, X: Matrix) -> Array:
        """A score for each row; with more than two classes, a column for each class or for each pair."""
        check_is_fitted(self)
        if not self._scores_pairs(self.classes_):
            return super().decision_function(X)
        rows, rule, seen = self._rows(X), self.rule_, self._seen()
        if len(rule.classes) > 2 and not rule.voting:
            raise ValueError(_NO_PAIRS)
        scores = rule.scores(rows) if rule.voting else -rule.scores(rows)
        if seen.all():
            return scores
        # A class with no weight loses to each that has some.
        first, second = (seen[side] for side in np.triu_indices(len(seen), 1))
        padded = np.tile(MARGIN * first - MARGIN * second, (len(scores), 1))
        padded[:, first & second] = scores
        return padded

    def _scores_pairs(self, classes: Array) -> bool:
        return self.decision_function_shape == "ovo" and len(classes) > 2


class SVMClassifier(_SupportVectorClassifier):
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
        loss: A loss term; by default `Hinge()`.
        penalty: A penalty term, with the linear kernel; by default `Ridge()`.
        constraints: With the linear kernel, a function from the CVXPY variables a and b to constraints.
        fit_intercept: Whether there is a b.
        positions: Where each feature lies on its axis; by default read from a data frame's column names.
        multi_class: "ovo" for a vote among pairs, "ovr" for each class against the rest, or "auto" for
            "ovo", except with the linear kernel when the scores of pairs are not asked for.
        decision_function_shape: "ovo" for the score of each pair, in place of one for each class.
        break_ties: Whether a tied vote goes by the scores, and not to the first class.
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds for each two-class problem.
        warm_start: Whether `fit` starts from the last solutions.
        n_jobs: How many problems joblib solves at once. By default the solvers' own threads use the cores.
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
        loss: Loss | None = None,
        penalty: Penalty | None = None,
        constraints: Rules | None = None,
        fit_intercept: bool = True,
        positions: ArrayLike | None = None,
        multi_class: str = "auto",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C, self.kernel, self.degree, self.gamma, self.coef0 = C, kernel, degree, gamma, coef0
        self.class_weight, self.loss, self.penalty = class_weight, loss, penalty
        self.constraints, self.fit_intercept, self.positions = constraints, fit_intercept, positions
        self.multi_class, self.break_ties = multi_class, break_ties
        self.decision_function_shape = decision_function_shape
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def _builder(self) -> Builder:
        return partial(
            SVM,
            C=self.C,
            loss=Hinge() if self.loss is None else self.loss,
            penalty=Ridge() if self.penalty is None else self.penalty,
            constraints=self.constraints,
            intercept=self.fit_intercept,
        )

    def _family(self, data: Dataset) -> Family:
        scheme: Scheme = "pairs" if self._is_pairwise(data.classes) else "rest"
        return self._family_of(data, scheme, self._builder(), Hinge() if self.loss is None else self.loss)

    def _batch(self, data: Dataset) -> Sequence[SVMSolution | None]:
        is_plain = (
            self.loss in (None, Hinge())
            and self.fit_intercept
            and positive(self.C, "C", infinite=True) < np.inf
        )
        is_open = self.solver == "auto" and not (self.time_limit or self.warm_start or self.n_jobs)
        if not (
            self.kernel_
            and is_plain
            and is_open
            and Batched.suits(data)
            and 0 < positive(self.tol, "tol") < 1
        ):
            return []
        return Batched(data, self.kernel_, self.tol).solutions(self.C)


class NuSVMClassifier(_SupportVectorClassifier):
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
        solver: A solver's name, or a solver.
        tol: The relative gap to reach.
        time_limit: Seconds for each pair.
        warm_start: Whether `fit` starts from the last solutions.
        n_jobs: How many pairs joblib solves at once. By default the solvers' own threads use the cores.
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
        solver: str | Solver = "auto",
        tol: float = 1e-6,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu, self.kernel, self.degree, self.gamma, self.coef0 = nu, kernel, degree, gamma, coef0
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.solver, self.tol, self.time_limit = solver, tol, time_limit
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def _builder(self) -> Builder:
        return partial(_nu_svm, self.nu)


def _nu_svm(nu: float | None, data: Dataset, kernel: Kernel | None) -> NuSVM:
    most = 2 * min(data.weights[data.signs == sign].sum() for sign in (-1, 1)) / data.weights.sum()
    return NuSVM(data, (0.5 if most >= 0.5 else 0.9 * most) if nu is None else nu, kernel)


def _solve(
    build: Builder,
    kernel: Kernel | None,
    options: tuple[str | Solver, float, float | None],
    intercept: bool,
    problem: _Problem,
    earlier: SVMSolution | None,
) -> SVMSolution:
    data, rows, shared = problem
    names = data.feature_names
    if shared and rows is not None:
        data, kernel = Dataset(rows[:, None], data.y[rows], data.weights[rows]), shared
    elif rows is not None:
        data = data.take(rows)
        if kernel and kernel.suited(data, intercept) is not kernel:
            kernel = 1 * kernel  # all pairs need one kernel, and a multiple is never centred
    model = build(data, kernel=kernel)
    solution = solved(model, *options, start_from(earlier, coef=model.space.size, multipliers=len(data)))
    solution = replace(shared.in_real_terms(solution), feature_names=names) if shared else solution
    if solution.margin == 1 or not isinstance(decision := solution.decision, Plane | Expansion):
        return solution
    if not solution.margin > 0:
        raise NoMarginError(f"{NO_MARGIN} ({solution.status})")
    scaled = replace(
        decision, coef=decision.coef / solution.margin, intercept=decision.intercept / solution.margin
    )
    return replace(solution, decision=scaled)
