import pytest

import streamtable as st
from streamtable import col
from tests.expr.evaluation import closed, open_, run

a, b = col("a"), col("b")
ROWS = [{"a": 2, "b": [1, None]}, {"a": None, "b": []}, {"a": 1, "b": None}]


@pytest.mark.parametrize("make", [closed, open_])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (lambda t: t.select(["a"], c="a", d=0).limit(1), [{"a": 2, "c": 2, "d": 0}]),
        (lambda t: t.select({"a": 0}.keys()).limit(1), [{"a": 2}]),
        (lambda t: t.with_columns(a=b, b=a).limit(1), [{"a": [1, None], "b": 2}]),
        (lambda t: t.where(a > 0, b.is_null()), [ROWS[2]]),
        (lambda t: t.drop("b"), [{"a": 2}, {"a": None}, {"a": 1}]),
        (lambda t: t.drop("b").with_columns(b=a).limit(1), [{"a": 2, "b": 2}]),
        (lambda t: t.rename({"a": "b", "b": "a"}).limit(1), [{"b": 2, "a": [1, None]}]),
        (lambda t: t.rename({"a": "c"}).where(col("c") == 1), [{"c": 1, "b": None}]),
        (lambda t: t.explode("b"), [{"a": 2, "b": 1}, {"a": 2, "b": None}]),
        (lambda t: t.flat_map(lambda row: [{"x": 0}] * (row["a"] or 0)), [{"x": 0}] * 3),
        (
            lambda t: t.flat_map(lambda row: row["a"] and row, {"a": float}),
            [{"a": 2.0}, {"a": 1.0}],
        ),
        (lambda t: t.sort("a"), [ROWS[2], ROWS[0], ROWS[1]]),
        (lambda t: t.sort("a", descending=True), [ROWS[0], ROWS[2], ROWS[1]]),
        (lambda t: t.limit(0), []),
        (lambda t: t.pipe(st.Table.limit, 1), ROWS[:1]),
        (lambda t: t.union(closed(ROWS)).where(a == 1), [ROWS[2]] * 2),
        (
            lambda t: t.drop("b").with_columns(a.sum()).limit(2),
            [{"a": 2, "a_sum": 2}, {"a": None, "a_sum": 2}],
        ),
    ],
)
def test_a_step_does_the_same_with_and_without_a_schema(make, query, expected):
    rows = [dict(row) for row in ROWS]
    assert run(query(make(rows))) == expected
    assert rows == ROWS


def test_columns_keep_their_places():
    table = closed([{"a": 1, "b": 2, "c": 3}]).with_columns(d=4, a=0).rename({"b": "x"})
    assert table.columns == list(run(table)[0]) == ["a", "x", "c", "d"]


def test_only_select_closes_an_open_table():
    table = open_([]).with_columns(c=1).drop("d").rename({"a": "e"}).explode("b").where(a > 0)
    assert table.columns is None
    assert table.union(closed(ROWS)).columns is None
    assert table.select("z").columns == ["z"]


@pytest.mark.parametrize(
    "query",
    [lambda t: t.drop("a"), lambda t: t.rename({"a": "c"}), lambda t: t.flat_map(lambda row: {})],
)
def test_a_column_that_an_open_table_lacks_is_null(query):
    assert run(query(open_([{"a": 1}])).select("a", "never")) == [{"a": None, "never": None}]


@pytest.mark.parametrize(
    ("count", "found_at", "warnings"), [(3000, 1000, 1), (3000, 999, 0), (999, 999, 0)]
)
def test_a_column_missing_from_the_first_thousand_rows_is_warned_of_once(
    caplog, count, found_at, warnings
):
    rows = ({"a": 1, "b": None} if n == found_at else {"a": 1} for n in range(count))
    run(open_(rows).with_columns(made=a).select("made", "b"), batch_size=300)
    assert len(caplog.messages) == warnings
    assert all("Column 'b'" in message for message in caplog.messages)


async def test_a_table_is_unchanged_by_its_methods_and_runs_again():
    table = closed(ROWS)
    await table.drop("a")
    assert await table == await table == ROWS


async def test_nothing_is_read_until_a_run_and_a_spent_iterator_raises():
    rows = iter(ROWS)
    table = st.from_rows(rows).select("a")
    table.explain(code=True)
    assert next(rows) == ROWS[0]
    assert len(await table) == 2
    with pytest.raises(st.Error, match="earlier run"):
        await table


def test_explain_lists_stages_with_their_chained_steps():
    table = closed(ROWS).where(a > 1).count_window(2).select(a.sum())
    assert [line.strip() for line in table.explain().splitlines()] == [
        "1. from_rows",
        "2. count_window(2).select(a_sum=sum(a))",
        "from 1",
        "| where((a > 1))",
        "3. results",
        "from 2",
    ]


def test_explain_with_code_shows_the_loop_and_is_the_same_each_time():
    table = open_([]).event_time("t").where(a * 2 > 1).select(a.sum())
    listing = table.explain(code=True)
    assert "for row in batch.rows:" in listing
    assert 'row.get("a")' in listing
    assert " at 0x" not in listing
    assert listing == table.explain(code=True)
