"""What a `stop` that runs out of time leaves for the next run."""

import asyncio

import pytest

import streamtable as st
from streamtable import col
from streamtable.runtime import sink_queue
from tests.runtime.connectors import SMALL, Broker, Ledger, V, Webhook, send
from tests.runtime.live import Gate
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


async def delivered_by_next_run(store, sink=None, query=lambda table: table):
    sink = sink or Webhook()
    async with st.start(query(st.inbox(V).table).into(sink), checkpoint=store):
        pass
    return sink.values


async def test_rows_in_every_queue_go_to_the_next_run(store, caplog):
    inbox, sink = st.inbox(V), Webhook(answers=3)
    job = st.start(inbox.table.into(sink), checkpoint=store, **SMALL)
    await send(inbox, range(100))
    await sink.stuck.wait()
    await job.stop("0s")
    assert "after a checkpoint" in caplog.text
    assert sink.values + await delivered_by_next_run(store) == list(range(100))


async def test_rows_are_kept_though_the_job_had_yet_to_begin(store):
    inbox, sink = st.inbox(V), Webhook(answers=0)
    job = st.start(inbox.table.into(sink), checkpoint=store)
    await send(inbox, range(3))
    await job.stop("0s")
    assert await delivered_by_next_run(store) == [0, 1, 2]


async def test_more_results_than_a_queue_may_take_are_kept_too(store, monkeypatch):
    def many(table):
        return table.flat_map(lambda row: [{"v": v} for v in range(row["v"])])

    monkeypatch.setattr(sink_queue, "SPARE_ROWS", 10)
    inbox, sink = st.inbox(V), Webhook(answers=0)
    job = st.start(many(inbox.table).into(sink), checkpoint=store, **SMALL)
    await send(inbox, [50])
    await job.stop("10ms")
    assert await delivered_by_next_run(store, query=many) == list(range(50))


@pytest.mark.usefixtures("short_grace")
@pytest.mark.parametrize("call", ["write", "save", "commit"])
async def test_a_sink_with_positions_gets_each_row_once_wherever_it_was_stuck(call, store):
    inbox, ledger = st.inbox(V), Ledger(call)
    job = st.start(inbox.table.into(ledger), checkpoint=store)
    await send(inbox, range(5))
    stopping = asyncio.create_task(job.stop("50ms"))
    await ledger.stuck.wait()
    await stopping
    ledger.mended.set()
    await delivered_by_next_run(store, ledger)
    assert ledger.shown == list(range(5))


async def test_a_sink_that_fails_as_it_is_cancelled_does_not_cost_the_checkpoint(store):
    class Touchy(Webhook):
        async def __call__(self, row):
            try:
                await super().__call__(row)
            except asyncio.CancelledError:
                raise OSError("the request was cut off") from None

    inbox, sink = st.inbox(V), Touchy(answers=0)
    job = st.start(inbox.table.into(sink), checkpoint=store)
    await send(inbox, range(3))
    await sink.stuck.wait()
    with pytest.raises(OSError, match="cut off"):
        await job.stop("0s")
    assert await delivered_by_next_run(store, Touchy()) == [0, 1, 2]


async def test_a_source_that_is_slow_to_close_does_not_cost_the_checkpoint(store):
    class Lingering:
        async def run(self, feed):
            try:
                await feed.send([{"v": 1}])
                await asyncio.Event().wait()
            finally:
                await closed.wait()

    closed, out = asyncio.Event(), []
    flow = st.from_source(Lingering(), V).select(col("v").sum()).into(out.append)
    job = await st.start(flow, checkpoint=store).__aenter__()
    stopping = asyncio.create_task(job.stop("0s"))
    await eventually(lambda: job.stats().checkpoint_age is not None, seconds=2)
    closed.set()
    await stopping
    async with st.start(flow, checkpoint=store):
        pass
    assert out == [{"v_sum": 1}, {"v_sum": 2}]


async def test_a_source_hears_of_the_last_checkpoint_while_it_is_connected(store):
    broker, sink = Broker(5), Webhook(answers=0)
    job = await st.start(broker.table.into(sink), checkpoint=store).__aenter__()
    await job.stop("0s")
    assert broker.acks == [(5, True)]


async def test_the_results_of_a_finished_input_go_to_the_next_run(store, caplog):
    table, first, second = st.from_rows([{"v": v} for v in range(5)]), Webhook(answers=2), Webhook()
    job = st.start(table.into(first), checkpoint=store)
    await first.stuck.wait()
    await job.stop("0s")
    await st.run(table.into(second), checkpoint=store)
    assert (first.values, second.values) == ([0, 1], [2, 3, 4])
    assert "nothing to add" not in caplog.text


@pytest.mark.parametrize("stored", [False, True])
async def test_a_failure_that_waits_behind_a_stuck_sink_is_shown_and_raised(stored, store):
    class Breaking:
        async def run(self, feed):
            await feed.send([{"v": 1}])
            raise OSError("the feed broke")

    table = st.from_source(Breaking(), V)
    flows = table.into(Gate()), table.into(Gate())
    job = st.start(*flows, checkpoint=store if stored else None)
    await eventually(lambda: job.stats().problems)
    assert job.stats().problems == [
        "The job has failed, and waits for its sinks: OSError: the feed broke"
    ]
    with pytest.raises(OSError, match="the feed broke"):
        await job.stop("0s")


async def test_with_no_store_the_warning_says_that_rows_were_under_way(caplog):
    inbox, sink = st.inbox(V), Gate()
    job = st.start(inbox.table.into(sink))
    await send(inbox, [1])
    await sink.reached.wait()
    await job.stop("0s")
    assert "cancelled with rows under way" in caplog.text
