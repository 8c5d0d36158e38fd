"""Sums and differences of datetimes go by the time that passes, not by their zone's clocks."""

from datetime import UTC, datetime, timedelta
from typing import Any

from streamtable.expr import decimals
from streamtable.types.zones import has_changing_zone, unambiguous


def add(left: Any, right: Any) -> Any:
    """Return the sum of any two values."""
    moment, span = (right, left) if isinstance(left, timedelta) else (left, right)
    if isinstance(span, timedelta) and has_changing_zone(moment):
        return unambiguous((moment.astimezone(UTC) + span).astimezone(moment.tzinfo))
    return decimals.add(left, right)


def subtract(left: Any, right: Any) -> Any:
    """Return the difference of any two values."""
    if has_changing_zone(left):
        if isinstance(right, timedelta):
            return add(left, -right)
        if isinstance(right, datetime) and right.tzinfo is left.tzinfo:
            return left.astimezone(UTC) - right
    return decimals.subtract(left, right)
