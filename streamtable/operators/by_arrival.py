"""What running values and count windows share: a group's values, which only `ttl` frees."""

from dataclasses import dataclass
from typing import TypeVar

from streamtable.codegen.scope import Scope
from streamtable.expr.code import tuple_of
from streamtable.operators.aggregator import Aggregator
from streamtable.plan.groups import CountWindow, Running
from streamtable.state.slider import Accumulator

NodeT = TypeVar("NodeT", bound=Running | CountWindow)

_FEW_GROUPS = 20_000


@dataclass(frozen=True)
class Entry:
    """The variables with the table of groups, a row's key, and what was stored under that."""

    groups: str
    key: str
    stored: str


class ByArrival(Aggregator[NodeT]):
    """An aggregator that goes by the order of arrival."""

    ADVICE = "Each key is kept for ever: pass ttl= to group_by, or use a time window."

    def setup(self) -> None:
        super().setup()
        self.ttl = self.state.ttl(self.node.ttl)
        self.groups = self.state.table("groups", self.totals.content, self.ttl)

    def write_find(self, row: Scope, unseen: Accumulator) -> tuple[Entry, str]:
        """Write the finding of the row's group. Return that, and code that loads its values."""
        code, key = self.code, self.write_key(row)
        entry = Entry(code.hoist("self.groups.data", "groups"), key, code.variable("stored"))
        if self.ttl.span is not None:  # the row's own time or watermark may be past the timer
            expires, now = code.hoist("self.ttl.data", "expires"), _now(row)
            code.add(f"if {expires}.get({key}, {now}) < {now}: self.ttl.forget({key})")
        return entry, f"{entry.stored} = {entry.groups}.get({key}, {code.bind(unseen, 'empty')})"

    def write_renew(self, entry: Entry, row: Scope) -> None:
        """Write the extending of the group's life, once the row can no longer fail."""
        if self.ttl.span is not None:
            span = self.code.bind(self.ttl.span, "ttl")
            self.code.add(f"self.ttl.keep_until({entry.key}, {_now(row)} + {span})")

    def write_store(self, entry: Entry, values: list[str]) -> None:
        """Write the storing of a group's new values.

        Changing a list saves looking the key up again. But the garbage collector must visit every
        list, so only the first groups get one, and the others have tuples.
        """
        code, place = self.code, f"{entry.groups}[{entry.key}]"
        with code.block(f"if type({entry.stored}) is list"):
            code.add("; ".join(f"{entry.stored}[{at}] = {v}" for at, v in enumerate(values)))
        code.add(f"elif len({entry.groups}) < {_FEW_GROUPS}: {place} = [{', '.join(values)}]")
        code.add(f"else: {place} = {tuple_of(values)}")


def _now(row: Scope) -> str:
    return f"max({row.time}, {row.mark_or_start})"
