"""The line under a view, which says how its job is doing."""

import time
from collections import Counter, deque

import msgspec

import streamtable as st

_RATE_SECONDS = 2.0


class Status(msgspec.Struct, omit_defaults=True):
    """A view's state, its figures or its error, and what is wrong without having ended it."""

    state: str
    text: str
    problem: str = ""

    def __str__(self) -> str:
        return f"{self.state}: {self.text}\n{self.problem}".rstrip()


class Speedometer:
    """Measures rows a second over the last few seconds."""

    def __init__(self) -> None:
        self._readings = deque([(time.monotonic(), 0)])

    def read(self, rows: int) -> float:
        """Return the rate, given the number of rows so far."""
        now, readings = time.monotonic(), self._readings
        while len(readings) > 1 and now - readings[1][0] > _RATE_SECONDS:
            readings.popleft()
        then, before = readings[0]
        readings.append((now, rows))
        return (rows - before) / (now - then) if now > then else 0.0


def is_connecting(stats: st.Stats) -> bool:
    """Tell whether some source has no connection."""
    return any(stage.waiting_for == "a connection" for stage in stats.stages)


def facts(stats: st.Stats, rate: float | None) -> list[str]:
    """Return the parts of the status line. A job that has ended has no `rate`."""
    parts = [] if rate is None else [f"{rate:,.{int(0 < rate < 10)}f} rows/s"]
    parts.append(f"{stats.rows_in:,} in")
    if watermarks := [stage.watermark for stage in stats.stages if stage.watermark]:
        parts.append(f"watermark {min(watermarks):%Y-%m-%d %H:%M:%S} UTC")
    counts = Counter({"late": stats.late_rows, "bad": stats.bad_rows})
    for stage in stats.stages:
        counts.update({what: count for what, count in stage.counters.items() if count})
    return [*parts, *(f"{count:,} {what}" for what, count in counts.items())]
