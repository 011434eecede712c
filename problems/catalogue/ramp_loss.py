"""The ramp loss, a hinge that stops rising at the margin −1. Each round solves a convex bound on it."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

clean = no.generate.separable(100, 2, margin=0.5)
flipped = np.argsort(-no.solve(no.SVM(clean)).margins)[:4]  # four labels, each deep in its class
signs = np.where(np.isin(np.arange(100), flipped), -clean.signs, clean.signs)

f, given_up = no.Function(clean.X), cp.Parameter(100, value=np.zeros(100))
margins = cp.multiply(signs, f.scores)
problem = cp.Problem(cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - margins)) + given_up @ (1 + margins)))
solution = no.solve(problem)
while np.any(given_up.value != (margins.value < -1)):
    given_up.value = 1.0 * (margins.value < -1)
    solution = no.solve(problem, start=solution)
print(no.from_cvxpy(problem), solution, sep="\n")

# It gives up just the flipped rows, at a loss of 2 each, and is the SVM of the others.
others = no.solve(no.SVM(clean.take(np.delete(np.arange(100), flipped))))
assert set(np.flatnonzero(given_up.value)) == set(flipped)
assert np.isclose(solution.objective, others.objective + 2 * len(flipped), rtol=1e-5)
