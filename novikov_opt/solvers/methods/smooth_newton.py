"""Newton's method for a loss that has two derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from novikov_opt.engines.hessian import compact
from novikov_opt.engines.program import candidate_at, live_rows, plane_of
from novikov_opt.engines.systems import Features
from novikov_opt.models.base import Candidate, Model
from novikov_opt.models.spaces import FeatureSpace
from novikov_opt.models.svm import primal_of
from novikov_opt.numerics.factor import LARGEST
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.terms.losses import SmoothLoss


@dataclass(frozen=True)
class SmoothNewton(Solver):
    """Damped Newton steps on the primal, under a positive definite quadratic penalty."""

    name = "smooth-newton"

    def refusal(self, model: Model) -> str | None:
        if (svm := primal_of(model)) is None or svm.needs_conic or not isinstance(svm.loss, SmoothLoss):
            return "it solves SVMs with a smooth loss, and no constraints or terms of your own"
        space = svm.space
        if (
            not isinstance(space, FeatureSpace)
            or space.regulariser.D is not None
            or not space.regulariser.definite
        ):
            return "it needs a positive definite quadratic penalty, and no kernel"
        return None if min(svm.data.X.shape) <= LARGEST else f"it needs at most {LARGEST:,} rows or features"

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        svm = primal_of(model)
        space, loss = svm.space, svm.loss
        signs, costs, z = svm.data.signs[svm.live], svm.costs[svm.live], np.zeros(space.size + 1)
        system = Features(compact(live_rows(svm)), space.regulariser, svm.intercept, z.copy())
        if (plane := plane_of(svm, context.start)) is not None:
            z = plane

        def value(step: float) -> float:
            return space.regulariser.quadratic((z + step * move)[:-1]) + costs @ loss.value(
                margins + step * shift
            )

        for steps in range(1, 300):
            margins = signs * system.scores(z)
            slopes, bends = loss.derivatives(margins)
            alpha, d = signs * costs * slopes, 1 / np.maximum(costs * bends, 1e-200)
            move, change = system.solver(d)(z, alpha, np.zeros(len(d)))
            shift, step = signs * system.scores(move), 1.0
            promise, now = float(system.descent(z, alpha) @ move), value(0)
            while step > 1e-10 and value(step) > now - 1e-4 * step * promise + 1e-13 * now:
                step /= 2
            while step >= 1 and value(2 * step) < value(step) - 1e-13 * now:
                step *= 2
            z = z + step * move
            near = abs(promise) < 1e-3 * context.tol * now
            report = {"claim": "converged"} if near else {"progress": steps / (steps + 5)}
            # The multipliers of the Newton step are stationary to rounding, which the loss's slopes are not.
            found = candidate_at(svm, z[:-1], alpha + change, iterations=steps, **report)
            yield replace(found, intercept=float(z[-1] - space.centre @ z[:-1]))
            if near or step < 1e-6 or promise < 0 or steps == 100:
                if system.careful or space.size > 3000:
                    return
                system = replace(system, careful=True)
