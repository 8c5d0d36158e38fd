"""Time, calendar, session and rolling windows, beyond what Flink's cases show."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import Driven, plain, stream
from tests.support import events

NEW_YORK = "America/New_York"


def test_a_window_closes_when_the_watermark_reaches_its_end_and_is_dated_just_before():
    driven = Driven(stream().time_window("10ms").select(st.window_end(), col("v").sum()))
    assert driven.rows(("a", 1, 0), ("a", 2, 10)) + driven.watermark(10 - 1e-6) == []
    assert driven.watermark(10) == [(10, 1)]
    assert driven.times == [9]


async def test_event_time_is_exact_to_the_nanosecond():
    second = 1_700_000_000 * 10**9
    table = st.from_rows([{"ts": second - 1}, {"ts": second}, {"ts": second + 1}]).event_time("ts")
    assert await table.time_window("1s").select(st.count()).collect("tuples") == [(1,), (2,)]


WINDOWS = {
    "tumbling": lambda table: table.time_window("10ms"),
    "sliding": lambda table: table.time_window("10ms", "2ms"),
    "session": lambda table: table.session_window("2ms"),
    "rolling": lambda table: table.rolling("10ms"),
}


@pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
async def test_first_and_last_go_by_event_time_and_then_by_arrival(window):
    times = {1: 3, 2: 7, 3: 1, 4: 7, 5: 1, 6: 5, None: 0}
    table = window(events(*[("a", v, time) for v, time in times.items()], delay="1s"))
    rows = await table.select(col("v").count(), col("v").first(), col("v").last()).collect("tuples")
    assert max(rows) == (6, 3, 4)


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_windows_stack(batch_size):
    def bars(table, size):
        v = col("v")
        return table.time_window(size).select(st.window_start(), v=v.sum(), last=v.last())

    ticks = events(*[("a", n, 250 * n) for n in range(8)])
    stacked = bars(bars(ticks, "500ms").select("v"), "1s")
    rows = await stacked.collect("tuples", batch_size=batch_size)
    assert list(map(plain, rows)) == [(0, 0 + 1 + 2 + 3, 2 + 3), (1000, 4 + 5 + 6 + 7, 6 + 7)]


@pytest.mark.parametrize(
    "follow",
    [
        lambda table: table.select(col("v").sum()),
        lambda table: table.count_window(2).select(st.count()),
        lambda table: table.where(col("v") > 0).time_window("1m").select(st.count()),
        lambda table: table.union(table).rolling("1m").select(st.count()),
        lambda table: table.top(1, by="v"),
        lambda table: stream().interval_join(table).between("0s", "1s"),
    ],
)
def test_nothing_may_count_the_repeat_firings_of_allowed_lateness(follow):
    with pytest.raises(st.PlanError, match="twice"):
        follow(stream().time_window("1s", allowed_lateness="1s").select(v=col("v").sum()))


def hourly(first, days):
    start = datetime.fromisoformat(first).replace(tzinfo=UTC)
    return st.from_rows([{"ts": start + timedelta(hours=n)} for n in range(24 * days)])


@pytest.mark.parametrize(
    ("size", "zone", "first", "days", "start", "hours"),
    [
        ("1d", NEW_YORK, "2024-03-08", 5, "2024-03-10T00:00:00-05:00", 23),
        ("1d", NEW_YORK, "2024-11-01", 5, "2024-11-03T00:00:00-04:00", 25),
        ("1w", NEW_YORK, "2024-03-01", 20, "2024-03-04T00:00:00-05:00", 167),
        ("1w", None, "2024-03-01", 20, "2024-03-04T00:00:00+00:00", 168),
        ("1mo", NEW_YORK, "2024-01-20", 50, "2024-02-01T00:00:00-05:00", 29 * 24),
        ("1mo", "Europe/Berlin", "2024-09-20", 50, "2024-10-01T00:00:00+02:00", 31 * 24 + 1),
        # There the clocks went forward at midnight, so the day began at one.
        ("1d", "America/Sao_Paulo", "2018-11-02", 5, "2018-11-04T01:00:00-02:00", 23),
        # And there they went back to midnight, which came twice.
        ("1d", "America/Havana", "2023-11-03", 5, "2023-11-05T00:00:00-04:00", 25),
    ],
)
async def test_calendar_windows_follow_the_local_clock(size, zone, first, days, start, hours):
    windows = hourly(first, days).event_time("ts").time_window(size, tz=zone)
    rows = await windows.select(st.window_start(), st.window_end(), st.count()).collect("tuples")
    assert {begins.isoformat(): count for begins, _, count in rows}[start] == hours
    assert all(one[1].isoformat() == other[0].isoformat() for one, other in pairwise(rows))


async def test_a_day_that_a_zone_skipped_has_no_window():
    windows = hourly("2011-12-29", 3).event_time("ts").time_window("1d", tz="Pacific/Apia")
    rows = await windows.select(st.window_start(), st.count()).collect("tuples")
    assert [(start.day, count) for start, count in rows] == [(28, 10), (29, 24), (31, 24), (1, 14)]


def test_a_session_closes_one_gap_after_its_last_row():
    sessions = stream().session_window("5ms")
    driven = Driven(sessions.select(st.window_start(), st.window_end(), col("v").collect()))
    driven.rows(("a", 1, 0), ("a", 2, 4))
    assert driven.watermark(8) == []
    assert driven.watermark(9) == [(0, 9, [1, 2])]


def test_rolling_gives_each_row_in_time_order_with_its_period_open_at_the_start():
    rolling = stream().group_by("k").rolling("10ms", on_late=print)
    driven = Driven(rolling.select("v", col("v").sum(), col("v").max()))
    driven.rows(("a", 2, 9), ("a", 8, 0), ("b", 100, 5), ("a", 1, 10), ("a", 4, 10))
    assert driven.watermark(10) == [(8, 8, 8), (100, 100, 100), (2, 10, 8)]
    assert driven.rows(("a", 50, 9)) + driven.watermark(11) == [(1, 7, 4), (4, 7, 4)]
    assert (driven.times, driven.late) == ([0, 5, 9, 10, 10], [("a", 50, 9)])


def test_rolling_frees_a_quiet_key_within_a_quarter_of_a_period_after_its_rows_have_left():
    driven = Driven(stream().group_by("k").rolling("100ms").select(col("v").sum()))
    driven.rows(("a", 1, 1), ("a", 2, 60))
    assert driven.watermark(159) == [(1,), (3,)]
    assert driven.rows(("a", 4, 159)) + driven.watermark(258) == [(6,)]
    assert not driven.is_empty()
    driven.watermark(259 + 25)
    assert driven.is_empty()


@pytest.mark.parametrize("delay", ["0s", "5ms"])
async def test_rolling_totals_are_those_of_the_periods_rows_for_busy_and_quiet_keys(delay):
    chance, rows, time = random.Random(7), [], 0
    for _ in range(1500):
        time += chance.choices([0, 1, 150], [20, 80, 0.5])[0]
        value = chance.choice([None, *range(20)])
        rows.append((chance.choices("abc", [90, 9, 1])[0], value, time))
    v, expected = col("v"), []
    for key, _, end in rows:
        values = [x for k, x, t in rows if k == key and end - 100 < t <= end and x is not None]
        expected.append((sum(values) if values else None, min(values, default=None), len(values)))
    rolling = events(*rows, delay=delay).group_by("k").rolling("100ms")
    totals = rolling.select(total=v.sum(), low=v.min(), known=v.count())
    assert await totals.collect("tuples", batch_size=50) == expected


class Seen(st.Aggregate):
    """Changes its state in place, as users' aggregates may."""

    def create(self):
        return []

    def add(self, state, value):
        state.append(value)

    def merge(self, state, newer):
        state += newer

    def result(self, state):
        return tuple(sorted(state))


@pytest.mark.parametrize(
    "window",
    [
        *WINDOWS.values(),
        lambda table: table.count_window(3, 1),
        lambda table: table.time_window("10ms", "2ms", allowed_lateness="1s"),
    ],
)
async def test_a_users_aggregate_sees_the_same_rows_as_a_built_in_one(window):
    table = events(*[("a", n, n + n * 7 % 5) for n in range(30)], ("a", 99, 9), delay="4ms")
    rows = await window(table).select(Seen()(col("v")), col("v").collect()).collect("tuples")
    assert rows
    assert [seen for seen, _ in rows] == [tuple(sorted(values)) for _, values in rows]


async def test_a_count_window_of_three_panes_adds_them_oldest_first():
    table = st.from_rows([{"v": v} for v in (1.0, 1e16, -1e16)]).count_window(3, 1)
    assert (await table.select(col("v").sum()).collect("tuples"))[-1] == (1.0 + 1e16 - 1e16,)
