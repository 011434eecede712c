"""A standard suite of linear SVMs, each hard in one named way. It is seeded, and needs no download.

    python problems/suite.py --solvers mine.py,admm --store study.db --latex table.tex --figures figures

It takes the options of `novikov-opt compare`. Each problem comes with an intercept and without one.
"""

import sys

import numpy as np

import novikov_opt as no


def svm(intercept, rows=200, features=10, C=1.0, positives=0.5, change=lambda X, rng: X):
    """Two overlapping normal clouds, whose rows are about 1 long."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) < positives * rows
    X = (rng.normal(size=(rows, features)) + np.where(y, 1, -1)[:, None] / features**0.5) / features**0.5
    return no.SVM(no.Dataset(change(X, rng), y), C, intercept=intercept)


def stretched(ratio):
    """The columns' spreads differ by this ratio, which ruins the condition number."""
    return lambda X, rng: X * np.geomspace(1, ratio, X.shape[1])


def flattened(rank):
    """The rows lie in a subspace, so the Gram matrix is singular."""
    return lambda X, rng: X[:, :rank] @ rng.normal(size=(rank, X.shape[1])) / rank**0.5


def rounded(step):
    """The values lie on a grid, so that many rows are equal or lie on the margin, and the dual has many optima."""
    return lambda X, rng: step * np.round(X / step)


HARDNESS = {
    "plain": {},
    "scale 1e2": {"change": stretched(1e2)},
    "scale 1e4": {"change": stretched(1e4)},
    "rank 10 of 40": {"features": 40, "change": flattened(10)},
    "rank 2 of 40": {"features": 40, "change": flattened(2)},
    "ties, fine grid": {"features": 4, "change": rounded(0.5)},
    "ties, coarse grid": {"features": 4, "change": rounded(1)},
    # The intercept is far from zero, and few rows of the common class matter.
    "imbalance 1:9": {"rows": 400, "positives": 0.1},
    "imbalance 1:49": {"rows": 400, "positives": 0.02},
    # The problem is nearly a linear program, with little curvature to help.
    "large C 1e2": {"C": 1e2},
    "large C 1e4": {"C": 1e4},
    # More features than rows: the classes separate, and most rows are on the margin.
    "width 200": {"rows": 100, "features": 200},
    "width 1000": {"rows": 100, "features": 1000},
}
models = {
    name + ending: svm(intercept, **settings)
    for ending, intercept in (("", True), (", no b", False))
    for name, settings in HARDNESS.items()
}

if __name__ == "__main__":
    from novikov_opt.cli import main

    # `--toy` runs one solver once, to see that it all works.
    words = ["--solvers", "auto", "--repeats", "1"] if sys.argv[1:] == ["--toy"] else sys.argv[1:]
    sys.exit(main(["compare", __file__, "--tol", "1e-3", "--max-steps", "20000", *words]))
