"""Hostile data, and a model on them."""

import math

import cvxpy as cp
import numpy as np
from scipy import sparse

import novikov_opt as no

BUILT_IN, OWN, NOT_CONVEX = "built-in terms", "own terms", "not convex"
LAYOUTS = ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]
OWN_LOSS, OWN_PENALTY = no.CustomLoss(lambda m: cp.exp(-m)), no.CustomPenalty(cp.norm_inf)

# Each set of constraints, with the most by which a point breaks it.
LIMITS = {
    lambda a, b: [a >= 0]: lambda a, b: -a.min(),
    lambda a, b: [a >= -1, a <= 1]: lambda a, b: abs(a).max() - 1,
    lambda a, b: [b <= 100]: lambda a, b: b - 100,
    lambda a, b: [a >= 0, cp.sum(a) <= 1]: lambda a, b: max(-a.min(), a.sum() - 1),
    lambda a, b: [cp.sum(a) == 0]: lambda a, b: abs(a.sum()),
    lambda a, b: [a[1:] >= a[:-1]] if a.size > 1 else []: lambda a, b: max(-np.diff(a), default=0),
    lambda a, b: [cp.norm(a) <= 2]: lambda a, b: (a @ a).sqrt() - 2,
    lambda a, b: [a >= 1, cp.sum(a) <= 0.5]: lambda a, b: max(1 - a.min(), 2 * a.sum() - 1),
}


def hostile_data(rng):
    """Rows, labels and weights, with the names of what was done to them."""
    rows, columns = [(4, 1), (8, 2), (20, 3), (12, 40), (60, 6), (250, 10), (80, 80), (1500, 5)][
        rng.integers(8)
    ]
    y = np.arange(rows) % 2
    X = rng.normal(size=(rows, columns)) + rng.choice([0, 1, 5]) * np.outer(y, rng.normal(size=columns))
    weights, tags = None, [f"{rows}×{columns}"]

    def sometimes(tag, chance=0.15):
        return rng.random() < chance and not tags.append(tag)

    if sometimes("binary"):
        X = 1.0 * (X > 0.5)
    if sometimes("low rank"):
        X = X[:, : 1 + columns // 3] @ rng.integers(-2, 3, (1 + columns // 3, columns))
    if sometimes("repeated rows"):
        X[rows // 2 :], y[rows // 2 :] = X[: rows // 2], y[: rows // 2]
    if sometimes("conflicting rows"):
        X[1] = X[0]
    if sometimes("constant column"):
        X[:, 0] = rng.choice([0, 3])
    if sometimes("near-collinear", 0.1):
        X[:, -1] = X[:, 0] + 10.0 ** -rng.integers(4, 13) * (
            y if rng.random() < 0.5 else rng.normal(size=rows)
        )
    if sometimes("outlier", 0.1):
        X[-1] *= 10.0 ** rng.integers(3, 16)
    if sometimes("one in a class", 0.1):
        y = 1 * (np.arange(rows) == 1)
    if sometimes("offset"):
        X += 10.0 ** rng.integers(2, 9)
    if sometimes("scaled", 0.25):
        X *= 10.0 ** rng.integers(-8, 9)
    elif sometimes("mixed scales", 0.2):
        X *= 10.0 ** rng.integers(-8, 9, columns)
    if sometimes("weights", 0.25):
        weights = np.append([1, 1], rng.choice([0, 0, 0.01, 1, 3, 100], rows - 2))
    if sometimes("float32", 0.1):
        X = X.astype(np.float32)
    elif sometimes("integer", 0.1):
        X = X.round().clip(-1e18, 1e18).astype(np.int64)
    if sometimes(layout := str(rng.choice(LAYOUTS)), 0.2):
        X = rng.choice([sparse.coo_array, sparse.coo_matrix])(X).asformat(layout)
    elif sometimes("strided"):
        X = np.asfortranarray(np.repeat(X, 2, 0))[::2]
    elif sometimes("read-only"):
        X.flags.writeable = False
    return X, y, weights, tags


def some_model(rng, data):
    """A kind's name, its family, and a model of that kind."""
    C, intercept = 10.0 ** rng.choice([-4, -2, 0, 0, 0, 2, 4]), rng.random() < 0.8
    small, size = len(data) <= 250, data.X.shape[1]

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def svm(C=C, **terms):
        return no.SVM(data, C, intercept=intercept, **terms)

    def fusion(prior):
        return no.Fusion(data, C, prior, intercept=intercept)

    def nu_svm():
        most = 2 * min(data.weights[data.y == label].sum() for label in (0, 1)) / data.weights.sum()
        return no.NuSVM(data, most * pick(0.1, 0.5, 0.9, 1), pick(None, no.RBF()))

    def regression():
        scale = 10.0 ** pick(-4, 0, 0, 0, 4)
        targets = scale * (data.y + pick(0, 0.1, 1) * rng.normal(size=len(data)) + pick(0, 0, 1e4))
        loss = pick(no.EpsilonInsensitive(0.1 * scale), no.Quantile(0.9), no.Huber(scale), no.SquaredError())
        terms = pick({}, {}, {"kernel": no.RBF()}, {"penalty": no.L1()})
        return no.Regression(data.replace(y=targets), C, loss, intercept=intercept, **terms)

    weights = rng.choice([0, 0.1, 1, 1, 10], size)
    halves = [part for part in np.array_split(np.arange(size), 2) if len(part)]
    built_in = [
        ("linear", svm),
        ("linear", svm),
        ("linear dual", lambda: svm().dual()),
        ("hard margin", lambda: svm(math.inf)),
        ("smoothness", lambda: svm(penalty=no.Ridge() + pick(1, 1e4) * no.Smoothness(order=pick(1, 2)))),
        (
            "other losses",
            lambda: svm(
                loss=pick(no.SquaredHinge(), no.HuberHinge(), no.Pinball(), no.LeastSquares(), no.Logistic())
            ),
        ),
        ("absolute values", lambda: svm(penalty=no.L1() + pick(no.L1(), no.Ridge(), no.TotalVariation()))),
        (
            "weights, groups or no penalty",
            lambda: svm(penalty=pick(no.Ridge(weights), no.L1(weights), no.GroupLasso(halves), None)),
        ),
        ("radial kernel", lambda: svm(kernel=pick(no.RBF(), no.RBF(), no.Laplacian(), no.Potential()))),
        ("polynomial kernel", lambda: svm(kernel=no.Polynomial(2))),
        ("constraints", lambda: svm(constraints=pick(*LIMITS))),
        ("norm ball", lambda: fusion(no.NormBall(pick(1, 2)))),
        ("ν-SVM", nu_svm),
        ("one class", lambda: no.OneClassSVM(data, pick(0.05, 0.5, 1), pick(None, no.RBF(), no.RBF()))),
        ("regression", regression),
        ("regression", regression),
    ]
    kinds = [
        *((name, BUILT_IN, build) for name, build in built_in),
        ("a loss or a penalty", OWN, lambda: svm(**pick({"loss": OWN_LOSS}, {"penalty": OWN_PENALTY}))),
        ("selection", NOT_CONVEX, lambda: fusion(no.unit_free_prior(data, C, coupling=pick(0, 3)))),
        ("separation", NOT_CONVEX, lambda: no.Separation(data, intercept=intercept)),
        ("bisection", NOT_CONVEX, lambda: no.Bisection(data.X[:12] if small else data.X)),
    ]
    name, family, build = pick(*kinds)
    if name == "bisection" and not np.ptp(sparse.csr_array(data.X[:12]).toarray(), axis=0).any():
        name, family, build = kinds[0]  # equal points have no split, and are rightly refused
    return name, family, build()
