"""The checkpoint file: a digest and the bytes that it is of, replaced in one SQLite transaction."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from streamtable.types.errors import Error

FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"stbl")
_PIECE_BYTES = 64 * 2**20  # SQLite's limit for one value is 1 GB


class Store:
    """An open store, locked against every other job until it is closed. Its methods block."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._database: sqlite3.Connection | None = None

    def open(self) -> bytes | None:
        """Lock the file, making it if need be, and return the last checkpoint in it."""
        with self._explaining():
            # By absolute path, or SQLite would take ":memory:" and "" for temporary databases.
            database = sqlite3.connect(os.path.abspath(self.path), timeout=0, isolation_level=None)
            self._database = database
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.execute("BEGIN EXCLUSIVE")
            try:
                return self._read(database)
            finally:
                database.rollback()

    def write(self, checkpoint: bytes) -> None:
        """Replace the checkpoint. If this fails or is killed, the one before stays whole."""
        assert self._database is not None
        whole = memoryview(checkpoint)
        pieces = [whole[at : at + _PIECE_BYTES] for at in range(0, len(whole), _PIECE_BYTES)]
        with self._explaining(), self._database as database:
            database.execute("BEGIN")
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute(
                "CREATE TABLE IF NOT EXISTS checkpoint (piece INTEGER PRIMARY KEY, bytes BLOB)"
            )
            database.execute("DELETE FROM checkpoint")
            digest = hashlib.sha256(checkpoint).digest()
            database.executemany(
                "INSERT INTO checkpoint VALUES (?, ?)", enumerate([digest, *pieces])
            )

    def close(self) -> None:
        """Release the file."""
        if self._database is not None:
            self._database.close()

    def damaged(self, how: object) -> Error:
        """Make the error for a file that cannot be used."""
        return Error(
            f"{self.path} is damaged, or is not a checkpoint store ({how}). It has been left as it "
            "is. Restore it from a copy, or pass another checkpoint= to start afresh."
        )

    def _read(self, database: sqlite3.Connection) -> bytes | None:
        [application], [version], [tables] = (
            database.execute(query).fetchone()
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if not (application or version or tables):
            return None
        if application != _APPLICATION_ID:
            raise self.damaged("it is another program's database")
        if version > FORMAT_VERSION:
            raise Error(
                f"{self.path} has checkpoint format {version}, from a newer streamtable; this one "
                f"reads up to format {FORMAT_VERSION}. Upgrade streamtable to continue the job."
            )
        rows = database.execute("SELECT CAST(bytes AS BLOB) FROM checkpoint ORDER BY piece")
        pieces = [piece or b"" for [piece] in rows]
        checkpoint = b"".join(pieces[1:])
        if pieces[:1] != [hashlib.sha256(checkpoint).digest()]:
            raise self.damaged("its checksum is wrong")
        return checkpoint

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise Error(
                    f"Another job is using the checkpoint store {self.path}. Stop it first, or "
                    "give each job its own store."
                ) from None
            if name.startswith(
                ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
            ):
                raise Error(
                    f"The checkpoint store {self.path} cannot be written ({error}). Check that its "
                    "folder exists and its disk is not full, then run again: any checkpoint that "
                    "it holds is unharmed."
                ) from error
            raise self.damaged(error) from error
        except UnicodeError as error:
            raise self.damaged(error) from error
