"""The `Sink` protocol, and the sink that calls a function with each row."""

import inspect
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, runtime_checkable

from streamtable.runtime.tasks import Turn
from streamtable.types.errors import PlanError, brief
from streamtable.types.schema import Row

Write: TypeAlias = Callable[[list[Row]], Awaitable[None]]
Save: TypeAlias = Callable[[], Awaitable[Any]]


@dataclass(frozen=True)
class SinkContext:
    """What a sink is told of the job that opens it.

    Attributes:
        columns: Each column's type (`object` if unknown), or None if rows may differ in columns.
        live: Some source of the job has no end, so rows should not sit in a buffer.
        sources: The job's `Source` objects.
        warn: Logs a message on a topic, as `Feed.warn` does.
        counters: Counts of the sink's own, such as dropped rows, that `job.stats()` shows.
        checkpointed: The job takes checkpoints.
        position: What the sink gave at the checkpoint that this run continues from, else None.
            To write exactly once, discard whatever was written after it.
        key: If the rows are the changes of an updating table, the columns that identify its rows.
    """

    columns: Mapping[str, type] | None
    live: bool
    sources: tuple[object, ...]
    warn: Callable[[str, str], None]
    counters: Counter[str] = field(default_factory=Counter)
    checkpointed: bool = False
    position: Any = None
    key: tuple[str, ...] | None = field(default=None, kw_only=True)
    _savers: list[Save] = field(default_factory=list)

    def on_checkpoint(self, save: Save) -> None:
        """Have `save` awaited at each checkpoint, between writes, and last before a normal close.

        It makes what has been written durable, and returns its position as plain data.
        """
        self._savers[:] = [save]


@runtime_checkable
class Sink(Protocol):
    """Where rows go: the argument of `into` or `on_late`."""

    def open(self, context: SinkContext) -> AbstractAsyncContextManager[Write]:
        """Return a context manager that gives an async function, which writes a list of rows.

        It is entered once for each job, before any source runs, and calls never overlap. It is
        left normally when the job ends or is stopped, and by the exception when the job fails
        or is cancelled.
        """


SinkLike: TypeAlias = Sink | Callable[[Row], object]


class FunctionSink:
    """Calls a plain or async function with each row."""

    def __init__(self, function: Callable[[Row], object]) -> None:
        self._function = function

    def __str__(self) -> str:
        return str(getattr(self._function, "__name__", type(self._function).__name__))

    @asynccontextmanager
    async def open(self, context: SinkContext) -> AsyncIterator[Write]:
        yield self._write

    async def _write(self, rows: list[Row]) -> None:
        function, now, turn = self._function, time.perf_counter, Turn()
        for row in rows:
            result = function(row)
            if result is not None and inspect.isawaitable(result):
                await result
            if now() > turn.ends:
                await turn.yield_if_over()


def as_sink(sink: object, what: str) -> Sink:
    """Return the sink for an argument that is a sink or a function."""
    if isinstance(sink, Sink) and not isinstance(sink, os.PathLike):
        return sink
    if not callable(sink):
        raise PlanError(
            f"{what} takes a sink, such as files.write(path), or a function of one row, "
            f"such as rows.append, not {brief(sink)}."
        )
    return FunctionSink(sink)


def sink_name(sink: object) -> str:
    """Return how a sink is shown: by its `__str__` if it has one."""
    return type(sink).__name__ if type(sink).__str__ is object.__str__ else str(sink)
