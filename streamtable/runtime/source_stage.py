"""The stage that runs a source, and stamps its batches with the clock."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

from streamtable.operators.columnar import ColumnarTimeWindow
from streamtable.plan.flow import Scan
from streamtable.runtime.buffer import Buffer, Item
from streamtable.runtime.feed import Feed
from streamtable.runtime.graph import Vertex
from streamtable.runtime.stage import Phase, Shared, Stage, stray_cancellation
from streamtable.runtime.stats import StageStats
from streamtable.runtime.tasks import cancel_and_wait, next_ticket, sole_cause
from streamtable.types.batch import Batch, Partitions
from streamtable.types.durations import MILLISECOND
from streamtable.types.errors import brief, no_such_column
from streamtable.types.records import Decoder
from streamtable.types.timestamps import END, START

_ROWS_TO_FIND_A_COLUMN = 1000
_SILENCE_WORTH_A_BATCH = 10 * MILLISECOND
_CLEAN_UP_SECONDS = 1.0


class SourceStage(Stage):
    """Sends on whatever has gathered in the buffer, which the source fills from its own task."""

    def __init__(self, vertex: Vertex, shared: Shared) -> None:
        super().__init__(vertex, shared)
        assert isinstance(vertex.node, Scan)
        self.scan = scan = vertex.node
        schema = scan.schema and {name: scan.schema[name] for name in vertex.output.columns or ()}
        clock = shared.options.clock if shared.stamped else None
        self.buffer = Buffer(shared.options.batch_size, self.bell, clock)
        self.started = asyncio.Event()  # clear only while the source is in `feed.starting()`
        self.started.set()
        self.feed = Feed(
            scan.name, Decoder(schema), self.buffer, shared.reporter, self.started, shared.commits
        )
        self.cut_short = False  # it has accepted rows that no stage wanted any more
        self.counters = self.feed.counters
        self._reader: asyncio.Task[None] | None = None
        self._ends: bool | None = None  # once halted: whether that counts as the true end
        self._tick_due = False
        self._must_say_loaded = scan in shared.awaited
        self.watermark = START
        self._partitions: Partitions | None = None
        self._quiet = 0
        self._listening_since: int | None = None
        self._unseen = set(vertex.usage.names) if schema is None else set()
        self._example_columns: list[str] = []
        shared.ticker.listeners.append(self._tick)

    def resize_batches(self, rows: int) -> None:
        """Let it gather this many rows for a batch."""
        self.batch_size = self.buffer.batch_size = self.buffer.capacity = self.feed.batch_size = (
            rows
        )

    def halt(self, as_end: bool) -> None:
        """Take no more rows. Those already accepted are still sent."""
        if self._ends is None:
            self._ends = as_end or self.buffer.complete
            self.buffer.close()
            if self.feed._on_commit is not None:  # it needs its connection for the last commit
                self.feed._stopped = True
                self.bell.set()
            elif self._reader is not None:
                self._reader.cancel()

    @property
    def position(self) -> Any:
        """That of the last rows that it has accepted."""
        return self.feed._accepted

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        """That of its source, if that has begun. It may outlast the stage, for the last commit."""
        return [] if self._reader is None else [self._reader]

    async def could_not_start(self) -> bool:
        """Tell whether an error from within `feed.starting()` has been the end of its source."""
        if (reader := self._reader) is None or not self.feed._start_failed:
            return False
        await asyncio.wait([reader], timeout=_CLEAN_UP_SECONDS)  # it may also be trying again
        return reader.done() and not reader.cancelled() and reader.exception() is not None

    def problems(self) -> list[str]:
        """Return a sentence if no rows can arrive."""
        connected = self.done or self.feed.connected
        return [] if connected else [f"The source {self.vertex.label} is not connected."]

    def absent_columns(self) -> list[str]:
        """Return a sentence for each named column that the rows looked at do not have."""
        rows = min(self.rows_in, _ROWS_TO_FIND_A_COLUMN)
        where = f"In the first {f'{rows:,} rows' if rows > 1 else 'row'} of {self.scan.name}"
        absent = sorted(self._unseen) if rows else []
        return [f"{where}: {no_such_column(name, self._example_columns)}" for name in absent]

    def follow_phase(self) -> None:
        """Hold the source while the job settles, and for a sink that this has overfilled."""
        overdrawn = any(queue.overdrawn for queue in self.shared.sinks.values())
        self.buffer.hold(self.shared.phase is Phase.SETTLING or overdrawn)
        if self._listening_since is None:
            self._start_listening()

    def close(self) -> None:
        self.buffer.close()
        super().close()

    def snapshot(self) -> tuple[Any, int, list[Any]]:
        """Return what `restore` needs. The buffer must be empty."""
        return self.position, self.watermark, list(self.feed.partitions)

    def restore(self, position: Any, watermark: int, partitions: Iterable[Any] = ()) -> None:
        """Have the source go on from a checkpoint."""
        self.feed.position, self.watermark = position, watermark
        self.feed.partitions.update(partitions)

    async def work(self) -> None:
        while self.shared.opening:
            await self.sleep()
        self.follow_phase()  # a sink may have been overfilled before the restart
        if self.watermark == END:
            await self._send_next([])  # for the steps that are new since then
            return
        # With several readers it fills their queues, so that one may get ahead of another.
        self.buffer.in_step = self.scan.kind == "finite" and len(self.outputs) == 1
        self.buffer.is_ahead, self.buffer.passes_on = self._is_ahead, self._passes_on
        readers = [queue.reader.vertex for queue in self.outputs]
        if not any(reader.stepped for reader in readers):  # an updating table compares whole rows
            self.feed.decoder.computes_with(self.vertex.usage.names)
        self.feed.takes_columns = all(
            isinstance(reader.operator, ColumnarTimeWindow) and not reader.stepped
            for reader in readers
        )
        self._reader = reader = asyncio.ensure_future(self.scan.source.run(self.feed))
        reader.add_done_callback(lambda _: self.bell.set())
        reader.add_done_callback(lambda _: self.started.set())
        if self._ends is not None:
            reader.cancel()
        try:
            if self._must_say_loaded:
                await asyncio.sleep(0)  # for the source to begin, and say whether it is loading
            self._tick_due = self.vertex.node.shape.live  # so that silence counts from the start
            while self.wanted:
                if self.shared.phase is Phase.STILL:
                    await self._listen()
                elif self._must_say_loaded and not (self.feed.loading or self.buffer.initial):
                    self._must_say_loaded = False
                    await self.send(Batch([], self.watermark, loaded=True))
                elif self.buffer.items:
                    await self._send_next(*self.buffer.take())
                elif reader.done() or self.feed._stopped:
                    await self._finish(reader)
                    return
                elif self._tick_due:
                    await self._send_next([])
                else:
                    await self._listen()
            self.cut_short = True
        finally:
            self.buffer.close()
            if not self.feed._stopped:
                await cancel_and_wait([reader])

    def stats(self) -> StageStats:
        waiting = "rows" if self.feed.connected else "a connection"
        return StageStats(
            name=self.vertex.label,
            rows_in=self.rows_in,
            rows_out=self.rows_out,
            late_rows=0,
            queue_depth=-(-self.buffer.size // self.buffer.batch_size),
            watermark=None,
            state_size=0,
            timers=0,
            waiting_for="nothing: done" if self.done else self.blocked_by or waiting,
            counters=dict(self.counters),
        )

    def ticket(self) -> int:
        return self.buffer.ticket

    def on_taken(self) -> None:
        if self.buffer.is_taken():
            self.buffer.taken.set()

    def _is_ahead(self) -> bool:
        if self.buffer.in_step:  # rows that were decoded during a pause would be cold by their turn
            [queue] = self.outputs
            return queue.is_behind or (queue.paused and queue.wanted)
        behind = [queue.is_behind for queue in self.outputs if queue.wanted]
        # One reader may leave a finite input until another has had more of it.
        return any(behind) and (not self.vertex.finite or all(behind))

    def _tick(self) -> None:
        self._tick_due = True
        self.bell.set()

    def _start_listening(self) -> None:
        can_hear = self.scan.kind != "finite" and self.feed.connected
        running = self.shared.phase is Phase.RUNNING and not self.buffer.held
        self._listening_since = (
            self.shared.options.clock._elapsed() if can_hear and running else None
        )

    async def _listen(self) -> None:
        """Wait, and count the time as quiet if rows could have come and would have been seen."""
        self._start_listening()
        await self.sleep()
        # Rows that turn up together with a tick may have been waiting behind a blocked loop.
        suspect = self.buffer.items and (self._tick_due or self.shared.ticker.overdue)
        if self._listening_since is not None and self.feed.connected and not suspect:
            self._quiet += self.shared.options.clock._elapsed() - self._listening_since

    async def _send_next(self, item: Item, stamp: int | None = None) -> None:
        rows: Any
        if isinstance(item, int):
            rows, self.watermark = [], max(self.watermark, item)
        elif isinstance(item, Partitions):
            rows, before, self._partitions = [], self._partitions, item
            if before is not None and before.known is item.known:
                self.on_taken()
                return  # the rows that follow say whose they are
        else:
            rows = item
            if rows and self._partitions is not None and self._quiet >= _SILENCE_WORTH_A_BATCH:
                # It came before these rows, and may have made another partition idle.
                await self._send([], stamp)
            self._count(rows)
        await self._send(rows, stamp)

    def _passes_on(self, rows: list[Any]) -> bool:
        """Send rows in the turn of a source that is in step, if nothing need come or wait first."""
        [queue] = self.outputs
        is_idle = self.at_rest and not self.done and self.shared.phase is Phase.RUNNING
        if not is_idle or queue.tickets or len(rows) > self.batch_size:
            return False
        self._count(rows)
        self.buffer.ticket, given = next_ticket(), queue.reader.rows_out
        self.send_at_once(self._batch(rows.copy(), None))
        if queue.reader.rows_out > given or not queue.reader.at_rest:
            self.buffer.turn.ends = 0  # so that the results are used while they are in the cache
        return True

    def _count(self, rows: Any) -> None:
        if self.rows_in < _ROWS_TO_FIND_A_COLUMN:
            self._look_at_first(rows)
        self.rows_in += len(rows)

    async def _send(self, rows: Any, stamp: int | None) -> None:
        await self.send(self._batch(rows, stamp))
        if time.perf_counter() > self.turn.ends:
            await self.turn.yield_if_over()

    def _batch(self, rows: Any, stamp: int | None) -> Batch:
        now = self.shared.options.clock._instant() if stamp is None else stamp
        batch = Batch(rows, self.watermark, now, self._quiet, partitions=self._partitions)
        # A batch stamped earlier is no tick: one must still follow, with the time as it is now.
        self._quiet, self._tick_due = 0, self._tick_due and stamp is not None
        return batch

    async def _finish(self, reader: "asyncio.Task[None]") -> None:
        if reader.cancelled() and self._ends is None:
            raise stray_cancellation(self.scan)
        if reader.done() and not reader.cancelled() and (error := reader.exception()) is not None:
            raise sole_cause(error)
        await self._send_next([] if self._ends is False else END)

    def _look_at_first(self, rows: Any) -> None:
        if self.scan.schema is None:
            self._look_for_columns(rows)
        # Only now, so that early messages show whole rows.
        if self.rows_in + len(rows) >= _ROWS_TO_FIND_A_COLUMN and not self.vertex.usage.whole:
            self.feed.decoder._narrow(self.vertex.usage.names, self.vertex.output.picks)

    def _look_for_columns(self, rows: list[dict[str, Any]]) -> None:
        """Warn once of columns of an open table that are named but never there."""
        for row in rows[: _ROWS_TO_FIND_A_COLUMN - self.rows_in]:
            self._unseen.difference_update(row)
        if rows and self._unseen:
            self._example_columns = list(map(str, rows[-1]))
        if self.rows_in + len(rows) >= _ROWS_TO_FIND_A_COLUMN:
            for name in sorted(self._unseen):
                self.feed.warn(
                    f"column {name}",
                    f"Column {name!r} is in none of the first {_ROWS_TO_FIND_A_COLUMN:,} rows of "
                    f"{self.scan.name}, so it is null. A row there has {brief(list(rows[-1]))}.",
                )
