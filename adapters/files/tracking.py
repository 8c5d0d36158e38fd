"""Matches the files that a job has seen with those that are there now.

A file is the one that was seen if it has the same inode and still holds what was read. Failing
that, a rotated file that holds the same is its copy, and takes its place. Any other is new.
"""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from streamtable.adapters.files.disk import Mark
from streamtable.adapters.files.rotations import (
    Found,
    Inode,
    Logs,
    MovedError,
    is_fresh,
    packing,
)
from streamtable.adapters.files.tails import UNPACKERS, Followed, Start, opened

_COMPARED_BYTES = 2**17


@dataclass
class Sighting:
    """What one look has found.

    Attributes:
        files: In the order of reading.
        over: Those that will get no more, as far as can be told.
        gone: Files that were seen before, and are nowhere now.
        warnings: Of rows that may be lost, by topic.
    """

    files: list[Followed] = field(default_factory=list)
    over: set[Followed] = field(default_factory=set)
    gone: list[Followed] = field(default_factory=list)
    warnings: list[tuple[str, str]] = field(default_factory=list)


class Tracker:
    """The files of one job's followed path or glob. Its methods block."""

    def __init__(self, logs: Logs, files: list[Followed] | None) -> None:
        """Go on from `files`, or with None start at the top of the files that `logs` name."""
        self.files, self._logs, self._first = files or [], logs, files is None
        self._starts: dict[Inode, Start] = {}
        self._unreadable: set[Inode] = set()

    def start_at(self, mark: Mark, offset: int, line: int) -> bool:
        """Go on from a place in whichever file starts with `mark`. Tell whether there is one."""
        listing = [file for file in self._logs.listing(()) if _is_readable(file)]
        for at, file in reversed([*enumerate(listing)]):
            with opened(file.path, file.inode, file.log) as data:
                start = Start.of(data, mark[0])
            if start.mark == mark:
                older = [f for f in listing if f in listing[:at] or f.may_be_a_neighbour]
                self.files = [self._new(f, skipped=True) for f in older if f is not file]
                place = Followed(file.log, file.path, file.inode, mark, start.window, offset, line)
                self.files.append(place)
                self._first = False
                return True
        return False

    def look(self) -> Sighting:
        """Find each file again, and any new ones. If this raises `MovedError`, nothing changed."""
        self._starts = {}
        listing = self._logs.listing({each.log for each in self.files})
        seen = Sighting()
        places, away = self._locate(listing, seen)
        arrivals = self._arrivals(listing, places, seen)
        for each in seen.gone:
            self._report(each, listing, seen)
        survivors = {each.log for each in places}
        for log in {each.log for each in seen.gone} | {each.log for each in away}:
            if log not in survivors and any(
                new.log == log != new.path and not new.skipped for new in arrivals
            ):
                message = (
                    f"{log} was rotated faster than it was read, and its oldest files have been "
                    "removed, so rows may be lost. Have the rotation keep more files."
                )
                seen.warnings.append(("outrun", message))
        self._settle(listing, places | arrivals, away, seen)
        return seen

    def _locate(
        self, listing: list[Found], seen: Sighting
    ) -> tuple[dict[Followed, Found], dict[Followed, os.stat_result]]:
        """Return the files that are in the listing, and those that can be read though not in it."""
        free = {file.inode: file for file in listing}
        places: dict[Followed, Found] = {}
        away: dict[Followed, os.stat_result] = {}
        for each in self.files:
            if (file := free.get(each.inode)) is not None and self._is_same(each, file):
                places[each] = free.pop(each.inode)
        by_log = defaultdict(list)
        for file in filter(_is_readable, free.values()):
            by_log[file.log].append(file)
        for each in (each for each in self.files if each not in places):
            status = _status_away(each)
            # While the file is at hand, another that takes its name is new, whatever it holds.
            copies = [f for f in by_log[each.log] if not (f.is_live and (status or each.ended))]
            copies.sort(key=lambda file: file.path != each.path)
            if copy := next((file for file in copies if self._is_copy(each, file)), None):
                places[each] = copy
                by_log[each.log].remove(copy)
            elif status is not None:
                away[each] = status
                if each.offset and any(
                    f.is_live and self._holds(each, f) for f in by_log[each.log]
                ):
                    message = (
                        f"{each.log} was replaced by a file that starts as it did. That is read "
                        "from its top, so rows may repeat. To avoid this, append to the file."
                    )
                    seen.warnings.append(("replaced", message))
            else:
                seen.gone.append(each)
        if truncated := {each.log for each in seen.gone if each.path == each.log}:
            rotated = {f.version for f in self._logs.listing(truncated) if _is_of(f, truncated)}
            if not rotated <= {file.version for file in listing}:
                raise MovedError  # its copy may have been made since the listing
        return places, away

    def _is_same(self, followed: Followed, file: Found) -> bool:
        # Two changes in quick succession may leave a file with the same size and time.
        if followed.checked == file.version and not (
            file.is_live and is_fresh(file.status.st_mtime)
        ):
            return True
        if file.is_live and followed.path != followed.log == file.log and followed.ended:
            return False  # the inode of a removed file is soon used again
        return self._holds(followed, file)

    def _is_copy(self, followed: Followed, file: Found) -> bool:
        if followed.skipped:
            return not file.is_live and self._start(file).mark == followed.mark
        return self._holds(followed, file)

    def _holds(self, followed: Followed, file: Found) -> bool:
        with opened(file.path, file.inode, followed.log) as data:
            return followed.is_in(data)

    def _arrivals(
        self, listing: list[Found], places: dict[Followed, Found], seen: Sighting
    ) -> dict[Followed, Found]:
        """Return the files that are new, but for copies that are still being made."""
        taken = {file.inode for file in places.values()}
        by_path = {file.path: file for file in listing}
        live = {file.log: each for each, file in places.items() if file.is_live}
        renamed = {f.log for each, f in places.items() if f.may_be_a_neighbour and not each.skipped}
        # A log that has just been renamed was not copied, however alike its files are.
        moved = {
            e.log for e, f in places.items() if e.inode == f.inode and e.path == e.log != f.path
        }
        arrivals, undecided = {}, set()
        for file in listing:
            if file.is_live and file.log in undecided:
                continue
            if file.inode in taken or not file.status.st_size:
                continue
            if not _is_readable(file):
                self._cannot_read(file, seen)
                continue
            if not (start := self._start(file).data):
                if packing(file.path, file.log) and not is_fresh(file.status.st_ctime):
                    self._cannot_read(file, seen)
                continue
            if file.is_live or (self._first and not file.named):
                arrivals[self._new(file, skipped=not file.is_live)] = file
                continue
            unpacked = by_path.get(file.path.removesuffix(packing(file.path, file.log)))
            if unpacked not in (None, file) and self._is_made_from(file, unpacked, lasting=True):
                continue
            original = None if file.log in moved else by_path.get(file.log)
            if self._is_made_from(file, original, lasting=file.log in live):
                undecided.add(file.log)
                continue
            named = by_path.get(file.log)
            if named and not (
                self._holds(live[file.log], named)
                if file.log in live
                else named.inode in taken or self._holds(self._new(named, skipped=False), named)
            ):
                raise MovedError  # it has just been truncated, and this is its copy
            # Rows that come between copying and truncating leave the copy short of what was read.
            is_short = any(
                each.log == file.log and each.tail and each.tail.start.startswith(start)
                for each in seen.gone
                if file.status.st_size < each.mark[0]
            )
            is_rotated = file.log in renamed or (file.is_dated and file.log not in live)
            is_foreign = file.may_be_a_neighbour and not (file.named or is_rotated)
            if is_foreign and file.log not in live and file.log not in moved:
                message = (
                    f"{file.path} is new, and is not read, as it may be another log. If it was "
                    f"rotated from {file.log}, its rows are lost: follow a glob that names both."
                )
                seen.warnings.append(("neighbour", message))
            arrivals[self._new(file, skipped=is_short or is_foreign)] = file
        return arrivals

    def _is_made_from(self, copy: Found, original: Found | None, lasting: bool) -> bool:
        """Tell whether a file repeats another's start. Unless `lasting`, only while it is new."""
        lasting = lasting and not copy.may_stand_alone
        if original is None or not (lasting or is_fresh(copy.status.st_ctime)):
            return False
        start = self._start(copy)
        if not self._start(original).data.startswith(start.data):
            return False
        # A wide header may be all that they share.
        with opened(copy.path, copy.inode, copy.log) as data:
            mark = Start.of(data, start.mark[0] + _COMPARED_BYTES).mark
        with opened(original.path, original.inode, original.log) as data:
            return Start.of(data, mark[0]).mark == mark

    def _settle(
        self,
        listing: list[Found],
        places: dict[Followed, Found],
        away: dict[Followed, os.stat_result],
        seen: Sighting,
    ) -> None:
        """Take note of where each file is, and put them in order."""
        rank = {file.inode: at for at, file in enumerate(listing)}
        listed = sorted(places, key=lambda each: rank[places[each].inode])
        newest = {each.log: each for each in listed if not each.skipped}
        for each, status in away.items():
            each.size = status.st_size
            left = not status.st_nlink or not is_fresh(status.st_ctime)
            if each.log in newest or each.ended or (self._logs.is_glob and left):
                seen.over.add(each)
        for each in listed:
            file = places[each]
            each.path, each.inode, each.size = file.path, file.inode, file.status.st_size
            each.checked = file.version
            if not (file.is_live or file.may_stand_alone) and newest.get(each.log) is not each:
                seen.over.add(each)
        waiting = [each for each in away if each.is_behind or not (each.ended or each.skipped)]
        self.files = seen.files = waiting + listed
        self._first = False

    def _report(self, gone: Followed, listing: list[Found], seen: Sighting) -> None:
        if gone.skipped or not (gone.is_behind or (gone.path == gone.log and not gone.ended)):
            return
        what = "truncated or replaced" if any(f.path == gone.path for f in listing) else "removed"
        rows = "Its rows" if gone.is_behind else "Any rows that it had"
        message = (
            f"{gone.path} was {what}, and no whole copy of it is in its folder. {rows} from line "
            f"{gone.line:,} on are lost. To lose none, rotate by renaming, and keep old files."
        )
        if gone.is_behind or what != "removed" or gone.checked is None:
            seen.warnings.append(("gone", message))

    def _cannot_read(self, file: Found, seen: Sighting) -> None:
        if file.inode not in self._unreadable and (file.named or not self._first):
            message = (
                f"{file.path} cannot be unpacked, so any of its rows that had not been read before "
                "it was compressed are lost. Compress rotated files with gzip, bzip2 or xz."
            )
            seen.warnings.append(("unreadable", message))
        self._unreadable.add(file.inode)

    def _new(self, file: Found, skipped: bool) -> Followed:
        start = self._start(file)
        return Followed(file.log, file.path, file.inode, start.mark, start.window, skipped=skipped)

    def _start(self, file: Found) -> Start:
        if file.inode not in self._starts:
            with opened(file.path, file.inode, file.log) as data:
                self._starts[file.inode] = Start.of(data)
        return self._starts[file.inode]


def _is_of(file: Found, logs: set[str]) -> bool:
    return file.log in logs and not file.is_live


def _is_readable(file: Found) -> bool:
    can_open = file.named or not _is_forbidden(file.path)
    return can_open and packing(file.path, file.log) in ("", *UNPACKERS)


def _is_forbidden(path: str) -> bool:
    """Ask in one call, as rotation may take a name away and give it back between two."""
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _status_away(followed: Followed) -> os.stat_result | None:
    """Look for a file that is still open, or has been given some other name in its folder."""
    if followed.tail is not None and (status := followed.tail.status()):
        return status if followed.tail.holds() else None
    if followed.skipped or (followed.ended and not followed.is_behind):
        return None
    with suppress(MovedError), opened(followed.path, followed.inode, followed.log) as file:
        return os.fstat(file.fileno()) if followed.is_in(file) else None
    return None
