"""Tables as plain text and as HTML, in which every cell stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape
from textwrap import fill
from typing import NamedTuple

from novikov_opt.data.spelling import spelt

_WIDTH = 100
_NUMBER = re.compile(r"[-+−>]?([\d.,]+(e[-+]?\d+)?|inf|∞)[%×]?\*?( \(.*\))?|-?")


def printable(value: object) -> str:
    """The value as text, with its control characters spelt out so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def printable_lines(value: object) -> str:
    return "\n".join(map(printable, str(value).split("\n")))


def _cells(header: Sequence[str], rows: Iterable[Sequence[object]]) -> tuple[list[list[str]], list[bool]]:
    """The header and the rows as text, and for each column whether it holds only numbers."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    return cells, [_is_numeric(column[1:]) for column in zip(*cells, strict=True)]


def _is_numeric(cells: Sequence[str]) -> bool:
    """Whether a column holds numbers, and maybe verdicts in the place of some."""
    numbers = [cell for cell in cells if not cell.startswith(("stopped", "failed", "timeout"))]
    return bool(numbers) and all(map(_NUMBER.fullmatch, numbers))


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """One line a row, never wrapped or cut, so that it is the same in a pipe."""
    from rich.cells import cell_len

    cells, numeric = _cells(header, rows)
    cells = [list(map(spelt, row)) for row in cells]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, right: bool) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if right else cell + gap

    return "\n".join("  ".join(map(padded, row, widths, numeric)).rstrip() for row in cells)


def html_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> str:
    """Without a header, each row is a name and its value."""
    cells, numeric = _cells(header or ["", ""], rows)

    def line(row: list[str], tag: str) -> str:
        sides = ("right" if right else "left" for right in numeric)
        cell = f'<{tag} style="text-align: {{}}">{{}}</{tag}>'.format
        return f"<tr>{''.join(map(cell, sides, map(escape, row)))}</tr>"

    head, body = (
        f"<thead>{line(cells[0], 'th')}</thead>" if header else "",
        "".join(line(row, "td") for row in cells[1:]),
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'


class Section(NamedTuple):
    title: str
    columns: dict[str, list[str]]
    notes: Sequence[str] = ()

    @property
    def table(self) -> tuple[list[str], Iterable[Sequence[str]]]:
        return list(self.columns), zip(*self.columns.values(), strict=True)


def as_text(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        table = text_table(*section.table) if section.columns else ""
        notes = (fill(printable(note), _WIDTH, subsequent_indent="  ") for note in section.notes)
        title = fill(printable(section.title), _WIDTH)
        blocks += [title, table, "\n".join(notes)]
    return "\n\n".join(filter(None, blocks))


def as_html(sections: Iterable[Section]) -> str:
    parts = []
    for section in sections:
        parts += [f"<h4>{escape(printable(section.title))}</h4>"] if section.title else []
        parts += [html_table(*section.table)] if section.columns else []
        parts += [f'<p class="note">{escape(printable(note))}</p>' for note in section.notes]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
