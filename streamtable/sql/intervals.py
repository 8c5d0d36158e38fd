"""`INTERVAL` literals, as the Table API's durations."""

import re
from datetime import timedelta
from decimal import Decimal

from streamtable.types.durations import format_duration, parse_duration
from streamtable.types.errors import PlanError, brief

_UNITS = {
    "nanosecond": "ns",
    "microsecond": "us",
    "millisecond": "ms",
    "second": "s",
    "minute": "m",
    "hour": "h",
    "day": "d",
    "week": "w",
    "month": "mo",
    "quarter": "mo",
    "year": "mo",
}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_AMOUNT_AND_UNIT = re.compile(r"\s*([+-]?[0-9.]+)\s*([A-Za-z]+)\s*")
_AMOUNT = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]{1,20})?")


def unit_named(word: str) -> str | None:
    """Return the unit that a word such as SECONDS names, if any."""
    singular = word.lower().removesuffix("s")
    return singular if singular in _UNITS else None


def duration_text(amount: object, unit: str | None) -> str:
    """Return the duration for `'5' SECOND`, `'5 seconds'`, `'5s'` or a timedelta."""
    if unit is None:
        if isinstance(amount, timedelta):
            return format_duration(parse_duration(amount, "An interval", "any"))
        parts = _AMOUNT_AND_UNIT.fullmatch(amount) if isinstance(amount, str) else None
        if parts and unit_named(parts[2]):
            return duration_text(parts[1], parts[2])
        if isinstance(amount, str) and amount[-1:].isalpha():
            return amount
        raise PlanError(f"{brief(amount)} needs a unit, as in INTERVAL '5' SECOND.")
    name = unit_named(unit) or unit
    text = f"{Decimal(repr(amount)):f}" if type(amount) is float else str(amount).strip()
    if not _AMOUNT.fullmatch(text):
        raise PlanError(f"An interval counts its unit with a number, not {brief(amount)}.")
    return f"{Decimal(text) * _MONTHS.get(name, 1):f}{_UNITS[name]}"


def nanoseconds(duration: str) -> int:
    """Return the length of a duration that does not depend on the calendar."""
    if duration.endswith("mo"):
        raise PlanError("Months differ in length, so only TUMBLE and HOP take them. Use DAY.")
    return parse_duration(duration, "An interval", "any")
