"""Sums and differences of datetimes go by the time that passes, not by their zone's clocks."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from streamtable.expr.code import Code
from streamtable.expr.operations import ADD, SUBTRACT
from streamtable.expr.tree import Function
from streamtable.types.zones import has_changing_zone, unambiguous


def _add(left: Any, right: Any) -> Any:
    moment, span = (right, left) if isinstance(left, timedelta) else (left, right)
    if has_changing_zone(moment) and isinstance(span, timedelta):
        return unambiguous((moment.astimezone(UTC) + span).astimezone(moment.tzinfo))
    return left + right


def _subtract(left: Any, right: Any) -> Any:
    if has_changing_zone(left):
        if isinstance(right, timedelta):
            return _add(left, -right)
        if isinstance(right, datetime) and right.tzinfo is left.tzinfo:
            return left.astimezone(UTC) - right
    return left - right


BY_ELAPSED_TIME: dict[Function, Callable[[Any, Any], Any]] = {ADD: _add, SUBTRACT: _subtract}


def inline_form(function: Function, kinds: Sequence[type], code: Code) -> str | None:
    """Return a function's inline form, with a way round it for operands that may have a zone."""
    if function not in (ADD, SUBTRACT) or not set(kinds) <= {datetime, timedelta, object}:
        return function.inline
    tests = [
        f"{{{at}}}.tzinfo in {code.bind((UTC, None), 'plain')}"
        if kind is datetime
        else f"type({{{at}}}) is not {code.bind(datetime, 'datetime')}"
        for at, kind in enumerate(kinds if function is ADD else kinds[:1])
        if kind is not timedelta
    ]
    if not tests:
        return function.inline
    elapsed = code.bind(BY_ELAPSED_TIME[function], "elapsed")
    return f"({function.inline} if {' and '.join(tests)} else {elapsed}({{0}}, {{1}}))"


def write_unambiguous(code: Code, name: str) -> None:
    """Write the mending of a variable whose value no source has checked."""
    mend = f"{name} = {code.bind(unambiguous, 'unambiguous')}({name})"
    code.add(f"if type({name}) is {code.bind(datetime, 'datetime')}: {mend}")
