"""Results on their way to an application's clients: `outbox` and `to_json`."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Literal, Self, TypeAlias, get_args

import msgspec

from streamtable.runtime.sinks import SinkContext, Write
from streamtable.runtime.tasks import Bell
from streamtable.types.errors import Error, one_of, whole_number
from streamtable.types.schema import Row

Overflow: TypeAlias = Literal["drop_oldest", "drop_newest", "block"]


def _plain(value: Any) -> Any:
    """Stand in for a value that JSON has no form for."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_encoder = msgspec.json.Encoder(enc_hook=_plain)


def to_json(row: Any) -> str:
    """Return a row as JSON text.

    Times and durations are ISO 8601, a `Decimal` is exact text, and NaN and infinity are null.
    """
    return _encoder.encode(row).decode()


class Subscription:
    """One reader's queue of an `Outbox`, for `async with` and then `async for`.

    Attributes:
        dropped: How many rows this reader has missed by being slow.
    """

    def __init__(self, outbox: "Outbox") -> None:
        self.dropped = 0
        self._outbox = outbox
        self._rows: deque[Row] = deque()
        self._changed = Bell()
        self._open = False

    async def __aenter__(self) -> Self:
        self._open = not self._outbox._ended
        self._outbox._readers.append(self)
        return self

    async def __aexit__(self, *details: object) -> None:
        self._outbox._readers.remove(self)
        self._rows.clear()
        self._end()

    def __aiter__(self) -> Self:
        if self not in self._outbox._readers:
            raise Error("Enter a subscription first: `async with outbox.subscribe() as rows:`.")
        return self

    async def __anext__(self) -> Row:
        while not self._rows:
            if not self._open:
                raise StopAsyncIteration
            await self._changed.rung()
        self._changed.set()
        return self._rows.popleft()

    def _end(self) -> None:
        self._open = False
        self._changed.set()


class Outbox:
    """A sink that many can read, each from when they subscribe. Make one with `outbox`.

    Attributes:
        dropped: How many rows slow readers have missed in all.
    """

    def __init__(self, size: int = 1000, overflow: Overflow = "drop_oldest") -> None:
        one_of(overflow, "overflow", get_args(Overflow))
        self.dropped = 0
        self._size, self._overflow = whole_number(size, "size"), overflow
        self._readers: list[Subscription] = []
        self._jobs = 0
        self._ended = False

    def __str__(self) -> str:
        return "outbox"

    def subscribe(self) -> Subscription:
        """Return a new reader's rows, which end when the job does."""
        return Subscription(self)

    @asynccontextmanager
    async def open(self, context: SinkContext) -> AsyncIterator[Write]:
        """Serve a job, as any `Sink` does."""

        async def write(rows: list[Row]) -> None:
            before = self.dropped
            # In helpings, so that a reader who keeps up loses nothing to one large batch.
            for start in range(0, len(rows), self._size):
                for reader in self._readers.copy():
                    await self._give(reader, rows[start : start + self._size])
                if self._readers:
                    await asyncio.sleep(0)
            if self.dropped > before:
                context.counters["dropped"] += self.dropped - before
                context.warn(
                    "dropped",
                    f"A slow reader of an outbox has missed rows: {self.dropped:,} in all.",
                )

        with self.__streamtable_attach__():
            yield write

    @contextmanager
    def __streamtable_attach__(self, stage: object = None) -> Iterator[None]:
        """End the readers' rows with the last job, even one that never gets to open its sinks."""
        self._jobs += 1
        self._ended = False
        try:
            yield
        finally:
            self._jobs -= 1
            self._ended = not self._jobs
            for reader in self._readers if self._ended else ():
                reader._end()

    async def _give(self, reader: Subscription, rows: list[Row]) -> None:
        queue = reader._rows
        for row in rows:
            while self._overflow == "block" and len(queue) >= self._size and reader._open:
                await reader._changed.rung()
            if not reader._open:
                return
            if len(queue) >= self._size:
                self.dropped += 1
                reader.dropped += 1
                if self._overflow == "drop_newest":
                    continue
                queue.popleft()
            queue.append(row.copy())
            reader._changed.set()


def outbox(size: int = 1000, overflow: Overflow = "drop_oldest") -> Outbox:
    """Make an `Outbox`, in which each reader has a queue of `size` rows.

    Args:
        overflow: What a full queue does: "drop_oldest", "drop_newest", or "block" the job.
    """
    return Outbox(size, overflow)
