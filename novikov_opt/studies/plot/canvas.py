"""The plane of two features: its rows, and a grid on which to draw a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.studies.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection, PathCollection
    from matplotlib.image import AxesImage

_SIDE = 400  # grid points along each axis


@dataclass(frozen=True, eq=False)
class Canvas:
    ax: Axes
    data: Dataset
    X: Array
    mesh: Array  # of shape (2, side, side)
    unit: Array  # steps along the two features that look about as long

    @staticmethod
    def of(data: Dataset, ax: Axes | None) -> Canvas:
        """Labelled axes around the rows, with the rows drawn."""
        if not isinstance(data, Dataset):
            raise TypeError(f"the plot needs the rows to draw, as a Dataset(X, y), not {type(data).__name__}")
        if data.X.shape[1] != 2:
            raise ValueError(f"the plot needs two features, but the data has {data.X.shape[1]}")
        X, ax = dense(data.X), style.axes(ax)
        span = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), 1.0)
        low, high = X.min(0) - 0.12 * span, X.max(0) + 0.12 * span
        alike = span.max() < 2.2 * span.min()  # then right angles should look right
        across, up = map(style.literal, data.names)
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=across, ylabel=up)
        ax.set_aspect("equal" if alike else "auto")
        size = float(np.clip(6000 / len(X), 3, 24))
        for k, label in enumerate(data.classes):
            x, y = X[data.y == label].T
            name = f"class {style.literal(label)}" if data.labelled else "row"
            ax.scatter(
                x, y, size, color=style.colour(k), marker=style.marker(k), linewidths=0, zorder=3, label=name
            )
        mesh = np.array(np.meshgrid(*np.linspace(low, high, _SIDE).T))
        return Canvas(ax, data, X, mesh, np.ones(2) if alike else span)

    def values(self, function: Callable[[Array], Array]) -> Array:
        """A function of rows, on the grid."""
        return np.asarray(function(self.mesh.reshape(2, -1).T)).reshape(_SIDE, _SIDE)

    def shade(self, labels: Array) -> AxesImage:
        """Tint each point of the grid in the colour of its label."""
        from matplotlib.colors import to_rgba

        image = np.zeros((*labels.shape, 4))
        for k, label in enumerate(self.data.classes):  # rows with no labels count as 1, the inside
            image[labels == label] = to_rgba(style.colour(k), 0.15)
        extent = (*self.ax.get_xlim(), *self.ax.get_ylim())
        return self.ax.imshow(image, extent=extent, origin="lower", aspect=self.ax.get_aspect())

    def level(self, values: Array, level: float) -> list[Array]:
        """The curves along which the values equal a level."""
        from contourpy import contour_generator

        curves = contour_generator(self.mesh[0], self.mesh[1], values.astype(float)).lines(level)
        return [np.asarray(curve) for curve in curves]

    def lines(
        self,
        curves: Sequence[Array],
        label: str,
        color: str = style.BLACK,
        linewidth: float | Sequence[float] = 1.4,
        linestyle: str = "solid",
    ) -> LineCollection:
        from matplotlib.collections import LineCollection

        lines = LineCollection(curves, color=color, linewidth=linewidth, linestyle=linestyle, label=label)
        self.ax.add_collection(lines, autolim=False)
        return lines

    def ring(self, rows: Array | list[int], label: str) -> PathCollection:
        x, y = self.X[rows].T
        return style.rings(self.ax, x, y, label)
