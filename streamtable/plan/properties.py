"""The terms in which a node gives its key, how its rows replace others, and its lineage."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from streamtable.expr import tree

# Columns, after `ROW_TIME` if the rows are results of windows.
Key: TypeAlias = tuple[tree.Term, ...]


class Replacement(enum.Flag):
    """The ways in which a row can be a new version of an earlier one."""

    NONE = 0
    RUNNING = enum.auto()  # a running aggregate's next value
    EARLY = enum.auto()  # follows an early result of emit_every, which `Batch.provisional` marks
    CORRECTED = enum.auto()  # a window fires again under allowed_lateness


@dataclass(frozen=True)
class Lineage:
    """How a node's columns come from those of one input.

    Attributes:
        made: Columns as terms over the input, or None for those that no term gives. After
            `group_by` they are as written, so they may aggregate, or name the group's keys.
        keeps_rest: The other columns pass unchanged.
        keeps_time: So does each row's time.
    """

    made: Mapping[str, tree.Term | None] = field(default_factory=dict)
    keeps_rest: bool = True
    keeps_time: bool = True

    def term_of(self, name: str) -> tree.Term | None:
        """Return a column of the result as a term over the input."""
        return self.made.get(name, tree.Column(name) if self.keeps_rest else None)

    def carry(self, key: Key) -> Key | None:
        """Return where the result holds the parts of a key, if it has them all."""
        found = tuple(filter(None, map(self._holder_of, key)))
        return found if len(found) == len(key) else None

    def _holder_of(self, part: tree.Term) -> tree.Term | None:
        if part == tree.ROW_TIME:
            return part if self.keeps_time else None
        if isinstance(part, tree.Column) and self.keeps_rest and part.name not in self.made:
            return part
        return next((tree.Column(name) for name, term in self.made.items() if term == part), None)
