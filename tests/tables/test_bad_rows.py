"""A bad row leaves every table as if it had never come."""

import pytest

import streamtable as st
from streamtable import col
from tests.tables.helpers import changes_of, table_of

v = col("v")
SIZES = pytest.mark.parametrize("batch_size", [1, 2, 1024])


@SIZES
async def test_an_update_that_fails_further_on_leaves_the_old_row(batch_size):
    latest = table_of("k v", ("a", "1"), ("b", "2"), ("a", "oops"), ("b", "5")).latest("k")
    rows, total, bad = st.view(), st.view(), []
    flows = latest.into(rows), latest.agg(n=v.cast(int).sum()).into(total)
    stats = await st.run(*flows, on_error=bad.append, batch_size=batch_size)
    assert (rows["a"], total.rows()) == ({"k": "a", "v": "1"}, [{"n": 6}])
    assert [error.row for error in bad] == [{"k": "a", "v": "oops"}]
    assert stats.bad_rows == 1


@SIZES
async def test_a_bad_row_is_found_even_if_the_next_replaces_it(batch_size):
    rows = table_of("k v", ("a", "oops"), ("a", "2"))
    table = rows.latest("k").select(v.cast(int)).join(rows.agg(st.count()))
    assert await table.collect("tuples", on_error="skip", batch_size=batch_size) == [(2, 1)]


@SIZES
async def test_one_bad_element_takes_the_whole_row_back(batch_size):
    rows = table_of("v", (["1", "-1"],), (["5", "oops"],), (["2", "-2"],))
    total = rows.explode("v").agg(v.cast(int).sum(), st.count())
    changes = await changes_of(total, on_error="skip", batch_size=batch_size)
    assert changes == [("insert", 0, 2), ("update", 0, 4)]


@SIZES
async def test_raising_first_delivers_the_steps_before_the_bad_row(batch_size):
    view, total = st.view(), table_of("v", ("1",), ("2",), ("x",), ("4",)).agg(v.cast(int).sum())
    with pytest.raises(st.RowError, match=r"test_bad_rows.py.*'x' is not a number"):
        await st.run(total.into(view), batch_size=batch_size)
    assert view.rows() == [{"v_sum": 3}]


async def test_the_type_of_a_bad_rows_value_is_forgotten_with_it():
    rows = table_of("v w", ("text", "oops"), (3, "1"), (2, "1"))
    table = rows.agg(v.min()).join(rows.agg(col("w").cast(int).sum()))
    assert await table.collect("tuples", on_error="skip") == [(2, 2)]


async def test_a_bad_rows_time_expires_nothing():
    rows = table_of("v ts", ("1", 0), ("oops", 100), ("2", 1)).event_time("ts", unit="s")
    total = rows.recent("10s").agg(v.cast(int).sum())
    assert await changes_of(total, on_error="skip") == [("insert", 1), ("update", 3)]


async def test_a_result_that_fails_because_of_a_timer_is_left_out_until_it_changes():
    rows = table_of("ts", (0,), (1,), (10,), (10,)).event_time("ts", unit="s")
    calls, bad = [], []

    @st.udf
    def checked(n):
        calls.append(n)
        if calls == [0, 1, 2, 1]:
            raise ValueError("not now")
        return n

    table = rows.recent("10s").agg(n=st.count()).select(n=checked(col("n")))
    assert await changes_of(table, on_error=bad.append) == [
        *[("insert", 1), ("update", 2)],
        *[("delete", 2), ("insert", 2), ("update", 3)],
    ]
    assert [error.row for error in bad] == [{"n": 1}]


async def test_a_function_that_cannot_take_the_aggregate_of_no_rows_fails_only_if_none_comes():
    double = st.udf(lambda total: total * 2)

    def doubled(*values):
        return (
            st.from_rows([{"v": v} for v in values], {"v": int}).where(v > 0).agg(v=double(v.sum()))
        )

    assert await doubled(1, 2) == [{"v": 6}]
    with pytest.raises(st.RowError, match="NoneType"):
        await doubled(0)


@SIZES
async def test_a_window_between_tables_never_hears_of_a_bad_row(batch_size):
    rows = table_of("v ts", ("1", 0), ("2", 1), ("oops", 50), ("4", 2)).event_time("ts", unit="s")
    sums = rows.latest("ts").changes().time_window("10s").select(n=st.count()).agg(col("n").sum())
    table = sums.join(rows.agg(v.cast(int).sum()))
    assert await table.collect("tuples", on_error="skip", batch_size=batch_size) == [(3, 7)]


async def test_a_sink_on_the_stream_does_not_let_a_bad_rows_time_through():
    rows = table_of("v ts", ("1", 0), ("oops", 100), ("2", 1)).event_time("ts", unit="s")
    view, total = st.view(), rows.recent("10s").agg(v.cast(int).sum())
    await st.run(total.into(view), rows.into([].append), on_error="skip")
    assert view.rows() == [{"v_sum": 3}]


async def test_an_error_is_raised_though_another_table_has_ended():
    done = table_of("v", (1,)).latest("v")
    failing = table_of("v", *[("1",)] * 50, ("oops",)).agg(v.cast(int).sum())
    with pytest.raises(st.RowError, match="oops"):
        await st.run(done.into(st.view()), failing.into(st.view()), batch_size=1)


async def test_a_users_aggregate_recovers_when_a_value_that_a_timer_brought_has_gone():
    class Inverses(st.Aggregate):
        def create(self):
            return 0

        def add(self, state, value):
            return state + 12 // (value - 1)

        def remove(self, state, value):
            return state - 12 // (value - 1)

        def result(self, state):
            return state

    rows = table_of("ts copies", (0, [1, 2]), (1, [1]), (10, [1, 2, 3])).event_time("ts", unit="s")
    counts = rows.explode("copies").recent("10s").group_by(all=st.lit(0)).agg(n=st.count())
    bad = []
    changes = await changes_of(counts.agg(Inverses()(col("n"))), on_error=bad.append)
    assert changes == [("insert", 12), ("update", 6), ("delete", 6), ("insert", 4)]
    assert len(bad) == 1


@SIZES
async def test_a_row_that_fails_on_its_way_to_a_window_is_in_no_table_beside_it(batch_size):
    rows = table_of("v ts", ("1", 0), ("oops", 1), ("2", 2)).event_time("ts", unit="s")
    windows = rows.select(v=v.cast(int)).time_window("10s").select(n=st.count())
    table = windows.agg(col("n").sum()).join(rows.agg(st.count()))
    assert await table.collect("tuples", on_error="skip", batch_size=batch_size) == [(2, 2)]
