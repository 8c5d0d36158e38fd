"""What the joins share: keys, held rows, and the row that two sides make together."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from streamtable.codegen.kernel import guarded
from streamtable.codegen.scope import Layout, Scope
from streamtable.expr.code import Code
from streamtable.expr.compiler import Value
from streamtable.operators.base import Operator
from streamtable.plan.joins import LEFT, RIGHT, Join, Pairing

JoinT = TypeVar("JoinT", bound=Join)

_NULL = Value("None", type(None))


def pair(code: Code, pairing: Pairing, left: Scope | None, right: Scope | None, time: str) -> Scope:
    """Return the row that two sides make. A missing side's columns are null."""
    columns = dict.fromkeys(pairing.columns, _NULL)
    if right is not None:
        columns |= {pairing.right_names.get(name, name): v for name, v in right.columns.items()}
    if left is not None:
        columns |= left.columns
    return Scope(code, columns, time=time)


def in_order(
    side: int, ours: Scope | None, theirs: Scope | None
) -> tuple[Scope | None, Scope | None]:
    """Return this side's row and the other's as left and right."""
    return (ours, theirs) if side == LEFT else (theirs, ours)


class Joiner(Operator[JoinT]):
    """An operator that joins two streams.

    Attributes:
        held: The layout in which each side's rows are buffered.
    """

    ADVICE = (
        "Rows wait for the watermarks of both inputs: see in job.stats() whether one is stuck, "
        "and give it idle=, or shorten the delay or the join's span."
    )

    def setup(self) -> None:
        self.pairing = self.node.pairing
        self.held = [port.held for port in self.ports]
        if not (self.pairing.pads(RIGHT) or getattr(self.node, "as_pairs", False)):
            # A pair has the left row's copy of the key.
            columns = (self.held[RIGHT].columns or {}).items()
            self.held[RIGHT] = Layout({n: kind for n, kind in columns if n not in self.pairing.on})

    def write_key(self, side: int, row: Scope) -> Value:
        """Write the computation of the row's join key."""
        return row.key(terms[side] for terms in self.pairing.keys)

    @contextmanager
    def matching(self, left: Scope | None, right: Scope | None) -> Iterator[None]:
        """Inside a loop over candidates, open the block for a pair that meets the conditions."""
        conditions = self.pairing.conditions
        row = pair(self.code, self.pairing, left, right, "")
        shown = row.as_dict([name for name, value in row.columns.items() if value is not _NULL])
        with guarded(self.code, shown) if conditions else nullcontext():
            for condition in conditions:
                self.code.add(f"if not ({row.compiler.test(condition)}): continue")
            yield

    def write_pair(self, left: Scope | None, right: Scope | None, time: str) -> None:
        """Write the emission of a pair, or of one side padded with nulls."""
        self.write_result(pair(self.code, self.pairing, left, right, time))

    def padded_sides(self) -> list[int]:
        """Return the sides whose rows are kept when nothing matches them."""
        return [side for side in (LEFT, RIGHT) if self.pairing.pads(side)]
