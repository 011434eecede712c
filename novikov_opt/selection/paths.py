"""A model along one parameter."""

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from novikov_opt.models.base import Model, Stated
from novikov_opt.models.composed import Composed
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import as_model, solve

if TYPE_CHECKING:
    from pandas import DataFrame

Value = TypeVar("Value")


def path(
    build: Callable[[Value], Model | Stated] | Stated,
    values: Iterable[Value],
    solver: str | Solver = "auto",
    tol: float = 1e-6,
) -> "DataFrame":
    """Solve `build(value)` for each value in turn, each from the last solution, and each certified.

    In place of `build`, a CVXPY problem with one parameter is solved for each value of that.

    A model that is not convex may reach another stationary point than it would from a cold start.

    Returns:
        A data frame with a row for each value: `value`, `status`, `objective`, `gap` (or the largest
        residual), `iterations`, `seconds`, `training_error`, `nonzero` (selected features, coefficients or
        support vectors) and the `solution` itself. After Ctrl-C it holds the values reached.
    """
    import pandas as pd

    build = build if callable(build) else _varied(build)
    rows: list[tuple[object, ...]] = []
    last = model = None
    shape: tuple[object, ...] = ()
    for value in values:
        began, model = perf_counter(), as_model(build(value)).following(model)
        before, shape = shape, _shape(model)
        last = solve(model, solver, tol, start=last if shape == before else None)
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
