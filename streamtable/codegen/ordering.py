"""Values by which rows can be sorted, whatever their columns hold."""

import operator
from collections.abc import Iterable
from typing import Any

from streamtable.codegen.scope import Scope
from streamtable.codegen.type_checks import Operation, TypeChecks
from streamtable.expr import tree
from streamtable.expr.code import tuple_of
from streamtable.expr.ordering import any_order, ascending, descending
from streamtable.expr.signatures import ORDERED
from streamtable.expr.text_numbers import Use
from streamtable.expr.values import Value
from streamtable.expr.watching import write_watch
from streamtable.plan.base import Node
from streamtable.plan.tables import Ordering


def write_order(row: Scope, terms: Iterable[tree.Term], backwards: bool, types: TypeChecks) -> str:
    """Return code for a value to sort by, with nulls and NaNs last in either direction."""
    parts = []
    for term in terms:
        value, present = _write_value(row, term, types, operator.lt)
        parts += [present if backwards else f"not {present}", f"{value.code} if {present} else 0"]
    return tuple_of(parts)


def write_place(row: Scope, table: Node, ordering: Ordering, types: TypeChecks) -> str:
    """Return code for a tuple that no other row of `table` has, and that is less for earlier rows.

    With no `ordering`, that is the order of their ids.
    """
    bind, parts = row.code.bind, []
    for term, backwards in ordering:
        value, present = _write_value(row, term, types, _in_order)
        if value.type in (int, float):
            way = "-" * backwards
        else:
            way = bind(descending if backwards else ascending, "way")
        parts += [f"not {present}", f"{way}({value.code}) if {present} else 0"]
    if not (ordering and table.shape.updating):
        return tuple_of([*(parts or ["False"]), f"{row.id}"])
    if table.key is None:
        whole = row.as_dict() if row.rest else tuple_of([v.or_none for v in row.columns.values()])
        return tuple_of([*parts, f"{bind(any_order, 'any_order')}(({whole}, {row.id}))"])
    for key in map(row.compiler.stored, table.key):
        plain = [f"({key.missing or False})", key.code]
        other = [f"{bind(any_order, 'any_order')}(({key.code},))"]
        parts += plain if key.type in (int, str) else other
    return tuple_of(parts)


def _write_value(
    row: Scope, term: tree.Term, types: TypeChecks, less: Operation
) -> tuple[Value, str]:
    """Return a value to sort by, and a variable that says whether it is neither null nor NaN."""
    value = row.compiler.store(row.compiler.checked(term, ORDERED, "ordering"))
    write_watch(row.code, Use.ORDER, f"Ordering by {term}", [value])
    with types.checking([(value, less, f"ordering by {term}")]):
        not_nan = [] if value.type in (int, str) else [f"{value.code} == {value.code}"]
    return value, row.code.assign(" and ".join([*value.present, *not_nan]) or "True")


def _in_order(first: Any, second: Any) -> Any:
    return ascending(first) < ascending(second)
