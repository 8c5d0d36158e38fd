"""State as MessagePack, keeping each value's type and never running stored code.

None, bools, 64-bit integers, floats, text and bytes stand for themselves, and an array is a
tuple. Anything else is a map of one entry, from a tag to what the value is made of. A
collection's items are in runs, so that no one call into msgspec keeps other threads waiting.
"""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from streamtable.expr.folds import Items, Tally
from streamtable.expr.multisets import Arrived, Counted, Placed, Recomputed, Replayed, Sorted
from streamtable.expr.ordering import Reversed
from streamtable.state.pauses import in_parts
from streamtable.types.errors import Error, brief

_RUN_ITEMS = 4096
_SIMPLE = {NoneType, bool, int, float, str, bytes}

_encode = msgspec.msgpack.Encoder().encode


class Kind(NamedTuple):
    """How values of one class are stored: as `tag` and the items that `split` gives."""

    tag: str
    split: Callable[[Any], Iterable[Any]]
    join: Callable[[list[Any]], Any]


class Entries(NamedTuple):
    """Keys and values that are made as they are stored, to save memory. They come back a dict."""

    pairs: Iterable[tuple[Any, Any]]


class UnstorableError(Error):
    """A value that a checkpoint cannot hold."""


def _mapping(tag: str, cls: Callable[[Any], Any]) -> Kind:
    return Kind(
        tag,
        lambda mapping: chain.from_iterable(mapping.items()),
        lambda items: cls(dict(zip(items[::2], items[1::2], strict=True))),
    )


def _spelled(tag: str, read: Callable[[str], Any]) -> Kind:
    return Kind(tag, lambda value: [str(value)], lambda items: read(items[0]))


def _split_datetime(moment: datetime) -> list[Any]:
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return [moment.replace(tzinfo=None).isoformat(), moment.fold, zone or moment.utcoffset()]


def _join_datetime(items: list[Any]) -> datetime:
    text, fold, zone = items
    if zone is not None:
        zone = ZoneInfo(zone) if isinstance(zone, str) else timezone(zone)
    return datetime.fromisoformat(text).replace(fold=fold, tzinfo=zone)


_KINDS: dict[type, Kind] = {
    list: Kind("list", iter, list),
    set: Kind("set", iter, set),
    frozenset: Kind("frozenset", iter, frozenset),
    deque: Kind("deque", lambda q: chain([q.maxlen], q), lambda items: deque(items[1:], items[0])),
    Items: Kind("items", iter, Items),
    dict: _mapping("dict", dict),
    Entries: _mapping("dict", dict)._replace(split=lambda some: chain.from_iterable(some.pairs)),
    Counter: _mapping("counter", Counter),
    OrderedDict: _mapping("ordered", OrderedDict),
    Tally: _mapping("tally", Tally),
    **{
        cls: Kind(cls.__name__.lower(), iter, cls)
        for cls in (Arrived, Counted, Placed, Recomputed, Replayed, Sorted)
    },
    Reversed: Kind("reversed", lambda each: [each.value], lambda items: Reversed(*items)),
    Decimal: _spelled("decimal", Decimal),
    Fraction: _spelled("fraction", Fraction),
    UUID: _spelled("uuid", UUID),
    date: _spelled("date", date.fromisoformat),
    time: _spelled("time", time.fromisoformat),
    datetime: Kind("datetime", _split_datetime, _join_datetime),
    timedelta: Kind(
        "timedelta", lambda d: [d.days, d.seconds, d.microseconds], lambda p: timedelta(*p)
    ),
    # Only for those that MessagePack has no form for.
    int: Kind("int", lambda number: [hex(number)], lambda items: int(items[0], 16)),
    str: Kind(
        "text",
        lambda text: [text.encode(errors="surrogatepass")],
        lambda items: items[0].decode(errors="surrogatepass"),
    ),
}


class Codec:
    """Writes and reads values of the common classes, and of `more`."""

    def __init__(self, more: Mapping[type, Kind] | None = None) -> None:
        self._kinds = {**_KINDS, **(more or {})}
        self._joins = {kind.tag: kind.join for kind in self._kinds.values()}

    def dumps(self, value: Any) -> bytes:
        """Return the bytes for a value, or raise `UnstorableError`."""
        try:
            return _encode(self._flatten(value))
        except RecursionError:
            raise UnstorableError("a value that contains itself, or is nested too deeply") from None

    def loads(self, data: bytes) -> Any:
        """Return the value for what `dumps` gave."""
        return self._rebuild(msgspec.msgpack.decode(data))

    def _flatten(self, value: Any) -> Any:
        cls = type(value)
        if cls is tuple:
            return [self._flatten(item) for item in value]
        if cls in _SIMPLE and _fits(value):
            return value
        if cls not in self._kinds:
            raise UnstorableError(f"the {cls.__qualname__} {brief(value)}")
        kind = self._kinds[cls]
        return {kind.tag: [self._run(run) for run in in_parts(kind.split(value), _RUN_ITEMS)]}

    def _run(self, items: list[Any]) -> msgspec.Raw:
        if _only_simple_and_tuples(items):
            try:
                return msgspec.Raw(_encode(items))
            except (OverflowError, UnicodeError):
                pass
        return msgspec.Raw(_encode([self._flatten(item) for item in items]))

    def _rebuild(self, stored: Any) -> Any:
        if type(stored) is list:
            return tuple([self._rebuild(item) for item in stored])
        if type(stored) is dict:
            [(tag, runs)] = stored.items()
            return self._joins[tag]([self._rebuild(item) for run in runs for item in run])
        return stored if stored == stored else math.nan  # as a key, only this one NaN is found


def _fits(value: Any) -> bool:
    try:
        _encode(value)
    except (OverflowError, UnicodeError):
        return False
    return True


def _only_simple_and_tuples(items: list[Any]) -> bool:
    while unusual := set(map(type, items)) - _SIMPLE:
        if unusual != {tuple}:
            return False
        items = list(chain.from_iterable([item for item in items if type(item) is tuple]))
    return True
