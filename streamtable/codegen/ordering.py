"""Values by which rows can be sorted, whatever their columns hold."""

import operator
from collections.abc import Iterable
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.codegen.type_checks import TypeChecks
from streamtable.expr import tree
from streamtable.expr.code import tuple_of
from streamtable.expr.signatures import ORDERED


def any_order(values: Any) -> list[tuple[bool, str, Any]]:
    """Order any value or tuple of them: NaN after numbers, nulls last, and unlike types apart."""
    return [
        (False, "" if value == value else " NaN", value if value == value else 0)
        if isinstance(value, int | float)
        else (
            value is None,
            type(value).__name__,
            value if isinstance(value, ORDERED.classes) else repr(value),
        )
        for value in (values if isinstance(values, tuple) else (values,))
    ]


def write_order(row: Scope, terms: Iterable[tree.Term], descending: bool, types: TypeChecks) -> str:
    """Return code for a value to sort by, with nulls and NaNs last in either direction."""
    parts = []
    for term in terms:
        value = row.compiler.store(row.compiler.checked(term, ORDERED, "ordering"))
        with types.checking([(value, operator.lt, f"ordering by {term}")]):
            real = " and ".join([*value.present, f"{value.code} == {value.code}"])
        present = row.code.assign(real)
        parts += [present if descending else f"not {present}", f"{value.code} if {present} else 0"]
    return tuple_of(parts)
