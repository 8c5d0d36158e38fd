"""The lookup join."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any

from streamtable.codegen.scope import Layout, Scope
from streamtable.expr import tree
from streamtable.operators.base import Operator
from streamtable.operators.pairs import pair, write_join_key
from streamtable.plan import joins
from streamtable.plan.base import Node
from streamtable.plan.joins import LEFT
from streamtable.state.containers import Cache
from streamtable.state.contents import ROWS
from streamtable.types.records import Decoder
from streamtable.types.schema import types_of
from streamtable.types.zones import has_changing_zone


def _find_by_clock(mapping: Mapping[Any, Any], key: Any) -> Any:
    """Find a key with its times in the zone of a mapping's own.

    Python takes a time in a repeated hour to equal no time of another zone.
    """
    model = next(iter(mapping), None)

    def like(part: Any, theirs: Any) -> Any:
        moves = has_changing_zone(theirs) and isinstance(part, datetime) and part.tzinfo
        return part.astimezone(theirs.tzinfo) if moves else part

    if type(key) is tuple and type(model) is tuple and len(key) == len(model):
        moved = tuple(map(like, key, model))
        return mapping.get(moved) if any(map(has_changing_zone, model)) else None
    return mapping.get(like(key, model)) if has_changing_zone(model) else None


class Lookup(Operator[joins.Lookup]):
    """Finds each row's key in `reference`, which its stage replaces when it loads a table."""

    def setup(self) -> None:
        if isinstance(mapping := self.node.reference, Node):
            self.reference = self.state.declare("reference", Cache[Any]({}, ROWS))
        else:
            self.reference = Cache(mapping)

    def write_row(self, side: int, row: Scope) -> None:
        code, pairing, schema = self.code, self.node.pairing, self.node.schema
        code.prologue("reference = self.reference.data")
        mapping = self.reference.data  # one of another class may be slow to list
        known = tuple(islice(mapping, 1)) if isinstance(mapping, dict) else ()
        parts = known[0] if known and isinstance(known[0], tuple) else known
        key = write_join_key(pairing, LEFT, row, parts)
        code.add(f"found = {replace(key, code=f'reference.get({key.code})').or_none}")
        kinds = {row.column(name).type for name in pairing.on}
        if not isinstance(self.node.reference, Node) and (datetime in kinds or key.type is object):
            timed = f"type({key.code}) in {code.bind((datetime, tuple), 'types')}"
            again = f"{code.bind(_find_by_clock, 'find')}(reference, {key.code})"
            code.add(f"if {' and '.join(['found is None', *key.present, timed])}: found = {again}")
        with code.block("if found is not None"):
            code.add(f"found = {code.bind(Decoder(schema).convert, 'convert')}(found)")
            found = Layout(types_of(schema), from_source=True).unpack(code, "found")
            right = found.select({name: tree.Column(name) for name in pairing.right_names})
            self.write_result(
                replace(pair(code, pairing, row, right, row.time), mark=row.mark, id=row.id)
            )
        if pairing.pads(LEFT):
            with code.block("else"):
                self.write_result(
                    replace(pair(code, pairing, row, None, row.time), mark=row.mark, id=row.id)
                )
