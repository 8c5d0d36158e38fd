"""What a container holds, said in enough detail for it to be sized, stored and released."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from streamtable.state.codec import Kind


@dataclass(frozen=True)
class Content:
    """One sort of value.

    Attributes:
        size: Gives the number of rows and accumulators in some such values.
        kinds: How to store those of the engine's own classes that are in them.
    """

    size: Callable[[Collection[Any]], int]
    kinds: Mapping[type, Kind] = field(default_factory=dict)


def many(item: Content) -> Content:
    """A list or tuple of any length."""
    if item.size is len:
        return replace(item, size=lambda lists: sum(map(len, lists)))
    return replace(item, size=lambda lists: item.size([one for each in lists for one in each]))


ROW = Content(len)
ROWS = many(ROW)
UNCOUNTED = Content(lambda _: 0)


def by_key(value: Content) -> Content:
    """A dict."""
    return replace(value, size=lambda dicts: sum(value.size(each.values()) for each in dicts))


def parts(*each: Content) -> Content:
    """A tuple with one of each."""

    def size(tuples: Collection[Any]) -> int:
        return sum(part.size([one[at] for one in tuples]) for at, part in enumerate(each))

    return Content(size, {cls: kind for part in each for cls, kind in part.kinds.items()})


def struct(cls: type[msgspec.Struct], tag: str, counted: str, content: Content) -> Content:
    """A struct that is stored under `tag`, field by field, and has `content` in one of them."""
    kinds = {**content.kinds, cls: Kind(tag, msgspec.structs.astuple, lambda fields: cls(*fields))}
    if content.size is len:
        return Content(len, kinds)
    return Content(lambda some: content.size([getattr(one, counted) for one in some]), kinds)
