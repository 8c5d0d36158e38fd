"""What computes the functions of `streamtable.functions`."""

import hashlib
import math
import operator
import re
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, tzinfo
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import msgspec

from streamtable.expr.decimals import MOST_DIGITS, not_huge
from streamtable.expr.signatures import (
    ANY,
    INTEGER,
    NUMBER,
    ORDERED,
    TEXT,
    TIME,
    Takes,
    check_comparable,
    first_type,
)
from streamtable.expr.text_numbers import Use
from streamtable.expr.tree import Function
from streamtable.types.schema import common_type

_EXACT = Context(prec=2 * MOST_DIGITS + 1, rounding=ROUND_HALF_UP)


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _concat_ws(separator: str | None, *parts: str | None) -> str | None:
    return None if separator is None else separator.join([p for p in parts if p is not None])


def _int32(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


def _java_hash(value: Any) -> int:
    if isinstance(value, bool):
        return 1231 if value else 1237
    if isinstance(value, str):
        encoded, code = value.encode("utf-16-be", "surrogatepass"), 0
        for (unit,) in struct.iter_unpack(">H", encoded):
            code = (31 * code + unit) % 2**32
        return _int32(abs(_int32(code)))
    bits = int.from_bytes(struct.pack(">d", value)) if isinstance(value, float) else value % 2**64
    return _int32(bits ^ (bits >> 32))


def _round(number: Any, digits: int) -> Any:
    exact = Decimal(number if isinstance(number, int) else str(not_huge(number)))
    exponent = exact.as_tuple().exponent
    if not isinstance(exponent, int) or (-exponent <= digits and not isinstance(number, Decimal)):
        return number
    rounded = exact.quantize(Decimal(1).scaleb(-digits), context=_EXACT)
    return int(rounded) if isinstance(number, int) else type(number)(rounded)


def _to_whole(name: str, rounded: Callable[[Any], int]) -> Function:
    def call(number: Any) -> int:
        return rounded(number if type(number) is float else not_huge(number))

    return Function(name, call, (NUMBER,), int)


def _least(*values: Any) -> Any:
    # NaN is the largest number, as in the aggregates, wherever it stands.
    return min([value for value in values if value == value] or values)


def _greatest(*values: Any) -> Any:
    return max([value for value in values if value != value] or values)


def _log(number: Any, base: Any = None) -> float | None:
    if number <= 0 or (base is not None and (base <= 0 or base == 1)):
        return None
    if base is None:
        return math.log(number)
    return math.log10(number) if base == 10 else math.log2(number) / math.log2(base)


def _exp(number: Any) -> float:
    try:
        return math.exp(number)
    except OverflowError:
        return math.inf


def _substring(text: str, start: int, length: int | None = None) -> str | None:
    if length is not None and length < 0:
        return None
    if start < -len(text):
        return ""
    return text[start - (start > 0) :][:length]


def _regexp_extract(text: str, pattern: re.Pattern[str], group: int | str) -> str | None:
    match = pattern.search(text)
    return None if match is None else match[group]


def _local(moment: date, zone: tzinfo) -> datetime:
    if not isinstance(moment, datetime):
        midnight = datetime(moment.year, moment.month, moment.day)
        if hasattr(zone, "localize"):  # a zone of pytz would have its first offset ever
            midnight = zone.localize(midnight)
        return midnight.replace(tzinfo=midnight.tzinfo or zone)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(zone)


def _comparable_type(kinds: Sequence[type]) -> type:
    check_comparable(kinds)
    return common_type(kinds)


DATE_PARTS: dict[str, Callable[[datetime], int]] = {
    **{
        part: operator.attrgetter(part)
        for part in ("year", "month", "day", "hour", "minute", "second", "microsecond")
    },
    "quarter": lambda moment: (moment.month + 2) // 3,
    "week": lambda moment: moment.isocalendar().week,
    "day_of_year": lambda moment: moment.timetuple().tm_yday,
    "weekday": datetime.isoweekday,
    "millisecond": lambda moment: moment.microsecond // 1000,
}

_SIZED = Takes("text or a list", (str, bytes, list, tuple), TEXT.fix)
_HASHED = Takes("text, an integer, a float or a bool", (str, int, float), TEXT.fix)
_JSON = Takes("JSON text", (str, bytes))

MD5 = Function("md5", _md5, (TEXT,), str)
LENGTH = Function("length", len, (_SIZED,), int)
CONCAT_WS = Function("concat_ws", _concat_ws, (TEXT,), str, strict=False, total=False)
HASH = Function("hash", _java_hash, (_HASHED,), int)
LEAST = Function("least", _least, (ORDERED,), _comparable_type, use=Use.ORDER)
GREATEST = Function("greatest", _greatest, (ORDERED,), _comparable_type, use=Use.ORDER)
ROUND = Function("round", _round, (NUMBER, INTEGER), first_type)
FLOOR = _to_whole("floor", math.floor)
CEIL = _to_whole("ceil", math.ceil)
SQRT = Function("sqrt", lambda x: None if x < 0 else math.sqrt(x), (NUMBER,), float, total=False)
LOG = Function("log", _log, (NUMBER,), float, total=False)
EXP = Function("exp", _exp, (NUMBER,), float)
LOWER = Function("lower", str.lower, (TEXT,), str)
UPPER = Function("upper", str.upper, (TEXT,), str)
TRIM = Function("trim", str.strip, (TEXT,), str)
SUBSTRING = Function("substring", _substring, (TEXT, INTEGER), str, total=False)
REPLACE = Function("replace", str.replace, (TEXT,), str)
SPLIT = Function("split", lambda text, by: text.split(by) if by else list(text), (TEXT,), list)
CONTAINS = Function("contains", operator.contains, (TEXT,), bool, "({1} in {0})")
STARTS_WITH = Function("starts_with", str.startswith, (TEXT,), bool)
ENDS_WITH = Function("ends_with", str.endswith, (TEXT,), bool)
REGEXP_EXTRACT = Function("regexp_extract", _regexp_extract, (TEXT, ANY), str, total=False)
PARSE_JSON = Function("parse_json", msgspec.json.decode, (_JSON,), total=False)
DATE_PART = Function(
    "date_part", lambda moment, part, zone: DATE_PARTS[part](_local(moment, zone)), (TIME, ANY), int
)
FORMAT_TIME = Function(
    "format_time",
    lambda moment, form, zone: _local(moment, zone).strftime(form),
    (TIME, TEXT, ANY),
    str,
)
