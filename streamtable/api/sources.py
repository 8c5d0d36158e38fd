"""Tables from the application itself: its rows, and sources of its own."""

import asyncio
import contextlib
import time
import zlib
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any, get_args

from streamtable.api.arguments import optional_schema
from streamtable.api.table import Table
from streamtable.plan.flow import Scan, SourceKind
from streamtable.runtime.feed import CACHED_ROWS, Feed, Source
from streamtable.runtime.options import Options
from streamtable.runtime.tasks import Turn
from streamtable.types.errors import Error, PlanError, brief, hide_secrets, one_of
from streamtable.types.schema import SchemaLike, as_dict, infer_schema

_ROWS_PER_TURN = 1024
_PLAIN = (str, int, float, Decimal, date)  # spelled the same in every process


def from_source(
    source: Source,
    schema: SchemaLike | None = None,
    *,
    kind: SourceKind = "live",
    name: str | None = None,
    columnar: bool = False,
) -> Table:
    """Make a table of a source of your own.

    Args:
        schema: Its columns; without them the table is open.
        kind: "finite" has an end, and needs `event_time` for windows. "live" can use arrival time.
            "network" is live too, skips bad rows by default, and has a default `max_ahead`.
        name: How errors and `explain` show it; by default its class's name.
        columnar: It can give Arrow batches, through `Feed.send_columns`.
    """
    if not isinstance(source, Source):
        raise PlanError(
            f"A source needs a method `async def run(self, feed)`, and {brief(source)} has none."
        )
    one_of(kind, "kind", get_args(SourceKind))
    shown = hide_secrets(name or type(source).__name__)
    return Table(Scan(source, shown, optional_schema(schema), kind, columnar=columnar))


def from_rows(rows: Iterable[Any] | AsyncIterable[Any], schema: SchemaLike | None = None) -> Table:
    """Make a table of dicts, dataclasses, named tuples, msgspec structs or Pydantic models.

    A list or tuple has its schema inferred, and any other iterable is open without one. An async
    iterable is live, so it can use arrival time. A plain iterator runs on the event loop, and
    must not block.
    """
    if isinstance(rows, Mapping | str | bytes | Table) or not isinstance(
        rows, Iterable | AsyncIterable
    ):
        raise PlanError(
            f'from_rows takes rows, as in [{{"a": 1}}, {{"a": 2}}], or an iterator of them, '
            f"not {brief(rows)}."
        )
    fields = optional_schema(schema)
    if fields is None and isinstance(rows, Sequence):
        fields = infer_schema(rows)
    if isinstance(rows, AsyncIterable):
        return Table(Scan(_AsyncRows(rows), "from_rows", fields, "live", whole_rows=True))
    return Table(Scan(_Rows(rows), "from_rows", fields, "finite", whole_rows=True))


class _Iterated:
    """A source over an iterable. One that is an iterator can be read only once."""

    def __init__(self, rows: Any) -> None:
        self._rows = rows
        self._spent = False

    def _begin(self) -> None:
        if self._spent:
            raise Error(
                "This table's iterator has been read by an earlier run. To run a table again, "
                "give from_rows a list, or make the table anew."
            )
        self._spent = isinstance(self._rows, Iterator | AsyncIterator)


class _AsyncRows(_Iterated):
    async def run(self, feed: Feed) -> None:
        self._begin()
        rows = aiter(self._rows)
        try:
            await feed._send_each(rows)
        finally:
            if hasattr(rows, "aclose"):
                await rows.aclose()


class _Rows(_Iterated):
    """Its position is the number of rows sent, and a checksum of them."""

    _verified: Iterator[Any] | None = None

    def describe_position(self, position: tuple[int, int]) -> str:
        return f"row {position[0] + 1:,}"

    async def verify(self, position: tuple[int, int]) -> None:
        self._begin()
        rows, seen = iter(self._rows), (0, 0)
        while seen[0] < position[0]:
            before = seen
            seen = _position_after(seen, islice(rows, min(position[0] - seen[0], _ROWS_PER_TURN)))
            if seen == before:
                break
            await asyncio.sleep(0)
        if seen != position:
            raise Error(
                f"The first {position[0]:,} rows given to from_rows are not those that the "
                "checkpoint has seen. Give the same rows, or pass another checkpoint=."
            )
        self._verified = rows

    async def run(self, feed: Feed) -> None:
        rows, self._verified = self._verified, None
        if rows is None or feed.position is None:
            self._begin()
            rows = iter(self._rows)
        pulled: list[Any] = []

        async def send() -> None:
            batch = pulled.copy()
            pulled.clear()
            after = _position_after(feed.position or (0, 0), batch) if feed.checkpointed else None
            await feed._send_own(batch, after)

        turn = Turn()
        if type(self._rows) in (list, tuple) and feed.decoder.schema is not None:
            while pulled := list(islice(rows, _part_size(feed))):  # their records are copies
                await send()
                await turn.yield_if_over()
            return
        # A generator may yield the same objects again, with new values.
        own = _shallow if isinstance(self._rows, Sequence) else feed.decoder._as_it_is_now
        try:
            for row in rows:
                pulled.append(own(row))
                if len(pulled) == feed.batch_size or time.perf_counter() > turn.ends:
                    await send()
                    await asyncio.sleep(0)
                    turn = Turn()
        finally:
            if isinstance(rows, Generator):
                rows.close()
            if pulled:
                await send()


def _part_size(feed: Feed) -> int:
    """Return how many of a list's rows to send at once: what was asked for, or what is quickest."""
    return CACHED_ROWS if feed.batch_size == Options.batch_size else feed.batch_size


def _shallow(row: Any) -> Any:
    return row.copy() if type(row) is dict else row


def _position_after(position: tuple[int, int], rows: Iterable[Any]) -> tuple[int, int]:
    count, checksum = position
    for row in rows:
        count += 1
        with contextlib.suppress(ValueError):  # it is no row, or has an integer too long to spell
            plain = [value for value in as_dict(row).values() if isinstance(value, _PLAIN)]
            checksum = zlib.crc32(ascii(plain).encode(), checksum)
    return count, checksum
