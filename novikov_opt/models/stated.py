"""Problems that were stated in CVXPY: a `Composite` if the reader recognises one, and else left to a library."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from cvxpy.lin_ops import lin_utils
from cvxpy.reductions.solution import Solution as Unpacked

from novikov_opt.composite.cvxpy_form import Form
from novikov_opt.composite.form import Composite, Point
from novikov_opt.composite.reading.assembly import Assembly, assemble
from novikov_opt.composite.reading.function import Function
from novikov_opt.composite.reading.text import ProblemText
from novikov_opt.composite.reading.tree import Unrecognised, flat, text_of, value_of
from novikov_opt.composite.spaces import KernelSpace
from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.decisions.plane import Plane
from novikov_opt.models.base import Bounds, Model
from novikov_opt.models.candidate import Candidate, vector
from novikov_opt.models.composed import Composed
from novikov_opt.models.solution import Outcome, Solution
from novikov_opt.numerics.arrays import Array
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Status, Witness
from novikov_opt.optimality.conic import Conic
from novikov_opt.terms.own import violation

_FLOOR = 0.01  # where the optimum may be zero, the gap is relative to this share of the least weight, or of 1
_AS_HELD = "objective and violation"  # their key in the details of the point that the variables hold
_MOST_SHOWN = 8  # constraints
_NO_CLASSES = np.empty(0)
_STATUSES = {
    Status.OPTIMAL: cp.OPTIMAL,
    Status.STATIONARY: cp.OPTIMAL_INACCURATE,
    Status.INFEASIBLE: cp.INFEASIBLE,
    Status.UNBOUNDED: cp.UNBOUNDED,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProblemSolution(Solution):
    """A solved CVXPY problem. It keeps its values when a later solve changes those of the variables.

    Attributes:
        values: Each variable's value, by its id. It is empty if no point was found.
        dual_values: Each constraint's multiplier, by its id, if they are known.

    Examples:
        >>> import cvxpy as cp
        >>> x = cp.Variable()
        >>> round(float(no.solve(cp.Problem(cp.Minimize(cp.square(x)), [x >= 2])).value(x)), 4)
        2.0
    """

    values: Mapping[int, Array]
    dual_values: Mapping[int, Array]
    decisions: Mapping[str, Decision]
    expansions: Mapping[str, tuple[Array, Array]]

    def value(self, variable: cp.Variable) -> Array:
        """A variable's value."""
        if variable.id not in self.values:
            raise ValueError(self._lacks(f"the variable {variable.name()}"))
        return self.values[variable.id]

    def decision(self, function: Function) -> Decision:
        """A `Function` as it was found, with `decision_function(X)` to score new rows."""
        if function.key not in self.decisions:
            raise ValueError(self._lacks(f"the function {function.name}"))
        return self.decisions[function.key]

    def _lacks(self, what: str) -> str:
        found = self.values or self.decisions
        return (
            f"{what} is not in this problem"
            if found
            else f"{what} has no value: {self.status}, {self.reason}"
        )


class _FromCVXPY(Model[ProblemSolution]):
    """What both kinds share: the problem whose variables get the answer. A copy in another process has none."""

    problem: cp.Problem | None

    def deliver(self, solution: Solution) -> None:
        assert isinstance(solution, ProblemSolution)
        if (problem := self.problem) is None:
            return
        for variable in problem.variables():
            if function := getattr(variable, "function", None):
                function.found = solution.expansions.get(function.key)
        has_point = bool(solution.values or solution.expansions)
        status = _STATUSES.get(solution.status, cp.USER_LIMIT)
        values = {variable.id: solution.values.get(variable.id) for variable in problem.variables()}
        problem.unpack(
            Unpacked(status, solution.objective, values if has_point else dict.fromkeys(values), {}, {})
        )
        for rule in problem.constraints:  # a cone has several multipliers, in a list
            own = solution.dual_values.get(rule.id)
            for k, dual in enumerate(rule.dual_variables):
                dual.save_value(own[k] if isinstance(own, list) else own)

    def present(self) -> Candidate:
        """The point that the problem's variables hold now."""
        raise NotImplementedError


class Recognised(_FromCVXPY, Composed[ProblemSolution]):
    """A CVXPY problem whose terms are all known. It has a dual, the tuned solvers and a duality certificate."""

    def __init__(self, problem: cp.Problem, assembly: Assembly) -> None:
        self.problem, self.assembly = problem, assembly
        self.sense = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self.scale, self.constant = assembly.scale, assembly.constant
        self.kernel = space.kernel if isinstance(space := assembly.composite.space, KernelSpace) else None
        self.data = space.data

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"problem": None}

    @property
    def composite(self) -> Composite:
        return self.assembly.composite

    @property
    def text(self) -> ProblemText:
        return ProblemText(self.assembly, self.sense)

    def floor(self, lower: Witness, upper: Witness) -> float:
        if lower.value > 0 or upper.value < 0:
            return 0.0
        composite = self.composite
        weights = [part.weights.mean() for part in composite.parts if not part.term.is_constraint]
        return _FLOOR * self.scale * min(1.0, *weights, 1.0)

    def obstacle(self) -> str | None:
        return super().obstacle() if len(self.data) > 1 else None

    def present(self) -> Candidate:
        assert self.problem is not None
        layout, held = self.assembly.layout, _present_values(self.problem)
        entries = {key: flat(held[name]) for name, (key, _) in self.assembly.variables.items()}
        for variable in self.problem.variables():
            if (function := getattr(variable, "function", None)) and function.kernel:
                own = self.assembly.functions[function.key]
                entries[own.key] = function.expansion() / own.multiple
        coef, free = (
            np.concatenate([[], *(entries[slot.key] * slot.unit for slot in slots)])
            for slots in (layout.coefficients, layout.free)
        )
        # The slacks are no part of a candidate, so what they cost and break goes beside it.
        reach = max(float(np.abs(own).max()) for own in (coef, *held.values()))
        broken = max((violation(rule, reach) for rule in self.problem.constraints), default=0.0)
        return Candidate(
            coef=coef, free=free, details={_AS_HELD: (self.sense * self.problem.objective.value, broken)}
        )

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        lower, upper = super().assess(candidate, precise)
        value, broken = candidate.details.get(_AS_HELD, (-np.inf, 0.0))
        return lower, replace(upper, value=max(upper.value, value), repaired=max(upper.repaired, broken))

    def solution(self, outcome: Outcome, lower: Witness[Point], upper: Witness[Point]) -> ProblemSolution:
        assembly, point = self.assembly, upper.point
        if point is None or point.coef is None or point.free is None or upper.value == -np.inf:
            return ProblemSolution(**outcome, values={}, dual_values={}, decisions={}, expansions={})
        scores = (
            self.space.image(point.coef).scores.value
            if self.kernel and upper.scores is None
            else upper.scores
        )
        duals = lower.point.duals if lower.point else None
        found = assembly.restored(
            point.coef if scores is None or not self.kernel else scores, point.free, duals
        )
        betas = assembly.layout.values(point.coef, point.free)
        decisions = dict[str, Decision]()
        expansions = {}
        for name, own in assembly.functions.items():
            coef = own.multiple * betas[own.key]
            b = 0.0 if own.intercept is None else float(found.values[own.intercept][0])
            decisions[name] = _decision(
                own.data, KernelSpace(own.data, own.kernel) if own.kernel else None, coef, b
            )
            if own.kernel:
                expansions[name] = coef, found.values[own.key]
        return ProblemSolution(
            **outcome,
            values={
                name: found.values[key].reshape(shape, order="F")
                for name, (key, shape) in assembly.variables.items()
            },
            dual_values={name: price(found) for name, price in assembly.prices.items()} if duals else {},
            decisions=decisions,
            expansions=expansions,
        )


class Unread(_FromCVXPY):
    """A CVXPY problem that goes whole to a library solver. With no dual of ours, no bound is proved.

    Attributes:
        cause: The expression that was not recognised.
    """

    is_library_only = True

    def __init__(self, problem: cp.Problem, cause: str) -> None:
        self.problem, self.cause = problem, cause
        # It works on a copy, which later changes do not reach and which leaves the user's variables alone.
        self.unknowns = [cp.Variable(own.shape, own.name(), **own.attributes) for own in problem.variables()]
        copies = {id(own): copy for own, copy in zip(problem.variables(), self.unknowns, strict=True)}
        copies |= {id(parameter): cp.Constant(parameter.value) for parameter in problem.parameters()}
        self.own = cp.Problem(
            problem.objective.tree_copy(copies), [rule.tree_copy(copies) for rule in problem.constraints]
        )
        self.texts = [text_of(part) for part in (problem.objective.expr, *problem.constraints[:_MOST_SHOWN])]
        self.sense = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self.ids = [
            [variable.id for variable in problem.variables()],
            [rule.id for rule in problem.constraints],
        ]
        self.functions = {
            k: (
                function,
                next((j for j, own in enumerate(problem.variables()) if own is function.intercept), None),
            )
            for k, variable in enumerate(problem.variables())
            if (function := getattr(variable, "function", None))
        }

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"problem": None, "last_id": lin_utils.get_id()}

    def __setstate__(self, state: dict[str, int]) -> None:
        # CVXPY numbers its objects in each process, and new ones must not take this problem's numbers.
        lin_utils.ID_COUNTER.count = max(lin_utils.ID_COUNTER.count, state.pop("last_id") + 1)
        vars(self).update(state)

    @property
    def provable(self) -> bool:
        return False

    def statement(self) -> Statement:
        rules = self.own.constraints
        notes = [f"the objective is {self.texts[0]}"]
        notes += [f"S requires {text}" for text in self.texts[1:]]
        notes += [f"S requires {len(rules) - _MOST_SHOWN} more"] * (len(rules) > _MOST_SHOWN)
        notes.append(f"it goes to a library solver, as this was not recognised: {self.cause}")
        lines = [
            ("minimise" if self.sense > 0 else "maximise", "h(z)"),
            *labelled("subject to", ["z ∈ S"] * bool(rules)),
        ]
        return Statement(f"CVXPY problem: {self._size} unknowns", lines, notes)

    def dual(self) -> Model:
        raise ValueError(f"the problem has no dual here, as this was not recognised: {self.cause}")

    def obstacle(self) -> str | None:
        return (
            "a mixed-integer solver gives no bound that can be checked"
            if self.own.is_mixed_integer()
            else None
        )

    @property
    def _size(self) -> int:
        return sum(variable.size for variable in self.unknowns)

    def present(self) -> Candidate:
        assert self.problem is not None
        return Candidate(coef=np.concatenate([*map(flat, _present_values(self.problem).values())]))

    def formulate(self) -> Form[Candidate]:
        problem = cp.Problem(self.own.objective, self.own.constraints)

        def read() -> Candidate:
            if any(variable.value is None for variable in self.unknowns):
                return Candidate()
            prices = [rule.dual_value for rule in problem.constraints]
            coef = np.concatenate([flat(value_of(variable, variable.shape)) for variable in self.unknowns])
            return Candidate(coef=coef, details={"dual values": prices})

        return Form(problem, read)

    def _values(self, coef: Array) -> list[Array]:
        """Each variable's value, moved to where its attributes allow."""
        variables = self.unknowns
        pieces = np.split(coef, np.cumsum([variable.size for variable in variables])[:-1])
        return [
            variable.project(own.reshape(variable.shape, order="F"))
            for variable, own in zip(variables, pieces, strict=True)
        ]

    def assess(self, candidate: Candidate) -> Bounds:
        if (coef := vector(candidate.coef, self._size, "coef")) is None:
            return NO_LOWER, NO_UPPER
        for variable, own in zip(self.unknowns, self._values(coef), strict=True):
            variable.save_value(own)
        rules, size = [*self.own.constraints, *self.own.objective.expr.domain], float(np.abs(coef).max())
        broken = max((violation(rule, size) for rule in rules), default=0.0)
        with np.errstate(all="ignore"):
            value = float(np.nan_to_num(self.sense * self.own.objective.value, nan=np.inf, posinf=np.inf))
        point = replace(candidate, coef=coef, conic=None)
        upper = Witness(np.inf if broken else value, point, {"primal_feasibility": broken}, estimate=value)
        if candidate.conic is None or self.own.is_mixed_integer() or not self._conic.takes(*candidate.conic):
            return NO_LOWER, upper
        estimate, residuals = self._conic.estimate(*candidate.conic)
        return Witness(
            -np.inf, Candidate(conic=candidate.conic), residuals, basis="residual", estimate=estimate
        ), upper

    @cached_property
    def _conic(self) -> Conic:
        return Conic.of(self.to_cvxpy())

    def floor(self, lower: Witness, upper: Witness) -> float:
        return _FLOOR

    def answer(self, lower: Witness, upper: Witness) -> Candidate:
        return replace(upper.point or Candidate(), conic=lower.point and lower.point.conic)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> ProblemSolution:
        if upper.point is None:
            return ProblemSolution(**outcome, values={}, dual_values={}, decisions={}, expansions={})
        values, decisions = self._values(upper.point.coef), {}
        for k, (function, intercept) in self.functions.items():
            space = function.space if function.kernel else None
            coef = values[k] if space is None else function.expansion(values[k])
            decisions[function.key] = _decision(
                function.data, space, coef, 0.0 if intercept is None else float(values[intercept])
            )
        prices = zip(self.ids[1], upper.point.details.get("dual values", ()), strict=False)
        outcome["objective"] = self.sense * upper.estimate  # the point may be a hair outside its constraints
        return ProblemSolution(
            **outcome,
            values=dict(zip(self.ids[0], values, strict=True)),
            dual_values={name: own for name, own in prices if own is not None},
            decisions=decisions,
            expansions={},
        )


def _decision(data: Dataset, space: KernelSpace | None, coef: Array, intercept: float) -> Decision:
    return space.decision(coef, intercept, _NO_CLASSES) if space else Plane(coef, intercept, _NO_CLASSES)


def _present_values(problem: cp.Problem) -> dict[int, Array]:
    for variable in problem.variables():
        if variable.value is None and not getattr(getattr(variable, "function", None), "found", None):
            raise ValueError(
                f"the variable {variable.name()} has no value; solve the problem, or give an answer"
            )
    return {v.id: value_of(v, v.shape) for v in problem.variables() if v.value is not None}


def from_cvxpy(problem: cp.Problem) -> Recognised | Unread:
    """A CVXPY problem as a model, with its parameters at their present values.

    If all its terms are [recognised](cvxpy.md#what-is-recognised), the model has a dual, the tuned solvers and a
    duality certificate. Otherwise it goes whole to a library solver, and its `cause` says why.

    Args:
        problem: A convex `cvxpy.Problem`.

    Returns:
        A `Model`.

    Raises:
        ValueError: If the problem is not convex by CVXPY's rules, or a parameter has no value.

    Examples:
        >>> import cvxpy as cp
        >>> x = cp.Variable(2, name="x")
        >>> model = no.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x - 3) + cp.norm1(x))))
        >>> round(no.solve(model.dual()).objective, 4)
        5.5
    """
    if not isinstance(problem, cp.Problem):
        raise TypeError(f"from_cvxpy takes a cvxpy.Problem, not {type(problem).__name__}")
    for name, part in [
        ("the objective", problem.objective),
        *((f"constraint {k}", rule) for k, rule in enumerate(problem.constraints)),
    ]:
        if not part.is_dcp():
            raise ValueError(f"{name} is not convex by CVXPY's rules: {text_of(_first_fault(part))}")
    for parameter in problem.parameters():
        value_of(parameter)
    if not problem.variables() or any(variable.is_complex() for variable in problem.variables()):
        raise ValueError("the problem needs at least one variable, and all must be real")
    try:
        return Recognised(problem, assemble(problem))
    except Unrecognised as cause:
        return Unread(problem, str(cause))


def _first_fault(part: cp.Expression | cp.Constraint | cp.Minimize) -> object:
    """The smallest piece that breaks the rules."""
    return next((_first_fault(arg) for arg in part.args if not arg.is_dcp()), part)
