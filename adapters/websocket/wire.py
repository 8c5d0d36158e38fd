"""Websocket frames as a client reads and writes them, by RFC 6455, with no extension."""

import os
from collections.abc import Callable, Iterable
from enum import IntEnum

from streamtable.adapters.websocket.frames import Frame

_LAST = 0x80  # in a frame's first byte
_MASKED = 0x80  # in its second
_LONGEST_CONTROL = 125


class Kind(IntEnum):
    """A frame's opcode."""

    CONTINUATION = 0
    TEXT = 1
    BINARY = 2
    CLOSE = 8
    PING = 9
    PONG = 10


_KINDS = {kind.value: kind for kind in Kind}


class BadFrameError(Exception):
    """The server has broken the protocol."""


class LongFrameError(Exception):
    """A message is, or would be, longer than the limit."""


class FrameReader:
    """Cuts what a server sends into frames.

    Args:
        messages: Gets each message that is one frame of text, or its bytes if they are not UTF-8.
        take_other: Gets any other frame's kind and payload, and whether it ends a message.
    """

    def __init__(
        self, max_size: int, messages: list[Frame], take_other: Callable[[Kind, bytes, bool], None]
    ) -> None:
        self._max_size, self._messages, self._take_other = max_size, messages, take_other
        self._unfinished = bytearray()
        self._wanted = 0  # how long that must be before another look is of use

    def feed(self, received: bytes | memoryview) -> None:
        """Pass on each frame that is now whole. The loop runs for every message, so it is lean."""
        self._unfinished += received
        if len(self._unfinished) < self._wanted:
            return
        data, append, max_size = bytes(self._unfinished), self._messages.append, self._max_size
        at, end, size = 0, 0, len(data)
        while (second := at + 1) < size:
            first, length = data[at], data[second]
            if length < 126:
                start = at + 2
            elif length == 126 and (start := at + 4) <= size:
                length = data[at + 2] * 256 + data[at + 3]
            elif length & _MASKED:
                raise BadFrameError("a frame is masked")
            elif length == 127 and (start := at + 10) <= size:
                length = int.from_bytes(data[at + 2 : start])
            else:
                break
            end = start + length
            if first == 0x81 and end <= size and length <= max_size:  # the last frame, of text
                try:
                    append(data[start:end].decode())
                except UnicodeDecodeError:
                    append(data[start:end])
            else:
                kind = self._checked_kind(first, length)
                if end > size:
                    break
                self._take_other(kind, data[start:end], first >= _LAST)
            at = end
        del self._unfinished[:at]
        self._wanted = end - at

    def _checked_kind(self, first: int, length: int) -> Kind:
        if (kind := _KINDS.get(first & ~_LAST)) is None:
            raise BadFrameError(f"a frame starts with {first:#04x}, an unknown kind or extension")
        if kind < Kind.CLOSE:
            if length > self._max_size:
                raise LongFrameError
        elif first < _LAST or length > _LONGEST_CONTROL:
            raise BadFrameError(f"a {kind.name.lower()} is in fragments, or too long")
        return kind


def encode(frames: Iterable[tuple[Kind, bytes]]) -> bytes:
    """Return whole frames, each under a mask of its own."""
    plain, masks = bytearray(), bytearray()
    for kind, payload in frames:
        length, key = len(payload), os.urandom(4)
        if length < 126:
            head = bytes((_LAST | kind, _MASKED | length))
        elif length < 2**16:
            head = bytes((_LAST | kind, _MASKED | 126)) + length.to_bytes(2)
        else:
            head = bytes((_LAST | kind, _MASKED | 127)) + length.to_bytes(8)
        plain += head + key + payload
        masks += bytes(len(head) + 4) + (key * (length // 4 + 1))[:length]
    return (int.from_bytes(plain) ^ int.from_bytes(masks)).to_bytes(len(plain))
