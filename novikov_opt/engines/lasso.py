"""The step of a proximal Newton method: minimise g·(x − z) + ½(x − z)ᵀH(x − z) + Σᵢ priceᵢ|xᵢ|.

Coordinate descent finds the signs of x, and a linear solve then finds its values with those signs held.
"""

import numpy as np
from scipy import sparse

from novikov_opt.engines.curvature import Hessian
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled, sooner
from novikov_opt.numerics.factor import factor

_SWEEPS_ON_MATRIX, _SWEEPS_ON_DATA = 6, 12
_BRISK = 0.1  # sweeps that leave only this share of the violation go on without a linear solve
_NEAR_ENOUGH = 1.5  # times the goal
_LENGTHS = 1.0, 0.5, 0.2


class OnMatrix:
    """H as a dense matrix, on which a sweep costs next to nothing."""

    rounds = 30

    def __init__(self, hessian: Hessian) -> None:
        upper = hessian.upper
        self.H = np.where(np.tri(len(upper), dtype=bool), upper.T, upper)

    def times(self, move: Array) -> Array:
        return self.H @ move

    def sweep(self, x: Array, z: Array, g: Array, price: Array, goal: float) -> Array:
        """Improve x in place, and give the quadratic's gradient there."""
        gradient = g + self.H @ (x - z)
        sooner(_sweep_matrix, _SWEEPS_ON_MATRIX * self.H.size)(x, gradient, price, self.H, _SWEEPS_ON_MATRIX)
        return gradient

    def solve(self, face: Array, rhs: Array, accuracy: float) -> Array:
        return factor(self.H.take(face, 0).take(face, 1))(rhs)


class OnData:
    """H as the columns that it is made of."""

    rounds = 4

    def __init__(self, hessian: Hessian) -> None:
        self.hessian, self.times = hessian, hessian.times
        blocks = [sparse.csc_array(piece.operator.whole) for piece in hessian.pieces]
        self.M = blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, "csc")
        self.weights = np.concatenate([piece.weights for piece in hessian.pieces])
        self.curvature = np.full(hessian.size, np.nan)

    def sweep(self, x: Array, z: Array, g: Array, price: Array, goal: float) -> Array:
        M, d, move = self.M, self.hessian.diagonal, x - z
        pull = self.weights * (M @ move) if move.any() else 0 * self.weights
        columns = M.data, M.indices, M.indptr
        _sweep_data(
            x, g - d * z, price, d, self.curvature, pull, self.weights, *columns, goal, _SWEEPS_ON_DATA
        )
        return g + d * (x - z) + pull @ M

    def solve(self, face: Array, rhs: Array, accuracy: float) -> Array:
        return self.hessian.on(face[face < self.hessian.pieces[0].operator.size]).solve(rhs, accuracy)


def violation(x: Array, gradient: Array, price: Array) -> Array:
    """The size of the least subgradient along each coordinate."""
    return np.where(x, np.abs(gradient + price * np.sign(x)), np.maximum(np.abs(gradient) - price, 0))


def lasso_step(H: OnMatrix | OnData, z: Array, g: Array, price: Array, accuracy: float) -> Array:
    """The x at which the violation is the share `accuracy` of that at z, or the best after a few rounds."""
    x, left = z.copy(), float(np.linalg.norm(violation(z, g, price)))
    goal = accuracy * left
    for _ in range(H.rounds):
        gradient, before = H.sweep(x, z, g, price, goal), left
        if (left := float(np.linalg.norm(violation(x, gradient, price)))) <= _NEAR_ENOUGH * goal:
            break
        if left < _BRISK * before:
            continue
        face, move = np.flatnonzero((x != 0) | (price == 0)), np.zeros(len(x))
        if not len(face):
            break
        move[face] = H.solve(face, -(gradient + price * np.sign(x))[face], min(0.3, goal / left))
        x, gradient = _projected_search(H, x, move, gradient, price)
        if np.linalg.norm(violation(x, gradient, price)) <= _NEAR_ENOUGH * goal:
            break
    return x


def _projected_search(
    H: OnMatrix | OnData, x: Array, move: Array, gradient: Array, price: Array
) -> tuple[Array, Array]:
    """A lower point along the move, with each coordinate stopped at zero, and the gradient there.

    Where the columns are dependent the move is huge, and only the way to the first zero is sure to descend.
    """
    closing = np.flatnonzero((x * move < 0) & (price > 0))
    reach = -x[closing] / move[closing]
    first = float(reach.min(initial=1.0))
    for length in [*(length for length in _LENGTHS if length > first), first]:
        trial = x + length * move
        trial[closing[reach <= length]] = 0
        change = H.times(trial - x)
        if (gradient + change / 2) @ (trial - x) + price @ (np.abs(trial) - np.abs(x)) < 0:
            return trial, gradient + change
    return x, gradient


@compiled
def _shrunk(x: float, slope: float, curvature: float, price: float) -> float:
    """The minimum along one coordinate."""
    pushed = curvature * x - slope
    if abs(pushed) <= price:
        return 0.0
    return (pushed - np.sign(pushed) * price) / curvature if curvature > 0 else x


@compiled
def _sweep_matrix(x: Array, gradient: Array, price: Array, H: Array, sweeps: int) -> None:
    for _ in range(sweeps):
        for i in range(len(x)):
            moved = _shrunk(x[i], gradient[i], H[i, i], price[i])
            if moved != x[i]:
                step, x[i] = moved - x[i], moved
                for k in range(len(x)):
                    gradient[k] += step * H[i, k]


@compiled
def _sweep_data(
    x: Array,
    offset: Array,
    price: Array,
    d: Array,
    curvature: Array,
    pull: Array,
    weights: Array,
    values: Array,
    rows: Array,
    starts: Array,
    goal: float,
    sweeps: int,
) -> None:
    """The gradient is offset + d·x + Mᵀ·pull, where pull = WM(x − z). A curvature is found when first needed."""
    for sweep in range(sweeps):
        left = 0.0
        for i in range(len(x)):
            if x[i] == 0 and price[i] > 0 and sweep % 3:  # most of those at zero stay there
                continue
            first, end, slope = np.uint64(starts[i]), np.uint64(starts[i + 1]), offset[i] + d[i] * x[i]
            for p in range(first, end):
                slope += values[p] * pull[np.uint64(rows[p])]
            if x[i] == 0 and abs(slope) <= price[i]:
                continue
            if not curvature[i] >= 0:
                total = d[i]
                for p in range(first, end):
                    total += values[p] * values[p] * weights[np.uint64(rows[p])]
                curvature[i] = total
            moved = _shrunk(x[i], slope, curvature[i], price[i])
            step, x[i] = moved - x[i], moved
            left += (step * curvature[i]) ** 2
            for p in range(first, end):
                pull[np.uint64(rows[p])] += step * values[p] * weights[np.uint64(rows[p])]
        if left <= goal**2:
            return
