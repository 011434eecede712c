"""The engines as solvers. The routes of one solve share a `Job`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from novikov_opt.composite.form import Point
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace
from novikov_opt.data.dataset import Dataset
from novikov_opt.engines import linear
from novikov_opt.engines.coordinate import coordinate_descent
from novikov_opt.engines.kernel import conflict, decomposition
from novikov_opt.engines.low_rank import low_rank_factor
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.proximal import proximal_multipliers
from novikov_opt.engines.reduction import Reduction
from novikov_opt.engines.smooth import smooth_newton
from novikov_opt.kernels.standard import Linear
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate, Report
from novikov_opt.models.composed import Composed, primal_of
from novikov_opt.models.convex import Convex
from novikov_opt.numerics.arrays import Array, squared_norms
from novikov_opt.solvers.protocol import Context, Solver

_OUTLYING = 1e3  # times the median distance from the middle


class Job:
    """One solve of a convex model: what its routes share, and what the last of them reached."""

    def __init__(self, model: Composed, context: Context) -> None:
        self.model, self.composite, self.context = model, model.composite, context
        self.start = self.latest = None if context.start is None else model.point(context.start)
        self.iterations, self.cache_mb = 0, context.cache_mb

    @staticmethod
    def of(model: Model, context: Context) -> Job:
        if not isinstance(job := context.shared.get(model), Job):
            primal = primal_of(model)
            assert primal is not None
            job = context.shared[model] = Job(primal, context)
        return job

    @cached_property
    def reduction(self) -> Reduction:
        return Reduction(self.composite)

    def request(self, start: Point | None) -> Request:
        # Under a limit, each step must be counted as it comes.
        allowed = self.context.max_iter - self.iterations
        return Request(self.context.tol, start, self.context.stepping or allowed < np.inf, allowed)

    def candidates(self, steps: Iterator[Step]) -> Iterator[Candidate]:
        for point, iterations, progress, work, provisional in steps:
            self.iterations += iterations
            if point.coef is not None or point.duals is not None:
                self.latest, claim = point, "solved" if progress is None and not provisional else ""
                report = Report(
                    iterations=self.iterations,
                    progress=progress,
                    work=work,
                    claim=claim,
                    provisional=provisional,
                )
                yield self.model.candidate(point, **report)

    def nested(self, model: Convex) -> Candidate:
        """The answer of a related model."""
        solution = self.context.solve(model, tol=self.context.tol / 10)
        self.iterations += solution.iterations
        return replace(solution.point, iterations=self.iterations, claim="solved", details={})


@dataclass(frozen=True)
class Engine(Solver):
    """One method, under the name of the solver that it belongs to."""

    family: str
    method: Callable[[Job], Iterator[Candidate]]

    @property
    def name(self) -> str:
        return self.family

    def spares_blas(self, model: Model) -> bool:
        return spares_blas(self.family, model)

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        return self.method(Job.of(model, context))


def spares_blas(family: str, model: Model) -> bool:
    """A kernel solve has threads of its own, and a linear one of middling size has products too small to share."""
    if family not in ("newton", "smooth-newton", "proximal") or (primal := primal_of(model)) is None:
        return family == "smo"
    if primal.kernel:
        return False
    X = primal.data.X
    if family != "newton" and sparse.issparse(X) and X.nnz > 1e5:  # its products are on our own threads
        return True
    return 64 <= X.shape[1] < 1000 and X.shape[0] >= 700 and (sparse.issparse(X) or X.size < 1e6)


def among_features(method: linear.Method) -> Engine:
    return Engine(
        "newton", lambda job: job.candidates(linear.steps(method, job.reduction, job.request(job.start)))
    )


def by_coordinates(job: Job, passes: int) -> Iterator[Candidate]:
    return job.candidates(coordinate_descent(job.reduction, job.request(job.start), passes))


def by_smooth_newton(job: Job) -> Iterator[Candidate]:
    return job.candidates(smooth_newton(job.composite, job.request(job.start)))


def by_proximal_multipliers(job: Job) -> Iterator[Candidate]:
    return job.candidates(proximal_multipliers(job.composite, job.request(job.start), 1e6 * job.cache_mb))


def by_equal_rows(job: Job) -> Iterator[Candidate]:
    return job.candidates(conflict(job.reduction))


def by_decomposition(job: Job, patient: bool) -> Iterator[Candidate]:
    space = job.composite.space
    if isinstance(space, FeatureSpace):
        space = KernelSpace(space.data.replace(X=space.rows) if space.is_moved else space.data, Linear())
    request = job.request(job.latest if patient else job.start)
    return job.candidates(decomposition(job.reduction, space, request, 1e6 * job.cache_mb, patient))


def by_low_rank(job: Job) -> Iterator[Candidate]:
    """If the kernel has low rank, the answer of the linear model on its coordinates."""
    space, data = job.composite.space, job.model.data
    assert isinstance(space, KernelSpace)
    if (
        not isinstance(job.model, Convex)
        or (found := low_rank_factor(space.double, space.diagonal * (data.weights > 0))) is None
    ):
        return
    L, pivots = found
    answer = job.nested(job.model.on(data.replace(X=L, feature_names=None, positions=None), kernel=None))
    # On the pivot rows alone the expansion is short, and little cancels in it.
    coef = (
        None
        if answer.coef is None
        else np.bincount(pivots, solve_triangular(L[pivots].T, answer.coef), len(L))
    )
    yield replace(answer, coef=coef, intercept=None, rho=None)


def outliers(data: Dataset) -> Array:
    """The mask of the rows that lie so far out that their digits drown those of the rest."""
    X, live = data.X, data.weights > 0
    if not sparse.issparse(X):
        X = X - np.median(X[live], axis=0)
        typical = np.median(np.abs(X[live]), axis=0)
        scale = np.where(typical > 0, typical, np.abs(X[live]).max(0))
        X = X / np.where(scale > 0, scale, 1.0)
    distances = np.sqrt(squared_norms(X))
    return live & (distances > _OUTLYING * (np.median(distances[live]) or np.inf))


def without_outliers(job: Job) -> Iterator[Candidate]:
    """The answer for the other rows. It is the optimum if the outliers are well on their own sides of it."""
    data = job.model.data
    kept = data.replace(weights=data.weights * ~outliers(data))
    if isinstance(job.model, Convex) and len(np.unique(data.y[kept.weights > 0])) > 1:
        yield job.nested(job.model.on(kept, job.model.kernel))
