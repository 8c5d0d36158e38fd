"""Paths, globs, pipes, gzip, Parquet, limits and memory."""

import asyncio
import gzip
import itertools
import json
import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamtable as st
from streamtable import col
from streamtable.adapters import files
from tests.support import eventually, real_data


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("missing.csv", {}, "There is no file"),
        ("*.tsv", {}, "No file matches"),
        (".", {"follow": True}, "is a folder"),
        ("a.parquet", {"follow": True}, "cannot be piped or followed"),
        ("a.csv", {"format": "xml"}, "format must be one of"),
        ("a.csv", {"delimiter": "::"}, "one ASCII character"),
        ("a.csv", {"encoding": "zlib"}, "no encoding"),
        ("a.csv", {"null_values": [-999]}, "must be text"),
        ("a.csv", {"header": -1}, "whole number"),
    ],
)
def test_a_wrong_argument_is_refused_at_the_call(save, tmp_path, path, options, message):
    save("a.csv", "k\n1\n")
    with pytest.raises(st.PlanError, match=message):
        files.read(tmp_path / path, **options)


async def test_a_glob_reads_each_file_in_its_own_form_in_natural_order(save, tmp_path, no_leaks):
    save("day1.csv", "k,v\na,1\n")
    save("day2.csv", gzip.compress(b"Title\nv;k;note\n2,5;b;hi\n"))
    save("day10.csv", "k\tv\nc\tNA\n".encode("utf-16"))
    save("day11.csv", "")
    stats = await files.read(tmp_path / "day*.csv").into((rows := []).append)
    assert [tuple(row.values()) for row in rows] == [
        ("a", 1, None),
        ("b", 2.5, "hi"),
        ("c", None, None),
    ]
    total = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert stats.stages[0].counters == {"bytes": total, "total bytes": total}


async def test_a_later_files_new_column_is_warned_of(save, tmp_path, caplog):
    save("1.csv", "k\n" + f"{'x' * 999}\n" * 1100)
    save("2.csv", "k,late\ny,1\n")
    assert (await files.read(tmp_path / "*.csv"))[-1] == {"k": "y"}
    assert "2.csv has columns that the table lacks, which are not read: ['late']" in caplog.text


async def test_a_name_with_brackets_is_not_a_glob_and_a_table_can_be_run_again(save):
    table = files.read(save("a[1].log", "[INFO] up\r\n\n[WARN] down"))
    assert await table == await table == [{"line": "[INFO] up"}, {"line": "[WARN] down"}]


async def test_leaving_early_closes_the_file(save, no_leaks):
    async with files.read(save("a.jsonl", '{"n": 1}\n' * 400_000)).stream() as rows:
        assert await anext(rows) == {"n": 1}


@pytest.mark.parametrize(
    "given",
    [b"k;v\na;1,5\n", b'{"k": "a", "v": 1.5}', gzip.compress(b'[{"k": "a", "v": 1.5}]')],
    ids=["csv", "jsonl", "gzip"],
)
def test_standard_input_and_output_are_a_dash(given):
    program = (
        "import streamtable as st; from streamtable.adapters import files\n"
        "st.run_sync(files.read('-').into(files.write('-')))"
    )
    ran = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True)
    assert (ran.stdout, ran.stderr) == (b'{"k":"a","v":1.5}\n', b"")


async def test_a_pipes_rows_pass_as_they_come_and_its_silence_cannot_prevent_a_stop(
    tmp_path, no_leaks
):
    os.mkfifo(path := tmp_path / "pipe")
    pipe, out = os.open(path, os.O_RDWR), tmp_path / "out.jsonl"
    try:
        async with st.start(files.read(path).into(files.write(out))):
            os.write(pipe, b"k,v\na,1\nb,")
            await eventually(lambda: out.exists() and out.read_text() == '{"k":"a","v":1}\n')
            os.write(pipe, b"2\n")
            await eventually(lambda: out.read_text().endswith('{"k":"b","v":2}\n'))
    finally:
        os.close(pipe)


async def test_gzip_members_are_joined_even_within_a_line(save):
    path = save(
        "a.jsonl.gz", gzip.compress(b'{"n": 1}\n{"n"') + gzip.compress(b": 2}\n") + bytes(9)
    )
    assert await files.read(path) == [{"n": 1}, {"n": 2}]


async def test_a_pipe_that_never_pauses_is_not_waited_on_for_a_whole_sample(tmp_path, no_leaks):
    os.mkfifo(path := tmp_path / "pipe")
    pipe, seen = os.open(path, os.O_RDWR), []
    try:
        async with st.start(files.read(path).into(seen.append)):
            await eventually(lambda: os.write(pipe, b'{"n": 1}\n') and seen)
    finally:
        os.close(pipe)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda z: z[:-9], "cut short"), (lambda z: z[:-8] + bytes(8), "damaged")],
)
async def test_spoilt_gzip_is_refused(save, spoil, message):
    path = save("a.jsonl.gz", spoil(gzip.compress(b'{"n": 1}\n')))
    with pytest.raises(st.Error, match=rf"a\.jsonl\.gz is.* {message}"):
        await files.read(path)


@pytest.mark.parametrize(("filler", "option"), [(b"\n", "max_expansion"), (b"x", "max_line_bytes")])
@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.csv.gz", "a.json.gz"])
def test_a_gigabyte_bomb_is_refused(save, name, filler, option):
    start = {"a.csv.gz": b"k\n1\n", "a.json.gz": b'[{"k": 1},'}.get(name, b'{"k": 1}\n')
    path = save(name, gzip.compress(start) + gzip.compress(filler * 2**20) * 1024)
    # White space in an array is not cut into lines.
    with pytest.raises(st.Error, match="limit" if name == "a.json.gz" else option):
        st.run_sync(files.read(path))


@pytest.mark.parametrize("limit", [100, 1_500_000])
def test_the_line_limit_is_exact_and_a_line_past_it_can_be_skipped(save, limit):
    lines = ["a" * limit, "b" * (limit + 1), "c", "d" * (limit * 3), "e"]
    table, errors = files.read(save("a.log", "\n".join(lines)), max_line_bytes=limit), []
    rows = st.run_sync(table.collect(on_error=errors.append))
    assert [row["line"] for row in rows] == lines[::2]
    assert [error.place[-6:] for error in errors] == ["line 2", "line 4"]


@pytest.mark.parametrize(
    ("suffix", "start", "row", "end"),
    [
        ("jsonl", "", '{"n": 1, "text": "%s"}\n', ""),
        ("csv", "n,text\n", "1,%s\n", ""),
        ("json", "[", '{"n": 1, "text": "%s"},', "]"),
    ],
)
def test_memory_does_not_grow_with_the_file(tmp_path, suffix, start, row, end):
    def peak(megabytes):
        path = tmp_path / f"{megabytes}.{suffix}"
        path.write_text(start + row % ("x" * 2000) * (megabytes * 500) + end)
        flow = files.read(path).select("n").into(lambda row: None)
        tracemalloc.start()
        try:
            assert st.run_sync(flow).rows_out == megabytes * 500
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20) < peak(5) + 3_000_000


async def test_parquet_keeps_its_types_and_a_schema_converts_them(tmp_path, no_leaks):
    moment = datetime(2024, 3, 4, tzinfo=UTC)
    table = pa.table(
        {
            "k": pa.array(["1", "x", "3"]).dictionary_encode(),
            "v": [1, None, 3],
            "t": pa.array([moment] * 3, pa.timestamp("ns", "UTC")),
        }
    )
    pq.write_table(table, path := tmp_path / "no suffix", row_group_size=2)
    assert await files.read(path) == [
        {"k": k, "v": v, "t": moment} for k, v in [("1", 1), ("x", None), ("3", 3)]
    ]
    assert (await files.read(path).select(st.count()))[-1] == {"count": 3}
    errors = []
    rows = await files.read(path, schema={"k": int, "v": float}).collect(on_error=errors.append)
    assert json.dumps(rows) == '[{"k": 1, "v": 1.0}, {"k": 3, "v": 3.0}]'
    assert [error.place for error in errors] == [f"{path}, row 2"]
    with pytest.raises(st.PlanError, match="no column 'w'"):
        files.read(path, schema={"w": int})


def test_a_file_that_is_not_parquet_is_refused(save):
    with pytest.raises(st.Error, match="cannot be read as Parquet"):
        files.read(save("a.parquet", "k,v\n1,2\n"))


async def test_reading_leaves_the_event_loop_to_other_tasks(save):
    job = st.start(files.read(save("a.jsonl", "x\n" * 5000)).into(print), on_error=lambda e: None)
    seen = set()
    while not job.done:
        seen.add(job.stats().bad_rows)
        await asyncio.sleep(0)
    assert len(seen) > 3


def test_flights_left_joined_to_their_weather_equal_duckdbs():
    flights, weather = map(real_data, ["nyc-flights-2013-01.csv.gz", "nyc-weather-2013.csv.gz"])
    left = files.read(flights).event_time("time_hour", delay="18h")
    right = files.read(weather).event_time("time_hour", delay="365d")
    joined = left.interval_join(right, on="origin", how="left").between("0s", "0s")
    names = ["origin", "flight", "time_hour", "dep_delay", "temp", "wind_gust", "pressure"]
    ours = st.run_sync(
        joined.select(*names, unmatched=col("time_hour_right").is_null()).collect("tuples")
    )
    theirs = duckdb.execute(
        """SELECT origin, flight, time_hour, dep_delay, temp, wind_gust, pressure, w.hour IS NULL
        FROM read_csv(?, nullstr = 'NA', sample_size = -1)
        LEFT JOIN read_csv(?, nullstr = 'NA', sample_size = -1) w USING (origin, time_hour)""",
        [str(flights), str(weather)],
    ).fetchall()
    assert Counter(ours) == Counter(theirs)
    assert (len(ours), sum(row[-1] for row in ours)) == (27_004, 52)


@pytest.mark.skipif(not hasattr(os, "RWF_NOWAIT"), reason="only Linux reads without waiting")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_is_read_whole_however_much_of_it_the_system_has_cached(save, monkeypatch, encoding):
    path = save("a.jsonl", "".join(f'{{"é": {n}}}\n' for n in range(300_000)).encode(encoding))
    preadv, cached = os.preadv, itertools.cycle([None, 1, 0, 70_001, None, None, 0, 0])

    def partly_cached(descriptor, buffers, offset, flags):
        if (size := next(cached)) == 0:
            raise BlockingIOError
        return preadv(descriptor, [memoryview(buffers[0])[:size]], offset)

    monkeypatch.setattr(os, "preadv", partly_cached)
    assert st.run_sync(files.read(path).collect("tuples")) == [(n,) for n in range(300_000)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("length", [8, 45, 90])
async def test_a_file_of_even_rows_comes_in_nearly_full_batches(tmp_path, name, length):
    rows = [{"n": 100_000 + n, "text": "x" * length} for n in range(100_000)]
    await st.from_rows(rows).into(files.write(tmp_path / name))
    batches = [batch async for batch in files.read(tmp_path / name).batches()]
    assert [row for batch in batches for row in batch] == rows
    assert len(batches) < len(rows) / 800
