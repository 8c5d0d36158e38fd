"""Reads the HTTP answer with which a server or a proxy begins."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from streamtable.adapters.websocket.short_reads import read_buffer

_MOST_HEAD_BYTES = 64 * 1024
_STATUS = re.compile(r"HTTP/\S+ (\d{3})")


@dataclass(frozen=True, repr=False)
class Answer:
    """A status, or 0 if it is not HTTP, and headers by their names in lower case."""

    status: int
    headers: dict[str, str]

    @classmethod
    def parse(cls, head: bytes) -> Self:
        """Read the lines before the blank one. The values of a repeated header become a list."""
        first, *lines = head.decode(errors="replace").split("\r\n")
        headers: dict[str, str] = {}
        for line in lines:
            name, _, value = line.partition(":")
            name, value = name.lower(), value.strip()
            repeats = headers.get(name, value) != value
            headers[name] = f"{headers[name]}, {value}" if repeats else value
        found = _STATUS.match(first)
        return cls(int(found[1]) if found else 0, headers)


class AnswerReader(asyncio.BufferedProtocol):
    """Waits for one answer, in reads as short as those of the messages that may follow it.

    Attributes:
        on_answer: Gets it and the bytes after it at once, before any more can arrive.
    """

    def __init__(self, secure: bool = False) -> None:
        self.on_answer: Callable[[Answer, bytes], None] = lambda answer, rest: None
        self._buffer = read_buffer(secure)
        self._received = b""
        self._answer: asyncio.Future[Answer | None] = asyncio.Future()

    async def answer(self) -> Answer:
        """Return the answer once it has come."""
        if (answer := await self._answer) is None:
            raise ConnectionError("it hung up without answering")
        return answer

    def get_buffer(self, sizehint: int) -> memoryview:
        """Return the room for a read."""
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        """Take more of the answer."""
        if self._answer.done():
            return
        self._received += self._buffer[:nbytes]
        head, ended, rest = self._received.partition(b"\r\n\r\n")
        if len(head) > _MOST_HEAD_BYTES:
            self._answer.set_result(Answer(0, {}))
        elif ended:
            self._answer.set_result(answer := Answer.parse(head))
            self.on_answer(answer, rest)

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop waiting."""
        if not self._answer.done():
            self._answer.set_result(None)
