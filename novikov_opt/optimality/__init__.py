"""Certificates: how good a point is. Nothing here solves."""

from novikov_opt.optimality import fusion_solution, separation_solution, svm_solution  # noqa: F401  (each registers its type)
