"""The one place that certifies candidates, keeps the best bounds, and decides when to stop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from math import inf
from time import perf_counter
from typing import Any

import numpy as np

from novikov_opt.models.base import NO_LOWER, NO_UPPER, Candidate, Model, Witness
from novikov_opt.numerics.machine import own_threads
from novikov_opt.optimality.certificate import Certificate, Status, judge
from novikov_opt.optimality.solution import INTERRUPTED, Seconds, Solution, Step, solution_of
from novikov_opt.solvers.protocol import Context, Solver

_WORK_PER_CHECK = 20  # how much longer a solver runs than the check that follows
_FREE_CHECKS = 50
_VERDICTS = {
    Status.OPTIMAL: "the gap is within the tolerance",
    Status.STATIONARY: "neither block can improve on its own",
    Status.INFEASIBLE: "no point meets the constraints",
    Status.UNBOUNDED: "the objective falls without end",
}


class Run:
    """One solve: the solvers in turn, until the certificate is settled."""

    def __init__(self, model: Model, solvers: Sequence[Solver], context: Context, *, borrows: bool) -> None:
        self.model, self.solvers, self.context = model, solvers, context
        self.borrows = borrows  # whether a solver with no bound of its own may take one from a second solve
        self.solver = solvers[0]
        self.lower, self.upper = NO_LOWER, NO_UPPER
        self.certificate = judge(model, NO_LOWER, NO_UPPER, context.tol)
        self.latest, self.claim, self.count = Candidate(), "", 0
        self.unchecked = False
        self.reason = ""
        self.history: list[Step] = []
        self.details: dict[str, Any] = {}
        self.began = self.checked_at = perf_counter()
        self.certify_seconds, self.check_seconds = 0.0, model.check_seconds()
        self.mark, self.idle = inf, 0

    def finish(self, show: Callable[["Run"], None] | None = None) -> Solution:
        try:
            with own_threads() if self.solver.spares_blas(self.model) else nullcontext():
                for _ in self.steps(every=False):
                    if show:
                        show(self)
        except KeyboardInterrupt:
            self.borrows, self.context.interrupted = False, True
            self._catch_up()
        if self.context.interrupted:
            self.reason = INTERRUPTED
        return self.solution()

    def steps(self, *, every: bool) -> Iterator[None]:
        """Advance by one candidate at a time, checking `every` one or only as many as is cheap."""
        for solver in self.solvers:
            self.solver, self.mark, self.idle = solver, inf, 0
            reason = "the solver ended short of the tolerance"
            try:
                for candidate in self.solver.candidates(self.model, self.context):
                    self.latest, self.unchecked, self.count = candidate, True, self.count + 1
                    self.claim = candidate.claim or self.claim
                    self.details |= candidate.details
                    if every or self._due(candidate):
                        self._check(candidate)
                    done = self.certificate.status.settled and candidate.progress is None
                    self.reason = (
                        _VERDICTS[self.certificate.status] if done else self.details.pop("reason", "")
                    )
                    yield
                    if done:
                        return
                    if perf_counter() > self.context.deadline:
                        break
                    if self.idle >= self.solver.patience:
                        reason = "the solver stalled"
                        break
            except (ArithmeticError, np.linalg.LinAlgError) as error:
                reason = f"the solver failed: {error}"
            except MemoryError as error:
                if not self.count:
                    raise
                reason = str(error)
            self._catch_up()
            late = perf_counter() > self.context.deadline
            explained = "; ".join(filter(None, [reason, self.model.obstacle()]))
            own = "the time limit was reached" if late else self.reason or explained
            self.reason = _VERDICTS.get(self.certificate.status, own)
            if late or self.certificate.status.settled:
                return

    def _due(self, candidate: Candidate) -> bool:
        if candidate.claim or (candidate.progress is None and len(self.history) < _FREE_CHECKS):
            return True
        return perf_counter() - self.checked_at > _WORK_PER_CHECK * self.check_seconds + 0.005

    def _catch_up(self) -> None:
        if self.unchecked:
            self._check(self.latest)

    def _check(self, candidate: Candidate) -> None:
        began, model, tol = perf_counter(), self.model, self.context.tol
        lower, upper = model.assess(candidate)
        self.check_seconds = perf_counter() - began
        objective = (lower if model.maximises else upper).value
        if self.borrows and candidate.progress is None and lower.point is self.lower.point is None:
            self.borrows = False
            if upper.basis == "duality":
                lower = borrowed_bound(model, self.context.solve, tol)
                self.details["lower bound"] = "from a second solve"
        # A point that proves itself is kept whole, so that the answer does not depend on the clock.
        certificate = judge(model, lower, upper, tol)
        if not certificate.status.settled:
            lower = _better(self.lower, lower, 1)
            upper = upper if self.solver.baseline and upper.point else _better(self.upper, upper, -1)
            certificate = judge(model, lower, upper, tol)
        self.lower, self.upper, self.certificate, self.unchecked = lower, upper, certificate, False
        self._watch(certificate, interim=candidate.progress is not None)
        self.checked_at = perf_counter()
        self.certify_seconds += self.checked_at - began
        seconds = self.checked_at - self.began - self.certify_seconds
        self.history.append(
            Step(seconds, self.iterations, objective, lower.value, upper.value, certificate.gap)
        )

    def _watch(self, certificate: Certificate, *, interim: bool) -> None:
        if certificate.error < 0.99 * self.mark:
            self.mark, self.idle = certificate.error, 0
        elif not interim:
            self.idle += 1

    @property
    def iterations(self) -> int:
        return self.count if self.latest.iterations is None else int(self.latest.iterations)

    def solution(self) -> Solution:
        lower, upper = self.lower, NO_UPPER if self.certificate.status is Status.INFEASIBLE else self.upper
        parts = (vars(witness.point) for witness in (lower, upper) if witness.point)
        given = {name: value for part in parts for name, value in part.items() if value is not None}
        point = replace(Candidate(**given), details=dict(self.details))
        build, total = self.context.build_seconds, perf_counter() - self.began
        return solution_of(
            self.model,
            lower,
            upper,
            objective=self.certificate.lower if self.model.maximises else self.certificate.upper,
            certificate=self.certificate,
            reason=self.reason or "the solver is still running",
            point=point,
            solver=self.solver.name,
            claim=self.claim,
            iterations=self.iterations,
            history=tuple(self.history),
            seconds=Seconds(build, total - build - self.certify_seconds, self.certify_seconds),
            details=point.details,
        )


def _better(kept: Witness, new: Witness, sign: int) -> Witness:
    if new.point is None:
        return kept
    doubts = [max(witness.residuals.values(), default=0.0) for witness in (new, kept)]
    if (
        kept.point is not None and new.basis == "residual" and max(doubts) > 1e-8
    ):  # trust the more nearly exact
        return new if doubts[0] <= doubts[1] else kept
    return new if sign * new.value >= sign * kept.value else kept


def borrowed_bound(model: Model, solve: Callable[..., Any], tol: float) -> Witness:
    """A lower bound for a point that came without multipliers: from a solve of its model, checked anew."""
    return model.assess(solve(model, tol=tol / 10).point)[0]
