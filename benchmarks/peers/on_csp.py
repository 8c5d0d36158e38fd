"""csp in simulation mode, on its C++ Arrow reader and C++ statistics nodes.

csp has no watermarks and needs its input in time order, so the whole file is loaded,
and sorted for the time windows. It builds one sub-graph per symbol, known in advance.
"""

from datetime import datetime, timedelta

import csp
import csp.stats
import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
from csp.adapters.parquet import ParquetReader

from benchmarks.common import SLIDE_MS, START_MS, STEP_MS, SYMBOLS, Job, Result, main

UNSUPPORTED = {"interval": "no interval join"}
WINDOW_MS = {"tumble": STEP_MS, "slide": SLIDE_MS}
# Timers count from the engine's start: this makes them fire just before each window's end.
START = datetime(1970, 1, 1) + timedelta(milliseconds=START_MS - 0.5)


def load(job: Job) -> pa.Table:
    table = (
        pq.read_table(job.trades)
        if job.trades.suffix == ".parquet"
        else pyarrow.json.read_json(job.trades)
    )
    if job.workload in WINDOW_MS:
        table = table.sort_by("ts")
        nanos = table["ts"].to_numpy() * 1_000_000
    else:
        nanos = START_MS * 1_000_000 + np.arange(len(table))  # arrival order
    table = table.append_column("time", pa.array(nanos, pa.timestamp("ns", "UTC")))
    return table.append_column(
        "amount", table["qty"].cast(pa.float64())
    )  # csp.stats takes only floats


def keep(name: str, total: csp.ts[float], *others: csp.ts[object]) -> None:
    """Tally inside the engine, and make every other column an output so that it is computed."""
    csp.add_graph_output(f"rows {name}", csp.count(total), tick_count=1)
    csp.add_graph_output(f"checksum {name}", csp.stats.sum(total), tick_count=1)
    for i, column in enumerate(others):
        csp.add_graph_output(f"column {i} {name}", column, tick_count=1)


def query(workload: str, table: pa.Table) -> None:
    reader = ParquetReader(
        [table], symbol_column="symbol", time_column="time", read_from_memory_tables=True
    )
    if workload == "filter":
        large = reader.subscribe_all(float, "amount") > csp.const(50.0)
        columns = (float, "amount"), (float, "price"), (str, "symbol"), (int, "ts")
        qty, price, symbol, ts = (
            csp.filter(large, reader.subscribe_all(*column)) for column in columns
        )
        keep("all", qty, price * qty, symbol, ts)
        return
    timer = csp.timer(timedelta(milliseconds=STEP_MS))
    for key in SYMBOLS:
        qty, price = reader.subscribe(key, float, "amount"), reader.subscribe(key, float, "price")
        if workload == "running":
            keep(key, csp.stats.sum(qty), csp.stats.min(price))
        elif workload == "count":
            fifth = csp.filter(
                csp.exprtk("n % 5", {"n": csp.cast_int_to_float(csp.count(qty))}) == 0.0, qty
            )
            last = {"interval": 10, "min_window": 1, "trigger": fifth}
            keep(key, csp.stats.sum(qty, **last), csp.stats.min(price, **last))
        else:
            span = {
                "interval": timedelta(milliseconds=WINDOW_MS[workload]),
                "min_window": timedelta(),
                "trigger": timer,
            }
            n = csp.stats.count(qty, **span)
            keep(
                key,
                csp.filter(n > 0.0, csp.stats.sum(qty, **span)),
                csp.stats.min(price, **span),
                n,
            )


def run(job: Job) -> Result:
    table = load(job)
    end = (
        table["time"][-1].cast(pa.int64()).as_py() // 1_000_000 + WINDOW_MS.get(job.workload, 0) + 1
    )
    outputs = csp.run(
        lambda: query(job.workload, table),
        starttime=START,
        endtime=timedelta(milliseconds=end - START_MS + 1),
    )

    def total(prefix: str) -> int:
        return sum(
            int(ticks[-1][1])
            for name, ticks in outputs.items()
            if ticks and name.startswith(prefix)
        )

    return Result(total("rows"), total("checksum"))


if __name__ == "__main__":
    pa.set_cpu_count(1)
    main(run, UNSUPPORTED, warms_up=False)
