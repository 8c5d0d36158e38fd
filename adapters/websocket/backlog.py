"""The messages that have been received but not yet decoded, and what happens when they pile up."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

from streamtable.adapters.websocket.frames import Frame

Overflow: TypeAlias = Literal["block", "drop_oldest", "drop_newest"]

MOST_BYTES = 32 * 1024 * 1024
_MOST_AT_ONCE = 512


@dataclass(slots=True)
class Arrival:
    """Messages that came together.

    Attributes:
        time: Unix seconds.
        answered: Those that `reply=` has dealt with, which need not be rows.
    """

    frames: list[Frame]
    time: float
    answered: Collection[Frame] = ()


class Backlog:
    """A queue of at most `size` messages and `MOST_BYTES`. To block is the caller's job."""

    def __init__(self, size: int, overflow: Overflow) -> None:
        self._size, self._overflow = size, overflow
        self._arrivals: deque[tuple[Arrival, int]] = deque()  # with their bytes
        self._messages = self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._arrivals)

    @property
    def blocks(self) -> bool:
        """No more should be read for now."""
        return self._overflow == "block" and self._over(1)

    def add(self, arrival: Arrival) -> int:
        """Queue messages, and return how many had to be dropped."""
        for start in range(0, len(arrival.frames), _MOST_AT_ONCE):
            frames = arrival.frames[start : start + _MOST_AT_ONCE]
            size = sum(map(len, frames))
            self._arrivals.append((Arrival(frames, arrival.time, arrival.answered), size))
            self._messages += len(frames)
            self._bytes += size
        before = self._messages
        while self._overflow != "block" and self._over(0) and self._messages > 1:
            self._drop(0 if self._overflow == "drop_oldest" else -1)
        return before - self._messages

    def take(self) -> Arrival:
        """Remove the oldest messages: few enough to decode without holding up the event loop."""
        arrival, size = self._arrivals.popleft()
        self._messages -= len(arrival.frames)
        self._bytes -= size
        return arrival

    def _over(self, more: int) -> bool:
        return self._messages + more > self._size or self._bytes > MOST_BYTES

    def _drop(self, end: int) -> None:
        arrival, size = self._arrivals[end]
        count = max(1, min(self._messages - self._size, len(arrival.frames)))
        part = slice(count) if end == 0 else slice(-count, None)
        freed = sum(map(len, arrival.frames[part]))
        del arrival.frames[part]
        self._messages -= count
        self._bytes -= freed
        self._arrivals[end] = (arrival, size - freed)
        if not arrival.frames:
            del self._arrivals[end]
