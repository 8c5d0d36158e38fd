"""Rows over TCP, UDP and Unix sockets, one to a line."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Self, get_args

import anyio

import streamtable as st
from streamtable.adapters._endpoint import (
    PACKET_BYTES,
    Endpoint,
    dropped_datagrams,
    reason,
    receive,
)
from streamtable.connect import (
    Row,
    Schema,
    SchemaLike,
    UnfitValueError,
    Write,
    brief,
    one_of,
    parse_schema,
    whole_number,
)
from streamtable.connect.formats import (
    LineSplitter,
    MessageFormat,
    encoder_for,
    message_reader,
    send_messages,
)
from streamtable.connect.reconnecting import Backoff, DisconnectedError, keep_connected
from streamtable.connect.tasks import call, cancel_and_wait

__all__ = ["listen", "read", "write"]

_MAX_LINE = 1024 * 1024
_DATAGRAMS_A_TURN = 256
_ACCEPT_AGAIN_SECONDS = 0.1
_LINGER_SECONDS = 1.0


def read(
    address: str,
    *,
    format: MessageFormat = "jsonl",
    schema: SchemaLike | None = None,
    reconnect: bool = False,
    max_line: int = _MAX_LINE,
    arrays_as_rows: bool = False,
) -> st.Table:
    """Connect to `tcp://HOST:PORT` or `unix://PATH`, and make a table of what the server sends.

    UDP has no connections, so for `udp://` this is `listen`.

    Args:
        format: "jsonl"; "csv", with a header unless `schema` gives the columns in order; or
            "lines", as the one column `line`.
        reconnect: Connect again after any close, with backoff. Otherwise a normal close ends
            the table, and any other raises. A failed first connection always raises.
        max_line: The most bytes in a line. A longer one is a bad row.
        arrays_as_rows: Read a message such as [7, "a"] as the columns column_1, column_2 and so on.
    """
    endpoint = Endpoint.parse(address)
    if endpoint.scheme == "udp":
        return listen(
            address, format=format, schema=schema, max_line=max_line, arrays_as_rows=arrays_as_rows
        )
    dialect = _Dialect.parse(format, schema, max_line, arrays_as_rows)
    client = _Client(endpoint, dialect, Backoff.parse() if reconnect else None)
    return st.from_source(client, dialect.schema, kind="network", name=str(endpoint))


def listen(
    address: str,
    *,
    format: MessageFormat = "jsonl",
    schema: SchemaLike | None = None,
    on_listen: Callable[[str], object] | None = None,
    max_clients: int = 1000,
    max_line: int = _MAX_LINE,
    arrays_as_rows: bool = False,
) -> st.Table:
    """Make an endless table of what any client sends to an address. See `read` for the formats.

    With no host, as in `tcp://:9000`, it listens on the loopback interface.

    Args:
        on_listen: A plain or async function, which gets the address once clients can connect.
            That tells the port if 0 was asked for.
        max_clients: How many are read at once. Others wait for their turn.
    """
    endpoint = Endpoint.parse(address)
    dialect = _Dialect.parse(format, schema, max_line, arrays_as_rows)
    if endpoint.scheme == "udp" and format == "csv" and schema is None:
        raise st.PlanError("Datagrams have no header. Give CSV's columns, in order, as schema=.")
    if on_listen is not None and not callable(on_listen):
        raise st.PlanError(f"on_listen takes a function of the address, not {brief(on_listen)}.")
    listener = _Listener(endpoint, dialect, on_listen, whole_number(max_clients, "max_clients"))
    return st.from_source(listener, dialect.schema, kind="network", name=str(endpoint))


def write(address: str, *, format: MessageFormat = "jsonl") -> st.Sink:
    """Make a sink that connects to an address and sends each row as a line, or as a datagram.

    A slow reader slows the job, and a broken connection ends it.
    """
    one_of(format, "format", get_args(MessageFormat))
    return _Writer(Endpoint.parse(address), format)


@dataclass(frozen=True)
class _Dialect:
    """How a source's lines are to be read."""

    format: MessageFormat
    schema: Schema | None
    max_line: int
    arrays_as_rows: bool

    @classmethod
    def parse(
        cls, format: MessageFormat, schema: SchemaLike | None, max_line: int, arrays_as_rows: bool
    ) -> Self:
        one_of(format, "format", get_args(MessageFormat))
        if format == "lines":
            schema = schema or {"line": str}
        fields = None if schema is None else parse_schema(schema)
        if format == "lines" and list(fields or ()) != ["line"]:
            raise st.PlanError('format="lines" gives the one column "line". Leave schema out.')
        return cls(format, fields, whole_number(max_line, "max_line"), arrays_as_rows)


class _LineReader:
    """Sends the rows in one connection's bytes to a feed."""

    def __init__(self, feed: st.Feed, dialect: _Dialect) -> None:
        self._feed, self._lines = feed, LineSplitter(dialect.max_line)
        feed.decoder.arrays_as_rows = dialect.arrays_as_rows
        self._read = message_reader(
            dialect.format, feed.decoder, list(dialect.schema or ()), warn=feed.warn
        )
        self._too_long = f"the line is longer than max_line={dialect.max_line}"

    async def take(self, packet: bytes) -> None:
        """Send the rows that `packet` completes, and wait while the job is behind."""
        lines = zip(self._lines.split(packet), repeat(None))
        await send_messages(self._feed, self._read, lines, self._too_long)

    async def read_to_end(self, sock: socket.socket) -> OSError | None:
        """Read a connection, and return what broke it, if anything did."""
        while True:
            try:
                packet = await receive(sock)
            except OSError as error:
                if rest := self._lines.unfinished():
                    cause = UnfitValueError("the connection broke within the line")
                    await self._feed.reject(rest, cause)
                return error
            if not packet:
                if self._lines.unfinished():
                    await self.take(b"\n")
                return None
            await self.take(packet)


@dataclass(frozen=True)
class _Client:
    endpoint: Endpoint
    dialect: _Dialect
    backoff: Backoff | None

    async def run(self, feed: st.Feed) -> None:
        async def session(opened: Callable[[], None]) -> None:
            with await self.endpoint.connect() as sock:
                opened()
                feed.connected = True
                broken = await _LineReader(feed, self.dialect).read_to_end(sock)
                feed.connected = False
            if broken:
                raise DisconnectedError(f"{self.endpoint} broke off ({reason(broken)}).")

        feed.connected = False
        await keep_connected(session, str(self.endpoint), self.backoff, feed.counters, feed.warn)


@dataclass(frozen=True)
class _Listener:
    endpoint: Endpoint
    dialect: _Dialect
    on_listen: Callable[[str], object] | None
    max_clients: int

    async def run(self, feed: st.Feed) -> None:
        async with contextlib.AsyncExitStack() as stack:
            with feed.starting():
                sock, address = await stack.enter_async_context(self.endpoint.listening())
            if self.on_listen:
                await call(self.on_listen, address)
            await (self._datagrams if self.endpoint.scheme == "udp" else self._clients)(sock, feed)

    async def _datagrams(self, sock: socket.socket, feed: st.Feed) -> None:
        reader = _LineReader(feed, self.dialect)
        while True:
            packets = [await receive(sock)]
            with contextlib.suppress(BlockingIOError):
                while len(packets) < _DATAGRAMS_A_TURN:
                    packets.append(sock.recv(PACKET_BYTES))
            if (dropped := dropped_datagrams(sock)) > feed.counters["dropped"]:
                feed.counters["dropped"] = dropped
                feed.warn(
                    "dropped",
                    f"The job is behind {self.endpoint}, so {dropped:,} datagrams were lost.",
                )
            await reader.take(b"".join(p.removesuffix(b"\n") + b"\n" for p in packets if p))

    async def _clients(self, sock: socket.socket, feed: st.Feed) -> None:
        places = asyncio.Semaphore(self.max_clients)
        clients: set[socket.socket] = set()

        async def serve(client: socket.socket) -> None:
            await _LineReader(feed, self.dialect).read_to_end(client)
            client.close()
            clients.remove(client)
            places.release()

        try:
            async with asyncio.TaskGroup() as group:
                while await places.acquire():
                    clients.add(client := await self._accept(sock, feed))
                    feed.counters["clients"] += 1
                    group.create_task(serve(client))
        finally:  # here, as a task that is cancelled before it starts cleans up nothing
            for client in clients:
                client.close()

    async def _accept(self, sock: socket.socket, feed: st.Feed) -> socket.socket:
        while True:
            await anyio.wait_readable(sock)
            try:
                client, _ = sock.accept()
            except (BlockingIOError, ConnectionError):
                pass  # it has gone already
            except OSError as error:  # such as too many open files
                feed.warn("accept", f"{self.endpoint} keeps a client waiting ({reason(error)}).")
                await asyncio.sleep(_ACCEPT_AGAIN_SECONDS)
            else:
                client.setblocking(False)
                return client


@dataclass(frozen=True)
class _Writer:
    endpoint: Endpoint
    format: MessageFormat

    def __str__(self) -> str:
        return str(self.endpoint)

    @contextlib.asynccontextmanager
    async def open(self, context: st.SinkContext) -> AsyncIterator[Write]:
        encoder = encoder_for(self.format, context.columns)
        datagrams = self.endpoint.scheme == "udp"
        with await self.endpoint.connect() as sock:

            async def send(rows: list[Row]) -> None:
                for some in [[row] for row in rows] if datagrams else [rows]:
                    packet, faults = encoder.encode_or_skip(some)
                    for fault in faults:
                        await context.reject(*fault)
                    if packet:
                        await self._send(sock, packet, context)

            async with contextlib.nullcontext() if datagrams else _ignoring_answers(sock):
                if header := encoder.opening():
                    await self._send(sock, header, context)
                yield send

    async def _send(self, sock: socket.socket, packet: bytes, context: st.SinkContext) -> None:
        try:
            await asyncio.get_running_loop().sock_sendall(sock, packet)
        except ConnectionRefusedError:  # the news of an earlier datagram, so this one is not sent
            context.counters["refused"] += 1
            context.warn("refused", f"Nothing listens at {self.endpoint}, so rows are being lost.")
            await self._send(sock, packet, context)
        except OSError as error:
            raise st.Error(f"Cannot write to {self.endpoint} ({reason(error)}).") from error


@contextlib.asynccontextmanager
async def _ignoring_answers(sock: socket.socket) -> AsyncIterator[None]:
    """Read what the peer says. Left unread it would stall the peer, or make our close a reset."""

    async def discard() -> None:
        with contextlib.suppress(OSError):
            while await receive(sock):
                pass

    discarding = asyncio.create_task(discard())
    try:
        yield
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_WR)
        await asyncio.wait([discarding], timeout=_LINGER_SECONDS)
    finally:
        await cancel_and_wait([discarding])
