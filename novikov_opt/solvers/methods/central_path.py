"""A primal-dual interior-point method for the SVM, as a textbook gives it.

With the margins m = Hλ + gb, where Hⱼₖ = gⱼgₖKⱼₖ, the slacks δ and the surpluses s = m − 1 + δ, the central
path is where Σ gλ = 0, λⱼsⱼ = τ and (cⱼ − λⱼ)δⱼ = τ. At τ = 0 these are the optimality conditions.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.svm import SVM
from novikov_opt.numerics.arrays import positive, whole
from novikov_opt.numerics.machine import require_memory
from novikov_opt.solvers.methods.platt import coefficients, dual_refusal, kernel_matrix
from novikov_opt.solvers.protocol import Context, Solver

_TO_BOUNDARY = 0.95  # the share of the way to the boundary that a step may go
_EXHAUSTED = 1e-14  # the relative gap at which digits run out


@dataclass(frozen=True)
class CentralPath(Solver):
    """An interior-point method: Newton steps towards the point of the central path at an ever smaller τ.

    It is for watching and for reading; `newton` has the fast version. Every multiplier stays strictly inside
    its box. Each candidate has the mean of its products λⱼsⱼ and (cⱼ − λⱼ)δⱼ as `details["tau"]`.

    Args:
        centring: The share of the present τ at which each step aims, between 0 and 1.
        max_iter: The most steps.

    Examples:
        >>> model = no.SVM(no.Dataset([[0], [2], [3]], [-1, 1, 1]))
        >>> solution = no.solve(model, no.solvers.CentralPath(centring=0.1))
        >>> print(solution.status, round(solution.objective, 4))
        optimal 0.5
    """

    centring: float = 0.3
    max_iter: int = 200
    name = "central-path"

    def __post_init__(self) -> None:
        whole(self.max_iter, "max_iter")
        if positive(self.centring, "centring") >= 1:
            raise ValueError(f"centring must be under 1, or τ would never fall, not {self.centring}")

    def refusal(self, model: Model) -> str | None:
        return dual_refusal(model)

    def candidates(self, model: SVM, context: Context) -> Iterator[Candidate]:
        live = np.flatnonzero(model.costs > 0)  # the box of a row of weight zero has no inside
        require_memory(4 * len(model.data) ** 2, "the interior-point method's Newton system")
        g, c = model.data.signs[live], model.costs[live]
        H = np.outer(g, g) * kernel_matrix(model)[np.ix_(live, live)]

        # The first point is inside the box, and gives both classes the same total, so that Σ gλ = 0.
        class_totals = np.where(g > 0, c[g > 0].sum(), c[g < 0].sum())
        inside, intercept = c * class_totals.min() / (2 * class_totals), 0.0
        shortfall = 1 - H @ inside
        slack, surplus = np.maximum(shortfall, 0) + 1, np.maximum(-shortfall, 0) + 1
        room = c - inside  # kept apart from λ, since c − λ loses its digits near the bound

        for count in range(self.max_iter + 1):
            gap = inside @ surplus + room @ slack
            tau = gap / (2 * len(g))
            multipliers = np.bincount(live, inside, len(model.data))
            yield Candidate(
                coef=coefficients(model, multipliers),
                intercept=intercept,
                multipliers=multipliers,
                iterations=count,
                details={"tau": tau},
            )
            if gap < _EXHAUSTED * inside.sum():
                return

            # Newton's equations, with the changes of s and δ eliminated.
            aim = self.centring * tau
            system = np.block([[H + np.diag(surplus / inside + slack / room), g[:, None]], [g, 0]])
            residual = 1 - H @ inside - g * intercept + aim / inside - aim / room
            newton = np.linalg.solve(system, np.append(residual, -g @ inside))
            move = newton[:-1]
            values = np.array([inside, room, surplus, slack])
            moves = np.array(
                [move, -move, (aim - surplus * move) / inside - surplus, (aim + slack * move) / room - slack]
            )
            length = 1 / max(1.0, (-moves / values).max() / _TO_BOUNDARY)
            inside, room, surplus, slack = values + length * moves
            intercept += length * newton[-1]
