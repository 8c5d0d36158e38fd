"""Keeps a second job out of a store, in this process or another."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Hold a lock file for the block, or raise `BlockingIOError`. It ends with the process too.

    SQLite's own locks would not do: a process loses them as soon as it closes any descriptor of
    the database, as it does when it makes a copy.
    """
    while True:
        with open(path, "ab") as file:
            _lock(file.fileno())
            try:
                current = os.path.samestat(os.fstat(file.fileno()), os.stat(path))
            except FileNotFoundError:
                continue  # its last holder has just removed it
            if current:
                try:
                    yield
                finally:
                    with suppress(OSError):
                        os.unlink(path)
                return
