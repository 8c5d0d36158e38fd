"""Reads a constant as the type of what it is used with, where Python's own rules would mislead.

`Decimal("1.1") == 1.1` is false in Python, and naive and aware datetimes cannot be compared.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from streamtable.expr import library, operations, tree
from streamtable.expr.checking import Checker, Columns
from streamtable.expr.signatures import check_comparable
from streamtable.types.errors import PlanError

_CONTEXT = (tree.ROW_TIME, tree.WINDOW_START, tree.WINDOW_END, tree.IS_FINAL)


def adapt_literals(term: tree.Term, columns: Columns) -> tree.Term:
    """Return `term` with floats beside Decimals as Decimals, and times beside datetimes aware."""
    rows = Checker(columns, _CONTEXT)
    checker = replace(rows, rows=rows)

    def adapt(part: tree.Term) -> tree.Term:
        if not part.args:
            return part
        args = list(map(adapt, part.args))
        places = _alike(part)
        if any(_may_adapt(args[at]) for at in places):
            with suppress(PlanError):  # the node that gets the term says so, in its own context
                kinds = {checker.type_of(args[at]) for at in places if not _may_adapt(args[at])}
                for at in places:
                    args[at] = _adapted(part, args[at], kinds)
        return replace(part, args=tuple(args))

    return adapt(term) if any(map(_may_adapt, term.walk())) else term


def _alike(term: tree.Term) -> list[int]:
    """Return the places of the arguments that must go with each other."""
    count = len(term.args)
    if isinstance(term, tree.Case):
        return [*range(1, count, 2), count - 1]
    mixes = isinstance(term, tree.Call) and (
        not term.function.name.isidentifier()
        or term.function in (operations.IS_IN, library.LEAST, library.GREATEST)
    )
    return list(range(count)) if mixes or isinstance(term, tree.Coalesce) else []


def _may_adapt(term: tree.Term) -> bool:
    return isinstance(term, tree.Literal) and isinstance(term.value, float | str | date | frozenset)


def _adapted(parent: tree.Term, arg: tree.Term, kinds: set[type]) -> tree.Term:
    compares = isinstance(parent, tree.Call) and (
        parent.function.returns is check_comparable
        or parent.function in (operations.IS_IN, operations.SUBTRACT)
    )
    kind = Decimal if Decimal in kinds else next(iter(kinds & {datetime, date}), None)
    if kind is None or (kind is not Decimal and not compares):
        return arg
    if not isinstance(arg, tree.Literal):
        naive_too = kind is datetime and not isinstance(arg, tree.Context)
        return tree.Call(operations.CASTS[datetime], args=(arg,)) if naive_too else arg
    if isinstance(arg.value, frozenset):
        return tree.Literal(frozenset(_as(kind, value) for value in arg.value))
    return tree.Literal(_as(kind, arg.value))


def _as(kind: type, value: Any) -> Any:
    if kind is Decimal:
        return Decimal(str(value)) if isinstance(value, float) else value
    if isinstance(value, str):
        with suppress(ValueError):
            value = (datetime if kind is datetime else date).fromisoformat(value)
    if kind is datetime and isinstance(value, date):
        moment = (
            value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        )
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return value
