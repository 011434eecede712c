"""Newton's method for a loss with a derivative, under quadratic penalties and perhaps an L1 norm.

Under L1 it is the proximal Newton method, and a step takes only a working set: the coefficients in use, and
as many again of those that most want to enter.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from novikov_opt.composite.form import Block, Composite, Point
from novikov_opt.engines.curvature import Effort, Hessian, Piece
from novikov_opt.engines.dual_ascent import ascended
from novikov_opt.engines.lasso import OnData, OnMatrix, lasso_step, violation
from novikov_opt.engines.operators import Operator
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.numerics.arrays import Array, spread_of
from novikov_opt.terms.piecewise import ABSOLUTE

_MOST_STEPS, _MOST_IDLE = 300, 6
_FIRST_COLUMNS, _FIRST_SHARE = 200, 0.015  # of a working set: a number, or this share of all if that is more
_CHEAP_FOR_SWEEPS = (
    12  # products; coordinate descent runs on a Hessian that costs no more, and else on the data
)
_ARMIJO, _NOISE = 1e-4, 1e-13
_FAR = 0.02  # a decrement, as a share of the objective, over which a longer step is tried
_ROUGH_STEPS = 25  # after these, or a step that gains little, the Hessian is formed in float64
# The rows' curvatures may move by this share for each product that the Hessian costs, before it is formed anew.
_STALE, _MOST_STALE = 0.015, 0.3
_MOST_DENSE = 3000  # columns of dense data, up to which coordinate descent runs on the Hessian itself
_LEAST_DAMPING = 1e-9


def takes(composite: Composite) -> bool:
    """Whether the loss has a derivative, and any term that is not quadratic is an L1 norm."""
    return (
        composite.fit.term.is_smooth and not composite.has_linear_part and all(map(_is_l1, composite.others))
    )


def _is_l1(block: Block) -> bool:
    return block.term == ABSOLUTE and block.picks is not None and not np.any(block.target)


class _Problem:
    """½aᵀQa + Σᵢ priceᵢ|aᵢ| + the loss, in z = (a, free)."""

    def __init__(self, composite: Composite) -> None:
        self.fit = composite.fit
        self.Q = composite.quadratic
        self.size = composite.space.size
        free = len(composite.cost)
        self.data = Operator(composite.live_rows(), self.fit.E if free else None, free)
        self.roots = (
            [] if self.Q.R is None else [Piece(Operator(self.Q.R, None, free), np.ones(self.Q.R.shape[0]))]
        )
        self.diagonal, self.price = np.pad(self.Q.diagonal, (0, free)), np.zeros(self.size + free)
        for block in composite.others:
            self.price += np.bincount(np.asarray(block.picks), block.weights, len(self.price))

    @cached_property
    def typical_curvature(self) -> Array:
        return self.data.squares(self.fit.weights / spread_of(self.fit.target))

    def objective(self, z: Array, v: Array) -> float:
        loss = np.einsum("i,i", self.fit.weights, self.fit.term.value(v))
        return self.Q.value(z[: self.size]) + float(np.einsum("i,i", self.price, np.abs(z)) + loss)

    def gradient(self, z: Array, multipliers: Array) -> Array:
        """Of all but the L1 norm."""
        gradient = -self.data.adjoint(self.fit.signed(multipliers))
        gradient[: self.size] += self.Q.times(z[: self.size])
        return gradient

    def gap(self, z: Array, violations: Array) -> float:
        """About the certificate's gap, as far as ridges and prices show it."""
        ridged, priced = self.diagonal > 0, (self.price > 0) & (self.diagonal == 0)
        gap = float(np.sum(violations[ridged] ** 2 / self.diagonal[ridged])) / 2
        if not priced.any():
            return gap
        # With no ridge, all the multipliers shrink until the worst violation is gone.
        return gap + float(
            (violations[priced] / self.price[priced]).max() * np.einsum("i,i", self.price, np.abs(z))
        )

    def working_set(self, z: Array, violations: Array) -> Array:
        """Its coefficients."""
        held = (z == 0) & (self.price > 0)
        wanted, used = np.flatnonzero(held & (violations > 0)), np.flatnonzero(~held[: self.size])
        if len(wanted) > (count := max(_FIRST_COLUMNS, int(_FIRST_SHARE * self.size), len(used))):
            wanted = wanted[np.argpartition(-violations[wanted] / self.price[wanted], count)[:count]]
        return np.sort(np.append(used, wanted))

    def length(
        self, z: Array, v: Array, move: Array, shift: Array, now: float, decrement: float
    ) -> tuple[float, float]:
        """How far to go by Armijo's rule, and the objective there."""
        length, after = 1.0, self.objective(z + move, v + shift)
        while length > 1e-12 and not after <= now - _ARMIJO * length * decrement + _NOISE * abs(now):
            length /= 2
            after = self.objective(z + length * move, v + length * shift)
        while length >= 1 and decrement > _FAR * abs(now) and not self.price.any():
            if not (further := self.objective(z + 1.5 * length * move, v + 1.5 * length * shift)) < after:
                break
            length, after = 1.5 * length, further
        return length, after


class _Model:
    """The quadratic model on a working set, which later steps use again while it is near enough."""

    def __init__(
        self,
        problem: _Problem,
        columns: Array | None,
        weights: Array,
        damping: Array | float,
        effort: Effort,
        rough: bool,
    ) -> None:
        self.columns, self.weights = columns, weights
        pieces, self.used = [Piece(problem.data, weights), *problem.roots], np.arange(len(problem.price))
        if columns is not None and len(columns) < problem.size:
            pieces = [piece._replace(operator=piece.operator.on(columns)) for piece in pieces]
            self.used = np.append(columns, self.used[problem.size :])
        self.data, self.price = pieces[0].operator, problem.price[self.used]
        diagonal = (problem.diagonal + damping)[self.used]
        self.hessian = H = Hessian(diagonal, pieces, effort, has_ridge=problem.Q.has_ridge, rough=rough)
        is_dense = not sparse.issparse(self.data.A) and H.size <= _MOST_DENSE
        self.is_formed = (
            H.is_cheap if columns is None else is_dense or H.cost <= _CHEAP_FOR_SWEEPS or not H.pieces
        )
        self.lasso = None if columns is None else OnMatrix(H) if self.is_formed else OnData(H)

    def serves(self, columns: Array | None, weights: Array) -> bool:
        is_near = (
            np.abs(weights - self.weights).sum()
            <= min(_STALE * self.hessian.cost, _MOST_STALE) * weights.sum()
        )
        return self.is_formed and is_near and (columns is None or bool(np.isin(columns, self.used).all()))

    def move(self, z: Array, gradient: Array, accuracy: float) -> tuple[Array, Array]:
        """The step in z, and what it adds to the scores."""
        own, move = z[self.used], np.zeros(len(z))
        if self.lasso is None:
            move[self.used] = self.hessian.solve(-gradient, accuracy)
        else:
            move[self.used] = lasso_step(self.lasso, own, gradient[self.used], self.price, accuracy) - own
        return move, self.data.times(move[self.used])


def smooth_newton(composite: Composite, request: Request) -> Iterator[Step]:
    problem, fit, start = _Problem(composite), composite.fit, request.start
    size, z, effort, model = problem.size, np.zeros(len(problem.price)), Effort(), None
    if start and start.coef is not None:
        z = np.append(start.coef, z[size:] if start.free is None else start.free)
    elif (near := ascended(composite, request.tol)) is not None:
        z = near
    v = fit.signed(problem.data.times(z) if z.any() else 0 * fit.weights) - fit.target
    now, decrement, least, idle, damping = problem.objective(z, v), np.inf, np.inf, 0, 0.0
    for steps in range(_MOST_STEPS):
        slopes, curvatures = fit.term.derivatives(v)
        multipliers, weights = fit.weights * slopes, fit.weights * curvatures
        violations = violation(z, gradient := problem.gradient(z, multipliers), problem.price)
        gap = problem.gap(z, violations) / (abs(now) or 1.0)
        is_near = gap <= request.tol and bool(
            problem.diagonal.all() or decrement <= request.tol**0.5 * abs(now)
        )
        if steps or is_near:
            yield Step(
                _point(composite, z, multipliers), 1, None if is_near else steps / (steps + 5), 2.0, True
            )
        error = max(gap, decrement / (abs(now) or 1.0))
        least, idle = (
            (error, 0) if error < 0.7 * least or decrement > request.tol * abs(now) else (least, idle + 1)
        )
        columns = problem.working_set(z, violations) if problem.price.any() else None
        rough = steps < _ROUGH_STEPS and not idle
        # On a straight part of the loss, a column may have no curvature at all.
        if np.any(slopes[curvatures == 0]):
            damping = max(damping, _LEAST_DAMPING if weights.any() else 1.0)
        if not (model and rough and not damping and model.serves(columns, weights)):
            extra = damping * problem.typical_curvature if damping else 0.0
            model = _Model(problem, columns, weights, extra, effort, rough)
        # Far from the optimum an exact step is wasted, and so is more than the tolerance needs.
        accuracy = float(np.clip(max(min(error, 1.0) ** 0.5, 0.3 * request.tol / (gap or 1.0)), 1e-3, 0.3))
        move, shift = model.move(z, gradient, accuracy)
        shift = fit.signed(shift)
        decrement = -float(
            np.einsum("i,i", gradient, move) + np.einsum("i,i", problem.price, np.abs(z + move) - np.abs(z))
        )
        if idle >= _MOST_IDLE / 2:
            # The multipliers of an exact step are stationary to rounding, which the loss's slopes are not.
            yield Step(_point(composite, z + move, multipliers - weights * shift), 0)
        if idle >= _MOST_IDLE:
            return
        length, now = problem.length(z, v, move, shift, now, max(decrement, 0.0))
        z, v = z + length * move, v + length * shift
        # Where too few rows have curvature the step is far too long, and Levenberg's damping shortens the next.
        damping = (
            max(30 * damping, _LEAST_DAMPING) if length < 0.1 else damping / 10 * (damping > _LEAST_DAMPING)
        )


def _point(composite: Composite, z: Array, multipliers: Array) -> Point:
    size = composite.space.size
    return Point(z[:size], z[size:], (multipliers, *(None for _ in composite.blocks)))
