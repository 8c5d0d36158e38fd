"""Keeps the key of a join's result, whichever of two equated columns the query selects."""

from collections.abc import Iterator

from streamtable.expr import operations, tree
from streamtable.plan import steps, table_joins
from streamtable.plan.base import Node
from streamtable.plan.joins import RIGHT

# Equal values of other types can differ, as 1.0 and 1.00 do.
_INTERCHANGEABLE = (int, str)


def keeping_key(table: Node, outputs: tree.Named) -> tree.Named:
    """Return the outputs, reading a part of the key where they have only its equal."""
    if not table.shape.updating or table.key is None:
        return outputs
    type_of, missing = table.shape.checker.type_of, set(table.key) - set(outputs.values())
    twins = {
        twin: part
        for pair in _equated(table)
        for part, twin in (pair, pair[::-1])
        if part in missing and twin not in table.key
        if type_of(part) is type_of(twin) and type_of(part) in _INTERCHANGEABLE
    }
    return {name: twins.get(term, term) for name, term in outputs.items()}


def _equated(table: Node) -> Iterator[tuple[tree.Term, ...]]:
    """Yield the pairs of terms that inner joins have made equal in every row."""
    if isinstance(table, steps.Filter):
        yield from _equated(table.input)
    elif isinstance(table, table_joins.TableJoin) and not table.pairing.pads(RIGHT):
        yield from _equated(table.left)
        for test in table.pairing.where if table.pairing.how == "inner" else ():
            if isinstance(test, tree.Call) and test.function is operations.EQUAL:
                yield test.args
