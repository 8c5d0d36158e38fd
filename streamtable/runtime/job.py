"""A job: the stages of one run, and the ways in which it ends."""

import asyncio
import contextlib
import dataclasses
import sys
from collections.abc import Callable, Coroutine, Generator, Sequence
from types import TracebackType
from typing import Any, Self

from streamtable.plan import flow, steps
from streamtable.plan.advice import borrowed_argument, changed_time_column, misread_running_results
from streamtable.plan.base import Node, upstream_first
from streamtable.plan.prepare import reads_network
from streamtable.plan.readers import Publish
from streamtable.plan.table_joins import sources_that_load
from streamtable.runtime import reporter
from streamtable.runtime.checkpoints import Checkpoints
from streamtable.runtime.clock import Clock, Ticker
from streamtable.runtime.commit_requests import CommitRequests
from streamtable.runtime.commits import Commits
from streamtable.runtime.course import Course
from streamtable.runtime.flusher import Flusher
from streamtable.runtime.idle import until_idle
from streamtable.runtime.job_sinks import JobSinks
from streamtable.runtime.options import Options
from streamtable.runtime.reporter import Reporter, logger
from streamtable.runtime.sink_stage import SinkStage
from streamtable.runtime.sinks import FunctionSink
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Attachable, Shared, Stage
from streamtable.runtime.stats import Stats
from streamtable.runtime.tasks import Turn, cancel_and_wait, sole_cause, wait_out
from streamtable.runtime.wiring import connect_stages
from streamtable.types.durations import SECOND, Duration, parse_duration
from streamtable.types.errors import Error, hide_secrets
from streamtable.types.schema import Row

_INTERRUPT_SECONDS = 0.25
_CALLBACK_SECONDS = 1.0  # that `checkpoint` gives the connectors to hear of it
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
            commits=CommitRequests(stored=options.checkpoint is not None),
        )
        self._stages, self._workers = connect_stages(outputs, self._shared)
        for advise in (misread_running_results, changed_time_column, borrowed_argument):
            if warning := advise(nodes):
                self._shared.reporter.warn(advise, warning)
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
        self._commits = Commits(
            self._workers, self._flusher, self._sinks, self._checkpoints, self._shared
        )
        self._course = Course(self._workers, self._sinks, self._commits, self._shared)
        self._background, self._begun = background, self._course.begun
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
        """Wait until its sinks are open and its sources have begun, so that listeners listen.

        If its store is refused, a sink cannot be opened or a server refuses a source, this raises.
        """
        try:
            await self._begun.wait()
            if not self._course.has_begun:
                self._raise_unseen_error()
            await until_idle(self._in_full_flow)
            for stage in self._sources:
                if not stage.started.is_set():
                    await stage.started.wait()
                    await until_idle(self._in_full_flow)
                if await stage.could_not_start():
                    await self.flush()  # which raises, unless nothing wants its rows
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
            problems=self._problems(),
            checkpoint_age=self._commits.age,
            first_bad_row=self._shared.reporter.first_bad_row,
            absent_columns=tuple(said for s in self._sources for said in s.absent_columns()),
        )

    async def flush(self) -> None:
        """Wait until every accepted row and every due timer has reached the sinks."""
        self._refuse_own_call("flush")
        await self._settle()
        self._raise_unseen_error()

    async def checkpoint(self) -> None:
        """Wait until all that was accepted before this call is durable, or raise."""
        self._refuse_own_call("checkpoint")
        if self._checkpoints is None:
            raise Error('This job has no store. Start it with checkpoint="state.db".')
        await self._begun.wait()  # a checkpoint that opens a store has none of the new rows
        await until_idle()
        if await self._unless_ended(self._commits.made(request=True)) or self._commits.final:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._unless_ended(self._commits.told()), _CALLBACK_SECONDS)
            return
        self._error_seen = True
        raise self._error or Error("The job was cancelled before it could take the checkpoint.")

    async def stop(self, timeout: Duration = "10s") -> None:
        """Take no new rows, finish those accepted, checkpoint, and close the sinks.

        No window fires early. What has not finished within `timeout` is cancelled, with a warning.
        Rows that still wait for a sink then go into the checkpoint, for the next run to deliver.
        """
        seconds = parse_duration(timeout, "timeout", "not negative") / SECOND
        for stage in self._sources:
            stage.halt(as_end=False)
        self._shared.backoffs.end_within(seconds / 2)
        if reporter.current.get() is self._shared.reporter:
            return  # called by one of its own sinks, which it cannot wait for
        try:
            await asyncio.wait([self._task], timeout=seconds)
            if not self.done:
                stats, outcome = self.stats(), "with rows under way"
                if self._checkpoints is not None and await self._course.hurry(self._task):
                    outcome = "after a checkpoint, which has the rows that its sinks have not had"
                logger.warning(
                    "The job did not stop within %s, so it was cancelled %s:\n%s",
                    timeout,
                    outcome,
                    stats,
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
        sinks = self._sinks
        ends += [(use.sink, sinks.first_stage(use) or self._stages[0]) for use in sinks.uses]
        offers = [end.__streamtable_attach__(at) for end, at in ends if isinstance(end, Attachable)]
        for offer in offers:
            stack.enter_context(offer)

    async def _supervise(self) -> None:
        reporter.current.set(self._shared.reporter)
        checkpoints = self._checkpoints
        try:
            async with (
                contextlib.nullcontext() if checkpoints is None else checkpoints.restored(),
                self._sinks.opened(),
            ):
                self._shared.opening = checkpoints is not None and checkpoints.overdue_at_start
                await self._course.run()
        except Exception as error:
            self._fail(error)
        except asyncio.CancelledError:
            if (failure := self._course.failure) is not None:
                self._fail(failure)
            raise
        turn = Turn()  # so that letting go of large state does not stall the host
        for operator in filter(None, (stage.vertex.operator for stage in self._stages)):
            for _ in operator.state.releasing():
                await turn.yield_if_over()

    def _fail(self, error: BaseException) -> None:
        self._error = sole_cause(error)
        if self._background:
            logger.error("A job failed: %s", _described(error))

    def _problems(self) -> list[str]:
        if self.done:
            return [] if self._error is None else [f"The job has failed: {_described(self._error)}"]
        own = [problem for stage in self._stages for problem in stage.problems()]
        if (failure := self._course.failure) is not None:
            own.insert(0, f"The job has failed, and waits for its sinks: {_described(failure)}")
        return [*dict.fromkeys(own), *self._sinks.problems(), *self._commits.problems()]

    def _refuse_own_call(self, verb: str) -> None:
        if reporter.current.get() is self._shared.reporter and not self.done:
            raise Error(
                f"A job's own sink or function cannot {verb} it: the {verb} would wait for it."
            )

    async def _unless_ended(self, waiting: Coroutine[Any, Any, None]) -> bool:
        """Await something that the job brings about. Return False if it ends first."""
        task = asyncio.create_task(waiting)
        try:
            await asyncio.wait([task, self._task], return_when=asyncio.FIRST_COMPLETED)
            return task.done()
        finally:
            await cancel_and_wait([task])

    def _clean_up(self, _: object) -> None:
        # Not in the supervisor's `finally`, which never runs if it is cancelled before it starts.
        self._resources.close()
        self._begun.set()
        self._shared.ticker.cancel()
        self._shared.commits.clear()
        self._shared.reporter.finish()
        _running.remove(self)

    def _close_stages(self) -> None:
        for stage in dict.fromkeys([*self._workers, *self._stages]):
            stage.close()
            stage.release()

    async def _settle(self, for_clock: bool = False) -> list[tuple[int, int]]:
        """Come to rest once, with what the sources have in hand, and say how far each has got."""
        await self._begun.wait()
        await until_idle()
        echoes = None
        # The job's own sinks may send it more.
        while echoes != (echoes := sum(stage.buffer.echoes for stage in self._sources)):
            async with self._flusher.flushed(for_clock):
                self._shared.reporter.advise_delays()
                progress = [(stage.rows_in, stage.watermark) for stage in self._sources]
            if not self._sinks.are_empty:
                await self._unless_ended(self._sinks.caught_up())
        if self._commits.are_needed:
            await self._unless_ended(self._commits.made(request=self._checkpoints is None))
            await self._unless_ended(self._commits.told())
        sinks = [stage for stage in self._stages if isinstance(stage, SinkStage)]
        if any(sink.failed for sink in sinks) or all(sink.done for sink in sinks):
            await asyncio.wait([self._task])
        return progress

    async def _result(self) -> Stats:
        with self._shared.backoffs.awaited():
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
        """End the job at once, and wait until it has released everything, even if cancelled."""
        self._cancel()
        await wait_out([self._task])

    async def _read_into(self, table: Node, function: Callable[[Row], None]) -> None:
        options = self._shared.options
        on_error = self._shared.reporter.keep if options.error_sink else options.on_error
        own = dataclasses.replace(options, checkpoint=None, clock=Clock(), on_error=on_error)
        output = flow.Output(table, FunctionSink(function), "lookup")
        stats = await run_to_end([output], own)
        self._shared.reporter.bad_rows += stats.bad_rows


def _described(error: BaseException) -> str:
    cause = sole_cause(error)
    return hide_secrets(f"{type(cause).__name__}: {cause}")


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
        if (after := [await job._settle(for_clock=True) for job in jobs]) == before:
            return
        before = after
