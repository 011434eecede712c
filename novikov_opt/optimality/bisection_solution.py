"""A bisection's solution."""

from dataclasses import dataclass
from typing import Any

from novikov_opt.models.base import Witness
from novikov_opt.models.bisection import Bisection
from novikov_opt.optimality.solution import Solution, solution_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BisectionSolution(Solution):
    """A split into two parts. Its `objective` is their separability."""

    @property
    def partition(self) -> Any:
        """The mask of the smaller part; of two equal parts, the one without the first point."""
        return self.point.partition

    def summary(self) -> dict[str, str]:
        part = self.partition
        parts = {} if part is None else {"parts": f"{part.sum()} and {(~part).sum()} points"}
        return super().summary() | parts


@solution_of.register
def _(model: Bisection, lower: Witness, upper: Witness, **common: Any) -> BisectionSolution:
    return BisectionSolution(**common)
