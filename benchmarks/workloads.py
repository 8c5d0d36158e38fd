"""The six workloads on streamtable, through its public API and with default options."""

from operator import itemgetter
from typing import Any

import streamtable as st
from benchmarks.common import DELAY_MS, JOIN_MS, SLIDE_MS, STEP_MS, Job, Result, main
from streamtable import col
from streamtable.adapters import files

qty, price = col("qty"), col("price")


def with_time(table: st.Table) -> st.Table:
    return table.event_time("ts", unit="ms", delay=f"{DELAY_MS}ms")


def query(name: str, trades: st.Table, quotes: st.Table | None = None) -> st.Table:
    """Return a workload over tables with no time yet. Its third column is the checksummed one."""
    if name == "filter":
        return trades.where(qty > 50).select("symbol", (price * qty).alias("value"), "qty", "ts")
    if name == "running":
        return trades.group_by("symbol").select("symbol", price.min(), qty.sum())
    if name == "count":
        return (
            trades.group_by("symbol").count_window(10, 5).select("symbol", price.min(), qty.sum())
        )
    if name == "interval":
        join = with_time(trades).interval_join(with_time(quotes), on="symbol", how="left")
        return join.between(f"-{JOIN_MS}ms", f"{JOIN_MS}ms").select(
            "symbol", "price", "qty", "ts", "bid"
        )
    size = STEP_MS if name == "tumble" else SLIDE_MS
    windows = with_time(trades).group_by("symbol").time_window(f"{size}ms", f"{STEP_MS}ms")
    return windows.select("symbol", st.window_start(), qty.sum(), price.min(), st.count())


async def tally(table: st.Table, **options: Any) -> Result:
    rows = checksum = 0
    async for batch in table.batches("tuples", **options):
        rows += len(batch)
        checksum += sum(map(itemgetter(2), batch))
    return Result(rows, checksum)


def run(job: Job, **options: Any) -> Result:
    quotes = files.read(job.quotes) if job.workload == "interval" else None
    return st.run_sync(tally(query(job.workload, files.read(job.trades), quotes), **options))


if __name__ == "__main__":
    main(run)
