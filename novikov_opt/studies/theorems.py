"""The perceptron's theorems, as functions."""

from collections.abc import Sequence
from math import ceil, inf, log, log1p, sqrt

import numpy as np

from novikov_opt.models.separation import Separation, SeparationSolution
from novikov_opt.numerics.arrays import Array, positive
from novikov_opt.solvers.registry import solve

__all__ = ["demyanov_bound", "fixed_run_length", "growing_run_length", "novikoff_bound"]

__all__ = ["demyanov_bound", "fixed_run_length", "growing_run_length", "novikoff_bound"]


def novikoff_bound(separation: Separation | SeparationSolution) -> float:
    """D²/d₀², the most corrections in any order, from a model or its solution; ∞ if it is not separable.

    Args:
        separation: A `Separation`, or its solution.

    Returns:
        The bound.

    Examples:
        >>> round(no.theorems.novikoff_bound(no.Separation.of_points(np.eye(4))), 4)  # D = 1 and d₀ = ½
        4.0
    """
    if isinstance(separation, Separation):
        return _ratio(separation.radius, separation, ()) ** 2
    if separation.separable is False:
        return inf
    if separation.status != "optimal":
        raise ValueError("the bound needs the best margin: give the model, or its optimal solution")
    return (separation.radius / separation.objective) ** 2


def _ratio(radius: float, model: Separation, removed: Sequence[int] | Array) -> float:
    """D/d₀, with d₀ the margin of the rows that remain."""
    weights = model.data.weights.copy()
    weights[np.asarray(removed, int)] = 0
    # One class alone may remain.
    rest = model.lifted.data.replace(weights=weights).with_classes(model.data.classes)
    outside = solve(model.lifted.on(rest, model.lifted.kernel), warn=False)
    return radius * sqrt(2 * outside.certificate.upper) if outside.certificate.upper < inf else inf


def demyanov_bound(model: Separation, removed: Sequence[int] | Array = (), budget: int = 1) -> float:
    """k₂, the most corrections when each point is corrected on at most `budget` times.

    `removed` lists m rows without which the rest have a margin d₀. With M = m·budget and ρ = D/d₀,
    k₂ = M(ρ + 1) + ½ρ²(1 + √(1 + 4M(ρ + 1)/ρ²)). It is ∞ if the rest are not separable.

    Args:
        model: A `Separation`.
        removed: The numbers of the m rows.
        budget: The most corrections on one row.

    Returns:
        The bound.

    Examples:
        >>> model = no.Separation.of_points([[1.0], [-1.0]])
        >>> round(no.theorems.demyanov_bound(model, removed=[1]), 4)  # ρ = M = 1
        4.0
    """
    rows = np.unique(np.arange(len(model.data))[np.asarray(removed)] if len(removed) else np.empty(0, int))
    ratio, spent = _ratio(model.radius, model, rows), len(rows) * positive(budget, "budget")
    if ratio == inf:
        return inf
    return spent * (ratio + 1) + ratio**2 / 2 * (1 + sqrt(1 + 4 * spent * (ratio + 1) / ratio**2))


def fixed_run_length(error: float, risk: float, corrections: float) -> int:
    """L ≥ ln(δ/k)/ln(1 − ε), given a bound k on the `corrections`, such as Novikoff's.

    On stopping after L clean draws in a row, the error is over ε with probability at most δ, the `risk`.

    Args:
        error: ε.
        risk: δ.
        corrections: k.

    Returns:
        The least such L.

    Examples:
        >>> no.theorems.fixed_run_length(0.1, 0.05, 100)
        73
    """
    return _draws(error, _probability(risk, "risk") / max(1.0, positive(corrections, "corrections")))


def growing_run_length(error: float, risk: float) -> int:
    """L₀ ≥ ln(εδ)/ln(1 − ε): the same promise for L₀ + s clean draws after the s-th correction.

    Args:
        error: ε.
        risk: δ.

    Returns:
        The least such L₀.

    Examples:
        >>> no.theorems.growing_run_length(0.1, 0.05)
        51
    """
    return _draws(error, _probability(error, "error") * _probability(risk, "risk"))


def _draws(error: float, chance: float) -> int:
    """How many draws a rule with this error survives with no more than this chance."""
    return ceil(log(chance) / log1p(-_probability(error, "error")))


def _probability(value: float, name: str) -> float:
    if positive(value, name) >= 1:
        raise ValueError(f"{name} is a probability under 1, not {value}")
    return value
