"""No query counts the running results of a GROUP BY in SQL, whichever call has made them."""

import pytest

import streamtable as st
from streamtable import col
from tests.sql.engines import Live, answer
from tests.support import KVT, at

ROWS = [
    dict(zip(KVT, row, strict=True)) for row in [("a", 1, 1), ("a", 2, 2), ("b", 7, 3), ("a", 3, 4)]
]
SUMS = "SELECT k, SUM(v) AS s FROM t GROUP BY k"
SECONDS = "TUMBLE(TABLE sums, INTERVAL '1s') GROUP BY window_end"


@pytest.fixture(params=["finite", "live"])
def t(request):
    rows = ROWS if request.param == "finite" else Live(ROWS)
    return st.from_rows(rows, KVT).event_time("ts", unit="ms")


@pytest.mark.parametrize(
    ("outer", "expected"),
    [
        ("SELECT SUM(s) FROM sums", [(13,)]),
        ("SELECT COUNT(*) FROM (SELECT s FROM sums WHERE s < 7 UNION ALL SELECT v FROM t)", [(5,)]),
        ("SELECT s FROM sums ORDER BY s LIMIT 1", [(6,)]),
        ("SELECT DISTINCT s > 5 FROM sums", [(True,)]),
        ("SELECT v, s FROM t JOIN sums USING (k) WHERE v = 1", [(1, 6)]),
        ("SELECT v FROM t WHERE v + 3 IN (SELECT s FROM sums)", [(3,)]),
    ],
)
def test_a_query_split_over_calls_means_what_it_does_as_one(outer, expected, t, caplog):
    once = st.sql(SUMS, t=t)
    twice = st.sql("SELECT * FROM sums", sums=once)
    whole = f"WITH sums AS ({SUMS}) {outer}"
    assert st.sql(outer, sums=once, t=t).explain() == st.sql(whole, t=t).explain()
    for given in (once, twice):
        assert answer(outer, sums=given, t=t) == answer(whole, t=t)
    assert answer(whole, t=t, updating=True) == expected
    assert answer(whole, t=t)[-len(expected) :] == expected  # on a finite table, a sum may run
    assert not caplog.messages


def test_results_that_are_only_passed_on_stay_running(t):
    assert answer("SELECT s FROM sums WHERE k = 'a'", sums=st.sql(SUMS, t=t)) == [(1,), (3,), (6,)]


def test_updating_true_reaches_a_group_by_of_an_earlier_call(t):
    table = st.sql("SELECT * FROM sums WHERE s < 7", sums=st.sql(SUMS, t=t), updating=True)
    assert (table.key, st.run_sync(table)) == (("k",), [{"k": "a", "s": 6}])


def test_a_window_may_read_an_earlier_calls_running_results_but_not_add_them_up(t, caplog):
    sums = st.sql(SUMS, t=t)
    assert answer(f"SELECT window_end, MAX(s) FROM {SECONDS}", sums=sums) == [(at(1000), 7)]
    assert not caplog.messages
    with pytest.raises(st.PlanError, match="rows that stay as they are"):
        st.sql(f"SELECT SUM(s) FROM {SECONDS}", sums=sums)


def test_running_results_of_the_table_api_stay_rows_with_one_warning(t, caplog):
    sums = t.group_by("k").select("k", s=col("v").sum())
    assert answer("SELECT SUM(s) FROM sums", sums=sums)[-1] == (1 + 3 + 7 + 6,)
    [warning] = caplog.messages
    assert "group_by('k').agg(s=...)" in warning


def test_keeping_the_last_of_the_table_apis_running_results_needs_no_warning(caplog):
    sums = st.from_rows(Live(ROWS), KVT).group_by("k").select("k", s=col("v").sum())
    rank = "ROW_NUMBER() OVER (PARTITION BY k ORDER BY row_time DESC)"
    assert answer(f"SELECT SUM(s) FROM (SELECT * FROM sums QUALIFY {rank} = 1)", sums=sums) == [
        (13,)
    ]
    assert not caplog.messages


def test_over_is_how_to_mean_every_running_result(t, caplog):
    log = st.sql("SELECT SUM(v) OVER (PARTITION BY k ROWS UNBOUNDED PRECEDING) AS s FROM t", t=t)
    assert answer("SELECT SUM(s) FROM log", log=log)[-1] == (1 + 3 + 7 + 6,)
    assert not caplog.messages
