"""Three releases of one service, each of which runs until its input has got to a certain row."""

import asyncio
from dataclasses import dataclass

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.stores.archives import STORE
from tests.stores.inputs import KVT

ROWS = [{"k": f"k{n * n % 1999}", "v": n * 31 % 97, "ts": n} for n in range(8000)]


class Replay:
    """Gives the rows from its position up to `stop_at`, and ends only with the last of all."""

    def __init__(self, stop_at):
        self.stop_at, self.arrived = stop_at, asyncio.Event()

    def __str__(self):
        return "replay"

    async def run(self, feed):
        for start in range(feed.position or 0, self.stop_at, 50):
            await feed.send(ROWS[start : start + 50], position=start + 50)
        self.arrived.set()
        if self.stop_at < len(ROWS):
            await asyncio.Event().wait()


@dataclass(frozen=True)
class Release:
    """The second has one more aggregate and a new table, and the third a step after that table."""

    number: int
    stop_at: int

    def flows(self, source):
        rows = st.from_source(source, KVT, kind="finite").event_time("ts", unit="ms")
        more = {"n": st.count()} if self.number > 1 else {}
        totals = rows.group_by("k").select(ts=col("ts").last(), total=col("v").sum(), **more)
        windows = rows.group_by("k").time_window("700ms")
        windows = windows.select("k", first=col("ts").min(), total=col("v").sum())
        latest = rows.latest("k") if self.number > 1 else None
        tables = {"totals": totals, "windows": windows, "latest": latest}
        if self.number > 2:
            tables["keys"] = latest.group_by("v").agg(keys=st.count())
        return [
            table.into(files.write(f"{name}.jsonl"))
            for name, table in tables.items()
            if table is not None
        ]

    async def run(self, **options):
        source = Replay(self.stop_at)
        async with st.start(*self.flows(source), checkpoint=STORE, **options) as job:
            await (job if self.stop_at == len(ROWS) else source.arrived.wait())

    async def record(self, folder):
        await self.run()
        return []


CASES = {"first-release": Release(1, 2000)}
