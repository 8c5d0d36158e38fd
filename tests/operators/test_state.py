"""Every operator's state goes when its time has passed."""

from datetime import timedelta

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import Driven, stream

TOTALS = col("v").sum(), col("v").min(), col("v").count_distinct(), col("v").median()


class Waits:
    def on_row(self, row, context):
        context.set_timer(context.time + timedelta(milliseconds=row["v"] % 20))

    def on_timer(self, context):
        yield {"k": context.key}


def keyed(**options):
    return stream().group_by("k", **options)


TABLES = {
    "tumbling": lambda: keyed().time_window("10ms").select(*TOTALS),
    "sliding": lambda: keyed().time_window("10ms", "3ms").select(*TOTALS),
    "with gaps": lambda: keyed().time_window("9ms", "10ms").select(*TOTALS),
    "lateness": lambda: keyed().time_window("10ms", allowed_lateness="5ms").select(*TOTALS),
    "sliding lateness": lambda: (
        keyed().time_window("10ms", "3ms", allowed_lateness="5ms").select(*TOTALS)
    ),
    "emit_every": lambda: keyed().time_window("10ms", "3ms", emit_every="1s").select(*TOTALS),
    "session": lambda: stream().group_by(col("v") // 7).session_window("4ms").select(st.count()),
    "rolling": lambda: keyed().rolling("10ms").select(*TOTALS),
    "distinct": lambda: stream().distinct("k", within="10ms"),
    "process": lambda: keyed().process(Waits, {"k": str}, ttl="10ms"),
    "running with ttl": lambda: keyed(ttl="10ms").select(col("v").sum()),
    "count with ttl": lambda: keyed().count_window(3, 1, ttl="10ms").select(*TOTALS),
    "window join": lambda: stream().join(stream(), "k", "full").time_window("10ms", "5ms"),
    "interval join": lambda: stream().interval_join(stream(), "k", "full").between("-5ms", "5ms"),
    "as-of join": lambda: stream().asof_join(stream(), "k", tolerance="10ms"),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_state_does_not_grow_with_the_input_and_goes_back_to_empty(table):
    driven, sizes = Driven(table()), []
    for time in range(420):
        for side in range(len(driven.operator.ports)):
            stragglers = [("steady", time, time - lag) for lag in (0, 4, 12, 50)]
            driven.rows((f"new {time}", time, time), (None, time, time), *stragglers, side=side)
        driven.watermark(time - 2)
        sizes.append(driven.operator.state_size() + len(driven.operator.timers))
    assert driven.times
    assert 0 < max(sizes[210:]) <= max(sizes[:210])
    assert not driven.is_empty()
    driven.watermark(450)
    assert driven.is_empty()


class CountsMerges(st.Aggregate):
    calls = 0

    def create(self):
        return 0

    def add(self, state, value):
        self.calls += 1
        return state + value

    merge = add

    def result(self, state):
        return state


@pytest.mark.parametrize("rows", [4, 400], ids="{} rows a window".format)
@pytest.mark.parametrize(
    "window",
    [
        lambda table, rows: table.time_window(f"{rows}ms", "1ms"),
        lambda table, rows: table.rolling(f"{rows}ms"),
        lambda table, rows: table.count_window(rows, 1),
        lambda table, rows: table.session_window(f"{rows}ms"),
    ],
    ids=["sliding", "rolling", "count", "session"],
)
def test_the_work_for_a_row_does_not_grow_with_its_window(window, rows):
    total = CountsMerges()
    driven = Driven(window(stream(), rows).select(total(col("v"))))
    results = driven.rows(*[("a", 1, time) for time in range(1000)]) + driven.end()
    assert max(results) in [(rows,), (1000,)]
    assert total.calls <= 8 * 1000
