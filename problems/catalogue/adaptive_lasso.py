"""The adaptive lasso: each coefficient's price is one over the size of its first estimate."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

rng = np.random.default_rng(0)
X = np.linalg.qr(rng.normal(size=(100, 8)))[0]
y = X @ [3, -2, 0, 0, 1.5, 0, 0, 0] + 0.2 * rng.normal(size=100)
first, a = np.linalg.lstsq(X, y)[0], cp.Variable(8, name="a")

problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ a - y) / 2 + 0.5 * cp.norm1(cp.multiply(1 / first, a))))
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, a.value.round(3), sep="\n")

# With orthonormal columns, each first estimate just shrinks by its price.
assert np.allclose(a.value, np.sign(first) * np.maximum(np.abs(first) - 0.5 / np.abs(first), 0), atol=1e-5)
assert np.flatnonzero(a.value).tolist() == [0, 1, 4]
