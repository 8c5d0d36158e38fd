"""The one way in which a job comes to rest, for `flush` and for checkpoints."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext

from streamtable.runtime.idle import until_idle
from streamtable.runtime.sink_stage import SinkStage
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Phase, Shared, Stage


class Flusher:
    """Holds the sources, lifts alignment, and lets the queues empty.

    A snapshot taken then is consistent. Barriers in the queues would not do: they could wait
    for ever behind an input that is paused for alignment.
    """

    def __init__(self, stages: Sequence[Stage], shared: Shared) -> None:
        self._stages, self._shared = stages, shared
        self._one_at_a_time = asyncio.Lock()

    @asynccontextmanager
    async def flushed(self, for_clock: bool = False) -> AsyncIterator[None]:
        """Wait until all rows have reached the sinks' queues. In the block, no stage runs.

        Args:
            for_clock: The caller moves a manual clock, so rows may stay behind calls that wait.
        """
        async with self._one_at_a_time:
            try:
                self._enter(Phase.SETTLING)
                self._shared.ticker.tick()
                with nullcontext() if for_clock else self._shared.backoffs.awaited():
                    await self._until_rest(for_clock)
                self._enter(Phase.STILL)
                yield
            finally:
                self._enter(Phase.RUNNING)

    async def _until_rest(self, for_clock: bool) -> None:
        while not all(stage.at_rest for stage in self._stages):
            if for_clock and self._waits_for_clock():
                await until_idle()
                if self._waits_for_clock():
                    return
            else:
                await self._shared.rested.rung()

    def _waits_for_clock(self) -> bool:
        sinks = (stage for stage in self._stages if isinstance(stage, SinkStage))
        return self._shared.backoffs.all_wait and all(sink.at_rest for sink in sinks)

    def _enter(self, phase: Phase) -> None:
        self._shared.phase = phase
        for queue in self._shared.sinks.values():
            queue.allow_spare(phase is Phase.SETTLING)
            if phase is Phase.RUNNING:  # for the rows that came meanwhile, if this was no commit
                queue.ask_for_commit()
        for stage in self._stages:
            stage.bell.set()
            if isinstance(stage, SourceStage):
                stage.follow_phase()
