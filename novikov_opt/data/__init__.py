"""Data sets, file readers and seeded generators."""
