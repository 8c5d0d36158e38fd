"""The rows on their way to one sink, so that neither other sinks nor checkpoints wait for it."""

import asyncio
import contextlib
import copy
from collections import deque
from collections.abc import Callable
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

from streamtable.runtime.options import Options
from streamtable.runtime.sinks import FunctionCalls, Hooks, Write
from streamtable.runtime.tasks import Bell, Turn, call

# So that a job can come to rest, a queue then takes this many rows beyond its bound.
SPARE_ROWS = 100_000

Count: TypeAlias = Callable[[int], None]  # is told how many of its rows have been written


class Saved(NamedTuple):
    """A sink's part of a checkpoint: its position, and the rows that come after that."""

    position: Any
    rows: list[Any]


class SinkQueue:
    """A bounded queue, and the one task that makes all calls to its sink.

    Args:
        keeps_unsaved: Hold on to what has been written until the sink has saved it. Then a
            checkpoint can do without a sink that is stuck.
        direct: No other sink or checkpoint could wait for it, so `put` itself may write.
        on_written: Is called after each write of rows that have waited.

    Attributes:
        write: The sink's, once that is open.
        position: What the sink gave when it last saved.
        overdrawn: It has gone beyond its bound, so the sources must wait until it is back within.
        is_aside: It gets late or bad rows.
        abandoned: Nothing more is to be written.
        accepted: How many rows it has been given, of which so many have been `written`.
        writing_since: When the write that is under way began.
    """

    write: Write

    def __init__(
        self, options: Options, keeps_unsaved: bool, direct: bool, on_written: Callable[[], None]
    ) -> None:
        self.hooks = Hooks()
        self.position: Any = None
        self.accepted = self.written = self._cut = 0
        self.is_aside = self.overdrawn = self._spare = self.abandoned = False
        self.writing_since: int | None = None
        self._options, self._direct, self._on_written = options, direct, on_written
        self._capacity = options.batch_size * options.queue_size
        self._batches: deque[tuple[list[Any], Count | None]] = deque()
        self._open_batch: list[Any] | None = None  # the last, while more rows may join it
        self._keeps_unsaved = keeps_unsaved
        self._unsaved: list[Any] | None = [] if keeps_unsaved else None
        self._save_after: int | None = None  # the sink is to save when so many rows are written
        self._saved = Saved(None, [])
        self._commits: deque[Any] = deque(maxlen=1)
        self._saving = self._uncommitted = self._committing = False
        self._work, self._progress = Bell(), Bell()

    def __len__(self) -> int:
        return self.accepted - self.written

    def restore(self, saved: Saved) -> None:
        """Go on from a checkpoint, whose second phase may not have been reached."""
        self.position, size = saved.position, self._options.batch_size
        for start in range(0, len(saved.rows), size):
            self._batches.append((saved.rows[start : start + size], None))
        self.accepted = len(saved.rows)
        self._commits.append(saved.position)

    def allow_spare(self, allowed: bool) -> None:
        """Let it go beyond its bound, or no longer."""
        self._spare = allowed
        self._progress.set()

    async def put(self, rows: list[Any], count: Count | None = None) -> None:
        """Add rows, which it takes over, when there is room."""
        if self._direct and not (self.hooks.commit or len(self)):
            await self._write(rows)
            if count is not None:
                count(len(rows))
            return
        while len(self) >= self._capacity:
            if (self._spare or self.abandoned) and len(self) < self._capacity + SPARE_ROWS:
                self.overdrawn = True
                break
            await self._progress.rung()
        self.accepted += len(rows)
        last = self._open_batch
        fits = last is not None and len(last) + len(rows) <= self._options.batch_size
        if last is not None and fits and self._batches[-1][1] == count:
            last += rows
        else:
            self._batches.append((rows, count))
            self._open_batch = rows
        self._work.set()

    async def run(self) -> None:
        """Make the calls to the sink, until this is cancelled."""
        turn = Turn()
        while True:
            if self._commits:
                await self._commit()
            elif self._save_after is not None and self.written >= self._save_after:
                await self._save()
            elif self._batches and not self.abandoned:
                await self._write_next()
            else:
                await self._work.rung()
                continue
            self._progress.set()
            await turn.yield_if_over()

    async def written_up_to(self, count: int) -> None:
        """Wait until the sink has had so many rows."""
        await self._until(lambda: self.written >= count, None)

    def cut(self, saving: bool) -> None:
        """Mark the end of a checkpoint's rows. With `saving`, the sink is to save just there."""
        self._cut, self._open_batch = self.accepted, None
        self._saving = saving and self.hooks.save is not None
        self._save_after = self._cut if self._saving else None
        self._work.set()

    async def saved(self, patience: float | None) -> Saved | None:
        """Return its part of the checkpoint, or None if it is `abandoned` and has none to give.

        Args:
            patience: After so many seconds, the rows that still wait are made part of it.
        """
        if not self._saving:
            await self._until(lambda: self.written >= self._cut, patience)
            return Saved(None, self._waiting())
        if not await self._until(lambda: self._save_after is None, patience):
            self._save_after = 0
            self._work.set()
        while not await self._until(lambda: self._save_after is None, patience):
            if self._unsaved is not None:
                return Saved(self.position, self._unsaved + self._waiting())
            if self.abandoned:
                return None
        return self._saved

    async def commit(self, position: Any, patience: float | None) -> None:
        """Tell the sink that a position is durable, and wait for that call."""
        if self.hooks.commit and (self._uncommitted or not self.hooks.save):
            self._uncommitted = position is not self.position
            self._commits.append(position)
            self._work.set()
            await self._until(lambda: not (self._commits or self._committing), patience)

    async def _write_next(self) -> None:
        rows, count = self._batches[0]
        if rows is self._open_batch:
            self._open_batch = None
        unsaved = self._unsaved if self.hooks.save else None
        stored = self._options.checkpoint is not None and (
            unsaved is not None or not self.hooks.save
        )
        # A sink may change the rows that it is given.
        await self._write(list(map(dict, rows)) if stored and type(rows[0]) is dict else rows)
        self._batches.popleft()
        self.written += len(rows)
        if count is not None:
            count(len(rows))
        if unsaved is not None:
            unsaved += rows
            self._unsaved = unsaved if len(unsaved) <= SPARE_ROWS else None
        self.overdrawn &= len(self) >= self._capacity
        self._on_written()

    async def _write(self, rows: list[Any]) -> None:
        self.writing_since = self._options.clock._elapsed()
        await self.write(rows)
        self.writing_since = None

    async def _save(self) -> None:
        assert self.hooks.save is not None
        self.position = copy.deepcopy(await self.hooks.save())
        self._saved = Saved(self.position, self._waiting())
        self._unsaved = [] if self._keeps_unsaved else None
        self._save_after, self._uncommitted = None, True

    async def _commit(self) -> None:
        position, self._committing = self._commits.pop(), True
        if self.hooks.commit is not None:
            await call(self.hooks.commit, position)
        self._committing = False

    def _waiting(self) -> list[Any]:
        """Return the rows before the cut that the sink may not have had."""
        done = 0
        if self.writing_since is not None and isinstance(self.write, FunctionCalls):
            done = self.write.rows_done
        rows = chain.from_iterable(rows for rows, _ in self._batches)
        return list(islice(rows, done, max(0, self._cut - self.written)))

    async def _until(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._progress.rung()
        return condition()
