"""What the classifiers share: checked data, two-class problems, their solves, and prediction."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.plane import Plane
from novikov_opt.estimators.rule import Rule
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import RBF, Laplacian, Linear, Polynomial, Precomputed, as_kernel
from novikov_opt.models.base import Candidate
from novikov_opt.numerics.arrays import Array, Matrix, positive
from novikov_opt.numerics.machine import in_parallel
from novikov_opt.optimality.certificate import Certificate
from novikov_opt.solvers.registry import NotCertifiedWarning

# `Dataset` and the decisions find values that are not finite themselves, and name their place.
_INPUT = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": False}


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier made of solved two-class models.

    Attributes:
        classes_: The labels, sorted.
        solutions_: The `Solution` of each two-class problem.
        fit_status_: 1 if any problem fell short, and else 0.
        rule_: What predicts.
    """

    classes_: Array
    solutions_: list[Any]
    rule_: Rule

    @property
    def certificates_(self) -> list[Certificate]:
        """The certificate of each two-class problem."""
        return [solution.certificate for solution in self.solutions_]

    @property
    def coef_(self) -> Array:
        """Without a kernel, the coefficients: a row for each two-class problem."""
        if not isinstance(plane := self.rule_.decisions[0], Plane):
            raise AttributeError("coef_ exists only without a kernel")
        return plane.coef.T

    @property
    def intercept_(self) -> Array:
        """The intercept of each two-class problem."""
        return np.hstack([decision.intercept for decision in self.rule_.decisions])

    def decision_function(self, X: Any) -> Array:
        """A score for each row, positive for the last class; with more than two, a column for each class."""
        rows = self._rows(X)
        return self.rule_.decision_function(rows)

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        rows = self._rows(X)
        return self.rule_.predict(rows)

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self, "rule_")
        return validate_data(self, X, reset=False, **_INPUT)

    def _dataset(self, X: Any, y: Any, weights: Any = None, *, reset: bool = True) -> Dataset:
        names = getattr(X, "columns", None)
        X, y = validate_data(self, X, y, reset=reset, **_INPUT)
        if isinstance(weights, int | float):
            weights = np.full(len(y), weights)
        data = Dataset(X, y, weights, feature_names=names, positions=getattr(self, "positions", None))
        if data.y.dtype.kind == "f" and (data.classes % 1).any():
            raise ValueError("Unknown label type: y is continuous; give classes as whole numbers or as text")
        return data

    def _weighted(self, data: Dataset) -> Dataset:
        """The data under the class weights, once each class is seen to have some weight."""
        labels, given = data.classes.tolist(), getattr(self, "class_weight", None)
        if len(labels) < 2:
            raise ValueError(f"a classifier needs two classes, but y holds only one class, {labels[0]!r}")
        self.classes_, self.class_weight_ = data.classes, np.ones(len(labels))
        if given is None and data.weights.all():
            return data
        codes = np.searchsorted(data.classes, data.y)
        if not (totals := np.bincount(codes, data.weights)).all():
            raise ValueError(f"every row of class {labels[totals.argmin()]!r} has weight zero")
        if isinstance(given, dict):
            # A fold may lack a class, so a stray key is a mistake only if some class goes without.
            if (stray := given.keys() - labels) and labels - given.keys():
                raise ValueError(f"class_weight names {stray.pop()!r}, but the classes are {labels}")
            self.class_weight_[:] = [positive(given.get(k, 1), f"the weight of class {k!r}") for k in labels]
        elif isinstance(given, str) and given == "balanced":
            self.class_weight_ = totals.mean() / totals
        elif given is not None:
            raise ValueError(f"class_weight is None, 'balanced' or a dict of labels, not {given!r}")
        return data.replace(weights=data.weights * self.class_weight_[codes])

    def _solve_all(
        self, work: Callable[[Any, Any], Any], problems: dict[str, Any], *, small: bool = False
    ) -> list[Any]:
        """`work(problem, earlier solution)` for each named problem. `small` ones share out the cores."""
        earlier = getattr(self, "solutions_", []) if self.warm_start else []
        starts = earlier if len(earlier) == len(problems) else [None] * len(problems)
        jobs = list(zip(problems.values(), starts, strict=True))
        parallel = Parallel(self.n_jobs, prefer="threads")
        if small and self.n_jobs is None and parallel.n_jobs == 1:
            solutions: list[Any] = [None] * len(jobs)

            def run(k: int) -> None:
                solutions[k] = work(*jobs[k])

            in_parallel(run, range(len(jobs)))
        else:
            solutions = parallel(delayed(work)(*job) for job in jobs)
        named = dict(zip(problems, solutions, strict=True))
        for name, solution in named.items():
            if solution.decision is None:
                raise ValueError(f"there is no classifier for {name} ({solution.status}): {solution.reason}")
        if short := {name: s for name, s in named.items() if not self._is_content(s)}:
            name, worst = max(short.items(), key=lambda item: item[1].certificate.error)
            others = f" ({len(short)} of {len(named)} problems fell short)" if len(named) > 1 else ""
            message = f"{name} stopped at gap {worst.certificate.error:.2g}: {worst.reason}{others}"
            warnings.warn(message, NotCertifiedWarning, 3)
        self.solutions_, self.n_iter_ = solutions, np.array([s.iterations for s in solutions])
        self.fit_status_ = int(bool(short))
        return solutions

    def _is_content(self, solution: Any) -> bool:
        return bool(solution.status.settled)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        kernels = getattr(self, "kernels", None)
        kernel = kernels[0] if isinstance(kernels, list | tuple) and kernels else getattr(self, "kernel", "")
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = (
            kernel == "precomputed" if isinstance(kernel, str) else getattr(kernel, "precomputed", False)
        )
        return tags


def against_the_rest(data: Dataset) -> dict[str, Dataset]:
    """The one problem of two classes, or else each class against the rest, by name."""
    labels = data.classes.tolist()
    if len(labels) == 2:
        return {f"{labels[1]!r} against {labels[0]!r}": data}
    return {f"{label!r} against the rest": data.replace(y=data.y == label) for label in labels}


def rule_of(classes: Array, decisions: Sequence[Any]) -> Rule:
    """The rule of each class against the rest. Planes are joined, so that one product serves them all."""
    if isinstance(decisions[0], Plane):
        intercepts: Any = np.array([plane.intercept for plane in decisions])
        decisions = [Plane(np.column_stack([plane.coef for plane in decisions]), intercepts, classes)]
    return Rule(classes, tuple(decisions))


def kernel_of(kernel: Any, gamma: Any = "scale", degree: int = 3, coef0: float = 0.0) -> Kernel | None:
    """The kernel that a name, a term or a function stands for, or None for the linear one."""
    named = {
        "linear": Linear(),
        "rbf": RBF(gamma),
        "poly": Polynomial(degree, gamma, coef0),
        "laplacian": Laplacian(gamma),
        "precomputed": Precomputed(),
    }
    if isinstance(kernel, str) and kernel not in named:
        why = "is not positive semidefinite, so no fit could be certified" if kernel == "sigmoid" else ""
        raise ValueError(f"the kernel {kernel!r} {why or 'is unknown'}; use {', '.join(named)} or a term")
    term = named[kernel] if isinstance(kernel, str) else Linear() if kernel is None else as_kernel(kernel)
    return None if term == Linear() else term


def start_from(earlier: Any, **sizes: int) -> Candidate | None:
    """Those parts of an earlier solution that have the sizes now needed."""
    parts: dict[str, Any] = {name: getattr(earlier and earlier.point, name, None) for name in sizes}
    kept = {name: part for name, part in parts.items() if np.shape(part) == (sizes[name],)}
    return Candidate(**kept, intercept=earlier.intercept) if kept else None
