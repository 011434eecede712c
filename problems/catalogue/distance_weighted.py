"""Distance-weighted discrimination: the least sum of the reciprocals of the rows' distances from the plane."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

X, signs = np.array([[1.0], [1], [1], [1], [-1]]), np.array([1, 1, 1, 1, -1])
f, slack = no.Function(X), cp.Variable(5, nonneg=True, name="ξ")
distances = cp.multiply(signs, f.scores) + slack
problem = cp.Problem(cp.Minimize(cp.sum(cp.inv_pos(distances)) + 100 * cp.sum(slack)), [cp.norm(f.coef) <= 1])
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# 4/(1 + b) + 1/(1 − b) is least at b = 1/3: the plane keeps further from the larger class.
assert np.allclose([f.intercept.value, solution.objective], [1 / 3, 4.5], atol=1e-3)
