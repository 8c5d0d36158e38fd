"""Instants wait behind one timer, and come in time order however many come at once."""

from datetime import timedelta
from random import Random

import pytest

import streamtable as st
from streamtable import col
from streamtable.types.batch import Batch
from tests.operators.harness import MS, Driven, stream
from tests.support import events

v = col("v")


def rolling(period, total=None):
    return Driven(
        stream().group_by("k").rolling(period).select("k", v.sum() if total is None else total)
    )


def test_instants_that_come_in_order_share_a_timer():
    driven = Driven(stream().group_by("k").process(Echo, {"v": int}))
    driven.rows(*[("a", n, n) for n in range(100)])
    assert len(driven.operator.timers) == 1


@pytest.mark.parametrize("count", [50, 10_000])
@pytest.mark.parametrize("stride", [3, 2_000])
def test_instants_come_in_order_and_only_once_the_watermark_has_passed(count, stride):
    driven, times = rolling("1ms"), Random(0).sample(range(count), count)
    driven.rows(*[("a", time, time) for time in times])
    for mark in range(0, min(count, 20 * stride), stride):
        assert driven.watermark(mark + stride) == [("a", n) for n in range(count)[mark:][:stride]]
    driven.end()
    assert driven.times == list(range(count))
    assert driven.is_empty()


def test_rows_of_one_instant_see_each_other_across_a_checkpoint():
    before = rolling("10ms")
    before.rows(("a", 1, 5), ("a", 10, 6))
    after = rolling("10ms").continuing(before)
    after.rows(("b", 2, 5), ("a", 4, 5))
    assert after.end() == [("a", 5), ("b", 2), ("a", 5), ("a", 15)]


@pytest.mark.parametrize("span", [1, 2, 31, 32, 33, 70])
def test_a_window_of_any_length_has_just_its_own_rows(span):
    times = [*range(150), *range(300, 400, 3), *range(400, 500)]
    rows = [("a", time * 37 % 101, time) for time in times]
    driven = rolling(f"{span}ms", v.min())
    driven.rows(*rows)
    least = [min(x for _, x, at in rows if time - span < at <= time) for time in times]
    assert driven.end() == [("a", x) for x in least]


@pytest.mark.parametrize("size", [1, 7, 1024])
@pytest.mark.parametrize("seed", range(4))
async def test_rows_in_order_pass_it_by_among_ties_and_late_and_bad_rows(seed, size):
    chance, now, rows, kept = Random(seed), 100, [], []
    for _ in range(600):
        key, value, kind = chance.choice("abc"), chance.randrange(1, 50), chance.randrange(10)
        if kind == 0 and kept:
            rows.append((key, value, now - 1))
        else:
            now += chance.choice([0, 0, 1, 1, 2, 30])
            rows.append((key, 0 if kind == 1 else value, now))
            kept += rows[-1:] * (kind != 1)
    late, bad = [], []
    windows = events(*rows).group_by("k").rolling("20ms", on_late=late.append)
    query = windows.select("k", "ts", share=st.udf(lambda x: 60 // x)(v).sum())
    found = await query.collect("tuples", batch_size=size, on_error=bad.append)
    assert found == [
        (key, time, sum(60 // x for k, x, at in kept if k == key and time - 20 < at <= time))
        for key, _, time in kept
    ]
    assert len(bad) == sum(row[1] == 0 for row in rows) > 0
    assert len(kept) + len(late) + len(bad) == len(rows)


def test_many_instants_with_no_result_still_pause():
    driven = Driven(stream().asof_join(stream(), on="k", how="inner"))
    driven.rows(*[("a", 0, time) for time in range(5_000)])
    pauses = list(driven.operator.process(1, Batch([], 5_000 * MS)))
    assert len(pauses) >= 4


class Echo:
    """Gives each value, and -1 when a key has been quiet for 2 ms."""

    def on_row(self, row, context: st.KeyContext):
        context.set_timer(context.time + timedelta(milliseconds=2))
        return {"v": row["v"]}

    def on_timer(self, context):
        return {"v": -1}


def test_a_timer_fires_in_its_turn_among_instants_that_are_ready_together():
    driven = Driven(stream().group_by("k").process(Echo, {"v": int}))
    driven.rows(("a", 1, 0), ("b", 2, 2), ("b", 3, 3), ("b", 4, 9))
    assert driven.watermark(20) == [(1,), (2,), (-1,), (3,), (-1,), (4,), (-1,)]
