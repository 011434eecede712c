"""The engine for a program in a kernel's space: decomposition in float32, finished in float64 near the margin."""

from collections.abc import Iterator

import numpy as np

from novikov_opt.composite.form import Point
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.decomposition import WHOLE, Decomposition, IllConditioned, OutOfSteps, Precision
from novikov_opt.engines.program import Program
from novikov_opt.engines.protocol import Request, Step
from novikov_opt.engines.reduction import Reduction
from novikov_opt.kernels.blocks import product_with
from novikov_opt.numerics.arrays import EPS, Array, equal_rows

_FEW = 500  # rows that are solved in one piece from the start
_FIRST_CAP, _SUSPECT_CAP, _LAST_CAP = 1e4, 1e7, 1e15  # times 1/max K(x, x): stand-ins for a hard margin's C
_ROUGH = 2e-3  # the accuracy, in margins, to which float32 goes
_SINGLE_NOISE = 3e-7
_SAMPLE = 256  # rows whose mean gives a first guess at the scores


def decomposition(
    reduction: Reduction, space: KernelSpace, request: Request, cache: float, patient: bool
) -> Iterator[Step]:
    """Unless it is `patient`, it gives up at the first sign of an ill-conditioned kernel, and after one answer.

    A patient run is all in float64. `cache` is the most bytes for kernel rows.
    """
    fit, tol = reduction.composite.fit, request.tol
    index = np.tile(np.arange(space.size)[fit.rows], reduction.copies)
    rows, size = np.arange(len(index)), float(space.diagonal[index].max()) or 1.0
    double = Precision(space.double, np.float64, 2 * EPS * size)
    rough = not patient and len(index) > _FEW and 1e-20 < size < 1e20
    first = Precision(space.single, np.float32, _SINGLE_NOISE * size) if rough else double
    budget, has_margin = 0.0 if space.kernel.is_cheap(space.data.X) else cache, fit.term.corner == 1  # type: ignore[attr-defined]

    def report(spread: float | None = None) -> Step:
        support, progress = int(np.count_nonzero(state.alpha)), None
        if spread is not None:  # at first the rows are placed, and then the spread falls to the tolerance
            progress = (
                0.4 + 0.6 * np.log(spread / 2) / np.log(tol) if spread < 2 else min(support / len(index), 0.4)
            )
        # A check takes the support vectors' values in float64.
        work = state.computed / (2 * space.size * max(support, 100))
        step = Step(reduction.point(None, state.alpha), max(state.steps, spread is None), progress, work)
        state.steps, state.computed = 0, 0.0
        return step

    def crawling(spreads: Iterator[float]) -> Iterator[Step]:
        steps = 0
        for spread in spreads:
            steps += state.steps
            yield report(spread)
            if not patient and steps > 20 * len(index) + 100_000:
                raise IllConditioned

    given = reduction.given_alpha(request.start) if patient else None
    for program in reduction.boxes(_FIRST_CAP / size, given):
        alpha = reduction.start_alpha(program, request.start)
        alpha = reduction.levelled(
            program, _cold(reduction, program, index, first) if alpha is None else alpha
        )
        state = Decomposition(
            program,
            index,
            *reduction.groups,
            alpha,
            alpha.copy(),
            budget,
            has_margin,
            space.kernel.is_symmetric,
            request.allowed,
        )
        try:
            yield from crawling(state.refresh(rows, first.block))
            if len(index) <= _FEW and state.finish(rows, double.block, tol / 4):
                yield report()
                accuracies = [tol / 100] * patient
            else:
                accuracies = [tol / 4, tol / 4, tol / 100, 1e-12][: None if patient else 1]
            for attempt, accuracy in enumerate(accuracies):
                if attempt:
                    yield from crawling(state.refresh(rows, double.block))
                yield from crawling(state.descend(rows, first, _ROUGH if rough else 1e3 * accuracy))
                noise = 3 * first.noise * float(np.linalg.norm(state.alpha)) / state.margin
                if len(near := state.near(2.5 * _ROUGH + noise)):
                    yield from crawling(state.refresh(near, double.block))
                    if not (len(near) <= WHOLE and state.finish(near, double.block, accuracy)):
                        yield from crawling(state.descend(near, double, accuracy))
                yield report()
                if reduction.is_capped(program, state.alpha):
                    break
        except IllConditioned, OutOfSteps:
            yield report(state.spread)
            return
        cap = program.high.max() * size
        if not reduction.is_capped(program, state.alpha) or cap > (_LAST_CAP if patient else _SUSPECT_CAP):
            return


def _cold(reduction: Reduction, program: Program, index: Array, values: Precision) -> Array:
    """Zero, or if the multipliers must have a sum, that sum on the rows that a rough guess puts furthest short."""
    (group, totals), alpha = reduction.groups, np.zeros(len(program))
    if not totals.any():
        return alpha
    reach = np.where(totals[group] > 0, program.high, program.low)
    even = reach * totals[group] / (np.bincount(group, reach)[group] + 1e-200)
    sample = np.random.default_rng(0).permutation(len(index))[:_SAMPLE]
    weights = (
        even[sample]
        * (totals / (np.bincount(group[sample], even[sample], len(totals)) + 1e-300))[group[sample]]
    )
    order = np.argsort(
        np.sign(reach) * product_with(values.block, index, index[sample], weights), kind="stable"
    )
    for k, total in enumerate(totals):
        rows = order[group[order] == k]
        room = np.abs(reach[rows])
        alpha[rows] = np.sign(total) * np.clip(abs(total) - (np.cumsum(room) - room), 0, room)
    return alpha


def conflict(reduction: Reduction) -> Iterator[Step]:
    """Multipliers on two equal rows with opposite labels, if there are such. No margin can separate them."""
    composite = reduction.composite
    kind, sides = equal_rows(composite.space.data.X)[composite.fit.rows], reduction.program.target
    positives, negatives = np.flatnonzero(sides > 0), np.flatnonzero(sides < 0)
    shared, first, second = np.intersect1d(kind[positives], kind[negatives], return_indices=True)
    if len(shared):
        yield Step(
            Point(duals=(np.bincount([positives[first[0]], negatives[second[0]]], [1.0, 1.0], len(kind)),)), 1
        )
