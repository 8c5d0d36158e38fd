"""Keyed state: running values, and users' state machines with timers."""

from datetime import timedelta

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import Driven, stream
from tests.support import at, events

EVENT = {"k": str, "what": str, "rows": int, "at": object}


class Alarm:
    """Reports each call. A row's v is how soon to wake, or null to cancel."""

    rows = 0

    def on_row(self, row, context):
        self.rows += 1
        wait = row["v"]
        context.set_timer(None if wait is None else context.time + timedelta(milliseconds=wait))
        yield self._report("row", context)

    def on_timer(self, context):
        yield self._report("timer", context)

    def _report(self, what, context):
        return {"k": context.key, "what": what, "rows": self.rows, "at": context.time}


def alarms(**options):
    return Driven(stream().group_by("k").process(Alarm, EVENT, on_late=print, **options))


def timers(results):
    return [(k, time) for k, what, _, time in results if what == "timer"]


def test_rows_and_timers_come_in_event_time_order_to_one_instance_for_each_key():
    driven = alarms()
    assert driven.rows(("a", None, 20), ("b", None, 7), ("a", 5, 0)) == []
    assert driven.watermark(21) == [
        ("a", "row", 1, 0),
        ("a", "timer", 1, 5),
        ("b", "row", 1, 7),
        ("a", "row", 2, 20),
    ]
    assert driven.times == [0, 5, 7, 20]


def test_a_timer_fires_when_the_watermark_passes_it():
    driven = alarms()
    driven.rows(("a", 5, 0))
    assert timers(driven.watermark(5)) == []
    assert timers(driven.watermark(5 + 1e-6)) == [("a", 5)]


@pytest.mark.parametrize(
    ("second_row", "fired"),
    [
        (("a", 20, 2), [22]),
        (("a", 1, 2), [3]),
        (("a", None, 2), []),
        (("a", None, 10), []),
        (("a", 8, 2), [10]),
        (("a", -5, 2), [2]),
        (("a", 1, 11), [10, 12]),
    ],
    ids=["later", "sooner", "cancelled", "just in time", "the same", "in the past", "after firing"],
)
def test_a_key_has_one_timer_which_each_call_replaces(second_row, fired):
    driven = alarms()
    driven.rows(("a", 10, 0), second_row)
    assert timers(driven.end()) == [("a", time) for time in fired]


async def test_a_row_at_a_timers_time_comes_first_also_after_a_window():
    windows = events(("a", 10, 0), ("a", None, 10)).time_window("10ms").select(v=col("v").sum())
    rows = await windows.group_by(k=st.lit("a")).process(Alarm)
    assert [row["what"] for row in rows] == ["row", "row"]


@pytest.mark.parametrize(("second_row", "rows"), [(10, 2), (11, 1)])
def test_ttl_forgets_a_key_that_has_had_no_row_for_longer(second_row, rows):
    driven = alarms(ttl="10ms")
    driven.rows(("a", None, 0), ("a", None, second_row))
    assert driven.watermark(100)[-1] == ("a", "row", rows, second_row)
    assert driven.is_empty()


def test_ttl_waits_for_a_timer():
    driven = alarms(ttl="10ms")
    driven.rows(("a", 50, 0))
    assert driven.watermark(51)[-1] == ("a", "timer", 1, 50)
    assert driven.is_empty()


def test_ttl_does_not_wait_for_a_timer_that_was_cancelled():
    driven = alarms(ttl="10ms")
    driven.rows(("a", 5000, 0), ("a", None, 20), ("a", None, 40))
    assert driven.watermark(41)[-1] == ("a", "row", 1, 40)


def test_a_row_behind_the_watermark_is_late():
    driven = alarms()
    driven.watermark(10)
    assert driven.rows(("a", None, 9), ("a", None, 10)) + driven.end() == [("a", "row", 1, 10)]
    assert driven.late == [("a", None, 9)]


async def test_a_timer_that_sets_itself_for_ever_does_not_outlive_the_input(caplog):
    class Heartbeat(Alarm):
        def on_timer(self, context):
            context.set_timer(context.time + timedelta(milliseconds=10))
            return {"at": context.time}

    rows = await events(("a", 10, 0), ("b", None, 35)).group_by("k").process(Heartbeat)
    assert [row["at"] for row in rows[:5]] == [at(0), at(10), at(20), at(30), at(35)]
    assert "kept setting timers" in caplog.text


async def test_a_row_for_which_on_row_raises_is_a_bad_row_and_the_key_goes_on():
    class Inverse:
        def on_row(self, row, context):
            return {"key": context.key, "v": 1 / row["v"]}

    table = events(("a", 1, 0), ("a", 0, 1), ("a", 2, 2)).group_by("k", n=st.lit(7))
    bad = []
    rows = await table.process(Inverse).collect(on_error=bad.append)
    assert rows == [{"key": ("a", 7), "v": 1}, {"key": ("a", 7), "v": 0.5}]
    assert [error.row for error in bad] == [{"k": "a", "v": 0, "ts": 1}]


async def test_with_columns_appends_running_values_in_arrival_order():
    v = col("v")
    table = events(("a", 4, 9), ("b", 7, 5), ("a", 8, 1), ("a", None, 2), ("a", 2, 3))
    running = table.group_by("k").with_columns(
        total=v.sum(), before=v.shift(), earlier=v.shift(2), smooth=v.ewm_mean(alpha=0.5)
    )
    assert await running.drop("k", "ts").collect("tuples") == [
        (4, 4, None, None, 4),
        (7, 7, None, None, 7),
        (8, 12, 4, None, pytest.approx((8 + 4 / 2) / 1.5)),
        (None, 12, 8, 4, pytest.approx((8 + 4 / 2) / 1.5)),
        (2, 14, None, 8, pytest.approx((2 + 8 / 2 + 4 / 4) / 1.75)),
    ]
