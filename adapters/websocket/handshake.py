"""The opening handshake, after which picows has the connection.

`picows.ws_connect` refuses `Connection: keep-alive, Upgrade`, which RFC 6455 allows, and has no
hook for it. So this reads the answer itself, and drives the protocol class behind that function.
"""

import asyncio
import string
from typing import Any
from urllib.parse import quote, urlsplit

import picows.picows

from streamtable.adapters._redirects import Route
from streamtable.adapters.websocket.answers import Answer, AnswerReader
from streamtable.adapters.websocket.connection import Connection
from streamtable.adapters.websocket.frames import SILENT
from streamtable.adapters.websocket.short_reads import READ_BYTES, TLS_BUFFER_BYTES


async def shake_hands(
    transport: asyncio.Transport, reader: AnswerReader, route: Route, connection: Connection
) -> Answer | None:
    """Open `connection` on a transport whose protocol is `reader`, or return the refusal."""
    protocol = _protocol(route, connection)

    def hand_over(answer: Answer, rest: bytes) -> None:
        if answer.status == 101:
            transport.set_protocol(protocol)
            _feed(protocol, _for_picows(answer))
            if protocol.listener is not None:
                _feed(protocol, rest)

    if transport.is_closing():
        raise ConnectionError("it hung up without answering")
    reader.on_answer = hand_over
    protocol.connection_made(transport)  # which sends the request
    answer = await reader.answer()
    return answer if protocol.listener is None else None


def _protocol(route: Route, connection: Connection) -> Any:
    parts = urlsplit(route.url)
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return picows.picows.WSProtocol(  # type: ignore[attr-defined]
        host_port=parts.netloc.encode("idna").decode(),
        ws_path=quote(path, safe=string.punctuation),
        is_client_side=True,
        ws_listener_factory=lambda: connection,
        logger=SILENT,
        disconnect_on_exception=True,
        websocket_handshake_timeout=None,
        enable_auto_ping=False,
        auto_ping_idle_timeout=None,
        auto_ping_reply_timeout=None,
        auto_ping_strategy=picows.WSAutoPingStrategy.PING_WHEN_IDLE,
        enable_auto_pong=False,
        max_frame_size=connection.max_size,
        extra_headers=route.headers,
        read_buffer_init_size=TLS_BUFFER_BYTES if route.secure else READ_BYTES,
    )


def _for_picows(answer: Answer) -> bytes:
    """Return the headers that picows checks, spelt as it wants them."""
    options = [word.strip() for word in answer.headers.get("connection", "").lower().split(",")]
    lines = [
        "HTTP/1.1 101 Switching Protocols",
        f"Connection: {'upgrade' if 'upgrade' in options else 'close'}",
        *(f"{name}: {answer.headers.get(name)}" for name in ("upgrade", "sec-websocket-accept")),
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def _feed(protocol: Any, data: bytes) -> None:
    while data:
        room = protocol.get_buffer(-1)
        size = min(len(room), len(data))
        room[:size], data = data[:size], data[size:]
        protocol.buffer_updated(size)
