"""Durations: text or `timedelta` outside, whole nanoseconds inside."""

import re
from datetime import timedelta
from fractions import Fraction
from typing import Literal, TypeAlias

from streamtable.types.errors import PlanError, brief

Duration: TypeAlias = str | timedelta
Sign: TypeAlias = Literal["positive", "not negative", "any"]

MICROSECOND = 1_000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 200 * 365 * DAY

_UNITS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": HOUR,
    "m": MINUTE,
    "s": SECOND,
    "ms": MILLISECOND,
    "us": MICROSECOND,
    "ns": 1,
}
_PART = r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?(ms|us|ns|[wdhms]) ?"
_WHOLE = re.compile(rf"([+-]?)((?:{_PART}){{1,8}})")


def parse_duration(value: object, what: str, sign: Sign = "positive") -> int:
    """Return the argument named `what` in nanoseconds, or raise a `PlanError`."""
    nanoseconds = _nanoseconds(value, what)
    if abs(nanoseconds) > LONGEST:
        raise PlanError(f"{what} is {value!r}, but the longest duration is 200 years.")
    if sign == "positive" and nanoseconds <= 0:
        raise PlanError(f"{what} must be longer than zero, not {value!r}.")
    if sign == "not negative" and nanoseconds < 0:
        raise PlanError(f"{what} cannot be negative, but it is {value!r}.")
    return nanoseconds


def optional_duration(value: object, what: str, sign: Sign = "positive") -> int | None:
    """Return the argument named `what` in nanoseconds, if it was given."""
    return None if value is None else parse_duration(value, what, sign)


def _nanoseconds(value: object, what: str) -> int:
    if isinstance(value, timedelta):
        below_microseconds: int = getattr(value, "nanoseconds", 0)  # pandas keeps these
        return value // timedelta(microseconds=1) * MICROSECOND + below_microseconds
    if isinstance(value, int | float) and not isinstance(value, bool):
        number = brief(value)
        raise PlanError(
            f'{what} needs a unit: write "{number}s" or "{number}ms", or pass a timedelta, '
            f"instead of the bare number {number}."
        )
    whole = _WHOLE.fullmatch(value.strip()) if isinstance(value, str) else None
    if whole is None:
        raise PlanError(
            f'{what} must be a duration such as "250ms", "1.5s" or "1h30m" '
            f"(units: {', '.join(_UNITS)}), or a timedelta, not {brief(value)}."
        )
    total = sum(Fraction(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, whole[2]))
    return round(-total if whole[1] == "-" else total)


def format_duration(nanoseconds: int) -> str:
    """Write a duration as text that `parse_duration` reads back exactly."""
    parts = []
    rest = abs(nanoseconds)
    for unit, length in _UNITS.items():
        if unit != "w" and rest >= length:
            amount, rest = divmod(rest, length)
            parts.append(f"{amount}{unit}")
    return "-" * (nanoseconds < 0) + ("".join(parts) or "0s")
