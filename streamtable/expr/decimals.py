"""Arithmetic that keeps all the digits of a `Decimal`, where Python's own rounds it to 28."""

import decimal
import operator
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

from streamtable.types.errors import UnfitValueError, brief

MOST_DIGITS = 4_000
_MORE_DIGITS_IN_A_QUOTIENT = 10

# For totals, whose inputs have been checked, and which must not fail when they are merged.
UNROUNDED = Context(decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_EXACT = Context(MOST_DIGITS, traps=[decimal.Inexact, decimal.InvalidOperation])
# Python works a power out to as many digits as the base has, which can take minutes.
_FOR_A_POWER = Context(200)


def not_huge(number: Any) -> Any:
    """Return a number, unless it is a Decimal that would take long to write out in full."""
    if isinstance(number, Decimal) and number.adjusted() > MOST_DIGITS:
        raise UnfitValueError(f"{brief(number)} is too large: it has over {MOST_DIGITS:,} digits")
    return number


def _either(
    symbol: str, plain: Callable[[Any, Any], Any], exact: Callable[[Any, Any], Decimal]
) -> Callable[[Any, Any], Any]:
    def compute(left: Any, right: Any) -> Any:
        if not (isinstance(left, Decimal) or isinstance(right, Decimal)):
            return plain(left, right)
        try:
            return exact(left, right)
        except TypeError:  # the other value may know how, and otherwise Python names the two
            return plain(left, right)
        except decimal.DecimalException:
            raise UnfitValueError(
                f"{brief(left)} {symbol} {brief(right)} has no result of at most {MOST_DIGITS:,} "
                "digits; filter such values out, or convert them with .cast(float)"
            ) from None

    compute.__qualname__ = plain.__name__
    return compute


def _quotient(dividend: Any, divisor: Any) -> Decimal:
    context = decimal.getcontext()
    if context.plus(dividend) != dividend:
        context = context.copy()
        context.prec = len(Decimal(dividend).as_tuple().digits) + _MORE_DIGITS_IN_A_QUOTIENT
    return context.divide(dividend, divisor)


def _power(base: Any, exponent: Any) -> Decimal:
    return decimal.getcontext().power(_FOR_A_POWER.plus(base), exponent)


add = _either("+", operator.add, _EXACT.add)
subtract = _either("-", operator.sub, _EXACT.subtract)
multiply = _either("*", operator.mul, _EXACT.multiply)
divide = _either("/", operator.truediv, _quotient)
floor_divide = _either("//", operator.floordiv, _EXACT.divide_int)
modulo = _either("%", operator.mod, _EXACT.remainder)
power = _either("**", operator.pow, _power)
add_to_total = _either("+", operator.add, UNROUNDED.add)


def negate(value: Any) -> Any:
    """Return `-value`."""
    return UNROUNDED.minus(value) if isinstance(value, Decimal) else -value


def absolute(value: Any) -> Any:
    """Return `abs(value)`."""
    return value.copy_abs() if isinstance(value, Decimal) else abs(value)
