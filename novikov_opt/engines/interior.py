"""Mehrotra's predictor–corrector interior-point method (1992), which sets rows aside as their places become clear."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from novikov_opt.engines.polish import polish
from novikov_opt.engines.program import Iterate, Program, Progress, Search, restricted
from novikov_opt.numerics.arrays import Array

_SIDES = np.array([[1.0], [-1.0]])  # how the slack to each end of the box moves with α
_TO_BOUNDARY = 0.97  # the share of the way to the boundary that a step may go
_MOST_STEPS = 400
# The gaps at which the active set may show, and at which digits run out.
_FIRST_POLISH = 1e-4
_EXHAUSTED = 1e-11
_WORTH_NARROWING = 1e4  # values in a step, under which its cost is mostly Python's


class _Outcome(NamedTuple):
    at_ends: Array  # for the lower and the upper end, the rows that head for it
    moved: Array  # how far each score aimed to move
    gap: float


@dataclass
class _Path:
    """A point inside the box: each row's slack to both ends, and those ends' multipliers."""

    program: Program
    z: Array
    slack: Array
    price: Array
    infeasibility: float = 1.0  # as a share of the first point's

    def __post_init__(self) -> None:
        program, slack = self.program, self.slack
        self.alpha = np.where(slack[0] < slack[1], program.low + slack[0], program.high - slack[1])
        self.gradient = program.gradient(Iterate(self.z, self.alpha))

    def advance(self) -> _Outcome | None:
        """Take a step, unless it breaks down."""
        program, slack, price, gradient = self.program, self.slack, self.price, self.gradient
        ratio, products, sided = price / slack, slack * price, _SIDES / slack
        d = program.curvature + ratio[0] + ratio[1]
        solve = program.system.solver(d, rough=True)

        # The predictor aims at a gap of zero. How far it gets sets the corrector's aim.
        growth = sided * solve(self.z, self.alpha, gradient)[1]
        length = 1 / max(1.0, -growth.min(), 1 + growth.max())
        aim, gap = products * growth * (1 + growth), products.sum()
        aim += ((1 - length) - length**2 * aim.sum() / gap) ** 3 * gap / products.size
        push = aim * sided
        rhs = gradient + push[0] + push[1]
        move, change = solve(self.z, self.alpha, rhs)
        growth = sided * change
        price_growth = aim / products - 1 - growth
        length = 1 / max(1.0, -growth.min() / _TO_BOUNDARY, -price_growth.min() / _TO_BOUNDARY)
        if not (np.abs(move).max(initial=0) < 1e100 and length > 1e-8):
            return None

        self.z, self.infeasibility = self.z + length * move, self.infeasibility * (1 - length)
        self.slack, self.price = slack * (1 + length * growth), price * (1 + length * price_growth)
        self.__post_init__()
        size = abs(float(self.alpha @ program.target)) or program.system.square(self.z, self.alpha)
        gap = float(np.vdot(self.slack, self.price)) / (size + 1e-100)
        return _Outcome(growth < price_growth, np.abs(rhs - d * change), max(gap, self.infeasibility))


def interior_point(
    program: Program, z: Array, shortfall: Array, width: float, *, handover: float = 0.0
) -> Search:
    """Follow the central path, from where rows within about `width` of their margins have α in mid-box.

    By default it goes on until the active set shows, and then solves exactly if that can be done. Given a gap
    for the `handover`, it stops there with a guess at the active set, and on the way sets decided rows aside.
    """
    distance = np.abs(shortfall) / width
    near = 2 / (2 + distance + np.sqrt(distance**2 + 4))
    share = np.where(_SIDES * shortfall < 0, near, 1 - near)
    path = _Path(program, z, share * (program.high - program.low), width / share)
    rows, alpha = np.arange(len(program)), path.alpha.copy()
    best, least, next_try, idle = Iterate(z, path.alpha), np.inf, handover or _FIRST_POLISH, 0
    for _ in range(_MOST_STEPS):
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if (step := path.advance()) is None:
                break
        part, (at_low, at_high) = path.program, step.at_ends
        alpha[rows] = path.alpha
        point = Iterate(path.z, alpha.copy())
        best, least, idle = (point, step.gap, 0) if step.gap < least else (best, least, idle + 1)
        if step.gap < next_try:
            guess = np.where(at_low, part.low, np.where(at_high, part.high, path.alpha))
            free = ~(at_low | at_high)
            if not handover:
                if exact := polish(part, Iterate(path.z, guess), free, 3):
                    return exact
                next_try = step.gap / 30
            elif np.count_nonzero(free) < 2 * part.system.size + 20 or step.gap < handover / 100:
                alpha[rows] = guess
                return Iterate(path.z, alpha)
        if step.gap < _EXHAUSTED or (idle > 3 and least < 1e-6):
            break
        yield Progress(*point)
        if handover and len(rows) * (part.system.size + 20) > _WORTH_NARROWING:
            kept, held = _undecided(path, step.moved), np.where(path.gradient < 0, part.low, part.high)
            if 0 < len(kept) < 0.7 * len(rows) and (narrower := restricted(part, kept, held)) is not None:
                alpha[rows], rows, least = held, rows[kept], np.inf
                path = _Path(narrower, path.z, path.slack[:, kept], path.price[:, kept], path.infeasibility)
    return best


def _undecided(path: _Path, moved: Array) -> Array:
    """The rows that are within a few steps of their margins, or whose α is not yet near its bound."""
    program = path.program
    far = np.abs(path.gradient) > 2 * moved + 3 * moved.mean()
    at_bound = np.where(path.gradient < 0, *path.slack) * program.system.lengths**2 < 0.1 * (
        program.high - program.low
    )
    return (~(far & at_bound)).nonzero()[0]
