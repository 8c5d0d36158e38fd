"""`ORDER BY`, for the Table API's steps that order by all keys in one direction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from streamtable.api.table import Table
from streamtable.expr import sql_library, tree
from streamtable.expr.expression import Expr, call
from streamtable.sql.refusals import accept


@dataclass(frozen=True)
class SortKey:
    """One key of an ORDER BY."""

    term: tree.Term
    descending: bool
    nulls_first: bool

    def value(self, descending: bool) -> Expr:
        """Return what to order by in the given direction, with nulls last."""
        if self.descending == descending and not self.nulls_first:
            return Expr(self.term)
        return self.place(descending)

    def place(self, descending: bool) -> Expr:
        """Return `value` as something that is never null."""
        null = 1 if self.nulls_first == descending else -1
        return call(sql_library.PLACE, Expr(self.term), self.descending != descending, null)


def sort_keys(order: exp.Expr | None, translate: Callable[[exp.Expr], tree.Term]) -> list[SortKey]:
    """Return the keys of an ORDER BY, if there is one."""
    if order is None:
        return []
    accept(order, "this", "expressions")
    for key in order.expressions:
        accept(key, "this", "desc", "nulls_first")
    return [
        SortKey(translate(key.this), bool(key.args.get("desc")), bool(key.args.get("nulls_first")))
        for key in order.expressions
    ]


def sort(table: Table, keys: list[SortKey]) -> Table:
    """Sort a finite stream, or order an updating table."""
    if table.updating:
        own = (key.value(key.descending).alias(f"<key {place}>") for place, key in enumerate(keys))
        return table.sort(*own, descending=[key.descending for key in keys])
    descending = keys[0].descending
    values = (key.value(descending).alias(f"<key {place}>") for place, key in enumerate(keys))
    return table.sort(*values, descending=descending)


def smallest_first(keys: Sequence[SortKey]) -> Expr:
    """Return the one value, never null, that is smallest for the row that comes first."""
    return call(sql_library.PACK, *(key.place(descending=False) for key in keys))


def largest_first(keys: list[SortKey]) -> Expr:
    """Return the one value that is largest for the row that comes first."""
    if len(keys) == 1:
        return keys[0].value(descending=True)
    return call(sql_library.PACK, *(key.place(descending=True) for key in keys))
