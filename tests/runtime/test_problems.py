"""`job.stats().problems`, `checkpoint_age` and `watermark_lag`, as a health check reads them."""

import asyncio
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from websockets.asyncio.server import serve

import streamtable as st
from streamtable import col
from streamtable.adapters import sockets, sse, websocket
from streamtable.testing import ManualClock
from tests.adapters.event_server import STREAM
from tests.runtime.connectors import Broker, Ledger, V, Webhook, send
from tests.runtime.live import NOON, row, totals
from tests.support import KVT, eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

QUICK = ("1ms", "5ms")


def jump(clock, seconds):
    """Move a clock without waiting for its jobs, as `advance` would."""
    clock._now += seconds * 10**9


@asynccontextmanager
async def server(kind, port=0):
    """Give the port of a server whose clients get one row, and are cut off at the end."""
    writers = []

    async def talk(connection):
        await connection.send('{"v": 1}')
        await connection.wait_closed()

    async def write(reader, writer):
        writers.append(writer)
        if kind == "sse":
            await reader.readuntil(b"\r\n\r\n")
        writer.write(STREAM + b'data: {"v": 1}\n\n' if kind == "sse" else b'{"v": 1}\n')

    starting = serve if kind == "websocket" else asyncio.start_server
    async with await starting(talk if kind == "websocket" else write, "127.0.0.1", port) as it:
        yield it.sockets[0].getsockname()[1]
        for writer in writers:
            writer.close()


READERS = {
    "websocket": lambda port: websocket.read(f"ws://127.0.0.1:{port}", backoff=QUICK),
    "socket": lambda port: sockets.read(f"tcp://127.0.0.1:{port}", reconnect=True),
    "sse": lambda port: sse.read(f"http://127.0.0.1:{port}", backoff=QUICK),
}


@pytest.mark.parametrize("kind", READERS)
async def test_a_source_is_a_problem_while_it_is_disconnected(kind):
    rows = []
    async with server(kind) as port:
        job = st.start(READERS[kind](port).into(rows.append))
        await eventually(lambda: rows)
        assert job.stats().problems == []
    await eventually(lambda: job.stats().problems)
    [problem] = job.stats().problems
    assert f"127.0.0.1:{port}" in problem
    assert problem.endswith("is not connected.")
    async with server(kind, port), job:
        await eventually(lambda: len(rows) == 2)
        assert job.stats().problems == []
    assert job.stats().problems == []


async def test_results_are_a_problem_while_they_are_stuck_behind_a_watermark():
    clock, inbox = ManualClock(NOON), st.inbox(KVT)
    flow = totals(inbox.table.event_time("ts", unit="ms", delay="2s")).into(Webhook())
    async with st.start(flow, clock=clock) as job:
        assert job.stats().stages[1].watermark_lag is None
        await inbox.send(row(0))
        await clock.advance("29s")
        assert job.stats().problems == []
        await clock.advance("1s")
        [problem] = job.stats().problems
        assert problem.startswith("Results have waited 30s")
        assert job.stats().stages[1].watermark_lag.total_seconds() == pytest.approx(32)
        await inbox.send(row(30))
        await job.flush()
        assert job.stats().problems == []
        assert job.stats().stages[1].watermark_lag.total_seconds() == pytest.approx(2)


async def test_a_checkpoint_is_overdue_after_three_intervals_until_there_is_one(store):
    async def slow(v):
        await answered.wait()

    clock, inbox, answered = ManualClock(NOON), st.inbox(V), asyncio.Event()
    flow = inbox.table.select(st.udf(slow)(col("v"))).into(Webhook())
    async with st.start(flow, checkpoint=store, checkpoint_every="5s", clock=clock) as job:
        await send(inbox, [1])
        durable = asyncio.create_task(job.checkpoint())
        jump(clock, 15)
        assert job.stats().problems == []
        jump(clock, 1)
        [problem] = job.stats().problems
        assert problem.startswith("A checkpoint is overdue: there has been none for 16s")
        answered.set()
        await durable
        assert job.stats().problems == []


async def test_the_age_of_a_checkpoint_goes_by_the_clock_also_across_a_restart(store):
    clock, flow = ManualClock(NOON), st.inbox(V).table.into(print)
    async with st.start(flow, checkpoint=store, clock=clock) as job:
        assert job.stats().checkpoint_age is None
        for _ in range(5):
            await clock.advance("10s")
        await clock.advance("3s")
        assert (job.stats().checkpoint_age, job.stats().problems) == (timedelta(seconds=3), [])
    await clock.advance("1h")
    async with st.start(flow, checkpoint=store, clock=clock) as job:
        assert (job.stats().checkpoint_age, job.stats().problems) == (timedelta(hours=1), [])


@pytest.mark.parametrize("call", ["write", "save", "commit"])
async def test_a_sinks_call_is_a_problem_while_it_is_stuck(call, store):
    clock, inbox, ledger = ManualClock(NOON), st.inbox(V), Ledger(call)
    flow = inbox.table.into(ledger)
    async with st.start(flow, checkpoint=store, checkpoint_every="1h", clock=clock) as job:
        await send(inbox, [1])
        await job.checkpoint()
        await ledger.stuck.wait()
        jump(clock, 30)
        assert job.stats().problems == []
        jump(clock, 1)
        assert job.stats().problems == [f"A {call} to Ledger has taken more than 30s."]
        ledger.mended.set()
        await job.flush()
        assert job.stats().problems == []


async def test_a_function_that_gets_on_with_a_long_batch_is_not_stuck():
    async def webhook(row):
        jump(clock, row["v"])
        seen.append(len(job.stats().problems))

    clock, seen = ManualClock(NOON), []
    job = st.start(st.from_rows([{"v": v} for v in (20, 20, 31, 20)]).into(webhook), clock=clock)
    await job
    assert seen == [0, 0, 1, 0]


async def test_a_sources_callback_is_a_problem_while_it_is_stuck():
    class Hanging(Broker):
        async def acknowledge(self, position):
            await answer({})

    clock, answer = ManualClock(NOON), Webhook(answers=0)
    async with st.start(
        Hanging(1, window=1).table.named("orders").into(Webhook()), clock=clock
    ) as job:
        await answer.stuck.wait()
        jump(clock, 31)
        assert job.stats().problems == ["A commit to the source orders has taken more than 30s."]
        answer.mended.set()
        await job.flush()
        assert job.stats().problems == []


async def test_a_job_that_has_failed_says_so_without_secrets():
    def post(row):
        raise OSError("https://example.com/hook?token=abc is down")

    job = st.start(st.from_rows([{"v": 1}]).into(post))
    with pytest.raises(OSError, match="is down"):
        await job
    assert job.stats().problems == [
        "The job has failed: OSError: https://example.com/hook?*** is down"
    ]


async def test_stats_keep_the_first_bad_row_without_its_secrets():
    inbox = st.inbox()
    async with st.start(inbox.table.select(col("v").cast(int)).into([].append)) as job:
        assert job.stats().first_bad_row is None
        for value in ("1", "wss://feed.example/?key=hunter2", "second"):
            await inbox.send({"v": value})
        await job.flush()
        said = job.stats().first_bad_row
        assert ("feed.example" in said, "hunter2" in said, "second" in said) == (True, False, False)


async def test_stats_name_a_column_of_an_open_table_until_a_row_has_it():
    inbox = st.inbox()
    async with st.start(inbox.table.select("prise").into([].append)) as job:
        assert job.stats().absent_columns == ()
        await inbox.send({"price": 1})
        await job.flush()
        [said] = job.stats().absent_columns
        assert "no column 'prise'. Did you mean 'price'?" in said
        await inbox.send({"prise": 1})
        await job.flush()
        assert job.stats().absent_columns == ()
