"""The checkpoint file: a manifest and its tables' frames, changed in one SQLite transaction."""

import filecmp
import hashlib
import itertools
import os
import shutil
import sqlite3
import tempfile
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import msgspec

from streamtable.state import format_1
from streamtable.state.lock import locked
from streamtable.state.manifest import Chain, Frame, Manifest
from streamtable.state.sharing import sharing_the_gil
from streamtable.types.errors import Error

FORMAT_VERSION = 2

_APPLICATION_ID = int.from_bytes(b"stbl")
_PIECE_BYTES = 64 * 2**20  # SQLite's limit for one value is 1 GB
_PLACE_BITS = 32  # a frame's id is its chain's number and then its place
_OPENING_SECONDS, _WRITING_SECONDS = 1, 60  # to wait for others, such as a backup
_OF_A_CHAIN = (
    f"FROM frames WHERE id BETWEEN ?1 << {_PLACE_BITS} AND ((?1 + 1) << {_PLACE_BITS}) - 1"
)

Stored = Manifest | format_1.Checkpoint


class Store:
    """A store, which a job holds between `open` and `close`. Its methods block."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._file = os.path.realpath(path)  # or ":memory:" would be a temporary database
        self._held = ExitStack()
        self._chains: set[int] = set()
        self._last_chain = 0

    def open(self) -> Stored | None:
        """Lock the file against other jobs, making it if need be, and return its checkpoint."""
        with self._explaining():
            self._held.enter_context(locked(f"{self._file}.lock"))
            self._database = database = self._held.enter_context(_connected(self._file))
            stored = self._read(database)
            if isinstance(stored, Manifest):
                found = database.execute(f"SELECT DISTINCT id >> {_PLACE_BITS} FROM frames")
                self._chains = {number for [number] in found if number is not None}
                self._last_chain = max([0, *self._chains, *(c.number for c in stored.chains)])
            database.execute(f"PRAGMA busy_timeout = {_WRITING_SECONDS * 1000}")
            database.execute("PRAGMA secure_delete = OFF")  # or deleting costs as much as writing
            return stored

    def peek(self) -> Stored | None:
        """Check and return the checkpoint, with no lock and no write, even beside a running job."""
        if not os.path.exists(self._file):
            return None
        with self._explaining():
            try:
                with _connected(self._file, "ro", _WRITING_SECONDS // 10) as database:
                    return self._read_checked(database)
            except sqlite3.Error as error:
                if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                    raise
            # Its job was killed while writing, and SQLite must undo that first.
            with tempfile.TemporaryDirectory() as folder:
                for suffix in ("-journal", ""):
                    shutil.copyfile(self._file + suffix, Path(folder, f"store{suffix}"))
                with _connected(os.path.join(folder, "store")) as database:
                    return self._read_checked(database)

    def frames(self, chains: Sequence[Chain]) -> Iterator[bytes]:
        """Yield the frames of some chains, each chain only once it is known to be whole."""
        for chain in chains:
            with self._explaining():
                query = f"SELECT CAST(bytes AS BLOB) {_OF_A_CHAIN} ORDER BY id"
                found = self._database.execute(query, [chain.number])
                frames = [data or b"" for [data] in sharing_the_gil(found)]
            checksum = 0
            for frame in sharing_the_gil(frames):
                checksum = zlib.crc32(frame, checksum)
            if (len(frames), checksum) != (chain.frames, chain.checksum):
                raise self.damaged("the checksum of a step's state is wrong")
            yield from frames

    def new_chain(self) -> Chain:
        """Return an empty chain with a number of its own."""
        self._last_chain += 1
        return Chain(self._last_chain)

    def write(self, manifest: Manifest, frames: Sequence[Frame], chains: Collection[int]) -> None:
        """Make a checkpoint. If this fails or is killed, the one before stays whole.

        Args:
            chains: The numbers of those that are still needed.
        """
        whole = memoryview(msgspec.msgpack.encode(manifest))
        pieces = [whole[at : at + _PIECE_BYTES] for at in range(0, len(whole), _PIECE_BYTES)]
        frames = [frame for frame in frames if frame.chain in chains]
        with self._explaining(), self._database as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for table, key in ("checkpoint", "piece"), ("frames", "id"):
                database.execute(
                    f"CREATE TABLE IF NOT EXISTS {table} ({key} INTEGER PRIMARY KEY, bytes BLOB)"
                )
            database.execute("DELETE FROM checkpoint")
            database.executemany(f"DELETE {_OF_A_CHAIN}", zip(self._chains.difference(chains)))
            database.executemany(
                "INSERT INTO checkpoint VALUES (?, ?)",
                enumerate([hashlib.sha256(whole).digest(), *pieces]),
            )
            database.executemany(
                "INSERT INTO frames VALUES (?, ?)",
                sharing_the_gil((chain << _PLACE_BITS | at, data) for chain, at, data in frames),
            )
        self._chains = self._chains.intersection(chains) | {frame.chain for frame in frames}

    def keep_copy(self) -> str:
        """Copy the file to a name of its own beside it, unless that has been done. Return that."""
        names = (f"{self._file}.before-upgrade-{number}" for number in itertools.count(1))
        with self._explaining():
            while os.path.exists(name := next(names)):
                if filecmp.cmp(self._file, name, shallow=False):
                    return name
            draft = Path(f"{self._file}.draft")
            try:
                shutil.copy(self._file, draft)
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())
                draft.replace(name)
            finally:
                draft.unlink(missing_ok=True)  # or half a copy would keep the disk full
        return name

    def close(self) -> None:
        """Release the file."""
        self._held.close()

    def damaged(self, how: object) -> Error:
        """Make the error for a file that cannot be used."""
        return Error(
            f"{self.path} is damaged, or is not a checkpoint store ({how}). It has been left as it "
            "is. Restore it from a copy, or pass another checkpoint= to start afresh."
        )

    def _read_checked(self, database: sqlite3.Connection) -> Stored | None:
        stored, self._database = self._read(database), database
        try:
            deque(self.frames(stored.chains if isinstance(stored, Manifest) else ()), maxlen=0)
        except Error:
            if self._read(database) == stored:  # or else a running job has just moved on
                raise
        return stored

    def _read(self, database: sqlite3.Connection) -> Stored | None:
        with database:
            database.execute("BEGIN")
            [application], [version], [tables] = (
                database.execute(query).fetchone()
                for query in (
                    "PRAGMA application_id",
                    "PRAGMA user_version",
                    "SELECT count(*) FROM sqlite_master",
                )
            )
            if not (application or version or tables):
                if os.path.getsize(self._file) == 1:  # which SQLite takes for empty
                    raise self.damaged("it has only one byte")
                return None
            if application != _APPLICATION_ID:
                raise self.damaged("it is another program's database")
            if version > FORMAT_VERSION:
                raise Error(
                    f"{self.path} has checkpoint format {version}, from a newer streamtable; this "
                    f"one reads up to format {FORMAT_VERSION}. Upgrade streamtable to continue "
                    "the job."
                )
            rows = database.execute("SELECT CAST(bytes AS BLOB) FROM checkpoint ORDER BY piece")
            pieces = [piece or b"" for [piece] in rows]
        whole = b"".join(pieces[1:])
        if pieces[:1] != [hashlib.sha256(whole).digest()]:
            raise self.damaged("its checksum is wrong")
        if version == 1:
            return msgspec.msgpack.decode(whole, type=format_1.Checkpoint)
        return msgspec.msgpack.decode(whole, type=Manifest)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if isinstance(error, BlockingIOError) or name.startswith(
                ("SQLITE_BUSY", "SQLITE_LOCK")
            ):
                raise Error(
                    f"Another job is using the checkpoint store {self.path}. Stop it first, or "
                    "give each job its own store."
                ) from None
            if isinstance(error, OSError) or name.startswith(
                ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_TOOB")
            ):
                raise Error(
                    f"The checkpoint store {self.path} cannot be written ({error}). Check that its "
                    "folder exists and its disk is not full, then run again: any checkpoint that "
                    "it holds is unharmed."
                ) from error
            raise self.damaged(error) from error
        except (UnicodeError, msgspec.MsgspecError) as error:
            raise self.damaged(error) from error


def _connected(
    file: str, mode: str = "rwc", seconds: int = _OPENING_SECONDS
) -> "closing[sqlite3.Connection]":
    address = f"{Path(file).as_uri()}?mode={mode}"
    return closing(sqlite3.connect(address, timeout=seconds, isolation_level=None, uri=True))
