"""A loss of your own needs only its CVXPY expression. This one is the exponential loss of boosting."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

data = no.Dataset([[1], [1], [1], [1], [-1], [-1], [-1], [-1]], [1, 1, 1, 0, 0, 0, 0, 1])
model = no.SVM(data, loss=no.CustomLoss(lambda m: cp.exp(-m), "exponential"), penalty=None)
solution = no.solve(model)
print(model, solution.certificate, f"a = {solution.coef[0]:.4f}", sep="\n")

# 6e⁻ᵃ + 2eᵃ is least at half the log-odds.
assert np.isclose(solution.coef[0], np.log(3) / 2, atol=1e-3)
