"""The nodes for `sort`, `limit` and `top`, which differ for a stream and an updating table."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from streamtable.expr import tree
from streamtable.plan import flow, groups, tables
from streamtable.plan.base import Node
from streamtable.plan.prepare import Prepared
from streamtable.types.errors import PlanError, brief


def in_order(table: Node, keys: tree.Named, descending: bool | Sequence[bool]) -> Node:
    """Return the nodes for `sort`."""
    each = list(descending) if isinstance(descending, Sequence) else [descending] * len(keys)
    if len(each) != len(keys) or not all(isinstance(one, bool) for one in each):
        raise PlanError("descending is True or False, or a list with one for each column.")
    prepared = Prepared(table, repeatable=True)
    ordering = tuple(zip(prepared.terms(keys).values(), each, strict=True))
    table = prepared.table
    if table.shape.updating:
        return prepared.tidy(tables.Order(table, ordering))
    # Sorting is stable, so columns that go different ways are sorted in turn, last first.
    runs = [(tuple(key for key, _ in run), way) for way, run in groupby(ordering, itemgetter(1))]
    for terms, way in reversed(runs):
        table = flow.Sort(table, terms, way)
    return prepared.tidy(table)


def limited(table: Node, rows: int) -> Node:
    """Return the node for `limit`."""
    if not table.shape.updating:
        return flow.Limit(table, rows)
    if not table.shape.ordered:
        raise PlanError(
            "The rows of an updating table have no order, so limit cannot tell which to keep. Put "
            "sort(...) before it, or write .changes() first to end after so many changes."
        )
    if isinstance(table, tables.Order):
        return tables.Ranked(table.input, {}, rows, table.ordering)
    return tables.Ranked(table, {}, rows, ())


def best(
    table: Node, rows: int, by: tree.Term, per: tree.Named, rank: str | None, descending: bool
) -> Node:
    """Return the nodes for `top`."""
    if not isinstance(descending, bool):
        raise PlanError(f"descending is True or False, not {brief(descending)}.")
    prepared = Prepared(table, repeatable=True)
    keys, term = prepared.terms(per), prepared.term(by)
    if table.shape.updating:
        return prepared.tidy(tables.Ranked(prepared.table, keys, rows, ((term, descending),), rank))
    return prepared.tidy(groups.Top(prepared.table, keys, rows, term, rank, descending))
