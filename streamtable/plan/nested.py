"""Finds the objects in a source's JSON of which only some keys are ever read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from streamtable.expr import tree
from streamtable.expr.operations import cast_and_key
from streamtable.plan import flow, steps
from streamtable.plan.base import Node, Usage
from streamtable.types.json_quirks import is_plain_key
from streamtable.types.parts import Picks, define_parts
from streamtable.types.schema import Field

# A column and keys within it, and the type that the value there is cast to, or `object`.
# With no column, it is an open table's row itself.
Read: TypeAlias = tuple[tuple[str, ...], type]


def parts_read(
    scan: flow.Scan, readers: Mapping[Node, Sequence[Node]], usages: Mapping[Node, Usage]
) -> Picks:
    """Return a class for each object that only the first steps look into, by fixed keys."""
    if usages[scan].whole:
        return Picks()
    reads = list(_reads_of(scan, readers, usages))
    wanted: dict[str, Any] = {}
    for path, kind in reads:
        if path:
            _add(wanted, path, kind)
    if scan.schema is not None:
        wanted = {n: keys for n, keys in wanted.items() if _takes_any_object(scan.schema[n])}
    columns = {name: define_parts(keys) for name, keys in wanted.items() if isinstance(keys, dict)}
    if scan.schema is None and all(path and is_plain_key(path[0]) for path, _ in reads):
        return Picks(columns, define_parts(wanted | columns))
    return Picks(columns)


def _takes_any_object(field: Field) -> bool:
    return field.annotation in (Any, dict | None) and field.default is field.factory is None


def _reads_of(
    scan: flow.Scan, readers: Mapping[Node, Sequence[Node]], usages: Mapping[Node, Usage]
) -> Iterator[Read]:
    # Each with the table that it reads, and the columns that are no longer the source's by then.
    pending: list[tuple[Node, Node, set[str]]] = [(node, scan, set()) for node in readers[scan]]
    while pending:
        node, source, replaced = pending.pop()
        made: tree.Named = node.outputs if isinstance(node, steps.Project) else {}
        if (terms := _terms_of(node)) is None:
            needs = zip(node.inputs, node.needs(usages[node]), strict=True)
            reads, passed = [], [name for at, of in needs if at is source for name in of.names]
        else:
            reads = [read for term in terms for read in _reads_in(term)]
            passed = [*usages[node].without(made).names]
        if isinstance(node, steps.Project) and not node.keep:
            passed = []
        elif terms is not None and len(readers[node]) == 1:
            pending.append((readers[node][0], node, {*replaced, *made}))
            passed = []
        elif scan.schema is None:  # a row that is kept has all of its columns, read or not
            passed = [*usages[scan].names]
            yield (), object
        reads += (((name,), object) for name in passed)
        yield from (read for read in reads if read[0][0] not in replaced)


def _terms_of(node: Node) -> Collection[tree.Term] | None:
    """Return what a step computes, if it keeps nothing of a row."""
    match node:
        case steps.Project():
            return node.outputs.values()
        case steps.Filter():
            return [node.condition]
        case steps.EventTime(stands_alone=False):
            return [tree.Column(node.column)]
    return None


def _reads_in(term: tree.Term) -> Iterator[Read]:
    path: tuple[str, ...] = ()
    kind: type = object
    inner = term
    while (found := cast_and_key(inner)) and is_plain_key(found.key):
        if path and found.cast is not object:
            break
        kind, path, inner = kind if path else found.cast, (found.key, *path), found.container
    if isinstance(inner, tree.Column):
        yield (inner.name, *path), kind
    else:
        for arg in term.args:
            yield from _reads_in(arg)


def _add(wanted: dict[str, Any], path: tuple[str, ...], kind: type) -> None:
    """Add a read. A value that is read in two ways is left as it is."""
    first, *rest = path
    known = wanted.setdefault(first, {} if rest else kind)
    if rest and isinstance(known, dict):
        _add(known, tuple(rest), kind)
    elif rest or known is not kind:
        wanted[first] = object
