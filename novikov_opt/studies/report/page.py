"""A comparison as one page that needs no network and runs no script."""

import io
import platform
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from html import escape
from importlib.metadata import version
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.data.writing import atomically
from novikov_opt.models.solution import Solution
from novikov_opt.studies.plot import style
from novikov_opt.studies.plot.solvers import bounds, profiles
from novikov_opt.studies.report import layout
from novikov_opt.studies.results import Results
from novikov_opt.studies.tables import html_table, printable, printable_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIBRARIES = "novikov-opt numpy scipy numba scikit-learn cvxpy osqp clarabel scs highspy"
_PLOTTED = 12  # the most problems whose bounds are drawn
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>A comparison of solvers</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc; overflow-wrap: anywhere }
h4 { margin: 1.2rem 0 .4rem }
table { display: block; overflow-x: auto; border-collapse: collapse; font-variant-numeric: tabular-nums;
        margin-bottom: .6rem }
th, td { padding: .15rem .6rem; vertical-align: top }
thead { border-bottom: 1px solid #888 }
tbody tr:nth-child(even) { background: #f4f4f4 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.2rem; margin: 0 }
dt { color: #555 } dd { margin: 0; font: 1.1em "STIX Two Text", Cambria, "DejaVu Serif", serif }
pre { white-space: pre-wrap } img { max-width: 100% } summary { cursor: pointer; margin: .5rem 0 }
.note { margin: .15rem 0; color: #555; font-size: .9em }
</style>
<h1>A comparison of solvers</h1>
"""


def environment() -> dict[str, str]:
    """This machine, and the versions of what ran on it."""
    import psutil
    from joblib import cpu_count

    processor, listing = platform.processor(), Path("/proc/cpuinfo")
    if listing.exists():  # Linux names its processor only here
        names = (line.partition(":")[2] for line in listing.read_text().splitlines() if "model name" in line)
        processor = next(names, processor).strip()
    return {
        "system": platform.platform(),
        "processor": processor or platform.machine(),
        "cores": str(cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 1e9:.1f} GB",
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES.split()},
    }


def write_report(results: Results, path: str | PathLike[str], about: str = "") -> None:
    style.pyplot()  # says what to install
    page = _HEAD + "\n".join(_body(results, about)) + "\n</html>\n"
    with atomically(path) as file:
        file.write(page.encode())


def _body(results: Results, about: str) -> Iterator[str]:
    if about:
        yield f"<pre>{escape(printable_lines(about))}</pre>"
    yield layout.as_html(layout.closing_sections(results))
    if len(results.problems) > 1:
        yield _picture("Performance profiles", lambda figure: profiles(results, ax=figure.subplots()))
    for name, forms in results.models.items():
        yield f"<h2>{_text(name if len(results.models) > 1 or name != 'model 1' else 'The model')}</h2>"
        yield from (_mathematics(model.statement()) for model in forms.values())
        for index, (key, rows) in enumerate(results.problems.items()):
            if key[0] == name:
                yield layout.as_html(layout.problem_sections(results, key, timings=True))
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


def _text(value: object) -> str:
    return escape(printable(value))


def _mathematics(statement: Statement) -> str:
    lines = [*statement.lines, *labelled("where", statement.notes)]
    terms = "".join(f"<dt>{_text(label)}</dt><dd>{_text(line)}</dd>" for label, line in lines)
    return f"<h4>{_text(statement.title)}</h4><dl>{terms}</dl>"


def _bounds(runs: Mapping[str, Solution], by: Literal["time", "iteration"]) -> str:
    return _picture(f"Bounds by {by}", lambda figure: bounds(runs, by=by, ax=figure.subplots()))


def _picture(description: str, draw: Callable[["Figure"], object]) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure((9, 3.8), layout="constrained"), io.BytesIO()
    draw(figure)
    figure.savefig(image, format="svg")
    return (
        f'<p><img alt="{description}" src="data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}">'
    )
