"""Fills the steps that a changed query has added or altered, from the tables before them.

A step on an updating table cannot start empty: rows would go from it that had never come.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from streamtable.operators.tables.base import TableOperator
from streamtable.operators.tables.changes import Changes
from streamtable.operators.tables.members import Member
from streamtable.plan.base import Time
from streamtable.state.pauses import Work
from streamtable.types.batch import Delta
from streamtable.types.timestamps import START


def refill(refilled: Sequence[Member], members: Sequence[Member]) -> Work:
    """Give some members, which are in order, the rows of their updating inputs.

    What a table makes of them goes no further, as each reader that needs it is refilled in its
    turn. Only `changes` gives them on, as inserts.
    """
    for member in sorted(refilled, key=lambda member: isinstance(member.operator, Changes)):
        operator = member.operator
        if isinstance(operator, Changes):
            operator.opening, operator.started = False, True
        elif isinstance(operator, TableOperator):
            operator.open()
        yield from _supply(member, members)
        with _sending(member, member.readers if isinstance(operator, Changes) else []):
            yield from member.run()


def _supply(reader: Member, members: Sequence[Member]) -> Work:
    """Put the rows of a member's updating inputs in its inbox."""
    for table in (member for member in members if member.operator.node.shape.updating):
        if not (readers := [(one, side) for one, side in table.readers if one is reader]):
            continue
        if (parts := table.given_rows()) is None:
            yield from _supply(table, members)
            with _sending(table, readers):
                yield from table.run()
            continue
        time = max(port.reached for port in table.operator.ports)
        if table.operator.node.shape.time is Time.ARRIVAL:  # that has gone on since the checkpoint
            time = max(time, reader.step.now)
        for rows in parts:
            batch = Delta(rows, START, reader.step.now, time=time)
            reader.came += [(side, batch) for _, side in readers if rows]
            yield


@contextmanager
def _sending(member: Member, readers: list[tuple[Member, int]]) -> Iterator[None]:
    usual, member.readers = member.readers, readers
    try:
        yield
    finally:
        member.readers = usual
