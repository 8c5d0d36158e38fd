"""What is written, and what each way of ending leaves behind."""

import asyncio
import csv
import gzip
import json
import os
import subprocess
import sys
import threading
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow.parquet as pq
import pytest

import streamtable as st
from streamtable.adapters import files
from streamtable.adapters.files.text_writer import TextWriter
from tests.support import eventually

NAMES = ["a.jsonl", "a.json", "a.csv", "a.tsv", "a.parquet", "a.jsonl.gz", "a.json.gz", "a.csv.gz"]
ROWS = [
    {"k": ' é, "b"\n;\t', "n": -1, "x": 0.1, "ok": True, "day": date(2024, 3, 4)},
    {"k": "c", "n": None, "x": 1e-9, "ok": False, "day": None},
]


def write(rows, path, **options):
    st.run_sync(st.from_rows(rows).into(files.write(path, **options)))
    return path


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", NAMES)
def test_duckdb_and_we_read_back_what_was_written(tmp_path, name):
    path = write(ROWS, tmp_path / name)
    assert duckdb.sql(f"FROM '{path}'").fetchall() == [tuple(row.values()) for row in ROWS]
    schema = {name: type(value) for name, value in ROWS[0].items()}
    assert st.run_sync(files.read(path, schema=schema)) == ROWS
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", NAMES)
def test_no_rows_make_a_valid_file(tmp_path, name):
    st.run_sync(st.from_rows([], {"k": str}).into(files.write(path := tmp_path / name)))
    assert st.run_sync(files.read(path)) == []
    assert files.read(path).columns == (None if "json" in name else ["k"])


def test_csv_spells_values_as_json_does(tmp_path):
    row = {"t": datetime(2024, 3, 4, tzinfo=UTC), "d": Decimal("-1.10"), "l": [1, "a"], "b": True}
    text = write([row], tmp_path / "a.csv").read_text()
    assert text == 't,d,l,b\n2024-03-04T00:00:00Z,-1.10,"[1,""a""]",true\n'


def test_a_row_of_one_null_is_not_a_blank_line(tmp_path):
    rows = [{"v": 1}, {"v": None}]
    assert st.run_sync(files.read(write(rows, tmp_path / "a.csv"))) == rows


@pytest.mark.parametrize("escape", [True, False])
def test_text_that_a_spreadsheet_would_run_is_escaped(tmp_path, escape):
    risky = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\tx", "\r=1", " =1"]
    harmless = [-5, -1e-9, Decimal("-2"), "-0.5", "a=b", "a;=1"]
    path = write([{"=h": v} for v in risky + harmless], tmp_path / "a.csv", escape_formulas=escape)
    with path.open(newline="") as file:
        cells = [cell for [cell] in csv.reader(file)]
    assert cells == ["'" * escape + text for text in ["=h", *risky]] + list(map(str, harmless))
    assert '"a;=1"' in path.read_text()


async def test_an_open_tables_later_column_is_not_dropped_from_csv(tmp_path):
    flow = st.from_rows(iter([{"a": 1}, {"a": 2, "b": 3}])).into(files.write(tmp_path / "a.csv"))
    with pytest.raises(st.Error, match=r"header lacks: \['b'\]"):
        await st.run(flow, batch_size=1)


def test_parquet_types_widen_to_hold_later_rows(tmp_path):
    rows = [{"n": 1, "late": None}] * 70_000 + [{"n": 2.5, "late": "x", "new": Decimal("1.5")}]
    table = pq.read_table(write(iter(rows), tmp_path / "a.parquet"))
    assert table.take([0, 70_000]).to_pylist() == [{**rows[0], "new": None}, rows[-1]]
    with pytest.raises(st.Error, match="needs one type"):
        write([{"v": 1}, {"v": "x"}], tmp_path / "b.parquet")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv.gz", "a.parquet"])
async def test_a_failed_job_leaves_the_folder_as_it_was(save, tmp_path, name, no_leaks):
    def rows():
        yield from [{"n": 1}] * 5000
        raise KeyError

    with pytest.raises(KeyError):
        await st.from_rows(rows()).into(files.write(save(name, "old")))
    assert listing(tmp_path) == {name: b"old"}


async def test_a_live_jobs_rows_show_at_once_and_a_failure_keeps_both_files(
    save, tmp_path, no_leaks
):
    inbox, path = st.inbox(), save("a.jsonl", "old")
    job = st.start(inbox.table.select(n=st.col("n") + 1).into(files.write(path)), on_error="raise")
    await inbox.send({"n": 0})
    await job.flush()
    assert path.read_text() == '{"n":1}\n'
    await inbox.send({"n": "x"})
    with pytest.raises(st.RowError):
        await job
    assert listing(tmp_path) == {"a.jsonl": b"old", "a.jsonl.partial": b'{"n":1}\n'}


async def test_a_cancelled_live_job_leaves_a_whole_file(save, tmp_path, no_leaks):
    inbox, path = st.inbox(), save("a.json.gz", "old")
    task = asyncio.ensure_future(inbox.table.into(files.write(path)))
    await inbox.send({"n": 1})

    def so_far():
        try:
            data = path.read_bytes()
        except FileNotFoundError:  # the earlier file has just been set aside
            return None
        return data != b"old" and zlib.decompressobj(31).decompress(data)

    await eventually(lambda: so_far() == b'[\n{"n":1}')
    task.cancel()
    await asyncio.wait([task])
    assert json.loads(gzip.decompress(path.read_bytes())) == [{"n": 1}]
    assert list(tmp_path.iterdir()) == [path]


async def test_rows_that_are_being_written_when_a_live_job_is_cancelled_are_kept(save, monkeypatch):
    inbox, path = st.inbox(), save("a.jsonl.gz", "old")
    begun, cancelled, original = threading.Event(), threading.Event(), TextWriter.write

    def slowly(writer, rows):
        begun.set()
        cancelled.wait(10)
        return original(writer, rows)

    monkeypatch.setattr(TextWriter, "write", slowly)
    task = asyncio.ensure_future(inbox.table.into(files.write(path)))
    await inbox.send({"n": 1})
    await eventually(begun.is_set)
    task.cancel()
    for _ in range(50):
        await asyncio.sleep(0)
    cancelled.set()
    await asyncio.wait([task])
    assert gzip.decompress(path.read_bytes()) == b'{"n":1}\n'


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
async def test_writing_over_an_input_is_refused(save, tmp_path, link):
    path = target = save("a.csv", "k\n1\n")
    if link:
        link(path, target := tmp_path / "link.csv")
    with pytest.raises(st.PlanError, match="is an input of this job"):
        await files.read(path).into(files.write(target))
    assert path.read_text() == "k\n1\n"


async def test_two_flows_share_a_file_only_through_one_sink(tmp_path):
    one, other, path = st.from_rows([{"n": 1}]), st.from_rows([{"n": 2}]), tmp_path / "a.csv"
    with pytest.raises(st.Error, match="already being written"):
        await st.run(one.into(files.write(path)), other.into(files.write(path)))
    await st.run(one.into(sink := files.write(path)), other.into(sink))
    assert sorted(path.read_text().split()) == ["1", "2", "n"]


def test_a_link_stays_a_link_and_a_private_file_private(save, tmp_path):
    (path := save("a.jsonl", "old")).chmod(0o600)
    (link := tmp_path / "link.jsonl").symlink_to(path)
    write([{"n": 1}], link)
    assert (link.is_symlink(), path.read_text()) == (True, '{"n":1}\n')
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/a.csv", "Create its folder"), (".", "is a folder"), ("a.xlsx", "cannot make a .xlsx")],
)
def test_a_path_that_cannot_be_written_is_explained(tmp_path, name, message):
    with pytest.raises(st.Error, match=message):
        write([{"n": 1}], tmp_path / name)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_named():
    with pytest.raises(st.Error, match=r"Cannot write /dev/full.*The disk is full"):
        write([{"n": 1}], "/dev/full")


async def test_a_reader_that_has_stalled_cannot_prevent_cancellation(tmp_path, no_leaks):
    os.mkfifo(path := tmp_path / "pipe")
    pipe = os.open(path, os.O_RDWR)
    try:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1):
                await st.from_rows([{"text": "x" * 500_000}]).into(files.write(path))
    finally:
        os.close(pipe)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_job_that_ran_out_of_room_harms_nothing_and_can_be_resumed(save, tmp_path, name):
    save("in.csv", "n\n" + "".join(f"{n}\n" for n in range(100_000)))
    out = save(name, "old")
    program = f"""
import resource, sys, streamtable as st
from streamtable.adapters import files
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
flow = files.read("in.csv").into(files.write({name!r}))
st.run_sync(st.run(flow, checkpoint="state.db", checkpoint_every="5ms"))
"""

    def run(room):
        command = [sys.executable, "-c", program, str(room)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert f"Cannot write {name}" in run(200_000).stderr
    assert out.read_text() == "old"
    assert run(10**9).returncode == 0
    assert duckdb.sql(f"FROM '{out}'").fetchall() == [(n,) for n in range(100_000)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.jsonl.gz", "a.json.gz"])
async def test_json_of_many_parts_is_whole_and_in_order_apart_from_its_bad_rows(tmp_path, name):
    rows = [{"n": n, "text": "\ud83d" if n == 20_000 else "x" * 50} for n in range(40_000)]
    bad = []
    await st.run(st.from_rows(rows).into(files.write(tmp_path / name)), on_error=bad.append)
    with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "rt") as file:
        written = list(map(json.loads, file)) if ".jsonl" in name else json.load(file)
    assert written == rows[:20_000] + rows[20_001:]
    assert [error.row for error in bad] == [rows[20_000]]
