"""How long one step that changes very many rows keeps the event loop from the host's tasks."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack
from typing import NamedTuple

import streamtable as st
from benchmarks.common import Result
from benchmarks.live import longest_turn
from benchmarks.turns import check_same
from streamtable import col

ROWS = 500_000

Sendings = list[tuple[st.Inbox, Iterable[dict]]]


class Scene(NamedTuple):
    """A table with a column `total`, what fills it, and one row that then changes all its rows.

    The filling is made as it is sent, so that none is left for the garbage collector to visit.
    """

    table: st.Table
    filling: Sendings
    step: Sendings


class Stall(NamedTuple):
    longest_ms: float
    step_ms: float
    after: Result  # of the rows that the reader has once the step is over


def snapshot(rows: int) -> Scene:
    """An order book of size 1 at each price, and a snapshot that has size 2 at each."""

    def message(size: int) -> dict:
        return {"type": "snapshot", "levels": [{"price": n, "size": size} for n in range(rows)]}

    feed, level = st.inbox({"type": str, "levels": list}), col("levels")
    levels = feed.table.explode("levels").select("type", price=level["price"], total=level["size"])
    book = levels.latest("price", reset=col("type") == "snapshot")
    return Scene(book, [(feed, map(message, [1]))], [(feed, [message(2)])])


def expiry(rows: int) -> Scene:
    """Rows of one instant, and a row so much later that it alone is left."""
    feed = st.inbox({"key": str, "total": int, "ts": int})
    recent = feed.table.event_time("ts", unit="ms").recent("5s")
    early = ({"key": f"key {n}", "total": 1, "ts": 0} for n in range(rows))
    return Scene(recent, [(feed, early)], [(feed, [{"key": "last", "total": 2, "ts": 5_000}])])


def repricing(rows: int) -> Scene:
    """Positions of size 1, all joined to one rate, which goes from 1 to 2."""
    positions = st.inbox({"key": str, "currency": str, "qty": int})
    rates = st.inbox({"currency": str, "rate": int})
    join = positions.table.latest("key").join(rates.table.latest("currency"), on="currency")
    held = ({"key": f"key {n}", "currency": "EUR", "qty": 1} for n in range(rows))
    return Scene(
        join.select("key", "currency", total=col("qty") * col("rate")),
        [(rates, [{"currency": "EUR", "rate": 1}]), (positions, held)],
        [(rates, [{"currency": "EUR", "rate": 2}])],
    )


class Reader:
    """Takes changes one at a time, and keeps nothing of them but their number and sum."""

    def __init__(self) -> None:
        self.caught_up = asyncio.Event()
        self.expect(0)

    def expect(self, changes: int) -> None:
        self._expected, self.changes, self.total = changes, 0, 0
        self.caught_up.clear()

    def take(self, change: dict) -> None:
        self.changes += 1
        self.total += change["total"]
        if self.changes == self._expected:
            self.caught_up.set()

    async def follow(self, changes: AsyncIterator[dict]) -> None:
        async for change in changes:
            self.take(change)


CASES = {
    "A snapshot, into a view": (snapshot, "view"),
    "An expiry, into a view": (expiry, "view"),
    "A repricing, into a view": (repricing, "view"),
    "A repricing, into a view with a subscriber": (repricing, "subscriber"),
    "A snapshot, through `changes()`": (snapshot, "changes"),
}


async def _watch(scene: Scene, read_by: str, rows: int) -> Stall:
    table, view, reader = scene.table, st.view(), Reader()
    flow = table.changes().into(reader.take) if read_by == "changes" else table.into(view)

    async def send(sendings: Sendings) -> None:
        """Return once the reader has all that came of these."""
        reader.expect(rows)
        for inbox, sent in sendings:
            for row in sent:
                await inbox.send(row)
            await job.flush()
        if read_by != "view":
            await reader.caught_up.wait()

    async with st.start(flow) as job, AsyncExitStack() as stack:
        if read_by == "subscriber":
            changes = await stack.enter_async_context(view.subscribe())
            stack.callback(asyncio.create_task(reader.follow(changes)).cancel)
        await send(scene.filling)
        gc.collect()  # or a collection that the filling has earned might fall in the step
        start, stepping = time.perf_counter(), asyncio.create_task(send(scene.step))
        longest = await longest_turn(stepping.done)
        took = (time.perf_counter() - start) * 1000
        await stepping
        if read_by == "view":
            return Stall(longest, took, Result(len(view), sum(r["total"] for r in view.rows())))
        return Stall(longest, took, Result(reader.changes, reader.total))


def measure(case: str, rows: int = ROWS) -> Stall:
    """Return a case's figures, having checked that the step did what it should."""
    make, read_by = CASES[case]
    stall = st.run_sync(_watch(make(rows), read_by, rows))
    left = 1 if make is expiry else rows
    check_same(stall.after, Result(left, 2 * left))
    return stall
