"""Finds queries that run, but are unlikely to mean what they say."""

from collections.abc import Sequence

from streamtable.expr import folds
from streamtable.plan import flow, groups, joins, tables
from streamtable.plan.base import Node
from streamtable.plan.properties import Replacement

# These give the same whether or not they also see the versions that a row has replaced, or are
# asked for just because they do.
_OF_THE_LOG = (folds.MIN, folds.MAX, folds.FIRST, folds.LAST, folds.FIRST_BY, folds.LAST_BY)


def misread_running_results(nodes: Sequence[Node]) -> str | None:
    """Return a warning if a step adds up, counts or sorts the results of a running aggregate."""
    for node in nodes:
        if _takes_each_row_as_new(node) and (running := _running_in(node.inputs[0])) is not None:
            return (
                f"{node.place} takes every row of {running.place} as a row of its own, but each "
                f"replaces the one before. For each group's current row, write {_as_agg(running)}. "
                "To mean them all, use with_columns in place of select."
            )
    return None


def _running_in(table: Node) -> groups.Running | None:
    """Return a running aggregate whose every result is a row of the table, if there is one."""
    pending, seen = [table], set()
    while pending:
        node = pending.pop()
        if isinstance(node, groups.Running) and not node.keep:
            return node
        keeps_all = node.shape.updating and not isinstance(node, tables.Latest | tables.Aggregate)
        if node not in seen and (keeps_all or Replacement.RUNNING in node.replaces):
            seen.add(node)
            pending += node.inputs[:1] if isinstance(node, joins.AsofJoin) else node.inputs
    return None


def _takes_each_row_as_new(node: Node) -> bool:
    if isinstance(node, groups.Aggregating):
        used = (term.fold for term in node.aggregations)
        return any(fold not in _OF_THE_LOG and not fold.running for fold in used)
    return isinstance(node, flow.Sort | tables.Ranked)


def _as_agg(node: groups.Running) -> str:
    names = [name for name in node.outputs if name not in node.keys]
    group = f"group_by({', '.join(f'{name!r}' for name in node.keys)})." if node.keys else ""
    return f"{group}agg({', '.join(f'{name}=...' for name in names)})"
