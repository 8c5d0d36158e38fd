"""Opens a client connection, and turns each way in which that can fail into a clear error."""

import asyncio
import contextlib
import functools
import re
import socket
import ssl

import picows

from streamtable import Error
from streamtable.adapters._endpoint import connect_to_any, reason
from streamtable.adapters.websocket.connection import Connection
from streamtable.adapters.websocket.frames import SILENT
from streamtable.adapters.websocket.short_reads import READ_BYTES, TLS_BUFFER_BYTES
from streamtable.adapters.websocket.target import Target
from streamtable.connect.reconnecting import DisconnectedError, http_error
from streamtable.connect.tasks import wait_out

OPEN_SECONDS = 10.0

_STATUS = re.compile(rb"HTTP/\S+ (\d{3})")
_default_context = functools.cache(ssl.create_default_context)


async def dial(connection: Connection, context: ssl.SSLContext | None, max_size: int) -> None:
    """Open `connection`. The caller closes it, even if this fails or is cancelled."""
    target = connection.target
    if target.secure and context is None:
        context = await asyncio.to_thread(_default_context)  # it reads every trusted certificate
    try:
        async with asyncio.timeout(OPEN_SECONDS):
            with await _connect_socket(*target.address) as sock:
                await _shake_hands(sock, connection, context, max_size)
    except (OSError, picows.WSError) as error:
        failure = _explain(error, target)
    else:
        return
    raise failure  # out here it has no context, which could show the server's answer in full


async def _connect_socket(host: str, port: int) -> socket.socket:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [(family, address) for family, *_, address in found]
    # One that never answers must leave time for another.
    return await connect_to_any(addresses, socket.socket, OPEN_SECONDS / min(len(found), 3))


async def _shake_hands(
    sock: socket.socket, connection: Connection, context: ssl.SSLContext | None, max_size: int
) -> None:
    # Cancelling picows during its handshake would leave its socket open. So it gets a duplicate,
    # and is interrupted by an end of input on the original.
    opening = asyncio.create_task(
        picows.ws_connect(
            lambda: connection,
            connection.target.url,
            ssl_context=context,
            extra_headers=connection.target.headers,
            socket_factory=lambda _: sock.dup(),
            max_frame_size=max_size,
            max_redirects=0,
            enable_auto_pong=False,
            websocket_handshake_timeout=None,
            logger_name=SILENT,
            read_buffer_init_size=TLS_BUFFER_BYTES if connection.target.secure else READ_BYTES,
            # It logs a traceback when a TLS handshake is cut off, and can leave a closed socket
            # registered with the event loop.
            use_aiofastnet=False,
        )
    )
    try:
        _, listener = await asyncio.shield(opening)
    except BaseException:
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RD)
        await wait_out([opening], patience=1)
        await asyncio.sleep(0)  # in which its transport closes
        raise
    if listener is None:
        raise ConnectionError("it hung up without answering")


def _explain(error: Exception, target: Target) -> Error:
    if isinstance(error, picows.WSHandshakeError):
        return _explain_answer(error, target)
    if isinstance(error, TimeoutError):
        why = f"no answer within {OPEN_SECONDS:g} s"
    elif isinstance(error, ssl.SSLCertVerificationError):
        why = (
            f"its certificate is not trusted ({error.verify_message}). For a private "
            "authority, pass ssl=ssl.create_default_context(cafile=...)"
        )
    elif isinstance(error, ssl.SSLError):
        why = f"TLS failed ({error.reason}). If the server has no TLS, use ws://"
    elif isinstance(error, OSError) and error.errno:
        why = reason(error)
    else:
        why = target.secrets.quote(str(error)) or "it hung up during the TLS handshake"
    return DisconnectedError(f"Cannot connect to {target.name} ({why}).")


def _explain_answer(error: picows.WSHandshakeError, target: Target) -> Error:
    found = _STATUS.match(error.raw_header or b"")
    status = int(found[1]) if found else 0
    header = error.response.headers.get if error.response else {"": ""}.get
    if status >= 400:
        return http_error(target.name, status, header("Retry-After"))
    if status >= 300:  # following it would hand our headers to whoever it names
        location = target.secrets.quote(header("Location") or "nowhere").partition("?")[0]
        return DisconnectedError(f"{target.name} redirects to {location} (use that URL instead).")
    return DisconnectedError(f"{target.name} did not answer as a websocket server does.")
