"""What every server here shares: who may connect, its address, and a prompt, clean end."""

import asyncio
import contextlib
import ipaddress
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from ssl import SSLContext
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from websockets import http11
from websockets.asyncio.server import Server as Listener
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from streamtable import Error, PlanError
from streamtable.adapters.websocket.frames import MAX_SIZE, SILENT
from streamtable.connect import brief, whole_number
from streamtable.connect.tasks import call, cancel_and_wait

LOOPBACK = "127.0.0.1"
MAX_CLIENTS = 1000

_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True, repr=False)
class Request:
    """A client's request to connect, as `authorize=` sees it.

    Attributes:
        path: Without the query.
        query: The parameters in the URL.
        headers: Their names are in any case.
        host: The client's IP address.
    """

    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    host: str


@dataclass(frozen=True, repr=False)
class Host:
    """The checked options of a server."""

    port: int
    host: str = LOOPBACK
    origins: Iterable[str] | None = None
    authorize: Callable[[Request], object] | None = None
    on_listen: Callable[[str], object] | None = None
    ssl: SSLContext | None = None
    max_clients: int = MAX_CLIENTS
    max_size: int = MAX_SIZE
    _allowed: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        if whole_number(self.port, "port", least=0) > 65535:
            raise PlanError(f"port must be at most 65535, not {self.port}.")
        if not isinstance(self.host, str) or not self.host:
            raise PlanError(
                f'host must be a name or address, as "0.0.0.0", not {brief(self.host)}.'
            )
        whole_number(self.max_clients, "max_clients")
        whole_number(self.max_size, "max_size")
        for what, function in (("authorize", self.authorize), ("on_listen", self.on_listen)):
            if function is not None and not callable(function):
                raise PlanError(f"{what} takes a function, not a {type(function).__name__}.")
        if self.ssl is not None and not isinstance(self.ssl, SSLContext):
            raise PlanError(f"ssl takes an ssl.SSLContext, not {brief(self.ssl)}.")
        several = isinstance(self.origins, Iterable) and not isinstance(self.origins, str)
        for origin in self.origins or () if several or self.origins is None else [self.origins]:
            if not isinstance(origin, str) or not (origin in ("*", "null") or "://" in origin):
                raise PlanError(
                    f'An origin is written as "https://example.com", or "*" for any, '
                    f"not {brief(origin)}."
                )
            self._allowed.add(origin.lower().rstrip("/"))

    def url(self, port: int) -> str:
        """Return the server's address, were it on `port`."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'wss' if self.ssl else 'ws'}://{host}:{port}"

    @contextlib.asynccontextmanager
    async def serving(
        self,
        handle: Callable[[ServerConnection], Coroutine[Any, Any, None]],
        warn: Callable[[str, str], None] = lambda topic, message: None,
        starting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext,
    ) -> AsyncIterator["Server"]:
        """Run `handle` for each client. Leaving cancels those calls, and cuts off their clients."""
        server = Server(self, handle, warn)
        async with contextlib.AsyncExitStack() as stack:
            with starting():
                await stack.enter_async_context(server.running())
            if self.on_listen is not None:
                await call(self.on_listen, server.url)
            yield server

    def allows(self, origin: str) -> bool:
        """Tell whether a web page from `origin` may connect."""
        if self.origins is not None:
            return "*" in self._allowed or origin.lower() in self._allowed
        try:
            return urlsplit(origin).hostname in _LOCAL_HOSTS
        except ValueError:
            return False


class Server:
    """A running server.

    Attributes:
        handlers: A task for each connected client.
        connections: Those that are open, admitted or not.
        failure: Gets the first exception of a handler, other than the loss of its client.
    """

    def __init__(
        self,
        host: Host,
        handle: Callable[[ServerConnection], Coroutine[Any, Any, None]],
        warn: Callable[[str, str], None],
    ) -> None:
        self.url = ""
        self.handlers: set[asyncio.Task[None]] = set()
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        self._host, self._handle, self._warn = host, handle, warn
        self.connections: set[ServerConnection] = set()
        self._checks: set[asyncio.Task[object]] = set()
        self.closing = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Listen, and at the end leave no connection open, however far it had come."""
        listener = await self._bind()
        try:
            await listener.start_serving()
            self.url = self._host.url(next(iter(listener.sockets)).getsockname()[1])
            yield
        finally:
            self.closing = True
            for connection in self.connections.copy():
                connection.transport.abort()
            try:
                await _stop_accepting(listener)
            finally:
                listener.close(close_connections=False)
                await cancel_and_wait([*self.handlers, *self._checks])
            await listener.wait_closed()

    async def _bind(self) -> Listener:
        host, server = self._host, self

        class Tracked(ServerConnection):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                server.connections.add(self)
                if server.closing:
                    self.transport.abort()

            def connection_lost(self, exc: Exception | None) -> None:
                server.connections.discard(self)
                super().connection_lost(exc)

        try:
            return await serve(
                self._run_handler,
                **_address(host),
                ssl=host.ssl,
                process_request=self._admit,
                create_connection=Tracked,
                compression=None,
                max_size=host.max_size,
                # A peer under backpressure answers nothing, for as long as it likes. The pings
                # still make TCP notice one that is gone.
                ping_timeout=None,
                close_timeout=None,
                server_header=None,
                logger=SILENT,
                start_serving=False,  # which awaits, and if cancelled would lose the socket
            )
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise Error(
                f"Cannot listen on {host.url(host.port)} ({why}). Choose another host or port; "
                "port 0 takes any that is free."
            ) from error

    async def _run_handler(self, client: ServerConnection) -> None:
        if self.closing:
            return
        task = asyncio.create_task(self._handle(client))
        self.handlers.add(task)
        await asyncio.wait([task])
        self.handlers.remove(task)
        error = None if task.cancelled() else task.exception()
        if error is not None and not isinstance(error, ConnectionClosed):
            if not self.failure.done():
                self.failure.set_result(error)
            await client.close(1011)

    async def _admit(
        self, client: ServerConnection, request: http11.Request
    ) -> http11.Response | None:
        for origin in request.headers.get_all("Origin"):
            if not self._host.allows(origin):
                why = f"a page from {brief(origin)}; origins= can allow it"
                return self._refuse(client, HTTPStatus.FORBIDDEN, why)
        if len(self.connections) > self._host.max_clients:
            why = f"a client, as max_clients is {self._host.max_clients:,}"
            return self._refuse(client, HTTPStatus.SERVICE_UNAVAILABLE, why)
        if self._host.authorize is None:
            return None
        path, _, query = request.path.partition("?")
        asked = Request(path, dict(parse_qsl(query)), request.headers, client.remote_address[0])
        check = asyncio.create_task(call(self._host.authorize, asked))
        self._checks.add(check)
        try:
            if await check:
                return None
            why = "a client that authorize= did not accept"
        except Exception as error:  # whose text could hold the client's token
            why = f"a client, as authorize= raised {type(error).__name__}"
        finally:
            self._checks.remove(check)
        return self._refuse(client, HTTPStatus.UNAUTHORIZED, why)

    def _refuse(self, client: ServerConnection, status: HTTPStatus, why: str) -> http11.Response:
        self._warn(f"refused {status}", f"{self.url} refused {why}.")
        return client.respond(status, f"{status.phrase}\n")


def _address(host: Host) -> dict[str, Any]:
    """Bind a numeric address at once. uvloop would look it up in a thread, and so be late."""
    try:
        address = ipaddress.ip_address(host.host)
    except ValueError:
        return {"host": host.host, "port": host.port}
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    return {"sock": socket.create_server((host.host, host.port), family=family)}


async def send_while_connected(client: ServerConnection, sending: Awaitable[None]) -> None:
    """Await `sending` until it or the client is done, ignoring whatever the client says."""

    async def ignore_messages() -> None:
        while True:
            await client.recv(decode=False)

    tasks = [asyncio.ensure_future(sending), asyncio.ensure_future(ignore_messages())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if tasks[0].done():
            tasks[0].result()
    finally:
        await cancel_and_wait(tasks)


async def _stop_accepting(listener: Listener) -> None:
    """Let clients that were just accepted arrive: asyncio would leak them if it closed first."""
    for sock in listener.sockets:
        with contextlib.suppress(RuntimeError):  # another event loop, which has no such need
            asyncio.get_running_loop().remove_reader(sock.fileno())
    for _ in range(2):
        await asyncio.sleep(0)
