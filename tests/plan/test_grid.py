"""Local days where the clocks change oddly, against a search of the clock quarter by quarter."""

from datetime import UTC, datetime, timedelta
from itertools import accumulate
from zoneinfo import ZoneInfo

import pytest
import pytz
from dateutil import tz as dateutil_tz

import streamtable as st
from streamtable import col, functions

QUARTER, DAY = timedelta(minutes=15), timedelta(1)
CHANGES = [
    ("Australia/Lord_Howe", "2024-04-07"),
    ("Australia/Lord_Howe", "2024-10-06"),
    ("America/Sao_Paulo", "2017-10-15"),
    ("America/Sao_Paulo", "2018-02-18"),
    ("America/Havana", "2024-03-10"),
    ("America/Havana", "2024-11-03"),
    ("Pacific/Apia", "2011-12-30"),
    ("Asia/Kathmandu", "1986-01-01"),
    ("Antarctica/Troll", "2024-03-31"),
    ("Antarctica/Troll", "2024-10-27"),
    ("Europe/Dublin", "2024-10-27"),
    ("Africa/Casablanca", "2024-04-14"),
]
LIBRARIES = [ZoneInfo, pytz.timezone, dateutil_tz.gettz]


def quarters(day, days):
    middle = datetime.fromisoformat(day).replace(tzinfo=UTC)
    return [middle + QUARTER * n for n in range(-96 * days, 96 * days)]


def day_starts(name, day, offset):
    """Return, for each day in turn, when the clocks first showed its start or a later time."""
    instants, zone = quarters(day, 7), ZoneInfo(name)
    shown = accumulate((each.astimezone(zone).replace(tzinfo=None) for each in instants), max)
    days = [(time - offset).toordinal() for time in shown]
    steps = zip(instants[1:], days, days[1:], strict=False)
    return [instant for instant, before, after in steps for _ in range(after - before)]


@pytest.mark.parametrize(("name", "day"), CHANGES)
async def test_a_row_is_in_just_the_windows_whose_bounds_hold_it(name, day):
    instants = quarters(day, 2)
    table = st.from_rows([{"t": instant} for instant in instants]).event_time("t")
    evening = 0 if name == "Pacific/Apia" else -5  # for a start that is skipped, see the next test
    cases = [(1, 0, library) for library in LIBRARIES]
    cases += [(2, 0, ZoneInfo), (3, evening, pytz.timezone)]
    for size, hours, library in cases:
        offset = timedelta(hours=hours)
        starts = day_starts(name, day, offset)
        expected = [
            (start, end, held)
            for start, end in zip(starts, starts[size:], strict=False)
            if (held := [instant for instant in instants if start <= instant < end])
        ]
        windows = table.time_window(size * DAY, "1d", offset=offset, tz=library(name))
        results = windows.select(st.window_start(), st.window_end(), col("t").collect())
        assert await results.collect("tuples", batch_size=100) == expected, (size, hours, library)


@pytest.mark.parametrize(("name", "day"), CHANGES)
async def test_windows_that_start_within_a_change_still_follow_each_other(name, day):
    instants = quarters(day, 1)
    table = st.from_rows([{"t": instant} for instant in instants]).event_time("t")
    for size, offset in [("1d", "15m"), ("1d", "135m"), ("1d", "-15m"), ("1mo", "0s")]:
        windows = table.time_window(size, offset=offset, tz=name)
        results = await windows.select(st.window_start(), st.window_end(), t=col("t").collect())
        assert [instant for row in results for instant in row["t"]] == instants
        assert all(r["window_start"] <= t < r["window_end"] for r in results for t in r["t"])


@pytest.mark.parametrize("library", LIBRARIES)
async def test_parts_of_a_time_follow_a_skipped_day(library):
    table = st.from_rows([{"t": datetime(2011, 12, 30, hour, tzinfo=UTC)} for hour in (9, 10)])
    zone = library("Pacific/Apia")
    parts = {part: functions.date_part(col("t"), part, zone) for part in ("day", "hour")}
    assert await table.select(**parts).collect("tuples") == [(29, 23), (31, 0)]
