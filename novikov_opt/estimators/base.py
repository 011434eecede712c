"""What the estimators share: checked data, two-class problems, their solves, and prediction."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    clone,
    is_classifier,
    is_outlier_detector,
    is_regressor,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.objects import Objects
from novikov_opt.estimators.rule import Rule
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import (
    Linear,
    Precomputed,
    as_kernel,
    named_kernel,
)
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.convex import Convex
from novikov_opt.models.solution import DecisionSolution, FunctionSolution
from novikov_opt.numerics.arrays import Array, Matrix, positive, whole
from novikov_opt.numerics.machine import in_parallel, tied_workers
from novikov_opt.optimality.certificate import Certificate
from novikov_opt.selection.family import Family
from novikov_opt.selection.problems import Scheme
from novikov_opt.solvers.protocol import CACHE_MB
from novikov_opt.solvers.registry import NotCertifiedWarning, solved
from novikov_opt.terms.losses import Loss, PiecewiseLoss, ResidualLoss
from novikov_opt.terms.penalties import L1, Penalty, Ridge

type KernelLike = str | Kernel | Callable[[Matrix, Matrix], ArrayLike] | None
type ClassWeight = dict[Any, float] | str | None  # the keys are labels, of any kind

_PENALTIES: dict[str, Penalty] = {"l2": Ridge(), "l1": L1()}
MARGIN = 1.0  # the score that stands for a sure answer, where no problem is solved
# `Dataset` and the decisions find values that are not finite themselves, and name their place.
_INPUT = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}


class Estimator(BaseEstimator):
    """An estimator made of solved models.

    Attributes:
        solutions_: The `Solution` of each model.
        fit_status_: 1 if any fell short, and else 0.
        rule_: What predicts.
    """

    solutions_: Sequence[FunctionSolution]
    n_iter_: Array | int  # one count a model; a single number where scikit-learn's own estimator has one
    rule_: Rule
    _takes_objects = False
    _objects: Objects | None = None  # the training objects, if they are no rows of numbers

    @property
    def certificates_(self) -> list[Certificate]:
        """The certificate of each model."""
        return [solution.certificate for solution in self.solutions_]

    @property
    def coef_(self) -> Array:
        """Without a kernel, the coefficients: a row for each model."""
        if not isinstance(plane := self.rule_.decisions[0], Plane):
            raise AttributeError("coef_ exists only without a kernel")
        return plane.coef.T

    @property
    def intercept_(self) -> Array:
        """The intercept of each model."""
        return self.rule_.intercepts

    def models(
        self, X: Matrix, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> list[Model]:
        """The models that `fit` would solve, to print or to study."""
        twin = clone(self)
        return list(twin._models(twin._dataset(X, y, sample_weight)))

    def _models(self, sample: Dataset) -> Iterator[Model]:
        raise NotImplementedError

    def _rows(self, X: Matrix) -> Matrix:
        check_is_fitted(self, "rule_")
        if self._objects:
            return self._objects.against(X, self.support_)
        return validate_data(self, X, reset=False, **_INPUT)

    def _dataset(
        self, X: Matrix, y: ArrayLike | None, weights: ArrayLike | None = None, *, reset: bool = True
    ) -> Dataset:
        if self._takes_objects:
            self._objects = Objects.of(X, self.kernel)
            X = self._objects.gram() if self._objects else X
        names, labels = getattr(X, "columns", None), None
        if is_outlier_detector(self):
            X = validate_data(self, X, reset=reset, **_INPUT)
        else:
            X, labels = validate_data(self, X, y, reset=reset, y_numeric=is_regressor(self), **_INPUT)
        if isinstance(weights, int | float):
            weights = np.full(X.shape[0], weights)
        data = Dataset(X, labels, weights, feature_names=names, positions=getattr(self, "positions", None))
        if is_classifier(self) and data.y.dtype.kind == "f" and (data.classes % 1).any():
            raise ValueError("Unknown label type: y is continuous; give classes as whole numbers or as text")
        return data

    def _kernel(self) -> Kernel | None:
        """The kernel of an estimator that has `SVC`'s four parameters for it, or None for the linear one."""
        kernel = kernel_of(self.kernel, gamma=self.gamma, degree=self.degree, coef0=self.coef0)
        if kernel and (self._penalty() != Ridge() or getattr(self, "constraints", None)):
            raise ValueError("a penalty or constraints act on coefficients, so they need kernel='linear'")
        if not isinstance(self.kernel, str) and (self.gamma, self.degree, self.coef0) != ("scale", 3, 0):
            raise ValueError("gamma, degree and coef0 go with a kernel's name; a kernel term holds its own")
        return Precomputed() if self._objects else kernel

    def _penalty(self) -> Penalty:
        return term_of(getattr(self, "penalty", None), _PENALTIES, "penalty")

    def _limits(self) -> dict[str, Any]:
        """`SVC`'s `max_iter` and `cache_size`, as a solve takes them."""
        most, cache = getattr(self, "max_iter", -1), getattr(self, "cache_size", CACHE_MB)
        return {
            "max_iter": np.inf if most in (-1, None) else whole(most, "max_iter"),
            "cache_mb": positive(cache, "cache_size"),
        }

    def _solver(self) -> Callable[..., Any]:
        """`solve(model, start=...)` under the estimator's settings."""
        return partial(solved, solver=self.solver, tol=self.tol, time_limit=self.time_limit, **self._limits())

    def _is_unlimited(self) -> bool:
        """Whether any method may do the work, in as many steps as it takes."""
        return self.solver == "auto" and self.time_limit is None and self._limits()["max_iter"] == np.inf

    def _family_of(self, data: Dataset, scheme: Scheme, build: Callable[..., Convex], loss: Loss) -> Family:
        """Its models at any C, for a search."""
        return Family(data, scheme, build, self._swept_loss(loss, scheme == "regression"), self._solver())

    def _swept_loss(self, loss: Loss, is_regression: bool = False) -> PiecewiseLoss | None:
        """The loss, if sweeps may solve the models: they have only it, a ridge and an intercept, and no limits.

        A loss that does not suit is left for the model to refuse.
        """
        is_plain = self.fit_intercept and self._penalty() == Ridge() and self.constraints is None
        if not (self._is_unlimited() and is_plain and isinstance(loss, PiecewiseLoss)):
            return None
        if isinstance(loss, ResidualLoss) != is_regression:
            return None
        loss.require_consistent()
        return loss

    def _solve_all[Problem, Solved: FunctionSolution](
        self,
        work: Callable[[Problem, Solved | None], Solved],
        problems: dict[str, Problem],
        *,
        small: bool = False,
        known: Mapping[str, Solved | None] | None = None,
    ) -> list[Solved]:
        """`work(problem, earlier solution)` for each named problem not yet `known`.

        `small` ones share out the cores.
        """
        earlier = getattr(self, "solutions_", []) if self.warm_start else []
        starts = earlier if len(earlier) == len(problems) else [None] * len(problems)
        found = {name: solution for name, solution in (known or {}).items() if solution}
        jobs = {
            name: (problems[name], start)
            for name, start in zip(problems, starts, strict=True)
            if name not in found
        }
        parallel = Parallel(n_jobs := getattr(self, "n_jobs", None), prefer="threads", **tied_workers())
        if small and n_jobs is None and parallel.n_jobs == 1:
            in_parallel(lambda name: found.update({name: work(*jobs[name])}), list(jobs))
        else:
            found |= zip(jobs, parallel(delayed(work)(*job) for job in jobs.values()), strict=True)
        named = {name: found[name] for name in problems}
        solutions = list(named.values())
        for name, solution in named.items():
            if getattr(self, "verbose", False):
                steps = (
                    f"{solution.iterations} iterations of {solution.solver} in {sum(solution.seconds):.3f} s"
                )
                print(f"{name}: {solution.status} at gap {solution.certificate.error:.1e}, after {steps}")
            if solution.decision is None:
                raise ValueError(f"there is no answer for {name} ({solution.status}): {solution.reason}")
        if short := {name: s for name, s in named.items() if not self._is_content(s)}:
            name, worst = max(short.items(), key=lambda item: item[1].certificate.error)
            others = f" ({len(short)} of {len(named)} problems fell short)" if len(named) > 1 else ""
            message = f"{name} stopped at gap {worst.certificate.error:.2g}: {worst.reason}{others}"
            warnings.warn(message, NotCertifiedWarning, 3)
        self.solutions_, self.n_iter_ = solutions, np.array([s.iterations for s in solutions])
        self.fit_status_ = int(bool(short))
        return solutions

    def _is_content(self, solution: FunctionSolution) -> bool:
        return bool(solution.status.settled)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        kernels = getattr(self, "kernels", None)
        kernel = kernels[0] if isinstance(kernels, list | tuple) and kernels else getattr(self, "kernel", "")
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = (
            kernel == "precomputed" if isinstance(kernel, str) else getattr(kernel, "precomputed", False)
        )
        return tags


class Classifier(ClassifierMixin, Estimator):
    """A classifier made of solved two-class models.

    Attributes:
        classes_: The labels, sorted. One whose rows all weigh zero is in no problem, and is never predicted.
        solutions_: The `Solution` of each two-class problem.
        fit_status_: 1 if any problem fell short, and else 0.
        rule_: What predicts.
    """

    classes_: Array

    def decision_function(self, X: Matrix) -> Array:
        """A score for each row, positive for the last class; with more than two, a column for each class."""
        rows = self._rows(X)
        scores, seen = self.rule_.decision_function(rows), self._seen()
        if seen.all():
            return scores
        # Ensembles add these scores up, so a class with no weight keeps a column: finite, and the lowest.
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        padded = np.tile(scores.min(1, keepdims=True) - 2 * MARGIN, len(seen))
        padded[:, seen] = scores
        return (padded[:, 1] - padded[:, 0]) / 2 if len(seen) == 2 else padded

    def predict(self, X: Matrix) -> Array:
        """The label of each row."""
        rows = self._rows(X)
        return self.rule_.predict(rows)

    def _seen(self) -> Array:
        """Which of the classes had weight."""
        seen = np.zeros(len(self.classes_), bool)
        seen[np.searchsorted(self.classes_, self.rule_.classes)] = True
        return seen

    def _weighted(self, data: Dataset) -> Dataset:
        """The data under the class weights, with only the classes that have some weight."""
        labels, given = data.classes.tolist(), getattr(self, "class_weight", None)
        if len(labels) < 2:
            raise ValueError(f"a classifier needs two classes, but y holds only one class, {labels[0]!r}")
        self.classes_, self.class_weight_ = data.classes, np.ones(len(labels))
        if given is None and data.weights.all():
            return data
        totals = np.bincount(codes := data.codes, data.weights)
        seen = np.flatnonzero(totals)
        if isinstance(given, dict):
            # A fold may lack a class, so a stray key is a mistake only if some class goes without.
            if (stray := given.keys() - labels) and labels - given.keys():
                raise ValueError(f"class_weight names {stray.pop()!r}, but the classes are {labels}")
            self.class_weight_[:] = [positive(given.get(k, 1), f"the weight of class {k!r}") for k in labels]
        elif isinstance(given, str) and given == "balanced":
            self.class_weight_[seen] = totals[seen].mean() / totals[seen]
        elif given is not None:
            raise ValueError(f"class_weight is None, 'balanced' or a dict of labels, not {given!r}")
        if len(seen) == 1:
            message = (
                f"every row outside class {labels[seen[0]]!r} has weight zero, so it is always predicted"
            )
            warnings.warn(message, stacklevel=3)
        if totals.all():
            return data if given is None else data.replace(weights=data.weights * self.class_weight_[codes])
        # The rows of a class with no weight join another, where they count for nothing and keep their numbers.
        y = data.classes[np.where(totals[codes] > 0, codes, seen[0])]
        return data.replace(y=y, weights=data.weights * self.class_weight_[codes])


def against_the_rest(data: Dataset) -> dict[str, Dataset]:
    """The one problem of two classes, or else each class against the rest, by name. One class has none."""
    labels = data.classes.tolist()
    if len(labels) == 1:
        return {}
    if len(labels) == 2:
        return {f"{labels[1]!r} against {labels[0]!r}": data}
    return {f"{label!r} against the rest": data.replace(y=data.y == label) for label in labels}


def rule_for(data: Dataset, solutions: Sequence[DecisionSolution]) -> Rule:
    """The rule that the solutions of `against_the_rest(data)` make. With none, it is a constant."""
    decisions = [solution.decision for solution in solutions if solution.decision is not None]
    return rule_of(data.classes, decisions or [Plane(np.zeros(data.X.shape[1]), MARGIN, data.classes)])


def rule_of(classes: Array, decisions: Sequence[Decision]) -> Rule:
    """The rule of each class against the rest. Planes are joined, so that one product serves them all."""
    if planes := [decision for decision in decisions if isinstance(decision, Plane)]:
        intercepts = np.array([plane.intercept for plane in planes])
        decisions = [Plane(np.column_stack([plane.coef for plane in planes]), intercepts, classes)]
    return Rule(classes, tuple(decisions))


def term_of[Term](given: Term | str | None, named: Mapping[str, Term], role: str) -> Term:
    """A term as it is, or the one that a name stands for. The first that is named is the default."""
    if not isinstance(given, str):
        return next(iter(named.values())) if given is None else given
    if given not in named:
        raise ValueError(f"the {role} {given!r} is unknown; use {', '.join(map(repr, named))} or a term")
    return named[given]


def kernel_of(kernel: KernelLike, **values: object) -> Kernel | None:
    """The kernel that a name, a term or a function stands for, or None for the linear one."""
    term = (
        named_kernel(kernel, **values)
        if isinstance(kernel, str)
        else Linear()
        if kernel is None
        else as_kernel(kernel)
    )
    return None if term == Linear() else term


def start_from(earlier: FunctionSolution | None, **sizes: int) -> Candidate | None:
    """Those parts of an earlier solution that have the sizes now needed."""
    if earlier is None:
        return None
    parts = {name: getattr(earlier.point, name) for name in sizes}
    kept = {name: part for name, part in parts.items() if np.shape(part) == (sizes[name],)}
    return Candidate(**kept, intercept=earlier.intercept) if kept else None
