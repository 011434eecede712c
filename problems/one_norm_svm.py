"""The 1-norm SVM keeps only the features that it needs."""

import numpy as np

import novikov_opt as no

# The first feature separates the classes by 4, the second by only 2, and the third not at all.
data = no.Dataset([[2, 1, 5], [2, 1, -5], [-2, -1, 5], [-2, -1, -5]], [1, 1, 0, 0])
model = no.SVM(data, C=10, penalty=no.L1())
solution = no.solve(model)
print(model, model.dual(), solution, f"a = {solution.coef}", sep="\n")

# A margin of 1 costs ½ through the first feature, and 1 through the second.
assert np.allclose(solution.coef, [0.5, 0, 0]) and np.count_nonzero(solution.coef) == 1
