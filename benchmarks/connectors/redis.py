"""Trades in a Redis stream, with a field for each column, into a keyed tumbling window."""

import json
import tempfile
from itertools import islice

from redis.asyncio import Redis

import streamtable as st
from benchmarks import data, workloads
from benchmarks.common import Result
from benchmarks.connectors.by_hand import Tumble, compare, main
from benchmarks.records import Trade
from streamtable.adapters import redis
from tests.services.redis import server

COUNT = 1_000


def with_streamtable(url: str, rows: int) -> Result:
    trades = redis.read(url, "trades", schema=Trade).limit(rows)
    return st.run_sync(workloads.tally(workloads.query("tumble", trades)))


def with_loop(url: str, rows: int) -> Result:
    async def loop(rows: int) -> Result:
        window, last = Tumble(), b"0"
        async with Redis.from_url(url, protocol=2) as client:
            while rows:
                [(_, entries)] = await client.xread({"trades": last}, count=COUNT, block=1000)
                rows, last = rows - len(entries), entries[-1][0]
                window.add(
                    [
                        Trade(
                            f[b"symbol"].decode(), float(f[b"price"]), int(f[b"qty"]), int(f[b"ts"])
                        )
                        for _, f in entries
                    ]
                )
        return window.result()

    return st.run_sync(loop(rows))


def measure(rows: int) -> dict[str, float]:
    """Return each engine's mean CPU seconds."""
    with (
        tempfile.TemporaryDirectory() as folder,
        server.Redis(folder, "--appendonly", "no") as running,
        running.client.pipeline(transaction=False) as pipeline,
        (data.ensure(rows) / "trades.jsonl").open() as lines,
    ):
        while some := list(islice(lines, COUNT)):
            for line in some:
                pipeline.xadd("trades", json.loads(line))
            pipeline.execute()
        return compare(__spec__.name, rows, running.url, prepare=lambda: None)


if __name__ == "__main__":
    main(measure, {"streamtable": with_streamtable, "loop": with_loop})
