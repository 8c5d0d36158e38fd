"""Times and nulls that JSON spells in ways of its own, in a column or at any depth within one."""

import typing
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from functools import cache, partial
from operator import itemgetter
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias

import msgspec

from streamtable.adapters.files import dates
from streamtable.adapters.files.columns import ReadColumn, Sample
from streamtable.adapters.files.options import NULL_VALUES, ReadOptions
from streamtable.connect import Field, Row, Schema
from streamtable.connect.times import TimeReader, to_datetime

# A column, and then keys, places in lists, and _EACH for every element of a list.
Path: TypeAlias = tuple[str | int | None, ...]
_Read: TypeAlias = Callable[[str], object]
_Tree: TypeAlias = dict[str | int | None, "_Tree | _Read"]

_TIMES = (date, datetime)
_NUMBERS = (int, float, Decimal)
_EACH = None
_PAST_SECONDS = 10**12  # the decoder takes a smaller number for seconds, if it can
_DEEPEST, _LONGEST_TUPLE = 10, 20
SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class NestedField(Field):
    """A column with what the table's sample showed within it, so that all files are read alike.

    Attributes:
        within: Where it has times that are not ISO 8601, or numbers with words for null.
        day_first: The order of those dates, for a file that does not show its own.
    """

    within: Mapping[Path, type] = field(default_factory=dict, compare=False, repr=False)
    day_first: bool | None = field(default=None, compare=False, repr=False)


def with_nested_types(schema: Schema, rows: list[Row], options: ReadOptions) -> Schema:
    """Return an inferred schema with what `rows` have within their lists and objects."""
    if not any(f.type in (list, dict, object) for f in schema.values()):
        return schema
    values, nulls = _values_by_path(rows), nulls_of(options)
    sample = cache(lambda: _sample(values, options))
    within: dict[object, dict[Path, type]] = defaultdict(dict)
    numbers: list[Path] = []
    for path, each in values.items():
        if len(path) == 1:
            continue
        if are_numbers(each, nulls):
            numbers.append(path)
        elif _may_be_spelled(each, options) and (kind := sample().kind_of_time(_name(path))):
            within[path[0]][path] = kind
    # Looking for the words slows the reading, so it takes one in the sample.
    if any(str in set(map(type, values[path])) for path in numbers):
        for path in numbers:
            within[path[0]][path] = float
    return {
        name: NestedField(**vars(f), within=within[name], day_first=sample().day_first)
        if name in within
        else f
        for name, f in schema.items()
    }


def nulls_of(options: ReadOptions) -> tuple[str, ...]:
    """Return the words that stand for null among numbers."""
    return NULL_VALUES if options.null_values is None else options.null_values


def are_numbers(values: list[Any], nulls: Collection[str]) -> bool:
    """Tell whether some values are numbers, and all the others null or words for it."""
    if type(first := next(iter(values), None)) is str and first not in nulls:
        return False
    kinds = set(map(type, values)) - {NoneType}
    if not (kinds - {str} and kinds <= {int, float, str}):
        return False
    return str not in kinds or all(value in nulls for value in values if type(value) is str)


class Respelling:
    """Gives one file's rows the times and nulls that their text stands for.

    Args:
        first_rows: Returns the file's sample, which is only needed if there are times.

    Attributes:
        marks: Text by which a row may need this, although the decoder would take it as it is.
        spelled: The columns of times that the decoder cannot read, each with the annotation of
            what it should give instead, and the reader of a list of those.
        has_nested_decimals: Rows need `keep_digits`, which the decoder does only for columns.
    """

    def __init__(
        self, fields: Schema, first_rows: Callable[[], Iterable[Row]], options: ReadOptions
    ) -> None:
        self._tree: _Tree = {}
        self.spelled: dict[str, tuple[Any, Callable[[list[Any]], Sequence[Any]]]] = {}
        self._nulls, self._has_nulled = nulls_of(options), False
        nested = (f for f in fields.values() if isinstance(f, NestedField))
        inferred = {path: kind for f in nested for path, kind in f.within.items()}
        declared = (each for name, f in fields.items() for each in _typed(f.annotation, (name,)))
        columns: dict[Path, type] = {(name,): f.type for name, f in fields.items()}
        kinds = {**dict(declared), **columns, **inferred}
        for path in (path for path, kind in kinds.items() if kind in _NUMBERS):
            _add(self._tree, path, self._null_if_meant)
        self._decimals: _Tree = {}
        for path in (path for path, kind in kinds.items() if kind is Decimal and len(path) > 1):
            _add(self._decimals, path, str)
        self.has_nested_decimals = bool(self._decimals)
        self.marks = [f'"{word}"' for word in self._nulls] if inferred else []
        if not (times := {path: kind for path, kind in kinds.items() if kind in _TIMES}):
            return
        # Most files spell their times as the decoder does, and never need their sample studied.
        readers = cache(lambda: _time_readers(times, fields, list(first_rows()), options))
        for path in times:
            read = partial(_read_column, readers, path)
            if len(path) == 1:
                first = next(filter(None, (row.get(_name(path)) for row in first_rows())), None)
                self._note_spelling(_name(path), fields[_name(path)], first, read)
            _add(self._tree, path, partial(_time_if_one if path in inferred else _time, read))
        if not times.keys().isdisjoint(inferred):
            self.marks = ['"']
        if self.spelled or self.marks:
            readers()  # now, and not on the event loop

    def apply(self, row: Row) -> bool:
        """Change a row in place, and tell whether it had a word for null. May raise ValueError."""
        self._has_nulled = False
        for holder, key, read in _leaves(row, self._tree):
            if type(text := holder[key]) is str:
                holder[key] = read(text)
        return self._has_nulled

    def keep_digits(self, row: Row, spelled: Row) -> None:
        """Take a row's decimals from a copy of it that has text in place of floats."""
        pairs = zip(_leaves(row, self._decimals), _leaves(spelled, self._decimals), strict=True)
        for (holder, key, _), (twin, _, _) in pairs:
            holder[key] = twin[key]

    def _note_spelling(self, name: str, own: Field, first: Any, read: ReadColumn) -> None:
        if own.default is not None or own.factory is not None:
            return
        with suppress(msgspec.ValidationError):
            msgspec.convert(first, own.annotation, strict=False)
            return
        if type(first) is str and dates.is_time(first):
            self.spelled[name] = str | None, partial(_times, read)
        elif type(first) is int and first >= _PAST_SECONDS and own.annotation == datetime | None:
            instant = TimeReader().read
            self.spelled[name] = (
                Annotated[int, msgspec.Meta(ge=_PAST_SECONDS)] | None,
                lambda numbers: [n and to_datetime(instant(n)) for n in numbers],
            )

    def _null_if_meant(self, text: str) -> str | None:
        self._has_nulled |= text in self._nulls
        return None if text in self._nulls else text


def _time_readers(
    times: Mapping[Path, type], fields: Schema, rows: list[Row], options: ReadOptions
) -> dict[Path, ReadColumn]:
    # Columns go by the other columns alone, as they did when their types were inferred.
    is_flat = all(len(path) == 1 for path in times)
    values = _values_by_path(rows, 1 if is_flat else _DEEPEST)
    flat = _sample({path: each for path, each in values.items() if len(path) == 1}, options)
    whole = flat if is_flat else _sample(values, options)
    nested = [f for f in fields.values() if isinstance(f, NestedField)]
    if nested and whole.day_first is None:
        whole = _sample(values, replace(options, day_first=nested[0].day_first))
    return {
        path: flat.reader(_name(path), fields[_name(path)])
        if len(path) == 1
        else whole.reader(_name(path), Field(kind, kind | None))
        for path, kind in times.items()
    }


def _read_column(
    readers: Callable[[], Mapping[Path, ReadColumn]], path: Path, cells: Sequence[str]
) -> Sequence[Any]:
    return readers()[path](cells)


def _add(tree: Any, path: Path, read: _Read) -> None:
    for step in path[:-1]:
        tree = tree.setdefault(step, {})
    tree[path[-1]] = read


def _leaves(holder: Any, tree: _Tree) -> Iterator[tuple[Any, Any, _Read]]:
    """Yield the list or object, the key and the function for each value that a tree leads to."""
    is_list = type(holder) is list
    for key, value in enumerate(holder) if is_list else holder.items():
        branch = tree.get(key, tree.get(_EACH) if is_list else None)
        if callable(branch):
            yield holder, key, branch
        elif branch and type(value) in (list, dict):
            yield from _leaves(value, branch)


def _time(read: ReadColumn, text: str) -> object:
    return read([text.strip()])[0]


def _times(read: ReadColumn, texts: list[str | None]) -> Sequence[Any]:
    cells = [(text or "").strip() for text in texts]
    if dates.BELOW_MICROSECONDS.search("\n".join(cells)):
        raise ValueError("the decoder rounds such a time, and `read` would cut it")
    return read(cells)


def _time_if_one(read: ReadColumn, text: str) -> object:
    """Leave other text, since the job may not use this field, and its row may be a whole file."""
    with suppress(ValueError):
        return _time(read, text)
    return text


def _typed(annotation: Any, path: Path) -> Iterator[tuple[Path, type]]:
    """Yield the places to which a field's annotation gives a single type."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType):
        kinds = [member for member in members if member is not NoneType]
        if len(kinds) == 1 or all(kind in _NUMBERS for kind in kinds):
            yield from _typed(kinds[0], path)
    elif origin is list and members:
        yield from _typed(members[0], (*path, _EACH))
    elif typing.is_typeddict(annotation):
        for name, inner in annotation.__annotations__.items():
            yield from _typed(inner, (*path, name))
    elif isinstance(annotation, type):
        yield path, annotation


def _values_by_path(rows: list[Row], deepest: int = _DEEPEST) -> dict[Path, list[Any]]:
    found: dict[Path, list[Any]] = {}
    waiting: list[tuple[Path, list[Any]]] = [((), rows)]
    while waiting:
        path, values = waiting.pop()
        for step, inner in _values_by_step(values).items():
            found[*path, step] = inner
            if len(path) + 1 < deepest and not {list, dict}.isdisjoint(map(type, inner)):
                waiting.append(((*path, step), inner))
    return found


def _values_by_step(values: list[Any]) -> dict[str | int | None, list[Any]]:
    if set(map(type, values)) == {dict} and len(set(map(len, values))) == 1:
        with suppress(KeyError):  # most often, all have the same keys
            return {key: list(map(itemgetter(key), values)) for key in values[0]}
    found: dict[str | int | None, list[Any]] = defaultdict(list)
    for value in values:
        for key, inner in value.items() if type(value) is dict else ():
            found[key].append(inner)
    lists = [value for value in values if type(value) is list and value]
    if _are_tuples(lists):
        found.update(enumerate(map(list, zip(*lists, strict=True))))
    elif lists:
        found[_EACH] = [inner for each in lists for inner in each]
    return found


def _are_tuples(lists: list[list[Any]]) -> bool:
    """Tell whether lists are rows such as ["4 Mar 2024", 1.5], whose places are like columns."""
    if len(set(map(len, lists))) != 1 or len(lists[0]) > _LONGEST_TUPLE:
        return False
    kinds = {dates.is_time(v) if type(v) is str else type(v) for v in lists[0] if v is not None}
    return len(lists) > 1 and len(kinds) > 1 and not kinds <= {int, float}


def is_spelled_time(first: str, options: ReadOptions) -> bool:
    """Tell whether a column that starts with this text may hold times that are not ISO 8601."""
    is_unclear = not first.isascii() or first in nulls_of(options)
    return not dates.ISO.match(first) and (is_unclear or dates.is_time(first))


def _may_be_spelled(values: list[Any], options: ReadOptions) -> bool:
    first = next(filter(None, values), None)
    is_other_text = type(first) is str and is_spelled_time(first, options)
    return is_other_text and set(map(type, values)) <= {str, NoneType}


def _sample(values: Mapping[Path, list[Any]], options: ReadOptions) -> Sample:
    firsts = {_name(path): each[:SAMPLE_ROWS] for path, each in values.items()}
    return Sample({n: [v for v in each if type(v) is str] for n, each in firsts.items()}, options)


def _name(path: Path) -> str:
    return str(path[0] if len(path) == 1 else path)
