"""What a solver or a user proposes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from novikov_opt.numerics.arrays import Array

_LARGEST = 1e120  # the square of a larger entry could overflow


class Searched(NamedTuple):
    """What one of the package's complete searches has proved of the optimum, and of which model."""

    model: object
    value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """A point that someone proposes. Give what you have; the model works out what it can of the rest.

    Attributes:
        coef: The coefficients a. With a kernel, β in f = Σ βⱼK(·, xⱼ) + b, one a row.
        intercept: b. If left out, the best for `coef` is taken.
        rho: The ρ of a ν-SVM or a one-class SVM. If left out, the best is taken.
        free: Any other free variables, end to end, such as those that your own terms bring.
        multipliers: λ, one a row.
        shares: The dual vectors of a penalty's norm terms and then of the constraints, end to end.
        relevance: A fusion model's r.
        partition: A bisection's mask of one part.
        conic: The primal and dual vectors of the model's conic form.
        ray: A direction, as coefficients and then any intercept, along which the objective falls without end.
        bound: What a search says of the optimum. Only one of the package's own searches is believed.
        iterations: The solver's count of its work so far.
        work: The work since the last candidate, in checks of a candidate. Checks are rationed by it.
        claim: The solver's own word on this point. It decides nothing, but such a point is always checked.
        progress: A fraction from 0 to 1. It marks an interim point, which a better one will follow.
        provisional: Whether the solver's next point costs less than a precise check of this one, so that none is made.
        as_given: Whether the point's objective is taken as it stands, where a multiple of it would be better.
        details: Anything else that the solver has to report.

    Examples:
        >>> model = no.SVM(no.Dataset([[0.0], [1.0]], [0, 1]), C=10)
        >>> print(no.certify(model, no.Candidate(coef=[2.0], intercept=-1.0, multipliers=[2.0, 2.0])).status)
        optimal
    """

    coef: ArrayLike | None = None
    intercept: float | None = None
    rho: float | None = None
    free: ArrayLike | None = None
    multipliers: ArrayLike | None = None
    shares: ArrayLike | None = None
    relevance: ArrayLike | None = None
    partition: ArrayLike | None = None
    conic: tuple[Array, Array] | None = None
    ray: ArrayLike | None = None
    bound: Searched | float | None = None
    iterations: int | None = None
    work: float = 1.0
    claim: str = ""
    progress: float | None = None
    provisional: bool = False
    as_given: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)

    def searched(self, model: object) -> float | None:
        """The bound that a complete search of this very model has proved."""
        return self.bound.value if isinstance(self.bound, Searched) and self.bound.model is model else None


class Report(TypedDict, total=False):
    """The fields of a `Candidate` that tell of the solver, and not of the point."""

    iterations: int | None
    work: float
    claim: str
    progress: float | None
    provisional: bool
    details: Mapping[str, Any]


def vector(values: ArrayLike | None, length: int, name: str) -> Array | None:
    """A candidate's vector, copied as float64; None if it is absent or not finite, as that proves nothing."""
    if values is None:
        return None
    array = np.array(values, float).ravel()
    if len(array) != length:
        raise ValueError(f"the candidate's {name} has {len(array)} entries, and the model needs {length}")
    return array if np.abs(array).max(initial=0) < _LARGEST else None
