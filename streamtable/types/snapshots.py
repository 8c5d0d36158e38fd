"""Values that users' code hands over, cut loose from that code, which may go on changing them."""

import copy
import functools
import inspect
from collections import OrderedDict, deque
from collections.abc import Iterator, MappingView
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import repeat
from types import MappingProxyType, MemberDescriptorType, NoneType
from typing import Any, TypeAlias

import msgspec

from streamtable.types.errors import UnfitValueError

# Values of these classes need no copy, and are no mistake.
PLAIN = frozenset([NoneType, bool, int, float, Decimal, str, bytes, datetime, date, timedelta])

LONGEST_AT_ONCE = 16_384
Unfinished: TypeAlias = list[Any]

_ITEMS_PER_PAUSE = 256
_AWAIT_IN_UDF = "Await that in an `async def` under @st.udf, and call this in with_columns"
_all_plain = PLAIN.issuperset
_VIEWS = {
    type(getattr(mapping, name)()): name
    for mapping in (dict[Any, Any](), OrderedDict[Any, Any]())
    for name in ("keys", "values", "items")
}


def result_of(value: Any, function: str) -> Any:
    """Return a snapshot of what a plain function gave, unless that was meant to be awaited."""
    refuse_awaitable(value, function)
    return snapshot(value)


def refuse_awaitable(value: object, function: str, fix: str = _AWAIT_IN_UDF) -> None:
    """Raise if a function that is not awaited has given something to await."""
    if inspect.isawaitable(value) or inspect.isasyncgen(value):
        if inspect.iscoroutine(value):
            value.close()  # or Python would warn of it too
        raise UnfitValueError(
            f"{function} gave something to await ({type(value).__name__}), but is a plain "
            f"function. {fix}"
        )


def snapshot(value: Any, later: Unfinished | None = None) -> Any:
    """Return a copy of all in a value that can change, which is all that cannot be hashed.

    An object that equals only itself, such as a connection or a future, stays the same object.

    Args:
        later: Gets the copies of very long lists and dicts, whose items are left to `finishing`.
    """
    try:
        return _copied(value, later)
    except RecursionError:  # it contains itself
        return value


def finishing(unfinished: Unfinished) -> Iterator[None]:
    """Copy the items that `snapshot` has left for later, with pauses."""
    for twin in unfinished:
        for count, key in enumerate(twin if type(twin) is dict else range(len(twin))):
            twin[key] = snapshot(twin[key])
            if not count % _ITEMS_PER_PAUSE:
                yield


def _copied(value: Any, later: Unfinished | None = None) -> Any:
    kind: Any = type(value)
    if kind is dict or kind is list:
        if _all_plain(map(type, value if kind is list else value.values())):
            return value.copy()
        if later is not None and len(value) > LONGEST_AT_ONCE:
            later.append(twin := value.copy())
            return twin
        if kind is list:
            return list(map(_copied, value, repeat(later)))
        return {key: v if type(v) in PLAIN else _copied(v, later) for key, v in value.items()}
    if kind in _VIEWS:
        return getattr(_copied(dict(value.mapping)), _VIEWS[kind])()
    if kind is MappingProxyType:
        return MappingProxyType(_copied(dict(value)))
    if kind in PLAIN or (_is_hashable(value) and not isinstance(value, MappingView)):
        return value
    if isinstance(value, tuple):
        return getattr(kind, "_make", tuple)(map(_copied, value))
    try:
        twin = copy.copy(value)
    except TypeError:
        return value
    if isinstance(twin, dict | list | deque):
        for key, part in list(twin.items() if isinstance(twin, dict) else enumerate(twin)):
            twin[key] = _copied(part)
    else:
        for name in (*getattr(twin, "__dict__", ()), *_slots(kind)):
            part = getattr(twin, name, None)
            if type(part) not in PLAIN and (own := _copied(part)) is not part:
                _set_even_if_frozen(twin, name, own)
    return twin


@functools.lru_cache(maxsize=256)
def _slots(kind: type) -> list[str]:
    """Return the names of a class's slots, with those that it inherits."""
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return [
        name
        for name, member in members
        if type(member) is MemberDescriptorType and not name.startswith("__")
    ]


def _set_even_if_frozen(target: Any, name: str, value: object) -> None:
    is_struct = isinstance(target, msgspec.Struct)
    (msgspec.structs.force_setattr if is_struct else object.__setattr__)(target, name, value)


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except (TypeError, ValueError):
        return False
    return True
