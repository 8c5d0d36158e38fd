"""`on_error=` a sink."""

import csv
import json
import re
from itertools import count

import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from streamtable.connect.formats import message_reader, send_messages
from tests.runtime.connectors import SMALL, V, Webhook, crash, read_lines
from tests.runtime.live import Gate, turns

pytestmark = pytest.mark.usefixtures("no_leaks")

inverse = st.udf(lambda v: 1 // v)


def open_gate():
    gate = Gate()
    gate.opened.set()
    return gate


async def test_a_sink_gets_the_place_the_error_and_the_whole_row(tmp_path):
    path, bad = tmp_path / "in.jsonl", open_gate()
    path.write_text('{"v": 1, "w": 2}\n{oops\n{"v": 0, "w": 3}\n')
    flow = files.read(path, schema={"v": int, "w": int}).select(v=inverse(col("v"))).into(Webhook())
    stats = await st.run(flow, on_error=bad)
    unread, undefined = bad.rows
    assert list(unread) == ["place", "error", "row"]
    assert (unread["place"], unread["row"].strip()) == (f"{path}, line 2", "{oops")
    assert undefined["error"].startswith("ZeroDivisionError")
    assert undefined["row"] == {"v": 0, "w": 3}
    assert (stats.rows_out, stats.bad_rows) == (1, 2)


# Each bad row, as JSON Lines and as CSV have it.
ODD_ROWS = [
    (b'{"caf\xc3\xa9', '{"café', '{"café'),
    (b"\xff\x00", "/wA=", "/wA="),
    ('a,"b"\nc', 'a,"b"\nc', 'a,"b"\nc'),
    ("\ud800", "\\ud800", "\\ud800"),
    ({"v": [1, None]}, {"v": [1, None]}, '{"v":[1,null]}'),
    ({(1, 2): 3}, "{(1, 2): 3}", "{(1, 2): 3}"),
    ({"v": "\ud800"}, "{'v': '\\ud800'}", "{'v': '\\ud800'}"),
]


@pytest.mark.parametrize(("suffix", "form"), [("jsonl", 1), ("csv", 2)])
async def test_a_file_can_hold_any_bad_row(suffix, form, tmp_path):
    class Odd:
        async def run(self, feed):
            for row, *_ in ODD_ROWS:
                await feed.reject(row, ValueError("no"), "here")

    path = tmp_path / f"bad.{suffix}"
    await st.run(st.from_source(Odd(), V).into(print), on_error=files.write(path))
    lines = path.read_text().splitlines(keepends=True)
    assert (read_lines(path) if suffix == "jsonl" else list(csv.DictReader(lines))) == [
        {"place": "here", "error": "ValueError: no", "row": odd[form]} for odd in ODD_ROWS
    ]


async def test_the_bad_rows_of_a_lookups_table_go_there_too():
    names, bad = st.from_rows([{"v": 0}, {"v": 1}]).with_columns(w=inverse(col("v"))), open_gate()
    stats = await st.run(st.from_rows([{"v": 1}]).lookup(names, "v").into(Webhook()), on_error=bad)
    assert ([row["row"] for row in bad.rows], stats.bad_rows) == ([{"v": 0}], 1)


class Mixed:
    """Has a good row and then two bad ones, 20 times over. Its position counts them."""

    VALUES = tuple(v for n in range(20) for v in (n, f"a{n}", f"b{n}"))

    def __init__(self, way):
        self.way, self.taken = way, 0

    async def run(self, feed):
        read = message_reader("jsonl", feed.decoder)
        for start in range(feed.position or 0, 60, 3):
            rows = [{"v": v} for v in self.VALUES[start : start + 3]]
            self.taken = end = start + len(rows)
            if self.way == "rows":
                await feed.send(rows, end)
            elif self.way == "arrays":
                await send_messages(feed, read, [(json.dumps(rows).encode(), end)])
            else:
                lines = (json.dumps(row).encode() for row in rows)
                await send_messages(feed, read, zip(lines, count(start + 1), strict=False))


@pytest.mark.parametrize("way", ["rows", "arrays", "messages"])
async def test_a_stuck_sink_for_bad_rows_slows_the_source_and_a_restart_misses_none(way, store):
    source, good, stuck, bad = Mixed(way), store.with_name("good.jsonl"), Gate(), open_gate()
    flow = st.from_source(source, V, kind="finite").into(files.write(good))
    job = st.start(flow, on_error=stuck, checkpoint=store, **SMALL)
    await stuck.reached.wait()
    await turns()
    for _ in range(3):
        await job.checkpoint()
    assert source.taken <= 15
    await crash(job)
    await st.run(flow, on_error=bad, checkpoint=store)
    assert read_lines(good) == [{"v": n} for n in range(20)]
    kept = [re.search(r"[ab]\d+", str(row["row"]))[0] for row in bad.rows]
    assert kept == [v for v in Mixed.VALUES if isinstance(v, str)]


async def test_a_file_has_each_bad_row_once_though_its_job_is_stopped_again_and_again(store):
    path = store.with_name("bad.jsonl")
    for _ in range(5):
        flow = st.from_source(Mixed("messages"), V).into(Webhook())
        async with st.start(flow, on_error=files.write(path), checkpoint=store, batch_size=1):
            pass
    await st.run(flow, on_error=files.write(path), checkpoint=store)
    kept = [json.loads(row["row"])["v"] for row in read_lines(path)]
    assert kept == [v for v in Mixed.VALUES if isinstance(v, str)]
