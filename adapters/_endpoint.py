"""Socket addresses, and the non-blocking sockets that connect to them or listen at them."""

import asyncio
import contextlib
import os
import socket
import stat
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlsplit

import anyio

from streamtable import Error, PlanError
from streamtable.connect import brief, hide_secrets
from streamtable.connect.reconnecting import DisconnectedError

PACKET_BYTES = 64 * 1024

_CONNECT_SECONDS = 10.0
_DATAGRAM_BUFFER_BYTES = 4 * 1024 * 1024
_SO_MEMINFO, _DROPS = 55, slice(32, 36)  # Linux's, which Python does not name


@dataclass(frozen=True)
class Endpoint:
    """An address. `host` is the path of a Unix socket."""

    scheme: str
    host: str
    port: int = 0

    @classmethod
    def parse(cls, address: object) -> Self:
        """Read an address. With no host it is on the loopback interface."""
        if isinstance(address, str):
            scheme, _, rest = address.partition("://")
            if scheme == "unix" and rest:
                if sys.platform == "win32":
                    raise PlanError('Python has no Unix sockets on Windows. Use "tcp://:PORT".')
                return cls(scheme, rest)
            with contextlib.suppress(ValueError):
                parts = urlsplit(address)
                host = parts.hostname or "127.0.0.1"
                bare = rest.rstrip("/") == parts.netloc and "@" not in rest
                if scheme in ("tcp", "udp") and bare and parts.port is not None:
                    return cls(scheme, host.encode("idna").decode(), parts.port)
        raise PlanError(
            'An address is "tcp://HOST:PORT", "udp://HOST:PORT" or "unix://PATH", '
            f"not {brief(hide_secrets(str(address)))}."
        )

    def __str__(self) -> str:
        if self.scheme == "unix":
            return f"unix://{self.host}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"

    async def connect(self) -> socket.socket:
        """Return a socket that is connected to this address."""
        try:
            addresses = await self._resolve()
            if self.scheme == "udp":  # nothing tells which one is heard, so do as `listening` does
                addresses.sort(key=lambda found: found[0])
            return await connect_to_any(addresses, self._socket, _CONNECT_SECONDS)
        except OSError as error:
            raise DisconnectedError(f"Cannot connect to {self} ({reason(error)}).") from error

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[tuple[socket.socket, str]]:
        """Give a socket that is bound here, and its address with the port that it got."""
        with contextlib.ExitStack() as stack:
            try:
                # IPv4 first, as clients of "localhost" most often expect.
                family, address = min(await self._resolve(), key=lambda found: found[0])
                sock = stack.enter_context(self._socket(family))
                if self.scheme == "unix":
                    stack.enter_context(_bound_to_path(sock, address))
                else:
                    self._bind(sock, address)
                if self.scheme != "udp":
                    sock.listen(socket.SOMAXCONN)
            except OSError as error:
                raise Error(
                    f"Cannot listen on {self} ({reason(error)}). Choose another address."
                ) from error
            port = 0 if self.scheme == "unix" else sock.getsockname()[1]
            yield sock, str(replace(self, port=port))

    async def _resolve(self) -> list[tuple[int, Any]]:
        if sys.platform != "win32" and self.scheme == "unix":
            return [(socket.AF_UNIX, self.host)]
        try:  # a number needs no thread, so a listener is there as soon as its job has started
            found = socket.getaddrinfo(self.host, self.port, flags=socket.AI_NUMERICHOST)
        except socket.gaierror:
            found = await asyncio.get_running_loop().getaddrinfo(self.host, self.port)
        return list(dict.fromkeys((family, address) for family, *_, address in found))

    def _socket(self, family: int) -> socket.socket:
        kind = socket.SOCK_DGRAM if self.scheme == "udp" else socket.SOCK_STREAM
        sock = socket.socket(family, kind)
        sock.setblocking(False)
        if self.scheme == "tcp":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return sock

    def _bind(self, sock: socket.socket, address: Any) -> None:
        if self.scheme == "udp":
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _DATAGRAM_BUFFER_BYTES)
        elif sys.platform != "win32":  # where it would share a port that is in use
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        sock.bind(address)


async def connect_to_any(
    addresses: Iterable[tuple[int, Any]], new_socket: Callable[[int], socket.socket], seconds: float
) -> socket.socket:
    """Return a non-blocking socket for the first family and address that answers in time."""
    failure = OSError("the host has no address")
    for family, address in addresses:
        try:
            with contextlib.ExitStack() as on_failure:
                sock = on_failure.enter_context(new_socket(family))
                sock.setblocking(False)
                async with asyncio.timeout(seconds):
                    await asyncio.get_running_loop().sock_connect(sock, address)
                on_failure.pop_all()
                return sock
        except OSError as error:
            failure = error
    raise failure


async def receive(sock: socket.socket) -> bytes:
    """Return the next packet, after letting other tasks run. Cancelling this loses nothing."""
    await asyncio.sleep(0)
    while True:
        try:
            return sock.recv(PACKET_BYTES)
        except BlockingIOError:
            await anyio.wait_readable(sock)


def dropped_datagrams(sock: socket.socket) -> int:
    """Return how many datagrams found the socket's buffer full, where the system tells."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            counts = sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _DROPS.stop)
            return int.from_bytes(counts[_DROPS], sys.byteorder)
    return 0


def reason(error: OSError) -> str:
    """Say in a few words why a socket failed."""
    if isinstance(error, socket.gaierror):
        return "its host name was not found"
    return os.strerror(error.errno).lower() if error.errno else str(error) or "no answer"


@contextlib.contextmanager
def _bound_to_path(sock: socket.socket, path: str) -> Iterator[None]:
    """Bind a Unix socket, in place of one that a killed process left, but of nothing else."""
    with contextlib.suppress(FileNotFoundError, BlockingIOError):
        if stat.S_ISSOCK(os.lstat(path).st_mode):
            with socket.socket(sock.family) as probe:
                probe.setblocking(False)
                try:
                    probe.connect(path)
                except ConnectionRefusedError:
                    os.unlink(path)
    sock.bind(path)
    path = os.path.abspath(path)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.unlink(path)
