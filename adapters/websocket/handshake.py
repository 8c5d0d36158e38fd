"""The opening handshake, after which a `Connection` has the transport."""

import asyncio
import base64
import hashlib
import os
import string
from urllib.parse import quote, urlsplit

from streamtable.adapters._redirects import Route
from streamtable.adapters.websocket.answers import Answer, AnswerReader
from streamtable.adapters.websocket.connection import Connection

_KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # from RFC 6455


async def shake_hands(
    transport: asyncio.Transport, reader: AnswerReader, route: Route, connection: Connection
) -> Answer | None:
    """Open `connection` on a transport whose protocol is `reader`, or return the refusal."""
    key = base64.b64encode(os.urandom(16)).decode()

    def hand_over(answer: Answer, rest: bytes) -> None:
        if _accepts(answer, key):
            connection.take_over(transport, route.secure, rest)

    if transport.is_closing():
        raise ConnectionError("it hung up without answering")
    reader.on_answer = hand_over
    transport.write(_request(route, key))
    answer = await reader.answer()
    return None if _accepts(answer, key) else answer


def _request(route: Route, key: str) -> bytes:
    parts = urlsplit(route.url)
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    headers = dict(route.headers)
    if "host" not in map(str.lower, headers):
        headers = {"Host": parts.netloc.encode("idna").decode(), **headers}
    lines = [
        f"GET {quote(path, safe=string.punctuation)} HTTP/1.1",
        *(f"{name}: {value}" for name, value in headers.items()),
        "Upgrade: websocket",
        "Connection: Upgrade",
        "Sec-WebSocket-Version: 13",
        f"Sec-WebSocket-Key: {key}",
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def _accepts(answer: Answer, key: str) -> bool:
    digest = hashlib.sha1((key + _KEY_SUFFIX).encode(), usedforsecurity=False).digest()
    return (
        answer.status == 101
        and answer.headers.get("upgrade", "").lower() == "websocket"
        and "upgrade" in map(str.strip, answer.headers.get("connection", "").lower().split(","))
        and answer.headers.get("sec-websocket-accept") == base64.b64encode(digest).decode()
    )
