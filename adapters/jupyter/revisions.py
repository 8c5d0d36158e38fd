"""Finds which rows of a table are new versions of earlier ones, as `emit_every` gives them."""

import streamtable as st
from streamtable.expr import tree
from streamtable.plan import flow, groups, joins, steps
from streamtable.plan.base import Node

WINDOW = "<window>"

# Each of these gives at most one row for a row, with the same time.
_ONE_FOR_ONE = (
    steps.Project,
    steps.Filter,
    steps.Drop,
    steps.Rename,
    flow.AsyncCall,
    flow.Limit,
    joins.Lookup,
)


def with_identity(table: st.Table) -> tuple[st.Table, tuple[str, ...]]:
    """Return the table to run, and the columns that are equal in all versions of a result.

    They are `WINDOW`, which is added, and the group's keys. There are none if results are never
    revised, or if a key has not been selected.
    """
    node, after = table._node, []
    while isinstance(node, _ONE_FOR_ONE):
        after.append(node)
        node = node.inputs[0]
    if not isinstance(node, groups.TimeWindow) or not (node.emit_every or node.lateness):
        return table, ()
    names = [_output_of(key, node.results) for key in node.keys]
    for step in reversed(after):
        names = [None if name is None else _name_after(step, name) for name in names]
    keys = [name for name in names if name is not None]
    if len(keys) < len(names):
        return table, ()
    return table.with_columns(**{WINDOW: st.row_time()}), (WINDOW, *keys)


def _name_after(step: Node, name: str) -> str | None:
    match step:
        case steps.Project() if not step.keep or name in step.outputs:
            return _output_of(name, step.outputs)
        case steps.Rename():
            return step.names.get(name, name)
        case steps.Drop() if name in step.names:
            return None
    return name


def _output_of(column: str, outputs: tree.Named) -> str | None:
    return next((name for name, term in outputs.items() if term == tree.Column(column)), None)
