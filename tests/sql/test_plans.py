"""SQL gives the plan of its fluent spelling, and follows the time column through that plan."""

import pytest

import streamtable as st
from streamtable import col
from streamtable import functions as f
from tests.sql.engines import answer
from tests.support import at, events

t, u = events(("a", 1, 1000), ("a", 2, 6000)), events(("a", 3, 1500))
feed, held = st.inbox().table, t.latest("ts")
TUMBLE = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '5' SECOND))"
BOUNDS = st.window_start(), st.window_end()
sums = t.group_by("k").time_window("5s").select("k", *BOUNDS, s=col("v").sum())
same_key = col("k") == col("k_right")

SPELLINGS = {
    "SELECT * FROM t": t,
    "select K, v * 2 AS d, md5(k) m from T where v > 1 and k is not null": (
        t.where(col("v") > 1, col("k").is_not_null()).select("k", d=col("v") * 2, m=f.md5(col("k")))
    ),
    "SELECT *, data.s AS s FROM feed LIMIT 3": feed.with_columns(s=col("data")["s"]).limit(3),
    "SELECT * FROM t UNION ALL SELECT * FROM u UNION ALL SELECT * FROM t": t.union(u, t),
    "SELECT k, SUM(v), COUNT(*) FROM t GROUP BY k": (
        t.group_by("k").select("k", col("v").sum(), st.count())
    ),
    "SELECT * FROM t FULL JOIN u ON t.k = u.k": t.join(u, how="full").where(same_key).unbounded(),
    "SELECT k, SUM(v) AS s FROM held GROUP BY k": held.group_by("k").agg(s=col("v").sum()),
    "SELECT * FROM held ORDER BY v DESC LIMIT 2": held.top(2, by="v"),
    "SELECT * FROM t ORDER BY v DESC": t.sort("v", descending=True),
    f"""SELECT k, window_start, window_end, SUM(v) AS s FROM {TUMBLE}
        GROUP BY k, window_start, window_end HAVING SUM(v) > 1""": sums.where(col("s") > 1),
    """SELECT COUNT(*) FROM HOP(DATA => TABLE t, TIMECOL => DESCRIPTOR(ts),
        SIZE => INTERVAL '1' MINUTE, SLIDE => INTERVAL '10 seconds', OFFSET => INTERVAL -'1s')
        GROUP BY window_end""": t.time_window("1m", "10s", offset="-1s").select(st.count()),
    "SELECT COUNT(*) FROM TUMBLE(TABLE t, INTERVAL '1' QUARTER) GROUP BY window_end": (
        t.time_window("3mo").select(st.count())
    ),
    "SELECT COUNT(*) FROM TUMBLE(TABLE feed, INTERVAL 0.25 SECOND(3)) GROUP BY window_end": (
        feed.time_window("250ms").select(st.count())
    ),
    """SELECT k, COUNT(*) FROM SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '1s')
        GROUP BY k, window_start""": t.group_by("k").session_window("1s").select("k", st.count()),
    "SELECT * FROM t LEFT JOIN u ON t.k = u.k AND u.ts BETWEEN t.ts - INTERVAL '1s' AND t.ts": (
        t.interval_join(u, how="left").where(same_key).between("-1s", "0s")
    ),
    f"""SELECT l.v, r.v, l.window_start FROM {TUMBLE} l JOIN {TUMBLE.replace("E t", "E u")} r
        ON l.k = r.k AND l.window_start = r.window_start AND l.window_end = r.window_end""": (
        t.join(u).where(same_key).time_window("5s").select("v", "v_right", st.window_start())
    ),
}


@pytest.mark.parametrize("query", SPELLINGS)
def test_the_plan_is_that_of_the_fluent_spelling(query):
    assert st.sql(query, t=t, u=u, feed=feed, held=held).explain() == SPELLINGS[query].explain()


@pytest.mark.parametrize(("test", "kept"), [("n <= 3", 3), ("n < 3", 2), ("n = 1", 1)])
def test_a_test_of_the_rank_limits_what_top_holds(test, kept):
    rank = "ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY s DESC)"
    table = st.sql(f"SELECT * FROM (SELECT *, {rank} AS n FROM sums) WHERE {test}", sums=sums)
    assert f"top({kept}, by=s)" in table.explain()


def test_a_query_of_with_that_is_used_twice_runs_once():
    seen = []
    query = "WITH a AS (SELECT note(v) AS v FROM t) SELECT * FROM a UNION ALL SELECT * FROM a"
    assert len(answer(query, t=t, functions={"note": seen.append})) == 4
    assert seen == [1, 2]


def count_by(column, table):
    windows = f"TUMBLE(TABLE x, DESCRIPTOR({column}), INTERVAL '5' SECOND)"
    return answer(f"SELECT window_start, COUNT(*) FROM {windows} GROUP BY window_start", x=table)


@pytest.mark.parametrize(
    "table",
    [
        t.rename({"ts": "at", "v": "ts"}),
        t.select("k", at="ts").where(col("k") == "a").limit(9),
        t.with_columns(at=st.row_time()).drop("ts"),
        t.group_by("k").with_columns(at="ts", n=st.count()),
        t.rolling("1s").select(at="ts"),
        t.group_by(at="ts").select("at", st.count()),
        t.select(at="ts").limit(1).union(t.where(col("v") == 2).select(at="ts")),
        st.sql("SELECT ts AS `at`, SUM(v) OVER (ROWS 1 PRECEDING) FROM t", t=t),
    ],
)
def test_the_time_column_is_known_under_its_new_name(table):
    assert count_by("at", table) == [(at(0), 1), (at(5000), 1)]


@pytest.mark.parametrize(
    "table",
    [
        t.with_columns(ts=col("ts") + 1),
        t.rename({"ts": "at", "v": "ts"}),
        t.event_time("v", unit="s"),
        t.union(t.with_columns(ts="v")),
        t.flat_map(dict),
        t.group_by(ts=col("v")).select("ts", st.count()),
        t.group_by(ts=col("v")).count_window(1).select("ts", st.count()),
        t.time_window("1s").select(ts=col("ts").max()),
        t.interval_join(u, how="full").between("0s", "1s"),
    ],
)
def test_a_column_that_no_longer_holds_the_time_is_refused_but_row_time_works(table):
    with pytest.raises(st.PlanError, match="event time"):
        count_by("ts", table)
    assert count_by("row_time", table)


def test_windows_stack_by_window_time():
    query = """
        WITH seconds AS (
            SELECT window_time, SUM(v) AS s FROM TUMBLE(TABLE t, INTERVAL '1s') GROUP BY window_time
        )
        SELECT window_end, SUM(s) FROM TUMBLE(TABLE seconds, DESCRIPTOR(window_time), INTERVAL '1m')
        GROUP BY window_end"""
    assert answer(query, t=t) == [(at(60_000), 3)]


@pytest.mark.parametrize("kind", ["closed", "open"])
def test_rows_can_be_given_with_their_sessions(kind):
    rows = [{"k": k, "ts": ts} for k, ts in [("a", 0), ("b", 1), ("a", 2), ("a", 9)]]
    table = st.from_rows(rows if kind == "closed" else iter(rows)).event_time("ts", unit="ms")
    sessions = "SESSION(TABLE t PARTITION BY UPPER(k), INTERVAL '3ms')"
    assert answer(f"SELECT * EXCEPT (window_time) FROM {sessions}", t=table) == [
        ("b", 1, at(1), at(4)),
        ("a", 0, at(0), at(5)),
        ("a", 2, at(0), at(5)),
        ("a", 9, at(9), at(12)),
    ]
