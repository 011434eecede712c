"""Saved classifiers."""
