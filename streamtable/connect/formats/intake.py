"""A broker's messages as rows, under the options that every reader of messages takes."""

import inspect
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Generic, TypeAlias, TypeVar

from streamtable.connect.formats.messages import message_reader
from streamtable.runtime.feed import Feed
from streamtable.runtime.tasks import Turn
from streamtable.types.errors import PlanError, UnfitValueError, brief, one_of
from streamtable.types.records import Decoder, PartlyUnfitError
from streamtable.types.schema import SchemaLike, parse_schema

M = TypeVar("M")
Metadata: TypeAlias = bool | str | Iterable[str] | Mapping[str, str] | None

_OPEN = Decoder(None)


class MessageOptions:
    """A reader's `schema`, `format`, `decode`, `received_at` and `metadata`, once checked.

    Args:
        format: "jsonl" (or "json"), "csv" (the schema's columns, in order) or "lines".
        decode: From a message's payload to a row, rows, text in `format`, or None to ignore it.
        metadata: Names from `offered`, a dict from those to columns' names, or True for all.
        offered: What the broker says of each message, with its type.
        has_header: CSV comes with a header, so it needs no schema.

    Attributes:
        schema: The table's columns, with those that are added; None if it is open.
        payload_columns: Those that come from the payload.
        metadata: The column for each part of the metadata that is wanted.
    """

    def __init__(
        self,
        schema: SchemaLike | None = None,
        format: str = "jsonl",
        decode: Callable[[Any], Any] | None = None,
        received_at: str | None = None,
        metadata: Metadata = None,
        offered: Mapping[str, type] | None = None,
        *,
        has_header: bool = False,
    ) -> None:
        one_of(format, "format", ("jsonl", "json", "csv", "lines"))
        if decode is not None and (not callable(decode) or inspect.iscoroutinefunction(decode)):
            raise PlanError(f"decode takes a plain function of one message, not {brief(decode)}.")
        if received_at is not None and not isinstance(received_at, str):
            raise PlanError(
                f"received_at takes the name of a new column, not {brief(received_at)}."
            )
        self.format: Any = "jsonl" if format == "json" else format
        self.decode, self.received_at, offered = decode, received_at, offered or {}
        self.metadata = _columns_for(metadata, offered)
        added = [(column, offered[part]) for part, column in self.metadata.items()]
        added += [] if received_at is None else [(received_at, datetime)]
        if len(dict(added)) < len(added):
            raise PlanError("metadata and received_at must each have a column of their own.")
        if schema is None and format == "lines":
            schema = {"line": str}
        if schema is None and format == "csv" and not has_header:
            raise PlanError(
                'format="csv" needs a schema with the columns in order, as messages have no header.'
            )
        self.schema = None if schema is None else parse_schema(schema)
        self.payload_columns = [name for name in self.schema or () if name not in dict(added)]
        if self.schema is not None:
            for column, kind in added:
                if column in self.schema and self.schema[column].type not in (kind, object):
                    raise PlanError(
                        f"Column {column!r} is to hold the message's own {kind.__name__}, but the "
                        "schema gives it another type. Choose another name."
                    )
            self.schema = {**self.schema, **parse_schema(dict(added))} if added else self.schema


def _columns_for(metadata: Metadata, offered: Mapping[str, type]) -> dict[str, str]:
    if metadata is None or isinstance(metadata, bool):
        return {part: part for part in offered if metadata}
    parts = [metadata] if isinstance(metadata, str) else metadata
    if isinstance(parts, Iterable):
        pairs = list(parts.items() if isinstance(parts, Mapping) else ((p, p) for p in parts))
        if all(isinstance(name, str) for pair in pairs for name in pair):
            for part, _ in pairs:
                one_of(part, "metadata", tuple(offered))
            return dict(pairs)
    raise PlanError(
        f"metadata takes some of {', '.join(map(repr, offered))}, as a list or as a dict from "
        f"those to the names of columns, not {brief(metadata)}."
    )


class MessageIntake(Generic[M]):
    """Sends a client's message objects to one job, each by itself, so a bad one harms no other.

    Args:
        payload: Gives a message's bytes, or a dict if it is a row already.
        metadata: A function of a message for each part that the options offer.
        place: Says where a bad message is, such as its topic and offset.
    """

    def __init__(
        self,
        options: MessageOptions,
        feed: Feed,
        payload: Callable[[M], Any],
        metadata: Mapping[str, Callable[[M], Any]],
        place: Callable[[M], str],
    ) -> None:
        self._options, self._feed, self._payload, self._place = options, feed, payload, place
        self._decoder = decoder = feed.decoder
        self._read = message_reader(
            options.format, decoder, options.payload_columns, warn=feed.warn
        )
        self._added = [
            (column, metadata[part])
            for part, column in options.metadata.items()
            if decoder.schema is None or column in decoder.schema
        ]

    async def send(
        self,
        messages: Sequence[M],
        position_after: Callable[[M], Any] = lambda _: None,
        *,
        partition: Hashable = None,
        received: datetime | None = None,
    ) -> None:
        """Send their rows, reject the bad ones in their place, and wait while the job is behind.

        Args:
            position_after: Is asked, in order, for the last message of each send.
            received: When they arrived; by default now.
        """
        if not messages:
            return
        feed, received = self._feed, received or datetime.now(UTC)
        if (records := self._decode_together(messages)) is not None:
            self._fill(records, messages, received)
            await feed.send_records(records, position_after(messages[-1]), partition=partition)
            return
        records, last, turn = [], None, Turn()
        for message in messages:
            if last is not None and time.perf_counter() > turn.ends:  # `decode` may be slow
                await feed.send_records(records, position_after(last), partition=partition)
                await turn.yield_if_over()
                records, last = [], None
            try:
                own = self._decode(self._payload(message))
            except Exception as error:
                if last is not None:
                    await feed.send_records(records, position_after(last), partition=partition)
                records = []
                await self._reject(message, error, received, partition)
            else:
                self._fill(own, [message] * len(own), received)
                records += own
            last = message
        await feed.send_records(records, position_after(messages[-1]), partition=partition)

    def _decode_together(self, messages: Sequence[M]) -> list[Any] | None:
        """Return a record for each message in the usual case, in which each is one good row."""
        if self._options.decode is None and self._options.format == "jsonl":
            with suppress(Exception):
                payloads = list(map(self._payload, messages))
                if type(payloads[0]) is dict:
                    return self._decoder.convert_all(payloads)
                return self._decoder.json_objects(payloads, opaque=True)
        return None

    def _decode(self, payload: Any) -> list[Any]:
        decode = self._options.decode
        result = payload if decode is None else decode(payload)
        if isinstance(result, str | bytes):
            return self._read(result.encode() if isinstance(result, str) else result)
        return self._decoder.convert_message(_OPEN.produced(result))

    def _fill(self, records: list[Any], messages: Sequence[M], received: datetime) -> None:
        for column, of in self._added:
            self._decoder.fill_each(records, column, map(of, messages))
        if self._options.received_at is not None:
            self._decoder.fill(records, self._options.received_at, received)

    async def _reject(
        self, message: M, error: Exception, received: datetime, partition: Hashable
    ) -> None:
        if isinstance(error, PartlyUnfitError):
            self._fill(error.records, [message] * len(error.records), received)
        elif isinstance(error, RecursionError):
            error = UnfitValueError("it is nested deeper than Python's recursion limit")
        place = self._place(message)
        await self._feed.reject(self._payload(message), error, place, partition=partition)
