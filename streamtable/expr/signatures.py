"""What functions and aggregates take and return."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any, NoReturn, TypeAlias

from streamtable.types.errors import UnfitValueError, brief

# A type, or a rule that derives it from the arguments' types and may raise TypeError.
Returns: TypeAlias = type | Callable[[Sequence[type]], type]

UNKNOWN = (object, NoneType)
SAMPLES: dict[type, Any] = {
    bool: True,
    int: 1,
    float: 1.0,
    Decimal: Decimal(1),
    str: "a",
    bytes: b"a",
    datetime: datetime(2000, 1, 1),
    date: date(2000, 1, 1),
    timedelta: timedelta(1),
    list: [],
    dict: {},
}


@dataclass(frozen=True)
class Takes:
    """The values that an argument may have.

    Attributes:
        extremes: For a column type, a Python test of `{0}` for values that are refused even so.
    """

    words: str
    classes: tuple[type, ...]
    fix: str = ""
    extremes: tuple[tuple[type, str], ...] = ()

    def allows(self, kind: type) -> bool:
        """Tell whether a column of this type may hold such values."""
        return kind in UNKNOWN or issubclass(kind, self.classes)

    def complaint(self, function: str, argument: str, found: str) -> str:
        """Say that `argument`, which is `found`, does not fit."""
        fix = f"; {self.fix}" if self.fix else ""
        return f"{function} needs {self.words}, but {argument} is {found}{fix}"

    def refuse(self, function: str, argument: str, value: object) -> NoReturn:
        """Raise for a value whose type only the running job could tell."""
        if isinstance(value, self.classes):
            raise UnfitValueError(
                f"{function} cannot take {brief(value)} from {argument}: it would spoil the "
                "arithmetic of the other rows; filter such values out first"
            )
        found = f"the {type(value).__name__} {brief(value)}"
        raise UnfitValueError(self.complaint(function, argument, found))


_NUMBERS = (float, int, Decimal, numbers.Real)
_CAST_FLOAT = "convert it with .cast(float)"

ANY = Takes("any value", (object,))
NUMBER = Takes("a number", _NUMBERS, _CAST_FLOAT)
AMOUNT = Takes("a number", (*_NUMBERS, timedelta), _CAST_FLOAT)
INTEGER = Takes("an integer", (int, numbers.Integral), "convert it with .cast(int)")
TEXT = Takes("text", (str,), "convert it with .cast(str)")
CONDITION = Takes("a condition", (bool,), 'compare it with something, as in col("a") > 0')
ORDERED = Takes("values that have an order", (*_NUMBERS, str, bytes, date, timedelta, tuple))
TIME = Takes("a datetime", (date,), "convert it with .cast(datetime)")
TIME_LIKE = Takes("a datetime, a number or text", (date, str, *_NUMBERS))


def first_type(kinds: Sequence[type]) -> type:
    """Return the first argument's type."""
    return kinds[0]


def as_python_does(operation: Callable[..., object]) -> Returns:
    """Make a rule that finds the type by trying the operation on a value of each type."""

    def rule(kinds: Sequence[type]) -> type:
        if any(kind in UNKNOWN for kind in kinds):
            return object
        return type(operation(*(SAMPLES[kind] for kind in kinds)))

    return rule


def check_comparable(kinds: Sequence[type]) -> type:
    """Raise TypeError unless values of these types can be equal; a comparison is a bool."""
    known = {kind for kind in kinds if kind not in UNKNOWN}
    if len(known) > 1 and not all(NUMBER.allows(kind) for kind in known):
        raise TypeError
    return bool


def result_type(returns: Returns, kinds: Sequence[type]) -> type:
    """Apply a `Returns` to the arguments' types."""
    return returns if isinstance(returns, type) else returns(kinds)
