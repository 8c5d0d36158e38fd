"""The rows that a view shows of a stream."""

from collections import OrderedDict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

import streamtable as st
from streamtable.adapters.jupyter.picture import Frame
from streamtable.adapters.jupyter.text import column, natural_order
from streamtable.connect import Row
from streamtable.expr import tree
from streamtable.plan.properties import Replacement

WINDOW = "<window>"


def _with_identity(table: st.Table) -> tuple[st.Table, tuple[str, ...]]:
    """Return the table to run, and the columns that all versions of a window's result share."""
    plan = table.__plan__
    if plan.key is None or not plan.replaces & (Replacement.EARLY | Replacement.CORRECTED):
        return table, ()
    names = tuple(part.name if isinstance(part, tree.Column) else WINDOW for part in plan.key)
    return table.with_columns(**{WINDOW: st.row_time()}), names


class History:
    """A sink that keeps the latest rows: of each `key` if there is one, or else of each window."""

    def __init__(self, table: st.Table, keep: int, key: Sequence[str]) -> None:
        running, identity = _with_identity(table)
        self.flows = [running.into(self)]
        self._changed = self._overflowed = False
        self._keep, self._key = keep, key or identity
        self._latest: deque[Row] = deque(maxlen=keep)
        self._by_key: OrderedDict[tuple[Any, ...], Row] = OrderedDict()

    def __str__(self) -> str:
        return "the notebook"

    @asynccontextmanager
    async def open(
        self, context: st.SinkContext
    ) -> AsyncIterator[Callable[[list[Row]], Awaitable[None]]]:
        """Serve a job, as any `Sink` does."""
        yield self._write

    def rows(self) -> list[Row]:
        """Return the rows in the order of their keys, or else of their arrival."""
        if not self._key:
            return list(self._latest)
        return [self._by_key[key] for key in sorted(self._by_key, key=natural_order)]

    def new_frame(self) -> Frame | None:
        """Return what to draw, unless no row has come since the last time."""
        if not self._changed:
            return None
        self._changed, rows = False, self.rows()
        return Frame(rows, f"showing the latest {len(rows):,}" if self._overflowed else "")

    async def _write(self, rows: list[Row]) -> None:
        self._changed = True
        if not self._key:
            self._overflowed |= len(self._latest) + len(rows) > self._keep
            self._latest.extend(rows)
            return
        kept = self._by_key
        columns = (map(_as_key, column(rows, name)) for name in self._key)
        for key, row in zip(zip(*columns, strict=True), rows, strict=True):
            # A window's final result can come after an early one of the next window.
            if WINDOW in row and key in kept and row[WINDOW] < kept[key][WINDOW]:
                continue
            kept[key] = row
            kept.move_to_end(key)
        while len(kept) > self._keep:
            kept.popitem(last=False)
            self._overflowed = True


def _as_key(value: Any) -> Any:
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, datetime) and value.fold and value.tzinfo is not None:
        return value.astimezone(UTC)  # or it would equal the hour before the clocks went back
    try:
        hash(value)
    except TypeError:
        return repr(value)
    return "nan" if isinstance(value, float) and value != value else value
