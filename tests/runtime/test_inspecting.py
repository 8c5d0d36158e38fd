"""`inspect_store`: what it reports, and that it leaves a store alone."""

import asyncio
import enum
import shutil
import sqlite3
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from streamtable.state.store import Store
from streamtable.testing import ManualClock
from tests.checkpoint_cases import STORE_OF_FORMAT_1
from tests.support import ROOT, eventually


class Side(enum.Enum):
    BUY = 1


class Offsets:
    def __init__(self, keys):
        self.keys, self.sent = keys, False

    async def run(self, feed):
        rows = [{"k": k, "side": Side.BUY} for k in range(self.keys)]
        await feed.send(rows, position=(Side.BUY, self.keys))
        self.sent = True
        await asyncio.Event().wait()


async def make_store(path, keys, **options):
    source = Offsets(keys)
    table = st.from_source(source, {"k": int, "side": object}).named("trades")
    counts = table.where(col("k") >= 0).group_by("k", "side").select(st.count()).named("counts")
    async with st.start(counts.into([].append), checkpoint=path, types=[Side], **options):
        await eventually(lambda: source.sent)
    return path


async def test_it_reports_sizes_positions_and_age_without_the_users_classes(tmp_path):
    taken = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=2)
    path = await make_store(tmp_path / "state.db", 1000, clock=ManualClock(taken))
    report = await st.inspect_store(path)
    [source], [step], [sink] = report.sources, report.steps, report.sinks
    assert (report.format, report.bytes, report.taken) == (2, path.stat().st_size, taken)
    assert timedelta(hours=2) <= report.age < timedelta(hours=2, minutes=2)
    assert (source.name, source.position, source.ended) == (
        "trades",
        "(<Side.BUY: 1>, 1000)",
        False,
    )
    assert (step.name, step.rows) == ("counts", 1000)
    assert 3000 < step.bytes < report.bytes
    assert (sink.name, sink.position, sink.waiting_rows) == ("append", None, 0)
    assert f"1,000  {step.bytes:,}  counts: group_by(k, side)" in str(report)
    assert "The checkpoint is 2:00:" in str(report)


async def test_it_counts_the_rows_that_wait_for_a_stuck_sink(tmp_path):
    async def stuck(row):
        await asyncio.Event().wait()

    inbox, path = st.inbox({"v": int}), tmp_path / "state.db"
    job = st.start(inbox.table.into(stuck), checkpoint=path)
    for v in range(3):
        await inbox.send({"v": v})
    await job.checkpoint()
    report = await st.inspect_store(path)
    await job.stop("0s")
    assert [sink.waiting_rows for sink in report.sinks] == [3]
    assert "No step has state." in str(report)


async def test_format_1_shows_its_query_and_is_not_migrated(tmp_path):
    path = shutil.copy(STORE_OF_FORMAT_1, tmp_path / "state.db")
    report = await st.inspect_store(path)
    assert (report.format, report.age, len(report.sources), len(report.sinks)) == (1, None, 1, 18)
    assert "   -      -  event_time(ts, delay=5ms)\n" in str(report)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], STORE_OF_FORMAT_1.read_bytes())


async def test_format_1_shows_its_positions(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/data/format-1/finished/csv.zip") as archive:
        report = await st.inspect_store(archive.extract("state.db", tmp_path))
    assert "source 1  (1, ((26, 3327773687),), (0, 0), 0, 1) (ended)" in str(report)
    assert [sink.position is None for sink in report.sinks] == [False, True]


async def test_damage_in_a_steps_state_is_found(tmp_path):
    path = await make_store(tmp_path / "state.db", 10)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE frames SET bytes = zeroblob(length(bytes))")
    with pytest.raises(st.Error, match=r"is damaged.*checksum of a step's state"):
        await st.inspect_store(path)


async def test_a_checkpoint_in_the_middle_of_the_reading_is_no_damage(tmp_path, monkeypatch):
    path, later = [await make_store(tmp_path / f"{keys}.db", keys) for keys in (10, 20)]
    frames = Store.frames

    def after_a_checkpoint(store, chains):
        with closing(sqlite3.connect(later)) as new, closing(sqlite3.connect(path)) as old:
            new.backup(old)
        return frames(store, chains)

    monkeypatch.setattr(Store, "frames", after_a_checkpoint)
    assert [step.rows for step in (await st.inspect_store(path)).steps] == [10]


async def test_it_takes_only_a_path():
    with pytest.raises(st.PlanError, match="takes a path"):
        await st.inspect_store(None)


async def test_positions_in_files_are_shown_as_lines_rows_and_bytes(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"n":1}\n{"n":2}\n')
    rows, seen = files.read(tmp_path / "in.jsonl", follow=True), []
    sinks = files.write(tmp_path / "out.jsonl"), files.write(tmp_path / "out.parquet"), seen.append
    async with st.start(*map(rows.into, sinks), checkpoint=tmp_path / "state.db"):
        await eventually(lambda: len(seen) == 2)
    report = await st.inspect_store(tmp_path / "state.db")
    assert [source.position for source in report.sources] == ["line 3"]
    assert [sink.position for sink in report.sinks] == ["after byte 16", "after row 2", None]
