"""Runs a job's updating tables together, so that each step reaches all of them or none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from streamtable.codegen.scope import Layout
from streamtable.operators.base import Operator
from streamtable.operators.tables.base import TableOperator
from streamtable.operators.tables.changes import Changes
from streamtable.operators.tables.members import (
    BadStepError,
    Member,
    Remembering,
    Step,
    TableMember,
)
from streamtable.operators.tables.publish import Publish
from streamtable.plan.base import Node
from streamtable.plan.regions import implies_watermark, is_remembered
from streamtable.state.pauses import PAUSE_ROWS, Work
from streamtable.types.batch import Batch
from streamtable.types.errors import RowError
from streamtable.types.timestamps import END, START

_UNDOINGS_PER_PAUSE = 16


@dataclass
class Entrance:
    """A stream from another stage. Each of its rows is a step.

    Attributes:
        row_by_row: Something that it leads to needs each step by itself, not a batch as one.
    """

    node: Node
    layout: Layout
    row_by_row: bool
    readers: list[tuple[Member, int]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._implies = self.layout.timed and implies_watermark(self.node)

    def watermark_after(self, batch: Batch) -> int:
        """Return the watermark that some rows show, which the batch size does not affect."""
        if not self._implies or batch.provisional:
            return START
        time, mark = max(map(itemgetter(-2), batch.rows)), batch.rows[-1][-1]
        return int(max(time - self.node.shape.delay, mark))


class Stepper:
    """Takes batches from the entrances, and drives the members through each step in turn.

    If a row fails anywhere, all that its step did is undone. Views and other stages get what a
    step has made only when it is over.

    Attributes:
        members: Each after its inputs.
        between_steps: No step is under way at this pause.
    """

    def __init__(self) -> None:
        self.step = Step()
        self.members: list[Member] = []
        self.between_steps = True
        self._streams: list[Member] = []  # those that come before any table
        self._rest: list[Member] = []
        self._timed: list[TableMember] = []
        self._views: list[tuple[Member, Publish]] = []
        self._unstarted: list[tuple[Member, Changes]] = []
        self._opening_errors: dict[tuple[Member, int], list[RowError]] = {}

    def add(self, operator: Operator[Any], inputs: Sequence[Member | Entrance]) -> Member:
        """Take on an operator, after its inputs."""
        member: Member
        if isinstance(operator, TableOperator):
            member = TableMember(operator, self.step)
            self._timed += [member] if operator.timers.heaps else []
        else:
            member = (Remembering if is_remembered(operator.node) else Member)(operator, self.step)
        for side, source in enumerate(inputs):
            source.readers.append((member, side))
        follows = isinstance(member, TableMember) or any(source in self._rest for source in inputs)
        (self._rest if follows else self._streams).append(member)
        self.members.append(member)
        if isinstance(operator, Publish):
            self._views.append((member, operator))
        if isinstance(operator, Changes):
            self._unstarted.append((member, operator))
        return member

    def open(self) -> Work:
        """Make the rows that the tables have before any step."""
        self._ports = [port for member in self.members for port in member.operator.ports]
        self._has_time = any(port.progress for port in self._ports) or bool(self._timed)
        self._leaving = [member for member in self.members if member.leaving is not None]
        self.step.blameless, self.between_steps = True, False
        for member in self._rest:
            if isinstance(member, TableMember) and member.operator.open():
                yield from self._run(self._rest, [member])
                # An aggregate of no rows may be unfit for what follows, but rows may yet come.
                self._opening_errors[member, member.rows_out], self.step.bad = self.step.bad, []
        for _, changes in self._unstarted:
            changes.opening = False
        self._unstarted = [(member, each) for member, each in self._unstarted if each.merged.data]
        yield from self._commit()

    def process(self, entrance: Entrance, batch: Batch) -> Work:
        """Take a batch: first its rows, then the time that has passed."""
        self.step.now = max(self.step.now, batch.now)
        rows, now, provisional = batch.rows, batch.now, batch.provisional
        if len(rows) > 1 and not entrance.row_by_row:
            try:
                yield from self._take(entrance, Batch(rows, START, now, provisional=provisional))
                rows = []
            except BadStepError:
                pass  # to find the row, and keep the others
        for row in rows:
            try:
                yield from self._take(entrance, Batch([row], START, now, provisional=provisional))
            except BadStepError as failure:
                cause, place = failure.error.cause, failure.error.place
                self.step.bad.append(RowError(entrance.layout.as_dict(row), cause, place))
            yield
        self.between_steps = False
        self.step.timing = self.step.blameless = True
        for reader, side in entrance.readers:
            reader.times.append((side, replace(batch, rows=[], provisional=False)))
        yield from self._run(self.members)
        yield from self._fire(one_by_one=entrance.row_by_row)
        for (member, given), errors in self._opening_errors.items():
            if errors and member.operator.ended and member.rows_out == given:
                self.step.bad += errors
                errors.clear()
        yield from self._commit()

    def _take(self, entrance: Entrance, batch: Batch) -> Work:
        """Make one step of some rows, with the timers that they make due, or raise."""
        step, timed = self.step, self._timed
        self.between_steps = step.blameless = False
        step.timing = bool(timed or self._unstarted)
        times = [port.dump() for port in self._ports] if self._has_time else None
        counts = [(m.rows_in, m.rows_out) for m in self.members] if len(batch.rows) > 1 else None
        for reader, side in entrance.readers:
            reader.came.append((side, batch))
            if step.timing:
                reader.times.append((side, Batch([], entrance.watermark_after(batch), batch.now)))
        try:
            yield from self._run(self._streams)
            if timed and entrance.row_by_row:
                yield from self._expire_first()
            for _, changes in self._unstarted:
                changes.started = True
            yield from self._run(self._rest, [member for member, _ in self._unstarted])
            if timed:
                yield from self._fire(one_by_one=entrance.row_by_row)
        except BadStepError:
            yield from self._undo(times, counts)
            raise
        self._unstarted = []
        yield from self._commit()

    def _expire_first(self) -> Work:
        """Let the time of a row pass before the row comes, so that it never meets expired ones."""
        held = [(member, member.came) for member in self._rest if member.came]
        for member, _ in held:
            member.came = []
        self.step.blameless = True
        yield from self._run(self._rest)
        yield from self._fire(one_by_one=True)
        self.step.blameless = False
        for member, came in held:
            member.came = came

    def _fire(self, one_by_one: bool) -> Work:
        """Make a step of each instant's timers, or one of all that are due."""
        self.step.blameless = True
        while (time := min([m.operator.next_due() for m in self._timed], default=END)) < END:
            until = time if one_by_one else END
            due = [m for m in self._timed if m.operator.next_due() <= min(until, END - 1)]
            for member in due:
                member.firing = until
            yield from self._run(self._rest, due)

    def _run(self, members: Sequence[Member], also: Sequence[Member] = ()) -> Work:
        for member in members:
            if member.came or member.gone or member.times or (also and member in also):
                yield from member.run()

    def _commit(self) -> Work:
        changed = [(member, view) for member, view in self._views if view.pending]
        for member, view in changed:  # all at once, with no pause between them
            member.rows_out += view.publish()
        for _, view in changed:
            yield from view.mirror.settle()
        for member in self._leaving:
            if member.leaving:
                member.results += member.leaving
                member.leaving.clear()
        journal = self.step.journal
        while len(journal) > PAUSE_ROWS // 16:  # what it holds is freed with it
            del journal[-_UNDOINGS_PER_PAUSE:]
            yield
        journal.clear()
        self.between_steps = True

    def _undo(self, times: list[Any] | None, counts: list[tuple[int, int]] | None) -> Work:
        for member in self.members:
            member.abandon()
        for _, changes in self._unstarted:
            changes.started = False
        journal = self.step.journal
        while journal:
            undo, *args = journal.pop()
            undo(*args)
            if not len(journal) % _UNDOINGS_PER_PAUSE:
                yield
        for port, before in zip(self._ports, times or (), strict=False):
            port.load(before)
        for member, both in zip(self.members, counts or (), strict=False):
            member.rows_in, member.rows_out = both
        self.between_steps = True
