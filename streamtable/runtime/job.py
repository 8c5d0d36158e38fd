"""A job: the stages of one run, and the ways in which it ends."""

import asyncio
import contextlib
import dataclasses
import sys
from collections.abc import Callable, Generator, Sequence
from types import TracebackType
from typing import Any, Self

from streamtable.plan import flow, steps
from streamtable.plan.advice import misread_running_results
from streamtable.plan.base import Node, upstream_first
from streamtable.plan.prepare import reads_network
from streamtable.plan.readers import Publish
from streamtable.plan.table_joins import sources_that_load
from streamtable.runtime import reporter
from streamtable.runtime.checkpoints import Checkpoints
from streamtable.runtime.clock import Clock, Ticker
from streamtable.runtime.flusher import Flusher
from streamtable.runtime.idle import until_idle
from streamtable.runtime.job_sinks import JobSinks
from streamtable.runtime.operator_stage import SinkStage
from streamtable.runtime.options import Options
from streamtable.runtime.reporter import Reporter, logger
from streamtable.runtime.sinks import FunctionSink
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Attachable, Shared, Stage
from streamtable.runtime.stats import Stats
from streamtable.runtime.tasks import Bell, cancel_and_wait, sole_cause
from streamtable.runtime.wiring import connect_stages
from streamtable.types.durations import SECOND, Duration, parse_duration
from streamtable.types.errors import Error, hide_secrets
from streamtable.types.schema import Row

_INTERRUPT_SECONDS = 0.25
_BATCHES_OF_FULL_FLOW = 5  # such a source has begun, and may keep the loop busy to its end

# The event loop holds its tasks only weakly.
_running: list["Job"] = []


class Job:
    """A running query, as `start` returns it.

    `await job` waits for its end and returns its `Stats`, or raises what it failed with.
    Cancelling that wait leaves the job running. `async with job` stops it on the way out.
    """

    def __init__(
        self, outputs: Sequence[flow.Output], options: Options, background: bool = False
    ) -> None:
        loop = asyncio.get_running_loop()
        nodes = upstream_first(outputs)
        on_error = options.on_error or ("skip" if reads_network(*outputs) else "raise")
        self._shared = Shared(
            options,
            Reporter(on_error, options.clock),
            Ticker(options.clock),
            self._read_into,
            clocked=any(map(steps.follows_clock, nodes)),
            stamped=any(isinstance(node, steps.ArrivalTime) for node in nodes),
            awaited=sources_that_load(nodes),
        )
        self._stages, self._workers = connect_stages(outputs, self._shared)
        if warning := misread_running_results(nodes):
            self._shared.reporter.warn(self, warning)
        self._sources = [stage for stage in self._stages if isinstance(stage, SourceStage)]
        self._flusher = Flusher(self._workers, self._shared)
        self._sinks = JobSinks(self._stages, self._shared)
        self._checkpoints = None
        with contextlib.ExitStack() as stack:
            stack.callback(self._close_stages)
            if (path := options.checkpoint) is not None:
                self._checkpoints = Checkpoints(path, self._stages, self._sinks, self._shared)
            self._attach(stack)
            self._resources = stack.pop_all()
        self._background = background
        self._begun = asyncio.Event()
        self._error: BaseException | None = None
        self._error_seen = self._cancelled = False
        self._task = loop.create_task(self._supervise(), name="streamtable job")
        self._task.add_done_callback(self._clean_up)
        _running.append(self)
        if "ipykernel" in sys.modules:
            self._keep_loop_turning()

    def __repr__(self) -> str:
        state = "failed" if self._error else "ended" if self.done else "running"
        return f"<Job {state}: {self.stats()._summary()}>"

    def __await__(self) -> Generator[Any, None, Stats]:
        return self._result().__await__()

    async def __aenter__(self) -> Self:
        """Wait until its sinks are open and its sources have begun, so that listeners listen."""
        try:
            await self._begun.wait()
            await until_idle(self._in_full_flow)
            for stage in self._sources:
                if not stage.started.is_set():
                    await stage.started.wait()
                    await until_idle(self._in_full_flow)
        except BaseException:
            await self._abort()
            raise
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is None:
            await self.stop()
        elif isinstance(error, Exception):
            with contextlib.suppress(Exception):  # logged already, and the block's own comes first
                await self.stop()
        else:
            await self._abort()

    @property
    def done(self) -> bool:
        """Whether the job has ended and released everything."""
        return self._task.done()

    def stats(self) -> Stats:
        """Return the job's counts so far, with each stage's and what it is waiting for."""
        stages = tuple(stage.stats() for stage in self._stages)
        return Stats(
            rows_in=sum(stage.rows_in for stage in self._sources),
            rows_out=sum(
                s.rows_out for s in self._stages if isinstance(s.vertex.node, flow.Output | Publish)
            ),
            late_rows=sum(stage.late_rows for stage in stages),
            bad_rows=self._shared.reporter.bad_rows,
            stages=stages,
        )

    async def flush(self) -> None:
        """Wait until every accepted row and every due timer has reached the sinks."""
        if reporter.current.get() is self._shared.reporter and not self.done:
            raise Error(
                "A job's own sink or function cannot flush it: the flush would wait for it."
            )
        await self._settle()
        self._raise_unseen_error()

    async def stop(self, timeout: Duration = "10s") -> None:
        """Take no new rows, finish those accepted, checkpoint, and close the sinks.

        No window fires early. What has not finished within `timeout` is cancelled, with a warning.
        """
        seconds = parse_duration(timeout, "timeout", "not negative") / SECOND
        for stage in self._sources:
            stage.halt(as_end=False)
        if reporter.current.get() is self._shared.reporter:
            return  # called by one of its own sinks, which it cannot wait for
        try:
            await asyncio.wait([self._task], timeout=seconds)
            if not self.done:
                logger.warning(
                    "The job did not stop within %s, so it was cancelled with rows under way:\n%s",
                    timeout,
                    self.stats(),
                )
        finally:
            await self._abort()
        self._raise_unseen_error()

    async def drain(self) -> None:
        """End the inputs here, which closes every window, and wait for the job's end."""
        for stage in self._sources:
            stage.halt(as_end=True)
        await self

    def _in_full_flow(self) -> bool:
        rows = _BATCHES_OF_FULL_FLOW * self._shared.options.batch_size
        return all(stage.rows_in >= rows for stage in self._sources)

    def _keep_loop_turning(self) -> None:
        # Jupyter's kernel notices Interrupt only when its event loop wakes for something else.
        if not self.done:
            asyncio.get_running_loop().call_later(_INTERRUPT_SECONDS, self._keep_loop_turning)

    def _attach(self, stack: contextlib.ExitStack) -> None:
        """Attach inboxes and outboxes, but only once none of them has refused."""
        ends: list[tuple[object, Stage]] = [(stage.scan.source, stage) for stage in self._sources]
        ends += [(sink, stage) for sink, stage, _ in self._sinks.uses]
        offers = [end.__streamtable_attach__(at) for end, at in ends if isinstance(end, Attachable)]
        for offer in offers:
            stack.enter_context(offer)

    async def _supervise(self) -> None:
        reporter.current.set(self._shared.reporter)
        try:
            if self._checkpoints is None:
                async with self._sinks.opened():
                    await self._run_stages()
            else:
                async with self._checkpoints.restored(), self._sinks.opened():
                    await self._run_saving(self._checkpoints)
        except Exception as error:
            self._error = sole_cause(error)
            if self._background:
                logger.error(
                    "A job failed: %s", hide_secrets(f"{type(self._error).__name__}: {self._error}")
                )

    async def _run_saving(self, checkpoints: Checkpoints) -> None:
        options, due = self._shared.options, Bell()
        every = parse_duration(options.checkpoint_every, "checkpoint_every")
        stages = asyncio.create_task(self._run_stages())
        stages.add_done_callback(lambda _: due.set())
        try:
            while not stages.done():
                alarm = options.clock._call_later(every, due.set)
                try:
                    await due.rung()
                finally:
                    alarm.cancel()
                async with self._flusher.flushed():
                    if not (stages.done() or any(stage.failed for stage in self._workers)):
                        await checkpoints.save()
            stages.result()
            await checkpoints.save()
        finally:
            await cancel_and_wait([stages])

    async def _run_stages(self) -> None:
        self._begun.set()
        tasks = [
            asyncio.create_task(stage.run(), name=f"streamtable stage {stage.vertex.number}")
            for stage in self._workers
        ]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in tasks:
                if task in ended:
                    task.result()
        finally:
            await cancel_and_wait(tasks)

    def _clean_up(self, _: object) -> None:
        # Not in the supervisor's `finally`, which never runs if it is cancelled before it starts.
        self._resources.close()
        self._begun.set()
        self._shared.ticker.cancel()
        self._shared.reporter.finish()
        _running.remove(self)

    def _close_stages(self) -> None:
        for stage in dict.fromkeys([*self._workers, *self._stages]):
            stage.close()
            stage.release()

    async def _settle(self) -> list[tuple[int, int]]:
        """Come to rest once, with what the sources have in hand, and say how far each has got."""
        await until_idle()
        async with self._flusher.flushed():
            self._shared.reporter.advise_delays()
            progress = [(stage.rows_in, stage.watermark) for stage in self._sources]
        sinks = [stage for stage in self._stages if isinstance(stage, SinkStage)]
        if any(sink.failed for sink in sinks) or all(sink.done for sink in sinks):
            await asyncio.wait([self._task])
        return progress

    async def _result(self) -> Stats:
        await asyncio.wait([self._task])
        self._error_seen = True
        if self._error is not None:
            raise self._error
        if not self._task.cancelled():
            self._task.result()
        return self.stats()

    def _raise_unseen_error(self) -> None:
        if self._error is not None and not self._error_seen:
            self._error_seen = True
            raise self._error

    def _cancel(self) -> None:
        """Start to end the job at once. Only the first call counts, lest clean-up be cut short."""
        if not self._cancelled:
            self._cancelled = True
            self._task.cancel()

    async def _abort(self) -> None:
        """End the job at once, and wait until it has released everything."""
        self._cancel()
        await asyncio.wait([self._task])

    async def _read_into(self, table: Node, function: Callable[[Row], None]) -> None:
        options = self._shared.options
        own = dataclasses.replace(options, checkpoint=None, clock=Clock())
        output = flow.Output(table, FunctionSink(function), "lookup")
        stats = await run_to_end([output], own)
        self._shared.reporter.bad_rows += stats.bad_rows


async def run_to_end(outputs: Sequence[flow.Output], options: Options) -> Stats:
    """Run a job on behalf of the caller, whose cancellation ends the job too."""
    job = Job(outputs, options)
    try:
        return await job
    finally:
        await job._abort()


async def flush_jobs(clock: Clock) -> None:
    """Flush the jobs that run by a clock until none has new input, as any may feed any other."""
    jobs, before = [job for job in _running if job._shared.options.clock is clock], None
    for _ in jobs:  # no chain of jobs is longer, and an endless source always has new input
        if (after := [await job._settle() for job in jobs]) == before:
            return
        before = after
