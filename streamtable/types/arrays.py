"""Python values as Arrow arrays that hold them exactly.

Left to itself, Arrow lets the first value choose the type, and cuts the others to fit: a time to
its date, nanoseconds to microseconds, `True` to 1.0.
"""

import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import accumulate, chain
from operator import iconcat, itemgetter
from types import NoneType
from typing import Any

import msgspec

from streamtable.types.errors import UnfitValueError, brief, require
from streamtable.types.schema import column_type

_PLAIN = {NoneType: "null", bool: "bool", float: "float64", str: "string", date: "date32"}
_PACKED = {int: ("q", "int64"), float: ("d", "float64")}
_NULLS_OF_PANDAS = ("NaTType", "NAType")
_BUILT_INS_IN_NUMPY = ("int", "uint", "bool", "float16", "float32", "ndarray")
_ALIKE: dict[type, type] = {set: list, bytearray: bytes, memoryview: bytes}


def exact_array(values: Sequence[Any]) -> Any:
    """Return the values as an array, or raise `UnfitValueError` if no one type holds them all."""
    arrow = require("pyarrow", "arrow")
    try:
        return _array(arrow, values)
    except (
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
        arrow.ArrowException,
        struct.error,
    ) as error:
        raise UnfitValueError(str(error)) from None


def text_array(values: Sequence[Any]) -> Any:
    """Return any values as text, with JSON for what is not text."""
    arrow = require("pyarrow", "arrow")
    return arrow.array([v if v is None else _as_text(v) for v in values], arrow.string())


def _array(arrow: Any, values: Sequence[Any]) -> Any:
    classes = _classes(values)
    has_nulls, classes = NoneType in classes, classes - {NoneType} or {NoneType}
    if len(classes) == 1 and not has_nulls and (packed := _PACKED.get(next(iter(classes)))):
        with suppress(struct.error):  # an integer is too long
            return _packed(arrow, values, *packed)
    if len(classes) == 1 and (plain := _PLAIN.get(next(iter(classes)))):
        return arrow.array(values, plain)
    if any(
        cls.__name__ in _NULLS_OF_PANDAS or (len(classes) > 1 and _is_numpy(cls)) for cls in classes
    ):
        return _array(arrow, list(map(_built_in, values)))
    kinds = {
        list if issubclass(cls, tuple) else _ALIKE.get(cls, column_type(cls)) for cls in classes
    }
    if classes == {int} or (len(classes) > 1 and kinds <= {int, float}):
        return _numbers(arrow, values, "float64" if float in kinds else "int64")
    if datetime in kinds and kinds <= {date, datetime}:
        return _times(arrow, values, classes)
    if kinds == {timedelta}:
        fine = classes != {timedelta} and any(getattr(v, "nanoseconds", 0) for v in values)
        return arrow.array(values, arrow.duration("ns" if fine else "us"))
    if kinds == {list}:
        return _lists(arrow, values, has_nulls)
    if kinds == {dict}:
        return _structs(arrow, values, has_nulls)
    if kinds != {int, Decimal} and len(classes if object in kinds else kinds) > 1:
        examples = {type(value): value for value in values if value is not None}
        raise UnfitValueError(f"it has {' and '.join(map(brief, examples.values()))}")
    if classes == {time} and any(value is not None and value.tzinfo for value in values):
        raise UnfitValueError("it has a time of day with a zone")
    return arrow.array(values)


def _packed(arrow: Any, numbers: Sequence[Any], code: str, kind: str) -> Any:
    # Quicker than Arrow's own conversion, which pays for having looked at the classes.
    data = arrow.py_buffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers))
    return arrow.Array.from_buffers(arrow.type_for_alias(kind), len(numbers), [None, data])


def _classes(values: Sequence[Any]) -> set[type]:
    # Counting is quicker than hashing, and most columns have one class.
    classes = list(map(type, values))
    return set(classes[:1] if classes and classes.count(classes[0]) == len(classes) else classes)


def _is_numpy(cls: type) -> bool:
    return cls.__module__ == "numpy" and cls.__name__.startswith(_BUILT_INS_IN_NUMPY)


def _built_in(value: Any) -> Any:
    if type(value).__name__ in _NULLS_OF_PANDAS:
        return None
    return value.tolist() if _is_numpy(type(value)) else value


def _numbers(arrow: Any, values: Sequence[Any], kind: str) -> Any:
    with suppress(OverflowError, arrow.ArrowInvalid):  # an integer is too long for that type
        return arrow.array(values, kind)
    return arrow.array([Decimal(str(v)) if v is not None else None for v in values])


def _times(arrow: Any, values: Sequence[Any], classes: set[type]) -> Any:
    if date in classes:
        values = [datetime.combine(v, time()) if type(v) is date else v for v in values]
    present = [value for value in values if value is not None]
    fine = classes != {datetime} and any(getattr(value, "nanosecond", 0) for value in present)
    return arrow.array(values, arrow.timestamp("ns" if fine else "us", _zone(arrow, present)))


def _zone(arrow: Any, times: list[datetime]) -> str | None:
    """Return the zone that all the times' clocks agree with, or else UTC."""
    try:
        zones = {moment.tzinfo for moment in times}
    except TypeError:  # those of dateutil have no hash
        return "UTC"
    if zones == {None}:
        return None
    # Times in a repeated hour have fixed offsets, though the others in their column have a name.
    named = {name: z for z in zones if (name := getattr(z, "key", getattr(z, "zone", None)))}
    if len(named) == 1 and None not in zones:
        [(name, zone)] = named.items()
        others = (moment for moment in times if moment.tzinfo is not zone)
        if len(zones) == 1 or all(t.astimezone(zone).utcoffset() == t.utcoffset() for t in others):
            return str(name)
    if len(zones) == 1:
        with suppress(arrow.ArrowInvalid):  # the offset is not in whole minutes
            return str(arrow.scalar(times[0]).type.tz)
    return "UTC"


def _lists(arrow: Any, values: Sequence[Any], has_nulls: bool) -> Any:
    lists = [value or () for value in values] if has_nulls else values
    items: list[Any] = reduce(iconcat, lists, [])
    try:
        flat = _array(arrow, items)
    except UnfitValueError:
        if not all(type(item) is tuple and len(item) == 2 for item in items):
            raise
        # A map is read as a list of pairs.
        keys, mapped = (_array(arrow, side).type for side in zip(*items, strict=True))
        return arrow.array(values, arrow.map_(keys, mapped))
    ends = _packed(arrow, [0, *accumulate(map(len, lists))], "i", "int32")
    return arrow.ListArray.from_arrays(ends, flat, mask=_nulls(arrow, values, has_nulls))


def _structs(arrow: Any, values: Sequence[Any], has_nulls: bool) -> Any:
    dicts = [value or {} for value in values] if has_nulls else values
    columns = _columns(dicts)
    if not (names := list(columns)):
        return arrow.array(values)
    if not all(isinstance(name, str) for name in names):
        raise UnfitValueError("it has a dict whose keys are not text")
    fields = [_array(arrow, column) for column in columns.values()]
    return arrow.StructArray.from_arrays(fields, names, mask=_nulls(arrow, values, has_nulls))


def _columns(dicts: Sequence[Any]) -> dict[Any, list[Any]]:
    # Mostly all have the keys of the first. A subclass might make up a missing one.
    if _classes(dicts) == {dict} and sum(map(len, dicts)) == len(dicts[0]) * len(dicts):
        with suppress(KeyError):
            return {name: list(map(itemgetter(name), dicts)) for name in dicts[0]}
    names = dict.fromkeys(chain.from_iterable(dicts))
    return {name: [each.get(name) for each in dicts] for name in names}


def _nulls(arrow: Any, values: Sequence[Any], has_nulls: bool) -> Any:
    return arrow.array([value is None for value in values], "bool") if has_nulls else None


def _as_text(value: Any) -> str:
    try:
        plain = msgspec.to_builtins(value, enc_hook=str)
        text = plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()
    except (ValueError, TypeError, RecursionError):
        try:
            text = str(Decimal(value) if isinstance(value, int) else value)  # of any length
        except (ValueError, RecursionError):
            text = brief(value)
    if isinstance(value, float) and text == "null":
        return str(value)
    return text.encode(errors="backslashreplace").decode()  # UTF-8 has no lone surrogates
