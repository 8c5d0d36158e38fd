"""`top`, `sort` and `distinct`."""

import random

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import Driven, stream
from tests.runtime.live import Running, row
from tests.support import KVT, events


def sums(table, *sizes):
    return table.group_by("k").time_window(*sizes).select("k", v=col("v").sum())


@pytest.mark.parametrize("batch_size", [1, 1024])
async def test_top_ranks_each_window_with_ties_by_key_and_nulls_last(batch_size):
    first = ("z", 5, 0), ("n", None, 0), (None, 5, 0), ("big", 9, 1), ("a", 5, 2)
    table = sums(events(*first, ("n", None, 10), ("low", -1, 11)), "10ms").top(3, "v", rank="place")
    assert await table.collect("tuples", batch_size=batch_size) == [
        ("big", 9, 1),
        ("a", 5, 2),
        ("z", 5, 3),
        ("low", -1, 1),
        ("n", None, 2),
    ]


async def test_top_breaks_ties_by_key_after_a_union_too():
    a, b = sums(events(("a", 1, 0)), "10ms"), sums(events(("b", 1, 0)), "10ms")
    for both in (a.union(b), b.union(a)):
        assert await both.top(1, by="v") == [{"k": "a", "v": 1}]


async def test_top_per_ranks_apart_and_keeps_the_best_of_many():
    table = sums(events(*[(f"{n:03}", n * 37 % 101, 0) for n in range(101)]), "10ms", "5ms")
    ranked = table.top(2, by=-col("v"), per=col("v") % 2).select("v")
    assert sorted(await ranked.collect("tuples")) == [(v,) for v in (0, 0, 1, 1, 2, 2, 3, 3)]


async def test_top_gives_a_window_as_it_closes_and_keeps_nothing():
    inbox = st.inbox(KVT)
    async with Running(sums(inbox.table, "10s").top(1, by="v")) as run:
        await inbox.send(row(0, 1, "a"))
        await inbox.send(row(0, 2, "b"))
        assert await run.results("10s") == [("b", 2)]
        assert {(stage.state_size, stage.timers) for stage in run.job.stats().stages} == {(0, 0)}


@pytest.mark.parametrize("descending", [False, True])
async def test_sort_is_stable_with_nulls_last_however_many_rows(descending):
    chance = random.Random(1)
    rows = [{"v": chance.choice([None, *range(50)]), "n": n} for n in range(20_000)]
    present = sorted(
        (r for r in rows if r["v"] is not None), key=lambda r: r["v"], reverse=descending
    )
    missing = [r for r in rows if r["v"] is None]
    assert await st.from_rows(rows).sort("v", descending=descending) == present + missing


async def test_after_sort_no_row_is_late():
    table = events(("a", 1, 50), ("a", 2, 0), ("a", 4, 51))
    for ordered in (table.sort("ts").event_time("ts", unit="ms"), table.sort(-col("ts"))):
        windows = ordered.time_window("10ms").select(col("v").sum())
        assert await windows.collect("tuples", batch_size=1) == [(2,), (5,)]


def test_sort_keeps_nothing_after_the_end():
    driven = Driven(stream().sort("k", "v"))
    assert driven.rows(("b", 1, 0), ("a", 2, 1), ("a", 1, 2)) + driven.watermark(100) == []
    assert driven.end() == [("a", 1, 2), ("a", 2, 1), ("b", 1, 0)]
    assert driven.is_empty()


@pytest.mark.parametrize(
    ("refused", "advice"),
    [
        (lambda: st.inbox(KVT).table.sort("v"), "top"),
        (lambda: stream().top(1, by="v"), "time_window"),
        (lambda: st.from_rows([], KVT).distinct(within="1s"), "event_time"),
    ],
)
def test_what_cannot_work_is_refused_with_advice(refused, advice):
    with pytest.raises(st.PlanError, match=advice):
        refused()


@pytest.mark.parametrize("batch_size", [1, 1024])
@pytest.mark.parametrize(
    ("times", "kept"),
    [
        ([0, 0, 10, 11], [0, 11]),
        ([0, 6, 12, 18, 24], [0, 12, 24]),
        ([20, 15, 9], [20, 9]),
        ([0, 100, 95, 1], [0, 100, 1]),
    ],
    ids=["bounds", "counted from the row kept", "out of order", "forgotten"],
)
async def test_distinct_drops_repeats_within_its_span(times, kept, batch_size):
    table = events(
        *[(k, n, time) for n, time in enumerate(times) for k in ("a", None)], delay="5ms"
    )
    rows = (
        await table.distinct("k", within="10ms")
        .select("k", "ts")
        .collect("tuples", batch_size=batch_size)
    )
    assert rows == [(k, time) for time in kept for k in ("a", None)]


@pytest.mark.parametrize("seed", range(5))
async def test_top_breaks_ties_among_thousands_of_keys_with_nan_last(seed):
    keys = [*map(float, range(3000)), float("nan")]
    random.Random(seed).shuffle(keys)
    table = st.from_rows([{"k": key, "ts": 0} for key in keys]).event_time("ts", unit="ms")
    counts = table.group_by("k").time_window("1s").select("k", st.count())
    assert await counts.top(2, "count").collect("tuples") == [(0.0, 1), (1.0, 1)]
