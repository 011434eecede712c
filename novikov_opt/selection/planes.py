"""Each class against the rest, under a ridge and a curved loss: solved side by side on one copy of the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from novikov_opt.composite.form import Rows
from novikov_opt.data.dataset import Dataset
from novikov_opt.engines.ridge_sweep import ridge_sweep
from novikov_opt.models.candidate import Candidate
from novikov_opt.models.svm import SVM, SVMSolution
from novikov_opt.numerics.arrays import Array, dense
from novikov_opt.numerics.machine import in_parallel
from novikov_opt.optimality.certificate import Status
from novikov_opt.selection.sweepers import suits_rows
from novikov_opt.solvers.protocol import Context, Solver
from novikov_opt.solvers.registry import solved
from novikov_opt.terms.piecewise import Piecewise

_TALL = 8  # rows for each feature: with fewer, an ordinary solve works among the rows and is quicker


@dataclass
class _FiniteNewton(Solver):
    """`rows` are the data less their `centre`, with a last column of ones."""

    rows: Array
    centre: Array
    loss: Piecewise
    name = "newton"

    def candidates(self, model: SVM, context: Context) -> Iterator[Candidate]:
        context.routes.append("batch")
        signs, C = model.data.signs, float(model.C)
        program = Rows.of(self.loss, model.data.weights, 0.0, signs)
        (coef,), (level,), (steps,) = ridge_sweep(self.rows, program, np.array([C]), 1.0)
        if steps < 0:
            return
        shortfall = program.target - self.rows @ np.append(coef, level)
        alpha = C * np.clip(shortfall / program.curvature, program.low, program.high)
        yield Candidate(
            coef=coef,
            intercept=float(level - self.centre @ coef),
            multipliers=signs * alpha + 0.0,
            iterations=max(1, int(steps)),
        )


def suits_planes(data: Dataset, loss: Piecewise, budget: float) -> bool:
    return len(data) >= _TALL * data.X.shape[1] and suits_rows(data, loss, budget)


def planes(models: Sequence[SVM], loss: Piecewise, tol: float) -> list[SVMSolution | None]:
    """The solutions of models that differ only in their labels, with None where the gap was not closed."""
    X = dense(models[0].data.X)
    solver = _FiniteNewton(np.column_stack([X - (centre := X.mean(0)), np.ones(len(X))]), centre, loss)
    found = dict[int, SVMSolution]()
    in_parallel(lambda k: found.update({k: solved(models[k], solver, tol)}), range(len(models)))
    return [found[k] if found[k].status is Status.OPTIMAL else None for k in range(len(models))]
