"""The best rows of a group, in order."""

from bisect import bisect_left
from typing import Any, TypeAlias

import msgspec

from streamtable.state.contents import UNCOUNTED, Content, many, parts, struct

# A row's place, which no other shares and which starts with a bool, and the row.
Entry: TypeAlias = tuple[tuple[Any, ...], Any]

AFTER_ALL = (2,)


class Front(msgspec.Struct):
    """All of a group's rows whose places are before `bound`, sorted.

    Attributes:
        room: How many it is to keep, if that is more than its places need.
    """

    entries: list[Entry] = []
    bound: tuple[Any, ...] = AFTER_ALL
    room: int = 0

    def index(self, place: tuple[Any, ...]) -> int:
        """Return where the row with this place is, or would be."""
        return bisect_left(self.entries, (place,))

    def cut(self, size: int) -> None:
        """Keep only so many rows."""
        self.bound = self.entries[size][0]
        del self.entries[size:]


def fronts_of(row: Content) -> Content:
    """Describe fronts to their container."""
    return struct(Front, "entries", many(parts(UNCOUNTED, row)))
