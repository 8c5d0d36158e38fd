import asyncio
import itertools

import pytest
from aiostream import pipe, stream

import streamtable as st
from streamtable import col
from streamtable.adapters import aiostream

pytestmark = pytest.mark.usefixtures("no_leaks")


class Counting:
    """An endless source that notes when its clean-up, which awaits, has finished."""

    def __init__(self):
        self.released = False

    async def rows(self):
        try:
            for n in itertools.count():
                yield {"n": n}
        finally:
            await asyncio.sleep(0)
            self.released = True

    def stream(self):
        return stream.iterate(self.rows())


def evens(table):
    return table.where(col("n") % 2 == 0)


def numbers(count):
    return stream.range(count) | pipe.map(lambda n: {"n": n})


async def test_a_stream_is_read_anew_by_each_run():
    table = aiostream.read(numbers(3), {"n": float})
    assert await table == await table == [{"n": 0.0}, {"n": 1.0}, {"n": 2.0}]


async def test_a_table_is_run_anew_by_each_use_of_its_stream():
    rows = stream.list(aiostream.to_stream(st.from_rows([{"n": 1}, {"n": 2}])))
    assert await rows == await rows == [{"n": 1}, {"n": 2}]


async def test_a_query_is_a_step_of_a_pipeline():
    sums = aiostream.pipe(lambda table: table.count_window(2).select(col("n").sum()))
    assert await (numbers(4) | sums | pipe.map(lambda row: row["n_sum"]) | pipe.list()) == [1, 5]


async def test_a_job_that_ends_early_leaves_the_stream():
    source = Counting()
    merged = stream.merge(source.stream(), stream.never())
    assert await aiostream.read(merged).limit(2) == [{"n": 0}, {"n": 1}]
    assert source.released


async def test_a_stream_that_ends_early_ends_the_job():
    source = Counting()
    assert await aiostream.to_stream(st.from_rows(source.rows()))[2] == {"n": 2}
    assert source.released


async def test_a_failure_downstream_releases_the_whole_pipeline():
    source = Counting()
    with pytest.raises(ZeroDivisionError):
        await (source.stream() | aiostream.pipe(evens) | pipe.map(lambda row: 1 / row["n"]))
    assert source.released


async def test_cancellation_releases_the_whole_pipeline():
    source, flowing = Counting(), asyncio.Event()
    pipeline = source.stream() | aiostream.pipe(evens) | pipe.action(lambda _: flowing.set())
    task = asyncio.ensure_future(pipeline)
    await flowing.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert source.released


async def test_a_failure_upstream_comes_through_as_itself():
    with pytest.raises(KeyError, match="upstream"):
        await (numbers(2) + stream.throw(KeyError("upstream")) | aiostream.pipe(evens))


@pytest.mark.parametrize(
    "call",
    [
        lambda: aiostream.read([{"n": 1}]),
        lambda: aiostream.to_stream(numbers(1)),
        lambda: aiostream.to_stream(st.from_rows([]), batch_size=0),
        lambda: aiostream.pipe("n"),
        lambda: numbers(1) | aiostream.pipe(lambda table: table.count_window(2)),
    ],
)
async def test_wrong_arguments_are_refused_at_the_call(call):
    with pytest.raises(st.PlanError):
        call()
