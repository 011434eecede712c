"""Plots, one call each. They need Matplotlib, and draw on the axes given as `ax` or on new ones."""

from novikov_opt.studies.plot.decisions import decision
from novikov_opt.studies.plot.features import coefficients, path, relevances
from novikov_opt.studies.plot.hierarchy import planes
from novikov_opt.studies.plot.separation import corrections, hull, novikoff
from novikov_opt.studies.plot.solvers import bounds, convergence, profiles
from novikov_opt.studies.plot.tuning import tuning
from novikov_opt.studies.plot.watching import alternation, central_path, pairs
from novikov_opt.studies.plot.widgets import sliders

__all__ = [
    "alternation",
    "bounds",
    "central_path",
    "coefficients",
    "convergence",
    "corrections",
    "decision",
    "hull",
    "novikoff",
    "pairs",
    "path",
    "planes",
    "profiles",
    "relevances",
    "sliders",
    "tuning",
]
