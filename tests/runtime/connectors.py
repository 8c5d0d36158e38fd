"""Sources and sinks that take part in commits, and that a test can hold up."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

import streamtable as st
from streamtable.runtime import course, job, sink_queue

V = {"v": int}
SMALL = {"batch_size": 2, "queue_size": 2}  # so a sink's queue is full with 4 rows


@pytest.fixture
def store(tmp_path, monkeypatch):
    """A store's path, in a test whose jobs do not wait long for a connector that is stuck."""
    monkeypatch.setattr(sink_queue, "PATIENCE_SECONDS", 0.005)
    monkeypatch.setattr(job, "_CALLBACK_SECONDS", 0.05)
    return tmp_path / "state.db"


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(course, "_GRACE_SECONDS", 0.1)


async def send(inbox, values):
    for v in values:
        await inbox.send({"v": v})


async def crash(job):
    """End a job with no last checkpoint."""
    await job._abort()


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Webhook:
    """A function of one row, which answers only its first `answers` calls until it is mended."""

    def __init__(self, answers=None):
        self.rows, self._answers = [], answers
        self.stuck, self.mended = asyncio.Event(), asyncio.Event()

    @property
    def values(self):
        return [row["v"] for row in self.rows]

    async def __call__(self, row):
        if len(self.rows) == self._answers:
            self.stuck.set()
            await self.mended.wait()
        self.rows.append(row)


class Ledger:
    """A sink with two phases, which outlives jobs as a database does.

    Attributes:
        stuck_in: The call that waits until the ledger is `mended`: "write", "save" or "commit".
        shown: The values that have been committed.
    """

    def __init__(self, stuck_in=None):
        self.values, self.shown, self.calls = [], [], []
        self.stuck_in, self.stuck, self.mended = stuck_in, asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def open(self, context):
        del self.values[context.position or 0 :]
        context.on_checkpoint(self._save)
        context.on_commit(self._commit)
        yield self._write

    async def enter(self, call):
        self.calls.append(call)
        if call == self.stuck_in:
            self.stuck.set()
            await self.mended.wait()

    async def _write(self, rows):
        self.values += [row.pop("v") for row in rows]  # a sink may change what it is given
        await self.enter("write")

    async def _save(self):
        await self.enter("save")
        return len(self.values)

    async def _commit(self, position):
        await self.enter("commit")
        assert self.values[: len(self.shown)] == self.shown, "committed rows were discarded"
        self.shown = self.values[:position]


class Broker:
    """Has the values up to `count`, and sends no more while `window` of them are unacknowledged.

    Attributes:
        acks: Each position that was committed, with whether the connection was still open.
    """

    def __init__(self, count, window=None):
        self.table = st.from_source(self, V, kind="network")
        self.count, self._window = count, window
        self.acks, self.connected, self.sent = [], False, 0
        self._acked = asyncio.Event()

    async def run(self, feed):
        feed.on_commit(self.acknowledge)
        self.connected = True
        try:
            for v in range(feed.position or 0, self.count):
                self.sent = v + 1
                await feed.send([{"v": v}], self.sent)
                if self._window and self.sent % self._window == 0:
                    self._acked.clear()
                    feed.request_checkpoint()
                    await self._acked.wait()
            await asyncio.Event().wait()
        finally:
            self.connected = False

    async def acknowledge(self, position):
        self.acks.append((position, self.connected))
        if position == self.sent:
            self._acked.set()
