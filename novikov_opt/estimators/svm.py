"""The support vector machine as a scikit-learn classifier."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.base import (
    MARGIN,
    Classifier,
    ClassWeight,
    KernelLike,
    against_the_rest,
    kernel_of,
    rule_for,
    start_from,
)
from novikov_opt.estimators.rule import PairExpansions, Rule
from novikov_opt.estimators.shared_kernel import SharedKernel
from novikov_opt.models.svm import SVM, SVMSolution
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import solved
from novikov_opt.terms.losses import CustomLoss, Hinge, Loss
from novikov_opt.terms.penalties import Penalty, Ridge

if TYPE_CHECKING:
    from cvxpy import Constraint, Variable

_Problem: TypeAlias = tuple[
    Dataset, Array | None, SharedKernel | None
]  # the data, a pair's rows, their kernel

_NO_PAIRS = "decision_function_shape='ovo' needs a fit of the pairs; fit with multi_class='ovo' or 'auto'"
_TINY = 500  # rows up to which a pair is mostly Python, which threads only slow
_SMALL = 5000  # rows up to which whole pairs keep the cores busier than one pair's kernel does


class SVMClassifier(Classifier):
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
        constraints: Callable[["Variable", "Variable"], Sequence["Constraint"]] | None = None,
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

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve each two-class problem. A weight of 2 means the same as the row given twice."""
        kernel = kernel_of(self.kernel, self.gamma, self.degree, self.coef0)
        if kernel and (self.penalty not in (None, Ridge()) or self.constraints is not None):
            raise ValueError("a penalty or constraints act on coefficients, so they need kernel='linear'")
        if not isinstance(self.kernel, str) and (self.gamma, self.degree, self.coef0) != ("scale", 3, 0):
            raise ValueError("gamma, degree and coef0 go with a kernel's name; a kernel term holds its own")
        if self.multi_class not in ("auto", "ovo", "ovr"):
            raise ValueError(f"multi_class is 'auto', 'ovo' or 'ovr', not {self.multi_class!r}")
        if self.decision_function_shape not in ("ovo", "ovr"):
            raise ValueError(
                f"decision_function_shape is 'ovo' or 'ovr', not {self.decision_function_shape!r}"
            )
        sample = self._dataset(X, y, sample_weight)
        data = self._weighted(sample)
        # The width is the sample's, as class weights are prices and not frequencies.
        self.kernel_ = kernel = kernel and kernel.fitted(sample).suited(data, self.fit_intercept)
        terms = {
            "C": self.C,
            "kernel": kernel,
            "loss": Hinge() if self.loss is None else self.loss,
            "penalty": Ridge() if self.penalty is None else self.penalty,
            "constraints": self.constraints,
            "intercept": self.fit_intercept,
        }
        work = partial(_solve, terms, {"solver": self.solver, "tol": self.tol, "time_limit": self.time_limit})
        members, by_pair = [data.y == label for label in data.classes], self._scores_pairs()
        pairwise = self.multi_class == "ovo" or (self.multi_class == "auto" and (kernel or by_pair))
        if by_pair and not pairwise:
            raise ValueError(_NO_PAIRS)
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
        shared = SharedKernel(kernel, data.X) if kernel and (kernel.precomputed or np.inf > self.C) else None
        problems = {
            f"{labels[j]!r} against {labels[i]!r}": (data, rows, shared) for (i, j), rows in pairs.items()
        }
        tuned = self.solver == "auto" and kernel is not None and not isinstance(self.loss, CustomLoss)
        solutions = self._solve_all(
            work, problems, small=tuned and _TINY < max(map(len, pairs.values())) <= _SMALL
        )
        # A model's score is positive for its last class, and LIBSVM's for the first of a pair.
        coef = np.zeros((len(labels) - 1, len(data)))
        for ((i, j), rows), solution in zip(pairs.items(), solutions, strict=True):
            is_last = members[j][rows]
            coef[np.where(is_last, i, j - 1), rows] -= self._signed(solution, 2.0 * is_last - 1)
        self._keep_support(coef, data, members)
        intercepts: Any = -rule_for(data, solutions).intercepts  # a `Plane` declares only one
        decision: Plane | PairExpansions
        if kernel is None:
            decision = Plane(-np.column_stack([s.coef for s in solutions]), intercepts, data.classes)
        else:
            vectors = kernel.points(data.X)[self.support_] if kernel.precomputed else self.support_vectors_
            decision = PairExpansions(
                kernel, vectors, self.n_support_, self.dual_coef_, intercepts, data.X.shape[1]
            )
        self.rule_ = Rule(data.classes, (decision,), voting=True, break_ties=bool(self.break_ties))

    def _signed(self, solution: SVMSolution, signs: Array) -> Array:
        """gλ for each of a problem's rows."""
        if self.kernel_:
            return solution.coef
        return np.zeros(len(signs)) if solution.multipliers is None else signs * solution.multipliers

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
        if not self._scores_pairs():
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

    def _scores_pairs(self) -> bool:
        return self.decision_function_shape == "ovo" and len(self.classes_) > 2


def _solve(
    terms: dict[str, Any], options: dict[str, Any], problem: _Problem, earlier: SVMSolution | None
) -> SVMSolution:
    data, rows, shared = problem
    if shared and rows is not None:
        data, terms = Dataset(rows[:, None], data.y[rows], data.weights[rows]), terms | {"kernel": shared}
    elif rows is not None:
        data, kernel = data.take(rows), terms["kernel"]
        if kernel and kernel.suited(data, terms["intercept"]) is not kernel:
            # All pairs need one kernel, and a multiple is never centred.
            terms = terms | {"kernel": 1 * kernel}
    model = SVM(data, **terms)
    start = start_from(earlier, coef=model.space.size, multipliers=len(data))
    solution = solved(model, start=start, **options)
    return shared.in_real_terms(solution) if shared else solution
