"""Comparisons of solvers, validation, reports and plots."""
