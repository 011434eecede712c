"""What all plots share: colours, axes, and text that stays text."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from novikov_opt.data.display import one_line
from novikov_opt.numerics.arrays import Array

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.typing import LineStyleType

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#F0E442")
BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK, YELLOW = PALETTE
_FRAME_MILLISECONDS = 600
GREY = "#666666"
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
DASHES: tuple[LineStyleType, ...] = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def pyplot() -> ModuleType:
    try:
        import matplotlib.pyplot
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('plots need Matplotlib: pip install "novikov-opt[plot]"') from error
    return matplotlib.pyplot


def axes(ax: Axes | None = None) -> Axes:
    """The caller's axes, or those of a new figure."""
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def dash(index: int) -> LineStyleType:
    return DASHES[index % len(DASHES)]


def literal(value: object, width: int = 40) -> str:
    """A user's text as a label: a `$` starts no formula, and a leading `_` hides no legend entry."""
    text = one_line(str(value))
    text = text if len(text) <= width else text[: width - 1] + "…"
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def rings(ax: Axes, x: Array, y: Array, label: str) -> PathCollection:
    """A ring around each of these points."""
    return ax.scatter(x, y, 85, facecolors="none", edgecolors=BLACK, linewidths=0.8, zorder=4, label=label)


def legend(ax: Axes) -> None:
    """A legend beside the axes, where it covers nothing."""
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def number(name: str, value: float) -> str:
    return name + f"{value:.4g}".replace("-", "−")


def play(ax: Axes, draw: Callable[[int], object], frames: int) -> FuncAnimation:
    """An animation that shows its last frame until it is played, and that plays in a notebook."""
    from matplotlib.animation import FuncAnimation

    class Player(FuncAnimation):
        def _repr_html_(self) -> str:
            pyplot().close(figure)  # or a notebook would show a still beside it
            return self.to_jshtml(default_mode="once")

    def redraw(step: int) -> list[Axes]:
        draw(step)
        return figure.axes

    figure = ax.figure.figure  # the whole figure, where the axes lie in a part of one
    draw(frames - 1)
    return Player(figure, redraw, frames, interval=_FRAME_MILLISECONDS, repeat=False)
