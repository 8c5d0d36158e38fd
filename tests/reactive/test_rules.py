"""What the reactive steps do where ReactiveX has no answer."""

import math
import random
from datetime import timedelta
from decimal import Decimal

import pytest

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock
from tests.support import EPOCH, KVT, at, events, ms

PACED = ["debounce", "throttle", "sample"]


async def values(table, column="v", **options):
    return [row[column] for row in await table.collect(**options)]


@pytest.mark.parametrize("size", [1, 100, 1024])
@pytest.mark.parametrize("instants", [1, 3, 500, 10**6])
async def test_in_time_order_is_a_stable_sort(instants, size, monkeypatch):
    monkeypatch.setattr("streamtable.state.backlog.SORTED_AT_ONCE", 150)
    chance = random.Random(instants)
    rows = [("a", n, chance.randrange(instants)) for n in range(1500)]
    ordered = events(*rows, delay="1h").in_time_order()
    assert await ordered.collect("tuples", batch_size=size) == sorted(rows, key=lambda row: row[2])


async def test_a_backfill_gives_all_history_before_the_live_rows_that_came_first():
    history, live, seen = events(*(("old", n, n) for n in range(5000))), st.inbox(KVT), []
    both = history.union(live.table.event_time("ts", unit="ms")).in_time_order()
    async with st.start(both.into(lambda row: seen.append(row["v"]))) as job:
        await live.send({"k": "new", "v": 5000, "ts": 5000})
        await live.send({"k": "new", "v": 5001, "ts": 5001})
        await job.flush()
        assert seen == list(range(5002))


async def test_with_idle_a_backfill_does_not_wait_for_a_feed_that_never_speaks():
    clock, seen = ManualClock(EPOCH), []
    live = st.inbox(KVT).table.event_time("ts", unit="ms", idle="5s")
    both = events(("old", 1, 1), ("old", 2, 2)).union(live).in_time_order()
    async with st.start(both.into(seen.append), clock=clock):
        await clock.advance("4s")
        assert seen == []
        await clock.advance("1s")
        assert len(seen) == 2


@pytest.mark.parametrize("step", [*PACED, "in_time_order"])
async def test_rows_behind_the_watermark_go_to_on_late(step):
    late, period = [], ["1ms"] * (step in PACED)
    table = events(("a", 1, 10), ("a", 2, 30), ("a", 3, 20), ("a", 4, 40))
    assert await values(getattr(table, step)(*period, on_late=late.append)) == [1, 2, 4]
    assert late == [{"k": "a", "v": 3, "ts": 20}]


async def test_throttle_gives_a_live_row_without_waiting_for_the_next():
    inbox, seen = st.inbox(KVT), []
    query = inbox.table.event_time("ts", unit="ms").throttle("1s")
    async with st.start(query.into(seen.append)) as job:
        await inbox.send({"k": "a", "v": 1, "ts": 5})
        await job.flush()
        assert len(seen) == 1


async def test_by_the_clock_a_silence_ends_as_soon_as_it_has_lasted_the_period():
    clock, inbox, seen = ManualClock(EPOCH), st.inbox(), []
    async with st.start(inbox.table.debounce("1s").into(seen.append), clock=clock):
        await inbox.send({"n": 1})
        await clock.advance("999ms")
        assert seen == []
        await clock.advance("1ms")
        assert seen == [{"n": 1}]


@pytest.mark.parametrize("step", PACED)
async def test_a_quiet_key_holds_no_state(step):
    clock, inbox = ManualClock(EPOCH), st.inbox(KVT)
    query = getattr(inbox.table.group_by("k"), step)("1s")
    async with st.start(query.into(lambda row: None), clock=clock) as job:
        for key in "abc":
            await inbox.send({"k": key, "v": 0, "ts": 0})
        await job.flush()
        assert sum(stage.state_size for stage in job.stats().stages) == 3
        await clock.advance("2s")
        assert sum(stage.state_size + stage.timers for stage in job.stats().stages) == 0


@pytest.mark.parametrize("size", [1, 1024])
@pytest.mark.parametrize("step", PACED)
async def test_results_are_on_time_for_a_later_window(step, size):
    table = events(*(("a", n, n * 7) for n in range(100)))
    paced = getattr(table, step)("5ms")
    counts = await values(paced.time_window("3ms").select(v=st.count()), batch_size=size)
    assert sum(counts) == 100


@pytest.mark.parametrize("schema", [None, {"v": float, "w": object}])
async def test_changed_takes_null_for_null_and_nan_for_nan(schema):
    given = [None, None, math.nan, float("nan"), 1.0, 1.0, None]

    async def rows():
        for value in given:
            yield {"v": value, "w": [1]}

    table = st.from_rows(rows(), schema)
    assert repr(await values(table.changed())) == "[None, nan, 1.0, None]"


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    "make", [Decimal, lambda text: [float(text)], lambda text: {"in": [1, {"v": float(text)}]}]
)
async def test_changed_takes_any_nan_for_nan_also_after_a_restart(make, typed, tmp_path):
    seen = []
    for texts in ["nan", "nan"], ["nan", "1", "1"]:
        inbox = st.inbox({"v": type(make("1"))} if typed else None)
        async with st.start(inbox.table.changed().into(seen.append), checkpoint=tmp_path / "s.db"):
            for text in texts:
                await inbox.send({"v": make(text)})
    assert repr(seen) == repr([{"v": make("nan")}, {"v": make("1")}])


@pytest.mark.parametrize("period", ["1w", "2w", "7d", "36h"])
async def test_the_periods_of_sample_are_those_of_time_window(period):
    days = events(*(("a", n, n * 86_400_000) for n in range(-20, 20)))
    lasts = days.time_window(period).select(col("v").last(), st.row_time())
    sampled = days.sample(period).select("v", st.row_time())
    assert await sampled.collect("tuples") == await lasts.collect("tuples")


async def test_changed_compares_expressions_and_needs_no_time():
    table = st.from_rows([{"v": v} for v in (1, 2, 7, 8, 3)])
    assert await values(table.changed(col("v") > 5)) == [1, 7, 3]


@pytest.mark.parametrize("size", [1, 1024])
async def test_changed_gives_a_forgotten_keys_next_row(size):
    table = events(("a", 1, 0), ("a", 1, 10), ("a", 1, 20), ("a", 1, 31))
    changed = table.group_by("k", ttl="10ms").changed("v")
    assert await values(changed, "ts", batch_size=size) == [0, 31]


async def test_changed_feeds_an_updating_table():
    table = events(("a", 1, 0), ("a", 1, 1), ("b", 1, 2), ("a", 2, 3))
    flips = table.group_by("k").changed("v").group_by("k").agg(st.count())
    assert sorted(await flips.collect("tuples")) == [("a", 2), ("b", 1)]


async def test_a_key_that_cannot_be_one_is_a_bad_row():
    bad, rows = [], [{"k": [], "ts": 0}, {"k": "a", "ts": 1}]
    table = st.from_rows(rows).event_time("ts", unit="s").group_by("k").debounce("1s")
    assert await values(table, "k", on_error=bad.append) == ["a"]
    assert len(bad) == 1


@pytest.mark.parametrize("closed", [True, False])
async def test_combine_latest_loses_no_column_whose_name_is_taken(closed):
    def table(row):
        rows = st.from_rows([row])
        return rows if closed else rows.flat_map(dict)

    tables = table({"p": 1}), table({"p": 2, "p_right": 3}), table({"q": 4})
    assert await st.combine_latest(*tables) == [{"p": 1, "p_right_right": 2, "p_right": 3, "q": 4}]


@pytest.mark.parametrize("size", [1, 1024])
async def test_tables_with_no_time_are_combined_one_after_the_other_and_before_the_rest(size):
    a, b = (st.from_rows([{name: n} for n in (1, 2)]) for name in "ab")
    assert await st.combine_latest(a, b).collect("tuples", batch_size=size) == [(2, 1), (2, 2)]
    timed = events(("k", 7, 0), ("k", 8, 5)).select("v")
    assert await st.combine_latest(timed, a).collect("tuples", batch_size=size) == [(7, 2), (8, 2)]


async def test_a_list_before_a_live_table_gives_it_a_first_row():
    limits, prices, seen = st.inbox({"limit": int}), st.inbox({"price": int}), []
    both = st.combine_latest(prices.table, st.from_rows([{"limit": 5}]).union(limits.table))
    query = both.select("price", "limit", at=st.row_time())
    async with st.start(query.into(seen.append), clock=ManualClock(EPOCH)) as job:
        for inbox, row in (prices, {"price": 1}), (limits, {"limit": 9}):
            await inbox.send(row)
            await job.flush()
    assert seen == [{"price": 1, "limit": limit, "at": EPOCH} for limit in (5, 9)]


async def test_combine_latest_pairs_keys_with_different_names_and_forgets_them():
    ours = events(("a", 1, 0), ("a", 2, 50)).group_by("k", ttl="20ms")
    theirs = events(("a", 3, 10), ("a", 4, 60)).select(name="k", w="v").group_by(k="name")
    assert await st.combine_latest(ours, theirs).select("v", "w").collect("tuples") == [
        (1, 3),
        (2, 4),
    ]


class Watchdog:
    def on_row(self, row, context):
        context.set_timer(context.time + timedelta(milliseconds=10))
        yield {"saw": row["v"]}

    def on_timer(self, context):
        yield {"saw": (context.key, ms(context.time), context.ended)}


@pytest.mark.parametrize("size", [1, 1024])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("order", ["time", "arrival"])
async def test_only_a_timer_whose_time_never_came_is_told_of_the_end(order, shared, size):
    table, seen = events(("a", 1, 0), ("b", 2, 5), ("c", 3, 12), ("d", 4, 13)), []
    watched = table.where(col("k") != "d").group_by("k").process(Watchdog, order=order)
    others = [table.into(lambda row: None)] * shared
    await st.run(watched.into(lambda row: seen.append(row["saw"])), *others, batch_size=size)
    timers = [("a", 10, False), ("b", 15, True), ("c", 22, True)]
    assert [one for one in seen if isinstance(one, tuple)] == timers


@pytest.mark.parametrize("size", [1, 2, 1024])
async def test_by_arrival_no_row_waits_or_is_late_and_timers_follow_the_watermark(size):
    table = events(("a", 1, 20), ("b", 2, 35), ("c", 3, 0), ("b", 4, 40), ("b", 5, 41))
    seen = await values(
        table.group_by("k").process(Watchdog, order="arrival"), "saw", batch_size=size
    )
    assert seen == [1, 2, ("a", 30, False), 3, 4, ("c", 35, False), 5, ("b", 51, True)]


async def test_results_by_arrival_are_late_for_a_window_as_their_rows_would_be():
    class Same:
        def on_row(self, row, context):
            return row

    late, table = [], events(("a", 1, 20), ("a", 2, 0)).process(Same, KVT, order="arrival")
    assert await values(table.time_window("5ms", on_late=late.append).select(v=st.count())) == [1]
    assert [row["v"] for row in late] == [2]


async def test_by_arrival_a_table_needs_no_time_and_a_timer_fires_at_its_end():
    class Total:
        total = 0

        def on_row(self, row, context):
            self.total += row["v"]
            context.set_timer(at(0))

        def on_timer(self, context):
            return {"v": (self.total, context.ended)}

    table = st.from_rows([{"v": 1}, {"v": 2}])
    assert await values(table.process(Total, order="arrival")) == [(3, True)]
    with pytest.raises(st.RowError, match="has no time"):
        await table.process(Watchdog, order="arrival")


TIMED, UNTIMED = events(("a", 1, 0)), st.from_rows([{"k": "a"}])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TIMED.debounce(5), "period"),
        (lambda: TIMED.throttle("0s"), "period"),
        (lambda: TIMED.sample("-1s"), "period"),
        (lambda: UNTIMED.debounce("1s"), "debounce needs each row's time"),
        (UNTIMED.in_time_order, "event_time"),
        (lambda: TIMED.group_by("k", ttl="1s").sample("1s"), "Leave ttl= out"),
        (lambda: TIMED.changed("w"), "no column 'w'"),
        (lambda: TIMED.changed(col("v").sum()), "sum"),
        (lambda: TIMED.latest("k").changed(), r"\.changes\(\)"),
        (lambda: TIMED.latest("k").throttle("1s"), r"\.changes\(\)"),
        (lambda: UNTIMED.process(Watchdog), 'order="arrival"'),
        (lambda: TIMED.process(Watchdog, order="key"), "one of 'time', 'arrival'"),
        (lambda: TIMED.process(Watchdog, order="arrival", on_late=print), "no row is late"),
        (lambda: st.combine_latest(TIMED), "at least two"),
        (lambda: st.combine_latest(TIMED, 3), "takes tables"),
        (lambda: st.combine_latest(TIMED, st.inbox().table), "cannot mix"),
        (lambda: st.combine_latest(TIMED, TIMED.group_by("k")), "same names"),
        (lambda: st.combine_latest(TIMED, TIMED.latest("k")), r"\.changes\(\)"),
        (
            lambda: st.combine_latest(TIMED.group_by("k", ttl="1s"), TIMED.group_by("k", ttl="2s")),
            "one ttl=",
        ),
        (
            lambda: st.combine_latest(TIMED.group_by("k", ttl="1s"), UNTIMED.group_by("k")),
            "needs a time",
        ),
    ],
)
def test_an_argument_that_cannot_work_is_refused_at_the_call(build, message):
    with pytest.raises(st.PlanError, match=message):
        build()


@pytest.mark.parametrize("size", [1, 7, 1024])
async def test_results_that_come_out_of_order_with_no_delay_are_still_put_in_order(size):
    left = events(*(("a", n, 10 * n) for n in range(300)))
    right = events(*(("a", -n, 10 * n + 5) for n in range(300))).rename({"v": "w", "ts": "later"})
    pairs = left.interval_join(right, on="k").between("0ms", "50ms", timestamp="right")
    times = await values(pairs.in_time_order(), "later", batch_size=size)
    assert times == [10 * n + 5 for n in range(300) for _ in range(min(5, n + 1))]
