"""Tables as plain text and as HTML, in which every cell stays text."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from novikov_opt.data.spelling import spelt

_NUMBER = re.compile(r"[-+−>]?([\d.,]+(e[-+]?\d+)?|inf|∞)[%×]?\*?( \(.*\))?|-?")
_VERDICTS = ("stopped", "failed", "timeout")  # which may stand in the place of a number


def one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def printable(value: object) -> str:
    """The value as text, with its control characters spelt out so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def printable_lines(value: object) -> str:
    return "\n".join(map(printable, str(value).split("\n")))


def _cells(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]]
) -> tuple[list[list[str]], list[bool]]:
    """Any header and the rows as text, and for each column whether it is one of numbers, which align right."""
    cells = [[printable(cell) for cell in row] for row in ([header, *rows] if header else rows)]
    columns = [
        [cell for cell in column[1:] if not cell.startswith(_VERDICTS)] for column in zip(*cells, strict=True)
    ]
    return cells, [bool(header and column) and all(map(_NUMBER.fullmatch, column)) for column in columns]


def text_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], indent: str = "") -> str:
    """One line a row, never wrapped or cut. With no header, each row is a name and its value."""
    from rich.cells import cell_len

    cells, numeric = _cells(header, rows)
    cells = [list(map(spelt, row)) for row in cells]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    if header:
        cells.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, right: bool) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if right else cell + gap

    return "\n".join(
        (indent + "  ".join(map(padded, row, widths, numeric, strict=True))).rstrip() for row in cells
    )


def html_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]], caption: str = "") -> str:
    cells, numeric = _cells(header, rows)

    def line(row: list[str], tag: str) -> str:
        sides = ("right" if right else "left" for right in numeric)
        cell = f'<{tag} style="text-align: {{}}">{{}}</{tag}>'.format
        return f"<tr>{''.join(map(cell, sides, map(escape, row), strict=True))}</tr>"

    head = f"<caption>{escape(caption)}</caption>" if caption else ""
    head += f"<thead>{line(cells.pop(0), 'th')}</thead>" if header else ""
    body = "".join(line(row, "td") for row in cells)
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'


class Tabular:
    """A result that shows as a short table, in a terminal and in a notebook alike."""

    def summary(self) -> dict[str, str]:
        """The rows of the table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{text_table(None, self.summary().items(), '  ')}"

    def _repr_html_(self) -> str:
        return html_table(None, self.summary().items(), type(self).__name__)
