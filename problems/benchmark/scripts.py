"""CVXPY problems as people write them, each on up to 3,000 rows of the digits or on the spectra."""

from functools import partial

import cvxpy as cp
import numpy as np

import novikov_opt as no

ROWS, KERNEL_ROWS = 3000, 1500


def hinge(X, y, loss=lambda m: cp.pos(1 - m), penalty=lambda a: 0.01 * cp.sum_squares(a), rules=lambda a: []):
    a, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum(loss(cp.multiply(y, X @ a + b))) / len(y) + penalty(a)), rules(a))


def slacks(X, y):
    a, b, slack = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(y))
    rules = [cp.multiply(y, X @ a + b) >= 1 - slack, slack >= 0]
    return cp.Problem(cp.Minimize(cp.sum_squares(a) / 2 + cp.sum(slack)), rules)


def regression(X, loss, penalty):
    a, b = cp.Variable(X.shape[1] - 1), cp.Variable()
    return cp.Problem(cp.Minimize(loss(X[:, 1:] @ a + b - X[:, 0]) + penalty(a)))


def classes(X, labels, worst_only):
    own = np.eye(labels.max() + 1)[labels]
    W = cp.Variable((X.shape[1], own.shape[1]))
    excess = 1 - own + X @ W - cp.sum(cp.multiply(own, X @ W), axis=1, keepdims=True)
    return cp.Problem(
        cp.Minimize(cp.sum_squares(W) / 2 + cp.sum(cp.max(excess, axis=1) if worst_only else cp.pos(excess)))
    )


def nu(X, y):
    f, rho = no.Function(X, no.RBF()), cp.Variable()
    return cp.Problem(
        cp.Minimize(f.squared_norm / 2 - 0.3 * len(y) * rho + cp.sum(cp.pos(rho - cp.multiply(y, f.scores))))
    )


def fairness(X, y):
    f, trait = no.Function(X, no.RBF()), X[:, X.std(0).argmax()]
    group = trait > trait.mean()
    fair = cp.abs(cp.mean(f.scores[group]) - cp.mean(f.scores[~group])) <= 0.01
    return cp.Problem(cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(y, f.scores)))), [fair])


def problems(sets):
    """Each problem's name, and the function that builds it."""
    (X, labels), (spectra, kind) = sets.digits(), sets.spectra()
    X, labels, signs = X[:ROWS], labels[:ROWS].astype(int), np.where(kind == kind.max(), 1.0, -1.0)
    y, groups = np.where(labels < 5, 1.0, -1.0), np.array_split(np.arange(X.shape[1]), X.shape[1] // 4)
    yield "hinge", partial(hinge, X, y)
    yield "hinge, by slack variables", partial(slacks, X, y)
    yield "hinge, L1", partial(hinge, X, y, penalty=lambda a: 0.002 * cp.norm1(a))
    yield "hinge, a ≥ 0", partial(hinge, X, y, rules=lambda a: [a >= 0])
    yield "hinge, groups", partial(hinge, X, y, penalty=lambda a: 0.005 * sum(cp.norm(a[g]) for g in groups))
    yield "logistic, L1", partial(hinge, X, y, lambda m: cp.logistic(-m), lambda a: 0.002 * cp.norm1(a))
    yield (
        "squared hinge, fused",
        partial(
            hinge, spectra, signs, lambda m: cp.pos(1 - m) ** 2, lambda a: 0.01 * (cp.norm1(a) + cp.tv(a))
        ),
    )
    yield "lasso", partial(regression, spectra, cp.sum_squares, lambda a: 20 * cp.norm1(a))
    yield "Huber regression", partial(regression, spectra, lambda r: cp.sum(cp.huber(r, 0.5)), cp.sum_squares)
    yield (
        "quantile regression",
        partial(regression, spectra, lambda r: cp.sum(cp.maximum(0.8 * r, -0.2 * r)), cp.sum_squares),
    )
    few = X[:, np.argsort(-X.std(0), kind="stable")[:30]], labels % 4
    yield "Weston–Watkins, 4 classes", partial(classes, *few, False)
    yield "Crammer–Singer, 4 classes", partial(classes, *few, True)
    yield "RBF ν-SVM", partial(nu, X[:KERNEL_ROWS], y[:KERNEL_ROWS])
    yield "RBF, fairness limit", partial(fairness, X[:KERNEL_ROWS], y[:KERNEL_ROWS])
