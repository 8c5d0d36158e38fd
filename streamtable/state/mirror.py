"""A table's current rows as readers may see them, and the changes that they have yet to see."""

import operator
from collections.abc import Hashable, Iterator
from typing import Any, TypeAlias

from streamtable.state.containers import KeyedTable
from streamtable.state.contents import ROW
from streamtable.state.pauses import PAUSE_ROWS, Work, in_parts, pause_after

# A row's columns, and last its id.
Held: TypeAlias = tuple[Any, ...]
# For each key that has changed, its row before and after. None is no row.
Pairs: TypeAlias = dict[Any, tuple[Held | None, Held | None]]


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

    def __init__(self) -> None:
        super().__init__(ROW)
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

    def copy(self) -> dict[Any, Held]:
        """Return all the rows, in a dict that later steps leave alone."""
        if not self._overlay:
            return self.data.copy()
        rows = self.data | self._overlay
        return {key: row for key, row in rows.items() if row is not None}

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
            yield from pause_after(part)
        told, self._overlay, self._owed = self._owed, {}, []
        for watcher in told:
            watcher.settled()


def note_change(pairs: Pairs, key: Any, old: Held | None, new: Held | None) -> None:
    """Merge one more change into those noted so far."""
    if key in pairs:
        old = pairs[key][0]
    if old is None and new is None:
        pairs.pop(key, None)
    else:
        pairs[key] = old, new


def net_changes(pairs: Pairs, keyed: bool) -> Iterator[list[tuple[str, Held]]]:
    """Yield the changes that can be seen, in parts between which to pause. It empties `pairs`.

    Args:
        keyed: The keys are the table's own. Otherwise they are ids, which no reader sees.
    """
    if not keyed:
        yield from _by_value(pairs)
        return
    for keys in in_parts(list(pairs)):
        changes = []
        for old, new in map(pairs.pop, keys):
            if old is None or new is None:
                changes.append(("insert", new) if new is not None else ("delete", old or ()))
            elif not same_values(old[:-1], new[:-1]):
                changes.append(("update", new))
        yield changes


def same_values(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Tell whether two rows are equal, where NaN equals NaN."""
    try:
        for ours, theirs in zip(first, second, strict=True):
            if ours is not theirs and ours != theirs and _plain(ours) != _plain(theirs):
                return False
    except (ArithmeticError, ValueError):  # such as NumPy's arrays, which have no plain equality
        return False
    return True


def _by_value(pairs: Pairs) -> Iterator[list[tuple[str, Held]]]:
    """Yield deletes and then inserts, without those of equal rows, which cancel."""
    gone: dict[Hashable, list[Held]] = {}
    came: list[Held] = []
    for keys in in_parts(list(pairs)):
        for old, new in map(pairs.pop, keys):
            if old is not None:
                gone.setdefault(_plain(old[:-1]), []).append(old)
            if new is not None:
                came.append(new)
        if len(keys) == PAUSE_ROWS:
            yield []
    inserts = []
    for part in in_parts(came):
        inserts.append([("insert", row) for row in part if not (gone and _cancels(gone, row))])
        if len(part) == PAUSE_ROWS:
            yield []
    yield from in_parts(("delete", row) for rows in gone.values() for row in rows)
    yield from inserts


def _cancels(gone: dict[Hashable, list[Held]], row: Held) -> bool:
    equals = gone.get(_plain(row[:-1]))
    return bool(equals and equals.pop())


def _plain(value: Any) -> Hashable:
    """Return a stand-in that can be hashed, and that is equal for NaNs."""
    if isinstance(value, float):
        return value if value == value else float
    if isinstance(value, tuple | list):
        return isinstance(value, list), *map(_plain, value)
    if isinstance(value, dict):
        return frozenset((key, _plain(item)) for key, item in value.items())
    if isinstance(value, set):
        return frozenset(value)
    return value if isinstance(value, Hashable) else id(value)
