"""One input as blocks of text: read, decompressed and turned into UTF-8.

The steps are generators of bytes, in which an empty block means that nothing more has come yet.
"""

import os
import re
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
    Mark,
    explained,
    read_cached,
    ready,
)
from streamtable.adapters.files.options import ReadOptions

Blocks: TypeAlias = Iterator[bytes]

_FREE_EXPANSION_BYTES = 32 * 2**20
_HOLE = re.compile(rb"\0{4}|\0{2,3}[^\0\xfe][^\0](?!\0)")  # not the zeros of UTF-16 or UTF-32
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
        hole: How many zeros at its start have been left out.
        block_bytes: How much to read at once from a regular file.
    """

    def __init__(
        self,
        path: Path | None,
        options: ReadOptions,
        stopping: threading.Event,
        *,
        follow: bool = False,
        checksum: bool = False,
        raw: Blocks | None = None,
    ) -> None:
        """With `follow`, its end is only a pause. With `raw`, those are its bytes."""
        self.path = path
        self.name = "standard input" if path is None else str(path)
        self.mark: Mark = (0, 0)
        self.hole, self.block_bytes = 0, BLOCK_BYTES
        self.compressed = self.piped = False
        self.charset = Charset(options.encoding, self.name)
        self._options, self._stopping = options, stopping
        self._follow, self._checksum = follow, checksum
        self._opened = ExitStack()
        self._regular_file: IO[bytes] | None = None
        self._at_hand = b""
        blocks = self._decompressed(self._counted(raw or self._raw()))
        self._blocks = self.charset.transcoded(self._past_hole(blocks))

    def read(self) -> bytes | None:
        """Return the next block, which is empty after a short wait in vain, or None at the end."""
        try:
            return next(self._blocks, None)
        except OSError:
            with explained("read", self.name):  # only now, as it would cost every small block
                raise

    def is_at_hand(self, most: int) -> bool:
        """Tell, without blocking, whether the next `read` can give up to `most` bytes at once."""
        if self._regular_file is not None and not (self._at_hand or self.compressed):
            self._at_hand = read_cached(self._regular_file, most)
        return bool(self._at_hand)

    def close(self) -> None:
        """Release the file."""
        self._opened.close()

    def _counted(self, blocks: Blocks) -> Blocks:
        for block in blocks:
            size, checksum = self.mark
            self.mark = size + len(block), zlib.crc32(block, checksum) if self._checksum else 0
            yield block

    def _raw(self) -> Blocks:
        if self.path is None:
            yield from self._piped(sys.stdin.buffer)
            return
        while self._follow and not self.path.exists():
            yield b""
        file = self._opened.enter_context(open(self.path, "rb", 0, opener=_without_waiting))  # noqa: SIM115
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            yield from self._piped(file)
            return
        self._regular_file = file
        while block := self._at_hand or file.read(self.block_bytes):
            self._at_hand = b""
            yield block
        self._regular_file = None
        while self._follow:
            yield b""

    def _piped(self, file: IO[bytes]) -> Blocks:
        read, self.piped = getattr(file, "read1", file.read), True
        while True:
            if not ready(file):
                yield b""
            elif block := read(BLOCK_BYTES):
                yield block
            elif block is not None:
                return

    def _past_hole(self, blocks: Blocks) -> Blocks:
        """Leave out the zeros that a log starts with if it was truncated under its writer."""
        for block in blocks:
            if self.hole or _HOLE.match(block):
                self.hole += len(block) - len(rest := block.lstrip(b"\0"))
                if block and not rest and not self._stopping.is_set():
                    continue
                block = rest
            yield block
            if block:
                break
        yield from blocks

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
                text = member.decompress(block, most := self.block_bytes)
                block, full = member.unconsumed_tail, len(text) == most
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
