"""A term is a closed convex function h of a vector v, with one weight for each of its parts.

It is also h(v) = max over λ of ψ(λ) − λ·v, where ψ(λ) = −h*(−λ) is its dual value. So any multipliers λ in the
domain of ψ give a plane that lies under h, and that is where every lower bound comes from.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from novikov_opt.numerics.arrays import Array
from novikov_opt.numerics.rounding import Rounded

if TYPE_CHECKING:
    from cvxpy import Constraint, Expression


class Written(NamedTuple):
    """A term in CVXPY: its part of the objective, and the constraints that go with that."""

    objective: "Expression | float"
    constraints: "list[Constraint]"


class Term(ABC):
    """A loss, a norm or a constraint."""

    has_dual = True  # whether ψ is known; of a user's CVXPY expression it is not
    is_constraint = False  # whether h is 0 on a set and ∞ outside it

    @abstractmethod
    def total(self, v: Rounded, weights: Array) -> float:
        """A number that h does not pass anywhere within the error of v."""

    @abstractmethod
    def primal_form(self, v: "Expression", weights: Array) -> Written:
        """h in CVXPY. The multipliers of the first constraint are λ."""

    def dual_total(self, multipliers: Rounded, weights: Array) -> float:
        """A number that ψ does not fall under anywhere in its domain within the error of λ."""
        raise NotImplementedError

    def dual_form(self, multipliers: "Expression", weights: Array) -> Written:
        """ψ and its domain in CVXPY."""
        raise NotImplementedError

    def project(self, multipliers: Array, weights: Array) -> Array:
        """The nearest point in the domain of ψ."""
        raise NotImplementedError

    def box(self, multipliers: Array, weights: Array) -> tuple[Array, Array]:
        """A box within the domain of ψ that holds these multipliers."""
        raise NotImplementedError

    def gauge(self, sizes: Array, weights: Array) -> float:
        """What multipliers of these magnitudes must be divided by to lie in the domain, whatever their signs."""
        raise NotImplementedError

    def recession(self) -> "Term":
        """The term that gives the rate at which h grows far along a direction."""
        raise NotImplementedError
