"""The best bisection, by trying every split."""

from collections.abc import Iterator
from dataclasses import dataclass

from novikov_opt.models.base import Model
from novikov_opt.models.bisection import ENUMERABLE, Bisection
from novikov_opt.models.candidate import Candidate
from novikov_opt.solvers.protocol import Context, Solver


@dataclass(frozen=True)
class Exact(Solver):
    """Try all 2^(N−1) − 1 splits of at most 28 points. Each costs O(N), whatever the dimension.

    Examples:
        >>> model = no.Bisection(no.generate.blobs(12).X)
        >>> print(no.solve(model, no.solvers.Exact()).status)
        optimal
    """

    def refusal(self, model: Model) -> str | None:
        if not isinstance(model, Bisection):
            return "it solves bisections only"
        if (count := len(model.points)) > ENUMERABLE:
            return f"it takes at most {ENUMERABLE} points, not {count:,}; use the heuristic 'farthest-pair'"
        return None

    def candidates(self, model: Bisection, context: Context) -> Iterator[Candidate]:
        return model.search()
