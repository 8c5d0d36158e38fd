"""How the cost of a row grows with the keys, and memory with the input."""

from collections.abc import Callable
from pathlib import Path

import streamtable as st
from benchmarks import endurance, workloads
from benchmarks.common import Job, Result, timed
from benchmarks.scaling import Generated
from benchmarks.updating.viewed import qty, query, tally, ts, volumes
from streamtable import col
from streamtable.adapters import files

LIVE_ORDERS = 20_000  # few enough that the shorter input has them all


def leaders(keys: int, rows: int = 2_000_000) -> Callable[[], Result]:
    """The ten keys with the most volume, as in `board`."""
    table = query("board", Generated(rows, keys, step_us=100).table())
    return lambda: timed(lambda: tally(table))


def _orders(trades: st.Table) -> st.Table:
    return trades.with_columns(order=(ts * 101 + qty) % LIVE_ORDERS).latest("order")


def _extremes(trades: st.Table) -> st.Table:
    # The times never repeat, so any that `min` or `max` kept after its row went would pile up.
    return _orders(trades).group_by("symbol").agg(total=ts.max() - ts.min())


def _joined(trades: st.Table) -> st.Table:
    join = _orders(trades).join(volumes(trades), on="symbol").unbounded()
    return join.agg(total=(qty * col("volume")).sum())


def _recent(trades: st.Table) -> st.Table:
    # Likewise any group that outlived its rows.
    return workloads.with_time(trades).recent("5s").group_by("ts").agg(total=qty.sum())


# Each has as many rows alive after a short input as after a long one.
BOUNDED = {
    "`latest`": lambda trades: _orders(trades).rename({"qty": "total"}),
    "`min` and `max` over `latest`": _extremes,
    "A join": _joined,
    "`top`": lambda trades: _orders(trades).with_columns(total=ts).top(10, by="total"),
    "`recent`": _recent,
}


def run(job: Job) -> Result:
    return tally(BOUNDED[job.workload](files.read(job.trades)))


def peak_memory(name: str, folder: Path) -> float:
    return endurance.run_alone(name, folder, "updating.growth")[1]


if __name__ == "__main__":
    endurance.main_alone(run)
