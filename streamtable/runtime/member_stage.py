"""One operator of the stage that runs updating tables, as the rest of the job sees it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from streamtable.operators.tables.lookup import TableLookup
from streamtable.operators.tables.members import Member
from streamtable.runtime.graph import Vertex
from streamtable.runtime.operator_stage import OperatorStage
from streamtable.runtime.stage import Shared
from streamtable.types.batch import Batch
from streamtable.types.timestamps import END


class MemberStage(OperatorStage):
    """One operator of a `TableStage`. It has its own counts and readers, but no task.

    Attributes:
        followers: The members that read it, each with which of their inputs it is.
    """

    member: Member

    def __init__(self, vertex: Vertex, shared: Shared) -> None:
        super().__init__(vertex, shared)
        self.followers: list[tuple[MemberStage, int]] = []
        self._end_is_due = False

    @property
    def holds_rows_for_loading(self) -> bool:
        """Whether it is a lookup whose rows wait for its table's initial contents."""
        return isinstance(self.operator, TableLookup) and bool(self.operator.waiting.data)

    async def pass_on(self, now: int, may_end: bool) -> None:
        """Deliver what the steps so far have given, and if `may_end` the end that follows."""
        member = self.member
        self._rows_to_next_weighing -= member.rows_in - self.rows_in
        self.rows_in = member.rows_in
        await self._report_state_and_late_rows()
        for batch in _merged(member.results, self.batch_size):
            self._end_is_due |= batch.watermark == END
            if may_end or batch.watermark < END:
                self._watermark = max(self._watermark, batch.watermark)
            batch.watermark = self._watermark
            await self.send(batch)
            await self.turn.yield_if_over()
        if self._end_is_due and may_end and self._watermark < END:
            self._watermark = END
            await self.send(Batch([], END, now))
        self.rows_out = member.rows_out
        self._timekeeper.after_batch(now)
        self.blocked_by = "its table to load" * self.holds_rows_for_loading
        await self._report_bad_rows_and_notices()

    def _holds_up_readers(self) -> bool:
        return super()._holds_up_readers() or any_held_up(self.followers)


def any_held_up(readers: list[tuple[MemberStage, int]]) -> bool:
    """Tell whether results wait for the watermark of any of these members' inputs."""
    return any(stage.holds_up(stage.operator.ports[side]) for stage, side in readers)


def _merged(batches: deque[Batch], size: int) -> Iterator[Batch]:
    """Take out batches, joining those of small steps. Early results and partitions stay apart."""
    while batches:
        joined = batches.popleft()
        joined = replace(joined, rows=joined.rows.copy())
        while batches and not (batches[0].rows and len(joined.rows) >= size):
            if batches[0].rows and batches[0].provisional != joined.provisional:
                break
            if batches[0].partitions != joined.partitions:
                break
            batch = batches.popleft()
            joined.rows += batch.rows
            if not batch.rows:
                joined.watermark, joined.idle = max(joined.watermark, batch.watermark), batch.idle
                joined.now, joined.loaded = batch.now, batch.loaded
                joined.quiet += batch.quiet
        yield joined
