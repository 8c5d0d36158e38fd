from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import frames

NOON = datetime(2024, 1, 2, 12, tzinfo=UTC)
ROWS = [
    {"k": "a", "n": 1, "x": 0.5, "ts": NOON, "d": Decimal("1.10"), "l": [1], "s": {"a": 1}},
    {"k": None, "n": 2, "x": None, "ts": None, "d": None, "l": None, "s": None},
]
MAKERS = {
    "arrow": pa.Table.from_pylist,
    "batch": pa.RecordBatch.from_pylist,
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
}


@pytest.mark.parametrize("library", MAKERS)
async def test_a_frame_gives_its_rows_and_types_on_every_run(library):
    table = frames.read(MAKERS[library](ROWS))
    assert repr(table) == (
        "<Table k: str, n: int, x: float, ts: datetime, d: Decimal, l: list, s: dict>"
    )
    assert await table == await table.collect(batch_size=1) == ROWS


async def test_any_arrow_stream_can_be_read():
    with duckdb.connect() as database:
        table = frames.read(database.sql("SELECT 1 AS n, DATE '2024-01-02' AS day"))
    assert await table == [{"n": 1, "day": date(2024, 1, 2)}]


async def test_only_the_columns_that_the_query_reads_are_converted():
    beyond_python = pa.array([2**62] * 3, pa.timestamp("us"))
    table = frames.read(pa.table({"n": [1, 2, 3], "unreadable": beyond_python}))
    assert await table.select("n") == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert (await table.select(st.count()))[-1] == {"count": 3}


async def test_event_time_keeps_the_nanoseconds_of_a_frame():
    times = pa.array([0, 1, 2, 3], pa.timestamp("ns"))
    windows = frames.read(pa.table({"ts": times})).event_time("ts").time_window("2ns")
    assert await windows.select(st.count()) == [{"count": 2}, {"count": 2}]


async def test_whole_microseconds_are_plain_python_times():
    frame = pa.table({"span": pa.array([1000], pa.duration("ns"))})
    [row] = await frames.read(frame)
    assert (type(row["span"]), row["span"]) == (timedelta, timedelta(microseconds=1))


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (pd.DataFrame({"v": [1, 2]}).iloc[[1, 0]], ["v"]),
        (pd.DataFrame({"k": ["a"], "v": [1]}).set_index("k"), ["k", "v"]),
        (pd.DataFrame({"k": ["a"], "v": [1]}).set_index("k", drop=False), ["k", "v"]),
        (pd.DataFrame({"v": [1]}, index=pd.DatetimeIndex([NOON])), ["index", "v"]),
    ],
)
def test_a_pandas_index_is_kept_if_it_has_names_or_holds_times(frame, columns):
    assert frames.read(frame).columns == columns


@pytest.mark.parametrize("later", [datetime(2024, 1, 2, 12), pd.Timestamp(1)])
async def test_a_date_among_pandas_objects_does_not_cut_later_times(later):
    frame = pd.DataFrame({"t": [date(2024, 1, 1), None, later]}, dtype=object)
    assert await frames.read(frame).collect("tuples") == [
        (datetime(2024, 1, 1),),
        (None,),
        (later,),
    ]


async def test_categories_are_their_values():
    table = frames.read(pl.DataFrame({"k": ["a", "b"]}, {"k": pl.Categorical}))
    assert await table.where(col("k") == "b") == [{"k": "b"}]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ([{"a": 1}], "st.from_rows"),
        (pl.LazyFrame({"a": [1]}), r"\.collect\(\)"),
        (pd.DataFrame({"mixed": [1, "a"]}), "column mixed"),
        (pl.DataFrame({"things": [object()]}), "'things' holds Python objects"),
        (pa.table([[1], [2]], names=["a", "a"]), "2 columns are named 'a'"),
        (pd.DataFrame(), "no columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_at_the_call(frame, message):
    with pytest.raises(st.PlanError, match=message):
        frames.read(frame)
