"""Restores a job from its store, and saves it there whenever it has been brought to rest."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from itertools import zip_longest
from typing import Any, TypeVar

import msgspec

from streamtable.plan.base import Node, upstream_first
from streamtable.runtime.job_sinks import JobSinks
from streamtable.runtime.source_stage import SourceStage
from streamtable.runtime.stage import Shared, Stage
from streamtable.runtime.tasks import wait_out
from streamtable.state import format_1
from streamtable.state.codec import Codec, UnstorableError
from streamtable.state.declared import UnfitStateError
from streamtable.state.format_1 import Checkpoint, fingerprints
from streamtable.state.store import Store
from streamtable.types.errors import Error, PlanError
from streamtable.types.timestamps import END

T = TypeVar("T")


class Checkpoints:
    """One job's use of its store. All slow work is done in a thread of its own."""

    def __init__(
        self, path: str | os.PathLike[str], stages: Sequence[Stage], sinks: JobSinks, shared: Shared
    ) -> None:
        self._store, self._stages, self._shared = Store(path), stages, shared
        self._sinks = sinks
        self._thread = ThreadPoolExecutor(1, "streamtable checkpoints")
        self._sources = [stage for stage in stages if isinstance(stage, SourceStage)]
        nodes = upstream_first(stage.vertex.node for stage in stages)
        self._steps = list(zip(fingerprints(nodes), map(str, nodes), strict=True))
        layouts = (stage.vertex.output.columns for stage in stages)
        self._columns = [None if columns is None else list(columns) for columns in layouts]
        for stage in stages:
            if isinstance(stage, SourceStage):
                stage.feed.checkpointed = True
                self._columns[stage.vertex.number - 1] = None  # its rows are never stored
            elif (operator := stage.vertex.operator) is not None:
                with _storing(operator.node):  # so that users' code is refused before any row
                    Codec().dumps([sample() for sample in operator.state.samples])

    @asynccontextmanager
    async def restored(self) -> AsyncIterator[None]:
        """Hold the store for the length of the block, with the job as it was last saved."""
        try:
            if (stored := await self._in_thread(self._store.open)) is not None:
                await self._in_thread(self._restore, stored)
                await self._verify_sources()
            yield
        finally:
            try:
                await self._in_thread(self._store.close)
            finally:
                self._thread.shutdown()

    async def save(self) -> None:
        """Store the job, which must stay at rest from this call until it returns."""
        # Before any await, as the sources go on filling their feeds.
        sources = {stage: _dumps(stage.snapshot(), stage.scan.name) for stage in self._sources}
        await self._sinks.save()
        sinks = [_dumps(position, "a sink") for position in self._sinks.positions]
        await self._in_thread(self._write, sources, sinks)

    def _write(self, sources: dict[Stage, bytes], sinks: list[bytes]) -> None:
        stages = []
        for stage in self._stages:
            node, operator = stage.vertex.node, stage.vertex.operator
            with _storing(node):
                stages.append(format_1.dumps(node, operator.state) if operator else sources[stage])
        self._store.write(
            msgspec.msgpack.encode(Checkpoint(self._steps, self._columns, stages, sinks))
        )

    def _restore(self, stored: bytes) -> None:
        try:
            checkpoint = msgspec.msgpack.decode(stored, type=Checkpoint)
        except msgspec.MsgspecError as error:
            raise self._store.damaged(error) from error
        self._check_same_query(checkpoint)
        for stage, state in zip(self._stages, checkpoint.stages, strict=True):
            if isinstance(stage, SourceStage):
                stage.restore(*Codec().loads(state))
            elif stage.vertex.operator is not None:
                try:
                    format_1.loads(stage.vertex.node, stage.vertex.operator.state, state)
                except UnfitStateError as error:
                    raise self._store.damaged(f"{stage.vertex.node} {error}") from error
        self._sinks.positions = [Codec().loads(position) for position in checkpoint.sinks]

    def _check_same_query(self, checkpoint: Checkpoint) -> None:
        nothing = ("", "nothing")
        for (then, was), (now, shown) in zip_longest(
            checkpoint.steps, self._steps, fillvalue=nothing
        ):
            if then != now:
                same = f"the options of {shown} differ"
                raise self._changed(same if was == shown else f"{was} has become {shown}")
        for stage, before, after in zip(
            self._stages, checkpoint.columns, self._columns, strict=True
        ):
            if before != after:
                raise self._changed(
                    f"the columns of {stage.vertex.node} were {before} and are now {after}"
                )
        if len(checkpoint.sinks) != len(self._sinks.positions):
            raise self._changed("a sink or an on_late has been added or removed")

    def _changed(self, how: str) -> PlanError:
        return PlanError(
            f"The query has changed since the checkpoint in {self._store.path}: {how}. Nothing has "
            "been overwritten. Change it back, or pass another checkpoint= to start afresh."
        )

    async def _verify_sources(self) -> None:
        for stage in self._sources:
            if stage.watermark == END:
                stage.buffer.close()
                if stage.buffer.items:
                    raise Error(
                        f"Rows were sent to {stage.scan.name}, but {self._store.path} says that "
                        "its input has ended. End a job that is to go on later with stop, not "
                        "with close or drain. To start afresh, delete the store."
                    )
            verify = getattr(stage.scan.source, "verify", None)
            if verify is not None and stage.feed.position is not None:
                await verify(stage.feed.position)
        if all(stage.watermark == END for stage in self._sources):
            self._shared.reporter.warn(
                self,
                f"The job in {self._store.path} had already run to its end, so there is nothing to "
                "add. Delete that file to run it again.",
            )

    async def _in_thread(self, function: Callable[..., T], *args: Any) -> T:
        future = asyncio.get_running_loop().run_in_executor(self._thread, function, *args)
        await wait_out([future])
        return future.result()


@contextmanager
def _storing(node: Node) -> Iterator[None]:
    try:
        yield
    except UnstorableError as error:
        raise PlanError(
            f"A checkpoint cannot store the state of {node.place}, which holds {error}. Keep state "
            "in numbers, text, bytes, Decimals, times, tuples, lists, sets, deques and dicts. A "
            "class for process can leave attributes out with __getstate__."
        ) from None


def _dumps(position: object, owner: str) -> bytes:
    try:
        return Codec().dumps(position)
    except UnstorableError as error:
        raise Error(
            f"A checkpoint cannot store the position of {owner}, which holds {error}. Give plain "
            "data, such as numbers, text, tuples and dicts."
        ) from None
