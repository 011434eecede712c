"""A comparison's rows, and the statistics that sum them up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, isfinite, nan
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.numerics.arrays import positive
from novikov_opt.studies.rows import REFUSED, Problem, Row

if TYPE_CHECKING:
    from pandas import DataFrame

type Measure = Literal["time", "iterations", "memory"]

_MEASURES = {"time": "seconds", "iterations": "iterations", "memory": "peak_mb"}
_AS_THEY_ARE = (
    *("model", "form", "solver", "tol", "seed", "verdict", "solved", "seconds", "own_gap", "training_error"),
    *("reason", "peak_mb", "correction_bound", "runs", "threads", "options", "machine"),
)


def column_of(by: str) -> str:
    """The column that holds a measure."""
    if (name := {"iteration": "iterations"}.get(by, by)) not in _MEASURES:
        raise ValueError(f"by is 'time', 'iterations' or 'memory', not {by!r}")
    return _MEASURES[name]


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The rows of a comparison. Tables, plots and reports are made from these, and need no model."""

    rows: tuple[Row, ...]
    models: Mapping[str, Mapping[str, Model]]
    time_limit: float
    interrupted: bool = False
    about: Mapping[str, Problem] = field(default_factory=dict)

    @cached_property
    def problems(self) -> dict[tuple[str, float], list[Row]]:
        """The rows of each model and tolerance."""
        problems: dict[tuple[str, float], list[Row]] = {}
        for row in self.rows:
            problems.setdefault((row.model, row.tol), []).append(row)
        return problems

    @property
    def tols(self) -> list[float]:
        """The tolerances, from the loosest."""
        return sorted({row.tol for row in self.rows}, reverse=True)

    @property
    def machines(self) -> list[str]:
        """Those that the rows ran on. If there are several, "@2" after a solver's name means the second."""
        return [*dict.fromkeys(row.machine for row in self.rows)]

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """For each model, the best lower and upper bounds that its reference or any row proved."""
        bounds = dict.fromkeys(self.about, (-inf, inf))
        for row in self.rows:
            if row.solution is not None:
                proof, (lower, upper) = row.solution.certificate, bounds[row.model]
                proved = proof.lower if proof.basis != "residual" or row.solved else -inf
                bounds[row.model] = (
                    max(lower, proved, row.reference[0]),
                    min(upper, proof.upper, row.reference[1]),
                )
        return bounds

    def distance(self, row: Row, objective: float) -> float:
        """How far an objective of the row's form is from the best proved bound, as a share of that bound.

        Where no bound is proved, as for a model that is not convex, it is from the best objective found.
        """
        maximises = self.about[row.model].maximises[row.form]
        found, proved = self.bounds[row.model][:: 1 if maximises else -1]
        is_alone = (
            not isfinite(proved)
            and sum(r.solution is not None for r in self.problems[row.model, row.tol]) < 2
        )
        if is_alone or not isfinite(objective):  # alone, it would be measured against itself
            return nan
        best = proved if isfinite(proved) else found
        floor = row.solution.certificate.floor if row.solution else 0.0
        size = max(abs(best), floor) or abs(objective) or 1.0
        return max(0.0, best - objective if maximises else objective - best) / size

    def shortfall(self, row: Row) -> float:
        """The `distance` of a row's own objective."""
        return nan if row.solution is None else self.distance(row, row.solution.objective)

    def records(self) -> list[dict[str, Any]]:
        """The rows as plain values. What a row lacks is NaN."""
        return [self.record(row) for row in self.rows]

    def record(self, row: Row) -> dict[str, Any]:
        """One row as plain values."""
        solution = row.solution
        proof, times = getattr(solution, "certificate", None), getattr(solution, "seconds", None)
        details = getattr(solution, "details", {})
        return {
            **{name: getattr(row, name) for name in _AS_THEY_ARE},
            **{name: getattr(solution, name, nan) for name in ("iterations", "objective")},
            **{name: getattr(proof, name, nan) for name in ("lower", "upper", "gap")},
            "borrowed": getattr(proof, "borrowed", ""),
            "residual": max(proof.residuals.values(), default=0.0) if proof else nan,
            "shortfall": self.shortfall(row),
            "claim": getattr(solution, "claim", ""),
            "method": getattr(solution, "solver", ""),
            **{f"{part}_seconds": getattr(times, part, nan) for part in ("build", "solve", "certify")},
            "corrections": details.get("corrections", nan),
            "library_options": details.get("options", {}),
        }

    def frame(self) -> DataFrame:
        """The rows as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def medians(self) -> DataFrame:
        """A data frame with a row for each machine, model, tolerance and solver that ran, over its seeds.

        `seconds`, `iterations` and `peak_mb` are medians, in which a seed that was not solved counts as infinite. Each
        has its `_low` and `_high`, the least and the most. `successes` counts the solved among the `seeds`, and
        `solved` says whether that is more than half.
        """
        return self._medians.copy()

    @cached_property
    def _medians(self) -> DataFrame:
        import pandas as pd

        cells: dict[tuple[str, str, float, str], list[Row]] = {}
        for row in self.rows:
            if row.verdict != REFUSED:
                cells.setdefault((row.machine, row.model, row.tol, row.label), []).append(row)
        records = []
        for key, rows in cells.items():
            costs = np.array(
                [
                    [row.seconds, getattr(row.solution, "iterations", nan), row.peak_mb]
                    if row.solved
                    else [inf] * 3
                    for row in rows
                ]
            )
            successes = sum(row.solved for row in rows)
            spread = np.array([np.median(costs, 0), costs.min(0), costs.max(0)])
            verdict = next((row.verdict for row in rows if row.solved == (2 * successes > len(rows))), "")
            records.append(
                (*key, len(rows), successes, 2 * successes > len(rows), verdict, *spread.T.ravel())
            )
        measures = [name + end for name in _MEASURES.values() for end in ("", "_low", "_high")]
        return pd.DataFrame(
            records,
            columns=[
                "machine",
                "model",
                "tol",
                "solver",
                "seeds",
                "successes",
                "solved",
                "verdict",
                *measures,
            ],
        )

    def _costs(self, by: str, tol: float | None) -> list[DataFrame]:
        """For each machine, a problem × solver table of medians: infinite if not solved, and NaN if not run."""
        import pandas as pd

        if self.rows and tol not in (None, *self.tols):
            raise ValueError(f"the comparison was not run at the tolerance {tol}")
        tables, medians = [], self._medians
        for machine in self.machines:
            problems = [(r.model, r.tol) for r in self.rows if r.machine == machine and tol in (None, r.tol)]
            own = medians[(medians.machine == machine) & (medians.tol.eq(tol) | (tol is None))]
            table = own.pivot(index=["model", "tol"], columns="solver", values=column_of(by))
            index = pd.MultiIndex.from_tuples(dict.fromkeys(problems), names=["model", "tol"])
            tables += [table.reindex(index=index, columns=own.solver.unique())] if problems else []
        return tables

    def summary(self, by: Measure = "time", tol: float | None = None) -> DataFrame:
        """A data frame with a row for each problem and tolerance, and a column for each solver.

        A cell holds the median seconds, iterations or peak megabytes. It is infinite where the problem was not
        solved, and NaN where it was not run.
        """
        import pandas as pd

        return pd.concat(self._costs(by, tol) or [pd.DataFrame()], axis=1, sort=False)

    def means(self, shift: float = 0.01) -> DataFrame:
        """A data frame of shifted geometric means, exp(mean ln(t + shift)) − shift, for each tolerance.

        A problem that is not solved counts as the time limit, or as the longest time if that is more. The
        columns are `tol`, `solver`, `solved`, `failed`, `skipped` (refused or not run), `seconds` and
        `relative`, which is to the best on the same machine.
        """
        import pandas as pd

        shift = positive(shift, "shift", zero=True)
        penalty = max(filter(isfinite, [self.time_limit, *(row.seconds for row in self.rows)]), default=nan)
        records = []
        for tol in self.tols:
            for table in self._costs("time", tol):
                means = np.exp(np.log(table.where(np.isfinite(table), penalty) + shift).mean()) - shift
                for solver, mean in means.sort_values(kind="stable").items():
                    counts = (int(test(table[solver]).sum()) for test in (np.isfinite, np.isinf, np.isnan))
                    records.append((tol, solver, *counts, mean, mean / means.min()))
        return pd.DataFrame(
            records, columns=["tol", "solver", "solved", "failed", "skipped", "seconds", "relative"]
        )

    def profiles(self, tol: float | None = None, by: Measure = "time") -> DataFrame:
        """Dolan and Moré's performance profiles, as a data frame with a column for each solver.

        At the index τ stands the share of the problems that it solved within τ times the least cost of any solver on
        the same machine. A problem is a model at a tolerance: at `tol`, or by default at each.
        """
        import pandas as pd

        ratios: dict[str, Any] = {}
        for table in self._costs(by, tol):
            # No iteration, or no megabyte, counts as one.
            costs = table if by == "time" else table.clip(lower=1)
            ratios |= dict(costs.div(costs.min(axis=1), axis=0).items())
        steps = np.unique([1.0, *(ratio for own in ratios.values() for ratio in own if isfinite(ratio))])
        shares = {solver: (own.to_numpy() <= steps[:, None]).mean(1) for solver, own in ratios.items()}
        return pd.DataFrame(shares, pd.Index(steps, name="ratio"))
