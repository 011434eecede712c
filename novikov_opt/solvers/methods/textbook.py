"""Three first-order methods for the SVM, as their papers give them. They are baselines, and patterns for your own.

With vⱼ = gⱼxⱼ and the prices cⱼ = Cwⱼ, each solves: minimise ½‖a‖² + Σⱼ cⱼ max(0, 1 − vⱼ·a − gⱼb).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Array, Matrix, dense, positive, whole
from novikov_opt.numerics.machine import require_memory
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.terms.losses import Hinge
from novikov_opt.terms.penalties import Ridge


@dataclass(frozen=True)
class _Textbook(Solver):
    """`max_iter` ends a run that has no time limit."""

    max_iter: int = 100_000

    def __post_init__(self) -> None:
        whole(self.max_iter, "max_iter")

    def refusal(self, model: Model) -> str | None:
        is_plain = isinstance(model, SVM) and (model.loss, model.penalty) == (Hinge(), Ridge())
        if isinstance(model, SVM) and is_plain and not (model.kernel or model.hard or model.rules):
            return None
        return "it takes the primal of a linear SVM with the hinge, a ridge and a finite C"


def _signed_rows(model: SVM) -> Matrix:
    return sparse.diags_array(model.data.signs) @ model.data.X


@dataclass(frozen=True)
class Pegasos(_Textbook):
    """Stochastic subgradient steps of length 1/t (Shalev-Shwartz, Singer, Srebro and Cotter, 2011).

    It gives the mean of its points, weighted by t (Lacoste-Julien, Schmidt and Bach, 2012), and no multipliers.

    Attributes:
        max_iter: The most steps.
        batch: The rows that are drawn for each step.

    Examples:
        >>> model = no.SVM(no.generate.blobs(), C=0.1)
        >>> print(no.solve(model, no.solvers.Pegasos(batch=8), tol=1e-2).status)
        optimal
    """

    batch: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        whole(self.batch, "batch")

    def candidates(self, model: SVM, context: Context) -> Iterator[Candidate]:
        V, g, c = _signed_rows(model), model.data.signs, model.costs
        a, b, mean = np.zeros(V.shape[1]), 0.0, np.zeros(V.shape[1])
        for t in range(1, self.max_iter + 1):
            rows = context.rng.integers(len(g), size=self.batch)
            short = c[rows] * (V[rows] @ a + g[rows] * b < 1) * (len(g) / self.batch)
            a = a - (a - short @ V[rows]) / t
            b += model.intercept * (short @ g[rows]) / t
            mean = mean + 2 * (a - mean) / (t + 1)
            yield Candidate(coef=mean)  # the model finds the best intercept for it


@dataclass(frozen=True)
class FrankWolfe(_Textbook):
    """Steps towards the best corner of the dual's feasible set, with an exact line search (Frank and Wolfe, 1956).

    The dual is: maximise Σλ − ½‖Vᵀλ‖² over 0 ≤ λ ≤ c, with Σ gλ = 0 if there is an intercept.

    Attributes:
        max_iter: The most steps.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> print(no.solve(model, no.solvers.FrankWolfe(), tol=1e-3).status)
        optimal
    """

    name = "frank-wolfe"

    def candidates(self, model: SVM, context: Context) -> Iterator[Candidate]:
        V, g, c = _signed_rows(model), model.data.signs, model.costs
        multipliers, a = np.zeros(len(g)), np.zeros(V.shape[1])
        for _ in range(self.max_iter):
            gradient = 1 - V @ a
            corner = _balanced_corner(gradient, g, c) if model.intercept else c * (gradient > 0)
            move = (direction := corner - multipliers) @ V
            step = np.clip(gradient @ direction / (move @ move or 1e-300), 0, 1)
            multipliers, a = multipliers + step * direction, a + step * move
            yield Candidate(coef=a, multipliers=multipliers)


def _balanced_corner(gradient: Array, g: Array, c: Array) -> Array:
    """The λ in the box with Σ gλ = 0 that maximises gradient·λ. It is a knapsack problem, which greed solves."""
    order = np.argsort(-g * gradient)
    # Start with the negative class full. To raise Σ gλ, a positive row is filled or a negative one is emptied.
    moved = np.empty(len(c))
    moved[order] = np.clip(c[g < 0].sum() - (np.cumsum(c[order]) - c[order]), 0, c[order])
    return np.where(g > 0, moved, c - moved)


@dataclass(frozen=True)
class ADMM(_Textbook):
    """The alternating direction method of multipliers, on the split m = Va + gb (Boyd and others, 2011).

    Attributes:
        max_iter: The most steps.
        rho: The weight of the augmented Lagrangian's square, as a multiple of the mean price.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> print(no.solve(model, no.solvers.ADMM(rho=0.5), tol=1e-4).status)
        optimal
    """

    rho: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        positive(self.rho, "rho")

    def candidates(self, model: SVM, context: Context) -> Iterator[Candidate]:
        c, size = model.costs, model.data.X.shape[1]
        require_memory(2 * size**2 + size * len(c), "ADMM's factor and its dense rows")
        A = np.column_stack([dense(_signed_rows(model)), *[model.data.signs] * model.intercept])
        rho = self.rho * c.mean()
        factor = cho_factor(np.diag(np.arange(A.shape[1]) < size) + rho * A.T @ A)
        margins, multipliers = np.zeros(len(c)), np.zeros(len(c))
        for _ in range(self.max_iter):
            z = cho_solve(factor, (multipliers + rho * margins) @ A, check_finite=False)
            wanted = A @ z - multipliers / rho
            # The hinge's proximal map moves `wanted` by this over ρ.
            multipliers = np.clip(rho * (1 - wanted), 0, c)
            margins = wanted + multipliers / rho
            yield Candidate(coef=z[:size], multipliers=multipliers)
