"""The tasks of a job whose sinks are open, from its first row to its last commit."""

import asyncio
from collections.abc import Sequence

from streamtable.runtime.commits import Commits
from streamtable.runtime.job_sinks import JobSinks
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Shared, Stage
from streamtable.runtime.tasks import cancel_and_wait

_GRACE_SECONDS = 1.0  # for a job that is out of time to come to rest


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
        self._hurried = self.has_begun = False
        self.begun = asyncio.Event()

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
        tasks += self._sinks.start()
        self._committing = committing = asyncio.create_task(self._commit())
        tasks.append(committing)
        try:
            going = set(tasks)
            while committing in going:
                ended, going = await asyncio.wait(going, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    if task in ended and not (self._hurried and task.cancelled()):
                        task.result()
            if self._hurried and not self._sinks.are_empty:
                await asyncio.Future()  # to be cancelled, as the sinks have not finished
        finally:
            try:
                await cancel_and_wait(tasks)
            finally:
                await cancel_and_wait([task for stage in self._sources for task in stage.tasks])

    async def hurry(self, job: asyncio.Task[None]) -> bool:
        """Give up on the sinks, and try for a last checkpoint. Tell whether there is one."""
        if self._committing is not None:
            self._hurried = True
            self._sinks.abandon()
            self._shared.commits.bell.set()
            either, first = [self._committing, job], asyncio.FIRST_COMPLETED
            while not (await asyncio.wait(either, timeout=_GRACE_SECONDS, return_when=first))[0]:
                if not self._commits.storing:
                    break
        return self._commits.final

    async def _commit(self) -> None:
        if self._shared.opening:
            await self._commits.make()
            self._shared.opening = False
            for stage in self._sources:
                stage.bell.set()
            if not any(stage.failed for stage in self._workers):
                self._begin()
        await self._commits.make_until(self._has_finished)

    def _begin(self) -> None:
        self.has_begun = True
        self.begun.set()

    def _has_finished(self) -> bool:
        ended = all(stage.done for stage in self._workers)
        return ended and (self._hurried or self._sinks.are_empty)
