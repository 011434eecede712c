"""The tuned solver for kernel SVMs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from novikov_opt.engines.decomposition import WHOLE, Decomposition, IllConditioned
from novikov_opt.engines.low_rank import low_rank_factor
from novikov_opt.engines.program import (
    bounded,
    candidate_at,
    is_capped,
    program_of,
    refusal,
    start_of,
)
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.repair import balanced
from novikov_opt.models.spaces import KernelSpace
from novikov_opt.models.svm import SVM, primal_of
from novikov_opt.models.svm_forms import scattered
from novikov_opt.numerics.arrays import EPS, Array, equal_rows, positive
from novikov_opt.solvers.protocol import Context, Solver

_FEW = 500  # rows that are solved in one piece from the start


@dataclass(frozen=True)
class SMO(Solver):
    """Decomposition with shrinking and a bounded cache: first in float32, then finished in float64.

    Attributes:
        cache_mb: The most memory for cached kernel rows, in megabytes.
    """

    cache_mb: float = 2000

    def __post_init__(self) -> None:
        positive(self.cache_mb, "cache_mb")

    def refusal(self, model: Model) -> str | None:
        if reason := refusal(model):
            return reason
        svm = primal_of(model)
        return None if svm.kernel else "it is for kernels other than the linear one"

    def spares_blas(self, model: Model) -> bool:
        return True

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        svm = primal_of(model)
        if svm.hard and (conflict := _conflict(svm)):
            yield conflict
        space, index = svm.space, np.arange(len(svm.data))[svm.live]
        everything, size, steps = np.arange(len(index)), float(space.diagonal[index].max()), 0
        follows = context.start is not None and space.last is not None and space.last.coef.any()
        single: Any = space.single if len(index) > _FEW and 1e-20 < size < 1e20 else None
        budget = 0.0 if svm.kernel.is_cheap(svm.data.X) else 1e6 * self.cache_mb
        by_factor = _by_factor(svm, space, context)  # tried once, at the first sign of trouble

        def levelled(rows: Array, dtype: type, accuracy: float) -> Iterator[Candidate]:
            block, noise = (space.exact, 2 * EPS) if dtype is np.float64 else (single, 3e-7)
            for spread in state.descend(rows, block, dtype, accuracy, noise * size):
                placed = np.count_nonzero(state.alpha) / len(index)
                done = (
                    0.4 + 0.6 * np.log(spread / 2) / np.log(context.tol) if spread < 2 else min(placed, 0.4)
                )
                yield candidate_at(svm, None, state.alpha, iterations=state.steps, progress=float(done))
                if state.steps > 20 * len(index) + 100_000:
                    yield from by_factor

        for program in bounded(svm, program_of(svm, None), size):
            alpha = start_of(svm, program, context.start)
            alpha = np.zeros(len(index)) if alpha is None else alpha
            if svm.intercept and abs(alpha.sum()) > 1e-12 * np.abs(alpha).sum():
                alpha = balanced(alpha)
            state = Decomposition(program, index, svm.intercept, alpha, alpha.copy(), budget, steps)
            if follows:
                scores = space.image(scattered(alpha, index, space.size)).scores[index]
                state.slopes = program.target - scores - program.curvature * alpha
            else:
                state.refresh(everything, single or space.exact)
            rough = single is not None
            try:
                if rough:
                    yield from levelled(everything, np.float32, 2e-3)
            except IllConditioned:
                rough = False
                yield from by_factor
                state.refresh(everything, space.exact)
            if len(index) <= _FEW and state.finish(everything, space.exact, context.tol / 4):
                yield candidate_at(svm, None, state.alpha, iterations=max(1, state.steps), claim="solved")
            for accuracy in (context.tol / 4, context.tol / 4, context.tol / 100, 1e-12):
                if not rough:
                    yield from levelled(everything, np.float64, 1e3 * accuracy)
                rows = state.near(0.005 + 1e-6 * rough * size * float(np.linalg.norm(state.alpha)))
                if len(rows) and not (len(rows) <= WHOLE and state.finish(rows, space.exact, accuracy)):
                    state.refresh(rows, space.exact)
                    yield from levelled(rows, np.float64, accuracy)
                steps, rough = state.steps, False
                yield candidate_at(svm, None, state.alpha, iterations=steps, claim="solved")
                if not svm.hard or program.high.max() * size > 1e7:
                    yield from by_factor
                if svm.hard and is_capped(program, state.alpha):
                    break
                state.refresh(everything, space.exact)
            if not (svm.hard and is_capped(program, state.alpha) and program.high.max() * size < 1e15):
                return


def _by_factor(svm: SVM, space: KernelSpace, context: Context) -> Iterator[Candidate]:
    """If the kernel has low rank, the answer of the linear SVM on its coordinates."""
    if (found := low_rank_factor(space.exact, space.diagonal * (svm.data.weights > 0))) is not None:
        L, pivots = found
        data = svm.data.replace(X=L, feature_names=None, positions=None)
        linear = context.solve(SVM(data, svm.C, loss=svm.loss, intercept=svm.intercept), tol=context.tol / 10)
        coef = None
        if (
            linear.coef is not None
        ):  # on the pivot rows alone the expansion is short, and little cancels in it
            coef = np.bincount(pivots, solve_triangular(L[pivots].T, linear.coef), len(L))
        yield Candidate(
            coef=coef, multipliers=linear.multipliers, iterations=linear.iterations, claim="solved"
        )


def _conflict(svm: SVM) -> Candidate | None:
    """Multipliers on two equal rows with opposite labels, which no margin can separate."""
    kind, sides = equal_rows(svm.data.X), svm.data.signs * (svm.data.weights > 0)
    positives, negatives = np.flatnonzero(sides > 0), np.flatnonzero(sides < 0)
    shared, first, second = np.intersect1d(kind[positives], kind[negatives], return_indices=True)
    if not len(shared):
        return None
    return Candidate(
        multipliers=np.bincount([positives[first[0]], negatives[second[0]]], minlength=len(kind)),
        claim="infeasible",
    )
