"""A background job: flush, stop, drain and stats."""

import asyncio

import pytest

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock
from tests.runtime.live import NOON, Endless, Gate, Running, after, row, totals, turns
from tests.support import KVT, eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.fixture
def inbox():
    return st.inbox(KVT)


async def test_flush_waits_until_every_accepted_row_has_reached_the_sink(inbox):
    gate = Gate()
    async with st.start(inbox.table.into(gate), batch_size=2, queue_size=1) as job:
        for v in range(20):
            await inbox.send(row(0, v))
        flushing = asyncio.ensure_future(job.flush())
        await turns()
        assert not flushing.done()
        gate.opened.set()
        await flushing
        assert [item["v"] for item in gate.rows] == list(range(20))


async def test_flush_returns_although_a_source_never_pauses():
    source, rows = Endless(), []
    async with st.start(source.table.into(rows.append), batch_size=8) as job:
        await eventually(lambda: source.sent)
        accepted = source.sent
        await job.flush()
        assert len(rows) >= accepted
        await eventually(lambda: len(rows) > accepted + 100)


async def test_flush_returns_although_a_sink_sends_to_the_jobs_own_inbox(inbox):
    seen = []

    async def retry(item):
        seen.append(item["v"])
        await turns()
        if item["v"]:
            await inbox.send(row(0, item["v"] - 1))

    job = st.start(inbox.table.into(retry))
    try:
        await inbox.send(row(0, 2))
        async with asyncio.timeout(3):
            while len(seen) < 3:
                await job.flush()
    finally:
        await job.stop(timeout="1s")
    assert seen == [2, 1, 0]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_manual_clock_flushes_one_job_into_another(inbox, order):
    between, rows, clock = st.inbox(), [], ManualClock(NOON)

    @st.udf
    async def slowly(value):
        await turns()
        return value

    flows = [
        totals(inbox.table).into(between.send),
        between.table.select(slowly(col("total"))).into(rows.append),
    ]
    first, second = (st.start(flow, clock=clock) for flow in flows[::order])
    async with first, second:
        await inbox.send(row(0))
        await clock.advance("10s")
        assert rows == [{"total": 1}]


async def test_stop_finishes_accepted_rows_and_fires_nothing_early(inbox):
    rows = []
    job = st.start(totals(inbox.table.event_time("ts")).into(rows.append))
    for seconds in (1, 2, 11):
        await inbox.send(row(seconds))
    await job.stop()
    assert rows == [{"start": 0, "total": 2}]
    assert job.done
    assert (await job).rows_in == 3


async def test_stop_pads_no_row_of_an_outer_join(inbox):
    left, right = inbox.table.event_time("ts"), st.from_rows([], KVT).event_time("ts")
    other = st.inbox(KVT).table.event_time("ts").union(right)
    rows = []
    async with st.start(
        left.interval_join(other, how="left").between("0s", "1s").into(rows.append)
    ):
        await inbox.send(row(1))
    assert rows == []


async def test_stop_after_close_still_closes_every_window(inbox):
    rows = []
    async with st.start(totals(inbox.table.event_time("ts")).into(rows.append)):
        await inbox.send(row(1))
        inbox.close()
    assert rows == [{"start": 0, "total": 1}]


async def test_stop_gives_up_on_a_stuck_sink_with_a_warning(inbox, caplog):
    gate = Gate()
    job = st.start(inbox.table.into(gate))
    await inbox.send(row(0))
    await gate.reached.wait()
    await job.stop(timeout="10ms")
    assert gate.closed
    assert "did not stop within 10ms" in caplog.text
    assert "the sink" in caplog.text


async def test_stop_finishes_the_rows_that_alignment_was_holding_back():
    def side(step):
        return st.from_rows((row(n * step) for n in range(10**9)), KVT).event_time("ts")

    rows = []
    job = st.start(side(1).union(side(1000)).into(rows.append), batch_size=4)
    await eventually(lambda: len(rows) > 20)
    await job.stop()
    assert len(rows) == job.stats().rows_in


async def test_drain_closes_every_window(inbox):
    rows = []
    job = st.start(totals(inbox.table.event_time("ts")).into(rows.append))
    await inbox.send(row(1))
    await inbox.send(row(11))
    await job.drain()
    assert rows == [{"start": 0, "total": 1}, {"start": 10, "total": 1}]


async def test_drain_ends_a_source_that_has_no_end():
    source, rows = Endless(), []
    counted = source.table.event_time("ts").time_window("1000d").select(st.count())
    job = st.start(counted.into(rows.append))
    await eventually(lambda: source.sent)
    await job.drain()
    assert sum(item["count"] for item in rows) == source.sent
    assert source.released


async def test_an_ended_job_can_be_flushed_stopped_and_drained_again():
    job = st.start(st.from_rows([row(0)]).into(lambda row: None))
    for step in (job.drain, job.flush, job.stop, job.drain):
        await step()
        assert job.done


async def test_cancelling_a_wait_leaves_the_job_running(inbox):
    async with Running(inbox.table.select("v")) as run:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run.job, 0)
        await inbox.send(row(0, 7))
        assert await run.results() == [(7,)]


@pytest.mark.parametrize("wait", [lambda job: job, st.Job.flush, st.Job.stop, st.Job.drain])
async def test_a_background_failure_is_logged_at_once_and_raised_to_whoever_waits(
    inbox, caplog, wait
):
    job = st.start(inbox.table.into(lambda row: 1 / 0))
    await inbox.send(row(0))
    await eventually(lambda: "ZeroDivisionError" in caplog.text)
    with pytest.raises(ZeroDivisionError):
        await wait(job)


async def test_a_source_that_two_flows_use_is_read_once():
    table, odd, even = st.from_rows({"v": v} for v in range(5)), [], []
    stats = await st.run(
        table.where(col("v") % 2 == 1).into(odd.append),
        table.where(col("v") % 2 == 0).into(even.append),
    )
    assert (len(odd), len(even), stats.rows_in, stats.rows_out) == (2, 3, 5, 5)


async def test_stats_count_rows_and_say_what_a_window_waits_for(inbox):
    windows = inbox.table.event_time("ts").group_by("k").time_window("10s").select(st.count())
    async with Running(windows) as run:
        for item in (row(1), row(11), row(12, k="b"), row(2), {"k": "no time"}):
            await inbox.send(item)
        await run.clock.advance("7s")
        stats = run.job.stats()
    assert (stats.rows_in, stats.rows_out, stats.late_rows, stats.bad_rows) == (5, 1, 1, 1)
    _, window, _ = stats.stages
    assert (window.rows_in, window.rows_out, window.queue_depth) == (5, 1, 0)
    assert (window.watermark, window.state_size) == (after(12), 2)
    assert window.waiting_for == (
        "the watermark from stage 1 to reach 2024-05-01 12:00:20.000 "
        "(silent for 7s; idle= would move it on)"
    )
    summary, heading, *lines = str(stats).splitlines()
    assert summary == "5 rows in, 1 out, 1 late, 1 bad"
    assert lines[1][heading.index("waiting for") :] == window.waiting_for


@pytest.mark.parametrize("silent", [0, 1])
@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: a.interval_join(b, on="k", how="full").between("0s", "1s"),
        lambda a, b: a.join(b, on="k").time_window("1s"),
    ],
    ids=["interval", "window"],
)
async def test_stats_name_the_input_that_holds_a_join_up(join, silent):
    inboxes = st.inbox(KVT), st.inbox(KVT)
    async with Running(join(*(inbox.table.event_time("ts") for inbox in inboxes))) as run:
        await inboxes[1 - silent].send(row(1))
        await run.job.flush()
        assert f"from stage {silent + 1} " in run.job.stats().stages[2].waiting_for


async def test_stats_name_the_input_that_holds_a_union_up():
    talker, silent = st.inbox(KVT), st.inbox(KVT)
    both = talker.table.event_time("ts").union(silent.table.event_time("ts"))
    async with Running(totals(both)) as run:
        await talker.send(row(1))
        await talker.send(row(20))
        await run.clock.advance("7s")
        assert "from stage 2 (silent for 7s" in run.job.stats().stages[2].waiting_for


async def test_stats_show_a_full_queue_behind_a_slow_sink():
    gate = Gate()
    async with st.start(Endless().table.into(gate), batch_size=4, queue_size=3) as job:
        await eventually(lambda: "catch up" in job.stats().stages[0].waiting_for)
        await gate.reached.wait()
        await turns()
        source, sink = job.stats().stages
        gate.opened.set()
    assert source.waiting_for == "stage 2 to catch up"
    assert (sink.queue_depth, sink.waiting_for) == (3, "the sink")


class Echo:
    def on_row(self, row, context):
        return row


@pytest.mark.parametrize(
    "query",
    [
        lambda table: table.group_by("k").process(Echo),
        lambda table: table.rolling("1s").select("v"),
        lambda table: table.asof_join(table, on="k"),
    ],
    ids=["process", "rolling", "asof_join"],
)
async def test_stop_finishes_the_rows_that_wait_for_their_instant_of_arrival_to_pass(inbox, query):
    rows = []
    async with st.start(query(inbox.table).into(rows.append)):
        await inbox.send(row(0, 7))
    assert [item["v"] for item in rows] == [7]
