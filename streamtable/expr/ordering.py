"""Stand-ins by which any values can be sorted, in either direction."""

import functools
import numbers
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from streamtable.expr.signatures import ORDERED


def any_order(values: Any) -> tuple[tuple[bool, str, Any], ...]:
    """Order any value or tuple of them: NaN after numbers, nulls last, and unlike types apart."""
    return tuple(map(_order_of, values)) if isinstance(values, tuple) else (_order_of(values),)


def _order_of(value: Any) -> tuple[bool, str, Any]:
    if isinstance(value, int | float):
        return (False, "", value) if value == value else (False, " NaN", 0)
    kind = type(value).__name__
    if type(value) is str or (type(value) is datetime and value.tzinfo is not None):
        return False, kind, value  # the commonest, ahead of the slow tests of abstract classes
    # By their parts and not their spelling, which may differ after a restore.
    if isinstance(value, tuple | list):
        return False, kind, tuple(map(_order_of, value))
    if isinstance(value, set | frozenset | dict):
        parts = value.items() if isinstance(value, dict) else value
        return False, kind, tuple(sorted(map(_order_of, parts)))
    if isinstance(value, Reversed):
        return False, kind, Reversed(_order_of(value.value))
    if isinstance(value, datetime) and value.tzinfo is None:
        return False, f"{kind} with no zone", value
    if not isinstance(value, ORDERED.classes):
        return value is None, kind, repr(value)
    is_nan = value.is_nan() if isinstance(value, Decimal) else value != value
    return (False, f"{kind} NaN", 0) if is_nan else (False, kind, value)


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class Reversed:
    """A value that sorts the other way round."""

    value: Any

    def __lt__(self, other: "Reversed") -> Any:
        return other.value < self.value


def ascending(value: Any) -> Any:
    """Return what sorts as `value` does, even if it is a tuple with nulls."""
    return any_order(value) if isinstance(value, tuple) else value


def descending(value: Any) -> Any:
    """Return what sorts the other way round. Numbers of all types stay comparable."""
    if type(value) in (str, datetime):
        return Reversed(value)
    if isinstance(value, Decimal):
        return value.copy_negate()  # a minus sign would round it
    if isinstance(value, numbers.Integral):
        return -int(value)
    return -value if isinstance(value, numbers.Real) else Reversed(ascending(value))
