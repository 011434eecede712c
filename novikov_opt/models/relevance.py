"""The relevance block of a fusion model: the best r for fixed coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from novikov_opt.composite.cvxpy_form import Form
from novikov_opt.composite.statement import Statement
from novikov_opt.models.base import Bounds, Model
from novikov_opt.models.candidate import Candidate, vector
from novikov_opt.models.solution import Outcome, Solution
from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import roundoff
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Witness
from novikov_opt.terms.coupling import Coupling
from novikov_opt.terms.priors import LogPrior, Ordered, Prior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelevanceSolution(Solution):
    """The best relevances for given coefficients.

    Examples:
        >>> no.solve(no.Relevance(np.array([1.0, 1.0]), no.NormBall(1))).relevance.round(4).tolist()
        [0.5, 0.5]
    """

    @property
    def relevance(self) -> Array:
        """r, one for each feature, group or kernel."""
        return cast(Array, self.point.relevance)


@dataclass(frozen=True, eq=False, repr=False)
class Relevance(Model[RelevanceSolution]):
    """minimise ½[Σᵢ aᵢ²/rᵢ + prior(r)] over r, given the `squares` aᵢ².

    Args:
        squares: One for each feature, group or kernel.
        prior: The prior.
        positions: Where the features lie, if a chain should follow that and not their order.

    Examples:
        >>> no.solve(no.Relevance(np.array([1.0, 9.0]), no.NormBall(1))).relevance.round(4).tolist()
        [0.25, 0.75]
    """

    squares: Array
    prior: Prior
    positions: Array | None = None

    def __post_init__(self) -> None:
        squares = np.array(self.squares, float)
        if squares.ndim != 1 or not squares.size or not np.all((squares >= 0) & (squares < np.inf)):
            raise ValueError("squares is a list of finite numbers, none of them negative")
        object.__setattr__(self, "squares", squares)
        require_prior(self.prior)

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

    def assess(self, candidate: Candidate) -> Bounds:
        given, prior = vector(candidate.relevance, len(self.squares), "relevance"), self.prior
        if given is None or not given.max() > 0:
            return NO_LOWER, NO_UPPER
        relevance = prior.feasible(np.maximum(given, 0))
        value, repaired = self.value(relevance), float(np.abs(relevance - given).max() / given.max())
        upper = Witness(value + self._rounding(relevance), Candidate(relevance=relevance), repaired=repaired)
        if not (self.coupled and isinstance(prior, Ordered)):
            best = prior.best(self.squares, self.links, relevance)
            return Witness(self.value(best) - self._rounding(best), Candidate()), upper
        # Take the edges' slopes as dual variables. Their terms are then exact, and the features' terms
        # leave a divergence between the two sides of the stationarity equations.
        left = (self.squares + 1 / prior.selectivity) / relevance
        right = prior.coupling * self.links.gradient(np.log(relevance)) + left.mean()
        if right.min() <= -1e-12 * left.mean():  # anything closer to zero is rounding
            return NO_LOWER, upper
        right = np.maximum(right, 1e-300)
        divergence = max(0.0, float((left - right + right * np.log(right / left)).sum()) / 2)
        return Witness(
            value - divergence - self._rounding(relevance) - 1e-10 * left.sum(), Candidate()
        ), upper

    def _rounding(self, relevance: Array) -> float:
        """How far rounding may have moved the value at r. The logarithms of the log prior can cancel."""
        prior = self.prior.value(relevance, self.links)
        logs = float(np.abs(np.log(relevance)).sum()) if isinstance(self.prior, LogPrior) else 0.0
        return roundoff(len(relevance) + 1000) * (abs(self.value(relevance)) + abs(prior) + logs)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> RelevanceSolution:
        return RelevanceSolution(**outcome)

    def formulate(self) -> Form[Candidate]:
        import cvxpy as cp

        total, rules, relevance = self.prior.expression(self.squares, self.links)
        return Form(cp.Problem(cp.Minimize(total / 2), rules), lambda: Candidate(relevance=relevance.value))

    def statement(self) -> Statement:
        lines = [("minimise", penalty_formula(self.prior, "aᵢ²")), ("subject to", self.prior.rule)]
        return Statement(f"Relevance block: {len(self.squares)} relevances", lines, [self.prior.note()])


def penalty_formula(prior: Prior, square: str) -> str:
    return f"½ [Σᵢ {square}/rᵢ + {prior.formula}]" if prior.formula else f"½ Σᵢ {square}/rᵢ"


def require_prior(prior: object) -> Prior:
    if not isinstance(prior, Prior):
        raise TypeError(
            f"the prior is Selective(...), Ordered(...), LogPrior(...) or NormBall(...), not {prior!r}"
        )
    return prior
