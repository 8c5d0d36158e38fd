"""The `Source` protocol, and the `Feed` through which a source hands its rows to a job."""

from asyncio import Event
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from streamtable.runtime.buffer import Buffer
from streamtable.runtime.reporter import Reporter
from streamtable.types.batch import Columnar
from streamtable.types.errors import RowError
from streamtable.types.records import Decoder, PartlyUnfitError
from streamtable.types.timestamps import to_nanoseconds


@runtime_checkable
class Source(Protocol):
    """Where rows come from. `from_source` makes a table of one."""

    async def run(self, feed: "Feed") -> None:
        """Send rows to `feed`. It is called once for each job that reads the table.

        Returning is the true end of the input, and raising fails the job after the rows sent
        so far. When the job wants no more, this is cancelled; its clean-up may still await.

        A source that can resume gives a `position` with every send, and starts from
        `feed.position`. It may also have `async def verify(self, position)`, which a restored job
        calls before it opens any sink, and which raises if the input is no longer the same.
        """


class Feed:
    """A source's way into one job. Rows are accepted as soon as they are given to it.

    Attributes:
        decoder: Makes records of just the columns that this job reads.
        batch_size: The job's option of that name: a good number of rows to send at once.
        counters: Counts of the source's own, such as reconnects, that `job.stats()` shows.
        checkpointed: The job stores positions.
        position: The last one given, in this run or before the checkpoint; at first None.
        takes_columns: The source is `columnar`, and all that reads it can use Arrow batches.
    """

    def __init__(
        self, name: str, decoder: Decoder, buffer: Buffer, reporter: Reporter, started: Event
    ) -> None:
        self.decoder = decoder
        self.batch_size = buffer.batch_size
        self.counters: Counter[str] = Counter()
        self.checkpointed = self.takes_columns = False
        self.position: Any = None
        self._name, self._buffer, self._reporter = name, buffer, reporter
        self._started, self._starting = started, 0
        self._connected, self._loading = True, False

    @property
    def connected(self) -> bool:
        """Set this to False while rows cannot arrive, so that `idle` does not see silence."""
        return self._connected

    @connected.setter
    def connected(self, connected: bool) -> None:
        self._connected = connected
        self._buffer.bell.set()

    @property
    def loading(self) -> bool:
        """Set this while sending initial contents, which a `lookup` then waits for.

        Set it before the source first awaits anything.
        """
        return self._loading

    @loading.setter
    def loading(self, loading: bool) -> None:
        if self._loading and not loading:
            self._buffer.initial = self._buffer.size
            self._buffer.bell.set()
        self._loading = loading

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Keep `async with job` waiting during the block. Enter it before the first real wait."""
        self._starting += 1
        self._started.clear()
        try:
            yield
        finally:
            self._starting -= 1
            if not self._starting:
                self._started.set()

    async def send(self, rows: Iterable[object], position: Any = None) -> None:
        """Hand over dicts or row objects, then wait while the job is behind.

        One that does not fit the schema is a bad row.

        Args:
            position: Plain data that says where to resume, just after these rows.
        """
        rows = list(rows)
        try:
            records = self.decoder.convert_all(rows)
        except Exception:
            records = await self._convert_each(rows)
        await self.send_records(records, position)

    async def send_records(self, records: list[Any], position: Any = None) -> None:
        """Hand over what `decoder` has made, as `send` does."""
        buffer = self._buffer
        buffer.add(records)
        if position is not None:
            self.position = position
        # Rows decoded far ahead of their use have left the processor's cache by then.
        if buffer.is_ahead is not None and len(records) * 4 >= self.batch_size:
            while not buffer.closed and buffer.is_ahead():
                await buffer.taken.rung()
        await buffer.wait_for_room()

    async def send_columns(
        self, batch: Any, records: Callable[[Any], list[Any]], position: Any = None
    ) -> None:
        """Hand over an Arrow record batch, if the job `takes_columns`.

        Args:
            records: Makes the records of a slice of it, for when it must go by rows after all.
        """
        self._buffer.add(Columnar(batch, records))
        await self.send_records([], position)

    async def advance(self, watermark: datetime) -> None:
        """Promise that no later row has an event time before `watermark`."""
        self._buffer.add(to_nanoseconds(watermark))
        await self._buffer.wait_for_room()

    async def reject(self, row: object, cause: Exception, place: str | None = None) -> None:
        """Report input that cannot be read. Send the rows before it first, as this may raise.

        If `decoder.json` raised `cause` for part of an array, the other rows are accepted.

        Args:
            place: Such as a file and line; by default the source's name.
        """
        faults = [(row, cause)]
        if isinstance(cause, PartlyUnfitError):
            self._buffer.add(cause.records)
            faults = cause.faults
        for bad, why in faults:
            await self._reporter.bad_row(RowError(bad, why, place or self._name), self)

    def warn(self, topic: str, message: str) -> None:
        """Log a warning, at most once a minute for each topic and with URLs' secrets hidden."""
        self._reporter.warn((self, topic), message)

    async def _convert_each(self, rows: list[object]) -> list[Any]:
        """Return the records of the good rows, all at once so that they match their position."""
        records = []
        for row in rows:
            try:
                records.append(self.decoder.convert(row))
            except Exception as error:
                try:
                    await self.reject(row, error)
                except Exception:
                    self._buffer.add(records)
                    raise
        return records
