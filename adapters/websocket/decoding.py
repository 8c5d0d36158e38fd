"""Turns messages into a job's rows, each by itself, so that a bad one harms no other."""

import contextlib
import inspect
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from streamtable import Error, Expr, Feed, PlanError, to_json
from streamtable.adapters._redirects import Route
from streamtable.adapters.websocket.backlog import Arrival
from streamtable.adapters.websocket.frames import Frame
from streamtable.connect import (
    Decoder,
    PartlyUnfitError,
    Predicate,
    Row,
    SchemaLike,
    UnfitValueError,
    brief,
    parse_schema,
)
from streamtable.connect.formats import read_json
from streamtable.connect.reconnecting import DisconnectedError

_KEEPALIVES = ("ping", "pong", b"ping", b"pong")
_OPEN = Decoder(None)


class Format:
    """The options that say how messages become rows.

    Attributes:
        schema: The table's columns, `received_at` included; None if it is open.
        errors: Marks the server's error messages, fatal or not.
    """

    def __init__(
        self,
        schema: SchemaLike | None,
        decode: Callable[[Any], Any] | None,
        received_at: str | None,
        fail_on: Expr | None = None,
        reconnect_on: Expr | None = None,
        arrays_as_rows: bool = False,
    ) -> None:
        self.arrays_as_rows = arrays_as_rows
        self.schema = None if schema is None else parse_schema(schema)
        self.decode = frame_function(decode, "decode")
        self.fail_on = None if fail_on is None else Predicate(fail_on, "fail_on", self.schema)
        self.errors = self.fail_on
        if reconnect_on is not None:
            self.errors = Predicate(reconnect_on, "reconnect_on", self.schema)
            if fail_on is not None:  # as one, so that a message is decoded once for both
                self.errors = Predicate(fail_on | reconnect_on, "reconnect_on", self.schema)
        self.received_at = received_at
        if received_at is None:
            return
        if not isinstance(received_at, str):
            raise PlanError(
                f"received_at takes the name of a new column, not {brief(received_at)}."
            )
        if self.schema is not None:
            if received_at in self.schema and self.schema[received_at].type is not datetime:
                raise PlanError(
                    f"received_at makes {received_at!r} a datetime, but the schema gives it "
                    "another type. Choose another name."
                )
            self.schema = {**self.schema, **parse_schema({received_at: datetime})}

    def contents(self, frame: Frame) -> list[Frame | Row]:
        """Return what `decode` makes of a frame: JSON text, or rows."""
        if self.decode is None:
            return []
        result = self.decode(frame)
        return [result] if isinstance(result, str | bytes) else [*_OPEN.produced(result)]


def frame_function(
    function: Callable[[Any], Any] | None, what: str
) -> Callable[[Frame], Any] | None:
    """Check an argument that is called with each frame."""
    if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
        raise PlanError(f"{what} takes a plain function of one frame, not {brief(function)}.")
    return function


class Intake:
    """Decodes messages for one job, and sends them to its feed.

    Args:
        resumes: Keep the last row, with all of its columns, as the feed's position.

    Attributes:
        farewell: Quotes the first message that `reconnect_on` has marked.
    """

    def __init__(self, format: Format, feed: Feed, resumes: bool = False) -> None:
        self.farewell: DisconnectedError | None = None
        self._format, self._feed = format, feed
        self._whole = Decoder(format.schema) if resumes else None
        for decoder in filter(None, (feed.decoder, self._whole)):
            decoder.arrays_as_rows = format.arrays_as_rows

    async def send(self, arrival: Arrival, target: Route | None = None) -> None:
        """Send the rows of these messages, and report those that have none."""
        if (records := self._decode_together(arrival.frames)) is not None:
            await self._send(records, arrival.frames[-1], arrival.time)
            return
        records, last = [], None
        for frame in arrival.frames:
            try:
                decoded, origin = self._decode(frame, target)
            except PartlyUnfitError as partly:
                await self._send(records + partly.records, partly.last or last, arrival.time)
                records = []
                for row, why in partly.faults:
                    text = row.decode(errors="replace") if isinstance(row, bytes) else to_json(row)
                    await self._report(text, why, target)
                continue
            except Exception as error:
                fault = error
            else:
                records += decoded
                last = origin if decoded else last
                continue
            excused = frame in arrival.answered or _is_keepalive(frame)
            if isinstance(fault, _ServerError) or not excused:
                await self._send(records, last, arrival.time)
                records = []
                await self._report(frame, fault, target)
        await self._send(records, last, arrival.time)

    def _decode_together(self, frames: list[Frame]) -> list[Any] | None:
        """Return a record for each frame in the usual case, in which each is one good row."""
        errors = self._format.errors
        if self._format.decode is None:
            with contextlib.suppress(Exception):
                if not (errors and errors.holds_for_any(errors.decoder.json_objects(frames))):
                    return self._feed.decoder.json_objects(frames, opaque=True)
        return None

    def _decode(self, frame: Frame, target: Route | None) -> tuple[list[Any], Frame | Row]:
        """Return a frame's records, and where the last can be had with all of its columns."""
        decode, errors = self._format.decode, self._format.errors
        if errors and is_marked(frame, errors):
            self._take_error(frame, target)
        if decode is None:
            return read_json(self._feed.decoder, frame, self._feed.warn), frame
        result = decode(frame)
        if isinstance(result, str | bytes):  # JSON text, as after decompressing
            if errors and is_marked(result, errors):
                self._take_error(result, target)
            return read_json(self._feed.decoder, result, self._feed.warn), result
        rows = _OPEN.produced(result)
        for row in rows:
            if errors and is_marked(row, errors):
                self._take_error(row, target)
        return self._feed.decoder.convert_message(rows), rows[-1] if rows else frame

    def _take_error(self, message: Frame | Row, target: Route | None) -> None:
        """Raise for a fatal message. Any other is still read, as rows may share its frame."""
        assert target is not None
        text = message.decode(errors="replace") if isinstance(message, bytes) else str(message)
        said = f"{target.name} sent an error message: {target.secrets.quote(text)}"
        if self._format.fail_on and is_marked(message, self._format.fail_on):
            raise _ServerError(said)
        self.farewell = self.farewell or DisconnectedError(said)

    async def _send(self, records: list[Any], last: Frame | Row | None, time: float) -> None:
        if not records or last is None:
            return
        position = None if self._whole is None else _whole_row(last, self._whole)
        if (column := self._format.received_at) is not None:
            moment = datetime.fromtimestamp(time, UTC)
            self._feed.decoder.fill(records, column, moment)
            if position is not None:
                position[column] = moment
        await self._feed.send_records(records, position)

    async def _report(self, frame: Frame, error: Exception, target: Route | None) -> None:
        if isinstance(error, _ServerError):
            raise Error(str(error))
        if isinstance(error, RecursionError):
            error = UnfitValueError("it is nested deeper than Python's recursion limit")
        if target is not None:
            frame = _hidden(frame, target)
            if target.secrets.hide(shown := f"{error} {error!r}") != shown:
                error = UnfitValueError(target.secrets.hide(str(error)))
        await self._feed.reject(frame, error)


class _ServerError(Exception):
    """A message that `fail_on` marks, until the rows before it have been sent."""


def is_marked(message: Frame | Row, test: Predicate) -> bool:
    """Tell whether a test marks a message. One that cannot be read is left to be a bad row."""
    if isinstance(message, dict):
        with contextlib.suppress(ValueError):
            return test.holds_for_any([test.decoder.convert(message)])
        return False
    try:
        records = read_json(test.decoder, message)
    except PartlyUnfitError as partly:
        records = partly.records
    except (ValueError, RecursionError):
        return False
    return test.holds_for_any(records)


def _hidden(frame: Frame, target: Route) -> Frame:
    if isinstance(frame, str):
        return target.secrets.hide(frame)
    return target.secrets.hide(frame.decode("latin-1")).encode("latin-1")


def _is_keepalive(frame: Frame) -> bool:
    return len(frame) < 10 and frame.strip().lower() in _KEEPALIVES


def _whole_row(origin: Frame | Row, decoder: Decoder) -> Row:
    try:
        record = (
            decoder.convert(origin) if isinstance(origin, dict) else read_json(decoder, origin)[-1]
        )
    except ValueError:  # in a column that the job does not read
        untyped = Decoder(None)
        untyped.arrays_as_rows = decoder.arrays_as_rows
        row = origin if isinstance(origin, dict) else read_json(untyped, origin)[-1]
        return {name: row.get(name) for name in decoder.schema or row}
    return decoder.as_dict(record)
