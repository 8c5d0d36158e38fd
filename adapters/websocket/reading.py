"""`read`: a table of the messages of a websocket server."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from ssl import SSLContext
from typing import Any, get_args

from streamtable import Expr, Feed, Table, from_source
from streamtable.adapters.websocket.backlog import Arrival, Backlog, Overflow
from streamtable.adapters.websocket.client import Client, Fresh, Headers
from streamtable.adapters.websocket.connection import Connection, TooLargeError
from streamtable.adapters.websocket.control import Control, switchboard_of
from streamtable.adapters.websocket.decoding import Format, Intake, frame_function
from streamtable.adapters.websocket.frames import MAX_SIZE, Frame, to_frame, too_large
from streamtable.adapters.websocket.login import Login
from streamtable.adapters.websocket.replaying import Replay
from streamtable.connect import SchemaLike, UnfitValueError, one_of, whole_number
from streamtable.connect.reconnecting import DEFAULT_BACKOFF, Backoff, keep_connected
from streamtable.connect.tasks import Bell, Turn
from streamtable.connect.times import Duration

# After a read of so many messages, the next waits until they are decoded, or for so long.
_BURST, _BURST_SECONDS = 100, 0.02


def read(
    url: Fresh[str] | Replay,
    *,
    subscribe: Any = None,
    headers: Fresh[Headers] = None,
    schema: SchemaLike | None = None,
    reconnect: bool = True,
    heartbeat: tuple[Duration, Any] | None = None,
    stale_after: Duration | None = None,
    decode: Callable[[Any], Any] | None = None,
    reply: Callable[[Any], Any] | None = None,
    fail_on: Expr | None = None,
    reconnect_on: Expr | None = None,
    received_at: str | None = None,
    overflow: Overflow = "block",
    buffer_size: int = 10_000,
    subscribe_every: Duration | None = None,
    backoff: tuple[Duration, Duration] = DEFAULT_BACKOFF,
    max_size: int = MAX_SIZE,
    ssl: SSLContext | None = None,
    arrays_as_rows: bool = False,
    login: tuple[Any, Expr | Callable[[Any], object]] | None = None,
    control: Control | None = None,
) -> Table:
    """Make a table of a feed whose messages are JSON objects, or arrays of them.

    `url`, `headers` and `subscribe` may be functions, plain or async, which are called before each
    connection. One that takes an argument gets the last row received, or None at first.
    A frame is `str` for a text message and `bytes` for a binary one. What is sent goes as it is if
    it is one of those, and otherwise as JSON.

    Args:
        url: Or a `replay`, which is then served for each run, and ends with its recording.
        subscribe: A message, or a list of them, to send on every connection.
        reconnect: After any close. Otherwise a normal close ends the table, and any other raises.
            A failed first connection always raises.
        heartbeat: A period, and a message to send that often, even while the job is behind.
        stale_after: Give up a connection on which no message has come for this long.
        decode: Turns a frame into a row, several rows, JSON text, or None to ignore it.
        reply: Turns a frame into an answer to send, or None. The frame is still read.
        fail_on: Marks the server's error messages, which end the job. It may name any field.
        reconnect_on: Marks, likewise, those that call for a new connection, unless `fail_on` does.
        received_at: A column to add, with the time at which each message came.
        overflow: What to do once `buffer_size` messages wait: "block" stops reading the socket;
            "drop_oldest" and "drop_newest" read on, and count what they drop.
        subscribe_every: The pause between subscriptions, for a server that limits their rate.
        backoff: The first and the longest wait before connecting again.
        max_size: The most bytes in a message.
        ssl: For wss://, instead of verifying by the system's authorities.
        arrays_as_rows: Read a message such as [7, "a"] as the columns column_1, column_2 and so on.
        login: A message to send first, or a function as for `subscribe`; and an expression, or a
            function of a frame, that marks its acceptance. Until then nothing else is sent or read.
        control: Changes the subscriptions, and sends messages, while the job runs.
    """
    format = Format(schema, decode, received_at, fail_on, reconnect_on, arrays_as_rows)
    replay = url if isinstance(url, Replay) else None
    client = Client(
        "ws://127.0.0.1" if isinstance(url, Replay) else url,
        headers=headers,
        subscribe=subscribe,
        heartbeat=heartbeat,
        ssl=ssl,
        subscribe_every=subscribe_every,
        stale_after=stale_after,
        max_size=max_size,
        sends_messages=reply is not None,
        login=None if login is None else Login(login, format),
        switchboard=None if control is None else switchboard_of(control),
    )
    one_of(overflow, "overflow", get_args(Overflow))
    waits = Backoff.parse(backoff)
    source = _Source(
        str(replay or client.name),
        client,
        replay,
        format,
        frame_function(reply, "reply"),
        waits if reconnect and replay is None else None,
        whole_number(buffer_size, "buffer_size"),
        overflow,
    )
    return from_source(source, source.format.schema, kind="network", name=source.name)


@dataclass(frozen=True, repr=False, eq=False)
class _Source:
    name: str
    client: Client
    replay: Replay | None
    format: Format
    reply: Callable[[Frame], Any] | None
    backoff: Backoff | None
    buffer_size: int
    overflow: Overflow

    async def run(self, feed: Feed) -> None:
        feed.connected = False
        switchboard = self.client.switchboard
        with switchboard.reading() if switchboard else contextlib.nullcontext():
            async with self.replay.serving() if self.replay else contextlib.nullcontext() as url:
                await keep_connected(
                    lambda opened: _Session(self, feed).run(url, opened),
                    self.name,
                    self.backoff,
                    feed.counters,
                    feed.warn,
                )


class _Session:
    """Reads one connection, down to the last message that came before it ended."""

    def __init__(self, source: _Source, feed: Feed) -> None:
        self._source, self._feed = source, feed
        self._backlog = Backlog(source.buffer_size, source.overflow)
        self._intake = Intake(source.format, feed, source.client.resumes)
        self._changed = Bell()
        self._catching_up: asyncio.TimerHandle | None = None  # until the backlog is empty
        self._is_brief = False  # the socket is paused, though the backlog has room

    async def run(self, url: str | None, opened: Callable[[], None]) -> None:
        source, feed = self._source, self._feed
        async with source.client.connect(
            self._receive, feed.position, url, on_greetings=self._greet, on_doubt=self._doubt
        ) as connection:
            opened()
            connection.ended.add_done_callback(lambda _: self._changed.set())
            feed.connected = True
            try:
                await self._drain(connection)
            finally:
                feed.connected = False
                self._caught_up()
        error = connection.ended.result()
        if isinstance(error, TooLargeError) and source.backoff is not None:
            await feed.reject("(not read)", UnfitValueError(too_large(source.client.max_size)))
        if (cause := self._intake.farewell or error) is not None:
            raise cause

    async def _drain(self, connection: Connection) -> None:
        backlog, turn = self._backlog, Turn()
        while backlog or not connection.ended.done():
            if not backlog:
                self._caught_up()
                connection.pause(False)
                await self._changed.rung()
                turn = Turn()
                continue
            await self._intake.send(backlog.take(), connection.target)
            if self._intake.farewell:  # what has come already is still read
                connection.give_up("asked for a new connection")
            if not (backlog.blocks or self._is_brief):
                connection.pause(False)
            if backlog:
                await turn.yield_if_over()

    def _receive(self, connection: Connection, frames: list[Frame]) -> None:
        arrival = Arrival(frames, time.time())
        if self._source.reply is not None:
            arrival.answered = {frame for frame in frames if self._answer(connection, frame)}
        if dropped := self._backlog.add(arrival):
            self._feed.counters["dropped"] += dropped
            self._feed.warn(
                "dropped",
                f"The job is behind {self._source.name}, and has dropped messages: "
                f"{self._feed.counters['dropped']:,} in all.",
            )
        if self._backlog.blocks:
            connection.pause(True)
        elif len(frames) >= _BURST and self._source.overflow == "block" and not self._catching_up:
            connection.pause(True)  # or the burst would leave the processor's cache undecoded
            loop, self._is_brief = asyncio.get_running_loop(), True
            self._catching_up = loop.call_later(_BURST_SECONDS, self._read_ahead, connection)
        self._changed.set()

    def _read_ahead(self, connection: Connection) -> None:
        self._is_brief = False
        connection.pause(self._backlog.blocks)

    def _caught_up(self) -> None:
        if self._catching_up is not None:
            self._catching_up.cancel()
        self._catching_up, self._is_brief = None, False

    def _greet(self, connection: Connection, frames: list[Frame]) -> None:
        if self._source.reply is not None:
            for frame in frames:
                self._answer(connection, frame)

    def _doubt(self, count: int) -> None:
        self._feed.counters["unconfirmed"] += count
        self._feed.warn(
            "unconfirmed",
            f"The connection to {self._source.name} ended before it had confirmed all messages of "
            f"control.send, which are not sent again. It may lack the last {count:,}.",
        )

    def _answer(self, connection: Connection, frame: Frame) -> bool:
        assert self._source.reply is not None
        try:
            if (answer := self._source.reply(frame)) is not None:
                connection.send(to_frame(answer, "reply"))
        except Exception as error:
            self._feed.counters["failed_replies"] += 1
            cause = connection.target.secrets.quote(f"{type(error).__name__}: {error}")
            self._feed.warn("reply", f"reply= failed on a message of {self._source.name} ({cause})")
            return False
        return answer is not None
