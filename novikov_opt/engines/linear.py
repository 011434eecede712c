"""The methods for a program among the features. Most find the rows near the margin, and end by pivots on those.

Each takes a program and an optional start, and may give up. `steps` runs one as an engine.
"""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from novikov_opt.composite.form import Point
from novikov_opt.composite.spaces import FeatureSpace
from novikov_opt.engines.bands import by_cuts, from_guess, on_gram, pivoted
from novikov_opt.engines.interior import interior_point
from novikov_opt.engines.pairs import by_pairs
from novikov_opt.engines.polish import polish, refitted
from novikov_opt.engines.program import Attempt, Iterate, Program, Progress, primal_only, restricted
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.reduction import Reduction
from novikov_opt.engines.smoothing import Smoothed, from_samples
from novikov_opt.engines.systems import Features
from novikov_opt.numerics.arrays import Array

_FIRST_CAP = 1e8  # times 1/max‖x‖², the first stand-in for a hard margin's infinite C
_HANDOVER = 1e-3  # the gap at which the active set is nearly known
_WARM_WIDTH, _LEAST_WIDTH = 0.016, 1e-6  # of the rounded corners: after a warm start, and at the end
_VERY_TALL = 500  # rows to a feature, past which it pays to set far rows aside
_WORTH_REPORTING = 5e6  # multiplications between two reports of progress, which take about a millisecond
_NO_EFFECT = 1e-11  # a coefficient that moves no score by more is zero


class Task(NamedTuple):
    """A program with finite boxes, what is known of a start, and the reduction that it comes from."""

    program: Program[Features]
    z: Array | None
    alpha: Array | None
    reduction: Reduction
    stepping: bool

    def cold(self) -> tuple[Array, Array, float]:
        """Where the interior-point method begins when nothing is known."""
        return np.zeros(self.program.system.size), self.program.target, 1.0


type Method = Callable[[Task], Attempt]


def steps(method: Method, reduction: Reduction, request: Request) -> Iterator[Step]:
    """Run a method. Where multipliers have no bounds, it runs again for as long as their stand-ins bind."""
    space, system, count, reported = reduction.composite.space, reduction.features, 0, 0
    assert isinstance(space, FeatureSpace)
    every = 1 if request.stepping else 1 + int(_WORTH_REPORTING / space.work())

    def interim(search: Attempt) -> Generator[Step, None, Iterate | None]:
        nonlocal count, reported
        work = 0.0
        while True:
            try:
                progress = next(search)
            except StopIteration as end:
                return end.value
            count, work = count + progress.steps, work + progress.work
            if progress.alpha is progress.z is None or (reported and count < reported + every):
                continue
            yield Step(
                reduction.point(progress.z, progress.alpha), count - reported, count / (count + 20), work
            )
            reported, work = count, 0.0

    z = reduction.start_z(request.start)
    for box in reduction.boxes(_FIRST_CAP / (float(space.spread @ space.spread) or 1.0)):
        program = box.on(system)
        task = Task(program, z, reduction.start_alpha(program, request.start), reduction, request.stepping)
        if (found := (yield from interim(method(task)))) is None:
            yield Step(Point(), count - reported)
            return
        count += 1
        yield Step(_answer(reduction, space, found), count - reported)
        reported = count
        if method is interior_by_qr:
            yield from (Step(_answer(reduction, space, better), 1) for better in refitted(program, found))
        if not reduction.is_capped(program, found.alpha):
            return


def _answer(reduction: Reduction, space: FeatureSpace, found: Iterate) -> Point:
    """The iterate as a point. Under absolute values or bounds, a coefficient that moves no score is exactly zero."""
    point, system = reduction.point(*found), reduction.features
    if system.D is None or point.coef is None:
        return point
    sizes, composite = np.abs(point.coef), reduction.composite
    effect = sizes * space.spread / reduction.unit
    # Where terms link coefficients, one that moves no score may still be there for its neighbours or a limit.
    linked = any(block.picks is None or np.any(block.target) for block in composite.blocks)
    needed = (
        linked
        & (sizes >= 1e-9 * sizes.max())
        & (effect.max() >= _NO_EFFECT or any(np.any(b.target) for b in composite.blocks))
    )
    return point._replace(coef=np.where(needed | (effect >= _NO_EFFECT), point.coef, 0.0))


def pivots(task: Task) -> Attempt:
    """Pivots on all the rows."""
    program = task.program
    count, alpha = len(program), np.zeros(len(program)) if task.alpha is None else task.alpha
    work = count * min(count, program.system.size) ** 2 + 1e7  # about that of the interior-point method
    found, rounds, trace = pivoted(program, alpha, work, traced=task.stepping)
    yield from (Progress(None, alpha, work=0.0) for alpha in trace[: rounds - 1])
    if (unseen := rounds - 1 - len(trace[: rounds - 1])) > 0:
        yield Progress(None, None, unseen, work=0.0)
    return found


def warm_pivots(task: Task) -> Attempt:
    """Pivots on the rows that a start leaves in doubt."""
    assert task.z is not None and task.alpha is not None
    return from_guess(task.program, Iterate(task.z, task.alpha), effort=4)


def cuts(task: Task) -> Attempt:
    """Solves on a few rows, to which the most violated are added."""
    program = task.program
    zero = Iterate(np.zeros(program.system.size), np.zeros(len(program)))
    return by_cuts(program, zero, lambda alpha: task.reduction.is_capped(program, alpha))


def pairs(task: Task) -> Attempt:
    """Steps on pairs of rows, on the Gram matrix. They may end long before a few factorisations would."""
    program, system = task.program, task.program.system
    gram = program.on(system.on_gram())
    alpha = task.reduction.levelled(program, np.zeros(len(program)) if task.alpha is None else task.alpha)
    gradient = gram.gradient(Iterate(np.zeros(gram.system.size), alpha))
    for accuracy in (1e-2, 1e-4):
        if by_pairs(gram, alpha, gradient, accuracy, len(alpha) ** 2 // 50) is None:
            return None
        yield Progress(None, alpha)
    free = program.free(alpha)
    levels = np.full(gram.system.size, np.median(gradient[free]) if free.any() else 0.0)
    found = polish(gram, Iterate(levels, alpha), free, 3)
    return found and Iterate(system.point(*found), found.alpha)


def interior_then_pivots(task: Task) -> Attempt:
    """Interior-point steps until the active set is nearly known, and then pivots."""
    program, (zero, shortfall, width) = task.program, task.cold()
    near = yield from interior_point(
        program, zero if task.z is None else task.z, shortfall, width, handover=_HANDOVER
    )
    return (yield from from_guess(program, near, effort=20))


def interior_on_gram(task: Task) -> Attempt:
    return on_gram(task.program, *task.cold())


def interior(task: Task) -> Attempt:
    return interior_point(task.program, *task.cold())


def interior_by_qr(task: Task) -> Attempt:
    return interior_point(task.program.on(replace(task.program.system, by_qr=True)), *task.cold())


def smoothing(task: Task) -> Attempt:
    """Newton steps on a loss whose corners are rounded over an ever smaller width, first on a sample of the rows."""
    program = task.program
    z, width = (yield from from_samples(program)) if task.z is None else (task.z, _WARM_WIDTH)
    if program.curvature.all():  # it has no corners
        yield from (rounded := Smoothed(program, z, width)).descend(exactly=True)
        return polish(program, Iterate(rounded.z, rounded.alpha), program.free(rounded.alpha), 3)
    # Setting rows aside fails where a rare feature needs them, and then all the rows are taken.
    if len(program) > _VERY_TALL * program.system.size and (
        exact := (yield from _sharpen(program, z, width, True))
    ):
        return exact
    return (yield from _sharpen(program, z, width, False))


def _sharpen(program: Program[Features], z: Array, width: float, narrows: bool) -> Attempt:
    """Sharpen the corners until few rows are at them. If it `narrows`, far rows are set aside."""
    rounded, size, tried, crowd = Smoothed(program, z, width), program.system.size, np.inf, 0
    rows, alpha = np.arange(len(program)), np.empty(len(program))
    while rounded.width > _LEAST_WIDTH:
        if not (yield from primal_only(rounded.descend())):
            break  # the plane is still growing, as under a large C on separable rows or with rare features
        part, width, distance = rounded.program, rounded.width, np.abs(rounded.shortfall) / rounded.width
        at_corner, near_corner, narrowed = distance < 2, distance < 3.3, part is not program
        before, crowd = crowd, int(np.count_nonzero(near_corner))
        # Few means about as many as can be free.
        are_few = width < 0.01 and np.count_nonzero(at_corner) < 1.5 * size + 20
        thinning = crowd < 0.7 * before
        due = width < tried / 3 and (are_few or (width < 2e-3 and not (narrowed and thinning)))
        if due and crowd < 5 * size + 1500:  # pivots can take them
            alpha[rows], tried = rounded.guess(at_corner), width
            exact = yield from from_guess(program, Iterate(rounded.z, alpha), effort=20, reach=10 * width)
            if exact or narrowed:
                return exact
        elif due and not thinning:  # too many rows for pivots, and they stay: ties
            guess, tried = rounded.guess(near_corner), width
            if exact := polish(part, Iterate(rounded.z, guess), part.free(guess), 5):
                alpha[rows], exact = exact.alpha, Iterate(exact.z, alpha)
                return None if program.violating(alpha, program.gradient(exact)).any() else exact

        rounded.width /= 3 if width > 0.1 else 2
        narrows &= len(rows) > len(program) / 50  # beyond that, more is risked than saved
        if narrows and 30 * size < np.count_nonzero(in_reach := distance < 7) < 0.4 * len(rows):
            held, kept = np.where(rounded.shortfall > 0, part.high, part.low), in_reach.nonzero()[0]
            if (smaller := restricted(part, kept, held)) is not None:
                alpha[rows], rows = held, rows[kept]
                rounded = Smoothed(smaller, rounded.z, rounded.width, rounded.w[kept])
    if rounded.program is not program and rounded.width > _LEAST_WIDTH:
        return None
    alpha[rows] = rounded.guess(np.abs(rounded.shortfall) < 2 * rounded.width)
    return (yield from by_cuts(program, Iterate(rounded.z, alpha), lambda alpha: False))
