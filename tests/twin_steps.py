"""The steps of random pipelines, each as a call of the Table API and as its twin in batch SQL.

Every step turns (k, v) rows into (k, v) rows, so any can follow any other. In SQL a row also has
its event time `t` in nanoseconds, its input's watermark `mark` as it arrived, and its place `seq`
in that input. With `mark`, SQL can say which rows are late, so the two must agree on disordered
input too.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from hypothesis import strategies as some

import streamtable as st
from streamtable import col

MS = 1_000_000
NEVER = -(2**62)
HOWS = ["inner", "left", "right", "full"]
RESULT = f"{NEVER} AS mark, 0 AS seq"

AGGREGATES = {
    "sum(v)": col("v").sum(),
    "min(v)": col("v").min(),
    "max(v)": col("v").max(),
    "count(v)": col("v").count(),
    "count(*)": st.count(),
    "count(DISTINCT v)": col("v").count_distinct(),
}
FILTERS = {
    "v > 2": col("v") > 2,
    "v % 2 = 0": col("v") % 2 == 0,
    "k <> 'a' OR v < 5": (col("k") != "a") | (col("v") < 5),
    "k IS NOT NULL": col("k").is_not_null(),
}
PAIR_VALUE = (col("v").fill_null(10) * 11 + col("v_right").fill_null(10)) % 97
PAIR_SQL = "coalesce(l.k, r.k) AS k, (coalesce(l.v, 10) * 11 + coalesce(r.v, 10)) % 97 AS v"


@dataclass(eq=False)
class Step:
    """One step, in both spellings. The SQL reads its inputs as {0} and {1}.

    Attributes:
        build: Takes `on_late` and the input tables.
        late: A query for the (k, v) of its late rows.
        ordered: Its rows come in the order of one input.
        marked: Some of its rows carry their input's watermark.
    """

    name: str
    inputs: tuple["Step", ...]
    build: Callable[..., st.Table] | None
    sql: str
    late: str | None = None
    ordered: bool = False
    marked: bool = False


def source(given):
    def literal(value):
        return "NULL" if value is None else repr(value)

    rows = [(*row, seq) for seq, row in enumerate(given.rows)] or [(None, None, 0, -1)]
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
    sql = f"""
        SELECT k::TEXT AS k, v::BIGINT AS v, ts::BIGINT * {MS} AS t, coalesce(
            max(t) OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
            - {given.delay * MS}, {NEVER}) AS mark, seq
        FROM (VALUES {values}) given(k, v, ts, seq) WHERE seq >= 0"""
    return Step("input", (), None, sql, ordered=True, marked=True)


def _passing(name, before, build, sql):
    """Make a step whose rows keep their times, watermarks and order."""
    return Step(
        name, (before,), lambda _, table: build(table), sql, None, before.ordered, before.marked
    )


def where(draw, before):
    sql = draw(some.sampled_from(list(FILTERS)))
    query = f"SELECT * FROM {{0}} WHERE {sql}"
    return _passing(f"where({sql})", before, lambda table: table.where(FILTERS[sql]), query)


@st.udf(concurrency=3)
async def _plus_one(value):
    for _ in range((value or 0) % 4):
        await asyncio.sleep(0)
    return None if value is None else value + 1


def async_call(draw, before):
    sql = "SELECT * REPLACE (v + 1 AS v) FROM {0}"
    return _passing("await", before, lambda t: t.select("k", v=_plus_one(col("v")).cast(int)), sql)


def lookup(draw, before):
    def build(table):
        found = table.lookup({"a": {"w": 5}}, on="k", schema={"w": int})
        return found.select("k", v=col("v") + col("w").fill_null(0))

    sql = "SELECT * REPLACE (v + if(k = 'a', 5, 0) AS v) FROM {0}"
    return _passing("lookup", before, build, sql)


def running(draw, before):
    sql = draw(some.sampled_from(list(AGGREGATES)))
    query = f"SELECT * REPLACE ({sql} OVER (PARTITION BY k ORDER BY seq) AS v) FROM {{0}}"
    return _passing(
        f"running {sql}", before, lambda t: t.group_by("k").select("k", v=AGGREGATES[sql]), query
    )


def count_window(draw, before):
    size, slide = draw(some.integers(1, 4)), draw(some.integers(1, 3))
    sql = draw(some.sampled_from(list(AGGREGATES)))
    query = f"""
        SELECT * REPLACE (
            {sql} OVER (PARTITION BY k ORDER BY seq ROWS {size - 1} PRECEDING) AS v) FROM {{0}}
        QUALIFY row_number() OVER (PARTITION BY k ORDER BY seq) % {slide} = 0"""

    def build(table):
        return table.group_by("k").count_window(size, slide).select("k", v=AGGREGATES[sql])

    return _passing(f"count_window({size}, {slide}) {sql}", before, build, query)


def distinct(draw, before):
    sql = "SELECT * FROM {0} QUALIFY row_number() OVER (PARTITION BY k, v ORDER BY seq) = 1"
    return _passing("distinct", before, lambda table: table.distinct(within="1h"), sql)


def union(draw, left, right):
    sql = "SELECT * FROM {0} UNION ALL SELECT * FROM {1}"
    marked = left.marked or right.marked
    return Step("union", (left, right), lambda _, a, b: a.union(b), sql, marked=marked)


@dataclass
class _Windows:
    size: int
    slide: int
    offset: int

    @classmethod
    def draw(cls, draw):
        size = draw(some.integers(1, 12))
        slide = draw(some.just(size) | some.integers(max(1, size // 3), size + 2))
        return cls(size, slide, draw(some.integers(1 - slide, slide - 1)))

    def on(self, table, on_late):
        size, slide, offset = (f"{span}ms" for span in (self.size, self.slide, self.offset))
        return table.time_window(size, slide, offset=offset, on_late=on_late)

    def _ends(self):
        """Return a list of the ends of the windows that take a row."""
        size, slide, offset = self.size * MS, self.slide * MS, self.offset * MS
        last_end = f"t - ((t - {offset}) % {slide} + {slide}) % {slide} + {size}"
        return f"range({last_end}, greatest(t, mark), -{slide})"

    def rows(self, table):
        return f"(SELECT k, v, unnest({self._ends()}) - 1 AS last FROM {table})"

    def late(self, table):
        return f"SELECT k, v FROM {table} WHERE t < mark AND len({self._ends()}) = 0"


def time_window(draw, before):
    windows, sql = _Windows.draw(draw), draw(some.sampled_from(list(AGGREGATES)))
    keyed, top = draw(some.booleans()), draw(some.sampled_from([None, None, 1, 2]))

    def build(on_late, table):
        groups, key = (table.group_by("k"), col("k")) if keyed else (table, st.lit("a"))
        results = windows.on(groups, on_late).select(k=key, v=AGGREGATES[sql])
        return results.top(top, by="v") if top else results

    key = "k" if keyed else "'a'"
    query = f"""SELECT {key} AS k, {sql} AS v, last AS t, {RESULT}
        FROM {windows.rows("{0}")} GROUP BY 1, 3"""
    if top:
        query = f"""SELECT * FROM ({query}) QUALIFY
            row_number() OVER (PARTITION BY t ORDER BY v DESC NULLS LAST, k NULLS LAST) <= {top}"""
    return Step(f"{windows} {keyed=} {sql} {top=}", (before,), build, query, windows.late("{0}"))


def _on_time(table):
    return f"(SELECT * FROM {table} WHERE t >= mark)"


def _behind(*tables):
    return " UNION ALL ".join(f"SELECT k, v FROM {table} WHERE t < mark" for table in tables)


def _runs(table, gap, sql, time):
    """Aggregate each run of a key's rows that are at most `gap` apart."""
    return f"""
        SELECT k, {sql} AS v, {time} AS t, {RESULT} FROM (
            SELECT *, sum(starts) OVER (PARTITION BY k ORDER BY t) AS run FROM (
                SELECT *, if(t - lag(t) OVER (PARTITION BY k ORDER BY t) > {gap}, 1, 0) AS starts
                FROM {table}))
        GROUP BY k, run"""


def session(draw, before):
    gap, sql = draw(some.integers(1, 6)), draw(some.sampled_from(list(AGGREGATES)))

    def build(on_late, table):
        sessions = table.group_by("k").session_window(f"{gap}ms", on_late=on_late)
        return sessions.select("k", v=AGGREGATES[sql])

    query = _runs("{0}", gap * MS, sql, f"max(t) + {gap * MS} - 1")
    return Step(f"session({gap}) {sql}", (before,), build, query)


class Bursts:
    """Gives the number of a key's rows once it has had none for 3 ms."""

    def __init__(self):
        self.rows = 0

    def on_row(self, row, context):
        self.rows += 1
        context.set_timer(context.time + timedelta(milliseconds=3))

    def on_timer(self, context):
        rows, self.rows = self.rows, 0
        yield {"k": context.key, "v": rows}


def process(draw, before):
    ttl = draw(some.sampled_from([None, "1ms", "5ms"]))

    def build(on_late, table):
        return table.group_by("k").process(Bursts, {"k": str, "v": int}, ttl=ttl, on_late=on_late)

    query = _runs(_on_time("{0}"), 3 * MS, "count(*)", f"max(t) + {3 * MS}")
    return Step(f"process({ttl=})", (before,), build, query, _behind("{0}"))


def rolling(draw, before):
    period, sql = draw(some.integers(1, 10)), draw(some.sampled_from(list(AGGREGATES)))

    def build(on_late, table):
        periods = table.group_by("k").rolling(f"{period}ms", on_late=on_late)
        return periods.select("k", v=AGGREGATES[sql])

    frame = f"PARTITION BY k ORDER BY t RANGE {period * MS - 1} PRECEDING"
    query = f"SELECT k, {sql} OVER ({frame}) AS v, t, {RESULT} FROM {_on_time('{0}')}"
    return Step(f"rolling({period}) {sql}", (before,), build, query, _behind("{0}"))


def _matching(draw):
    """Return a join's kind, a function that adds its condition, and that condition's SQL."""
    how = draw(some.sampled_from(HOWS))
    if draw(some.booleans()):
        return how, lambda join: join.where(col("v") <= col("v_right")), "l.k = r.k AND l.v <= r.v"
    return how, lambda join: join, "l.k = r.k"


def interval_join(draw, left, right):
    how, restrict, condition = _matching(draw)
    lower, upper = sorted(draw(some.integers(-6, 6)) for _ in range(2))
    closed = {name: draw(some.booleans()) for name in ("lower_inclusive", "upper_inclusive")}
    sides = [side for side in ("left", "right") if how in ("inner", side)]
    timestamp = draw(some.sampled_from(["max", "min", *sides]))

    def build(on_late, a, b):
        pairs = restrict(a.interval_join(b, on="k", how=how)).between(
            f"{lower}ms", f"{upper}ms", **closed, timestamp=timestamp, on_late=on_late
        )
        return pairs.select("k", v=PAIR_VALUE)

    times = {"left": "l.t", "right": "r.t", "min": "least(l.t, r.t)", "max": "greatest(l.t, r.t)"}
    after, before = ("<=" if inclusive else "<" for inclusive in closed.values())
    query = f"""
        SELECT {PAIR_SQL}, {times[timestamp]} AS t, {RESULT}
        FROM {_on_time("{0}")} l {how} JOIN {_on_time("{1}")} r ON {condition}
            AND l.t + {lower * MS} {after} r.t AND r.t {before} l.t + {upper * MS}"""
    name = f"{how} interval_join({condition}, {lower}, {upper}, {closed}, {timestamp})"
    return Step(name, (left, right), build, query, _behind("{0}", "{1}"))


def window_join(draw, left, right):
    how, restrict, condition = _matching(draw)
    windows, sql = _Windows.draw(draw), draw(some.sampled_from([None, "count(*)", "sum(v)"]))

    def build(on_late, a, b):
        pairs = windows.on(restrict(a.join(b, on="k", how=how)), on_late)
        if sql is None:
            return pairs.select("k", v=PAIR_VALUE)
        total = st.count() if sql == "count(*)" else PAIR_VALUE.sum()
        return pairs.group_by("k").select("k", v=total)

    query = f"""
        SELECT {PAIR_SQL}, coalesce(l.last, r.last) AS t, {RESULT}
        FROM {windows.rows("{0}")} l {how} JOIN {windows.rows("{1}")} r
        ON {condition} AND l.last = r.last"""
    if sql is not None:
        query = f"SELECT k, {sql} AS v, t, {RESULT} FROM ({query}) GROUP BY k, t"
    late = f"{windows.late('{0}')} UNION ALL {windows.late('{1}')}"
    return Step(f"{how} join({condition}, {windows}) {sql}", (left, right), build, query, late)


def asof_join(draw, left, right):
    how, exact = draw(some.sampled_from(["left", "inner"])), draw(some.booleans())
    tolerance = draw(some.none() | some.integers(0, 6))

    def build(on_late, a, b):
        span = None if tolerance is None else f"{tolerance}ms"
        options = {"tolerance": span, "allow_exact_matches": exact, "how": how}
        return a.asof_join(b, on="k", **options, on_late=on_late).select("k", v=PAIR_VALUE)

    recent = "" if tolerance is None else f"AND l.t - r.t <= {tolerance * MS}"
    query = f"""
        SELECT {PAIR_SQL}, l.t, {RESULT}
        FROM (SELECT *, row_number() OVER () AS id FROM {_on_time("{0}")}) l
        {how} JOIN {_on_time("{1}")} r ON l.k = r.k AND r.t {"<=" if exact else "<"} l.t {recent}
        QUALIFY row_number() OVER (PARTITION BY l.id ORDER BY r.t DESC, r.seq DESC) = 1"""
    name = f"{how} asof_join({exact=}, {tolerance=})"
    return Step(name, (left, right), build, query, _behind("{0}", "{1}"))
