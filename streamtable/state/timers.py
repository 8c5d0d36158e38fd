"""The event-time scheduler, which fires windows, sessions, joins and users' timers alike."""

from collections.abc import Hashable, Sequence
from heapq import heappop, heappush
from typing import Any


class Timers:
    """Keys that wait for times, each in a namespace with a watermark of its own.

    A timer is due once that watermark has reached its time. Due timers come out in order of
    time, then of namespace. Setting the same timer twice sets it once.
    """

    def __init__(self, namespaces: int = 1) -> None:
        self.heaps: list[list[int]] = [[] for _ in range(namespaces)]
        self.keys: list[dict[int, dict[Any, None]]] = [{} for _ in range(namespaces)]

    def __len__(self) -> int:
        return sum(len(keys) for by_time in self.keys for keys in by_time.values())

    def set(self, time: int, key: Hashable = None, namespace: int = 0) -> None:
        """Ask for `key` to be handed back at `time`."""
        keys = self.keys[namespace].get(time)
        if keys is None:
            self.keys[namespace][time] = {key: None}
            heappush(self.heaps[namespace], time)
        else:
            keys[key] = None

    def pop_due(self, watermarks: Sequence[int]) -> tuple[int, int, dict[Any, None]] | None:
        """Remove the earliest due time, and return its namespace, the time and its keys."""
        chosen = None
        for namespace, heap in enumerate(self.heaps):
            due = heap and heap[0] <= watermarks[namespace]
            if due and (chosen is None or heap[0] < self.heaps[chosen][0]):
                chosen = namespace
        if chosen is None:
            return None
        time = heappop(self.heaps[chosen])
        return chosen, time, self.keys[chosen].pop(time)

    def distance(self, watermarks: Sequence[int]) -> int | None:
        """Return how far the watermarks are from the next timer, if there is one."""
        gaps = [heap[0] - mark for heap, mark in zip(self.heaps, watermarks, strict=True) if heap]
        return min(gaps, default=None)
