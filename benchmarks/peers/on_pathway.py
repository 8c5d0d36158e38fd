"""Pathway on one worker, on its Rust file reader, with telemetry and monitoring off.

The reader only terminates in static mode, where the whole file is one commit, so this is
Pathway's batch speed. Fed live, it is slower.
"""

from typing import Any

import pathway as pw

from benchmarks.common import JOIN_MS, SLIDE_MS, STEP_MS, Job, Result, main

UNSUPPORTED = {
    "running": "aggregates are emitted once per commit, not once per row",
    "count": "no count windows",
}


class Trade(pw.Schema):
    symbol: str
    price: float
    qty: int
    ts: int


class Quote(pw.Schema):
    symbol: str
    bid: float
    ts: int


def query(
    workload: str, t: pw.Table, q: pw.Table | None, behavior: pw.temporal.CommonBehavior
) -> pw.Table:
    """A table with `total`, which is checksummed, and `value`."""
    if workload == "filter":
        large = t.filter(t.qty > 50)
        return large.select(large.symbol, large.ts, value=large.price * large.qty, total=large.qty)
    if q is not None:
        bounds = pw.temporal.interval(-JOIN_MS, JOIN_MS)
        joined = t.interval_join_left(
            q, t.ts, q.ts, bounds, t.symbol == q.symbol, behavior=behavior
        )
        return joined.select(t.symbol, t.ts, total=t.qty, value=pw.coalesce(q.bid, 0.0))
    window = (
        pw.temporal.tumbling(STEP_MS)
        if workload == "tumble"
        else pw.temporal.sliding(STEP_MS, SLIDE_MS)
    )
    return t.windowby(t.ts, window=window, instance=t.symbol, behavior=behavior).reduce(
        symbol=pw.this._pw_instance,
        total=pw.reducers.sum(pw.this.qty),
        value=pw.reducers.min(pw.this.price),
        n=pw.reducers.count(),
    )


def run_graph() -> None:
    pw.set_license_key(None)  # telemetry is tied to a licence key
    pw.set_monitoring_config(server_endpoint=None)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, with_http_server=False, default_logging=False)
    pw.internals.parse_graph.G.clear()  # for the next run


def tally(results: pw.Table) -> Result:
    """Run the graph and count inside the engine; summing `value` keeps that column computed."""
    totals = results.reduce(
        rows=pw.reducers.count(),
        checksum=pw.reducers.sum(pw.this.total),
        value=pw.reducers.sum(pw.this.value),
    )
    latest = {"rows": 0, "checksum": 0}

    def on_change(key: pw.Pointer, row: dict[str, Any], time: int, is_addition: bool) -> None:
        if is_addition:
            latest.update(row)

    pw.io.subscribe(totals, on_change)
    run_graph()
    return Result(latest["rows"], latest["checksum"])


def run(job: Job) -> Result:
    trades = pw.io.jsonlines.read(job.trades, schema=Trade, mode="static")
    quotes = (
        pw.io.jsonlines.read(job.quotes, schema=Quote, mode="static")
        if job.workload == "interval"
        else None
    )
    return tally(query(job.workload, trades, quotes, pw.temporal.common_behavior()))


if __name__ == "__main__":
    main(run, UNSUPPORTED, warms_up=False)
