"""`await job.checkpoint()`."""

import asyncio
import shutil

import pytest

import streamtable as st
from streamtable import col
from tests.runtime.connectors import V, crash, send

pytestmark = pytest.mark.usefixtures("no_leaks")


def start(store, out, total=None, **options):
    inbox = st.inbox(V)
    sums = inbox.table.select(v=col("v").sum()) if total is None else total(inbox.table)
    return inbox, st.start(sums.into(out.append), checkpoint=store, **options)


async def stored_sum(store, total=None):
    out = []
    inbox, job = start(store, out, total)
    async with job:
        await send(inbox, [0])
    return out[-1]["v"]


async def test_all_that_was_accepted_is_durable_on_return(store, tmp_path):
    inbox, job = start(store, [])
    async with job:
        for v in 1, 2, 4:
            await send(inbox, [v])
            await job.checkpoint()
            shutil.copy(store, tmp_path / f"{v}.db")
    assert [await stored_sum(tmp_path / f"{v}.db") for v in (1, 2, 4)] == [1, 3, 7]


async def test_a_checkpoint_that_was_already_under_way_does_not_count(store):
    inbox, job = start(store, [])
    await job.__aenter__()
    earlier = asyncio.create_task(job.checkpoint())
    while not job._commits.storing:  # noqa: ASYNC110
        await asyncio.sleep(0)
    await send(inbox, [5])
    await job.checkpoint()
    await crash(job)
    await earlier
    assert await stored_sum(store) == 5


async def test_the_checkpoint_that_an_upgrade_begins_with_does_not_count(store):
    def with_max(table):
        return table.select(v=col("v").sum(), most=col("v").max())

    await stored_sum(store)
    inbox, job = start(store, [], with_max, upgrade=True)
    await send(inbox, [5])
    await job.checkpoint()
    await crash(job)
    assert await stored_sum(store, with_max) == 5


async def test_a_job_with_no_store_refuses():
    async with start(None, [])[1] as job:
        with pytest.raises(st.Error, match="has no store"):
            await job.checkpoint()


async def test_a_jobs_own_sink_is_refused_rather_than_left_waiting(store):
    async def sink(row):
        await job.checkpoint()

    job = st.start(st.from_rows([{"v": 1}]).into(sink), checkpoint=store)
    with pytest.raises(st.Error, match="own sink or function cannot checkpoint it"):
        await job


@pytest.mark.parametrize("ending", ["stop", "drain"])
async def test_during_and_after_the_end_the_last_checkpoint_will_do(ending, store):
    inbox, job = start(store, [])
    await send(inbox, [1])
    await asyncio.gather(getattr(job, ending)(), job.checkpoint())
    written = store.read_bytes()
    await job.checkpoint()
    assert store.read_bytes() == written


async def test_after_a_failure_every_call_raises_it(store):
    inbox, job = start(
        store, [], lambda table: table.select(st.udf(lambda v: 1 // v)(col("v"))), on_error="raise"
    )
    await send(inbox, [0])
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            await job.checkpoint()


async def test_after_a_cancellation_it_raises(store):
    _, job = start(store, [])
    await crash(job)
    with pytest.raises(st.Error, match="cancelled before it could take the checkpoint"):
        await job.checkpoint()


async def test_a_failure_after_all_that_a_limit_wanted_prevents_no_checkpoint(store):
    class Breaking:
        async def run(self, feed):
            await feed.send([{"v": 1}, {"v": 2}], 2)
            raise OSError("the feed broke")

    out = []
    for _ in range(2):
        await st.run(st.from_source(Breaking(), V).limit(1).into(out.append), checkpoint=store)
    assert out == [{"v": 1}]
