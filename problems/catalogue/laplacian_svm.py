"""The Laplacian SVM: two rows have labels, and the function must vary little between neighbours."""

import cvxpy as cp
import numpy as np
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import make_moons
from sklearn.neighbors import kneighbors_graph

import novikov_opt as no

X, y = make_moons(200, noise=0.05, random_state=0)
labelled, neighbours = [np.argmax(y == 0), np.argmax(y == 1)], kneighbors_graph(X, 6)
L = laplacian(neighbours.maximum(neighbours.T))

f = no.Function(X, no.RBF(4.0))
loss = cp.sum(cp.pos(1 - cp.multiply([-1, 1], f.scores[labelled])))
problem = cp.Problem(cp.Minimize(loss + 1e-3 * f.squared_norm + cp.quad_form(f.scores, cp.psd_wrap(L))))
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# Each moon is one part of the graph, so its one label reaches all its rows.
assert np.array_equal(solution.decision(f).decision_function(X) > 0, y == 1)
