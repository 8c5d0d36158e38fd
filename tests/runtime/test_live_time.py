"""Watermarks on live feeds: silence, arrival time, and times that are wrong."""

import asyncio

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.live import NOON, FreeClock, Gate, Remote, Running, after, row, totals, turns
from tests.support import KVT

pytestmark = pytest.mark.usefixtures("no_leaks")


def live(**options):
    inbox = st.inbox(KVT)
    return inbox, inbox.table.event_time("ts", **options)


async def test_with_idle_the_last_window_of_a_quiet_feed_closes():
    inbox, table = live(delay="2s", idle="5s")
    async with Running(totals(table)) as run:
        await inbox.send(row(3))
        assert await run.results("8999ms") == []
        assert await run.results("1ms") == [(0, 1)]  # 3 s - 2 s + 9 s of silence


async def test_silence_shorter_than_idle_moves_nothing_and_a_row_starts_it_again():
    inbox, table = live(idle="5s")
    async with Running(totals(table)) as run:
        for _ in range(3):
            await inbox.send(row(9))
            assert await run.results("4999ms") == []
        assert await run.results("1ms") == [(0, 3)]


async def test_rows_that_a_later_step_filters_out_move_the_watermark():
    inbox, table = live()
    async with Running(totals(table.where(col("k") == "a"))) as run:
        await inbox.send(row(1))
        await inbox.send(row(10, k="b"))
        assert await run.results() == [(0, 1)]


async def test_rows_that_never_reach_event_time_do_not_break_the_silence():
    inbox = st.inbox(KVT)
    table = inbox.table.where(col("k") == "a").event_time("ts", idle="5s")
    async with Running(totals(table)) as run:
        await inbox.send(row(9))
        for _ in range(4):
            assert await run.results("1s") == []
            await inbox.send(row(9, k="heartbeat"))
        assert await run.results("1s") == [(0, 1)]


async def test_idle_works_by_the_systems_clock():
    inbox, table = live(idle="20ms")
    async with table.time_window("10ms").select(st.count()).stream() as rows:
        await inbox.send(row(0))
        assert await anext(rows) == {"count": 1}


async def test_a_free_running_clock_closes_a_quiet_feeds_window():
    inbox, table = live(idle="5s")
    clock, rows = FreeClock(), []
    async with st.start(totals(table).into(rows.append), clock=clock):
        await inbox.send(row(1))
        await clock.run_on(8)
        assert rows == []
        await clock.run_on(1)
        assert rows == [{"start": 0, "total": 1}]


async def test_a_slow_reader_is_not_silence():
    inbox, table = live(idle="5s")
    clock, gate, rows = FreeClock(), Gate(), []
    flows = table.into(gate), totals(table).into(rows.append)
    async with st.start(*flows, clock=clock, batch_size=1, queue_size=1) as job:
        for _ in range(50):
            await inbox.send(row(1))
        await clock.run_on(30)
        gate.opened.set()
        await job.flush()
        await inbox.send(row(2))
        await job.drain()
    assert rows == [{"start": 0, "total": 51}]


async def test_a_flush_that_waits_for_a_slow_sink_is_not_silence():
    inbox, table = live(idle="5s")
    clock, gate, rows = FreeClock(), Gate(), []
    async with st.start(table.into(gate), totals(table).into(rows.append), clock=clock) as job:
        await inbox.send(row(1))
        flushing = asyncio.ensure_future(job.flush())
        await turns()
        sending = asyncio.ensure_future(inbox.send(row(2)))
        await clock.run_on(30)
        gate.opened.set()
        await asyncio.gather(flushing, sending)
        await job.drain()
    assert rows == [{"start": 0, "total": 2}]


async def test_a_backlog_is_not_silence():
    clock = FreeClock()

    @st.udf(concurrency=1)
    async def slowly(value):
        await clock.run_on(6)
        return value

    inbox = st.inbox(KVT)
    table = inbox.table.with_columns(v=slowly(col("v"))).event_time("ts", idle="5s")
    for _ in range(12):
        await inbox.send(row(1))
    inbox.close()
    rows = await totals(table).collect(clock=clock, batch_size=1, queue_size=1)
    assert rows == [{"start": 0, "total": 12}]


async def test_reconnecting_is_not_silence():
    remote = Remote()
    async with Running(totals(remote.table.event_time("ts", idle="5s"))) as run:
        feed = await remote.feed()
        await feed.send([row(1)])
        feed.connected = False
        assert await run.results("1h") == []
        assert run.job.stats().stages[0].waiting_for == "a connection"
        feed.connected = True
        assert await run.results("1s") == []
        await feed.send([row(2)])
        assert await run.results("8s") == [(0, 2)]


def union(a, b):
    return totals(a.union(b))


def interval_join(a, b):
    return totals(a.interval_join(b, on="k", how="left").between("-1s", "1s"))


def window_join(a, b):
    return totals(a.join(b, on="k", how="left").time_window("10s"))


def asof_join(a, b):
    return totals(a.asof_join(b, on="k"))


two_inputs = pytest.mark.parametrize("query", [union, interval_join, window_join, asof_join])


@two_inputs
async def test_an_input_that_has_ended_holds_nothing_up(query):
    (talker, a), (other, b) = live(), live()
    async with Running(query(a, b)) as run:
        await talker.send(row(1))
        await talker.send(row(20))
        assert await run.results("10s") == []
        other.close()
        assert await run.results() == [(0, 1)]


@two_inputs
async def test_with_idle_an_input_that_has_never_spoken_holds_nothing_up(query):
    (talker, a), (_, b) = live(), live(idle="5s")
    async with Running(query(a, b)) as run:
        await talker.send(row(1))
        await talker.send(row(20))
        assert await run.results("4s") == []
        assert await run.results("1s") == [(0, 1)]
        await talker.send(row(40))
        assert await run.results() == [(20, 1)]


@two_inputs
async def test_with_idle_an_input_that_has_gone_quiet_lets_the_other_go_on(query):
    (talker, a), (other, b) = live(), live(idle="5s")
    async with Running(query(a, b)) as run:
        await other.send(row(0, v=0, k="b"))
        await talker.send(row(1))
        await talker.send(row(20))
        assert await run.results("9s") == []
        assert await run.results("3s") == [(0, 1)]


@two_inputs
async def test_idleness_passes_through_the_steps_before_a_join_or_union(query):
    (talker, a), (_, b) = live(), live(idle="5s")
    bars = b.group_by("k").time_window("1s").select("k", v=col("v").sum(), ts=col("ts").max())
    async with Running(query(a, bars)) as run:
        await talker.send(row(1))
        await talker.send(row(20))
        assert await run.results("5s") == [(0, 1)]


async def test_an_idle_input_that_speaks_at_last_counts_again():
    (talker, a), (other, b) = live(), live(idle="5s")
    late = []
    async with Running(totals(a.union(b), on_late=late.append)) as run:
        await talker.send(row(1))
        await talker.send(row(12))
        assert await run.results("5s") == [(0, 1)]
        await other.send(row(2, v=10))
        await other.send(row(13, v=100))
        assert await run.results() == []
        await talker.send(row(25))
        assert await run.results() == []
        await other.send(row(21))
        assert await run.results() == [(10, 101)]
    assert late == [row(2, v=10)]


async def test_a_row_two_hours_ahead_is_set_aside_and_those_after_it_are_not_late():
    inbox, table = live()
    bad = []
    async with Running(totals(table), on_error=bad.append) as run:
        for seconds in (1, 7200, 2, 10):
            await inbox.send(row(seconds))
        assert await run.results() == [(0, 2)]
        assert (run.job.stats().bad_rows, run.job.stats().late_rows) == (1, 0)
    assert [error.row for error in bad] == [row(7200)]
    assert "2h ahead" in str(bad[0])
    assert "max_ahead" in str(bad[0])


@pytest.mark.parametrize(
    ("options", "seconds", "bad"),
    [({}, 300, 0), ({}, 300.001, 1), ({"max_ahead": "1s"}, 2, 1), ({"max_ahead": None}, 9e6, 0)],
)
async def test_max_ahead_is_five_minutes_for_an_inbox_unless_given(options, seconds, bad):
    inbox, table = live(**options)
    async with Running(table) as run:
        await inbox.send(row(seconds))
        assert len(await run.results()) == 1 - bad
        assert run.job.stats().bad_rows == bad


async def test_a_list_may_be_dated_in_the_future():
    async with Running(st.from_rows([row(7200)]).event_time("ts")) as run:
        assert (await run.job).rows_out == 1


@pytest.mark.parametrize("batch_size", [1, 1024])
@pytest.mark.parametrize("spell", [int, str])
async def test_a_feed_that_changes_unit_midway_stays_right(batch_size, spell):
    per_millisecond = {1: 1, 2: 1, 3: 1000, 11: 1000, 12: 1, 21: 10**6, 22: 1 / 1000, 23: 1000}
    rows = [{"v": s, "ts": spell(round(row(s)["ts"] * n))} for s, n in per_millisecond.items()]
    table = totals(st.from_rows(rows).event_time("ts"))
    assert await table.collect("tuples", batch_size=batch_size) == [(0, 6), (10, 23), (20, 66)]


async def test_a_change_from_the_unit_given_is_a_bad_row_that_names_the_likely_one():
    rows = [row(1), {**row(2), "ts": row(2)["ts"] * 1000}]
    with pytest.raises(st.RowError, match='looks like unit="us"'):
        await st.from_rows(rows).event_time("ts", unit="ms")


async def test_a_row_behind_the_watermark_counts_while_its_window_is_open():
    inbox, table = live()
    async with Running(totals(table)) as run:
        for seconds in (9, 1, 10, 2):
            await inbox.send(row(seconds, v=seconds))
        assert await run.results() == [(0, 10)]
        assert run.job.stats().late_rows == 1


async def test_without_event_time_windows_close_by_the_clock():
    inbox = st.inbox(KVT)
    async with Running(totals(inbox.table)) as run:
        await inbox.send(row(500))
        assert await run.results("9s") == []
        await inbox.send(row(-500))
        assert await run.results("999ms") == []
        assert await run.results("1ms") == [(0, 2)]


async def test_without_event_time_an_unmatched_row_is_padded_by_the_clock():
    left, right = st.inbox(KVT), st.inbox(KVT)
    pairs = left.table.interval_join(right.table, on="k", how="left").between("0s", "5s")
    async with Running(pairs.select("k", "v_right", st.row_time())) as run:
        await left.send(row(0, k="a"))
        await left.send(row(0, k="b"))
        assert await run.results("5s") == []
        await right.send(row(0, 7, k="a"))
        assert await run.results() == [("a", 7, after(5))]
        assert await run.results("1ms") == [("b", None, NOON)]


@two_inputs
async def test_a_result_comes_on_time_although_the_other_input_has_long_been_quiet(query):
    talker, quiet = st.inbox(KVT), st.inbox(KVT)
    clock, rows = FreeClock(), []
    async with st.start(query(talker.table, quiet.table).into(rows.append), clock=clock):
        await clock.run_on(27)
        await talker.send(row(0))
        await clock.run_on(2)
        assert rows == []
        await clock.run_on(4)
        assert rows == [{"start": 20, "total": 1}]


@two_inputs
def test_the_two_kinds_of_time_cannot_be_mixed(query):
    with pytest.raises(st.PlanError, match="cannot mix event time with arrival time"):
        query(live()[1], st.inbox(KVT).table)


@two_inputs
def test_a_list_has_no_arrival_time(query):
    with pytest.raises(st.PlanError, match="event_time"):
        query(st.from_rows([row(0)]), st.from_rows([row(0)]))


@pytest.mark.parametrize("options", [{}, {"idle": "5s"}])
async def test_a_job_with_nothing_to_wait_for_sets_no_alarm(options):
    inbox, table = live(**options)
    clock, wakes = FreeClock(), []
    async with st.start(totals(table).into(lambda row: None), clock=clock):
        await inbox.send(row(1))
        await clock.run_on(40)
        for _ in range(60):
            wakes += [alarm for alarm in clock.alarms if not alarm[2].cancelled()]
            await clock.run_on(1)
    assert wakes == []


async def test_a_job_that_waits_sleeps_until_its_window_can_close():
    inbox, table = live(idle="5s")
    clock = FreeClock()
    async with st.start(totals(table, "1h").into(print), clock=clock):
        await inbox.send(row(1))
        due = set()
        for _ in range(100):
            await clock.run_on(1)
            due |= {alarm[0] for alarm in clock.alarms}
    assert len(due) <= 6


async def test_a_job_that_waits_uses_no_cpu():
    (inbox, a), (_, b) = live(idle="1h"), live()
    async with st.start(interval_join(a, b).into(print)) as job:
        await inbox.send(row(1))
        await job.flush()
        await turns()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        parked = {task: task._fut_waiter for task in tasks}
        await turns()
        # A task that had run in between would be waiting on a new future, or on none.
        assert all(waiter and task._fut_waiter is waiter for task, waiter in parked.items())
