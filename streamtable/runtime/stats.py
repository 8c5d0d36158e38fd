"""What `job.stats()` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter

from streamtable.runtime import diagram
from streamtable.types.timestamps import EARLIEST, LATEST, to_datetime

_WIDEST_NAME = 44
_counts = attrgetter("rows_in", "rows_out", "late_rows", "queue_depth", "state_size")


@dataclass(frozen=True)
class StageStats:
    """One stage of a job, at one moment.

    Attributes:
        queue_depth: The batches waiting for it.
        watermark: None before its inputs have given one, and after they have ended.
        state_size: The rows and accumulators that it holds. A large count may be a little behind.
        timers: The event-time timers that it has set.
        waiting_for: What must happen for it to go on, in words.
        counters: A source's or sink's own counts, such as reconnects.
        watermark_lag: How far `watermark` is behind the job's clock.
    """

    name: str
    rows_in: int
    rows_out: int
    late_rows: int
    queue_depth: int
    watermark: datetime | None
    state_size: int
    timers: int
    waiting_for: str
    counters: Mapping[str, int]
    watermark_lag: timedelta | None = field(default=None, compare=False)


@dataclass(frozen=True, repr=False)
class Stats:
    """A job's counts at one moment. It prints as a table.

    Attributes:
        rows_in: The rows that its sources have given.
        rows_out: The rows that have reached its sinks.
        stages: In the order of `explain`.
        problems: A sentence for each thing that is wrong now, for a health check.
        checkpoint_age: None if there is no checkpoint yet.
        first_bad_row: What was wrong with it, if there has been one.
        absent_columns: A sentence for each column that the query names, and that none of the
            first rows of a source with no schema has.
    """

    rows_in: int
    rows_out: int
    late_rows: int
    bad_rows: int
    stages: tuple[StageStats, ...]
    problems: list[str] = field(default_factory=list, hash=False)
    checkpoint_age: timedelta | None = field(default=None, compare=False)
    first_bad_row: str | None = field(default=None, compare=False)
    absent_columns: tuple[str, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = (
            "  ".join(
                cell.rjust(width) if 0 < at < 6 else cell.ljust(width)
                for at, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in table
        )
        return "\n".join([self._summary(), *lines, *self.problems])

    def _repr_html_(self) -> str:
        return diagram.stats_html(self._summary(), self._table())

    def _summary(self) -> str:
        return (
            f"{self.rows_in:,} rows in, {self.rows_out:,} out, "
            f"{self.late_rows:,} late, {self.bad_rows:,} bad"
        )

    def _table(self) -> list[list[str]]:
        table = [["stage", "in", "out", "late", "queue", "state", "watermark", "waiting for"]]
        for number, stage in enumerate(self.stages, 1):
            name = stage.name
            if len(name) > _WIDEST_NAME:
                name = f"{name[: _WIDEST_NAME - 3]}..."
            counts = (f"{count:,}" for count in _counts(stage))
            own = "".join(f"; {what}: {count:,}" for what, count in stage.counters.items())
            watermark = "-" if stage.watermark is None else show_time(stage.watermark)
            table.append([f"{number}. {name}", *counts, watermark, stage.waiting_for + own])
        return table


def real_time(instant: int) -> datetime | None:
    """Return a watermark as a datetime, unless it stands for the start or the end of time."""
    return to_datetime(instant) if EARLIEST <= instant <= LATEST else None


def show_time(moment: datetime) -> str:
    """Write a time in UTC to the millisecond."""
    return moment.isoformat(" ", "milliseconds").removesuffix("+00:00")
