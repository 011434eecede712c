"""Three ways to the best relevances for fixed coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.relevance import Relevance
from novikov_opt.numerics.arrays import Array
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.terms.priors import Ordered


def _start(model: Relevance, context: Context) -> Array:
    given = context.start and context.start.relevance
    return model.prior.feasible(np.ones(len(model.squares)) if given is None else np.asarray(given, float))


@dataclass(frozen=True)
class ClosedForm(Solver):
    """The prior's own formula."""

    name = "closed-form"

    def refusal(self, model: Model) -> str | None:
        if not isinstance(model, Relevance):
            return "it solves relevance blocks only"
        return "the ordered prior has no closed form" if model.coupled else None

    def candidates(self, model: Relevance, context: Context) -> Iterator[Candidate]:
        yield Candidate(
            relevance=model.prior.best(model.squares, model.links, _start(model, context)), claim="exact"
        )


class _ForOrdered(Solver):
    def refusal(self, model: Model) -> str | None:
        able = isinstance(model, Relevance) and isinstance(model.prior, Ordered) and len(model.links.weights)
        return None if able else "it solves the ordered prior's relevance block only"

    def _prior(self, model: Relevance) -> Ordered:
        assert isinstance(model.prior, Ordered)  # any other was refused
        return model.prior


@dataclass(frozen=True)
class RelevanceNewton(_ForOrdered):
    """Newton's method in ln r."""

    name = "relevance-newton"

    def candidates(self, model: Relevance, context: Context) -> Iterator[Candidate]:
        prior = self._prior(model)
        c, steps = model.squares + 1 / prior.selectivity, 0
        for logs in model.links.newton(c, prior.coupling, np.log(_start(model, context))):
            steps += 1
            yield Candidate(relevance=np.exp(logs), iterations=steps, progress=steps / (steps + 5))
        yield Candidate(relevance=np.exp(logs), iterations=steps, claim="converged")


@dataclass(frozen=True)
class SimpleIteration(_ForOrdered):
    """The paper's method: solve each stationarity equation for its own rᵢ with the others held, and repeat.

    Equation i is γ·rᵢ²·Σ 1/rₖ + η·rᵢ = cᵢ + γ Σ rₖ over the neighbours k, and their sum gives η as the mean
    of c/r. All move at once, half way in ln r, as whole steps can cycle.
    """

    most: int = 200_000
    name = "simple-iteration"

    def candidates(self, model: Relevance, context: Context) -> Iterator[Candidate]:
        prior = self._prior(model)
        links, gamma, r = model.links, prior.coupling, _start(model, context)
        c, moved, steps = model.squares + 1 / prior.selectivity, 1.0, 0
        while moved > 1e-12 and steps < self.most:
            near = gamma * links.weights
            eta, steps = (c / r).mean(), steps + 1
            square = links.gathered(near / r[links.tails], near / r[links.heads])
            constant = c + links.gathered(near * r[links.tails], near * r[links.heads])
            root = 2 * constant / (eta + np.sqrt(eta**2 + 4 * square * constant))
            r, moved = prior.feasible(np.sqrt(r * root)), np.abs(np.log(root / r)).max()
            if context.stepping or steps % 100 == 0:
                yield Candidate(relevance=r, iterations=steps, progress=steps / self.most)
        yield Candidate(
            relevance=r, iterations=steps, claim="converged" if moved <= 1e-12 else "iteration limit"
        )
