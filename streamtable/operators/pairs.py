"""What the joins share: keys, held rows, and the row that two sides make together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from streamtable.codegen.kernel import guarded, write_pass_unless
from streamtable.codegen.scope import Layout, Scope
from streamtable.expr.checking import Checker
from streamtable.expr.code import Code
from streamtable.expr.text_numbers import Use, is_number
from streamtable.expr.values import Value
from streamtable.expr.watching import write_watch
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


def write_join_key(
    pairing: Pairing, side: int, row: Scope, their_key: Sequence[object] = ()
) -> Value:
    """Write the computation of a row's join key.

    Args:
        their_key: The parts of one that the other side is known to have.
    """
    ours = [row.compiler.stored(terms[side]) for terms in pairing.keys]
    for at, terms in enumerate(pairing.keys):
        kind = Checker(pairing.sides[1 - side]).type_of(terms[1 - side])
        theirs = their_key[at : at + 1] or (["0"] if kind is str else [0] * is_number(kind))
        write_watch(row.code, Use.MATCH, f"The join on {terms[LEFT]}", [ours[at]], theirs)
    return row.key_of(ours)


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
        return write_join_key(self.pairing, side, row)

    @contextmanager
    def matching(self, left: Scope | None, right: Scope | None) -> Iterator[None]:
        """Inside a loop over candidates, open the block for a pair that meets the conditions."""
        conditions = self.pairing.conditions
        row = pair(self.code, self.pairing, left, right, "")
        shown = row.as_dict([name for name, value in row.columns.items() if value is not _NULL])
        with guarded(self.code, shown) if conditions else nullcontext():
            for condition in conditions:
                write_pass_unless(self.code, row.compiler.test(condition))
            yield

    def write_pair(self, left: Scope | None, right: Scope | None, time: str) -> None:
        """Write the emission of a pair, or of one side padded with nulls."""
        self.write_result(pair(self.code, self.pairing, left, right, time))

    def padded_sides(self) -> list[int]:
        """Return the sides whose rows are kept when nothing matches them."""
        return [side for side in (LEFT, RIGHT) if self.pairing.pads(side)]
