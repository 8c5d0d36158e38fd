"""Rows from JSON Lines, and from a JSON array of any length."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import msgspec

from streamtable import Error
from streamtable.adapters.files import dates, numerals
from streamtable.adapters.files.columns import ReadColumn, Sample, inferred_field
from streamtable.adapters.files.heads import JSON_NOTE, Head
from streamtable.adapters.files.options import NULL_VALUES, ReadOptions
from streamtable.adapters.files.pieces import Cutter, Parser, Piece, end_of_lines, lines_of
from streamtable.connect import Decoder, Row, Schema, UnfitValueError, brief, infer_schema, numbered

_SAMPLE_ROWS = 10_000
_HINT_ROWS = 50
_GUESSES = 4
_ARRAY_BYTES = 64 * 1024
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_TEXT = rb'"(?:[^"\\\n]++|\\.)*+"'
_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]/]++|%b|%b|/)*+([{}\[\]"])' % (_TEXT, JSON_NOTE))
_BETWEEN_OBJECTS = re.compile(rb"(?:[\s,\[\]]++|%b)*+" % JSON_NOTE)
_BETWEEN_ARRAYS = re.compile(rb"(?:[\s,]|\](?:\s*\[(?=\s*\[))?|%b)*+" % JSON_NOTE)
_NOTES = re.compile(rb"(%b)|%b" % (_TEXT, JSON_NOTE))
_ONLY_NOTES = re.compile(rb"(?:\s++|%b)*+" % JSON_NOTE)
_TRAILING_COMMAS = re.compile(rb"(%b)|(?<![,\[{]),(?=\s*[\]}])|(?<=[\]}]),\s*\Z" % _TEXT)
_PLAIN_VALUE = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|[^,\[\]]++')
_NOT_AN_OBJECT = re.compile(rb'(?:[^{"\n]++|"(?:[^"\\\n]++|\\.)*+"?)*+')
_OF_NOTES = "is a comment. Such lines are passed over."
_OF_NULLS = 'has text such as "n/a" among numbers. That is read as null, unless null_values=[].'


class JsonLinesParser(Parser):
    """Reads an object from each line."""

    def __init__(self, head: Head, options: ReadOptions) -> None:
        super().__init__(head, options)
        self._exact = False  # whether a key that the table lacks is still to be remarked on
        self._times: dict[str, ReadColumn] = {}
        self._arrays = self._has_arrays()
        self._renamed: dict[str, str] = {}
        self._numbers: list[str] = []
        self._nulls = NULL_VALUES if options.null_values is None else options.null_values
        self._irregular: list[bytes] = []  # what marks a row that the decoder would misread
        self._unsaid = {_OF_NOTES, _OF_NULLS}

    def columns(self) -> Collection[str]:
        """Return the keys of the first rows."""
        return dict.fromkeys(key for row in self._first_rows for key in row).keys()

    def names_in(self, table: Collection[str]) -> dict[str, str]:
        """Leave out single letters: in exchanges' messages, t and T are different fields."""
        lacks = any(len(name) > 1 and _quoted(name) not in self.head.data for name in table)
        meant = super().names_in(table) if lacks else {}
        return {own: name for own, name in meant.items() if len(name) > 1}

    def infer(self) -> Schema | None:
        """Return the columns. Text stays text, apart from dates that are not ISO 8601."""
        rows = self._first_rows
        kinds = {name: field.type for name, field in (infer_schema(rows) or {}).items()}
        spelled = [
            name
            for name, kind in kinds.items()
            if kind is str and not dates.ISO.match(next(filter(None, _texts(rows, name)), ""))
        ]
        sample = Sample({name: _texts(rows, name) for name in spelled}, self.options)
        kinds |= {name: sample.kind_of_time(name) or str for name in spelled}
        for name in (name for name, kind in kinds.items() if kind is str):
            if (texts := _texts(rows[:_HINT_ROWS], name)) and all(map(numerals.is_number, texts)):
                self.hints[name] = (
                    f"Column {name!r} of {self.head.name} is text, because its numbers are in "
                    f"quotes, as in {brief(texts[0])}. A type in schema= reads them as numbers."
                )
        return {name: inferred_field(kind) for name, kind in kinds.items()} or None

    def prepare(self, decoder: Decoder, schema: Schema | None) -> None:
        """Learn how the file spells the names, times and nulls that the job reads."""
        super().prepare(decoder, schema)
        fields = decoder.schema or {}
        self._renamed = self.names_in(schema or ())
        self._irregular = [b'"'] if self._renamed else []
        if times := {n: f for n, f in fields.items() if f.type in (date, datetime)}:
            rows = self._first_rows
            texts = {self._renamed.get(own, own): _texts(rows, own) for own in self.columns()}
            sample = Sample(texts, self.options)
            self._times = {name: sample.reader(name, field) for name, field in times.items()}
        self._numbers = [name for name, f in fields.items() if f.type in (int, float, Decimal)]
        mixed = [name for name, f in fields.items() if f.type is object and not self.options.schema]
        nulls = [text for text in map(_quoted, self._nulls) if mixed and text in self.head.data]
        if nulls and (gappy := list(filter(self._is_numbers_and_nulls, mixed))):
            self._numbers += gappy
            self._irregular += map(_quoted, self._nulls)
        self.__dict__.pop("_first_rows", None)  # a followed file's parser may be kept for long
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

    def _has_arrays(self) -> bool:
        """Tell whether arrays are rows. In a file of objects, a stray one is a bad row."""
        starts = [line.lstrip()[:1] for line in self.head.data[:_ARRAY_BYTES].splitlines()]
        arrays, objects = starts.count(b"["), starts.count(b"{")
        return arrays > objects or arrays >= max(5, objects / 4)

    def _is_numbers_and_nulls(self, name: str) -> bool:
        values = (row.get(name) for row in self._first_rows)
        kinds = {type(value) for value in values if value is not None and value not in self._nulls}
        return bool(kinds) and kinds <= {int, float}

    def _decode(self, data: bytes | memoryview) -> list[Any] | None:
        if self._irregular and any(map(bytes(data).__contains__, self._irregular)):
            return None
        try:
            return self.decoder.json_lines(data, exact=self._exact)
        except (ValueError, RecursionError):
            return None

    def _piece(self, data: bytes) -> Piece:
        """Return the piece for one row's text."""
        if (records := self._decode(data)) is not None:
            return Piece(len(data), data.count(b"\n"), records)
        piece = Piece(len(data), data.count(b"\n"))
        if _end(_ONLY_NOTES, data, 0) == len(data):
            is_comment = data.strip() and not data.lstrip().startswith(b"```")
            piece.remark = self._once(_OF_NOTES) if is_comment else None
            return piece
        try:
            row = self._load(data)
            if nulls := [name for name in self._numbers if row.get(name) in self._nulls]:
                row |= dict.fromkeys(nulls)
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

    def _load(self, data: bytes) -> Row:
        try:
            row = self.decoder.parse_json(self.head.text(data))
        except ValueError as error:
            try:
                strict = _without(_TRAILING_COMMAS, _without(_NOTES, data))
                row = self.decoder.parse_json(self.head.text(strict))
            except ValueError:
                raise UnfitValueError(f"it is not valid JSON ({error})") from None
        if self._arrays and isinstance(row, list):
            return numbered(row)
        if not isinstance(row, dict):
            raise UnfitValueError(f"a row must be a JSON object, not {type(row).__name__}")
        for own, name in self._renamed.items():
            if own in row:
                row.setdefault(name, row.pop(own))
        return row

    def _once(self, remark: str) -> str | None:
        is_new = remark in self._unsaid
        self._unsaid.discard(remark)
        return remark if is_new else None

    def _convert(self, row: Row) -> Any:
        for name, read in self._times.items():
            if isinstance(row.get(name), str):
                [row[name]] = read([row[name].strip()])
        try:
            return self.decoder.convert(row)
        except UnfitValueError as error:
            if self.options.schema is not None:
                raise
            raise UnfitValueError(
                f"{error}; the types were inferred from the first rows, and schema= can set others"
            ) from None

    @cached_property
    def _first_rows(self) -> list[Row]:
        rows: list[Row] = []
        cutter = Cutter(type(self)(self.head, self.options))
        for count, piece in enumerate(
            cutter.pieces(self.head.data[self.start :], self.head.complete)
        ):
            rows += piece.records
            if max(len(rows), count // 2) >= _SAMPLE_ROWS:
                break
        return rows


class JsonArrayParser(JsonLinesParser):
    """Reads the objects of an array, or objects that follow one another over many lines."""

    _between = _BETWEEN_OBJECTS

    def pieces(self, data: bytes, final: bool) -> Iterator[Piece]:
        """Yield one piece for a run of sound items, and else one for each."""
        if not final and (piece := self._run_of_items(data)) is not None:
            yield piece
            return
        at = 0
        while (start := _end(self._between, data, at)) < len(data):
            end = self._end_of_item(data, start)
            # What reaches the end may be unfinished, or the last before a missing bracket.
            if end == len(data) and not final:
                return
            yield Piece(start - at, data.count(b"\n", at, start))
            yield self._piece(data[start:end])
            at = end
        if final:
            rest = data[at:]
            yield Piece(len(rest), rest.count(b"\n"))
            if self._is_unclosed(data, rest):
                yield Piece.bad(b"", UnfitValueError("the file ends before its array is closed"))

    def _end_of_item(self, data: bytes, start: int) -> int:
        if data.startswith(b"/*", start):  # a comment whose end has not come
            return len(data)
        is_object = data[start] == ord("{")
        return _end_of_object(data, start) if is_object else _end(_NOT_AN_OBJECT, data, start)

    def _is_unclosed(self, data: bytes, rest: bytes) -> bool:
        """Tell whether the input's last `data`, which ends in `rest`, leaves an array open."""
        is_array = self.head.past_notes.lstrip().startswith(b"[")
        return is_array and not _without(_NOTES, data).rstrip().endswith(b"]")

    def _has_arrays(self) -> bool:
        return False

    def _run_of_items(self, data: bytes) -> Piece | None:
        """Guess where the last whole item ends. A wrong guess leaves a bracket open, and fails."""
        start, end = _end(_BETWEEN_OBJECTS, data, 0), len(data)
        for _ in range(_GUESSES):
            if (end := data.rfind(b"},", start, end) + 1) == 0:
                break
            with suppress(ValueError, RecursionError):
                items = _split_array(b"[%b]" % data[start:end])
                records = self._decode(b"\n".join(items))
                return None if records is None else Piece(end, data.count(b"\n", 0, end), records)
        return None

    def too_long(self) -> Exception:
        """Fail the job, as there is no telling where the next object starts."""
        raise Error(f"{self.head.name} has an object that cannot be read: {super().too_long()}.")


class ArrayOfArraysParser(JsonArrayParser):
    """Reads each array within an array as a row."""

    _between = _BETWEEN_ARRAYS

    def __init__(self, head: Head, options: ReadOptions) -> None:
        super().__init__(head, options)
        self.start = head.data.index(b"[", len(head.data) - len(head.past_notes)) + 1

    def _run_of_items(self, data: bytes) -> None:
        return None

    def _end_of_item(self, data: bytes, start: int) -> int:
        is_nested = data[start] in b"[{"
        return _end_of_object(data, start) if is_nested else _end(_PLAIN_VALUE, data, start)

    def _is_unclosed(self, data: bytes, rest: bytes) -> bool:
        return b"]" not in rest

    def _has_arrays(self) -> bool:
        return True


def _has_lines(data: bytes, lines: int) -> bool:
    """Tell whether `data` has just so many line ends (at least one), faster than `count` can."""
    # With all but one of them blanked out, the first that is left must be the last.
    return data.replace(b"\n", b" ", lines - 1).find(b"\n") == data.rfind(b"\n") >= 0


def _without(pattern: re.Pattern[bytes], data: bytes) -> bytes:
    """Remove what a pattern matches, apart from the text in quotes that is its first group."""
    return pattern.sub(lambda found: found[1] or b"", data)


def _quoted(text: str) -> bytes:
    return f'"{text}"'.encode(errors="replace")


def _texts(rows: list[Row], name: str) -> list[str]:
    return [value for row in rows if isinstance(value := row.get(name), str)]


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start


def _end_of_object(data: bytes, start: int) -> int:
    """Return where the object at `start` ends, or the end of `data` if it does not."""
    depth, at = 0, start
    while found := _NEXT_BRACKET.match(data, at):
        at = found.end()
        if found[1] == b'"':  # text that is not closed: look on from its line's end
            at = data.find(b"\n", at) + 1 or len(data)
        elif (depth := depth + (1 if found[1] in b"{[" else -1)) == 0:
            return at
    return len(data)
