"""A 1-norm SVM that may use only two features, as a mixed-integer program."""

from itertools import combinations

import cvxpy as cp
import numpy as np

import novikov_opt as no

data = no.generate.blobs(60, 6, distance=2)
f, used = no.Function(data.X), cp.Variable(6, boolean=True, name="used")
total = cp.norm1(f.coef) + cp.sum(cp.pos(1 - cp.multiply(data.signs, f.scores)))
problem = cp.Problem(cp.Minimize(total), [cp.abs(f.coef) <= 20 * used, cp.sum(used) <= 2])
solution = no.solve(problem, warn=False)  # no proof comes with a mixed-integer solver's answer
print(no.from_cvxpy(problem), solution, f"features {np.flatnonzero(used.value)}", sep="\n")

# Trying every pair does prove it.
pairs = (no.Dataset(data.X[:, pair], data.y) for pair in combinations(range(6), 2))
assert np.isclose(
    solution.objective, min(no.solve(no.SVM(pair, penalty=no.L1())).objective for pair in pairs), rtol=1e-4
)
