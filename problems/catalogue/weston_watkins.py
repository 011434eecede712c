"""Weston and Watkins' SVM for many classes: each wrong class that scores too high has a hinge of its own."""

import cvxpy as cp
import numpy as np

import novikov_opt as no


def weston_watkins(X, y, C):
    own = np.eye(y.max() + 1)[y]
    W, b = cp.Variable((X.shape[1], own.shape[1]), name="W"), cp.Variable((1, own.shape[1]), name="b")
    scores = X @ W + b
    right = cp.sum(cp.multiply(own, scores), axis=1, keepdims=True)
    loss = cp.sum(cp.multiply(1 - own, cp.pos(1 + scores - right)))
    return cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + C * loss))


data = no.generate.blobs(150, 4, distance=2)
solution = no.solve(problem := weston_watkins(data.X, data.y + (data.X[:, 3] > 1) * (2 - data.y), 1))
print(no.from_cvxpy(problem), solution, sep="\n")

# With two classes it is half the plain SVM at twice the C.
two = no.solve(weston_watkins(data.X, data.y, 1))
assert np.isclose(two.objective, no.solve(no.SVM(data, C=2)).objective / 2, rtol=1e-5)
