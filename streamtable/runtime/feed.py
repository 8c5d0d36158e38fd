"""The `Source` protocol, and the `Feed` through which a source hands its rows to a job."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

from streamtable.runtime.clock import Clock
from streamtable.runtime.reporter import Reporter
from streamtable.runtime.tasks import Bell
from streamtable.types.batch import Columnar
from streamtable.types.durations import MILLISECOND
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
        self, name: str, decoder: Decoder, batch_size: int, reporter: Reporter, bell: Bell
    ) -> None:
        self.decoder = decoder
        self.batch_size = batch_size
        self.counters: Counter[str] = Counter()
        self.checkpointed = False
        self.position: Any = None
        self._name, self._reporter, self._bell = name, reporter, bell
        self._capacity = batch_size
        self._waiting: deque[list[Any] | Columnar | int] = deque()  # rows, and watermarks
        self._stamps: deque[int | None] = deque()  # when each of those came, if `_clock` is set
        self._clock: Clock | None = None
        self._is_ahead: Callable[[], bool] | None = None  # set if it is to wait for its reader
        self._size = 0
        self._room, self._taken = Bell(), Bell()
        self._connected = True
        self._held = self._closed = self._complete = self.takes_columns = False

    @property
    def connected(self) -> bool:
        """Set this to False while rows cannot arrive, so that `idle` does not see silence."""
        return self._connected

    @connected.setter
    def connected(self, connected: bool) -> None:
        self._connected = connected
        self._bell.set()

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
        self._add(records)
        if position is not None:
            self.position = position
        # Rows decoded far ahead of their use have left the processor's cache by then.
        if self._is_ahead is not None and len(records) * 4 >= self.batch_size:
            while not self._closed and self._is_ahead():
                await self._taken.rung()
        await self._wait_for_room()

    async def send_columns(
        self, batch: Any, records: Callable[[Any], list[Any]], position: Any = None
    ) -> None:
        """Hand over an Arrow record batch, if the job `takes_columns`.

        Args:
            records: Makes the records of a slice of it, for when it must go by rows after all.
        """
        self._append(Columnar(batch, records), len(batch))
        await self.send_records([], position)

    async def advance(self, watermark: datetime) -> None:
        """Promise that no later row has an event time before `watermark`."""
        self._add_watermark(to_nanoseconds(watermark))
        await self._wait_for_room()

    async def reject(self, row: object, cause: Exception, place: str | None = None) -> None:
        """Report input that cannot be read. Send the rows before it first, as this may raise.

        If `decoder.json` raised `cause` for part of an array, the other rows are accepted.

        Args:
            place: Such as a file and line; by default the source's name.
        """
        faults = [(row, cause)]
        if isinstance(cause, PartlyUnfitError):
            self._add(cause.records)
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
                    self._add(records)
                    raise
        return records

    def _add(self, records: list[Any]) -> None:
        last = self._waiting[-1] if self._waiting else None
        if isinstance(last, list) and self._came_just_now():
            last += records
            self._size += len(records)
        elif records:
            self._append(records.copy(), len(records))

    def _came_just_now(self) -> bool:
        """Tell whether new rows may share the stamp of the last ones waiting."""
        stamp = self._stamps[-1]
        return not self._clock or stamp is None or self._clock._instant() - stamp <= MILLISECOND

    def _add_watermark(self, watermark: int) -> None:
        self._append(watermark, 1)

    def _append(self, item: list[Any] | Columnar | int, size: int) -> None:
        self._waiting.append(item)
        self._stamps.append(self._clock._instant() if self._clock else None)
        self._size += size
        self._bell.set()

    def _take(self) -> tuple[list[Any] | Columnar | int, int | None]:
        """Remove the next batch of records or the next watermark, and say when it came."""
        taken, stamp = self._waiting[0], self._stamps[0]
        if isinstance(taken, list) and len(taken) > self.batch_size:
            rest, taken = taken, taken[: self.batch_size]
            del rest[: self.batch_size]
        else:
            self._waiting.popleft()
            self._stamps.popleft()
        self._size -= 1 if isinstance(taken, int) else len(taken)
        self._room.set()
        return taken, stamp

    async def _wait_for_room(self, despite_hold: bool = False) -> None:
        while not self._closed and (
            self._size >= self._capacity or (self._held and not despite_hold)
        ):
            await self._room.rung()

    def _hold(self, held: bool) -> None:
        self._held = held
        self._room.set()

    def _close(self) -> None:
        self._closed = True
        self._room.set()
        self._taken.set()
