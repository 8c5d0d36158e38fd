"""Tables from the application itself: its rows, its inboxes, and sources of its own."""

import asyncio
import contextlib
import time
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from datetime import datetime
from typing import Any, get_args

from streamtable.arguments import optional_schema
from streamtable.errors import (
    Error,
    PlanError,
    RowError,
    UnfitValueError,
    brief,
    hide_secrets,
    one_of,
)
from streamtable.plan.flow import Scan, SourceKind
from streamtable.records import Decoder
from streamtable.runtime.feed import Feed, Source
from streamtable.runtime.tasks import TURN_SECONDS, Bell
from streamtable.schema import Schema, SchemaLike, as_dict, infer_schema
from streamtable.table import Table

INBOX_ROWS = 1024


def from_source(
    source: Source,
    schema: SchemaLike | None = None,
    *,
    kind: SourceKind = "live",
    name: str | None = None,
) -> Table:
    """Make a table of a source of your own.

    Args:
        schema: Its columns; without them the table is open.
        kind: "finite" has an end, and needs `event_time` for windows. "live" can use arrival time.
            "network" is live too, skips bad rows by default, and has a default `max_ahead`.
        name: How errors and `explain` show it; by default its class's name.
    """
    if not isinstance(source, Source):
        raise PlanError(
            f"A source needs a method `async def run(self, feed)`, and {brief(source)} has none."
        )
    one_of(kind, "kind", get_args(SourceKind))
    shown = hide_secrets(name or type(source).__name__)
    return Table(Scan(source, shown, optional_schema(schema), kind))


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
        fields = _infer(rows)
    kind: SourceKind = "live" if isinstance(rows, AsyncIterable) else "finite"
    return Table(Scan(_Rows(rows), "from_rows", fields, kind, whole_rows=True))


def _infer(rows: Sequence[Any]) -> Schema | None:
    dicts = []
    for row in rows:
        with contextlib.suppress(UnfitValueError):  # a bad row, once the job runs
            dicts.append(as_dict(row))
    return infer_schema(dicts)


class _Rows:
    def __init__(self, rows: Iterable[Any] | AsyncIterable[Any]) -> None:
        self._rows = rows
        self._spent = False

    async def run(self, feed: Feed) -> None:
        if self._spent:
            raise Error(
                "This table's iterator has been read by an earlier run. To run a table again, "
                "give from_rows a list, or make the table anew."
            )
        self._spent = isinstance(self._rows, Iterator | AsyncIterator)
        if isinstance(self._rows, AsyncIterable):
            await self._send_async(aiter(self._rows), feed)
        else:
            await self._send(iter(self._rows), feed)

    @staticmethod
    async def _send_async(rows: AsyncIterator[Any], feed: Feed) -> None:
        turn_ends = 0.0
        try:
            async for row in rows:
                await feed.send([row])
                if time.perf_counter() > turn_ends:  # it may never really wait
                    await asyncio.sleep(0)
                    turn_ends = time.perf_counter() + TURN_SECONDS
        finally:
            if hasattr(rows, "aclose"):
                await rows.aclose()

    @staticmethod
    async def _send(rows: Iterator[Any], feed: Feed) -> None:
        pulled: list[Any] = []
        turn_ends = time.perf_counter() + TURN_SECONDS
        try:
            for row in rows:
                # Copied, as a generator may yield the same dict again with new values.
                pulled.append(row.copy() if type(row) is dict else row)
                if len(pulled) == feed.batch_size or time.perf_counter() > turn_ends:
                    batch, pulled = pulled, []
                    await feed.send(batch)
                    await asyncio.sleep(0)
                    turn_ends = time.perf_counter() + TURN_SECONDS
        finally:
            if isinstance(rows, Generator):
                rows.close()
            if pulled:
                await feed.send(pulled)


class Inbox:
    """Feeds one job at a time from application code. Make one with `inbox`.

    Attributes:
        table: The rows that are sent.
    """

    def __init__(self, schema: SchemaLike | None = None) -> None:
        fields = optional_schema(schema)
        self._source = _InboxSource()
        self._decoder = Decoder(fields)
        self.table = Table(Scan(self._source, "inbox", fields, "network", whole_rows=True))

    async def send(self, row: Any) -> None:
        """Add a row, waiting while the buffer is full. If this is cancelled, the row is not added.

        Raises:
            RowError: The row does not fit the schema. The job is unharmed.
            Error: The inbox is closed, or its job has ended.
        """
        try:
            record = self._decoder.convert(row)
        except UnfitValueError as error:
            raise RowError(row, error, "inbox.send") from error
        await self._source.put([record.copy() if record is row else record])

    async def advance(self, watermark: datetime) -> None:
        """Move the watermark: promise that no later row has an event time before this."""
        if not isinstance(watermark, datetime):
            raise Error(f"advance takes a datetime, not {brief(watermark)}.")
        await self._source.put(watermark)

    def close(self) -> None:
        """End the input, after the rows sent so far. That closes every window."""
        self._source.close()


class _InboxSource:
    """Keeps what is sent until a job attaches, and from then on adds it straight to the feed."""

    def __init__(self) -> None:
        self._early: list[list[Any] | datetime] = []
        self._feed: Feed | None = None
        self._closed = False
        self._changed = Bell()

    async def run(self, feed: Feed) -> None:
        while not self._closed:
            await self._changed.rung()

    async def put(self, item: list[Any] | datetime) -> None:
        while self._feed is None and len(self._early) >= INBOX_ROWS and not self._closed:
            await self._changed.rung()
        if self._feed is not None:
            await self._feed._wait_for_room()
        if self._closed:
            raise Error("The inbox is closed, so it takes no more rows.")
        if self._feed is not None and self._feed._closed:
            raise Error("The job that read this inbox has ended, so the row was not taken.")
        self._add(item)

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def _attach(self, feed: Feed) -> None:
        if self._feed is not None:
            if not self._feed._closed:
                raise Error(
                    "This inbox already feeds a job. To use its rows twice, start both flows "
                    "together: st.start(a.into(x), b.into(y))."
                )
            if self._closed:
                raise Error(
                    "This inbox is closed and has been read by an earlier run. Make a new one."
                )
            self._changed = Bell()  # the new job may be on another event loop
        self._feed, feed._capacity = feed, max(feed._capacity, INBOX_ROWS)
        for item in self._early:
            self._add(item)
        self._early.clear()
        self._changed.set()

    def _add(self, item: list[Any] | datetime) -> None:
        if self._feed is None:
            self._early.append(item)
        elif isinstance(item, datetime):
            self._feed._add_watermark(item)
        else:
            self._feed._add(item)


def inbox(schema: SchemaLike | None = None) -> Inbox:
    """Make an `Inbox`: a table that application code sends rows to."""
    return Inbox(schema)
