"""Rows from JSON Lines."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from streamtable.adapters.files import numerals
from streamtable.adapters.files.columns import Sample, inferred_field
from streamtable.adapters.files.heads import JSON_NOTE, SAMPLE_BYTES, Head
from streamtable.adapters.files.json_shapes import stand_for_all
from streamtable.adapters.files.json_values import (
    SAMPLE_ROWS,
    Respelling,
    are_numbers,
    is_spelled_time,
    nulls_of,
    with_nested_types,
)
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import Cutter, Parser, Piece, end_of_lines, lines_of
from streamtable.connect import (
    Decoder,
    Field,
    Row,
    Schema,
    UnfitValueError,
    brief,
    infer_schema,
    numbered,
)

_HINT_ROWS = 50
_ARRAY_BYTES = 64 * 1024
TEXT = rb'"(?:[^"\\\n]++|\\.)*+"'
_NOTES = re.compile(rb"(%b)|%b" % (TEXT, JSON_NOTE))
_ONLY_NOTES = re.compile(rb"(?:\s++|%b)*+" % JSON_NOTE)
_TRAILING_COMMAS = re.compile(rb"(%b)|(?<![,\[{]),(?=\s*[\]}])|(?<=[\]}]),\s*\Z" % TEXT)
_OF_NOTES = "is a comment. Such lines are passed over."
_OF_NULLS = 'has text such as "n/a" among numbers. That is read as null, unless null_values=[].'


class JsonLinesParser(Parser):
    """Reads an object from each line."""

    def __init__(self, head: Head, options: ReadOptions) -> None:
        super().__init__(head, options)
        self._exact = False  # whether a key that the table lacks is still to be remarked on
        self._fields: Schema | None = {}  # those that the job reads, or None for any
        self._respelling = Respelling({}, list, options)
        self._unspelled: Decoder | None = None  # leaves the respelling's `spelled` as they are
        self._arrays = self._has_arrays()
        self._renamed: dict[str, str] = {}
        self._irregular: list[bytes] = []  # what marks a row that the decoder would misread
        self._unsaid = {_OF_NOTES, _OF_NULLS}

    def columns(self) -> Collection[str]:
        """Return the keys of the first rows."""
        return dict.fromkeys(key for row in self.first_rows for key in row).keys()

    def names_in(self, table: Collection[str]) -> dict[str, str]:
        """Leave out single letters: in exchanges' messages, t and T are different fields."""
        lacks = any(len(name) > 1 and _quoted(name) not in self.head.data for name in table)
        meant = super().names_in(table) if lacks else {}
        return {own: name for own, name in meant.items() if len(name) > 1}

    def infer(self) -> Schema | None:
        """Return the columns. Text stays text, apart from dates that are not ISO 8601."""
        rows = self.first_rows
        kinds = {name: field.type for name, field in (infer_schema(rows) or {}).items()}
        spelled = [
            name
            for name, kind in kinds.items()
            if kind is str and is_spelled_time(_first_text(rows, name), self.options)
        ]
        sample = Sample({name: _texts(rows, name) for name in spelled}, self.options)
        kinds |= {name: sample.kind_of_time(name) or str for name in spelled}
        for name in (name for name, kind in kinds.items() if kind is str):
            if (texts := _texts(rows[:_HINT_ROWS], name)) and all(map(numerals.is_number, texts)):
                self.hints[name] = (
                    f"Column {name!r} of {self.head.name} is text, because its numbers are in "
                    f"quotes, as in {brief(texts[0])}. A type in schema= reads them as numbers."
                )
        self.remarks += self._of_rounding() if rows else ()
        return {name: inferred_field(kind) for name, kind in kinds.items()} or None

    def prepare(self, decoder: Decoder, schema: Schema | None) -> None:
        """Learn how the file spells the names, times and nulls that the job reads."""
        super().prepare(decoder, schema)
        self._renamed = self.names_in(schema or ())
        self._irregular = [b'"'] if self._renamed else []
        if decoder.schema is None or schema is None:
            self._fields = None
            self.remarks += self._of_rounding()
        else:
            self._fields = {name: schema.get(name, f) for name, f in decoder.schema.items()}
            self._prepare_respelling(self._fields)
        self.__dict__.pop("first_rows", None)  # a followed file's parser may be kept for long
        inferred = schema is not None and self.options.schema is None
        self._exact = inferred and len(decoder.schema or ()) == len(schema or ())

    def pieces(self, data: bytes, final: bool) -> Iterator[Piece]:
        """Yield one piece for a plain slice, and else one for each line."""
        end = end_of_lines(data, final)
        records = self._decode(memoryview(data)[:end]) if end else None
        # The decoder takes a value that spans lines, so a broken line could swallow the next.
        if records and _has_lines(data, len(records)):
            yield Piece(end, len(records), records)
        else:
            yield from map(self._piece, lines_of(data[:end]))

    def plain_line(self, longest: int) -> str | None:
        """Return the first line, if it is one flat object and any like it needs only decoding."""
        line, ended, _ = self.head.data[:longest].partition(b"\n")
        is_flat = ended and line.count(b"{") == 1 and b"[" not in line
        if not is_flat or self._irregular or self._unspelled or not self._decode(line):
            return None
        return line.decode(errors="replace").removesuffix("\r")

    def _has_arrays(self) -> bool:
        """Tell whether arrays are rows. In a file of objects, a stray one is a bad row."""
        if self.head.data.find(b"[", 0, _ARRAY_BYTES) < 0:
            return False
        starts = [line.lstrip()[:1] for line in self.head.data[:_ARRAY_BYTES].splitlines()]
        arrays, objects = starts.count(b"["), starts.count(b"{")
        return arrays > objects or arrays >= max(5, objects / 4)

    def _prepare_respelling(self, fields: Schema) -> None:
        nulls = nulls_of(self.options)
        mixed = [name for name, f in fields.items() if f.type is object and not self.options.schema]
        if mixed and any(_quoted(word) in self.head.data for word in nulls):
            rows = self.first_rows
            if gappy := [n for n in mixed if are_numbers([row.get(n) for row in rows], nulls)]:
                fields = {**fields, **dict.fromkeys(gappy, Field(float))}
                self._irregular += map(_quoted, nulls)
        self._respelling = Respelling(
            fields, lambda: (self._with_names(dict(row)) for row in self._sampled()), self.options
        )
        self._irregular += (mark.encode(errors="replace") for mark in self._respelling.marks)
        if spelled := self._respelling.spelled:
            raw = {name: Field(object, annotation) for name, (annotation, _) in spelled.items()}
            self._unspelled = Decoder({**(self.decoder.schema or {}), **raw})

    def _of_rounding(self) -> list[str]:
        if (number := numerals.first_rounded_in_json(self.head.data)) is None:
            return []
        return [
            f"{self.head.name} has numbers that are read as floats, which round {brief(number)}. "
            "To keep all digits, make them Decimal in schema=."
        ]

    def _decode(self, data: bytes | memoryview) -> list[Any] | None:
        if self._irregular and any(map(bytes(data).__contains__, self._irregular)):
            return None
        if self._unspelled is not None:
            with suppress(ValueError, RecursionError):
                records = self._unspelled.json_lines(data, exact=self._exact)
                for name, (_, read) in self._respelling.spelled.items():
                    self.decoder.fill_each(records, name, read(self.decoder.column(records, name)))
                return records
        try:
            return self.decoder.json_lines(data, exact=self._exact)
        except (ValueError, RecursionError):
            return None

    def _piece(self, data: bytes) -> Piece:
        """Return the piece for one row's text."""
        # With no fields to read, as while sampling, there is nothing to respell.
        is_document = len(data) >= SAMPLE_BYTES and self._fields != {} and not self.first_rows
        if not is_document and (records := self._decode(data)) is not None:
            return Piece(len(data), data.count(b"\n"), records)
        piece = Piece(len(data), data.count(b"\n"))
        if end_of(_ONLY_NOTES, data, 0) == len(data):
            is_comment = data.strip() and not data.lstrip().startswith(b"```")
            piece.remark = self._once(_OF_NOTES) if is_comment else None
            return piece
        try:
            row = self._load(data, self.decoder.parse_json)
            respelling = self._respelling_of(row) if is_document else self._respelling
            if respelling.has_nested_decimals:
                respelling.keep_digits(row, self._load(data, _parse_exactly))
            nulls = respelling.apply(row)
            piece.records = [self._convert(row)]
        except ValueError as error:
            return Piece.bad(data, error)
        except RecursionError:
            return Piece.bad(data, UnfitValueError("it is nested too deeply to be read"))
        if nulls and (remark := self._once(_OF_NULLS)):
            piece.remark = remark
        elif self._exact and (
            extra := [key for key in row if key not in (self.decoder.schema or ())]
        ):
            self._exact = False
            piece.remark = (
                f"has columns that the first rows lack: {brief(extra)}. They are not read, nor is "
                "any other that comes later. To read them, name every column in schema=."
            )
        return piece

    def _load(self, data: bytes, parse: Callable[[str], Any]) -> Row:
        try:
            row = parse(self.head.text(data))
        except ValueError as error:
            try:
                strict = _without(_TRAILING_COMMAS, without_notes(data))
                row = parse(self.head.text(strict))
            except ValueError:
                raise UnfitValueError(f"it is not valid JSON ({error})") from None
        if self._arrays and isinstance(row, list):
            return numbered(row)
        if not isinstance(row, dict):
            raise UnfitValueError(f"a row must be a JSON object, not {type(row).__name__}")
        return self._with_names(row)

    def _with_names(self, row: Row) -> Row:
        for own, name in self._renamed.items():
            if own in row:
                row.setdefault(name, row.pop(own))
        return row

    def _once(self, remark: str) -> str | None:
        is_new = remark in self._unsaid
        self._unsaid.discard(remark)
        return remark if is_new else None

    def _respelling_of(self, row: Row) -> Respelling:
        """A document that is too long for the sample is its own."""
        fields = self._fields
        if fields is None:
            fields = with_nested_types(dict.fromkeys(row, Field(object)), [row], self.options)
        return Respelling(fields, lambda: [row], self.options)

    def _convert(self, row: Row) -> Any:
        try:
            return self.decoder.convert(row)
        except UnfitValueError as error:
            if self.options.schema is not None:
                raise
            raise UnfitValueError(
                f"{error}; the types were inferred from the first rows, and schema= can set others"
            ) from None

    @cached_property
    def first_rows(self) -> list[Row]:
        """The sample as plain JSON values, or only its start if the rest can tell no more."""
        sampled, head = self._sampled(), self.head
        rows = list(islice(sampled, _HINT_ROWS))
        lines = head.data[self.start :] + b"\n" * head.complete
        return rows if stand_for_all(rows, lines, self.options) else [*rows, *sampled]

    def _sampled(self) -> Iterator[Row]:
        """Decode the sample, only as far as it is wanted."""
        cutter, rows = Cutter(type(self)(self.head, self.options)), 0
        for count, piece in enumerate(
            cutter.pieces(self.head.data[self.start :], self.head.complete)
        ):
            yield from piece.records
            if max(rows := rows + len(piece.records), count // 2) >= SAMPLE_ROWS:
                return


def _has_lines(data: bytes, lines: int) -> bool:
    """Tell whether `data` has just so many line ends (at least one), faster than `count` can."""
    # With all but one of them blanked out, the first that is left must be the last.
    return data.replace(b"\n", b" ", lines - 1).find(b"\n") == data.rfind(b"\n") >= 0


def without_notes(data: bytes) -> bytes:
    """Remove comments and code fences."""
    return _without(_NOTES, data)


def _without(pattern: re.Pattern[bytes], data: bytes) -> bytes:
    """Remove what a pattern matches, apart from the text in quotes that is its first group."""
    return pattern.sub(lambda found: found[1] or b"", data)


def _parse_exactly(text: str) -> Any:
    return json.loads(text.lstrip("\ufeff"), parse_float=str)


def _quoted(text: str) -> bytes:
    return f'"{text}"'.encode(errors="replace")


def _first_text(rows: list[Row], name: str) -> str:
    return next(filter(None, (row.get(name) for row in rows)), "")


def _texts(rows: list[Row], name: str) -> list[str]:
    return [value for row in rows if isinstance(value := row.get(name), str)]


def end_of(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    """Return where a pattern's match at `start` ends, or `start` if there is none."""
    found = pattern.match(data, start)
    return found.end() if found else start
