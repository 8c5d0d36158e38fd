"""Shows an updating table on a terminal: its current rows, redrawn in place."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from rich.console import Group, RenderableType
from rich.segment import Segments
from rich.text import Text

import streamtable as st
from streamtable.adapters.cli.display import Status, terminal
from streamtable.adapters.cli.grid import Grid
from streamtable.adapters.cli.text import counted, say
from streamtable.connect import Row

_MOST_FINAL_ROWS = 1000
# The heading's two, the notes and the counts; and one more, or the top would scroll out of reach.
_OTHER_LINES = 5
_REST_FACTOR = 9  # drawing takes at most a tenth of the time, however large the table


class RedrawnTable:
    """A `ViewSink` that shows as many rows as fit the screen, and at the end prints the last."""

    def __init__(self, columns: list[str] | None) -> None:
        self.console = terminal()
        self._columns = columns
        self._grid = Grid(columns)  # the same for each picture, so that columns hold still
        self._status = Status()
        self._table = st.view()
        self._finished = False
        self._drawn: object = None
        self._due = 0.0

    @contextlib.asynccontextmanager
    async def open_view(self, view: st.View, context: st.SinkContext) -> AsyncIterator[None]:
        """Serve a job, as any `ViewSink` does."""
        self._table = view
        yield
        self._finished = True

    def view(self, stats: st.Stats) -> RenderableType | None:
        """Return the next picture, or None if the last one is to stay."""
        began, status = time.monotonic(), self._status(stats)
        state = (stats.rows_out, len(self._table), self.console.size, status)
        if state == self._drawn or began < self._due:
            return None
        rows = self._table.rows(max(0, self.console.height - _OTHER_LINES))
        parts: list[RenderableType] = [Segments(self._grid.page(rows, self.console.width))]
        if left_out := self._left_out(self._grid, rows):
            parts.append(Text(left_out, "dim", no_wrap=True, overflow="ellipsis"))
        now = time.monotonic()
        self._drawn, self._due = state, now + _REST_FACTOR * (now - began)
        return Group(*parts) if status is None else Group(*parts, status)

    async def print_last(self) -> None:
        """Print the rows that the job has left, once the picture has been taken down."""
        if not (self._finished or self._table):
            return
        grid, rows = Grid(self._columns), self._table.rows(_MOST_FINAL_ROWS)
        page = Segments(grid.page(rows, self.console.width))
        await asyncio.to_thread(self.console.print, page, crop=False)
        if left_out := self._left_out(grid, rows):
            say(f"{left_out} Select fewer, or use --output or a pipe.")

    def _left_out(self, grid: Grid, shown: list[Row]) -> str:
        more = len(self._table) - len(shown)
        rows = f"No room for {counted(more, 'more row')}." if more else ""
        return f"{rows} {grid.left_out()}".strip()
