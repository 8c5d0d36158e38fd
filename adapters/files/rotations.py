"""The files of a followed path or glob: those it names, and what rotation makes of them."""

import glob
import os
import re
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

Inode: TypeAlias = tuple[int, int]  # with its device
Version: TypeAlias = tuple[Inode, int, int]  # and a size and a time of change

_PACKED = re.compile(r"\.(gz|bz2|xz|zst|zip|lz4|Z)\Z")
_TAG = re.compile(r"(?=([-._][0-9][-._0-9T:]*|\.old)\Z)")
_FRESH_SECONDS = 2


class MovedError(Exception):
    """Files were renamed or removed while they were being looked at. Look again."""


@dataclass(frozen=True)
class Found:
    """A file in a listing.

    Attributes:
        log: The name that it has, or seems to have been rotated from.
        tag: What rotation put in that name, such as ".1" or "-20240131".
        named: The path or the glob names the file itself.
    """

    path: str
    log: str
    tag: str
    named: bool
    status: os.stat_result

    @property
    def inode(self) -> Inode:
        """What stays the same when it is renamed."""
        return self.status.st_dev, self.status.st_ino

    @property
    def version(self) -> Version:
        """What changes when it is written to."""
        return self.inode, self.status.st_size, self.status.st_mtime_ns

    @property
    def is_live(self) -> bool:
        """It has its log's own name."""
        return self.path == self.log

    @property
    def may_be_a_neighbour(self) -> bool:
        """A name such as app-2.log may be a rotated app.log, or another writer's log."""
        return not self.path.startswith(self.log)

    @property
    def may_stand_alone(self) -> bool:
        """The glob names it, and it may be a log of its own, as app-2.log or part-2 may."""
        return self.named and (self.may_be_a_neighbour or not (self.tag and Path(self.log).suffix))

    @property
    def is_dated(self) -> bool:
        """Its tag is more than a small number."""
        return not re.fullmatch(r"(.[0-9]{1,5}|\.old)?", self.tag)


def is_fresh(changed: float) -> bool:
    """Tell whether a file's time is so recent that whoever changed it may not have finished."""
    return abs(time.time() - changed) < _FRESH_SECONDS


def packing(path: str, log: str) -> str:
    """Return the ending that compression added to a log's name, or ""."""
    found = _PACKED.search(path)
    return found[0] if found and not log.endswith(found[0]) else ""


def natural(name: object) -> str:
    """Return a key that sorts numbers in names by their value."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(30), str(name))


class Logs:
    """The logs that a path or a glob names."""

    def __init__(self, path: Path, is_glob: bool) -> None:
        self.path = path / "*" if is_glob and path.name == "**" else path
        self.is_glob = is_glob

    def includes(self, target: Path) -> bool:
        """Tell whether a file would be read if it were there."""
        folders = (Path(folder).resolve() for folder in self._folders())
        return self._names(target.name) and target.parent in folders

    def listing(self, known: Collection[str]) -> list[Found]:
        """Return the files as they were at one moment: log by log, and the oldest first.

        Args:
            known: Logs that have been seen, though no file may have their names just now.
        """
        found = [file for folder in self._folders() for file in self._files_in(folder, known)]
        # A link and its target are one file.
        once = {file.inode: file for file in sorted(found, key=lambda file: file.is_live)}
        by_log = sorted(once.values(), key=lambda file: (natural(file.log), file.log))
        return [file for _, log in groupby(by_log, lambda f: f.log) for file in _by_age([*log])]

    def _folders(self) -> list[str]:
        folder = os.path.dirname(self.path)
        is_pattern = self.is_glob and folder and not os.path.isdir(folder)
        return glob.glob(os.path.join(folder, ""), recursive=True) if is_pattern else [folder]

    def _names(self, name: str) -> bool:
        pattern = self.path.name
        if not self.is_glob:
            return name == pattern
        return fnmatch(name, pattern) and (pattern.startswith(".") or not name.startswith("."))

    def _files_in(self, folder: str, known: Collection[str]) -> list[Found]:
        before, found = self._inodes(folder), []
        for name in before:
            path, named = os.path.join(folder, name), self._names(name)
            origins = (
                (os.path.join(folder, log), tag)
                for log, tag in _origins(name)
                if self._names(log)
                and (not named or log in before or os.path.join(folder, log) in known)
            )
            log, tag = next(origins, (path, ""))
            if named or log != path:
                with suppress(FileNotFoundError):  # a broken link, or else see below
                    if stat.S_ISREG((status := os.stat(path)).st_mode):
                        found.append(Found(path, log, tag, named, status))
        now = self._inodes(folder)
        logs = {os.path.basename(file.log) for file in found}
        for name, _ in before.items() ^ now.items():
            is_ours = any(self._names(log) for log, _ in _origins(name))
            # A file that merely joins a glob can wait for the next listing.
            joins = name not in before and logs.isdisjoint(log for log, _ in _origins(name))
            if (is_ours or self._names(name)) and not (joins and now[name] not in before.values()):
                raise MovedError
        return found

    def _inodes(self, folder: str) -> dict[str, int]:
        start = "" if self.is_glob else self.path.stem
        try:
            with os.scandir(folder or ".") as entries:
                return {each.name: each.inode() for each in entries if each.name.startswith(start)}
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except PermissionError:
            if self.is_glob:
                raise
            return {self.path.name: 0}  # the file may be readable though its folder is not


def _origins(name: str) -> Iterator[tuple[str, str]]:
    """Yield each name that rotation may have made this one from, with the tag that it added."""
    plain = _PACKED.sub("", name)
    for tag in _TAG.finditer(plain, 1):
        yield plain[: tag.start()], tag[1]
    stem, ending = os.path.splitext(plain)
    for tag in _TAG.finditer(stem, 1):
        yield stem[: tag.start()] + ending, tag[1]
        if plain != name:
            yield stem[: tag.start()] + name[len(stem) :], tag[1]
    if plain != name:
        yield plain, ""


def _by_age(files: list[Found]) -> list[Found]:
    """Sort a log's files by their names, since times tie, and compressing a file renews its own."""
    if len(files) == 1:
        return files
    files.sort(key=lambda file: natural(file.tag))
    numbered = [file for file in files if not file.is_dated and not file.is_live]
    plain = [file for file in numbered if not packing(file.path, file.log)]
    times = [file.status.st_mtime_ns for file in (plain if len(plain) > 1 else numbered)]
    # Most tools give the oldest the highest number, but some count up.
    mixed = len(plain) == 1
    if mixed or times != sorted(times) or len(set(times)) < 2:
        numbered.reverse()
    return [*(f for f in files if f.is_dated), *numbered, *(f for f in files if f.is_live)]
