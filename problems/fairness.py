"""An SVM whose mean score may differ only so much between two groups."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

rng = np.random.default_rng(0)
group = np.arange(400) % 2 == 1
X = rng.normal(size=(400, 3)) + np.outer(group, [1.5, 0, 0])  # the first feature stands in for the group
data = no.Dataset(X, X[:, 0] + X[:, 1] + rng.normal(size=400) > 0.75)
difference = X[group].mean(0) - X[~group].mean(0)

print("limit  difference  training error")
for limit in (10, 0.5, 0):
    solution = no.solve(no.SVM(data, constraints=lambda a, b, limit=limit: [cp.abs(difference @ a) <= limit]))
    print(f"{limit:5}  {abs(difference @ solution.coef):10.3f}  {solution.training_error:14.1%}")

# No difference at all is the plain SVM on rows with that direction projected out.
projected = X - np.outer(X @ difference, difference) / (difference @ difference)
assert np.isclose(solution.objective, no.solve(no.SVM(data.replace(X=projected))).objective, rtol=1e-5)
