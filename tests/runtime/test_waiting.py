"""What entering a job, `flush` and a manual clock wait for."""

import asyncio
import contextlib
import socket
from types import SimpleNamespace

import anyio
import pytest
from aiostream import pipe, stream

import streamtable as st
from streamtable.adapters import aiostream
from streamtable.runtime import idle
from streamtable.testing import ManualClock
from tests.runtime.live import NOON, Running, row, totals, turns
from tests.support import KVT

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.fixture
def patient(monkeypatch):
    """Let only the loop's falling idle end a wait, so that a test cannot pass by giving up."""
    monkeypatch.setattr(idle, "_PATIENCE_SECONDS", float("inf"))


class Custom:
    """A source that runs a function of its feed."""

    def __init__(self, run):
        self.run = run
        self.table = st.from_source(self, KVT)


async def forever():
    await asyncio.Event().wait()


async def each(get):
    while True:
        yield await get()


async def shielded(queue):
    task = asyncio.create_task(queue.get())
    try:
        return await asyncio.wait_for(asyncio.shield(task), 60)
    finally:
        task.cancel()


def custom_source(queue):
    async def run(feed):
        while True:
            await feed.send([await queue.get()])

    return Custom(run).table


def anyio_stream(queue):
    sending, receiving = anyio.create_memory_object_stream()

    async def pump():
        while True:
            await sending.send(await queue.get())

    async def run(feed):
        with sending, receiving:
            async with asyncio.TaskGroup() as group:
                group.create_task(pump())
                async for item in receiving:
                    await feed.send([item])

    return Custom(run).table


def pipeline(queue):
    merged = stream.merge(stream.iterate(each(queue.get)), stream.never())
    return aiostream.read(merged | pipe.map(dict), KVT)


BEHIND_A_QUEUE = {
    "generator": lambda q: st.from_rows(each(q.get), KVT),
    "wait_for": lambda q: st.from_rows(each(lambda: asyncio.wait_for(q.get(), 60)), KVT),
    "task": lambda q: st.from_rows(each(lambda: asyncio.create_task(q.get())), KVT),
    "shield": lambda q: st.from_rows(each(lambda: shielded(q)), KVT),
    "source": custom_source,
    "anyio": anyio_stream,
    "aiostream": pipeline,
}


@pytest.mark.parametrize("way", BEHIND_A_QUEUE)
async def test_flush_takes_every_row_that_is_on_its_way_to_a_source(way, patient):
    queue = asyncio.Queue()
    async with Running(BEHIND_A_QUEUE[way](queue).select("v"), batch_size=4) as running:
        for count in (1, 30):
            for v in range(count):
                queue.put_nowait(row(0, v))
            assert await running.results() == [(v,) for v in range(count)]


@pytest.mark.parametrize("way", BEHIND_A_QUEUE)
async def test_rows_on_their_way_arrive_before_a_manual_clock_moves(way, patient):
    queue = asyncio.Queue()
    async with Running(totals(BEHIND_A_QUEUE[way](queue))) as running:
        for _ in range(30):
            queue.put_nowait(row(0))
        assert await running.results("10s") == [(0, 30)]


async def test_flush_takes_a_row_that_has_been_written_to_a_local_socket(patient):
    ours, theirs = socket.socketpair()
    _, writer = await asyncio.open_connection(sock=ours)
    reader, unused = await asyncio.open_connection(sock=theirs)
    lines = ({"line": line} async for line in reader)
    async with Running(st.from_rows(lines)) as running:
        await running.results()
        writer.write(b"one\n")
        assert await running.results() == [(b"one\n",)]
    for end in (writer, unused):
        end.close()
        await end.wait_closed()


async def test_flush_takes_the_rows_of_another_jobs_outbox(patient):
    inbox, outbox = st.inbox(KVT), st.outbox()
    async with (
        outbox.subscribe() as rows,
        st.start(inbox.table.into(outbox)),
        Running(st.from_rows(rows, KVT).select("v")) as running,
    ):
        await inbox.send(row(0, 7))
        assert await running.results() == [(7,)]


async def test_flushes_at_the_same_time_do_not_keep_each_other_waiting(patient):
    async with Running(st.inbox().table) as one, Running(st.inbox().table) as other:
        async with asyncio.timeout(10):
            await asyncio.gather(one.job.flush(), other.job.flush(), one.job.flush())


@pytest.mark.parametrize("sends", [True, False])
async def test_a_source_that_never_waits_starves_neither_entry_nor_flush_nor_the_clock(sends):
    async def run(feed):
        while True:
            await feed.send([row(0)] * sends)
            await asyncio.sleep(0)

    clock, flow = ManualClock(NOON), Custom(run).table.into(lambda _: None)
    async with asyncio.timeout(20), st.start(flow, clock=clock) as job:
        await job.flush()
        await clock.advance("1s")


async def test_a_busy_loop_is_given_up_on_even_if_the_clock_stands_still(monkeypatch):
    busy = asyncio.create_task(turns(10_000))
    monkeypatch.setattr(idle, "time", SimpleNamespace(perf_counter=lambda: 0.0))
    async with st.start(st.inbox().table.into(print)) as job:
        await job.flush()
    assert not busy.done()
    await busy


async def test_another_thread_may_schedule_a_callback_while_the_loops_queue_is_looked_for():
    loop = asyncio.get_running_loop()

    class Interrupted(asyncio.Handle):
        def __eq__(self, other):  # a timer's is Python code too, in which threads switch
            loop.call_soon_threadsafe(int)
            return False

    queue = idle._ready_queue(loop)
    queue.appendleft(Interrupted(int, (), loop))
    try:
        assert idle._ready_queue(loop) is queue
    finally:
        queue.popleft()


async def test_flush_works_on_a_loop_that_does_not_show_whether_it_is_idle(monkeypatch):
    monkeypatch.setattr(idle, "_ready_queue", lambda loop: None)
    queue = asyncio.Queue()
    async with Running(pipeline(queue).select("v")) as running:
        queue.put_nowait(row(0, 7))
        assert await running.results() == [(7,)]


@pytest.mark.parametrize("order", [1, -1])
async def test_a_manual_clock_follows_a_result_through_a_chain_of_jobs(order, patient):
    inboxes, rows, clock = [st.inbox() for _ in range(5)], [], ManualClock(NOON)

    @st.udf
    async def in_a_thread(value):
        return await asyncio.to_thread(int, value)

    tables = [totals(inboxes[0].table)]
    tables += [inbox.table.select(total=in_a_thread(st.col("total"))) for inbox in inboxes[1:]]
    sinks = [*(inbox.send for inbox in inboxes[1:]), rows.append]
    async with contextlib.AsyncExitStack() as stack:
        for table, sink in list(zip(tables, sinks, strict=True))[::order]:
            await stack.enter_async_context(st.start(table.into(sink), clock=clock))
        await inboxes[0].send(row(0, 7))
        await clock.advance("10s")
        assert rows == [{"total": 7}]


async def test_a_job_is_entered_once_its_sources_have_done_what_needs_no_waiting(patient):
    begun = []

    async def run(feed):
        await turns(1000)
        begun.append(True)
        await forever()

    async with st.start(Custom(run).table.into(print)):
        assert begun


async def test_a_job_in_full_flow_is_entered_long_before_its_end(patient):
    table = st.from_rows([row(0)] * 1000)
    async with st.start(table.into(lambda _: None), batch_size=10) as job:
        assert job.stats().rows_in < 200


async def test_a_job_is_not_entered_until_every_starting_block_has_been_left():
    steps = []

    async def bind(feed, seconds):
        with feed.starting():
            await asyncio.sleep(seconds)
            steps.append("bound")

    async def run(feed):
        await asyncio.gather(bind(feed, 0.01), bind(feed, 0.05))
        await forever()

    async with st.start(Custom(run).table.into(print)):
        assert steps == ["bound", "bound"]


async def test_a_source_that_fails_while_starting_lets_the_job_be_entered_and_fails_it():
    async def run(feed):
        with feed.starting():
            await asyncio.sleep(0.01)
            raise OSError("no such host")

    async with st.start(Custom(run).table.into(print)) as job:
        with pytest.raises(OSError, match="no such host"):
            await job


async def test_a_source_that_ends_while_starting_lets_the_job_be_entered():
    stack = contextlib.ExitStack()

    async def run(feed):
        stack.enter_context(feed.starting())

    with stack:
        async with asyncio.timeout(10), st.start(Custom(run).table.into(print)) as job:
            await job


async def test_giving_up_on_a_source_that_is_starting_ends_the_job():
    async def run(feed):
        with feed.starting():
            deadline.reschedule(asyncio.get_running_loop().time() + 0.01)
            await forever()

    job = st.start(Custom(run).table.into(print))
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline, job:
            pytest.fail("The job was entered.")
    assert job.done
