"""A job's sinks: each is opened once, and has a queue and a task of its own."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from streamtable.plan.flow import Output, Scan
from streamtable.runtime.sink_queue import SinkQueue
from streamtable.runtime.sink_stage import SinkStage
from streamtable.runtime.sink_uses import SinkUse, sink_uses
from streamtable.runtime.sinks import SinkContext, sink_name
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Shared, Stage, start_calls
from streamtable.runtime.transaction_queue import TransactionQueue
from streamtable.runtime.transactions import TransactionSink
from streamtable.types.durations import SECOND, format_duration
from streamtable.types.errors import RowError, hide_secrets
from streamtable.types.schema import Row
from streamtable.types.timestamps import START

STUCK_AFTER = 30 * SECOND


class JobSinks:
    """The sinks of a job's stages.

    Attributes:
        queues: One for each of `uses`.
    """

    def __init__(self, stages: Sequence[Stage], shared: Shared) -> None:
        self._stages, self._shared, options = stages, shared, shared.options
        self._scans = [node for stage in stages if isinstance(node := stage.vertex.node, Scan)]
        self._live = any(scan.shape.live for scan in self._scans)
        self._sources = [stage for stage in stages if isinstance(stage, SourceStage)]
        self._tasks: dict[SinkQueue, asyncio.Task[None]] = {}
        self._contexts: list[SinkContext] = []
        self.uses = sink_uses([stage.vertex for stage in stages], options.error_sink)
        stored = options.checkpoint is not None
        direct = not stored and len(self.uses) == 1 and self.uses[0].only_output is not None
        for use in self.uses:
            on_written = partial(self._on_written, use)
            shared.sinks[id(use.sink)] = queue = (
                TransactionQueue(options, on_written, shared.commits)
                if isinstance(use.sink, TransactionSink)
                else SinkQueue(options, self._live, direct, on_written)
            )
            queue.is_aside = use.only_output is None
            queue.tables = sum(isinstance(vertex.node, Output) for vertex in use.vertices)
        self.queues = list(shared.sinks.values())
        if options.error_sink is not None:
            shared.reporter.sink = shared.sinks[id(options.error_sink)]

    @property
    def are_empty(self) -> bool:
        """Whether no row is waiting for any of them."""
        return not any(map(len, self.queues))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Keep them open for the length of the block."""
        store = self._shared.options.checkpoint
        async with AsyncExitStack() as stack:
            for use, queue in zip(self.uses, self.queues, strict=True):
                stage = self.first_stage(use)
                context = SinkContext(
                    use.columns,
                    live=self._live,
                    sources=tuple(scan.source for scan in self._scans),
                    warn=partial(self._warn, queue),
                    counters=Counter() if stage is None else stage.counters,
                    checkpointed=store is not None,
                    store=None if store is None else Path(store),
                    position=queue.position,
                    key=use.key,
                    change=use.change,
                    time=use.time,
                    watermark=partial(self._watermark, use),
                    progress=queue.note_progress,
                    outdated=queue.outdated,
                    skips_bad_rows=self._shared.reporter.skips,
                    reject=partial(self._reject, use),
                    _hooks=queue.hooks,
                )
                self._contexts.append(context)
                queue.write = await stack.enter_async_context(use.sink.open(context))
            yield

    def start(self) -> list[asyncio.Task[None]]:
        """Start the tasks that write. Only one that fails or is abandoned ends by itself."""
        for use, queue in zip(self.uses, self.queues, strict=True):
            self._tasks[queue] = start_calls(queue.run, f"into {_name(use)}")
        return list(self._tasks.values())

    def abandon(self) -> None:
        """Write no more, and leave the rows that wait to the last checkpoint."""
        for queue, task in self._tasks.items():
            queue.abandon()
            if not (queue.hooks.save or queue.hooks.commit or task.cancelling()):
                task.cancel()

    async def caught_up(self) -> None:
        """Wait until each has had the rows that it has been given so far."""
        for queue, count in [(queue, queue.accepted) for queue in self.queues]:
            await queue.written_up_to(count)

    def first_stage(self, use: SinkUse) -> Stage | None:
        """Return the first stage that writes to a sink."""
        return self._stages[use.vertices[0].number - 1] if use.vertices else None

    def problems(self) -> list[str]:
        """Return a sentence for each sink that is not connected, or seems to be stuck."""
        now = self._shared.options.clock._elapsed()
        problems = []
        for use, queue, context in zip(self.uses, self.queues, self._contexts, strict=False):
            if not context.connected:
                problems.append(f"The sink {_name(use)} is not connected.")
            elif queue.busy is not None and now - queue.busy[1] > STUCK_AFTER:
                longest = format_duration(STUCK_AFTER)
                problems.append(f"A {queue.busy[0]} to {_name(use)} has taken more than {longest}.")
        return problems

    def _watermark(self, use: SinkUse) -> int:
        stages = (self._stages[vertex.number - 1] for vertex in use.vertices)
        return min((s.written_watermark for s in stages if isinstance(s, SinkStage)), default=START)

    def _on_written(self, use: SinkUse) -> None:
        queue = self._shared.sinks[id(use.sink)]
        if queue.hooks.commit is not None:
            self._shared.commits.soon()
        if not len(queue) and all(source.done for source in self._sources):
            self._shared.commits.bell.set()  # the job may have finished
        for source in self._sources:
            if source.buffer.held:
                source.follow_phase()

    async def _reject(self, use: SinkUse, row: Row, cause: Exception) -> None:
        reporter, error = self._shared.reporter, RowError(row, cause, _name(use))
        if use.takes_bad_rows:  # it would be handed the same row again
            reporter.warn(("bad", id(use)), f"{error}. It was skipped.")
        else:
            await reporter.bad_row(error, id(use))

    def _warn(self, queue: SinkQueue, topic: str, message: str) -> None:
        self._shared.reporter.warn((id(queue), topic), message)


def _name(use: SinkUse) -> str:
    return hide_secrets(sink_name(use.sink))
