"""Containers that go by the watermark: rows that wait for it, and keys that it expires."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from streamtable.state.containers import KeyedTable
from streamtable.state.contents import UNCOUNTED, Content
from streamtable.state.pauses import Work
from streamtable.state.timers import Timers, Watermark

T = TypeVar("T")


class Ordered(KeyedTable[T]):
    """Holds each instant's rows, and gives them to `on_ready` in time order.

    Args:
        wait: How far past an instant the watermark must be.
        new: Makes what an instant's rows are kept in.
    """

    def __init__(
        self,
        on_ready: Callable[[int, T], Work],
        watermark: Watermark,
        wait: int,
        content: Content,
        new: Callable[[], T],
    ) -> None:
        super().__init__(content)
        self.timers = Timers(self._on_due, watermark, tidying=False, all_keys=False)
        self._on_ready, self._wait, self._new = on_ready, wait, new

    def at(self, time: int) -> T:
        """Return what waits at an instant, for a row to be added to."""
        waiting = self.data.get(time)
        self.touch(time)
        if waiting is None:
            waiting = self.data[time] = self._new()
            self.timers.set(time + self._wait)
        return waiting

    def _on_due(self, due: int, _: object) -> Work:
        self.touch(due - self._wait)
        return self._on_ready(due - self._wait, self.data.pop(due - self._wait))


class Ttl(KeyedTable[int]):
    """Forgets a key, in each of `tables`, once it has had no row for `span`, if that is set.

    It holds the last instant of each key's life.

    Args:
        spare: Tells whether a key is to outlive that, until its owner calls `keep_until` again.
    """

    def __init__(
        self, span: int | None, watermark: Watermark, spare: Callable[[Any], bool] | None
    ) -> None:
        super().__init__(UNCOUNTED)
        self.timers = Timers(self._on_due, watermark, tidying=True, all_keys=False)
        self.span, self._spare = span, spare
        self.tables: list[KeyedTable[Any]] = []

    def keep_until(self, key: Any, last: int) -> None:
        """Let a key live at least this long. Its timer is set again when it fires too soon."""
        before = self.data.get(key)
        if before is None:
            self.timers.set(last + 1, key)
        if before is None or last > before:
            self.data[key] = last
            self.touch(key)

    def start_lives(self, now: int) -> None:
        """Let every key that the tables hold live for the span from now."""
        if self.span is not None:
            for key in self.tables[0].data:
                self.keep_until(key, now + self.span)

    def forget(self, key: Any) -> None:
        """Drop what the tables hold for a key."""
        for table in self.tables:
            table.data.pop(key, None)
            table.touch(key)

    def _on_due(self, time: int, keys: Collection[Any]) -> None:
        for key in keys:
            if self.data[key] >= time:
                self.timers.set(self.data[key] + 1, key)
                continue
            del self.data[key]
            self.touch(key)
            if self._spare is None or not self._spare(key):
                self.forget(key)
