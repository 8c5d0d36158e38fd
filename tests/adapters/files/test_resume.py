"""Exactly once from files to files."""

import asyncio
import gzip
from contextlib import asynccontextmanager

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamtable as st
from streamtable.adapters import files
from tests.support import eventually

COUNT = 3000
NUMBERS = [(n,) for n in range(COUNT)]
PAD = "é" * 70


class Slow:
    """A sink that lets the test act once some rows have passed."""

    def __init__(self, rows):
        self.left, self.reached = rows, asyncio.Event()

    @asynccontextmanager
    async def open(self, context):
        yield self.write

    async def write(self, rows):
        self.left -= len(rows)
        if self.left <= 0:
            self.reached.set()
        await asyncio.sleep(0)


def make_input(folder, name, numbers=range(COUNT)):
    path = folder / name
    objects = [f'{{"n": {n}, "pad": "{PAD}"}}' for n in numbers]
    if ".parquet" in name:
        pq.write_table(pa.table({"n": list(numbers)}), path, row_group_size=700)
        return path
    if ".csv" in name:
        text = "Title\r\nn;pad\r\n" + "".join(f'{n};"{PAD}\n"\r\n' for n in numbers)
    else:
        text = "\n".join(objects) if ".jsonl" in name else f"[{','.join(objects)}]"
    data = text.encode("utf-16" if "16" in name else "utf-8")
    path.write_bytes(gzip.compress(data) if ".gz" in name else data)
    return path


def start(source, out, rows=COUNT, **options):
    table, gauge = files.read(source, **options).select("n"), Slow(rows)
    flows = table.into(files.write(out)), table.into(gauge)
    store = out.with_name("state.db")
    return st.start(*flows, checkpoint=store, batch_size=100, queue_size=1), gauge


async def stop_after(rows, source, out, **options):
    job, gauge = start(source, out, rows, **options)
    async with job:
        await gauge.reached.wait()
    return job.stats().rows_in


def numbers_in(path):
    return duckdb.sql(f"SELECT n FROM '{path}'").fetchall()


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("in.jsonl", "out.jsonl"),
        ("in.csv", "out.csv.gz"),
        ("in.json", "out.json"),
        ("in.jsonl.gz", "out.parquet"),
        ("in16.csv.gz", "out.json.gz"),
        ("in.parquet", "out.tsv"),
    ],
)
async def test_a_job_that_is_stopped_again_and_again_writes_each_row_once(
    tmp_path, source, out, no_leaks
):
    source, out, so_far = make_input(tmp_path, source), tmp_path / out, 0
    for _ in range(2):
        so_far += await stop_after(200, source, out)
        assert numbers_in(out) == NUMBERS[:so_far]
    assert so_far < COUNT
    await start(source, out)[0]
    assert numbers_in(out) == NUMBERS
    finished = out.read_bytes(), out.stat().st_mtime_ns
    await start(source, out)[0]
    assert (out.read_bytes(), out.stat().st_mtime_ns) == finished
    assert {path.name for path in tmp_path.iterdir()} == {source.name, out.name, "state.db"}


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv.gz", "out.json", "out.parquet"])
async def test_rows_written_after_the_last_checkpoint_are_not_written_twice(tmp_path, name):
    source, out = make_input(tmp_path, "in.jsonl"), tmp_path / name
    await stop_after(500, source, out)
    early = (tmp_path / "state.db").read_bytes()
    await stop_after(1000, source, out)
    (tmp_path / "state.db").write_bytes(early)
    await start(source, out)[0]
    assert numbers_in(out) == NUMBERS


async def test_a_glob_resumes_in_the_right_file(tmp_path):
    for part in range(6):
        make_input(tmp_path, f"in{part}.csv", range(part * 500, part * 500 + 500))
    source, out = tmp_path / "in*.csv", tmp_path / "out.csv"
    assert 1200 <= await stop_after(1200, source, out) < COUNT
    await start(source, out)[0]
    assert numbers_in(out) == NUMBERS
    make_input(tmp_path, "in6.csv")
    with pytest.raises(st.Error, match="files was 6, and is now 7"):
        await start(source, out)[0]


async def test_a_followed_file_is_copied_once_across_a_restart(save, tmp_path):
    source, out = save("in.csv", "n,k\n0,a\n1,"), tmp_path / "out.csv"
    await stop_after(1, source, out, follow=True)
    with source.open("a") as file:
        file.write("b\n2,c\n")
    async with start(source, out, follow=True)[0]:
        await eventually(lambda: out.read_text().endswith("2\n"))
    assert out.read_text() == "n\n0\n1\n2\n"


async def test_line_numbers_are_true_after_a_restart(tmp_path):
    source, out = make_input(tmp_path, "in.jsonl", [*range(COUNT), "oops"]), tmp_path / "out.csv"
    await stop_after(500, source, out)
    with pytest.raises(st.RowError, match=f"line {COUNT + 1}:"):
        await start(source, out)[0]


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv.gz", "in.parquet"])
async def test_an_input_with_one_value_changed_is_refused_and_nothing_is_touched(tmp_path, name):
    source, out = make_input(tmp_path, name), tmp_path / "out.csv"
    await stop_after(500, source, out)
    written = out.read_bytes()
    make_input(tmp_path, name, [999 if n == 300 else n for n in range(COUNT)])
    with pytest.raises(st.Error, match=f"{name} has changed or been replaced"):
        await start(source, out)[0]
    assert out.read_bytes() == written


async def test_rows_added_to_a_finished_input_are_not_ignored(save, tmp_path):
    await start(save("in.csv", "n\n1\n"), out := tmp_path / "out.csv")[0]
    with pytest.raises(st.Error, match="has changed"):
        await start(save("in.csv", "n\n1\n2\n"), out)[0]


@pytest.mark.parametrize("first", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("second", ["out.csv", "out.parquet", "other.csv"])
async def test_an_output_that_is_not_the_checkpoints_is_refused(save, tmp_path, first, second):
    source = make_input(tmp_path, "in.jsonl")
    await stop_after(500, source, tmp_path / first)
    out = save(second, "precious" * 10_000)
    with pytest.raises(st.Error, match=f"{second} has been changed"):
        await start(source, out)[0]
    assert out.read_text() == "precious" * 10_000
