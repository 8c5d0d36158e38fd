"""Every aggregate, in every kind of window, against DuckDB."""

import itertools
import math
import random
from decimal import Decimal

import duckdb
import pandas as pd
import pytest

import streamtable as st
from streamtable import col
from tests.expr.evaluation import closed, open_, run, values

v = col("v")
AGGREGATES = {
    "sum(v)": v.sum,
    "min(v)": v.min,
    "max(v)": v.max,
    "avg(v)": v.mean,
    "count(v)": v.count,
    "count(*)": st.count,
    "count(DISTINCT v)": v.count_distinct,
    "arg_min(v, place)": v.first,
    "arg_max(v, place)": v.last,
    "stddev_samp(v)": v.std,
    "var_samp(v)": v.var,
    "median(v)": v.median,
    "quantile_cont(v, 0.3)": lambda where: v.quantile(0.3, where=where),
    "list(v ORDER BY place)": v.collect,
}
DELAY = 8


def make_rows():
    """Make rows with nulls everywhere, and times that are out of order and often equal."""
    pick = random.Random(1)
    return [
        {
            "n": n,
            "k": pick.choice(["a", "b", None]),
            "v": pick.choice([None, None, *range(-3, 4)]),
            "w": pick.choice([None, False, True, True]),
            "ts": 100 + n // 2 - pick.randrange(DELAY),
        }
        for n in range(150)
    ]


ROWS = make_rows()
# How to window; the column that orders rows; and SQL for each result's group `g` with its rows.
NUMBERED = "(SELECT *, row_number() OVER (PARTITION BY k ORDER BY n) AS i FROM t)"
PAIRS = f"FROM {NUMBERED} e JOIN {NUMBERED} r ON e.k IS NOT DISTINCT FROM r.k"
BY_ARRIVAL = f"SELECT e.n AS g, r.*, r.n AS place {PAIRS} AND r.i <= e.i"
BY_TIME = "SELECT s AS g, t.*, ts * 1000 + n AS place FROM t, range(0, 300, 5) starts(s) WHERE "
WINDOWS = {
    "running": (lambda groups: groups, BY_ARRIVAL),
    "count": (
        lambda groups: groups.count_window(4),
        f"{BY_ARRIVAL} AND e.i % 4 = 0 AND r.i > e.i - 4",
    ),
    "sliding count": (
        lambda groups: groups.count_window(5, 2),
        f"{BY_ARRIVAL} AND e.i % 2 = 0 AND r.i > e.i - 5",
    ),
    "tumbling": (lambda groups: groups.time_window("5ms"), f"{BY_TIME} ts >= s AND ts < s + 5"),
    "sliding": (
        lambda groups: groups.time_window("12ms", "5ms"),
        f"{BY_TIME} ts >= s AND ts < s + 12",
    ),
    "rolling": (
        lambda groups: groups.rolling("6ms"),
        f"SELECT e.n AS g, r.*, r.ts * 1000 + r.n AS place {PAIRS} "
        "AND r.ts <= e.ts AND r.ts > e.ts - 6",
    ),
}


@pytest.fixture(scope="module")
def database():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t (n INT, k TEXT, v INT, w BOOL, ts INT)")
        connection.execute("INSERT INTO t SELECT unnest(r) FROM (SELECT unnest(?) AS r)", [ROWS])
        yield connection


def comparable(rows):
    def plain(value):
        return round(float(value), 9) + 0 if isinstance(value, int | float) else value

    return sorted(repr([plain(value) for value in row]) for row in rows)


@pytest.mark.parametrize("make", [closed, open_])
@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize("kind", WINDOWS)
def test_aggregates_equal_duckdbs(database, kind, filtered, make):
    window, grouped_rows = WINDOWS[kind]
    condition = "w" if filtered else "true"
    calls = [
        f"coalesce({sql} FILTER ({condition} AND v IS NOT NULL), [])"
        if sql.startswith("list")
        else f"{sql} FILTER ({condition})"
        for sql in AGGREGATES
    ]
    query = f"SELECT k, {', '.join(calls)} FROM ({grouped_rows}) GROUP BY g, k"
    expected = database.execute(query).fetchall()

    groups = make(ROWS).event_time("ts", unit="ms", delay=f"{DELAY}ms").group_by("k")
    outputs = {sql: fold(where=col("w") if filtered else None) for sql, fold in AGGREGATES.items()}
    found = run(window(groups).select("k", **outputs), form="tuples", batch_size=7)
    assert len(expected) > 30
    assert comparable(found) == comparable(expected)


def final(rows, expression):
    return values(closed({"v": value} for value in rows), expression)[-1]


def test_nan_is_one_value_and_the_largest_wherever_it_comes():
    outputs = [v.min(), v.max(), v.median(), v.count_distinct()]
    for rows in set(itertools.permutations([1.0, 2.0, 3.0, float("nan"), float("nan")])):
        table = closed({"v": value} for value in rows).count_window(5, 1).select(*outputs)
        assert repr(run(table, form="tuples")[-1]) == "(1.0, nan, 3.0, 4)"


@pytest.mark.parametrize("make", [closed, open_])
def test_all_nan_keys_are_one_group(make):
    table = make([{"v": float("nan")}, {"v": float("nan")}]).group_by("v").select(st.count())
    assert run(table, form="tuples") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("rows", "expression", "expected"),
    [
        ([1e9 + 1, 1e9 + 2, 1e9 + 3], v.var(), 1.0),
        ([10**400, 1], v.sum(), 10**400 + 1),
        ([True, True, False], v.sum(), 2),
        ([Decimal("0.1"), Decimal("0.2")], v.median(), Decimal("0.15")),
        ([math.inf, math.inf], v.median(), math.inf),
        ([-math.inf, 0.0], v.median(), -math.inf),
        (["b", "a"], v.min(), "a"),
        ([1, 2, 3], (v * v).sum() / v.sum(), 14 / 6),
        (["1", "x"], v.cast(int).sum(where=v != "x"), 1),
    ],
    ids=lambda value: repr(value) if isinstance(value, st.Expr) else "",
)
def test_an_aggregate_keeps_its_precision_and_type(rows, expression, expected):
    assert final(rows, expression) == expected


def test_an_empty_stream_has_no_aggregate():
    assert run(st.from_rows([], {"v": int}).select(st.count())) == []


@pytest.mark.parametrize("adjust", [True, False])
def test_shift_and_ewm_mean_equal_pandas(adjust):
    series = pd.Series([1.0, 4.0, None, 2.0, 8.0])
    table = closed({"v": value} for value in [1.0, 4.0, None, 2.0, 8.0])
    expected = series.ewm(alpha=0.3, adjust=adjust, ignore_na=True).mean()
    assert values(table, v.ewm_mean(alpha=0.3, adjust=adjust)) == pytest.approx(list(expected))
    assert values(table, v.shift(2)) == [None, None, 1.0, 4.0, None]
