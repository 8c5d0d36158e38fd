from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamtable as st
from streamtable import col

NOON = datetime(2024, 1, 2, 12, tzinfo=UTC)
INDIA = timezone(timedelta(hours=5, minutes=30))
TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    Decimal: pa.decimal128(38, 0),
    datetime: pa.timestamp("us", "UTC"),
    date: pa.date32(),
    timedelta: pa.duration("us"),
    object: pa.null(),
}


def column_of(values, form):
    """Return the values as they come back from a frame."""
    frame = st.run_sync(st.from_rows([{"v": value} for value in values]).collect(form))
    if form == "pandas":
        return [None if v is pd.NA or v is pd.NaT or v != v else v for v in frame["v"].tolist()]
    return frame["v"].to_pylist() if form == "arrow" else frame["v"].to_list()


@pytest.mark.parametrize("form", ["arrow", "polars", "pandas"])
@pytest.mark.parametrize(
    "values",
    [
        [2**62 + 1, None],
        [10**30 + 1, -1, None],
        [1, 2.5, None],
        [True, None],
        ["a", None],
        [Decimal("0.10"), Decimal("12345678901234567890.000000001"), Decimal("1E+3"), 7, None],
        [NOON, NOON.astimezone(INDIA), None],
        [NOON.astimezone(INDIA)],
        [NOON.replace(tzinfo=None)],
        [[1, 2], [], None],
        [{"a": 1}, None],
        [None],
    ],
    ids=str,
)
def test_values_come_back_exactly(values, form):
    assert column_of(values, form) == values


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1, "a", None], ["1", "a", None]),
        ([True, 2], ["true", "2"]),
        ([10**40], ["1" + "0" * 40]),
        ([Decimal("Infinity"), Decimal("1.5")], ["Infinity", "1.5"]),
        ([Decimal("1E-50")], ["1E-50"]),
        ([date(2024, 1, 2), NOON], ["2024-01-02", "2024-01-02T12:00:00Z"]),
        ([[1, "a"], {"b": 2}], ['[1,"a"]', '{"b":2}']),
        ([UUID(int=0), 1], ["00000000-0000-0000-0000-000000000000", "1"]),
    ],
    ids=str,
)
def test_a_column_that_no_type_holds_is_text_or_in_pandas_objects(values, texts):
    assert column_of(values, "arrow") == column_of(values, "polars") == texts
    assert column_of(values, "pandas") == values


def test_times_keep_a_shared_zone_and_their_nanoseconds():
    paris = NOON.astimezone(ZoneInfo("Europe/Paris"))
    assert column_of([paris], "polars")[0].hour == 13
    assert column_of([pd.Timestamp(1, tz="UTC")], "arrow")[0].nanosecond == 1


async def test_an_empty_result_has_its_columns_and_their_types():
    table = st.from_rows([], {kind.__name__: kind for kind in TYPES})
    assert (await table.collect("arrow")).schema.types == list(TYPES.values())
    assert (await table.collect("polars")).schema["int"] == pl.Int64
    frame = await table.collect("pandas")
    assert (list(frame), frame["float"].dtype) == (table.columns, "float64")


async def test_every_batch_has_the_same_types():
    table = st.from_rows([{"v": None}, {"v": 1}, {"v": 1.5}]).select("v", half=col("v") / 2)
    batches = [batch async for batch in table.batches("arrow", batch_size=1)]
    assert [batch.schema.types for batch in batches] == [[pa.float64()] * 2] * 3


async def test_an_open_table_has_the_columns_of_all_its_rows():
    frame = await st.from_rows(iter([{"a": 1}, {"b": "x"}])).collect("polars")
    assert frame.to_dicts() == [{"a": 1, "b": None}, {"a": None, "b": "x"}]
