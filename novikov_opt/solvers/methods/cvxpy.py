"""Every solver that CVXPY has installed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf
from typing import Any

import numpy as np

from novikov_opt.models.base import Candidate, Model
from novikov_opt.solvers.protocol import Context, Solver, SolverError

# For each solver: the options that take the tolerance, the one that takes seconds, and the rest.
_OPTIONS: dict[str, tuple[tuple[str, ...], str | None, dict[str, Any]]] = {
    "CLARABEL": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), "time_limit", {"accept_unknown": True}),
    "OSQP": (("eps_abs", "eps_rel"), "time_limit", {"max_iter": 20_000, "polishing": False}),
    "SCS": (("eps_abs", "eps_rel"), "time_limit_secs", {"max_iters": 20_000}),
    "HIGHS": ((), "time_limit", {}),
    "PIQP": (("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), None, {}),
    "ECOS": (("abstol", "reltol", "feastol"), None, {}),
}


@cache
def installed() -> tuple[str, ...]:
    import cvxpy as cp

    return tuple(cp.installed_solvers())


@dataclass(frozen=True)
class CVXPY(Solver):
    """A solver called through CVXPY. If it falls short, it runs again at a tighter tolerance, twice at most.

    Attributes:
        solver: CVXPY's name for it, such as "CLARABEL".
        options: Passed to it as they are, over our own.
    """

    solver: str = "CLARABEL"
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "cvxpy-osqp" if self.solver.upper() == "OSQP" else self.solver.lower()

    def refusal(self, model: Model) -> str | None:
        import cvxpy as cp

        if self.solver.upper() not in installed():
            return f"CVXPY has no solver {self.solver!r} installed"
        if reason := model.no_cvxpy_form():
            return reason
        if self.solver.upper() == "CLARABEL":  # it takes every cone
            return None
        try:
            model.to_cvxpy().get_problem_data(self.solver.upper())
        except cp.SolverError:
            return "it does not support the kind of cone or objective that the model needs"
        return None

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        import cvxpy as cp

        name = self.solver.upper()
        tolerances, clock, fixed = _OPTIONS.get(name, ((), None, {}))
        with context.building():
            problem, read = model.formulate()
            data, chain, inverse = problem.get_problem_data(name, solver_opts={**fixed, **self.options})
        iterations = 0
        for tightening in (1e-2, 1e-4, 1e-7) if tolerances else (1,):
            options = (
                fixed | dict.fromkeys(tolerances, max(context.tol * tightening, 1e-14)) | dict(self.options)
            )
            if clock and context.remaining < inf:
                options[clock] = context.remaining
            try:
                raw = chain.solve_via_data(problem, data, name != "CLARABEL", False, dict(options))
                with np.errstate(all="ignore"):
                    found = chain.invert(raw, inverse)
                    problem.unpack(found)
            except (cp.SolverError, ValueError) as error:
                raise SolverError(f"{name} gave no answer") from error
            iterations += found.attr.get("num_iters") or 0
            point = read()
            conic = (raw.x, raw.z) if model.needs_conic and name == "CLARABEL" else None
            details = {**point.details, "options": options}
            yield replace(point, conic=conic, iterations=iterations, claim=found.status, details=details)
            if found.status == "user_limit":
                return
