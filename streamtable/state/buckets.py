"""Each key's rows in time order, in as few objects as can be: a join mostly waits for memory."""

from array import array
from collections.abc import MutableSequence
from typing import Any, TypeAlias

from streamtable.state.codec import Entries
from streamtable.state.containers import KeyedTable
from streamtable.state.contents import Content

# The rows' times, the rows, and a flag for each. An owner with no use for flags keeps none.
Bucket: TypeAlias = tuple[MutableSequence[int], list[Any], list[bool]]


class Buckets(KeyedTable[Bucket]):
    """A bucket for each key. It is stored as lists, of times and of tuples.

    Args:
        bare: A row is the value of its only column.
        wide: A time may be too large for an array, as that of a window or a timer may.
    """

    def __init__(self, bare: bool, wide: bool) -> None:
        super().__init__(Content(lambda buckets: sum(len(times) for times, _, _ in buckets)))
        self._bare, self._wide = bare, wide

    def new(self) -> Bucket:
        """Return an empty bucket."""
        return [] if self._wide else array("q"), [], []

    def dump(self) -> Entries:
        return Entries(
            (key, (list(times), list(zip(rows)) if self._bare else rows, flags))
            for key, (times, rows, flags) in self.data.items()
        )

    def load(self, stored: dict[Any, Bucket]) -> None:
        for key, (times, rows, flags) in stored.items():
            values = [value for (value,) in rows] if self._bare else rows
            self.data[key] = times if self._wide else array("q", times), values, flags
