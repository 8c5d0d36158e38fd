"""Rows by rank, of which only the best are kept in order."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, TypeAlias

from streamtable.state.pauses import Work, in_parts, pause_after

# A row's order, which no other shares and which starts with a bool; its id; its group; the row.
Entry: TypeAlias = tuple[tuple[Any, ...], Any, Any, Any]

AFTER_ALL = (2,)
_SHARE_IN_ORDER = 64


class Ranking:
    """One group's rows. Those before `bound` are also in `front`, sorted.

    So most changes cost one comparison, however many rows there are. When too few are left in
    front, all are looked through for more: as that finds a share of them, it is seldom needed.
    """

    __slots__ = ("bound", "front", "rows")

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.rows = {entry[1]: entry for entry in entries}
        self.front: list[Entry] = []
        self.bound: tuple[Any, ...] = () if self.rows else AFTER_ALL

    def place_of(self, entry: Entry) -> int:
        """Return where in `front` an entry is, or would be."""
        return bisect_left(self.front, entry[:1])

    def seat(self, at: int, entry: Entry, places: int) -> None:
        """Put an entry in `front`, and let go of the last ones there if they have become many."""
        front, enough = self.front, self._enough(places)
        front.insert(at, entry)
        if len(front) > 2 * enough:
            self.bound = front[enough][0]
            del front[enough:]

    def refill(self, places: int) -> Work:
        """See that `front` has the rows for the first so many places."""
        if len(self.front) >= places or self.bound is AFTER_ALL:
            return
        found: list[Entry] = []
        enough, bound = self._enough(places), AFTER_ALL
        for part in in_parts(self.rows.values()):
            found += [entry for entry in part if entry[0] < bound]
            if len(found) > 2 * enough:
                found.sort()
                bound = found[enough][0]
                del found[enough:]
            yield from pause_after(part)
        self.front, self.bound = sorted(found), bound

    def _enough(self, places: int) -> int:
        return max(2 * places + 16, len(self.rows) // _SHARE_IN_ORDER)
