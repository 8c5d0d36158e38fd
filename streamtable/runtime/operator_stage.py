"""The stage that drives an operator."""

import sys
import time
from typing import Any

from streamtable.codegen.progress import Port
from streamtable.operators.base import Operator
from streamtable.runtime.census import Census
from streamtable.runtime.graph import Vertex
from streamtable.runtime.stage import Queue, Shared, Stage
from streamtable.runtime.stats import StageStats, real_time
from streamtable.runtime.tasks import TURN_SECONDS
from streamtable.runtime.timekeeper import Timekeeper
from streamtable.state.pauses import Work
from streamtable.types.batch import Batch
from streamtable.types.errors import Error
from streamtable.types.timestamps import END, START, to_datetime

_FIRST_SLICE_ROWS = 8
_ROWS_BETWEEN_WEIGHINGS = 65_536


class OperatorStage(Stage):
    """Moves batches between queues and an operator, and delivers its side outputs."""

    def __init__(self, vertex: Vertex, shared: Shared) -> None:
        super().__init__(vertex, shared)
        assert vertex.operator is not None
        self.operator: Operator[Any] = vertex.operator
        self._timekeeper = Timekeeper(self.operator, shared, self.holds_up)
        self._count_in = [port.layout.count for port in self.operator.ports]
        self._census = Census(self.operator)
        self._watermark = self._now = START
        self._late_seen = self._last_side = 0
        self._slice_rows = _FIRST_SLICE_ROWS
        self._rows_to_next_weighing = 0

    def holds_up(self, port: Port) -> bool:
        """Tell whether results here or in a later stage wait for this input's watermark."""
        if port.watermark > self.operator.watermark:
            return False
        return self.operator.timers.holds_results() or self._holds_up_readers()

    def waits_on(self, queue: Queue) -> bool:
        return self.holds_up(self.operator.ports[self.inputs.index(queue)])

    def _holds_up_readers(self) -> bool:
        return any(queue.reader.waits_on(queue) for queue in self.outputs)

    async def work(self) -> None:
        if self.operator.ended:
            await self.deliver(Batch([], END))
            return
        while self.wanted and not self.operator.ended:
            if (received := self._receive()) is not None:
                await self.process(*received)
                del received  # its rows' memory is best reused while it is in the cache
            elif self.inputs[0].open or any(queue.open for queue in self.inputs):
                await self.sleep()
            else:
                return

    async def process(self, side: int, batch: Batch) -> None:
        """Put one batch through the operator."""
        if batch.error is not None:
            raise batch.error
        self.note_start(side, batch)
        if not self.operator.code.calls_user_code:
            await self.drive(side, self.operator.process(side, batch))
            return
        # A user's function may be slow, so learn how many rows fit in a turn.
        for part in batch.split(self._slice_rows):
            if self.operator.finished.data:
                return
            if seconds := await self.drive(side, self.operator.process(side, part)):
                fit = int(len(part.rows) * TURN_SECONDS / seconds)
                if len(part.rows) == self._slice_rows or seconds > TURN_SECONDS:
                    self._slice_rows = max(1, fit)

    async def drive(self, side: int, work: Work) -> float:
        """Run the operator's work on a batch, and return the seconds that it computed for."""
        operator, seconds, started = self.operator, 0.0, time.perf_counter()
        for _ in work:
            seconds += time.perf_counter() - started
            await self._pause()
            if not self.wanted:
                return seconds
            started = time.perf_counter()
        seconds += time.perf_counter() - started
        if operator.ports[side].ended:
            if (reached := operator.watermark_before_end()) is not None:
                await self._pause()
                await self.deliver(Batch([], max(self._watermark, reached), self._now))
            self.inputs[side].stop_reading()
        self.note_end()
        await self._pause(always=True)
        return seconds

    def note_start(self, side: int, batch: Batch) -> None:
        """Count a batch that the operator is about to take."""
        rows = self._count_in[side](batch.rows)
        self.rows_in += rows
        self._rows_to_next_weighing -= rows
        self._now = max(self._now, batch.now)

    def note_end(self) -> None:
        """Move time on, now that the operator is through with a batch."""
        operator = self.operator
        self._watermark = (
            END if operator.ended else max(self._watermark, operator.output_watermark())
        )
        self._timekeeper.after_batch(self._now)

    def results(self, rows: list[Any]) -> Batch:
        """Return the batch for rows that have been taken from the operator."""
        operator = self.operator
        quiet, operator.quiet = operator.quiet, 0
        flags = operator.idle, operator.provisional, operator.loaded, operator.after_end
        return Batch(rows, self._watermark, self._now, quiet, *flags, None, operator.partitions)

    @property
    def has_reports(self) -> bool:
        """Whether a pause would have more to do than to pass results on."""
        operator = self.operator
        is_due = self._rows_to_next_weighing <= 0 or operator.late_rows > self._late_seen
        return is_due or bool(operator.bad or operator.notices)

    async def deliver(self, batch: Batch) -> None:
        """Pass on the operator's results."""
        await self.send(batch)

    def release(self) -> None:
        if warning := self.operator.last_words():
            self.shared.reporter.warn(warning, warning)
        self.operator.state.release()

    def stats(self) -> StageStats:
        operator = self.operator
        size, timers = self._census.counts(self.rows_in + self.rows_out)
        watermark = real_time(operator.watermark)
        now = to_datetime(self.shared.options.clock._instant())
        waiting = self.blocked_by or self._timekeeper.waiting_for(
            [v.number for v in self.vertex.inputs]
        )
        return StageStats(
            name=self.vertex.label,
            rows_in=self.rows_in,
            rows_out=self.rows_out,
            late_rows=operator.late_rows,
            queue_depth=sum(map(len, self.inputs)),
            watermark=watermark,
            state_size=size,
            timers=timers,
            waiting_for="nothing: done" if self.done else waiting,
            counters=dict(self.counters),
            watermark_lag=None if watermark is None else now - watermark,
        )

    def problems(self) -> list[str]:
        return [] if self.done else self._timekeeper.problems()

    def _weigh(self) -> None:
        """End the job if the state is past its limit. This takes time, so it is done seldom."""
        self.operator.state.prune_marks()
        limit, size = self.shared.options.max_state_rows, self.operator.state_size()
        if limit is not None and size > limit:
            raise Error(
                f"{self.vertex.node.place} holds {size:,} rows of state, and max_state_rows is "
                f"{limit:,}. {self.operator.ADVICE} If the memory is there, raise max_state_rows=."
            )
        room = sys.maxsize if limit is None else max(limit - size, size // 16) + 1
        self._rows_to_next_weighing = min(room, max(size, _ROWS_BETWEEN_WEIGHINGS))

    def _receive(self) -> tuple[int, Batch] | None:
        """Take a batch from an input that may be read, if one is waiting."""
        if len(self.inputs) == 1:
            queue = self.inputs[0]
            batch = queue.take() if queue.tickets and queue.open else None
            return None if batch is None else (0, batch)
        while True:
            sides = self._readable()
            for side in sides:
                if (batch := self.inputs[side].take()) is not None:
                    self._last_side = side
                    return side, batch
            if all(self.inputs[side].open for side in sides):
                return None

    def _readable(self) -> list[int]:
        """Return the inputs to read, in turns."""
        sides = [side for side, queue in enumerate(self.inputs) if queue.open]
        sides = self.not_ahead(sides, self.operator.position)
        return sorted(sides, key=lambda side: side <= self._last_side)

    async def _pause(self, always: bool = False) -> None:
        operator, has_reports = self.operator, self.has_reports
        if has_reports:
            await self._report_state_and_late_rows()
        if operator.out or always:
            rows = operator.take_out() if always else _drain(operator.out)
            await self.deliver(self.results(rows))
        if has_reports:
            await self._report_bad_rows_and_notices()
        if time.perf_counter() > self.turn.ends:
            await self.turn.yield_if_over()

    async def _report_state_and_late_rows(self) -> None:
        operator = self.operator
        if self._rows_to_next_weighing <= 0:
            self._weigh()
        if operator.late_rows > self._late_seen:
            self._late_seen = operator.late_rows
            if operator.on_late is None:
                self.shared.reporter.late_rows(operator)
            else:
                self.blocked_by = "on_late"
                await self.shared.sinks[id(operator.on_late)].put(_drain(operator.late))
                self.blocked_by = ""

    async def _report_bad_rows_and_notices(self) -> None:
        operator, reporter = self.operator, self.shared.reporter
        while operator.bad:
            error = operator.bad.pop(0)
            await reporter.bad_row(error, error.place)
        while operator.notices:
            notice = operator.notices.pop(0)
            reporter.warn(notice, notice)


def _drain(items: list[Any]) -> list[Any]:
    # Emptied in place, as a paused kernel still holds the list.
    taken = items.copy()
    items.clear()
    return taken
