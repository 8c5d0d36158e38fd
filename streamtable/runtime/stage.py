"""A stage is a coroutine between bounded queues. This is the part that all kinds share."""

import asyncio
import enum
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import anyio

from streamtable.plan.base import Node
from streamtable.runtime.backoffs import Backoffs
from streamtable.runtime.clock import Ticker
from streamtable.runtime.commit_requests import CommitRequests
from streamtable.runtime.graph import Vertex
from streamtable.runtime.options import Options
from streamtable.runtime.reporter import Reporter
from streamtable.runtime.sink_queue import SinkQueue
from streamtable.runtime.stats import StageStats
from streamtable.runtime.tasks import TURN_SECONDS, Bell, Turn, next_ticket
from streamtable.types.batch import Batch
from streamtable.types.errors import Error
from streamtable.types.schema import Row


class Phase(enum.Enum):
    """Whether a job is on its way to rest."""

    RUNNING = enum.auto()
    SETTLING = enum.auto()
    STILL = enum.auto()


@dataclass
class Shared:
    """What the stages of one job have in common.

    Attributes:
        read_into: Runs a finite table into a function, as a job of its own.
        clocked: Some watermark moves with the wall clock.
        stamped: Some step uses arrival time, so feeds must note when rows come.
        awaited: The sources that must say when they have loaded, for a lookup in their table.
        sinks: Their queues, by the sinks' ids.
        refilled: The stages that must be given the rows of the updating tables before them.
        opening: The sources are to wait, as the job has yet to store what it has restored.
        jammed: The queues whose writers are waiting for room.
        rested: Rung when a stage runs out of work.
    """

    options: Options
    reporter: Reporter
    ticker: Ticker
    read_into: Callable[[Node, Callable[[Row], None]], Awaitable[object]]
    clocked: bool
    stamped: bool
    awaited: Collection[Node]
    commits: CommitRequests
    sinks: dict[int, SinkQueue] = field(default_factory=dict)
    refilled: Collection[Vertex] = ()
    opening: bool = False
    jammed: dict["Queue", None] = field(default_factory=dict)
    rested: Bell = field(default_factory=Bell)
    phase: Phase = Phase.RUNNING

    def __post_init__(self) -> None:
        self.backoffs = Backoffs(self.options.clock, self.rested)


class Queue:
    """A bounded queue of batches from one stage to another.

    It rings its reader's bell, so that one coroutine can wait on several queues and choose
    which to read.

    Attributes:
        paused: Its reader is leaving it for another input to catch up.
        forced: One batch must be taken even so, as that input can get no further until then.
    """

    def __init__(self, writer: "Stage", reader: "Stage", size: int) -> None:
        self.writer, self.reader = writer, reader
        self._sending, self._receiving = anyio.create_memory_object_stream[Batch](size)
        self.wanted = self.open = True
        self.paused = self.forced = False
        self._jammed, self._room = writer.shared.jammed, Bell()
        # When each batch, or the end, came. Asking an empty stream would cost an exception.
        self.tickets: deque[int] = deque()

    def __len__(self) -> int:
        return self._receiving.statistics().current_buffer_used

    @property
    def is_behind(self) -> bool:
        """Whether its reader has yet to take something."""
        return self.wanted and bool(self.tickets)

    def try_put(self, batch: Batch) -> bool:
        """Add a batch, unless the queue is full."""
        if not self.tickets and self.reader.takes_at_once(batch):
            self.writer.on_taken()
            return True
        try:
            self._sending.send_nowait(batch)
        except anyio.WouldBlock:
            return False
        self._announce()
        return True

    async def put(self, batch: Batch) -> None:
        """Add a batch when there is room, or drop it if the reader leaves first."""
        # The stream's own `send` would import anyio's back end, and stall the host in mid-run.
        while self.wanted and not self.try_put(batch):
            self._jammed[self] = None
            break_deadlocks(self._jammed)
            await self._room.rung()

    def take(self) -> Batch | None:
        """Remove the next batch, if there is one. Finding the end clears `open`."""
        if not self.tickets:
            return None
        self.tickets.popleft()
        if self._jammed or self.forced:
            self._make_room()
        self.writer.on_taken()
        try:
            return self._receiving.receive_nowait()
        except anyio.EndOfStream:
            self.open = False
            return None

    def stop_writing(self) -> None:
        """Say that no more will come."""
        self._sending.close()
        self._announce()

    def stop_reading(self) -> None:
        """Say that no more is wanted."""
        self._receiving.close()
        self._make_room()
        self.wanted = self.open = False
        self.writer.wanted = any(queue.wanted for queue in self.writer.outputs)
        self.writer.bell.set()
        self.writer.on_taken()

    def _make_room(self) -> None:
        self.forced = False
        if self in self._jammed:
            del self._jammed[self]
            self._room.set()

    def _announce(self) -> None:
        self.tickets.append(self.writer.ticket())
        self.reader.bell.set()


class Stage:
    """A coroutine that sends batches on until it is done, fails or is no longer wanted.

    A failure travels in line like a batch, so that the rows before it are delivered.

    Attributes:
        wanted: Some stage still reads from it, or it is the last.
        batch_size: The most rows that it sends at once.
        blocked_by: What it is waiting for, when that is not its input.
        runner: The stage in whose task it runs.
    """

    def __init__(self, vertex: Vertex, shared: Shared) -> None:
        self.vertex, self.shared = vertex, shared
        self.inputs: list[Queue] = []
        self.outputs: list[Queue] = []
        self.bell = Bell()
        self.rows_in = self.rows_out = 0
        self._count_out = vertex.output.count
        self.wanted, self.batch_size = True, shared.options.batch_size
        self.counters: Counter[str] = Counter()
        self.blocked_by = ""
        self.done = self.failed = self._asleep = False
        self.turn = Turn()
        self.runner = self

    @property
    def at_rest(self) -> bool:
        """Whether it will do nothing until another batch comes."""
        return self.done or (self._asleep and not self.bell.is_set())

    async def run(self) -> None:
        """Do the stage's work, then close its queues."""
        try:
            await self.work()
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            await self.fail(stray_cancellation(self.vertex.node, error))
        except Exception as error:
            await self.fail(error)
        finally:
            self.close()

    async def work(self) -> None:
        """Read and send until there is no more to do."""
        raise NotImplementedError

    async def fail(self, error: BaseException) -> None:
        """Pass an error on, in place of any more batches."""
        self.failed = True
        for queue in self.inputs:
            queue.stop_reading()
        await self.send(Batch([], error=error))

    def close(self) -> None:
        """Close its ends of its queues."""
        self.done = True
        for queue in self.inputs:
            queue.stop_reading()
        for queue in self.outputs:
            queue.stop_writing()
        self.shared.rested.set()

    def release(self) -> None:
        """Let go of what was kept for the last checkpoint, now that the job has ended."""

    async def send(self, batch: Batch) -> None:
        """Give a batch to every stage that reads this one, waiting for room."""
        self.rows_out += self._count_out(batch.rows)
        for part in batch.split(self.batch_size):
            for queue in self.outputs:
                if queue.wanted and not queue.try_put(part):
                    self.blocked_by = f"stage {queue.reader.vertex.number} to catch up"
                    await queue.put(part)
                    self.blocked_by = ""

    def send_at_once(self, batch: Batch) -> None:
        """Do as `send` does, where the only queue is empty and the batch need not be split."""
        self.rows_out += self._count_out(batch.rows)
        self.outputs[0].try_put(batch)

    def takes_at_once(self, batch: Batch) -> bool:
        """Take a batch in its writer's turn, if that needs no wait, and tell whether it has."""
        return False

    def ticket(self) -> int:
        """Return the place in line of the batch that it is sending."""
        return next_ticket()

    def waits_on(self, queue: Queue) -> bool:
        """Tell whether results here or further on wait for the watermark of an input."""
        return False

    def not_ahead(self, sides: list[int], position: Callable[[int], int]) -> list[int]:
        """Return some of its inputs, without those that are to pause for being ahead in time.

        Only a finite input is paused, and only for another finite one. Anything more would hold
        results back while a live input is quiet.
        """
        finite = [
            (position(side), side, writer.exclusive)
            for side in sides
            if (writer := self.inputs[side].writer.vertex).finite
        ]
        finite.sort()
        # One that others read too is not held up for a tie, as where neither has a time.
        ahead = [side for at, side, alone in finite[1:] if alone or at > finite[0][0]]
        return self.pausing(sides, ahead)

    def pausing(self, sides: list[int], paused: list[int]) -> list[int]:
        """Return the inputs to read, and note that the others are paused."""
        if self.shared.phase is not Phase.RUNNING:
            paused = []
        going = []
        for side in sides:
            queue = self.inputs[side]
            was_paused, queue.paused = queue.paused, side in paused and not queue.forced
            if not queue.paused:
                going.append(side)
                if was_paused:
                    queue.writer.on_taken()
        return going

    def on_taken(self) -> None:
        """React to a reader taking a batch from its queue, ending a pause, or leaving."""

    async def sleep(self) -> None:
        """Wait for the bell."""
        self._asleep = True
        self.bell.clear()
        if self.shared.jammed:
            break_deadlocks(self.shared.jammed)
        if self.shared.phase is Phase.SETTLING:
            self.shared.rested.set()
        await self.bell.wait()
        self._asleep = False
        self.turn.ends = time.perf_counter() + TURN_SECONDS

    def stats(self) -> StageStats:
        """Return its counts."""
        raise NotImplementedError

    def problems(self) -> list[str]:
        """Return a sentence for each thing that is wrong with it now."""
        return []


@runtime_checkable
class Attachable(Protocol):
    """A source or sink that the application also holds, and that must know when it has a job."""

    def __streamtable_attach__(self, stage: Stage) -> AbstractContextManager[None]:
        """Return a context that lasts from `start` to the job's end, or raise to refuse the job."""


def break_deadlocks(jammed: Collection[Queue]) -> None:
    """Have a stage read an input that it has paused, if what it waits for cannot come otherwise.

    That is so where the paused input also feeds the other one, or a stage that waits the other
    way round. Call this whenever a stage is about to wait for another.
    """
    blocked = {queue.writer.runner: queue.reader for queue in jammed}
    for queue in jammed:
        if queue.paused and queue.writer.runner in _stuck_with(queue.reader, blocked):
            queue.paused, queue.forced = False, True
            queue.reader.bell.set()


def _stuck_with(stage: Stage, blocked: Mapping[Stage, Stage]) -> list[Stage]:
    """Return a stage and all that it waits for, or nothing if any of them can still go on.

    Args:
        blocked: The stages that wait for room, each with the one that is to make it.
    """
    stuck = [stage]
    for each in stuck:
        if each in blocked:
            awaited = [blocked[each]]
        elif each.inputs and each.at_rest:
            reading = (queue for queue in each.inputs if queue.open and not queue.paused)
            awaited = [queue.writer.runner for queue in reading if queue.writer.vertex.finite]
        else:
            return []
        stuck += [other for other in awaited if other not in stuck]
    return stuck


def stray_cancellation(place: object, cause: BaseException | None = None) -> Error:
    """Make the error for a cancellation that the job did not ask for."""
    error = Error(f"Something that {place} awaited was cancelled, so the job cannot go on.")
    error.__cause__ = cause
    return error


def start_calls(run: Callable[[], Awaitable[None]], place: str) -> asyncio.Task[None]:
    """Start a task that calls a connector, and fails if something that it awaits is cancelled."""

    async def guarded() -> None:
        try:
            await run()
        except asyncio.CancelledError as error:
            if task.cancelling():
                raise
            raise stray_cancellation(place, error) from error

    task = asyncio.create_task(guarded(), name=f"streamtable {place}")
    return task
