"""Tables from aiostream's streams, and the other way round."""

from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import TYPE_CHECKING, Any, Unpack

import streamtable as st
from streamtable.connect import Row, RunOptions, SchemaLike, brief, require

if TYPE_CHECKING:
    from aiostream import Stream

__all__ = ["pipe", "read", "to_stream"]


def read(stream: AsyncIterable[Any], schema: SchemaLike | None = None) -> st.Table:
    """Make a live table of a stream's rows. Each run enters the stream anew, and leaves it."""
    if not isinstance(stream, AsyncIterable):
        raise st.PlanError(
            f"aiostream.read takes a stream, such as stream.iterate(rows), not {brief(stream)}."
        )
    is_stream = isinstance(stream, require("aiostream", "aiostream").Stream)
    return st.from_rows(_Entered(stream) if is_stream else stream, schema)


def to_stream(table: st.Table, **options: Unpack[RunOptions]) -> "Stream[Row]":
    """Make a stream of a table's rows. Each use runs a job, which ends with the stream's context.

    The options are those of `Table.stream`.
    """
    if not isinstance(table, st.Table):
        raise st.PlanError(f"An aiostream stream is made from a table, not {brief(table)}.")
    table.stream(**options)  # refuses wrong options here, and starts nothing

    async def rows() -> AsyncIterator[Row]:
        async with table.stream(**options) as results:
            async for row in results:
                yield row

    stream: Stream[Row] = require("aiostream", "aiostream").Stream(rows)
    return stream


def pipe(
    build: Callable[[st.Table], st.Table],
    schema: SchemaLike | None = None,
    **options: Unpack[RunOptions],
) -> Callable[[AsyncIterable[Any]], "Stream[Row]"]:
    """Make a step of an aiostream pipeline, as in `xs | pipe(lambda table: table.limit(3))`."""
    if not callable(build):
        raise st.PlanError(f"pipe takes a function from a table to a table, not {brief(build)}.")
    return lambda stream: to_stream(build(read(stream, schema)), **options)


class _Entered:
    """Iterates a stream inside its context, without which aiostream cannot clean up."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[Any]:
        async with self._stream.stream() as items:
            async for item in items:
                yield item
