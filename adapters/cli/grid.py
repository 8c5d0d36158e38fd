"""Rows as the lines of a table, which may grow downwards or be drawn afresh."""

from decimal import Decimal
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from streamtable.adapters.cli.text import counted, printable, show
from streamtable.connect import Row

_GAP = "  "
_ROOM_TO_GROW = 2
_NARROWEST_CUT = 20
_HEADING, _FAINT = Style(bold=True, color="cyan"), Style(dim=True)


class Grid:
    """Lays out rows. A column widens when a cell needs it, and the heading is then repeated."""

    def __init__(self, columns: list[str] | None = None) -> None:
        self.rows_since_heading = 0
        self._wanted = {name: cell_len(printable(name)) for name in columns or ()}
        self._widths: dict[str, int] = {}
        self._numeric: set[str] = set()
        self._textual: set[str] = set()

    def lines(self, rows: list[Row], width: int) -> list[Segment]:
        """Return the lines of these rows, after a heading if the layout has changed."""
        shown = [{name: self._measured(name, row[name]) for name in row} for row in rows]
        widths = self._fitted(width)
        segments = []
        if widths != self._widths:
            segments += [Segment.line()] * bool(self._widths)
            self._widths, self.rows_since_heading = widths, 0
            segments += self.heading()
        for cells in shown:
            segments += self._line(cells)
        self.rows_since_heading += len(rows)
        return segments

    def page(self, rows: list[Row], width: int) -> list[Segment]:
        """Return the lines of these rows, always after a heading."""
        self._widths = {}
        return self.lines(rows, width)

    def heading(self) -> list[Segment]:
        """Return the line of the columns' names, and a rule."""
        names = self._line({name: printable(name) for name in self._widths}, _HEADING)
        rule = _GAP.join("─" * width for width in self._widths.values())
        return [*names, Segment(rule, _FAINT), Segment.line()]

    def left_out(self) -> str:
        """Say which columns the terminal has no room for, if any."""
        names = [printable(name) for name in self._wanted if name not in self._widths]
        if not (names and self._widths):
            return ""
        return f"No room for {counted(len(names), 'column')}: {', '.join(names)}."

    def _measured(self, name: str, value: Any) -> str | None:
        wanted = self._wanted.get(name) or cell_len(printable(name))
        text = None if value is None else show(value)
        if isinstance(value, int | float | Decimal):
            self._numeric.add(name)
        elif isinstance(value, str | list | dict | bytes):
            self._textual.add(name)
        if (needed := cell_len(text or "null")) > wanted:
            wanted = needed + _ROOM_TO_GROW * (name in self._widths)
        self._wanted[name] = wanted
        return text

    def _fitted(self, room: int) -> dict[str, int]:
        """Return the widths of the columns that fit. Long text is cut first, and numbers never."""
        least = {
            name: min(width, _NARROWEST_CUT) if name in self._textual else width
            for name, width in self._wanted.items()
        }
        widths: dict[str, int] = {}
        for name, width in least.items():
            if widths and width > room:
                break
            widths[name] = width
            room -= width + len(_GAP)
        room += len(_GAP)
        cut = sorted(
            (n for n in widths if widths[n] < self._wanted[n]), key=self._wanted.__getitem__
        )
        for done, name in enumerate(cut):
            more = min(self._wanted[name] - widths[name], max(0, room) // (len(cut) - done))
            widths[name] += more
            room -= more
        return widths

    def _line(self, cells: dict[str, Any], style: Style | None = None) -> list[Segment]:
        segments: list[Segment] = []
        for name, width in self._widths.items():
            null = cells.get(name) is None
            text = "null" if null else cells[name]
            if (spare := width - cell_len(text)) < 0:
                text = set_cell_size(text, width - 1) + "…"
            else:
                text = " " * spare + text if name in self._numeric else text + " " * spare
            segments.append(Segment(_GAP * bool(segments) + text, _FAINT if null else style))
        return [*Segment.simplify(segments), Segment.line()]
