"""A result laid out once, as headings, tables and notes, and then written as text or as HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from textwrap import fill
from typing import NamedTuple

from novikov_opt.data.display import html_table, printable, text_table

_WIDTH = 100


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
