"""The support vector machine as a scikit-learn classifier."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.estimators.base import Classifier, against_the_rest, kernel_of, rule_of, start_from
from novikov_opt.estimators.rule import PairExpansions, Rule
from novikov_opt.estimators.shared_kernel import SharedKernel
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Array
from novikov_opt.solvers.registry import solved
from novikov_opt.terms.losses import CustomLoss, Hinge
from novikov_opt.terms.penalties import Ridge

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
            "ovr" with the linear kernel and "ovo" with any other.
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
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        class_weight: Any = None,
        loss: Any = None,
        penalty: Any = None,
        constraints: Any = None,
        fit_intercept: bool = True,
        positions: Any = None,
        multi_class: str = "auto",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        solver: Any = "auto",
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
        members = [data.y == label for label in self.classes_]
        pairwise = self.multi_class == "ovo" or (self.multi_class == "auto" and kernel)
        if pairwise and len(members) > 2:
            self._fit_pairs(work, data, members)
        else:
            problems = against_the_rest(data)
            solutions = self._solve_all(work, {name: (part, None, None) for name, part in problems.items()})
            parts = zip(solutions, problems.values(), strict=True)
            self._keep_support(np.array([self._signed(s, part.signs) for s, part in parts]), data, members)
            self.rule_ = rule_of(self.classes_, [solution.decision for solution in solutions])
        self.shape_fit_ = data.X.shape
        return self

    def _fit_pairs(self, work: Any, data: Dataset, members: list[Array]) -> None:
        labels, kernel = self.classes_.tolist(), self.kernel_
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
        intercepts: Any = -np.array([solution.decision.intercept for solution in solutions])
        if kernel is None:
            planes = rule_of(self.classes_, [solution.decision for solution in solutions]).decisions[0]
            decision = replace(planes, coef=-planes.coef, intercept=intercepts)
        else:
            vectors = kernel.points(data.X)[self.support_] if kernel.precomputed else self.support_vectors_
            decision = PairExpansions(
                kernel, vectors, self.n_support_, self.dual_coef_, intercepts, data.X.shape[1]
            )
        self.rule_ = Rule(self.classes_, (decision,), voting=True, break_ties=bool(self.break_ties))

    def _signed(self, solution: Any, signs: Array) -> Array:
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

    def decision_function(self, X: Any) -> Array:
        """A score for each row; with more than two classes, a column for each class or for each pair."""
        rows = self._rows(X)
        if self.rule_.voting and self.decision_function_shape == "ovo":
            return self.rule_.scores(rows)
        return self.rule_.decision_function(rows)


def _solve(
    terms: dict[str, Any], options: dict[str, Any], problem: tuple[Dataset, Any, Any], earlier: Any
) -> Any:
    data, rows, shared = problem
    if shared:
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
