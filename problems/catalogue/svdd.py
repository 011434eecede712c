"""Support vector data description: the least ball, in a kernel's space, that holds most of the rows."""

import cvxpy as cp
import numpy as np

import novikov_opt as no

X, C = no.generate.blobs(200, 2).X, 0.05

# With the centre c and t = R² − ‖c‖², a row's squared distance is past R² by K(x, x) − 2c(x) − t.
centre, t = no.Function(X, no.RBF(0.5), intercept=False, name="c"), cp.Variable(name="t")
problem = cp.Problem(cp.Minimize(centre.squared_norm + t + C * cp.sum(cp.pos(1 - 2 * centre.scores - t))))
solution = no.solve(problem)
print(no.from_cvxpy(problem), solution, sep="\n")

# Where K(x, x) = 1, the centre is a multiple of the one-class SVM's function with ν = 1/(Cn).
one_class = no.solve(no.OneClassSVM(no.Dataset(X), 1 / (C * len(X)), no.RBF(0.5)))
assert np.allclose(centre.scores.value, C * (one_class.decision_function(X) + one_class.rho), atol=1e-3)
