"""SVM+: the slacks are a function of privileged features, which are known only in training."""

import cvxpy as cp
import numpy as np

import novikov_opt as no


def svm_plus(data, privileged, kernel, price):
    f, slack = no.Function(data.X, no.RBF()), no.Function(privileged, kernel, name="s")
    total = f.squared_norm / 2 + price * slack.squared_norm / 2 + cp.sum(slack.scores)
    return cp.Problem(
        cp.Minimize(total), [cp.multiply(data.signs, f.scores) >= 1 - slack.scores, slack.scores >= 0]
    )


data = no.generate.rings(100, noise=0.4)
solution = no.solve(
    problem := svm_plus(data, np.linalg.norm(data.X, axis=1, keepdims=True) + data.X / 3, no.RBF(5.0), 0.1)
)
print(no.from_cvxpy(problem), solution, sep="\n")

# If the slacks can be anything for next to nothing, it is the plain SVM.
free = no.solve(svm_plus(data, np.arange(100)[:, None], no.RBF(100.0), 1e-5))
assert np.isclose(free.objective, no.solve(no.SVM(data, kernel=no.RBF())).objective, rtol=1e-4)
