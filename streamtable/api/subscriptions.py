"""One reader's way through a view: its rows, and then its changes."""

import heapq
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Self

from streamtable.plan.readers import column_is_taken
from streamtable.runtime.tasks import Bell, Turn
from streamtable.state.changes import Held, net_changes
from streamtable.state.mirror import Mirror, Watcher
from streamtable.state.pauses import SORTED_AT_ONCE, in_parts
from streamtable.types.errors import Error
from streamtable.types.schema import Row

_id = itemgetter(-1)


@dataclass
class Showing:
    """What a view shows of one job's table.

    Attributes:
        keyed: The mirror's keys are the table's own.
        ordered: The rows are to be read in the order of their ids.
        ended: The job has ended.
    """

    mirror: Mirror
    as_dict: Callable[[Held], Row]
    keyed: bool = False
    ordered: bool = False
    ended: bool = False

    def in_order(self, limit: int | None = None) -> list[Held]:
        """Return the current rows, or the first so many."""
        rows = self.mirror.values()
        if not self.ordered:
            return list(islice(rows, limit))
        return sorted(rows, key=_id) if limit is None else heapq.nsmallest(limit, rows, key=_id)


class ViewChanges(Watcher):
    """A view's rows as inserts and then its changes, for `async with` and then `async for`.

    What the reader has not yet begun on is merged, so it is at most one change for each key.
    """

    def __init__(
        self, readers: list["ViewChanges"], current: Callable[[], Showing | None], column: str
    ) -> None:
        super().__init__()
        self._readers, self._current, self._column = readers, current, column
        self._showing: Showing | None = None
        self._taken: Iterator[list[tuple[str, Held]]] | None = None  # always whole steps
        self._ready: deque[Row] = deque()
        self._woken, self._turn = Bell(), Turn()
        self._waiting = False

    async def __aenter__(self) -> Self:
        self._readers.append(self)
        if (showing := self._current()) is not None:
            self._begin(showing)
        return self

    async def __aexit__(self, *details: object) -> None:
        self._readers.remove(self)
        if self._showing is not None:
            self._showing.mirror.watchers.remove(self)
        self.missed, self._taken, self._showing = {}, None, None
        self._ready.clear()
        self._woken.set()

    def __aiter__(self) -> Self:
        if self not in self._readers:
            raise Error("Enter a subscription first: `async with view.subscribe() as changes:`.")
        return self

    async def __anext__(self) -> Row:
        while not self._ready:
            if self._taken is None and not await self._wait():
                raise StopAsyncIteration
            await self._turn.yield_if_over()  # or a long backlog would keep the event loop
            self._read_part()
        return self._ready.popleft()

    async def batches(self) -> AsyncIterator[list[Row]]:
        """Yield the same changes in lists, each of which ends with a whole step."""
        aiter(self)
        while self._ready or self._taken is not None or await self._wait():
            while self._read_part():
                await self._turn.yield_if_over()
            batch, self._ready = list(self._ready), deque()
            if batch:
                yield batch

    def settled(self) -> None:
        """Take the step at once if the reader waits, as the next may begin before it wakes."""
        if self._waiting and self._taken is None:
            self._take()
        self._woken.set()

    def _begin(self, showing: Showing) -> None:
        self._showing = showing
        showing.mirror.watchers.append(self)
        self._taken = _as_inserts(list(showing.mirror.values()), showing.ordered)
        self._woken.set()

    def _take(self) -> None:
        if self.missed and self._showing is not None:
            self._taken, self.missed = net_changes(self.missed, self._showing.keyed), {}

    async def _wait(self) -> bool:
        """Wait until something has been taken, and tell whether it has, or never will be."""
        while self._taken is None and self in self._readers:
            showing = self._showing
            if showing is not None and not showing.mirror.is_settling(self):
                self._take()
                if self._taken is not None or showing.ended:
                    break
            self._waiting = True
            try:
                await self._woken.rung()
            finally:
                self._waiting = False
        return self._taken is not None

    def _read_part(self) -> bool:
        """Make some of what was taken ready, and tell whether there was any left."""
        part = None if self._taken is None else next(self._taken, None)
        if part is None or self._showing is None:
            self._taken = None
            return False
        for kind, held in part:
            row = self._showing.as_dict(held)
            if self._column in row:  # of an open table
                raise Error(column_is_taken(self._column, "subscribe") + ".")
            row[self._column] = kind
            self._ready.append(row)
        return True


def _as_inserts(rows: list[Held], ordered: bool) -> Iterator[list[tuple[str, Held]]]:
    """Yield a table's rows in parts, and empty parts to pause at while they are being sorted."""
    runs = []
    for run in in_parts(rows, SORTED_AT_ONCE) if ordered else ():
        runs.append(sorted(run, key=_id))
        yield []
    for part in in_parts(heapq.merge(*runs, key=_id) if ordered else rows):
        yield [("insert", row) for row in part]
