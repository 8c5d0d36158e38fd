"""Writes values for people to read."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

from streamtable.connect import Row, brief

_LONGEST_TEXT = 200
_SIGNIFICANT_DIGITS = 7
_CLOSE_DIGITS, _ALL_DIGITS = 10, 15
# What XML forbids or UTF-8 cannot carry, and what would reorder the text around it.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def is_number(value: object) -> bool:
    """Tell whether a value is a number, which a boolean is not."""
    return isinstance(value, float | int | Decimal | Real) and not isinstance(value, bool)


def column(rows: Sequence[Row], name: str) -> list[Any]:
    """Return a column's values. pandas's NaT, which only poses as a time, becomes null."""
    values = (row.get(name) for row in rows)
    return [None if isinstance(value, datetime) and value != value else value for value in values]


def written(value: object, longest: int = _LONGEST_TEXT) -> str:
    """Return one value as a single line of limited length. It is not yet escaped for a page."""
    if value is None:
        return "null"
    if isinstance(value, float | datetime):
        return written_alike([value])[0]
    try:
        text = brief(value) if isinstance(value, Mapping | list | tuple | set) else str(value)
    except Exception:  # one value must not end the view of all the others
        text = f"<{type(value).__name__}>"
    if len(text) > longest:
        text = f"{text[: longest - 1]}…"
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def written_alike(values: Sequence[Any], digits: int = _SIGNIFICANT_DIGITS) -> list[str]:
    """Write a column's values so that they line up: with one number of decimals for all."""
    decimals = max((_decimals(v, digits) for v in values if _is_plain_float(v)), default=0)
    fractions = [v.microsecond for v in values if isinstance(v, datetime) and v.microsecond]
    precision = "milliseconds" if fractions else "seconds"
    if digits > _SIGNIFICANT_DIGITS and any(fraction % 1000 for fraction in fractions):
        precision = "microseconds"

    def write(value: Any) -> str:
        if isinstance(value, datetime):
            return value.replace(tzinfo=None).isoformat(" ", precision)
        if _is_plain_float(value):
            # Beside a small number, a large one would show digits that only its binary form has.
            padded = abs(value) * 10**decimals >= 10**_ALL_DIGITS
            return f"{Decimal(repr(float(value))) if padded else value:,.{decimals}f}"
        return f"{value:.{digits}g}" if isinstance(value, float) else written(value)

    return [write(value) for value in values]


def written_closely(values: Sequence[Any]) -> list[str]:
    """Write values for a tooltip, which has room for more digits than a table."""
    return written_alike(values, _CLOSE_DIGITS)


def written_apart(values: Sequence[Any]) -> list[str]:
    """Write the places on an axis, with the digits and zones that tell one from another."""
    texts = written_closely(values)
    floats = {v: text for v, text in zip(values, texts, strict=True) if _is_plain_float(v)}
    if len(set(floats.values())) < len(floats):
        texts = written_alike(values, _ALL_DIGITS)
    return with_zones(texts, values)


def with_zones(texts: list[str], values: Sequence[Any]) -> list[str]:
    """Add each time's zone to its text, unless all the values have the same."""
    if len({zone_of(value) for value in values if value is not None}) < 2:
        return texts
    return [f"{text} {zone_of(v)}".rstrip() for text, v in zip(texts, values, strict=True)]


def zone_of(value: object) -> str:
    """Return the name of a time's zone, such as "UTC", or nothing if it has none."""
    return written(value.tzname() or "") if isinstance(value, datetime) else ""


def natural_order(value: Any) -> tuple[int, Any]:
    """Sort any values: numbers, then times, then the rest by their text, then nulls."""
    if isinstance(value, Decimal):
        return (3, str(value)) if value.is_nan() else (0, value)
    if is_number(value) and value == value:
        return 0, value if isinstance(value, int) else float(value)
    if isinstance(value, datetime) and value.tzinfo is not None:
        return 1, value
    if isinstance(value, tuple):
        return 2, [natural_order(part) for part in value]
    return (4, 0) if value is None else (3, written(value))


def _is_plain_float(value: object) -> bool:
    return isinstance(value, float) and (value == 0 or 1e-6 <= abs(value) < 1e15)


def _decimals(value: float, digits: int) -> int:
    whole_digits = math.floor(math.log10(abs(value))) + 1 if value else 1
    # Below 1, leading zeros take room too, so fewer digits are shown.
    shown = digits if whole_digits > 0 else digits - 2
    most = min(max(shown - whole_digits, 2), digits + 1)
    return max(len(f"{value:.{most}f}".rstrip("0").partition(".")[2]), 1)
