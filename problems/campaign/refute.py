"""The search for a point that refutes a verdict. Objectives are written again here, and taken to 80 digits."""

import decimal
import math
from contextlib import suppress
from decimal import Decimal

import numpy as np
from draw import LIMITS, OWN_LOSS, OWN_PENALTY
from scipy import sparse

import novikov_opt as no

decimal.setcontext(decimal.Context(prec=80, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN))
INFINITY = Decimal("Infinity")


def exact(values):
    return np.vectorize(Decimal, otypes=[object])(np.asarray(values, float))


def exp(x):
    return (
        np.minimum(x, Decimal(10**15)).exp()
        if isinstance(x, Decimal)
        else np.array([exp(value) for value in x])
    )


def huber(r, width):
    width = Decimal(width)
    return np.where(abs(r) <= width, r * r / (2 * width), abs(r) - width / 2)


def loss_of(loss, v):
    """The loss of each margin, or of each residual."""
    short = np.maximum(0, 1 - v)
    formulas = {
        no.Hinge: lambda: short,
        no.SquaredHinge: lambda: short**2,
        no.HuberHinge: lambda: huber(short, loss.width),
        no.Pinball: lambda: np.maximum(1 - v, Decimal(loss.tau) * (v - 1)),
        no.LeastSquares: lambda: (1 - v) ** 2,
        no.Logistic: lambda: np.maximum(0, -v) + exact(np.log1p(np.exp(-abs(v).astype(float)))),
        no.EpsilonInsensitive: lambda: np.maximum(0, abs(v) - Decimal(loss.epsilon)),
        no.Quantile: lambda: np.maximum(Decimal(loss.tau) * v, (Decimal(loss.tau) - 1) * v),
        no.Huber: lambda: huber(v, loss.width),
        no.SquaredError: lambda: v**2,
    }
    return exp(-v) if loss is OWN_LOSS else formulas[type(loss)]()


def penalty_of(penalty, a):
    total = Decimal(0)
    for weight, term in penalty.terms if penalty else ():
        c = exact(np.ones(len(a)) if getattr(term, "weights", None) is None else term.weights)
        formulas = {
            no.Ridge: lambda c=c: c @ a**2 / 2,
            no.L1: lambda c=c: c @ abs(a),
            no.Smoothness: lambda term=term: Decimal((np.diff(a, term.order) ** 2).sum()) / 2,
            no.TotalVariation: lambda: abs(np.diff(a)).sum(),
            no.GroupLasso: lambda term=term: sum((a[group] ** 2).sum().sqrt() for group in term.groups),
        }
        total += Decimal(weight) * (abs(a).max() if term is OWN_PENALTY else formulas[type(term)]())
    return total


def scorer(kernel, X):
    """The map from coefficients to the scores and, with a kernel, ½‖f‖²."""
    if kernel is None:
        rows = exact(X)
        return lambda a: (rows @ a, None)
    if isinstance(plain := getattr(kernel, "kernel", kernel), no.Polynomial):  # of degree 2
        is_centred, gamma = plain is not kernel, Decimal(plain.gamma)
        rows = exact(np.vstack([X, kernel.centre]) if is_centred else X)
        K = (gamma * (rows @ rows.T) + 1) ** 2 if len(X) < 100 else None

        def polynomial(beta):
            beta = np.append(beta, -beta.sum()) if is_centred else beta
            if K is None:
                squares = ((rows @ ((rows.T * beta) @ rows)) * rows).sum(1)
                scores = gamma**2 * squares + 2 * gamma * (rows @ (beta @ rows)) + beta.sum()
            else:
                scores = K @ beta
            return scores[:-1] - scores[-1] if is_centred else scores, beta @ scores / 2

        return polynomial
    # A radial kernel's values are at most 1, and the platform's long double keeps enough of their digits.
    long, power = X.astype(np.longdouble), 1 if isinstance(kernel, no.Laplacian) else 2
    distances = sum(np.abs(column - column[:, None]) ** power for column in long.T)
    K = (
        1 / (1 + kernel.alpha * distances)
        if isinstance(kernel, no.Potential)
        else np.exp(-kernel.gamma * distances)
    )

    def radial(beta):
        scores = exact(K @ beta.astype(np.longdouble))
        return scores, beta @ scores / 2

    return radial


class Objective:
    """A model's objective at coefficients and an intercept. It is ∞ where a constraint is broken by over `slack`."""

    def __init__(self, model, X):
        self.model, self.live = model, model.data.weights > 0
        self.scores = scorer(getattr(model, "kernel", None), X)
        self.weights = exact(model.data.weights[self.live])

    def __call__(self, coef, intercept, rho=0.0, slack=0.0):
        model, a, b, w = self.model, exact(coef), Decimal(intercept), self.weights
        scores, norm = self.scores(a)
        scores = scores[self.live] + b
        if isinstance(model, no.Fusion):  # with its best relevances, the penalty is a squared norm
            q = Decimal(2 * model.prior.p) / Decimal(model.prior.p + 1)
            norm = (abs(a) ** q).sum() ** (2 / q) / 2
        if isinstance(model, no.Regression):
            v = exact(model.data.y[self.live]) - scores
        else:
            v = scores if isinstance(model, no.OneClassSVM) else exact(model.data.signs[self.live]) * scores
        if isinstance(model, no.Separation):
            length = (a @ a + b * b).sqrt()
            return -v.min() / length if length else INFINITY
        penalty = penalty_of(model.penalty, a) if norm is None else norm
        if isinstance(model, no.OneClassSVM | no.NuSVM):  # a model's νW is a float, and may be 16 ulps less
            mass = Decimal(abs(model.composite.cost[-1]))
            assert abs(mass / (Decimal(model.nu) * w.sum()) - 1) < 1e-14
        if isinstance(model, no.OneClassSVM):
            return penalty + mass * b + w @ np.maximum(0, -v)
        if isinstance(model, no.NuSVM):
            return penalty - mass * Decimal(rho) + w @ np.maximum(0, Decimal(rho) - v)
        rules = getattr(model, "constraints", None)
        if rules and LIMITS[rules](a, b) > Decimal(slack) * (1 + abs(a).sum() + abs(b)):
            return INFINITY
        if math.isinf(model.C):
            return penalty if v.min() >= 1 - Decimal(slack) else INFINITY
        return penalty + Decimal(model.C) * w @ loss_of(getattr(model, "loss", no.Hinge()), v)


def rivals(model, X, solution):
    """Points that owe nothing to the solve's own view of the data, and multiples of its answer."""
    data, has_kernel = model.data, getattr(model, "kernel", None)
    points = [
        (np.zeros(len(X) if has_kernel else X.shape[1]), b, 0.0)
        for b in ((0, 1, -1) if model.intercept else (0,))
    ]
    answers = [solution]
    if len(X) <= 250 and not model.no_cvxpy_form():
        answers.append(no.solve(model, "clarabel", 1e-3, time_limit=2, warn=False))
    found = [(s.coef, s.intercept, getattr(s, "rho", 0.0)) for s in answers if s.coef is not None]
    if not (has_kernel or isinstance(model, no.OneClassSVM)):
        with suppress(ValueError):  # leaving out the outliers may leave out a class
            found.append((*_whitened_plane(model, X, data), 0.0))
    for coef, b, rho in found:
        points += [(k * coef, k * b, k * rho) for k in (1, 1 - 1e-4, 1 + 1e-9, 1 + 1e-4, 2, 1e4)]
        points += [(np.maximum(coef, 0), b, rho)] if getattr(model, "constraints", None) else []
    return [point for point in points if np.isfinite(np.hstack(point)).all()]


def _whitened_plane(model, X, data):
    """The nearly unpenalised fit in coordinates in which no column is large, far off, or close to another."""
    middle = np.median(X, axis=0) * model.intercept
    typical = np.median(np.abs(X - middle), axis=0)
    scale = np.where(typical > 0, typical, np.abs(X - middle).max(0) + 1e-30)
    Z = (X - middle) / scale
    inside = np.abs(Z).max(1) < 1e4
    _, spread, axes = np.linalg.svd(Z[inside], full_matrices=False)
    T = axes[spread > 1e-14 * spread[0]].T / spread[spread > 1e-14 * spread[0]]
    plain = no.Dataset(Z[inside] @ T, data.y[inside], data.weights[inside])
    loss = getattr(model, "loss", no.Hinge())
    kind = no.Regression if isinstance(model, no.Regression) else no.SVM
    fit = no.solve(
        kind(plain, 1e6, loss=no.Hinge() if loss is OWN_LOSS else loss, intercept=model.intercept),
        warn=False,
        time_limit=2,
    )
    coef = T @ fit.coef / scale
    return coef, fit.intercept - middle @ coef


def best_split(points):
    """The greatest separability of a few points, straight from its definition."""
    points = points - np.median(points, axis=0)
    gaps = np.linalg.norm(points - points[:, None], axis=2)
    codes = np.arange(1, 2 ** (len(points) - 1))[:, None] >> np.arange(len(points)) & 1
    centres = [part @ points / part.sum(1, keepdims=True) for part in (codes, 1 - codes)]
    radii = [
        np.maximum((np.linalg.norm(points - centre[:, None], axis=2) * part).max(1), gaps[gaps > 0].min() / 2)
        for part, centre in zip((codes, 1 - codes), centres, strict=True)
    ]
    return (np.linalg.norm(centres[0] - centres[1], axis=1) / sum(radii)).max()


def refutation(model, solution):
    """What is false in a solution's certificate, or None if no point shows anything to be."""
    model, proof = getattr(model, "primal", model), solution.certificate
    if isinstance(model, no.Bisection):
        is_false = proof.upper < math.inf and best_split(model.points) > (1 + 1e-6) * proof.upper
        return "a split beats the upper bound" if is_false else None
    if solution.status == "unbounded":
        return "no model here is unbounded"
    if proof.basis == "stationarity":  # it claims no bound
        return None
    X = sparse.csr_array(model.data.X).toarray()
    objective = Objective(model, X)
    size = max(abs(solution.objective) if math.isfinite(solution.objective) else 0, proof.floor)
    if math.isfinite(proof.upper):  # the solution holds the certified point as nearly as floats can
        own = objective(solution.coef, solution.intercept, getattr(solution, "rho", 0.0), slack=1e-12)
        if own > proof.upper + 1e-9 * size:
            return f"the answer's objective is {own:.10g}, over the upper bound {proof.upper:.10g}"
    if proof.lower > -math.inf:
        least = min(objective(*point) for point in rivals(model, X, solution))
        if least < proof.lower - 1e-13 * size:
            return f"a point has the objective {least:.10g}, under the lower bound {proof.lower:.10g}"
    return None
