"""Rows that pass without a change of task get the same treatment as those that wait in queues."""

import asyncio
import decimal
from decimal import Decimal

import pytest

import streamtable as st
from streamtable import col
from streamtable.operators.base import Operator
from tests.runtime.live import Running, after, row, turns
from tests.support import KVT

pytestmark = pytest.mark.usefixtures("no_leaks")

v = col("v")


@pytest.fixture
def tasks_of_steps(monkeypatch):
    """The task in which each batch of rows enters a step."""
    tasks, take = [], Operator.take

    def noting(self, side, batch):
        tasks.append(asyncio.current_task())
        return take(self, side, batch)

    monkeypatch.setattr(Operator, "take", noting)
    return tasks


class Blocks:
    """A finite source of whole batches of ones, which awaits nothing but its sends."""

    def __init__(self, count):
        self.count, self.sent, self.task = count, 0, None
        self.table = st.from_source(self, KVT, kind="finite")

    async def run(self, feed):
        self.task = asyncio.current_task()
        while self.sent < self.count:
            await feed.send([row(self.sent)] * feed.batch_size)
            self.sent += 1


async def test_the_first_step_of_a_finite_source_runs_in_the_sources_task(tasks_of_steps):
    source = Blocks(20)
    totals = await source.table.select(v.sum()).collect("tuples", batch_size=8)
    assert totals == [(n + 1,) for n in range(20 * 8)]
    assert tasks_of_steps.count(source.task) > 10


async def test_a_last_step_that_is_read_by_async_for_runs_in_the_sources_task(tasks_of_steps):
    source = Blocks(20)
    doubled = source.table.where(v > 0).select(v * 2)
    assert [r async for r in doubled.stream("tuples", batch_size=8)] == [(2,)] * (20 * 8)
    assert tasks_of_steps.count(source.task) > 10


async def test_a_last_step_gives_a_slow_reader_each_row_once_and_then_the_error():
    table = st.from_rows([{"v": str(n)} for n in [*range(200), "many", 7]]).select(v.cast(int))
    results = []

    async def read_slowly():
        async for result in table.stream(batch_size=8):
            results.append(result["v"])
            await turns(3)

    with pytest.raises(st.RowError, match="many"):
        await read_slowly()
    assert results == list(range(200))


@pytest.mark.parametrize("then", [lambda n: n.sum(), lambda n: n], ids=["first", "last"])
async def test_a_users_function_never_runs_in_the_sources_task(then):
    source, tasks = Blocks(20), set()
    noted = st.udf(lambda n: tasks.add(asyncio.current_task()) or n)
    table = source.table.select(then(noted(v)))
    assert len([r async for r in table.stream(batch_size=8)]) == 20 * 8
    assert source.task not in tasks


async def test_a_finite_source_with_no_result_for_long_lets_other_tasks_run(monkeypatch):
    monkeypatch.setattr("streamtable.runtime.tasks.TURN_SECONDS", 0)
    source = Blocks(1000)
    job = st.start(source.table.event_time("ts").time_window("1000d").select(v.sum()).into(print))
    await turns(20)
    assert 0 < source.sent <= 20
    await job.stop()


async def test_a_sources_own_precision_of_decimals_rounds_no_result():
    def rows():
        with decimal.localcontext(prec=2):
            for _ in range(100):
                yield {"v": Decimal(1)}

    table = st.from_rows(rows(), {"v": Decimal}).select((v / 8).max(), (v / 16).min())
    expected = Decimal("0.125"), Decimal("0.0625")
    assert await table.collect("tuples", batch_size=8) == [expected] * 100


async def test_a_step_that_fails_in_its_sources_turn_fails_the_job_and_not_the_send(monkeypatch):
    class Careless(Blocks):
        async def run(self, feed):
            try:
                await super().run(feed)
            except ZeroDivisionError:
                return

    def failing(self, side, batch):
        1 / (source.sent - 10)
        return take(self, side, batch)

    source, take, results = Careless(20), Operator.take, []
    monkeypatch.setattr(Operator, "take", failing)
    with pytest.raises(ZeroDivisionError):
        await st.run(source.table.select(total=v.sum()).into(results.append), batch_size=8)
    assert results == [{"total": n + 1} for n in range(10 * 8)]


async def test_a_limit_ends_a_finite_source_whose_rows_it_takes_at_once():
    source = Blocks(1000)
    assert len(await source.table.limit(80).collect(batch_size=8)) == 80
    assert source.sent < 20


async def test_a_list_comes_in_batches_of_the_size_that_is_asked_for():
    table = st.from_rows([{"v": n} for n in range(5000)])
    assert [len(batch) async for batch in table.batches(batch_size=2000)] == [2000, 2000, 1000]


async def test_a_generator_that_never_waits_is_held_by_a_slow_reader():
    made = 0

    async def rows():
        nonlocal made
        while True:
            made += 1
            yield {"v": made}

    async with st.from_rows(rows()).stream(batch_size=8, queue_size=2) as results:
        assert await anext(results) == {"v": 1}
        await turns(500)
        assert made < 200
        assert [(await anext(results))["v"] for _ in range(500)] == list(range(2, 502))


async def test_a_row_sent_after_a_watermark_stays_behind_it():
    inbox = st.inbox(KVT)
    windows = inbox.table.event_time("ts", delay="1h").time_window("10s").select(v.sum())
    async with Running(windows) as run:
        await run.results()
        for _ in range(5):
            await inbox.send(row(1))
        await inbox.advance(after(10))
        await inbox.send(row(2))
        assert await run.results() == [(5,)]
