"""The planes of a hierarchical classifier, each within the region that it cuts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.hierarchy import OPERATIONS, Hierarchy
from novikov_opt.numerics.arrays import Array
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.canvas import Canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from novikov_opt.estimators import HierarchicalNormalClassifier

_LOOKS = ((style.BLACK, "-"), (style.RED, "--"), (style.GREY, ":"))  # of the operations


def planes(
    classifier: HierarchicalNormalClassifier, data: Dataset, *, label: object = None, ax: Axes | None = None
) -> Axes:
    """Draw one class's planes on two features, and tint the region that they claim for it.

    Each plane ends at those above it in the tree, and early layers are thicker.

    Args:
        classifier: A fitted `HierarchicalNormalClassifier`.
        data: The rows to draw.
        label: The class whose hierarchy is drawn; by default the last.
        ax: The axes to draw on.

    Returns:
        The axes.

    Examples:
        >>> data = no.generate.rings(40)
        >>> ax = no.plot.planes(no.fitted(no.estimators.HierarchicalNormalClassifier(), data), data)
    """
    if not hasattr(classifier, "hierarchies_"):
        raise TypeError("the plot takes a HierarchicalNormalClassifier that has been fitted")
    classes, trees = classifier.classes_.tolist(), classifier.hierarchies_
    if label is not None and label not in classes:
        raise ValueError(f"the label {label!r} is not among the classes {classes}")
    chosen = -1 if label is None else classes.index(label)
    tree, canvas = trees[chosen], Canvas.of(data, ax)
    claimed = canvas.values(tree.decision_function) > 0
    canvas.shade(np.array([None, classes[chosen]])[claimed.astype(int)])
    cuts, widths = _cuts(tree, canvas.mesh[:, [0, 0, -1, -1], [0, -1, -1, 0]].T), 0.8 + 2 / tree.layers
    for operation, (name, (colour, dash)) in enumerate(zip(OPERATIONS, _LOOKS, strict=True)):
        if (own := np.flatnonzero(tree.operations == operation)).size:
            canvas.lines(
                [cuts[k] for k in own], color=colour, linestyle=dash, linewidth=widths[own], label=name
            )
    canvas.ax.set_title(f"class {style.literal(classes[chosen])} against the rest")
    style.legend(canvas.ax)
    return canvas.ax


def _cuts(tree: Hierarchy, frame: Array) -> list[Array]:
    """Cut the frame, a convex polygon, by each plane in turn, and keep the ends of the cuts."""
    regions, cuts = {0: frame}, []
    for plane, (below, above) in enumerate(tree.children):
        corners = regions.pop(plane)
        heights = corners @ tree.coef[plane] + tree.intercept[plane]
        edges = np.flatnonzero((heights >= 0) != np.roll(heights >= 0, -1))
        ends = (edges + 1) % max(1, len(corners))
        share = heights[edges] / (heights[edges] - heights[ends])
        cuts.append(corners[edges] + share[:, None] * (corners[ends] - corners[edges]))
        corners = np.insert(corners, edges + 1, cuts[-1], axis=0)
        sides = np.insert(np.where(heights >= 0, 1, -1), edges + 1, 0)
        regions[below], regions[above] = corners[sides <= 0], corners[sides >= 0]
    return cuts
