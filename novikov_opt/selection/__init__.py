"""Many related solves."""
