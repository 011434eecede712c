"""The norm ball at p = 1 over single features, where alternation crawls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.fusion import Fusion
from novikov_opt.models.svm import SVM
from novikov_opt.solvers.protocol import Context, Solver, SolverError
from novikov_opt.terms.penalties import L1
from novikov_opt.terms.priors import NormBall


@dataclass(frozen=True)
class L1Search(Solver):
    """There the penalty is ½‖a‖₁², so the optimum is also that of the 1-norm SVM with weight t = ‖a‖₁.

    Two such SVMs bracket t. Mixing their solutions gives a point, and the mixture's ‖a‖₁ or the weight at
    which they cost the same gives the next t. The pieces are finitely many, so the search ends.
    """

    name = "l1-search"

    def refusal(self, model: Model) -> str | None:
        able = (
            isinstance(model, Fusion) and model.prior == NormBall(1) and not (model.kernels or model.groups)
        )
        return None if able else "it solves fusion of single features under NormBall(1) only"

    def candidates(self, model: Fusion, context: Context) -> Iterator[Candidate]:
        ends: dict[bool, tuple[np.ndarray, float, float]] = {}  # by whether ‖a‖₁ is over t
        t = float(np.sqrt(model.C * model.data.weights.sum()) / 4)
        for steps in range(1, 100):
            svm = SVM(model.data, model.C, penalty=t * L1(), intercept=model.intercept)
            solved = context.solve(svm, tol=context.tol / 10)
            if solved.coef is None:
                raise SolverError(f"a 1-norm SVM has no answer: {solved.reason}")
            coef, size, last = solved.coef, float(np.abs(solved.coef).sum()), t
            ends[size > t] = coef, size, solved.objective - t * size
            t = size or t / 10
            if len(ends) == 2:
                (large, more, less_loss), (small, less, more_loss) = ends[True], ends[False]
                t = (
                    float(np.clip((more_loss - less_loss) / (more - less), less, more))
                    if more > less
                    else size
                )
                coef = small + (large - small) * ((t - less) / (more - less) if more > less else 0.0)
            yield Candidate(coef=coef, multipliers=solved.multipliers, iterations=steps, claim="bracketed")
            if abs(t - last) <= 1e-13 * last or solved.certificate.gap > 100 * context.tol:
                return
