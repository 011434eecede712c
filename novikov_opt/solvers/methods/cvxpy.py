"""Every solver that CVXPY has installed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from novikov_opt.composite.cvxpy_form import primal_form
from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import Composed, primal_of
from novikov_opt.numerics.arrays import stored
from novikov_opt.numerics.machine import require_memory
from novikov_opt.solvers.protocol import Context, Solver, SolverError

FLOATS_PER_VALUE = 60  # the memory that CVXPY and a solver's factors take, for each value of the data

# For each solver: the options that take the tolerance, the one that takes seconds, and the rest.
_OPTIONS: dict[str, tuple[tuple[str, ...], str | None, dict[str, object]]] = {
    "CLARABEL": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), "time_limit", {"accept_unknown": True}),
    "OSQP": (("eps_abs", "eps_rel"), "time_limit", {"max_iter": 20_000, "polishing": False}),
    "SCS": (("eps_abs", "eps_rel"), "time_limit_secs", {"max_iters": 20_000}),
    "HIGHS": ((), "time_limit", {"qp_iteration_limit": 50_000}),  # its active sets can cycle
    "PIQP": (("eps_abs", "eps_rel", "eps_duality_gap_abs", "eps_duality_gap_rel"), None, {}),
    "ECOS": (("abstol", "reltol", "feastol"), None, {}),
    "CVXOPT": (("abstol", "reltol", "feastol"), None, {}),
    "GUROBI": (("BarConvTol", "BarQCPConvTol"), "TimeLimit", {}),
    "MOSEK": (
        ("MSK_DPAR_INTPNT_CO_TOL_REL_GAP", "MSK_DPAR_INTPNT_TOL_REL_GAP"),
        "MSK_DPAR_OPTIMIZER_MAX_TIME",
        {},
    ),
}


@cache
def installed() -> tuple[str, ...]:
    import cvxpy as cp

    return tuple(cp.installed_solvers())


@dataclass(frozen=True)
class CVXPY(Solver):
    """A solver called through CVXPY. If it falls short, it runs again at a tighter tolerance, three times at most.

    Attributes:
        solver: CVXPY's name for it, such as "CLARABEL".
        options: Passed to it as they are, over our own.

    Examples:
        >>> model = no.SVM(no.generate.blobs())
        >>> print(no.solve(model, no.solvers.CVXPY("CLARABEL", {"max_iter": 50})).status)
        optimal
    """

    solver: str = "CLARABEL"
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "cvxpy-osqp" if self.solver.upper() == "OSQP" else self.solver.lower()

    def refusal(self, model: Model) -> str | None:
        import cvxpy as cp

        if self.solver.upper() not in installed():
            return f"CVXPY has no solver {self.solver!r} installed"
        if reason := model.no_cvxpy_form():
            return reason
        if self.solver.upper() == "CLARABEL" and not model.is_library_only:  # it takes every cone
            return None
        try:
            with np.errstate(invalid="ignore"):
                model.to_cvxpy().get_problem_data(self.solver.upper())
        except cp.SolverError:
            return "it does not support the kind of cone or objective that the model needs"
        return None

    def candidates(self, model: Model, context: Context) -> Iterator[Candidate]:
        import cvxpy as cp

        name = self.solver.upper()
        tolerances, clock, fixed = _OPTIONS.get(name, ((), None, {}))
        require_memory(FLOATS_PER_VALUE * _values(model), f"handing the model to {name}")
        with context.building():
            problem, read = model.formulate()
            solver = _without_inferred_bounds(name) if model.is_library_only else name
            data, chain, inverse = problem.get_problem_data(solver, solver_opts={**fixed, **self.options})
        iterations, size = 0, 1.0
        for run, tightening in enumerate((1e-2, 1e-4, 1e-5, 1e-6) if tolerances else (1,)):
            options = (
                fixed | dict.fromkeys(tolerances, max(context.tol * tightening, 1e-14)) | dict(self.options)
            )
            if clock and context.remaining < inf:
                options[clock] = context.remaining
            rescaled = name == "CLARABEL" and run > 0
            try:
                if rescaled:
                    raw = _in_better_units(chain, problem, data, options, size, by_columns=run % 2 == 1)
                else:
                    raw = chain.solve_via_data(problem, data, True, False, _as_taken(options))
                with np.errstate(all="ignore"):
                    found = chain.invert(raw, inverse)
                    problem.unpack(found)
            except (cp.SolverError, ValueError) as error:
                if name == "CLARABEL" and run < 3:
                    continue
                raise SolverError(f"{name} gave no answer: {str(error).split('. Try another')[0]}") from error
            iterations += found.attr.get("num_iters") or 0
            point = read()
            size = abs(raw.obj_val) if name == "CLARABEL" and 0 < abs(raw.obj_val) < inf else size
            has_own_terms = (primal_of(model) or model.is_library_only) and not model.provable
            conic = (np.array(raw.x), np.array(raw.z)) if has_own_terms and name == "CLARABEL" else None
            if (
                "unbounded" in found.status
                and isinstance(model, Composed)
                and model.composite.has_linear_part
            ):
                point = _descent(model, name)
            details = {**point.details, "options": options}
            yield replace(point, conic=conic, iterations=iterations, claim=found.status, details=details)
            if found.status == "user_limit" and name != "CLARABEL":
                return


def library_for(model: Model) -> CVXPY:
    """Clarabel, or for a mixed-integer problem the first installed solver that takes it."""
    from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS

    if not model.to_cvxpy().is_mixed_integer():
        return CVXPY()
    for solver in map(CVXPY, sorted(INSTALLED_MI_SOLVERS, key=lambda name: name != "HIGHS")):
        if not solver.refusal(model):
            return solver
    raise ValueError(
        "no installed solver takes this mixed-integer problem; HiGHS takes linear ones, and SCIP the rest"
    )


def _without_inferred_bounds(name: str) -> object:
    """CVXPY infers bounds on its own variables for solvers that take them, and 0·∞ can make those of `pos` wrong."""
    from cvxpy.reductions.solvers.defines import SOLVER_MAP_CONIC

    if not getattr(solver := SOLVER_MAP_CONIC.get(name), "BOUNDED_VARIABLES", False):
        return name
    return type(name, (type(solver),), {"BOUNDED_VARIABLES": False, "name": lambda _: f"PLAIN_{name}"})()


def _as_taken(options: Mapping[str, object]) -> dict[str, object]:
    """The options as CVXPY takes them, which is with MOSEK's own parameters in a dictionary of their own."""
    own = {name: value for name, value in options.items() if name.startswith("MSK_")}
    others = {name: value for name, value in options.items() if name not in own}
    given = others.get("mosek_params")
    return others | {"mosek_params": own | (given if isinstance(given, dict) else {})} if own else others


def _values(model: Model) -> float:
    """About how many numbers the model's CVXPY form holds."""
    if not isinstance(data := getattr(model, "data", None), Dataset):
        return 0.0
    primal = primal_of(model)
    on_gram = (primal and primal.kernel) or getattr(model, "form", None) == "gram"
    return len(data) ** 2 / 4 if on_gram else stored(data.X) + len(data)


def _descent(model: Composed, solver: str) -> Candidate:
    """A feasible point, and the direction in a unit box along which the objective falls the fastest."""
    import cvxpy as cp

    if not model.provable or model.kernel:
        return Candidate()
    bounded, start = primal_form(
        replace(model.composite, tilt=None, cost=0 * model.composite.cost), model.names
    )
    far, direction = primal_form(model.composite.recession(), model.names)
    box = [cp.abs(variable) <= 1 for variable in far.variables() if variable.name() in ("a", *model.names)]
    for problem in (bounded, cp.Problem(far.objective, far.constraints + box)):
        with suppress(cp.SolverError):
            problem.solve(solver)
    coef, free = direction()[:2]
    if coef is None or free is None or "infeasible" in str(bounded.status):
        return model.candidate(start())
    return replace(model.candidate(start()._replace(duals=None)), ray=np.append(coef, free))


def _in_better_units(
    chain: Any, problem: Any, data: Any, options: Any, size: float, *, by_columns: bool
) -> Any:
    """Clarabel's answer with the objective divided by `size` to be near 1, and maybe each column of A too.

    Its tolerances are absolute under 1, and it evens out scales by no more than 1e4.
    """
    A = sparse.coo_array(data["A"])
    columns, sizes = A.col[A.data != 0], np.log(np.abs(A.data[A.data != 0]))
    typical = np.bincount(columns, sizes, A.shape[1]) / np.maximum(np.bincount(columns, None, A.shape[1]), 1)
    curved = data["P"].diagonal() > 0 if "P" in data else False  # such a variable cannot grow large
    units = sparse.diags_array(np.exp(-np.where(curved & (typical < 0), 0, typical) * by_columns))
    scaled = data | {"A": sparse.csc_array(data["A"] @ units), "c": units @ data["c"] / size}
    # A slack that is far too dear to use is made cheaper, and its sign's multiplier takes up the difference.
    rows = sparse.csr_array(scaled["A"])
    signs = np.flatnonzero((np.diff(rows.indptr) == 1) & (data["b"] == 0) & (rows.sum(1) < 0))
    signs = signs[(signs >= data["dims"].zero) & (signs < data["dims"].zero + data["dims"].nonneg)]
    slacks, first = np.unique(rows.indices[rows.indptr[signs]], return_index=True)
    excess, signs = np.maximum(scaled["c"][slacks] - 1e6, 0), signs[first]
    scaled["c"][slacks] -= excess
    if "P" in data:
        scaled["P"] = units @ data["P"] @ units / size
    raw = chain.solve_via_data(problem, scaled, False, False, {"max_step_fraction": 0.9, **options})
    kept = {name: getattr(raw, name) for name in ("status", "solve_time", "iterations")}
    z = np.array(raw.z) + np.bincount(signs, -excess / rows.data[rows.indptr[signs]], len(raw.z))
    return SimpleNamespace(x=units @ np.array(raw.x), z=size * z, obj_val=size * raw.obj_val, **kept)
