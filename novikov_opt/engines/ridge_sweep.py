"""A linear model with a ridge and a curved piecewise loss, at several values of C, in a single compiled call.

It is the finite Newton method of Keerthi and DeCoste (2005). Few rows enter or leave the curved part of the loss from
one step to the next, or from one C to the next, so the Hessian's sum over those rows is only ever updated.
"""

from contextlib import suppress

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.engines.sweep import Swept
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.compiled import compiled

_MOST_STEPS, _MOST_SEARCHES = 60, 20
_SETTLED = 1e-7  # the most that a last step moves a score, as a share of `unit`, a typical score
_AT_ONCE = 512  # rows
_LEVEL = 1e-3  # a slope of this share of the first ends a line search


def ridge_sweep(X: Array, rows: Rows, Cs: Array, unit: float) -> Swept:
    """The last column of X is the intercept's, and `rows` is the program at C = 1. Coefficients stand as `alpha`."""
    found, steps = np.zeros((len(Cs), X.shape[1])), np.full(len(Cs), -1)
    with suppress(np.linalg.LinAlgError):  # the steps of the rest then stay at −1
        _sweep(X, *rows, Cs, _SETTLED * unit, found, steps)
    return Swept(found[:, :-1], found[:, -1], steps)


@compiled
def _sweep(
    X: Array,
    target: Array,
    low: Array,
    high: Array,
    curvature: Array,
    Cs: Array,
    settled: float,
    found: Array,
    steps: Array,
) -> None:
    count, size = X.shape
    z, shortfall, stiffness = np.zeros(size), target.copy(), 1 / curvature
    G = np.zeros((size, size))
    alpha = np.empty(count)
    piece = np.ones(count)
    change = np.empty(count)
    for c in range(len(Cs)):
        C, length, largest = Cs[c], 0.0, np.inf
        for step in range(_MOST_STEPS):
            changed, crossed, curved = 0, 0, 0
            # A row's piece is 0 where the loss is curved, and else the end that its α is at.
            for j in range(count):
                free = shortfall[j] * stiffness[j]
                alpha[j] = min(max(free, low[j]), high[j])
                now = 1.0 if free >= high[j] or low[j] == high[j] else -1.0 if free <= low[j] else 0.0
                change[j] = 1.0 * (now == 0) - 1.0 * (piece[j] == 0)
                changed, curved = changed + (change[j] != 0), curved + (now == 0)
                crossed, piece[j] = crossed + (now != piece[j]), now
            if curved < changed:  # then the sum is sooner made anew
                G[:] = 0.0
                for j in range(count):
                    change[j] = piece[j] == 0
            _add_squares(G, X, change, stiffness)
            # A whole step that leaves each row on its piece has reached the optimum.
            if curved and ((length == 1 and not crossed) or largest <= settled):
                steps[c] = step
                break
            descent, H = C * np.dot(alpha, X), C * G
            for i in range(size - 1):
                descent[i], H[i, i] = descent[i] - z[i], H[i, i] + 1
            if not curved:  # then the intercept steps as if one row had curvature
                H[-1, -1] = C * stiffness.max()
            move = np.linalg.solve(H, descent)
            shift, own = np.dot(X, move), move[:-1]
            length = _length(shortfall, shift, stiffness, low, high, C, np.dot(z[:-1], own), np.dot(own, own))
            z += length * move
            shortfall -= length * shift
            largest = max(shift.max(), -shift.min())
        for i in range(size):
            found[c, i] = z[i]


@compiled
def _add_squares(G: Array, X: Array, change: Array, stiffness: Array) -> None:
    """Add Σ changeⱼ·stiffnessⱼ·xⱼxⱼᵀ, for as many rows at a time as stay in the cache."""
    V, W, held = np.empty((_AT_ONCE, X.shape[1])), np.empty((_AT_ONCE, X.shape[1])), 0
    for j in range(len(X)):
        if change[j]:
            for i in range(X.shape[1]):
                V[held, i], W[held, i] = X[j, i], change[j] * stiffness[j] * X[j, i]
            held += 1
        if held == _AT_ONCE or (held and j == len(X) - 1):
            G += np.dot(V[:held].T, W[:held])
            held = 0


@compiled
def _length(
    shortfall: Array,
    shift: Array,
    stiffness: Array,
    low: Array,
    high: Array,
    C: float,
    slope: float,
    bend: float,
) -> float:
    """The least point along a step, by Newton's method on the slope, which is linear in pieces."""
    length, short, long = 1.0, 0.0, np.inf
    for _ in range(_MOST_SEARCHES):
        first, second = slope + length * bend, bend
        for j in range(len(shift)):
            free = (shortfall[j] - length * shift[j]) * stiffness[j]
            first -= C * shift[j] * min(max(free, low[j]), high[j])
            second += C * shift[j] * shift[j] * stiffness[j] * ((low[j] < free) & (free < high[j]))
        if abs(first) <= _LEVEL * length * second:
            break
        short, long = (length, long) if first < 0 else (short, length)
        guess = length - first / second
        length = guess if short < guess < long else (short + min(long, 3 * length)) / 2
    return length
