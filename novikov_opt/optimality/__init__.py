"""Certificates: how good a point is. Nothing here solves."""

from novikov_opt.optimality import (  # noqa: F401  (each registers its type)
    bisection_solution,
    fusion_solution,
    separation_solution,
    svm_solution,
)
