"""Data sets, file readers and generators."""
