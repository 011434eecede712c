"""One certificate for every model and every solver."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from math import inf, isfinite

from novikov_opt.models.base import Basis, Model, Witness
from novikov_opt.optimality.display import Tabular


class Status(StrEnum):
    """The verdict. Only a certificate gives one."""

    OPTIMAL = "optimal"
    STATIONARY = "stationary"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    STOPPED = "stopped"
    FAILED = "failed"

    @property
    def settled(self) -> bool:
        """Whether there is nothing more to prove."""
        return self not in (Status.STOPPED, Status.FAILED)


_MEANINGS = {
    "duality": "duality",
    "exhaustive": "a complete search",
    "residual": "conic multipliers; it holds up to the residuals shown",
    "stationarity": "stationarity; it does not prove a global optimum",
}


@dataclass(frozen=True, repr=False)
class Certificate(Tabular):
    """Proof that lower ≤ optimum ≤ upper.

    Attributes:
        status: The verdict at `tol`.
        lower: The lower bound, or −∞.
        upper: The upper bound, or ∞.
        gap: (upper − lower) / max(|upper|, |lower|, floor), or ∞ where a bound is missing.
        residuals: How far each optimality condition is from holding, in relative terms.
        basis: What the proof rests on: "duality", "exhaustive", "residual" or "stationarity".
        tol: The tolerance that the verdict refers to.
        floor: Zero, unless the optimum can be zero.
    """

    status: Status
    lower: float
    upper: float
    gap: float
    residuals: Mapping[str, float]
    basis: Basis
    tol: float
    floor: float = 0.0

    @property
    def error(self) -> float:
        """The number that must fall to `tol`: the largest of the gap and the residuals."""
        return _error(self.gap, self.residuals, self.basis)

    def summary(self) -> dict[str, str]:
        bounds = {"lower": f"{self.lower:.10g}", "upper": f"{self.upper:.10g}", "gap": f"{self.gap:.1e}"}
        residuals = {name.replace("_", " "): f"{value:.1e}" for name, value in self.residuals.items()}
        return {"status": self.status, **bounds, **residuals, "basis": _MEANINGS[self.basis]}


def _error(gap: float, residuals: Mapping[str, float], basis: Basis) -> float:
    if basis == "stationarity":  # the criterion is quadratic in the relevances' residual
        return max(value**2 if name == "relevance" else value for name, value in residuals.items())
    return max([gap, *residuals.values()])


def judge(model: Model, lower: Witness, upper: Witness, tol: float, *, as_given: bool = False) -> Certificate:
    """The certificate that two witnesses amount to. `as_given` holds their repairs against them."""
    floor, gap, residuals = 0.0, inf, {**upper.residuals, **lower.residuals}
    if isfinite(lower.value) and isfinite(upper.value):
        floor = model.floor(lower, upper)
        size = max(abs(lower.value), abs(upper.value), floor) or 1.0
        gap = abs(upper.value - lower.value) / size  # bounds that cross are no better for it
        residuals |= {name: max(0.0, part) / size for name, part in model.mismatch(lower, upper).items()}
    if as_given:
        for name, witness in (("primal_feasibility", upper), ("dual_feasibility", lower)):
            if witness.repaired:
                residuals[name] = max(residuals.get(name, 0.0), witness.repaired)
    basis = upper.basis if lower.basis == "duality" else lower.basis
    if lower.value == inf:
        status, upper = Status.INFEASIBLE, Witness(inf)
        residuals = dict(lower.residuals)
    elif upper.value == -inf:
        status = Status.UNBOUNDED
    elif _error(gap, residuals, basis) <= tol:
        status = Status.STATIONARY if basis == "stationarity" else Status.OPTIMAL
    else:
        status = Status.FAILED if (lower if model.maximises else upper).point is None else Status.STOPPED
    residuals = {name: float(value) for name, value in residuals.items()}
    return Certificate(
        status, float(lower.value), float(upper.value), float(gap), residuals, basis, tol, floor
    )
