"""`write`: a sink that sends each row to a websocket server, at least once."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from ssl import SSLContext
from typing import Any

from streamtable import Error, Sink, SinkContext
from streamtable.adapters._unsendable import to_texts
from streamtable.adapters.websocket.client import Client, Fresh, Headers
from streamtable.connect import Row, Write
from streamtable.connect.reconnecting import DEFAULT_BACKOFF, Backoff, keep_connected
from streamtable.connect.tasks import Bell, cancel_and_wait
from streamtable.connect.times import Duration

MOST_UNCONFIRMED_ROWS = 10_000
MOST_UNCONFIRMED_BYTES = 16 * 1024 * 1024
CONFIRM_SECONDS = 30.0

_ROWS_A_PING = 100


def write(
    url: Fresh[str],
    *,
    headers: Fresh[Headers] = None,
    subscribe: Any = None,
    reconnect: bool = True,
    heartbeat: tuple[Duration, Any] | None = None,
    backoff: tuple[Duration, Duration] = DEFAULT_BACKOFF,
    ssl: SSLContext | None = None,
) -> Sink:
    """Make a sink that sends each row to a server as a JSON object. The options are `read`'s.

    Rows are followed by a ping, whose pong shows that the server has them. Those without one are
    sent again on the next connection, so some may arrive twice. While the server is slow or away,
    the sink waits. `subscribe` is sent before any row, as a login would be.
    """
    client = Client(url, headers=headers, subscribe=subscribe, heartbeat=heartbeat, ssl=ssl)
    waits = Backoff.parse(backoff)
    return _Sink(client, waits if reconnect else None)


class _Sink:
    def __init__(self, client: Client, backoff: Backoff | None) -> None:
        self._client, self._backoff = client, backoff

    def __str__(self) -> str:
        return self._client.name

    @contextlib.asynccontextmanager
    async def open(self, context: SinkContext) -> AsyncIterator[Write]:
        writer = _Writer(self._client, self._backoff, context)
        try:
            await writer.wait_until(lambda: writer.has_connected)
            context.on_checkpoint(writer.flush)
            yield writer.write
            await writer.flush()
        finally:
            await cancel_and_wait([writer.task])


class _Writer:
    """Keeps rows in numbered parcels until a pong with that number, or a later one, comes back."""

    def __init__(self, client: Client, backoff: Backoff | None, context: SinkContext) -> None:
        self.has_connected = False
        self._client = client
        self._parcels: deque[list[str]] = deque()
        self._confirmed = self._sent = 0  # how many parcels, from the very first
        self._rows = self._bytes = 0
        self._changed = Bell()
        self.task = asyncio.create_task(
            keep_connected(self._session, client.name, backoff, context.counters, context.warn)
        )
        self.task.add_done_callback(lambda _: self._changed.set())

    async def write(self, rows: list[Row]) -> None:
        for start in range(0, len(rows), _ROWS_A_PING):
            await self.wait_until(self._has_room)
            parcel = to_texts(rows[start : start + _ROWS_A_PING], self._client.name)
            self._parcels.append(parcel)
            self._rows += len(parcel)
            self._bytes += sum(map(len, parcel))
            self._changed.set()
        await asyncio.sleep(0)

    async def flush(self) -> None:
        """Wait until the server has every row, for as long as it keeps taking some."""
        while self._parcels:
            try:
                await asyncio.wait_for(self._one_more_confirmed(self._confirmed), CONFIRM_SECONDS)
            except TimeoutError:
                raise Error(
                    f"{self._client.name} has confirmed nothing for {CONFIRM_SECONDS:g} s. "
                    f"Rows that it may not have: {self._rows:,}."
                ) from None

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self.task.done():
                self.task.result()
                raise Error(f"{self._client.name} closed the connection before the job had ended.")
            await self._changed.rung()

    def _has_room(self) -> bool:
        full = self._rows >= MOST_UNCONFIRMED_ROWS or self._bytes >= MOST_UNCONFIRMED_BYTES
        return not full and not self.task.done()

    async def _one_more_confirmed(self, before: int) -> None:
        await self.wait_until(lambda: self._confirmed > before)

    async def _session(self, opened: Callable[[], None]) -> None:
        async with self._client.connect(lambda connection, ignored: None) as connection:
            opened()
            self.has_connected, self._sent = True, self._confirmed
            connection.on_pong = self._confirm
            connection.ended.add_done_callback(lambda _: self._changed.set())
            self._changed.set()
            while not connection.ended.done():
                if (next_up := self._sent - self._confirmed) == len(self._parcels):
                    await self._changed.rung()
                    continue
                connection.send(*self._parcels[next_up])
                self._sent += 1
                connection.ping(b"%d" % self._sent)
                await asyncio.sleep(0)
        if (error := connection.ended.result()) is not None:
            raise error

    def _confirm(self, pong: bytes) -> None:
        if pong.isdigit() and int(pong) <= self._sent:  # a server may send pongs of its own
            while self._confirmed < int(pong):
                parcel = self._parcels.popleft()
                self._confirmed += 1
                self._rows -= len(parcel)
                self._bytes -= sum(map(len, parcel))
            self._changed.set()
