"""How nearly a point meets the optimality conditions of a problem with a user's own terms, in its conic form.

    minimise ½ xᵀPx + c·x + offset   subject to   b − Ax in a cone

Any z in the dual cone with Px + c + Aᵀz = 0 would bound the optimum from below. A solver meets that equation
only nearly, so this gives residuals and an estimate, and no bound.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from novikov_opt.numerics.arrays import Array, Matrix

if TYPE_CHECKING:
    from cvxpy import Problem
    from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConeDims


class Conic(NamedTuple):
    P: Matrix
    c: Array
    A: Matrix
    b: Array
    cones: ConeDims
    offset: float

    @staticmethod
    def of(problem: Problem) -> Conic:
        data, _, inverse = problem.get_problem_data("CLARABEL")
        size = len(data["c"])
        P = sparse.csr_array(data.get("P", (size, size)))
        return Conic(
            P, data["c"], sparse.csr_array(data["A"]), data["b"], data["dims"], inverse[-1]["offset"]
        )

    def takes(self, x: Array, z: Array) -> bool:
        """Whether these can be a primal and a dual point of it."""
        return (len(x), len(z)) == (len(self.c), len(self.b)) and bool(np.isfinite(np.append(x, z)).all())

    def estimate(self, x: Array, z: Array) -> tuple[float, dict[str, float]]:
        """The dual objective at z, and the residuals that keep it from being a bound."""
        P, c, A, b, cones, offset = self
        binding = np.isfinite(b)
        b, z = np.where(binding, b, 0), z * binding
        sizes = np.abs(P @ x) + np.abs(c) + _typical(A.T, z)
        residuals = {
            "dual_feasibility": _outside_dual(z, cones) / (np.abs(z).max(initial=0) or 1.0) + 0.0,
            "stationarity": float(np.max(np.abs(P @ x + c + z @ A) / np.maximum(sizes, 1e-300))),
        }
        return float(offset - x @ (P @ x) / 2 - b @ z), residuals


def _typical(M: Matrix, v: Array) -> Array:
    """The scale of each entry of Mv: the mean size of the entries of M that v uses, times the largest of v."""
    weights = np.abs(v) + 1e-100
    return abs(M) @ weights / np.maximum((M != 0) @ weights, 1e-300) * weights.max()


def _outside_dual(v: Array, cones: ConeDims) -> float:
    """How far v is outside the dual cone, in Clarabel's layout."""
    powers = [[alpha, 1 - alpha] for alpha in cones.p3d] + list(cones.pnd)
    sizes = [cones.zero, cones.nonneg, *cones.soc, *(k * (k + 1) // 2 for k in cones.psd), 3 * cones.exp]
    parts = iter(np.split(v, np.cumsum(sizes + [len(alphas) + 1 for alphas in powers])))
    next(parts)  # the multipliers of equalities are free
    excess = [-next(parts).min(initial=0)]
    excess += [np.linalg.norm((part := next(parts))[1:]) - part[0] for _ in cones.soc]
    for side in cones.psd:
        M = np.zeros((side, side))
        M[np.tril_indices(side)] = next(parts) / np.sqrt(2)
        excess.append(-np.linalg.eigvalsh(M + np.diag(M.diagonal() * (np.sqrt(2) - 1)))[0])
    r, s, t = next(parts).reshape(-1, 3).T  # turned so that they need s·exp(r/s) ≤ t
    r, s = r - s, -r
    positive_s, positive_t = np.maximum(s, 1e-300), np.maximum(t, 1e-300)
    excess.append(np.max([-s, -t, r - positive_s * (np.log(positive_t) - np.log(positive_s))], initial=0))
    for alphas in powers:
        *bases, last = next(parts)
        mean = np.prod((np.maximum(bases, 0) / np.array(alphas)) ** np.array(alphas))
        excess += [-min(bases), abs(last) - mean]
    return float(max(excess))
