"""Durations and instants, which are whole nanoseconds, and how users and data spell them."""

from streamtable.types.durations import (
    DAY,
    HOUR,
    MILLISECOND,
    MINUTE,
    SECOND,
    Duration,
    format_duration,
    parse_duration,
)
from streamtable.types.timestamps import TimeReader, likely_unit, to_datetime, to_nanoseconds

__all__ = [
    "DAY", "HOUR", "MILLISECOND", "MINUTE", "SECOND", "Duration", "TimeReader",
    "format_duration", "likely_unit", "parse_duration", "to_datetime", "to_nanoseconds",
]  # fmt: skip
