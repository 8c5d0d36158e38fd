"""A sink that is slow, stuck or failing, beside other sinks and checkpoints."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from streamtable.runtime import sink_queue
from tests.runtime.connectors import SMALL, Ledger, V, Webhook, crash, read_lines, send
from tests.runtime.live import NOON, Endless, Gate, after, turns
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.mark.parametrize("stored", [False, True])
async def test_a_stuck_sink_holds_up_another_only_once_its_queue_is_full(stored, store):
    inbox, stuck, healthy = st.inbox(V), Webhook(answers=0), []
    flows = inbox.table.into(stuck), inbox.table.into(healthy.append)
    async with st.start(*flows, checkpoint=store if stored else None, batch_size=10, queue_size=2):
        for v in range(20):
            await send(inbox, [v])
            await eventually(lambda v=v: len(healthy) == v + 1)
        await send(inbox, range(20, 500))
        await turns(300)
        assert len(healthy) <= 20 + 4 * 10  # and what the queues between the stages hold
        stuck.mended.set()
    assert stuck.values == [row["v"] for row in healthy] == list(range(500))


@pytest.mark.parametrize("make", [lambda: Webhook(answers=0), lambda: Ledger("write")])
async def test_checkpoints_and_restarts_do_not_let_a_stuck_sinks_queue_grow(make, store):
    sent = []
    for _ in range(4):
        source, sink = Endless(), make()
        job = st.start(source.table.into(sink), checkpoint=store, **SMALL)
        await sink.stuck.wait()
        await turns()
        await job.checkpoint()
        at_first = source.sent
        for _ in range(3):
            await job.checkpoint()
        assert source.sent == at_first
        sent.append(at_first)
        await crash(job)
    assert sent[0] <= 20
    assert sent[1:] == [1, 1, 1]  # a send is taken before it waits


async def test_a_source_that_was_held_for_a_sink_goes_on_when_that_has_caught_up(store):
    source, sink = Endless(), Webhook(answers=0)
    async with st.start(source.table.limit(100).into(sink), checkpoint=store, **SMALL) as job:
        await job.checkpoint()
        sink.mended.set()
        await job
    assert sink.values == list(range(1, 101))


async def test_watermarks_alone_never_fill_a_queue():
    inbox, stuck, closed = st.inbox({"v": int, "ts": int}), Webhook(answers=0), []
    table = inbox.table.event_time("ts", unit="s")
    windows = table.time_window("1000s").select(col("v").sum())
    async with st.start(table.into(stuck), windows.into(closed.append), **SMALL):
        await inbox.send({"v": 7, "ts": int(NOON.timestamp())})
        for seconds in range(10, 1010, 10):
            await inbox.advance(after(seconds))
        await eventually(lambda: closed)
        stuck.mended.set()
    assert closed == [{"v_sum": 7}]


async def test_rows_that_wait_are_in_the_checkpoint_and_come_first_after_a_crash(store):
    inbox, before = st.inbox(V), Webhook(answers=3)
    job = st.start(inbox.table.into(before), checkpoint=store)
    await send(inbox, range(10))
    await before.stuck.wait()
    await job.checkpoint()
    await crash(job)
    inbox, later = st.inbox(V), Webhook()
    await send(inbox, [10])
    async with st.start(inbox.table.into(later), checkpoint=store):
        pass
    assert (before.values, later.values) == ([0, 1, 2], list(range(3, 11)))


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("call", ["write", "save", "commit"])
async def test_a_stuck_sink_with_positions_gets_each_row_once(call, live, store):
    class Numbers:
        async def run(self, feed):
            if feed.position is None:
                await feed.send([{"v": v} for v in range(5)], 5)
                await more.wait()
                await feed.send([{"v": v} for v in range(5, 10)], 10)
                await asyncio.Event().wait()

    more, ledger = asyncio.Event(), Ledger(call)
    flow = st.from_source(Numbers(), V, kind="live" if live else "finite").into(ledger)
    job = st.start(flow, checkpoint=store)
    await job.checkpoint()
    more.set()
    await job.checkpoint()
    await ledger.stuck.wait()
    await crash(job)
    ledger.mended.set()
    await st.run(flow, checkpoint=store)
    assert ledger.shown == list(range(10))


async def test_a_sink_that_sticks_after_very_many_rows_holds_up_no_checkpoint(store, monkeypatch):
    monkeypatch.setattr(sink_queue, "UNSAVED_ROWS", 10)
    inbox, ledger = st.inbox(V), Ledger()
    job = st.start(inbox.table.into(ledger), checkpoint=store, **SMALL)
    await send(inbox, range(25))
    await job.flush()
    assert (ledger.calls.count("save"), ledger.shown) == (2, [])
    ledger.stuck_in = "write"
    await send(inbox, [25])
    await job.checkpoint()
    await crash(job)
    ledger.mended.set()
    async with st.start(st.inbox(V).table.into(ledger), checkpoint=store):
        pass
    assert ledger.shown == list(range(26))


async def test_late_rows_and_changes_wait_in_the_checkpoint_while_a_view_goes_on(store, tmp_path):
    def start(late, changes):
        inbox, view = st.inbox({"v": int, "ts": int}), st.view()
        timed = inbox.table.event_time("ts", unit="s")
        windows = timed.time_window("10s", on_late=late).select(st.count())
        total = inbox.table.agg(v=col("v").sum())
        flows = windows.into(files.write(tmp_path / "out.jsonl")), total.into(changes)
        return inbox, view, st.start(*flows, total.into(view), checkpoint=store)

    inbox, view, job = start(Webhook(answers=0), Gate())
    for v, ts in (1, 100), (2, 200), (4, 5), (8, 6):
        await inbox.send({"v": v, "ts": ts})
    await job.checkpoint()
    assert view.rows() == [{"v": 15}]
    await crash(job)
    late, changes = Webhook(), Gate()
    changes.opened.set()
    inbox, view, job = start(late, changes)
    async with job:
        assert view.rows() == [{"v": 15}]
    assert late.values == [4, 8]
    assert [tuple(row.values()) for row in changes.rows] == [
        (1, "insert"), (3, "update"), (7, "update"), (15, "update"),
    ]  # fmt: skip
    assert read_lines(tmp_path / "out.jsonl") == [{"count": 1}]


async def test_rows_that_wait_for_a_sink_that_is_gone_are_not_dropped_in_silence(store):
    inbox = st.inbox(V)
    job = st.start(inbox.table.into(Gate()), inbox.table.into(print), checkpoint=store)
    await send(inbox, range(3))
    await job.checkpoint()
    await crash(job)
    with pytest.raises(st.PlanError, match="dropped: the 3 rows that wait for Gate"):
        await st.run(st.inbox(V).table.into(print), checkpoint=store)


@dataclass
class Order:
    number: int


async def test_rows_that_cannot_be_stored_make_a_checkpoint_wait_for_their_sink_only(store, caplog):
    inbox, odd, plain = st.inbox(V), Gate(), Webhook(answers=0)
    orders = inbox.table.select(order=st.udf(lambda v: Order(v))(col("v")))
    job = st.start(orders.into(odd), inbox.table.into(plain), checkpoint=store)
    await send(inbox, [1])
    durable = asyncio.create_task(job.checkpoint())
    await eventually(lambda: "cannot store the rows that wait for Gate" in caplog.text)
    assert "Order" in caplog.text
    assert not durable.done()
    odd.opened.set()
    await durable
    assert (odd.rows, plain.rows) == ([{"order": Order(1)}], [])
    await crash(job)


@pytest.mark.parametrize("sinks", [1, 2])
async def test_a_sink_may_empty_the_list_that_it_is_given(sinks):
    class Popping:
        @asynccontextmanager
        async def open(self, context):
            async def write(rows):
                rows.clear()

            yield write

    table = st.from_rows([{"v": v} for v in range(10)])
    async with asyncio.timeout(5):
        stats = await st.run(*(table.into(Popping()) for _ in range(sinks)))
    assert stats.rows_out == 10 * sinks


@pytest.mark.parametrize("call", ["write", "save", "commit"])
async def test_a_failing_sink_fails_the_job_even_while_another_is_stuck(call, store):
    class Failing(Ledger):
        async def enter(self, entered):
            if entered == call:
                raise OSError(call)

    inbox, stuck = st.inbox(V), Gate()
    flows = inbox.table.into(stuck), inbox.table.into(Failing())
    job = st.start(*flows, checkpoint=store, checkpoint_every="10ms")
    await send(inbox, [1])
    with pytest.raises(OSError, match=call):
        await job
    assert stuck.closed


async def test_a_sink_whose_own_wait_is_cancelled_fails_the_job():
    async def cancelled(row):
        raise asyncio.CancelledError

    table = st.from_rows([{"v": 1}])
    with pytest.raises(st.Error, match="into cancelled awaited was cancelled"):
        await st.run(table.into(cancelled), table.into(Webhook()))
