"""Bounds for a model with constraints or a user's own terms, from its conic form.

    minimise ½ xᵀPx + c·x + offset   subject to   b − Ax in a cone

Any z in the dual cone with Px + c + Aᵀz = 0 bounds the optimum from below. A solver meets those
conditions only nearly, so the bound holds up to the residuals that are reported with it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import NO_LOWER, Candidate, Witness, vector
from novikov_opt.numerics.arrays import Array, Matrix

FEASIBLE = 1e-6  # a point that breaks a constraint by more gives no upper bound
RAY = 1e-7


class Conic(NamedTuple):
    P: Matrix
    c: Array
    A: Matrix
    b: Array
    cones: Any
    offset: float

    @staticmethod
    def of(problem: Any) -> "Conic":
        data, _, inverse = problem.get_problem_data("CLARABEL")
        size = len(data["c"])
        P = sparse.csr_array(data.get("P", (size, size)))
        return Conic(
            P, data["c"], sparse.csr_array(data["A"]), data["b"], data["dims"], inverse[-1]["offset"]
        )


def assess(form: Conic, candidate: Candidate) -> tuple[Witness, Witness | None]:
    """The lower bound from the conic vectors, and the upper bound −∞ if they are a ray of descent."""
    P, c, A, b, cones, offset = form
    if [len(part) for part in candidate.conic] != [len(c), len(b)]:  # they belong to another model
        return NO_LOWER, None
    x, z = vector(candidate.conic[0], len(c), "conic x"), vector(candidate.conic[1], len(b), "conic z")
    if x is None or z is None:
        return NO_LOWER, None
    binding = np.isfinite(b)
    b, z = np.where(binding, b, 0), z * binding
    outside, pull = _outside(z, cones, dual=True) / (np.abs(z).max() or 1.0), _typical(A.T, z)

    proof = {"dual_feasibility": max(outside, _relative(z @ A, pull))}
    if b @ z < -FEASIBLE * np.abs(b) @ np.abs(z) and proof["dual_feasibility"] <= RAY:
        return Witness(np.inf, Candidate(conic=(x, z)), proof, basis="residual"), None
    push, flat = _typical(A, x) + 1e-300, cones.zero + cones.nonneg
    push[flat:] = push[flat:].max(initial=0)  # a curved cone must be scaled whole
    escape = _outside(-(A @ x) * binding / push, cones, dual=False)
    proof = {"primal_feasibility": max(escape, _relative(P @ x, _typical(P, x)))}
    if c @ x < -FEASIBLE * np.abs(c) @ np.abs(x) and proof["primal_feasibility"] <= RAY:
        return NO_LOWER, Witness(-np.inf, Candidate(conic=(x, z)), proof, basis="residual")

    left = P @ x + c + z @ A
    residuals = {
        "dual_feasibility": outside,
        "stationarity": _relative(left, np.abs(P @ x) + np.abs(c) + pull),
    }
    if max(residuals.values()) > 1e-6:
        return NO_LOWER, None
    # The residual moves the bound by left·x at the optimum, so allow for that at the solver's x.
    value = offset - x @ (P @ x) / 2 - b @ z - np.abs(left) @ np.abs(x)
    point = Candidate(multipliers=candidate.multipliers, conic=(x, z), details=candidate.details)
    return Witness(float(value), point, residuals, basis="residual"), None


def _typical(M: Matrix, v: Array) -> Array:
    """The scale of each entry of Mv: the mean size of the entries of M that v uses, times the largest of v."""
    weights = np.abs(v) + 1e-100
    return abs(M) @ weights / np.maximum((M != 0) @ weights, 1e-300) * weights.max()


def _relative(values: Array, sizes: Array) -> float:
    return float(np.max(np.abs(values) / np.maximum(sizes, 1e-300)))


def _outside(v: Array, cones: Any, *, dual: bool) -> float:
    """How far v is outside the cone or its dual, in Clarabel's layout."""
    powers = [[alpha, 1 - alpha] for alpha in cones.p3d] + list(cones.pnd)
    sizes = [cones.zero, cones.nonneg, *cones.soc, *(k * (k + 1) // 2 for k in cones.psd), 3 * cones.exp]
    parts = iter(np.split(v, np.cumsum(sizes + [len(alphas) + 1 for alphas in powers])))
    equal, signed = next(parts), next(parts)
    excess = [0.0 if dual else np.abs(equal).max(initial=0), -signed.min(initial=0)]
    excess += [np.linalg.norm((part := next(parts))[1:]) - part[0] for _ in cones.soc]
    for side in cones.psd:
        M = np.zeros((side, side))
        M[np.tril_indices(side)] = next(parts) / np.sqrt(2)
        excess.append(-np.linalg.eigvalsh(M + np.diag(M.diagonal() * (np.sqrt(2) - 1)))[0])
    r, s, t = next(parts).reshape(-1, 3).T  # s·exp(r/s) ≤ t
    if dual:
        r, s = r - s, -r
    positive_s, positive_t = np.maximum(s, 1e-300), np.maximum(t, 1e-300)
    excess.append(np.max([-s, -t, r - positive_s * (np.log(positive_t) - np.log(positive_s))], initial=0))
    for alphas in powers:
        *bases, last = next(parts)
        mean = np.prod((np.maximum(bases, 0) / (np.array(alphas) if dual else 1)) ** np.array(alphas))
        excess += [-min(bases), abs(last) - mean]
    return float(max(excess))


def checked_constraints(constraints: Callable[[Any, Any], Any], a: Any, b: Any) -> list[Any]:
    """The user's constraints on a and b, each refused by its number unless it is convex."""
    import cvxpy as cp

    if not callable(constraints):
        raise TypeError("constraints is a function of a and b, such as lambda a, b: [a >= 0]")
    given = constraints(a, b)
    rules = list(given) if isinstance(given, list | tuple) else [given]
    for number, rule in enumerate(rules):
        if not isinstance(rule, cp.Constraint):
            raise TypeError(f"constraint {number} is no CVXPY constraint, but {type(rule).__name__}")
        if not rule.is_dcp():
            raise ValueError(f"constraint {number} is not convex by CVXPY's rules: {rule}")
        if {variable.id for variable in rule.variables()} - {own.id for own in (a, *b.variables())}:
            raise ValueError(f"constraint {number} may use no variables but a and b")
        if rule.parameters():
            raise ValueError(
                f"constraint {number} holds a Parameter, but a model is fixed; use `path` to vary it"
            )
    return rules


def violation(constraints: Callable[[Any, Any], Any], point: Candidate, data: Dataset) -> float:
    """The most by which a point breaks a constraint.

    Each entry is measured against its own two sides, and against how far they move when the coefficients
    move the scores by about 1.
    """
    import cvxpy as cp

    a, b = cp.Variable(len(point.coef), value=point.coef), cp.Variable(value=point.intercept)
    rules, rng = checked_constraints(constraints, a, b), np.random.default_rng(0)

    plain = cp.constraints.Inequality | cp.constraints.Equality

    def sizes() -> list[Any]:
        sides = [[np.nan_to_num(np.abs(side.value), posinf=0) for side in rule.args] for rule in rules]
        return [
            sum(own) if isinstance(rule, plain) else max(map(np.max, own))
            for rule, own in zip(rules, sides, strict=True)
        ]

    with np.errstate(all="ignore"):
        broken, scales = [rule.residual for rule in rules], sizes()
        for _ in range(3):
            a.value = point.coef + rng.normal(size=a.size) / np.maximum(data.high - data.low, 1)
            b.value = (point.intercept or 0.0) + rng.normal()
            scales = list(map(np.maximum, scales, sizes()))
        worst = [np.max(np.abs(part) / (scale + 1e-300)) for part, scale in zip(broken, scales, strict=True)]
    return float(np.nan_to_num(worst, nan=np.inf).max(initial=0))
