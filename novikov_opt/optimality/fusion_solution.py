"""The solutions of a fusion model and of its relevance block."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from novikov_opt.models.base import Witness
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.relevance import Relevance
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.solution import Solution, solution_of
from novikov_opt.optimality.svm_solution import SVMSolution
from novikov_opt.terms.coupling import Coupling
from novikov_opt.terms.graphs import Chain


class Band(NamedTuple):
    """Selected neighbours: the names at its ends, its features' numbers, and its share of all relevance."""

    first: str
    last: str
    features: tuple[int, ...]
    share: float

    def __str__(self) -> str:
        return self.first if len(self.features) == 1 else f"{self.first} to {self.last}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RelevanceSolution(Solution):
    @property
    def relevance(self) -> Any:
        """r, one for each feature, group or kernel."""
        return self.point.relevance


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FusionSolution(RelevanceSolution, SVMSolution):
    """A solved fusion model.

    Attributes:
        names: Of the features, groups or kernels.
        support: Which of them are selected.
        rule: When one counts as selected.
        bands: The runs of selected neighbours, in the order of their positions.
    """

    names: tuple[str, ...]
    support: Array
    rule: str
    links: Coupling
    order: Array

    @property
    def selected(self) -> list[str]:
        """The names of those selected, the most relevant first."""
        return [self.names[i] for i in np.argsort(-self.relevance, kind="stable") if self.support[i]]

    @property
    def bands(self) -> list[Band]:
        from scipy.sparse.csgraph import connected_components

        chosen = self.order[self.support[self.order]]
        component = connected_components(self.links.adjacency()[chosen][:, chosen], directed=False)[1]
        runs = np.split(chosen[np.argsort(component, kind="stable")], np.cumsum(np.bincount(component))[:-1])
        shares = self.relevance / self.relevance.sum()
        return [
            Band(self.names[r[0]], self.names[r[-1]], tuple(r.tolist()), float(shares[r].sum()))
            for r in runs
            if len(r)
        ]

    def summary(self) -> dict[str, str]:
        count = f"{np.count_nonzero(self.support)} of {len(self.support)}, each as {self.rule}"
        return super().summary() | {"selected": count}


@solution_of.register
def _(model: Relevance, lower: Witness, upper: Witness, **common: Any) -> RelevanceSolution:
    return RelevanceSolution(**common)


@solution_of.register
def _(model: Fusion, lower: Witness, upper: Witness, **common: Any) -> FusionSolution:
    point = upper.point
    return FusionSolution(
        **common,
        **SVMSolution.fields(model.data, model.decision(point) if point else None, upper.work),
        names=model.names,
        support=model.selected(point) if point else np.zeros(model.size, bool),
        rule=model.prior.selection,
        links=model.links,
        order=Chain().layout(model.size, model.positions),
    )
