"""The inbox: a table that application code sends rows to."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from streamtable.api.arguments import optional_schema
from streamtable.api.table import Table
from streamtable.plan.flow import Scan
from streamtable.runtime import reporter
from streamtable.runtime.buffer import Buffer, Item
from streamtable.runtime.feed import Feed
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.tasks import Bell, Turn
from streamtable.types.errors import Error, RowError, UnfitValueError, brief
from streamtable.types.records import Decoder
from streamtable.types.schema import SchemaLike, as_dict, required_fields
from streamtable.types.snapshots import Unfinished, finishing
from streamtable.types.timestamps import to_nanoseconds

INBOX_ROWS = 1024

if TYPE_CHECKING:  # with a default, which needs Python 3.13, a bare `Inbox` takes any row
    import typing_extensions

    RowT = typing_extensions.TypeVar("RowT", default=Any)
else:
    RowT = TypeVar("RowT")
T = TypeVar("T")


class Inbox(Generic[RowT]):
    """Feeds one job at a time from application code. Make one with `inbox`.

    To a type checker, one whose schema is a class is an `Inbox[cls]`, and is sent its instances.

    Attributes:
        table: The rows that are sent.
    """

    @overload
    def __init__(self, schema: type[RowT]) -> None: ...
    @overload
    def __init__(self, schema: Mapping[str, Any] | None = None) -> None: ...
    def __init__(self, schema: SchemaLike | None = None) -> None:
        fields = optional_schema(schema)
        self._source = _InboxSource()
        self._decoder = Decoder(fields)
        self._model: Any = schema if hasattr(schema, "model_validate") else None
        keys = {name: {name, field.alias} for name, field in (fields or {}).items()}
        self._any_key = set().union(*keys.values())
        self._first_column = next(iter(keys), None)
        self._required = {name: keys[name] for name in required_fields(schema)}
        self._in_line: list[object] = []
        self.table = Table(Scan(self._source, "inbox", fields, "network", whole_rows=True))

    async def send(self, row: RowT) -> None:
        """Add a row, waiting while the buffer is full. If this is cancelled, the row is not added.

        The row is copied. A very large one takes pauses for that, so no other task may change it
        until this returns.

        Raises:
            RowError: The row does not fit the schema. The job is unharmed.
            Error: The inbox is closed, or its job has ended.
        """
        decoder = self._decoder
        try:
            values = self._checked(row)
            if self._in_line or (record := decoder._at_once(values)) is None:
                later: Unfinished = []
                values = decoder._as_it_is_now(values, later)
                if later or self._in_line:
                    await self._wait_in_line(later)
                record = decoder.convert(values)
        except ValueError as error:
            raise RowError(row, error, "inbox.send") from error
        if not self._source.offer(record):
            await self._source.put([record])

    async def advance(self, watermark: datetime) -> None:
        """Move the watermark: promise that no later row has an event time before this."""
        if not isinstance(watermark, datetime):
            raise Error(f"advance takes a datetime, not {brief(watermark)}.")
        if self._in_line:
            await self._wait_in_line([])
        await self._source.put(to_nanoseconds(watermark))

    def close(self) -> None:
        """End the input, after the rows sent so far. That closes every window."""
        self._source.close()

    async def _wait_in_line(self, later: Unfinished) -> None:
        """Finish the copy of a very large row, with pauses. What is sent meanwhile stays behind."""
        turn, place = Turn(), object()
        if not self._in_line:
            self._line_moved = Bell()  # a later job may be on another event loop
        self._in_line.append(place)
        try:
            for _ in finishing(later):
                await turn.yield_if_over()
            await self._line_moved.until(lambda: self._in_line[0] is place)
        finally:
            self._in_line.remove(place)
            self._line_moved.set()

    def _checked(self, row: Any) -> Any:
        """Refuse what a feed would let pass as nulls: here there is a caller to tell."""
        if self._model is not None and isinstance(row, dict):
            return self._model.model_validate(row)
        values = row if type(row) is dict else as_dict(row)
        if self._first_column in values and not self._required:
            return values
        for name, keys in self._required.items():
            if keys.isdisjoint(values):
                raise UnfitValueError(f"it lacks {name!r}")
        if values and self._any_key and self._any_key.isdisjoint(values):
            raise UnfitValueError(
                f"it has none of the schema's columns {brief(self.table.columns)}"
            )
        return values


class _InboxSource:
    """Adds what is sent straight to its job's buffer, or to one of its own until there is a job."""

    def __init__(self) -> None:
        self._buffer = Buffer(INBOX_ROWS, Bell())
        self._reporter: reporter.Reporter | None = None  # that of its latest job
        self._closed = asyncio.Event()

    async def run(self, feed: Feed) -> None:
        await self._closed.wait()

    def offer(self, record: Any) -> bool:
        """Do as `put` does, unless there is anything to wait for, count or refuse."""
        is_plain = reporter.current.get() is not self._reporter and not self._buffer.complete
        return is_plain and self._buffer.offer(record)

    async def put(self, item: Item) -> None:
        if self._reporter is None:
            await self._buffer.wait_for_room()
        if self._reporter is not None:
            # A flush waits for the job's own sinks, so they must not wait for the flush.
            is_echo = reporter.current.get() is self._reporter
            if self._buffer.held or self._buffer.size >= self._buffer.capacity:
                await self._buffer.wait_for_room(despite_hold=is_echo)
            self._buffer.echoes += is_echo
        if self._closed.is_set():
            raise Error("The inbox is closed, so it takes no more rows.")
        if self._buffer.closed:
            raise Error("The job that read this inbox has ended, so the row was not taken.")
        self._buffer.add(item)

    def close(self) -> None:
        self._closed.set()
        self._buffer.complete = True
        if self._reporter is None:
            self._buffer.close()

    def __streamtable_attach__(self, stage: SourceStage) -> AbstractContextManager[None]:
        if self._reporter is not None and not self._buffer.closed:
            raise Error(
                "This inbox already feeds a job. To use its rows twice, start both flows "
                "together: st.start(a.into(x), b.into(y))."
            )
        if self._reporter is not None and self._closed.is_set() and not self._buffer.items:
            raise Error("This inbox is closed and has been read by an earlier run. Make a new one.")
        return self._moved_to(stage.buffer, stage.shared.reporter)

    @contextmanager
    def _moved_to(self, buffer: Buffer, job: reporter.Reporter) -> Iterator[None]:
        buffer.capacity = max(buffer.capacity, INBOX_ROWS)
        buffer.complete = self._closed.is_set()
        for item, _ in self._buffer.items:  # sent early, or never taken by the last job
            buffer.add(item)
        self._buffer.close()
        self._buffer, self._reporter = buffer, job
        if not self._closed.is_set():
            self._closed = asyncio.Event()  # this job may be on another event loop
        yield


@overload
def inbox(schema: type[T]) -> Inbox[T]: ...
@overload
def inbox(schema: Mapping[str, Any] | None = None) -> Inbox[Any]: ...
def inbox(schema: SchemaLike | None = None) -> Inbox[Any]:
    """Make an `Inbox`: a table that application code sends rows to."""
    return Inbox(schema)
