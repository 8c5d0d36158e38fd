"""What a container holds, said in enough detail for it to be sized, stored and released."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import msgspec

Convert: TypeAlias = Callable[[Any], Any]
# For each form of row or accumulator that a changed query keeps otherwise: from the old to the new.
Refits: TypeAlias = Mapping[str, Convert]


@dataclass(frozen=True)
class Content:
    """One sort of value. Where a conversion is None, the value stays as it is.

    Attributes:
        size: Gives the number of rows and accumulators in some such values.
        dump: Makes plain data of one.
        load: Gives what makes one of that data again.
        inner: If it is a dict, what that holds.
        hidden: It has objects that the garbage collector cannot see into.
    """

    size: Callable[[Collection[Any]], int]
    dump: Convert | None = None
    load: Callable[[Refits], Convert | None] = lambda _: None
    inner: "Content | None" = None
    hidden: bool = False


def formed(name: str) -> Content:
    """A row or an accumulator, whose form may differ after a change to the query."""
    return Content(len, load=lambda refits: refits.get(name))


def uncounted(content: Content) -> Content:
    """A value that does not count towards the size of the state."""
    return replace(content, size=lambda _: 0)


def many(item: Content) -> Content:
    """A list or tuple of any length."""

    def size(lists: Collection[Any]) -> int:
        if item.size is len:
            return sum(map(len, lists))
        return item.size([one for each in lists for one in each])

    return _around(item, size, lambda convert: lambda items: type(items)(map(convert, items)))


def optional(content: Content) -> Content:
    """A value or None."""
    return _around(content, len, lambda convert: lambda one: None if one is None else convert(one))


def by_key(value: Content) -> Content:
    """A dict."""
    whole = _around(
        value,
        lambda dicts: sum(value.size(each.values()) for each in dicts),
        lambda convert: lambda each: {key: convert(one) for key, one in each.items()},
    )
    return replace(whole, inner=value)


def parts(*each: Content) -> Content:
    """A tuple with one of each."""

    def size(tuples: Collection[Any]) -> int:
        return sum(part.size([one[at] for one in tuples]) for at, part in enumerate(each))

    return Content(
        size,
        _side_by_side([part.dump for part in each]),
        lambda refits: _side_by_side([part.load(refits) for part in each]),
        hidden=any(part.hidden for part in each),
    )


def struct(cls: type[msgspec.Struct], field: str, content: Content) -> Content:
    """A struct that is stored as the tuple of its fields, and has `content` in one of them."""
    fields = parts(*(content if name == field else UNCOUNTED for name in cls.__struct_fields__))

    def size(some: Collection[Any]) -> int:
        return content.size([getattr(one, field) for one in some])

    return Content(
        len if content.size is len else size,
        in_turn(msgspec.structs.astuple, fields.dump),
        lambda refits: in_turn(fields.load(refits), lambda values: cls(*values)),
        hidden=content.hidden or not cls.__struct_config__.gc,
    )


def in_turn(first: Convert | None, second: Convert | None) -> Convert | None:
    """Return one conversion for two."""
    if first is None or second is None:
        return first or second
    return lambda value: second(first(value))


def _around(
    item: Content, size: Callable[[Collection[Any]], int], lift: Callable[[Convert], Convert]
) -> Content:
    def load(refits: Refits) -> Convert | None:
        convert = item.load(refits)
        return None if convert is None else lift(convert)

    return Content(size, None if item.dump is None else lift(item.dump), load, hidden=item.hidden)


def _side_by_side(converts: Sequence[Convert | None]) -> Convert | None:
    if not any(converts):
        return None
    return lambda values: tuple(
        [v if convert is None else convert(v) for convert, v in zip(converts, values, strict=True)]
    )


ROW = Content(len)
ROWS = many(ROW)
UNCOUNTED = uncounted(ROW)
