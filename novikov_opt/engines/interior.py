"""Mehrotra's interior-point method, which sets rows aside as their places become clear."""

from dataclasses import dataclass

import numpy as np

from novikov_opt.engines.exact import settle
from novikov_opt.engines.program import Point, Program, Search
from novikov_opt.numerics.arrays import Array

_SIDES = np.array([[1.0], [-1.0]])  # how the room to each end of the box moves with α


@dataclass
class _Path:
    """A point inside the box: each row's room to both ends, and those ends' multipliers."""

    program: Program
    z: Array
    room: Array
    price: Array
    unmet: float = 1.0  # the share of the first point's infeasibility that is left

    def __post_init__(self) -> None:
        program, room = self.program, self.room
        self.alpha = np.where(room[0] < room[1], program.low + room[0], program.high - room[1])
        self.slopes = program.slopes(Point(self.z, self.alpha))

    def advance(self) -> tuple[Array, Array, float] | None:
        """Take a step. Return the ends that rows head for, how far their scores aimed to move, and the gap."""
        program, room, price, slopes = self.program, self.room, self.price, self.slopes
        ratio, products, sided = price / room, room * price, _SIDES / room
        d = program.curvature + ratio[0] + ratio[1]
        solve = program.system.solver(d, rough=True)

        # The predictor aims at a gap of zero. How far it gets sets the corrector's aim.
        grown = sided * solve(self.z, self.alpha, slopes)[1]
        reach = 1 / max(1.0, -grown.min(), 1 + grown.max())
        cross, gap = products * grown * (1 + grown), products.sum()
        cross += ((1 - reach) - reach**2 * cross.sum() / gap) ** 3 * gap / products.size
        push = cross * sided
        rhs = slopes + push[0] + push[1]
        move, change = solve(self.z, self.alpha, rhs)
        grown = sided * change
        raised = cross / products - 1 - grown
        reach = 1 / max(1.0, -grown.min() / 0.97, -raised.min() / 0.97)
        if not (np.abs(move).max() < 1e100 and reach > 1e-8):
            return None

        self.z, self.unmet = self.z + reach * move, self.unmet * (1 - reach)
        self.room, self.price = room * (1 + reach * grown), price * (1 + reach * raised)
        self.__post_init__()
        size = float(self.alpha @ program.target) + 1e-100
        return (
            grown < raised,
            np.abs(rhs - d * change),
            max(float(np.vdot(self.room, self.price)) / abs(size), self.unmet),
        )


def interior_point(program: Program, z: Array, shortfall: Array, width: float, *, gap: float = 0.0) -> Search:
    """Follow the central path, from where rows within about `width` of their margins have α in mid-box.

    By default it goes on until the active set shows, and then solves exactly if that can be done. Given a
    `gap`, it stops there with a guess at the active set, and on the way sets aside rows that seem decided.
    """
    distance = np.abs(shortfall) / width
    near = 2 / (2 + distance + np.sqrt(distance**2 + 4))
    share = np.where(_SIDES * shortfall < 0, near, 1 - near)
    path = _Path(program, z, share * (program.high - program.low), width / share)
    rows, alpha = np.arange(len(program)), path.alpha.copy()
    best, least, attempt, idle = Point(z, path.alpha), np.inf, gap or 1e-4, 0
    for _ in range(400):
        with np.errstate(over="ignore", invalid="ignore"):  # a step that breaks down ends the search
            if (step := path.advance()) is None:
                break
        (ends, moved, reached), part = step, path.program
        alpha[rows] = path.alpha
        point = Point(path.z, alpha.copy())
        best, least, idle = (point, reached, 0) if reached < least else (best, least, idle + 1)
        if reached < attempt:
            guess, free = (
                np.where(ends[0], part.low, np.where(ends[1], part.high, path.alpha)),
                ~(ends[0] | ends[1]),
            )
            if not gap:
                if exact := settle(part, Point(path.z, guess), free, 3):
                    return exact
                attempt = reached / 30
            elif np.count_nonzero(free) < 2 * part.system.size + 20 or reached < gap / 100:
                alpha[rows] = guess
                return Point(path.z, alpha)
        if reached < 1e-11 or (idle > 3 and least < 1e-6):
            break
        yield point
        if gap and len(rows) * (part.system.size + 20) > 1e4:
            clear = np.abs(path.slopes) > 2 * moved + 3 * moved.mean()
            clear &= np.where(path.slopes < 0, *path.room) * part.system.lengths**2 < 0.1 * (
                part.high - part.low
            )
            kept, held = (~clear).nonzero()[0], np.where(path.slopes < 0, part.low, part.high)
            if 0 < len(kept) < 0.7 * len(rows) and (narrower := part.restricted(kept, held)) is not None:
                alpha[rows], rows, least = held, rows[kept], np.inf
                path = _Path(narrower, path.z, path.room[:, kept], path.price[:, kept], path.unmet)
    return best
