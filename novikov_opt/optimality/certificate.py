"""One certificate for every model and every solver."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import inf, isfinite, nan
from typing import Literal

from novikov_opt.data.display import Tabular
from novikov_opt.numerics.arrays import Array

Basis = Literal["duality", "exhaustive", "residual", "stationarity"]


class Status(StrEnum):
    """The verdict. Only a certificate gives one.

    Attributes:
        OPTIMAL: The gap is within the tolerance.
        STATIONARY: No small change improves the point, but no bound is proved.
        INFEASIBLE: It is proved that no point meets the constraints.
        UNBOUNDED: It is proved that the objective falls without end.
        STOPPED: The solve ended first. The point is the best so far.
        FAILED: The solve ended with no point.

    Examples:
        >>> status = no.solve(no.SVM(no.generate.blobs())).status
        >>> status == "optimal", status.settled
        (True, True)
    """

    OPTIMAL = "optimal"
    STATIONARY = "stationary"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    STOPPED = "stopped"
    FAILED = "failed"

    @property
    def settled(self) -> bool:
        """Whether the solve has reached a verdict."""
        return self not in (Status.STOPPED, Status.FAILED)


@dataclass(frozen=True, eq=False)
class Witness[P]:
    """A proved bound on the optimum, and the point that it comes from.

    Attributes:
        value: The bound. It is infinite where nothing is proved.
        point: The point, after any repair.
        residuals: What the point still violates.
        repaired: How far the proposed point was from feasible.
        basis: What the bound rests on. Under "residual", the point itself proves nothing.
        estimate: The point's value with no allowance for rounding or for its residuals.
        scores: For a primal point, f(x) at each row before any intercept.
        borrowed: Whether it comes from another solve than that of the answer.
    """

    value: float
    point: P | None = None
    residuals: Mapping[str, float] = field(default_factory=dict)
    repaired: float = 0.0
    basis: Basis = "duality"
    estimate: float = nan
    scores: Array | None = None
    borrowed: bool = False


NO_LOWER: Witness = Witness(-inf)
NO_UPPER: Witness = Witness(inf)

_MEANINGS = {
    "duality": "duality",
    "exhaustive": "a complete search",
    "residual": "small residuals; they prove no bound",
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
        basis: What the verdict rests on: "duality", "exhaustive", "residual" or "stationarity".
        tol: The tolerance that the verdict refers to.
        floor: Zero, unless the optimum can be zero.
        borrowed: "lower" or "upper" if that bound comes from another solve than that of the answer, and else "".

    Examples:
        >>> proof = no.solve(no.SVM(no.generate.blobs())).certificate
        >>> proof.lower <= proof.upper, proof.basis
        (True, 'duality')
    """

    status: Status
    lower: float
    upper: float
    gap: float
    residuals: Mapping[str, float]
    basis: Basis
    tol: float
    floor: float = 0.0
    borrowed: str = ""

    @property
    def error(self) -> float:
        """The number that must fall to `tol`: the largest of the residuals and, given a proof, the gap."""
        return _error(self.gap, self.residuals, self.basis)

    def negated(self) -> Certificate:
        """That of minus the objective."""
        borrowed = {"lower": "upper", "upper": "lower"}.get(self.borrowed, "")
        return replace(self, lower=0.0 - self.upper, upper=0.0 - self.lower, borrowed=borrowed)

    def summary(self) -> dict[str, str]:
        bounds = {"lower": f"{self.lower:.10g}", "upper": f"{self.upper:.10g}", "gap": f"{self.gap:.1e}"}
        if self.borrowed:
            bounds[self.borrowed] += ", borrowed from another solve"
        residuals = {name.replace("_", " "): f"{value:.1e}" for name, value in self.residuals.items()}
        return {"status": self.status, **bounds, **residuals, "basis": _MEANINGS[self.basis]}


def _error(gap: float, residuals: Mapping[str, float], basis: Basis) -> float:
    if basis in ("stationarity", "residual"):  # the criterion is quadratic in the relevances' residual
        return max(
            (value**2 if name == "relevance" else value for name, value in residuals.items()), default=gap
        )
    return max([gap, *residuals.values()])


def relative_gap(lower: float, upper: float, floor: float = 0.0) -> float:
    if not (isfinite(lower) and isfinite(upper)):
        return inf
    return abs(upper - lower) / (max(abs(lower), abs(upper), floor) or 1.0)


def judge(
    lower: Witness,
    upper: Witness,
    tol: float,
    *,
    floor: float = 0.0,
    parts: Mapping[str, float] | None = None,
    maximises: bool = False,
    as_given: bool = False,
) -> Certificate:
    """The certificate that two witnesses amount to.

    Args:
        lower: Of the lower bound.
        upper: Of the upper bound.
        tol: The gap that counts as closed.
        floor: The least size that the gap is measured against.
        parts: The share of the gap that each optimality condition is to blame for.
        maximises: Whether the lower bound is the side with the answer.
        as_given: Whether the witnesses' repairs count against them.
    """
    if lower.value > upper.value:  # one of them is false, and the answer's own value is the easier to check
        keeps_lower = isfinite(lower.value) and (maximises or upper.value == -inf)
        lower, upper = (lower, NO_UPPER) if keeps_lower else (NO_LOWER, upper)
    gap = relative_gap(lower.value, upper.value, floor)
    basis = upper.basis if lower.basis == "duality" else lower.basis
    residuals = {**upper.residuals, **lower.residuals}
    if basis == "residual":
        residuals["complementarity"] = relative_gap(lower.estimate, upper.estimate, floor)
        if gap <= tol or not max(residuals.values()) <= tol:  # then only what is proved is of interest
            basis, residuals = "duality", dict(upper.residuals)
    elif gap < inf:
        residuals |= {name: share * gap for name, share in (parts or {}).items()}
    if as_given:
        for name, witness in (("primal_feasibility", upper), ("dual_feasibility", lower)):
            if witness.repaired:
                residuals[name] = max(residuals.get(name, 0.0), witness.repaired)
    if lower.value == inf:
        status, residuals = Status.INFEASIBLE, {}
    elif upper.value == -inf:
        status, residuals = Status.UNBOUNDED, {}
    elif _error(gap, residuals, basis) <= tol:
        status = Status.STATIONARY if basis in ("stationarity", "residual") else Status.OPTIMAL
    else:
        status = Status.FAILED if (lower if maximises else upper).point is None else Status.STOPPED
    residuals = {name: float(value) for name, value in residuals.items()}
    borrowed = "lower" if lower.borrowed else "upper" if upper.borrowed else ""
    return Certificate(
        status, float(lower.value), float(upper.value), float(gap), residuals, basis, tol, floor, borrowed
    )
