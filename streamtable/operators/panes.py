"""Assigns rows to time windows, for aggregates and for joins.

A pane holds the rows that count in the same run of windows, `first` to `last`. So a row is
touched once however many windows overlap. One that has missed some of its windows simply
has a later `first`.
"""

from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, TypeAlias

from streamtable.codegen.chain import Locate
from streamtable.codegen.scope import Scope
from streamtable.operators.base import NodeT, Operator, Work
from streamtable.plan.grid import Grid

Groups: TypeAlias = dict[Any, Any]
Pane: TypeAlias = tuple[int, Groups]  # with its last window
Located: TypeAlias = tuple[Groups | None, int, int, int]

FIRE = 0


class Paned(Operator[NodeT]):
    """An operator that collects rows in panes, and closes each window as the watermark passes.

    Attributes:
        panes: The panes that still take rows, by first window and then by last.
    """

    grid: Grid
    lateness = 0
    STATE: ClassVar[tuple[str, ...]] = ("panes",)

    def setup(self) -> None:
        super().setup()
        self.panes: dict[int, dict[int, Groups]] = {}
        # Near a boundary, rows that are out of order go back and forth between two panes.
        self._recent: deque[Located] = deque(maxlen=2)

    def close(self, window: int, fresh: list[Pane]) -> Work:
        """Give a window's results. `fresh` are the panes whose first window it is."""
        raise NotImplementedError

    def await_window(self, window: int) -> None:
        """Have `close` called for a window."""
        self.timers.set(self.grid.end(window), window, FIRE)

    def on_timer(self, namespace: int, time: int, keys: Iterable[Any]) -> Work:
        self._recent.clear()
        for window in keys:
            yield from self.close(window, sorted(self.panes.pop(window, {}).items()))

    def locator(self, side: int) -> Locate | None:
        return None if self.lateness else partial(self._write_locate, side)

    def _write_locate(self, side: int, row: Scope) -> None:
        """Write the code that makes `groups` the row's pane, or skips a row that has none."""
        code, time, mark = self.code, row.time, row.mark_or_start
        code.prologue("low = high = 0")
        missed = f" or {row.is_behind} and {mark} >= closes" if row.mark else ""
        with code.block(f"if not low <= {time} < high{missed}"):
            code.add(f"groups, low, high, closes = self.locate({side}, {time}, {mark})")
            with code.block("if groups is None"):
                self.write_missed(side, row)

    def write_missed(self, side: int, row: Scope) -> None:
        """Write the skipping of a row that no window takes."""
        late = f"self.is_late({side}, {row.time}, {row.mark_or_start})"
        self.code.add(f"if {late}: {self.write_late(side, row)}\ncontinue")

    def is_late(self, side: int, time: int, mark: int) -> bool:
        """Tell a late row from one that falls between windows."""
        return time + self.lateness < max(mark, self.ports[side].watermark)

    def locate(self, side: int, time: int, mark: int) -> Located:
        """Return a row's pane, and the times and the watermark up to which it is others' too."""
        grid, watermark = self.grid, self.ports[side].watermark
        if mark > watermark:
            watermark = mark
        for located in self._recent:
            if located[1] <= time < located[2] and watermark < located[3]:
                return located
        first, last = grid.span(time)
        closes = grid.end(first)
        if watermark >= closes:
            return self.pane(grid.span(watermark)[0], last), 0, 0, 0
        if first > last:
            return None, 0, 0, 0
        low = max(grid.start(last), grid.end(first - 1))
        located = self.pane(first, last), low, min(grid.start(last + 1), closes), closes
        self._recent.appendleft(located)
        return located

    def pane(self, first: int, last: int) -> Groups | None:
        """Return the pane for a run of windows, or None if the run is empty."""
        if first > last:
            return None
        if first not in self.panes:
            self.panes[first] = {}
            self.await_window(first)
        return self.panes[first].setdefault(last, {})

    def open_groups(self) -> list[Groups]:
        """Return the groups of each pane that still takes rows."""
        return [groups for by_last in self.panes.values() for groups in by_last.values()]
