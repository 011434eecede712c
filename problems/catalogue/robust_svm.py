"""The robust SVM: each row may lie anywhere within a distance of where it was measured."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

X, signs, noise = np.array([[2.0, 0], [3, 1], [-2, 0], [-3, -1]]), np.array([1, 1, -1, -1]), 0.5
f = no.Function(X)
worst = cp.multiply(signs, f.scores) - noise * cp.norm(f.coef)
problem = cp.Problem(cp.Minimize(f.squared_norm / 2 + 10 * cp.sum(cp.pos(1 - worst))))
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# The nearest rows are 2 from the boundary, and the noise takes 0.5 of that.
assert np.allclose(f.coef.value, [1 / 1.5, 0], atol=1e-3)
