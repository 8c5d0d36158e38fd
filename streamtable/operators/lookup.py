"""The lookup join."""

from dataclasses import replace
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
