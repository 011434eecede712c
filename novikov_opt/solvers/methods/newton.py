"""The tuned solver for linear SVMs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from novikov_opt.engines.hessian import compact
from novikov_opt.engines.linear import Answer, answers
from novikov_opt.engines.program import (
    Point,
    bounded,
    candidate_at,
    is_capped,
    live_rows,
    plane_of,
    program_of,
    refusal,
    start_of,
)
from novikov_opt.engines.systems import Features
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import primal_of
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.factor import LARGEST
from novikov_opt.solvers.protocol import Context, Solver


@dataclass(frozen=True)
class Newton(Solver):
    """Newton steps on a smoothed loss or by an interior-point method, then pivots to the exact optimum."""

    def refusal(self, model: Model) -> str | None:
        if reason := refusal(model):
            return reason
        svm = primal_of(model)
        if svm.kernel is not None:
            return "it takes no kernel"
        if min(svm.data.X.shape) > LARGEST:
            return f"it needs at most {LARGEST:,} rows or at most that many features"
        return None

    def spares_blas(self, model: Model) -> bool:
        X = primal_of(model).data.X
        return 64 <= X.shape[1] < 1000 and X.shape[0] >= 700 and (sparse.issparse(X) or X.size < 1e6)

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        svm = primal_of(model)
        space = svm.space
        system = Features(compact(live_rows(svm)), space.regulariser, svm.intercept, np.zeros(space.size + 1))
        plane, steps = plane_of(svm, context.start), 0

        for program in bounded(svm, program_of(svm, system), float(space.spread @ space.spread), 1e8):
            start = None if plane is None else Point(plane, start_of(svm, program, context.start))
            for point in answers(program, start, stepping=context.stepping, hard=svm.hard):
                (z, alpha), steps = point, steps + 1
                if not isinstance(point, Answer):
                    coef = None if z is None else z[:-1]
                    yield candidate_at(svm, coef, alpha, iterations=steps, progress=steps / (steps + 20))
                    continue
                coef = _snapped(z[:-1], space)
                yield candidate_at(
                    svm, coef, alpha, z[-1] - space.centre @ coef, iterations=steps, claim="solved"
                )
                capped = svm.hard and is_capped(program, alpha)
                if capped and system.is_stationary(z, alpha):
                    break
            if not capped:
                return


def _snapped(coef: Array, space: FeatureSpace) -> Array:
    """Under absolute values, a coefficient that moves no score is exactly zero."""
    if (D := space.regulariser.D) is None:
        return coef
    effect, linked = np.abs(coef) * space.spread, D.nnz > D.shape[0] or space.regulariser.R is not None
    # Where the penalty links coefficients, one that moves no score may still be there for its neighbours.
    needed = linked & (np.abs(coef) >= 1e-9 * np.abs(coef).max()) & (effect.max() >= 1e-11)
    return np.where(needed | (effect >= 1e-11), coef, 0.0)
