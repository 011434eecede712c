"""The selective and ordered priors in a form that has no units."""

from collections.abc import Sequence

from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.models.fusion import Fusion
from novikov_opt.numerics.arrays import positive
from novikov_opt.solvers.registry import solved
from novikov_opt.terms.graphs import Chain, Neighbours
from novikov_opt.terms.priors import Ordered


def unit_free_prior(
    data: Dataset,
    C: float = 1.0,
    selectivity: float = 1.0,
    coupling: float = 3.0,
    *,
    graph: Neighbours = Chain(),
    kernels: Sequence[Kernel] | None = None,
    groups: Sequence[Sequence[int | str]] | None = None,
    intercept: bool = True,
) -> Ordered:
    """The ordered prior with μ = selectivity/s and γ = coupling·s, where s is the plain SVM's mean aᵢ².

    μ and γ have units, so no fixed values suit all data. These two factors have none: a selectivity of 0.3
    to 3 and a coupling of 1 to 10 suit most. A coupling of 0 gives the selective prior.

    Args:
        data: The rows that the fusion model will have.
        C: Its price of loss.
        selectivity: The larger it is, the fewer features are kept.
        coupling: The larger it is, the more alike are the relevances of neighbours.
        graph: Which features are neighbours.
        kernels: The model's kernels, if it has any.
        groups: Its groups of columns, if it has any.
        intercept: Whether it has a b.

    Returns:
        An `Ordered` or a `Selective` prior.

    Examples:
        >>> data, _ = no.generate.planted_bands(100, 80, width=8, shift=1)
        >>> len(no.solve(no.Fusion(data, 0.01, no.unit_free_prior(data, 0.01))).bands)
        2
    """
    positive(selectivity, "the selectivity")
    positive(coupling, "the coupling", zero=True)
    model = Fusion(data, C, kernels=kernels, groups=groups, intercept=intercept)
    plain = solved(model.svm_block(), progress=None)
    scale = float(model.squares(plain.coef).mean())
    if scale * model.size < 1e-20 * plain.objective:  # the plain SVM is a constant, and so is this one
        scale = plain.objective / model.size
    return Ordered(selectivity / scale, coupling * scale, graph)
