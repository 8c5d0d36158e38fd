"""A job's commits: it comes to rest, is stored while it runs on, and then tells its connectors."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta

from streamtable.runtime.acknowledger import Acknowledger
from streamtable.runtime.checkpoints import Checkpoints
from streamtable.runtime.flusher import Flusher
from streamtable.runtime.job_sinks import STUCK_AFTER, JobSinks
from streamtable.runtime.sink_stage import SinkStage
from streamtable.runtime.sinks import sink_name
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Shared, Stage, start_calls
from streamtable.runtime.tasks import Bell
from streamtable.types.durations import MICROSECOND, SECOND, format_duration, parse_duration
from streamtable.types.errors import Error, hide_secrets

_LEAST_GRACE = 2 * SECOND


class Commits:
    """Makes one commit at a time. With no store, that only marks how far the rows have come.

    A commit does not wait for the connectors' callbacks, which have tasks of their own.

    Attributes:
        done: How many there have been.
        storing: A commit has had its rest, and is not yet durable.
        final: The last one, which has all that the job has accepted, is durable.
    """

    def __init__(
        self,
        workers: Sequence[Stage],
        flusher: Flusher,
        sinks: JobSinks,
        checkpoints: Checkpoints | None,
        shared: Shared,
    ) -> None:
        self._workers, self._flusher, self._sinks = workers, flusher, sinks
        self._checkpoints, self._shared, self._requests = checkpoints, shared, shared.commits
        self._sources = [Acknowledger(s) for s in workers if isinstance(s, SourceStage)]
        self._clock = shared.options.clock
        self._every = parse_duration(shared.options.checkpoint_every, "checkpoint_every")
        self._durable_at = self._clock._elapsed()
        self._begun = self.done = 0
        self._progress = Bell()
        self.storing = self.final = False

    @property
    def are_needed(self) -> bool:
        """Whether there is a store, or a connector that listens for commits."""
        return (
            self._checkpoints is not None
            or any(source.is_wanted for source in self._sources)
            or any(queue.wants_commits for queue in self._sinks.queues)
        )

    @property
    def age(self) -> timedelta | None:
        """That of the last checkpoint, if there is one."""
        if self._checkpoints is None or self._checkpoints.taken is None:
            return None
        nanoseconds = max(0, self._clock._instant() - self._checkpoints.taken)
        return timedelta(microseconds=nanoseconds // MICROSECOND)

    def problems(self) -> list[str]:
        """Return a sentence for each source's callback that is stuck, and an overdue checkpoint."""
        now = self._clock._elapsed()
        problems = [
            f"A commit to the source {source.stage.vertex.label} has taken more than "
            f"{format_duration(STUCK_AFTER)}."
            for source in self._sources
            if source.busy_since is not None and now - source.busy_since > STUCK_AFTER
        ]
        waited, grace = now - self._durable_at, max(2 * self._every, _LEAST_GRACE)
        if self._checkpoints is not None and not self.final and waited > self._every + grace:
            problems.append(
                f"A checkpoint is overdue: there has been none for "
                f"{format_duration(waited // SECOND * SECOND)}, and checkpoint_every is "
                f"{format_duration(self._every)}. See in job.stats() what the job is waiting for."
            )
        return problems

    def start(self) -> list[asyncio.Task[None]]:
        """Start the tasks that call the sources back. Only one that fails ends by itself."""
        return [
            start_calls(source.run, f"the on_commit of {source.stage.scan.name}")
            for source in self._sources
        ]

    async def make_until(self, finished: Callable[[], bool]) -> None:
        """Commit when that is due, and for the last time once the job has `finished`."""
        requests, alarm = self._requests, None
        try:
            while not finished():
                if alarm is None and self._checkpoints is not None:
                    alarm = self._clock._call_later(self._every, requests.now)
                if not (requests.due or self._only_a_commit_is_missing()):
                    await requests.bell.rung()
                    continue
                if alarm is not None:
                    alarm.cancel()
                alarm = None
                await self.make()
        finally:
            if alarm is not None:
                alarm.cancel()
        await self.make(last=True)

    async def make(self, last: bool = False) -> None:
        """Commit all that has been accepted, unless the job has failed."""
        self._requests.clear()
        self._begun += 1
        try:
            if self.are_needed and not await self._commit(last):
                return
        finally:
            self.storing = False
        self.done, self._durable_at, self.final = self._begun, self._clock._elapsed(), last
        self._progress.set()

    async def made(self, request: bool) -> None:
        """Wait for the commit that is due or under way. With `request`, one is due from now."""
        if request:
            self._requests.now()
        wanted = self._begun + self._requests.due
        await self._progress.until(lambda: self.done >= wanted or self.final)

    async def told(self) -> None:
        """Wait until the connectors have dealt with the commits so far."""
        for source in self._sources:
            await source.caught_up()
        for queue in self._sinks.queues:
            await queue.committed()

    def _only_a_commit_is_missing(self) -> bool:
        waiting = any(queue.waits_for_commit for queue in self._sinks.queues)
        return waiting and all(stage.done and not stage.failed for stage in self._workers)

    async def _commit(self, last: bool, unstorable: Collection[int] = ()) -> bool:
        """Make one commit, which waits for the sinks whose rows are known to be `unstorable`."""
        checkpoints, queues = self._checkpoints, self._sinks.queues
        async with self._flusher.flushed():
            # By now a failure has reached a sink, unless it came after all that a limit wanted.
            if any(stage.failed for stage in self._workers if isinstance(stage, SinkStage)):
                return False
            positions = [source.position() for source in self._sources]
            for queue in queues:
                queue.cut(last)
            if checkpoints is None:
                for source, position in zip(self._sources, positions, strict=True):
                    source.offer(position, [(queue, queue.accepted) for queue in queues])
                return True
            self.storing = True
            await checkpoints.capture()
        parts = await asyncio.gather(
            *(queue.saved(in_full=last or at in unstorable) for at, queue in enumerate(queues))
        )
        saved = [part for part in parts if part is not None]
        if len(saved) < len(parts):
            return False
        if (refusal := await checkpoints.write(saved)) is not None:
            self.storing, (at, what) = False, refusal
            name = hide_secrets(sink_name(self._sinks.uses[at].sink))
            cause = f"A checkpoint cannot store the rows that wait for {name}, which hold {what}"
            fix = "Give it plain data, or list the class in types=[...]."
            if not queues[at].writes_ahead:
                raise Error(f"{cause}. {fix}")
            self._shared.reporter.warn((self, at), f"{cause}, so it must wait for that sink. {fix}")
            return not queues[at].abandoned and await self._commit(last, {*unstorable, at})
        for queue, part in zip(queues, saved, strict=True):
            queue.commit(part)
        for source, position in zip(self._sources, positions, strict=True):
            source.offer(position)
        return True
