"""Rows from messages: lines, frames or events, each of which is read as soon as it has come."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

import msgspec

from streamtable.connect.formats.delimited import CsvReader
from streamtable.connect.formats.irregular import Warn, decode_text, read_irregular
from streamtable.connect.formats.lines import TooLong
from streamtable.runtime.feed import Feed
from streamtable.types.errors import UnfitValueError, one_of
from streamtable.types.records import Decoder
from streamtable.types.schema import Row

MessageFormat: TypeAlias = Literal["jsonl", "csv", "lines"]
_Read: TypeAlias = Callable[[bytes], list[Any]]

_IRREGULAR = (msgspec.DecodeError, UnicodeError)
_NULLS = frozenset({"NA", "N/A", "NULL", "\\N"})
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


def read_json(decoder: Decoder, message: bytes | str, warn: Warn | None = None) -> list[Any]:
    """Return the records of a message: JSON objects, or arrays of them, one after another.

    It raises as `decoder.json` does. Among the `faults` of a `PartlyUnfitError`, a whole document
    or a stretch that is no JSON is bytes.

    Args:
        warn: Such as `feed.warn`. It is told if a stray byte or half a character became U+FFFD.
    """
    try:
        return decoder.json(message)
    except _IRREGULAR as error:
        return read_irregular(decoder, message, error, warn)


def message_reader(
    format: MessageFormat,
    decoder: Decoder,
    columns: Sequence[str] = (),
    *,
    warn: Warn | None = None,
) -> _Read:
    """Return a function from each message of one connection to its records.

    It raises `ValueError` or `RecursionError` for a bad one. A blank message is a row only in
    "lines", whose one column is `line`.

    Args:
        columns: CSV's, in order. Without them, or if it names one, the first row is a header.
        warn: As for `read_json`.
    """
    one_of(format, "format", get_args(MessageFormat))

    def json(message: bytes) -> list[Any]:
        try:  # `read_json`, without the cost of a call
            return decoder.json(message) if message.strip() else []
        except _IRREGULAR as error:
            return read_irregular(decoder, message, error, warn)

    def line(message: bytes) -> list[Any]:
        try:
            text = message.removesuffix(b"\r").decode()
        except UnicodeDecodeError:
            text = decode_text(message.removesuffix(b"\r"), warn)
        return [decoder.convert({"line": text})]

    if format == "csv":
        return _CsvMessages(decoder, columns, warn).read
    return json if format == "jsonl" else line


async def send_messages(
    feed: Feed,
    read: _Read,
    messages: Iterable[tuple[bytes, Any]],
    too_long: str = "it is too long",
    *,
    partition: Hashable = None,
) -> None:
    """Send the rows of messages in one batch, and reject the bad ones in their place.

    Args:
        read: From `message_reader`.
        messages: Each with the position just after it, or None.
        too_long: The complaint about one that is `TooLong`.
        partition: The one that they are all from.
    """
    records: list[Any] = []
    position = None
    for message, after in messages:
        try:
            if type(message) is TooLong:
                raise UnfitValueError(too_long)
            records += read(message)
        except (ValueError, msgspec.MsgspecError, RecursionError) as error:
            await feed.send_records(records, position, partition=partition)
            await feed.reject(bytes(message), error, partition=partition)
            records = []
        position = position if after is None else after  # not before a bad one has been reported
    await feed.send_records(records, position, partition=partition)


class _CsvMessages:
    """With no sample of a column to judge by, this gives each cell a type by itself."""

    def __init__(self, decoder: Decoder, columns: Sequence[str], warn: Warn | None) -> None:
        self._decoder, self._columns, self._warn = decoder, list(columns), warn
        self._types = {name: field.type for name, field in (decoder.schema or {}).items()}
        self._csv = CsvReader(tidy=False)

    def read(self, message: bytes) -> list[Any]:
        records = []
        for _, cells, fault in self._csv.rows(message) if message.strip() else ():
            if isinstance(fault, UnicodeDecodeError):
                return self.read(decode_text(message, self._warn).encode())
            if fault is not None:
                raise fault
            if cells and not self._csv.names:
                is_data = self._columns and set(cells).isdisjoint(self._columns)
                self._csv = CsvReader(names=self._columns if is_data else cells, tidy=False)
                return self.read(message)
            if cells and cells != self._csv.names:
                records.append(self._decoder.convert(self._typed(cells)))
        return records

    def _typed(self, cells: list[str]) -> Row:
        row: Row = dict(zip(self._csv.names, cells, strict=True))
        for name, cell in row.items():
            kind = self._types.get(name, object)
            if not cell or (cell in _NULLS and kind is not str):
                row[name] = None
            elif kind is object and _NUMBER.fullmatch(cell):
                row[name] = msgspec.json.decode(cell)
        return row
