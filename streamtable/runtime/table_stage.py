"""The one stage that runs all of a job's updating tables."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass

from streamtable.codegen.progress import Port
from streamtable.operators.lookup import Lookup
from streamtable.operators.tables.entrances import Entrance
from streamtable.operators.tables.members import Member
from streamtable.operators.tables.stepper import Stepper
from streamtable.plan.joins import RIGHT
from streamtable.plan.table_joins import TableLookup
from streamtable.runtime.awaiting import ReferenceLoader, call_all
from streamtable.runtime.graph import Vertex, reached_from, why_each_row
from streamtable.runtime.member_stage import MemberStage, any_held_up
from streamtable.runtime.options import Options
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Queue, Shared, Stage
from streamtable.state.pauses import Work
from streamtable.types.batch import Batch
from streamtable.types.timestamps import END, START

# A step costs by the keys that it changes, so rows that are all at hand are taken in long ones.
# That lasts until a step changes as many rows as it took: then it only overflows the cache.
_ROWS_OF_A_WIDE_STEP = 16_384
_TURNS_OF_A_LONG_STEP = 10


@dataclass
class _Input:
    """What the stage knows of one of its queues.

    Attributes:
        readers: The members that read it, each with which of their inputs it is.
        ports: Those that no other queue leads to, and whose watermarks say how far it has come.
        lookups: Those that its rows get to, unless it also feeds some lookup's table.
    """

    entrance: Entrance
    readers: list[tuple[MemberStage, int]]
    ports: list[Port]
    lookups: list[MemberStage]


class TableStage(Stage):
    """Moves batches from queues to a `Stepper`, and from its members on to other stages."""

    def __init__(self, stages: Sequence[Stage], shared: Shared) -> None:
        self._members = members = [stage for stage in stages if isinstance(stage, MemberStage)]
        super().__init__(members[0].vertex, shared)
        self._stepper, self._vertices = Stepper(), [stage.vertex for stage in members]
        self._sources: dict[Vertex, Member | Entrance] = {}
        readers: dict[Vertex, list[tuple[MemberStage, int]]] = {}
        for stage in members:
            vertex, readers[stage.vertex] = stage.vertex, stage.followers
            for side, before in enumerate(vertex.inputs):
                readers.setdefault(before, []).append((stage, side))
                if before not in self._sources:
                    self._sources[before] = self._entrance_at(before)
            exit = self._entrance_at(vertex) if vertex.deferred else None
            inputs = [self._sources[before] for before in vertex.inputs]
            stage.member = self._stepper.add(stage.operator, inputs, exit)
            stage.member.leaving = [] if stage.outputs else None
            stage.bell, stage.turn, stage.runner = self.bell, self.turn, self
            self._sources[vertex] = exit or stage.member
        outside = [vertex for vertex in readers if not vertex.stepped]
        self._inputs = [self._connect(stages[v.number - 1], readers[v], outside) for v in outside]
        self._loaders = [
            ReferenceLoader(stage.operator, shared, self.bell)
            for stage in members
            if isinstance(stage.operator, Lookup)
        ]

    @property
    def at_rest(self) -> bool:
        return super().at_rest and not any(loader.busy for loader in self._loaders)

    def waits_on(self, queue: Queue) -> bool:
        return any_held_up(self._inputs[self.inputs.index(queue)].readers)

    async def work(self) -> None:
        try:
            for loader in self._loaders:
                await loader.load()
            refilled = [s.member for s in self._members if s.vertex in self.shared.refilled]
            if refilled:
                self._stepper.step.now = self.shared.options.clock._instant()
            await self._drive(self._stepper.open(refilled))
            while self._let_go_of_what_is_done():
                if (received := self._receive()) is not None:
                    await self._process(*received)
                elif any(queue.open for queue in self.inputs):
                    await self.sleep()
                else:
                    await self._drive(self._stepper.stop())
                    return
        finally:
            for loader in self._loaders:
                await loader.cancel()

    async def fail(self, error: BaseException) -> None:
        self.failed = True
        for queue in self.inputs:
            queue.stop_reading()
        for stage in self._members:
            if not stage.done:
                await stage.fail(error)

    def close(self) -> None:
        for stage in self._members:
            stage.close()
        super().close()

    def _entrance_at(self, vertex: Vertex) -> Entrance:
        reached = reached_from(vertex, self._vertices)
        reason = why_each_row(reached, self.shared.reporter.skips)
        dated = any(each.usage.time for each in reached)
        return Entrance(vertex.node, vertex.output, row_by_row=reason is not None, dated=dated)

    def _connect(
        self, writer: Stage, readers: list[tuple[MemberStage, int]], outside: list[Vertex]
    ) -> _Input:
        queue, entrance = (
            Queue(writer, self, self.shared.options.queue_size),
            self._sources[writer.vertex],
        )
        assert isinstance(entrance, Entrance)
        writer.outputs.append(queue)
        self.inputs.append(queue)
        alone = len(writer.outputs) == 1 and writer.batch_size == Options.batch_size
        if (
            isinstance(writer, SourceStage)
            and writer.vertex.finite
            and alone
            and not entrance.row_by_row
        ):
            writer.resize_batches(_ROWS_OF_A_WIDE_STEP)
        reached = {writer.vertex, *reached_from(writer.vertex, self._vertices)}
        others = (
            v for o in outside if o is not writer.vertex for v in reached_from(o, self._vertices)
        )
        own = reached.difference(others)
        ports = [
            port
            for stage in self._members
            for port, before in zip(stage.operator.ports, stage.vertex.inputs, strict=True)
            if before in own
        ]
        lookups = [
            stage
            for stage in self._members
            if isinstance(stage.vertex.node, TableLookup) and stage.vertex in reached
        ]
        feeds_table = any(stage.vertex.inputs[RIGHT] in reached for stage in lookups)
        return _Input(entrance, readers, ports, [] if feeds_table else lookups)

    def _let_go_of_what_is_done(self) -> bool:
        """Close what has ended or is read by nothing, and tell whether anything is left."""
        for stage in reversed(self._members):
            read = any(queue.wanted for queue in stage.outputs) or any(
                not follower.done for follower, _ in stage.followers
            )
            if not stage.done and (stage.operator.ended or not read):
                stage.close()
        going = [stage.member for stage in self._members if not stage.done]
        if len(going) < len(self._stepper.members):
            self._stepper.keep_only(going)
            for source in self._sources.values():
                source.readers = [reader for reader in source.readers if reader[0] in going]
            for queue, known in zip(self.inputs, self._inputs, strict=True):
                if queue.wanted and not known.entrance.readers:
                    queue.stop_reading()
        return bool(going)

    def _receive(self) -> tuple[int, Batch] | None:
        """Take the batch that has waited longest, of the inputs that may be read."""
        while waiting := [side for side in self._readable() if self.inputs[side].tickets]:
            side = min(waiting, key=lambda side: self.inputs[side].tickets[0])
            if (batch := self.inputs[side].take()) is not None:
                return side, batch
        return None

    def _readable(self) -> list[int]:
        sides = [side for side, queue in enumerate(self.inputs) if queue.open]
        if len(sides) < 2:
            return self.pausing(sides, [])
        piling = [side for side in sides if self._would_pile_up(side)]
        going = self.pausing(sides, piling if len(piling) < len(sides) else [])
        return self.not_ahead(going, self._position)

    def _position(self, side: int) -> int:
        return max([port.watermark for port in self._inputs[side].ports], default=START)

    def _would_pile_up(self, side: int) -> bool:
        """Tell whether an input may pause, as its rows would wait for a lookup's table to load."""
        harmless = self.inputs[side].writer.vertex.exclusive
        return any(
            stage.holds_rows_for_loading and (harmless or stage.vertex.inputs[RIGHT].finite)
            for stage in self._inputs[side].lookups
        )

    async def _process(self, side: int, batch: Batch) -> None:
        if batch.error is not None:
            raise batch.error
        for loader in self._loaders:
            loader.refresh_if_due()
        tables = [stage.member for stage in self._members if stage.vertex.node.shape.updating]
        given, writer = [table.rows_out for table in tables], self.inputs[side].writer
        await self._drive(self._stepper.process(self._inputs[side].entrance, batch))
        if len(batch.rows) > 4 * self.batch_size and isinstance(writer, SourceStage):
            changes = (table.rows_out - before for table, before in zip(tables, given, strict=True))
            if max(changes) >= len(batch.rows):
                writer.resize_batches(self.batch_size)
        if batch.watermark == END:
            self.inputs[side].stop_reading()

    async def _drive(self, work: Work) -> None:
        stepper, step, turn = self._stepper, self._stepper.step, self.turn
        turns = 0  # that this step has taken
        for _ in work:
            if stepper.between_steps:
                turns = 0
            elif turns > _TURNS_OF_A_LONG_STEP:
                _sweep_young_objects()
            if (request := step.request) is not None:
                stage = next(s for s in self._members if s.member is request.member)
                request.answers = await call_all(request.function, request.calls, stage)
                step.request = None
            elif stepper.between_steps and (step.bad or time.perf_counter() > turn.ends):
                await self._pass_on()
            elif time.perf_counter() > turn.ends:
                turns += 1
                await turn.yield_if_over()
        await self._pass_on()

    async def _pass_on(self) -> None:
        bad = self._stepper.step.bad
        if bad:  # after the rows before them, but before an end would hide them
            await self._deliver(may_end=False)
            errors = bad.copy()
            bad.clear()
            for error in errors:
                await self.shared.reporter.bad_row(error, error.place)
        await self._deliver(may_end=True)
        await self.turn.yield_if_over()

    async def _deliver(self, may_end: bool) -> None:
        for stage in self._members:
            if not stage.done:
                await stage.pass_on(self._stepper.step.now, may_end)


def _sweep_young_objects() -> None:
    """Have the collector look at a long step's new rows while they are few, unless it is off.

    It starts only when objects become more, so it would leave rows that replace others to one
    long pass. It needs two looks to stop tracking a nested tuple, and those that it still tracks
    bring on passes over everything. So does all else that is alive at a second look, so that one
    is taken only before the collector would take it by itself.
    """
    if gc.isenabled() and gc.get_threshold()[0]:
        gc.collect(0)
        if gc.get_count()[1] >= gc.get_threshold()[1] // 2:
            gc.collect(1)
