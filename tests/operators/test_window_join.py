"""Window joins, and the aggregates that follow them."""

from collections import Counter

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import LEFT, RIGHT, Driven, plain, stream
from tests.support import events


def join(how="inner", slide=None):
    pairs = stream().join(stream(), on="k", how=how).time_window("10ms", slide, on_late=print)
    return Driven(pairs.select("v", "v_right"))


@pytest.mark.parametrize("ahead", [LEFT, RIGHT])
@pytest.mark.parametrize(
    ("how", "padded"),
    [
        ("inner", []),
        ("left", [(2, None), (3, None)]),
        ("right", [(None, 6), (None, 7)]),
        ("full", [(2, None), (3, None), (None, 6), (None, 7)]),
    ],
)
def test_a_window_is_paired_and_padded_when_both_sides_have_passed_it(how, padded, ahead):
    driven = join(how)
    driven.rows(("a", 1, 0), ("b", 2, 9), (None, 3, 5))
    driven.rows(("a", 4, 9), ("a", 5, 1), ("c", 6, 2), (None, 7, 5), side=RIGHT)
    assert driven.watermark(100, ahead) + driven.watermark(9, 1 - ahead) == []
    assert Counter(driven.watermark(10, 1 - ahead)) == Counter([(1, 4), (1, 5), *padded])
    assert set(driven.times) == {9}
    assert driven.is_empty()


def test_a_row_is_padded_in_each_sliding_window_that_has_no_partner_for_it():
    driven = join("full", "5ms")
    driven.rows(("a", 1, 4))
    driven.rows(("a", 2, 5), side=RIGHT)
    assert [driven.watermark(time) for time in (5, 10, 15)] == [[(1, None)], [(1, 2)], [(None, 2)]]
    assert driven.is_empty()


def test_a_row_is_late_only_once_its_own_input_has_closed_its_windows():
    driven = join()
    driven.watermark(15, LEFT)
    driven.rows(("a", 1, 9), ("a", 2, 11))
    driven.rows(("a", 3, 9), ("a", 4, 19), side=RIGHT)
    assert driven.late == [("a", 1, 9)]
    assert driven.end() == [(2, 4)]


async def run(table):
    return Counter(map(plain, await table.collect("tuples")))


LEFTS = ("a", 1, 1), ("b", 2, 2), ("a", 3, 11), ("b", 4, 12)
RIGHTS = ("a", 10, 3), ("a", 20, 4), ("b", 30, 13)


def pairs(how="left", slide=None):
    return events(*LEFTS).join(events(*RIGHTS), on="k", how=how).time_window("10ms", slide)


async def test_an_aggregate_after_the_join_is_for_each_window():
    table = pairs().select(st.window_start(), st.window_end(), st.count(), col("v_right").sum())
    assert await run(table) == Counter([(0, 10, 3, 30), (10, 20, 2, 30)])


async def test_a_grouped_aggregate_after_the_join_is_for_each_group_and_window():
    table = pairs().group_by("k").select("k", st.window_start(), col("v_right").count())
    assert await run(table) == Counter([("a", 0, 2), ("b", 0, 0), ("a", 10, 0), ("b", 10, 1)])


async def test_an_aggregate_after_a_sliding_join_does_not_mix_overlapping_windows():
    table = pairs("inner", "5ms").select(st.window_start(), st.window_end(), st.count())
    assert await run(table) == Counter([(-5, 5, 2), (0, 10, 2), (5, 15, 1), (10, 20, 1)])


async def test_a_filter_may_come_between_the_join_and_its_aggregate():
    table = pairs().where(col("v_right").is_null()).select(st.window_start(), col("v").sum())
    assert await run(table) == Counter([(0, 2), (10, 3)])


async def test_a_where_before_the_window_gives_the_keys_and_decides_what_matches():
    right = events(*RIGHTS).rename({"k": "j"})
    condition = (col("k") == col("j")) & (col("v_right") > 10 * col("v"))
    table = events(*LEFTS).join(right, how="left").where(condition).time_window("10ms")
    found = await run(table.select("v", "v_right"))
    assert found == Counter([(1, 20), (2, None), (3, None), (4, None)])
