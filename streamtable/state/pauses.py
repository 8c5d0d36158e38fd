"""Keeps large state from stalling the host, by our own loops or by the garbage collector's."""

from collections.abc import Iterable, Iterator, Sized
from itertools import islice
from typing import Any, TypeAlias, TypeVar

# An operator pauses after this many results or keys, and its stage takes what has come out.
PAUSE_ROWS = 1024
PAUSE_CALLS = 64  # of a user's code, which may be slow
SORTED_AT_ONCE = 8192
LONGEST_TUPLE = 32

# Work in progress. Each item is a pause, at which the driver takes what has come out so far.
Work: TypeAlias = Iterator[None]
NO_WORK: Work = iter(())
T = TypeVar("T")


def in_parts(items: Iterable[T], size: int = PAUSE_ROWS) -> Iterator[list[T]]:
    """Yield so many at a time: by default, what may be worked on between two pauses."""
    remaining = iter(items)
    while part := list(islice(remaining, size)):
        yield part


def parts_of(items: list[T]) -> Iterable[list[T]]:
    """Do as `in_parts` does, but give a list that is short enough itself, and not a copy."""
    if 0 < len(items) <= PAUSE_ROWS:
        return [items]
    return (items[at : at + PAUSE_ROWS] for at in range(0, len(items), PAUSE_ROWS))


def pause_after(part: Sized) -> Iterable[None]:
    """Return the pause to yield, unless the part was too short to need one."""
    return [None] if len(part) == PAUSE_ROWS else []


def used_up(items: list[T]) -> Iterable[T]:
    """Return a list's items. It lets go of each in turn, and not of all at once at the end."""
    if len(items) <= 1:
        return items
    items.reverse()
    return (items.pop() for _ in range(len(items)))


def spliced(items: Any, start: int, stop: int, *new: object, stride: int = 1) -> Any:
    """Return one key's sequence with a slice replaced.

    The collector visits every list on every pass, but drops a tuple of plain values after one.
    So a sequence is a tuple until it is too long to copy, and then a list, changed in place.

    Args:
        stride: The places that one of its entries takes.
    """
    if type(items) is tuple:
        items = items[:start] + new + items[stop:]
        return items if len(items) <= LONGEST_TUPLE * stride else list(items)
    items[start:stop] = new
    return items
