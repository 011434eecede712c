"""Comparisons, paths, validation, reports and plots."""
