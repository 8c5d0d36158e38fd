"""The streaming replication protocol, for which psycopg has only libpq's plain calls."""

import asyncio
import contextlib
import struct
import time
from collections.abc import AsyncIterator, Iterable

import psycopg
from psycopg import errors, pq

from streamtable.adapters.postgres.catalog import Connection
from streamtable.connect.tasks import Bell

_REPORT_SECONDS = 1.0
_MOST_BYTES = 128 * 1024  # at a time, and one more message
_STATUS = struct.Struct(">cQQQq?")
_YEAR_2000 = 946_684_800


class Stream:
    """The messages of one slot. It tells the server every second that it is still there.

    Attributes:
        received: The place in the log up to which all has come.
        confirmed: The place before which the server may forget its log.
    """

    def __init__(self, connection: Connection, lsn: int) -> None:
        self.received, self.confirmed = lsn, 0
        self._pgconn, self._loop, self._bell = connection.pgconn, asyncio.get_running_loop(), Bell()
        self._alarm: asyncio.TimerHandle | None = None

    @contextlib.asynccontextmanager
    async def started(
        self, slot: str, lsn: str, publications: Iterable[str]
    ) -> AsyncIterator[None]:
        """Have the server send the transactions that end after `lsn`."""
        # This grammar is not SQL's: it has no parameters, and no escapes but doubled quotes.
        names = ",".join('"' + name.replace('"', '""') + '"' for name in publications)
        options = "proto_version '1', publication_names '" + names.replace("'", "''") + "'"
        pgconn = self._pgconn
        pgconn.send_query(f'START_REPLICATION SLOT "{slot}" LOGICAL {lsn} ({options})'.encode())
        while pgconn.flush() or pgconn.is_busy():
            await self._readable()
            pgconn.consume_input()
        result = pgconn.get_result()
        if result is None or result.status != pq.ExecStatus.COPY_BOTH:
            raise _ending(result)
        self._keep_alive()
        try:
            yield
        finally:
            assert self._alarm is not None
            self._alarm.cancel()

    async def receive(self) -> list[bytes]:
        """Return the messages that have come, or none after a second at most."""
        messages = self._take()
        if not messages:
            await self._readable()
            return self._take()
        await asyncio.sleep(0)
        return messages

    def report(self, *, asked: bool = False) -> None:
        """Tell the server how far we are.

        Args:
            asked: A server that shuts down asks until all that it sent is confirmed, or else is
                received by a client that confirms nothing. So it need not wait for a checkpoint.
        """
        confirmed, now = 0 if asked else self.confirmed, int((time.time() - _YEAR_2000) * 1e6)
        with contextlib.suppress(psycopg.OperationalError):  # `receive` finds that out too
            self._pgconn.put_copy_data(
                _STATUS.pack(b"r", self.received, confirmed, confirmed, now, False)
            )
            self._pgconn.flush()

    def _keep_alive(self) -> None:
        self._alarm = self._loop.call_later(_REPORT_SECONDS, self._keep_alive)
        self.report()

    def _take(self) -> list[bytes]:
        pgconn, get = self._pgconn, self._pgconn.get_copy_data
        messages: list[bytes] = []
        room, misses = _MOST_BYTES, 0
        # After one read that completes no message, TLS may hold more that the socket does not show.
        while room > 0 and misses < 3:
            size, data = get(1)
            if size > 0:
                messages.append(data.tobytes())
                room -= size
                misses = 0
            elif size == 0:
                misses += 1
                if misses < 3:
                    pgconn.consume_input()
            else:
                raise _ending(None if pgconn.is_busy() else pgconn.get_result())
        return messages

    async def _readable(self) -> None:
        """Wait for something to read, or for a second."""
        socket = self._pgconn.socket
        self._loop.add_reader(socket, self._bell.set)
        alarm = self._loop.call_later(_REPORT_SECONDS, self._bell.set)
        try:
            await self._bell.rung()
        finally:
            alarm.cancel()
            self._loop.remove_reader(socket)


def _ending(result: pq.abc.PGresult | None) -> psycopg.Error:
    if result is not None and result.error_field(pq.DiagnosticField.SQLSTATE):
        return errors.error_from_result(result)
    return psycopg.OperationalError("the server has ended the replication")
