"""Primal-dual Newton steps on a loss whose corners are rounded over an ever smaller width ε.

A row with shortfall s has α = middle + half·u, where u = κ·s/√(s² + ε²) is cut off at ±1, so that far rows
sit exactly at their bounds. The Hessian takes u′ with one factor u replaced by w, the value that the last
step predicted, as Chan, Golub and Mulet do for total variation. A row that is crossing its margin then
keeps some weight, and about one step is enough for each halving of ε.
"""

from collections.abc import Generator
from dataclasses import replace

import numpy as np

from novikov_opt.engines.program import Program, Progress, primal_only
from novikov_opt.engines.systems import Features
from novikov_opt.numerics.arrays import Array, compact
from novikov_opt.numerics.compiled import compiled
from novikov_opt.numerics.factor import factor

_KAPPA = 1.05
_MOST_STEPS = 30  # at one width
_WIDE = 0.2  # a width above which few rows are enough to stand for all in the Hessian
_SAMPLE = 6  # a sample takes one row in this many


class Smoothed:
    """A point of a program whose corners are rounded."""

    def __init__(self, program: Program[Features], z: Array, width: float, w: Array | None = None) -> None:
        self.program, self.z, self.width = program, z, width
        self.shortfall, self.alpha = program.target - program.system.scores(z), np.zeros(len(program))
        self.descent = program.system.linear - np.append(program.system.Q.times(z[:-1]), 0)
        self.w = self.shortfall / np.sqrt(self.shortfall**2 + width**2) * z.any() if w is None else w

    def descend(self, *, exactly: bool = False) -> Generator[Progress, None, bool]:
        """Step until the rows at the corners move by only a few widths, or `exactly` not at all, if they do."""
        program, system = self.program, self.program.system
        rows = self.shortfall, program.low, program.high, program.curvature, self.width
        change, d = np.empty((2, len(program)))
        most = (2.0 if self.width > _WIDE else 20.0) * system.size + 500  # rows in the Hessian
        for tries in range(_MOST_STEPS):
            _linearise(*rows, self.w, self.alpha, change, d, 2.0**tries, most)
            descent = self.descent + system.adjoint(change) - system.linear  # few α change
            move = factor(system.hessian(d, rough=not exactly))(descent)
            shift, curved = system.scores(move), system.Q.times(move[:-1])
            constant = curved @ self.z[:-1] - system.linear @ move
            step = _search(*rows, shift, -descent @ move, constant, curved @ move[:-1])
            self.z, moved = self.z + step * move, _move(*rows, self.w, d, shift, step)
            self.descent = descent - step * np.append(curved, 0)
            yield Progress(self.z, self.alpha)
            if not step or (step > 0.5 and moved < (1e-10 if exactly else 3 * self.width)):
                return True
        return False

    def guess(self, free: Array) -> Array:
        """α as predicted on the `free` rows, and elsewhere at the bound on the row's side."""
        low, high = self.program.low, self.program.high
        predicted = np.minimum(low + (1 + self.w) / 2 * (high - low), high)
        return np.where(free, predicted, np.where(self.shortfall > 0, high, low))


@compiled
def _rounded(
    s: float, low: float, high: float, curvature: float, width: float, w: float
) -> tuple[float, float]:
    """A row's α and its rate of change. A loss with curvature has no corner to round."""
    half, inverse = (high - low) / 2, 1 / np.sqrt(s * s + width * width)
    wanted = s / curvature if curvature else low + half + half * _KAPPA * s * inverse
    alpha = low if wanted < low else high if wanted > high else wanted
    if curvature:
        return alpha, (alpha == wanted) / curvature
    return alpha, half * inverse * (_KAPPA - w * s * inverse if alpha == wanted else 1 - (w if s > 0 else -w))


@compiled
def _linearise(
    s: Array,
    low: Array,
    high: Array,
    curvature: Array,
    width: float,
    w: Array,
    alpha: Array,
    change: Array,
    d: Array,
    care: float,
    most: float,
) -> None:
    """Set each α, its change and its weight d. A sample of about `most` light rows stands for them all."""
    total = 0.0
    for j in range(len(d)):
        new, rate = _rounded(s[j], low[j], high[j], curvature[j], width, w[j])
        change[j], alpha[j], d[j], total = new - alpha[j], new, rate, total + rate / (high[j] - low[j])
    light = max(1e-3 / width, total / most) / care
    for j in range(len(d)):
        least, draw = 0.0 if curvature[j] else light * (high[j] - low[j]), j * 0.6180339887498949
        d[j] = 1 / max(d[j], least) if d[j] > least * (draw - np.floor(draw)) else np.inf


@compiled
def _search(
    s: Array,
    low: Array,
    high: Array,
    curvature: Array,
    width: float,
    shift: Array,
    first: float,
    constant: float,
    curve: float,
) -> float:
    """A step of at most 1, at which the objective's slope along a move is small beside the `first`."""
    left, right, below, above, step = 0.0, 1.0, first, 0.0, 1.0
    for _ in range(60 if first < 0 else 0):
        slope = constant + step * curve
        for j in range(len(s)):
            slope -= shift[j] * _rounded(s[j] - step * shift[j], low[j], high[j], curvature[j], width, 0.0)[0]
        if slope < -0.3 * first and (step == 1 or slope > 0.3 * first):
            return step
        if slope < 0:
            left, below = step, slope
        else:
            right, above = step, slope
        step = left + (right - left) * min(max(below / (below - above), 0.2), 0.8)
    return 0.0


@compiled
def _move(
    s: Array,
    low: Array,
    high: Array,
    curvature: Array,
    width: float,
    w: Array,
    d: Array,
    shift: Array,
    step: float,
) -> float:
    """Take the step, and predict each w. Return the typical shift of the rows at their corners."""
    total, count = 0.0, 0.0
    for j in range(len(s)):
        alpha, rate = _rounded(s[j], low[j], high[j], curvature[j], width, w[j])
        predicted = (2 * (alpha - rate * shift[j]) - low[j] - high[j]) / (high[j] - low[j])
        w[j] = -1.0 if predicted < -1 else 1.0 if predicted > 1 else predicted
        s[j] -= step * shift[j]
        near = 1.0 if (d[j] < np.inf if curvature[j] else abs(s[j]) < width) else 0.0
        total, count = total + near * shift[j] * shift[j], count + near
    return np.sqrt(total / max(count, 1.0))


def from_samples(program: Program[Features]) -> Generator[Progress, None, tuple[Array, float]]:
    """A rough optimum from ever larger samples of the rows, and the width to go on with."""
    system, count = program.system, len(program)
    if count < 20 * system.size + 3000:  # a sample would say too little
        return np.zeros(system.size), 0.9
    steps = np.arange(count // _SAMPLE)
    rows = _SAMPLE * steps + steps**2 // 7 % _SAMPLE  # with no short period for the data to match
    part = program.on(replace(system, X=compact(system.X, rows)), rows)
    sample = replace(
        part, low=_SAMPLE * part.low, high=_SAMPLE * part.high, curvature=part.curvature / _SAMPLE
    )
    rough = Smoothed(sample, *(yield from from_samples(sample)))
    while rough.width > _WIDE:
        yield from primal_only(rough.descend())
        rough.width /= 2
    return rough.z, 0.06
