"""Queries of the Table API: every stateful operator, in each way that it keeps its state."""

from datetime import UTC, datetime, timedelta

import streamtable as st
from streamtable import col
from tests.checkpoint_cases import Span
from tests.stores import user_code
from tests.stores.inputs import (
    AMOUNTS,
    ARRIVALS,
    CLOSE,
    EVENTS,
    EXPIRING,
    KVT,
    MIXED_TYPES,
    MONEY,
    TWO_INPUTS,
    Right,
    at,
    kvt,
    many_keys,
    ms,
)
from tests.stores.queries import Query, as_it_is

v, x = col("v"), col("x")
# Aggregates that keep their values are stored in another way than those that do not.
PLAIN = (st.count(), v.sum(), v.min(), v.max(), v.mean(), v.first(), v.last(), v.std(), x.sum())
EVERY = (
    *PLAIN,
    *(v.count(), v.var(), v.count_distinct(), v.median(), v.quantile(0.9), v.collect()),
    *(Span()(v), v.sum(where=col("g") == 1).alias("odd")),
)
DECIMALS = (v.sum(), v.mean(), v.max(), v.median(), col("at").min())
BOUNDS = st.window_start(), st.window_end()


def keyed(table, **options):
    return table.group_by("k", **options)


def windowed(windows, aggregates=PLAIN):
    return windows.select("k", *BOUNDS, *aggregates)


def _counted(size, slide=None, aggregates=PLAIN, steps=EVENTS, **options):
    return Query(
        lambda t: keyed(t).count_window(size, slide, **options).select("k", *aggregates), steps
    )


def _in_time(*sizes, aggregates=PLAIN, **options):
    return Query(lambda t: windowed(keyed(t).time_window(*sizes, **options), aggregates))


def _process(cls, steps=EVENTS, schema=None, **options):
    return Query(lambda t: keyed(t).process(cls, **options), steps, schema)


def _of_two(build, steps=TWO_INPUTS, **options):
    return Query(build, steps, inputs=2, ordered=False, **options)


def _interval(how, **options):
    return _of_two(lambda a, b: a.interval_join(b, "k", how).between("-14ms", "3ms", **options))


def _lone_column(how):
    def build(a, b):
        sides = a.select("k", "id"), b.select("k", w=v)
        return st.Table.interval_join(*sides, "k", how).between("-14ms", "3ms").select("id", "w")

    return _of_two(build)


def _only_keys(a, b):
    return a.select("k").interval_join(b.select("k"), "k", "full").between("-14ms", "3ms")


def _join_of_windows(a, b):
    left, right = (keyed(t).time_window("10ms").select("k", v.sum()) for t in (a, b))
    return left.interval_join(right, "k", "left").between("-20ms", "0ms")


def _calendar(size, slide=None):
    # Berlin's clocks go forward on the 26th, just after the checkpoint.
    times = [datetime(2023, 3, 14, tzinfo=UTC) + timedelta(hours=11 * n) for n in range(40)]
    rows = [{"k": "ab"[n % 2], "v": n, "at": time} for n, time in enumerate(times)]
    return Query(
        lambda t: windowed(keyed(t).time_window(size, slide, tz="Europe/Berlin"), [v.sum()]),
        (rows[:25], rows[25:]),
        {"k": str, "v": int, "at": datetime},
        timing=lambda t: t.event_time("at"),
    )


def _early(*sizes, before, after):
    def build(t):
        windows = keyed(t).time_window(*sizes, emit_every="1s")
        return windows.select("k", *BOUNDS, st.is_final(), v.sum(), v.collect())

    return Query(build, (before, after), KVT)


def _fork(t):
    shared = keyed(t).with_columns(total=v.sum())
    return [
        keyed(shared).time_window("25ms").select("k", col("total").max()),
        shared.count_window(5).select(col("total").sum()),
        shared,
    ]


def _may_idle(table):
    return table.event_time("ts", unit="ms", delay="5ms", idle="500ms")


def _with_idle_input(before, after):
    def build(a, b, late):
        return a.interval_join(b, "k", "full").between("-50ms", "0ms", on_late=late)

    return _of_two(build, (before, after), timing=_may_idle, late=True)


def _untyped(build, steps=MIXED_TYPES):
    return Query(build, steps, open=True)


_AWARE_THEN_NAIVE = kvt(("a", at(5), 0)), kvt(("b", datetime(2024, 1, 1), 1), ("b", at(9), 2))
_NAN = float("nan")
_ODD_KEYS = [{"k": key, "v": 1} for key in (_NAN, None, 1, "1", True, 2**70, b"1", at(1))]
_NAMES = {"a": {"name": "Ada"}, "b": {"name": "Bo"}}
_NAME_ROWS = [{"k": "a", "name": "Ada"}, {"k": "c", "name": "Cy"}]

_RUNNING = {
    "running-keyed": Query(lambda t: keyed(t).select("k", *EVERY)),
    "running-global": Query(lambda t: t.select(*EVERY)),
    "running-one-slot": Query(lambda t: keyed(t).select("k", v.sum())),
    "running-global-one-slot": Query(lambda t: t.select(st.count()), timing=as_it_is),
    "running-several-keys": Query(
        lambda t: t.group_by("k", "g", big=v > 9).select("k", "g", "big", *PLAIN)
    ),
    "running-ttl": Query(lambda t: keyed(t, ttl="9ms").select("k", v.sum()), EXPIRING),
    "running-ttl-by-arrival": Query(
        lambda t: keyed(t, ttl="7ms").select("k", v.sum()), ARRIVALS, timing=as_it_is
    ),
    "running-decimal": Query(lambda t: keyed(t).select("k", *DECIMALS), AMOUNTS, MONEY),
    "running-untyped": _untyped(lambda t: keyed(t).select("k", v.min(), v.max())),
    "running-untyped-sum": _untyped(
        lambda t: keyed(t).select("k", v.sum()),
        (kvt(("a", 1.5, 0)), [{**AMOUNTS[0][1], "ts": 1}, *kvt(("a", 2, 2))]),
    ),
    "running-aware-times": Query(
        lambda t: keyed(t).select("k", v.max()), _AWARE_THEN_NAIVE, {**KVT, "v": datetime}
    ),
    "running-odd-keys": Query(
        lambda t: keyed(t).select("k", v.sum()), (_ODD_KEYS, _ODD_KEYS), timing=as_it_is, open=True
    ),
    "running-many-keys": Query(lambda t: keyed(t).select("k", v.sum()), many_keys(2100), KVT),
    "running-on-error": Query(
        lambda t: keyed(t).select("k", v.max()), MIXED_TYPES, open=True, bad=True
    ),
    "with-columns": Query(
        lambda t: keyed(t).with_columns(
            before=v.shift(),
            earlier=v.shift(3),
            total=v.sum(),
            smooth=v.ewm_mean(alpha=0.3),
            plain=v.ewm_mean(alpha=0.3, adjust=False),
        )
    ),
    "with-columns-ttl": Query(
        lambda t: keyed(t, ttl="9ms").with_columns(before=v.shift()), EXPIRING
    ),
}

_COUNT_WINDOWS = {
    "count-tumbling": _counted(4, aggregates=EVERY),
    "count-global": Query(lambda t: t.count_window(7).select(v.sum())),
    "count-two-panes": _counted(4, 2),
    "count-three-panes": _counted(6, 2),
    "count-uneven": _counted(5, 3),
    "count-sliding": _counted(7, 2),
    "count-sliding-values": _counted(4, 2, EVERY),
    "count-slide-past-size": _counted(4, 5),
    "count-ttl": _counted(3, 1, steps=EXPIRING, ttl="9ms"),
    "count-sliding-ttl": _counted(8, 1, steps=EXPIRING, ttl="9ms"),
    "count-long": Query(lambda t: t.count_window(40, 1).select(*PLAIN, v.median())),
}

_TIME_WINDOWS = {
    "tumbling": _in_time("25ms", aggregates=EVERY),
    "tumbling-one-slot": _in_time("10ms", aggregates=[v.sum()], offset="1ms"),
    "tumbling-global": Query(lambda t: t.time_window("25ms").select(*BOUNDS, *PLAIN)),
    "tumbling-several-keys": Query(
        lambda t: t.group_by("k", "g").time_window("25ms").select("k", "g", *BOUNDS, v.sum())
    ),
    "tumbling-decimal": Query(
        lambda t: windowed(keyed(t).time_window("25ms"), DECIMALS), AMOUNTS, MONEY
    ),
    "tumbling-untyped": _untyped(lambda t: windowed(keyed(t).time_window("25ms"), [v.max()])),
    "tumbling-stacked": Query(
        lambda t: (
            windowed(keyed(t).time_window("10ms"))
            .time_window("40ms")
            .select(*BOUNDS, col("v_sum").max())
        )
    ),
    "tumbling-on-late": Query(
        lambda t, late: windowed(keyed(t).time_window("4ms", on_late=late)), late=True
    ),
    "tumbling-by-arrival": Query(
        lambda t: windowed(keyed(t).time_window("25ms")), ARRIVALS, timing=as_it_is
    ),
    "sliding": _in_time("50ms", "7ms"),
    "sliding-values": _in_time("30ms", "10ms", aggregates=EVERY),
    "sliding-slide-past-size": _in_time("12ms", "20ms"),
    "sliding-long": Query(lambda t: t.time_window("100ms", "1ms").select(*BOUNDS, x.sum())),
    "sliding-many-keys": Query(
        lambda t: windowed(keyed(t).time_window("20ms", "10ms"), [v.sum()]), many_keys(1100), KVT
    ),
    "sliding-by-arrival": Query(
        lambda t: windowed(keyed(t).time_window("30ms", "10ms")), ARRIVALS, timing=as_it_is
    ),
    "calendar-days": _calendar("1d"),
    "calendar-weeks": _calendar("1w"),
    "calendar-months": _calendar("1mo"),
    "calendar-sliding": _calendar("3d", "1d"),
    "lateness-tumbling": _in_time("10ms", aggregates=EVERY, allowed_lateness="20ms"),
    "lateness-sliding": Query(
        lambda t, late: windowed(
            keyed(t).time_window("20ms", "5ms", allowed_lateness="12ms", on_late=late)
        ),
        late=True,
    ),
    # An early result is due, and every group has changed since it was last shown.
    "early-tumbling": _early(
        "25ms",
        before=[*kvt(("a", 1, 0)), ms(1000), *kvt(("a", 2, 3), ("b", 3, 27)), ms(400)],
        after=[ms(600), *kvt(("a", 4, 28), ("b", 5, 60)), ms(1000)],
    ),
    "early-sliding": _early(
        "30ms",
        "10ms",
        before=[*kvt(("a", 1, 0)), ms(1000), *kvt(("b", 2, 3), ("c", 3, 27)), ms(400)],
        after=[ms(600), *kvt(("a", 4, 28), ("b", 5, 60)), ms(1000)],
    ),
    "session": Query(lambda t: windowed(keyed(t).session_window("4ms"), EVERY)),
    "session-global": Query(lambda t: t.session_window("9ms").select(*BOUNDS, v.sum())),
    # Sessions that end together come in the order in which they began; a row merges two of d's.
    "session-ties": Query(
        lambda t: windowed(keyed(t).session_window("2ms"), [v.collect()]),
        (
            kvt(("d", 1, 10), ("d", 2, 14), ("c", 3, 12), ("b", 4, 13)),
            kvt(("a", 5, 13), ("c", 6, 13), ("d", 7, 12), ("a", 8, 40)),
        ),
        KVT,
    ),
    "session-on-late": Query(
        lambda t, late: windowed(keyed(t).session_window("2ms", on_late=late)), late=True
    ),
    "session-by-arrival": Query(
        lambda t: windowed(keyed(t).session_window("6ms")), ARRIVALS, timing=as_it_is
    ),
    "rolling": Query(lambda t: keyed(t).rolling("30ms").select("k", "id", "ts", *PLAIN)),
    "rolling-values": Query(lambda t: keyed(t).rolling("12ms").select("k", "id", *EVERY)),
    "rolling-global-long": Query(lambda t: t.rolling("100ms").select("id", x.sum())),
    "rolling-one-instant": Query(lambda t: keyed(t).rolling("1ns").select("id", v.sum())),
    "rolling-on-late": Query(
        lambda t, late: keyed(t).rolling("9ms", on_late=late).select("id", v.sum()), late=True
    ),
    "rolling-by-arrival": Query(
        lambda t: keyed(t).rolling("9ms").select("id", v.sum()), ARRIVALS, timing=as_it_is
    ),
}

_ORDERING = {
    "top": Query(lambda t: windowed(keyed(t).time_window("12ms")).top(2, "count", rank="place")),
    "top-per": Query(
        lambda t: (
            t.group_by("k", "g")
            .time_window("24ms", "12ms")
            .select("k", "g", *BOUNDS, v.sum())
            .top(1, "v_sum", per="g")
        )
    ),
    "top-untyped": _untyped(
        lambda t: windowed(keyed(t).time_window("10ms"), [v.first()]).top(2, "v_first"),
        ([*kvt(("a", 1, 0)), at(20)], kvt(("a", "text", 30), ("b", 3, 31))),
    ),
    # Results wait in `top` only while another input is behind.
    "top-of-two-inputs": _of_two(
        lambda a, b: (
            windowed(keyed(a).time_window("10ms"))
            .union(windowed(keyed(b).time_window("10ms")))
            .top(6, "v_sum", rank="place")
        )
    ),
    "distinct": Query(lambda t: t.distinct("k", within="7ms")),
    "distinct-rows": Query(lambda t: t.select("k", "g").distinct(within="15ms")),
    "limit": Query(lambda t: t.limit(len(EVENTS[0]) + len(EVENTS[1]) - 1)),
    "limit-reached": Query(lambda t: [t.limit(3), t.select(st.count())]),
    "sort": Query(lambda t: t.sort("v", "k"), finite=True),
    "sort-descending": Query(lambda t: t.sort("x", descending=True), timing=as_it_is, finite=True),
    "sort-untyped": _untyped(lambda t: t.limit(100).sort("v")),
    "sort-several-runs": Query(
        lambda t: t.select("v").sort("v"), many_keys(8200), KVT, timing=as_it_is, finite=True
    ),
}

_PROCESS = {
    "process-timers": _process(user_code.Bursts),
    # At the checkpoint, a's timer has outlived its ttl, b has been renewed, and c is soon to go.
    "process-ttl": _process(
        user_code.Reminder,
        (
            kvt(("a", 30, 0), ("b", 0, 12), ("c", 0, 13), ("b", 0, 19), ("d", 0, 25)),
            kvt(("b", 0, 27), ("c", 0, 28), ("a", 0, 35), ("d", 0, 60)),
        ),
        KVT,
        ttl="10ms",
    ),
    "process-slots": _process(user_code.Slotted),
    "process-getstate": _process(user_code.Locked),
    "process-setstate": _process(user_code.Packed),
    "process-every-class-of-value": _process(user_code.Hoard),
    "process-on-late": Query(
        lambda t, late: t.group_by("k", "g").process(user_code.Slotted, on_late=late), late=True
    ),
    "process-by-arrival": Query(
        lambda t: keyed(t).process(user_code.Bursts), ARRIVALS, timing=as_it_is
    ),
}

_JOINS = {
    **{
        f"window-join-{how}": _of_two(lambda a, b, how=how: a.join(b, "k", how).time_window("20ms"))
        for how in ("inner", "left", "right", "full")
    },
    "window-join-sliding": _of_two(
        lambda a, b: a.join(b, "k", "full").time_window("20ms", "10ms").select("id", "id_right")
    ),
    "window-join-aggregates": _of_two(
        lambda a, b: (
            a.join(b)
            .where(col("k") == col("k_right"), v < col("v_right"))
            .time_window("30ms", "10ms")
            .select(*BOUNDS, st.count(), col("v_right").sum())
        )
    ),
    **{f"interval-join-{how}": _interval(how) for how in ("inner", "left", "right", "full")},
    "interval-join-exclusive": _interval("inner", lower_inclusive=False, timestamp="left"),
    "interval-join-lone-column-inner": _lone_column("inner"),
    "interval-join-lone-column-full": _lone_column("full"),
    "interval-join-only-keys": _of_two(_only_keys),
    "interval-join-of-windows": _of_two(_join_of_windows),
    "interval-join-process": _of_two(
        lambda a, b: (
            a.interval_join(b, "k", "full").between("-14ms", "3ms").process(user_code.describe_pair)
        )
    ),
    "interval-join-then-window": _of_two(
        lambda a, b: (
            keyed(a.interval_join(b, ["k", "g"], "left").between("-14ms", "3ms"))
            .time_window("25ms")
            .select("k", *BOUNDS, st.count(), col("v_right").sum())
        )
    ),
    "interval-join-on-late": _of_two(
        lambda a, b, late: a.interval_join(b, "k").between("-14ms", "3ms", on_late=late), late=True
    ),
    "interval-join-with-itself": Query(
        lambda t: t.interval_join(t, "k", "left").between("1ms", "9ms").select("id", "id_right"),
        ordered=False,
    ),
    "asof-join": _of_two(lambda a, b: a.asof_join(b, "k")),
    "asof-join-tolerance": _of_two(lambda a, b: a.asof_join(b, "k", tolerance="6ms")),
    "asof-join-strictly-before": _of_two(
        lambda a, b: a.asof_join(b, "k", allow_exact_matches=False, how="inner")
    ),
    # A lookup stores no rows, but has its place in the store.
    "lookup-mapping": Query(
        lambda t: (
            t.lookup(_NAMES, "k", schema={"name": str}).group_by("name").select("name", v.sum())
        )
    ),
    "lookup-table": Query(
        lambda t: (
            t.lookup(st.from_rows(_NAME_ROWS), "k", how="inner", refresh="1m")
            .group_by("name")
            .time_window("25ms")
            .select("name", v.sum())
        )
    ),
}

_FLOW = {
    "union": _of_two(
        lambda a, b: windowed(keyed(a.union(b)).time_window("25ms"), [st.count(), v.sum()])
    ),
    # A row is late by its own input's watermark, which is 95 for the first and 15 for the second.
    "two-watermarks": _of_two(
        lambda a, b, late: a.interval_join(b, "k", "full").between("-90ms", "0ms", on_late=late),
        (
            [*kvt(("a", 1, 100)), *map(Right, kvt(("a", 2, 20)))],
            [*kvt(("a", 3, 94), ("a", 4, 95)), *map(Right, kvt(("a", 5, 14), ("a", 6, 15)))],
        ),
        schema=KVT,
        late=True,
    ),
    "watermark-advanced": Query(
        lambda t, late: windowed(keyed(t).time_window("10ms", on_late=late), [v.sum()]),
        ([*kvt(("a", 1, 0)), at(50)], kvt(("a", 2, 45), ("a", 3, 50))),
        KVT,
        late=True,
    ),
    # Silence moves the watermark on from the stored largest time, not from the row after it.
    "watermark-idle": Query(
        lambda t, late: windowed(keyed(t).time_window("2ms", on_late=late), [v.sum()]),
        (
            kvt(("a", 1, 100), ("a", 2, 900)),
            [*kvt(("a", 3, 896)), ms(600), *kvt(("a", 4, 1492), ("a", 5, 1495))],
        ),
        KVT,
        timing=_may_idle,
        late=True,
    ),
    # An input that has never had a row has been lent the watermark of the other.
    "watermark-lent": _with_idle_input(
        [ms(300), *kvt(("a", 1, 100)), ms(300)], [*map(Right, kvt(("a", 2, 90), ("a", 3, 96)))]
    ),
    # The first input has ended, so the second's silence counts from where that had got to.
    "watermark-of-ended-input": _with_idle_input(
        [*kvt(("a", 1, 100)), timedelta(), CLOSE],
        [ms(600), *map(Right, kvt(("a", 2, 96), ("a", 3, 5000)))],
    ),
    "async-udf": Query(
        lambda t: (
            keyed(t.with_columns(v=user_code.doubled(v)))
            .time_window("25ms")
            .select("k", total=user_code.doubled(v.sum()))
        )
    ),
    "fork": Query(_fork),
}

# A store does not say which groups have been shown, so `a` may be shown again.
UNCHANGED_GROUP = _early(
    "25ms",
    before=[*kvt(("a", 1, 0)), ms(1000), *kvt(("b", 2, 3)), ms(400)],
    after=[ms(600), *kvt(("a", 4, 28)), ms(1000)],
)

CASES = _RUNNING | _COUNT_WINDOWS | _TIME_WINDOWS | _ORDERING | _PROCESS | _JOINS | _FLOW
