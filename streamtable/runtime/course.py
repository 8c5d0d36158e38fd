"""The tasks of a job whose sinks are open, from its first row to its last commit."""

import asyncio
import contextlib
from collections.abc import Sequence

from streamtable.runtime.commits import Commits
from streamtable.runtime.job_sinks import JobSinks
from streamtable.runtime.sink_stage import SinkStage
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Shared, Stage
from streamtable.runtime.tasks import cancel_and_wait

_GRACE_SECONDS = 1.0  # for a job that is out of time to come to rest, or to tell its connectors


class Course:
    """Runs the stages, the sinks and the commits, until all is done or one of them fails.

    Attributes:
        begun: Is set when the sources may run, and `has_begun` says that this was the reason.
    """

    def __init__(
        self, workers: Sequence[Stage], sinks: JobSinks, commits: Commits, shared: Shared
    ) -> None:
        self._workers, self._sinks, self._commits, self._shared = workers, sinks, commits, shared
        self._sources = [stage for stage in workers if isinstance(stage, SourceStage)]
        self._committing: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None
        self._hurried = self.has_begun = False
        self.begun = asyncio.Event()

    @property
    def failure(self) -> BaseException | None:
        """What the job is to fail with, even if it is cancelled while it waits for its sinks."""
        errors = (stage.error for stage in self._workers if isinstance(stage, SinkStage))
        return self._failure or next((error for error in errors if error is not None), None)

    async def run(self) -> None:
        """Return when every row has been delivered and committed, or raise the first failure."""
        if not self._shared.opening:
            self._begin()
        tasks = [
            asyncio.create_task(stage.run(), name=f"streamtable stage {stage.vertex.number}")
            for stage in self._workers
        ]
        for task in tasks:
            task.add_done_callback(lambda _: self._shared.commits.bell.set())
        calls = self._sinks.start() + self._commits.start()
        self._committing = committing = asyncio.create_task(self._commit())
        tasks += [*calls, committing]
        try:
            going = set(tasks)
            while committing in going:
                ended, going = await asyncio.wait(going, return_when=asyncio.FIRST_COMPLETED)
                for task in (task for task in tasks if task in ended):
                    if not task.cancelled():
                        self._failure = self._failure or task.exception()
                    # Once it is hurried, no connector's failure may cost the last checkpoint.
                    if not (self._hurried and task in calls):
                        task.result()
            if (failure := self.failure) is not None:
                raise failure
            if not self._has_finished():
                await asyncio.Future()  # to be cancelled, so that the sinks know
        finally:
            try:
                await cancel_and_wait(tasks)
            finally:
                await cancel_and_wait([task for stage in self._sources for task in stage.tasks])

    async def hurry(self, job: asyncio.Task[None]) -> bool:
        """Give up on the sinks, and try for a last checkpoint. Tell whether there is one."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.begun.wait(), _GRACE_SECONDS)
        if self._committing is not None and self.failure is None:
            self._hurried = True
            self._sinks.abandon()
            self._shared.commits.bell.set()
            either, first = [self._committing, job], asyncio.FIRST_COMPLETED
            commits, done = self._commits, self._commits.done
            while not (await asyncio.wait(either, timeout=_GRACE_SECONDS, return_when=first))[0]:
                if not commits.storing and commits.done == done:
                    break
                done = commits.done
        return self._commits.final

    async def _commit(self) -> None:
        if self._shared.opening:
            await self._commits.make()
            self._shared.opening = False
            for stage in self._sources:
                stage.bell.set()
            if not any(stage.failed for stage in self._workers):
                self._begin()
        await self._commits.make_until(lambda: self._hurried or self._has_finished())
        await self._commits.told()

    def _begin(self) -> None:
        self.has_begun = True
        self.begun.set()

    def _has_finished(self) -> bool:
        return all(stage.done for stage in self._workers) and self._sinks.are_empty
