"""Several sinks at random speeds, through random stops, timeouts, crashes and restarts."""

import asyncio
import random

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.runtime.connectors import Broker, Ledger, Webhook, crash, read_lines
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

ROWS = 200


@pytest.mark.parametrize("seed", range(4))
async def test_no_row_is_lost_and_sinks_with_positions_get_none_twice(seed, store):
    chance, hurry = random.Random(seed), asyncio.Event()

    async def dawdle():
        if not hurry.is_set():
            await asyncio.sleep(chance.choice([0, 0, 0, 0.001, 0.015]))

    class SlowLedger(Ledger):
        async def enter(self, call):
            await dawdle()

    class SlowWebhook(Webhook):
        async def __call__(self, row):
            await dawdle()
            self.rows.append(row)

    broker, ledger, webhook, view = Broker(0), SlowLedger(), SlowWebhook(), st.view()
    sums, bad = store.with_name("sums.jsonl"), store.with_name("bad.jsonl")

    def start():
        checked = st.udf(lambda v: v + 0 // (v % 10))  # every tenth row is bad
        return st.start(
            broker.table.into(ledger),
            broker.table.into(webhook),
            broker.table.select(v=checked(col("v")).sum()).into(files.write(sums)),
            broker.table.agg(st.count()).into(view),
            on_error=files.write(bad),
            checkpoint=store,
            checkpoint_every="5ms",
            batch_size=chance.choice([1, 3, 50]),
            queue_size=chance.choice([1, 4]),
        )

    for broker.count in range(ROWS // 5, ROWS, ROWS // 5):
        job = await start().__aenter__()
        if chance.random() < 0.5:
            await job.checkpoint()
        await asyncio.sleep(chance.random() / 100)
        await (crash(job) if chance.random() < 0.4 else job.stop(chance.choice(["0s", "10ms"])))
    broker.count = ROWS
    hurry.set()
    async with start():
        await eventually(lambda: view[()] == {"count": ROWS})

    good = [v for v in range(ROWS) if v % 10]
    assert ledger.shown == list(dict.fromkeys(webhook.values)) == list(range(ROWS))
    assert read_lines(sums) == [{"v": sum(good[: at + 1])} for at in range(len(good))]
    assert [row["row"] for row in read_lines(bad)] == [{"v": v} for v in range(0, ROWS, 10)]
    positions = [position for position, _ in broker.acks]
    assert (positions[-1], positions) == (ROWS, sorted(positions))
