"""Each key's rows in time order, in as few objects as can be: a join mostly waits for memory."""

from typing import Any, TypeAlias

from streamtable.state.codec import Entries
from streamtable.state.containers import KeyedTable
from streamtable.state.contents import Content

# The rows' times, the rows, and a flag for each. An owner with no use for flags keeps none.
Bucket: TypeAlias = tuple[list[int], list[Any], list[bool]]


class Buckets(KeyedTable[Bucket]):
    """A bucket for each key. A `bare` row is the value of its only column, but is stored whole."""

    def __init__(self, bare: bool) -> None:
        super().__init__(Content(lambda buckets: sum(len(times) for times, _, _ in buckets)))
        self._bare = bare

    def dump(self) -> Entries:
        return Entries(
            (key, (times, list(zip(rows)) if self._bare else rows, flags))
            for key, (times, rows, flags) in self.data.items()
        )

    def load(self, stored: dict[Any, Bucket]) -> None:
        for key, (times, rows, flags) in stored.items():
            self.data[key] = times, [value for (value,) in rows] if self._bare else rows, flags
