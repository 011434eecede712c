"""A Neyman–Pearson SVM under a kernel: the least loss on one class, with a limit on that of the other."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

data, limit = no.generate.rings(100, noise=0.4), 0.1
f, positive = no.Function(data.X, no.RBF(0.5)), data.signs > 0
alarms = cp.mean(cp.pos(1 + f.scores[~positive])) <= limit
problem = cp.Problem(cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - f.scores[positive]))), [alarms])
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# The hinge bounds the share of false alarms, and the multiplier is the class weight that has the same effect.
assert np.mean(f.scores.value[~positive] > 0) <= limit
weights = np.where(positive, 1, alarms.dual_value / np.sum(~positive))
weighted = no.solve(no.SVM(data.replace(weights=weights), kernel=no.RBF(0.5)))
assert np.isclose(solution.objective, weighted.objective - limit * alarms.dual_value, rtol=1e-4)
