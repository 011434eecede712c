"""The relevance block of a fusion model: the best r for fixed coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from novikov_opt.composite.statement import Statement
from novikov_opt.models.base import NO_LOWER, NO_UPPER, Candidate, Form, Model, Witness, vector
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.coupling import Coupling
from novikov_opt.terms.priors import Ordered, Prior


@dataclass(frozen=True, eq=False, repr=False)
class Relevance(Model):
    """minimise ½[Σᵢ aᵢ²/rᵢ + prior(r)] over r, given the `squares` aᵢ².

    Args:
        squares: One for each feature, group or kernel.
        prior: The prior.
        positions: Where the features lie, if a chain should follow that and not their order.
    """

    squares: Any
    prior: Prior
    positions: Array | None = None

    def __post_init__(self) -> None:
        squares = np.array(self.squares, float)
        if squares.ndim != 1 or not squares.size or not np.all((squares >= 0) & (squares < np.inf)):
            raise ValueError("squares is a list of finite numbers, none of them negative")
        vars(self).update(squares=squares, prior=require_prior(self.prior))

    @cached_property
    def links(self) -> Coupling:
        return Coupling(len(self.squares), *self.prior.graph.edges(len(self.squares), self.positions))

    @property
    def coupled(self) -> bool:
        """Whether the best r has no closed form."""
        return isinstance(self.prior, Ordered) and self.prior.coupling > 0 and len(self.links.weights) > 0

    def value(self, relevance: Array) -> float:
        used = self.squares > 0
        with np.errstate(divide="ignore"):
            return (
                float((self.squares[used] / relevance[used]).sum()) + self.prior.value(relevance, self.links)
            ) / 2

    def assess(self, candidate: Candidate) -> tuple[Witness, Witness]:
        given = vector(candidate.relevance, len(self.squares), "relevance")
        if given is None or not given.max() > 0:
            return NO_LOWER, NO_UPPER
        relevance = self.prior.feasible(np.maximum(given, 0))
        point, value = Candidate(relevance=relevance), self.value(relevance)
        upper = Witness(value, point, repaired=float(np.abs(relevance - given).max() / given.max()))
        if not self.coupled:
            return Witness(
                self.value(self.prior.best(self.squares, self.links, relevance)), Candidate()
            ), upper
        # Take the edges' slopes as dual variables. Their terms are then exact, and the features' terms
        # leave a divergence between the two sides of the stationarity equations.
        prior: Any = self.prior
        pull = (self.squares + 1 / prior.selectivity) / relevance
        push = np.maximum(
            prior.coupling * self.links.gradient(np.log(relevance)) + pull.mean(), -1e-9 * pull.mean()
        )
        if push.min() <= -1e-9 * pull.mean():
            return NO_LOWER, upper
        push = np.maximum(push, 1e-300)
        return Witness(
            value - float((pull - push + push * np.log(push / pull)).sum()) / 2, Candidate()
        ), upper

    def formulate(self) -> Form:
        import cvxpy as cp

        total, rules, relevance = self.prior.expression(self.squares, self.links)
        return Form(cp.Problem(cp.Minimize(total / 2), rules), lambda: Candidate(relevance=relevance.value))

    def statement(self) -> Statement:
        lines = [("minimise", penalty_formula(self.prior, "aᵢ²")), ("subject to", self.prior.rule)]
        return Statement(f"Relevance block: {len(self.squares)} relevances", lines, [self.prior.note()])


def penalty_formula(prior: Prior, square: str) -> str:
    return f"½ [Σᵢ {square}/rᵢ + {prior.formula}]" if prior.formula else f"½ Σᵢ {square}/rᵢ"


def require_prior(prior: Any) -> Prior:
    if not isinstance(prior, Prior):
        raise TypeError(
            f"the prior is Selective(...), Ordered(...), LogPrior(...) or NormBall(...), not {prior!r}"
        )
    return prior
