"""Sources, clocks and jobs for the tests of live streams."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import streamtable as st
from streamtable import col
from streamtable.testing import ManualClock
from tests.support import KVT

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


def after(seconds):
    return NOON + timedelta(seconds=seconds)


def row(seconds, v=1, k="a"):
    """Make a `KVT` row that is dated this long after noon."""
    return {"k": k, "v": v, "ts": round(after(seconds).timestamp() * 1000)}


def totals(table, size="10s", **options):
    """Sum v in windows, each named by the seconds from noon to its start."""
    start = st.udf(lambda moment: (moment - NOON).total_seconds())(st.window_start())
    return table.time_window(size, **options).select(start=start, total=col("v").sum())


class Running:
    """A background job by a manual clock that starts at noon, for `async with`."""

    def __init__(self, table, clock=None, **options):
        self.clock = clock or ManualClock(NOON)
        self._rows = []
        self.job = st.start(table.into(self._rows.append), clock=self.clock, **options)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *details):
        await self.job.__aexit__(*details)

    async def results(self, advance=None):
        """Flush or move the clock, and return the results since the last call, as tuples."""
        await (self.job.flush() if advance is None else self.clock.advance(advance))
        taken = [tuple(result.values()) for result in self._rows]
        self._rows.clear()
        return taken


class FreeClock(ManualClock):
    """A clock that can also move as the real one does: without waiting for a busy job."""

    def __init__(self):
        super().__init__(NOON)
        self.alarms = []

    async def run_on(self, seconds):
        """Let time pass a second at a time, and ring the alarms that fall due."""
        for _ in range(seconds):
            await turns()
            self._now += 10**9
            for alarm in [alarm for alarm in self.alarms if alarm[0] <= self._now]:
                self.alarms.remove(alarm)
                _, callback, handle = alarm
                if not handle.cancelled():
                    callback.__self__.tick()
        await turns()

    def _call_later(self, delay, callback):
        handle = asyncio.Handle(callback, (), asyncio.get_running_loop())
        self.alarms.append((self._now + delay, callback, handle))
        return handle


async def turns(count=100):
    """Let every other task do whatever it can do without waiting."""
    for _ in range(count):
        await asyncio.sleep(0)


class Remote:
    """A network source whose feed the test works by hand."""

    def __init__(self):
        self.table = st.from_source(self, KVT, kind="network")
        self._attached = asyncio.Event()

    async def run(self, feed):
        self._feed = feed
        self._attached.set()
        await asyncio.Event().wait()

    async def feed(self):
        await self._attached.wait()
        return self._feed


class Endless:
    """A source with no end that holds a socket, and needs to await in order to close it."""

    def __init__(self):
        self.table = st.from_source(self, KVT)
        self.sent = 0
        self.released = False

    async def run(self, feed):
        server = await asyncio.start_server(lambda *_: None, "127.0.0.1")
        try:
            while True:
                self.sent += 1
                await feed.send([row(self.sent, self.sent)])
        finally:
            await turns(3)
            server.close()
            await server.wait_closed()
            self.released = True


class Gate:
    """A sink that takes nothing until it is opened."""

    def __init__(self):
        self.rows = []
        self.reached, self.opened = asyncio.Event(), asyncio.Event()
        self.closed = False

    @asynccontextmanager
    async def open(self, context):
        try:
            yield self._write
        finally:
            self.closed = True

    async def _write(self, rows):
        self.reached.set()
        await self.opened.wait()
        self.rows += rows
