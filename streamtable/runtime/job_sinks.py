"""A job's sinks: each is opened once, however many flows and `on_late`s write to it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from streamtable.expr.checking import Columns
from streamtable.plan.base import Node
from streamtable.plan.flow import Output, Scan
from streamtable.plan.readers import Changes, Publish, key_columns
from streamtable.runtime.sinks import Save, Sink, SinkContext, Write
from streamtable.runtime.stage import Shared, Stage
from streamtable.types.schema import Row, common_type


class JobSinks:
    """The sinks of a job's stages.

    Attributes:
        uses: For each sink, the first stage that writes to it, and the columns of all that do.
        positions: Where each sink was at the last checkpoint.
    """

    def __init__(self, stages: Sequence[Stage], shared: Shared) -> None:
        self._shared = shared
        self._scans = [node for stage in stages if isinstance(node := stage.vertex.node, Scan)]
        uses: dict[int, tuple[Sink, Stage, list[Columns]]] = {}
        for stage in stages:
            node = stage.vertex.node
            sink = node.sink if isinstance(node, Output) else getattr(node, "on_late", None)
            if sink is not None:
                _, _, tables = uses.setdefault(id(sink), (sink, stage, []))
                tables += [table.shape.columns for table in node.inputs]
        self.uses = list(uses.values())
        self._savers: list[list[Save]] = []
        self.positions: list[Any] = [None] * len(uses)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Fill the job's `writers` for the length of the block."""
        async with AsyncExitStack() as stack:
            for (sink, stage, tables), position in zip(self.uses, self.positions, strict=True):
                self._savers.append([])
                context = SinkContext(
                    _all_columns(tables),
                    live=any(scan.shape.live for scan in self._scans),
                    sources=tuple(scan.source for scan in self._scans),
                    warn=partial(self._warn, stage),
                    counters=stage.counters,
                    checkpointed=self._shared.options.checkpoint is not None,
                    position=position,
                    key=_key_of(stage.vertex.node) if len(tables) == 1 else None,
                    _savers=self._savers[-1],
                )
                write = await stack.enter_async_context(sink.open(context))
                self._shared.writers[id(sink)] = write if len(tables) == 1 else _in_turns(write)
            yield

    async def save(self) -> None:
        """Have each sink make its writes durable, and note its position."""
        self.positions = [await savers[0]() if savers else None for savers in self._savers]

    def _warn(self, stage: Stage, topic: str, message: str) -> None:
        self._shared.reporter.warn((stage, topic), message)


def _key_of(node: Node) -> tuple[str, ...] | None:
    reader = node.inputs[0]
    of_table = isinstance(node, Output) and isinstance(reader, Changes | Publish)
    return key_columns(reader.inputs[0]) if of_table else None


def _all_columns(tables: list[Columns]) -> Columns:
    closed = [columns for columns in tables if columns is not None]
    if len(closed) < len(tables):
        return None
    names = dict.fromkeys(name for columns in closed for name in columns)
    return {name: common_type(c[name] for c in closed if name in c) for name in names}


def _in_turns(write: Write) -> Write:
    lock = asyncio.Lock()

    async def write_alone(rows: list[Row]) -> None:
        async with lock:
            await write(rows)

    return write_alone
