"""The fewest misclassified points, as a mixed-integer program. It gives the m in Demyanov's bound."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

clean = no.generate.separable(40, 2, margin=0.7)
flipped = np.argsort(-np.abs(no.solve(no.SVM(clean)).margins))[:3]  # three labels, each deep in its class
model = no.Separation(clean.replace(y=np.where(np.isin(np.arange(40), flipped), 1 - clean.y, clean.y)))

# Among planes with coefficients up to 100, a point is either given up or has a margin of 1.
V = model.points()
direction, given_up = cp.Variable(V.shape[1]), cp.Variable(len(V), boolean=True)
rules = [V @ direction >= 1 - cp.multiply(1 + 100 * np.abs(V).sum(1), given_up), cp.abs(direction) <= 100]
cp.Problem(cp.Minimize(cp.sum(given_up)), rules).solve("HIGHS")
removed = np.flatnonzero(given_up.value > 0.5)

corrections = no.solve(model, "demyanov", warn=False).details["corrections"]
bound = no.theorems.demyanov_bound(model, removed)
print(
    f"m = {len(removed)}, rows {removed}; Demyanov's pass made {corrections} corrections, and k₂ = {bound:.0f}"
)

assert set(removed) == set(flipped) and corrections <= bound
