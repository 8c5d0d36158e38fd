"""Draws rows as an HTML table."""

from collections.abc import Sequence
from html import escape
from typing import Any

from streamtable.adapters.jupyter.picture import Picture, Span
from streamtable.adapters.jupyter.text import (
    column,
    is_number,
    with_zones,
    written,
    written_alike,
    zone_of,
)
from streamtable.connect import Row

_MOST_COLUMNS = 50
_NOT_MATHS = "tex2jax_ignore mathjax_ignore"  # or Jupyter typesets text between dollar signs
_NULL = '<i style="opacity:.5">null</i>'


class TablePainter:
    """Draws the given columns or, for an open table, all that its rows have."""

    mime_type = "text/html"

    def __init__(self, columns: Sequence[str] | None, title: str | None) -> None:
        self._columns, self._title = columns, title

    def paint(self, rows: list[Row], width: int, span: Span | None = None) -> Picture:
        """Draw the rows. A table that is too wide scrolls."""
        names = list(self._columns or dict.fromkeys(name for row in rows for name in row))
        columns = [_cells(name, column(rows, name)) for name in names[:_MOST_COLUMNS]]
        head, *body = [f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True)] or [""]
        title = f"<caption>{escape(written(self._title))}</caption>" if self._title else ""
        hidden = len(names) - len(columns)
        return Picture(
            f'<table class="{_NOT_MATHS}" style="margin-left:0">{title}<thead>{head}</thead>'
            f"<tbody>{''.join(body)}</tbody></table>",
            note=f"{hidden:,} more columns" if hidden else "",
        )


def _cells(name: str, values: list[Any]) -> list[str]:
    """Return a column's heading and cells."""
    present = [value for value in values if value is not None]
    side = "right" if present and all(map(is_number, present)) else "left"
    texts = with_zones(written_alike(values), values)
    zones = set(map(zone_of, present))
    heading = escape(written(name))
    if len(zones) == 1 and any(zones):
        heading += f" <small>{escape(zones.pop())}</small>"
    return [
        f'<th style="text-align:{side}">{heading}</th>',
        *(
            f'<td style="text-align:{side}">{_NULL if value is None else escape(text)}</td>'
            for value, text in zip(values, texts, strict=True)
        ),
    ]
