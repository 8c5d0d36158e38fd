"""How far each partition of one input has come, and which of them hold its watermark."""

from collections.abc import Hashable, Iterable

from streamtable.types.timestamps import START


class PartitionTimes:
    """The partitions as one `event_time` call has seen them. Its clock is the listening time.

    Args:
        idle: How much silence leaves a partition out, if any does.

    Attributes:
        largest: Each partition's largest time, which is `START` until it has had a row.
    """

    def __init__(self, idle: int | None) -> None:
        self.largest: dict[Hashable, int] = {}
        self._idle = idle
        self._silent_since: dict[Hashable, int] = {}
        self._known: frozenset[Hashable] | None = None

    def keep_only(self, known: frozenset[Hashable], listened: int) -> None:
        """Forget the partitions that have gone, and start the silence of new ones."""
        if known is not self._known:
            self.load({name: self.largest.get(name, START) for name in known}, listened)
            self._known = known

    def load(self, largest: dict[Hashable, int], listened: int) -> None:
        """Take these partitions and times. Those that it had stay as silent as they were."""
        self.largest, self._known = dict(largest), None
        self._silent_since = {name: self._silent_since.get(name, listened) for name in largest}

    def hear(self, name: Hashable, listened: int) -> None:
        """End a partition's silence."""
        if name in self._silent_since:
            self._silent_since[name] = listened

    def least(self, listened: int, without: Hashable = None) -> int | None:
        """Return the time of the one that is furthest behind, or None if all are idle."""
        largest = self.largest
        times = [largest[name] for name in self._active(listened) if name != without]
        return min(times, default=None)

    def holding(self, time: int, listened: int) -> dict[Hashable, int]:
        """Return the silence of each that is not idle and has not got past `time`."""
        return {
            name: listened - self._silent_since[name]
            for name in self._active(listened)
            if self.largest[name] <= time
        }

    def until_idle(self, listened: int) -> int | None:
        """Return how much more silence would leave another one out, if any would."""
        if self._idle is None:
            return None
        since = min(map(self._silent_since.__getitem__, self._active(listened)), default=None)
        return None if since is None else since + self._idle - listened

    def _active(self, listened: int) -> Iterable[Hashable]:
        if self._idle is None:
            return self.largest
        too_early = listened - self._idle
        return [name for name, since in self._silent_since.items() if since > too_early]
