"""The one stage that runs all of a job's updating tables."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamtable.operators.lookup import Lookup
from streamtable.operators.tables.lookup import TableLookup
from streamtable.operators.tables.members import Member, Request
from streamtable.operators.tables.stepper import Entrance, Stepper
from streamtable.plan.regions import why_row_by_row
from streamtable.runtime.awaiting import ReferenceLoader, call
from streamtable.runtime.graph import Vertex, reached_from
from streamtable.runtime.operator_stage import OperatorStage
from streamtable.runtime.options import Options
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Phase, Queue, Shared, Stage
from streamtable.runtime.tasks import cancel_and_wait
from streamtable.state.pauses import Work
from streamtable.types.batch import Batch
from streamtable.types.timestamps import END

# A step costs by the keys that it changes, so rows that are all at hand are taken in long ones.
_ROWS_OF_A_WIDE_STEP = 8192


class MemberStage(OperatorStage):
    """One operator of a `TableStage`. It has its own counts and readers, but no task."""

    member: Member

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
            if may_end or batch.watermark < END:
                self._watermark = max(self._watermark, batch.watermark)
            batch.watermark = self._watermark
            await self.send(batch)
            await self.turn.yield_if_over()
        if self.operator.ended and may_end and self._watermark < END:
            self._watermark = END
            await self.send(Batch([], END, now))
        self.rows_out = member.rows_out
        self._timekeeper.after_batch(now)
        self.blocked_by = "its table to load" * self.holds_rows_for_loading
        await self._report_bad_rows_and_notices()


class TableStage(Stage):
    """Moves batches from queues to a `Stepper`, and from its members on to other stages."""

    def __init__(
        self, members: Sequence[MemberStage], stages: Sequence[Stage], shared: Shared
    ) -> None:
        super().__init__(members[0].vertex, shared)
        self._members, self._stepper = members, Stepper()
        self._entrances: list[Entrance] = []
        self._last_side = 0
        vertices = [stage.vertex for stage in members]
        sources: dict[Vertex, Member | Entrance] = {}
        self._reached: list[list[MemberStage]] = []
        for stage in members:
            stage.bell, stage.turn = self.bell, self.turn
            for before in stage.vertex.inputs:
                if before not in sources:
                    reached = reached_from(before, vertices)
                    sources[before] = self._enter(stages[before.number - 1], reached)
                    self._reached.append([each for each in members if each.vertex in reached])
            inputs = [sources[before] for before in stage.vertex.inputs]
            stage.member = sources[stage.vertex] = self._stepper.add(stage.operator, inputs)
            stage.member.leaving = [] if stage.outputs else None
        self._loaders = [
            ReferenceLoader(stage.operator, shared, self.bell)
            for stage in members
            if isinstance(stage.operator, Lookup)
        ]

    @property
    def at_rest(self) -> bool:
        return super().at_rest and not any(loader.busy for loader in self._loaders)

    async def work(self) -> None:
        try:
            for loader in self._loaders:
                await loader.load()
            await self._drive(self._stepper.open())
            while self._let_go_of_what_is_done():
                if (received := self._receive()) is not None:
                    await self._process(*received)
                elif any(queue.open for queue in self.inputs):
                    await self.sleep()
                else:
                    return
        finally:
            for loader in self._loaders:
                await loader.cancel()

    async def fail(self, error: BaseException) -> None:
        self.failed = True
        for queue in self.inputs:
            queue.stop_reading()
        for stage in self._members:
            await stage.fail(error)

    def close(self) -> None:
        for stage in self._members:
            stage.close()
        super().close()

    def _enter(self, writer: Stage, reached: list[Vertex]) -> Entrance:
        queue = Queue(writer, self, self.shared.options.queue_size)
        writer.outputs.append(queue)
        self.inputs.append(queue)
        nodes = [node for vertex in reached for node in vertex.nodes]
        row_by_row = why_row_by_row(nodes, self.shared.reporter.skips) is not None
        alone = len(writer.outputs) == 1 and writer.batch_size == Options.batch_size
        if isinstance(writer, SourceStage) and writer.vertex.finite and alone and not row_by_row:
            writer.widen_batches(_ROWS_OF_A_WIDE_STEP)
        self._entrances.append(Entrance(writer.vertex.node, writer.vertex.output, row_by_row))
        return self._entrances[-1]

    def _let_go_of_what_is_done(self) -> bool:
        """Close what has ended or is read by nothing, and tell whether anything is left."""
        going: set[Member] = set()
        for stage in reversed(self._members):
            read = any(queue.wanted for queue in stage.outputs) or any(
                reader in going for reader, _ in stage.member.readers
            )
            if read and not stage.operator.ended:
                going.add(stage.member)
            elif not stage.done:
                stage.close()
        for queue, entrance in zip(self.inputs, self._entrances, strict=True):
            if queue.wanted and not any(reader in going for reader, _ in entrance.readers):
                queue.stop_reading()
        return bool(going)

    def _receive(self) -> tuple[int, Batch] | None:
        """Take a batch from the inputs in turns."""
        for turn in range(len(self.inputs)):
            side = (self._last_side + 1 + turn) % len(self.inputs)
            queue = self.inputs[side]
            if queue.open and not self._is_paused(side) and (batch := queue.take()) is not None:
                self._last_side = side
                return side, batch
        return None

    def _is_paused(self, side: int) -> bool:
        """Tell whether an input's rows would only pile up in a lookup whose table is loading."""
        if len(self.inputs) == 1 or self.shared.phase is not Phase.RUNNING:
            return False
        if not self.inputs[side].writer.vertex.exclusive:
            return False
        reached = self._reached[side]
        return any(
            stage.holds_rows_for_loading
            and not any(each.vertex is stage.vertex.inputs[1] for each in reached)
            and any(queue.open for queue in self.inputs if queue is not self.inputs[side])
            for stage in reached
        )

    async def _process(self, side: int, batch: Batch) -> None:
        if batch.error is not None:
            raise batch.error
        for loader in self._loaders:
            loader.refresh_if_due()
        await self._drive(self._stepper.process(self._entrances[side], batch))
        if batch.watermark == END:
            self.inputs[side].stop_reading()

    async def _drive(self, work: Work) -> None:
        stepper, step, turn = self._stepper, self._stepper.step, self.turn
        for _ in work:
            if step.request is not None:
                request, step.request = step.request, None
                await self._answer(request)
            elif stepper.between_steps and (step.bad or time.perf_counter() > turn.ends):
                await self._pass_on()
            elif time.perf_counter() > turn.ends:
                await turn.yield_if_over()
        await self._pass_on()

    async def _pass_on(self) -> None:
        step = self._stepper.step
        if step.bad:  # after the rows before them, but before an end would hide them
            await self._deliver(may_end=False)
            errors, step.bad = step.bad, []
            for error in errors:
                await self.shared.reporter.bad_row(error, error.place)
        await self._deliver(may_end=True)
        await self.turn.yield_if_over()

    async def _deliver(self, may_end: bool) -> None:
        for stage in self._members:
            if not stage.done:
                await stage.pass_on(self._stepper.step.now, may_end)

    async def _answer(self, request: Request) -> None:
        assert request.function.concurrency is not None
        request.answers = [(None, None)] * len(request.calls)
        waiting = enumerate(request.calls)

        async def make_calls() -> None:
            for at, args in waiting:
                try:
                    request.answers[at] = await call(request.function, args), None
                except (Exception, asyncio.CancelledError) as cause:
                    if (task := asyncio.current_task()) and task.cancelling():
                        raise
                    request.answers[at] = None, cause

        count = min(len(request.calls), request.function.concurrency.calls)
        callers: list[asyncio.Task[Any]] = [asyncio.create_task(make_calls()) for _ in range(count)]
        try:
            await asyncio.gather(*callers)
        finally:
            await cancel_and_wait(callers)


def _merged(batches: deque[Batch], size: int) -> Iterator[Batch]:
    """Take out batches, joining those of small steps. Early results stay apart from others."""
    while batches:
        joined = batches.popleft()
        joined = replace(joined, rows=joined.rows.copy())
        while batches and not (batches[0].rows and len(joined.rows) >= size):
            if batches[0].rows and batches[0].provisional != joined.provisional:
                break
            batch = batches.popleft()
            joined.rows += batch.rows
            if not batch.rows:
                joined.watermark, joined.idle = max(joined.watermark, batch.watermark), batch.idle
                joined.now, joined.loaded = batch.now, batch.loaded
                joined.quiet += batch.quiet
        yield joined
