"""Bennett and Mangasarian's linear program: the sum of each class's mean hinge loss, with no penalty."""

import numpy as np

import novikov_opt as no

X, y = np.array([[0], [2], [1], [3], [4]]), np.array([0, 0, 1, 1, 1])
model = no.SVM(no.Dataset(X, y, weights=1 / np.bincount(y)[y]), penalty=None)
solution = no.solve(model)
print(model, solution, sep="\n")

# With margins of 1 at x = 0 and x = 3, f = ⅔x − 1. It loses 4/3 at x = 2 and at x = 1: ½·4/3 + ⅓·4/3.
# Moving the first margin to x = 2 gives f = 2x − 5, whose only loss is 4 at x = 1, and which costs more.
assert np.isclose(solution.objective, 10 / 9)
