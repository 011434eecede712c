"""A comparison laid out once, as headings, tables and notes, for the terminal, the page and the paper."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf, isfinite, isnan
from textwrap import shorten
from typing import Any

from novikov_opt.studies.results import Measure, Results, column_of
from novikov_opt.studies.rows import REFUSED, UNSEEDED, Row
from novikov_opt.studies.sections import Section

_FEW_PROBLEMS = 4
_LONGEST_CLAIM = 40
_HEADINGS = {"time": "Seconds", "iterations": "Iterations", "memory": "Peak megabytes"}


def sections(results: Results, timings: bool = False, details: bool | None = None) -> Iterator[Section]:
    is_few = len(results.problems) <= _FEW_PROBLEMS
    is_detailed = (is_few or timings) if details is None else details
    for key in results.problems if is_detailed else ():
        yield from problem_sections(results, key, timings)
    if not (is_few and is_detailed) or any(results.medians().seeds > 1):
        yield from summaries(results, ["time", "iterations"])
    yield from closing_sections(results, is_detailed)


def summary_cells(results: Results, by: Measure, tol: float) -> dict[str, dict[str, str]]:
    """For each solver and problem that it ran: the median and the range over its seeds, or why there is none."""
    name, medians = column_of(by), results.medians()

    def number(value: float) -> str:
        if value == inf:
            return "∞"
        return (
            f"{value:.0f}"
            if by != "time" or value >= 100
            else f"{value:#.3g}"
            if value >= 1e-4
            else f"{value:.6f}"
        )

    cells: dict[str, dict[str, str]] = {}
    for cell in medians[medians.tol == tol].to_dict("records"):
        spread = (
            f" ({number(cell[f'{name}_low'])}–{number(cell[f'{name}_high'])})" if cell["seeds"] > 1 else ""
        )
        share = f" ({cell['successes']} of {cell['seeds']} solved)" if cell["successes"] else ""
        cells.setdefault(cell["solver"], {})[cell["model"]] = (
            number(cell[name]) + spread if cell["solved"] else cell["verdict"] + share
        )
    return cells


def summaries(results: Results, measures: Sequence[Measure]) -> Iterator[Section]:
    """A problem × solver table for each tolerance and measure."""
    for tol in results.tols:
        names = [name for name, own in results.problems if own == tol]
        for by in measures:
            cells = summary_cells(results, by, tol)
            columns = {solver: [own.get(name, "-") for name in names] for solver, own in cells.items()}
            head = "problem" if "problem" not in columns else "problem "
            yield Section(f"{_HEADINGS[by]} to come within {tol:g} of the optimum", {head: names} | columns)
    notes = ["With several seeds, a cell has the median, and then the least and the most."] * any(
        results.medians().seeds > 1
    )
    notes += ["A dash marks a problem that a solver does not take, or that was not run."] * bool(
        results.summary().isna().any(axis=None)
    )
    yield Section("", {}, notes)


def problem_sections(results: Results, key: tuple[str, float], timings: bool) -> Iterator[Section]:
    """The tables of one model at one tolerance."""
    (name, tol), rows = key, results.problems[key]
    ran, about = [row for row in rows if row.verdict != REFUSED], results.about[name]
    title = next(iter(about.statements.values())).title
    if len(results.about) > 1 or name != "model 1":
        title = f"{name}: {title}"
    records = {row: results.record(row) for row in ran}

    def column(field: str, style: str, rows: Sequence[Row] = ran) -> list[str]:
        values = (records[row][field] for row in rows)
        return ["-" if value is None or isnan(value) else format(value, style) for value in values]

    is_local = any(row.solution and row.solution.certificate.basis == "stationarity" for row in ran)
    columns = {
        "solver": [row.solver for row in ran],
        "form": [row.form if "dual" in about.statements else "-" for row in ran],
        "seed": column("seed", "d") if len({row.seed for row in ran} - {None}) > 1 else [],
        "seconds": column("seconds", ".4f"),
        "iterations": column("iterations", ".0f"),
        "objective": column("objective", ".8g"),
        "shortfall": [
            _share(records[row]["shortfall"]) + "*" * _rests_on_reference(records[row]) for row in ran
        ],
        **({"residual": column("residual", ".0e")} if is_local else {"own gap": column("own_gap", ".0e")}),
        "claim": [shorten(records[row]["claim"], _LONGEST_CLAIM, placeholder="…") or "-" for row in ran],
        "verdict": [row.verdict for row in ran],
        "error": column("training_error", ".4g" if about.is_regression else ".2%"),
    }
    columns = {head: cells for head, cells in columns.items() if head == "claim" or set(cells) - {"-"}}
    notes, (lower, upper) = _reasons(rows), results.bounds[name]
    if "shortfall" in columns:
        ends = " to ".join(dict.fromkeys(f"{end:.9g}" for end in (lower, upper)))
        is_proved = isfinite(lower) and isfinite(upper)
        best = f"the proved optimum, {ends}" if is_proved else "the best found; no bound is proved"
        notes.append(f"The shortfall is the relative distance from {best}.")
    if methods := [row.solution.solver for row in ran if row.solver == "auto" and row.solution]:
        notes.append(f"auto chose {methods[0]}.")
    if any(map(_rests_on_reference, records.values())):
        notes.append(
            "* The verdict rests on a bound that is borrowed from a reference solve, and not on its own gap."
        )
    yield Section(f"{title}; tolerance {tol:g}", columns if ran else {}, notes)

    if counted := [row for row in ran if not isnan(row.correction_bound)]:
        details = [row.solution.details for row in counted if row.solution]
        columns = {
            "perceptron": [row.solver for row in counted],
            "corrections": column("corrections", ".0f", counted),
            "bound": column("correction_bound", ".6g", counted),
            "passes": [str(own["passes"]) for own in details],
            "rows wrong": [str(own["errors"]) for own in details],
            "exhausted": [str(len(own["exhausted"])) for own in details],
        }
        note = "The bound is Novikoff's D²/d₀². Without a margin it is inf, or under a budget k₂."
        yield Section("Corrections", columns, [note])
    if timings and ran:
        columns = {"solver": [row.label for row in ran]}
        columns |= {part: column(f"{part}_seconds", ".4f") for part in ("build", "solve", "certify")}
        columns |= {
            "peak MB": column("peak_mb", ".0f"),
            "runs": column("runs", "d"),
            "threads": column("threads", "d"),
        }
        yield Section("Seconds and memory", columns)


def closing_sections(results: Results, is_detailed: bool) -> Iterator[Section]:
    if len(results.about) > 1 and len(means := results.means()):
        styles = {"tol": "g", "seconds": ".4f", "relative": ".1f"}
        columns = {name: [format(cell, styles.get(name, "")) for cell in means[name]] for name in means}
        note = "The shift is 0.01 s. A problem that is not solved counts as the time limit."
        yield Section(f"Shifted geometric means over {len(results.about)} models", columns, [note])
    limit = f" The time limit was {results.time_limit:g} s." if isfinite(results.time_limit) else ""
    notes = [] if is_detailed else _common_reasons(results.rows)
    notes.append(
        f"Each run ends at its first point within the tolerance. Seconds leave out the checks.{limit}"
    )
    notes += [
        "The claim is the solver's own word, which decides nothing. The error is on the training rows."
    ] * is_detailed
    if len(results.machines) > 1:
        notes += [f"@{k} ran on {machine}." for k, machine in enumerate(results.machines, 1)]
    yield Section("", {}, notes + ["Interrupted: these are the rows so far."] * results.interrupted)


def _rests_on_reference(record: dict[str, Any]) -> bool:
    return bool(record["borrowed"] and record["solved"])


def _share(value: float) -> str:
    return (
        "-"
        if isnan(value)
        else f"{value:.0e}"
        if value < 1e-3
        else f"{value:.2%}"
        if value < 10
        else f"{value:.3g}×"
    )


def _reasons(rows: Iterable[Row]) -> list[str]:
    """Why each row fell short, with equal reasons said once."""
    labels: dict[str, dict[str, None]] = {}
    for row in rows:
        if not row.solved or row.reason == UNSEEDED:
            labels.setdefault("refused, as " * (row.verdict == REFUSED) + row.reason, {})[row.label] = None
    return [f"{', '.join(names)}: {' '.join(reason.split())}" for reason, names in labels.items()]


def _common_reasons(rows: Sequence[Row]) -> list[str]:
    """The same over many problems, without what is said of each one's data."""
    return _reasons(replace(row, reason=row.reason.partition("; ")[0]) for row in rows)
