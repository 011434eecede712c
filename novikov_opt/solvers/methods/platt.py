"""Sequential minimal optimization as a textbook gives it: one pair of multipliers a step.

It solves the SVM's dual: maximise Σλ − ½ ΣⱼΣₖ gⱼgₖλⱼλₖKⱼₖ over 0 ≤ λ ≤ c with Σ gλ = 0, where cⱼ = Cwⱼ.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import Array, dense, whole
from novikov_opt.numerics.machine import require_memory
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.terms.losses import Hinge
from novikov_opt.terms.penalties import Ridge

_MOST_ROWS = 5000  # the whole kernel matrix is held, and takes 200 MB at this size
_ROUNDING = 1e-13  # a violation of the optimality conditions that is this small is rounding error
_LEAST_CURVATURE = 1e-12  # two equal rows have none, and their step is then limited by the box alone


def dual_refusal(model: Model) -> str | None:
    """Why a textbook method for the dual cannot take the model, or None if it can."""
    is_plain = isinstance(model, SVM) and (model.loss, model.penalty) == (Hinge(), Ridge())
    if not (isinstance(model, SVM) and is_plain and model.intercept) or model.hard or model.rules:
        return "it takes an SVM with the hinge, a ridge, an intercept and a finite C"
    return f"it takes at most {_MOST_ROWS:,} rows" if len(model.data) > _MOST_ROWS else None


def kernel_matrix(model: SVM) -> Array:
    """K between all the rows. Without a kernel, it holds their inner products."""
    require_memory(len(model.data) ** 2, "the kernel matrix")
    space, X = model.space, model.data.X
    return space.gram() if isinstance(space, KernelSpace) else dense(X @ X.T)


def coefficients(model: SVM, multipliers: Array) -> Array:
    """a = Σ gⱼλⱼxⱼ, or with a kernel the weights gⱼλⱼ of its expansion."""
    signed = model.data.signs * multipliers
    return signed if model.kernel else signed @ model.data.X


@dataclass(frozen=True)
class Platt(Solver):
    """Platt's sequential minimal optimization, on the pair that most violates the optimality conditions.

    It is for watching and for reading; `smo` is the fast version. Each candidate has the two rows whose
    multipliers moved as `details["pair"]`.

    Args:
        max_iter: The most steps.

    Examples:
        >>> model = no.SVM(no.Dataset([[0], [2], [3]], [-1, 1, 1]))
        >>> solution = no.solve(model, no.solvers.Platt())
        >>> solution.details["pair"], solution.multipliers.round(6).tolist()
        ((1, 0), [0.5, 0.5, 0.0])
    """

    max_iter: int = 100_000

    def __post_init__(self) -> None:
        whole(self.max_iter, "max_iter")

    def refusal(self, model: Model) -> str | None:
        return dual_refusal(model)

    def candidates(self, model: SVM, context: Context) -> Iterator[Candidate]:
        K, g, c = kernel_matrix(model), model.data.signs, model.costs
        # In the signed multipliers β = gλ the box is low ≤ β ≤ high, and the equality is Σβ = 0.
        signed, low, high = np.zeros(len(g)), np.minimum(g * c, 0), np.maximum(g * c, 0)
        gradient = g.astype(float)  # g − Kβ, which is also the intercept that puts each row on its margin

        def worst_pair() -> tuple[int, int]:
            may_rise, may_fall = np.flatnonzero(signed < high), np.flatnonzero(signed > low)
            return int(may_rise[gradient[may_rise].argmax()]), int(may_fall[gradient[may_fall].argmin()])

        j, k = worst_pair()
        for _ in range(self.max_iter):
            if (violation := gradient[j] - gradient[k]) <= _ROUNDING:
                return
            curvature = max(K[j, j] + K[k, k] - 2 * K[j, k], _LEAST_CURVATURE)
            step = min(violation / curvature, high[j] - signed[j], signed[k] - low[k])
            signed[j], signed[k] = min(signed[j] + step, high[j]), max(signed[k] - step, low[k])
            gradient -= step * (K[j] - K[k])
            multipliers, moved = np.abs(signed), (j, k)
            j, k = worst_pair()
            yield Candidate(
                coef=coefficients(model, multipliers),
                intercept=(gradient[j] + gradient[k]) / 2,  # midway between the two that disagree most
                multipliers=multipliers,
                details={"pair": moved},
            )
