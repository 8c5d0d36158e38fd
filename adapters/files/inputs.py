"""One input as blocks of text: read, followed, decompressed and turned into UTF-8.

The steps are generators of bytes, in which an empty block means that nothing more has come yet.
"""

import os
import stat
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, TypeAlias

from streamtable import Error
from streamtable.adapters.files.charsets import Charset
from streamtable.adapters.files.disk import (
    BLOCK_BYTES,
    POLL_SECONDS,
    Mark,
    explained,
    read_cached,
    ready,
)
from streamtable.adapters.files.options import ReadOptions

Blocks: TypeAlias = Iterator[bytes]

_FREE_EXPANSION_BYTES = 32 * 2**20
_REMEMBERED_BYTES = 1024  # of a followed file, to tell that it has been rewritten
_GZIP = b"\x1f\x8b"


def is_pipe(path: Path | None) -> bool:
    """Tell whether this is a standard stream (None), a pipe or a device: usable only once."""
    if path is None or path.parent == Path("/dev"):  # /dev/stdin may stand for a regular file
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


class Input:
    """One reading of a file or of standard input. Its methods block, but see `is_at_hand`.

    Attributes:
        mark: Of the bytes read so far. Its checksum is kept only on request.
        status: What the system last said of the open file.
        truncated: It ended because the followed file was emptied or rewritten.
    """

    def __init__(
        self,
        path: Path | None,
        options: ReadOptions,
        stopping: threading.Event,
        *,
        follow: bool = False,
        checksum: bool = False,
    ) -> None:
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self.mark: Mark = (0, 0)
        self.status: os.stat_result | None = None
        self.compressed = self.truncated = self.piped = False
        self.charset = Charset(options.encoding, self.name)
        self._options, self._stopping = options, stopping
        self._follow, self._checksum = follow, checksum
        self._opened = ExitStack()
        self._regular_file: IO[bytes] | None = None
        self._at_hand = b""
        self._blocks = self.charset.transcoded(self._decompressed(self._counted()))

    def read(self) -> bytes | None:
        """Return the next block, which is empty after a short wait in vain, or None at the end."""
        with explained("read", self.name):
            return next(self._blocks, None)

    def is_at_hand(self) -> bool:
        """Tell, without blocking, whether the next `read` will neither block nor take long."""
        if self._regular_file is not None and not (self._at_hand or self.compressed):
            self._at_hand = read_cached(self._regular_file)
        return bool(self._at_hand)

    def close(self) -> None:
        """Release the file."""
        self._opened.close()

    def _counted(self) -> Blocks:
        for block in self._raw():
            size, checksum = self.mark
            self.mark = size + len(block), zlib.crc32(block, checksum) if self._checksum else 0
            yield block

    def _raw(self) -> Blocks:
        if self.path is None:
            yield from self._piped(sys.stdin.buffer)
            return
        while self._follow and not self.path.exists():
            yield from self._pause()
        file = self._opened.enter_context(open(self.path, "rb", 0, opener=_without_waiting))  # noqa: SIM115
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            yield from self._piped(file)
            return
        if self._follow:
            yield from self._followed(file, self.path)
        self._regular_file = file
        while not self.truncated and (block := self._at_hand or file.read(BLOCK_BYTES)):
            self._at_hand = b""
            yield block
        self._regular_file = None
        self.status = os.fstat(file.fileno())

    def _piped(self, file: IO[bytes]) -> Blocks:
        read, self.piped = getattr(file, "read1", file.read), True
        while True:
            if not ready(file):
                yield b""
            elif block := read(BLOCK_BYTES):
                yield block
            elif block is not None:
                return

    def _followed(self, file: IO[bytes], path: Path) -> Blocks:
        """Yield what is appended, until the file is truncated or another takes its name."""
        last = b""
        while True:
            file.seek(self.mark[0] - len(last))
            data = file.read(len(last) + BLOCK_BYTES)
            if not data.startswith(last):
                self.truncated = True
                return
            if len(data) > len(last):
                yield data[len(last) :]
                last = data[-_REMEMBERED_BYTES:]
            elif _has_successor(file, path):
                return
            else:
                yield from self._pause()

    def _pause(self) -> Blocks:
        yield b""
        self._stopping.wait(POLL_SECONDS)

    def _decompressed(self, blocks: Blocks) -> Blocks:
        start = b""
        for block in blocks:
            if len(start := start + block) >= len(_GZIP):
                break
            yield b""
        self.compressed = start.startswith(_GZIP)
        blocks = chain([start], blocks)
        try:
            yield from self._gunzipped(blocks) if self.compressed else blocks
        except zlib.error as error:
            raise Error(f"{self.name} is a damaged gzip file ({error}).") from None

    def _gunzipped(self, blocks: Blocks) -> Blocks:
        member, produced = None, 0
        for block in blocks:
            if not block:
                yield b""
            full = False
            while block or full:
                if member is None:
                    if not (block := block.lstrip(b"\0")):  # some writers pad the end
                        break
                    member = zlib.decompressobj(16 + zlib.MAX_WBITS)
                text = member.decompress(block, BLOCK_BYTES)
                block, full = member.unconsumed_tail, len(text) == BLOCK_BYTES
                if member.eof:
                    block, full, member = member.unused_data, False, None
                produced += len(text)
                self._check_expansion(produced, self.mark[0] - len(block))
                if text:
                    yield text
        if member is not None:
            raise Error(f"{self.name} is cut short: its gzip data stops in the middle.")

    def _check_expansion(self, produced: int, consumed: int) -> None:
        most = self._options.max_expansion
        if produced > max(_FREE_EXPANSION_BYTES, most * consumed):
            raise Error(
                f"{self.name} decompresses to more than {most:,} times its size, which is the "
                "limit. If that is as it should be, pass a larger max_expansion=."
            )


def _without_waiting(path: str, flags: int) -> int:
    # Opening a named pipe would otherwise block until it has a writer.
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _has_successor(file: IO[bytes], path: Path) -> bool:
    """Tell whether a new file has the name. While that is empty, the writer may be on the old."""
    try:
        named = path.stat()
    except FileNotFoundError:
        return False
    return named.st_size > 0 and not os.path.samestat(named, os.fstat(file.fileno()))
