"""A table's current rows as readers may see them, and the changes that they have yet to see."""

import operator
from collections.abc import Iterable
from typing import Any

from streamtable.state.changes import Held, Pairs, note_change
from streamtable.state.containers import KeyedTable
from streamtable.state.contents import ROW, Content
from streamtable.state.pauses import Work, in_parts, pause_after


class Watcher:
    """What one reader of a `Mirror` has missed. It is told when a step is `settled`."""

    def __init__(self) -> None:
        self.missed: Pairs = {}

    def settled(self) -> None:
        """React to `missed` having come to the end of a step."""


class Mirror(KeyedTable[Held]):
    """Rows by key, which go from the state after one step to that after the next in an instant.

    A step's rows are first laid over the others, which costs nothing however many they are, and
    then worked into them with pauses.

    Attributes:
        watchers: Each gets every step that is published after it was added.
    """

    def __init__(self, row: Content = ROW) -> None:
        super().__init__(row)
        self.watchers: list[Watcher] = []
        self._length: int | None = None  # while there is an overlay, once it has been asked for
        self._overlay: dict[Any, Held | None] = {}
        self._owed: list[Watcher] = []

    def __len__(self) -> int:
        if not self._overlay:
            return len(self.data)
        if self._length is None:
            rows = self._overlay
            removed = operator.countOf(rows.values(), None)
            self._length = (
                len(self.data) - sum(map(self.data.__contains__, rows)) + len(rows) - removed
            )
        return self._length

    def get(self, key: Any) -> Held | None:
        """Return a key's row."""
        return self._overlay[key] if key in self._overlay else self.data.get(key)

    def items(self) -> Iterable[tuple[Any, Held]]:
        """Return the keys and rows, to be read before the next pause."""
        if not self._overlay:
            return self.data.items()
        return ((key, row) for key, row in (self.data | self._overlay).items() if row is not None)

    def values(self) -> Iterable[Held]:
        """Return the rows, likewise."""
        return filter(None, (self.data | self._overlay if self._overlay else self.data).values())

    def is_settling(self, watcher: Watcher) -> bool:
        """Tell whether what the watcher has missed is in the middle of a step."""
        return watcher in self._owed

    def publish(self, rows: dict[Any, Held | None]) -> None:
        """Show a step's rows, where None removes a key. `settle` must follow."""
        self._overlay, self._owed = rows, self.watchers.copy()
        self._length = None

    def settle(self) -> Work:
        """Work what was published into the other rows, and tell the watchers."""
        data = self.data
        for part in in_parts(self._overlay.items()):
            for watcher in self._owed:
                for key, row in part:
                    note_change(watcher.missed, key, data.get(key), row)
            for key, row in part:
                if row is None:
                    data.pop(key, None)
                else:
                    data[key] = row
            self.touch_each(key for key, _ in part)
            yield from pause_after(part)
        told, self._overlay, self._owed = self._owed, {}, []
        for watcher in told:
            watcher.settled()
