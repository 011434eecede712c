"""A constraint's multiplier is the rate at which the optimum falls as the constraint is eased."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

data = no.generate.blobs(100, 4)


def within(budget):
    model = no.SVM(data, loss=no.SquaredHinge(), constraints=lambda a, b: [cp.norm1(a) <= budget])
    return no.solve(model, tol=1e-8)


price = float(within(0.5).constraint_multipliers[0])
slope = (within(0.499).objective - within(0.501).objective) / 0.002
print(f"multiplier {price:.4f}, measured rate {slope:.4f}")

assert np.isclose(price, slope, rtol=1e-3)
