"""Joins that have no bound in time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from streamtable.expr import tree
from streamtable.plan.base import Node, Shape, Usage, time_of_changes, upstream_first
from streamtable.plan.joins import LEFT, RIGHT, Pairing
from streamtable.plan.properties import Key, Lineage
from streamtable.plan.tables import with_ttl


@dataclass(frozen=True, eq=False)
class Untimed(Node):
    """A join that pairs rows whatever their times."""

    left: Node
    right: Node
    pairing: Pairing
    takes_tables = True

    @property
    def inputs(self) -> tuple[Node, Node]:
        return self.left, self.right


@dataclass(frozen=True, eq=False)
class TableJoin(Untimed):
    """The current pairs of two tables or streams. A row is forgotten `ttl` after it came."""

    ttl: int | None = None
    counts_rows = True

    def __str__(self) -> str:
        return with_ttl(f"join({self.pairing}).unbounded()", self.ttl)

    @cached_property
    def key(self) -> Key | None:
        if self.pairing.how == "full":  # each side may have a padded row whose key is all null
            return None
        keys = [
            None if table.key is None or not table.shape.updating else lineage.carry(table.key)
            for table, lineage in zip(self.inputs, self.lineage(), strict=True)
        ]
        for side, other in ((LEFT, RIGHT), (RIGHT, LEFT)):
            alone = self._matches_at_most_once(other) and not self.pairing.pads(other)
            if alone and keys[side] is not None:
                return keys[side]
        left, right = keys
        return None if left is None or right is None else tuple(dict.fromkeys((*left, *right)))

    def derive(self) -> Shape:
        left, right = self.left.shape, self.right.shape
        live = left.live or right.live
        time, delay = time_of_changes([left, right]), max(left.delay, right.delay)
        return Shape(self.pairing.columns, time, delay, True, True, live, updating=True)

    def needs(self, wanted: Usage) -> tuple[Usage, ...]:
        expires = self.ttl is not None
        time = Usage(time=wanted.time or expires)
        return tuple(
            usage | time | Usage(whole=expires and table.shape.updating)  # any change renews a row
            for usage, table in zip(self.pairing.needs(wanted), self.inputs, strict=True)
        )

    def lineage(self) -> tuple[Lineage, Lineage]:
        return self.pairing.lineage(None)

    def _matches_at_most_once(self, side: int) -> bool:
        table = self.inputs[side]
        joined_on: set[tree.Term] = {terms[side] for terms in self.pairing.keys}
        return table.shape.updating and table.key is not None and joined_on.issuperset(table.key)


@dataclass(frozen=True, eq=False)
class TableLookup(Untimed):
    """Pairs each row of a stream with an updating table as it is then."""

    def __str__(self) -> str:
        return f"lookup({self.pairing})"

    @cached_property
    def shares_sources(self) -> bool:
        """Whether some rows lead to both the stream and the table."""
        return not set(upstream_first([self.left])).isdisjoint(upstream_first([self.right]))

    @property
    def loads_first(self) -> bool:
        """Whether the table is finite and apart from the stream, whose rows then await its end."""
        return not (self.right.shape.live or self.shares_sources)

    def derive(self) -> Shape:
        return replace(self.left.shape, columns=self.pairing.columns)

    def needs(self, wanted: Usage) -> tuple[Usage, Usage]:
        left, right = self.pairing.needs(wanted)
        return left | Usage(time=wanted.time), right

    def lineage(self) -> tuple[Lineage, Lineage]:
        return self.pairing.lineage("left")


def sources_that_load(nodes: Sequence[Node]) -> set[Node]:
    """Return the sources of lookups' tables that count as loaded before they end.

    Those are the live ones, and any that a lookup's stream comes from too.
    """
    lookups = [node for node in nodes if isinstance(node, TableLookup)]
    streams = set(upstream_first(node.left for node in lookups))
    tables = upstream_first(node.right for node in lookups)
    return {node for node in tables if not node.inputs and (node.shape.live or node in streams)}
