"""Numerical methods. They know no model and no label."""
