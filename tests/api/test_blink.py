"""Each line of Blink's Table API, in its streamtable spelling."""

import pytest

import streamtable as st
from streamtable import col
from streamtable.functions import concat_ws, hash, length, md5
from tests.support import events

ROWS = [(1, 10, 5, 0), (20, 20, 4, 1000), (1, 30, 3, 6000), (1, 40, 6, 11000)]
tab = st.from_rows([dict(zip("abct", row, strict=True)) for row in ROWS]).event_time("t", unit="ms")
total = col("b").sum()


async def test_select_computes_and_names_columns():
    rows = await tab.select("a", col("b") * 2, col("c").alias("d"), "t")
    assert list(rows[0].items()) == [("a", 1), ("b", 20), ("d", 5), ("t", 0)]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (tab.where(col("a") < 10).select("b"), [(10,), (30,), (40,)]),
        (tab.filter(col("a") >= 10).select("b"), [(20,)]),
        (
            tab.group_by("a").select("a", total, col("c").min()),
            [(1, 10, 5), (20, 20, 4), (1, 40, 3), (1, 80, 3)],
        ),
        (
            tab.group_by("a").time_window("5s").select("a", total),
            [(1, 10), (20, 20), (1, 30), (1, 40)],
        ),
        (
            tab.where(col("a") == 1).group_by("a").time_window("10s", "5s").select("a", total),
            [(1, 10), (1, 40), (1, 70), (1, 40)],
        ),
        (tab.group_by("a").count_window(2).select("a", total), [(1, 40)]),
        (
            tab.group_by("a").count_window(2, 1).select("a", total),
            [(1, 10), (20, 20), (1, 40), (1, 70)],
        ),
        (tab.time_window("5s").select(total), [(30,), (30,), (40,)]),
        (tab.count_window(2).select(total), [(30,), (70,)]),
        (tab.select(total), [(10,), (30,), (60,), (100,)]),
    ],
    ids=lambda value: value.explain().splitlines()[1] if isinstance(value, st.Table) else "",
)
async def test_filters_groups_and_windows(table, expected):
    assert await table.collect("tuples") == expected


async def test_union_keeps_duplicates_and_matches_columns_by_name():
    one, other = st.from_rows([{"a": 1, "b": 2}]), st.from_rows([{"b": 2, "a": 1}])
    assert await one.union(other, one).collect("tuples") == [(1, 2)] * 3


async def test_a_window_join_takes_its_keys_from_where():
    left = events(("x", 1, 0), ("y", 2, 1), ("x", 3, 5000)).select(f1="k", l="v")
    right = events(("x", 4, 4999), ("z", 5, 4999)).select(f2="k", r="v")
    joined = left.join(right).where(col("f1") == col("f2")).time_window("5s")
    assert await joined == [{"f1": "x", "l": 1, "f2": "x", "r": 4}]


async def test_a_udf_is_a_class_with_eval():
    class Twice(st.UDF):
        def eval(self, field):
            return field * 2

    assert await tab.select(Twice()(col("b"))).limit(1) == [{"b": 20}]


async def test_the_built_in_functions():
    b = col("b")
    table = st.from_rows([{"b": "abc"}]).select(
        m=md5(b), n=length(b), c=concat_ws("-", b, b), h=hash(b)
    )
    expected = ("900150983cd24fb0d6963f7d28e17f72", 3, "abc-abc", 96354)
    assert await table.collect("tuples") == [expected]


async def test_a_full_interval_join_goes_to_a_function():
    def describe(left, right, context):
        return {"pair": f"{left and left['v']} {right and right['v']}"}

    left = events(("a", 1, 2000), ("b", 2, 2000))
    right = events(("a", 3, 0), ("a", 4, 3000), ("a", 5, 3001))
    rows = (
        await left.interval_join(right, on="k", how="full").between("-2s", "1s").process(describe)
    )
    assert sorted(row["pair"] for row in rows) == ["1 3", "1 4", "2 None", "None 5"]
