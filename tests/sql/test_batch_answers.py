"""On rows that are out of order but never late, a query gives DuckDB's batch answer."""

import random
import re
from collections import Counter

import pytest

import streamtable as st
from tests.sql.engines import answer, database, plain
from tests.support import at


def random_rows(seed):
    rng = random.Random(seed)
    return [
        {
            "id": seed * 1000 + number,
            "k": rng.choice(["a", "ab", "b", None]),
            "v": rng.choice([*range(6), None]),
            "ts": at(250 * (number + rng.randrange(8))),
        }
        for number in range(60)
    ]


ROWS = {"t": random_rows(1), "u": random_rows(2), "w": random_rows(3)}
ROWS["names"] = [{"k": "a", "name": "Ann"}, {"k": "b", "name": "Bob"}]

# TUMBLE(t) stands for windows of 2 s, and HOP(t) for windows of 3 s that start every second.
WINDOWS = {"TUMBLE": ("INTERVAL '2' SECOND", 2, 2), "HOP": ("INTERVAL '1s', INTERVAL '3s'", 1, 3)}
WINDOW = "window_start, window_end"
SAME = "l.window_start = r.window_start AND l.window_end = r.window_end"
NEAR = "u.ts BETWEEN t.ts - INTERVAL '1' SECOND AND t.ts + INTERVAL '0.5' SECOND"
SUMS = "(SELECT k, window_start, window_end, SUM(v) AS s FROM {} GROUP BY ALL)".format
KINDS = "INNER", "LEFT", "RIGHT", "FULL"


def for_streamtable(query):
    def call(found):
        return f"TABLE({found[1]}(TABLE {found[2]}, DESCRIPTOR(ts), {WINDOWS[found[1]][0]}))"

    return re.sub(r"(TUMBLE|HOP)\((\w+)\)", call, query)


def for_duckdb(query):
    def subquery(found):
        _, slide, size = WINDOWS[found[1]]
        return f"""(
            SELECT s.*, time_bucket(to_seconds({slide}), ts) - to_seconds(back) AS window_start,
                window_start + to_seconds({size}) AS window_end
            FROM {found[2]} s, range(0, {size}, {slide}) AS steps(back))"""

    return re.sub(r"(TUMBLE|HOP)\((\w+)\)", subquery, query)


GROUPS = [
    f"""SELECT k, {WINDOW}, SUM(v), MIN(v), MAX(v), AVG(v), COUNT(v), COUNT(*), COUNT(DISTINCT v),
        STDDEV_SAMP(v), VAR_SAMP(v), MEDIAN(v), QUANTILE_CONT(v, 0.25)
        FROM HOP(t) GROUP BY 1, 2, 3""",
    f"SELECT v % 2 AS odd, SUM(id) / COUNT(*) FROM TUMBLE(t) GROUP BY odd, {WINDOW}",
    f"SELECT v IN (1, 2) AS low, COUNT(*) FROM TUMBLE(t) GROUP BY v IN (1, 2), {WINDOW}",
    "SELECT window_end, COUNT(*) FILTER (WHERE v > 2) FROM TUMBLE(t) GROUP BY window_end",
    f"SELECT k, SUM(v) AS v FROM TUMBLE(t) GROUP BY k, {WINDOW} HAVING SUM(v) > 4 AND MIN(v) > 0",
    f"SELECT SUM(v) AS s FROM TUMBLE(t) GROUP BY k, {WINDOW} HAVING s > 4 OR k = 'a'",
    f"SELECT k FROM TUMBLE(t) WHERE v > 3 GROUP BY k, {WINDOW}",
    f"SELECT 1 AS one FROM TUMBLE(t) GROUP BY {WINDOW} HAVING COUNT(*) > 7",
    f"SELECT COUNT(*) FROM HOP(t) WHERE ts < window_start + INTERVAL '1' SECOND GROUP BY {WINDOW}",
    f"SELECT MAX(window_end - ts) FROM TUMBLE(t) GROUP BY {WINDOW}",
    "SELECT ws, SUM(d) FROM (SELECT v * 2 AS d, window_start AS ws FROM HOP(t)) GROUP BY ws",
    f"SELECT {WINDOW}, MAX(s) FROM {SUMS('HOP(t)')} GROUP BY {WINDOW}",
    f"SELECT window_start, MAX(s) FROM {SUMS('TUMBLE(t)')} WHERE s > 2 GROUP BY window_start",
    f"""SELECT window_end, SUM(s) FROM (SELECT * FROM {SUMS("HOP(t)")} UNION ALL {SUMS("HOP(u)")})
        GROUP BY window_end""",
    f"SELECT id, {WINDOW} FROM HOP(t)",
    "SELECT DISTINCT k, v FROM t",
    "SELECT DISTINCT k, window_end FROM TUMBLE(t)",
    "SELECT n, COUNT(*) FROM (SELECT v, COUNT(*) AS n FROM t GROUP BY v) GROUP BY n ORDER BY n",
    "SELECT k, v FROM t UNION ALL SELECT k AS x, id FROM u UNION ALL SELECT 'c', 7",
    "SELECT k, v FROM t UNION SELECT k, v FROM u UNION ALL SELECT k, v FROM w",
    "SELECT COUNT(*) FROM t GROUP BY k UNION SELECT COUNT(*) FROM u GROUP BY v",
    "SELECT LAST(id ORDER BY v DESC, id) FROM TUMBLE(t) GROUP BY window_end",
    "WITH a (x, y) AS (SELECT k, v FROM t), t AS (SELECT y FROM a WHERE x = 'a') SELECT y FROM t",
    "SELECT id, x FROM t CROSS JOIN UNNEST(SPLIT(k, 'b')) AS parts (x)",
]

OVERS = [
    *(
        f"SELECT id, v, SUM(v) OVER f, COUNT(*) OVER f FROM t WINDOW f AS ({keys} {frame})"
        for keys in ("", "PARTITION BY k", "PARTITION BY v % 2")
        for frame in (
            "ORDER BY ts",
            "ORDER BY ts RANGE BETWEEN INTERVAL '1' SECOND PRECEDING AND CURRENT ROW",
            "ORDER BY ts RANGE CURRENT ROW",
            "ORDER BY v DESC, id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
            "ORDER BY id ROWS UNBOUNDED PRECEDING",
        )
    ),
    """SELECT id, LAG(id) OVER (ORDER BY id DESC) AS a, SUM(v) OVER (ORDER BY ts) AS b,
        ROW_NUMBER() OVER (ORDER BY v, id) AS c FROM t""",
    "SELECT id, v - LAG(v, 2) OVER (PARTITION BY k ORDER BY id) AS change FROM t",
    f"""SELECT k, window_end, AVG(SUM(v)) OVER (PARTITION BY k ORDER BY window_end ROWS 2 PRECEDING)
        FROM TUMBLE(t) GROUP BY k, {WINDOW}""",
    f"""SELECT k, s, LAG(s) OVER (PARTITION BY k ORDER BY window_start),
        MAX(s) OVER (ORDER BY window_start RANGE INTERVAL '2' SECOND PRECEDING) AS high,
        ROW_NUMBER() OVER (PARTITION BY {WINDOW} ORDER BY s, k) FROM {SUMS("HOP(t)")}""",
    *(
        f"""SELECT * FROM (
            SELECT k, s, window_end, ROW_NUMBER() OVER (PARTITION BY {WINDOW} ORDER BY {order}) AS n
            FROM {SUMS("HOP(t)")}) WHERE {test}"""
        for order in ("s DESC, k", "s, k DESC", "k NULLS FIRST", "k DESC NULLS FIRST", "k DESC")
        for test in ("n <= 2", "n = 2", "n < 3 AND s > 3")
    ),
    f"""SELECT k, window_end FROM TUMBLE(t) GROUP BY k, {WINDOW}
        QUALIFY ROW_NUMBER() OVER (PARTITION BY {WINDOW} ORDER BY COUNT(*) DESC, k) = 1""",
    f"""SELECT id, ROW_NUMBER() OVER (PARTITION BY k, {WINDOW} ORDER BY ts DESC, id) AS n
        FROM TUMBLE(t) QUALIFY n = 1""",
]

JOINS = [
    *(
        query
        for kind in KINDS
        for query in (
            f"SELECT t.id, u.id FROM t {kind} JOIN u ON t.k = u.k AND {NEAR} AND t.v < u.v",
            f"SELECT t.id, u.id FROM t {kind} JOIN u ON t.k = u.k AND {NEAR} WHERE t.v < u.v",
            f"SELECT k, ts, t.id, u.id FROM t {kind} JOIN u USING (k, ts)",
            f"""SELECT l.id, r.id, l.window_start, r.window_end
                FROM HOP(t) l {kind} JOIN HOP(u) r ON l.k = r.k AND l.v = r.v AND {SAME}""",
            f"""SELECT k, window_end, COUNT(l.id), SUM(r.v)
                FROM TUMBLE(t) l {kind} JOIN TUMBLE(u) r USING (k, {WINDOW}) GROUP BY 1, 2""",
            f"""SELECT l.k, l.s, r.s, r.window_start
                FROM {SUMS("HOP(t)")} l {kind} JOIN {SUMS("HOP(u)")} r ON l.k = r.k AND {SAME}""",
            *(
                f"""SELECT id, s, l.window_end FROM {window}(t) l
                    {kind} JOIN {SUMS(f"{window}(u)")} r ON l.k = r.k AND {SAME}"""
                for window in WINDOWS
            ),
        )
    ),
    "SELECT t.id, u.id FROM t JOIN u ON u.ts > t.ts AND t.v = u.v",
    "SELECT t.id, u.id FROM t JOIN u ON u.ts = t.ts OR u.v = t.v + 5",
    "SELECT t.id, u.id FROM t LEFT JOIN u ON t.k = u.k WHERE t.ts = u.ts",
    f"SELECT t.id, u.id FROM t, u WHERE t.k = u.k AND {NEAR} AND t.v > 2",
    f"SELECT t.id, u.id FROM t JOIN u ON {NEAR} AND u.ts > t.ts AND t.ts + INTERVAL '9s' > u.ts",
    "SELECT a.id, b.id FROM t a JOIN t b ON a.ts = b.ts - INTERVAL '1' SECOND AND a.v + 1 = b.v",
    *(
        f"""SELECT t.id, u.id, w.id AS third FROM t JOIN u ON t.k = u.k AND {NEAR}
            LEFT JOIN w ON w.v = u.v AND w.ts BETWEEN {side}.ts AND {side}.ts + INTERVAL '1s'"""
        for side in "tu"
    ),
    *(
        f"""WITH j AS (SELECT {side}.ts, t.v FROM t JOIN u ON t.k = u.k AND {NEAR})
            SELECT window_start, SUM(v) FROM TUMBLE(j) GROUP BY {WINDOW}"""
        for side in "tu"
    ),
    f"""SELECT l.id, r.id, x.id AS third, x.window_end FROM HOP(t) l JOIN HOP(u) r ON l.v = r.v
        AND {SAME} JOIN HOP(w) x ON x.k = l.k AND x.v = l.v AND x.window_end = r.window_end""",
    f"""SELECT l.k, COUNT(*) FROM TUMBLE(t) l, TUMBLE(u) r WHERE l.k = r.k AND {SAME}
        GROUP BY l.k ORDER BY 1""",
    f"""SELECT l.id, r.id, COUNT(*) OVER (ORDER BY l.window_end) AS n, r.window_start
        FROM TUMBLE(t) l JOIN TUMBLE(u) r ON l.k = r.k AND {SAME}""",
    f"""SELECT id, s FROM t JOIN {SUMS("HOP(u)")} r
        ON t.k = r.k AND t.ts >= r.window_start AND t.ts < r.window_end""",
]

ORDERED = [
    "SELECT k, v, id FROM t ORDER BY k DESC, v NULLS FIRST, 3",
    "SELECT id FROM t ORDER BY v DESC NULLS FIRST, ts DESC, -id LIMIT 9",
    "SELECT id FROM t ORDER BY v, id LIMIT 4 OFFSET 3",
    "SELECT id FROM t OFFSET 57",
    "SELECT id AS v FROM t ORDER BY v DESC FETCH FIRST 3 ROWS ONLY",
    "SELECT k, SUM(v) AS s FROM t GROUP BY k HAVING COUNT(*) > 3 ORDER BY MAX(id) DESC LIMIT 3",
    "SELECT id FROM t UNION ALL SELECT id FROM u ORDER BY id DESC LIMIT 70",
    "(SELECT id FROM t ORDER BY id DESC LIMIT 5) ORDER BY 1",
    f"SELECT window_end, k, SUM(v) FROM HOP(t) GROUP BY k, {WINDOW} ORDER BY 3 DESC, 1, 2",
]


@pytest.fixture(scope="module")
def duck():
    with database(**ROWS) as connection:
        yield connection


def tables(is_open):
    plain_tables = {n: st.from_rows(iter(rows) if is_open else rows) for n, rows in ROWS.items()}
    return {
        n: t if n == "names" else t.event_time("ts", delay="2s") for n, t in plain_tables.items()
    }


def both_answers(query, duck, is_open, in_duckdb=None):
    expected = plain(duck.execute(for_duckdb(in_duckdb or query)).fetchall())
    assert expected
    return plain(answer(for_streamtable(query), **tables(is_open))), expected


@pytest.mark.parametrize("is_open", [False, True], ids=["closed", "open"])
@pytest.mark.parametrize("query", GROUPS + OVERS + JOINS, ids=lambda query: " ".join(query.split()))
def test_the_rows_are_duckdbs(query, is_open, duck):
    ours, theirs = both_answers(query, duck, is_open)
    assert Counter(ours) == Counter(theirs)


@pytest.mark.parametrize("query", ORDERED)
def test_the_order_is_duckdbs(query, duck):
    ours, theirs = both_answers(query, duck, is_open=False)
    assert ours == theirs


def test_a_frame_of_rows_goes_by_event_time_and_ties_by_arrival(duck):
    query = "SELECT id, v, SUM(v) OVER (PARTITION BY k ORDER BY ts{} ROWS 2 PRECEDING) FROM t"
    ours, theirs = both_answers(query.format(""), duck, False, query.format(", id"))
    assert Counter(ours) == Counter(theirs)


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
@pytest.mark.parametrize("is_open", [False, True], ids=["closed", "open"])
def test_a_table_without_time_is_looked_up(kind, is_open, duck):
    query = f"SELECT t.id, n.k, n.name FROM t {kind} JOIN names {{}} AS n ON n.k = t.k"
    as_of = query.format("FOR SYSTEM_TIME AS OF PROCTIME()")
    ours, theirs = both_answers(as_of, duck, is_open, query.format(""))
    assert Counter(ours) == Counter(theirs)


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_a_table_with_time_is_joined_as_of_the_left_row(kind, duck):
    ours, theirs = both_answers(
        f"SELECT t.id, u.ts FROM t {kind} JOIN u FOR SYSTEM_TIME AS OF t.ts ON t.k = u.k",
        duck,
        is_open=False,
        in_duckdb=f"SELECT t.id, u.ts FROM t ASOF {kind} JOIN u ON t.k = u.k AND t.ts >= u.ts",
    )
    assert Counter(ours) == Counter(theirs)
