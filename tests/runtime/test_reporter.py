"""Nothing vanishes or waits unseen: late rows, bad rows and silent inputs."""

import re

import pytest

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock
from tests.runtime.live import NOON, Gate, Running, after, row, totals
from tests.support import KVT, events, eventually


class Echo:
    def on_row(self, row, context):
        yield row


def other():
    return events(("a", 0, 0))


JUDGES = {
    "time_window": lambda t, **late: t.time_window("10ms", **late).select(st.count()),
    "sliding": lambda t, **late: t.time_window("10ms", "5ms", **late).select(st.count()),
    "session_window": lambda t, **late: t.session_window("5ms", **late).select(st.count()),
    "rolling": lambda t, **late: t.rolling("5ms", **late).select(st.count()),
    "process": lambda t, **late: t.group_by("k").process(Echo, **late),
    "join": lambda t, **late: other().join(t).time_window("10ms", **late),
    "interval_join": lambda t, **late: t.interval_join(other()).between("0s", "1s", **late),
    "asof_join": lambda t, **late: other().asof_join(t, **late),
    "after a union": lambda t, **late: other().union(t).rolling("5ms", **late).select("v"),
}
DISORDERED = ("a", 1, 100), ("a", 2, 60), ("a", 3, 101), ("a", 4, 30)

judges = pytest.mark.parametrize("query", JUDGES.values(), ids=JUDGES)


@judges
@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_on_late_gets_each_late_row_whole(query, batch_size, caplog):
    late = []
    flow = query(events(*DISORDERED), on_late=late.append).into(lambda row: None)
    stats = await st.run(flow, batch_size=batch_size)
    assert late == [{"k": "a", "v": 2, "ts": 60}, {"k": "a", "v": 4, "ts": 30}]
    assert stats.late_rows == 2
    assert caplog.messages == []


@judges
async def test_without_on_late_one_warning_gives_a_delay_that_keeps_them(query, caplog):
    stats = await query(events(*DISORDERED, delay="2ms")).into(lambda row: None)
    [warning] = caplog.messages
    assert stats.late_rows == 2
    assert warning.startswith("2 late rows")
    [delay] = re.findall(r'delay="(.*?)"', warning)
    assert delay == "71ms"
    assert (await query(events(*DISORDERED, delay=delay)).into(lambda row: None)).late_rows == 0


async def test_a_live_job_warns_of_late_rows_while_it_runs(caplog):
    inbox = st.inbox(KVT)
    async with Running(totals(inbox.table.event_time("ts"))) as run:
        for seconds in (30, 1, 2):
            await inbox.send(row(seconds))
        await run.job.flush()
        assert 'delay="29s"' in caplog.text
        await inbox.send(row(3))
    assert len(caplog.messages) == 1


async def test_on_late_may_be_a_sink():
    gate = Gate()
    gate.opened.set()
    await JUDGES["time_window"](events(*DISORDERED), on_late=gate)
    assert [item["v"] for item in gate.rows] == [2, 4]
    assert gate.closed


async def test_an_exception_in_on_late_ends_the_job_as_itself():
    table = JUDGES["time_window"](events(*DISORDERED), on_late=lambda row: 1 / 0)
    with pytest.raises(ZeroDivisionError) as caught:
        await table.collect(on_error="skip")
    assert not isinstance(caught.value, st.RowError)


async def test_a_late_row_has_only_the_users_columns():
    @st.udf
    async def echo(value):
        return value

    late = []
    await events(*DISORDERED).time_window("10ms", on_late=late.append).select(echo(col("v")).sum())
    assert [list(item) for item in late] == [["k", "v", "ts"]] * 2


async def test_results_that_wait_on_a_silent_input_are_warned_of_once(caplog):
    inbox = st.inbox(KVT)
    async with Running(totals(inbox.table.event_time("ts"))) as run:
        await inbox.send(row(1))
        await run.clock.advance("29s")
        assert caplog.messages == []
        await run.clock.advance("1s")
        [warning] = caplog.messages
        await inbox.send(row(2))
        await run.clock.advance("1h")
    assert caplog.messages == [warning]
    assert "idle=" in warning
    assert "test_reporter.py" in warning


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "query",
    [
        lambda a, b: totals(a.union(b)),
        lambda a, b: a.interval_join(b, on="k", how="left").between("0s", "1s"),
        lambda a, b: a.asof_join(b, on="k"),
    ],
    ids=["union", "interval_join", "asof_join"],
)
async def test_the_warning_names_the_silent_one_of_two_inputs(query, shared, caplog):
    talker, silent = st.inbox(KVT), st.inbox(KVT)
    a, b = talker.table.event_time("ts", delay="1s"), silent.table.event_time("ts", delay="2s")
    async with Running(query(a, b.union(b) if shared else b)) as run:
        for seconds in range(0, 50, 10):
            await talker.send(row(seconds))
            await run.clock.advance("10s")
    [warning] = caplog.messages
    assert "delay=2s" in warning


@pytest.mark.parametrize(
    ("query", "options", "rows"),
    [
        (totals, {}, []),
        (lambda table: table, {}, [row(1)]),
        (lambda table: table.distinct(within="1d"), {}, [row(1)]),
        (lambda table: totals(table, "1d"), {"idle": "1h"}, [row(1)]),
    ],
    ids=["no rows", "no window", "nothing held back", "idle"],
)
async def test_silence_that_keeps_nothing_waiting_is_not_warned_of(query, options, rows, caplog):
    inbox = st.inbox(KVT)
    async with Running(query(inbox.table.event_time("ts", **options))) as run:
        for item in rows:
            await inbox.send(item)
        for _ in range(3):
            await run.clock.advance("1m")
    assert caplog.messages == []


async def test_a_job_with_an_inbox_skips_counts_and_warns_without_flooding(caplog):
    inbox = st.inbox()
    async with Running(inbox.table.select(col("v").cast(int))) as run:
        for v in ["1", *["x"] * 100, "2"]:
            await inbox.send({"v": v})
        assert await run.results() == [(1,), (2,)]
        assert (run.job.stats().bad_rows, len(caplog.messages)) == (100, 1)
        await run.clock.advance("1m")
        await inbox.send({"v": "y"})
        await eventually(lambda: "99 more like this" in caplog.text)


AGGREGATING = {
    "running": lambda groups: groups,
    "count": lambda groups: groups.count_window(2),
    "sliding count": lambda groups: groups.count_window(3, 1),
    "tumbling": lambda groups: groups.time_window("10ms"),
    "sliding": lambda groups: groups.time_window("10ms", "5ms"),
    "lateness": lambda groups: groups.time_window("10ms", allowed_lateness="1s"),
    "session": lambda groups: groups.session_window("3ms"),
    "rolling": lambda groups: groups.rolling("5ms"),
}


@pytest.mark.parametrize("window", AGGREGATING.values(), ids=AGGREGATING)
async def test_a_skipped_row_leaves_no_trace_in_any_aggregate(window):
    def query(rows):
        v, w = col("v"), col("w")
        table = st.from_rows(iter(rows)).event_time("ts", unit="ms", delay="1s")
        return window(table.group_by("k")).select(
            "k", st.count(), v.sum(), v.collect(), v.median(), v.last(), w.sum(), w.max()
        )

    good = [{"k": "a", "v": n, "w": n, "ts": n} for n in (1, 2, 7, 8)]
    bad = [{"k": k, "v": 100, "w": "text", "ts": 5} for k in ("a", "new")]
    errors = []
    rows = await query([*good[:2], *bad, *good[2:]]).collect(on_error=errors.append)
    assert [error.row for error in errors] == bad
    assert rows == await query(good)


async def test_an_input_that_advance_keeps_moving_is_not_warned_of(caplog):
    inbox = st.inbox(KVT)
    async with Running(totals(inbox.table.event_time("ts"), "1h")) as run:
        await inbox.send(row(0))
        for seconds in range(10, 60, 10):
            await run.clock.advance("10s")
            await inbox.advance(after(seconds))
    assert caplog.messages == []


async def test_a_silent_input_that_is_ahead_is_not_blamed_although_two_flows_share_it(caplog):
    ahead, behind = st.inbox(KVT), st.inbox(KVT)
    a, b = ahead.table.event_time("ts", delay="1s"), behind.table.event_time("ts", delay="2s")
    clock = ManualClock(NOON)
    async with st.start(totals(a.union(b)).into(print), a.into(lambda row: None), clock=clock):
        await ahead.send(row(100))
        await clock.advance("30s")
    [warning] = caplog.messages
    assert "delay=2s" in warning
