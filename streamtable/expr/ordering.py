"""Stand-ins by which any values can be sorted, in either direction."""

import functools
import numbers
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from streamtable.expr.signatures import ORDERED


def any_order(values: Any) -> tuple[tuple[bool, str, Any], ...]:
    """Order any value or tuple of them: NaN after numbers, nulls last, and unlike types apart."""
    return tuple(
        [
            (False, "" if value == value else " NaN", value if value == value else 0)
            if isinstance(value, int | float)
            else (
                value is None,
                type(value).__name__,
                value if isinstance(value, ORDERED.classes) else repr(value),
            )
            for value in (values if isinstance(values, tuple) else (values,))
        ]
    )


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class Reversed:
    """A value that sorts the other way round."""

    value: Any

    def __lt__(self, other: "Reversed") -> Any:
        return other.value < self.value


def opposite(value: Any) -> Any:
    """Return what sorts ascending as `value` does descending. Numbers stay comparable."""
    if isinstance(value, Decimal):
        return value.copy_negate()  # a minus sign would round it
    if isinstance(value, numbers.Integral):
        return -int(value)
    return -value if isinstance(value, numbers.Real) else Reversed(value)
