"""Tables from data frames. For the way back, see the forms of `Table.collect` and `batches`."""

import asyncio
import sys
import zlib
from typing import Any

import streamtable as st
from streamtable.connect import arrow, brief, require

__all__ = ["read"]

_ROWS_CHECKED = 1000


def read(frame: Any) -> st.Table:
    """Make a finite table of an Arrow table or batch, or a Polars or pandas data frame.

    Anything else that exports an Arrow stream, such as a DuckDB relation, is read into memory
    here. A pandas NaN is null, and an index is kept as columns if it has names or holds times.
    """
    table = _as_arrow(frame)
    schema = arrow.schema_of(table.schema)
    if not schema:
        raise st.PlanError("The frame has no columns, so it cannot be a table.")
    return st.from_source(_Frame(table), schema, kind="finite", name="frames.read", columnar=True)


class _Frame:
    def __init__(self, table: Any) -> None:
        self._table = table

    def describe_position(self, position: tuple[int, int]) -> str:
        return f"row {position[0] + 1:,}"

    async def verify(self, position: tuple[int, int]) -> None:
        if position[1] != await asyncio.to_thread(self._checksum):
            raise st.Error(
                "The frame is not the one that the checkpoint has seen. Give the same frame, or "
                "pass another checkpoint=."
            )

    async def run(self, feed: st.Feed) -> None:
        sent, checksum = feed.position or (0, 0)
        if feed.checkpointed and feed.position is None:
            checksum = await asyncio.to_thread(self._checksum)
        for batch in self._table.slice(sent).to_reader(arrow.batch_rows(feed)):
            sent += batch.num_rows
            await arrow.send(feed, batch, (sent, checksum))
            await asyncio.sleep(0)

    def _checksum(self) -> int:
        """Sum up the length and evenly spaced rows, however the frame is laid out in memory."""
        length = len(self._table)
        places = range(0, length, length // _ROWS_CHECKED + 1)
        rows = [self._table.slice(place, 1).to_string(preview_cols=1000) for place in places]
        return zlib.crc32(ascii((length, rows)).encode())


def _as_arrow(frame: Any) -> Any:
    if _is_a(frame, "polars", "LazyFrame"):
        raise st.PlanError("frames.read takes a frame that is in memory: call .collect() first.")
    if not hasattr(frame, "__arrow_c_stream__") or _is_a(frame, "pandas", "Series"):
        raise st.PlanError(
            f"frames.read takes an Arrow table, or a Polars or pandas data frame, not "
            f"{brief(frame)}. For a list of rows, use st.from_rows."
        )
    pyarrow = require("pyarrow", "arrow")
    try:
        if _is_a(frame, "pandas", "DataFrame"):
            return _from_pandas(pyarrow, _with_index(frame))
        if _is_a(frame, "polars", "DataFrame"):
            for name, dtype in frame.schema.items():
                if dtype.is_object():  # it would be exported as addresses in memory
                    raise TypeError(f"column {name!r} holds Python objects")
        return frame if isinstance(frame, pyarrow.Table) else pyarrow.table(frame)
    except (ValueError, TypeError, OverflowError, pyarrow.ArrowException) as error:
        raise st.PlanError(
            f"The frame cannot be read as Arrow data ({'; '.join(map(str, error.args))}). Give "
            "each column its own name and a single type, or pass the rows to st.from_rows."
        ) from error


def _from_pandas(pyarrow: Any, frame: Any) -> Any:
    table = pyarrow.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    for at, field in enumerate(table.schema):
        column = frame.iloc[:, at]
        # Among Python objects the first has chosen the type, and later times are cut to fit it.
        if column.dtype == object and pyarrow.types.is_temporal(field.type):
            try:
                exact = arrow.exact_array(column.where(column.notna(), None).tolist())
            except ValueError as error:
                raise TypeError(f"in column {field.name!r}, {error}") from None
            if getattr(exact.type, "unit", None) != getattr(field.type, "unit", None):
                table = table.set_column(at, field.name, exact)
    return table


def _with_index(frame: Any) -> Any:
    index = frame.index
    if all(name is None for name in index.names) and not _is_a(index, "pandas", "DatetimeIndex"):
        return frame
    # After set_index(drop=False) a level is a column already.
    levels = [at for at, name in enumerate(index.names) if name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _is_a(value: object, module: str, cls: str) -> bool:
    """Test for a library's class without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), cls, ()))
