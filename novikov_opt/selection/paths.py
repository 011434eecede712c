"""A model along one parameter."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from novikov_opt.kernels.standard import STATELESS
from novikov_opt.models.base import Model, Stated
from novikov_opt.models.composed import Composed
from novikov_opt.models.solution import Solution
from novikov_opt.models.svm import SVM
from novikov_opt.selection.batch import Batched
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import as_model, solve
from novikov_opt.terms.losses import Hinge

if TYPE_CHECKING:
    from pandas import DataFrame


_MOST_HELD = 15_000  # rows, whose kernel matrix takes 1,800 MB


def path[Value](
    build: Callable[[Value], Model | Stated] | Stated,
    values: Iterable[Value],
    solver: str | Solver = "auto",
    tol: float = 1e-6,
) -> DataFrame:
    """Solve `build(value)` for each value in turn, each from the last solution, and each certified.

    In place of `build`, a CVXPY problem with one parameter is solved for each value of that.

    A model that is not convex may reach another stationary point than it would from a cold start.

    Args:
        build: A function from one value to a model, or a CVXPY problem with one parameter.
        values: The values, in the order in which to solve.
        solver: A name from `solvers.available()`, or a `Solver` object.
        tol: The relative gap to reach.

    Returns:
        A data frame with a row for each value: `value`, `status`, `objective`, `gap` (or the largest
        residual), `iterations`, `seconds`, `training_error`, `nonzero` (selected features, coefficients or
        support vectors) and the `solution` itself. After Ctrl-C it holds the values reached.

    Examples:
        >>> data = no.generate.blobs(100, 10)
        >>> table = no.path(lambda C: no.SVM(data, C, penalty=no.L1()), [0.001, 0.1, 10])
        >>> table.nonzero.tolist()[::2]
        [0, 10]
    """
    import pandas as pd

    build = build if callable(build) else _varied(build)
    rows: list[tuple[object, ...]] = []
    last: Solution | None = None
    earlier, batch = None, None
    for value in values:
        began, model = perf_counter(), as_model(build(value))
        start: Solution | None = last if earlier and _shape(earlier) == _shape(model) else None
        try:
            batch = _batch_for(model, earlier, batch, tol) if solver == "auto" else None
            found = batch.solutions(model.C)[0] if batch and isinstance(model, SVM) else None
        except KeyboardInterrupt:
            break
        last, earlier = found or solve(model, solver, tol, start=start), model
        kept = getattr(last, "support", getattr(last, "coef", None))
        measures = last.objective, last.certificate.error, last.iterations, perf_counter() - began
        error = getattr(last, "training_error", np.nan)
        rows.append(
            (
                value,
                str(last.status),
                *measures,
                error,
                np.nan if kept is None else np.count_nonzero(kept),
                last,
            )
        )
        if last.interrupted:
            break
    columns = ["value", "status", "objective", "gap", "iterations", "seconds", "training_error", "nonzero"]
    return pd.DataFrame(rows, columns=[*columns, "solution"])


def _batch_for(model: Model, earlier: Model | None, batch: Batched | None, tol: float) -> Batched | None:
    """Kernel SVMs in a row that differ only in C share one kernel matrix. A user's kernel may change between them."""
    if not (type(model) is SVM and type(earlier) is SVM):
        return None
    is_plain = (
        model.loss == Hinge() and model.intercept and not model.hard and type(model.kernel) in STATELESS
    )
    if not (is_plain and model.kernel and model.data is earlier.data and model.kernel == earlier.kernel):
        return None
    model.data.require_unchanged()
    return batch or Batched(model.data, model.kernel, tol, most=_MOST_HELD)


def _varied(problem: Stated) -> Callable[[object], Stated]:
    if not hasattr(problem, "parameters") or len(parameters := problem.parameters()) != 1:
        raise ValueError(
            "path takes a function from a value to a model, or a CVXPY problem with one parameter"
        )

    def build(value: object) -> Stated:
        parameters[0].value = value
        return problem

    return build


def _shape(model: Model) -> tuple[object, ...]:
    """What must agree for one model's solution to be a start for the next."""
    model = getattr(model, "primal", model)
    has_kernel = bool(getattr(model, "kernel", None) or getattr(model, "kernels", None))
    data = getattr(model, "data", None)
    sizes = (len(model.composite.cost),) if isinstance(model, Composed) else ()
    return type(model), data and data.X.shape, has_kernel, getattr(model, "size", 0), sizes
