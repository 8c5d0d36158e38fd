"""Opens a job's sinks: each once, however many flows and `on_late`s write to it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from streamtable.expr.checking import Columns
from streamtable.plan.flow import Output, Scan
from streamtable.runtime.sinks import Sink, SinkContext, Write
from streamtable.runtime.stage import Shared, Stage
from streamtable.schema import Row, common_type


@asynccontextmanager
async def open_sinks(stages: Sequence[Stage], shared: Shared) -> AsyncIterator[None]:
    """Fill `shared.writers` for the length of the block."""
    scans = [node for stage in stages if isinstance(node := stage.vertex.node, Scan)]
    uses: dict[int, list[tuple[Sink, Stage, Columns]]] = defaultdict(list)
    for stage in stages:
        node = stage.vertex.node
        sink = node.sink if isinstance(node, Output) else getattr(node, "on_late", None)
        if sink is not None:
            uses[id(sink)] += [(sink, stage, source.shape.columns) for source in node.inputs]
    async with AsyncExitStack() as stack:
        for identity, users in uses.items():
            sink, stage, _ = users[0]
            context = SinkContext(
                _all_columns([columns for _, _, columns in users]),
                live=any(scan.shape.live for scan in scans),
                sources=tuple(scan.source for scan in scans),
                warn=lambda topic, text, at=identity: shared.reporter.warn((at, topic), text),  # type: ignore[misc]
                counters=stage.counters,
            )
            write = await stack.enter_async_context(sink.open(context))
            shared.writers[identity] = write if len(users) == 1 else _in_turns(write)
        yield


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
