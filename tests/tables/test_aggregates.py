import math
import statistics
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from random import Random

import pytest

import streamtable as st
from streamtable import col
from tests.support import events
from tests.tables.helpers import changes_of, table_of

v = col("v")


def passing(stay, *visitors):
    """Make a table of some values, through which others have come and gone."""
    rows = [(0, visitor, False) for visitor in visitors[:1]]
    rows += [(n, value, False) for n, value in enumerate(stay, 1)]
    rows += [(0, visitor, False) for visitor in visitors[1:]]
    return table_of("k v gone", *rows, (0, None, True)).latest("k", delete="gone")


async def one_row(table):
    [row] = await table.collect("tuples", batch_size=1)
    return row


async def test_the_sum_of_a_sum_counts_each_group_once():
    totals = table_of("k v", ("a", 1), ("a", 2), ("a", 3)).group_by("k").agg(v=v.sum())
    assert await totals.agg(v.sum()) == [{"v_sum": 6}]
    assert await totals.select(v.sum()) == [{"v_sum": 6}]


async def test_a_group_goes_with_its_last_row():
    orders = table_of("id state", (1, "new"), (1, "paid")).latest("id")
    assert await changes_of(orders.group_by("state").agg(st.count())) == [
        ("insert", "new", 1),
        ("delete", "new", 1),
        ("insert", "paid", 1),
    ]


async def test_an_aggregate_of_everything_always_has_one_row():
    nothing = st.from_rows([], {"v": int}).agg(st.count(), v.sum())
    assert await nothing == [{"count": 0, "v_sum": None}]
    assert await changes_of(nothing) == [("insert", 0, None)]
    assert await passing([], 5).agg(st.count(), v.max()) == [{"count": 0, "v_max": None}]


async def test_the_one_row_is_inserted_with_the_first_step_even_if_that_is_filtered_out():
    counts = table_of("v", (0,), (5,)).where(v > 0).agg(st.count())
    assert await changes_of(counts) == [("insert", 0), ("update", 1)]


@pytest.mark.parametrize("visitor", [1e300, -1e308, math.inf, -math.inf, math.nan, 5e-324])
async def test_floats_do_not_drift_after_a_value_has_come_and_gone(visitor):
    stay = [0.1, 0.2, 0.7, 1e-9]
    table = passing(stay, visitor, visitor).agg(v.sum(), v.mean(), v.var(), v.max(), v.median())
    mean = float(sum(map(Fraction, stay)) / 4)
    *exact, median = await one_row(table)
    assert exact == [math.fsum(stay), mean, statistics.variance(stay), 0.7]
    assert median == pytest.approx(0.15)


async def test_a_float_sum_is_correctly_rounded_after_many_changes():
    random = Random(3)
    rows = [
        (random.randrange(20), random.uniform(-1, 1) * 10 ** random.randint(-20, 20))
        for _ in range(500)
    ]
    total = table_of("k v", *rows).latest("k").agg(v.sum())
    assert await one_row(total) == (math.fsum(dict(rows).values()),)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.0, math.inf], "inf"),
        ([-math.inf, 1.0], "-inf"),
        ([math.inf, -math.inf], "nan"),
        ([math.nan, 1.0], "nan"),
        ([1.7e308, 1.7e308], "inf"),
    ],
)
async def test_values_that_are_not_finite_count_while_they_are_there(values, expected):
    assert repr(*await one_row(passing(values).agg(v.sum()))) == expected


async def test_decimals_and_durations_are_summed_exactly():
    money = passing([Decimal("0.10"), Decimal("0.20")], Decimal("1e40"))
    assert await one_row(money.agg(v.sum(), v.mean())) == (Decimal("0.3"), Decimal("0.15"))
    spans = passing([timedelta(seconds=1), timedelta(seconds=2)], timedelta(days=1))
    assert await one_row(spans.agg(v.mean())) == (timedelta(seconds=1.5),)


async def test_nan_is_one_value_and_the_largest():
    table = passing([float("nan"), 1.0, float("nan")], 0.5)
    least, most, different = await one_row(table.agg(v.min(), v.max(), v.count_distinct()))
    assert (least, math.isnan(most), different) == (1.0, True, 2)


async def test_a_result_that_stays_nan_is_no_change():
    total = table_of("v", (math.nan,), (1.0,), (2.0,)).agg(v.sum())
    assert len(await changes_of(total)) == 1


BY = v.first(by="at"), v.last(by="at"), v.collect(by="at")
ROWS = ("c", 3), ("a", 1), ("skipped", None), (None, 0), ("b", 2)


async def test_first_last_and_collect_go_by_a_column_in_tables_streams_and_windows():
    rows, expected = table_of("v at", *ROWS), ("a", "c", ["a", "b", "c"])
    assert await one_row(rows.agg(*BY)) == expected
    assert await one_row(rows.latest("at").agg(*BY)) == expected
    assert (await rows.select(*BY).collect("tuples"))[-1] == expected
    assert (await rows.count_window(5, 1).select(*BY).collect("tuples"))[-1] == expected


async def test_first_and_last_of_a_stream_go_by_arrival():
    table = table_of("v at", *ROWS).agg(v.first(), v.last(), v.collect())
    assert await one_row(table) == ("c", "b", ["c", "a", "skipped", "b"])


class Total(st.Aggregate):
    def __init__(self):
        self.adds = 0

    def create(self):
        return [0]

    def add(self, state, value):
        self.adds += 1
        state[0] += value

    def result(self, state):
        return state[0]


class TotalWithRemove(Total):
    def remove(self, state, value):
        state[0] -= value


async def test_a_users_aggregate_is_recomputed_unless_it_can_remove():
    rows = table_of("k v", *[(n % 10, n) for n in range(600)]).latest("k")
    recomputing, removing = Total(), TotalWithRemove()
    table = rows.agg(a=recomputing(v), b=removing(v))
    assert await one_row(table) == (sum(range(590, 600)),) * 2
    assert (recomputing.adds, removing.adds) == (10 + 590 * 10, 600)


async def test_a_group_expires_and_its_next_row_starts_it_afresh():
    rows = events(("a", 1, 0), ("b", 2, 5), ("a", 4, 10), ("b", 8, 16))
    assert await changes_of(rows.group_by("k", ttl="10ms").agg(v.sum())) == [
        *[("insert", "a", 1), ("insert", "b", 2), ("update", "a", 5)],
        *[("delete", "b", 2), ("insert", "b", 8)],
    ]


async def test_the_rows_of_an_expired_group_take_nothing_from_its_next_life():
    rows = events(("a", 1, 0), ("b", 2, 20), ("a", 4, 21)).latest("k")
    table = rows.group_by(all=st.lit(0), ttl="10ms").agg(v.sum(), st.count())
    assert await table.collect("tuples") == [(0, 6, 2)]


async def test_distinct_has_the_values_that_are_there_now():
    orders = table_of("id state", (1, "new"), (2, "new"), (1, "paid"), (2, "paid")).latest("id")
    states = orders.distinct("state")
    assert states.key == ("state",)
    assert await changes_of(states) == [("insert", "new"), ("insert", "paid"), ("delete", "new")]


async def test_a_change_in_a_column_that_nothing_reads_keeps_a_group_alive_too():
    sums = events(("a", 1, 0), ("a", 1, 8), ("a", 1, 16)).group_by("k").agg(v.sum())
    assert await sums.group_by("k", ttl="10ms").agg(st.count()) == [{"k": "a", "count": 1}]


async def test_a_result_that_becomes_an_equal_float_leaves_no_row_behind():
    sums = table_of("v", (3,), (0.0,), (1,)).agg(v=v.sum())
    spellings = sums.group_by(text=v.cast(str)).agg(st.count())
    assert await spellings.collect("tuples", batch_size=1) == [("4.0", 1)]


async def test_a_group_whose_key_is_spelled_in_two_ways_takes_back_what_it_gave():
    rows = table_of("v", *[(Decimal(text),) for text in ("1.0", "1.00", "1.00", "1.0")])
    counts = rows.group_by("v").agg(n=st.count())
    total = counts.group_by(text=v.cast(str)).agg(n=col("n").sum()).agg(col("n").sum())
    assert await one_row(total) == (4,)


async def test_the_one_row_is_not_inserted_by_a_step_of_another_flow():
    first, second, seen = st.inbox({"v": int}), st.inbox({"v": int}), []
    flows = first.table.latest("v").into(st.view()), second.table.agg(st.count()).into(seen.append)
    async with st.start(*flows) as job:
        for inbox in (first, second):
            await inbox.send({"v": 1})
            await job.flush()
    assert seen == [{"count": 1, "change": "insert"}]


async def test_a_table_keeps_equal_rows_apart_for_a_view_though_totals_need_not():
    rows = table_of("k v", ("a", 1), ("b", 1), ("c", 1), ("a", 2)).latest("k").select("v")
    total, view = st.view(), st.view()
    await st.run(rows.agg(col("v").sum()).into(total), rows.into(view))
    assert total.rows() == [{"v_sum": 4}]
    assert sorted(row["v"] for row in view.rows()) == [1, 1, 2]
