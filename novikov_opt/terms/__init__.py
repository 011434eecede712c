"""Losses, penalties, priors, kernels and neighbour graphs."""
