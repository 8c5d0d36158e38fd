"""The inbox: a table that application code sends rows to."""

from datetime import datetime
from typing import Any

from streamtable.api.arguments import optional_schema
from streamtable.api.table import Table
from streamtable.plan.flow import Scan
from streamtable.runtime import reporter
from streamtable.runtime.feed import Feed
from streamtable.runtime.tasks import Bell
from streamtable.types.errors import Error, RowError, UnfitValueError, brief
from streamtable.types.records import Decoder
from streamtable.types.schema import SchemaLike, as_dict, required_fields
from streamtable.types.timestamps import to_nanoseconds

INBOX_ROWS = 1024


class Inbox:
    """Feeds one job at a time from application code. Make one with `inbox`.

    Attributes:
        table: The rows that are sent.
    """

    def __init__(self, schema: SchemaLike | None = None) -> None:
        fields = optional_schema(schema)
        self._source = _InboxSource()
        self._decoder = Decoder(fields)
        self._model: Any = schema if hasattr(schema, "model_validate") else None
        keys = {name: {name, field.alias} for name, field in (fields or {}).items()}
        self._any_key = set().union(*keys.values())
        self._required = {name: keys[name] for name in required_fields(schema)}
        self.table = Table(Scan(self._source, "inbox", fields, "network", whole_rows=True))

    async def send(self, row: Any) -> None:
        """Add a row, waiting while the buffer is full. If this is cancelled, the row is not added.

        Raises:
            RowError: The row does not fit the schema. The job is unharmed.
            Error: The inbox is closed, or its job has ended.
        """
        try:
            record = self._decoder.convert(self._checked(row))
        except ValueError as error:
            raise RowError(row, error, "inbox.send") from error
        await self._source.put([record.copy() if record is row else record])

    async def advance(self, watermark: datetime) -> None:
        """Move the watermark: promise that no later row has an event time before this."""
        if not isinstance(watermark, datetime):
            raise Error(f"advance takes a datetime, not {brief(watermark)}.")
        await self._source.put(to_nanoseconds(watermark))

    def close(self) -> None:
        """End the input, after the rows sent so far. That closes every window."""
        self._source.close()

    def _checked(self, row: Any) -> Any:
        """Refuse what a feed would let pass as nulls: here there is a caller to tell."""
        if self._model is not None and isinstance(row, dict):
            return self._model.model_validate(row)
        values = as_dict(row)
        for name, keys in self._required.items():
            if keys.isdisjoint(values):
                raise UnfitValueError(f"it lacks {name!r}")
        if values and self._any_key and self._any_key.isdisjoint(values):
            raise UnfitValueError(
                f"it has none of the schema's columns {brief(self.table.columns)}"
            )
        return values


class _InboxSource:
    """Keeps what is sent until a job attaches, and from then on adds it straight to the feed."""

    def __init__(self) -> None:
        self._early: list[Any] = []
        self._feed: Feed | None = None
        self._closed = False
        self._changed = Bell()

    async def run(self, feed: Feed) -> None:
        while not self._closed:
            await self._changed.rung()

    async def put(self, item: list[Any] | int) -> None:
        while self._feed is None and len(self._early) >= INBOX_ROWS and not self._closed:
            await self._changed.rung()
        if self._feed is not None:
            # A flush waits for the job's own sinks, so they must not wait for the flush.
            await self._feed._wait_for_room(reporter.current.get() is self._feed._reporter)
        if self._closed:
            raise Error("The inbox is closed, so it takes no more rows.")
        if self._feed is not None and self._feed._closed:
            raise Error("The job that read this inbox has ended, so the row was not taken.")
        self._add(item)

    def close(self) -> None:
        self._closed = True
        if self._feed is not None:
            self._feed._complete = True  # so even a stop that comes first is the true end
        self._changed.set()

    def _check_free(self) -> None:
        if self._feed is not None and not self._feed._closed:
            raise Error(
                "This inbox already feeds a job. To use its rows twice, start both flows "
                "together: st.start(a.into(x), b.into(y))."
            )
        if self._feed is not None and self._closed and not self._feed._waiting:
            raise Error("This inbox is closed and has been read by an earlier run. Make a new one.")

    def _attach(self, feed: Feed) -> None:
        if self._feed is not None:
            self._early = list(self._feed._waiting)  # what the last job never took
            self._changed = Bell()  # the new one may be on another event loop
        self._feed, feed._capacity = feed, max(feed._capacity, INBOX_ROWS)
        feed._complete = self._closed
        for item in self._early:
            self._add(item)
        self._early.clear()
        self._changed.set()

    def _add(self, item: list[Any] | int) -> None:
        if self._feed is None:
            self._early.append(item)
        elif isinstance(item, int):
            self._feed._add_watermark(item)
        else:
            self._feed._add(item)


def inbox(schema: SchemaLike | None = None) -> Inbox:
    """Make an `Inbox`: a table that application code sends rows to."""
    return Inbox(schema)
