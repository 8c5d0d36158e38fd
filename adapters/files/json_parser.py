"""Rows from JSON Lines, and from a JSON array of any length."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import msgspec

from streamtable import Error
from streamtable.adapters.files import dates
from streamtable.adapters.files.columns import ReadColumn, Sample, inferred_field
from streamtable.adapters.files.heads import Head
from streamtable.adapters.files.options import ReadOptions
from streamtable.adapters.files.pieces import Cutter, Parser, Piece, end_of_lines, lines_of
from streamtable.connect import Decoder, Row, Schema, UnfitValueError, brief, infer_schema, numbered

_SAMPLE_ROWS = 10_000
_GUESSES = 4
_ARRAY_BYTES = 64 * 1024
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_NEXT_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|"(?:[^"\\\n]++|\\.)*+")*+([{}\[\]"])')
_BETWEEN_OBJECTS = re.compile(rb"[\s,\[\]]*+")
_BETWEEN_ARRAYS = re.compile(rb"(?:[\s,]|\](?:\s*\[(?=\s*\[))?)*+")
_PLAIN_VALUE = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|[^,\[\]]++')
_NOT_AN_OBJECT = re.compile(rb'(?:[^{"\n]++|"(?:[^"\\\n]++|\\.)*+"?)*+')


class JsonLinesParser(Parser):
    """Reads an object from each line."""

    def __init__(self, head: Head, options: ReadOptions) -> None:
        super().__init__(head, options)
        self._exact = False  # whether a key that the table lacks is still to be remarked on
        self._times: dict[str, ReadColumn] = {}
        self._arrays = self._has_arrays()

    def infer(self) -> Schema | None:
        """Return the columns. Text stays text, apart from dates that are not ISO 8601."""
        rows = self._first_rows()
        kinds = {name: field.type for name, field in (infer_schema(rows) or {}).items()}
        spelled = [
            name
            for name, kind in kinds.items()
            if kind is str and not dates.ISO.match(next(filter(None, _texts(rows, name)), ""))
        ]
        sample = Sample({name: _texts(rows, name) for name in spelled}, self.options)
        kinds |= {name: sample.kind_of_time(name) or str for name in spelled}
        return {name: inferred_field(kind) for name, kind in kinds.items()} or None

    def prepare(self, decoder: Decoder, schema: Schema | None) -> None:
        """Learn how the file spells the times that the job reads."""
        times = {n: f for n, f in (decoder.schema or {}).items() if f.type in (date, datetime)}
        if times:
            rows = self._first_rows()
            texts = {name: _texts(rows, name) for name in {key for row in rows for key in row}}
            sample = Sample(texts, self.options)
            self._times = {name: sample.reader(name, field) for name, field in times.items()}
        self.decoder = decoder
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

    def _decode(self, data: bytes | memoryview) -> list[Any] | None:
        try:
            return self.decoder.json_lines(data, exact=self._exact)
        except (ValueError, RecursionError):
            return None

    def _piece(self, data: bytes) -> Piece:
        """Return the piece for one row's text."""
        if (records := self._decode(data)) is not None:
            return Piece(len(data), data.count(b"\n"), records)
        try:
            row = self._load(data)
            piece = Piece(len(data), data.count(b"\n"), [self._convert(row)])
        except ValueError as error:
            return Piece.bad(data, error)
        except RecursionError:
            return Piece.bad(data, UnfitValueError("it is nested too deeply to be read"))
        if self._exact and (
            extra := [key for key in row if key not in (self.decoder.schema or ())]
        ):
            self._exact = False
            piece.remark = (
                f"has columns that the first rows lack: {brief(extra)}. They are not read, nor is "
                "any other that comes later. To read them, name every column in schema=."
            )
        return piece

    def _load(self, data: bytes) -> Row:
        text = self.head.text(data)
        try:
            row = self.decoder.parse_json(text)
        except ValueError as error:
            raise UnfitValueError(f"it is not valid JSON ({error})") from None
        if self._arrays and isinstance(row, list):
            return numbered(row)
        if not isinstance(row, dict):
            raise UnfitValueError(f"a row must be a JSON object, not {type(row).__name__}")
        return row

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
        is_object = data[start] == ord("{")
        return _end_of_object(data, start) if is_object else _end(_NOT_AN_OBJECT, data, start)

    def _is_unclosed(self, data: bytes, rest: bytes) -> bool:
        """Tell whether the input's last `data`, which ends in `rest`, leaves an array open."""
        return self.head.data.lstrip().startswith(b"[") and not data.rstrip().endswith(b"]")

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
        self.start = head.data.index(b"[") + 1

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
