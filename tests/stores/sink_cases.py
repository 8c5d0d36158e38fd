"""Outputs as a crash leaves them: with rows that came after the store's checkpoint."""

import gzip
from collections.abc import Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

import streamtable as st
from streamtable.adapters import files
from streamtable.testing import ManualClock
from tests.stores.archives import STORE
from tests.stores.inputs import KVT, kvt

_BEFORE = kvt(("a", 1, 20), ("é", None, 3), ("b,c", 3, 21)), kvt(("a", 4, 4), ("b", 5, 22))
# These are not sent again, and are longer than what is, so any that are left over will show.
_LOST = kvt(*(("lost", n, 23 - n % 2 * 20) for n in range(12)))
# In another order of columns, which an open table's CSV header must overrule.
_AFTER = [{"ts": 24, "v": 6, "k": "c"}, {"ts": 5, "v": 7, "k": "ü"}]


class Ledger:
    """A sink of one's own, whose position is its number of lines."""

    def __init__(self, name):
        self.path = Path(name)

    @asynccontextmanager
    async def open(self, context):
        kept = (context.position or {"lines": 0})["lines"]
        lines = self.path.read_bytes().splitlines(keepends=True)[:kept] if kept else []

        async def write(rows):
            lines.extend(f"{row!r}\n".encode() for row in rows)
            self.path.write_bytes(b"".join(lines))

        async def save():
            return {"lines": len(lines)}

        context.on_checkpoint(save)
        yield write


def _copy(table, sink):
    return [table.into(sink)]


def _late_rows(table, sink):
    windows = table.event_time("ts", unit="ms").time_window("5ms", on_late=sink)
    return [windows.select(st.count()).into(lambda row: None)]


def _files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@dataclass(frozen=True)
class Writing:
    """One case, which is run in the folder of its output.

    Attributes:
        earlier: A file had the output's name before the job.
        restarted: The job had once been stopped, which finishes the file.
        fails: It ends by an exception, and is not killed.
    """

    name: str
    sink: Callable = files.write
    flows: Callable = _copy
    open: bool = False
    earlier: bool = False
    restarted: bool = False
    fails: bool = False

    async def record(self, folder):
        store, clock = folder / STORE, ManualClock("2024-01-01T00:00:00Z")
        if self.earlier:
            Path(self.name).write_text("an earlier result\n")
        if self.restarted:
            await self._run(_BEFORE[0], checkpoint=store)
        inbox, job = self._start(checkpoint=store, clock=clock, on_error="raise")
        async with job:
            for rows in _BEFORE[self.restarted :]:
                await _send(inbox, rows)
                await clock.advance("10s")
            stored = store.read_bytes()
            await _send(inbox, _LOST)
            await job.flush()
            if self.name.endswith(".parquet"):
                await clock.advance("10s")  # it dies between writing a part and writing the store
            if self.fails:
                await inbox.send({"k": "unreadable time"})
                with suppress(st.RowError):
                    await job
            left = _files() | {store: stored}
        self._put_back(left)
        return []

    async def unbroken(self):
        await self._run([*_BEFORE[0], *_BEFORE[1], *_AFTER])

    async def rest(self, **options):
        await self._run(_AFTER, **options)

    def output(self):
        """Return the output, apart from how it is cut into gzip members or row groups."""
        if self.name.endswith(".parquet"):
            table = pq.read_table(self.name)
            return table.schema, table.to_pylist()
        data = Path(self.name).read_bytes()
        return gzip.decompress(data) if self.name.endswith(".gz") else data

    def _start(self, **options):
        inbox = st.inbox(None if self.open else KVT)
        return inbox, st.start(*self.flows(inbox.table, self.sink(self.name)), **options)

    async def _run(self, rows, **options):
        inbox, job = self._start(**options)
        async with job:
            await _send(inbox, rows)

    def _put_back(self, left):
        """Undo the tidy ending, and tear the last write as a kill may."""
        for path in _files():
            path.unlink()
        for path, data in left.items():
            torn = path.name == self.name and not (self.fails or path.suffix == ".parquet")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data[:-7] if torn else data)


async def _send(inbox, rows):
    for row in rows:
        await inbox.send(row)


CASES = {
    "csv": Writing("out.csv"),
    "csv-open": Writing("out.csv", open=True),
    "csv-over-an-earlier-file": Writing("out.csv", earlier=True),
    "tsv": Writing("out.tsv"),
    "jsonl": Writing("out.jsonl"),
    "jsonl-on-late": Writing("late.jsonl", flows=_late_rows),
    "jsonl-set-aside": Writing(
        "out.jsonl",
        flows=lambda table, sink: _copy(table.event_time("ts", unit="ms"), sink),
        earlier=True,
        fails=True,
    ),
    "json-array": Writing("out.json"),
    "json-array-restarted": Writing("out.json", restarted=True),
    "lines": Writing(
        "out.txt",
        lambda name: files.write(name, format="lines"),
        lambda table, sink: _copy(table.select("k"), sink),
    ),
    "gzip-csv": Writing("out.csv.gz"),
    "gzip-json-array-restarted": Writing("out.json.gz", restarted=True),
    "parquet": Writing("out.parquet"),
    "parquet-restarted": Writing("out.parquet", restarted=True),
    "own-sink": Writing("ledger.txt", Ledger),
}
