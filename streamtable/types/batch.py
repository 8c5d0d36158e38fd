"""The one kind of message that passes between stages."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from streamtable.types.timestamps import START


@dataclass(frozen=True)
class Columnar:
    """Rows that are still an Arrow record batch, and how to make records of a slice of it."""

    table: Any
    records: Callable[[Any], list[Any]]

    def __len__(self) -> int:
        return len(self.table)


class Partitions(NamedTuple):
    """The partition that some rows are of, or None, and all that their source has."""

    current: Hashable
    known: frozenset[Hashable]


@dataclass(slots=True)
class Batch:
    """Rows, perhaps none, and how far time has come. A receiver never changes it.

    Attributes:
        rows: A list; from a source to stages that all take columns, perhaps a `Columnar`.
        watermark: No later row is on time with a time before this. `END` ends the input.
        now: The wall clock when its source sent it.
        quiet: How long the sources had listened, with nothing to read, since the batch before.
        idle: The input has never had a row and holds nothing up.
        provisional: The rows are early results of `emit_every`.
        loaded: Its sources have sent their initial contents. It need be said only once.
        after_end: The rows are results that only the end of the input has brought out.
        error: A stage before has failed, and nothing follows.
        partitions: Those of its rows and its source. None leaves the known ones as they were.
    """

    rows: Any
    watermark: int = START
    now: int = START
    quiet: int = 0
    idle: bool = False
    provisional: bool = False
    loaded: bool = False
    after_end: bool = False
    error: BaseException | None = None
    partitions: Partitions | None = None

    def split(self, size: int) -> list["Batch"]:
        """Return batches of at most `size` rows that together say the same."""
        if len(self.rows) <= size or isinstance(self.rows, Columnar):
            return [self]
        parts = [
            Batch(
                self.rows[at : at + size],
                START,
                self.now,
                provisional=self.provisional,
                after_end=self.after_end,
                partitions=self.partitions,
            )
            for at in range(0, len(self.rows), size)
        ]
        parts[0].quiet = self.quiet
        parts[-1] = replace(self, rows=parts[-1].rows, quiet=0)
        return parts


@dataclass(slots=True)
class Delta(Batch):
    """Rows that have come to an updating table in a step, or gone from it.

    Attributes:
        time: That of the row or timer that caused the step.
        mark: That row's watermark.
    """

    time: int = START
    mark: int = START

    def split(self, size: int) -> list[Batch]:
        """Return parts of at most `size` rows."""
        return [
            replace(self, rows=self.rows[at : at + size]) for at in range(0, len(self.rows), size)
        ]
