"""Numerics that the methods share."""
