"""A separation's solution."""

from dataclasses import dataclass
from typing import Any

from novikov_opt.models.base import Witness
from novikov_opt.models.separation import Separation
from novikov_opt.optimality.solution import DecisionSolution, solution_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeparationSolution(DecisionSolution):
    """A solved separation. Its `objective` is γ, and its `multipliers` are the mixture p of the points.

    Attributes:
        direction: The unit vector λ, with any intercept first. With a kernel, its expansion's coefficients.
        radius: D, the length of the longest lifted point.
    """

    direction: Any
    radius: float

    @property
    def separable(self) -> bool | None:
        """Whether a plane separates the classes strictly, or None if neither answer is proved."""
        return True if self.certificate.upper < 0 else False if self.certificate.lower >= 0 else None

    def summary(self) -> dict[str, str]:
        return super().summary() | {
            "separable": {True: "yes", False: "no", None: "not proved"}[self.separable]
        }


@solution_of.register
def _(model: Separation, lower: Witness, upper: Witness, **common: Any) -> SeparationSolution:
    decision, margins = (model.decision(upper.point), upper.work[0]) if upper.point else (None, None)
    fields = DecisionSolution.fields(model.data, decision, margins)
    return SeparationSolution(
        **common, **fields, direction=model.direction(common["point"]), radius=model.radius
    )
