"""What the standard library's values and the engine's own are made of, for a `Codec`.

Each tag, and the items under it, are part of the storage format.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from streamtable.expr.bags import Arrived, Items, Tally
from streamtable.expr.multisets import Counted, Placed, Recomputed, Replayed, Sorted
from streamtable.expr.ordering import Reversed
from streamtable.types.errors import Error, brief


class Kind(NamedTuple):
    """How values of one class are stored: as `tag` and the items that `split` gives.

    `join` also reads what was stored under one of the `aliases`.
    """

    tag: str
    split: Callable[[Any], Iterable[Any]]
    join: Callable[[list[Any]], Any]
    aliases: tuple[str, ...] = ()


class UnstorableError(Error):
    """A value that a checkpoint cannot hold."""


class UnreadableError(Error):
    """A stored value that cannot be rebuilt. Its text follows "The checkpoint holds "."""


def unstorable(value: object) -> UnstorableError:
    """Make the error for a value that has no stored form."""
    return UnstorableError(f"the {type(value).__qualname__} {brief(value)}")


def split_zone(moment: datetime | time) -> str | timedelta | None:
    """Return the name of a time's zone or, failing that, its offset."""
    name = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return name or moment.utcoffset()


def join_zone(zone: str | timedelta | None) -> tzinfo | None:
    """Return the zone for what `split_zone` gave."""
    if zone is None:
        return None
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(zone)


def _mapping(tag: str, cls: Callable[[], Any]) -> Kind:
    def join(items: list[Any]) -> Any:
        mapping, each = cls(), iter(items)
        for key in each:  # a loop lets other threads run, which one call to `cls` would not
            mapping[key] = next(each)
        return mapping

    return Kind(tag, lambda mapping: chain.from_iterable(mapping.items()), join)


def _join_set(items: list[Any]) -> set[Any]:
    return {item for item in items}  # noqa: C416 - a loop lets other threads run


def _spelled(tag: str, read: Callable[[str], Any]) -> Kind:
    return Kind(tag, lambda value: [str(value)], lambda items: read(items[0]))


def _binary(tag: str, cls: Callable[[bytes], Any]) -> Kind:
    return Kind(tag, lambda value: [bytes(value)], lambda items: cls(items[0]))


def _split_view(view: memoryview) -> list[bytes]:
    if view.format != "B" or view.ndim != 1:
        raise unstorable(view)
    return [bytes(view)]


def _clock(tag: str, cls: type[datetime | time]) -> Kind:
    def split(moment: datetime | time) -> list[Any]:
        if moment.tzinfo is None:
            return [moment.isoformat(), moment.fold, None]
        return [moment.replace(tzinfo=None).isoformat(), moment.fold, split_zone(moment)]

    def join(items: list[Any]) -> datetime | time:
        moment = cls.fromisoformat(items[0])
        fold, zone = items[1:] or (0, None)  # the text may stand alone, with any offset in it
        return (
            moment.replace(fold=fold, tzinfo=join_zone(zone))
            if fold or zone is not None
            else moment
        )

    return Kind(tag, split, join)


KINDS: dict[type, Kind] = {
    list: Kind("list", iter, list),
    set: Kind("set", iter, _join_set),
    frozenset: Kind("frozenset", iter, lambda items: frozenset(item for item in items)),
    deque: Kind("deque", lambda q: chain([q.maxlen], q), lambda items: deque(items[1:], items[0])),
    Items: Kind("items", iter, Items),
    dict: _mapping("dict", dict),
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
    time: _clock("time", time),
    datetime: _clock("datetime", datetime),
    timedelta: Kind(
        "timedelta", lambda d: [d.days, d.seconds, d.microseconds], lambda p: timedelta(*p)
    ),
    bytearray: _binary("bytearray", bytearray),
    memoryview: _binary("memoryview", memoryview)._replace(split=_split_view),
    msgspec.Raw: _binary("raw", msgspec.Raw),
    msgspec.UnsetType: Kind("unset", lambda _: (), lambda _: msgspec.UNSET),
    # Only for those that have no shorter form.
    tuple: Kind("tuple", iter, tuple),
    int: Kind("int", lambda number: [hex(number)], lambda items: int(items[0], 16)),
    str: Kind(
        "text",
        lambda text: [text.encode(errors="surrogatepass")],
        lambda items: items[0].decode(errors="surrogatepass"),
    ),
}
