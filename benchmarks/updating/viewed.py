"""The three updating workloads into a view, through the public API and with default options."""

import streamtable as st
from benchmarks.common import EXPOSURE_ORDERS, STATUS_ORDERS, Job, Result, main
from streamtable import col
from streamtable.adapters import files

qty, ts = col("qty"), col("ts")


def volumes(trades: st.Table) -> st.Table:
    return trades.group_by("symbol").agg(volume=qty.sum())


def query(name: str, trades: st.Table) -> st.Table:
    """Return a workload. Its column `total` is the checksummed one."""
    if name == "board":
        return trades.group_by("symbol").agg(total=qty.sum()).top(10, by="total")
    if name == "status":
        orders = trades.with_columns(order=(ts * 101 + qty) % STATUS_ORDERS).latest("order")
        return orders.group_by(state=qty // 10).agg(orders=st.count(), total=qty.sum())
    orders = trades.with_columns(order=ts % EXPOSURE_ORDERS).latest("order")
    held = orders.join(volumes(trades), on="symbol").unbounded()
    return held.agg(total=(qty * col("volume")).sum())


def tally(table: st.Table) -> Result:
    view = st.view()
    st.run_sync(table.into(view))
    return Result(len(view), sum(row["total"] for row in view.rows()))


def run(job: Job) -> Result:
    return tally(query(job.workload, files.read(job.trades)))


if __name__ == "__main__":
    main(run)
