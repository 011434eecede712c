"""How far selected bands can be trusted. One fit finds bands even in shuffled labels."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.bands import Band, FusionSolution
from novikov_opt.models.fusion import Fusion
from novikov_opt.numerics.arrays import Array, whole
from novikov_opt.numerics.machine import tied_workers
from novikov_opt.selection.folds import units_of
from novikov_opt.solvers.registry import solved

if TYPE_CHECKING:
    from pandas import DataFrame


def band_stability(
    model: Fusion, resamples: int = 20, shuffles: int = 5, *, seed: int = 0, n_jobs: int | None = None
) -> DataFrame:
    """A data frame of the model's bands, with how often each recurs, beside what shuffled labels give.

    A band recurs in a fit that selects at least half of its features. Each resample is half of each class,
    with groups and equal rows kept together. The shuffled labels go through the same procedure.

    Args:
        model: A fusion model on ordered features.
        resamples: How many halves of the rows to fit.
        shuffles: How many shuffles of the labels to go through in the same way.
        seed: For both.
        n_jobs: How many labellings joblib runs at once.

    Returns:
        A row for each band: `band`, `features`, `share` of all relevance, and three frequencies.
        `recurs` is the share of the resamples in which it does. `shuffled` is the same for these features
        under shuffled labels, which is high where the data favour them whatever the labels. `chance` is the
        mean, over the shuffles, of the best `recurs` among their own bands. Trust a band well above both.

    Examples:
        >>> data, _ = no.generate.planted_bands(60, 40, width=5, shift=1)
        >>> model = no.Fusion(data, 0.01, no.unit_free_prior(data, 0.01))
        >>> list(no.band_stability(model, resamples=3, shuffles=1).columns)
        ['band', 'features', 'share', 'recurs', 'shuffled', 'chance']
    """
    import pandas as pd
    from joblib import Parallel, delayed

    if not isinstance(model, Fusion):
        raise TypeError(f"bands come from a Fusion model, not from {model!r}")
    whole(resamples, "resamples")
    whole(shuffles, "shuffles")
    data, rng = model.data, np.random.default_rng(seed)
    units = units_of(data)
    labellings = [data.y, *(_shuffled(data, units, rng) for _ in range(shuffles))]
    halves = [[_half(y, data.weights, units, rng) for _ in range(resamples)] for y in labellings]
    jobs = (delayed(_fits)(model, y, masks) for y, masks in zip(labellings, halves, strict=True))
    (bands, supports), *nulls = Parallel(n_jobs, **tied_workers())(jobs)
    chance = np.mean([max((_recurs(band, found) for band in own), default=0.0) for own, found in nulls])
    everywhere = np.vstack([found for _, found in nulls])
    rows = [
        (str(b), len(b.features), b.share, _recurs(b, supports), _recurs(b, everywhere), chance)
        for b in bands
    ]
    return pd.DataFrame(rows, columns=["band", "features", "share", "recurs", "shuffled", "chance"])


def _recurs(band: Band, supports: Array) -> float:
    return float(np.mean(supports[:, list(band.features)].mean(1) >= 0.5))


def _shuffled(data: Dataset, units: Array, rng: np.random.Generator) -> Array:
    """Labels dealt anew to whole units where each unit has one label, and otherwise to rows."""
    first = np.unique(units, return_index=True)[1]
    return (
        rng.permutation(data.y[first])[units]
        if np.all(data.y[first][units] == data.y)
        else rng.permutation(data.y)
    )


def _half(y: Array, weights: Array, units: Array, rng: np.random.Generator) -> Array:
    """Half of the units, drawn class by class so that no class is left out."""
    taken = seen = np.empty(0, int)
    for label in np.unique(y):
        own = np.unique(units[(y == label) & (weights > 0)])
        fresh = np.setdiff1d(own, seen)
        if not len(fresh) and not np.isin(own, taken).any():
            fresh = own
        taken, seen = np.append(taken, rng.permutation(fresh)[: (len(fresh) + 1) // 2]), np.union1d(seen, own)
    return np.isin(units, taken)


def _fits(model: Fusion, y: Array, halves: list[Array]) -> tuple[list[Band], Array]:
    """The bands on all rows, and what each half selects. Its rows count double, so C keeps its meaning."""

    def fit(data: Dataset, tol: float) -> FusionSolution:
        return solved(replace(model, data=data), tol=tol)

    data = model.data.replace(y=y)
    supports = [fit(data.replace(weights=2 * half * data.weights), 1e-4).support for half in halves]
    return fit(data, 1e-6).bands, np.array(supports)
