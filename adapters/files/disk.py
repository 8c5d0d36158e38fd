"""What reading and writing share: a thread for blocking calls, checksums, and clear errors."""

import asyncio
import errno
import hashlib
import io
import os
import select
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self, TypeAlias, TypeVar

from streamtable import Error
from streamtable.connect.tasks import wait_out

BLOCK_BYTES = 2**20
POLL_SECONDS = 0.05

# The length and CRC-32 of the start of a file.
Mark: TypeAlias = tuple[int, int]
T = TypeVar("T")


class FileError(Error, OSError):
    """The system refused to read or write a file."""

    def __str__(self) -> str:
        return str(self.strerror)


class Worker:
    """One thread, which makes blocking calls in the order given.

    Leaving the block waits for them, so that no file is closed under a call that still uses it.

    Attributes:
        stopping: Set on the way out. A call that may wait for long gives up when it is.
    """

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1, "streamtable files")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        try:
            await self.finish(lambda: None)
        finally:
            self._thread.shutdown(wait=False)

    def call(self, function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
        """Start a call, after those before it."""
        return asyncio.wrap_future(self._thread.submit(function, *arguments))

    async def finish(self, function: Callable[..., object], *arguments: Any) -> None:
        """Cut waiting calls short, and see one more through even if the caller is cancelled."""
        self.stopping.set()
        call = self.call(function, *arguments)
        await wait_out([call])
        call.result()


@contextmanager
def explained(verb: str, name: object) -> Iterator[None]:
    """Turn the system's errors into ones that name the file."""
    try:
        yield
    except (Error, BrokenPipeError):  # by convention, a closed pipe ends a program quietly
        raise
    except OSError as error:
        advice = {
            errno.ENOSPC: " The disk is full: free some space and run the job again.",
            errno.ENOENT: " Create its folder first." if verb == "write" else "",
        }.get(error.errno or 0, "")
        message = f"Cannot {verb} {name}: {error.strerror or error}.{advice}"
        raise FileError(error.errno, message) from error


def mark_of(path: Path, size: int | None = None) -> Mark | None:
    """Return the mark of a file's first `size` bytes or of all of it, or None if it is gone."""
    length = checksum = 0
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(
                min(BLOCK_BYTES, BLOCK_BYTES if size is None else size - length)
            ):
                length, checksum = length + len(block), zlib.crc32(block, checksum)
    except FileNotFoundError:
        return None
    return length, checksum


def name_of_store(store: Path) -> str:
    """Return a word by which a job knows its own working files, even before it has a checkpoint."""
    return hashlib.sha256(os.fsencode(store.resolve())).hexdigest()[:8]


def read_cached(file: IO[bytes], most: int) -> bytes:
    """Read what the system has in memory of a file's next bytes, which may be nothing.

    This never waits for a disk, and costs far less than waking a thread. Only Linux offers it.
    It stops at the end of a line if it can, so that no block need be joined to the next.
    """
    if sys.platform != "linux" or not hasattr(os, "RWF_NOWAIT"):
        return b""
    buffer = bytearray(most)
    try:
        size = os.preadv(file.fileno(), [buffer], -1, os.RWF_NOWAIT)
    except (OSError, NotImplementedError):  # if it is a real fault, an ordinary read will say so
        return b""
    end = buffer.rfind(b"\n", 0, size) + 1 or size
    file.seek(end - size, os.SEEK_CUR)
    return bytes(memoryview(buffer)[:end])


def descriptor(file: IO[Any]) -> int | None:
    """Return a file's descriptor. A stand-in for a standard stream may have none."""
    try:
        return file.fileno()
    except (io.UnsupportedOperation, AttributeError):
        return None


def ready(file: IO[Any], *, to_write: bool = False) -> bool:
    """Wait briefly for a pipe, and tell whether using it now would not block."""
    number = descriptor(file)
    if number is None or os.name == "nt":
        return True
    return any(select.select([number] * (not to_write), [number] * to_write, [], POLL_SECONDS))
