"""What the sinks and bridges with no view of their own do with an updating table."""

import asyncio

import duckdb
import polars as pl
import pytest
from aiostream import stream

import streamtable as st
from streamtable import col
from streamtable.adapters import aiostream, files, frames, sockets, websocket
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("no_leaks")

ROWS = [{"k": k, "v": v} for k, v in [("a", 1), ("b", 5), ("a", 2), ("b", -5)]]
CHANGES = [("a", 1, "insert"), ("b", 5, "insert"), ("a", 3, "update"), ("b", 5, "delete")]
NAMES = ["a.jsonl", "a.json", "a.csv", "a.tsv", "a.parquet", "a.jsonl.gz", "a.json.gz", "a.csv.gz"]


def positive_sums(table=None):
    table = st.from_rows(ROWS) if table is None else table
    return table.group_by("k").agg(total=col("v").sum()).where(col("total") > 0)


def tuples(rows):
    return [(row["k"], row["total"], row["change"]) for row in rows]


def changes_in(path):
    return duckdb.sql(f"SELECT k, total, change FROM '{path}'").fetchall()


@pytest.mark.parametrize("name", NAMES)
async def test_a_file_gets_the_changes_or_with_final_the_last_rows(tmp_path, name):
    await positive_sums().into(files.write(path := tmp_path / name))
    assert changes_in(path) == CHANGES
    await positive_sums().final().into(files.write(path))
    assert duckdb.sql(f"FROM '{path}'").fetchall() == [("a", 3)]


async def test_plain_lines_have_no_room_to_say_what_a_change_is(tmp_path):
    with pytest.raises(st.Error, match=r"writes one column.*'change'"):
        await positive_sums().select("k").into(files.write(tmp_path / "a.txt", format="lines"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", NAMES)
async def test_a_file_gets_each_change_once_though_a_restart_repeats_some(tmp_path, name):
    inbox, path, store = st.inbox({"k": str, "v": int}), tmp_path / name, tmp_path / "state.db"

    async def run(rows):
        async with st.start(positive_sums(inbox.table).into(files.write(path)), checkpoint=store):
            for row in rows:
                await inbox.send(row)

    await run(ROWS[:2])
    early = store.read_bytes()
    await run(ROWS[2:3])
    assert changes_in(path) == CHANGES[:3]
    store.write_bytes(early)  # as if the job had died before its next checkpoint
    await run(ROWS[2:])
    assert changes_in(path) == CHANGES


@pytest.mark.parametrize(("adapter", "address"), [(sockets, "tcp://:0"), (websocket, 0)])
async def test_a_server_is_sent_the_changes(adapter, address):
    url, rows = asyncio.Future(), []
    async with st.start(adapter.listen(address, on_listen=url.set_result).into(rows.append)):
        await positive_sums().into(adapter.write(await url))
        await eventually(lambda: len(rows) == len(CHANGES))
    assert tuples(rows) == CHANGES


async def test_an_outbox_gives_the_changes():
    outbox = st.outbox()
    async with outbox.subscribe() as rows:
        await positive_sums().into(outbox)
        assert tuples([row async for row in rows]) == CHANGES


async def test_an_aiostream_gives_the_changes():
    assert tuples(await stream.list(aiostream.to_stream(positive_sums()))) == CHANGES
    assert (
        tuples(await stream.list(stream.iterate(ROWS) | aiostream.pipe(positive_sums))) == CHANGES
    )


async def test_a_frame_has_the_last_rows_and_batches_have_the_changes():
    sums = positive_sums(frames.read(pl.DataFrame(ROWS)))
    assert (await sums.collect("polars")).rows() == [("a", 3)]
    assert pl.concat([frame async for frame in sums.batches("polars")]).rows() == CHANGES
