"""Models that are a `Composite`. Each states its own, and how its candidates map to that one's points."""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from textwrap import shorten
from typing import Self, TypeVar, Unpack

import numpy as np

from novikov_opt.composite.cvxpy_form import Form, dual_form, primal_form
from novikov_opt.composite.form import Composite, Fit, Point, Square
from novikov_opt.composite.reader import Rule, Rules, read_constraints
from novikov_opt.composite.spaces import FeatureSpace, KernelSpace, Space
from novikov_opt.composite.statement import Statement
from novikov_opt.composite.text import Notation, Text
from novikov_opt.data.dataset import Dataset
from novikov_opt.decisions.base import Decision
from novikov_opt.kernels.algebra import Kernel
from novikov_opt.kernels.standard import STATELESS, Linear, as_kernel
from novikov_opt.models.base import Bounds, Model, RoundingModel, require_dataset
from novikov_opt.models.candidate import Candidate, Report, vector
from novikov_opt.models.penalty import parts_of
from novikov_opt.models.solution import FunctionSolution, Outcome
from novikov_opt.numerics.arrays import Array, scattered
from novikov_opt.numerics.caching import cached_property
from novikov_opt.numerics.rounding import Rounded
from novikov_opt.optimality.bounds import blame, bounds, descends_without_end
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Witness
from novikov_opt.optimality.conic import Conic
from novikov_opt.optimality.intercepts import free_from_sample
from novikov_opt.terms.losses import CustomLoss
from novikov_opt.terms.own import OwnConstraint, OwnFunction
from novikov_opt.terms.penalties import Penalty, Ridge

F = TypeVar("F", bound=FunctionSolution, covariant=True)

_OWN = "multipliers of own constraints"  # their key in a candidate's details
_ONE = np.float64(1).tobytes()
_MOST_GRAM_ROWS = 5000  # up to here, wide data have the Gram matrix in their default dual


class Convex(RoundingModel[F]):
    """A function f, linear or in a kernel's space, fitted to rows under a convex loss and penalty."""

    data: Dataset
    kernel: Kernel | None
    penalty: Penalty | None = Ridge()
    constraints: Rules | None = None
    intercept = True
    shifts = True  # whether moving all the rows would change only the intercept

    @abstractmethod
    def _fit(self) -> tuple[Fit, Array]:
        """The term on the data, and the cost of each free variable."""

    @abstractmethod
    def _notation(self) -> Notation: ...

    @property
    def variables(self) -> tuple[str, ...]:
        """The fields of a `Candidate` that hold the free variables."""
        return ("intercept",) if self.intercept else ()

    def __post_init__(self) -> None:
        require_dataset(self.data)
        kernel = None if self.kernel in (None, Linear()) else as_kernel(self.kernel)
        if kernel and (self.penalty != Ridge() or self.constraints is not None):
            raise ValueError("with a kernel there are no coefficients to penalise otherwise, or to constrain")
        fitted = kernel and kernel.fitted(self.data).suited(self.data, self.intercept and self.shifts)
        object.__setattr__(self, "kernel", fitted)
        self.composite  # noqa: B018  (what it refuses is refused now)

    def __getstate__(self) -> dict[str, object]:
        """Only its arguments. What follows from them is worked out again."""
        return {
            name: value
            for name, value in vars(self).items()
            if name in getattr(self, "__dataclass_fields__", ())
        }

    @cached_property
    def rules(self) -> list[Rule]:
        """The user's constraints."""
        given = self.constraints
        return [] if given is None else read_constraints(given, self.data.X.shape[1], self.intercept)

    @cached_property
    def composite(self) -> Composite:
        """The model in the one form that the engines and the certificate take."""
        fit, cost = self._fit()
        if self.kernel:
            return Composite(KernelSpace(self.data, self.kernel), np.empty(0), cost, fit)
        diagonal, blocks, tilt = parts_of(self.penalty, self.data)
        blocks += [rule.block for rule in self.rules if rule.block]
        centred = self.intercept and self.shifts and all(block.E is None for block in blocks)
        return Composite(FeatureSpace(self.data, centred), diagonal, cost, fit, tuple(blocks), tilt)

    def on(self, data: Dataset, kernel: Kernel | None) -> Self:
        """The same model on other data, or with another kernel."""
        return replace(self, data=data, kernel=kernel)  # type: ignore[type-var]

    @property
    def space(self) -> Space:
        return self.composite.space

    @property
    def provable(self) -> bool:
        return self.composite.has_dual

    # From a candidate to a point, and back.

    def point(self, candidate: Candidate) -> Point:
        composite, space = self.composite, self.space
        if candidate.intercept and not self.intercept:
            raise ValueError(f"the model has no intercept, but the candidate's is {candidate.intercept:g}")
        coef = vector(candidate.coef, space.size, "coef")
        given = [getattr(candidate, name) for name in self.variables]
        known = [np.ravel(value)[0] for value in given if value is not None]
        if 0 < len(known) < len(given):
            raise ValueError(
                f"give both {' and '.join(self.variables)}, or neither, for the best to be found"
            )
        free = np.array(known, float) if len(known) == len(given) else None
        if free is not None and not np.isfinite(free).all():
            coef = free = None
        if free is not None and isinstance(space, FeatureSpace) and space.is_moved:
            free = None if coef is None else free + np.eye(1, len(free))[0] * space.score_of_centre(coef)
        multipliers = vector(candidate.multipliers, len(self.data), "multipliers")
        if multipliers is None:
            return Point(coef, free)
        return Point(coef, free, (multipliers[composite.fit.rows], *self._block_duals(candidate)))

    def _block_duals(self, candidate: Candidate) -> list[Array | None]:
        blocks = self.composite.blocks
        sizes = [
            0 if isinstance(block, Square) or not block.term.has_dual else block.A.shape[0]
            for block in blocks
        ]
        fits = sum(sizes) and candidate.shares is not None and np.size(candidate.shares) == sum(sizes)
        if (shares := vector(candidate.shares, sum(sizes), "shares") if fits else None) is None:
            return [None] * len(blocks)
        return [part if len(part) else None for part in np.split(-shares, np.cumsum(sizes)[:-1])]

    def candidate(self, point: Point, **report: Unpack[Report]) -> Candidate:
        composite, space, (coef, free, duals, conic) = self.composite, self.space, point
        values = {} if free is None else dict(zip(self.variables, free.tolist(), strict=True))
        if values and isinstance(space, FeatureSpace) and space.is_moved:
            values = {} if coef is None else values | {"intercept": free[0] - space.score_of_centre(coef)}  # type: ignore[index]
        multipliers = shares = None
        if duals and duals[0] is not None:
            multipliers = scattered(duals[0], composite.fit.rows, len(self.data))
            pairs = [
                (block, own)
                for block, own in zip(composite.blocks, duals[1:], strict=True)
                if own is not None
            ]
            known = [own for block, own in pairs if block.term.has_dual and not isinstance(block, Square)]
            shares = -np.concatenate(known) if known else None
            if prices := [own for block, own in pairs if isinstance(block.term, OwnConstraint)]:
                report["details"] = {_OWN: prices}
        intercept = values.get("intercept", None if self.intercept or coef is None else 0.0)
        return Candidate(
            coef=coef,
            intercept=intercept,
            rho=values.get("rho"),
            multipliers=multipliers,
            shares=shares,
            conic=conic,
            **report,
        )

    def answer(self, lower: Witness[Point], upper: Witness[Point]) -> Candidate:
        primal, dual = upper.point or Point(), lower.point or Point()
        return self.candidate(Point(primal.coef, primal.free, dual.duals, dual.conic))

    def _function(
        self, outcome: Outcome, upper: Witness[Point], classes: Array
    ) -> tuple[Decision | None, Array | None]:
        """What predicts, and its scores on the training rows."""
        if upper.point is None or upper.point.coef is None:
            return None, None
        decision = self.space.decision(upper.point.coef, outcome["point"].intercept or 0.0, classes)
        if upper.scores is None:
            return decision, None
        return decision, upper.scores + (upper.point.free[0] if self.intercept else 0.0)  # type: ignore[index]

    def _prices(self, lower: Witness[Point]) -> list[Array] | None:
        """The multiplier of each of the user's constraints, as CVXPY would give it."""
        if not (self.rules and lower.point and lower.point.duals):
            return None
        duals = dict(zip(self.composite.parts, lower.point.duals, strict=True))
        found = [duals[rule.block] if rule.block else np.empty(0) for rule in self.rules]
        known = [(rule, own) for rule, own in zip(self.rules, found, strict=True) if own is not None]
        return [rule.multiplier(own) for rule, own in known] if len(known) == len(found) else None

    # The certificate.

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        composite, point = self.composite, self.point(candidate)
        is_solvers = bool(candidate.claim) or candidate.progress is not None or candidate.provisional
        polish = candidate.intercept is None or is_solvers
        lower, upper = bounds(
            composite, point, precise=precise, polish=polish, final=candidate.progress is None
        )
        if candidate.conic is not None and not composite.has_dual and lower.point is None:
            lower = self._estimate(candidate, point)
        ray = vector(candidate.ray, self.space.size + len(composite.cost), "ray")
        if ray is not None and upper.value < np.inf:  # a ray needs a point to start from
            direction = Point(ray[: self.space.size], ray[self.space.size :])
            upper = replace(upper, value=-np.inf) if descends_without_end(composite, direction) else upper
        return lower, upper

    def _estimate(self, candidate: Candidate, point: Point) -> Witness[Point]:
        """For terms with no dual: the residuals of the conic form, and the bound 0 if no term is ever negative."""
        assert candidate.conic is not None
        conic, (x, z) = self._conic, (np.asarray(part, float) for part in candidate.conic)
        if (len(x), len(z)) != (len(conic.c), len(conic.b)) or not np.isfinite(np.append(x, z)).all():
            return Witness(-np.inf)
        estimate, residuals = conic.estimate(x, z)
        prices, duals = iter(candidate.details.get(_OWN, ())), point.duals
        if duals:
            is_own = [isinstance(part.term, OwnConstraint) for part in self.composite.parts]
            duals = tuple(
                next(prices, None) if own else dual for own, dual in zip(is_own, duals, strict=True)
            )
        least = self.composite.least if self._is_never_negative else -np.inf
        return Witness(
            least, Point(duals=duals, conic=(x, z)), residuals, basis="residual", estimate=estimate
        )

    @cached_property
    def _conic(self) -> Conic:
        return Conic.of(self.to_cvxpy())

    @cached_property
    def _is_never_negative(self) -> bool:
        import cvxpy as cp

        own = [
            (part.term, len(part.weights) if isinstance(part, Fit) else part.A.shape[0])
            for part in self.composite.parts
        ]
        signs = (
            t.function(cp.Variable(size)).is_nonneg()
            for t, size in own
            if isinstance(t, CustomLoss | OwnFunction)
        )
        return all(signs)

    def blame(self, lower: Witness, upper: Witness) -> dict[str, float]:
        return blame(self.composite, lower, upper) if lower.basis == "duality" else {}

    def following(self, previous: Model | None) -> Self:
        if not (isinstance(self.space, KernelSpace) and type(self.kernel) in STATELESS):
            return self
        shared = previous.space if isinstance(previous, Convex) and previous.data is self.data else None
        if not (isinstance(shared, KernelSpace) and shared.kernel == self.kernel):
            shared = copy(self.space)
            shared.last = shared.image(np.zeros(shared.size))
        step = copy(self)  # with only its arguments
        object.__setattr__(step, "composite", replace(self.composite, space=shared))
        return step

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        seconds = (1e-2 if self.rules else 1e-4) + 3e-8 * len(self.data)
        if candidate is None or not isinstance(self.space, KernelSpace):
            return seconds + 3e-10 * self.space.work()
        support = candidate.multipliers if candidate.coef is None else candidate.coef
        return seconds + self.space.image_seconds(0 if support is None else int(np.count_nonzero(support)))

    def unchecked(self, candidate: Candidate) -> Bounds:
        composite, (coef, free, duals, _) = self.composite, self.point(candidate)
        if coef is None and self.kernel and duals and duals[0] is not None:
            coef = composite.alpha(Rounded(duals[0], 0.0)).value
        if coef is None or not isinstance(self.space, KernelSpace):  # only a kernel's checks take long
            return NO_LOWER, NO_UPPER
        free = free_from_sample(composite, self.space, coef) if free is None else free
        return Witness(composite.least, Point(duals=duals)), Witness(np.inf, Point(coef, free))

    # Its other forms.

    def dual(self, form: str = "auto") -> "Dual[F]":
        """The dual, as a model. `form` is "gram", "factored", or "auto" for the one that suits the shape."""
        return Dual(self, form)

    def no_cvxpy_form(self) -> str | None:
        is_written = all(part.term.has_cvxpy_form for part in self.composite.parts)
        return None if is_written else "a penalty is given only by its proximal map"

    def formulate(self) -> Form[Candidate]:
        moved = isinstance(self.space, FeatureSpace) and self.space.is_moved
        names = [
            {"intercept": "score_at_centre" if moved else "b"}.get(name, name) for name in self.variables
        ]
        problem, read = primal_form(self.composite, names)
        # With no constraints, the best intercept for the coefficients is no worse than the solver's.
        keeps_free = bool(self.rules) or not self.provable
        return Form(problem, lambda: self.candidate(read() if keeps_free else read()._replace(free=None)))

    @property
    def text(self) -> Text:
        return Text(self.composite, self._notation())

    def statement(self) -> Statement:
        return self.text.primal()

    def lagrangian(self) -> Statement:
        """The Lagrangian, as mathematics."""
        return self.text.lagrangian()

    def kkt(self) -> Statement:
        """The optimality conditions, as mathematics."""
        return self.text.kkt()

    def _symbols(
        self,
        name: str,
        margin: str,
        corner: str,
        balances: list[str],
        note: str,
        *,
        price: str = "",
        linear: str = "",
    ) -> Notation:
        """The notation, given what is the model's own. In `margin`, {} stands for the function's value."""
        terms, loss = self.penalty.terms if self.penalty else (), self.composite.fit.term
        notes = [note, *dict.fromkeys(term.note for _, term in terms if term.note)]
        notes += [f"f is in the space of the kernel K(x, y) = {self.kernel}"] if self.kernel else []
        notes += [f"ℓ is the loss {loss.name!r}"] if isinstance(loss, CustomLoss) else []
        notes += [f"S requires {shorten(rule.text, 70, placeholder=' …')}" for rule in self.rules]
        signed, score = (
            "λⱼ" if self.composite.fit.signs is None else "gⱼλⱼ",
            "f(xⱼ)" if self.kernel else "a·xⱼ",
        )
        return Notation(
            name,
            margin.format(score),
            corner,
            signed,
            price,
            linear,
            balances,
            terms,
            notes,
            bool(self.rules),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Dual(RoundingModel[F]):
    """The dual of a convex model. It shares the primal's certificate, and its objective is the lower bound.

    For an SVM it is: maximise Σⱼ λⱼ − ½ Σⱼₖ gⱼgₖλⱼλₖKⱼₖ over 0 ≤ λ ≤ Cw with Σ gλ = 0.
    """

    primal: Convex[F]
    form: str = "auto"
    maximises = True

    def __post_init__(self) -> None:
        composite = self.primal.composite
        if self.form not in ("auto", "gram", "factored"):
            raise ValueError(f"the dual's form is 'auto', 'gram' or 'factored', not {self.form!r}")
        if self.form == "gram" and not composite.is_plain:
            raise ValueError("only a positive definite quadratic penalty has a Gram matrix; use 'factored'")
        if self.form == "auto":
            wide = len(self.data) <= min(composite.space.size, _MOST_GRAM_ROWS) and composite.is_plain
            object.__setattr__(self, "form", "gram" if self.primal.kernel or wide else "factored")

    @property
    def data(self) -> Dataset:
        return self.primal.data

    @property
    def provable(self) -> bool:
        return self.primal.provable

    def dual(self) -> Convex[F]:
        return self.primal

    def statement(self) -> Statement:
        return self.primal.text.dual(self.form == "gram")

    def no_cvxpy_form(self) -> str | None:
        return (
            self.primal.no_cvxpy_form()
            if self.provable
            else "with your own terms, only the primal has a closed form"
        )

    def formulate(self) -> Form[Candidate]:
        problem, read = dual_form(self.primal.composite, self.form == "gram")
        keeps_free = bool(self.primal.rules)
        return Form(
            problem, lambda: self.primal.candidate(read() if keeps_free else read()._replace(free=None))
        )

    def assess(self, candidate: Candidate, precise: bool = False) -> Bounds:
        return self.primal.assess(candidate, precise)

    def floor(self, lower: Witness, upper: Witness) -> float:
        return self.primal.floor(lower, upper)

    def blame(self, lower: Witness, upper: Witness) -> dict[str, float]:
        return self.primal.blame(lower, upper)

    def answer(self, lower: Witness, upper: Witness) -> Candidate:
        return self.primal.answer(lower, upper)

    def solution(self, outcome: Outcome, lower: Witness, upper: Witness) -> F:
        return self.primal.solution(outcome, lower, upper)

    def check_seconds(self, candidate: Candidate | None = None) -> float:
        return self.primal.check_seconds(candidate)

    def unchecked(self, candidate: Candidate) -> Bounds:
        return self.primal.unchecked(candidate)


def primal_of(model: object) -> Convex | None:
    """The convex model that this one is, or is the dual of; None for any other model."""
    return model if isinstance(model, Convex) else model.primal if isinstance(model, Dual) else None


def ones_column(count: int, columns: int = 1) -> Array:
    """The column of an intercept, which takes no memory."""
    return np.ndarray((count, columns), float, _ONE, strides=(0, 0))
