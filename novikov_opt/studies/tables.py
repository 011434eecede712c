"""Tables as plain text and as HTML, in which every cell stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from novikov_opt.data.spelling import spelt

_NUMBER = re.compile(r"[-+−>]?([\d.,]+(e[-+]?\d+)?|inf|∞)[%×]?\*?|-?")


def printable(value: object) -> str:
    """The value as text, with its control characters spelt out so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def printable_lines(value: object) -> str:
    return "\n".join(map(printable, str(value).split("\n")))


def _cells(header: Sequence[str], rows: Iterable[Sequence[object]]) -> tuple[list[list[str]], list[bool]]:
    """The header and the rows as text, and for each column whether it holds only numbers."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    return cells, [all(map(_NUMBER.fullmatch, column[1:])) for column in zip(*cells, strict=True)]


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


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells, numeric = _cells(header, rows)

    def line(row: list[str], tag: str) -> str:
        sides = ("right" if right else "left" for right in numeric)
        cell = f'<{tag} style="text-align: {{}}">{{}}</{tag}>'.format
        return f"<tr>{''.join(map(cell, sides, map(escape, row)))}</tr>"

    head, body = line(cells[0], "th"), "".join(line(row, "td") for row in cells[1:])
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{body}</tbody></table>'
