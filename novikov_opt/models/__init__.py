"""What to solve: each model's objective, bounds, dual and CVXPY form."""
