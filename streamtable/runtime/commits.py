"""A job's commits: it comes to rest, is stored while it runs on, and then tells its connectors."""

import copy
from collections.abc import Callable, Sequence
from datetime import timedelta

from streamtable.runtime.checkpoints import Checkpoints
from streamtable.runtime.flusher import Flusher
from streamtable.runtime.job_sinks import JobSinks
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Shared, Stage
from streamtable.runtime.tasks import Bell
from streamtable.types.durations import MICROSECOND, SECOND, format_duration, parse_duration

# How long a checkpoint waits for a sink, before it stores the rows instead.
_PATIENCE_SECONDS = 0.1
_LEAST_GRACE = 2 * SECOND


class Commits:
    """Makes one commit at a time. With no store, that only means that rows have been through.

    Attributes:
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
        self._sources = [stage for stage in workers if isinstance(stage, SourceStage)]
        self._clock = shared.options.clock
        self._every = parse_duration(shared.options.checkpoint_every, "checkpoint_every")
        self._durable_at = self._clock._elapsed()
        self._begun = self._done = 0
        self._rows_can_be_stored = checkpoints is not None
        self._progress = Bell()
        self.storing = self.final = False

    @property
    def are_needed(self) -> bool:
        """Whether there is a store, or a connector that listens for commits."""
        return (
            self._checkpoints is not None
            or any(stage.feed._on_commit for stage in self._sources)
            or any(queue.hooks.commit for queue in self._sinks.queues)
        )

    @property
    def age(self) -> timedelta | None:
        """That of the last checkpoint, if there is one."""
        if self._checkpoints is None or self._checkpoints.taken is None:
            return None
        nanoseconds = max(0, self._clock._instant() - self._checkpoints.taken)
        return timedelta(microseconds=nanoseconds // MICROSECOND)

    def problems(self) -> list[str]:
        """Return a sentence if a checkpoint is overdue."""
        waited = self._clock._elapsed() - self._durable_at
        if self._checkpoints is None or waited <= self._every + max(2 * self._every, _LEAST_GRACE):
            return []
        return [
            f"A checkpoint is overdue: there has been none for "
            f"{format_duration(waited // SECOND * SECOND)}, and checkpoint_every is "
            f"{format_duration(self._every)}. See in job.stats() what the job is waiting for."
        ]

    async def make_until(self, finished: Callable[[], bool]) -> None:
        """Commit when that is due, and for the last time once the job has `finished`."""
        requests, alarm = self._requests, None
        try:
            while not finished():
                if alarm is None and self._checkpoints is not None:
                    alarm = self._clock._call_later(self._every, requests.now)
                if not requests.due:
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
        if self.are_needed and not await self._commit(last):
            return
        self._done = self._begun
        self._progress.set()

    async def made(self, request: bool) -> None:
        """Wait for the commit that is due or under way. With `request`, one is due from now."""
        if request:
            self._requests.now()
        wanted = self._begun + self._requests.due
        while self._done < wanted:
            await self._progress.rung()

    async def _commit(self, last: bool) -> bool:
        checkpoints, queues = self._checkpoints, self._sinks.queues
        try:
            async with self._flusher.flushed():
                if any(stage.failed for stage in self._workers):
                    return False
                self.storing = True
                positions = [copy.deepcopy(stage.feed.position) for stage in self._sources]
                for queue in queues:
                    queue.cut(saving=checkpoints is not None or queue.hooks.commit is not None)
                if checkpoints is not None:
                    await checkpoints.capture()
            hurried = any(queue.abandoned for queue in queues)
            waits = not hurried and (last or not self._rows_can_be_stored)
            patience = None if waits else _PATIENCE_SECONDS
            self.storing = not waits
            parts = [await queue.saved(patience) for queue in queues]
            saved = [part for part in parts if part is not None]
            if len(saved) < len(parts):
                return False
            self.storing = True
            if checkpoints is not None and not await checkpoints.write(saved):
                self._rows_can_be_stored = False
                return not hurried and await self._commit(last)
        finally:
            self.storing = False
        self._durable_at, self.final = self._clock._elapsed(), last
        for queue, part in zip(queues, saved, strict=True):
            await queue.commit(part.position, patience)
        for stage, position in zip(self._sources, positions, strict=True):
            await stage.committed(position)
        return True
