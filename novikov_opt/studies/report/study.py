"""A comparison of solvers as one page, which opens with its summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

from novikov_opt.data.display import html_table
from novikov_opt.studies.plot.solvers import convergence, has_curves, profiles
from novikov_opt.studies.report import layout
from novikov_opt.studies.report.page import mathematics, picture, text, verbatim, write_page
from novikov_opt.studies.results import Measure, Results
from novikov_opt.studies.sections import as_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES: tuple[Measure, ...] = ("time", "iterations")


def write_report(results: Results, path: str | PathLike[str], about: str, drawn: Sequence[str]) -> None:
    write_page(path, "A comparison of solvers", _body(results, about, drawn))


def _body(results: Results, about: str, drawn: Sequence[str]) -> Iterator[str]:
    is_many = len(results.about) > 1
    titles = {name: name if is_many or name != "model 1" else "The model" for name in results.about}
    parts = {"profiles": "Performance profiles"} if len(results.problems) > 1 else {}
    parts |= {"memory": "Peak memory", **{f"problem-{k}": title for k, title in enumerate(titles.values())}}
    parts |= ({"data": "The data"} if about else {}) | {"machines": "Hardware and versions"}

    def heading(anchor: str) -> str:
        return f'<h2 id="{anchor}">{text(parts[anchor])}</h2>'

    yield "<h2>Summary</h2>" + as_html(
        [*layout.summaries(results, _MEASURES), *layout.closing_sections(results, False)]
    )
    links = "".join(f'<li><a href="#{anchor}">{text(title)}</a>' for anchor, title in parts.items())
    yield f"<h2>Contents</h2><nav><ul>{links}</ul></nav>"
    if "profiles" in parts:
        yield heading("profiles")
        for by in _MEASURES:
            yield picture(f"Profiles by {by}", partial(_draw_profiles, results, by))
    yield (
        heading("memory")
        + f"<details><summary>The table</summary>{as_html(layout.summaries(results, ['memory']))}</details>"
    )
    for k, name in enumerate(titles):
        body = "\n".join(_problem(results, name, name in drawn))
        folded = f"<details><summary>The model, each run, and the solvers' options</summary>{body}</details>"
        yield heading(f"problem-{k}") + (folded if is_many else body)
    if about:
        yield heading("data") + verbatim(about)
    yield heading("machines")
    for machine, *versions in dict.fromkeys((row.machine, *row.versions.items()) for row in results.rows):
        yield html_table(None, [("machine", machine), *versions])


def _problem(results: Results, name: str, is_drawn: bool) -> Iterator[str]:
    yield from map(mathematics, results.about[name].statements.values())
    for key in (key for key in results.problems if key[0] == name):
        yield as_html(layout.problem_sections(results, key, timings=True))
    for by in _MEASURES if is_drawn and has_curves(results, name) else ():
        yield picture(f"Convergence by {by}", partial(_draw_convergence, results, name, by))
    used = {row.label: results.record(row) for row in results.rows if row.model == name and row.runs}
    heads = ["solver", "form", "options", "library_options"]
    table = html_table(heads, ([record[head] or "" for head in heads] for record in used.values()))
    yield f"<details><summary>The solvers' options</summary>{table}</details>"


def _draw_profiles(results: Results, by: Measure, figure: Figure) -> None:
    profiles(results, by=by, ax=figure.subplots())


def _draw_convergence(results: Results, name: str, by: Measure, figure: Figure) -> None:
    convergence(results, name, by=by, ax=figure.subplots())
