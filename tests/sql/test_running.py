"""A query refuses to count its own running results, but counts those that it is given."""

import pytest

import streamtable as st
from tests.support import KVT

LIVE = st.inbox(KVT).table.event_time("ts")
PAIRS = "SELECT l.k, l.ts FROM t l JOIN t r ON r.ts BETWEEN l.ts - INTERVAL '1s' AND l.ts"


@pytest.mark.parametrize(
    ("rows", "outer"),
    [
        ("t", "SELECT SUM(n) FROM counts"),
        ("t", "SELECT SUM(n) FROM (SELECT n FROM counts UNION ALL SELECT v FROM t)"),
        # AS OF gives the join below the aggregate its left side's time, in a copy of the plan.
        (f"({PAIRS})", "SELECT SUM(n) FROM counts c JOIN t FOR SYSTEM_TIME AS OF c.ts USING (k)"),
    ],
)
def test_only_a_group_by_of_the_same_query_is_running(rows, outer):
    inner = f"SELECT k, ts, COUNT(*) AS n FROM {rows} GROUP BY k, ts"
    st.sql(outer, counts=st.sql(inner, t=LIVE), t=LIVE)
    with pytest.raises(st.PlanError, match="cannot take back"):
        st.sql(f"WITH counts AS ({inner}) {outer}", t=LIVE)
