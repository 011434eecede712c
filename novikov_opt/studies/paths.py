"""A model along one parameter."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np

from novikov_opt.models.base import Candidate, Model
from novikov_opt.solvers.protocol import Solver
from novikov_opt.solvers.registry import solve


def path(
    build: Callable[[Any], Model], values: Iterable[Any], solver: str | Solver = "auto", tol: float = 1e-6
) -> Any:
    """Solve `build(value)` for each value in turn, each from the last solution, and each certified.

    A model that is not convex may reach another stationary point than it would from a cold start.

    Returns:
        A data frame with a row for each value: `value`, `status`, `objective`, `gap` (or the largest
        residual), `iterations`, `seconds`, `training_error`, `nonzero` (selected features, coefficients or
        support vectors) and the `solution` itself. After Ctrl-C it holds the values reached.
    """
    import pandas as pd

    rows: list[tuple[Any, ...]] = []
    past: list[tuple[Any, Candidate]] = []
    shape = None
    for value in values:
        began, model = perf_counter(), build(value)
        before, shape = shape, _shape(model)
        past = past[-2:] if shape == before else []
        last = solve(model, solver, tol, start=_forecast(past, value))
        past.append((value, last.point))
        kept = getattr(last, "support", getattr(last, "coef", None))
        measures = last.objective, last.certificate.error, last.iterations, perf_counter() - began
        error = getattr(last, "training_error", np.nan)
        rows.append(
            (value, str(last.status), *measures, error, 0 if kept is None else np.count_nonzero(kept), last)
        )
        if last.interrupted:
            break
    columns = ["value", "status", "objective", "gap", "iterations", "seconds", "training_error", "nonzero"]
    return pd.DataFrame(rows, columns=[*columns, "solution"])


def _forecast(past: list[tuple[Any, Candidate]], value: Any) -> Candidate | None:
    """A start on the line through the last two solutions. An SVM's path in C is straight between its kinks."""
    if len(past) < 2 or not all(
        isinstance(v, Real) and np.isfinite(float(v)) for v in (value, past[0][0], past[1][0])
    ):
        return past[-1][1] if past else None
    (first, old), (second, new) = past
    ahead = (value - second) / (second - first) if first != second else 0
    if new.relevance is not None or not 0 < ahead < 3:
        return new
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in ("coef", "intercept", "multipliers")}
    return replace(
        new,
        **{name: b + ahead * (b - a) for name, (a, b) in pairs.items() if a is not None and b is not None},
    )


def _shape(model: Any) -> tuple[Any, ...]:
    """What must agree for one model's solution to be a start for the next."""
    model = getattr(model, "primal", model)
    has_kernel = bool(getattr(model, "kernel", None) or getattr(model, "kernels", None))
    return (
        type(model),
        getattr(model, "data", None) and model.data.X.shape,
        has_kernel,
        getattr(model, "size", 0),
    )
