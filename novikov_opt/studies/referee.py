"""The one stopping rule of a study: a run ends at its first candidate that is within the tolerance of the reference."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf, isfinite, nan
from time import perf_counter
from typing import NamedTuple

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.composed import primal_of
from novikov_opt.models.solution import Solution
from novikov_opt.optimality.certificate import NO_LOWER, NO_UPPER, Certificate, Status, Witness, relative_gap
from novikov_opt.solvers.driver import LATE, Run
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import begin

_HEARTBEAT = 0.5  # seconds between two signs of life
_CHECKING = 30.0, 5  # a run's checks may take these seconds, or this many time limits if that is more
_MET = "the objective is within the tolerance of the reference"


class Reference(NamedTuple):
    """The bounds on a model's optimum that a tight solve has proved."""

    lower: Witness = NO_LOWER
    upper: Witness = NO_UPPER

    @staticmethod
    def of(model: Model, tol: float, time_limit: float) -> Reference:
        if not model.provable:
            return Reference()
        run = begin(primal_of(model) or model, "auto", tol, perf_counter() + time_limit)
        run.finish()
        lower, upper = (replace(side, borrowed=True, residuals={}) for side in run.best[:2])
        is_proved = (
            run.best.certificate.basis in ("duality", "exhaustive")
            and -inf < upper.value
            and lower.value < inf
        )
        return Reference(lower, upper) if is_proved else Reference()


class Limits(NamedTuple):
    """The seconds on the solver's own clock, and the candidates, after which a run ends."""

    seconds: float
    steps: float


class Judged(NamedTuple):
    """A run's result at one tolerance. `own_gap` is NaN for a solver that proves no bound of its own."""

    tol: float
    solution: Solution
    own_gap: float
    is_random: bool


class Refereed(Run):
    """A run whose clock stands still while it is checked, so that every candidate can be."""

    limits: Limits
    reference: Reference

    def _timed[T](self, work: Callable[[], T]) -> T:
        self.context.deadline = (
            perf_counter() + getattr(self, "limits", Limits(inf, inf)).seconds - self.seconds
        )
        try:
            return super()._timed(work)
        finally:
            self.context.deadline = inf

    def check(self, candidate: Candidate, due: bool) -> None:
        super().check(replace(candidate, as_given=True), due)

    def _limit(self) -> str:
        if self.seconds > self.limits.seconds:
            return LATE
        if self.count >= self.limits.steps:
            return f"the limit of {self.count} steps was reached"
        if self.certify_seconds > max(_CHECKING[0], _CHECKING[1] * self.limits.seconds):
            return "checking every step took too long; let the solver yield less often"
        return ""

    def judgements(self, tols: Sequence[float], seed: int) -> Iterator[Judged | None]:
        """The result at each tolerance as it is met, and None now and then as a sign of life.

        The run aims at the tightest. It serves the others too, for as long as the solver has not looked at its aim.
        """
        pending, beat = sorted(tols, reverse=True), perf_counter()
        np.random.seed(seed)  # a solver may draw from the global generators
        random.seed(seed)
        before = _global_state()

        def judged(tol: float, certificate: Certificate, reason: str) -> Judged:
            lower, upper, own, _ = self.shown
            is_random = "rng" in self.context.asked or _global_state() != before
            solution = replace(self.solution(), certificate=self.as_shown(certificate), reason=reason)
            return Judged(tol, solution, own.error if lower.point and upper.point else nan, is_random)

        for _ in self.steps():
            pending = pending[-1:] if "tol" in self.context.asked else pending
            if self.unchecked and self._may_meet(pending[0]):
                self.check(self.latest, due=False)
            while pending and self.is_done(certificate := self._against_reference(pending[0])):
                yield judged(
                    pending.pop(0), certificate, _MET if certificate.borrowed else self.verdict(certificate)
                )
            if not pending:
                return
            if perf_counter() > beat + _HEARTBEAT:
                yield None
                beat = perf_counter()
        for tol in pending[-1:] if "tol" in self.context.asked else pending:
            certificate = self._against_reference(tol, is_final=True)
            is_met = certificate.borrowed and certificate.status.settled
            yield judged(tol, certificate, _MET if is_met else self.verdict(certificate) or self.reason)

    def _may_meet(self, tol: float) -> bool:
        """Whether the latest candidate is worth a whole check. Its objective alone is much quicker to have."""
        began, model, (lower, upper) = perf_counter(), self.model, (side.value for side in self.reference)
        if not isfinite(upper if model.maximises else lower):  # then only its own certificate can tell
            return True
        if model.maximises:
            lower = model.assess(self.latest)[0].value
        else:
            upper = model.upper_of(replace(self.latest, as_given=True))
        self.certify_seconds += perf_counter() - began
        return relative_gap(lower, upper, self.shown.certificate.floor) <= 2 * tol

    def _against_reference(self, tol: float, is_final: bool = False) -> Certificate:
        """The solver's own certificate if that settles it, and otherwise its objective beside the reference's bound."""
        (lower, upper, own, _), model = self.shown, self.model
        if is_final or own.error <= tol or own.status in (Status.INFEASIBLE, Status.UNBOUNDED):
            own = model.judge(lower, upper, tol)
        if self.is_done(own):
            return own
        lower, upper = (lower, self.reference.upper) if model.maximises else (self.reference.lower, upper)
        if (gap := relative_gap(lower.value, upper.value, own.floor)) <= tol or (is_final and gap < own.gap):
            return model.judge(lower, upper, tol)
        return own


def _global_state() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


def refereed(
    model: Model, solver: str | Solver, reference: Reference, tol: float, limits: Limits, seed: int
) -> Refereed:
    run = begin(model, solver, tol, inf, kind=Refereed, seed=seed)
    assert isinstance(run, Refereed)
    run.limits, run.reference, run.borrows = limits, reference, False
    run.may_stall = solver == "auto"  # it then tries its next route; any other run ends only at a limit
    return run
