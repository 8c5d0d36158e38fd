"""A query with its input, and the running of it up to a checkpoint or on from one."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import streamtable as st
from streamtable.testing import ManualClock
from tests.stores.archives import STORE
from tests.stores.inputs import CHECKPOINT, CLOSE, EVENTS, WIDE, Right

_START = datetime(2024, 1, 1, tzinfo=UTC)


def by_event_time(table):
    return table.event_time("ts", unit="ms", delay="5ms")


def as_it_is(table):
    return table


class _Finite:
    """An inbox whose table is finite, which some queries need."""

    def __init__(self, schema):
        self.table = st.from_source(self, schema, kind="finite")
        self._feed = asyncio.Future()

    async def run(self, feed):
        self._feed.set_result(feed)
        await asyncio.Event().wait()

    async def send(self, row):
        await (await self._feed).send([row])


@dataclass(frozen=True)
class Query:
    """One case.

    Attributes:
        build: Gives a table, or a list of them, for a table of each input.
        steps: Those before the checkpoint, and those after it.
        ordered: The order of its results is defined. Where inputs merge, it is not.
        late: `build` also takes a function for `on_late`.
        bad: Bad rows go to a function, which makes the job keep whole rows.
    """

    build: Callable
    steps: tuple[list, list] = EVENTS
    schema: dict | None = None
    timing: Callable = by_event_time
    inputs: int = 1
    open: bool = False
    finite: bool = False
    ordered: bool = True
    late: bool = False
    bad: bool = False

    async def record(self, folder):
        results, _ = await self._run(self.steps[0], _START, end=False, checkpoint=folder / STORE)
        return results

    async def unbroken(self, **options):
        steps = [*self.steps[0], timedelta(), *self.steps[1]]
        results, _ = await self._run(steps, _START, **options)
        return results

    async def rest(self, **options):
        pauses = [step for step in self.steps[0] if isinstance(step, timedelta)]
        results, _ = await self._run(self.steps[1], sum(pauses, _START), **options)
        return results

    async def state_size(self, steps, **options):
        _, stats = await self._run(steps, _START, end=False, **options)
        return sum(stage.state_size for stage in stats.stages)

    def comparable(self, results):
        """Group results by their sink, as there is no order between sinks."""
        return sorted(results, key=(lambda line: line.split()[0]) if self.ordered else None)

    async def _run(self, steps, now, end=True, **options):
        results, clock = [], ManualClock(now)

        def sink(name):
            return lambda row: results.append(f"{name} {row!r}")

        schema = None if self.open else self.schema or WIDE
        inboxes = [(_Finite if self.finite else st.inbox)(schema) for _ in range(self.inputs)]
        tables = [self.timing(inbox.table) for inbox in inboxes]
        built = self.build(*tables, sink("late")) if self.late else self.build(*tables)
        outputs = built if isinstance(built, list) else [built]
        flows = [table.into(sink(number)) for number, table in enumerate(outputs)]
        if self.bad:
            options["on_error"] = lambda error: sink("bad")(error.row)
        async with st.start(*flows, clock=clock, **options) as job:
            for step in steps:
                if isinstance(step, timedelta):
                    await clock.advance(step)
                elif isinstance(step, datetime):
                    for inbox in inboxes:
                        await inbox.advance(step)
                elif step is CHECKPOINT:
                    await (job.checkpoint() if "checkpoint" in options else job.flush())
                elif step is CLOSE:
                    inboxes[0].close()
                else:
                    await inboxes[isinstance(step, Right)].send(dict(step))
            await job.flush()
            stats = job.stats()
            if end:
                await job.drain()
        return results, stats
