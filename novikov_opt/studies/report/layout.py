"""A comparison laid out once, as headings, tables and notes, for the terminal and for the page."""

from collections.abc import Iterable, Iterator, Sequence
from math import isfinite, isnan

from novikov_opt.models.regression import RegressionSolution
from novikov_opt.studies.results import Results
from novikov_opt.studies.tables import Section
from novikov_opt.studies.trials import REFUSED, Row


def sections(results: Results, timings: bool = False) -> Iterator[Section]:
    for key in results.problems:
        yield from problem_sections(results, key, timings)
    yield from closing_sections(results)


def problem_sections(results: Results, key: tuple[str, float], timings: bool) -> Iterator[Section]:
    """The tables of one model at one tolerance."""
    (name, tol), rows = key, results.problems[key]
    ran = [row for row in rows if row.verdict != REFUSED]
    forms = results.models[name]
    title = next(iter(forms.values())).statement().title
    if len(results.models) > 1 or name != "model 1":
        title = f"{name}: {title}"
    records = {row: results.record(row) for row in ran}

    def column(field: str, style: str, rows: Sequence[Row] = ran) -> list[str]:
        values = (records[row][field] for row in rows)
        return ["-" if isnan(value) else format(value, style) for value in values]

    local = any(row.solution and row.solution.certificate.basis == "stationarity" for row in ran)
    is_regression = any(isinstance(row.solution, RegressionSolution) for row in ran)
    has_dual = any(hasattr(model, "dual") for model in forms.values())
    columns = {
        "solver": [_name(row) for row in ran],
        "form": [row.form if "dual" in forms else "-" for row in ran],
        "seconds": column("seconds", ".4f"),
        "iterations": column("iterations", ".0f"),
        "objective": column("objective", ".8g" if has_dual else ".6g"),
        **({"residual": column("residual", ".0e")} if local else {"gap": column("gap", ".1e")}),
        "shortfall": [] if has_dual else [_share(records[row]["shortfall"]) for row in ran],
        "claim": [records[row]["claim"] or "-" for row in ran],
        "verdict": [row.verdict for row in ran],
        "error": column("training_error", ".4g" if is_regression else ".2%"),
    }
    columns = {head: cells for head, cells in columns.items() if head == "claim" or set(cells) - {"-"}}
    notes = _reasons(rows)
    lower, upper = results.bounds[name]
    if "shortfall" in columns:
        proved = isfinite(lower) and isfinite(upper)
        bounds = f"the best bound: {lower:.8g} ≤ optimum ≤ {upper:.8g}"
        notes.append(f"The shortfall is from {bounds if proved else 'the best found; no bound is proved'}.")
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
        columns |= {"runs": column("runs", "d"), "threads": [str(row.threads or "-") for row in ran]}
        yield Section("Seconds", columns)


def closing_sections(results: Results) -> Iterator[Section]:
    if len(results.models) > 1 and len(means := results.means()):
        styles = {"tol": "g", "seconds": ".4f", "relative": ".1f"}
        columns = {name: [format(cell, styles.get(name, "")) for cell in means[name]] for name in means}
        note = "The shift is 0.01 s. A problem that is not solved counts as the time limit."
        yield Section(f"Shifted geometric means over {len(results.models)} models", columns, [note])
    limit = f" The time limit was {results.time_limit:g} s." if isfinite(results.time_limit) else ""
    notes = [
        "The claim is the solver's own word; the gap and the verdict are the certificate's. The error is on "
        f"the training rows. Seconds are for building and solving, in the fastest warm run.{limit}"
    ]
    yield Section("", {}, notes + ["Interrupted: these are the rows so far."] * results.interrupted)


def _name(row: Row) -> str:
    return f"auto: {row.solution.solver}" if row.solver == "auto" and row.solution else row.solver


def _share(value: float) -> str:
    return "-" if isnan(value) else f"{value:.2%}" if value < 10 else f"{value:.3g}×"


def _reasons(rows: Iterable[Row]) -> list[str]:
    """Why each row fell short, with equal reasons said once."""
    labels: dict[str, list[str]] = {}
    for row in rows:
        if not row.solved:
            labels.setdefault("refused, as " * (row.verdict == REFUSED) + row.reason, []).append(row.label)
    return [f"{', '.join(names)}: {' '.join(reason.split())}" for reason, names in labels.items()]
