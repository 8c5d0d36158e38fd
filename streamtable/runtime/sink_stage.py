"""The stage that hands a flow's results to its sink."""

from collections import deque
from dataclasses import replace

from streamtable.plan.flow import Output
from streamtable.runtime.eager_stage import EagerStage
from streamtable.runtime.graph import Vertex
from streamtable.runtime.sink_queue import SinkQueue
from streamtable.runtime.sinks import is_timed
from streamtable.runtime.stage import Shared
from streamtable.runtime.stats import StageStats
from streamtable.types.batch import Batch
from streamtable.types.timestamps import START


class SinkStage(EagerStage):
    """The last stage of a flow. An error that reaches it ends the job.

    Attributes:
        error: The one that has, while the rows before it are delivered.
    """

    def __init__(self, vertex: Vertex, shared: Shared) -> None:
        super().__init__(vertex, shared)
        assert isinstance(vertex.node, Output)
        self.error: BaseException | None = None
        self._sink, self._timed = vertex.node.sink, is_timed(vertex.node.sink)
        self._passed = START
        self._marks: deque[tuple[int, int]] = deque()  # each after so many rows of the queue

    @property
    def written_watermark(self) -> int:
        """The watermark after the rows that a timed sink has had."""
        self._pass_marks()
        return self._passed

    def takes_at_once(self, batch: Batch) -> bool:
        if self._timed or (batch.rows and not self._queue.hooks.offer):
            return False
        return super().takes_at_once(batch)

    def delivers_at_once(self) -> bool:
        if (rows := self.operator.out) and not self._queue.offer(rows, self._count):
            return False
        self.operator.take_out()
        self.note_end()
        return True

    async def deliver(self, batch: Batch) -> None:
        if batch.rows:
            self.blocked_by = "the sink"
            for part in batch.split(self.batch_size):
                await self._queue.put(part.rows, self._count)
            self.blocked_by = ""
        if self._timed:
            self._pass_marks()
            if self._marks and self._marks[-1][0] == self._queue.accepted:
                self._marks.pop()
            self._marks.append((self._queue.accepted, batch.watermark))

    async def fail(self, error: BaseException) -> None:
        self.failed, self.error = True, error
        # The rows before it are delivered, also those that were late or bad.
        for queue in self.shared.sinks.values():
            if queue is self._queue or queue.is_aside:
                await queue.before_failure(own=queue is self._queue)
        raise error

    def stats(self) -> StageStats:
        stats, waiting = super().stats(), len(self._queue)
        if not waiting:
            return stats
        depth = stats.queue_depth + -(-waiting // self.batch_size)
        return replace(stats, queue_depth=depth, waiting_for="the sink")

    @property
    def _queue(self) -> SinkQueue:
        return self.shared.sinks[id(self._sink)]

    def _pass_marks(self) -> None:
        while self._marks and self._marks[0][0] <= self._queue.written:
            self._passed = max(self._passed, self._marks.popleft()[1])

    def _count(self, rows: int) -> None:
        self.rows_out += rows
