"""The interval join, driven by hand."""

import random
from collections import Counter

import pytest

import streamtable as st
from streamtable import col
from tests.operators.harness import LEFT, MS, RIGHT, Driven, stream
from tests.support import at, events

HOWS = ["inner", "left", "right", "full"]
VALID = [
    (how, timestamp)
    for how in HOWS
    for timestamp in ("left", "right", "min", "max")
    if timestamp in ("min", "max") or how in ("inner", timestamp)
]


def join(how, lower, upper, *conditions, **options):
    pairs = stream().interval_join(stream(), on="k", how=how)
    for condition in conditions:
        pairs = pairs.where(condition)
    table = pairs.between(f"{lower}ms", f"{upper}ms", on_late=print, **options)
    return Driven(table.select("v", "v_right"))


def by_definition(lefts, rights, how, lower, upper, timestamp):
    """Return every result as (left v, right v, time)."""
    choose = {"left": lambda a, b: a, "right": lambda a, b: b, "min": min, "max": max}[timestamp]
    pairs = [
        (v, w, choose(s, t))
        for k, v, s in lefts
        for j, w, t in rights
        if k is not None and k == j and s + lower <= t <= s + upper
    ]
    padded = []
    if how in ("left", "full"):
        padded += [(v, None, s) for _, v, s in lefts if v not in {pair[0] for pair in pairs}]
    if how in ("right", "full"):
        padded += [(None, w, t) for _, w, t in rights if w not in {pair[1] for pair in pairs}]
    return Counter(pairs + padded)


@pytest.mark.parametrize("lead", [-1000, -9, 0, 9, 1000], ids="left ahead by {}".format)
@pytest.mark.parametrize(("lower", "upper"), [(-2, 3), (0, 0), (2, 5), (-5, -2)])
@pytest.mark.parametrize(("how", "timestamp"), VALID)
def test_results_meet_the_definition_and_leave_nothing_behind(how, timestamp, lower, upper, lead):
    chance, disorder = random.Random(7), 4
    sides = [
        [
            (chance.choice(["a", "b", "c", None]), n, n + chance.randint(0, disorder))
            for n in range(60)
        ]
        for _ in (LEFT, RIGHT)
    ]
    arrivals = [(n + side * lead, side, n) for side in (LEFT, RIGHT) for n in range(60)]
    driven, results = join(how, lower, upper, timestamp=timestamp), []
    for _, side, n in sorted(arrivals):
        results += driven.watermark(n, side) + driven.rows(sides[side][n], side=side)
    results += driven.watermark(70)

    timed = [(*result, time) for result, time in zip(results, driven.times, strict=True)]
    assert Counter(timed) == by_definition(*sides, how, lower, upper, timestamp)
    assert driven.late == []
    assert driven.is_empty()
    assert driven.sent >= 65 * MS


@pytest.mark.parametrize("first", [LEFT, RIGHT])
def test_a_pair_comes_as_soon_as_both_rows_are_in_and_is_never_padded(first):
    driven, rows = join("full", -2, 3), [("a", 1, 10), ("a", 2, 13)]
    assert driven.rows(rows[first], side=first) == []
    assert driven.rows(rows[1 - first], side=1 - first) == [(1, 2)]
    assert driven.end() == []
    assert driven.is_empty()


@pytest.mark.parametrize(
    ("side", "last_partner", "padded"), [(LEFT, 13, (1, None)), (RIGHT, 12, (None, 1))]
)
def test_a_row_is_padded_as_soon_as_the_other_side_has_passed_its_range(side, last_partner, padded):
    driven = join("full", -2, 3)
    driven.rows(("a", 1, 10), side=side)
    assert driven.watermark(1000, side) == []
    assert driven.watermark(last_partner, 1 - side) == []
    assert driven.operator.state_size() == 1
    assert driven.watermark(last_partner + 1e-6, 1 - side) == [padded]
    assert driven.is_empty()


def test_a_row_that_comes_out_of_order_is_padded_in_its_own_time():
    driven = join("left", 0, 1)
    driven.rows(("a", 1, 50), ("a", 2, 10), ("a", 3, 30))
    assert [driven.watermark(time, RIGHT) for time in (12, 32, 52)] == [
        [(2, None)],
        [(3, None)],
        [(1, None)],
    ]


def test_a_row_whose_range_has_been_passed_still_finds_its_partners_and_is_not_kept():
    driven = join("left", -2, 3)
    driven.rows(("a", 7, 11), side=RIGHT)
    driven.watermark(100, RIGHT)
    assert driven.rows(("a", 1, 10), ("a", 2, 20)) == [(1, 7), (2, None)]
    assert driven.operator.state_size() == 1


def test_a_null_key_matches_nothing_and_is_padded_at_once():
    driven = join("full", -2, 3)
    assert driven.rows((None, 1, 10)) == [(1, None)]
    assert driven.rows((None, 2, 10), side=RIGHT) == [(None, 2)]
    assert driven.is_empty()


@pytest.mark.parametrize(
    ("lower", "upper", "matches"),
    [
        (True, True, [8, 10, 13]),
        (False, True, [10, 13]),
        (True, False, [8, 10]),
        (False, False, [10]),
    ],
)
def test_an_exclusive_bound_leaves_out_its_own_instant(lower, upper, matches):
    driven = join("inner", -2, 3, lower_inclusive=lower, upper_inclusive=upper)
    driven.rows(*[("a", t, t) for t in (7, 8, 10, 13, 14)], side=RIGHT)
    assert driven.rows(("a", 0, 10)) == [(0, t) for t in matches]


def test_a_pair_that_fails_the_condition_does_not_count_as_a_match():
    driven = join("full", -2, 3, col("v") < col("v_right"))
    driven.rows(("a", 5, 10), ("a", 1, 10))
    assert driven.rows(("a", 3, 10), ("a", 0, 10), ("a", None, 10), side=RIGHT) == [(1, 3)]
    assert Counter(driven.end()) == Counter([(5, None), (None, 0), (None, None)])


@pytest.mark.parametrize("side", [LEFT, RIGHT])
def test_a_row_is_late_only_if_behind_its_own_inputs_watermark(side):
    driven = join("full", -2, 3)
    driven.watermark(10, side)
    driven.rows(("a", 1, 9), ("a", 2, 10), side=side)
    driven.rows(("a", 3, 9), side=1 - side)
    assert driven.late == [("a", 1, 9)]
    assert driven.end() == []


@pytest.mark.parametrize("how", HOWS)
def test_state_is_bounded_by_the_interval_not_by_the_input(how):
    driven, largest = join(how, -5, 5), 0
    for time in range(1000):
        for side in (LEFT, RIGHT):
            driven.rows(("hot", 0, time), (f"once {time} {side}", 0, time), side=side)
        driven.watermark(time)
        largest = max(largest, driven.operator.state_size(), len(driven.operator.timers))
    assert largest <= 2 * 2 * 22  # sides, rows a step, and steps in two spans


@pytest.mark.parametrize(
    ("how", "timestamp"),
    [("left", "right"), ("right", "left"), ("full", "left"), ("full", "right")],
)
def test_the_time_of_a_side_that_can_be_missing_is_refused(how, timestamp):
    with pytest.raises(st.PlanError, match='Use "min" or "max"'):
        join(how, 0, 1, timestamp=timestamp)


def test_reversed_bounds_are_refused_with_the_fix():
    with pytest.raises(st.PlanError, match=r"between\('1ms', '2ms'\)"):
        join("inner", 2, 1)


@pytest.mark.parametrize(
    ("lower", "upper"), [("-20ms", "30ms"), ("20ms", "30ms"), ("-30ms", "-20ms")]
)
@pytest.mark.parametrize(("how", "timestamp"), VALID)
async def test_no_joined_or_padded_row_is_late_for_a_window_after_it(how, timestamp, lower, upper):
    left = events(*[("abc"[n % 3], n, 7 * n) for n in range(30)])
    right = events(*[("abd"[n % 3], n, 11 * n) for n in range(20)])
    pairs = left.interval_join(right, on="k", how=how).between(lower, upper, timestamp=timestamp)
    late = []
    counts = (
        await pairs.time_window("1ms", on_late=late.append).select(st.count()).collect(batch_size=1)
    )
    assert late == []
    assert sum(row["count"] for row in counts) == len(await pairs) > 0


def small_join(**options):
    left, right = events(("a", 1, 10), ("b", 2, 20)), events(("a", 3, 12), ("c", 4, 30))
    return left.interval_join(right, on="k", how="full").between("0ms", "5ms", **options)


async def test_a_key_appears_once_from_whichever_side_is_there():
    assert sorted(await small_join(), key=lambda row: row["k"]) == [
        {"k": "a", "v": 1, "ts": 10, "v_right": 3, "ts_right": 12},
        {"k": "b", "v": 2, "ts": 20, "v_right": None, "ts_right": None},
        {"k": "c", "v": None, "ts": None, "v_right": 4, "ts_right": 30},
    ]


@pytest.mark.parametrize(("timestamp", "time"), [("min", 10), ("max", 12)])
async def test_process_gets_both_rows_and_their_times(timestamp, time):
    def describe(left, right, context):
        return {"seen": (left, right, context.left_time, context.right_time, context.time)}

    table = small_join(timestamp=timestamp).process(describe)
    rows = await table.select("seen", st.row_time()).sort("row_time").collect("tuples")
    assert [seen for seen, _ in rows] == [
        ({"k": "a", "v": 1, "ts": 10}, {"k": "a", "v": 3, "ts": 12}, at(10), at(12), at(time)),
        ({"k": "b", "v": 2, "ts": 20}, None, at(20), None, at(20)),
        (None, {"k": "c", "v": 4, "ts": 30}, None, at(30), at(30)),
    ]
    assert [moment for _, moment in rows] == [at(time), at(20), at(30)]


async def test_process_may_return_nothing_or_yield_several_rows():
    def unpaid(left, right, context):
        return left if right is None else None

    def each_side(left, right, context):
        yield from filter(None, (left, right))

    assert await small_join().process(unpaid, {"v": int}) == [{"v": 2}]
    assert sorted(row["v"] for row in await small_join().process(each_side)) == [1, 2, 3, 4]


async def test_a_process_function_that_changes_a_row_harms_no_other_pair():
    def take(left, right, context):
        return {"v": left.pop("v")}

    pairs = events(("a", 1, 0)).interval_join(events(("a", 2, 0), ("a", 3, 0)))
    assert await pairs.between("0s", "0s").process(take) == [{"v": 1}, {"v": 1}]


async def test_a_range_that_holds_no_instant_matches_nothing():
    def side():
        return st.from_rows([{"k": 1, "ts": n} for n in range(10)]).event_time("ts", unit="ns")

    pairs = side().interval_join(side(), on="k")
    nothing = pairs.between("0s", "0s", lower_inclusive=False, upper_inclusive=False)
    assert await nothing.collect(batch_size=1) == []
