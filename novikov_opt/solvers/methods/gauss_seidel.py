"""Alternation between the two blocks of a fusion model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate, vector
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.relevance import Relevance
from novikov_opt.models.solution import Solution
from novikov_opt.models.svm import SVMSolution
from novikov_opt.numerics.arrays import Array, whole
from novikov_opt.solvers.protocol import Context, Solver, SolverError
from novikov_opt.terms.priors import NormBall

_MEMORY = 6  # past steps that an extrapolation draws on


@dataclass(frozen=True)
class GaussSeidel(Solver):
    """Solve the SVM for fixed r, then r for fixed a, from equal relevances. The criterion never rises.

    Attributes:
        svm_solver: What solves the SVM block. It starts from the last solution.
        relevance_solver: "auto", "closed-form", "relevance-newton", "simple-iteration" or a CVXPY solver.
        accelerated: Whether to try Anderson's extrapolation in ln r, which is kept only if the criterion
            falls by as much as the plain step is sure to make it.
        rounds: The most SVM solves.

    Examples:
        >>> model = no.Fusion(no.generate.blobs(), prior=no.NormBall(2))
        >>> print(no.solve(model, no.solvers.GaussSeidel(accelerated=False)).status)
        optimal
    """

    svm_solver: str | Solver = "auto"
    relevance_solver: str | Solver = "auto"
    accelerated: bool = True
    rounds: int = 3000
    patience = 10**9

    def __post_init__(self) -> None:
        whole(self.rounds, "rounds")

    @property
    def name(self) -> str:
        return "gauss-seidel" if self.accelerated else "gauss-seidel-plain"

    def refusal(self, model: Model) -> str | None:
        return None if isinstance(model, Fusion) else "it solves fusion models only"

    def candidates(self, model: Fusion, context: Context) -> Iterator[Candidate]:
        prior, links, solves, misses = model.prior, model.links, 0, 0

        def svm_step(r: Array, start: Solution | Candidate | None) -> tuple[SVMSolution, float]:
            nonlocal solves, misses
            solved = context.solve(model.svm_block(r), self.svm_solver, context.tol / 10, start)
            solves += 1
            misses += solved.certificate.gap > context.tol
            if solved.coef is None or misses > 20:
                raise SolverError(f"the SVM block could not be solved: {solved.reason}")
            return solved, solved.objective + prior.value(r, links) / 2

        given = vector(context.start.relevance, model.size, "relevance") if context.start else None
        r = prior.feasible(
            np.ones(model.size)
            if given is None
            else np.maximum(given, 1e-3 * given.max() * isinstance(prior, NormBall))
        )
        solved, criterion = svm_step(r, context.start)
        past: list[tuple[Array, Array]] = []
        boost = 2.0
        while solves <= self.rounds:
            yield replace(solved.point, relevance=r, iterations=solves, claim="alternating", details={})
            block = Relevance(model.squares(solved.coef, r), prior, model.positions)
            best = self._relevance_step(block, model, r, context)
            if isinstance(prior, NormBall):  # a relevance that reached zero could never come back
                best = prior.feasible(np.maximum(best, 1e-3 * context.tol * best.max() / model.size))
            promised = criterion - max(0.0, block.value(r) - block.value(best))
            logs, step = np.log(r), np.log(best / r)
            if np.abs(step).max() < 1e-13:
                return
            past = [*past[-_MEMORY:], (logs, step)]
            if self.accelerated and len(past) > 1:
                jump = _anderson(past, r if isinstance(prior, NormBall) else None)
                trials = [jump, boost * step] if jump @ step > 0 else [boost * step]
                for move in trials:
                    trial = prior.feasible(np.exp(logs + np.clip(move, step - 3, step + 3)))
                    found, value = svm_step(trial, solved)
                    if move is not jump:
                        boost = boost * 1.5 if value <= promised else max(2.0, boost / 3)
                    if value <= promised:
                        r, solved, criterion = trial, found, value
                        break
                    past = past[-1:]
                if criterion <= promised and r is trial:
                    continue
            r, (solved, criterion) = best, svm_step(best, solved)

    def _relevance_step(self, block: Relevance, model: Fusion, r: Array, context: Context) -> Array:
        object.__setattr__(block, "links", model.links)  # its ordering is worked out once
        if self.relevance_solver == "auto":
            return model.prior.best(block.squares, model.links, r)
        solved = context.solve(block, self.relevance_solver, context.tol**2 * 100, Candidate(relevance=r))
        if solved.relevance is None:
            raise SolverError(f"the relevance block has no answer: {solved.reason}")
        return solved.relevance


def _anderson(past: list[tuple[Array, Array]], weights: Array | None) -> Array:
    """The move to where the mixture of past points with the least residual would step."""
    logs, steps = (np.array(part) for part in zip(*past, strict=True))
    changes, scale = np.diff(steps, axis=0), 1.0 if weights is None else np.sqrt(weights)
    mixture = np.linalg.lstsq((changes * scale).T, steps[-1] * scale, rcond=1e-8)[0]
    return steps[-1] - mixture @ (np.diff(logs, axis=0) + changes)
