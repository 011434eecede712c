"""The tuned solver for the min-γ problem."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from math import inf
from time import perf_counter

import numpy as np

from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.engines.facets import Finding, Polytope
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate, Searched
from novikov_opt.models.separation import Separation
from novikov_opt.numerics.arrays import Array
from novikov_opt.solvers.protocol import Context, Solver

_EXACT = 9  # the most dimensions in which the facets are enumerated
_SPAN = 2000  # the most rows for which a kernel's coordinates are listed


@dataclass(frozen=True)
class Hull(Solver):
    """The distance from the origin to the hull of the lifted points, from outside or from inside.

    From outside it is a hard-margin SVM. From inside it is the nearest facet, which is found exactly in
    few dimensions, and otherwise bracketed by linear programs.

    Attributes:
        svm_solver: What solves the SVM.
        seconds: How long the search from inside may take when `solve` has no time limit.

    Examples:
        >>> model = no.Separation(no.generate.separable())
        >>> print(no.solve(model, no.solvers.Hull()).status)
        optimal
    """

    svm_solver: str | Solver = "auto"
    seconds: float = 20.0
    patience = 10**9

    def refusal(self, model: Model) -> str | None:
        return None if isinstance(model, Separation) else "it solves separations only"

    def candidates(self, model: Separation, context: Context) -> Iterator[Candidate]:
        outside = context.solve(model.lifted, self.svm_solver)
        mixture, steps = outside.multipliers, outside.iterations
        if outside.status != "infeasible":
            yield replace(model.candidate(outside.coef, mixture), iterations=steps, claim=outside.claim)
            return
        # Any direction will do for a start: the farthest point's own, as the mean point can be zero.
        signed = model.data.signs * (model.data.weights > 0)
        for first in (signed, signed * (np.arange(len(signed)) == mixture.argmax())):
            direction = first if model.kernel else first @ model.lifted.space.rows
            yield replace(model.candidate(direction, mixture), iterations=steps, claim="not separable")
        if model.kernel and len(model.data) > _SPAN:
            yield Candidate(iterations=steps, details={"reason": _KERNEL})
            return

        if not model.kernel:  # a soft margin mixes many more rows to zero, which shows more of its depth
            soft = context.solve(replace(model.lifted, C=1e8 / (model.radius**2 or 1.0)), tol=1e-3)
            yield Candidate(multipliers=soft.multipliers, iterations=steps, claim="not separable")

        end = context.deadline if context.deadline < inf else perf_counter() + self.seconds
        polytope = Polytope(model.points(), lambda: end - perf_counter())
        if (null := polytope.null_direction()) is not None:
            searches: Iterator[Finding] = iter([(null, 0.0)])
        elif 1 < len(polytope.T) <= _EXACT and not model.kernel:
            searches = chain(polytope.first_look(), polytope.expand(context.tol), polytope.box())
        else:
            searches = chain(polytope.first_look(), [] if model.kernel else polytope.box())
        proved = 0.0
        for direction, bound in searches:
            found = model.candidate(_expanded(model, direction), mixture if bound > proved else None)
            steps, proved = steps + 1, max(proved, bound)
            yield replace(found, bound=Searched(model, proved), iterations=steps, claim="searched")
        reason = _KERNEL if model.kernel else "the classes overlap, and the search left an interval for γ*"
        yield Candidate(iterations=steps, details={"reason": reason})


_KERNEL = "γ* ≥ 0 is proved, and γ* = 0 if the kernel's space is larger than the rows' span"


def _expanded(model: Separation, direction: Array | None) -> Array | None:
    space = model.lifted.space
    return (
        space.expansion_of(direction)
        if isinstance(space, KernelSpace) and direction is not None
        else direction
    )
