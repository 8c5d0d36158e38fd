"""What `read` and `write` share: a connection's options, and the chores that keep it alive."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from ssl import SSLContext
from typing import Any, TypeAlias, TypeVar

from streamtable import PlanError
from streamtable.adapters.websocket.connection import Connection
from streamtable.adapters.websocket.dialing import dial
from streamtable.adapters.websocket.frames import MAX_SIZE, Frame, to_frame
from streamtable.adapters.websocket.target import parse_target
from streamtable.connect import Row, brief, parse_headers, signature_of, whole_number
from streamtable.connect.reconnecting import DisconnectedError
from streamtable.connect.tasks import call, cancel_and_wait
from streamtable.connect.times import SECOND, Duration, format_duration, parse_duration

T = TypeVar("T")
# A value, or a function that gives it before each connection.
Fresh: TypeAlias = T | Callable[..., T | Awaitable[T]]
Headers: TypeAlias = Mapping[str, str] | None

PING_SECONDS = 20.0


class Client:
    """Checks the options of a connection, and makes any number of connections by them.

    Args:
        sends_messages: Its user does, apart from subscriptions and heartbeats.

    Attributes:
        name: The same in every run, and free of secrets.
        resumes: Some function of the user's takes the last row.
    """

    def __init__(
        self,
        url: Fresh[str],
        *,
        headers: Fresh[Headers],
        subscribe: Any,
        heartbeat: tuple[Duration, Any] | None,
        ssl: SSLContext | None,
        subscribe_every: Duration | None = None,
        stale_after: Duration | None = None,
        max_size: int = MAX_SIZE,
        sends_messages: bool = True,
    ) -> None:
        if callable(url):
            self.name = f"the websocket of {getattr(url, '__name__', type(url).__name__)}"
        else:
            self.name = parse_target(url).name
        if not callable(headers):
            parse_headers(headers)
        if heartbeat is not None and not (
            isinstance(heartbeat, tuple | list) and len(heartbeat) == 2
        ):
            raise PlanError(
                f'heartbeat takes a period and a message, as in ("20s", {{"op": "ping"}}), '
                f"not {brief(heartbeat)}."
            )
        if heartbeat is not None:
            to_frame(heartbeat[1], "heartbeat")
        if not callable(subscribe):
            _subscriptions(subscribe)
        if ssl is not None and not isinstance(ssl, SSLContext):
            raise PlanError(f"ssl takes an ssl.SSLContext, not {brief(ssl)}.")
        self._options = [
            (value, callable(value) and _takes_row(value, what))
            for what, value in (("url", url), ("headers", headers), ("subscribe", subscribe))
        ]
        self.resumes = any(takes_row for _, takes_row in self._options)
        self.max_size = whole_number(max_size, "max_size")
        self._ssl = ssl
        self._sends_messages = sends_messages or heartbeat is not None
        self._heartbeat = heartbeat and (_seconds(heartbeat[0], "heartbeat"), heartbeat[1])
        self._pace = 0 if subscribe_every is None else _seconds(subscribe_every, "subscribe_every")
        self._stale_after = None if stale_after is None else _seconds(stale_after, "stale_after")

    @contextlib.asynccontextmanager
    async def connect(
        self,
        on_messages: Callable[[Connection, list[Frame]], None],
        last_row: Row | None = None,
        url: str | None = None,
    ) -> AsyncIterator[Connection]:
        """Give an open connection, whose first subscription, or all unless paced, has been sent.

        Args:
            url: That of a replay, in place of its own. No proxy is used for it.
        """
        own_url, headers, subscribe = await self._current_options(last_row)
        subscriptions = _subscriptions(subscribe)
        sends = self._sends_messages or bool(subscriptions)
        at_once = 1 if self._pace else len(subscriptions)
        connection = Connection(parse_target(url or own_url, headers), self.max_size, on_messages)
        chores: list[asyncio.Task[None]] = []
        try:
            await dial(connection, self._ssl, sends_messages=sends, direct=url is not None)
            connection.send(*subscriptions[:at_once])
            chores += [
                asyncio.create_task(self._subscribe(connection, subscriptions[at_once:])),
                asyncio.create_task(self._beat(connection)),
                asyncio.create_task(self._watch_for_silence(connection)),
            ]
            yield connection
        finally:
            try:
                await cancel_and_wait(chores)
            finally:
                await connection.close()

    async def _current_options(self, last_row: Row | None) -> list[Any]:
        values = []
        try:
            for value, takes_row in self._options:
                if callable(value):
                    arguments = [last_row and dict(last_row)] if takes_row else []
                    value = await call(value, *arguments)
                values.append(value)
        except OSError as error:  # such as in fetching a token while the network is down
            raise DisconnectedError(
                f"Preparing to connect to {self.name} failed: {error}"
            ) from error
        return values

    async def _subscribe(self, connection: Connection, subscriptions: list[Frame]) -> None:
        for frame in subscriptions:
            await asyncio.sleep(self._pace)
            connection.send(frame)

    async def _beat(self, connection: Connection) -> None:
        if self._heartbeat:
            period, message = self._heartbeat
            while True:
                await asyncio.sleep(period)
                connection.send(to_frame(message, "heartbeat"))

    async def _watch_for_silence(self, connection: Connection) -> None:
        """Ping a quiet server, and give up on one that is dead or, by `stale_after`, stale."""
        pinged = 0.0
        while True:
            now = time.monotonic()
            if connection.paused:
                connection.last_message = connection.last_frame = now
            if self._stale_after and now - connection.last_message >= self._stale_after:
                silence = format_duration(round(self._stale_after * SECOND))
                return connection.give_up(f"has sent nothing for {silence}")
            if now - max(pinged, connection.last_frame) >= PING_SECONDS:
                if pinged > connection.last_frame:
                    return connection.give_up(f"has not answered a ping for {PING_SECONDS:g}s")
                pinged = now
                connection.ping()
            due = max(pinged, connection.last_frame) + PING_SECONDS
            if self._stale_after:
                due = min(due, connection.last_message + self._stale_after)
            await asyncio.sleep(max(due - now, 0.001))


def _subscriptions(subscribe: object) -> list[Frame]:
    if subscribe is None:
        return []
    messages = subscribe if isinstance(subscribe, list | tuple) else [subscribe]
    return [to_frame(message, "subscribe") for message in messages]


def _seconds(duration: Duration, what: str) -> float:
    return parse_duration(duration, what) / SECOND


def _takes_row(function: Callable[..., Any], what: str) -> bool:
    try:
        signature = signature_of(function)
    except ValueError:
        return False
    first = next(iter(signature.parameters.values()), None)
    bound_already = first is not None and first.default not in (None, first.empty)  # lambda u=url
    for arguments in ([], [None]) if bound_already else ([None], []):
        with contextlib.suppress(TypeError):
            signature.bind(*arguments)
            return bool(arguments)
    raise PlanError(f"A function for {what} takes no argument, or one: the last row received.")
