"""What the support vector classifiers share: two-class problems, LIBSVM's layout of the answers, and calibration."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.expansion import Expansion
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.base import (
    MARGIN,
    Classifier,
    against_the_rest,
    rule_for,
    start_from,
)
from novikov_opt.estimators.probabilities import CALIBRATION_FOLDS, Sigmoids
from novikov_opt.estimators.rule import PairExpansions, Rule
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.nu import NuSVM
from novikov_opt.models.svm import SVM, SVMSolution
from novikov_opt.numerics.arrays import Array, Matrix
from novikov_opt.selection.folds import Split, covering_splits
from novikov_opt.selection.shared_kernel import SharedKernel
from novikov_opt.terms.losses import CustomLoss, Hinge, Logistic, Loss

type Builder = Callable[..., SVM | NuSVM]
type Seed = int | np.random.RandomState | None
type _Problem = tuple[Dataset, Array | None, SharedKernel | None]  # with a pair's rows and kernel

_NO_PAIRS = "decision_function_shape='ovo' needs a fit of the pairs; fit with multi_class='ovo' or 'auto'"
NO_MARGIN = "there is no margin at this nu, as the classes overlap too much; raise nu, or use C in its place"
_TINY = 500  # rows up to which a pair is mostly Python, which threads only slow
_SMALL = 5000  # rows up to which whole pairs keep the cores busier than one pair's kernel does


class NoMarginError(ValueError):
    """ν is too small for these classes, so the best function is zero."""


class SupportVectorClassifier(Classifier):
    """A classifier whose two-class models have multipliers and a margin."""

    _takes_objects = True

    def _loss(self) -> Loss:
        return Hinge()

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
        """The solutions of those two-class problems of many classes that can be solved together, in order."""
        return []

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve each two-class problem. A weight of 2 means the same as the row given twice."""
        self._fit_sample(self._dataset(X, y, sample_weight))
        return self

    def _fit_sample(self, sample: Dataset) -> None:
        data, self.kernel_ = self._prepared(sample)
        self._fit(data)
        if len(data.classes) > 1 and self.probability:
            self.rule_ = replace(self.rule_, sigmoids=self._calibrated(sample, data))
        elif self._has_probabilities():
            self.rule_ = replace(self.rule_, sigmoids=Sigmoids.of_log_odds(len(self.rule_.intercepts)))

    def _calibrated(self, sample: Dataset, data: Dataset) -> Sigmoids:
        """Class weights are prices and not frequencies, so they shape the scores and not their probabilities."""
        seed = check_random_state(self.random_state or 0).randint(2**31 - 1)
        splits = covering_splits(data, CALIBRATION_FOLDS, seed)
        rows, scores = np.concatenate([test for _, test in splits]), np.vstack(self._held_out(data, splits))
        return Sigmoids.fitted(scores, data.codes[rows], sample.weights[rows], self.rule_.voting)

    def _held_out(self, data: Dataset, splits: Sequence[Split]) -> list[Array]:
        """The columns of scores of each split's test rows, from a fit on its training rows."""
        twin, found = clone(self), []
        twin.kernel_ = self.kernel_
        twin.classes_ = self.classes_
        twin._objects = self._objects
        twin.verbose = False
        for train, test in splits:
            twin._fit(data.replace(weights=data.weights * np.bincount(train, minlength=len(data))))
            found.append(twin.rule_.scores(data.X[test]))
        return found

    def _models(self, sample: Dataset) -> Iterator[SVM | NuSVM]:
        data, kernel = self._prepared(sample)
        if not self._is_pairwise(self.classes_) or len(data.classes) <= 2:
            yield from (self._builder()(part, kernel=kernel) for part in against_the_rest(data).values())
            return
        for pair in combinations(data.classes, 2):
            part = data.take(rows := np.flatnonzero(np.isin(data.y, pair)))
            if kernel and kernel.precomputed:
                part = Dataset(part.X[:, rows], part.y, part.weights)
            yield self._builder()(part, kernel=kernel)

    def _fit(self, data: Dataset) -> None:
        work = partial(_solve, self._builder(), self.kernel_, self._solver(), self.fit_intercept)
        members = [data.codes == k for k in range(len(data.classes))]
        pairwise = self._is_pairwise(self.classes_)
        if pairwise and len(members) > 2:
            self._fit_pairs(work, data, members)
        else:
            problems = against_the_rest(data)
            known = dict(zip(problems, self._batch(data) if len(members) > 2 else [], strict=False))
            jobs = {name: (part, None, None) for name, part in problems.items()}
            solutions = self._solve_all(work, jobs, known=known)
            parts = zip(solutions, problems.values(), strict=True)
            coef = np.reshape([self._signed(s, part.signs) for s, part in parts], (len(problems), len(data)))
            self._keep_support(coef, data, members)
            self.rule_ = rule_for(data, solutions)
        self.shape_fit_ = data.X.shape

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
        tuned = self.solver == "auto" and kernel is not None and not isinstance(self._loss(), CustomLoss)
        known = dict(zip(problems, self._batch(data), strict=False))
        is_small = tuned and _TINY < max(map(len, pairs.values())) <= _SMALL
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

    def _has_probabilities(self) -> bool:
        return bool(self.probability) or isinstance(self._loss(), Logistic)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Matrix) -> Array:
        """The probability of each class, with `probability=True` or under the logistic loss."""
        rows = self._rows(X)
        probabilities = np.zeros((rows.shape[0], len(self.classes_)))
        probabilities[:, self._seen()] = self.rule_.predict_proba(rows)
        return probabilities

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Matrix) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _scores_pairs(self, classes: Array) -> bool:
        return self.decision_function_shape == "ovo" and len(classes) > 2


def _solve(
    build: Builder,
    kernel: Kernel | None,
    solve: Callable[..., SVMSolution],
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
    solution = solve(model, start=start_from(earlier, coef=model.space.size, multipliers=len(data)))
    solution = replace(shared.in_real_terms(solution), feature_names=names) if shared else solution
    if solution.margin == 1 or not isinstance(decision := solution.decision, Plane | Expansion):
        return solution
    if not solution.margin > 0:
        raise NoMarginError(NO_MARGIN)
    scaled = replace(
        decision, coef=decision.coef / solution.margin, intercept=decision.intercept / solution.margin
    )
    return replace(solution, decision=scaled)
