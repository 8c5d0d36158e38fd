"""What `inspect_store` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from streamtable.runtime.stats import show_time

_WIDEST_PADDING = 60  # one long description must not push the other lines apart


@dataclass(frozen=True)
class StoredSource:
    """A source in a checkpoint.

    Attributes:
        position: As short text, or None if it gives none.
        ended: Its input had come to an end.
    """

    name: str
    position: str | None
    ended: bool


@dataclass(frozen=True)
class StoredStep:
    """A step in a checkpoint. Format 1 has no sizes, so there they are None.

    Attributes:
        name: The one from `named`, or else its description.
        rows: The rows and accumulators that it holds. A large count may be a little behind.
        bytes: What it takes in the store, with the changes that have yet to be merged.
    """

    name: str
    description: str
    rows: int | None
    bytes: int | None


@dataclass(frozen=True)
class StoredSink:
    """A sink in a checkpoint.

    Attributes:
        position: As short text, or None if it gives none.
        waiting_rows: Those that it has yet to be given, by the next run.
    """

    name: str
    position: str | None
    waiting_rows: int


@dataclass(frozen=True, repr=False)
class StoreReport:
    """What a store holds, as `inspect_store` returns it. It prints as tables.

    Attributes:
        bytes: The size of the file.
        taken: When the checkpoint was, and `age` is how long ago. Both are None in format 1.
        steps: Those that hold state; in format 1, all of the query.
    """

    path: str
    format: int
    bytes: int
    taken: datetime | None
    age: timedelta | None
    sources: tuple[StoredSource, ...]
    steps: tuple[StoredStep, ...]
    sinks: tuple[StoredSink, ...]

    def __repr__(self) -> str:
        when = "This format has no time, no sizes, and no names of sources and sinks."
        if self.taken is not None and self.age is not None:
            age = timedelta(seconds=self.age // timedelta(seconds=1))
            when = f"The checkpoint is {age} old, from {show_time(self.taken)} UTC."
        heading = [f"{_printable(self.path)}: format {self.format}, {self.bytes:,} bytes", when]
        sources = [(s.name, _position(s.position) + " (ended)" * s.ended) for s in self.sources]
        steps = [(_count(s.rows), _count(s.bytes), _title(s)) for s in self.steps]
        sinks = [(_count(s.waiting_rows), s.name, _position(s.position)) for s in self.sinks]
        parts = (
            heading,
            _table(("source", "position"), sources, numbers=0),
            _table(("rows", "bytes", "step"), steps, numbers=2)
            if steps
            else ["No step has state."],
            _table(("waiting rows", "sink", "position"), sinks, numbers=1),
        )
        return "\n\n".join(map("\n".join, parts))


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], numbers: int) -> list[str]:
    """Lay out a table whose first columns are `numbers`."""
    table = [list(map(_printable, row)) for row in (heading, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*table, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if at < numbers else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    ]


def _title(step: StoredStep) -> str:
    return step.name if step.name == step.description else f"{step.name}: {step.description}"


def _position(position: str | None) -> str:
    return "-" if position is None else position


def _count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def _printable(text: str) -> str:
    # A store may come from anywhere, and a terminal would obey what is in it.
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
