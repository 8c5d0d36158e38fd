import asyncio
import json
import shutil
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import frames
from streamtable.testing import ManualClock
from tests.checkpoint_cases import FIRST_HALF, QUERIES, SECOND_HALF, STORE_OF_FORMAT_1, run_all
from tests.support import KVT, ROOT, events

pytestmark = pytest.mark.usefixtures("no_leaks")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "state.db"


def totals(table):
    return table.group_by("k").select("k", col("v").sum())


async def feed(query, rows, out, **options):
    inbox = st.inbox(KVT)
    async with st.start(query(inbox.table).into(out.append), **options):
        for k, v, ts in rows:
            await inbox.send({"k": k, "v": v, "ts": ts})


def as_multisets(results):
    return {name: Counter(map(repr, rows)) for name, rows in results.items()}


@pytest.mark.parametrize("name", QUERIES)
async def test_each_operator_goes_on_from_the_middle_of_its_input(name, store):
    undisturbed = await run_all([name], FIRST_HALF + SECOND_HALF, end=True)
    before = await run_all([name], FIRST_HALF, end=False, checkpoint=store)
    after = await run_all([name], SECOND_HALF, end=True, checkpoint=store)
    forgetful = await run_all([name], SECOND_HALF, end=True)
    assert as_multisets({name: before[name] + after[name]}) == as_multisets(undisturbed)
    assert as_multisets(after) != as_multisets(forgetful), "this case needs no state"


async def test_a_store_of_format_1_opens_whole(store):
    shutil.copy(STORE_OF_FORMAT_1, store)
    undisturbed = await run_all(QUERIES, FIRST_HALF + SECOND_HALF, end=True)
    before = await run_all(QUERIES, FIRST_HALF, end=False)
    after = await run_all(QUERIES, SECOND_HALF, end=True, checkpoint=store)
    both = {name: before[name] + after[name] for name in QUERIES}
    assert as_multisets(both) == as_multisets(undisturbed)


async def test_a_checkpoint_is_taken_every_interval_by_the_jobs_clock(store):
    clock, inbox, out = ManualClock("2024-01-01"), st.inbox(KVT), []
    flow = totals(inbox.table).into(out.append)
    task = asyncio.create_task(st.run(flow, checkpoint=store, checkpoint_every="5s", clock=clock))
    await inbox.send({"k": "a", "v": 1})
    await asyncio.sleep(0)
    await clock.advance("5s")
    await inbox.send({"k": "a", "v": 10})
    await clock.advance("1s")
    task.cancel()
    await asyncio.wait([task])
    await feed(totals, [("a", 100, 0)], out, checkpoint=store)
    assert [row["v_sum"] for row in out] == [1, 11, 101]


async def test_windows_of_arrival_time_close_after_a_restart(store):
    clock, out = ManualClock("2024-01-01"), []

    def query(table):
        return table.time_window("1m").select(col("v").sum())

    await feed(query, [("a", 1, 0), ("a", 2, 0)], out, checkpoint=store, clock=clock)
    assert out == []
    await clock.advance("1h")
    async with st.start(
        query(st.inbox(KVT).table).into(out.append), checkpoint=store, clock=clock
    ) as job:
        await job.flush()
    assert out == [{"v_sum": 3}]


async def test_a_finished_job_adds_nothing(store, caplog):
    table = totals(events(("a", 1, 0), ("a", 2, 1)))
    assert len(await table.collect(checkpoint=store)) == 2
    assert await table.collect(checkpoint=store) == []
    assert "already run to its end" in caplog.text


async def test_rows_that_a_reader_has_not_taken_are_not_counted_as_delivered(store):
    table = st.from_rows([{"n": n} for n in range(100)])
    async with table.stream(checkpoint=store, checkpoint_every="1ms", batch_size=10) as rows:
        seen = [(await anext(rows))["n"] for _ in range(15)]
        for _ in range(20):  # long enough for a checkpoint, if one could be taken
            await asyncio.to_thread(int)
    again = [row["n"] for row in await table.collect(checkpoint=store)]
    assert set(seen + again) == set(range(100))


@pytest.mark.parametrize(
    "changed",
    [
        lambda t: t.group_by("k").select("k", col("v").max()),
        lambda t: t.group_by("k").select("k", v_sum=(col("v") + 1).sum()),
        lambda t: totals(t.where(col("v") > 0)),
        lambda t: t.group_by("k", ttl="1h").select("k", col("v").sum()),
    ],
)
async def test_a_changed_query_is_refused_and_the_store_is_untouched(changed, store):
    await feed(totals, [("a", 1, 0)], [], checkpoint=store)
    saved = store.read_bytes()
    with pytest.raises(st.PlanError, match="query has changed"):
        await feed(changed, [], [], checkpoint=store)
    assert store.read_bytes() == saved


async def test_options_of_the_run_may_change(store):
    out = []
    await feed(totals, [("a", 1, 0)], out, checkpoint=store)
    await feed(totals, [("a", 2, 0)], out, checkpoint=store, batch_size=1, on_error=print)
    assert out[-1]["v_sum"] == 3


async def test_other_rows_than_before_are_refused(store):
    await totals(events(("a", 1, 0))).collect(checkpoint=store)
    with pytest.raises(st.Error, match="not those that the checkpoint has seen"):
        await totals(events(("a", 2, 0))).collect(checkpoint=store)


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def replace_bytes(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def flip_last_byte(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not a checkpoint store"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:1]), "damaged"),
        (flip_last_byte, "damaged"),
        (lambda path: replace_bytes(path, b"(id INTEGER", b"(id INTEGES"), "damaged"),
        (lambda path: run_sql(path, "DELETE FROM checkpoint"), "damaged"),
        (lambda path: run_sql(path, "PRAGMA application_id = 7"), "another program"),
        (lambda path: run_sql(path, "PRAGMA user_version = 3"), "newer streamtable"),
    ],
)
async def test_a_store_that_cannot_be_used_is_refused_and_left_as_it_is(harm, message, store):
    await feed(totals, [("a", 1, 0)], [], checkpoint=store)
    harm(store)
    saved = store.read_bytes()
    with pytest.raises(st.Error, match=message):
        await feed(totals, [], [], checkpoint=store)
    assert store.read_bytes() == saved


async def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(st.Error, match="folder exists"):
        await feed(totals, [], [], checkpoint=tmp_path / "nowhere" / "state.db")


def in_another_process(program, *args):
    command = [sys.executable, "-c", program, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)


async def test_a_second_job_on_a_store_is_refused_here_and_in_another_process(store):
    inbox, out = st.inbox(KVT), []
    async with st.start(totals(inbox.table).into(out.append), checkpoint=store) as job:
        await job.flush()
        with pytest.raises(st.Error, match="Another job is using"):
            await feed(totals, [], [], checkpoint=store)
        other = in_another_process(
            "import sys, streamtable as st\n"
            "st.run_sync(st.from_rows([{'a': 1}]).collect(checkpoint=sys.argv[1]))",
            store,
        )
        assert "Another job is using" in other.stderr
        await inbox.send({"k": "a", "v": 1})
    assert out == [{"k": "a", "v_sum": 1}]


async def test_a_disk_that_fills_up_leaves_the_last_checkpoint_whole(store):
    out = []
    await feed(totals, [("a", 1, 0)], out, checkpoint=store)
    full = in_another_process(
        "import resource, sys, streamtable as st\n"
        "from tests.runtime.test_checkpoints import feed, totals\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))\n"
        "rows = [(f'key {n}', n, 0) for n in range(10_000)]\n"
        "st.run_sync(feed(totals, rows, [], checkpoint=sys.argv[1]))",
        store,
    )
    assert "disk is not full" in full.stderr
    await feed(totals, [("a", 2, 0), ("key 1", 5, 0)], out, checkpoint=store)
    assert [row["v_sum"] for row in out] == [1, 3, 5]


class Locking(st.Aggregate):
    def create(self):
        return threading.Lock()

    def add(self, state, value):
        return state

    def result(self, state):
        return 0


class HoldsAFunction:
    def __init__(self):
        self.decode = json.loads

    def on_row(self, row, context):
        return row


class LeavesItOut(HoldsAFunction):
    def __getstate__(self):
        return {}


@pytest.mark.parametrize(
    "query",
    [lambda t: t.select(Locking()(col("v"))), lambda t: t.group_by("k").process(HoldsAFunction)],
)
async def test_state_that_cannot_be_stored_is_refused_before_any_row(query, store):
    with pytest.raises(st.PlanError, match=r"cannot store the state of .* Keep state in"):
        st.start(query(st.inbox(KVT).table).into(print), checkpoint=store)
    assert not store.exists()


async def test_getstate_chooses_what_is_stored(store):
    table = events(("a", 1, 0)).group_by("k").process(LeavesItOut)
    assert await table.collect(checkpoint=store) == [{"k": "a", "v": 1, "ts": 0}]


async def test_another_frame_than_before_is_refused(store):
    await frames.read(pa.table({"n": [1, 2]})).collect(checkpoint=store)
    assert (
        await frames.read(pa.table({"n": pa.chunked_array([[1], [2]])})).collect(checkpoint=store)
        == []
    )
    with pytest.raises(st.Error, match="not the one that the checkpoint has seen"):
        await frames.read(pa.table({"n": [1, 3]})).collect(checkpoint=store)


async def test_a_key_that_is_not_a_number_is_still_one_group_after_a_restore(store):
    out = []
    for _ in range(2):
        inbox = st.inbox({"k": float})
        async with st.start(
            inbox.table.group_by("k").select(st.count()).into(out.append), checkpoint=store
        ):
            await inbox.send({"k": float("nan")})
    assert out == [{"count": 1}, {"count": 2}]


async def test_rows_for_an_inbox_that_has_ended_are_not_dropped_in_silence(store):
    first, second = st.inbox(KVT), st.inbox(KVT)
    first.close()
    await totals(first.table).collect(checkpoint=store)
    await second.send({"k": "a"})
    with pytest.raises(st.Error, match="its input has ended"):
        await totals(second.table).collect(checkpoint=store)
