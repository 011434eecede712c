"""The table by which `auto` solves: each route whose condition holds runs in turn, until there is a proof.

A condition looks only at the problem and at whether there is a start, never at the clock or at earlier solves.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Composite, Point
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines import linear, smooth
from novikov_opt.engines.bands import MOST_PIVOTED, WIDE
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.models.fusion import Fusion
from novikov_opt.numerics.arrays import spread_of, stored
from novikov_opt.numerics.factor import LARGEST
from novikov_opt.solvers.methods import tuned
from novikov_opt.solvers.methods.cvxpy import CVXPY, library_for
from novikov_opt.solvers.methods.enumeration import Exact
from novikov_opt.solvers.methods.farthest_pair import FarthestPair
from novikov_opt.solvers.methods.gauss_seidel import GaussSeidel
from novikov_opt.solvers.methods.hull import Hull
from novikov_opt.solvers.methods.l1_search import L1Search
from novikov_opt.solvers.methods.relevance import ClosedForm, RelevanceNewton
from novikov_opt.solvers.methods.tuned import Engine, Job, among_features
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.terms.piecewise import NOTHING, ZERO, Piecewise

FEW_ROWS = 700  # pivots from nothing beat every other start up to here
TALL = 4, 500  # past 4 rows to a feature and 500 more, smoothed steps beat interior-point steps
LEAST_FOR_GRAM = 72  # rows, under which the interior-point method gains nothing from the Gram matrix
MOST_FOR_QR = 3000, 5e7  # features and values
MOST_FOR_CLARABEL = 2000  # rows, up to which it is worth a try after a tuned route has fallen short
PASSES_PER_FACTOR = 5000  # in multiplications, past which conjugate gradients are tried first
PASSES_WITH_TERMS = 300  # of coordinate descent under other terms, before `proximal` takes over
FEW_CONSTRAINTS = 20  # more than these slow coordinate descent down
LOCAL_BLOCKS = 20  # values for each feature, which bounds and differences do not pass
ALL_PASSES = 20_000  # of coordinate descent, where nothing else can take over


class Shape:
    """What the conditions ask about a convex model."""

    def __init__(self, composite: Composite, start: Point | None = None) -> None:
        self.composite, loss = composite, composite.fit.term
        self.warm = start is not None and start.coef is not None and start.duals is not None
        self.rows = len(composite.fit.weights) * (2 if isinstance(loss, Piecewise) and loss.tube else 1)
        self.features = composite.space.size + 1
        self.has_kernel = isinstance(composite.space, KernelSpace)
        self.has_levels = composite.has_plain_levels
        self.kernel = composite.is_piecewise and self.has_kernel and composite.is_plain and self.has_levels
        self.linear = composite.is_piecewise and not self.has_kernel and loss != NOTHING
        self.factorable = min(composite.space.data.X.shape) <= LARGEST
        self.newton = self.linear and self.factorable
        self.hard = loss.is_constraint
        self.curved = isinstance(loss, Piecewise) and bool(loss.curvature)
        self.wide = self.features > WIDE * self.rows
        self.tall = self.rows >= TALL[0] * self.features + TALL[1]
        self.has_targets = not composite.cost.any()
        # The quick routes need a Gram matrix, and a margin of a known size.
        self.gram = self.newton and composite.is_plain and len(composite.cost) < 2 and self.has_levels
        self.cuts = self.gram and self.hard and self.features < min(self.rows, MOST_PIVOTED)
        self.quick = self.gram and self.has_targets and not self.cuts

    @property
    def diagonal(self) -> bool:
        """Whether a ridge holds every coefficient, and the only free variable is the data's intercept."""
        composite = self.composite
        has_intercept = len(composite.cost) < 2 and composite.has_plain_levels
        return self.linear and composite.quadratic.has_ridge and composite.tilt is None and has_intercept

    @property
    def ridge_alone(self) -> bool:
        return self.diagonal and not self.composite.blocks

    @property
    def as_kernel(self) -> bool:
        """Whether it is a kernel model, or a linear one with no targets that is best solved as one."""
        return self.kernel or (
            self.linear
            and not self.has_targets
            and self.has_levels
            and not (
                self.composite.blocks
                or self.composite.tilt is not None
                or np.any(self.composite.diagonal != 1)
            )
            and (self.wide or self.rows < FEW_ROWS or not self.factorable)
        )

    @property
    def smooth(self) -> bool:
        """Whether it is linear, with a smooth loss under quadratic penalties and L1 alone."""
        return not isinstance(self.composite.space, KernelSpace) and smooth.takes(self.composite)

    @property
    def needs_proximal(self) -> bool:
        """Whether its terms are known, and interior-point steps would be dear or do not apply."""
        blocks = sum(stored(block.A) for block in self.composite.others)
        has_large_blocks = blocks > stored(self.composite.space.data.X) / 2 + LOCAL_BLOCKS * self.features
        # Beside a curved loss, the stand-in for an equality's infinite box costs the interior point its digits.
        has_equality = self.curved and any(block.term == ZERO for block in self.composite.others)
        is_dear = has_equality or self.factors_are_dear or has_large_blocks or not self.newton
        return self.composite.has_dual and not (self.ridge_alone or self.kernel) and is_dear

    @property
    def factors_are_dear(self) -> bool:
        """Whether the data are so large, or so sparse for their size, that a factor costs many passes over them."""
        X = self.composite.space.data.X
        return not self.factorable or min(X.shape) ** 3 > PASSES_PER_FACTOR * stored(X) > 1e8

    @cached_property
    def passes(self) -> int:
        """How many passes over the data coordinate descent gets before Newton's method takes over."""
        X, fit = self.composite.space.data.X, self.composite.fit
        if not (self.diagonal and self.has_targets):
            return 0
        if self.composite.blocks:  # many constraints, or differences under a norm, slow it down
            is_slow = any(
                len(b.weights) > FEW_CONSTRAINTS and (b.term.is_constraint or b.picks is None)
                for b in self.composite.others
            )
            return 0 if is_slow or not self.factors_are_dear else PASSES_WITH_TERMS
        if not (self.factorable and sparse.issparse(X)):
            return 0 if self.factorable else ALL_PASSES
        if X.nnz < 3e4 and min(X.shape) <= 400:  # Newton's method takes no time at all
            return 0
        price = np.inf if self.hard else float(fit.weights.mean() / spread_of(fit.target))
        hardness = price * float(np.einsum("i,i", X.data, X.data)) / X.shape[0]  # C·‖x‖²
        if min(X.shape) <= 400:  # it wins only if one visit takes most rows to their bounds
            return 50 if hardness < 0.1 else 0
        newtons_time = 50 + min(X.shape) ** 3 // (8 * (X.nnz + 2 * X.shape[0]))
        # Overlapping classes take about 30·C·‖x‖² passes. Separable ones can take far fewer, so it always gets a try.
        return 2 * newtons_time if 30 * hardness < newtons_time else newtons_time // 5

    @property
    def suits_clarabel(self) -> bool:
        """Whether no tuned route is sure of it, or it is small and has terms that may have troubled one."""
        composite, is_small = self.composite, self.rows <= MOST_FOR_CLARABEL
        is_sure = self.newton or self.as_kernel or self.passes > 0
        is_troubled = (self.linear and not self.gram and is_small) or (
            composite.has_linear_part and ((is_small and self.linear) or not self.as_kernel)
        )
        return (is_troubled or not is_sure) and all(part.term.has_cvxpy_form for part in composite.parts)


def _coordinate_trial(job: Job) -> Iterator[Candidate]:
    return tuned.by_coordinates(job, Shape(job.composite).passes)


class Route(NamedTuple):
    """A named way to solve. One with no condition of its own runs on whatever its solver takes."""

    name: str
    solver: Solver
    applies: Callable[[Shape], bool] | None = None


ROUTES = (
    # Linear models with piecewise terms, from the quickest route to the one that keeps the most digits.
    Route("coordinate", Engine("coordinate", _coordinate_trial), lambda s: s.passes > 0),
    Route("cuts", among_features(linear.cuts), lambda s: s.cuts),
    Route("pivots", among_features(linear.pivots), lambda s: s.quick and s.rows < FEW_ROWS),
    Route(
        "warm-pivots",
        among_features(linear.warm_pivots),
        lambda s: s.quick and s.rows >= FEW_ROWS and s.warm and not s.curved,
    ),
    Route("pairs", among_features(linear.pairs), lambda s: s.quick and s.wide),
    Route("smoothing", among_features(linear.smoothing), lambda s: s.quick and s.tall),
    Route(
        "interior-pivots",
        among_features(linear.interior_then_pivots),
        lambda s: s.quick and not (s.wide or s.tall or s.curved),
    ),
    # Kernels. Decomposition crawls on a kernel of low rank, which the linear routes solve with ease.
    Route("equal-rows", Engine("smo", tuned.by_equal_rows), lambda s: s.kernel and s.hard),
    Route(
        "decomposition", Engine("smo", partial(tuned.by_decomposition, patient=False)), lambda s: s.as_kernel
    ),
    Route("low-rank", Engine("smo", tuned.by_low_rank), lambda s: s.kernel),
    Route(
        "decomposition-float64",
        Engine("smo", partial(tuned.by_decomposition, patient=True)),
        lambda s: s.kernel or (s.as_kernel and not s.newton),
    ),
    Route(
        "smooth-newton",
        Engine("smooth-newton", tuned.by_smooth_newton),
        lambda s: s.smooth,
    ),
    # Any model with known terms. Interior-point steps are surer, where they apply and are cheap.
    Route(
        "proximal",
        Engine("proximal", tuned.by_proximal_multipliers),
        lambda s: s.needs_proximal,
    ),
    Route(
        "interior-gram",
        among_features(linear.interior_on_gram),
        lambda s: s.gram and s.wide and s.rows >= LEAST_FOR_GRAM,
    ),
    Route("interior", among_features(linear.interior), lambda s: s.newton),
    Route(
        "interior-qr",
        among_features(linear.interior_by_qr),
        lambda s: s.newton and s.features < MOST_FOR_QR[0] and s.rows * s.features < MOST_FOR_QR[1],
    ),
    # Whatever is left.
    Route(
        "clarabel",
        CVXPY(),
        lambda s: s.suits_clarabel,
    ),
    Route(
        "inliers",
        Engine("inliers", tuned.without_outliers),
        lambda s: s.has_targets and bool(tuned.outliers(s.composite.space.data).any()),
    ),
    # The other models.
    Route("hull", Hull()),
    Route("l1-search", L1Search()),
    Route("gauss-seidel", GaussSeidel()),
    Route("closed-form", ClosedForm()),
    Route("relevance-newton", RelevanceNewton()),
    Route("exact", Exact()),
    Route("farthest-pair", FarthestPair()),
)


def routes_for(model: Model, context: Context) -> Iterator[Route]:
    """The routes whose conditions hold. Each condition is looked at only once the routes before it have run."""
    if primal_of(model):
        job = Job.of(model, context)
        shape = Shape(job.composite, job.start)
        yield from (route for route in ROUTES if route.applies and route.applies(shape))
        return
    if model.is_library_only:
        yield Route((solver := library_for(model)).name, solver)
        return
    able = [route for route in ROUTES if not (route.applies or route.solver.refusal(model))]
    yield from able
    is_small = isinstance(model, Fusion) and len(model.data) <= MOST_FOR_CLARABEL
    if (is_small or not able) and not model.no_cvxpy_form():
        yield Route("clarabel", CVXPY())
