"""The rows on their way to one sink, so that neither other sinks nor checkpoints wait for it."""

import copy
from collections import deque
from collections.abc import Callable
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

from streamtable.runtime.options import Options
from streamtable.runtime.sinks import Hooks, Write
from streamtable.runtime.tasks import Bell, Turn, call

# So that a job can come to rest, a queue then takes this many rows beyond its bound.
SPARE_ROWS = 100_000

# The most rows that a live job keeps after their write, because the sink has yet to save them.
UNSAVED_ROWS = 100_000

# How long a checkpoint waits for a sink, before it stores the rows instead.
PATIENCE_SECONDS = 0.1
_LAST_SAVE_SECONDS = 1.0

Count: TypeAlias = Callable[[int], None]  # is told how many of its rows have been written


class Saved(NamedTuple):
    """A sink's part of a checkpoint: its position, and the rows that come after that.

    Attributes:
        number: Which of this run's saves gave the position.
    """

    position: Any
    rows: list[Any]
    number: int = 0


class SinkQueue:
    """A bounded queue, and the one task that makes all calls to its sink.

    It holds on to what has been written until the sink has saved it, so that a checkpoint can do
    without a sink that is stuck. A finite job, whose sources can wait, holds only a queue's worth.

    Args:
        direct: No other sink or checkpoint could wait for it, so `put` itself may write.
        on_written: Is called after each write of rows that have waited.

    Attributes:
        write: The sink's, once that is open.
        position: What the sink gave when it last saved.
        overdrawn: It has gone beyond its bound, so the sources must wait until it is back within.
        is_aside: It gets late or bad rows.
        tables: How many go `into` it.
        outdated: As in `SinkContext`.
        abandoned: Nothing more is to be written.
        accepted: How many rows it has been given, of which so many have been `written`.
        busy: What the sink is being asked to do now, and when it last got on with that.
    """

    write: Write
    writes_ahead = True  # of the checkpoints

    def __init__(
        self, options: Options, live: bool, direct: bool, on_written: Callable[[], None]
    ) -> None:
        self.hooks = Hooks()
        self.position: Any = None
        self.accepted = self.written = self.tables = self._cut = 0
        self.is_aside = self.overdrawn = self._spare = self.abandoned = self.outdated = False
        self.busy: tuple[str, int] | None = None
        self._options, self._direct, self._on_written = options, direct, on_written
        self._live, self._stored = live, options.checkpoint is not None
        self._capacity = options.batch_size * options.queue_size
        self._batches: deque[tuple[list[Any], Count | None]] = deque()
        self._open_batch: list[Any] | None = None  # the last, while more rows may join it
        self._done = 0  # rows of the first batch, which the sink has been given
        self._unsaved: list[Any] | None = []
        self._save_after: int | None = None  # the sink is to save when so many rows are written
        self._saved = Saved(None, [])
        self._saves = self._saves_committed = self._rows_committed = 0
        self._commits: deque[Any] = deque(maxlen=1)
        self._committing = False
        self._work, self._progress = Bell(), Bell()

    def __len__(self) -> int:
        return self.accepted - self.written

    @property
    def wants_commits(self) -> bool:
        """Whether it needs them even in a job with no store."""
        return self.hooks.commit is not None

    @property
    def waits_for_commit(self) -> bool:
        """Whether it has rows that it cannot write before there is another."""
        return False

    def restore(self, saved: Saved) -> None:
        """Go on from a checkpoint, whose second phase may not have been reached."""
        self.position, size = saved.position, self._options.batch_size
        for start in range(0, len(saved.rows), size):
            self._batches.append((saved.rows[start : start + size], None))
        self.accepted = len(saved.rows)
        self.overdrawn = len(self) > self._capacity  # or it would grow with every restart
        self._commits.append(saved.position)

    def allow_spare(self, allowed: bool) -> None:
        """Let it go beyond its bound, or no longer."""
        self._spare = allowed
        self._progress.set()

    def ask_for_commit(self) -> None:
        """See to it that there will be one, if it `waits_for_commit`."""

    def abandon(self) -> None:
        """Write no more, and take all that the job still has under way."""
        self.abandoned = True
        self._progress.set()

    async def put(self, rows: list[Any], count: Count | None = None) -> None:
        """Add rows, which it takes over, when there is room."""
        if self.offer(rows, count):
            return
        if self._direct and not self.hooks.commit:
            size = len(rows)
            await self._write(rows)
            if count is not None:
                count(size)
        else:
            await self.wait_for_room()
            self.add(rows, count)

    def offer(self, rows: list[Any], count: Count | None) -> bool:
        """Spare the rows the wait for the task, if that is idle and the sink can take them now."""
        idle = not (len(self) or self.busy or self._commits or self.abandoned)
        to_save = self._save_after is not None or len(self._unsaved or ()) >= UNSAVED_ROWS
        if self.hooks.offer is None or to_save or not idle:
            return False
        if not self.hooks.offer(_copies(rows) if self._keeps_unsaved else rows):
            return False
        self.accepted += len(rows)
        self._count_written(rows, count)
        return True

    async def wait_for_room(self) -> None:
        """Wait while it is full."""
        while not self.abandoned and len(self) >= self._capacity + SPARE_ROWS * self._spare:
            await self._progress.rung()

    def add(self, rows: list[Any], count: Count | None = None) -> None:
        """Add rows at once. The caller waits for room, before or afterwards."""
        if not rows:
            return
        self.overdrawn |= len(self) >= self._capacity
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
            elif self._save_is_due or len(self._unsaved or ()) >= UNSAVED_ROWS:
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
        await self._progress.until(lambda: self.written >= count)

    async def before_failure(self, own: bool) -> None:
        """Wait until the sink has had all that it may have of a job that has failed.

        Args:
            own: The failure has come to one of its `tables`.
        """
        await self.written_up_to(self.accepted)

    async def through(self, count: int) -> None:
        """In a job with no store, wait until the sink has had so many rows and committed them."""
        await self.written_up_to(count)
        await self._progress.until(lambda: not self.hooks.commit or self._rows_committed >= count)

    async def committed(self) -> None:
        """Wait until the sink has dealt with the commits so far."""
        if self.hooks.commit is None:
            return
        if not self._stored:
            await self.through(self._cut)
            await self._progress.until(lambda: not self._save_is_due)
        await self._progress.until(lambda: not (self._commits or self._committing))

    def cut(self, last: bool) -> None:
        """Mark the end of a commit's rows, where the sink is to save.

        With no store there is nothing else to wait for, so it then commits too.
        """
        is_news = last or self.accepted > self._rows_committed
        self._cut, self._open_batch = self.accepted, None
        if self._stored:
            self._save_after = self._cut if self.hooks.save else None
        elif (
            self.hooks.commit and is_news and self._save_after is None
        ):  # a slow one must get there
            self._save_after = self._cut
        self._work.set()

    async def saved(self, in_full: bool) -> Saved | None:
        """Return its part of the checkpoint, or None if it is `abandoned` and has none to give.

        Args:
            in_full: Wait for the sink, rather than make the rows that still wait a part of it.
        """
        until, patience = self._progress.until, None if in_full else PATIENCE_SECONDS
        if self.hooks.save is None:
            await until(lambda: self.written >= self._cut or self.abandoned, patience)
            return Saved(None, self._waiting())

        def has_saved() -> bool:
            return self._save_after is None

        await until(lambda: has_saved() or self.abandoned, patience)
        if not has_saved():
            self._save_after = 0  # wherever it has got to
            self._work.set()
        if await until(has_saved, PATIENCE_SECONDS):
            return self._saved
        if self._unsaved is not None:
            return Saved(self.position, self._unsaved + self._waiting(), self._saves)
        await until(lambda: has_saved() or self.abandoned)
        return self._saved if await until(has_saved, _LAST_SAVE_SECONDS) else None

    def commit(self, saved: Saved) -> None:
        """Have the sink told that its part of a checkpoint is durable, unless it knows."""
        if self.hooks.commit and (saved.number > self._saves_committed or not self.hooks.save):
            self._saves_committed = saved.number
            self._commits.append(saved.position)
            self._work.set()

    @property
    def _save_is_due(self) -> bool:
        return self._save_after is not None and self.written >= self._save_after

    @property
    def _keeps_unsaved(self) -> bool:
        return self._stored and self.hooks.save is not None and self._unsaved is not None

    async def _write_next(self) -> None:
        rows, count = self._batches[0]
        if rows is self._open_batch:
            self._open_batch = None
        may_be_stored = self._keeps_unsaved or (self._stored and not self.hooks.save)
        await self._write(_copies(rows) if may_be_stored else rows.copy())
        self._batches.popleft()
        self._count_written(rows, count)

    def _count_written(self, rows: list[Any], count: Count | None) -> None:
        self.written += len(rows)
        if count is not None:
            count(len(rows))
        if self._keeps_unsaved and (unsaved := self._unsaved) is not None:
            unsaved += rows
            self._unsaved = unsaved if self._live or len(unsaved) <= self._capacity else None
        self.overdrawn &= len(self) >= self._capacity
        self._on_written()

    async def _write(self, rows: list[Any]) -> None:
        self._note("write")
        await self.write(rows)
        self.busy, self._done = None, 0

    def note_progress(self, rows: int) -> None:
        """Note that the sink has finished with so many rows of the write that is under way."""
        if self.busy is not None:
            self._note("write")
            self._done = rows if self.writes_ahead and self.hooks.save is None else 0

    def _note(self, what: str) -> None:
        self.busy = what, self._options.clock._elapsed()

    async def _save(self) -> None:
        self._note("save")
        self.position = copy.deepcopy(await self.hooks.save()) if self.hooks.save else None
        self.busy, self._unsaved = None, []
        self._saves += 1
        if self._save_is_due:
            self._save_after = None
            if self._stored:
                self._saved = Saved(self.position, _copies(self._waiting()), self._saves)
            else:
                self._commits.append(self.position)

    async def _commit(self) -> None:
        position, self._committing = self._commits.pop(), True
        never_saved = self.hooks.save is not None and position is None and not self._saves
        if self.hooks.commit is not None and not never_saved:
            self._note("commit")
            await call(self.hooks.commit, position)
        self.busy, self._committing, self._rows_committed = None, False, self.written

    def _waiting(self) -> list[Any]:
        """Return the rows before the cut that the sink may not have had."""
        rows = chain.from_iterable(rows for rows, _ in self._batches)
        return list(islice(rows, self._done, max(0, self._cut - self.written)))


def _copies(rows: list[Any]) -> list[Any]:
    """Copy rows that both a checkpoint and a sink will get, as the sink may change its own."""
    return list(map(dict, rows)) if rows and type(rows[0]) is dict else rows.copy()
