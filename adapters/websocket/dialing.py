"""Opens a client connection, and turns each way in which that can fail into a clear error."""

import asyncio
import functools
import socket
import ssl

from streamtable import Error
from streamtable.adapters._endpoint import connect_to_any, reason
from streamtable.adapters._redirects import REDIRECTS, Route
from streamtable.adapters.websocket.answers import Answer, AnswerReader
from streamtable.adapters.websocket.connection import Connection
from streamtable.adapters.websocket.handshake import shake_hands
from streamtable.adapters.websocket.proxies import Proxy, proxy_for
from streamtable.connect.reconnecting import DisconnectedError, http_error

OPEN_SECONDS = 10.0

_default_context = functools.cache(ssl.create_default_context)


async def dial(
    connection: Connection, context: ssl.SSLContext | None, *, sends_messages: bool, direct: bool
) -> None:
    """Open `connection`. The caller closes it, even if this fails or is cancelled.

    Args:
        sends_messages: So it must not be redirected to another server.
        direct: Whatever proxy the environment names.
    """
    route = connection.target
    while answer := await _ask(connection, route, context, None if direct else proxy_for(route)):
        if answer.status >= 400:
            raise http_error(route.label, answer.status, answer.headers.get("retry-after"))
        if answer.status not in REDIRECTS:
            raise DisconnectedError(f"{route.label} did not answer as a websocket server does.")
        route = route.follow(answer.headers.get("location"), sends_messages=sends_messages)


async def _ask(
    connection: Connection, route: Route, context: ssl.SSLContext | None, proxy: Proxy | None
) -> Answer | None:
    """Make one request, and return the answer unless it has opened the connection."""
    tls = (context or await _system_context()) if route.secure else None
    transports: list[asyncio.Transport] = []
    try:
        async with asyncio.timeout(OPEN_SECONDS):
            reader = await _connect(route, tls, proxy, transports)
            refusal = await shake_hands(transports[-1], reader, route, connection)
        if refusal is None:
            transports.clear()
        return refusal
    except OSError as error:
        failure = _explain(error, route, proxy)
    finally:
        for transport in reversed(transports):
            transport.abort()
        await asyncio.sleep(0)  # in which they close
    raise failure  # out here it has no context, which could show a secret


async def _connect(
    route: Route, tls: ssl.SSLContext | None, proxy: Proxy | None, opened: list[asyncio.Transport]
) -> AnswerReader:
    """Reach the server. Each transport goes into `opened`, and the last has the returned reader."""
    host, port = route.address
    if proxy is None:
        return await _wrap(await _connect_socket(host, port), tls, host, opened)
    if proxy.url.scheme.startswith("socks"):
        return await _wrap(await proxy.connect_by_socks(host, port), tls, host, opened)
    proxy_tls = await _system_context() if proxy.url.scheme == "https" else None
    await _wrap(await _connect_socket(*proxy.address), proxy_tls, proxy.address[0], opened)
    await proxy.tunnel(opened[-1], host, port)
    if opened[-1].is_closing():
        raise ConnectionError("the proxy hung up")
    reader = AnswerReader(route.secure)
    if tls is None:
        opened[-1].set_protocol(reader)
        return reader
    loop = asyncio.get_running_loop()
    if (secured := await loop.start_tls(opened[-1], reader, tls, server_hostname=host)) is None:
        raise ConnectionError
    opened.append(secured)
    return reader


async def _wrap(
    sock: socket.socket, tls: ssl.SSLContext | None, host: str, opened: list[asyncio.Transport]
) -> AnswerReader:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a pong could be held back
    transport, reader = await asyncio.get_running_loop().create_connection(
        lambda: AnswerReader(tls is not None),
        sock=sock,
        ssl=tls,
        server_hostname=host if tls else None,
    )
    opened.append(transport)
    return reader


async def _connect_socket(host: str, port: int) -> socket.socket:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [(family, address) for family, *_, address in found]
    # One that never answers must leave time for another.
    return await connect_to_any(addresses, socket.socket, OPEN_SECONDS / min(len(found), 3))


async def _system_context() -> ssl.SSLContext:
    return await asyncio.to_thread(_default_context)  # it reads every trusted certificate


def _explain(error: OSError, route: Route, proxy: Proxy | None) -> Error:
    if isinstance(error, TimeoutError):
        why = f"no answer within {OPEN_SECONDS:g} s"
    elif isinstance(error, ssl.SSLCertVerificationError):
        why = (
            f"its certificate is not trusted ({error.verify_message}). For a private "
            "authority, pass ssl=ssl.create_default_context(cafile=...)"
        )
    elif isinstance(error, ssl.SSLError):
        why = f"TLS failed ({error.reason}). If the server has no TLS, use ws://"
    elif error.errno:
        why = reason(error)
    else:
        why = route.secrets.quote(str(error)) or "it hung up during the TLS handshake"
    if proxy is None:
        return DisconnectedError(f"Cannot connect to {route.label} ({why}).")
    return DisconnectedError(
        f"Cannot connect to {route.label} through {proxy} ({why}). "
        "To go direct, add the server to NO_PROXY."
    )
