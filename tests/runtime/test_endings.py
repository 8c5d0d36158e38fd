"""However a run ends, nothing stays open and the caller sees the original exception."""

import asyncio
import signal
import sys
from contextlib import asynccontextmanager

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.live import Endless, Gate, row, turns
from tests.support import KVT, other_tasks_end

pytestmark = pytest.mark.usefixtures("no_leaks")


class OwnError(Exception):
    pass


@st.udf
async def echo(value):
    await asyncio.sleep(0)
    return value


def timed(table):
    return table.event_time("ts")


QUERIES = {
    "plain": lambda t: t,
    "window": lambda t: timed(t).time_window("2s").select(v=col("v").max()),
    "self-join": lambda t: timed(t).interval_join(timed(t), on="k", how="full").between("0s", "1s"),
    "union": lambda t: t.union(t.where(col("v") > 3)),
    "async call": lambda t: t.select(v=echo(col("v"))),
}


@pytest.fixture
def source():
    return Endless()


@pytest.fixture(params=QUERIES)
def table(request, source):
    return QUERIES[request.param](source.table)


async def test_break_releases_everything_soon_after(table, source):
    async for _ in table:
        break
    await other_tasks_end()
    assert source.released


async def test_an_exception_in_the_loop_body_releases_everything_soon_after(table, source):
    async def read():
        async for _ in table:
            raise OwnError

    with pytest.raises(OwnError) as caught:
        await read()
    await other_tasks_end()
    assert source.released
    assert caught.value.__context__ is None


async def test_a_stream_has_released_everything_when_its_block_is_left(table, source):
    async with table.stream() as rows:
        await anext(rows)
    assert source.released
    assert [item async for item in rows] == []


async def test_an_exception_leaves_a_streams_block_as_itself(table, source):
    async def read():
        async with table.stream() as rows:
            await anext(rows)
            raise OwnError

    with pytest.raises(OwnError):
        await read()
    assert source.released


async def test_a_stream_may_be_left_before_its_first_row(table):
    async with table.stream() as rows:
        pass
    assert rows.stats().rows_out == 0


@pytest.mark.parametrize("on_error", ["raise", "skip"])
async def test_a_sinks_exception_ends_the_job_as_itself(table, source, on_error):
    error = OwnError()

    def sink(row):
        raise error

    with pytest.raises(OwnError) as caught:
        await st.run(table.into(sink), on_error=on_error)
    assert caught.value is error
    assert source.released


@pytest.mark.parametrize("awaited", [False, True])
async def test_a_user_functions_exception_is_both_itself_and_a_row_error(table, source, awaited):
    error = OwnError("no")

    def fail(value):
        raise error

    async def fail_later(value):
        fail(value)

    with pytest.raises(OwnError) as caught:
        await table.select(st.udf(fail_later if awaited else fail)(col("v")))
    assert isinstance(caught.value, st.RowError)
    assert caught.value.cause is error
    assert source.released


async def collect(table):
    await table


async def iterate(table):
    async for _ in table:
        pass


async def iterate_in_block(table):
    async with table.stream() as rows:
        await iterate(rows)


async def wait_for_job(table):
    async with st.start(table.into(lambda row: None)) as job:
        await job


@pytest.mark.parametrize("read", [collect, iterate, iterate_in_block, wait_for_job])
async def test_a_timeout_interrupts_a_source_that_never_waits(source, read):
    @st.udf
    def expire(value):
        if value == 5:
            deadline.reschedule(0)
        return value

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            await read(source.table.select(expire(col("v"))))
    if read is iterate:
        await other_tasks_end()
    assert source.released


async def test_a_reader_that_is_cancelled_while_it_waits_loses_no_row():
    inbox, seen = st.inbox(KVT), []
    async with inbox.table.stream() as rows:
        for v in range(30):
            waiting = asyncio.ensure_future(anext(rows))
            await inbox.send(row(0, v))
            await turns(v % 10)
            waiting.cancel()
            await asyncio.wait([waiting])
            seen.append(await anext(rows) if waiting.cancelled() else waiting.result())
    assert [item["v"] for item in seen] == list(range(30))


async def test_a_sources_exception_comes_after_the_rows_before_it():
    async def rows():
        yield row(0)
        raise OwnError

    results = aiter(st.from_rows(rows()))
    assert await anext(results) == row(0)
    with pytest.raises(OwnError):
        await anext(results)


async def test_one_flows_failure_ends_the_others_even_if_they_are_stuck(source):
    gate = Gate()

    async def fail(row):
        await gate.reached.wait()
        raise OwnError

    with pytest.raises(OwnError):
        await st.run(source.table.into(gate), st.from_rows([row(0)]).into(fail))
    assert gate.closed
    assert source.released


async def test_two_failures_at_once_are_not_raised_as_a_group():
    def fail(row):
        raise OwnError

    table = st.from_rows([row(0)])
    with pytest.raises(OwnError):
        await st.run(table.into(fail), table.into(lambda row: fail(row)))


async def test_limit_ends_a_source_that_has_no_end(table, source):
    assert len(await table.limit(3)) == 3
    assert source.released


async def test_a_program_that_ends_straight_after_break_still_lets_its_source_clean_up():
    released = []

    async def rows():
        try:
            yield row(0)
            await asyncio.Event().wait()
        finally:
            await turns()
            released.append(True)

    async def main():
        async for _ in st.from_rows(rows()):
            break

    for _ in range(20):  # asyncio.run cancels the tasks that are left in no fixed order
        await asyncio.to_thread(asyncio.run, main())
    assert len(released) == 20


SCRIPT = """
import asyncio, streamtable as st

async def rows():
    try:
        yield {{"v": 1}}
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0.01)
        print("released", flush=True)

def show(row):
    print("ready", flush=True)

table = st.from_rows(rows())

async def iterate():
    async for row in table:
        show(row)

async def in_block():
    async with table.stream() as results:
        async for row in results:
            show(row)

async def in_background():
    async with st.start(table.into(show)) as job:
        await job

try:
    {run}
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C is not a signal there")
@pytest.mark.parametrize(
    "run",
    [
        "st.run_sync(table.into(show))",
        "st.run_sync(iterate())",
        "asyncio.run(iterate())",
        "asyncio.run(in_block())",
        "asyncio.run(in_background())",
    ],
)
async def test_ctrl_c_releases_everything_and_reaches_the_caller(run):
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-X", "dev", "-c", SCRIPT.format(run=run), stdout=pipe, stderr=pipe
    )
    try:
        async with asyncio.timeout(60):
            assert await child.stdout.readline() == b"ready\n"
            child.send_signal(signal.SIGINT)
            printed, complaints = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.communicate()
    assert printed.split() == [b"released", b"interrupted"]
    # Development mode also reports slow callbacks, which a loaded machine has.
    assert [line for line in complaints.splitlines() if not line.startswith(b"Executing")] == []


async def _in_block(flow):
    async with st.start(flow):
        await asyncio.Event().wait()


@pytest.mark.parametrize("run", [st.run, _in_block])
async def test_a_run_that_is_cancelled_again_ends_only_once_its_sinks_are_closed(run):
    opened, closing, may_close = asyncio.Event(), asyncio.Event(), asyncio.Event()

    class SlowToClose:
        @asynccontextmanager
        async def open(self, context):
            try:
                opened.set()
                yield asyncio.Queue().put
            finally:
                closing.set()
                await may_close.wait()

    task = asyncio.create_task(run(st.inbox().table.into(SlowToClose())))
    for event in opened, closing:
        await event.wait()
        task.cancel()
    await turns()
    ended_early = task.done()
    may_close.set()
    await asyncio.wait([task])
    assert (ended_early, task.cancelled()) == (False, True)
