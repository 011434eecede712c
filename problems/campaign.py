"""A seeded campaign of hostile inputs across all the models. It fails on any fault.

A fault is a crash, a changed input, a solve that outlasts its limit, or a certificate that exact rational
arithmetic contradicts. A convex problem that ends uncertified, and says why, is only counted.
"""

import argparse
import math
import warnings
from collections import Counter
from fractions import Fraction
from time import perf_counter

import numpy as np
from scipy import sparse

import novikov_opt as no

LIMIT = 20  # seconds for one solve
LAYOUTS = ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]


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
        X = X.round().astype(np.int64)
    if sometimes(layout := str(rng.choice(LAYOUTS)), 0.2):
        X = rng.choice([sparse.coo_array, sparse.coo_matrix])(X).asformat(layout)
    elif sometimes("strided"):
        X = np.asfortranarray(np.repeat(X, 2, 0))[::2]
    elif sometimes("read-only"):
        X.flags.writeable = False
    return X, y, weights, tags


def some_model(rng, data):
    """A kind's name, whether it is convex, and a model of that kind."""
    C, intercept = 10.0 ** rng.choice([-4, -2, 0, 0, 0, 2, 4]), rng.random() < 0.8
    small = len(data) <= 250

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def svm(C=C, **terms):
        return no.SVM(data, C, intercept=intercept, **terms)

    def fusion(prior):
        return no.Fusion(data, C, prior, intercept=intercept)

    kinds = [
        ("linear", True, svm),
        ("linear", True, svm),
        ("linear dual", True, lambda: svm().dual()),
        ("hard margin", True, lambda: svm(math.inf)),
        (
            "smoothness",
            True,
            lambda: svm(penalty=no.Ridge() + pick(1, 1e4) * no.Smoothness(order=pick(1, 2))),
        ),
        ("other losses", True, lambda: svm(loss=pick(no.SquaredHinge(), no.HuberHinge(), no.Pinball()))),
        (
            "absolute values",
            True,
            lambda: svm(penalty=no.L1() + pick(no.L1(), no.Ridge(), no.TotalVariation())),
        ),
        ("radial kernel", True, lambda: svm(kernel=pick(no.RBF(), no.RBF(), no.Laplacian(), no.Potential()))),
        ("polynomial kernel", True, lambda: svm(kernel=no.Polynomial(2))),
        ("cones", True, lambda: svm(**pick({"loss": no.Logistic()}, {"constraints": lambda a, b: [a >= 0]}))),
        ("norm ball", True, lambda: fusion(no.NormBall(pick(1, 2)))),
        ("selection", False, lambda: fusion(no.unit_free_prior(data, C, coupling=pick(0, 3)))),
        ("separation", False, lambda: no.Separation(data, intercept=intercept)),
        ("bisection", False, lambda: no.Bisection(data.X[:14] if small else data.X)),
    ]
    name, convex, build = pick(*kinds)
    if name == "bisection" and not np.ptp(sparse.csr_array(data.X[:14]).toarray(), axis=0).any():
        name, convex, build = kinds[0]  # equal points have no split, and are rightly refused
    return name, convex, build()


def rational(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def exact_bounds(model, solution):
    """The bounds that the solution's own point proves, in rational arithmetic; None where that is not done."""
    model = getattr(model, "primal", model)
    data = getattr(model, "data", None)
    if data is None or np.prod(data.X.shape) > 500 or solution.coef is None or solution.multipliers is None:
        return None
    live = data.weights > 0
    X, g = rational(sparse.csr_array(data.X).toarray())[live], rational(data.signs)[live]
    a, b, multipliers = (
        rational(solution.coef),
        Fraction(solution.intercept),
        rational(solution.multipliers)[live],
    )
    if isinstance(model, no.Separation):
        V = g[:, None] * np.column_stack([np.full(len(g), Fraction(model.intercept)), X])
        direction, mean = np.append(b, a), multipliers @ V / multipliers.sum()
        lower = solution.certificate.lower if solution.certificate.lower >= 0 else -math.sqrt(mean @ mean)
        return lower, -(V @ direction).min() / math.sqrt(direction @ direction)
    if (
        not isinstance(model, no.SVM)
        or model.needs_conic
        or model.loss not in (no.Hinge(), no.SquaredHinge())
    ):
        return None

    costs = None if model.hard else Fraction(model.C) * rational(data.weights)[live]
    if costs is not None and model.loss == no.Hinge():
        multipliers = np.minimum(multipliers, costs)
    if model.intercept and multipliers.any():
        sides = [multipliers[g == sign].sum() for sign in (1, -1)]
        multipliers = multipliers * min(sides) / np.where(g == 1, *(side or 1 for side in sides))
    u = (g * multipliers) @ X
    if isinstance(kernel := getattr(model.kernel, "kernel", model.kernel), no.Polynomial):
        K, a = (Fraction(kernel.gamma) * (X @ X.T) + 1) ** 2, a[live]
        if kernel is not model.kernel:  # it is centred
            m = rational(model.kernel.centre)
            edge, corner = ((Fraction(kernel.gamma) * (rows @ m) + 1) ** 2 for rows in (X, m))
            K = K - edge - edge[:, None] + corner
        scores, penalty, conjugate = K @ a, a @ K @ a / 2, (g * multipliers) @ K @ (g * multipliers) / 2
    elif model.kernel is None and model.penalty == no.Ridge():
        scores, penalty, conjugate = X @ a, a @ a / 2, u @ u / 2
    elif model.penalty == no.L1() + no.L1():
        scores, penalty, conjugate = X @ a, 2 * abs(a).sum(), 0
        multipliers = multipliers / max(1, abs(u).max() / 2)
    else:
        return None
    slacks, lower = np.maximum(0, 1 - g * (scores + b)), multipliers.sum() - conjugate
    if costs is None:
        return lower, penalty if slacks.max() <= 0 else math.inf
    if model.loss == no.SquaredHinge():
        slacks, lower = slacks**2, lower - (multipliers**2 / costs).sum() / 4
    return lower, penalty + costs @ slacks


def trial(seed):
    """One problem's kind, whether it is convex, its outcome, and a description."""
    rng = np.random.default_rng(seed)
    X, y, weights, tags = hostile_data(rng)
    before = [None if given is None else given.copy() for given in (X, y, weights)]
    name, convex, model = some_model(rng, no.Dataset(X, y, weights))
    began = perf_counter()
    solution = no.solve(model, time_limit=LIMIT if convex else 2, warn=False, progress=False)
    seconds, proof = perf_counter() - began, solution.certificate
    outcome = "certified" if solution.status.settled else "uncertified"
    if any(np.sum(old != new) for old, new in zip(before, (X, y, weights), strict=True)):
        outcome = "FAULT: input changed"
    if seconds > 2 * LIMIT or not solution.reason or math.isnan(proof.gap):
        outcome = "FAULT: late, or no reason"
    if (exact := exact_bounds(model, solution)) is not None:
        lower, upper = map(float, exact)
        size = max(abs(lower), abs(upper), proof.floor)
        false = solution.status == "optimal" and not upper - lower <= 1.01 * proof.tol * size
        outcome = (
            "FAULT: false certificate"
            if false or upper > proof.upper + 1e-8 * size
            else f"{outcome}, checked exactly"
        )
    about = f"C = {getattr(getattr(model, 'primal', model), 'C', 0):g}, {', '.join(tags)}"
    return (
        name,
        convex,
        outcome,
        f"seed {seed}, {name}, {about}: gap {proof.error:.0e} in {seconds:.1f} s, {solution.reason}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--toy", action="store_true", help="a quick slice")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sparse.SparseEfficiencyWarning)

    totals, certified, checked, faults = Counter(), Counter(), Counter(), 0
    for seed in range(options.first, options.first + (150 if options.toy else options.count)):
        try:
            name, convex, outcome, about = trial(seed)
        except Exception as error:
            name, convex, outcome, about = "crashed", False, "FAULT: crash", f"seed {seed}: {error!r}"
        for key in (name, "**all convex**") if convex else (f"{name} (not convex)",):
            totals[key] += 1
            certified[key] += outcome.startswith("certified")
            checked[key] += outcome.endswith("exactly")
        faults += outcome.startswith("FAULT")
        if outcome.startswith("FAULT") or (convex and outcome.startswith("uncertified")):
            print(f"{outcome.split(',')[0]}: {about}", flush=True)
    print("\n| Model | Problems | Certified | Checked exactly |\n|---|--:|--:|--:|")
    for key in sorted(totals, key=lambda key: ("not" in key, "*" in key, key)):
        print(f"| {key} | {totals[key]} | {certified[key] / totals[key]:.1%} | {checked[key]} |")
    print(f"\nFaults: {faults}")
    raise SystemExit(bool(faults))


if __name__ == "__main__":
    main()
