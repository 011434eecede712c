"""A comparison's rows, and the statistics that sum them up."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isfinite, nan
from typing import TYPE_CHECKING, Any

import numpy as np

from novikov_opt.models.base import Model
from novikov_opt.numerics.arrays import positive
from novikov_opt.numerics.caching import cached_property
from novikov_opt.studies.trials import REFUSED, Row

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The rows of a comparison. Tables, plots and reports are made from these.

    Attributes:
        rows: A `Row` for each model, tolerance, form and solver, with its `solution`.
        models: The models by name and then by form.
        time_limit: Seconds for each run.
        interrupted: Whether Ctrl-C left rows out.
    """

    rows: tuple[Row, ...]
    models: Mapping[str, Mapping[str, Model]]
    time_limit: float
    interrupted: bool = False

    @cached_property
    def problems(self) -> dict[tuple[str, float], list[Row]]:
        """The rows of each model and tolerance."""
        problems: dict[tuple[str, float], list[Row]] = {}
        for row in self.rows:
            problems.setdefault((row.model, row.tol), []).append(row)
        return problems

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """For each model, the best lower and upper bounds that any row proved."""
        bounds = dict.fromkeys(self.models, (-inf, inf))
        for row in self.rows:
            if row.solution is not None:
                proof, (lower, upper) = row.solution.certificate, bounds[row.model]
                trusted = proof.basis != "residual" or row.solved  # else its lower bound is no proof
                bounds[row.model] = max(lower, proof.lower if trusted else -inf), min(upper, proof.upper)
        return bounds

    def shortfall(self, row: Row) -> float:
        """How far a row's objective is from the best proved bound, as a share of that bound.

        Where no bound is proved, as for a model that is not convex, it is from the best objective found.
        """
        if row.solution is None or not isfinite(value := row.solution.objective):
            return nan
        model = self.models[row.model][row.form]
        maximises = model.maximises == (model.sense > 0)
        found, proved = self.bounds[row.model][:: 1 if maximises else -1]
        if (
            not isfinite(proved)
            and sum(r.solution is not None for r in self.problems[row.model, row.tol]) < 2
        ):
            return nan  # it would be measured against itself
        best = proved if isfinite(proved) else found
        return max(0.0, best - value if maximises else value - best) / (abs(best) or abs(value) or 1.0)

    def records(self) -> list[dict[str, Any]]:
        """The rows as plain values. What a row lacks is NaN."""
        return [self.record(row) for row in self.rows]

    def record(self, row: Row) -> dict[str, Any]:
        """One row as plain values."""
        solution = row.solution
        proof, times = getattr(solution, "certificate", None), getattr(solution, "seconds", None)
        details = getattr(solution, "details", {})
        return {
            **{name: getattr(row, name) for name in ("model", "form", "solver", "tol", "verdict", "solved")},
            "seconds": row.seconds,
            **{name: getattr(solution, name, nan) for name in ("iterations", "objective", "training_error")},
            **{name: getattr(proof, name, nan) for name in ("lower", "upper", "gap")},
            "residual": max(proof.residuals.values(), default=0.0) if proof else nan,
            "shortfall": self.shortfall(row),
            "claim": getattr(solution, "claim", ""),
            "reason": row.reason,
            "method": getattr(solution, "solver", ""),
            **{f"{part}_seconds": getattr(times, part, nan) for part in ("build", "solve", "certify")},
            "corrections": details.get("corrections", nan),
            **{name: getattr(row, name) for name in ("correction_bound", "runs", "threads", "options")},
            "library_options": details.get("options", {}),
        }

    def frame(self) -> "DataFrame":
        """The rows as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def _entrants(self, tol: float | None) -> dict[str, list[Row | None]]:
        """For each solver that took any model, its row on each problem; None where it did not run."""
        problems = [rows for (_, own), rows in self.problems.items() if tol in (None, own)]
        if self.rows and not problems:
            raise ValueError(f"the comparison was not run at the tolerance {tol}")
        taken = [{row.label: row for row in rows if row.verdict != REFUSED} for rows in problems]
        return {label: [rows.get(label) for rows in taken] for own in taken for label in own}

    def means(self, shift: float = 0.01) -> "DataFrame":
        """A data frame of shifted geometric means, exp(mean ln(t + shift)) − shift, for each tolerance.

        A problem that is not solved counts as the time limit, or as the longest time if that is more. The
        columns are `tol`, `solver`, `solved`, `failed`, `skipped` (refused or not run), `seconds` and
        `relative`, which is to the best.
        """
        import pandas as pd

        shift = positive(shift, "shift", zero=True)
        times = [self.time_limit, *(row.seconds for row in self.rows)]
        penalty, records = max(filter(isfinite, times), default=nan), []
        for tol in dict.fromkeys(row.tol for row in self.rows):
            for label, rows in self._entrants(tol).items():
                seconds = np.array([row.seconds if row and row.solved else penalty for row in rows])
                solved, skipped = sum(row.solved for row in rows if row), rows.count(None)
                mean = np.exp(np.log(seconds + shift).mean()) - shift
                records.append((tol, label, solved, len(rows) - solved - skipped, skipped, mean))
        frame = pd.DataFrame(records, columns=["tol", "solver", "solved", "failed", "skipped", "seconds"])
        frame["relative"] = frame.seconds / frame.groupby("tol").seconds.transform("min")
        return frame.sort_values(["tol", "seconds"], ascending=[False, True], ignore_index=True)

    def profiles(self, tol: float | None = None) -> "DataFrame":
        """Dolan and Moré's performance profiles, as a data frame with a column for each solver.

        At the index τ stands the share of the problems that it solved within τ times the fastest solver's
        time. A problem is a model at a tolerance: at `tol`, or by default at each.
        """
        import pandas as pd

        entrants = self._entrants(tol).items()
        times = pd.DataFrame(
            {n: [r.seconds if r and r.solved else nan for r in rows] for n, rows in entrants}
        )
        ratios = times.div(times.min(axis=1), axis=0).to_numpy(float)
        steps = np.union1d([1.0], ratios[np.isfinite(ratios)])
        shares = (ratios <= steps[:, None, None]).sum(1) / max(len(ratios), 1)
        return pd.DataFrame(shares, pd.Index(steps, name="ratio"), times.columns)
