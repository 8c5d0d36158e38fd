"""A query for each stateful operator, and the input that the committed store has half read.

The store holds these very queries, so none may change: add new ones to a store of their own.
`python -m tests.checkpoint_cases PATH` writes one.
"""

import sys
from datetime import timedelta

import streamtable as st
from streamtable import col
from tests.support import KVT, ROOT

STORE_OF_FORMAT_1 = ROOT / "tests/data/checkpoint-format-1.db"

# Three keys and nulls, up to 9 ms out of order, with a gap now and then.
_ROWS = [
    {
        "k": ("a", "b", "a", "c", None, "b", "a")[n % 7],
        "v": None if n % 11 == 5 else n * 37 % 23,
        "ts": n * 2 + n // 25 * 30 - n * n % 10,
    }
    for n in range(120)
]
FIRST_HALF, SECOND_HALF = _ROWS[:62], _ROWS[62:]


class Span(st.Aggregate):
    def create(self):
        return {"seen": set()}

    def add(self, state, value):
        state["seen"].add(value)

    def merge(self, state, newer):
        state["seen"] |= newer["seen"]

    def result(self, state):
        return max(state["seen"], default=0) - min(state["seen"], default=0)


class Bursts:
    def __init__(self):
        self.values = []

    def on_row(self, row, context):
        self.values.append(row["v"])
        context.set_timer(context.time + timedelta(milliseconds=12))

    def on_timer(self, context):
        yield {"k": context.key, "values": self.values, "at": context.time}
        self.values = []


v = col("v")
EVERY_AGGREGATE = (
    *(st.count(), v.sum(), v.min(), v.max(), v.mean(), v.first(), v.last(), v.std(), v.var()),
    *(v.count_distinct(), v.median(), v.quantile(0.9), v.collect(), Span()(v)),
    (v * 0.1).sum().alias("tenths"),
)


def _windowed(windows):
    return windows.select("k", st.window_start(), *EVERY_AGGREGATE)


def _sides(table):
    return table.where(v % 2 == 0), table.where(v % 2 == 1)


def _joined(table, method, **options):
    left, right = _sides(table)
    return getattr(left, method)(right, on="k", **options)


QUERIES = {
    "running": lambda t: t.group_by("k").select("k", *EVERY_AGGREGATE),
    "running with ttl": lambda t: t.group_by("k", ttl="20ms").select("k", v.sum()),
    "with_columns": lambda t: t.group_by("k").with_columns(v.shift(2), v.ewm_mean(alpha=0.5)),
    "tumbling count": lambda t: t.group_by("k").count_window(4).select("k", v.sum()),
    "sliding count": lambda t: t.group_by("k").count_window(7, 2).select("k", *EVERY_AGGREGATE),
    "tumbling": lambda t: _windowed(t.group_by("k").time_window("25ms")),
    "sliding": lambda t: _windowed(t.group_by("k").time_window("50ms", "7ms")),
    "allowed lateness": lambda t: _windowed(
        t.group_by("k").time_window("20ms", "3ms", allowed_lateness="9ms")
    ),
    "sessions": lambda t: _windowed(t.group_by("k").session_window("9ms")),
    "rolling": lambda t: t.group_by("k").rolling("30ms").select("k", "ts", *EVERY_AGGREGATE),
    "top": lambda t: _windowed(t.group_by("k").time_window("25ms")).top(2, "v_sum", rank="place"),
    "distinct": lambda t: t.distinct("k", within="15ms"),
    "limit and sort": lambda t: t.limit(90).sort("v", "ts"),
    "process": lambda t: t.group_by("k").process(Bursts, ttl="40ms"),
    "window join": lambda t: _joined(t, "join", how="full").time_window("30ms", "10ms"),
    "interval join": lambda t: _joined(t, "interval_join", how="full").between("-20ms", "10ms"),
    "as-of join": lambda t: _joined(t, "asof_join", tolerance="40ms"),
    "union": lambda t: _windowed(st.Table.union(*_sides(t)).group_by("k").time_window("25ms")),
}


async def run_all(names, rows, end, **options):
    """Run the named queries as one job, to the end of `rows` or to a stop after them."""
    inbox = st.inbox(KVT)
    table = inbox.table.event_time("ts", unit="ms", delay="5ms")
    results = {name: [] for name in names}
    job = st.start(*(QUERIES[name](table).into(results[name].append) for name in names), **options)
    for row in rows:
        await inbox.send(row)
    await (job.drain() if end else job.stop())
    return results


if __name__ == "__main__":
    st.run_sync(run_all(QUERIES, FIRST_HALF, end=False, checkpoint=sys.argv[1]))
