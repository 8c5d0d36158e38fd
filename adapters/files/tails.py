"""One followed file, known by what it holds, so that it is found under any name or in a copy."""

import bz2
import gzip
import lzma
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from streamtable.adapters.files.disk import BLOCK_BYTES, Mark
from streamtable.adapters.files.rotations import Inode, MovedError, Version, packing

UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WINDOW_BYTES = 4096  # of a file's start or of what was last read, to tell it from others

_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)


@dataclass(eq=False)
class Followed:
    """A file that has been seen, and how far it has been read.

    Attributes:
        log: The name under which it was written.
        path: Where it was last seen.
        mark: Of what has been fetched, after unpacking. Its checksum is kept only on request.
        window: The checksum of the last bytes of that.
        offset: How much of its text has been sent.
        line: The number of the line at `offset`.
        skipped: It is not to be read: it was rotated before the job first ran, or is a copy.
        read_at: The size that it had when it was last read to its end.
        ended: A later file had begun by then, so a last line with no end has been sent too.
        size: When it was last seen.
        checked: When it was last found to hold what has been fetched.
        tail: Reads it, while it is open.
    """

    log: str
    path: str
    inode: Inode
    mark: Mark
    window: int
    offset: int = 0
    line: int = 1
    skipped: bool = False
    read_at: int = 0
    ended: bool = False
    size: int = 0
    checked: Version | None = None
    tail: "Tail | None" = field(default=None, repr=False)

    @classmethod
    def load(cls, stored: Any) -> "Followed":
        """Return the file that `plain` gave, whose tuples may have become lists."""
        log, path, inode, mark, *rest = stored
        return cls(log, path, tuple(inode), tuple(mark), *rest)

    def plain(self) -> tuple[Any, ...]:
        """Return this as plain data."""
        identity = self.log, self.path, self.inode, self.mark, self.window
        return *identity, self.offset, self.line, self.skipped, self.read_at, self.ended, self.size

    @property
    def is_behind(self) -> bool:
        """It had more than has been read, when it was last seen."""
        return not self.skipped and self.read_at != self.size

    def is_in(self, file: IO[bytes]) -> bool:
        """Tell whether a file has the bytes that were last fetched, and leave it after them."""
        length = min(self.mark[0], WINDOW_BYTES)
        with suppress(*_DAMAGE):
            file.seek(self.mark[0] - length)
            last = file.read(length)
            return len(last) == length and zlib.crc32(last) == self.window
        return False


@dataclass(frozen=True)
class Start:
    """The first bytes of a file, past any hole. `mark` and `window` are as in `Followed`."""

    data: bytes
    mark: Mark
    window: int

    @classmethod
    def of(cls, file: IO[bytes], size: int | None = None) -> "Start":
        """Read a few thousand, or just `size`."""
        data, last, length, checksum = b"", b"", 0, 0
        with suppress(*_DAMAGE):  # it may still be being compressed
            while block := file.read(
                WINDOW_BYTES - len(data) if size is None else min(BLOCK_BYTES, size - length)
            ):
                data = (data + block).lstrip(b"\0")[:WINDOW_BYTES]
                last = (last + block)[-WINDOW_BYTES:]
                length, checksum = length + len(block), zlib.crc32(block, checksum)
        return cls(data, (length, checksum), zlib.crc32(last))


def open_inode(path: str, inode: Inode) -> IO[bytes]:
    """Open a file that was at `path`, and may since have been renamed within its folder."""
    for _ in range(5):
        with suppress(FileNotFoundError):
            file = open(path, "rb", 0)  # noqa: SIM115
            if os.fstat(file.fileno()).st_ino == inode[1]:
                return file
            file.close()
        with suppress(FileNotFoundError), os.scandir(os.path.dirname(path) or ".") as entries:
            path = next((e.path for e in entries if e.inode() == inode[1] and e.is_file()), path)
    raise MovedError


@contextmanager
def opened(path: str, inode: Inode, log: str) -> Iterator[IO[bytes]]:
    """Open a file of a log as it was written, though rotation may have compressed it."""
    with open_inode(path, inode) as file:
        if unpack := UNPACKERS.get(packing(path, log)):
            with unpack(file) as unpacked:
                yield unpacked
        else:
            yield file


class Tail:
    """Reads a followed file's bytes from its top, and stays with them if they move to a copy.

    Attributes:
        at: Where the next block starts. It may be moved on, as far as has been fetched before.
        ending: The file's end is to be the end of the blocks, rather than a pause.
        paused: The last block was empty.
        lost: That was because the bytes are no longer where they were.
        damaged: That was because compressed data is broken or cut short.
        start: As `Start.data`.
    """

    def __init__(self, followed: Followed, stopping: threading.Event, checksum: bool) -> None:
        self.at, self.start, self._last = 0, b"", b""
        self.ending = self.paused = self.lost = self.damaged = False
        self._followed, self._stopping, self._checksum = followed, stopping, checksum
        self._raw: IO[bytes] | None = None
        self._file: IO[bytes] | None = None
        self._inode = followed.inode

    def blocks(self) -> Iterator[bytes]:
        """Yield what the file had when it was last seen, then empty blocks until it has more."""
        while True:
            block, self.lost, self.damaged = b"", False, False
            try:
                block = b"" if self._stopping.is_set() else self._read()
            except MovedError:
                self.lost = True
            except _DAMAGE:
                self.damaged = True
                self.close()
            self.paused = not block
            if self.paused and self.ending and not (self.lost or self.damaged):
                return
            yield block

    @property
    def can_seek(self) -> bool:
        """It is open, and not compressed."""
        return self._file is not None and self._file is self._raw

    def status(self) -> os.stat_result | None:
        """Return what the system says of the open file, which may have no name any more."""
        is_open = self._raw is not None and self._inode == self._followed.inode
        return os.fstat(self._raw.fileno()) if self._raw and is_open else None

    def holds(self) -> bool:
        """Tell whether the open file still has what was fetched."""
        return self._file is not None and (
            self._file is not self._raw or self._followed.is_in(self._file)
        )

    def close(self) -> None:
        """Release the file. It is opened again if more is wanted."""
        for file in filter(None, (self._file, self._raw)):
            file.close()
        self._raw = self._file = None

    def _read(self) -> bytes:
        followed = self._followed
        file = self._file if self._file and self._inode == followed.inode else self._open()
        fetched, checksum = followed.mark
        if file is not self._raw:  # going back in a compressed file would unpack it all again
            before, block = self._last, file.read(BLOCK_BYTES)
        else:
            wanted = BLOCK_BYTES if self.ending else min(BLOCK_BYTES, followed.size - self.at)
            back = min(self.at, WINDOW_BYTES)
            file.seek(self.at - back)
            before, block = file.read(back), file.read(max(wanted, 0))
            if not followed.is_in(file):  # afterwards, as it may be truncated at any moment
                raise MovedError
        self._last = (before + block[-WINDOW_BYTES:])[-WINDOW_BYTES:]
        if len(self.start) < WINDOW_BYTES:
            self.start = (self.start + block).lstrip(b"\0")[:WINDOW_BYTES]
        self.at += len(block)
        if self.at > fetched:
            if self._checksum:
                checksum = zlib.crc32(block[fetched - self.at :], checksum)
            followed.mark, followed.window = (self.at, checksum), zlib.crc32(self._last)
        return block

    def _open(self) -> IO[bytes]:
        self.close()
        followed = self._followed
        self._raw = self._file = file = open_inode(followed.path, followed.inode)
        self._inode = followed.inode
        if unpack := UNPACKERS.get(packing(followed.path, followed.log)):
            self._file = file = unpack(file)
            if not followed.is_in(file):
                self.close()
                raise MovedError
            file.seek(max(0, self.at - WINDOW_BYTES))
            self._last = file.read(min(self.at, WINDOW_BYTES))
        return file
