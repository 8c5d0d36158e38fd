"""Rows as lines on a connection: cutting bytes into lines, and the formats of a line."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias, get_args

import msgspec

from streamtable import Feed
from streamtable.types.errors import PlanError, UnfitValueError, one_of, whole_number
from streamtable.types.records import Decoder
from streamtable.types.schema import Schema, SchemaLike, parse_schema

Format: TypeAlias = Literal["jsonl", "csv", "lines"]

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_SHOWN_BYTES = 80
_NULLS = frozenset({"NA", "N/A", "NULL", "\\N"})
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


@dataclass(frozen=True)
class Dialect:
    """How a source's lines are to be read."""

    format: Format
    schema: Schema | None
    max_line: int

    @classmethod
    def parse(cls, format: Format, schema: SchemaLike | None, max_line: int) -> Self:
        """Check the arguments of these names."""
        one_of(format, "format", get_args(Format))
        if format == "lines":
            schema = schema or {"line": str}
        fields = None if schema is None else parse_schema(schema)
        if format == "lines" and list(fields or ()) != ["line"]:
            raise PlanError('format="lines" gives the one column "line". Leave schema out.')
        return cls(format, fields, whole_number(max_line, "max_line"))


class TooLong(bytes):
    """The start of a line that passed the limit. The rest of it is thrown away."""


class Lines:
    """Cuts bytes into lines, wherever the packets were split, and holds no more than one."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._unfinished = bytearray()
        self._skipping = False
        self._first = True

    def cut(self, chunk: bytes) -> list[bytes]:
        """Return the lines that `chunk` completes, and `TooLong` as soon as one is."""
        *lines, rest = chunk.split(b"\n")
        if lines:
            if self._skipping:
                del lines[0]
            else:
                lines[0] = bytes(self._unfinished) + lines[0]
            if self._first and lines:
                lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
            self._unfinished.clear()
            self._skipping = self._first = False
        if not self._skipping:
            self._unfinished += rest
        if len(self._unfinished) > self._limit:
            lines.append(bytes(self._unfinished))
            self._unfinished.clear()
            self._skipping = True
        limit = self._limit
        return [line if len(line) <= limit else TooLong(line[:_SHOWN_BYTES]) for line in lines]

    def unfinished(self) -> bytes:
        """Return the bytes since the last line break."""
        return bytes(self._unfinished)


class LineReader:
    """Sends the rows in one connection's bytes to a feed."""

    def __init__(self, feed: Feed, dialect: Dialect) -> None:
        self._feed, self._max_line = feed, dialect.max_line
        self._lines = Lines(dialect.max_line)
        columns = None if dialect.schema is None else list(dialect.schema)
        self._decode: Callable[[bytes], list[Any]] = {
            "jsonl": self._json,
            "csv": _Csv(feed.decoder, columns).decode,
            "lines": self._text,
        }[dialect.format]

    async def take(self, chunk: bytes) -> None:
        """Send the rows that `chunk` completes, and wait while the job is behind."""
        records: list[Any] = []
        for line in self._lines.cut(chunk):
            try:
                if type(line) is TooLong:
                    raise UnfitValueError(f"the line is longer than max_line={self._max_line}")
                records += self._decode(line)
            except (ValueError, msgspec.MsgspecError, RecursionError, csv.Error) as error:
                await self._feed.send_records(records)
                await self._feed.reject(bytes(line), error)
                records = []
        await self._feed.send_records(records)

    async def end(self, cleanly: bool) -> None:
        """Deal with a last line that has no line break: a row, unless the connection broke."""
        if (rest := self._lines.unfinished()) and cleanly:
            await self.take(b"\n")
        elif rest:
            await self._feed.reject(rest, UnfitValueError("the connection broke within the line"))

    def _json(self, line: bytes) -> list[Any]:
        return self._feed.decoder.json(line) if line.strip() else []

    def _text(self, line: bytes) -> list[Any]:
        text = line.removesuffix(b"\r").decode(errors="replace")
        return [self._feed.decoder.convert({"line": text})]


class _Csv:
    """Decodes a connection's lines, of which the first may be a header."""

    def __init__(self, decoder: Decoder, columns: list[str] | None) -> None:
        self._decoder, self._columns = decoder, columns
        self._names: list[str] = []

    def decode(self, line: bytes) -> list[Any]:
        if not line.strip():
            return []
        [cells] = csv.reader([line.decode().rstrip("\r")], skipinitialspace=True, strict=True)
        if not self._names:
            if self._columns is None or not set(cells).isdisjoint(self._columns):
                self._names = cells
                return []
            self._names = self._columns
        if cells == self._names:  # the header of another sender of datagrams
            return []
        if len(cells) != len(self._names):
            raise UnfitValueError(f"it has {len(cells)} cells for {len(self._names)} columns")
        row = {name: self._value(name, cell) for name, cell in zip(self._names, cells, strict=True)}
        return [self._decoder.convert(row)]

    def _value(self, name: str, cell: str) -> Any:
        field = (self._decoder.schema or {}).get(name)
        if field is not None and field.type is str:
            return cell or None
        if not cell or cell in _NULLS:
            return None
        if (field is None or field.type is object) and _NUMBER.fullmatch(cell):
            return msgspec.json.decode(cell)
        return cell
