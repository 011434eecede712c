"""Mehrotra's interior-point method, and the exact solve on the active set that ends it."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from novikov_opt.data.arrays import Array
from novikov_opt.models.spaces import gram_of
from novikov_opt.solvers.numerics.program import Point, Program
from novikov_opt.solvers.numerics.systems import Features, Gram

Search = Generator[Point, None, Point]  # yields its progress, and returns its answer

_SIDES = np.array([[1.0], [-1.0]])  # how the room to each end of the box moves with α
SLACK = 1e-9  # a row may be this far on the wrong side of its margin


def central_path(
    program: Program, z: Array, shortfall: Array, width: float
) -> Iterator[tuple[Point, Array, float]]:
    """Each iterate, the ends of the box that it seems to be heading for, and its relative gap.

    It starts where rows within about `width` of their margins have α in mid-box.
    """
    system, low, high = program.system, program.low, program.high
    distance = np.abs(shortfall) / width
    near = 2 / (2 + distance + np.sqrt(distance**2 + 4))
    share = np.where(_SIDES * shortfall < 0, near, 1 - near)
    room, price = share * (high - low), width / share  # to each end of the box, and that end's multiplier
    unmet = 1.0
    alpha = np.where(room[0] < room[1], low + room[0], high - room[1])
    for _ in range(100):
        slopes, ratio = program.slopes(Point(z, alpha)), price / room
        solve = system.solver(program.curvature + ratio[0] + ratio[1])

        # The predictor aims at a gap of zero. How far it gets sets the corrector's aim.
        grown = _SIDES * solve(z, alpha, slopes)[1] / room
        reach = 1 / max(1.0, -grown.min(), 1 + grown.max())
        products = room * price
        cross = products * grown * (1 + grown)
        gap = products.sum()
        aim = ((1 - reach) - reach**2 * cross.sum() / gap) ** 3 * gap / products.size
        push = (aim + cross) / room
        move, change = solve(z, alpha, slopes + push[0] - push[1])
        grown = _SIDES * change / room
        raised = push / price - 1 - grown
        reach = 1 / max(1.0, -grown.min() / 0.995, -raised.min() / 0.995)
        if not np.isfinite(move.sum()) or reach < 1e-8:
            return

        z, unmet = z + reach * move, unmet * (1 - reach)
        room, price = room * (1 + reach * grown), price * (1 + reach * raised)
        alpha = np.where(room[0] < room[1], low + room[0], high - room[1])
        size = np.abs(alpha * program.target).sum() + 1e-100
        yield Point(z, alpha), grown < raised, max(float(np.vdot(room, price) / size), unmet)


def settle(program: Program, point: Point, free: Array, rounds: int) -> Point | None:
    """The exact optimum, if the free rows are right or a few exchanges make them so.

    The other rows' α must be at their bounds. A faint pull towards the present α picks one solution where
    rows are dependent, and repeating the step removes its effect.
    """
    (z, alpha), low, high = point, program.low, program.high
    typical = np.abs(alpha[free] if free.any() else alpha).mean() or (high - low).min()
    d, slopes, before = program.curvature + 1e-7 / typical, program.slopes(point), len(alpha)
    for _ in range(rounds):
        solve = program.system.solver(np.where(free, d, np.inf))
        for repeat in range(4):
            move, change = solve(z, alpha, slopes)
            z, alpha = z + move, alpha + change
            slopes = program.slopes(Point(z, alpha))
            clipped = np.clip(alpha, low, high)
            outside = np.abs(alpha - clipped) > 1e-12 * typical
            wrong = np.where(free, outside, program.misplaced(alpha, slopes, SLACK))
            left = np.abs(slopes[free]).max(initial=0)
            if (repeat and left < 1e-13) or (wrong.any() and left < 1e-5):
                break
        count = np.count_nonzero(wrong)
        if not count:
            return Point(z, clipped) if left < SLACK and _is_stationary(program, Point(z, clipped)) else None
        if count > 2 * before + 2:
            return None
        free, alpha, before = free ^ wrong, clipped, min(before, count)
        slopes = program.slopes(Point(z, alpha))
    return None


def _is_stationary(program: Program, point: Point) -> bool:
    """With too few free rows, a step cannot balance the multipliers."""
    system, (z, alpha) = program.system, point
    size = np.abs(alpha).sum()
    if isinstance(system, Gram):
        return not system.intercept or abs(alpha.sum() - system.balance) <= 1e-11 * size
    descent = system.descent(z, alpha)
    if abs(descent[-1]) > 1e-11 * size:
        return False
    if system.terms.diagonal.all():
        return bool(descent[:-1] @ system.terms.solve(descent[:-1]) <= 1e-10 * size)
    return bool(np.abs(descent[:-1]).max() <= 1e-9 * size * abs(system.X).max())


def interior_point(program: Program, z: Array, shortfall: Array, width: float) -> Search:
    """Follow the central path until the active set shows, and then solve exactly if that can be done."""
    system = program.system
    if isinstance(system, Features) and _suits_gram(system):
        return (yield from _on_gram(program, z, shortfall, width))
    best, least, attempt, idle = Point(z, np.zeros(len(program))), np.inf, 1e-3, 0
    for point, ends, gap in central_path(program, z, shortfall, width):
        best, least, idle = (point, gap, 0) if gap < least else (best, least, idle + 1)
        if gap < attempt:
            alpha = np.where(ends[0], program.low, np.where(ends[1], program.high, point.alpha))
            if exact := settle(program, Point(point.z, alpha), ~(ends[0] | ends[1]), 3):
                return exact
            attempt = gap / 30
        if gap < 1e-11 or (idle > 3 and least < 1e-6):
            break
        yield point
    return best


def _suits_gram(system: Features) -> bool:
    count, size = system.X.shape
    return not system.tall and 32 < size > 0.6 * count and system.terms.D is None and system.terms.definite


def _on_gram(program: Program, z: Array, shortfall: Array, width: float) -> Search:
    """The same search on XQ⁻¹Xᵀ, which is formed once."""
    system, terms = program.system, program.system.terms
    gram = Gram(gram_of(system.X, terms.Q, terms.solve), system.intercept, -system.pull[-1])
    held = system.X @ terms.solve(system.pull[:-1]) if system.pull.any() else 0.0
    search = interior_point(
        replace(program, system=gram, target=program.target - held), z[-1:], shortfall, width
    )
    while True:
        try:
            yield Point(None, next(search).alpha)
        except StopIteration as end:
            (b,), alpha = end.value
            return Point(np.append(terms.solve(system.force(alpha)[:-1]), b), alpha)
