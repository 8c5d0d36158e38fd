"""An application's ways into and out of a job."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import pytest

import streamtable as st
from streamtable.api.inboxes import INBOX_ROWS
from tests.runtime.live import NOON, Gate, Running, after, row, totals, turns
from tests.support import KVT

pytestmark = pytest.mark.usefixtures("no_leaks")


async def fill(inbox, count):
    for v in range(count):
        await inbox.send(row(0, v))


async def test_send_waits_for_a_job_to_start_once_the_buffer_is_full():
    inbox = st.inbox(KVT)
    await fill(inbox, INBOX_ROWS)
    sending = asyncio.ensure_future(inbox.send(row(0, INBOX_ROWS)))
    await turns()
    assert not sending.done()
    rows = await inbox.table.limit(INBOX_ROWS + 1)
    await sending
    assert [item["v"] for item in rows] == list(range(INBOX_ROWS + 1))


async def test_send_waits_while_the_job_is_behind_and_a_cancelled_one_adds_nothing():
    inbox, gate = st.inbox(KVT), Gate()
    async with st.start(inbox.table.into(gate), batch_size=2, queue_size=1):
        sent = 0
        while True:
            sending = asyncio.ensure_future(inbox.send(row(0, sent)))
            await turns(20 if sent >= INBOX_ROWS else 2)
            if sending.cancel():
                break
            sent += 1
            assert sent < INBOX_ROWS + 20
        gate.opened.set()
    assert [item["v"] for item in gate.rows] == list(range(sent))


async def test_a_waiting_send_raises_when_the_job_ends():
    inbox, gate = st.inbox(KVT), Gate()
    job = st.start(inbox.table.into(gate), batch_size=2, queue_size=1)
    sending = asyncio.ensure_future(fill(inbox, 2 * INBOX_ROWS))
    await turns()
    await job.stop(timeout="0s")
    with pytest.raises(st.Error, match="has ended"):
        await sending


@pytest.mark.parametrize("unfit", [{"v": "seven"}, {"k": 1}, "text", None])
async def test_send_refuses_a_row_that_does_not_fit_and_the_job_goes_on(unfit):
    inbox = st.inbox(KVT)
    async with Running(inbox.table.select("v")) as run:
        with pytest.raises(st.RowError):
            await inbox.send(unfit)
        await inbox.send(row(0, 7))
        assert await run.results() == [(7,)]


async def test_a_row_may_be_changed_after_it_is_sent():
    inbox, item = st.inbox(), {"v": 1}
    await inbox.send(item)
    item["v"] = 2
    await inbox.send(item)
    inbox.close()
    assert await inbox.table == [{"v": 1}, {"v": 2}]


async def test_advance_moves_the_watermark_in_line_with_the_rows():
    inbox, late = st.inbox(KVT), []
    async with Running(
        totals(inbox.table.event_time("ts", delay="1h"), on_late=late.append)
    ) as run:
        await inbox.send(row(1))
        await inbox.advance(after(10))
        await inbox.advance(after(0))
        await inbox.send(row(2))
        assert await run.results() == [(0, 1)]
    assert late == [row(2)]


async def test_close_ends_the_job_and_closes_every_window():
    inbox = st.inbox(KVT)
    async with Running(totals(inbox.table.event_time("ts"))) as run:
        await inbox.send(row(1))
        inbox.close()
        with pytest.raises(st.Error, match="closed"):
            await inbox.send(row(2))
        await run.job
        assert await run.results() == [(0, 1)]


async def test_an_inbox_feeds_one_job_at_a_time():
    inbox = st.inbox(KVT)
    for v in (1, 2):
        async with Running(inbox.table.select("v")) as run:
            with pytest.raises(st.Error, match="already feeds a job"):
                await inbox.table
            await inbox.send(row(0, v))
            assert await run.results() == [(v,)]
        with pytest.raises(st.Error, match="has ended"):
            await inbox.send(row(0))


async def test_a_refused_job_takes_no_rows_from_its_other_inbox():
    free, busy = st.inbox(KVT), st.inbox(KVT)
    await free.send(row(0))
    async with Running(busy.table):
        with pytest.raises(st.Error, match="already feeds a job"):
            await free.table.union(busy.table)
    async with Running(free.table.select("v")) as run:
        assert await run.results() == [(1,)]


async def values(rows):
    return [item["v"] async for item in rows]


async def test_each_reader_gets_its_own_rows_from_when_it_subscribes_until_the_job_ends():
    inbox, outbox = st.inbox(KVT), st.outbox()
    job = st.start(inbox.table.into(outbox))
    async with outbox.subscribe() as early:
        await inbox.send(row(0, 1))
        await job.flush()
        async with outbox.subscribe() as later:
            await inbox.send(row(0, 2))
            await job.stop()
            (await anext(later))["v"] = "changed by one reader"
            assert (await values(early), await values(later)) == ([1, 2], [])
    async with outbox.subscribe() as too_late:
        assert await values(too_late) == []


@pytest.mark.parametrize(
    ("overflow", "kept"), [("drop_oldest", [7, 8, 9]), ("drop_newest", [0, 1, 2])]
)
async def test_a_slow_reader_misses_rows_and_holds_nobody_up(overflow, kept, caplog):
    outbox = st.outbox(size=3, overflow=overflow)
    async with outbox.subscribe() as slow, outbox.subscribe() as quick:
        reading = asyncio.ensure_future(values(quick))
        stats = await st.from_rows([row(0, v) for v in range(10)]).into(outbox)
        assert (await reading, await values(slow)) == (list(range(10)), kept)
    assert (slow.dropped, quick.dropped, outbox.dropped) == (7, 0, 7)
    assert stats.stages[-1].counters == {"dropped": 7}
    assert "missed rows" in caplog.text


async def test_a_blocking_outbox_waits_for_its_reader_but_not_for_one_that_has_left():
    outbox = st.outbox(size=2, overflow="block")
    async with outbox.subscribe() as rows:
        job = st.start(st.from_rows([row(0, v) for v in range(10)]).into(outbox))
        await turns()
        assert [(await anext(rows))["v"] for _ in range(5)] == [0, 1, 2, 3, 4]
        assert not job.done
    await job
    assert outbox.dropped == 0


async def test_reading_ends_when_the_job_fails():
    outbox = st.outbox()
    async with outbox.subscribe() as rows:
        job = st.start(st.from_rows([row(0), {"ts": None}], KVT).event_time("ts").into(outbox))
        assert await values(rows) == [1]
    with pytest.raises(st.RowError):
        await job


def test_to_json_writes_every_kind_of_result():
    result = {"at": NOON, "span": timedelta(seconds=90), "x": Decimal("0.10"), "y": float("nan")}
    assert json.loads(st.to_json(result)) == {
        "at": "2024-05-01T12:00:00Z",
        "span": "PT90S",
        "x": "0.10",
        "y": None,
    }


async def test_reading_ends_when_the_job_fails_before_it_has_opened_the_outbox():
    class Broken:
        def open(self, context):
            raise OSError("no room")

    outbox, table = st.outbox(), st.from_rows([row(0)])
    async with outbox.subscribe() as rows, asyncio.timeout(3):
        job = st.start(table.into(Broken()), table.into(outbox))
        assert await values(rows) == []
    with pytest.raises(OSError, match="no room"):
        await job


async def test_a_job_that_one_inbox_refuses_leaves_the_others_and_its_outboxes_alone():
    free, taken, outbox, rows = st.inbox(), st.inbox(), st.outbox(), []
    async with st.start(taken.table.into(rows.append)), outbox.subscribe() as reader:
        with pytest.raises(st.Error, match="already feeds a job"):
            st.start(free.table.into(outbox), taken.table.into(outbox))
        await free.send({"n": 1})
        free.close()
        await free.table.into(outbox)
        assert [item async for item in reader] == [{"n": 1}]
