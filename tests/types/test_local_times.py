"""Local times are made from known instants, and must be read as those instants again."""

import random
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
import pytz
from dateutil import tz as dateutil_tz

import streamtable as st
from streamtable.adapters import frames
from streamtable.testing import ManualClock
from tests.support import instants_read, instants_read_with_restarts

BERLIN = ZoneInfo("Europe/Berlin")
TURN = datetime(2024, 10, 27, 1, tzinfo=UTC)
TURNS = {
    "Europe/Berlin": TURN,
    "Europe/Dublin": TURN,
    "Antarctica/Troll": TURN,
    "Australia/Lord_Howe": datetime(2024, 4, 6, 15, tzinfo=UTC),
    "America/Havana": datetime(2024, 11, 3, 5, tzinfo=UTC),
    "America/Sao_Paulo": datetime(2018, 2, 18, 2, tzinfo=UTC),
    "Africa/Casablanca": datetime(2024, 3, 10, 2, tzinfo=UTC),
}


def around(minutes, turn=TURN):
    return [turn + timedelta(minutes=each) for each in minutes]


def local(instants, zone=BERLIN):
    return [instant.astimezone(zone).replace(tzinfo=None, fold=0) for instant in instants]


@pytest.mark.parametrize("library", [ZoneInfo, pytz.timezone, dateutil_tz.gettz])
@pytest.mark.parametrize("name", TURNS)
def test_times_in_order_go_through_both_passes_at_any_step(name, library, caplog):
    for step in (1, 10, 30):
        instants = around(range(-240, 240, step), TURNS[name])
        assert instants_read(local(instants, ZoneInfo(name)), tz=library(name)) == instants
    assert not caplog.text


@pytest.mark.parametrize("batch_size", [1, 7, 1024])
@pytest.mark.parametrize("format", [None, "%d/%m/%Y %H:%M"])
def test_text_goes_through_both_passes(format, batch_size):
    instants = around(range(-120, 120, 10))
    texts = [f"{time:{format or ''}}" for time in local(instants)]
    assert instants_read(texts, tz=BERLIN, format=format, batch_size=batch_size) == instants


def test_a_large_frame_with_no_zone_loses_no_window():
    instants = around(second / 60 for second in range(-3600, 3600))
    table = frames.read(pa.table({"t": local(instants)})).event_time("t", tz="Europe/Berlin")
    counts = table.time_window("1h").select(st.window_start(), st.count())
    assert st.run_sync(counts.collect("tuples")) == [(instants[0], 3600), (TURN, 3600)]


@pytest.mark.parametrize("delay", ["10m", "3h"])
@pytest.mark.parametrize("seed", range(4))
def test_rows_a_little_out_of_order_land_in_their_own_pass(seed, delay, caplog):
    chance = random.Random(seed)
    instants = around(minute + chance.randrange(10) for minute in range(-120, 120))
    assert instants_read(local(instants), tz=BERLIN, delay=delay) == instants
    assert not caplog.text


@pytest.mark.parametrize("seed", range(20))
def test_sparse_rows_in_order_are_right_or_warned_of_and_never_go_back(seed, caplog):
    chance = random.Random(seed)
    instants = around(sorted(chance.sample(range(-180, 180), 10)))
    read = instants_read(local(instants), tz=BERLIN)
    assert read == sorted(read)
    assert read == instants or caplog.text.count("occurs twice") == 1


@pytest.mark.parametrize("sensors", [1, 3])
def test_hourly_rows_are_told_apart_by_their_number(sensors, caplog):
    instants = around(minute for minute in range(-180, 180, 60) for _ in range(sensors))
    assert instants_read(local(instants), tz=BERLIN) == instants
    assert ("occurs twice" in caplog.text) == (sensors > 1)


@pytest.mark.parametrize("minutes", [[-30], [-90, -30, 90], [-90, -50, -20]])
def test_an_hour_gone_through_once_is_the_first_with_one_warning(minutes, caplog):
    assert instants_read(local(around(minutes)), tz=BERLIN) == around(minutes)
    assert caplog.text.count("occurs twice in Europe/Berlin") == 1


def test_a_straggler_in_a_busy_feed_does_not_start_the_second_pass():
    instants = around([*range(-70, -40), -43, *range(-40, 2), -1, *range(2, 70)])
    assert instants_read(local(instants), tz=BERLIN) == instants


def test_series_that_follow_each_other_each_go_through_both_passes():
    instants = around([*range(-300, 300, 15)] * 2)
    assert instants_read(local(instants), tz=BERLIN, delay="1d") == instants


def test_a_datetime_that_names_its_pass_is_in_it():
    assert instants_read([datetime(2024, 10, 27, 2, fold=1)], tz=BERLIN) == [TURN]


def test_a_date_starts_at_its_first_midnight(caplog):
    days = ["2024-11-02", "2024-11-03", "2024-11-03", "2024-11-04"]
    read = instants_read(days, tz="America/Havana")
    assert [(time.day, time.hour) for time in read] == [(2, 4), (3, 4), (3, 4), (4, 5)]
    assert not caplog.text


@pytest.mark.parametrize("minute", [-30, 30])
def test_a_live_input_that_starts_in_the_repeated_hour_goes_by_the_clock(minute, caplog):
    instants = around([minute, minute - 8, minute + 1])
    assert instants_read(local(instants), tz=BERLIN, delay="9m", now=instants[0]) == instants
    assert not caplog.text


async def test_each_partition_goes_through_the_hour_by_itself():
    instants = around(range(-120, 120, 20))
    rows = [{"t": time} for time in local(instants)]

    class Topic:
        async def run(self, feed):
            feed.partitions = [0, 1]
            for part in (rows[:5], rows[5:8], rows[8:]):
                await feed.send(part, partition=0)
                await feed.send(part, partition=1)

    table = st.from_source(Topic(), kind="finite").event_time("t", tz=BERLIN)
    counts = table.time_window("20m").select(st.window_start(), st.count())
    assert await counts.collect("tuples") == [(instant, 2) for instant in instants]


@pytest.mark.parametrize("step", [40, 60])
async def test_a_restart_at_any_row_keeps_the_pass(step, tmp_path):
    instants = around(range(-120, 120, step))
    clock = ManualClock("2025-01-01")
    read = await instants_read_with_restarts(local(instants), tmp_path, clock, tz=BERLIN)
    assert read == instants


async def test_an_updating_table_sees_both_passes_and_the_warning(caplog):
    rows = [{"t": time} for time in local(around([-90, -20, 10, 50, 90]))]
    times = st.from_rows(rows).event_time("t", tz=BERLIN).select(at=st.row_time())
    assert await times.agg(st.col("at").count_distinct()).collect("tuples") == [(5,)]
    await st.from_rows(rows[:2]).event_time("t", tz=BERLIN).recent("1h").agg(st.count())
    assert caplog.text.count("occurs twice") == 1


async def test_times_that_the_clocks_skip_are_warned_of_and_make_no_row_late(caplog):
    rows = [{"t": f"2024-03-31 {hour:02}:{half}0"} for hour in (1, 2, 3) for half in (0, 3)]
    table = st.from_rows(rows).event_time("t", tz=BERLIN)
    counts = await table.time_window("30m").select(st.count()).collect("tuples")
    assert counts == [(1,), (1,), (2,), (2,)]
    assert caplog.text.count("skip the time 2024-03-31 02:00") == 1


def test_a_zone_needs_no_more_than_an_offset():
    class Plain(tzinfo):
        def utcoffset(self, moment):
            return timedelta(hours=1)

    assert instants_read(["2024-10-27 02:00"], tz=Plain()) == [TURN]


@pytest.mark.parametrize("text", ["0001-01-01 00:00", "9999-12-31 23:59"])
def test_a_far_local_time_is_a_bad_row(text):
    with pytest.raises(st.RowError, match="between the years"):
        instants_read([text], tz=BERLIN)
