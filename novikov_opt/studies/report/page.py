"""The parts of a page that needs no network and runs no script."""

from __future__ import annotations

import io
from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape
from os import PathLike
from typing import TYPE_CHECKING

from novikov_opt.composite.statement import Statement, labelled
from novikov_opt.data.display import printable, printable_lines
from novikov_opt.data.writing import atomically
from novikov_opt.studies.plot import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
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
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.2rem; margin: 0 0 .8rem }
dt { color: #555 } dd { margin: 0; font: 1.1em "STIX Two Text", Cambria, "DejaVu Serif", serif }
pre { white-space: pre-wrap; overflow-wrap: anywhere } nav ul { columns: 16rem }
img { max-width: 100% } summary { cursor: pointer; margin: .5rem 0 }
.note { margin: .15rem 0; color: #555; font-size: .9em }
.verdict { border-left: 4px solid #D55E00; background: #fdf3ec; padding: .5rem .8rem }
.verdict p { margin: .2rem 0 }
</style>
"""


def write_page(path: str | PathLike[str], title: str, body: Iterable[str]) -> None:
    style.pyplot()  # says what to install
    page = "\n".join([_HEAD, f"<title>{text(title)}</title><h1>{text(title)}</h1>", *body, "</html>\n"])
    with atomically(path) as file:
        file.write(page.encode())


def text(value: object) -> str:
    return escape(printable(value))


def verbatim(lines: str) -> str:
    return f"<pre>{escape(printable_lines(lines))}</pre>"


def mathematics(statement: Statement) -> str:
    lines = [*statement.lines, *labelled("where", statement.notes)]
    terms = "".join(f"<dt>{text(label)}</dt><dd>{text(line)}</dd>" for label, line in lines)
    return f"<h4>{text(statement.title)}</h4><dl>{terms}</dl>"


def picture(description: str, draw: Callable[[Figure], object], height: float = 3.8) -> str:
    from matplotlib.figure import Figure

    figure, image = Figure((9, height), layout="constrained"), io.BytesIO()
    draw(figure)
    figure.savefig(image, format="svg")
    return f'<p><img alt="{text(description)}" src="data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}">'
