"""The updating workloads on Pathway, on one worker, in static mode: the whole file is one commit.

The rows of a commit have no order, so the workloads that keep an order's last row read a copy of
the trades with their line numbers. `reducers.latest` goes by commits, and gives other checksums.
"""

from typing import Any

import pathway as pw

from benchmarks.common import EXPOSURE_ORDERS, STATUS_ORDERS, Job, Result, main
from benchmarks.peers.on_pathway import run_graph

this, reducers = pw.this, pw.reducers


class Trade(pw.Schema):
    symbol: str
    qty: int


class NumberedTrade(Trade):
    ts: int
    arrival: int


@pw.udf(deterministic=True)
def last_ten(rows: list[tuple[int, str]]) -> list[tuple[int, str]]:
    return rows[-10:]


def last_of_each(trades: pw.Table, order: pw.ColumnExpression, *columns: str) -> pw.Table:
    orders = trades.with_columns(order=order).groupby(this.order)
    return orders.reduce(**{name: reducers.argmax(this.arrival, this[name]) for name in columns})


def query(workload: str, trades: pw.Table) -> pw.Table:
    """A table with `total`, which is checksummed."""
    volumes = trades.groupby(this.symbol).reduce(this.symbol, volume=reducers.sum(this.qty))
    if workload == "board":
        ranked = volumes.reduce(all=reducers.sorted_tuple(pw.make_tuple(this.volume, this.symbol)))
        best = ranked.select(leader=last_ten(this.all))
        return best.flatten(this.leader).select(symbol=this.leader[1], total=this.leader[0])
    if workload == "status":
        orders = last_of_each(trades, (this.ts * 101 + this.qty) % STATUS_ORDERS, "qty")
        states = orders.with_columns(state=this.qty // 10).groupby(this.state)
        return states.reduce(this.state, orders=reducers.count(), total=reducers.sum(this.qty))
    orders = last_of_each(trades, this.ts % EXPOSURE_ORDERS, "symbol", "qty")
    held = orders.join(volumes, pw.left.symbol == pw.right.symbol)
    return held.reduce(total=reducers.sum(pw.left.qty * pw.right.volume))


def tally(table: pw.Table) -> Result:
    """Run the graph, and keep the table's current rows in a dict, as a view does."""
    rows = {}

    def on_change(key: pw.Pointer, row: dict[str, Any], time: int, is_addition: bool) -> None:
        if is_addition:
            rows[key] = row
        elif rows.get(key) == row:  # its replacement may have come first
            del rows[key]

    pw.io.subscribe(table, on_change)
    run_graph()
    return Result(len(rows), sum(row["total"] for row in rows.values()))


def run(job: Job) -> Result:
    plain = job.workload == "board"
    path, schema = (job.trades, Trade) if plain else (job.numbered_trades, NumberedTrade)
    return tally(query(job.workload, pw.io.jsonlines.read(path, schema=schema, mode="static")))


if __name__ == "__main__":
    main(run, warms_up=False)
