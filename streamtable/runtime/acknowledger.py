"""Tells a source of its commits, so that a slow callback holds up nothing but the next one."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamtable.runtime.sink_queue import SinkQueue
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.tasks import Bell, call

Marks = Sequence[tuple[SinkQueue, int]]


class _Offer(NamedTuple):
    position: Any
    marks: Marks


class Acknowledger:
    """Makes one source's `on_commit` calls. Of the positions that wait, only the latest is kept.

    Attributes:
        busy_since: When the call that is under way began.
    """

    def __init__(self, stage: SourceStage) -> None:
        self.stage = stage
        self.busy_since: int | None = None
        self._next: _Offer | None = None
        self._latest: Any = None
        self._offered = self._done = 0
        self._changed = Bell()

    @property
    def is_wanted(self) -> bool:
        """Whether its source listens for commits."""
        return self.stage.feed._on_commit is not None

    def position(self) -> Any:
        """Return the source's position as it is now, if it will want to hear of that."""
        return copy.deepcopy(self.stage.position) if self.is_wanted else None

    def offer(self, position: Any, marks: Marks = ()) -> None:
        """Have the source told of a new position, once each sink is through so many rows."""
        if position is not None and position != self._latest:
            self._latest, self._next = position, _Offer(position, marks)
            self._offered += 1
            self._changed.set()

    async def caught_up(self) -> None:
        """Wait until the source has dealt with the positions so far."""
        offered = self._offered
        await self._changed.until(lambda: self._done >= offered)

    async def run(self) -> None:
        """Make the calls, until this is cancelled."""
        stage = self.stage
        while True:
            await self._changed.until(lambda: self._next is not None)
            assert self._next is not None
            (position, marks), number, self._next = self._next, self._offered, None
            for queue, count in marks:
                await queue.through(count)
            if stage.feed._on_commit is not None and not (stage.cut_short or stage.failed):
                self.busy_since = stage.shared.options.clock._elapsed()
                await call(stage.feed._on_commit, copy.deepcopy(position))
            self.busy_since, self._done = None, number
            self._changed.set()
