"""`listen`: a table of what clients send to a server of ours."""

import asyncio
import time
from collections.abc import Callable, Iterable
from ssl import SSLContext
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from streamtable import Feed, Table, from_source
from streamtable.adapters.websocket.backlog import Arrival
from streamtable.adapters.websocket.decoding import Format, Intake
from streamtable.adapters.websocket.frames import MAX_SIZE, Frame, too_large
from streamtable.adapters.websocket.hosting import LOOPBACK, MAX_CLIENTS, Host, Request
from streamtable.connect import SchemaLike, UnfitValueError
from streamtable.connect.tasks import Turn


def listen(
    port: int,
    *,
    host: str = LOOPBACK,
    schema: SchemaLike | None = None,
    decode: Callable[[Any], Any] | None = None,
    received_at: str | None = None,
    origins: Iterable[str] | None = None,
    authorize: Callable[[Request], object] | None = None,
    on_listen: Callable[[str], object] | None = None,
    ssl: SSLContext | None = None,
    max_clients: int = MAX_CLIENTS,
    max_size: int = MAX_SIZE,
    arrays_as_rows: bool = False,
) -> Table:
    """Make a table of the messages of any number of clients, while a job reads it.

    `schema`, `decode`, `received_at`, `max_size` and `arrays_as_rows` are as in `read`, and the
    rest as in `serve`. A job that is behind makes the clients wait.
    """
    options = Host(port, host, origins, authorize, on_listen, ssl, max_clients, max_size)
    format = Format(schema, decode, received_at, arrays_as_rows=arrays_as_rows)
    name = f"websocket.listen({port})"
    return from_source(_Listener(options, format), format.schema, kind="network", name=name)


class _Listener:
    def __init__(self, host: Host, format: Format) -> None:
        self._host, self._format = host, format

    async def run(self, feed: Feed) -> None:
        intake = Intake(self._format, feed)
        # Only `decode` needs to be told text from binary.
        receive = ServerConnection.recv if self._format.decode else _receive_leniently

        async def handle(client: ServerConnection) -> None:
            feed.counters["connections"] += 1
            turn = Turn()
            while True:
                try:
                    frame = await receive(client)
                except ConnectionClosed as closed:
                    await self._report_refusal(closed, feed)
                    return
                await intake.send(Arrival([frame], time.time()))
                await turn.yield_if_over()  # neither need really wait

        async with self._host.serving(handle, feed.warn, feed.starting) as server:
            raise await asyncio.shield(server.failure)

    async def _report_refusal(self, closed: ConnectionClosed, feed: Feed) -> None:
        """Count as a bad row the message, if any, for which a client was cut off."""
        if closed.sent is None or closed.rcvd_then_sent:
            return
        if closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
            await feed.reject("(not read)", UnfitValueError(too_large(self._host.max_size)))
        elif closed.sent.code in (CloseCode.INVALID_DATA, CloseCode.PROTOCOL_ERROR):
            cause = f"it breaks the websocket protocol: {closed.sent.reason}"
            await feed.reject("(not read)", UnfitValueError(cause))


async def _receive_leniently(client: ServerConnection) -> Frame:
    """Return the next message. Left to decode it, the library would hang up at a stray byte."""
    data = await client.recv(decode=False)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
