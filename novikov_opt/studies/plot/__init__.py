"""Plots, one call each. They need Matplotlib, and draw on the axes given as `ax` or on new ones."""
