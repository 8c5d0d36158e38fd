"""Arrow data on its way into a job: its schema, and its batches as records."""

import importlib.util
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from streamtable.runtime.feed import Feed
from streamtable.types.errors import PlanError, require
from streamtable.types.records import Decoder
from streamtable.types.schema import Field, Schema

__all__ = ["batch_rows", "records", "schema_of", "send"]

_COLUMNAR_BATCH_ROWS = 131_072
_FEWEST_COLUMNAR_ROWS = 4096

# Each is the rest of the name of a `pyarrow.types.is_...`.
_TYPES: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: ("integer",),
    float: ("floating",),
    Decimal: ("decimal",),
    str: ("string", "large_string", "string_view"),
    bytes: ("binary", "large_binary", "binary_view", "fixed_size_binary"),
    datetime: ("timestamp",),
    date: ("date",),
    timedelta: ("duration",),
    list: ("list", "large_list", "fixed_size_list", "list_view", "large_list_view", "map"),
    dict: ("struct",),
}


def schema_of(arrow_schema: Any) -> Schema:
    """Return the columns of an Arrow schema."""
    for name, count in Counter(arrow_schema.names).items():
        if count > 1:
            raise PlanError(f"{count} columns are named {name!r}. Rename all but one.")
    return {field.name: Field(_python_type(field.type)) for field in arrow_schema}


def records(batch: Any, decoder: Decoder) -> list[Any]:
    """Return a `RecordBatch` as records, converting only the columns that the job reads."""
    columns = [_values(batch.column(name)) for name in decoder.schema or ()]
    if not columns:
        return [decoder.record() for _ in range(batch.num_rows)]
    return list(map(decoder.record, *columns))


def batch_rows(feed: Feed) -> int:
    """Return how many rows to `send` at once."""
    return _COLUMNAR_BATCH_ROWS if feed.takes_columns else feed.batch_size


async def send(feed: Feed, batch: Any, position: Any) -> None:
    """Hand over a `RecordBatch` whose types need no conversion; as columns, if that pays.

    The table must have been made with `columnar=True`, for the planner to see.
    """
    if feed.takes_columns and batch.num_rows >= _FEWEST_COLUMNAR_ROWS:
        await feed.send_columns(batch, partial(records, decoder=feed.decoder), position)
    else:
        await feed.send_records(records(batch, feed.decoder), position)


def _python_type(arrow_type: Any) -> type:
    types = require("pyarrow", "arrow").types
    if types.is_dictionary(arrow_type):
        return _python_type(arrow_type.value_type)
    for python_type, tests in _TYPES.items():
        if any(getattr(types, f"is_{test}")(arrow_type) for test in tests):
            return python_type
    return object


def _values(array: Any) -> Any:
    if getattr(array.type, "unit", None) != "ns":
        return array.to_pylist()
    # Python's own times end at microseconds. Only those of pandas, which are slower, go further.
    arrow = require("pyarrow", "arrow")
    if arrow.types.is_timestamp(array.type):
        coarser = arrow.timestamp("us", array.type.tz)
    else:
        coarser = (arrow.duration if arrow.types.is_duration(array.type) else arrow.time64)("us")
    try:
        return array.cast(coarser).to_pylist()
    except arrow.ArrowInvalid:
        has_pandas = importlib.util.find_spec("pandas") is not None
        return (array if has_pandas else array.cast(coarser, safe=False)).to_pylist()
