"""`feed.on_commit`, `feed.request_checkpoint` and `feed.loading`."""

import asyncio
import shutil

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.connectors import Broker, Ledger, V, Webhook, crash, send
from tests.runtime.live import Remote, row, turns
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")


async def test_a_position_is_in_the_store_by_the_time_that_it_is_acknowledged(store, tmp_path):
    class Copying(Broker):
        async def acknowledge(self, position):
            shutil.copy(store, tmp_path / "copy.db")
            await super().acknowledge(position)

    broker = Copying(3)
    async with st.start(broker.table.into(Webhook()), checkpoint=store) as job:
        await job.flush()
        assert broker.acks == []
        await job.checkpoint()
        await job.checkpoint()
    assert broker.acks == [(3, True)]
    later = Webhook()
    async with st.start(
        Copying(5).table.into(later), checkpoint=shutil.move(tmp_path / "copy.db", store)
    ):
        pass
    assert later.values == [3, 4]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("ending", ["stop", "drain"])
async def test_the_last_commit_comes_while_the_source_is_connected(ending, stored, store):
    broker, sink = Broker(10**9), Webhook()
    job = st.start(broker.table.into(sink), checkpoint=store if stored else None, batch_size=4)
    await eventually(lambda: sink.rows)
    await getattr(job, ending)()
    assert broker.acks[-1] == (len(sink.rows), True)
    assert not broker.connected


async def test_a_restored_position_is_acknowledged_again(store):
    for _ in range(2):
        broker = Broker(3)
        async with st.start(broker.table.into(Webhook()), checkpoint=store):
            pass
        assert broker.acks == [(3, True)]


@pytest.mark.parametrize("make", [lambda: Webhook(answers=2), lambda: Ledger("commit")])
async def test_with_no_store_a_position_waits_until_every_sink_is_through_its_rows(make):
    broker, slow, quick = Broker(3, window=3), make(), Ledger()
    async with st.start(broker.table.into(slow), broker.table.into(quick)):
        await eventually(lambda: quick.shown == [0, 1, 2])
        await slow.stuck.wait()
        await turns()
        assert broker.acks == []
        slow.mended.set()
        await eventually(lambda: broker.acks == [(3, True)])


async def test_with_no_store_a_position_is_acknowledged_unasked():
    broker = Broker(3)
    async with st.start(broker.table.into(Webhook())):
        await eventually(lambda: broker.acks == [(3, True)])


@pytest.mark.parametrize("stored", [False, True])
async def test_a_broker_that_waits_for_acknowledgements_can_ask_for_them(stored, store):
    broker, sink = Broker(20, window=5), Webhook()
    options = {"checkpoint": store, "checkpoint_every": "1h"} if stored else {}
    async with st.start(broker.table.into(sink), **options):
        await eventually(lambda: (20, True) in broker.acks)
    assert [position for position, _ in broker.acks] == [5, 10, 15, 20]
    assert sink.values == list(range(20))


@pytest.mark.parametrize("stored", [False, True])
async def test_rows_that_fail_the_job_are_never_acknowledged(stored, store):
    broker = Broker(1, window=1)
    flow = broker.table.select(st.udf(lambda v: 1 // v)(col("v"))).into(print)
    with pytest.raises(ZeroDivisionError):
        await st.run(flow, checkpoint=store if stored else None, on_error="raise")
    assert broker.acks == []


async def test_a_source_that_a_limit_cuts_short_is_not_told(store):
    broker = Broker(10)
    assert len(await broker.table.limit(3).collect(checkpoint=store)) == 3
    assert broker.acks == []


@pytest.mark.parametrize(
    ("raised", "seen", "message"),
    [
        (OSError("no answer"), OSError, "no answer"),
        (asyncio.CancelledError(), st.Error, "on_commit"),
    ],
)
async def test_a_callback_that_fails_fails_the_job(raised, seen, message, store):
    class Failing(Broker):
        async def acknowledge(self, position):
            raise raised

    with pytest.raises(seen, match=message):
        await st.run(Failing(1, window=1).table.into(Webhook()), checkpoint=store)


async def test_a_slow_callback_holds_up_no_checkpoint_and_then_gets_the_latest_position(store):
    async def acknowledge(position):
        acks.append(position)
        await answered.wait()

    remote, acks, answered = Remote(), [], asyncio.Event()
    async with st.start(remote.table.into(Webhook()), checkpoint=store) as job:
        feed = await remote.feed()
        feed.on_commit(acknowledge)
        for position in 1, 2, 3:
            await feed.send([row(0)], position)
            await job.checkpoint()
        answered.set()
    assert acks == [1, 3]


@pytest.mark.usefixtures("short_grace")
async def test_a_callback_that_hangs_costs_no_accepted_row(store):
    class Hanging(Broker):
        async def acknowledge(self, position):
            await asyncio.Event().wait()

    out = []
    for values in [1, 2], [4]:
        inbox = st.inbox(V)
        total = inbox.table.select(col("v").sum()).into(out.append)
        job = st.start(total, Hanging(1).table.into(Webhook()), checkpoint=store)
        await job.checkpoint()
        await send(inbox, values)
        await job.stop("20ms")
    assert out[-1] == {"v_sum": 7}


async def test_offsets_changed_in_place_for_rows_that_were_not_taken_are_not_committed(store):
    class Log:
        async def run(self, feed):
            feed.on_commit(acks.append)
            offsets = feed.position or {"a": 0}
            while True:
                offsets["a"] += 1
                await feed.send([{"v": offsets["a"]}], offsets)
                await asyncio.sleep(0)

    acks, sink = [], Webhook()
    for _ in range(2):
        async with st.start(st.from_source(Log(), V).into(sink), checkpoint=store, batch_size=2):
            pass
        assert acks[-1] == {"a": len(sink.rows)}
    assert sink.values == list(range(1, len(sink.rows) + 1))


async def test_rows_that_wait_for_a_table_to_load_go_on_waiting_after_a_restart(store):
    class Names:
        async def run(self, feed):
            feed.loading = True
            if feed.position is None:
                await feed.send([{"v": 1, "name": "one"}], 1)
            await rest.wait()
            await feed.send([{"v": 2, "name": "two"}], 2)
            feed.loading = False
            await asyncio.Event().wait()

    def start():
        inbox, names = st.inbox(V), st.from_source(Names(), {"v": int, "name": str}).latest("v")
        return inbox, st.start(inbox.table.lookup(names, "v").into(out.append), checkpoint=store)

    rest, out = asyncio.Event(), []
    inbox, job = start()
    await send(inbox, [1, 2])
    await job.checkpoint()
    await crash(job)
    async with start()[1] as job:
        await job.flush()
        assert out == []
        rest.set()
        await job.flush()
        assert out == [{"v": 1, "name": "one"}, {"v": 2, "name": "two"}]
