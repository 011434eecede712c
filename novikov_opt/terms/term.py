"""A term is a closed convex function h of a vector v, with one weight for each of its parts.

It is also h(v) = max over λ of ψ(λ) − λ·v, where ψ(λ) = −h*(−λ) is its dual value. So any multipliers λ in the
domain of ψ give a plane that lies under h, and that is where every lower bound comes from.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import Rounded

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression


class Written(NamedTuple):
    """A term in CVXPY: its part of the objective, and the constraints that go with that."""

    objective: Expression | float
    constraints: list[Constraint]


class Derivative(NamedTuple):
    """A symmetric matrix: diag(`diagonal`) + sign·Σₖ uₖuₖᵀ + `rest`, where uₖ is `u` on the entries of `group` k."""

    diagonal: Array
    u: Array | None = None
    group: Array | None = None
    sign: float = 1.0
    rest: Callable[[Array], Array] | None = None

    def scaled(self, step: Array) -> Derivative:
        """Times the steps, which are equal wherever it ties entries together."""
        diagonal, u, group, sign, rest = self
        u = None if u is None else np.sqrt(step) * u
        return Derivative(step * diagonal, u, group, sign, rest and (lambda v: step * rest(v)))


class Term(ABC):
    """A loss, a norm or a constraint."""

    has_dual = True  # whether ψ is known; of a user's CVXPY expression it is not
    has_cvxpy_form = True
    is_constraint = False  # whether h is 0 on a set and ∞ outside it
    is_smooth = False  # whether it has `derivatives`
    has_corner_at_zero = False  # whether it can hold single entries at exactly zero
    splits = True  # whether it can be taken `on` some of its entries

    @abstractmethod
    def total(self, v: Rounded, weights: Array) -> float:
        """A number that h does not pass anywhere within the error of v."""

    @abstractmethod
    def primal_form(self, v: Expression, weights: Array) -> Written:
        """h in CVXPY. The multipliers of the first constraint are λ."""

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        """A number that ψ does not fall under anywhere in its domain within the error of λ."""
        raise NotImplementedError

    def dual_form(self, multipliers: Expression, weights: Array) -> Written:
        """ψ and its domain in CVXPY."""
        raise NotImplementedError

    def project(self, multipliers: Array, weights: Array) -> Array:
        """The nearest point in the domain of ψ."""
        raise NotImplementedError

    def derivatives(self, v: Array) -> tuple[Array, Array]:
        """Of a smooth term Σⱼ wⱼ ℓ(vⱼ): −ℓ′ and ℓ″ at each entry."""
        raise NotImplementedError

    def proximal(self, p: Array, step: Array, weights: Array) -> tuple[Array, Derivative]:
        """The λ that maximises ψ(λ) − Σᵢ (λᵢ − pᵢ)²/(2·stepᵢ), and its derivative by p."""
        raise NotImplementedError

    def evened(self, step: Array) -> Array:
        """Steps near these that `proximal` takes: entries that the term ties together share one."""
        return step

    def on(self, entries: Array, weights: Array) -> tuple[Term, Array]:
        """The term and its weights on some of its entries, where the rest are zero."""
        return self, weights[entries]

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        """A box within the domain of ψ that holds these multipliers."""
        raise NotImplementedError

    def gauge(self, sizes: Array, weights: Array) -> float:
        """What multipliers of these magnitudes must be divided by to lie in the domain, whatever their signs."""
        raise NotImplementedError

    def recession(self) -> Term:
        """The term that gives the rate at which h grows far along a direction."""
        raise NotImplementedError
