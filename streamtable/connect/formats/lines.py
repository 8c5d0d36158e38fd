"""Cuts a connection's bytes into lines."""

import codecs

_SHOWN_BYTES = 80


class TooLong(bytes):
    """The start of a line or message that passed its limit. The rest of it is thrown away."""


class LineSplitter:
    """Cuts bytes into lines, wherever the packets were split, and holds no more than one."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._unfinished = bytearray()
        self._skipping = False
        self._first = True

    def split(self, chunk: bytes) -> list[bytes]:
        """Return the lines that `chunk` completes, and `TooLong` as soon as one is."""
        *lines, rest = chunk.split(b"\n")
        if lines:
            if self._skipping:
                del lines[0]
            else:
                lines[0] = bytes(self._unfinished) + lines[0]
            if self._first and lines:
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
            self._unfinished.clear()
            self._skipping = self._first = False
        if not self._skipping:
            self._unfinished += rest
        if len(self._unfinished) > self._limit:
            lines.append(bytes(self._unfinished))
            self._unfinished.clear()
            self._skipping = True
        limit = self._limit
        return [line if len(line) <= limit else TooLong(line[:_SHOWN_BYTES]) for line in lines]

    def unfinished(self) -> bytes:
        """Return the bytes since the last line break."""
        return bytes(self._unfinished)
