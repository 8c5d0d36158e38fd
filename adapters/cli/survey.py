"""What can be told of a source from its first rows: its columns, its time and its disorder."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TypeAlias

from streamtable.connect import Row, UnfitValueError, column_type
from streamtable.connect.times import TimeReader, likely_unit, to_nanoseconds

# A column, and the keys that lead to a field inside it.
Path: TypeAlias = tuple[str, ...]

_ROWS_FOR_COLUMNS = 2000
_DEEPEST, _MOST_GROUPS = 3, 50
_TIMELY_NAME = re.compile(r"(?i:time|date|stamp|(^|_)ts($|_)|_at$)|^[tTE]$")
# Outside these years a number is more likely an identifier.
_PLAUSIBLE = range(to_nanoseconds(datetime(1995, 1, 1)), to_nanoseconds(datetime(2050, 1, 1)))


@dataclass(frozen=True)
class Column:
    """A column or a nested field. `values` are those that are not null, in `share` of the rows."""

    path: Path
    values: list[Any]
    share: float

    @property
    def name(self) -> str:
        """Its path, with dots."""
        return ".".join(self.path)

    @property
    def types(self) -> list[str]:
        """The names of its values' types."""
        return list(dict.fromkeys(column_type(type(value)).__name__ for value in self.values))


@dataclass(frozen=True)
class Time:
    """A time column over all the rows. Durations are in nanoseconds.

    Attributes:
        unit: None unless it holds numbers.
        behind: How many rows are earlier than one before them.
        worst: The most by which one is, which is the delay at which none would be late.
        missing: How many rows have no time that can be read.
    """

    column: Column
    unit: str | None
    span: int
    behind: int
    worst: int
    missing: int


def columns_of(rows: list[Row]) -> list[Column]:
    """Return the columns and nested fields of a sample of the rows."""
    sample = rows[: _ROWS_FOR_COLUMNS // 2]
    rest = rows[len(sample) :]
    sample += rest[:: len(rest) // len(sample) + 1]
    found: dict[Path, list[Any]] = defaultdict(list)
    for row in sample:
        for path, value in _fields(row, ()):
            found[path] += [] if value is None else [value]
    return [Column(path, values, len(values) / len(sample)) for path, values in found.items()]


def times_of(rows: list[Row], columns: list[Column]) -> list[Time]:
    """Return the columns that hold times, the likeliest event time first."""

    def likelihood(time: Time) -> tuple[Any, ...]:
        named = time.unit is None or bool(_TIMELY_NAME.search(time.column.path[-1]))
        return named, -time.missing, time.span > 0, -time.worst

    times = [_measured(rows, column) for column in columns if _holds_times(column)]
    return sorted(times, key=likelihood, reverse=True)


def key_of(columns: list[Column]) -> Column | None:
    """Return a column that is worth grouping by: a few names that repeat, in nearly every row."""
    for column in columns:
        if column.types == ["str"] and column.share > 0.9 and column.name.isprintable():
            groups = len(set(column.values))
            if 1 < groups <= min(_MOST_GROUPS, len(column.values) / 2) and not _holds_times(column):
                return column
    return None


def _fields(row: Row, prefix: Path) -> Iterator[tuple[Path, Any]]:
    for name, value in row.items():
        if isinstance(value, dict) and value and len(prefix) + 1 < _DEEPEST:
            yield from _fields(value, (*prefix, str(name)))
        else:
            yield (*prefix, str(name)), value


def _holds_times(column: Column) -> bool:
    reader, sample = TimeReader(), column.values[:100]
    read = 0
    for value in sample:
        with contextlib.suppress(UnfitValueError):
            read += reader.read(value) in _PLAUSIBLE or _unit(value) is None
    return read > 0.8 * len(sample) and column.name.isprintable()


def _unit(value: object) -> str | None:
    if isinstance(value, date):
        return None
    try:
        return likely_unit(Decimal(str(value)))
    except ArithmeticError:
        return None


def _measured(rows: list[Row], column: Column) -> Time:
    reader = TimeReader()
    instants = []
    for row in rows:
        value: Any = row
        with contextlib.suppress(UnfitValueError, LookupError, TypeError):
            for key in column.path:
                value = value[key]
            instants.append(reader.read(value))
    largest = itertools.accumulate(instants, max)
    lags = [top - instant for top, instant in zip(largest, instants, strict=True) if top > instant]
    return Time(
        column,
        unit=_unit(column.values[0]),
        span=max(instants) - min(instants),
        behind=len(lags),
        worst=max(lags, default=0),
        missing=len(rows) - len(instants),
    )
