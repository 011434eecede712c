"""A scorecard whose points may only rise from one level of a feature to the next."""

import cvxpy as cp
import numpy as np
from sklearn.isotonic import isotonic_regression

import novikov_opt as no

level, successes = np.repeat(np.arange(6), 20), np.array([2, 8, 6, 11, 17, 15])  # out of 20 at each level
data = no.Dataset(np.eye(6)[level], np.arange(120) % 20 < successes[level])

options = {"loss": no.SquaredHinge(), "penalty": None, "intercept": False}
free = no.solve(no.SVM(data, **options))
model = no.SVM(data, **options, constraints=lambda a, b: [cp.diff(a) >= 0])
monotone = no.solve(model)
print(
    model,
    monotone.certificate,
    f"free:     {free.coef.round(3)}",
    f"monotone: {monotone.coef.round(3)}",
    sep="\n",
)

# Under this loss a level's free score is its mean sign, so the monotone card is their isotonic regression.
assert np.diff(free.coef).min() < 0
assert np.allclose(monotone.coef, isotonic_regression(data.signs.reshape(6, 20).mean(1)), atol=1e-3)
