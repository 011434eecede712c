"""A fusion model's solution, and the bands of neighbouring features that it selects."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from novikov_opt.models.relevance import RelevanceSolution
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array
from novikov_opt.terms.coupling import Coupling


class Band(NamedTuple):
    """Selected neighbours: the names at its ends, its features' numbers, and its share of all relevance.

    Attributes:
        first: The name of its first feature.
        last: That of its last.
        features: The numbers of all its features.
        share: Its share of all the relevance.

    Examples:
        >>> data, _ = no.generate.planted_bands(100, 80, width=8, shift=1)
        >>> band = no.solve(no.Fusion(data, 0.01, no.unit_free_prior(data, 0.01))).bands[0]
        >>> len(band.features) > 3, 0 < band.share < 1
        (True, True)
    """

    first: str
    last: str
    features: tuple[int, ...]
    share: float

    def __str__(self) -> str:
        return self.first if len(self.features) == 1 else f"{self.first} to {self.last}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FusionSolution(RelevanceSolution, SVMSolution):
    """A solved fusion model.

    Attributes:
        names: Of the features, groups or kernels.
        support: Which of them are selected.
        rule: When one counts as selected.
        bands: The runs of selected neighbours, in the order of their positions.

    Examples:
        >>> solution = no.solve(no.Fusion(no.Dataset([[0, 5], [1, 5]], [0, 1], feature_names=["useful", "flat"]), C=10))
        >>> list(solution.selected)
        ['useful']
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
