"""Which nodes of a job must run together, step by step, for its updating tables to be right.

A step begins with one row of a source, or one result of a window. All that comes of that row must
reach the tables at once, so the streams that lead to them belong with them.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from streamtable.expr import tree
from streamtable.plan import flow, groups, joins, readers, steps, tables
from streamtable.plan.base import Node, Unary, upstream_first
from streamtable.plan.table_joins import TableLookup

# Streams whose every row comes of one input row, as soon as that does.
_STATELESS = (steps.Step, flow.Union, flow.AsyncCall, joins.Lookup)
_ROW_BY_ROW = (*_STATELESS, flow.Distinct, flow.Limit, groups.Running, groups.CountWindow)


def touches_table(node: Node) -> bool:
    """Tell whether a node reads or gives an updating table."""
    return any(each.shape.updating for each in (node, *node.inputs))


def stepped_together(nodes: Sequence[Node]) -> set[Node]:
    """Return those of a job's nodes that one stage must run. Inputs come first."""
    together: set[Node] = set()
    read_inside: Counter[Node] = Counter()
    for node in reversed(nodes):
        if touches_table(node) or (read_inside[node] and isinstance(node, _ROW_BY_ROW)):
            together.add(node)
            read_inside.update(node.inputs)
    readers = Counter(source for node in nodes for source in node.inputs)
    # Where each row is still a step by itself, what needs a stage of its own anyway may have it.
    plain = {node for node in nodes if node not in together}
    for node in nodes:
        if node not in together or not isinstance(node, Unary) or touches_table(node):
            continue
        if node.input in plain and read_inside[node.input] == 1 and not node.splits_rows:
            plain.add(node)
            if not isinstance(node, steps.Step) or readers[node] > read_inside[node]:
                together.difference_update(_line_to(node, together))
    return _with_all_between(together, nodes)


def _line_to(node: Node, among: set[Node]) -> list[Node]:
    line = []
    while node in among and not touches_table(node):
        line.append(node)
        node = node.inputs[0]
    return line


def _with_all_between(together: set[Node], nodes: Sequence[Node]) -> set[Node]:
    """Add what lies on a way out and back in, as a circle of bounded queues could deadlock."""
    after = set(together)
    for node in nodes:
        if not after.isdisjoint(node.inputs):
            after.add(node)
    return after.intersection(upstream_first(together))


def is_remembered(node: Node) -> bool:
    """Tell whether a row-wise step on a table might not give the same again when a row goes."""
    if not node.shape.updating:
        return False
    if isinstance(node, steps.FlatMap | flow.AsyncCall | joins.Lookup):
        return True
    return isinstance(node, steps.Step) and any(map(tree.calls_user_code, _terms_of(node)))


def why_row_by_row(nodes: Sequence[Node], skipping: bool) -> str | None:
    """Return why a whole batch cannot be one step of these nodes, if it cannot.

    Args:
        skipping: Bad rows are left out, so it matters that each is found.
    """
    for node in nodes:
        if isinstance(node, readers.Changes) and node.every is None:
            return "changes() shows each"
        if isinstance(node, tables.Latest) and node.reset is not None:
            return "reset= goes by steps"
        if touches_table(node) and getattr(node, "ttl", None) is not None:
            return "ttl= goes by each row's time"
        if not (touches_table(node) or isinstance(node, _STATELESS)):
            return f"{node} cannot take a batch back"
        if isinstance(node, TableLookup) and node.shares_sources:
            return "lookup reads a table that its own rows change"
        if skipping and _may_fail_on_passing_state(node):
            return f"{node} may find a bad row"
    return None


def implies_watermark(node: Node) -> bool:
    """Tell whether each row of a stream with a time moves the watermark to that, less the delay."""
    while isinstance(node, Unary) and isinstance(node, _ROW_BY_ROW):
        if isinstance(node, steps.EventTime | steps.ArrivalTime):
            return True
        node = node.inputs[0]
    return not isinstance(node, flow.Union | flow.Sort | joins.IntervalJoin)


def _may_fail_on_passing_state(node: Node) -> bool:
    """Tell whether a node is likely to raise for a state that a batch as one step would skip."""
    if not node.shape.updating:
        return False
    if is_remembered(node) or isinstance(node, steps.Explode):
        return True
    terms = list(_terms_of(node))
    if isinstance(node, Unary) and not node.input.shape.updating:  # it sees every row anyway
        outputs = node.outputs.values() if isinstance(node, tables.Aggregate) else ()
        return any(_raises(part) for term in outputs for part in _outside_aggregations(term))
    if isinstance(node, steps.Project):
        terms = [term for term in terms if term.args]
    untyped = (
        columns is None or columns.get(name) is object
        for columns in (table.shape.columns for table in node.inputs)
        for name in tree.columns_in(*terms)
    )
    return any(untyped) or any(_raises(part) for term in terms for part in term.walk())


def _raises(term: tree.Term) -> bool:
    if isinstance(term, tree.Aggregation):
        return term.fold.user_state is not None
    return isinstance(term, tree.Call) and term.function.inline is None


def _outside_aggregations(term: tree.Term) -> Iterator[tree.Term]:
    yield term
    for arg in () if isinstance(term, tree.Aggregation) else term.args:
        yield from _outside_aggregations(arg)


def _terms_of(value: object) -> Iterator[tree.Term]:
    """Yield the terms in a node's fields."""
    if isinstance(value, tree.Term):
        yield value
    elif isinstance(value, Node):
        for field in dataclasses.fields(value):
            if not isinstance(held := getattr(value, field.name), Node):
                yield from _terms_of(held)
    elif isinstance(value, joins.Pairing):
        yield from (*map(tree.Column, value.on), *value.where)
    elif isinstance(value, tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from () if isinstance(item, Node) else _terms_of(item)
