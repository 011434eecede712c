"""The one form under every convex model: its dual, its CVXPY form and its text."""
