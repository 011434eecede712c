"""Kernels, and their matrices a block at a time."""
