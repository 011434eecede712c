"""Losses, penalties, constraints, priors and neighbour graphs."""
