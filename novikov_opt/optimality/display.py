"""Results show as a short table, in a terminal and in a notebook alike."""

from html import escape

from novikov_opt.composite.statement import one_line
from novikov_opt.data.spelling import spelt


class Tabular:
    def summary(self) -> dict[str, str]:
        """The rows of the table."""
        raise NotImplementedError

    def __repr__(self) -> str:
        rows = {spelt(name): spelt(value) for name, value in self.summary().items()}
        width = max(map(len, rows))
        lines = [type(self).__name__, *(f"  {name:<{width}}  {value}" for name, value in rows.items())]
        return "\n".join(map(one_line, lines))

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', escape(name))}{cell('td', escape(value))}</tr>"
            for name, value in self.summary().items()
        )
        return f'<table class="tex2jax_ignore mathjax_ignore"><caption>{type(self).__name__}</caption>{rows}</table>'
