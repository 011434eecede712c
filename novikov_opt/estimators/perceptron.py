"""The perceptron as a scikit-learn classifier."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from novikov_opt.data.dataset import Dataset
from novikov_opt.engines.corrections import State
from novikov_opt.estimators.base import Classifier, KernelLike, against_the_rest, kernel_of, rule_for, rule_of
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.separation import Separation, SeparationSolution
from novikov_opt.models.solution import FunctionSolution
from novikov_opt.numerics.arrays import Matrix
from novikov_opt.solvers.methods.perceptron import Perceptron, _Progress
from novikov_opt.solvers.registry import solved
from novikov_opt.solvers.stream import PerceptronStream


class PerceptronClassifier(Classifier):
    """Wherever g·f(x) ≤ 0, add g·(1, x) to the plane; each class against the rest.

    A fit that has not separated the classes warns. As the result depends on the order of the rows, there
    are no weights.

    Args:
        kernel: "linear", "rbf", "laplacian", "precomputed", a kernel term, or a function.
        order: "shuffled" anew each pass, "cyclic", or "greedy" for the most violated row.
        answer: "auto" gives the separating plane if one is found, and else the average of all planes on the
            way. The others are "averaged", "last", "pocket" and "best", as in `solvers.Perceptron`.
        passes: The most passes over the rows.
        budget: The most corrections on any one row, or None for no limit.
        fit_intercept: Whether rows are lifted by the constant 1.
        random_state: For the shuffles.
        time_limit: Seconds for each two-class problem.
        warm_start: Whether `fit` goes on from where it stopped, on the same data.
        n_jobs: How many problems joblib solves at once.

    Examples:
        >>> data = no.generate.separable()
        >>> no.estimators.PerceptronClassifier().fit(data.X, data.y).score(data.X, data.y)
        1.0
    """

    def __init__(
        self,
        *,
        kernel: KernelLike = "linear",
        order: Literal["shuffled", "cyclic", "greedy"] = "shuffled",
        answer: Literal["auto", "averaged", "last", "pocket", "best"] = "auto",
        passes: int = 200,
        budget: int | None = None,
        fit_intercept: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        time_limit: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel, self.order, self.answer, self.passes, self.budget = kernel, order, answer, passes, budget
        self.fit_intercept, self.random_state, self.time_limit = fit_intercept, random_state, time_limit
        self.warm_start, self.n_jobs = warm_start, n_jobs

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Show the rows until a pass needs no correction, or the passes run out."""
        data = self._weighted(self._dataset(X, y))
        kernel, auto = self._fitted_kernel(data), self.answer == "auto"
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        answer = "averaged" if self.answer == "auto" else self.answer
        solver = Perceptron(self.order, self.budget, answer, self.passes, seed)
        solutions = self._solve_all(partial(_solve, solver, auto, self.time_limit), self._named(data, kernel))
        self.rule_ = rule_for(data, solutions)
        self._stream: PerceptronStream | None = None
        if not (kernel and kernel.precomputed):
            self._stream = _Resumed(data, kernel, self.fit_intercept, [s.details["state"] for s in solutions])
        return self

    def _fitted_kernel(self, data: Dataset) -> Kernel | None:
        return (kernel := kernel_of(self.kernel)) and kernel.fitted(data)

    def _named(self, data: Dataset, kernel: Kernel | None) -> dict[str, Separation]:
        return {
            name: Separation(part, kernel, self.fit_intercept)
            for name, part in against_the_rest(data).items()
        }

    def _models(self, sample: Dataset) -> Iterator[Separation]:
        return iter(self._named(sample, self._fitted_kernel(sample)).values())

    def partial_fit(self, X: Matrix, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Show these rows once, in order, going on from any earlier `fit` or `partial_fit`.

        The answer is the averaged plane, unless `answer` is "last". A stream has no model, so `solutions_`
        is then empty, and the planes are not brought to length 1 as those of `fit` are.

        Args:
            X: The rows.
            y: Their labels.
            classes: Every label that may come. The first call needs it.
        """
        stream = getattr(self, "_stream", None)
        if classes is None:
            if stream is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            classes = stream.classes
        elif stream and not np.array_equal(np.unique(classes), stream.classes):
            raise ValueError(f"classes={classes!r} is not the same as before: {stream.classes.tolist()}")
        data = self._dataset(X, y, reset=stream is None)
        stream = stream or PerceptronStream(classes, kernel_of(self.kernel), intercept=self.fit_intercept)
        self._stream, self.classes_, self.solutions_ = stream.show(data.X, data.y), stream.classes, []
        self.rule_ = rule_of(self.classes_, stream.decisions(averaged=self.answer != "last"))
        return self

    def _is_content(self, solution: FunctionSolution) -> bool:
        return bool(solution.details["separated"])


class _Resumed(PerceptronStream):
    """A stream that takes over from the runs of a fit."""

    def __init__(self, data: Dataset, kernel: Kernel | None, intercept: bool, runs: list[_Progress]) -> None:
        super().__init__(data.classes, kernel, intercept=intercept)
        self._columns = data.X.shape[1]
        for run in runs:
            state, corrected = run.state, run.counts > 0
            kept = np.append(corrected, True) if kernel else np.ones(len(state.plane), bool)
            drift = state.drift if state.drift.size else 0 * state.plane  # an average begins at this plane
            self._states.append(State(state.plane[kept], drift[kept], state.tally.copy()))
            self._vectors.append(data.X[corrected if kernel else []])


def _solve(
    solver: Perceptron,
    auto: bool,
    time_limit: float | None,
    model: Separation,
    earlier: SeparationSolution | None,
) -> SeparationSolution:
    solution = solved(model, solver=solver, time_limit=time_limit, start=earlier)
    if auto and not solution.details["separated"] and solution.details["passes"]:
        # The average can still be wrong where the last plane is right.
        last = solved(model, solver=replace(solver, answer="last", passes=1), start=solution)
        return last if last.details["separated"] else solution
    return solution
