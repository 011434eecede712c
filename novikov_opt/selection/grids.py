"""Grids that follow the data's scale, grow where the winner is at an edge, and break ties at the centre."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import NamedTuple

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array, squared_norms

Parameters = dict[str, object]

_TIE = 1e-12  # scores that agree to this share are equal
MOST_GROWTHS = 4


class Axis(NamedTuple):
    """The values of one parameter. With a `ratio`, they rise by it, and more may be added at either end."""

    values: Sequence[object]
    ratio: float | None = None

    @staticmethod
    def around(middle: float, ratio: float, below: int, above: int) -> Axis:
        return Axis([_rounded(middle * ratio**k) for k in range(-below, above + 1)], ratio)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def total_variance(data: Dataset) -> float:
    """The mean squared distance of the rows from their mean, or 1 if they are all equal."""
    share = data.weights / data.weights.sum()
    X = data.X - centre if isinstance(data.X, np.ndarray) and (centre := data.far_centre()).any() else data.X
    mean = share @ X
    return max(float(share @ squared_norms(X) - mean @ mean), 0.0) or 1.0


def widths(variance: float) -> Axis:
    """An RBF kernel's gamma: from a sixteenth to 16 times one over the data's total variance."""
    return Axis.around(float(f"{1 / variance:.2g}"), 4, 2, 2)


def prices(unit: float, is_linear: bool) -> Axis:
    """C, in powers of ten. `unit` is the size of the scores that are wanted, over that of K(x, x)."""
    return Axis.around(10.0 ** round(np.log10(unit)), 10, *((2, 3) if is_linear else (1, 3)))


def candidates(axes: Mapping[str, Axis]) -> list[Parameters]:
    """In `ParameterGrid`'s order: by name, with the last name varying fastest."""
    names = sorted(axes)
    return [
        dict(zip(names, values, strict=True)) for values in product(*(axes[name].values for name in names))
    ]


def key_of(candidate: Parameters) -> tuple[object, ...]:
    """What tells candidates apart. A value that is no number or text may have no hash, so its identity stands in."""
    values = (candidate[name] for name in sorted(candidate))
    return tuple(
        zip(sorted(candidate), (v if isinstance(v, Real | str) else id(v) for v in values), strict=True)
    )


def grouped(
    numbered: Mapping[int, Parameters], matters: Callable[[str], bool]
) -> list[dict[int, Parameters]]:
    """The candidates that agree in the parameters that matter, together."""
    groups: dict[object, dict[int, Parameters]] = {}
    for k, candidate in numbered.items():
        key = key_of({name: value for name, value in candidate.items() if matters(name)})
        groups.setdefault(key, {})[k] = candidate
    return list(groups.values())


def central(scores: Array) -> int:
    """The flat place of the greatest score in a table, and of equals, the one nearest their middle."""
    if np.isnan(scores).all():
        raise ValueError("no candidate has a score on every split")
    best = np.nanmax(scores)
    tied = np.argwhere(scores >= (best - _TIE * abs(best) if np.isfinite(best) else best))
    nearest = tied[np.square(tied - tied.mean(0)).sum(1).argmin()]
    return int(np.ravel_multi_index(tuple(nearest), scores.shape)) if scores.ndim else 0


def grown(axes: Mapping[str, Axis], scores: Array) -> dict[str, Axis]:
    """The axes with a value past each end that alone has the best score."""
    larger, best = dict(axes), np.nanmax(scores)
    for k, name in enumerate(sorted(axes)):
        values, ratio = axes[name]
        reached = np.flatnonzero(
            np.moveaxis(scores >= best - _TIE * abs(best), k, 0).reshape(len(values), -1).any(1)
        )
        if ratio and reached.tolist() == [0]:
            larger[name] = Axis([_rounded(float(str(values[0])) / ratio), *values], ratio)
        elif ratio and reached.tolist() == [len(values) - 1]:
            larger[name] = Axis([*values, _rounded(float(str(values[-1])) * ratio)], ratio)
    return larger
