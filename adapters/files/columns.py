"""Works out the types and spellings of columns of text, and converts their cells."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import Annotated, Any, TypeAlias

import msgspec

from streamtable import PlanError
from streamtable.adapters.files import dates, numerals
from streamtable.adapters.files.options import NULL_VALUES, ReadOptions
from streamtable.connect import Field, Schema, UnfitValueError, brief, no_such_column
from streamtable.connect.times import TimeReader, to_datetime

ReadColumn: TypeAlias = Callable[[Sequence[str]], Sequence[Any]]

_BOOLEANS = {"true": True, "false": False}
_DECLARED_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "t": True, "f": False}
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
_WIDE_DIGIT = re.compile("[\uff10-\uff19]")
_CELLS_TO_JUDGE_BY = 50
_SPELLED_IN_DIGITS = (int, float, Decimal, date, datetime)
_SmallFloat = Annotated[float, msgspec.Meta(gt=-numerals.EXACT_BELOW, lt=numerals.EXACT_BELOW)]


def inferred_field(kind: type) -> Field:
    """Return the field of a column whose sample has this type."""
    if kind is object:
        return Field(object)
    return Field(kind, int | float | None if kind is int else kind | None)


def check_declared(file: str, names: Collection[str], declared: Schema) -> None:
    """Refuse a declared column that a file lacks, unless it has a default."""
    for name in _lacking(names, declared):
        raise PlanError(f"{file}: {no_such_column(name, names)}")


def differences(
    file: str, names: Collection[str], read: Schema, inferred: Schema | None
) -> Iterator[str]:
    """Yield warnings for a file whose columns are not those that the table was made with."""
    if lacking := _lacking(names, read):
        yield f"{file} lacks some of the table's columns, which are null: {brief(lacking)}."
    if extra := [name for name in names if inferred is not None and name not in inferred]:
        yield (
            f"{file} has columns that the table lacks, which are not read: {brief(extra)}. "
            "To read them, name every column in schema=."
        )


def _lacking(names: Collection[str], schema: Schema) -> list[str]:
    return [
        name
        for name, field in schema.items()
        if name not in names and field.default is None and field.factory is None
    ]


class Sample:
    """The first cells of each column of a file.

    What a column does not show of its spelling, the file's other columns may, or an earlier file.

    Attributes:
        nulls: The cells that are null; in a column of text, only the `text_nulls` are.
    """

    def __init__(
        self,
        cells: Mapping[str, Sequence[str]],
        options: ReadOptions,
        *,
        semicolons: bool = False,
        earlier: "Sample | None" = None,
    ) -> None:
        self._cells = {name: _narrowed(column) for name, column in cells.items()}
        self._options, self._semicolons = options, semicolons
        named = options.null_values
        self.nulls = {"", *(NULL_VALUES if named is None else named)}
        self.text_nulls = {"", *(named or ())}
        self._values = cache(self._distinct_values)
        self._marks_that_fit = cache(lambda name: numerals.marks_that_fit(self._values(name)))
        self._earlier_mark = earlier.decimal if earlier else None
        self._earlier_order = earlier.day_first if earlier else None

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, if it shows one."""
        shown = {self._own_mark(name) for name in self._cells} - {None}
        return self._options.decimal or (shown.pop() if len(shown) == 1 else self._earlier_mark)

    @cached_property
    def day_first(self) -> bool | None:
        """Whether the file's dates start with the day, if it shows that."""
        if self._options.day_first is not None:
            return self._options.day_first
        shown = {self._own_order(name) for name in self._cells} - {None}
        return shown.pop() if len(shown) == 1 else self._earlier_order

    def first(self, name: str) -> str:
        """Return a column's first value, or "" if it has none."""
        return next((cell for cell in self._cells.get(name, ()) if cell not in self.nulls), "")

    def sure_mark(self, name: str) -> str | None:
        """Return the decimal mark by which a column is read, unless each cell must show that."""
        return self._mark(name) or (None if self._semicolons else ".")

    def kind(self, name: str) -> type:
        """Return a column's type, which is `object` if it has no value yet."""
        values = self._values(name)
        if not values:
            return object
        if all(value.lower() in _BOOLEANS for value in values):
            return bool
        return self._kind_of_number(name, values) or self.kind_of_time(name) or str

    def kind_of_time(self, name: str) -> type | None:
        """Return `date` or `datetime` if that holds all of a column, with no guess and no loss."""
        if not dates.is_time(self.first(name)):
            return None
        values, order = self._values(name), self._order(name)
        if order is None and dates.hides_its_order(values[0]):
            return None
        try:
            whole = dates.read_times(values, order)
            times: Sequence[date] = whole or [dates.read_time(value, order) for value in values]
        except ValueError:
            return None
        naive = {getattr(time, "tzinfo", None) is None for time in times}
        if len(naive) > 1 or (not whole and dates.BELOW_MICROSECONDS.search(" ".join(values))):
            return None
        return datetime if any(isinstance(time, datetime) for time in times) else date

    def has_serials(self, name: str) -> bool:
        """Tell whether a column that is declared to hold times has a spreadsheet's day numbers."""
        field = (self._options.schema or {}).get(name)
        values = self._values(name) if field and field.type in (date, datetime) else []
        return bool(values) and all(map(dates.is_serial, values))

    def with_unit(self, name: str) -> str | None:
        """Return a column's first value, if all its first values are numbers with units."""
        values = self._values(name)[:_CELLS_TO_JUDGE_BY]
        return values[0] if values and all(map(numerals.has_unit, values)) else None

    def rounded(self, name: str) -> str | None:
        """Return the first value of a column that has more digits than a float keeps."""
        return numerals.first_rounded(self._cells.get(name, ()))

    def odd_one_out(self, name: str) -> tuple[int, str] | None:
        """Return the row that keeps a text column from having another type, and which."""
        values = self._values(name)
        cells = [cell for cell in self._cells[name] if cell not in self.nulls]
        # One odd value may fill many cells, and so may one sound value.
        views = [each[:: len(each) // _CELLS_TO_JUDGE_BY + 1] for each in (values, cells)]
        for what, test in (
            ("a number", numerals.is_number),
            ("a time", dates.is_time),
            ("true or false", lambda cell: cell.lower() in _BOOLEANS),
        ):
            if any(sum(map(test, some)) * 2 >= len(some) > 0 for some in views):
                odd = next((value for value in values if not test(value)), None)
                if odd is not None and not numerals.is_code(odd):
                    return self._cells[name].index(odd), f"{brief(odd)}, which is not {what}"
        return None

    def reader(self, name: str, field: Field) -> ReadColumn:
        """Return the function from a column's cells to its values. It raises `ValueError`."""
        read, values_type = self._cell_reader(name, field.type), list[field.annotation]  # type: ignore[name-defined]
        is_text = field.type is str
        nulls = self.text_nulls if is_text else self.nulls
        plain = is_text or (field.type in (int, float) and self._plain_points(name))

        order = self._order(name) if field.type is datetime else None

        def read_each(cells: Sequence[str]) -> Iterable[Any]:
            return (field.type is datetime and dates.read_times(cells, order)) or map(read, cells)

        def at_once(cells: Sequence[str], kind: Any) -> Sequence[Any] | None:
            if plain and nulls.isdisjoint(cells):
                with suppress(msgspec.ValidationError):
                    values: Sequence[Any] = msgspec.convert(cells, kind, strict=False)
                    return values
            return None

        def read_column(cells: Sequence[str]) -> Sequence[Any]:
            if (values := at_once(cells, values_type)) is not None:
                return values
            cells = _narrowed(cells) if field.type in _SPELLED_IN_DIGITS else cells
            distinct = set(cells) - nulls
            if len(distinct) == len(cells):
                each = read_each(cells)
            else:
                some = list(distinct)
                each = map(dict(zip(some, read_each(some), strict=True)).get, cells)
            checked: list[Any] = msgspec.convert(list(each), values_type, strict=False)
            return checked

        if field.type not in (int, float) or self._options.schema is not None:
            return read_column
        small = list[_SmallFloat | None] if field.type is float else list[int | _SmallFloat | None]

        def read_numbers(cells: Sequence[str]) -> Sequence[Any]:
            """Keep long integers exact among floats, as they may be identifiers."""
            if (values := at_once(cells, small)) is not None:
                return values
            values, limit = read_column(cells), numerals.EXACT_BELOW
            if max(map(len, cells), default=0) < len(str(limit)):
                return values
            return [
                read(cell) if type(value) is float and abs(value) >= limit else value
                for cell, value in zip(_narrowed(cells), values, strict=True)
            ]

        return read_numbers

    def _cell_reader(self, name: str, kind: type) -> Callable[[str], Any]:
        if kind in (int, float, Decimal):
            number = Decimal if kind is Decimal else numerals.to_number
            spelled = partial(self._plain_number, self._mark(name))
            return lambda cell: number(spelled(cell))
        if kind in (datetime, date):
            read = partial(_time, kind, self._order(name), self.has_serials(name))
            return read if self._options.schema else partial(_uncut, read)
        if kind is bool:
            return lambda cell: _DECLARED_BOOLEANS.get(cell.lower(), cell)
        if kind in (list, dict):
            return _json
        return self._guess if kind is object else str

    def _plain_number(self, mark: str | None, cell: str) -> str:
        if self._options.schema is None and numerals.is_code(cell) and cell[-1].isdigit():
            raise UnfitValueError(f"{brief(cell)} is a code, in a column that began with numbers")
        if mark is None and not self._semicolons and "," not in cell:
            mark = "."
        return numerals.plain_number(cell, mark)

    def _guess(self, cell: str) -> object:
        """Read a cell of a column that the sample showed nothing of."""
        if numerals.is_number(cell) and not cell.isalpha():
            return numerals.to_number(self._plain_number(self.decimal, cell))
        if dates.fits([cell], self.day_first) and not dates.BELOW_MICROSECONDS.search(cell):
            return dates.read_time(cell, self.day_first)
        return _BOOLEANS.get(cell.lower(), cell)

    def _distinct_values(self, name: str) -> list[str]:
        return [cell for cell in dict.fromkeys(self._cells.get(name, ())) if cell not in self.nulls]

    def _kind_of_number(self, name: str, values: list[str]) -> type | None:
        marks = self._marks_that_fit(name)
        if not marks or numerals.has_code(values) or all(map(str.isalpha, values)):
            return None
        letters = set("".join(values))
        if letters.isdisjoint(".,"):
            return float if any(map(str.isalpha, letters)) else int
        mark = self._mark(name) or (None if self._semicolons or "," in letters else ".")
        if mark is not None and mark not in marks:
            return None
        return float if mark in (None, *letters) or any(map(str.isalpha, letters)) else int

    def _plain_points(self, name: str) -> bool:
        return self._mark(name) == "." if self._semicolons else self._mark(name) != ","

    def _mark(self, name: str) -> str | None:
        return self._options.decimal or self._own_mark(name) or self.decimal

    def _own_mark(self, name: str) -> str | None:
        letters = "".join(self._cells.get(name, ()))
        if "." not in letters and "," not in letters:
            return None
        marks = self._marks_that_fit(name)
        # Points alone, as in 192.168.100.200, are no sign of decimal commas.
        if len(marks) != 1 or (marks == [","] and "," not in letters and not self._semicolons):
            return None
        return marks[0]

    def _order(self, name: str) -> bool | None:
        own = self._own_order(name) if self._options.day_first is None else None
        return self.day_first if own is None else own

    def _own_order(self, name: str) -> bool | None:
        first = self.first(name)
        if dates.ISO.fullmatch(first) or not dates.is_time(first):
            return None
        values = self._values(name)
        orders = _orders_that_fit(values) or _orders_that_fit([*filter(dates.is_time, values)])
        return orders[0] if len(orders) == 1 else None


def _narrowed(cells: Sequence[str]) -> Sequence[str]:
    if (letters := "".join(cells)).isascii() or not _WIDE_DIGIT.search(letters):
        return cells
    return [cell.translate(numerals.NARROW) for cell in cells]


def _orders_that_fit(cells: Sequence[str]) -> list[bool]:
    return [day_first for day_first in (True, False) if dates.fits(cells, day_first)]


def _time(kind: type, day_first: bool | None, serials: bool, cell: str) -> object:
    if serials and dates.is_serial(cell):
        time = dates.read_serial(cell)
    elif numerals.is_number(cell):  # 20240304, or a Unix time
        is_day = len(cell) == len("YYYYMMDD")
        time = date.fromisoformat(cell) if is_day else to_datetime(TimeReader().read(cell))
    else:
        time = dates.read_time(cell, day_first)
    if kind is datetime and not isinstance(time, datetime):
        return datetime(time.year, time.month, time.day)
    return time


def _uncut(read: Callable[[str], object], cell: str) -> object:
    if len(cell) > len("1/1/24 0:00:00.000000") and _NANOSECONDS.search(cell):
        raise UnfitValueError(f"{brief(cell)} is finer than the microseconds of a datetime")
    return read(cell)


def _json(cell: str) -> object:
    try:
        return msgspec.json.decode(cell)
    except RecursionError:
        raise UnfitValueError("it is nested too deeply") from None
