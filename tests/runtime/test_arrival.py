import asyncio

import streamtable as st
from streamtable.testing import ManualClock
from tests.support import at, eventually


class WindableClock(ManualClock):
    """Moves without flushing, as a real clock does while a job is stuck."""

    def wind(self, seconds):
        self._now += seconds * 10**9


async def test_a_row_arrives_when_it_is_accepted_not_when_a_stalled_job_gets_to_it():
    inbox, clock, unstuck, times = st.inbox({"n": int}), WindableClock(at(0)), asyncio.Event(), []

    async def stall(row):
        await unstuck.wait()
        times.append(row["row_time"])

    flow = inbox.table.select(st.row_time()).into(stall)
    async with st.start(flow, clock=clock, batch_size=1, queue_size=1) as job:
        for n in range(8):
            await inbox.send({"n": n})
            clock.wind(1)
        await eventually(lambda: job.stats().stages[-1].waiting_for == "the sink")
        clock.wind(30)
        unstuck.set()
    assert times == [at(1000 * n) for n in range(8)]


async def test_a_sink_may_stop_its_own_job(caplog):
    inbox, seen = st.inbox({"n": int}), []

    async def stop_at_once(row):
        seen.append(row["n"])
        await job.stop()

    job = st.start(inbox.table.into(stop_at_once))
    await inbox.send({"n": 1})
    await inbox.send({"n": 2})
    await job
    assert (seen, caplog.messages) == ([1, 2], [])
