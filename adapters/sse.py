"""Server-sent events: a table of the JSON that an HTTP server keeps sending."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from http import HTTPStatus
from ssl import SSLContext
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import streamtable as st
from streamtable.adapters._redirects import REDIRECTS, Route
from streamtable.connect import (
    SchemaLike,
    brief,
    hide_secrets,
    parse_headers,
    require,
    whole_number,
)
from streamtable.connect.formats import LineSplitter, TooLong, message_reader, send_messages
from streamtable.connect.reconnecting import (
    DEFAULT_BACKOFF,
    Backoff,
    DisconnectedError,
    http_error,
    keep_connected,
)
from streamtable.connect.times import SECOND, Duration, parse_duration

__all__ = ["read"]

_CONNECT_SECONDS = 10.0
_HEADERS = {
    "Accept": "text/event-stream",
    "Accept-Encoding": "identity",  # so that the limit on an event also limits memory
    "Cache-Control": "no-cache",
    "User-Agent": "streamtable",
}
_ours = ContextVar("ours", default=False)


def read(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    schema: SchemaLike | None = None,
    events: str | Iterable[str] | None = None,
    reconnect: bool = True,
    stale_after: Duration | None = None,
    backoff: tuple[Duration, Duration] = DEFAULT_BACKOFF,
    max_size: int = 16 * 1024 * 1024,
    ssl: SSLContext | None = None,
    arrays_as_rows: bool = False,
) -> st.Table:
    """Make a table of a stream whose events' data are JSON objects, or arrays of them.

    A new connection, also after a checkpoint, sends `Last-Event-ID` to go on where it was.

    Args:
        events: The types of event to read; by default all. An unnamed event is a "message".
        reconnect: After any close, and no sooner than the server's `retry` says, until it answers
            204. Otherwise a normal close ends the table, and any other raises. A failed first
            connection always raises.
        stale_after: Give up a connection on which nothing, not even a comment, came for this long.
        backoff: The first and the longest wait before connecting again.
        max_size: The most bytes in an event. A larger one is a bad row.
        ssl: For https://, instead of verifying by the usual authorities.
        arrays_as_rows: Read a message such as [7, "a"] as the columns column_1, column_2 and so on.
    """
    require("httpx", "sse")
    if ssl is not None and not isinstance(ssl, SSLContext):
        raise st.PlanError(f"ssl takes an ssl.SSLContext, not {brief(ssl)}.")
    waits = Backoff.parse(backoff)
    source = _Source(
        _checked(url),
        {name: value.strip() for name, value in parse_headers(headers).items()},
        _event_types(events),
        waits if reconnect else None,
        None if stale_after is None else parse_duration(stale_after, "stale_after") / SECOND,
        whole_number(max_size, "max_size"),
        ssl,
        arrays_as_rows,
    )
    return st.from_source(source, schema, kind="network", name=url)


def _checked(url: str) -> str:
    if isinstance(url, str) and url.isprintable() and " " not in url:
        with contextlib.suppress(ValueError, require("httpx", "sse").InvalidURL):
            parts = urlsplit(str(require("httpx", "sse").URL(url)))
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
    # Not repeated: the secrets in a malformed URL cannot be told apart.
    raise st.PlanError('sse.read takes a URL such as "https://example.com/events".')


def _event_types(events: str | Iterable[str] | None) -> frozenset[bytes] | None:
    if events is None:
        return None
    names = (
        list(events) if isinstance(events, Iterable) and not isinstance(events, str) else [events]
    )
    if not names or not all(isinstance(name, str) for name in names):
        raise st.PlanError(f"events takes a name or a list of names, not {brief(events)}.")
    return frozenset(name.encode() for name in names)


class _Event(NamedTuple):
    type: bytes
    data: bytes
    last_id: str | None


class _Parser:
    """Finds the events in one connection's bytes, by the rules of the HTML standard.

    Attributes:
        retry: The seconds that the server wants between connections, once it has said.
    """

    def __init__(self, max_size: int, last_id: str | None) -> None:
        self.retry: float | None = None
        self._max_size, self._last_id = max_size, last_id
        self._lines = LineSplitter(max_size + len(b"event: "))
        self._after_return = False
        self._type, self._data, self._too_large = b"", bytearray(), False

    def events(self, chunk: bytes) -> Iterator[_Event]:
        """Yield the events that `chunk` completes. One that is too large has `TooLong` data."""
        whole = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        for line in self._lines.split(whole.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
            if not line:
                yield _Event(self._type or b"message", bytes(self._data), self._last_id)
                self._type, self._data, self._too_large = b"", bytearray(), False
                continue
            self._take(line)
            if not self._too_large and (
                type(line) is TooLong or len(self._data) > self._max_size + 1
            ):
                yield _Event(self._type or b"message", TooLong(self._data[:80]), None)
                self._data, self._too_large = bytearray(), True

    def _take(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data" and not self._too_large:
            self._data += value + b"\n"
        elif name == b"event":
            self._type = value
        elif name == b"id" and (text := value.decode(errors="replace")).isprintable():
            self._last_id = text.strip()
        elif name == b"retry" and value.isdigit():
            self.retry = float(value) / 1000


class _NoMoreEventsError(Exception):
    """The server's 204, which asks us not to come back."""


@dataclass(frozen=True, repr=False)
class _Source:
    url: str
    headers: Mapping[str, str]
    events: frozenset[bytes] | None
    backoff: Backoff | None
    stale_seconds: float | None
    max_size: int
    ssl: SSLContext | None
    arrays_as_rows: bool

    async def run(self, feed: st.Feed) -> None:
        httpx = require("httpx", "sse")
        _ours.set(True)
        logging.getLogger("httpx").addFilter(_hide_url)
        feed.connected = False
        client = await asyncio.to_thread(  # it reads every trusted certificate
            httpx.AsyncClient,
            headers=_HEADERS,
            verify=self.ssl or True,
            timeout=httpx.Timeout(_CONNECT_SECONDS, read=self.stale_seconds),
        )
        reader = _Reader(self, client, feed)
        async with client:
            with contextlib.suppress(_NoMoreEventsError):
                await keep_connected(
                    reader.session, reader.name, self.backoff, feed.counters, feed.warn
                )


class _Reader:
    """Reads one job's connections."""

    def __init__(self, source: _Source, client: Any, feed: st.Feed) -> None:
        self.name = hide_secrets(source.url)
        self._source, self._client, self._feed = source, client, feed
        feed.decoder.arrays_as_rows = source.arrays_as_rows
        self._read = message_reader("jsonl", feed.decoder, warn=feed.warn)
        self._retry = 0.0

    async def session(self, opened: Callable[[], None]) -> None:
        """Read one connection to its end, as `keep_connected` asks."""
        source, feed, httpx = self._source, self._feed, require("httpx", "sse")
        parser = _Parser(source.max_size, feed.position)
        try:
            async with self._open() as response:
                opened()
                feed.connected = True
                async with contextlib.aclosing(response.aiter_raw()) as chunks:
                    async for chunk in chunks:
                        await self._send(parser.events(chunk))
                        self._retry = self._retry if parser.retry is None else parser.retry
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            what = "Lost" if feed.connected else "Cannot connect to"
            why = "no answer in time" if isinstance(error, httpx.TimeoutException) else error
            message = f"{what} {self.name} ({str(why) or 'the connection broke'})."
            raise DisconnectedError(message, self._retry) from None
        finally:
            feed.connected = False
        if source.backoff is not None:
            raise DisconnectedError(f"{self.name} closed the connection.", self._retry)

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[Any]:
        """Give the stream. Left to follow redirects, httpx would take the headers anywhere."""
        route = Route.start(self._source.url, self._source.headers)
        while True:
            headers = require("httpx", "sse").Headers(route.headers, encoding="utf-8")
            if self._feed.position:
                headers["Last-Event-ID"] = self._feed.position
            async with self._client.stream("GET", route.url, headers=headers) as response:
                if response.status_code not in REDIRECTS:
                    self._check(response, route.label)
                    yield response
                    return
            before, route = route, route.follow(response.headers.get("Location"))
            (host, port), (new_host, new_port) = before.address, route.address
            if route.has_left and host == new_host and port != new_port:
                self._client.cookies.clear()  # which do not tell one port from another

    def _check(self, response: Any, name: str) -> None:
        if response.status_code == HTTPStatus.NO_CONTENT:
            raise _NoMoreEventsError
        if response.status_code != HTTPStatus.OK:
            raise http_error(name, response.status_code, response.headers.get("Retry-After"))
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if kind != "text/event-stream":
            raise DisconnectedError(
                f"{name} is not a stream of server-sent events: its Content-Type is "
                f"{brief(kind)}. If it is a file, download it first."
            )
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise st.Error(f"{name} compresses its events, though it was asked not to.")

    async def _send(self, events: Iterable[_Event]) -> None:
        wanted = self._source.events
        # An event that is not wanted still moves the position.
        messages = ((e.data if not wanted or e.type in wanted else b"", e.last_id) for e in events)
        too_long = f"it is larger than max_size={self._source.max_size}"
        await send_messages(self._feed, self._read, messages, too_long)


def _hide_url(record: logging.LogRecord) -> bool:
    """Mask the URL that httpx logs for each request, in the requests of a source of ours."""
    if _ours.get():
        record.msg, record.args = hide_secrets(record.getMessage()), ()
    return True
