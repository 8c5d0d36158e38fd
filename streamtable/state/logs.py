"""One table's place in a store: the patches that make it, and then those of each checkpoint."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from streamtable.state import patches
from streamtable.state.codec import Codec
from streamtable.state.containers import KeyedTable
from streamtable.state.manifest import Chain, Frame
from streamtable.state.patches import Patch
from streamtable.state.sharing import sharing_the_gil

_SLACK_BYTES = 64 * 1024


class Log:
    """Turns a table's changes into frames to store, and keeps those from piling up.

    Once they outweigh the table, that is copied to a new chain, a little at each checkpoint, so
    that none takes long. The copy may have values of different moments: the changes since it
    began follow it, and set them right. A restart loses an unfinished copy, so where restarts have
    let the changes pile up, the first checkpoint writes the table whole.

    Args:
        chains: Those that the table has been restored from, if it is still as they say.
        new_chain: Gives an empty chain with an unused number.

    Attributes:
        size: The table's. Where counting takes long, that is done only when it has changed much.
    """

    def __init__(
        self,
        table: KeyedTable[Any],
        chains: list[Chain] | None,
        codec: Codec,
        new_chain: Callable[[], Chain],
    ) -> None:
        self.chains = chains or []
        self._table, self._codec, self._new_chain = table, codec, new_chain
        self._data = table.data if chains and not self._is_outweighed(3) else None
        self._most_keys, self._uncounted_bytes = len(table.data), 0
        self.size = table.size()
        self._copying: tuple[Chain, Iterator[Patch]] | None = None

    @property
    def numbers(self) -> list[int]:
        """Those of all its chains, with one that is not finished."""
        unfinished = [] if self._copying is None else [self._copying[0]]
        return [chain.number for chain in (*self.chains, *unfinished)]

    def capture(self) -> list[Frame]:
        """Return the frames for what has changed since the last call. The job must be at rest."""
        table, marks = self._table, self._table.marks
        assert marks is not None
        if self._is_mostly_new():
            self._data, self._most_keys, self._copying = table.data, len(table.data), None
            self.chains = [self._new_chain(), self._new_chain()]
            frames = self._add(self.chains[0], patches.of_all(table.data, table.content))
        elif marks.keys or marks.inside:
            frames = self._add(self.chains[-1], patches.of_marked(table.data, table.content, marks))
            frames += self._copy_some(2 * sum(len(frame.data) for frame in frames))
        else:
            frames = []
        marks.clear()
        self._uncounted_bytes += sum(len(frame.data) for frame in frames)
        is_quick = table.content.size is len or self.chains[0].bytes < _SLACK_BYTES
        if is_quick or 16 * self._uncounted_bytes >= self.chains[0].bytes:
            self.size, self._uncounted_bytes = table.size(), 0
        return frames

    def _is_mostly_new(self) -> bool:
        table, marks = self._table, self._table.marks
        assert marks is not None
        if table.data is not self._data or marks.everything:
            return True
        if not marks.keys or 2 * len(marks.keys) < len(table.data):
            return False
        # Where the values are dicts, one that is not marked may be larger than all the rest.
        return table.content.inner is None or all(key in marks.keys for key in table.data)

    def _is_outweighed(self, times: int) -> bool:
        first, *later = self.chains
        return sum(chain.bytes for chain in later) > times * (first.bytes + _SLACK_BYTES)

    def _copy_some(self, budget: int) -> list[Frame]:
        table, first = self._table, self.chains[0]
        self._most_keys = max(self._most_keys, len(table.data))
        if self._copying is None:
            shrunk = 4 * len(table.data) < self._most_keys and first.bytes > _SLACK_BYTES
            if not (self._is_outweighed(1) or shrunk):
                return []
            self.chains.append(self._new_chain())
            remaining = patches.of_all(table.data, table.content, changing=True)
            self._copying = self._new_chain(), remaining
        (copy, remaining), frames = self._copying, []
        enough = copy.bytes + budget
        for patch in remaining:
            frames += self._add(copy, [patch])
            if copy.bytes >= enough:
                return frames
        self.chains, self._most_keys, self._copying = [copy, self.chains[-1]], len(table.data), None
        return frames

    def _add(self, chain: Chain, some: Iterable[Patch]) -> list[Frame]:
        frames = []
        for data in sharing_the_gil(map(self._codec.dumps, some)):
            frames.append(Frame(chain.number, chain.frames, data))
            chain.frames += 1
            chain.bytes += len(data)
            chain.checksum = zlib.crc32(data, chain.checksum)
        return frames


def replay(frames: Iterable[bytes], codec: Codec) -> dict[Any, Any]:
    """Return the table that a log's frames make, with its values as plain data."""
    table: dict[Any, Any] = {}
    for frame in sharing_the_gil(frames):
        patches.apply(table, codec.loads(frame))
    return table
