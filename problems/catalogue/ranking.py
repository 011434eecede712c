"""The ranking SVM: of each pair of rows, the better should score higher by a margin."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 5))
grades = X @ np.arange(5) + rng.normal(size=100)
pairs = rng.integers(100, size=(400, 2))
better, worse = pairs[grades[pairs[:, 0]] > grades[pairs[:, 1]]].T

f = no.Function(X, intercept=False)
problem = cp.Problem(
    cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - (f.scores[better] - f.scores[worse]))))
)
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# It is an SVM with no intercept on the pairs' differences, taken both ways round.
differences = X[better] - X[worse]
both_ways = no.Dataset(np.vstack([differences, -differences]), np.repeat([1, 0], len(better)))
assert np.isclose(
    solution.objective, no.solve(no.SVM(both_ways, C=0.5, intercept=False)).objective, rtol=1e-5
)
