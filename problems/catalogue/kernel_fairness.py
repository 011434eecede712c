"""A kernel SVM whose mean score may differ only so much between two groups."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

rng = np.random.default_rng(0)
group = np.arange(300) % 2 == 1
X = rng.normal(size=(300, 3)) + np.outer(group, [1.5, 0, 0])
signs = np.sign(X[:, 0] + X[:, 1] ** 2 + rng.normal(size=300) - 1.75)

f, limit = no.Function(X, no.RBF()), cp.Parameter(value=0.1)
fair = cp.abs(cp.mean(f.scores[group]) - cp.mean(f.scores[~group])) <= limit
problem = cp.Problem(
    cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(signs, f.scores)))), [fair]
)
solution, price = no.solve(problem), fair.dual_value
print(no.from_cvxpy(problem), solution, f"the limit's price is {price:.2f}", sep="\n")

# The multiplier is the rate at which the optimum falls as the limit grows.
less, more = no.path(problem, [0.098, 0.102], tol=1e-8).objective
assert np.isclose((less - more) / 0.004, price, rtol=0.02)
