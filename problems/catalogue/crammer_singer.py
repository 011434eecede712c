"""Crammer and Singer's SVM for many classes: only the worst wrong class counts."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_iris
from sklearn.svm import LinearSVC

import novikov_opt as no

X, y = load_iris(return_X_y=True)
own, W = np.eye(3)[y], cp.Variable((4, 3), name="W")
scores = X @ W
right = cp.sum(cp.multiply(own, scores), axis=1, keepdims=True)
problem = cp.Problem(cp.Minimize(cp.sum_squares(W) / 2 + cp.sum(cp.max(1 - own + scores - right, axis=1))))
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# LIBLINEAR solves the same problem.
peer = LinearSVC(
    multi_class="crammer_singer", fit_intercept=False, tol=1e-8, max_iter=10**6, random_state=0
).fit(X, y)
assert np.allclose(W.value.T, peer.coef_, atol=5e-3)
