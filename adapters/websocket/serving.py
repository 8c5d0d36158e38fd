"""`serve`: a sink that sends each row to every client of a server of ours."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable, Iterable
from ssl import SSLContext
from typing import Literal

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from streamtable import PlanError, Sink, SinkContext, View, outbox, to_json
from streamtable.adapters._unsendable import ENCODING_ERRORS, to_texts, unsendable
from streamtable.adapters.websocket.hosting import (
    LOOPBACK,
    MAX_CLIENTS,
    Host,
    Request,
    Server,
    send_while_connected,
)
from streamtable.connect import Row, Write, one_of, whole_number
from streamtable.connect.tasks import Turn

FAREWELL_SECONDS = 2.0

_LARGEST_IGNORED_MESSAGE = 64 * 1024


def serve(
    port: int,
    *,
    host: str = LOOPBACK,
    buffer_size: int = 10_000,
    overflow: Literal["drop_oldest", "drop_newest"] = "drop_oldest",
    origins: Iterable[str] | None = None,
    authorize: Callable[[Request], object] | None = None,
    on_listen: Callable[[str], object] | None = None,
    ssl: SSLContext | None = None,
    max_clients: int = MAX_CLIENTS,
) -> Sink:
    """Make a sink that sends each row, as a JSON object, to every client connected at the time.

    No client can hold up the job or another client: each has its own queue, and drops are counted.
    Of an updating table, a client gets the current rows as inserts and then the changes. It has no
    queue and misses nothing: while it is behind, its changes are merged.

    Args:
        port: 0 takes any that is free.
        buffer_size: The most rows in a client's queue.
        overflow: Which rows a client misses when its queue is full.
        origins: The web pages that may connect, such as "https://example.com", or "*" for any.
            By default, those on localhost. A client that is no browser sends no origin, and may.
        authorize: A function, plain or async, of a `Request`. A false result refuses the client.
        on_listen: A function, plain or async, that gets the server's URL once it is listening.
        ssl: A context with the server's certificate, to serve wss://.
    """
    one_of(overflow, "overflow", ("drop_oldest", "drop_newest"))
    options = Host(
        port, host, origins, authorize, on_listen, ssl, max_clients, _LARGEST_IGNORED_MESSAGE
    )
    return _Broadcast(options, whole_number(buffer_size, "buffer_size"), overflow)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _Broadcast:
    host: Host
    buffer_size: int
    overflow: Literal["drop_oldest", "drop_newest"]

    def __str__(self) -> str:
        return f"websocket.serve({self.host.port})"

    @contextlib.asynccontextmanager
    async def open(self, context: SinkContext) -> AsyncIterator[Write]:
        queues = outbox(self.buffer_size, self.overflow)

        def warn_of_drops(topic: str, _: str) -> None:
            missed = context.counters["dropped"]
            context.warn(topic, f"A slow client of {self} has missed rows: {missed:,} in all.")

        async def handle(client: ServerConnection) -> None:
            context.counters["connections"] += 1
            async with queues.subscribe() as texts:
                await send_while_connected(client, _send_all(texts, client))

        async with self.host.serving(handle, context.warn) as server:
            async with queues.open(dataclasses.replace(context, warn=warn_of_drops)) as publish:

                async def write(rows: list[Row]) -> None:
                    if server.handlers:  # encoded once, however many there are
                        await publish([{"text": text} for text in to_texts(rows, self)])

                yield write
            await self._see_off(server, context)

    @contextlib.asynccontextmanager
    async def open_view(self, view: View, context: SinkContext) -> AsyncIterator[None]:
        if "change" in (context.columns or ()):
            raise PlanError(
                f"The table has a column 'change', which is where {self} would say what each "
                'change is. Rename it first, as in .rename({"change": "delta"}).'
            )

        ended = asyncio.Event()

        async def send_changes(client: ServerConnection) -> None:
            turn = Turn()
            async with view.subscribe() as changes:
                async for change in changes:
                    try:
                        text = to_json(change)
                    except ENCODING_ERRORS as error:
                        raise unsendable([change], self, error) from None
                    await client.send(text)
                    context.counters["sent"] += 1
                    await turn.yield_if_over()
            await client.close()

        async def handle(client: ServerConnection) -> None:
            context.counters["connections"] += 1
            # Clients that kept coming back for the last rows would put off the end for ever.
            sending = client.close(CloseCode.GOING_AWAY) if ended.is_set() else send_changes(client)
            try:
                await send_while_connected(client, sending)
            except Exception as error:
                if not isinstance(error, ConnectionClosed):
                    context.warn("unsent", f"{self} cannot send a row to a client: {error}")
                raise

        async with self.host.serving(handle, context.warn) as server:
            yield
            ended.set()
            await self._see_off(server, context)

    async def _see_off(self, server: Server, context: SinkContext) -> None:
        """Let clients read the rest: for a moment, or as long as a table's rows are being sent."""
        behind, sent = server.handlers, None
        while behind and sent != context.counters["sent"]:
            sent = context.counters["sent"]
            _, behind = await asyncio.wait(behind, timeout=FAREWELL_SECONDS)
        if behind:
            context.counters["cut_off"] += len(behind)
            context.warn(
                "cut off",
                f"{self} has ended, and cut off clients that had not read to the end "
                f"within {FAREWELL_SECONDS:g} s: {len(behind):,}.",
            )


async def _send_all(texts: AsyncIterator[Row], client: ServerConnection) -> None:
    async for row in texts:
        await client.send(row["text"])
    await client.close()
