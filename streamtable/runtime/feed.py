"""The `Source` protocol, and the `Feed` through which a source hands its rows to a job."""

from asyncio import Event, Future, sleep
from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from time import perf_counter
from typing import Any, Protocol, runtime_checkable

from streamtable.runtime.buffer import Buffer
from streamtable.runtime.commit_requests import CommitRequests
from streamtable.runtime.reporter import Reporter
from streamtable.runtime.sinks import Commit
from streamtable.runtime.tasks import Turn
from streamtable.types.batch import Columnar, Partitions
from streamtable.types.errors import Error, RowError, brief
from streamtable.types.records import Decoder, PartlyUnfitError
from streamtable.types.timestamps import to_nanoseconds

CACHED_ROWS = 512  # more of a program's dicts would leave the processor's cache before their use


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
        takes_columns: The source is `columnar`, and all that reads it can use Arrow batches.
    """

    def __init__(
        self,
        name: str,
        decoder: Decoder,
        buffer: Buffer,
        reporter: Reporter,
        started: Event,
        commits: CommitRequests,
    ) -> None:
        self.decoder = decoder
        decoder.warn = lambda what: reporter.warn((name, "half a character"), f"{name} {what}")
        self.batch_size = buffer.batch_size
        self.counters: Counter[str] = Counter()
        self.checkpointed = self.takes_columns = False
        self.position = None
        self._name, self._buffer, self._reporter = name, buffer, reporter
        self._started, self._starting, self._start_failed = started, 0, False
        self._connected, self._loading = True, False
        self._partitions: set[Hashable] = set()
        self._announced: Partitions | None = None
        self._commits, self._stopped = commits, False
        self._on_commit: Commit | None = None

    @property
    def position(self) -> Any:
        """The last one given, in this run or before the checkpoint; at first None."""
        return self._position

    @position.setter
    def position(self, position: Any) -> None:
        # A source may go on to change its dict of offsets, for rows that the job will never take.
        self._position = position
        self._accepted = position.copy() if isinstance(position, dict | list | set) else position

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

    @property
    def partitions(self) -> set[Hashable]:
        """The partitions that there are. The input's watermark is the least of theirs.

        Declare them all before the first row: one that has had no row holds the watermark back,
        until it is removed or is `idle`. Assigning takes effect at once, and a change in place at
        the next send.
        """
        return self._partitions

    @partitions.setter
    def partitions(self, partitions: Iterable[Hashable]) -> None:
        if isinstance(partitions, str | bytes) or not isinstance(partitions, Iterable):
            raise Error(
                "feed.partitions takes a collection of partitions, such as [0, 1, 2], "
                f"not {brief(partitions)}."
            )
        self._partitions = set(map(_checked, partitions))
        self._announce(None)

    @contextmanager
    def starting(self, *, required: bool = False) -> Iterator[None]:
        """Keep `async with job` waiting during the block. Enter it before the first real wait.

        Args:
            required: If an error in the block ends the source, entering the job raises it.
        """
        self._starting += 1
        self._start_failed = False
        self._started.clear()
        try:
            yield
        except Exception:
            self._start_failed = required
            raise
        finally:
            self._starting -= 1
            if not self._starting:
                self._started.set()

    def on_commit(self, callback: Commit) -> None:
        """Have `callback(position)` awaited once that position is durable, to acknowledge rows.

        With no checkpoints, that is once its rows have been through the job. Calls never overlap,
        and a slow one may be followed by only the latest position. If the job is stopped, `run`
        is cancelled only after the last call: until then, a send waits and takes nothing. If `run`
        returns, the last call comes after that, unless it has waited for it.
        """
        self._on_commit = callback
        if self.position is not None:
            self._commits.soon()

    def request_checkpoint(self) -> None:
        """Ask for a commit at once, for a broker that sends no more until it is acknowledged."""
        self._commits.now()

    async def send(
        self, rows: Iterable[object], position: Any = None, *, partition: Hashable = None
    ) -> None:
        """Hand over dicts or row objects, then wait while the job is behind.

        One that does not fit the schema is a bad row.

        Args:
            position: Plain data that says where to resume, just after these rows.
            partition: Plain data that names the rows' partition, which joins `partitions` if it
                is new. Rows with none move the watermark only while no partition holds it.
        """
        await self._send_own(list(map(self.decoder._as_it_is_now, rows)), position, partition)

    async def _send_each(self, rows: AsyncIterator[object]) -> None:
        """Send rows as they come. Most can join those before them, with nothing to wait for."""
        buffer, at_once, turn = self._buffer, self.decoder._at_once, Turn()
        async for row in rows:
            if (record := at_once(row)) is None:
                await self.send([row])
            elif buffer.size < buffer.open_until:
                buffer.open_rows.append(record)
                buffer.size += 1
            elif not buffer.offer(record):
                await self.send_records([record])
            if buffer.size == CACHED_ROWS or perf_counter() > turn.ends:  # it may never wait
                await sleep(0)
                turn = Turn()

    async def _send_own(
        self, rows: list[Any], position: Any = None, partition: Hashable = None
    ) -> None:
        """Do as `send` does, with rows that nothing else will change."""
        try:
            records = self.decoder.convert_all(rows)
        except Exception:
            records = await self._convert_each(rows, partition)
        await self.send_records(records, position, partition=partition)
        if len(records) < len(rows):
            await self._reporter.wait_for_room()

    async def send_records(
        self, records: list[Any], position: Any = None, *, partition: Hashable = None
    ) -> None:
        """Hand over what `decoder` has made, as `send` does."""
        buffer = self._buffer
        if self._stopped:
            await Future()
        # Rows decoded far ahead of their use have left the processor's cache by then.
        is_step = buffer.in_step and len(records) * 4 >= self.batch_size
        self._add(records, partition, is_step)
        if position is not None:
            self.position = position
            if self._on_commit is not None:
                self._commits.soon()
        del records  # so that they can be freed as soon as they have been used
        if is_step:
            await (buffer.turn.yield_if_over() if buffer.is_taken() else buffer.wait_until_taken())
        await buffer.wait_for_room()

    async def send_columns(
        self,
        batch: Any,
        records: Callable[[Any], list[Any]],
        position: Any = None,
        *,
        partition: Hashable = None,
    ) -> None:
        """Hand over an Arrow record batch, if the job `takes_columns`.

        Args:
            records: Makes the records of a slice of it, for when it must go by rows after all.
        """
        if self._stopped:
            await Future()
        self._add(Columnar(batch, records), partition)
        await self.send_records([], position)

    async def caught_up(self) -> None:
        """Wait until the job has begun on all that was sent.

        Its bounds count rows, so a source whose rows are large calls this to bound their memory.
        """
        await self._buffer.wait_until_taken()
        await self._buffer.wait_for_room()

    async def advance(self, watermark: datetime) -> None:
        """Promise that no later row, of any partition, has an event time before `watermark`."""
        if self._stopped:
            await Future()
        self._buffer.add(to_nanoseconds(watermark))
        await self._buffer.wait_for_room()

    async def reject(
        self, row: object, cause: Exception, place: str | None = None, *, partition: Hashable = None
    ) -> None:
        """Report input that cannot be read. Send the rows before it first, as this may raise.

        If `decoder.json` raised `cause` for part of an array, the other rows are accepted. Give the
        position after it with the next send, and await nothing else before that.

        Args:
            place: Such as a file and line; by default the source's name.
            partition: That of those other rows.
        """
        await self._reporter.wait_for_room()
        if not isinstance(cause, PartlyUnfitError):
            await self._report(row, cause, place)
            return
        try:
            for bad, why in cause.faults:
                await self._report(bad, why, place)
        except Exception:
            self._add(cause.records, partition)
            raise
        # Last, so that no checkpoint comes between these rows and the position that follows.
        if self._stopped:
            await Future()
        self._add(cause.records, partition)

    def warn(self, topic: str, message: str) -> None:
        """Log a warning, at most once a minute for each topic and with URLs' secrets hidden."""
        self._reporter.warn((self, topic), message)

    async def _report(self, row: object, cause: Exception, place: str | None = None) -> None:
        if self._stopped:
            await Future()
        await self._reporter.bad_row(RowError(row, cause, place or self._name), self, at_once=True)

    def _add(self, rows: Any, partition: Hashable, is_step: bool = False) -> None:
        """Buffer rows right behind their partition: several tasks may be sending."""
        if partition is not None:
            self._partitions.add(_checked(partition))
        if self._partitions or self._announced is not None:
            self._announce(partition if rows or not self._announced else self._announced.current)
        if not (is_step and not self._buffer.items and self._buffer.passes_on(rows)):
            self._buffer.add(rows)

    def _announce(self, current: Hashable) -> None:
        """Put the partitions in line with the rows, if anything about them has changed."""
        last = self._announced
        if last is None or last.known != self._partitions:
            known = frozenset(map(_checked, self._partitions))
        elif last.current != current:
            known = last.known  # the same object, so that stages need not compare
        else:
            return
        self._announced = Partitions(current if current in known else None, known)
        self._buffer.add(self._announced)

    async def _convert_each(self, rows: list[object], partition: Hashable) -> list[Any]:
        """Return the records of the good rows, all at once so that they match their position."""
        records = []
        for row in rows:
            try:
                records.append(self.decoder.convert(row))
            except Exception as error:
                try:
                    await self._report(row, error)
                except Exception:
                    self._add(records, partition)
                    raise
        return records


def _checked(partition: Hashable) -> Hashable:
    try:
        hash(partition)
    except TypeError:
        pass
    else:
        if partition is not None:
            return partition
    raise Error(
        "A partition is named by a hashable value, such as a number, text or a tuple of those, "
        f"not {brief(partition)}."
    )
