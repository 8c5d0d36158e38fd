"""Where a job has got to in its files, and whether they are still the same files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamtable import Error
from streamtable.adapters.files.disk import Mark, explained, mark_of

_ADVICE = "Put it back as it was, or delete the checkpoint to start again."


@dataclass
class Position:
    """A place in a list of files.

    Attributes:
        files: How many there are.
        done: The marks of those that have been read to their end.
        mark: Of what has been fetched of the next, which reaches at least to `offset`.
        offset: How much of it has been sent: bytes of its text, or rows of a Parquet file.
        line: The number of the line at `offset`.
    """

    files: int
    done: tuple[Mark, ...] = ()
    mark: Mark = (0, 0)
    offset: int = 0
    line: int = 1

    @classmethod
    def load(cls, stored: Any) -> "Position":
        """Return the position that `plain` gave, whose tuples may have become lists."""
        files, done, mark, offset, line, *_ = stored  # a followed path has more
        return cls(files, tuple(map(tuple, done)), tuple(mark), offset, line)

    def plain(self) -> tuple[Any, ...]:
        """Return this as plain data, which later steps leave as it is."""
        return self.files, self.done, self.mark, self.offset, self.line

    def start_afresh(self) -> None:
        """Move to the start of a file."""
        self.mark, self.offset, self.line = (0, 0), 0, 1

    def next_file(self) -> None:
        """Count the current file as read."""
        self.done += (self.mark,)
        self.start_afresh()

    def verify(self, paths: list[Path]) -> None:
        """Raise unless `paths` hold what had been read. This reads it all again."""
        if len(paths) != self.files:
            raise Error(
                f"The input has changed since the checkpoint: the number of files was "
                f"{self.files}, and is now {len(paths)}. {_ADVICE}"
            )
        marks = [*((mark, None) for mark in self.done), (self.mark, self.mark[0])]
        for path, (mark, size) in zip(paths, marks, strict=False):
            with explained("read", path):
                if mark_of(path, size) != mark:
                    raise changed(path)


def changed(path: Path) -> Error:
    """Return the refusal of an input that is not the checkpoint's."""
    return Error(f"The input {path} has changed or been replaced since the checkpoint. {_ADVICE}")
