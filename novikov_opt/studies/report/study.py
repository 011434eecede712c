"""A comparison of solvers as one page."""

from collections.abc import Iterator, Mapping
from math import isfinite
from os import PathLike
from typing import Literal

from novikov_opt.models.solution import Solution
from novikov_opt.studies.plot.solvers import bounds, profiles
from novikov_opt.studies.report import layout
from novikov_opt.studies.report.page import environment, mathematics, picture, text, verbatim, write_page
from novikov_opt.studies.results import Results
from novikov_opt.studies.tables import as_html, html_table

_PLOTTED = 12  # the most problems whose bounds are drawn


def write_report(results: Results, path: str | PathLike[str], about: str = "") -> None:
    write_page(path, "A comparison of solvers", _body(results, about))


def _body(results: Results, about: str) -> Iterator[str]:
    if about:
        yield verbatim(about)
    yield as_html(layout.closing_sections(results))
    if len(results.problems) > 1:
        yield picture("Performance profiles", lambda figure: profiles(results, ax=figure.subplots()))
    for name, forms in results.models.items():
        yield f"<h2>{text(name if len(results.models) > 1 or name != 'model 1' else 'The model')}</h2>"
        yield from (mathematics(model.statement()) for model in forms.values())
        for index, (key, rows) in enumerate(results.problems.items()):
            if key[0] == name:
                yield as_html(layout.problem_sections(results, key, timings=True))
                runs = {row.label: row.solution for row in rows if row.solution}
                if index < _PLOTTED and any(isfinite(run.objective) for run in runs.values()):
                    yield from (_bounds(runs, "time"), _bounds(runs, "iteration"))
                used = [record for record in map(results.record, rows) if record["runs"]]
                heads = ["solver", "form", "options", "library_options"]
                table = html_table(heads, ([record[head] or "" for head in heads] for record in used))
                yield f"<details><summary>The solvers' options</summary>{table}</details>"
    yield "<h2>Hardware and versions</h2>" + html_table(
        ["part", "on the calling machine"], environment().items()
    )


def _bounds(runs: Mapping[str, Solution], by: Literal["time", "iteration"]) -> str:
    return picture(f"Bounds by {by}", lambda figure: bounds(runs, by=by, ax=figure.subplots()))
