"""The node that gives SQL's OVER its order of time."""

from dataclasses import dataclass

from streamtable.expr import tree
from streamtable.plan.base import Shape, Usage, names_listed
from streamtable.plan.groups import Keyed


@dataclass(frozen=True, eq=False)
class Over(Keyed):
    """Gives rows in time order, with just these `columns`.

    Attributes:
        shared: Running values that a RANGE frame makes the same for peers, the rows of one key
            and instant. All get the last one's.
    """

    columns: tuple[str, ...]
    shared: tuple[str, ...] = ()

    def __str__(self) -> str:
        peers = f", peers share {names_listed(self.shared)}" if self.shared else ""
        return self._describe(f"over(by time{peers})")

    def derive(self) -> Shape:
        shape = self.input.shape
        return shape.results(shape.checker.types({n: tree.Column(n) for n in self.columns}))

    def needs(self, wanted: Usage) -> tuple[Usage]:
        return (Usage(frozenset(self.columns), time=True) | Usage.of(*self.keys.values()),)
