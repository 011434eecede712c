"""Priors on the relevances r, in ½[Σ aᵢ²/rᵢ + prior(r)].

Each gives its value, and its best r for fixed squares aᵢ².
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.numerics.arrays import Array, positive
from novikov_opt.terms.coupling import Coupling
from novikov_opt.terms.graphs import Chain, Neighbours
from novikov_opt.terms.penalties import neighbours

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression

type InCVXPY = "tuple[Expression, list[Constraint], Expression]"


class Prior(ABC):
    """A prior on the relevances."""

    formula = ""
    rule = ""  # its constraint
    graph: Neighbours = Chain()

    @abstractmethod
    def feasible(self, relevance: Array) -> Array:
        """Positive relevances, made to meet the constraint."""

    @abstractmethod
    def value(self, relevance: Array, links: Coupling) -> float: ...

    @abstractmethod
    def best(self, squares: Array, links: Coupling, near: Array) -> Array:
        """The r that minimises Σ squares/r + prior(r). `near` is a feasible r to start from."""

    @abstractmethod
    def expression(self, squares: Array, links: Coupling) -> InCVXPY:
        """Σ squares/r + prior(r) in CVXPY, its constraints, and r."""

    @abstractmethod
    def note(self) -> str:
        """Its parameters."""

    @property
    def selection(self) -> str:
        """When a feature counts as selected, in words."""
        return "its relevance is above the mean"

    def selected(self, relevance: Array) -> Array:
        """Which features count as selected, by the rule in `selection`."""
        return relevance > (1 + 1e-9) * relevance.mean()


@dataclass(frozen=True)
class LogPrior(Prior):
    """Σ ln rᵢ with rᵢ ≥ `floor`. Without the floor the criterion is unbounded below.

    Args:
        floor: The least relevance.

    Examples:
        >>> solution = no.solve(no.Fusion(no.generate.blobs(100, 5), prior=no.LogPrior(1e-3)))
        >>> bool(solution.relevance.min() >= 1e-3)
        True
    """

    floor: float
    formula = "Σᵢ ln rᵢ"
    rule = "rᵢ ≥ ε"

    def __post_init__(self) -> None:
        positive(self.floor, "the floor")

    def feasible(self, relevance: Array) -> Array:
        return np.maximum(relevance, self.floor)

    def value(self, relevance: Array, links: Coupling) -> float:
        return float(np.log(relevance).sum())

    def best(self, squares: Array, links: Coupling, near: Array) -> Array:
        return self.feasible(squares)

    def expression(self, squares: Array, links: Coupling) -> InCVXPY:
        import cvxpy as cp

        u = cp.Variable(len(squares), name="ln_r")
        return squares @ cp.exp(-u) + cp.sum(u), [u >= np.log(self.floor)], cp.exp(u)

    @property
    def selection(self) -> str:
        return "its relevance is above the floor"

    def selected(self, relevance: Array) -> Array:
        return relevance > 1.01 * self.floor

    def note(self) -> str:
        return f"ε = {self.floor:g}"


@dataclass(frozen=True)
class Selective(Prior):
    """Σ 1/(μrᵢ) with Π rᵢ = 1. The larger the `selectivity` μ, the fewer features are kept.

    Args:
        selectivity: μ. It has a unit, so `unit_free_prior` is the easier way to choose it.

    Examples:
        >>> solution = no.solve(no.Fusion(no.generate.blobs(100, 5), prior=no.Selective(1.0)))
        >>> print(solution.status, round(float(solution.relevance.prod()), 4))
        stationary 1.0
    """

    selectivity: float
    formula = "Σᵢ 1/(μ rᵢ)"
    rule = "Πᵢ rᵢ = 1"

    def __post_init__(self) -> None:
        positive(self.selectivity, "the selectivity")

    def feasible(self, relevance: Array) -> Array:
        logs = np.log(np.maximum(relevance, 1e-300))
        return np.exp(logs - logs.mean())

    def value(self, relevance: Array, links: Coupling) -> float:
        return float((1 / relevance).sum() / self.selectivity)

    def best(self, squares: Array, links: Coupling, near: Array) -> Array:
        return self.feasible(squares + 1 / self.selectivity)

    def expression(self, squares: Array, links: Coupling) -> InCVXPY:
        import cvxpy as cp

        u = cp.Variable(len(squares), name="ln_r")
        return (squares + 1 / self.selectivity) @ cp.exp(-u), [cp.sum(u) == 0], cp.exp(u)

    def note(self) -> str:
        return f"μ = {self.selectivity:g}"


@dataclass(frozen=True)
class Ordered(Selective):
    """The selective prior, plus `coupling` γ times Σ (rᵢ − rₖ)²/(rᵢrₖ) over neighbours in the `graph`.

    Args:
        selectivity: μ, as in `Selective`.
        coupling: γ. The larger it is, the more alike are the relevances of neighbours.
        graph: Which features are neighbours.

    Examples:
        >>> solution = no.solve(no.Fusion(no.generate.blobs(100, 5), prior=no.Ordered(1.0, coupling=1e6)))
        >>> solution.relevance.round(2).tolist()
        [1.0, 1.0, 1.0, 1.0, 1.0]
    """

    coupling: float
    graph: Neighbours = Chain()
    formula = "Σᵢ 1/(μ rᵢ) + γ Σᵢ~ₖ (rᵢ − rₖ)²/(rᵢrₖ)"

    def __post_init__(self) -> None:
        super().__post_init__()
        positive(self.coupling, "the coupling", zero=True)
        neighbours(self.graph)

    def value(self, relevance: Array, links: Coupling) -> float:
        return super().value(relevance, links) + self.coupling * links.roughness(np.log(relevance))

    def best(self, squares: Array, links: Coupling, near: Array) -> Array:
        if not self.coupling or not len(links.weights):
            return super().best(squares, links, near)
        *_, logs = links.newton(squares + 1 / self.selectivity, self.coupling, np.log(near))
        return np.exp(logs)

    def expression(self, squares: Array, links: Coupling) -> InCVXPY:
        import cvxpy as cp

        total, rules, relevance = super().expression(squares, links)
        if self.coupling and len(links.weights):
            steps = relevance.args[0][links.heads] - relevance.args[0][links.tails]
            total += self.coupling * links.weights @ (cp.exp(steps) + cp.exp(-steps) - 2)
        return total, rules, relevance

    def note(self) -> str:
        return f"μ = {self.selectivity:g}, γ = {self.coupling:g}; i ~ k are neighbours on {self.graph}"


@dataclass(frozen=True)
class NormBall(Prior):
    """No prior, but ‖r‖ₚ ≤ 1. This one is convex. At p = 1 it selects, and larger p keep more.

    Args:
        p: The norm, at least 1.

    Examples:
        >>> solution = no.solve(no.Fusion(no.generate.blobs(100, 5), prior=no.NormBall(2)))
        >>> round(float(np.linalg.norm(solution.relevance)), 4)
        1.0
    """

    p: float = 1.0
    rule = "‖r‖ₚ ≤ 1,  rᵢ ≥ 0"

    def __post_init__(self) -> None:
        if positive(self.p, "p") < 1:
            raise ValueError(f"p must be at least 1, not {self.p}")

    def feasible(self, relevance: Array) -> Array:
        return relevance / _norm(relevance, self.p)

    def value(self, relevance: Array, links: Coupling) -> float:
        return 0.0

    def best(self, squares: Array, links: Coupling, near: Array) -> Array:
        return self.feasible(squares ** (1 / (self.p + 1))) if squares.any() else near

    def conjugate(self, squares: Array) -> float:
        """The most that r·squares can be in the ball."""
        return _norm(squares, np.inf if self.p == 1 else self.p / (self.p - 1))

    def expression(self, squares: Array, links: Coupling) -> InCVXPY:
        import cvxpy as cp

        r = cp.Variable(len(squares), name="r", nonneg=True)
        used = np.flatnonzero(squares)
        return (
            squares[used] @ cp.inv_pos(r[used]) if len(used) else 0,
            [cp.pnorm(r, self.p, approx=False) <= 1],
            r,
        )

    @property
    def selection(self) -> str:
        return "its relevance is above 1e-4 of the largest" if self.p == 1 else super().selection

    def selected(self, relevance: Array) -> Array:
        return relevance > 1e-4 * relevance.max() if self.p == 1 else super().selected(relevance)

    def note(self) -> str:
        return f"p = {self.p:g}"


def _norm(values: Array, p: float) -> float:
    largest = values.max()
    return float(largest and largest * np.linalg.norm(values / largest, p))  # scaled, as powers overflow
