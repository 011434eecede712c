"""Certificates: how good a point is. Nothing here solves."""
