"""The form in which rows enter a job: msgspec structs under a schema, else dicts."""

import contextlib
import json
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from itertools import repeat
from operator import attrgetter, countOf
from typing import Any

import msgspec

from streamtable.types.errors import UnfitValueError, brief
from streamtable.types.json_decoders import Hopeful, JsonDecoders
from streamtable.types.json_quirks import is_plain_key, rows_of_array, with_whole_characters
from streamtable.types.parts import Picks, or_other
from streamtable.types.schema import Row, Schema, as_dict
from streamtable.types.snapshots import PLAIN, Unfinished, refuse_awaitable, snapshot
from streamtable.types.timestamps import TimeReader, to_datetime
from streamtable.types.user_rows import as_declared, built_in
from streamtable.types.zones import STEADY, ZONELESS, may_be_ambiguous, unambiguous

_FEW = 8  # rows, which are quicker to go through one by one than by column
_TIMELESS = PLAIN - {datetime}


def _open_row(fields: Mapping[str, Any]) -> Any:
    return typing.TypedDict("Row", fields, total=False)  # type: ignore[operator]


def attribute(position: int) -> str:
    """Return the attribute under which a record keeps a column."""
    return f"c{position}"


class PartlyUnfitError(UnfitValueError):
    """A message of several rows, some of which do not fit.

    Attributes:
        records: Those of the others.
        last: The last of the others, as it came.
        faults: Each row that does not fit, and why.
    """

    def __init__(self) -> None:
        super().__init__("some of its rows do not fit the schema")
        self.records: list[Any] = []
        self.last: Any = None
        self.faults: list[tuple[Any, Exception]] = []


class Decoder:
    """Makes the records of one source. Each method raises for input that does not fit.

    Attributes:
        schema: The columns that the job reads, or None for an open table.
        record: Makes a record from those columns' values, in order, without checking them.
        warn: Is told when half a character in JSON is read as U+FFFD. With none, that is unfit.
        arrays_as_rows: `json` reads an array such as [7, "a"] as `numbered` columns, and an array
            of arrays as such a row for each. Otherwise those are unfit.
    """

    def __init__(self, schema: Schema | None) -> None:
        self.schema = schema
        self.warn: Callable[[str], None] | None = None
        self.arrays_as_rows = False
        self._attributes = {name: attribute(at) for at, name in enumerate(schema or ())}
        aliases = {f.alias: self._attributes[name] for name, f in (schema or {}).items() if f.alias}
        # msgspec matches one key to a field. Otherwise rows go by way of a dict.
        self._direct = not aliases and all(map(is_plain_key, self._attributes))
        self._keys = {**self._attributes, **aliases}
        times = [name for name, field in (schema or {}).items() if field.type is datetime]
        self._times = set(times if self._direct else (self._attributes[name] for name in times))
        self._time_reader = TimeReader()
        self._annotations = {
            name if self._direct else self._attributes[name]: field.annotation
            for name, field in (schema or {}).items()
            if field.type in (object, list, dict)
        }
        self._changeable = [
            key
            for name, field in (schema or {}).items()
            if field.type in (object, list, dict, bytes)
            for key in {name, field.alias or name}
        ]
        self._may_nest = schema is None or bool(self._changeable)
        # Where a datetime may be: attributes, or an open table's names, or None for all of those.
        self._zoned: Collection[str] | None = schema and [
            self._attributes[name] for name, f in schema.items() if f.type in (datetime, object)
        ]
        self.record: Any = Row if schema is None else self._define_record(schema)
        self._batch_type = list[self.record]  # type: ignore[name-defined]
        self._json: JsonDecoders | Hopeful = JsonDecoders(self.record if self._direct else Row)
        self._opaque: Hopeful | None = None

    def narrow(self, names: Collection[str]) -> None:
        """From now on pass over an open table's other columns in JSON, without building them."""
        if self.schema is None and all(map(is_plain_key, names)):
            self._json = JsonDecoders(_open_row(dict.fromkeys(names, Any)))

    def _narrow(self, names: Collection[str], picks: Picks) -> None:
        """Do as `narrow` does, and read some objects as their `Parts` where that works."""
        self.narrow(names)
        if picks.row is not None:
            self._opaque = Hopeful(JsonDecoders(picks.row), self._json)
        parts = picks.columns
        if not (parts and self._direct and all(map(is_plain_key, names))):
            return
        if self.schema is None:
            row = _open_row({n: or_other(parts[n]) if n in parts else Any for n in names})
        else:
            fields = [(self._attributes[name], cls | None, None) for name, cls in parts.items()]
            row = msgspec.defstruct("Record", fields, bases=(self.record,))
        self._json = Hopeful(JsonDecoders(row), self._json)

    def computes_with(self, names: Collection[str]) -> None:
        """Say which columns the job computes with. It passes on the others' times as they are."""
        if self.schema is None:
            self._zoned = list(names)
        else:
            read = set(map(self._attributes.get, names))
            self._zoned = [name for name in self._zoned or () if name in read]

    def convert(self, row: object) -> Any:
        """Return the record for a dict, dataclass, named tuple, struct or Pydantic model."""
        record = self._convert(row)
        return record if self._zoned == [] else self._unambiguous([record])[0]

    def _unambiguous(self, records: list[Any]) -> list[Any]:
        """Give times in a repeated hour their offsets. A user's own dict is left as it is."""
        if self.schema is not None:
            for name in self._zoned or ():
                if len(records) < _FEW or may_be_ambiguous([*map(attrgetter(name), records)]):
                    for record in records:
                        if type(value := getattr(record, name)) not in ZONELESS:
                            setattr(record, name, unambiguous(value))
            return records
        names, mended = self._zoned, records
        if names is not None and len(records) >= _FEW:
            names = [n for n in names if may_be_ambiguous([*map(dict.get, records, repeat(n))])]
            if not names:
                return records
        for at, row in enumerate(records):
            for name in row if names is None else names:
                value = row.get(name)
                if type(value) not in ZONELESS and (fixed := unambiguous(value)) is not value:
                    mended = list(records) if mended is records else mended
                    mended[at] = {**mended[at], name: fixed}
        return mended

    def _convert(self, row: object) -> Any:
        values = as_dict(row)
        if self.schema is None:
            return values
        if not self._direct:
            values = {self._keys[key]: value for key, value in values.items() if key in self._keys}
        try:
            return msgspec.convert(values, self.record, strict=False, from_attributes=True)
        except msgspec.ValidationError:
            return self._convert_leniently(values)

    def _convert_leniently(self, values: Row) -> Any:
        plain = {name: built_in(value) for name, value in values.items()}
        for name in self._annotations.keys() & plain.keys():
            plain[name] = as_declared(plain[name], self._annotations[name])
        for name in self._times & plain.keys():
            with contextlib.suppress(UnfitValueError):  # msgspec takes any number for seconds
                if not isinstance(plain[name], datetime | None):
                    plain[name] = to_datetime(self._time_reader.read(plain[name]))
        try:
            return msgspec.convert(plain, self.record, strict=False, from_attributes=True)
        except msgspec.ValidationError as error:
            raise UnfitValueError(f"it does not fit the schema: {error}") from None

    def convert_all(self, rows: list[Any]) -> list[Any]:
        """Return the records for rows, as `convert` does but faster."""
        if self._direct and countOf(map(type, rows), dict) == len(rows):
            if self.schema is None:
                return self._unambiguous(rows) if self._zoned != [] else rows
            records: list[Any] = msgspec.convert(
                rows, self._batch_type, strict=False, from_attributes=True
            )
            return self._unambiguous(records)
        return [self.convert(row) for row in rows]

    def convert_message(self, rows: list[Any]) -> list[Any]:
        """Return the records for the rows of one message, or raise `PartlyUnfitError`."""
        partly = PartlyUnfitError()
        for row in rows:
            try:
                partly.records.append(self.convert(row))
                partly.last = row
            except UnfitValueError as error:
                partly.faults.append((row, error))
        if partly.faults:
            raise partly if partly.records else partly.faults[0][1]
        return partly.records

    def json(self, text: bytes | str | memoryview) -> list[Any]:
        """Return the records for one JSON object, or an array of them."""
        if self._direct:
            with contextlib.suppress(msgspec.DecodeError):
                decoded = self._json.message(text)
                return decoded if type(decoded) is list else [decoded]
        try:
            plain = msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            try:
                plain = self.parse_json(text if isinstance(text, str) else str(text, "utf-8"))
                msgspec.json.encode(plain)  # refuses half a character, which would end a sink
            except ValueError:
                raise error from None
        if type(plain) is not list:
            return [self.convert(plain)]
        return self.convert_message(rows_of_array(plain) if self.arrays_as_rows else plain)

    def parse_json(self, text: str) -> Any:
        """Return JSON as plain values, ready for `convert`, with `Decimal` columns kept exact."""
        text = self._with_whole_characters(text.lstrip("\ufeff"))
        # Python writes these words for floats, though JSON has no such values.
        lenient = "NaN" in text or "Infinity" in text
        plain = json.loads(text) if lenient else msgspec.json.decode(text)
        rows = plain if type(plain) is list else [plain]
        rounded = [
            (at, name)
            for name, field in (self.schema or {}).items()
            if field.type is Decimal
            for at, row in enumerate(rows)
            if type(row) is dict and type(row.get(name)) is float
        ]
        try:
            exact: Any = rounded and json.loads(text, parse_float=Decimal)
        except ArithmeticError:
            raise UnfitValueError("a number's exponent is out of range") from None
        for at, name in rounded:
            rows[at][name] = (exact[at] if rows is plain else exact)[name]
        return plain

    def json_lines(self, text: bytes | str | memoryview, exact: bool = False) -> list[Any]:
        """Return the records for JSON objects with only white space between them.

        Args:
            exact: Raise for a key that the schema lacks, instead of passing over it.
        """
        exact = exact and self.schema is not None
        if self._direct:
            return self._json.exact_lines(text) if exact else self._json.lines(text)
        rows = self._json.lines(text)
        if exact and (unknown := set().union(*rows).difference(self._keys)):
            raise msgspec.ValidationError(f"Object contains unknown field {brief(min(unknown))}")
        return self.convert_all(rows)

    def json_objects(self, texts: Iterable[bytes | str], *, opaque: bool = False) -> list[Any]:
        """Return a record for each text, which must be exactly one JSON object.

        Args:
            opaque: They will only be filled and sent, so an open table's need not be dicts.
        """
        rows = ((opaque and self._opaque) or self._json).objects(texts)
        return rows if self._direct else self.convert_all(rows)

    def produced(self, result: Any) -> list[Any]:
        """Return the records for what a user's function gave: None, a row, or several."""
        if result is None:
            return []
        if self.schema is not None and (record := self._at_once(result)) is not None:
            return [record]
        one_row = (
            isinstance(result, Mapping | str)
            or not isinstance(result, Iterable)
            or hasattr(result, "_fields")
            or hasattr(type(result), "model_fields")
        )
        if one_row and type(result) is not dict:
            refuse_awaitable(result, "the function")
        rows = [result] if one_row else result
        return list(map(self.convert, map(self._as_it_is_now, rows) if self._may_nest else rows))

    def _at_once(self, row: Any) -> Any:
        """Return the record for a plain dict that fits as it is, or else None."""
        if type(row) is not dict or not self._direct:
            return None
        for value in row.values():  # none may be able to change, or be a time on clocks that do
            if type(value) not in _TIMELESS and (
                type(value) is not datetime or type(value.tzinfo) not in STEADY
            ):
                return None
        if self.schema is None:
            return row.copy()
        try:
            return msgspec.convert(row, self.record, strict=False)
        except msgspec.ValidationError:
            return None

    def _as_it_is_now(self, row: Any, later: Unfinished | None = None) -> Any:
        """Return a copy of a row, which its maker may go on changing. What is no row is left."""
        if type(row) is not dict:
            try:
                row = as_dict(row)
            except UnfitValueError:
                return row
        if self.schema is None:
            return snapshot(row, later)
        row = row.copy()
        for key in self._changeable:
            if key in row:
                row[key] = snapshot(row[key], later)
        return row

    def fill(self, records: list[Any], column: str, value: object) -> None:
        """Give records a value that their message lacks, if the job reads that column."""
        self.fill_each(records, column, repeat(value))

    def fill_each(self, records: list[Any], column: str, values: Iterable[object]) -> None:
        """Do as `fill` does, with a value for each record."""
        if self.schema is None:
            for record, value in zip(records, values, strict=False):
                record[column] = value
        elif name := self._attributes.get(column):
            for record, value in zip(records, values, strict=False):
                setattr(record, name, value)

    def column(self, records: list[Any], column: str) -> list[Any]:
        """Return the values of one of the schema's columns."""
        return list(map(attrgetter(self._attributes[column]), records))

    def as_dict(self, record: Any) -> Row:
        """Return a record as the dict that users see."""
        if self.schema is None:
            return dict(record)
        return dict(zip(self.schema, msgspec.structs.astuple(record), strict=True))

    def _with_whole_characters(self, text: str) -> str:
        if self.warn is None or not ("\\ud" in text or "\\uD" in text):
            return text
        if (whole := with_whole_characters(text)) != text:
            self.warn(f"has half of a character, which is read as U+FFFD, in {brief(text)}.")
        return whole

    def _define_record(self, schema: Schema) -> type:
        fields = [
            (
                self._attributes[name],
                field.annotation,
                msgspec.field(default_factory=field.factory) if field.factory else field.default,
            )
            for name, field in schema.items()
        ]
        names = {value: name for name, value in self._attributes.items()} if self._direct else None
        return msgspec.defstruct("Record", fields, rename=names, gc=False)
