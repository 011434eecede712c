"""The one place that certifies candidates, keeps the best bounds, and decides when to stop."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf, isfinite
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.models.solution import INTERRUPTED, Outcome, Seconds, Solution, Step
from novikov_opt.numerics.deadline import OutOfTime, by_cutoff
from novikov_opt.numerics.machine import own_threads
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Certificate, Status, Witness
from novikov_opt.solvers.protocol import Context, Nested, Solver

_FREE_CHECKS = 50  # the first candidates that are not interim are all checked
_WORK_PER_CHECK = 30  # after that, a solver works this many times as much as the check that follows,
_SHARE_PER_CHECK = 0.02  # and at least this share of all that it has worked
_OVERTIME = 0.3  # seconds past the deadline or Ctrl-C, after which a piece of work is dropped
_LAST_CHECK = 1 / 6  # the share of the time limit by which the last check may run over too
LATE = "the time limit was reached"
_SPENT = "the iteration limit was reached"
_VERDICTS = {
    Status.OPTIMAL: "the gap is within the tolerance",
    Status.STATIONARY: "neither block can improve on its own",
    Status.INFEASIBLE: "no point meets the constraints",
    Status.UNBOUNDED: "the objective falls without end",
}
_NO_BOUND = "the residuals are small, but no bound follows from them"


class Best(NamedTuple):
    """The best bounds so far, and the last dual point whose residuals were small though it proved nothing."""

    lower: Witness
    upper: Witness
    certificate: Certificate
    stationary: Witness | None = None


class Run[S: Solution]:
    """One solve: named solvers in turn, until the certificate is settled."""

    may_stall = True

    def __init__(
        self, model: Model[S], routes: Iterable[tuple[str, Solver]], context: Context, *, borrows: bool
    ) -> None:
        self.model, self.context, self.tol = model, context, context.aim
        self.seconds, rest = 0.0, iter(routes)  # the solver's own, with building and without checks
        if (first := self._timed(partial(next, rest, None))) is None:
            raise ValueError(f"no solver can take this model: {model.no_cvxpy_form()}")
        self.solver, self.routes = first[1], chain([first], rest)
        self.borrows = borrows  # whether a solver with no bound of its own may take one from a second solve
        # Only the checks that are due decide anything. A watcher is also shown what the others found.
        self.best = self.shown = Best(
            NO_LOWER, NO_UPPER, Certificate(Status.FAILED, -inf, inf, inf, {}, "duality", self.tol)
        )
        self.latest, self.claim, self.count = Candidate(), "", 0
        self.unchecked = False
        self.reason = ""
        self.history: list[Step] = []
        self.details: dict[str, Any] = {}
        self.began, self.certify_seconds = perf_counter(), 0.0
        self.work, self.work_at_check, self.checks = 0.0, 0.0, 0
        self.least_error, self.idle = inf, 0

    @property
    def certificate(self) -> Certificate:
        return self.shown.certificate

    def finish(self, show: Callable[[Run], None] | None = None) -> S:
        try:
            for _ in self.steps():
                if show:
                    show(self)
        except KeyboardInterrupt:
            self.borrows, self.context.interrupted, self.context.deadline = False, True, perf_counter()
            self._catch_up()
        if self.context.interrupted:
            self.reason = INTERRUPTED
        return self.solution()

    def steps(self) -> Iterator[None]:
        """Advance by one candidate at a time. If someone is stepping through them, each is checked."""
        while route := self._timed(partial(next, self.routes, None)):
            name, solver = route
            self.solver, self.least_error, self.idle, known = solver, inf, 0, len(self.context.routes)
            spares = not self.context.stepping and self.solver.spares_blas(self.model)
            with own_threads() if spares else nullcontext():
                try:
                    reason = yield from self._follow(name, known)
                finally:
                    self._name_route(name, known)
                self._catch_up()
            limit = LATE if reason == LATE else self._limit()
            if limit or self.is_done(self.best.certificate):
                break
        explained = "; ".join(
            filter(None, [reason, None if self.is_done(self.best.certificate) else self.model.obstacle()])
        )
        if not self.best.certificate.status.settled and self.best.stationary:
            lower = replace(self.best.stationary, value=self.best.lower.value)
            self.shown = Best(lower, self.best.upper, self.model.judge(lower, self.best.upper, self.tol))
        if self.best.upper.point is None and self.claim.startswith(("infeasible", "unbounded")):
            explained = f"the solver calls it {self.claim}, but no proof of that was found"
        self.reason = self.verdict(self.certificate) or limit or self.reason or explained

    def _follow(self, name: str, known: int) -> Generator[None, None, str]:
        """Go through one solver's candidates, and say why they ended."""
        try:
            candidates = self._timed(lambda: iter(self.solver.candidates(self.model, self.context)))
            advance = partial(next, candidates, None)
            while (
                candidate := self._timed(lambda: by_cutoff(self.context.deadline + _OVERTIME, advance))
            ) is not None:
                if not isinstance(candidate, Candidate):
                    raise TypeError(f"a solver yields Candidate(coef=...), not {type(candidate).__name__}")
                self.latest, self.unchecked, self.count = candidate, True, self.count + 1
                self.claim, self.work = candidate.claim or self.claim, self.work + candidate.work
                self.details |= candidate.details
                self._name_route(name, known)
                if (due := self._is_due(candidate)) or self.context.stepping:
                    self.check(candidate, due)
                done = candidate.progress is None and self.is_done(self.best.certificate)
                self.reason = self.verdict(self.certificate) if done else self.details.pop("reason", "")
                yield
                if done:
                    break
                if limit := self._limit():
                    return limit
                if self.may_stall and self.idle >= self.solver.patience:
                    return "the solver stalled"
        except OutOfTime:
            return LATE
        except (ArithmeticError, np.linalg.LinAlgError) as error:
            return f"the solver failed: {error}"
        except MemoryError as error:
            if not self.count:
                raise
            return str(error)
        return "the solver ended short of the tolerance"

    def _timed[T](self, work: Callable[[], T]) -> T:
        """Do some of the solver's work, on its clock."""
        began = perf_counter()
        try:
            return work()
        finally:
            self.seconds += perf_counter() - began

    def _limit(self) -> str:
        """Which limit has been reached, if any. The time that a last check needs is kept for it."""
        if self.iterations >= self.context.max_iter:
            return _SPENT
        if (deadline := self.context.deadline) == inf:
            return ""
        return (
            LATE if perf_counter() + self.unchecked * self.model.check_seconds(self.latest) > deadline else ""
        )

    def _name_route(self, name: str, known: int) -> None:
        """A solver that has not named routes of its own is one route."""
        if len(self.context.routes) == known:
            self.context.routes.append(name)

    def is_done(self, certificate: Certificate) -> bool:
        return certificate.status.settled and not (
            certificate.status is Status.STATIONARY and self.model.provable
        )

    def verdict(self, certificate: Certificate) -> str:
        is_unproved = certificate.status is Status.STATIONARY and certificate.basis == "residual"
        return _NO_BOUND if is_unproved else _VERDICTS.get(certificate.status, "")

    def _is_due(self, candidate: Candidate) -> bool:
        if candidate.claim or (candidate.progress is None and self.checks < _FREE_CHECKS):
            return True
        return self.work - self.work_at_check >= max(_WORK_PER_CHECK, _SHARE_PER_CHECK * self.work)

    def _catch_up(self) -> None:
        if self.unchecked:
            self.check(self.latest, due=True)
        elif not self.count and self._limit() == LATE and (primal := primal_of(self.model)):
            self.check(
                Candidate(coef=np.zeros(primal.space.size), multipliers=np.zeros(len(primal.data))), True
            )

    def check(self, candidate: Candidate, due: bool) -> None:
        began, model, tol = perf_counter(), self.model, self.tol
        limit = 0.0 if self.context.interrupted else max(0.0, self.context.deadline - self.began)
        try:
            cutoff = self.context.deadline + _OVERTIME + _LAST_CHECK * limit
            lower, upper = by_cutoff(cutoff, partial(model.check, candidate, tol))
        except OutOfTime:
            (lower, upper), self.borrows = by_cutoff(inf, partial(model.unchecked, candidate)), False
        objective, is_final = (lower if model.maximises else upper).value, candidate.progress is None
        if self.borrows and is_final and lower.point is self.best.lower.point is None:
            self.borrows = False
            if upper.basis == "duality":
                lower = borrowed_bound(model, self.context.solve, tol)
        same, before = self.shown is self.best, self.best
        if due or is_final:
            self.best, self.unchecked = self._merged(before, lower, upper), False
        self.shown = self.best if same and self.best is not before else self._merged(self.shown, lower, upper)
        if due:
            self.work_at_check, self.checks = self.work, self.checks + 1
            if (error := self.best.certificate.error) < 0.99 * self.least_error:
                self.least_error, self.idle = error, 0
            elif is_final:
                self.idle += 1
        self.certify_seconds += perf_counter() - began
        proof = self.certificate
        self.history.append(
            Step(self.seconds, self.iterations, objective, proof.lower, proof.upper, proof.gap)
        )

    def _merged(self, best: Best, lower: Witness, upper: Witness) -> Best:
        """A point that proves itself is kept whole, so that the answer does not depend on which were checked."""
        certificate = self.model.judge(lower, upper, self.tol)
        if self.is_done(certificate):
            return Best(lower, upper, certificate)
        stationary = lower if certificate.status is Status.STATIONARY else best.stationary
        lower = _better(best.lower, lower, 1)
        upper = upper if self.solver.baseline and upper.point else _better(best.upper, upper, -1)
        return Best(lower, upper, self.model.judge(lower, upper, self.tol), stationary)

    @property
    def iterations(self) -> int:
        return self.count if self.latest.iterations is None else int(self.latest.iterations)

    def as_shown(self, certificate: Certificate) -> Certificate:
        """For the objective as the model shows it."""
        return certificate if self.model.sense > 0 else certificate.negated()

    def _require_same_data(self) -> None:
        """X is the user's own array, so a solver of theirs can write to it. No bound would then hold."""
        is_ours = type(self.solver).__module__.startswith("novikov_opt.")
        if (
            not is_ours
            and isinstance(data := getattr(self.model, "data", None), Dataset)
            and data.has_changed()
        ):
            raise ValueError(
                f"the solver {self.solver.name} changed the model's X in place; let it work on a copy"
            )

    def solution(self) -> S:
        self._require_same_data()
        (lower, upper, certificate, _), model = self.shown, self.model
        upper = NO_UPPER if certificate.status is Status.INFEASIBLE else upper
        answer, own = model.answer(lower, upper), lower if model.maximises else upper
        objective = certificate.lower if model.maximises else certificate.upper
        if certificate.basis == "residual" and (model.maximises or not isfinite(objective)):
            objective = own.estimate
        history = tuple(self.history)
        if model.sense < 0:
            objective = -objective
            history = tuple(step.negated() for step in history)
        details = {**answer.details, **self.details}
        build = self.context.build_seconds
        outcome = Outcome(
            objective=objective,
            certificate=self.as_shown(certificate),
            reason=self.reason or "the solver is still running",
            point=replace(answer, details=details) if details else answer,
            solver=self.solver.name,
            routes=tuple(self.context.routes),
            claim=self.claim,
            iterations=self.iterations,
            history=history,
            seconds=Seconds(build, self.seconds - build, self.certify_seconds),
            details=details,
        )
        return model.solution(outcome, lower, upper)


def _better(kept: Witness, new: Witness, sign: int) -> Witness:
    if new.point is None or kept.point is None:
        return kept if new.point is None else new
    if new.value == kept.value:  # where neither proves more, the more nearly exact is the better
        return min(new, kept, key=lambda witness: max(witness.residuals.values(), default=0.0))
    return new if sign * new.value > sign * kept.value else kept


def borrowed_bound(model: Model, solve: Nested, tol: float) -> Witness:
    """A lower bound for a point that came without multipliers: from a solve of its model, checked anew."""
    return replace(
        model.check(replace(solve(model, tol=tol / 10).point, claim="solved"), tol / 10)[0], borrowed=True
    )
