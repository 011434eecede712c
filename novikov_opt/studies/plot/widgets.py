"""Sliders for a notebook, which solve an SVM again whenever they move."""

from __future__ import annotations

from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.kernels.standard import RBF
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import dense, positive
from novikov_opt.solvers.registry import solve
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.decisions import decision
from novikov_opt.studies.plot.watching import TWO_PANELS, multiplier_bars

if TYPE_CHECKING:
    from ipywidgets import VBox

# How many powers of ten each slider reaches on either side of its first value.
_DECADES_OF_C = 3
_DECADES_OF_WIDTH = 1.5


def sliders(data: Dataset, C: float = 1.0, width: float | None = None) -> VBox:
    """Sliders for C and the width σ of an RBF kernel, over a picture of the SVM's margin and its multipliers.

    The kernel is exp(−‖x − y‖²/(2σ²)), which is `RBF(gamma=1 / (2 * width**2))`. This needs the `course` extra.

    Args:
        data: Rows of two features and two classes.
        C: The first value of C.
        width: The first value of σ. By default it is the root of the features' mean variance.

    Returns:
        A widget, which a notebook shows. Its `children` are the two sliders and the picture.

    Examples:
        >>> price, width, picture = no.plot.sliders(no.generate.rings(30)).children
        >>> before = picture.value
        >>> price.value = 100
        >>> picture.value == before
        False
    """
    try:
        import ipywidgets
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('sliders need ipywidgets: pip install "novikov-opt[course]"') from error
    style.pyplot()  # says what to install
    if not isinstance(data, Dataset):
        raise TypeError(f"the plot needs the rows to draw, as a Dataset(X, y), not {type(data).__name__}")
    if data.X.shape[1] != 2:
        raise ValueError(f"the plot needs two features, but the data has {data.X.shape[1]}")
    width = (dense(data.X).var(axis=0).mean() ** 0.5 or 1.0) if width is None else width

    def slider(name: str, value: float, decades: float) -> ipywidgets.FloatLogSlider:
        middle = np.log10(positive(value, name))
        return ipywidgets.FloatLogSlider(
            value,
            min=middle - decades,
            max=middle + decades,
            step=0.1,
            description=name,
            continuous_update=False,  # a drag would otherwise queue a solve for every place that it passes
        )

    def redraw(change: object = None) -> None:
        picture.value = _picture(data, price_slider.value, width_slider.value)

    price_slider, width_slider = slider("C", C, _DECADES_OF_C), slider("width", width, _DECADES_OF_WIDTH)
    picture = ipywidgets.Image(format="png")
    price_slider.observe(redraw, "value")
    width_slider.observe(redraw, "value")
    redraw()
    return ipywidgets.VBox([price_slider, width_slider, picture])


def _picture(data: Dataset, C: float, width: float) -> bytes:
    from matplotlib.figure import Figure

    solution = solve(model := SVM(data, C=C, kernel=RBF(gamma=1 / (2 * width**2))))
    figure = Figure(TWO_PANELS, layout="constrained")  # not pyplot's, which a notebook would show again
    left, right = figure.subplots(1, 2)
    decision(solution, data, ax=left).set_title(f"C = {C:.3g}, width = {width:.3g}")
    multiplier_bars(model, np.asarray(solution.multipliers), right)
    figure.savefig(png := BytesIO(), format="png")
    return png.getvalue()
