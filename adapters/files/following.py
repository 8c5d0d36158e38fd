"""Reads a followed path or glob for one job: look at the files, send what is new, and wait."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from streamtable import Error, Feed
from streamtable.adapters.files.disk import POLL_SECONDS, Worker, explained
from streamtable.adapters.files.inputs import Input
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.positions import Position, changed
from streamtable.adapters.files.rotations import Logs, MovedError
from streamtable.adapters.files.tails import Followed, Start, Tail, opened
from streamtable.adapters.files.text_reader import Reading, TextReader
from streamtable.adapters.files.tracking import Sighting, Tracker
from streamtable.connect import Schema

MOST_OPEN_FILES = 64
UNENDED_SECONDS = 10
_REST_PER_LOOK = 10  # so that watching a crowded folder takes a tenth of a core at most
_MOST_LOOKS = 1000

T = TypeVar("T")


class _Place(Position):
    """The place in the file that is being read, which is stored with those in the others."""

    current: Followed | None = None
    others: tuple[Any, ...] = ()

    def plain(self) -> tuple[Any, ...]:
        if (current := self.current) is None:
            return *super().plain(), self.others, None
        self.mark, current.offset, current.line = current.mark, self.offset, self.line
        return *super().plain(), self.others, current.plain()


def describe(logs: Logs, stored: Any) -> str:
    """Say where a job goes on."""
    place, files = Position.load(stored), [f for f in _files(stored) or () if not f.skipped]
    if not files:
        return f"line {place.line:,}"
    at = next((each for each in files if each.is_behind), files[-1])
    if logs.is_glob and len(files) > 1:
        return f"line {at.line:,} of {at.path}, one of {len(files):,} files"
    return f"line {at.line:,}" + (f" of {at.path}" if logs.is_glob or at.path != at.log else "")


def verify(logs: Logs, stored: Any) -> None:
    """Raise unless what was being read of a path is still there. A glob's files come and go."""
    with explained("read", logs.path):
        _patiently(lambda: _verify(logs, stored))


def _verify(logs: Logs, stored: Any) -> None:
    tracker = _tracker(logs, stored)
    if logs.is_glob:
        return
    current = [each for each in tracker.files if each.path == each.log and each.offset]
    gone = tracker.look().gone
    for each in current:
        if each in gone:
            raise changed(logs.path)
        with opened(each.path, each.inode, each.log) as file:
            if Start.of(file, each.mark[0]).mark != each.mark:
                raise changed(logs.path)


def _files(stored: Any) -> list[Followed] | None:
    if stored is None or len(stored) == len(Position(1).plain()):
        return None
    *_, others, current = stored
    return [Followed.load(each) for each in (*others, current) if each is not None]


def _tracker(logs: Logs, stored: Any) -> Tracker:
    """Return the files at a position, which may be from before positions listed them."""
    files = _files(stored)
    for each in () if logs.is_glob else files or ():  # its folder may have been moved
        each.path = str(logs.path.with_name(Path(each.path).name))
        each.path, each.log = (str(logs.path) if _was_live(each) else each.path), str(logs.path)
    tracker = Tracker(logs, files)
    if files is None and stored is not None:
        place = Position.load(stored)
        if place.files > 1:
            raise Error(
                f"The checkpoint is of a job that read {logs.path} without follow=True. Leave that "
                "out, or delete the checkpoint to start again."
            )
        if place.mark[0] and not tracker.start_at(place.mark, place.offset, place.line):
            raise changed(logs.path)
    return tracker


def _was_live(followed: Followed) -> bool:
    return Path(followed.path).name == Path(followed.log).name


def _patiently(look: Callable[[], T]) -> T:
    """Try until no rotation gets in the way."""
    for _ in range(_MOST_LOOKS):
        try:
            return look()
        except MovedError:
            time.sleep(0.001)
    raise Error("The followed files are renamed too often to be listed. Rotate them less often.")


class Follower:
    """Takes turns among the files that have grown, each log's from its oldest to its newest."""

    def __init__(
        self, logs: Logs, feed: Feed, worker: Worker, options: ReadOptions, schema: Schema | None
    ) -> None:
        self._logs, self._feed, self._worker, self._options = logs, feed, worker, options
        self._place = _Place(1)
        self._reader = TextReader(feed, worker, self._place, options, schema, resumable=True)
        self._open: dict[Followed, Reading] = {}  # the one that grew last is last
        self._stored: dict[Followed, tuple[Any, ...]] = {}
        self._rest = POLL_SECONDS
        self._unended: dict[Followed, float] = {}  # since when a file has ended in half a row

    async def run(self) -> None:
        """Send rows until cancelled."""
        tracker = None
        try:
            with self._feed.starting(), explained("read", self._logs.path):
                stored = self._feed.position
                tracker = await self._worker.call(_patiently, lambda: _tracker(self._logs, stored))
                seen: Sighting | None = await self._worker.call(_patiently, tracker.look)
                assert seen is not None
                await self._note(seen, always=True)
            while True:
                if seen is None or not await self._read_all(seen):
                    await asyncio.sleep(0.001 if seen is None else self._rest)
                if (seen := await self._worker.call(self._look, tracker)) is not None:
                    await self._note(seen)
        finally:
            self._worker.call(_close, [*self._stored])

    def _look(self, tracker: Tracker) -> Sighting | None:
        began = time.thread_time()
        try:
            with explained("read", self._logs.path):
                return tracker.look()
        except MovedError:
            return None
        finally:
            self._rest = max(POLL_SECONDS, _REST_PER_LOOK * (time.thread_time() - began))

    async def _note(self, seen: Sighting, always: bool = False) -> None:
        """Warn of what is lost, and store the files if they have changed."""
        for topic, message in seen.warnings:
            self._feed.warn(topic, message)
        before, self._stored = self._stored, {each: each.plain() for each in seen.files}
        for each in before.keys() - self._stored.keys():
            if each in self._open:
                self._reader.abandon(self._open[each], each.line)
            self._release(each)
        if always or before != self._stored:
            self._turn_to(next((f for f in reversed(seen.files) if not f.skipped), None))
            await self._reader.send([])

    async def _read_all(self, seen: Sighting) -> bool:
        """Give each file a turn. Tell whether to look again at once."""
        started = time.monotonic()
        held_up, logs = set(), set()
        for each in seen.files:
            over = each in seen.over
            due = not each.skipped and (each.is_behind or (over and not each.ended))
            continues = each.log in logs or not self._logs.is_glob or each.offset > 0
            if due and each.log not in held_up and not await self._read(each, over, continues):
                held_up.add(each.log)
            logs.add(each.log)
        self._warn_of_unended()
        return time.monotonic() - started > self._rest

    def _warn_of_unended(self) -> None:
        """A file that is dropped into a folder whole may never get its last line end."""
        for each, since in [*self._unended.items()]:
            if time.monotonic() - since > UNENDED_SECONDS:
                del self._unended[each]
                self._feed.warn(
                    "unended",
                    f"Line {each.line:,} of {each.path} has no line end, and is not read until it "
                    "gets one. If the file is complete, end it with a line feed.",
                )

    async def _read(self, followed: Followed, over: bool, continues: bool) -> bool:
        """Send what a file has gained. Tell whether its log's later files may have their turn."""
        self._turn_to(followed)
        tail = followed.tail = followed.tail or Tail(
            followed, self._worker.stopping, self._feed.checkpointed
        )
        tail.ending = over
        reading = self._open.pop(followed, None) or await self._begin(followed, tail, continues)
        if reading is not None:
            self._open[followed] = reading
            reading.source.name = followed.path
            await self._reader.go_on(reading, tail)
        self._unended.pop(followed, None)
        if self._logs.is_glob and not over and self._ends_in_half_a_row(reading, tail):
            self._unended[followed] = time.monotonic()
        if tail.damaged:
            self._feed.warn(
                "damaged",
                f"{followed.path} is damaged or cut short, so its rows from line "
                f"{followed.line:,} on are not read. Replace it with a sound copy.",
            )
        if not tail.lost:
            followed.read_at, followed.ended = followed.size, over
        if reading is None or (over and not tail.lost):
            self._release(followed)
        if len(self._open) > MOST_OPEN_FILES:
            self._release(next(iter(self._open)))
        await self._reader.send([])
        self._stored[followed] = followed.plain()
        return not tail.lost

    async def _begin(self, followed: Followed, tail: Tail, continues: bool) -> Reading | None:
        source = Input(Path(followed.log), self._options, self._worker.stopping, raw=tail.blocks())
        source.name = followed.path
        return await self._reader.begin(source, tail, continues)

    @staticmethod
    def _ends_in_half_a_row(reading: Reading | None, tail: Tail) -> bool:
        return reading.is_unended if reading else not tail.start.endswith(b"\n") and not tail.lost

    def _turn_to(self, followed: Followed | None) -> None:
        place, others = self._place, self._stored.copy()
        place.start_afresh()
        if followed is not None:
            place.offset, place.line = followed.offset, followed.line
            del others[followed]
        place.current, place.others = followed, tuple(others.values())

    def _release(self, followed: Followed) -> None:
        self._open.pop(followed, None)
        if followed.tail is not None:
            self._worker.call(followed.tail.close)
            followed.tail = None


def _close(files: list[Followed]) -> None:
    for each in files:
        if each.tail is not None:
            each.tail.close()
